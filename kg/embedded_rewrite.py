"""Deleting nodes on Ladybug without spoiling their neighbours.

DELETE leaves holes, and Ladybug 0.18.3 then garbles the text of the other rows in the same block
of 2,048, once that column has grown past 256 KiB. So no block of ours is ever partly deleted:
either the table is written again, which also frees its space, or whole blocks go.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Execute = Callable[[str, dict[str, Any]], Any]

BLOCK = 2048
_OLD = "toolscape_old_"


def mend(execute: Execute, labels: Iterable[str]) -> None:
    """Close the holes that these tables have."""
    if holed := [label for label in labels if _Table(execute, label).holed_blocks()]:
        Deletion(execute, dict.fromkeys(holed, "false"), {}).rewrite()


class Deletion:
    """Of the nodes that pass their table's test, in which `{n}` stands for the node.

    The tables at the other end of their relations must have no uncommitted CREATE.
    """

    def __init__(
        self, execute: Execute, tests: Mapping[str, str], parameters: Mapping[str, Any]
    ) -> None:
        self._execute, self._tests, self._parameters = execute, tests, parameters
        self._nodes = [_Table(execute, label) for label in tests]
        names = self._run("CALL show_tables() WHERE type = 'REL' RETURN name").get_all()
        self._links = {
            _Table(execute, name): ends
            for (name,) in names
            if (ends := self._run(f"CALL show_connection({_text(name)}) RETURN *").get_all())
            and any(tests.keys() & pair[:2] for pair in ends)
        }
        """For each pair of tables that a relation joins: their names, and then their keys."""

    def rewrite(self) -> None:
        """Write the tables and their relations again, in time that grows with what is kept."""
        garbled = {table: table.garbled_blocks() for table in self._nodes}
        for table in (*self._nodes, *self._links):
            self._run(f"ALTER TABLE {_name(table.name)} RENAME TO {_name(_OLD + table.name)}")
        for table, blocks in garbled.items():
            self._rewrite_nodes(table, blocks)
        for table, ends in self._links.items():
            pairs = [f"FROM {_name(source)} TO {_name(target)}" for source, target, _, _ in ends]
            self._run(f"CREATE REL TABLE {_name(table.name)}({', '.join(pairs + table.declared)})")
            for _, match, returned, options in self._kept_links(table, _OLD):
                self._copy(table, match, returned, options)
        for table in (*self._links, *self._nodes):
            self._run(f"DROP TABLE {_name(_OLD + table.name)}")

    def cut_out(self) -> None:
        """Delete whole blocks of one table with whole-number keys, and add their other rows again.

        This takes time that grows with what is deleted.
        """
        (table,) = self._nodes
        if table.holed_blocks():
            self.rewrite()
            return
        match, kept = f"MATCH (n:{table.name}) WHERE", self._kept(table.name, "n")
        found = self._run(f"{match} NOT ({kept}) RETURN DISTINCT {_block('n')}").get_all()
        if not (blocks := sorted(block for (block,) in found)):
            return
        query = f"{match} {_within('n', blocks)} AND {kept} RETURN {_aliased(table.values('n'))}"
        moved = [(table, self._run(query).get_as_arrow(0), "")]
        for link in self._links:
            for ends, pattern, returned, options in self._kept_links(link, ""):
                # Apart, each of these starts from a few nodes. Joined by OR, they scan all.
                a, b = (
                    _within(n, blocks) if end == table.name else "false"
                    for n, end in zip("ab", ends, strict=True)
                )
                for test in (
                    f"{a} HINT (a JOIN r) JOIN b",
                    f"{b} AND NOT {a} HINT (b JOIN r) JOIN a",
                ):
                    rows = self._run(f"{pattern} AND {test} RETURN {returned}").get_as_arrow(0)
                    moved.append((link, rows, options))
        slots = table.slots()
        if slots // BLOCK in blocks:  # later rows must not land in the last block's remainder
            self._add(table, pa.table({"key": -1 - np.arange(-slots % BLOCK)}), f"({table.key})")
        self._run(f"{match} {_within('n', blocks)} DETACH DELETE n")
        for each, rows, options in moved:
            self._add(each, rows, "", options)

    def _rewrite_nodes(self, table: _Table, garbled: list[int]) -> None:
        declared = ", ".join(table.declared)
        self._run(f"CREATE NODE TABLE {table.name}({declared}, PRIMARY KEY ({table.key}))")
        match, kept = f"MATCH (n:{_OLD}{table.name}) WHERE", self._kept(table.name, "n")
        returned = _aliased(table.values("n"))
        if garbled:
            # Only a look-up by a literal key reads such a row whole. A garbled key finds none.
            key = f"encode(n.{table.key})" if table.has_text_keys else f"n.{table.key}"
            keys = self._run(f"{match} {_within('n', garbled)} RETURN DISTINCT {key}").get_all()
            rows = [
                self._run(
                    f"{match} n.{table.key} = {_literal(each)} RETURN {returned}, {kept} AS kept"
                ).get_as_arrow(0)
                for (each,) in keys
            ]
            self._add(table, pa.concat_tables(rows).filter(pc.field("kept")).drop_columns("kept"))
            kept = f"NOT {_within('n', garbled)} AND {kept}"
        self._copy(table, f"{match} {kept}", returned)

    def _kept_links(self, table: _Table, prefix: str) -> Iterator[tuple[list[str], str, str, str]]:
        """Yield each pair of tables, with the MATCH, the RETURN and COPY's options for it."""
        for source, target, *keys in self._links[table]:
            a, b = (_name(prefix * (end in self._tests) + end) for end in (source, target))
            ends = [f"{n}.{_name(key)}" for n, key in zip("ab", keys, strict=True)]
            yield (
                [source, target],
                f"MATCH (a:{a})-[r:{_name(prefix + table.name)}]->(b:{b}) "
                f"WHERE {self._kept(source, 'a')} AND {self._kept(target, 'b')}",
                _aliased(ends + table.values("r")),
                f"(from = {_text(source)}, to = {_text(target)})",
            )

    def _copy(self, table: _Table, match: str, returned: str, options: str = "") -> None:
        if self._run(f"{match} RETURN 1 LIMIT 1").has_next():  # COPY is slow to start
            self._run(f"COPY {_name(table.name)} FROM ({match} RETURN {returned}) {options}")

    def _add(self, table: _Table, rows: pa.Table, columns: str = "", options: str = "") -> None:
        if len(rows):
            query = f"COPY {_name(table.name)}{columns} FROM $rows {options}"
            self._execute(query, {"rows": rows.combine_chunks()})

    def _kept(self, label: str, variable: str) -> str:
        test = self._tests.get(label, "false").format(n=variable)
        return "true" if test == "false" else f"NOT coalesce({test}, false)"

    def _run(self, query: str) -> Any:
        return self._execute(query, {k: v for k, v in self._parameters.items() if f"${k}" in query})


