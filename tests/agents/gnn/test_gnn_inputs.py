"""The planner, the generated worlds, the effects and the neighbourhood. None needs torch."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

import toolscape
from gnn_worlds import random_rows, scene_of, write_table
from stores import hall
from toolscape.agents.gnn.measures import measure
from toolscape.agents.gnn.suites import generate_tasks, held_out, training, validation
from toolscape.api.choosing import Chooser
from toolscape.empowerment.planning.goals import Goal
from toolscape.empowerment.planning.planner import FAILURE, Planner, play
from toolscape.graph_builder.generated.families import FAMILIES, generate_world
from toolscape.kg import neighbourhood
from toolscape.stored.opening import open_world


def table(seed, **sizes):
    return toolscape.build_graph(write_table("table.csv", random_rows(seed, **sizes)))


def outcomes(graph, state, action):
    rows = slice(*graph.offsets[state * graph.n_actions + action :][:2])
    return zip(graph.targets[rows], graph.probabilities[rows], strict=True)


def costs_by_linear_program(graph, goals, tool):
    rows = []
    for state, action in np.argwhere(graph.allowed_pairs(tool)):
        rows.append(np.eye(graph.n_states)[state])
        for target, chance in outcomes(graph, state, action):
            rows[-1][target] -= chance
    bounds = [(0, 0 if is_goal else FAILURE) for is_goal in goals]
    return linprog(-np.ones(graph.n_states), rows, np.ones(len(rows)), bounds=bounds).x


@pytest.mark.parametrize("seed", range(10))
def test_the_planner_matches_a_linear_program(seed):
    graph = table(seed)
    goals = graph.entities["lamp"].codes == 2
    plans = Planner(graph).plans(goals)
    for column, tool in enumerate([*graph.tools, "body"]):
        expected = costs_by_linear_program(graph, goals, tool)
        np.testing.assert_allclose(plans.costs[:, column], expected, rtol=1e-6, atol=1e-6)


def test_played_plans_take_the_planned_steps_and_risks():
    graph, rng = table(3, n_states=30), np.random.default_rng(0)
    goals = graph.entities["lamp"].codes == 2
    plans = Planner(graph).plans(goals)
    chancy = np.argwhere(plans.steps.round(6) % 1 > 0)
    assert len(chancy) > 3
    for state, tool in chancy[:4]:
        played = [play(graph, plans.actions[:, tool], state, rng.random(300)) for _ in range(500)]
        ends, steps = np.array(played).T
        assert goals[ends].mean() == pytest.approx(1 - plans.risks[state, tool], abs=0.07)
        assert steps.mean() == pytest.approx(plans.steps[state, tool], rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_effects_match_a_pass_over_all_pairs(seed):
    graph = table(seed)
    relations, codes = (
        measure(graph, Goal.on(graph, "lamp")).relations,
        graph.entities["lamp"].codes,
    )
    for number, tool in enumerate([*graph.tools, "body"]):
        probabilities, offering = {}, {}
        for state, action in np.argwhere(graph.allowed_pairs(tool)):
            for after in set(codes) - {codes[state]}:
                if total := sum(p for t, p in outcomes(graph, state, action) if codes[t] == after):
                    key = codes[state], after
                    probabilities[key] = max(probabilities.get(key, 0), total)
                    offering.setdefault(key, set()).add(state)
        found = {(e["before"], e["after"]): e for e in relations.effects[relations.tools == number]}
        assert {key: e["probability"] for key, e in found.items()} == pytest.approx(probabilities)
        shares = {key: len(states) / sum(codes == key[0]) for key, states in offering.items()}
        assert {key: e["share"] for key, e in found.items()} == pytest.approx(shares)


@pytest.mark.parametrize("most", [1, 5, 12, 100])
def test_a_neighbourhood_is_the_whole_rings_that_fit(most):
    graph = table(1, n_states=40)
    links = nx.DiGraph(zip(*graph.edges(graph.allowed_pairs(None)), strict=True))
    steps = nx.single_source_shortest_path_length(links, 0)
    radius = max(r for r in range(50) if sum(d <= r for d in steps.values()) <= most)
    near = neighbourhood.cut(graph, 0, most)
    assert near.states[0] == 0
    assert set(near.states) == {state for state, d in steps.items() if d <= radius}
    assert set(near.states[near.on_rim]) == {state for state, d in steps.items() if d == radius}


def test_the_store_gives_the_scene_that_the_graph_does(store):
    star = [("hub", "go", f"s{i}", 1 / 1100, "", "off") for i in range(1100)]
    star += [(f"s{i}", "flip", "lit", 1, "stick", "off") for i in range(1100)]
    star += [("lit", "go", "lit", 1, "", "on")]
    chain = [(f"s{i}", "go", f"s{min(i + 1, 99)}", 1, "", str(i // 90)) for i in range(100)]
    for world, goal, states, sizes in [
        (hall(), "box", [0, 700], range(150, neighbourhood.MOST_STATES + 1)),
        (write_table("star.csv", star), "lamp=on", [0], [1]),
        (write_table("chain.csv", chain), "lamp=1", [0], [neighbourhood.MOST_RINGS + 1]),
    ]:
        with open_world(world, store=store) as opened:
            chooser, graph = Chooser(opened, goal), opened.graph
            measures = measure(graph, chooser.goal)
            for state in states:
                near = neighbourhood.cut(graph, state)
                expected = scene_of(near, measures, chooser.goal)
                assert len(near.states) in sizes
                np.testing.assert_equal(chooser.scenes.measured_scene(state), expected)
            before = opened.store.backend.calls
            chooser.scenes.measured_scene(1)
            assert opened.store.backend.calls - before <= 11


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_worlds_are_repeatable(family):
    first, again, other = (generate_world(family, seed) for seed in (1, 1, 2))
    assert np.array_equal(first.targets, again.targets)
    assert not np.array_equal(first.targets, other.targets)
    assert len(first.tools) <= 3 or family == "chain"


def test_in_generated_worlds_the_answer_depends_on_the_state_and_the_goal():
    seen = {family: set() for family in training(1).families}
    for family in seen:
        for seed in range(12):
            graph = generate_world(family, seed)
            planner, codes = Planner(graph), graph.entities["thing"].codes
            costs = np.array([planner.plans(codes == v).costs for v in np.unique(codes)[:3]])
            is_open = (costs.min(axis=2) > 0) & (costs.min(axis=2) < 200)
            helps = is_open & (costs.min(axis=2) < costs[..., -1])
            best = np.ma.array(costs.argmin(axis=2), mask=~helps)
            cases = {
                "state": (best.ptp(axis=1) > 0).filled(False).any(),
                "goal": (best.ptp(axis=0) > 0).filled(False).any(),
                "body": (is_open & ~helps).any(),
                "noise": graph.is_noisy,
            }
            seen[family] |= {name for name, is_seen in cases.items() if is_seen}
    assert list(seen.values()) == [{"state", "goal", "body", "noise"}] * len(seen)


def test_held_out_worlds_are_larger_and_apart():
    graph = generate_world("table", held_out(1).seeds[0], large=True)
    assert len(graph.tools) > 3 and graph.n_states > neighbourhood.MOST_STATES
    assert not set(held_out(1000).seeds) & set(validation(1000).seeds)
    assert held_out(1).large and not training(1).large


def test_workers_generate_the_same_tasks():
    alone, together = (generate_tasks(training(2), workers) for workers in (1, 2))
    np.testing.assert_equal([task.scene for task in alone], [task.scene for task in together])
