"""What a WORLD argument stands for: its name in a store, and how to build it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.empowerment.graph import StateGraph
from toolscape.graph_builder import builders
from toolscape.graph_builder.built_in import BUILT_IN
from toolscape.graph_builder.options import read_value
from toolscape.graph_builder.scope import MAX_STATES, Scope

if TYPE_CHECKING:
    import gymnasium
    import networkx

    World = str | os.PathLike[str] | StateGraph | gymnasium.Env[Any, Any] | networkx.Graph

GYM = "gym:"
FROM_PYTHON = "python"


@dataclass(frozen=True)
class Source:
    name: str
    origin: str
    """A file's full path, `gym:ID`, `built-in:NAME` or `python`."""
    fingerprint: str
    """Changes when the file or the graph does."""
    build: Callable[[Scope], StateGraph]
    options: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None


def build_graph(
    world: World, *, seed: int | None = None, max_states: int = MAX_STATES, **options: Any
) -> StateGraph:
    """Build a world's graph in memory, with no store.

    `world` is a built-in name, `"gym:ENV_ID"`, a `.toml`, `.des`, `.csv` or `.parquet` file, a
    Gymnasium environment or a NetworkX graph. `options` go to the world, such as
    `map_name="8x8"`. An environment without a `P` table also takes `entities=describe`, where
    `describe(env)` returns a dict, `tool_of=owner`, where `owner(entities, action)` returns a
    tool's name or None, and `objects`, the entities that are acted on.
    """
    if not isinstance(world, str | os.PathLike):
        return builders.from_object(world, options, seed, Scope(max_states))
    source = find_source(world, options, seed)
    if source is None:
        raise unknown_name("world", str(world), BUILT_IN)
    return source.build(Scope(max_states))


def find_source(
    world: World, options: Mapping[str, Any], seed: int | None, max_states: int = MAX_STATES
) -> Source | None:
    """Return the source, or None for a name that only a store could know."""
    if not isinstance(world, str | os.PathLike):
        graph = builders.from_object(world, options, seed, Scope(max_states))
        digest = _graph_digest(graph)
        return Source(f"graph-{digest[:8]}", FROM_PYTHON, digest, lambda _: graph, seed=seed)
    text = os.fspath(world)
    if text.startswith(GYM):
        stem, origin, digest = text, text, ""
        build = partial(builders.from_gym_id, text.removeprefix(GYM), options, seed)
    elif (path := BUILT_IN.get(text, Path(text).expanduser())).suffix.lower() in builders.SUFFIXES:
        built_in = text in BUILT_IN
        stem = text if built_in else path.stem
        origin = f"built-in:{text}" if built_in else str(path.resolve())
        digest = file_digest(path)
        build = partial(builders.from_file, path, options, seed)
    else:
        return None
    return Source(variant_name(stem, options, seed), origin, digest, build, options, seed)


def variant_name(stem: str, options: Mapping[str, Any], seed: int | None) -> str:
    """Return a name such as `gym:FrozenLake-v1,is_slippery=false,map_name=8x8`."""
    settings = sorted(options.items()) + ([] if seed is None else [("seed", seed)])
    return ",".join([stem, *(f"{key}={_write_value(value)}" for key, value in settings)])


def to_json(value: Any) -> str:
    """Write options and the like. Arrays become lists, and functions their names."""

    def plain(other: Any) -> Any:
        return (
            other.tolist() if hasattr(other, "tolist") else getattr(other, "__name__", str(other))
        )

    return json.dumps(value, default=plain, separators=(",", ":"), sort_keys=True)


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ToolscapeError(f"Cannot read {path}: {error.strerror}.") from None


def _write_value(value: Any) -> str:
    is_plain_text = isinstance(value, str) and read_value(value) == value and "," not in value
    return value if is_plain_text else to_json(value)


def _graph_digest(graph: StateGraph) -> str:
    digest = hashlib.sha256()
    for value in vars(replace(graph, labels=None, entities={}, meta={})).values():
        digest.update(
            np.ascontiguousarray(value) if isinstance(value, np.ndarray) else repr(value).encode()
        )
    for name, entity in graph.entities.items():
        digest.update(repr((name, entity.values)).encode() + entity.codes.tobytes())
    if graph.labels is not None:
        digest.update("\0".join(graph.labels.to_pylist()).encode())
    return digest.hexdigest()
