"""The `Backend` and `Change` of the embedded store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolscape.cypher.library import MOST_STEPS
from toolscape.empowerment.errors import ToolscapeError
from toolscape.kg import schema
from toolscape.kg.backend import Picked, Row
from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.ladybug import queries, tables
from toolscape.kg.ladybug.deletion import Deleter
from toolscape.kg.ladybug.dialect import UserQuery
from toolscape.kg.ladybug.folder import StoreFolder, Version
from toolscape.kg.schema import StoredWorld, quoted

# IN tries each member on each state in range. Past this many tries, a join is quicker.
_MOST_TRIES = 100_000_000
_MOST_SEARCHES = 32
_MOST_CREATED = 2000
_NEVER_NULL = ("id", "action")
_STATES = "MATCH (s:State) WHERE {} RETURN "
_TRANSITIONS = (
    "MATCH (s:State)-[t:TRANSITION]->(u:State) WHERE {} RETURN s.id AS source, u.id AS target, "
)


class EmbeddedBackend:
    dialect = "embedded"
    ours = ""

    def __init__(self, folder: Path) -> None:
        self.location = str(folder)
        self.calls = 0
        self._folder = StoreFolder(folder)

    @property
    def has_memory(self) -> bool:
        with self._folder.reading() as version:
            return version.has_memory

    def read(self, query: str, **parameters: Any) -> list[Row]:
        return self._execute(query, parameters).rows_as_dict().get_all()

    def gather(self, match: str, wanted: Mapping[str, str], **parameters: Any) -> pa.Table:
        return self._execute(f"{match} RETURN {_aliased(wanted)}", parameters).get_as_arrow(0)

    def query(self, text: str, parameters: Mapping[str, Any], write: bool) -> queries.Answer:
        self.calls += 1
        return (queries.write if write else queries.read)(self._folder, UserQuery(text, parameters))

    def read_states(
        self, world: StoredWorld, columns: Mapping[str, str], ids: Sequence[int] | None
    ) -> pa.Table:
        measures = set(filter(schema.is_measure_property, columns))
        with self._folder.reading() as version:
            values = version.arrays.values(world.first_id, measures) if measures else {}
        others = {name: kind for name, kind in columns.items() if name not in values}
        if values and list(others) == ["id"]:
            every = np.arange(world.first_id, world.first_id + world.states)
            table = pa.table({"id": every if ids is None else np.asarray(ids, np.int64)})
        else:
            table = self._table(_STATES, "s", others, _within(world) if ids is None else ids)
        found = dict(zip(table.column_names, table.columns, strict=True))
        rows = pc.subtract(table["id"], world.first_id) if values else None
        return pa.table(found | {name: column.take(rows) for name, column in values.items()})

    def read_transitions(
        self, world: StoredWorld, columns: Mapping[str, str], ids: Sequence[int] | None
    ) -> pa.Table:
        return self._table(_TRANSITIONS, "t", columns, _within(world) if ids is None else ids)

    def reachable(self, ids: Sequence[int], steps: int) -> set[int]:
        found, rim = set(ids), set(ids)
        while steps and rim:
            # Each source is searched from apart, so a wide rim advances one step at a time.
            stride = min(steps, MOST_STEPS) if len(rim) <= _MOST_SEARCHES else 1
            path = f"* SHORTEST 1..{stride}" if stride > 1 else ""
            query = f"MATCH (s:State)-[:TRANSITION{path}]->(u:State) WHERE {{}} RETURN DISTINCT "
            rim = set(self._table(query, "u", {"id": schema.WHOLE}, list(rim))["id"].to_pylist())
            rim -= found
            found |= rim
            steps -= stride
        return found

    def graph_arrays(self, world: StoredWorld) -> pa.Table | None:
        with self._folder.reading() as version:
            return version.arrays.graph(world.first_id)

    def read_blob(self, name: str) -> bytes:
        with self._folder.reading() as version:
            return version.arrays.blob(name)

    @contextmanager
    def change(self, world: str) -> Iterator[EmbeddedChange]:
        with self._folder.changing() as draft:
            yield EmbeddedChange(self, draft)

    def close(self) -> None:
        self._folder.close()

    release = close

    def _execute(self, query: str, parameters: Mapping[str, Any]) -> Any:
        self.calls += 1
        with self._folder.reading() as version:
            return version.connection.execute(query, parameters)

    def _table(
        self, head: str, variable: str, columns: Mapping[str, str], which: str | Sequence[int]
    ) -> pa.Table:
        """Return `variable`'s columns for the states `s` that pass a test, or have certain ids."""
        wanted = {name: f"{variable}.{quoted(name)}" for name in columns}
        if not isinstance(which, str) and len(which) * (max(which) - min(which)) > _MOST_TRIES:
            query = f"LOAD FROM $ids {head.format('s.id = state')}{_aliased(wanted)}"
            return self._execute(query, {"ids": pa.table({"state": which})}).get_as_arrow(0)
        # The fast Arrow path takes no parameters, and turns nulls into stale values.
        test = which if isinstance(which, str) else _among(which)
        nullable = [name for name in columns if name not in _NEVER_NULL]
        for name in nullable:
            wanted[f"no_{name}_"] = f"{wanted[name]} IS NULL"
            if columns[name] == schema.TEXT:
                wanted[name] = f"coalesce({wanted[name]}, '')"
        self.calls += 1
        with self._folder.reading() as version:
            table = version.connection.arrow(head.format(test) + _aliased(wanted))
        found = dict(zip(table.column_names, table.columns, strict=True))
        for name in nullable:
            found[name] = pc.if_else(found.pop(f"no_{name}_"), None, found[name])
        return pa.table(found)


