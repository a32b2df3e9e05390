"""Deleting nodes, and winning their space back.

Ladybug's DELETE is slow, and frees nothing. So where much of a table goes, or has gone, the rest is
copied to a new table and the old one is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from toolscape.kg import schema
from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.ladybug import tables
from toolscape.kg.ladybug.connection import Connection

_OLD = "toolscape_old_"
_DELETE_COST = 10
"""Deleting a node costs about this many times as much as writing it again."""
_FEW_ROWS = 256
_CATALOGUE = ("tables", "macros", "sequences")
_FEW_PAGES = 4096
_MOST_FREE_SHARE = 0.75
_PORTABLE = {*ARROW_TYPES, schema.VECTOR, schema.BYTES, schema.WHOLES}
"""The types that are known to come back from Arrow unchanged."""
_ROWS_PER_CHUNK = 1024
"""Few, since the text or bytes of one chunk cannot pass 2 GiB."""


class Deleter:
    """For one change, within which the tables that a relation joins stay the same."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ends = cache(lambda link: _StoredTable(connection, link, "REL").ends)

    def delete(self, tests: Mapping[str, str], parameters: Mapping[str, Any]) -> None:
        """Delete each label's nodes that pass its test, in which `{n}` stands for the node.

        Tables are written again together, so that a relation between two is written only once.
        """
        connection = self._connection
        described = cache(partial(_StoredTable, connection))

        def with_links(labels: Collection[str]) -> list[_StoredTable]:
            links = connection.rows("CALL show_tables() WHERE type = 'REL' RETURN name")
            return [
                *(described(label, "NODE") for label in labels),
                *(described(n, "REL") for (n,) in links if not self._ends(n).isdisjoint(labels)),
            ]

        rewritten, deletions = {}, []
        for label, test in tests.items():
            match = f"MATCH (n:{label}) WHERE {test.format(n='n')}"
            ((going,),) = connection.rows(f"{match} RETURN count(*)", _used(match, parameters))
            if not going:
                continue
            is_worth_it = _is_worth_rewriting(connection, label, going)
            if is_worth_it and _can_be_made_again(connection, with_links([label])):
                rewritten[label] = test
            else:
                deletions.append(f"{match} DETACH DELETE n")
        if rewritten:
            _rewrite(connection, with_links(rewritten), rewritten, parameters)
        for deletion in deletions:  # Last, when fewer relations are left to detach.
            connection.execute(deletion, _used(deletion, parameters))


def _is_worth_rewriting(connection: Connection, label: str, going: int) -> bool:
    ((rows, last),) = connection.rows(f"MATCH (n:{label}) RETURN count(*), max(offset(id(n)))")
    kept = rows - going
    return bool(max(_DELETE_COST * going, last + 1 - kept) > kept + _FEW_ROWS)


def _used(query: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if f"${name}" in query}


def worth_moving(connection: Connection) -> list[_StoredTable]:
    """Return its tables if a checkpointed file is mostly free, and `move` would miss nothing."""
    ((pages,),) = connection.rows("CALL file_info() RETURN *")
    free = sum(n for (n,) in connection.rows("CALL fsm_info() RETURN num_pages"))
    if free <= max(_FEW_PAGES, _MOST_FREE_SHARE * pages):
        return []
    listed = (connection.rows(f"CALL show_{kind}() RETURN name") for kind in _CATALOGUE)
    if not tables.OURS.issuperset(name for rows in listed for (name,) in rows):
        return []
    found = connection.rows("CALL show_tables() RETURN name, type, id ORDER BY type, id")
    every = [_StoredTable(connection, name, kind) for name, kind, _ in found]
    is_portable = all(table.types <= _PORTABLE for table in every)
    return every if is_portable and _can_be_made_again(connection, every) else []


def move(source: Connection, every: Sequence[_StoredTable], target: Connection) -> None:
    """Copy every table into an empty file, since Ladybug never shortens one."""
    target.execute(";".join(["BEGIN TRANSACTION", *(table.creation for table in every)]))
    filled: set[str] = set()
    for table in every:
        if table.ends and table.ends.isdisjoint(filled):  # the nodes come first
            continue
        for match, returned, options in table.reads(lambda label: label, lambda *_: "true"):
            rows = source.execute(f"{match} RETURN {returned}").get_as_arrow(_ROWS_PER_CHUNK)
            if len(rows):
                filled.add(table.name)
                query = f"COPY {_name(table.name)} FROM $rows {options}"
                target.execute(query, {"rows": rows.combine_chunks()})
    target.execute("COMMIT; CHECKPOINT")


