"""Opening the Ladybug file safely: many readers or one writer, and never half made."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import ladybug
import psutil
import pyarrow as pa

from toolscape.cypher.library import MOST_STEPS
from toolscape.empowerment.errors import InUseError, ToolscapeError
from toolscape.kg import embedded_tables
from toolscape.kg.embedded_calls import interruptibly
from toolscape.kg.embedded_rewrite import mend
from toolscape.kg.schema import FORMAT_VERSION, NODES, check_format

WAIT_SECONDS = 10
_FILE = "graph.lbug"
# Left to itself, Ladybug reserves 8 TiB of addresses and most of the memory.
_LARGEST_FILE = 1 << 36
_MEMORY_SHARE = 0.5
_SHARES_OF_CAP = 4
"""Under `ulimit -v`, the file and the buffers each get one share of the free addresses."""
_OUT_OF_ROOM = re.compile("buffer manager|mmap|bad_alloc|max.?db.?size", re.IGNORECASE)
_ROWS_PER_CHUNK = 1 << 16


class DatabaseFile:
    """Opens for reading on first use, and again for writing when a change begins."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise ToolscapeError(f"A store is a folder or a bolt:// URI, but {folder} is a file.")
        self._folder = folder
        self._held = ExitStack()
        self._writing: bool | None = None
        self._format = FORMAT_VERSION
        self.connection: Any = None
        self.calls = self._drops = 0

    @property
    def has_memory(self) -> bool:
        with self._in_use():
            return self._format == FORMAT_VERSION

    def open(self, *, write: bool) -> None:
        if self._writing == write:
            return
        self.close()
        try:
            if write or (self._folder / _FILE).exists():
                self._open_file(write)
            else:
                # Reading a store that is not there leaves no trace.
                self.connection = self._held.enter_context(_connect(None, write=True))
                _create_tables(self.connection)
                self.connection.execute("BEGIN TRANSACTION READ ONLY")
                self._format = FORMAT_VERSION
        except (OSError, RuntimeError, sqlite3.Error) as error:
            self.close()
            raise ToolscapeError(
                f"Cannot open the store in {self._folder}: {explain(error)}"
            ) from None
        except BaseException:
            self.close()
            raise
        self._writing = write

    def execute(self, query: str, parameters: Mapping[str, Any]) -> Any:
        with self._in_use():
            return self.execute_raw(query, parameters)

    def execute_raw(self, query: str, parameters: Mapping[str, Any]) -> Any:
        """Run on the open connection, and leave any error as Ladybug's own."""
        self.calls += 1
        # Ladybug keeps a plan for each text, even after a table of that plan is dropped.
        self._drops += query.startswith("DROP")
        connection, text = self.connection, query + " " * self._drops
        return interruptibly(connection, lambda: connection.execute(text, dict(parameters)))

    def read_table(self, query: str) -> pa.Table:
        self.calls += 1
        with self._in_use():
            read = partial(self.connection.query_as_arrow, query, _ROWS_PER_CHUNK)
            return interruptibly(self.connection, read).get_as_arrow()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.open(write=True)
        try:
            self.execute("BEGIN TRANSACTION", {})
            yield
            with self._in_use():  # never interrupted
                self.connection.execute("COMMIT")
        except BaseException:
            with suppress(RuntimeError):  # a failed statement has rolled back already
                self.connection.execute("ROLLBACK")
            raise
        finally:
            self.close()

    def check_upgradable(self) -> None:
        if not self.has_memory and (taken := embedded_tables.taken(self.connection)):
            raise ToolscapeError(
                f"The store in {self._folder} has a table of your own named {taken[0]}, and "
                "episodes need that name. Use another store, or rename yours with: toolscape "
                f'query --write "ALTER TABLE {taken[0]} RENAME TO My{taken[0]}"'
            )

    def open_upgraded_copy(self) -> None:
        """Read on from a passing copy of a store of format 1, since reading never changes one."""
        self.check_upgradable()
        with self._in_use():
            folder = Path(self._held.enter_context(tempfile.TemporaryDirectory()))
            for path in self._folder.glob(f"{_FILE}*"):
                shutil.copyfile(path, folder / path.name)
            self.connection = self._held.enter_context(_connect(folder / _FILE, write=True))
            _upgrade(self.connection)
            self.connection.execute("BEGIN TRANSACTION READ ONLY")
        self._format = FORMAT_VERSION

    def close(self) -> None:
        self._writing, self._drops = None, 0
        self._held.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._writing is None:
            self.open(write=False)
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise ToolscapeError(f"The store in {self._folder} failed: {explain(error)}") from error

    def _open_file(self, write: bool) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock(write)
            if not (self._folder / _FILE).exists():
                self._create_file()
            self.connection = self._held.enter_context(_connect(self._folder / _FILE, write))
            found = self.connection.execute("MATCH (m:ToolscapeStore) RETURN m.format").get_all()
            self._format = found[0][0]
            if write and self._format == 1 and not embedded_tables.taken(self.connection):
                _upgrade(self.connection, ["State", *NODES])
                self._format = FORMAT_VERSION
        except filelock.Timeout:
            raise InUseError(
                f"The store in {self._folder} is in use by another process. Try again when that "
                "has finished, or share a Neo4j store (toolscape neo4j start)."
            ) from None
        check_format(str(self._folder), self._format)

    def _lock(self, write: bool) -> None:
        """Beside a writer, Ladybug's own read-only mode returns garbage."""
        path = self._folder / "lock"
        if not os.access(self._folder, os.W_OK):
            if write:
                raise ToolscapeError(
                    f"The store in {self._folder} cannot be written. Copy the folder, or choose "
                    "another store with --store."
                )
            if not os.access(path, os.W_OK):
                return
        lock = filelock.ReadWriteLock(path, WAIT_SECONDS, is_singleton=False)
        self._held.callback(lock.close)
        self._held.enter_context(lock.write_lock() if write else lock.read_lock())

    def _create_file(self) -> None:
        for leftover in self._folder.glob("new.lbug*"):
            leftover.unlink()
        with _connect(self._folder / "new.lbug", write=True) as connection:
            _create_tables(connection)
        (self._folder / "new.lbug").rename(self._folder / _FILE)


