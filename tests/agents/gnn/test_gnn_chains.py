"""The next tool of a chain: its worlds, its input, and its use on stored and explored worlds."""

import heapq

import numpy as np
import pytest
import torch
from workshops import Workshop, describe

import toolscape
from toolscape import StateGraph
from toolscape.agents.gnn import suites
from toolscape.agents.gnn.chains import knowledge
from toolscape.agents.gnn.chains.chaining import Attempt, Chaining
from toolscape.agents.gnn.chains.knowledge import KnownChains
from toolscape.agents.gnn.chains.network import ChainNetwork
from toolscape.agents.gnn.chains.sight import sights_in
from toolscape.agents.gnn.chains.tasks import NextTools
from toolscape.agents.gnn.grading import grade, picks_of, rule_picks
from toolscape.agents.gnn.policy import ToolPolicy
from toolscape.agents.gnn.study import train_chains
from toolscape.api.verdicts import look_in_book
from toolscape.empowerment.planning.needs import Needs, unlocks
from toolscape.empowerment.planning.plans import best_policy
from toolscape.empowerment.rules.book import Fact, Leg, Route, Rule, RuleBook
from toolscape.kg import neighbourhood
from toolscape.kg.store import Store
from toolscape.stored import scenes


@pytest.fixture(scope="module")
def tasks():
    return suites.generate_tasks(suites.of_chains(suites.validation(1)))


