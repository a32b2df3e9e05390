"""The embedded store's folder: readers beside a writer, its size, and stores that are not whole."""

import logging
import os
import shutil

import numpy as np
import pytest

import toolscape
from stores import DOOR, assert_same, everything, format_2, ring, run_without_write_access
from toolscape import StateGraph, ToolscapeError
from toolscape.kg.ladybug import arrays, backend, deletion, folder
from toolscape.kg.store import Store


def test_a_wide_subgraph_is_joined_to_the_same_result(monkeypatch):
    asked = {"objects": "box", "states": ["start", "agent=3,4"]}
    listed = toolscape.measure("push-box", 9, **asked)
    monkeypatch.setattr(backend, "_MOST_TRIES", 0)
    monkeypatch.setattr(backend, "_MOST_SEARCHES", 0)
    assert toolscape.measure("push-box", 9, **asked) == listed


def test_readers_and_a_writer_never_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(folder, "WAIT_SECONDS", 0.1)
    toolscape.build("klyubin-maze")
    with Store() as other:
        with other.backend.change("any") as change:
            change.run("MATCH (w:World) SET w.name = 'draft'")
            assert toolscape.worlds()[0]["world"] == "klyubin-maze"
            with pytest.raises(ToolscapeError, match="in use"):
                toolscape.delete("klyubin-maze")
        assert list(other.sizes()) == ["draft"]
        toolscape.build(DOOR)
        assert list(other.sizes()) == ["draft"]  # the version that it opened
        other.backend.release()
        assert list(other.sizes()) == ["door", "draft"]


def test_a_reader_outlives_the_landscapes_that_it_opened():
    toolscape.analyze(DOOR, 1)
    text = "MATCH (s:State) RETURN max(s.bits_key_door_h1) > 0"
    with Store() as other:
        other.sizes()
        toolscape.analyze(DOOR, 1, replace=True)
        assert other.backend.query(text, {}, False)[1] == [[True]]


def test_results_are_given_where_the_store_is_busy(monkeypatch, caplog):
    monkeypatch.setattr(folder, "WAIT_SECONDS", 0)
    expected = toolscape.analyze(DOOR, 2, store="free")
    toolscape.build(DOOR, name="stored")
    with Store() as other, other.backend.change("any"), caplog.at_level(logging.WARNING):
        assert toolscape.analyze("stored", 2) == toolscape.analyze(DOOR, 2) == expected
        assert toolscape.measure("stored", 1)
        with pytest.raises(ToolscapeError, match="in use"):
            toolscape.build(DOOR)
    assert caplog.text.count("not stored") == 3


def test_a_folder_that_cannot_be_written_gives_results_and_recovers_in_passing(tmp_path):
    toolscape.build(DOOR, store="shared")
    script = """
import toolscape
assert toolscape.analyze("door", 2, store="shared")
assert toolscape.measure("klyubin-maze", 1, store="shared")
assert len(toolscape.worlds(store="early")) == 4
"""
    run_without_write_access(script, tmp_path / "shared", format_2(tmp_path) / "early")


def test_a_large_file_is_copied_whole_in_parts(monkeypatch):
    toolscape.analyze(DOOR, 2)
    before = everything(None, "door")
    monkeypatch.setattr(arrays, "_LARGE_BYTES", 0)
    monkeypatch.setattr(arrays, "_BYTES_PER_PART", 100_000)
    toolscape.build("klyubin-maze")
    assert everything(None, "door") == before


def test_deleting_wins_the_space_back(tmp_path):
    def size():
        return sum(path.stat().st_size for path in (tmp_path / "toolscape-store").rglob("*"))

    toolscape.build(ring("large", 120_000), name="large")
    toolscape.analyze(DOOR, 2)
    before, large = everything(None, "door"), size()
    toolscape.delete("large")
    assert size() < large / 3
    assert everything(None, "door") == before
    toolscape.build("klyubin-maze")
    assert toolscape.load_graph("door").n_states == 3


def test_a_change_is_made_even_if_the_file_cannot_shrink(monkeypatch):
    def fail(source, every, target):
        target.execute("CREATE NODE TABLE Begun(id INT64 PRIMARY KEY)")
        raise RuntimeError("No space left on device")

    monkeypatch.setattr(deletion, "worth_moving", lambda _: ["a table"])
    monkeypatch.setattr(deletion, "move", fail)
    toolscape.build(DOOR)
    assert toolscape.load_graph("door").n_states == 3


def test_the_rows_serve_where_the_arrays_are_damaged_or_out_of_date(tmp_path):
    graph = StateGraph.from_arrays(np.array([[1, 0], [1, 1]]))
    toolscape.build(graph, name="w")
    (file,) = tmp_path.glob("toolscape-store/arrays/*")
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    assert_same(toolscape.load_graph("w"), graph)
    file.write_bytes(whole)
    toolscape.query("MATCH (s:State {name: '1'}) SET s.name = 'end'", write=True)
    assert toolscape.load_graph("w").state_names.to_pylist() == ["0", "end"]
    assert not any(tmp_path.glob("toolscape-store/arrays/*"))
    from_rows = toolscape.load_graph("w")
    toolscape.measure("w", 1)
    with Store() as store:
        assert store.backend.graph_arrays(store.world("w"))
    assert_same(toolscape.load_graph("w"), from_rows)