def explain(error: Exception) -> str:
    if (cap := _address_cap()) and _OUT_OF_ROOM.search(str(error)):
        return (
            f"The database outgrew its share of the {cap / 2**30:.3g} GiB of addresses that "
            "`ulimit -v` allows. Raise that limit, or use a Neo4j store."
        )
    return str(error)


def _address_cap() -> int | None:
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return cap if cap > 0 else None


@contextmanager
def _connect(path: Path | None, write: bool) -> Iterator[ladybug.Connection]:
    memory, largest = int(psutil.virtual_memory().total * _MEMORY_SHARE), _LARGEST_FILE
    if cap := _address_cap():
        share = max(cap - psutil.Process().memory_info().vms, 0) // _SHARES_OF_CAP
        memory, largest = min(memory, share), min(largest, 1 << (share | 1).bit_length() - 1)
    with (
        ladybug.Database(
            path, read_only=not write, buffer_pool_size=memory, max_db_size=largest
        ) as database,
        ladybug.Connection(database) as connection,
    ):
        connection.execute(f"CALL var_length_extend_max_depth = {MOST_STEPS}")
        yield connection


def _create_tables(connection: ladybug.Connection) -> None:
    for statement in (
        "BEGIN TRANSACTION",
        *embedded_tables.first_tables(),
        *embedded_tables.memory_tables().values(),
        "CREATE NODE TABLE ToolscapeStore(key STRING PRIMARY KEY, format INT64, blocks INT64)",
        f"CREATE (:ToolscapeStore {{key: 'store', format: {FORMAT_VERSION}, blocks: 0}})",
        "COMMIT",
    ):
        connection.execute(statement)


def _upgrade(connection: ladybug.Connection, holed: Sequence[str] = ()) -> None:
    """Add the memory's tables, and mend those in which format 1 may have left holes."""
    for statement in (
        "BEGIN TRANSACTION",
        *embedded_tables.memory_tables().values(),
        f"MATCH (m:ToolscapeStore) SET m.format = {FORMAT_VERSION}",
    ):
        connection.execute(statement)
    mend(connection.execute, holed)
    connection.execute("COMMIT")
