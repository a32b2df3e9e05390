"""Long-term memory: the episodes of a store, their shared concepts, embeddings and recalls."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.progress import spans_of
from toolscape.kg import memory_tables, schema
from toolscape.kg.backend import Change, Row
from toolscape.kg.episodes import Episode, Vectors
from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.memory_concepts import (
    ALIKE,
    KINDS,
    VALUES,
    Ids,
    SharedConcepts,
    check_alike,
    column_vectors,
    share,
    vector_column,
)
from toolscape.kg.memory_index import Index, checked_vectors
from toolscape.kg.memory_packing import pack, unpack
from toolscape.kg.memory_tables import StoredEpisode, episode_name, with_text
from toolscape.kg.records import Records
from toolscape.kg.store import Store

__all__ = ["ALIKE", "STEPS_PER_BATCH", "Encoder", "Memory", "Recall", "StoredEpisode"]

STEPS_PER_BATCH = 20_000
"""Enough for `add` to reach its full speed, and little for one transaction."""
SUMMARY = ("world", "task", "success", "steps", "reward", "seed", "perception", "run", "encoder")
_EPISODES_PER_READ = 2_000
_OF_WORLD = "e.world = $world AND e.number > 0"  # Neo4j's index needs both


class NoEpisodesError(ToolscapeError):
    """The store has no episodes at all."""


@dataclass(frozen=True)
class Encoder:
    weights: bytes
    """In the safetensors format."""
    settings: str = "{}"
    """JSON."""

    @cached_property
    def name(self) -> str:
        return hashlib.sha256(self.settings.encode() + self.weights).hexdigest()[:12]


class Recall(NamedTuple):
    """One episode that a run recalled at one step."""

    trial: int
    """Which of the run's own episodes was being played."""
    step: int
    """Within that trial."""
    episode: str
    similarity: float
    penalty: float
    weight: float
    blending: bool = False
    task: str = ""
    """The trial's."""
    injected: str = ""
    """What was taken into working memory."""
    matched_step: int | None = None
    """Within the recalled episode."""


