"""The store's folder. A committed file is never changed: a change is made in a copy, which is then
renamed over it. Readers keep the file that they opened, so they need no lock."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from toolscape.empowerment.errors import InUseError, ToolscapeError
from toolscape.kg.ladybug import deletion, landscapes, recovery, tables
from toolscape.kg.ladybug.arrays import ArrayFiles, copy_to_disk, flush, share_like
from toolscape.kg.ladybug.connection import Connection, connect, explain
from toolscape.kg.ladybug.recovery import FILE
from toolscape.kg.schema import FORMAT_VERSION, check_format

WAIT_SECONDS = 10
_DRAFT = "draft"
_FIRST_WITH_DRAFTS = 3
"""Earlier formats were changed in place, and had no files of arrays."""
_FAULTS = (OSError, RuntimeError, sqlite3.Error)


class Version:
    """One open version of the store."""

    def __init__(self, folder: Path, connection: Connection) -> None:
        self.connection = connection
        ((marker,),) = connection.rows("MATCH (m:ToolscapeStore) RETURN m")
        self.format: int = marker["format"]
        check_format(str(folder), self.format)
        self.arrays = ArrayFiles(folder, marker.get("arrays"))
        self.has_memory: bool = marker.get("memory", self.format > 1)
        """Format 1 had no tables for episodes, and a user's own may have taken their names."""

    def upgrade(self) -> None:
        if self.format < _FIRST_WITH_DRAFTS:
            for column in ("arrays STRING", "memory BOOL"):
                self.connection.execute(f"ALTER TABLE ToolscapeStore ADD {column}")
            landscapes.upgrade(self.connection, self.arrays)
        if self.format < FORMAT_VERSION:
            self.connection.execute(f"MATCH (m:ToolscapeStore) SET m.format = {FORMAT_VERSION}")
        self.add_tables()

    def add_tables(self) -> None:
        tables.add_relations(self.connection)
        if not self.has_memory and not tables.taken(self.connection):
            self.connection.execute(";".join(tables.memory_tables().values()))
            self.has_memory = True


