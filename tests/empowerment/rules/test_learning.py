import itertools
from dataclasses import replace

import networkx
import numpy as np
import pytest

from toolscape import StateGraph
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.rules.book import Fact
from toolscape.empowerment.rules.knowledge import read_rules
from toolscape.empowerment.rules.tool_sets import minimal_sets
from toolscape.empowerment.rules.ways import FAR, Ways

THINGS = ("axe", "hat", "saw", "rope")


def log_of(tries):
    """Return a log from rows of (values of THINGS, wood, times that a pull opened, or did not)."""
    n = len(tries)
    objects = {name: [row[0][i] for row in tries] * 2 for i, name in enumerate(THINGS)}
    objects |= {"wood": [row[1] for row in tries] * 2, "door": ["shut"] * n + ["open"] * n}
    graph = StateGraph.from_arrays([[0]] * 2 * n, objects, starts=[0], actions=["pull"])
    states = np.arange(n)
    counts = np.array([row[2] for row in tries] + [row[3] for row in tries])
    return graph.with_outcomes(np.tile(states, 2), np.append(states + n, states), counts=counts)


def door_rules(tries):
    return [rule for rule in read_rules(log_of(tries)).rules if rule.object == "door"]


def test_one_action_that_takes_another_tool_at_each_place_has_a_rule_for_each():
    places = ["0,0", "1,0", "2,0"]
    moves = [[(s + 1) % 3 + s // 3 * 3, s + 3 if s in (1, 2) else s] for s in range(6)]
    objects = {"agent": places * 2, "log": ["whole"] * 3 + ["split"] * 3}
    graph = StateGraph.from_arrays(moves, objects, starts=[0], actions=["walk", "use"])
    owners = graph.pair_tools.copy()
    owners[[1, 4], 1], owners[[2, 5], 1] = 0, 1
    rules = read_rules(replace(graph, tools=("mill", "wedge"), pair_tools=owners)).rules
    found = {rule.tools: ([*map(str, rule.requires)], rule.chance) for rule in rules}
    assert found == {("mill",): (["agent=1,0"], 1), ("wedge",): (["agent=2,0"], 1)}


EVERY_STATE = list(itertools.product(itertools.product((0, 1), repeat=len(THINGS)), range(4)))


@pytest.mark.parametrize("seed", range(20))
def test_from_part_of_the_states_a_fact_is_required_only_if_it_alone_was_missing(seed):
    rng = np.random.default_rng(seed)
    needed, least = rng.random(len(THINGS)) < 0.4, int(rng.integers(3))
    seen = [((1, 1, 1, 1), 3), *(each for each in EVERY_STATE[:-1] if rng.random() < 0.25)]
    opens = [bool(np.all(np.array(has) >= needed) and wood >= least) for has, wood in seen]
    (rule,) = door_rules([(*s, int(won), int(not won)) for s, won in zip(seen, opens, strict=True)])

    rows = np.array([(*has, wood) for has, wood in seen])
    is_missing = rows[np.logical_not(opens)] < rows[opens].min(axis=0)
    alone = is_missing[is_missing.sum(axis=1) == 1].any(axis=0)
    assert {fact.entity for fact in rule.requires} == set(np.array([*THINGS, "wood"])[alone])
    assert all(int(fact.values[0]) <= max(1, least) for fact in rule.requires)
    common = set(np.array([*THINGS, "wood"])[rows[opens].min(axis=0) > rows.min(axis=0)])
    assert common <= {fact.entity for fact in (*rule.requires, *rule.untested)}


@pytest.mark.parametrize("seed", range(20))
def test_bad_luck_makes_no_requirement(seed):
    rng = np.random.default_rng(seed)
    wins = [int(rng.binomial(12, 0.15 * has[0])) for has, _ in EVERY_STATE]
    (rule,) = door_rules([(*s, won, 12 - won) for s, won in zip(EVERY_STATE, wins, strict=True)])
    assert rule.requires == (Fact("axe", ">=", ("1",)),)
    assert rule.chance == pytest.approx(sum(wins) / (6 * len(EVERY_STATE)))


def test_either_of_three_tools_gives_a_rule_for_each():
    opens = [int(has[0] or has[2] or has[3]) for has, _ in EVERY_STATE]
    rules = door_rules([(*s, won, 1 - won) for s, won in zip(EVERY_STATE, opens, strict=True)])
    assert sorted(rule.tools for rule in rules) == [("axe",), ("rope",), ("saw",)]


def test_states_without_entities_have_no_rules():
    with pytest.raises(ToolscapeError, match="entities"):
        read_rules(StateGraph.from_arrays([[0, 1], [1, 0]]))


@pytest.mark.parametrize("seed", range(10))
def test_ways_are_shortest(seed):
    sources, targets = np.random.default_rng(seed).integers(30, size=(2, 70))
    rows = np.arange(0, 70)[::2] if seed % 2 else np.arange(70)
    ways, graph = Ways(30, np.array([0]), sources, targets, rows), networkx.DiGraph()
    graph.add_nodes_from(range(30))
    graph.add_edges_from(zip(sources[rows], targets[rows], strict=True))
    steps = networkx.shortest_path_length(graph, 0)
    assert ways.depths().tolist() == [steps.get(state, FAR) for state in range(30)]
    for state in range(30):
        way = ways.nearest(np.arange(30) == state)
        assert (None if way is None else len(way)) == steps.get(state)
        if way:
            assert [*sources[way], state] == [0, *targets[way]]


@pytest.mark.parametrize("seed", range(20))
def test_minimal_sets_match_trying_every_subset(seed):
    rng = np.random.default_rng(seed)
    ways = [frozenset(rng.choice(list("abcde"), rng.integers(1, 4)).tolist()) for _ in range(5)]
    found = minimal_sets(lambda banned: next((w for w in ways if not w & banned), None), sorted)
    assert set(found) == {way for way in ways if not any(other < way for other in ways)}


def test_repeats_in_a_state_that_hides_a_cause_prove_no_requirement():
    # Half of the states never open, whatever is held. The only one without the hat is such a one.
    with_hat = [(has, wood) for has, wood in EVERY_STATE if has[1]]
    hidden = np.random.default_rng(0).random(len(with_hat)) < 0.5
    tries = [(*s, 40 * is_on, 40 * (not is_on)) for s, is_on in zip(with_hat, hidden, strict=True)]
    rules = door_rules([*tries, ((1, 0, 1, 1), 3, 0, 40)])
    assert rules and all(Fact("hat", ">=", ("1",)) in rule.untested for rule in rules)
