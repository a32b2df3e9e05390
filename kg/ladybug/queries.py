"""Running a user's Cypher on the embedded store."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from toolscape.empowerment.errors import InUseError, ToolscapeError
from toolscape.kg.ladybug import landscapes
from toolscape.kg.ladybug.connection import explain
from toolscape.kg.ladybug.dialect import BARRIER, UserQuery, plain
from toolscape.kg.ladybug.folder import StoreFolder, Version
from toolscape.kg.ladybug.landscapes import ByWorld, Lookup
from toolscape.kg.schema import FORMAT_VERSION, RULE_LINKS, RULE_NODES

Answer = tuple[list[str], list[list[Any]]]

_RETRIES = 4
_LABEL = re.compile(r"LABEL\((\w+)\._ID,\[[\w,]*\]\)")
"""Ladybug names such a column with a list of every table."""
_BINDER = re.compile("Binder exception")
_NO_RULES_YET = re.compile(
    f"Binder exception: Table ({'|'.join([*RULE_NODES, *RULE_LINKS])}) does not exist",
    re.IGNORECASE,
)


def read(folder: StoreFolder, statement: UserQuery) -> Answer:
    statement.check(write=False)
    for _ in range(_RETRIES):
        with suppress(InUseError):  # a change removed the landscapes of the version that was open
            return _read(folder, statement)
    return _read(folder, statement)


def write(folder: StoreFolder, statement: UserQuery) -> Answer:
    statement.check(write=True)
    with folder.changing() as draft:
        connection = draft.connection
        found = landscapes.find(draft.arrays, statement.measures())
        landscapes.move_to_columns(connection, found)
        try:
            answer = _run(draft, statement.for_ladybug({}), statement.parameters)
        except RuntimeError as error:
            raise _failed(error) from None
        with suppress(RuntimeError):  # a transaction that the user left open
            connection.execute("ROLLBACK")
        landscapes.move_to_files(connection, draft.arrays, found)
        draft.arrays.forget_graphs()  # the rows may now differ
    return answer


def _read(folder: StoreFolder, statement: UserQuery) -> Answer:
    names = statement.measures()
    with folder.reading() as version:
        found = landscapes.find(version.arrays, names)
        if not found or (names and not landscapes.any_is_column(version.connection, found)):
            try:
                return _look_up(version, statement, found)
            except RuntimeError as error:
                # A look-up cannot stand everywhere that a property can: in a lambda, for one.
                is_old = not version.has_memory or version.format < FORMAT_VERSION
                lacks_table = (_BINDER if is_old else _NO_RULES_YET).match(str(error))
                if not (found or lacks_table):
                    raise _failed(error) from None
    with folder.scratch_copy() as copy:  # it may be of a later version
        landscapes.move_to_columns(copy.connection, landscapes.find(copy.arrays, names))
        try:
            return _only_read(copy, statement.for_ladybug({}), statement.parameters)
        except RuntimeError as error:
            raise _failed(error) from None


def _look_up(version: Version, statement: UserQuery, found: Mapping[str, ByWorld]) -> Answer:
    lookups = [Lookup(name, values) for name, values in found.items()]
    text = statement.for_ladybug({name: each.of for name, each in zip(found, lookups, strict=True)})
    used = {k: v for each in lookups for k, v in each.parameters.items() if f"${k}," in text}
    columns, rows = _only_read(version, text, statement.parameters | used)
    for lookup in lookups:
        columns = [lookup.restore(column) for column in columns]
    return columns, rows


def _only_read(version: Version, text: str, parameters: Mapping[str, Any]) -> Answer:
    version.connection.execute("BEGIN TRANSACTION READ ONLY")
    try:
        return _run(version, text, parameters)
    finally:
        with suppress(RuntimeError):  # a failed statement has rolled back already
            version.connection.execute("ROLLBACK")


def _run(version: Version, text: str, parameters: Mapping[str, Any]) -> Answer:
    result = version.connection.execute(text, parameters)
    result = result[-1] if isinstance(result, list) else result
    names = result.get_column_names()
    kept = [place for place, name in enumerate(names) if not name.startswith(BARRIER)]
    states: list[dict[str, Any]] = []
    rows = [plain([row[place] for place in kept], states) for row in result]
    landscapes.add_to_nodes(version.arrays, states)
    return [_LABEL.sub(r"label(\1)", names[place].replace("`", "")) for place in kept], rows


def _failed(error: Exception) -> ToolscapeError:
    hint = " Queries only read, unless --write is given." * ("read-only" in str(error))
    return ToolscapeError(f"The query failed. {explain(error)}{hint}")