class StoreFolder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise ToolscapeError(f"A store is a folder or a bolt:// URI, but {path} is a file.")
        self.path = path
        self._held = ExitStack()
        self._version: Version | None = None
        self._file, self._identity = path / FILE, _identity(path / FILE)
        self._is_changing = False

    @contextmanager
    def reading(self) -> Iterator[Version]:
        """Give the open version: the draft during a change, else the last that was committed."""
        if self._version is None:
            try:
                self._version = self._open()
            except BaseException as error:
                self.close()
                raise self._unopenable(error) if isinstance(error, _FAULTS) else error from None
        try:
            yield self._version
        except _FAULTS as error:
            if self._is_changing:
                raise
            if self._identity != _identity(self.path / FILE):
                self.close()
                raise InUseError(
                    f"Another process has just changed the store in {self.path}. Try again."
                ) from None
            raise ToolscapeError(f"The store in {self.path} failed: {explain(error)}") from error

    @contextmanager
    def scratch_copy(self) -> Iterator[Version]:
        """Give a writable copy of the open version, which is then thrown away."""
        with (
            self.reading(),
            tempfile.TemporaryDirectory(prefix="toolscape-") as scratch,
            ExitStack() as held,
        ):
            if self._file.exists():
                shutil.copyfile(self._file, Path(scratch, FILE))
            version = self._open_draft(Path(scratch, FILE), held)
            version.add_tables()
            tables.add_rules(version.connection)
            yield version

    @contextmanager
    def changing(self) -> Iterator[Version]:
        """Give a draft of the next version, and commit it unless there is an error.

        A change that begins within another is a part of it.
        """
        if self._is_changing and self._version:
            yield self._version
            return
        self.close()
        try:
            with self._locked() as draft, ExitStack() as held:
                self._recover(draft)
                if (self.path / FILE).exists():
                    copy_to_disk(self.path / FILE, draft)
                try:
                    version = self._open_draft(draft, held)
                except RuntimeError as error:
                    raise self._unopenable(error) from None
                version.arrays.remove_unnamed()
                before = ArrayFiles(self.path, version.arrays.manifest)
                self._version, self._is_changing = version, True
                try:
                    version.upgrade()
                    yield version
                    _finish(version, held, draft)
                except BaseException:
                    before.remove_unnamed()
                    raise
                self._commit(draft)
                with suppress(OSError):  # the next change tries again
                    version.arrays.remove_unnamed()
        except _FAULTS as error:
            raise ToolscapeError(
                f"Cannot write to the store in {self.path}: {explain(error)}"
            ) from error
        finally:
            self._version, self._is_changing = None, False

    def close(self) -> None:
        if not self._is_changing:
            self._version = None
            self._held.close()

    def _open(self) -> Version:
        self._file = self.path / FILE
        if recovery.leftovers(self.path):
            if self._is_writable():
                with self._locked() as draft:
                    self._recover(draft)
            else:
                scratch = self._held.enter_context(tempfile.TemporaryDirectory())
                self._file = Path(scratch, FILE)
                recovery.recover(self.path, self._file)
        self._identity = _identity(self.path / FILE)
        if not self._file.exists():  # reading a store that is not there leaves no trace
            return self._open_draft(None, self._held)
        version = Version(self.path, self._held.enter_context(connect(self._file, write=False)))
        if version.format < _FIRST_WITH_DRAFTS:
            recovery.check_nothing_lost(self.path, version.connection)
        return version

    def _open_draft(self, file: Path | None, held: ExitStack) -> Version:
        is_new = file is None or not file.exists()
        connection = held.enter_context(connect(file, write=True))
        if is_new:
            tables.create(connection)
        return Version(self.path, connection)

    def _recover(self, draft: Path) -> None:
        if found := recovery.leftovers(self.path):
            recovery.recover(self.path, draft)
            recovery.keep_copy(self.path)
            self._commit(draft)
            for path in found:
                path.unlink()

    def _commit(self, draft: Path) -> None:
        share_like(self.path / FILE, draft)
        flush(draft)
        draft.replace(self.path / FILE)
        flush(self.path)

    @contextmanager
    def _locked(self) -> Iterator[Path]:
        """Keep other writers out, and give the path for a draft."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self._is_writable():
            raise ToolscapeError(
                f"The store in {self.path} cannot be written. Copy the folder, or choose another "
                "store with --store."
            )
        with ExitStack() as held:
            lock = filelock.ReadWriteLock(self.path / "lock", WAIT_SECONDS, is_singleton=False)
            held.callback(lock.close)
            try:
                held.enter_context(lock.write_lock())
            except filelock.Timeout:
                raise InUseError(
                    f"The store in {self.path} is in use by another process. Try again when that "
                    "has finished, or share a Neo4j store (toolscape neo4j start)."
                ) from None
            drafts = self.path / _DRAFT
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            share_like(self.path, drafts)
            held.callback(shutil.rmtree, drafts, ignore_errors=True)
            yield drafts / FILE

    def _is_writable(self) -> bool:
        return all(os.access(p, os.W_OK) for p in (self.path, self.path / FILE) if p.exists())

    def _unopenable(self, error: Exception) -> ToolscapeError:
        return ToolscapeError(f"Cannot open the store in {self.path}: {explain(error)}")


def _finish(version: Version, held: ExitStack, draft: Path) -> None:
    """Leave the draft as one closed file, with no log beside it."""
    connection = version.connection
    marked = connection.rows(
        "MATCH (m:ToolscapeStore) SET m.arrays = $arrays, m.memory = $memory RETURN 1",
        {"arrays": version.arrays.manifest, "memory": version.has_memory},
    )
    if len(marked) != 1:
        raise RuntimeError("It must keep its one ToolscapeStore node. Nothing was changed.")
    connection.execute("CHECKPOINT")
    smaller = draft.with_name("smaller.lbug")
    if version.has_memory and (every := deletion.worth_moving(connection)):
        try:
            with connect(smaller, write=True) as empty:
                deletion.move(connection, every, empty)
        except (RuntimeError, MemoryError):  # no room for a third copy, and the draft is whole
            for path in draft.parent.glob(f"{smaller.name}*"):
                path.unlink()
    held.close()
    if smaller.exists():
        smaller.replace(draft)
    if any(path.stat().st_size for path in draft.parent.iterdir() if path != draft):
        raise RuntimeError("Ladybug did not finish its checkpoint. Nothing was changed.")


def _identity(file: Path) -> tuple[int, int] | None:
    return ((found := file.stat()).st_ino, found.st_mtime_ns) if file.exists() else None