def _can_be_made_again(connection: Connection, every: Sequence[_StoredTable]) -> bool:
    """A user's indexes and comments would be lost. COPY numbers a SERIAL column afresh, and joins
    relations to the wrong nodes where one is their key."""
    names = {table.name for table in every}
    indexed = connection.rows("CALL show_indexes() WHERE index_name <> '_PK' RETURN table_name")
    described = connection.rows("CALL show_tables() WHERE comment <> '' RETURN name")
    others = {end for table in every for end in table.ends} - names
    ends = [_StoredTable(connection, end, "NODE") for end in others]
    is_serial = any("SERIAL" in table.types for table in [*every, *ends])
    return not is_serial and names.isdisjoint(name for (name,) in indexed + described)


def _rewrite(
    connection: Connection,
    every: Sequence[_StoredTable],
    tests: Mapping[str, str],
    parameters: Mapping[str, Any],
) -> None:
    """Write tables and their relations again, without the nodes that pass their table's test."""
    renamed = {table.name for table in every}

    def kept(owner: str, variable: str) -> str:
        test = tests.get(owner)
        return f"NOT coalesce({test.format(n=variable)}, false)" if test else "true"

    def run(query: str) -> Any:
        return connection.execute(query, _used(query, parameters))

    creations = [table.creation for table in every]  # while they still have their names
    run("BEGIN TRANSACTION")
    for table in every:
        run(f"ALTER TABLE {_name(table.name)} RENAME TO {_name(_OLD + table.name)}")
    for table, creation in zip(every, creations, strict=True):
        run(creation)
        for match, returned, options in table.reads(lambda n: _OLD * (n in renamed) + n, kept):
            if run(f"{match} RETURN 1 LIMIT 1").has_next():
                run(f"COPY {_name(table.name)} FROM ({match} RETURN {returned}) {options}")
    for table in reversed(every):
        run(f"DROP TABLE {_name(_OLD + table.name)}")
    run("COMMIT")


class _StoredTable:
    def __init__(self, connection: Connection, name: str, kind: str) -> None:
        self._connection, self.name, self._kind = connection, name, kind
        ends = f"CALL show_connection({_text(name)}) RETURN *"
        self._ends = connection.rows(ends) if kind == "REL" else []
        """For each pair of tables that a relation joins: their names, and then their keys."""
        self.ends = {label for pair in self._ends for label in pair[:2]}

    @cached_property
    def _columns(self) -> list[dict[str, Any]]:
        info = self._connection.execute(f"CALL table_info({_text(self.name)}) RETURN *")
        return list(info.rows_as_dict().get_all())

    @property
    def types(self) -> set[str]:
        return {column["type"] for column in self._columns}

    @property
    def creation(self) -> str:
        parts = [f"FROM {_name(source)} TO {_name(target)}" for source, target, *_ in self._ends]
        for column in self._columns:
            default = column["default expression"]
            declared = f"{_name(column['name'])} {column['type']}"
            parts.append(declared + f" DEFAULT {default}" * (default not in ("", "NULL")))
        parts += [
            f"PRIMARY KEY ({_name(c['name'])})" for c in self._columns if c.get("primary key")
        ]
        return f"CREATE {self._kind} TABLE {_name(self.name)}({', '.join(parts)})"

    def reads(
        self, stored_as: Callable[[str], str], kept: Callable[[str, str], str]
    ) -> Iterator[tuple[str, str, str]]:
        """Yield a MATCH and a RETURN for the rows that are kept, with COPY's options for them."""
        own = _name(stored_as(self.name))
        if self._kind == "NODE":
            yield f"MATCH (x:{own}) WHERE {kept(self.name, 'x')}", self._returned(), ""
        for source, target, source_key, target_key in self._ends:
            yield (
                f"MATCH (a:{_name(stored_as(source))})-[x:{own}]->(b:{_name(stored_as(target))}) "
                f"WHERE {kept(source, 'a')} AND {kept(target, 'b')}",
                self._returned(f"a.{_name(source_key)}", f"b.{_name(target_key)}"),
                f"(from = {_text(source)}, to = {_text(target)})",
            )

    def _returned(self, *ends: str) -> str:
        values = [*ends, *(f"x.{_name(column['name'])}" for column in self._columns)]
        return ", ".join(f"{value} AS c{place}" for place, value in enumerate(values))


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