def test_lost_landscapes_are_named_and_stop_nothing_else(tmp_path):
    toolscape.analyze(DOOR, 1)
    shutil.rmtree(tmp_path / "toolscape-store/arrays")
    with pytest.raises(ToolscapeError, match="missing or damaged"):
        toolscape.query("MATCH (s:State) RETURN s.bits_key_door_h1")
    toolscape.analyze(DOOR, 2)
    assert toolscape.query("MATCH (r:Result {horizon: 2}) RETURN r.tool")


def test_new_files_are_shared_as_the_store_is(tmp_path):
    toolscape.query("RETURN 1", write=True)
    store = tmp_path / "toolscape-store"
    store.chmod(0o770)
    (store / "graph.lbug").chmod(0o660)
    toolscape.analyze(DOOR, 1)
    assert (store / "arrays").stat().st_mode & 0o777 == 0o770
    files = [store / "graph.lbug", *store.glob("arrays/*")]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o660}


@pytest.mark.parametrize("killed, worlds", [("early", "a b door lake"), ("late", "b door lake")])
def test_a_store_that_was_left_in_mid_change_is_recovered(tmp_path, killed, worlds, caplog):
    store = format_2(tmp_path) / killed
    found = {path.name: path.read_bytes() for path in store.iterdir()}
    with caplog.at_level(logging.WARNING):
        assert [row["world"] for row in toolscape.worlds(store=store)] == worlds.split()
    (copy,) = store.glob("found-*")
    assert str(copy) in caplog.text
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == found
    toolscape.build("klyubin-maze", store=store)
    assert everything(store, "door") == everything(tmp_path / "whole", "door")
    assert_same(toolscape.load_graph("b", store=store), ring("b", 1100))


def test_a_store_past_recovery_says_so(tmp_path):
    format_2(tmp_path)
    os.truncate(tmp_path / "late/graph.lbug", 1 << 20)
    (tmp_path / "early/graph.lbug").unlink()
    for name in ("overwritten", "late", "early"):
        found = {path: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for call in (toolscape.worlds, lambda store: toolscape.build(DOOR, store=store)):
            with pytest.raises(ToolscapeError, match="past recovery"):
                call(store=tmp_path / name)
        assert all(path.read_bytes() == content for path, content in found.items())


def test_the_users_own_tables_outlive_a_rebuild():
    toolscape.build("klyubin-maze")
    toolscape.analyze("push-box", 1)
    for text in (
        "CREATE REL TABLE MINE(FROM State TO State)",
        "MATCH (s:State {world: 'klyubin-maze', start: true}) CREATE (s)-[:MINE]->(s)",
    ):
        toolscape.query(text, write=True)
    toolscape.build("push-box", replace=True)
    assert toolscape.query("MATCH ()-[:MINE]->() RETURN count(*) AS n") == [{"n": 1}]


@pytest.mark.parametrize(
    "made, asked",
    [
        *(
            (
                f"CREATE NODE TABLE Note(id {key} PRIMARY KEY); "
                f"CREATE REL TABLE ON_(FROM Note TO State, number {number}); "
                "MATCH (s:State {world: 'door'}) "
                f"CREATE (:Note {{{'id: s.id' * (key != 'SERIAL')}}})-[:ON_]->(s); "
                "MATCH (n:Note)-[]->(:State {start: true}) DETACH DELETE n",
                "MATCH (n)-[r:ON_]->(s) RETURN n.id, r.number, s.name ORDER BY s.name",
            )
            for key, number in [("SERIAL", "INT64"), ("INT64", "SERIAL"), ("INT64", "INT64")]
        ),
        (
            "ALTER TABLE State ADD wait INTERVAL; MATCH (s:State) SET s.wait = interval('1 month')",
            "MATCH (s:State) RETURN DISTINCT CAST(s.wait AS STRING)",
        ),
        (
            "CREATE ART INDEX mine FOR (s:State) ON (s.name)",
            "CALL show_indexes() WHERE index_name = 'mine' RETURN table_name",
        ),
    ],
)
def test_winning_space_back_changes_nothing_of_the_users(monkeypatch, made, asked):
    toolscape.build(DOOR)
    toolscape.build(ring("large", 300), name="large")
    toolscape.query(made, write=True)
    before = toolscape.query(asked)
    monkeypatch.setattr(deletion, "_FEW_PAGES", 0)
    monkeypatch.setattr(deletion, "_MOST_FREE_SHARE", 0)
    toolscape.delete("large")
    assert before and toolscape.query(asked) == before


def test_looking_at_no_store_creates_none(tmp_path):
    assert toolscape.worlds() == toolscape.query("MATCH (s:State) RETURN s.name") == []
    with pytest.raises(ToolscapeError, match="write=True"):
        toolscape.query("CREATE (:Tool {key: 'k'})")
    assert not any(tmp_path.iterdir())


def test_a_damaged_store_is_named_and_left_alone(tmp_path):
    (tmp_path / "graph.lbug").write_text("not a database" * 1000)
    with pytest.raises(ToolscapeError, match="Cannot open the store"):
        toolscape.build("klyubin-maze", store=tmp_path)
    assert (tmp_path / "graph.lbug").read_text() == "not a database" * 1000
    with pytest.raises(ToolscapeError, match="is a file"):
        toolscape.worlds(store=tmp_path / "graph.lbug")
