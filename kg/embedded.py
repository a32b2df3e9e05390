"""The embedded back end: a Ladybug database in a folder, with no server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from toolscape.cypher.library import MOST_STEPS
from toolscape.empowerment.errors import ToolscapeError
from toolscape.kg import schema
from toolscape.kg.backend import Row
from toolscape.kg.embedded_cypher import adapt, plain
from toolscape.kg.embedded_file import DatabaseFile
from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.schema import StoredWorld, quoted

# Deleting a state costs about this many times as much as writing it again.
_DELETE_COST = 6
_SMALL_WORLD = 2_000
# IN tries each member on each state in range. Past this many tries, a join is quicker.
_MOST_TRIES = 100_000_000
_MOST_SEARCHES = 32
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
        self._file = DatabaseFile(folder, _tables() + _graph_tables(schema.STATE))

    def read(self, query: str, **parameters: Any) -> list[Row]:
        return self._file.execute(query, parameters).rows_as_dict().get_all()

    run = read

    def query(
        self, text: str, parameters: Mapping[str, Any], write: bool
    ) -> tuple[list[str], list[list[Any]]]:
        text, used = adapt(text, parameters)
        self._file.open(write=write)
        try:
            result = self._file.connection.execute(text, used)
        except RuntimeError as error:
            hint = " Queries only read, unless --write is given." * ("read-only" in str(error))
            raise ToolscapeError(f"The query failed. {error}{hint}") from None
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
            self._delete_states(old)
        if states is not None and transitions is not None:
            self._add_state_columns(states)
            self._copy_in(states, transitions)

    def set_state_values(self, values: pa.Table) -> None:
        self._add_state_columns(values)
        names = [name for name in values.column_names if name != "id"]
        self.run(
            "LOAD FROM $rows MATCH (s:State {id: state}) SET "
            + ", ".join(f"s.{quoted(name)} = {quoted(name)}" for name in names),
            rows=values.rename_columns({"id": "state"}),
        )

    def _delete_states(self, world: StoredWorld) -> None:
        where = _within(world)
        others = self.run("MATCH (s:State) RETURN count(*) AS n")[0]["n"] - world.states
        if (
            world.states < _SMALL_WORLD
            or _DELETE_COST * world.states < others
            or self._is_extended()
        ):
            self.run(f"MATCH (s:State) WHERE {where} DETACH DELETE s")
            return
        columns = self._columns("State")
        states = self._table(_STATES, "s", columns, f"NOT ({where})")
        transitions = self._table(_TRANSITIONS, "t", schema.TRANSITION, f"NOT ({where})")
        for statement in ("DROP TABLE TRANSITION", "DROP TABLE State", *_graph_tables(columns)):
            self.run(statement)
        self._copy_in(states, transitions)

    def _is_extended(self) -> bool:
        """Whether the user has added tables or columns that writing State again would lose."""
        tables = {row["name"] for row in self.run("CALL show_tables() RETURN name")}
        ours = {"State", "TRANSITION", "ToolscapeStore", *schema.NODES, *schema.RELATIONS}
        ours |= schema.RUN_LINKS.keys()
        return (
            tables != ours
            or self._columns("TRANSITION") != schema.TRANSITION
            or not set(self._columns("State").values()) <= set(ARROW_TYPES)
            or not all(map(schema.is_property_name, self._columns("State")))
        )

    def _copy_in(self, states: pa.Table, transitions: pa.Table) -> None:
        for name, rows, n_keys in (("State", states, 0), ("TRANSITION", transitions, 2)):
            if len(rows):
                columns = ", ".join(map(quoted, rows.column_names[n_keys:]))
                self.run(f"COPY {name}({columns}) FROM $rows", rows=rows)

    def _columns(self, table: str) -> dict[str, str]:
        rows = self.run(f"CALL table_info('{table}') RETURN name, type")
        return {row["name"]: row["type"] for row in rows}

    def _add_state_columns(self, rows: pa.Table) -> None:
        present = self._columns("State")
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


def _within(world: StoredWorld) -> str:
    return f"s.id >= {world.first_id:d} AND s.id < {world.end_id:d}"


def _among(ids: Sequence[int]) -> str:
    return f"s.id >= {min(ids):d} AND s.id <= {max(ids):d} AND s.id IN {list(map(int, ids))}"


def _aliased(values: Mapping[str, str]) -> str:
    return ", ".join(f"{value} AS {quoted(name)}" for name, value in values.items())


def _declare(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{quoted(name)} {kind}" for name, kind in columns.items())


def _tables() -> list[str]:
    return [
        *(
            f"CREATE NODE TABLE {label}(key STRING PRIMARY KEY, {_declare(columns)})"
            for label, columns in schema.NODES.items()
        ),
        *(
            f"CREATE REL TABLE {name}(FROM Tool TO Object, {_declare(columns)})"
            for name, columns in schema.RELATIONS.items()
        ),
        *(f"CREATE REL TABLE {name}(FROM Run TO {end})" for name, end in schema.RUN_LINKS.items()),
    ]


def _graph_tables(state_columns: Mapping[str, str]) -> list[str]:
    return [
        f"CREATE NODE TABLE State({_declare(state_columns)}, PRIMARY KEY (id))",
        f"CREATE REL TABLE TRANSITION(FROM State TO State, {_declare(schema.TRANSITION)})",
    ]
