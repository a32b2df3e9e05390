"""The embedded back end: a Ladybug database in a folder, with no server."""

from __future__ import annotations

import re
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
from toolscape.kg.embedded_cypher import adapt, plain
from toolscape.kg.embedded_file import DatabaseFile, explain
from toolscape.kg.embedded_rewrite import BLOCK, Deletion
from toolscape.kg.embedded_tables import memory_tables
from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.schema import StoredWorld, quoted

# Deleting a state costs about this many times as much as writing it again.
_DELETE_COST = 6
# IN tries each member on each state in range. Past this many tries, a join is quicker.
_MOST_TRIES = 100_000_000
_MOST_SEARCHES = 32
_NO_MEMORY_TABLE = re.compile(rf"Table ({'|'.join(memory_tables())}) does not exist", re.IGNORECASE)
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
        self._file = DatabaseFile(folder)

    @property
    def calls(self) -> int:
        return self._file.calls

    @property
    def has_memory(self) -> bool:
        return self._file.has_memory

    def read(self, query: str, **parameters: Any) -> list[Row]:
        return self._file.execute(query, parameters).rows_as_dict().get_all()

    run = read

    def gather(self, match: str, wanted: Mapping[str, str], **parameters: Any) -> pa.Table:
        return self._file.execute(f"{match} RETURN {_aliased(wanted)}", parameters).get_as_arrow(0)

    def query(
        self, text: str, parameters: Mapping[str, Any], write: bool
    ) -> tuple[list[str], list[list[Any]]]:
        adapted, used = adapt(text, parameters)
        self._file.open(write=write)
        try:
            result = self._file.execute_raw(adapted, used)
        except RuntimeError as error:
            if not self.has_memory and _NO_MEMORY_TABLE.search(str(error)):
                self._file.open_upgraded_copy()
                return self.query(text, parameters, write)
            hint = " Queries only read, unless --write is given." * ("read-only" in str(error))
            raise ToolscapeError(f"The query failed. {explain(error)}{hint}") from None
        result = result[-1] if isinstance(result, list) else result
        columns = [name.replace("`", "") for name in result.get_column_names()]
        return columns, [plain(row) for row in result]

    def read_states(
        self, world: StoredWorld, columns: Mapping[str, str], ids: Sequence[int] | None
    ) -> pa.Table:
        return self._table(_STATES, "s", columns, _within(world) if ids is None else ids)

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

    @contextmanager
    def change(self, world: str) -> Iterator[EmbeddedBackend]:
        with self._file.transaction():
            yield self

    def close(self) -> None:
        self._file.close()

    release = close

    def create_nodes(self, label: str, rows: Sequence[Row]) -> None:
        for row in rows:
            properties, values = schema.property_map(row)
            self.run(f"CREATE (:{label} {properties})", **values)

    def new_first_id(self) -> int:
        query = "MATCH (m:ToolscapeStore) SET m.blocks = m.blocks + 1 RETURN m.blocks AS blocks"
        return self.run(query)[0]["blocks"] * schema.IDS_PER_WORLD

    def replace_states(
        self, old: StoredWorld | None, states: pa.Table | None, transitions: pa.Table | None
    ) -> None:
        if old is not None:
            others = self.run("MATCH (s:State) RETURN count(*) AS n")[0]["n"] - old.states
            deletion = Deletion(self._file.execute, {"State": _within(old, "{n}")}, {})
            if _DELETE_COST * (old.states + BLOCK) < others:
                deletion.cut_out()
            else:
                deletion.rewrite()
        if states is not None and transitions is not None:
            self._add_state_columns(states)
            self._copy("State", states)
            self._copy("TRANSITION", transitions, n_keys=2)

    def set_state_values(self, values: pa.Table) -> None:
        self._add_state_columns(values)
        self.update_nodes("State", "id", values)

    def update_nodes(self, label: str, key: str, rows: pa.Table) -> None:
        names = [name for name in rows.column_names if name != key]
        self.run(
            f"LOAD FROM $rows MATCH (s:{label} {{{key}: picked}}) SET "
            + ", ".join(f"s.{quoted(name)} = {quoted(name)}" for name in names),
            rows=rows.rename_columns({key: "picked"}),
        )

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
        """A change holds the whole file already. This is where one learns that it has no memory."""
        self._file.check_upgradable()

    def delete_nodes(self, picked: Mapping[str, Picked]) -> None:
        tests: dict[str, str] = {}
        parameters: dict[str, Any] = {}
        for label, values in picked.items():
            given = {f"{label}_{name}_": list(among) for name, among in values.items()}
            test = " AND ".join(f"{{n}}.{quoted(name)} IN ${label}_{name}_" for name in values)
            found = f"MATCH (n:{label}) WHERE {test.format(n='n')} RETURN 1 LIMIT 1"
            if all(given.values()) and self.run(found, **given):
                tests[label] = test
                parameters |= given
        if tests:
            Deletion(self._file.execute, tests, parameters).rewrite()

    def delete_episodes(self, world: str, concepts: Sequence[int]) -> None:
        picked: dict[str, Picked] = {label: {"world": [world]} for label in schema.MEMORY_NODES}
        self.delete_nodes(picked | {"Concept": {"id": concepts}})

    def _copy(self, table: str, rows: pa.Table, n_keys: int = 0) -> None:
        if len(rows):
            columns = ", ".join(map(quoted, rows.column_names[n_keys:]))
            # Ladybug stops reading, in silence, at an empty chunk.
            self.run(f"COPY {table}({columns}) FROM $rows", rows=rows.combine_chunks())

    def _add_state_columns(self, rows: pa.Table) -> None:
        present = {row["name"] for row in self.run("CALL table_info('State') RETURN name")}
        type_names = {arrow: name for name, arrow in ARROW_TYPES.items()}
        for column in rows.schema:
            if column.name not in present:
                self.run(f"ALTER TABLE State ADD {quoted(column.name)} {type_names[column.type]}")

    def _table(
        self, head: str, variable: str, columns: Mapping[str, str], which: str | Sequence[int]
    ) -> pa.Table:
        """Return `variable`'s columns for the states `s` that pass a test, or have certain ids."""
        wanted = {name: f"{variable}.{quoted(name)}" for name in columns}
        if not isinstance(which, str) and len(which) * (max(which) - min(which)) > _MOST_TRIES:
            query = f"LOAD FROM $ids {head.format('s.id = state')}{_aliased(wanted)}"
            return self._file.execute(query, {"ids": pa.table({"state": which})}).get_as_arrow(0)
        # The fast Arrow path takes no parameters, and turns nulls into stale values.
        test = which if isinstance(which, str) else _among(which)
        nullable = [name for name in columns if name not in _NEVER_NULL]
        for name in nullable:
            wanted[f"no_{name}_"] = f"{wanted[name]} IS NULL"
            if columns[name] == schema.TEXT:
                wanted[name] = f"coalesce({wanted[name]}, '')"
        table = self._file.read_table(head.format(test) + _aliased(wanted))
        found = dict(zip(table.column_names, table.columns, strict=True))
        for name in nullable:
            found[name] = pc.if_else(found.pop(f"no_{name}_"), None, found[name])
        return pa.table(found)


def _within(world: StoredWorld, state: str = "s") -> str:
    return f"{state}.id >= {world.first_id:d} AND {state}.id < {world.end_id:d}"


def _among(ids: Sequence[int]) -> str:
    return f"s.id >= {min(ids):d} AND s.id <= {max(ids):d} AND s.id IN {list(map(int, ids))}"


def _aliased(values: Mapping[str, str]) -> str:
    return ", ".join(f"{value} AS {quoted(name)}" for name, value in values.items())
