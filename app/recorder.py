"""Counting one process's experience of a world, and adding it to the store from time to time."""

import copy
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any, ClassVar

from toolscape.empowerment.errors import InUseError, ToolscapeError, unknown_name
from toolscape.graph_builder.experience import Experience, check_alike
from toolscape.kg.store import Location, Store, check_recordable, locate
from toolscape.opening import log

SAVE_SECONDS = 60
# Saving rewrites the world, so it waits this many times as long as it last took.
_WAIT_PER_SAVE = 50
_LAST_TRIES = 30


class Recorder:
    """All of a process's wrappers with one store and name share one, and so save together."""

    _open: ClassVar[dict[tuple[object, ...], "Recorder"]] = {}

    @classmethod
    def shared(
        cls, store: Location, name: str, actions: Sequence[str], objects: Sequence[str] | None
    ) -> "Recorder":
        where = locate(store)
        key = (os.getpid(), where, name, tuple(actions), objects and tuple(objects))
        if key not in cls._open:
            cls._open[key] = cls(where, name, actions, objects)
        return cls._open[key]

    def __init__(
        self, store: str, name: str, actions: Sequence[str], objects: Sequence[str] | None
    ) -> None:
        self._store, self._name, self._objects = store, name, objects
        self.experience = Experience(actions)
        self.described: dict[str, Mapping[str, Any]] = {}
        self._due = time.monotonic() + SAVE_SECONDS
        # Unlike atexit, this also runs when a worker process ends.
        Finalize(None, self.close, exitpriority=0)

    def close(self) -> None:
        """Save, and let a later wrapper begin afresh. Those still running keep this recorder."""
        self.save(_LAST_TRIES)
        Recorder._open = {key: other for key, other in self._open.items() if other is not self}

    def name_of(self, described: Mapping[str, Any]) -> str:
        name = self.experience.name_of(described)
        if not self.described:
            self._check(self.experience.values[name])
        if name not in self.described:
            self.described[name] = copy.deepcopy(described)
        return name

    def save_if_due(self) -> None:
        if (began := time.monotonic()) < self._due:
            return
        try:
            self.save()
        except ToolscapeError as error:
            log.warning("%s The experience is kept, to be saved later.", error)
        now = time.monotonic()
        self._due = now + max(SAVE_SECONDS, _WAIT_PER_SAVE * (now - began))

    def save(self, tries: int = 1) -> None:
        while self.experience:
            try:
                with Store(self._store) as store:
                    store.grow_world(self._name, self.experience.to_graph)
                self.experience.forget_counts()
            except InUseError:
                if (tries := tries - 1) <= 0:
                    raise

    def _check(self, values: Mapping[str, str]) -> None:
        """Refuse at the first state what would otherwise fail only after the whole run."""
        for entity in self._objects or ():
            if entity not in values:
                raise unknown_name("entity", entity, values)
        self.experience.objects = tuple(values if self._objects is None else self._objects)
        with suppress(InUseError), Store(self._store) as store:
            check_recordable(stored := store.world(self._name))
            if stored:
                check_alike(
                    stored.about["actions"],
                    stored.about["entities"],
                    self.experience.actions,
                    values,
                )