class EmbeddedChange:
    def __init__(self, backend: EmbeddedBackend, draft: Version) -> None:
        self._backend, self._draft, self._connection = backend, draft, draft.connection
        self._deleter = Deleter(draft.connection)

    def run(self, query: str, **parameters: Any) -> list[Row]:
        return self._backend.read(query, **parameters)

    def create_nodes(self, label: str, rows: Sequence[Row]) -> None:
        if rows:
            columns = {"key": schema.TEXT} | (schema.NODES | schema.RULE_NODES)[label]
            typed = pa.schema({name: ARROW_TYPES[kind] for name, kind in columns.items()})
            properties = ", ".join(f"{quoted(name)}: {quoted(name)}" for name in columns)
            table = pa.Table.from_pylist(rows, typed)
            self.run(f"LOAD FROM $rows CREATE (:{label} {{{properties}}})", rows=table)

    def delete_nodes(self, picked: Mapping[str, Picked]) -> None:
        tests, given = {}, dict[str, Any]()
        for label, values in picked.items():
            if all(map(len, values.values())):
                tests[label] = " AND ".join(f"{{n}}.{quoted(n)} IN ${label}_{n}_" for n in values)
                given |= {f"{label}_{name}_": list(among) for name, among in values.items()}
        self._deleter.delete(tests, given)

    def new_first_id(self) -> int:
        query = "MATCH (m:ToolscapeStore) SET m.blocks = m.blocks + 1 RETURN m.blocks AS blocks"
        return self.run(query)[0]["blocks"] * schema.IDS_PER_WORLD

    def replace_states(
        self, old: StoredWorld | None, states: pa.Table | None, transitions: pa.Table | None
    ) -> None:
        if old is not None:
            self._deleter.delete({"State": _within(old, "{n}")}, {})
            self._draft.arrays.forget(old.first_id)
        if states is not None and transitions is not None:
            names = {arrow: name for name, arrow in ARROW_TYPES.items()}
            tables.add_state_columns(
                self._connection, {column.name: names[column.type] for column in states.schema}
            )
            self._copy("State", states)
            self._add_transitions(transitions)

    def set_state_values(self, values: pa.Table) -> None:
        self._draft.arrays.put_values(values["id"][0].as_py(), values.drop_columns("id"))

    def replace_blobs(self, old: Sequence[str], new: Mapping[str, bytes]) -> None:
        self._draft.arrays.replace_blobs(old, new)

    def claim_rule_names(self) -> list[str]:
        return tables.add_rules(self._connection)

    def has_graph_arrays(self, world: StoredWorld) -> bool:
        return self._draft.arrays.has_graph(world.first_id)

    def keep_graph_arrays(self, world: StoredWorld, arrays: pa.Table) -> None:
        self._draft.arrays.put_graph(world.first_id, arrays)

    def update_nodes(self, label: str, key: str, rows: pa.Table) -> None:
        self._backend.calls += 1
        tables.update(self._connection, label, key, rows)

    def add_subgraph(self, nodes: Mapping[str, pa.Table], links: Mapping[str, pa.Table]) -> None:
        first = {label: self.new_first_id() for label in nodes if label != "Concept"}
        for label, rows in nodes.items():
            ids = np.arange(len(rows)) + first.get(label, 0)
            self._copy(label, rows.append_column("id", [ids]) if label in first else rows)
        for name, rows in links.items():
            for end, label in enumerate(schema.MEMORY_LINKS[name][:2]):
                rows = rows.set_column(end, rows.field(end), pc.add(rows[end], first.get(label, 0)))
            self._copy(name, rows, n_keys=2)

    def lock_concepts(self) -> None:
        """A change holds the whole store already. Here one learns that it has no memory."""
        if not self._draft.has_memory:
            taken = tables.taken(self._connection)[0]
            raise ToolscapeError(
                f"The store in {self._backend.location} has a table of your own named {taken}, and "
                "episodes need that name. Use another store, or rename yours with: toolscape "
                f'query --write "ALTER TABLE {taken} RENAME TO My{taken}"'
            )

    def delete_episodes(self, world: str, concepts: Sequence[int]) -> None:
        picked: dict[str, Picked] = {label: {"world": [world]} for label in schema.MEMORY_NODES}
        self.delete_nodes(picked | {"Concept": {"id": concepts}})

    def _add_transitions(self, rows: pa.Table) -> None:
        """COPY takes time for every state in the store, and CREATE for every row."""
        if not 0 < len(rows) <= _MOST_CREATED:
            self._copy("TRANSITION", rows, n_keys=2)
            return
        properties = ", ".join(f"{name}: {name}" for name in map(quoted, rows.column_names[2:]))
        self.run(
            "LOAD FROM $rows MATCH (s:State {id: source}) WITH * MATCH (u:State {id: target}) "
            f"CREATE (s)-[:TRANSITION {{{properties}}}]->(u)",
            rows=rows.combine_chunks(),
        )

    def _copy(self, table: str, rows: pa.Table, n_keys: int = 0) -> None:
        if len(rows):
            columns = ", ".join(map(quoted, rows.column_names[n_keys:]))
            # Ladybug stops reading, in silence, at an empty chunk.
            self.run(f"COPY {table}({columns}) FROM $rows", rows=rows.combine_chunks())


def _within(world: StoredWorld, state: str = "s") -> str:
    return f"{state}.id >= {world.first_id:d} AND {state}.id < {world.end_id:d}"


def _among(ids: Sequence[int]) -> str:
    return f"s.id >= {min(ids):d} AND s.id <= {max(ids):d} AND s.id IN {list(map(int, ids))}"


def _aliased(values: Mapping[str, str]) -> str:
    return ", ".join(f"{value} AS {quoted(name)}" for name, value in values.items())
