"""Gain, selection, persistence, reliability, discovery and the Pareto set."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import toolscape
from reference import outcomes, random_graph
from toolscape import StateGraph, build_graph, measure_empowerment, measure_latency
from toolscape.empowerment.channel import Channel
from toolscape.empowerment.tools.discovery import discover
from toolscape.empowerment.tools.persistence import persistence
from toolscape.empowerment.tools.selection import MEASURES, rank
from toolscape.empowerment.tools.study import Study
from toolscape.empowerment.traversal.paths import reachable


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "world.csv").write_text(text)
        return tmp_path / "world.csv"

    return write


def study(graph, *objects):
    return Study(graph, objects, reachable(graph))


def ranked(found, by, horizon=2):
    one = found.latency if by == "latency" else lambda tool: getattr(found, by)(tool, horizon)
    return [choice.result.tool for choice in rank(map(one, found.tools))]


def ring_with(tool_leads_to, size=6):
    """The body must push a box round a ring, one or two places a step: it cannot wait."""
    box, flag = np.divmod(np.arange(2 * size), 2)
    moves = [(box + step) % size * 2 + flag for step in (1, 2)]
    return StateGraph.from_arrays(
        np.column_stack([*moves, tool_leads_to(box, flag)]),
        {"box": box, "flag": flag},
        tools={"tool": [False, False, True]},
    )


@pytest.mark.parametrize("by", MEASURES)
@pytest.mark.parametrize("flips_flag", [0, 1])
def test_a_tool_that_only_lets_the_agent_wait_has_no_gain(by, flips_flag):
    found = study(ring_with(lambda box, flag: 2 * box + (flag ^ flips_flag)), "box")
    assert found.empowerment("tool", 2).value > found.empowerment("body", 2).value
    assert ranked(found, by) == ["body"]
    assert discover(found)[0].value is None


def test_a_tool_that_moves_the_object_has_the_difference_as_gain():
    found = study(ring_with(lambda box, flag: 2 * ((box + 3) % 6) + flag), "box")
    assert found.empowerment("tool", 1).gain == pytest.approx(np.log2(3) - 1)
    assert ranked(found, "empowerment") == ["tool", "body"]


@pytest.mark.parametrize("by", MEASURES)
def test_a_way_out_of_a_prompt_is_no_gain(by):
    # States 0 and 1 are the box's places; 2 and 3 are the same with the tool's prompt open.
    graph = StateGraph.from_arrays(
        [[1, 0, 2], [0, 1, 3], [0, 0, 0], [1, 1, 1]],
        {"box": [0, 1, 0, 1]},
        tools={"opener": np.array([[0, 0, 1]] * 2 + [[1, 1, 1]] * 2, bool)},
    )
    assert ranked(study(replace(graph, resting=np.array([0, 1, 0, 1])), "box"), by) == ["body"]


DOOR = """state,action,next_state,tool,object.door,next_object.door,start,terminated
hall,wait,hall,,shut,shut,true,
hall,walk,shut,,shut,shut,true,
shut,wait,shut,,shut,shut,,
shut,walk,hall,,shut,shut,,
shut,turn,open,key,shut,open,,
shut,chop,gone,axe,shut,gone,,
open,wait,open,,open,open,,
open,turn,shut,key,open,shut,,
open,walk,goal,,open,open,,true
gone,wait,gone,,gone,gone,,
gone,walk,goal 2,,gone,gone,,true
"""


def test_a_key_persists_beside_a_goal_and_an_axe_does_not(table):
    rows = {row["tool"]: row for row in toolscape.characterize(table(DOOR), horizon=2)}
    assert {tool: (row["persistence"], row["witness"]) for tool, row in rows.items()} == {
        "key": ("inevitable", None),
        "axe": ("none", "walk, chop"),
        "body": ("none", None),
    }
    assert [row["pareto"] for row in rows.values()] == ["in", "out", "out"]
    assert rows["axe"]["reason"].startswith("key is better on empowerment, latency and persistence")
    # One step from the hall is too few to work the door, so at h=1 walking back leaves Z.
    assert toolscape.analyze("world", 2, persistence_horizon=1)[0]["persistence"] == "none"


def naive_persistence(graph, tool, zone):
    network = nx.DiGraph()
    network.add_nodes_from(range(graph.n_states))
    for state, action in np.ndindex(graph.pair_tools.shape):
        network.add_edges_from((state, target) for target in outcomes(graph, state, action, tool))
    met = nx.descendants(network, 0) | {0}
    inside = {state for state in met if zone[state]}
    outside = {state for state in met - inside if not graph.terminal[state]}
    if not inside or any(outside & set(network[state]) for state in inside):
        lost = [s for s in outside if inside and not inside & nx.descendants(network, s)]
        return "none", min((nx.shortest_path_length(network, 0, s) for s in lost), default=None)
    # A path that has not entered Z after as many steps as there are states never needs to.
    ahead = {0} - inside
    for _ in range(graph.n_states):
        if any(not network[state] for state in ahead):
            return "possible", None
        ahead = {target for state in ahead for target in network[state]} - inside
    return "possible" if ahead else "inevitable", None


def test_persistence_matches_its_definition():
    kinds = set()
    for seed in range(400):
        graph = random_graph(seed, n_states=5, n_actions=2, missing=0, n_values=4)
        tool, horizon = [None, "hook"][seed % 2], [None, 1, 2][seed % 3]
        zone = np.isfinite(measure_latency(graph, ["box"], tool))
        if horizon:
            zone = measure_empowerment(graph, horizon, ["box"], tool) > 0
        found = persistence(Channel.of(graph, ["box"], tool), horizon)
        steps = found.witness and len(found.witness)
        assert (found.kind, steps) == naive_persistence(graph, tool, zone), seed
        kinds.add(found.kind)
    assert kinds == {"none", "possible", "inevitable"}


def test_latency_favours_reach_over_a_low_mean():
    # The rod works from states 0 to 2, given up to three steps; the hook only in state 3.
    graph = StateGraph.from_arrays(
        [[0, 1, 0, 0], [1, 2, 1, 1], [2, 2, 4, 2], [3, 3, 3, 4], [4, 4, 4, 4]],
        {"box": [0, 0, 0, 0, 1]},
        tools={"rod": np.arange(4) == 2, "hook": np.arange(4) == 3},
    )
    rows = toolscape.select(graph, "box", by="latency")
    assert [(row["tool"], row["latency"]) for row in rows] == [
        ("rod", 2),
        ("hook", 1),
        ("body", None),
    ]
    assert rows[0]["score"] == pytest.approx((1 / 3 + 1 / 2 + 1) / 5)
    assert [row["tool"] for row in toolscape.select(graph, by="latency", state="3")] == [
        "hook",
        "body",
    ]
    assert toolscape.discover(graph, state="0") == [
        {"tool": "rod", "object": "box", "horizon": 3, "basis": "declared"}
    ]
    assert [row["chosen"] for row in toolscape.select(graph, horizon=1)] == [True, True, False]
    best = toolscape.select(graph, horizon=2, state="0")[0]
    assert (best["tool"], best["gain"], best["from_start"]) == ("rod", 0, 3)


def test_several_objects_are_one_target_and_a_slice_is_not_stored():
    graph = random_graph(3, n_states=40)
    rows = toolscape.analyze(graph, 2, objects=["door", "box"], name="w")
    over = reachable(graph)
    expected = measure_empowerment(graph, 2, ["box", "door"], "hook")
    assert (rows[0]["object"], rows[0]["empowerment"]) == (
        "box+door",
        pytest.approx(expected[over].mean()),
    )
    sliced = toolscape.analyze("w", 2, objects="box+door", where={"door": 0})
    assert sliced[0]["empowerment"] == pytest.approx(
        expected[over & (graph.entities["door"].codes == 0)].mean()
    )
    assert toolscape.analyze("w", 2, objects="box+door") == rows


def test_a_tool_is_inferred_where_none_is_named():
    # Bits: the key is held, the door is open, a clock, a pebble. Actions: wait, take, push, kick.
    key, door, clock, pebble = (np.arange(16) >> bit & 1 for bit in range(4))
    tick = np.arange(16) ^ 4
    graph = StateGraph.from_arrays(
        np.column_stack([tick, tick | 1, tick | key << 1, tick ^ 8]),
        {"key": key, "door": door, "clock": clock, "pebble": pebble},
        starts=[0],
    )
    assert toolscape.discover(graph) == [
        {"tool": "key", "object": "door", "horizon": 2, "basis": "inferred"}
    ]
    clock_row = next(row for row in toolscape.analyze(graph, 3) if row["object"] == "clock")
    assert (clock_row["empowerment"], clock_row["latency"]) == (0, None)


@pytest.fixture(scope="module")
def three_pickers():
    return build_graph("three-pickers")


def test_the_three_pickers_one_step(three_pickers):
    holding = np.asarray(three_pickers.entities["holding"].column())
    peaks = []
    for colour in ("green", "blue", "red"):
        states = np.flatnonzero(holding == f"{colour}-picker")[::100]
        peaks.append(measure_empowerment(three_pickers, 1, states=states).max())
    np.testing.assert_allclose(peaks, [3.00, 2.70, 2.33], atol=0.005)


def test_the_three_pickers_fall_with_noise(three_pickers, small_budgets):
    found = study(three_pickers, "can")
    green, blue, red = (found.reliability(f"{c}-picker", 6) for c in ("green", "blue", "red"))
    assert green.lower > blue.upper > blue.lower > red.upper
    assert 1 == green.retained > blue.retained > red.retained
    assert (green.estimate, blue.estimate, "sample" in blue.method) == (False, True, True)


def test_the_curve_runs_from_the_calm_world_to_the_noisy_one(tmp_path):
    path = tmp_path / "room.toml"
    path.write_text('map = """\n@p..\n..o.\n....\n"""')
    rows = toolscape.curve(path, "picker", horizon=2, noise=[0.5, 0, 1], model="slip")
    assert [row["noise"] for row in rows] == [0, 0.5, 1]
    for row in rows:
        graph = build_graph(path, noise=row["noise"], noise_model="slip")
        assert row["empowerment"] == pytest.approx(
            measure_empowerment(graph, 2, ["box"], "picker").mean()
        )
    noisy = {"noise": 0.5, "noise_model": "slip"}
    best = toolscape.select(path, by="reliability", horizon=2, options=noisy)[0]
    assert best["retained"] == pytest.approx(rows[1]["empowerment"] / rows[0]["empowerment"])


@pytest.mark.parametrize("by", MEASURES)
def test_a_tool_that_does_nothing_has_no_gain_in_counts(table, by):
    path = table(
        "state,action,next_state,count,tool,object.door\n"
        "a,push,b,700,,shut\na,push,a,300,,shut\na,wave,a,1000,feather,shut\n"
        "b,push,b,1000,,open\nb,wave,b,1000,feather,open\n"
    )
    assert [row["tool"] for row in toolscape.select(path, by=by, horizon=1)] == ["body"]


def test_from_a_state_only_what_it_reaches_counts(table):
    path = table(
        "state,action,next_state,tool,object.door,start\n"
        "a,push,b,,shut,true\na,use,a,key,shut,true\nb,push,c,,open,\nb,use,b,key,open,\n"
        "c,push,c,,open,\nc,use,d,key,open,\nd,push,d,,shut,\nd,use,c,key,shut,\n"
    )
    toolscape.analyze(path, 1)
    # Next to the door the key only lets the agent wait, whether or not the rest is loaded.
    assert toolscape.select(path, state="a") == toolscape.select(path, state="a", horizon=1)
    assert not any(row["gain"] for row in toolscape.select(path, state="a"))
    path = table(DOOR)
    assert toolscape.characterize(path, state="shut", horizon=1)[1]["witness"] == "chop"
