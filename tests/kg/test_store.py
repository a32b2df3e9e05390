"""One suite for both back ends."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import toolscape
from reference import random_graph
from stores import ROOM, assert_same, count, everything, hall, ring, start_load, wait_until_writing
from toolscape import ToolscapeError, build_graph, measure_empowerment, measure_latency
from toolscape.empowerment.graph import Entity, StateGraph
from toolscape.kg.store import Store

NASTY = [
    "it's",
    'say "hi"',
    "}) DETACH DELETE n //",
    "`tick`",
    "$x",
    "<script>",
    "=1+1",
    "tür\\",
    "007",
]


@pytest.fixture
def room(tmp_path):
    path = tmp_path / "room.toml"
    path.write_text(ROOM)
    return path


def test_graphs_come_back_whole(store, room, tmp_path):
    (tmp_path / "log.csv").write_text(
        "state,action,next_state,count,reward\na,x,a,3,0.5\na,x,b,5,-1\nb,y,c,1,0\n"
    )
    prompts = replace(random_graph(1), resting=np.arange(12, dtype=np.int32) // 2 * 2)
    graphs = [
        random_graph(0),
        prompts,
        build_graph(room, noise=0.2, noise_model="slip"),
        build_graph("gym:FrozenLake-v1"),
        build_graph(tmp_path / "log.csv"),
        StateGraph.from_arrays([[-1]]),
    ]
    for number, graph in enumerate(graphs):
        toolscape.build(graph, name=f"w{number}", store=store)
    for number, graph in enumerate(graphs):
        assert_same(toolscape.load_graph(f"w{number}", store=store), graph)


def test_users_text_stays_text(store):
    graph = random_graph(0, n_states=len(NASTY))
    values = Entity(np.arange(len(NASTY), dtype=np.int32), tuple(NASTY))
    names = [NASTY[2], "name", "NAME", "箱"]
    graph = replace(
        graph,
        labels=pa.array(NASTY),
        actions=tuple(NASTY[:3]),
        tools=tuple(NASTY[2:4]),
        entities=dict.fromkeys(names, values),
        objects=tuple(names),
    )
    rows = toolscape.analyze(graph, 2, name=NASTY[2], store=store)
    assert {(row["tool"], row["object"]) for row in rows} == {
        (tool, name) for tool in (*graph.tools, "body") for name in names
    }
    assert_same(toolscape.load_graph(NASTY[2], store=store), graph)
    found = toolscape.measure(NASTY[2], 2, objects=["箱"], states=NASTY, store=store)
    assert [row["value"] for row in found] == measure_empowerment(graph, 2, ["箱"]).tolist()


def test_variants_and_horizons_stand_side_by_side(store, room):
    for options in ({}, {"stay": True}):
        for horizon in (1, 3):
            toolscape.analyze(room, horizon, options=options, store=store)
    assert [row["world"] for row in toolscape.worlds(store=store)] == ["room", "room,stay=true"]
    for name, graph in (
        ("room", build_graph(room)),
        ("room,stay=true", build_graph(room, stay=True)),
    ):
        rows = toolscape.query(
            "MATCH (:Tool {world: $world, name: 'picker'})-[e:EMPOWERS]->(:Object {name: 'box'}) "
            "RETURN e.horizon AS h, e.bits AS bits, e.gain AS gain ORDER BY h",
            world=name,
            store=store,
        )
        for row, horizon in zip(rows, (1, 3), strict=True):
            bits, body = (
                measure_empowerment(graph, horizon, ["box"], t).mean() for t in ("picker", "body")
            )
            assert row == pytest.approx({"h": horizon, "bits": bits, "gain": bits - body})


def test_states_carry_their_values_and_measures(store, room):
    toolscape.analyze(room, 2, store=store)
    toolscape.measure(room, 3, store=store)
    graph = build_graph(room)
    rows = toolscape.query(
        "MATCH (s:State {world: 'room'}) RETURN s.box AS box, s.bits_picker_box_h2 AS bits, "
        "s.latency_body_box AS steps, s.bits_all_state_h3 AS classical ORDER BY s.id",
        store=store,
    )
    assert [row["box"] for row in rows] == graph.entities["box"].column().to_pylist()
    assert [row["bits"] for row in rows] == measure_empowerment(
        graph, 2, ["box"], "picker"
    ).tolist()
    assert [row["steps"] or np.inf for row in rows] == measure_latency(
        graph, ["box"], "body"
    ).tolist()
    assert [row["classical"] for row in rows] == measure_empowerment(graph, 3).tolist()


@pytest.mark.parametrize("options", [{}, {"noise": 0.3}])
def test_chosen_states_need_only_their_subgraph(store, room, options, monkeypatch):
    graph = build_graph(room, **options)
    toolscape.build(room, options=options, name="w", store=store)
    monkeypatch.delattr(Store, "load_graph")
    chosen = np.arange(0, graph.n_states, 41)
    asked = {
        "objects": ["box"],
        "states": graph.state_names.take(chosen).to_pylist(),
        "store": store,
    }
    for horizon in (1, 4):
        found = [row["value"] for row in toolscape.measure("w", horizon, tool="picker", **asked)]
        expected = measure_empowerment(graph, horizon, ["box"], "picker", states=chosen)
        np.testing.assert_allclose(found, expected, atol=1e-4)
    steps = [row["value"] or np.inf for row in toolscape.measure("w", measure="latency", **asked)]
    assert steps == measure_latency(graph, ["box"])[chosen].tolist()
    with Store(store) as opened:
        world = opened.world("w")
        assert opened.load_around(world, [world.first_id], 1).n_states == 3


def test_latency_is_followed_far(store):
    line = np.minimum(np.arange(150)[:, None] + [0, 1], 149)
    graph = StateGraph.from_arrays(line, {"end": np.arange(150) == 149})
    rows = toolscape.measure(
        graph, measure="latency", objects="end", states=["0", "149"], store=store
    )
    assert rows == [{"state": "0", "value": 149}, {"state": "149", "value": None}]


def test_an_edited_file_is_rebuilt_and_nothing_else_is_replaced(store, room, tmp_path):
    toolscape.build("klyubin-maze", store=store)
    toolscape.analyze(room, 1, store=store)
    room.write_text(ROOM.replace(".p.", "..."))
    assert toolscape.build(room, store=store)[0]["states"] == build_graph(room).n_states
    assert count(store, "(:Result)") == count(store, "(:Tool {name: 'picker'})") == 0
    assert count(store, "(:State)") == 100 + build_graph(room).n_states

    before = everything(store, "room")
    room.write_text('map = "@?"')
    other = tmp_path / "room.csv"
    other.write_text("state,action,next_state\na,go,b\n")
    for world, message in ((room, "not in the legend"), (other, "replace=True")):
        with pytest.raises(ToolscapeError, match=message):
            toolscape.build(world, store=store)
    room.unlink()
    assert everything(store, "room") == before
    assert toolscape.analyze("room", 1, store=store)[0]["empowerment"] > 0
    assert toolscape.build(other, replace=True, store=store)[0]["states"] == 2


def test_deleting_a_large_world_keeps_the_rest(store, room):
    toolscape.analyze(room, 2, store=store)
    before = everything(store, "room")
    toolscape.analyze(hall(), 1, store=store)
    toolscape.build(hall(), replace=True, store=store)
    assert toolscape.delete("hall", store=store)[0]["states"] == 1320
    assert everything(store, "room") == before
    assert toolscape.delete(room, store=store)[0]["world"] == "room"
    assert count(store, "(n)") == 1  # the format's version
    with pytest.raises(ToolscapeError, match="no stored world named 'room'"):
        toolscape.delete(room, store=store)


@pytest.mark.parametrize("few_rows", [10**9, -(10**9)], ids=["deleted", "rewritten"])
def test_deleting_a_small_world_keeps_its_neighbours_text(few_rows, monkeypatch):
    monkeypatch.setattr("toolscape.kg.ladybug.deletion._FEW_ROWS", few_rows)
    worlds = {}
    for name, size in (("a", 1100), ("b", 1100), ("c", 100), ("c", 2100), ("a", 30)):
        worlds[name] = ring(name, size)
        toolscape.build(worlds[name], name=name, replace=True)
    toolscape.delete("c")
    for name in "ab":
        assert_same(toolscape.load_graph(name), worlds[name])
    assert count(None, "(:State)") == count(None, "()-[:TRANSITION]->()") == 1130


def test_a_users_delete_does_not_spoil_the_runs_for_good():
    toolscape.build("klyubin-maze")
    runs = [{"name": f"it's {n:03}\\", "curve": f"{n:04}" * 1000} for n in range(140)]
    with Store() as opened:
        for some in (runs[:70], runs[70:]):
            opened.save_runs("klyubin-maze", some)
        opened.backend.query("MATCH (r:Run) WHERE r.name CONTAINS '000' DETACH DELETE r", {}, True)
        opened.save_runs("klyubin-maze", runs[1:2])
        assert [run["curve"] for run in opened.runs("klyubin-maze")] == [
            r["curve"] for r in runs[1:]
        ]


@pytest.mark.parametrize("few_rows", [10**9, -(10**9)], ids=["deleted", "rewritten"])
def test_the_users_own_relations_are_written_again_with_ours(room, few_rows, monkeypatch):
    monkeypatch.setattr("toolscape.kg.ladybug.deletion._FEW_ROWS", few_rows)
    for world in ("klyubin-maze", room):
        toolscape.build(world)
    for text in (
        "CREATE NODE TABLE `My notes`(n INT64 PRIMARY KEY)",
        "CREATE REL TABLE ON_IT(FROM `My notes` TO Tool, FROM `My notes` TO State, "
        "w INT64 DEFAULT 7)",
        "CREATE (:`My notes` {n: 1}), (:Tool {key: 'mine'})",
        "MATCH (n:`My notes`), (t:Tool) WHERE t.world IS NULL OR t.name = 'picker' "
        "CREATE (n)-[:ON_IT {w: 2}]->(t)",
        "MATCH (n:`My notes`), (s:State {start: true}) CREATE (n)-[:ON_IT {w: 3}]->(s)",
    ):
        toolscape.query(text, write=True)
    toolscape.build(room, replace=True)
    toolscape.query(
        "MATCH (n:`My notes`), (t:Tool {name: 'picker'}) CREATE (n)-[:ON_IT]->(t)", write=True
    )
    found = toolscape.query("MATCH ()-[r:ON_IT]->() RETURN r.w AS w ORDER BY w")
    assert [row["w"] for row in found] == [2, 3, 7]


CAPPED = """
import resource, psutil, pytest, toolscape
toolscape.build("klyubin-maze", store="warm")
cap = psutil.Process().memory_info().vms + (1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert toolscape.worlds() == []
toolscape.build("klyubin-maze")
with pytest.raises(toolscape.ToolscapeError, match="ulimit -v"):
    large = "(:Run {key: string(i), curve: repeat('x', 99999) + string(i)})"
    toolscape.query(f"UNWIND range(1, 5000) AS i CREATE {large}", write=True)
assert toolscape.load_graph("klyubin-maze").n_states == 100
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_the_embedded_store_keeps_within_a_limit_on_addresses():
    subprocess.run([sys.executable, "-c", CAPPED], check=True)


def test_copying_there_and_back_loses_nothing(store, room, tmp_path):
    home, back = tmp_path / "home", tmp_path / "back"
    toolscape.analyze(room, 2, options={"noise": 0.5}, name="room", store=home)
    toolscape.measure("room", measure="latency", store=home)
    with Store(home) as opened:
        opened.save_runs("room", [{"name": "first", "tool": "picker", "seed": 1}])
    toolscape.copy("room", store, store=home)
    toolscape.copy("room", back, store=store)
    assert all(original := everything(home, "room"))
    assert everything(store, "room") == everything(back, "room") == original
    with pytest.raises(ToolscapeError, match="replace=True"):
        toolscape.copy("room", store, store=home)
    toolscape.copy("room", store, store=home, replace=True)
    assert everything(store, "room") == original


def test_runs_outlive_a_rebuild(store, room):
    toolscape.build(room, store=store)
    with Store(store) as opened:
        opened.save_runs("room", [{"name": "first", "tool": "picker"}])
    toolscape.build(room, replace=True, store=store)
    assert count(store, "(:World)<-[:TRAINED_ON]-(:Run)-[:GUIDED_BY]->(:Tool)") == 1


def test_queries_only_read_unless_told(store, room):
    toolscape.build(room, store=store)
    for text in ("MATCH (t:Tool) DETACH DELETE t", "MATCH (t:Tool) SET t.name = 'x' RETURN t"):
        with pytest.raises(ToolscapeError, match="write=True"):
            toolscape.query(text, store=store)
    assert count(store, "(:Tool {name: 'picker'})") == 1
    toolscape.query("MATCH (s:State {start: true}) DETACH DELETE s", write=True, store=store)
    with pytest.raises(ToolscapeError, match=r"but now has .* replace=True"):
        toolscape.load_graph("room", store=store)


def test_cypher_reads_the_same_on_both(store, room):
    toolscape.build(room, store=store)
    text = "MATCH (w:World) WHERE w.name <> 'a.b $c' RETURN w.options, 1.5 AS x // $d"
    assert toolscape.query(text, store=store) == [{"w.options": "{}", "x": 1.5}]
    with pytest.raises(ToolscapeError, match="world"):
        toolscape.query("MATCH (s:State) WHERE s.world = $world RETURN count(s)", store=store)


def test_a_newer_format_is_refused(store, room):
    toolscape.build(room, store=store)
    with Store(store) as opened:
        opened.backend.query("MATCH (m:ToolscapeStore) SET m.format = 99", {}, True)
        opened.backend.release()
        try:
            with pytest.raises(ToolscapeError, match=r"store format 99.*Upgrade"):
                toolscape.worlds(store=store)
        finally:
            if "://" in store:
                opened.backend.query("MATCH (m:ToolscapeStore) SET m.format = 4", {}, True)


def test_a_killed_build_leaves_the_earlier_world_whole(store, room):
    toolscape.analyze(room, 2, name="w", store=store)
    before = everything(store, "w")
    with start_load(store, 3000 if "://" in store else 600_000) as loader:
        wait_until_writing(store, loader)
        loader.kill()
    assert everything(store, "w") == before
    assert count(store, "(:State)") == build_graph(room).n_states
    toolscape.delete("w", store=store)
    assert count(store, "(n)") == 1


def test_two_loads_at_once_make_no_duplicates(store):
    size = 1500 if "://" in store else 12_000
    loaders = [start_load(store, n_states) for n_states in (size, size + 1)]
    assert [(loader.communicate()[1], loader.returncode) for loader in loaders] == [("", 0)] * 2
    (world,) = toolscape.worlds(store=store)
    assert count(store, "(:State)") == world["states"]
    assert count(store, "()-[:TRANSITION]->()") == 4 * world["states"]