class Memory:
    """No call leaves the embedded store locked, and each change is whole or not at all."""

    def __init__(self, store: Store) -> None:
        self.store, self._backend, self._ours = store, store.backend, store.backend.ours
        self._is_changing = False

    @property
    def calls(self) -> int:
        """The number of statements that the store has been sent since it was opened."""
        return self._backend.calls

    def add(
        self,
        world: str,
        episodes: Sequence[Episode],
        *,
        run: str | None = None,
        embeddings: ArrayLike | None = None,
        encoder: str | None = None,
        alike: float = ALIKE,
    ) -> list[StoredEpisode]:
        """Store episodes after the world's others, with any `embeddings` that `encoder` made."""
        check_alike(alike)
        if (embeddings is None) != (encoder is None):
            raise ToolscapeError("Embeddings and the name of their encoder go together.")
        if not episodes:
            return []
        packed = [pack(episode) for episode in episodes]
        with self._change(world) as (change, stored):
            first = self.count(world) + 1
            ids = self._share(change, episodes, alike)
            batch = [
                StoredEpisode(world, first + row, episode, *ids[row], run, alike)
                for row, episode in enumerate(episodes)
            ]
            nodes, links = memory_tables.subgraph(batch, packed)
            if embeddings is not None and encoder is not None:
                column = vector_column(checked_vectors(embeddings, len(batch)))
                rows = nodes["Episode"].append_column("embedding", column)
                nodes["Episode"] = with_text(rows, "encoder", encoder)
            links["PARTICIPATES_IN"] = self._new_participants(world, links["PARTICIPATES_IN"])
            change.add_subgraph(nodes, links)
            if stored.has_graph:
                Records(change, self._backend, world).link_concepts(first)
        return batch

    def worlds(self) -> dict[str, int]:
        """Return the number of episodes of each world that has any, in order of name."""
        match = "MATCH (e:Episode{ours}) WITH e.world AS world, count(*) AS n"
        return dict(sorted(_tuples(self._gather(match, {"world": "world", "n": "n"}))))

    def count(self, world: str) -> int:
        match = f"MATCH (e:Episode{{ours}}) WHERE {_OF_WORLD} WITH e.number AS n"
        found = self._gather(f"{match} ORDER BY n DESC LIMIT 1", {"n": "n"}, world=world)
        return found["n"][0].as_py() if len(found) else 0

    def find(self, text: str) -> tuple[str, int]:
        """Return the world and number of `WORLD/12`, `PART-OF-WORLD/12` or `12`."""
        part, _, digits = text.rpartition("/")
        if not re.fullmatch("[0-9]{1,18}", digits):
            raise ToolscapeError(
                f"An episode is named WORLD/NUMBER, not {text!r}. See: toolscape memory list"
            )
        if self.summaries(part, number := int(digits)):
            return part, number
        if not (counts := self.worlds()):
            raise NoEpisodesError(
                "The store has no episodes. Record some with: toolscape memory record WORLD"
            )
        fitting = [world for world in counts if part.casefold() in world.casefold()]
        fitting = [part] if part in counts else fitting
        having = [world for world in fitting if 1 <= number <= counts[world]]
        if len(having) == 1:
            return having[0], number
        if having:
            names = ", ".join(episode_name(world, number) for world in having)
            raise ToolscapeError(f"{text!r} fits several episodes. Choose from: {names}.")
        spans = [f"{world}/1 to {counts[world]}" for world in fitting or counts]
        raise ToolscapeError(
            f"There is no episode named {text!r}. The store has {', '.join(spans)}."
        )

    def summaries(self, world: str, number: int | None = None) -> list[Row]:
        """Return `episode` (the name), `number` and the columns of `SUMMARY`, in order."""
        test = _OF_WORLD if number is None else f"e.world = $world AND e.number = {number:d}"
        wanted = {"episode": "e.name"} | _of("e", ("number", *SUMMARY))
        found = self._gather(f"MATCH (e:Episode{{ours}}) WHERE {test}", wanted, world=world)
        return _sorted(found, "number").to_pylist()

    def load(self, world: str, numbers: Iterable[int] | None = None) -> list[StoredEpisode]:
        """Return all of a world's episodes in order, or those with these numbers."""
        wanted = range(1, self.count(world) + 1) if numbers is None else list(map(int, numbers))
        ordered, found = sorted(set(wanted)), {}
        columns = _of("e", ("number", "run", "task", "success", "seed", "perception"))
        columns |= _of("p", ("arrays", "concepts", "alike"))
        for begin, end in spans_of(len(ordered), _EPISODES_PER_READ):
            low, high = ordered[begin], ordered[end - 1]
            among = f" AND e.number IN {ordered[begin:end]}" * (high - low >= end - begin)
            rows = self._gather(
                "MATCH (e:Episode{ours})-[:PACKED_AS]->(p:Packed) "
                f"WHERE e.world = $world AND e.number >= $low AND e.number <= $high{among}",
                columns,
                world=world,
                low=low,
                high=high,
            )
            for number, run, task, success, seed, perception, arrays, ids, alike in _tuples(rows):
                episode = unpack(
                    arrays, task=task, success=success, seed=seed, perception=perception
                )
                ids, cut = np.array(ids, np.int64), len(episode.objects.names)
                found[number] = StoredEpisode(
                    world, number, episode, ids[:cut], ids[cut:], run, alike
                )
        for number in set(ordered) - found.keys():
            raise ToolscapeError(f"There is no episode named {episode_name(world, number)!r}.")
        return [found[number] for number in wanted]

    def save_encoder(self, world: str, encoder: Encoder) -> None:
        """Keep a world's encoder, in place of any earlier one."""
        row = {"world": world, "name": encoder.name, "settings": encoder.settings}
        with self._change(world) as (change, _):
            change.delete_nodes({"Encoder": {"world": [world]}})
            rows = pa.Table.from_pylist([row | {"weights": encoder.weights}])
            change.add_subgraph({"Encoder": rows}, {})

    def encoder(self, world: str) -> Encoder | None:
        match = "MATCH (n:Encoder{ours}) WHERE n.world = $world"
        found = self._gather(match, _of("n", ("weights", "settings")), world=world)
        return Encoder(**found.to_pylist()[0]) if len(found) else None

    def embed(self, names: Sequence[str], vectors: ArrayLike, encoder: str) -> None:
        """Set the embeddings of episodes, of any worlds. An episode keeps only its latest."""
        column = vector_column(checked_vectors(vectors, len(names)))
        rows = pa.table({"name": pa.array(names, pa.string()), "embedding": column})
        self._update("Episode", "name", with_text(rows, "encoder", encoder))

    def behind(self, world: str) -> list[str]:
        """Return the worlds that have this one's encoder, and episodes that it has not embedded."""
        found = self._gather(
            "MATCH (m:Encoder{ours}), (n:Encoder{ours}) WHERE m.world = $world AND n.name = m.name "
            "WITH n.world AS world, n.name AS encoder MATCH (e:Episode{ours}) "
            "WHERE e.world = world AND e.number > 0 AND coalesce(e.encoder, '') <> encoder "
            "WITH DISTINCT world",
            {"world": "world"},
            world=world,
        )
        return sorted(found["world"].to_pylist())

    def embeddings(
        self, encoder: str, worlds: Sequence[str] | None = None
    ) -> tuple[list[str], Vectors]:
        """Return the names and embeddings that `encoder` made, by default in every world."""
        found = self._gather(
            "MATCH (e:Episode{ours}) WHERE e.encoder = $encoder",
            _of("e", ("world", "number", "name", "embedding")),
            encoder=encoder,
        )
        if worlds is not None and len(found):
            found = found.filter(pc.is_in(found["world"], pa.array(worlds, pa.string())))
        found = _sorted(found, "world", "number")
        return found["name"].to_pylist(), column_vectors(found["embedding"])

    def index(self, encoder: str, worlds: Sequence[str] | None = None) -> Index:
        """Read those embeddings once, for many searches that need no database."""
        return Index(*self.embeddings(encoder, worlds))

    def concepts(self, perception: str) -> SharedConcepts:
        """Return the concepts that the episodes of one perception share, in all worlds."""
        found = self._gather(
            "MATCH (c:Concept{ours}) WHERE c.perception = $perception",
            _of("c", ("id", "kind", "name", "vector", *VALUES)),
            perception=perception,
        )
        found = _sorted(found, "id")
        return SharedConcepts(
            np.array(found["id"].to_pylist(), np.int64),
            tuple(found["kind"].to_pylist()),
            tuple(found["name"].to_pylist()),
            column_vectors(found["vector"]),
            *(np.array(found[name].to_pylist(), float) for name in VALUES),
        )

    def consolidate(
        self,
        ids: ArrayLike,
        *,
        associability: ArrayLike | None = None,
        strength: ArrayLike | None = None,
        prior: ArrayLike | None = None,
    ) -> None:
        """Set the given values on concepts. NaN unsets one."""
        columns = {
            name: pa.array(np.asarray(values, float), from_pandas=True)
            for name, values in zip(VALUES, (associability, strength, prior), strict=True)
            if values is not None
        }
        if columns:
            self._update("Concept", "id", pa.table({"id": np.asarray(ids, np.int64), **columns}))

    def log_recalls(self, world: str, run: str, recalls: Sequence[Recall]) -> None:
        """Add to a run's log. The run itself need not be stored yet."""
        if recalls:
            types = schema.MEMORY_NODES["Recall"]
            columns = {
                name: pa.array(values, ARROW_TYPES[types[name]])
                for name, values in zip(Recall._fields, zip(*recalls, strict=True), strict=True)
            }
            rows = with_text(with_text(pa.table(columns), "world", world), "run", run)
            with self._change(world) as (change, _):
                change.add_subgraph({"Recall": rows}, {})

    def forget_recalls(self, world: str, run: str) -> None:
        with self._change(world) as (change, _):
            change.delete_nodes({"Recall": {"world": [world], "run": [run]}})

    def recalls(
        self, world: str, run: str, *, trial: int | None = None, step: int | None = None
    ) -> list[Recall]:
        """Return a run's log in order of time, and within a step the greatest weight first."""
        given = {"world": world, "run": run, "trial": trial, "step": step}
        given = {name: value for name, value in given.items() if value is not None}
        tests = " AND ".join(f"r.{name} = ${name}" for name in given)
        match = f"MATCH (r:Recall{{ours}}) WHERE {tests}"
        found = map(Recall._make, _tuples(self._gather(match, _of("r", Recall._fields), **given)))
        return sorted(found, key=lambda r: (r.trial, r.step, -r.weight, -r.similarity, r.episode))

    def logged_runs(self) -> dict[str, list[str]]:
        """Return the names of the runs that have a log, by world."""
        match = "MATCH (r:Recall{ours}) WITH DISTINCT r.world AS world, r.run AS run"
        runs: dict[str, list[str]] = {}
        for world, run in sorted(_tuples(self._gather(match, {"world": "world", "run": "run"}))):
            runs.setdefault(world, []).append(run)
        return runs

    def _share(
        self, change: Change, episodes: Sequence[Episode], alike: float
    ) -> dict[int, list[Ids]]:
        """Create the concepts that are new. Return each episode's object and interaction ids."""
        (found,) = change.run(f"MATCH (c:Concept{self._ours}) RETURN max(c.id) AS id")
        next_id, new = (found["id"] or 0) + 1, []
        ids: dict[int, list[Ids]] = {row: [] for row in range(len(episodes))}
        for perception in dict.fromkeys(episode.perception for episode in episodes):
            rows = [row for row, each in enumerate(episodes) if each.perception == perception]
            known = self.concepts(perception)
            for kind in KINDS:
                shared, founded = share(
                    [episodes[row] for row in rows], known, kind, alike, next_id
                )
                for row, each in zip(rows, shared, strict=True):
                    ids[row].append(each)
                new.append(founded)
                next_id += len(founded)
        if any(map(len, new)):
            change.add_subgraph({"Concept": pa.concat_tables(new)}, {})
        return ids

    def _new_participants(self, world: str, links: pa.Table) -> pa.Table:
        match = "MATCH (s:Concept{ours})-[r:PARTICIPATES_IN]->(t:Concept) WHERE r.world = $world"
        known = set(_tuples(self._gather(match, {"source": "s.id", "target": "t.id"}, world=world)))
        return links.filter(pa.array([row[:2] not in known for row in _tuples(links)], pa.bool_()))

    def _update(self, label: str, key: str, rows: pa.Table) -> None:
        if len(rows):
            with self._backend.change("") as change:
                change.lock_concepts()
                change.update_nodes(label, key, rows)

    @contextmanager
    def _change(self, world: str) -> Iterator[tuple[Change, schema.StoredWorld]]:
        with self._backend.change(world) as change:
            change.lock_concepts()
            if (stored := self.store.world(world)) is None:
                raise ToolscapeError(f"The store has no world {world!r}. Was it deleted meanwhile?")
            self._is_changing = True
            try:
                yield change, stored
            finally:
                self._is_changing = False

    def _gather(self, match: str, wanted: Mapping[str, str], **parameters: Any) -> pa.Table:
        try:
            if not self._backend.has_memory:
                return pa.table({name: [] for name in wanted})
            return self._backend.gather(match.format(ours=self._ours), wanted, **parameters)
        finally:
            if not self._is_changing:
                self._backend.release()


def _of(variable: str, names: Iterable[str]) -> dict[str, str]:
    return {name: f"{variable}.{schema.quoted(name)}" for name in names}


def _sorted(rows: pa.Table, *keys: str) -> pa.Table:
    return rows.sort_by([(key, "ascending") for key in keys]) if len(rows) else rows


def _tuples(rows: pa.Table) -> Iterator[Any]:
    return zip(*(column.to_pylist() for column in rows.columns), strict=True)
