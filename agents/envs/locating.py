"""Telling which state of a graph a running environment is in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolscape.empowerment.graph import StateGraph
from toolscape.graph_builder.common.entities import entity_values, observation_entities, state_name
from toolscape.graph_builder.common.outcomes import ENDED_SUFFIX
from toolscape.graph_builder.common.wrappers import (
    Describe,
    Describer,
    Env,
    has_own_graph,
    has_table,
)


class Namer:
    """Names an environment's state as `build_graph` does."""

    def __init__(self, env: Env, entities: Describe | None) -> None:
        self._core = env.unwrapped
        self._entities = Describer(env, entities) if entities else None
        self._reads_info = entities is None and has_own_graph(self._core)
        self._has_table = entities is None and has_table(self._core)
        self.needs_no_wrapper = self._reads_info or self._has_table
        """Whether the names are those of the bare environment's graph."""

    def name(self, observation: Any, info: Mapping[str, Any]) -> str:
        if self._reads_info:
            return info["state"]
        if self._has_table:
            return str(getattr(self._core, "s", observation))
        return state_name(entity_values(self.describe(observation, info)))

    def describe(self, observation: Any, info: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._reads_info:
            # MiniHack's names leave out a prompt that is closed.
            return {"prompt": "none"} | dict(word.split("=", 1) for word in info["state"].split())
        if self._entities is None:
            return observation_entities(observation)
        return self._entities()


class StateIndex:
    """Finds a graph's states by name."""

    def __init__(self, graph: StateGraph) -> None:
        self._numbers = {name: n for n, name in enumerate(graph.state_names.to_pylist())}

    def find(self, name: str, terminated: bool = False) -> int | None:
        if terminated and name + ENDED_SUFFIX in self._numbers:
            name += ENDED_SUFFIX
        return self._numbers.get(name)


def follow(graph: StateGraph, state: int | None, action: int, core: Any) -> int | None:
    """Return a MiniGrid's next state, or None if the agent is not where the graph has it.

    Its graph has no chance in it, so following that is much cheaper than reading the grid.
    """
    from toolscape.graph_builder.minigrid.engine import AGENT, HEADINGS

    if state is None:
        return None
    state, agent = int(graph.successors[state, action]), graph.entities[AGENT]
    x, y = core.agent_pos
    is_there = agent.values[agent.codes[state]] == f"{x},{y},{HEADINGS[core.agent_dir]}"
    return state if is_there else None
