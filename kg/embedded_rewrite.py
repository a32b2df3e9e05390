"""Deleting nodes on Ladybug, by writing their tables again without them.

DELETE leaves holes, and Ladybug 0.18.3 then garbles the text of the other rows in the same block
of 2,048, once that column has grown past 256 KiB. It is also slow, since deleting one relation
searches all those of its other end, and it frees no space. So our tables never have holes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Execute = Callable[[str, Mapping[str, Any]], Any]

_BLOCK = 2048
_OLD = "toolscape_old_"


def mend(execute: Execute, labels: Iterable[str]) -> None:
    """Close the holes that these tables have."""
    if holed := [label for label in labels if _has_holes(execute, label)]:
        Rewrite(execute, dict.fromkeys(holed, "false"), {}).run()


class Rewrite:
    """Leaves out the nodes that pass their table's test, in which `{n}` stands for the node.

    The tables at the other end of their relations must have no uncommitted CREATE.
    """

    def __init__(
        self, execute: Execute, tests: Mapping[str, str], parameters: Mapping[str, Any]
    ) -> None:
        self._execute, self._tests, self._parameters = execute, tests, parameters

    def run(self) -> None:
        tests = self._tests
        links = {name: self._ends(name) for name in self._tables("REL")}
        links = {
            name: ends
            for name, ends in links.items()
            if any(tests.keys() & {source, target} for source, target, _, _ in ends)
        }
        columns = {name: _columns(self._execute, name) for name in (*tests, *links)}
        unsafe = {label: self._beside_holes(label) for label in tests}
        for name in columns:
            self._run(f"ALTER TABLE {_name(name)} RENAME TO {_name(_OLD + name)}")
        for label in tests:
            self._nodes(label, columns[label], unsafe[label])
        for name, ends in links.items():
            self._links(name, columns[name], ends)
        for name in (*links, *tests):
            self._run(f"DROP TABLE {_name(_OLD + name)}")

    def _nodes(self, label: str, columns: list[dict[str, Any]], unsafe: list[int]) -> None:
        key = _name(_key(columns))
        declared = ", ".join(map(_declared, columns))
        self._run(f"CREATE NODE TABLE {label}({declared}, PRIMARY KEY ({key}))")
        match, kept = f"MATCH (n:{_OLD}{label}) WHERE", self._kept(label, "n")
        returned = ", ".join(f"n.{_name(c['name'])} AS c{i}" for i, c in enumerate(columns))
        if unsafe:
            # Only a look-up by a literal key reads such a row whole.
            beside = f"((offset(id(n)) / {_BLOCK}) IN {unsafe})"
            rows = [
                self._run(
                    f"{match} n.{key} = {each} RETURN {returned}, {kept} AS kept"
                ).get_as_arrow(0)
                for each in self._literals(f"{match} {beside}", f"n.{key}", _key(columns) == "key")
            ]
            found = pa.concat_tables(rows).filter(pc.field("kept")).drop_columns("kept")
            if len(found):
                self._run(f"COPY {label} FROM $rows", rows=found.combine_chunks())
            kept = f"NOT {beside} AND {kept}"
        self._copy(label, f"{match} {kept}", returned)

    def _literals(self, match: str, key: str, is_text: bool) -> list[str]:
        found = self._run(f"{match} RETURN {f'encode({key})' if is_text else key}").get_all()
        # A key that is itself garbled finds no row.
        texts = (_text(k.decode(errors="ignore")) if is_text else str(k) for (k,) in found)
        return list(dict.fromkeys(texts))

    def _links(self, name: str, columns: list[dict[str, Any]], ends: list[list[str]]) -> None:
        pairs = [f"FROM {_name(source)} TO {_name(target)}" for source, target, _, _ in ends]
        self._run(
            f"CREATE REL TABLE {_name(name)}({', '.join([*pairs, *map(_declared, columns)])})"
        )
        for source, target, *keys in ends:
            a, b = (_name(_OLD * (end in self._tests) + end) for end in (source, target))
            values = [f"{n}.{_name(key)}" for n, key in zip("ab", keys, strict=True)]
            values += [f"r.{_name(column['name'])}" for column in columns]
            self._copy(
                name,
                f"MATCH (a:{a})-[r:{_name(_OLD + name)}]->(b:{b}) "
                f"WHERE {self._kept(source, 'a')} AND {self._kept(target, 'b')}",
                ", ".join(f"{value} AS c{place}" for place, value in enumerate(values)),
                f"(from = {_text(source)}, to = {_text(target)})",
            )

    def _copy(self, table: str, match: str, returned: str, options: str = "") -> None:
        if self._run(f"{match} RETURN 1 LIMIT 1").has_next():  # COPY is slow to start
            self._run(f"COPY {_name(table)} FROM ({match} RETURN {returned}) {options}")

    def _kept(self, label: str, variable: str) -> str:
        test = self._tests.get(label, "false").format(n=variable)
        return "true" if test == "false" else f"NOT coalesce({test}, false)"

    def _beside_holes(self, label: str) -> list[int]:
        """Return the blocks that may read wrongly, since an earlier release or the user deleted."""
        is_split = (
            f"CALL storage_info({_text(label)}) WHERE data_type IN ['STRING', 'BLOB'] "
            "WITH node_group_id, node_chunk_id, column_name, count(*) AS segments "
            "WHERE segments > 1 RETURN 1"
        )
        if not (_has_holes(self._execute, label) and self._run(is_split).has_next()):
            return []
        offsets = self._run(f"MATCH (n:{label}) RETURN offset(id(n))").get_as_arrow(0)[0]
        blocks, counts = np.unique(offsets.to_numpy() // _BLOCK, return_counts=True)
        return blocks[counts < _BLOCK].tolist()

    def _tables(self, kind: str) -> list[str]:
        rows = self._run(f"CALL show_tables() WHERE type = {_text(kind)} RETURN name").get_all()
        return [name for (name,) in rows]

    def _ends(self, name: str) -> list[list[str]]:
        """Return the source, the target and their keys, for each pair that a table joins."""
        return self._run(f"CALL show_connection({_text(name)}) RETURN *").get_all()

    def _run(self, query: str, **more: Any) -> Any:
        used = {name: v for name, v in self._parameters.items() if f"${name}" in query}
        return self._execute(query, used | more)


def _has_holes(execute: Execute, label: str) -> bool:
    key = _key(_columns(execute, label))
    query = f"CALL storage_info({_text(label)}) WHERE column_name = {_text(key)} RETURN num_values"
    rows = sum(count for (count,) in execute(query, {}).get_all())
    return rows > execute(f"MATCH (n:{label}) RETURN count(*)", {}).get_next()[0]


def _columns(execute: Execute, table: str) -> list[dict[str, Any]]:
    return execute(f"CALL table_info({_text(table)}) RETURN *", {}).rows_as_dict().get_all()


def _key(columns: list[dict[str, Any]]) -> str:
    return next(column["name"] for column in columns if column["primary key"])


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _declared(column: Mapping[str, Any]) -> str:
    default = column["default expression"]
    declared = f"{_name(column['name'])} {column['type']}"
    return declared if default in ("", "NULL") else f"{declared} DEFAULT {default}"
