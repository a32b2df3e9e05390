"""Users' Cypher on the embedded store: right answers, landscapes, and only reading."""

from pathlib import Path

import numpy as np
import pytest

import toolscape
from reference import random_graph
from stores import DOOR, ring
from toolscape import ToolscapeError, measure_empowerment
from toolscape.kg.ladybug.folder import StoreFolder

GRAPHS = {"first": random_graph(0, n_states=70), "second": random_graph(1, n_states=40)}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Query a store with two measured worlds, and one that is not."""
    store = tmp_path_factory.mktemp("store")
    for name, graph in GRAPHS.items():
        toolscape.measure(graph, 2, name=name, store=store)
    toolscape.build(DOOR, store=store)
    return lambda text, **how: toolscape.query(text, store=store, **how)


def values(rows):
    return [value for row in rows for value in row.values()]


@pytest.mark.parametrize(
    "rest, expected",
    [
        ("LIMIT 3 RETURN sum(n)", 69 + 68 + 67),
        ("LIMIT 3 RETURN collect(n)", [69, 68, 67]),
        ("SKIP 68 RETURN max(n)", 1),
        ("LIMIT 3 WHERE n < 69 AND 'ab' STARTS WITH 'a' WITH n + 1 AS m RETURN min(m)", 68),
        ("LIMIT 3 /* RETURN */ WHERE EXISTS { MATCH (:World) } RETURN count(DISTINCT n / 68)", 2),
        ("LIMIT 1 RETURN *", 69),
        ("LIMIT 1 RETURN * UNION RETURN 69 AS n", 69),
        ("LIMIT 3 WITH n AS load ORDER BY load, -load LIMIT 2 WHERE load > 0 RETURN max(load)", 68),
        ("LIMIT 3 RETURN n AS set ORDER BY set, abs(set) LIMIT 1", 67),
    ],
)
def test_what_follows_a_sort_sees_it(ask, rest, expected):
    """Ladybug 0.22 by itself drops the sort where an aggregate follows."""
    head = "MATCH (s:State {world: 'first'}) WITH CAST(s.name AS INT64) AS n ORDER BY n DESC"
    assert values(ask(f"{head} {rest}")) == [expected]


def test_a_landscape_is_a_property_however_it_is_named(ask):
    first, second = (measure_empowerment(graph, 2) for graph in GRAPHS.values())
    name, most = "bits_all_state_h2", first.max().item()
    rows = ask(f"MATCH (s:State) RETURN s.{name} ORDER BY s.id")
    assert [row[f"s.{name}"] for row in rows] == [*first, *second, None, None, None]
    assert ask(f"MATCH (u:State {{world: 'first'}}) RETURN max(u.`{name}`)") == [
        {f"MAX(u.{name})": most}
    ]
    of_first = "MATCH (s:State {world: 'first'})"
    distinct, counts = np.unique(first, return_counts=True)
    for text, expected in {
        f"{of_first} RETURN DISTINCT s.{name} ORDER BY s.{name}": distinct,
        f"{of_first} WITH s.{name} AS b, count(*) AS n RETURN n ORDER BY b": counts,
        f"MATCH (s:State {{world: 'first', {name}: {most}}}) RETURN count(*)": counts[-1:],
        f"{of_first} WITH collect(s) AS ss RETURN list_max(properties(ss, '{name}'))": [most],
        f"{of_first} RETURN max(list_transform([s], x -> x.{name})[1])": [most],
        f"RETURN 1; {of_first} RETURN max(s.{name})": [most],
        f"{of_first} WITH {{id: s.id, {name}: -1}} AS m RETURN max(m.{name})": [-1],
    }.items():
        assert values(ask(text)) == list(expected), text
    assert ask(f"{of_first} RETURN s ORDER BY s.id LIMIT 1")[0]["s"][name] == first[0]
    assert ask(f"{of_first} RETURN s.* ORDER BY s.id LIMIT 1")[0][f"s.{name}"] == first[0]
    assert name not in values(ask("CALL table_info('State') RETURN name"))


def test_a_landscape_is_looked_up_without_a_copy(ask, monkeypatch):
    monkeypatch.delattr(StoreFolder, "scratch_copy")
    assert ask("MATCH (s:State)-[:TRANSITION]->(u) RETURN s.bits_all_state_h2, u.bits_all_state_h2")


def test_the_users_own_values_may_be_named_like_landscapes():
    toolscape.measure(GRAPHS["first"], 2, name="w")
    toolscape.build(DOOR)
    name = "bits_all_state_h2"

    def kept(change, text):
        toolscape.query(change, write=True)
        return values(toolscape.query(text))

    read = "MATCH (s:State) RETURN count(s.latency_in_ms)"
    assert kept("ALTER TABLE State ADD latency_in_ms DOUBLE", read) == [0]
    read = f"MATCH (s:State) WHERE s.{name} < 0 RETURN s.{name} ORDER BY s.id"
    assert kept(f"MATCH (s:State {{world: 'door'}}) SET s.{name} = -1", read) == [-1] * 3
    note = f"CREATE NODE TABLE Note(id INT64 PRIMARY KEY, {name} DOUBLE)"
    note += f"; CREATE (:Note {{id: 1, {name}: 42}})"
    assert kept(note, f"MATCH (n:Note) RETURN n.{name}") == [42]
    assert kept(f"CREATE (:State {{id: 5, {name}: -2}})", read) == [-2, -1, -1, -1]


def test_a_query_that_writes_can_read_and_set_landscapes():
    toolscape.measure(GRAPHS["first"], 2, name="w")
    for text in (
        "ALTER TABLE State ADD mine DOUBLE",
        "MATCH (s:State) SET s.mine = s.bits_all_state_h2, s.bits_all_state_h2 = 7",
    ):
        toolscape.query(text, write=True)
    rows = toolscape.query("MATCH (s:State) RETURN s.mine, s.bits_all_state_h2 ORDER BY s.id")
    assert values(rows)[::2] == measure_empowerment(GRAPHS["first"], 2).tolist()
    assert set(values(rows)[1::2]) == {7}


@pytest.mark.parametrize(
    "text",
    [
        "COPY (MATCH (s:State) RETURN s.name) TO 'notes.csv'",
        "RETURN 1; /* ; */ copy (RETURN 1) to 'notes.csv'",
        "PROFILE COPY (RETURN 1) TO 'notes.csv'",
        "RETURN 'a\\\\'; COPY (RETURN 1) TO 'notes.csv' // '",
        "EXPORT DATABASE 'exported'",
        "IMPORT DATABASE 'exported'",
        "LOAD FROM 'notes.csv' RETURN *",
        "UNWIND [1] AS n LOAD/**/WITH HEADERS (a STRING) FROM 'notes.csv' RETURN *",
        "ATTACH 'other.lbug' AS other (dbtype lbug)",
        "USE other",
        "LOAD EXTENSION 'notes.csv'",
        "CHECKPOINT",
        "COMMIT; CREATE (:Tool {key: 'k'})",
        "CALL read_csv_serial('notes.csv') RETURN *",
        "UNWIND [1] AS n CALL `READ_PARQUET` ('notes.csv') RETURN *",
        "CALL project_graph_cypher('g', 'LOAD FROM \"notes.csv\" RETURN *')",
        "CALL spill_to_disk = true",
    ],
)
def test_without_write_a_query_reads_the_graph_and_nothing_else(ask, text, tmp_path):
    Path("notes.csv").write_text("my notes")
    with pytest.raises(ToolscapeError, match="write=True"):
        ask(text)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.csv": "my notes"}


def test_brackets_too_deep_for_the_parser_are_refused(ask):
    with pytest.raises(ToolscapeError, match="nested"):
        ask(f"RETURN {'(' * 3000}1{')' * 3000}")


def test_a_column_of_labels_is_named_as_it_was_asked_for(ask):
    found = ask("MATCH (:World)-[r]->(n) RETURN label(r), label(n) LIMIT 1")
    assert found.columns == ["label(r)", "label(n)"]


def test_words_in_text_and_names_are_not_refused(ask):
    text = "WITH 'COPY x TO y; LOAD FROM z' AS recall MATCH (w:World) RETURN count(*) AS `CALL f(;`"
    assert values(ask(text)) == [3]
    assert "State" in values(ask("CALL show_tables() RETURN name;"))


def test_with_write_files_can_be_used_and_a_failure_changes_nothing():
    toolscape.build(DOOR)
    toolscape.query("COPY (MATCH (w:World) RETURN w.name) TO 'out.csv'; CHECKPOINT", write=True)
    assert "door" in Path("out.csv").read_text()
    for text in (
        "MATCH (w:World) DETACH DELETE w; RETURN nonsense",
        "MATCH (n) DETACH DELETE n",
        "CALL read_csv_serial('out.csv') RETURN *",
    ):
        with pytest.raises(ToolscapeError):
            toolscape.query(text, write=True)
    toolscape.query("BEGIN TRANSACTION; MATCH (w:World) DETACH DELETE w", write=True)
    assert len(toolscape.worlds()) == 1


def test_a_users_delete_harms_no_other_row():
    toolscape.build(DOOR)
    toolscape.build(kept := ring("b", 5000), name="b")
    toolscape.query("MATCH (s:State {world: 'door'}) DETACH DELETE s", write=True)
    assert toolscape.load_graph("b").state_names.to_pylist() == kept.state_names.to_pylist()
