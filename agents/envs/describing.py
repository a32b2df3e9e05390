"""Reading a running environment's entities, under the names that a search gives them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from toolscape.agents.envs.locating import Namer
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.common.spaces import is_discrete
from toolscape.graph_builder.common.wrappers import Describe, Env, has_own_graph, kinds_of

Entities = Mapping[str, Any]


class EntityReader:
    """Call `start` after each reset, and `step` after each step that is to count."""

    names_vary = False
    """Whether one layout may lack some entities of another."""

    def __init__(self, env: Env, entities: Describe | None) -> None:
        self._namer = Namer(env, entities)

    def start(self, observation: Any, info: Entities) -> Entities:
        return self.step(observation, info)

    def step(self, observation: Any, info: Entities) -> Entities:
        return self._namer.describe(observation, info)


class MiniHackReader(EntityReader):
    def __init__(self, core: Any) -> None:
        from toolscape.graph_builder.minihack.full.watcher import Watcher

        self._core, self._watcher = core, Watcher(core)

    def start(self, observation: Any, info: Entities) -> Entities:
        self._watcher.start()
        return self._watcher.values()

    def step(self, observation: Any, info: Entities) -> Entities:
        self._watcher.see(self._core._previous_action)  # A wrapper may number actions otherwise.
        return self._watcher.values()


class MiniGridReader(EntityReader):
    names_vary = True

    def __init__(self, core: Any) -> None:
        from toolscape.graph_builder.minigrid.searched import Things

        self._read_layout = partial(Things, core)

    def start(self, observation: Any, info: Entities) -> Entities:
        self._things = self._read_layout()
        return self._things.values()

    def step(self, observation: Any, info: Entities) -> Entities:
        return self._things.values()


def entity_reader(env: Env, entities: Describe | None) -> EntityReader:
    """Return a reader of the user's `entities`, or else of the environment's own."""
    kinds = kinds_of(env.unwrapped) if entities is None else set()
    if "MiniHack" in kinds:
        return MiniHackReader(env.unwrapped)
    if "MiniGridEnv" in kinds:
        return MiniGridReader(env.unwrapped)
    if "CrafterEnv" in kinds:
        from toolscape.graph_builder.crafter.world import describe

        return EntityReader(env, describe)
    if entities is None and not (
        is_discrete(env.observation_space) or has_own_graph(env.unwrapped)
    ):
        raise ToolscapeError(
            f"A chain speaks of entities, but observations are {env.observation_space}. Pass the "
            "entities= that the world was explored with."
        )
    return EntityReader(env, entities)