class _Table:
    def __init__(self, execute: Execute, name: str) -> None:
        self._execute, self.name = execute, name
        info = execute(f"CALL table_info({_text(name)}) RETURN *", {})
        self._columns: list[dict[str, Any]] = info.rows_as_dict().get_all()
        self._key: dict[str, Any] = next(
            (column for column in self._columns if column.get("primary key")), {}
        )

    @property
    def key(self) -> str:
        return _name(self._key["name"])

    @property
    def has_text_keys(self) -> bool:
        return bool(self._key["type"] == "STRING")

    @property
    def declared(self) -> list[str]:
        defaults = [column["default expression"] for column in self._columns]
        return [
            f"{_name(column['name'])} {column['type']}"
            + f" DEFAULT {default}" * (default not in ("", "NULL"))
            for column, default in zip(self._columns, defaults, strict=True)
        ]

    def values(self, variable: str) -> list[str]:
        return [f"{variable}.{_name(column['name'])}" for column in self._columns]

    def slots(self) -> int:
        """Return the number of rows, deleted ones included."""
        counts = self._storage(f"column_name = {_text(self._key['name'])} RETURN num_values")
        return sum(count for (count,) in counts)

    def holed_blocks(self) -> list[int]:
        """Return the blocks from which an earlier release, or the user, has deleted some rows."""
        query = f"MATCH (n:{self.name}) RETURN {_block('n')}, count(*)"
        slots, counts = self.slots(), self._execute(query, {}).get_all()
        return sorted(block for block, n in counts if n < min(BLOCK, slots - block * BLOCK))

    def garbled_blocks(self) -> list[int]:
        """Holes do harm only in a column of text that is stored in several segments."""
        blocks = self.holed_blocks()
        split = (
            "data_type IN ['STRING', 'BLOB'] WITH node_group_id, node_chunk_id, column_name, "
            "count(*) AS segments WHERE segments > 1 RETURN 1"
        )
        return blocks if blocks and self._storage(split) else []

    def _storage(self, rest: str) -> list[list[Any]]:
        return self._execute(f"CALL storage_info({_text(self.name)}) WHERE {rest}", {}).get_all()


def _block(node: str) -> str:
    return f"(offset(id({node})) / {BLOCK})"


def _within(node: str, blocks: list[int]) -> str:
    return f"({_block(node)} IN {blocks})"


def _aliased(values: list[str]) -> str:
    return ", ".join(f"{value} AS c{place}" for place, value in enumerate(values))


def _literal(key: int | bytes) -> str:
    return str(key) if isinstance(key, int) else _text(key.decode(errors="replace"))


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
