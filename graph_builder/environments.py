"""Choosing how to build an environment's graph: by its engine, its rules, or plain play."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from toolscape.empowerment.common.arrays import as_list, plain
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.graph import StateGraph
from toolscape.graph_builder.common import wrappers
from toolscape.graph_builder.common.options import call_with_options, parameters_of
from toolscape.graph_builder.common.scope import Scope
from toolscape.graph_builder.common.wrappers import Env
from toolscape.graph_builder.explorer.building import build_from_engine
from toolscape.graph_builder.explorer.engine import Engine
from toolscape.graph_builder.gym.engine import build_custom
from toolscape.graph_builder.gym.playing import open_env
from toolscape.graph_builder.gym.sandbox import Sandbox
from toolscape.graph_builder.gym.toy_text import build_toy_text
from toolscape.graph_builder.registry import (
    ENGINES,
    ENV_BUILDERS,
    ENV_OPENERS,
    Function,
    load_plugins,
)


def from_env(env: Env, scope: Scope, options: Mapping[str, Any], seed: int) -> StateGraph:
    others = dict(options)
    if not isinstance(rewards := plain(others.pop("with_rewards", True)), bool):
        raise ToolscapeError(f"Option with_rewards is true or false, not {rewards!r}.")
    graph = None if "entities" in others else _build_known(env, scope, others, seed, rewards)
    graph = graph or call_with_options(build_custom, env, scope, options, seed)
    if limit := graph.meta.get("max_steps") or wrappers.step_limit(wrappers.layers_of(env)):
        graph = replace(graph, meta={**graph.meta, "max_steps": limit})
    return graph if rewards else replace(graph, rewards=None)


@contextmanager
def open_engine(env: Env, options: Mapping[str, Any], seed: int) -> Iterator[Engine[Any]]:
    """Lend the engine that a search plays `env` through."""
    load_plugins()
    *layers, core = wrappers.layers_of(env)
    opener: Function = open_env
    is_described = "entities" in options
    for kind in type(core).__mro__:
        if kind in ENGINES and not is_described and all(map(wrappers.is_passive, layers)):
            with Sandbox(core).open():
                yield _registered_engine(kind, core)
            return
        own = ENV_OPENERS.get(kind.__name__)
        if own and (not is_described or "entities" in parameters_of(own)):
            opener = own
            break
    with call_with_options(opener, env, Scope(), options, seed) as engine:
        yield engine


def _registered_engine(kind: type, core: Env) -> Engine[Any]:
    if not isinstance(engine := ENGINES[kind](core), Engine):
        raise ToolscapeError(f"{kind.__name__}'s engine is no Engine, but {engine!r}.")
    return engine


def _build_known(
    env: Env, scope: Scope, options: Mapping[str, Any], seed: int, rewards: bool
) -> StateGraph | None:
    """Return the graph of an environment that has a builder, an engine or known rules."""
    load_plugins()
    *layers, core = wrappers.layers_of(env)
    # An engine, like a table, knows nothing of a wrapper that changes what actions do.
    is_plain = all(map(wrappers.is_passive, layers))
    for kind in type(core).__mro__:
        if kind in ENGINES and is_plain:
            with Sandbox(core).open():
                engine = _registered_engine(kind, core)
                graph = call_with_options(build_from_engine, engine, scope, options, seed)
            return _note_reward_wrappers(graph, layers) if rewards else graph
        if kind.__name__ in ENV_BUILDERS:
            return call_with_options(ENV_BUILDERS[kind.__name__], env, scope, options, seed)
    if not is_plain or options.keys() - {"objects"}:
        return None
    graph = None
    if wrappers.has_own_graph(core):
        graph = _note_reward_wrappers(core.build_graph(scope), layers if rewards else [])
    elif wrappers.has_table(core) or type(core).__name__ == "BlackjackEnv":
        graph = build_toy_text(env, scope, seed, rewards)
    return graph and _with_objects(graph, options.get("objects"))


def _note_reward_wrappers(graph: StateGraph, layers: Sequence[Any]) -> StateGraph:
    if not (notes := wrappers.reward_notes(filter(wrappers.changes_rewards, layers))):
        return graph
    return replace(graph, meta={**graph.meta, "notes": [*graph.meta.get("notes", ()), *notes]})


def _with_objects(graph: StateGraph, objects: str | Sequence[str] | None) -> StateGraph:
    if objects is None:
        return graph
    names = tuple(as_list(objects))
    for name in names:
        graph.entity(name)
    return replace(graph, objects=names)