def tunnel(length=600, every=40):
    """A line of cells, cut by a wall for each of several tools. The spoon only digs pits."""
    cells = np.arange(length)
    walls = (cells % every == every - 1) & (cells < length - 1)
    tools = {f"tool{n}": np.zeros((length, 3), bool) for n in range(length // every - 1)}
    for wall, pairs in zip(np.flatnonzero(walls), tools.values(), strict=True):
        pairs[wall, 2] = True
    tools["spoon"] = np.outer(~walls & (cells % every > 5), [False, False, True])
    on, back = np.minimum(cells + ~walls, length - 1), cells - (cells % every > 0)
    used = np.where(tools["spoon"][:, 2], cells - 5, cells + walls)
    objects = {"gem": cells >= length - every}
    return StateGraph.from_arrays(
        np.column_stack([on, back, used]), objects, tools=tools, starts=[0]
    )


def first_uses(graph, start, tools, states):
    """Return the steps to each (first tool, tool used), by Dijkstra's search out of `states`."""
    heap, seen, found = [(0.0, start, "")], set(), {}
    while heap:
        steps, state, first = heapq.heappop(heap)
        if (state, first) in seen or state not in states or graph.entities["thing"].codes[state]:
            continue
        seen.add((state, first))
        for action, owner in enumerate(graph.pair_tools[state]):
            tool = graph.tools[owner] if owner >= 0 else ""
            for row in range(*graph.offsets[state * graph.n_actions + action :][:2]):
                if graph.targets[row] != state and tool in ("", *tools):
                    total = steps + 1 / graph.probabilities[row]
                    heapq.heappush(heap, (total, graph.targets[row], first or tool))
                    found[first or tool, tool] = min(
                        found.get((first or tool, tool), np.inf), total
                    )
    return found


@pytest.mark.parametrize("seed", range(6))
def test_the_look_ahead_and_the_answers_match_a_plain_search(seed):
    graph = toolscape.generate_world("chain", seed)
    sets, goals = Needs(graph).of("thing").tool_sets().sets, graph.entities["thing"].codes > 0
    chains = KnownChains.of((*graph.tools, "body"), sets, unlocks(graph))
    near = neighbourhood.cut(graph, 0, 150)
    for each, sight in zip(sets, sights_in(near, goals[near.states], chains), strict=True):
        found = first_uses(graph, 0, each.tools, set(near.states[~near.on_rim]))
        expected = [[found.get((a, b), np.inf) for b in each.tools] for a in each.tools]
        np.testing.assert_allclose(sight.steps[:, :-1], expected)
    # The quickest plan may use a tool that no minimal set has.
    costs = NextTools(graph, goals).costs(0)
    assert costs.min() == pytest.approx(best_policy(graph, goals[graph.targets], None).steps[0])
    assert all(costs[graph.tools.index(each.tools[0])] < each.steps + 1e-6 for each in sets)


def test_held_out_chains_are_longer_and_have_decoys_and_alternatives():
    def shape(seed, large):
        graph = toolscape.generate_world("chain", seed, large=large)
        sets = [set(each.tools) for each in Needs(graph).of("thing").tool_sets().sets]
        places = len(graph.entities["place"].values)
        return min(map(len, sets)), places, len(sets), len(graph.tools) - len(set.union(*sets))

    small, large = (np.array([shape(n, large) for n in range(6)]) for large in (False, True))
    assert (small[:, :2].max(axis=0) < large[:, :2].min(axis=0)).all()
    assert (small[:, 2:].max(axis=0) > 1).all() and (large[:, 2:].max(axis=0) > 1).all()


def test_the_shipped_policy_and_search_beat_the_simple_rules(tasks):
    best = {name: grade(tasks, picks)["best"] for name, picks in rule_picks(tasks).items()}
    ours = grade(tasks, picks_of(ToolPolicy.load(), tasks))
    assert len(tasks) > 100 and ours["works"] == 1
    assert min(ours["best"], best["search"]) > max(0.85, best["stored order"], best["nearest link"])


def test_training_improves_the_network_and_batching_changes_nothing(tasks):
    def sureness(policy):
        verdicts = policy.judge_all([task.scene for task in tasks])
        return np.mean([v.scores @ task.best for v, task in zip(verdicts, tasks, strict=True)])

    network = ToolPolicy.load().network
    torch.manual_seed(0)
    trained = ToolPolicy(network, train_chains(tasks, 0))
    assert sureness(trained) > sureness(ToolPolicy(network, ChainNetwork()))
    some = [task.scene for task in tasks[::20]]
    for scene, verdict in zip(some, trained.judge_all(some), strict=True):
        np.testing.assert_allclose(trained.judge(scene).scores, verdict.scores, atol=1e-4)


def test_far_from_the_goal_the_next_tool_comes_from_the_stored_chain(store, monkeypatch):
    toolscape.needs(tunnel(), name="tunnel", store=store)
    monkeypatch.setattr(Store, "load_graph", None)
    for state, first, method in [(None, 0, "exact"), ("50", 1, "gnn"), ("253", 6, "gnn")]:
        found = toolscape.select("tunnel", "gem", by="gnn", state=state, store=store)
        rest = [f"tool{n}" for n in range(first, 14)]
        assert [row["tool"] for row in found if row["chosen"]] == rest
        assert [row["tool"] for row in found if row["needed"]] == rest
        assert (found[0]["method"], found[0]["from_start"]) == (method, None)
        assert found[0]["steps"] == pytest.approx(560 - int(state or 0), rel=0.35)


def test_tools_that_can_be_used_again_are_not_needed_once_they_are_done():
    """Two gates by the start open and shut. The gem is 100 steps beyond them."""
    gates, cell = np.divmod(states := np.arange(3 * 104), 104)
    on = states + ((cell < 103) & ((cell > 1) | (gates > cell)))
    first = np.where((cell == 0) & (gates < 2), (1 - gates) * 104, states)
    first[2 * 104] = 104  # The first key shuts the second gate, too.
    second = np.where((cell == 1) & (gates > 0), (3 - gates) * 104 + 1, states)
    graph = StateGraph.from_arrays(
        np.column_stack([on, states - (cell > 0), first, second]),
        {"gem": cell == 103},
        tools={"iron": [False, False, True, False], "gold": [False, False, False, True]},
        starts=[0],
    )
    assert toolscape.needs(graph, name="gates")[0]["tools"] == ["iron", "gold"]
    found = toolscape.select("gates", "gem", by="gnn", state="209")
    assert [(row["from_start"], row["needed"]) for row in found] == [(102, False)] * 3


def test_what_is_stored_for_the_start_is_told_as_the_planner_tells_it(monkeypatch):
    monkeypatch.setattr(knowledge, "MOST_SETS", 1)
    graph = toolscape.generate_world("chain", 1, large=True)
    assert len(toolscape.needs(graph, name="chain")) > 1
    ours, exact = (
        {r["tool"]: (r["chosen"], r["from_start"], r["needed"]) for r in found}
        for found in (toolscape.select("chain", "thing", by=by) for by in ("gnn", "planner"))
    )
    assert ours == exact


def test_chains_that_are_not_stored_are_found_once():
    first = toolscape.select(tunnel(), "gem", by="gnn", state="50", name="tunnel")
    assert first[0]["tool"] == "tool1" and first == toolscape.select("tunnel", by="gnn", state="50")
    assert toolscape.neighbourhood("tunnel", state="50").validate()
    assert toolscape.query("MATCH ()-[n:NEEDS]->() RETURN count(n) AS n") == [{"n": 14}]
    graded = {row["method"]: row["best"] for row in toolscape.evaluate_policy("tunnel")}
    assert graded["GNN, next tool"] == graded["search, next tool"] == 1


def test_a_first_decision_in_a_large_world_reads_only_a_region(store, monkeypatch):
    toolscape.build(tunnel(), name="tunnel", store=store)
    toolscape.build(tunnel(400, 200), name="long", store=store)
    monkeypatch.setattr(scenes, "SURVEY", (300, 200))
    monkeypatch.setattr(Store, "load_graph", None)
    for world, state, tools, steps, method in [
        ("tunnel", "530", ["tool13"], 30, "gnn"),
        ("long", "50", ["tool0"], 150, "gnn"),
        ("tunnel", "450", ["tool11", "tool12", "tool13"], 110, "searched 200 steps"),
    ]:
        found = toolscape.select(world, "gem", by="gnn", state=state, store=store)
        assert [row["tool"] for row in found if row["chosen"]] == tools
        assert [row["tool"] for row in found if row["needed"]] == tools
        assert found[0]["from_start"] == (None if tools[1:] else steps)
        assert found[0]["method"] in (method, "exact")


def ask(book, name, **values):
    found = look_in_book(book, book.routes[name], {**book.start, **values})
    rows = found if isinstance(found, list) else found.answer(ToolPolicy.load())
    return [row.tool for row in rows if row.chosen], rows[0].method


def test_in_an_explored_world_the_rules_stand_for_the_view():
    toolscape.explore(Workshop(1), name="shop", entities=describe, steps=3000, seed=0)
    for state, tools in [
        (None, ["axe", "key"]),
        ("axe=true", ["axe", "key"]),
        ("key=true", ["key"]),
    ]:
        found = toolscape.select("shop", "chest", by="gnn", state=state)
        assert [row["tool"] for row in found if row["chosen"]] == tools
        assert (found[0]["method"], found[0]["estimate"], found[0]["needed"]) == ("gnn", True, True)
    assert toolscape.select("shop", "hat", by="gnn")[0]["tool"] == "body"
    for state, message in [("wood=some", "is a number"), ("key=yes", "true"), ("ax=true", "axe")]:
        with pytest.raises(toolscape.ToolscapeError, match=message):
            toolscape.select("shop", "chest", by="gnn", state=state)


def test_a_count_that_a_rule_cannot_bring_nearer_is_given_up_at_once():
    def heat(change, *requires):
        return Rule("heat", change, "use", requires, (), 1, 1)

    rules = heat("up"), heat("down", Fact("heat", ">=", ("25",)))
    book = RuleBook({"heat": "23"}, ("use",), ("heat",), (), (), rules, {}, (), 0, 2)
    chaining, now = Chaining(book, ()), Attempt(book.start)
    assert chaining.achieve([Fact("heat", "<=", ("8",))], now) is None
    # Going round in circles would have spent all of its budget.
    assert chaining.achieve([Fact("heat", ">=", ("30",))], now).tries == 7


def test_a_door_that_no_rule_asks_for_is_taken_from_the_route():
    def opens(name, tool):
        return Rule(name, "open", "use", (Fact("ahead", "=", (name,)),), (), 1, 1, (tool,))

    legs = Leg("use", "key", {"door": "open"}), Leg("use", "bar", {"chest": "open"})
    route = Route((Fact("chest", "=", ("open",)),), ("key", "bar"), legs, (0, 0))
    start, rules = (
        dict.fromkeys(["door", "chest", "ahead"], "shut"),
        (opens("door", "key"), opens("chest", "bar")),
    )
    book = RuleBook(
        start, ("use",), ("chest",), route.tools, ("ahead",), rules, {"chest": (route,)}, (), 0, 2
    )
    assert ask(book, "chest") == (["key", "bar"], "gnn")
    assert ask(book, "chest", door="open") == (["bar"], "gnn")
    assert ask(book, "chest", chest="open") == (["body"], "exact")
