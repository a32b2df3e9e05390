"""Episodes played in the real environment, with the graph only to number states and pay rewards."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from toolscape.agents.envs.locating import Namer, StateIndex, follow
from toolscape.agents.envs.task import Task
from toolscape.agents.envs.vector import GraphVectorEnv
from toolscape.empowerment.common.arrays import Bools, Ints
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.errors import EstimateWarning, ToolscapeError
from toolscape.graph_builder.built_in import BUILT_IN
from toolscape.graph_builder.common.spaces import list_actions
from toolscape.graph_builder.common.wrappers import Describe, Env, is_minigrid
from toolscape.graph_builder.gym.ids import from_id
from toolscape.graph_builder.registry import GYM
from toolscape.graph_builder.sources import BUILT_IN_PREFIX


def make_env(origin: str, options: Mapping[str, Any], seed: int | None, max_steps: int) -> Env:
    """Return the environment that a stored world was built from."""
    path = str(BUILT_IN.get(origin.removeprefix(BUILT_IN_PREFIX), origin))
    if origin.startswith(GYM):
        limited = {**options, "max_episode_steps": max_steps}
        return from_id(origin.removeprefix(GYM), limited, seed)
    options = {key: value for key, value in options.items() if key != "samples"}
    if path.lower().endswith(".toml"):
        from toolscape.graph_builder.grid.env import GridEnv

        return GridEnv(path, **options)
    if path.lower().endswith(".des"):
        require("minihack", "minihack", "This world")
        from toolscape.graph_builder.minihack.env import MiniHackToolEnv

        return MiniHackToolEnv(path, world_seed=seed or 0, **options)
    raise ToolscapeError("This world has only a graph, and no engine to play. Leave out --live.")


class LiveVectorEnv(GraphVectorEnv):
    """An episode is cut where the engine does something that the graph never saw."""

    def __init__(
        self,
        task: Task,
        size: int,
        rng: np.random.Generator,
        make: Callable[[], Env],
        seed: int,
        entities: Describe | None = None,
    ) -> None:
        super().__init__(task, size, rng)
        self._envs = [make() for _ in range(size)]
        self._actions = list(list_actions(self._envs[0]).values())
        self._namers, self._index = (
            [Namer(env, entities) for env in self._envs],
            StateIndex(task.world),
        )
        self._layout = seed if is_minigrid(self._envs[0]) and not entities else None
        self.paid = np.zeros(size)
        """What each environment itself paid for its last step."""
        for number in range(size):
            self._reset(number)

    def step(self, actions: Ints) -> tuple[Ints, Bools]:
        graph, origins = self.task.graph, self.task.origins
        rows, done = np.empty(len(actions), dtype=np.int64), np.empty(len(actions), dtype=bool)
        for number, (env, action) in enumerate(zip(self._envs, actions.tolist(), strict=True)):
            state = int(self.states[number])
            observation, self.paid[number], ended, cut, info = env.step(self._actions[action])
            if self._layout is None:
                reached = self._index.find(self._namers[number].name(observation, info), ended)
            else:
                reached = follow(self.task.world, int(origins[state]), action, env.unwrapped)
            first, end = graph.offsets[state * graph.n_actions + action :][:2]
            known = origins[graph.targets[first:end]].tolist()
            if reached not in known:
                message = "The engine left the graph, so that episode was cut."
                warnings.warn(message, EstimateWarning, stacklevel=1)
                reached, cut = known[graph.probabilities[first:end].argmax()], True
            rows[number] = row = first + known.index(reached)
            self.states[number] = graph.targets[row]
            self.ages[number] += 1
            done[number] = self.task.ends[row] or cut or self.ages[number] >= self.task.max_steps
            if done[number]:
                self._reset(number)
        return rows, done

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _reset(self, number: int) -> None:
        seed = int(self.rng.integers(2**31)) if self._layout is None else self._layout
        start = self._envs[number].reset(seed=seed)
        state: int | None = int(self.task.starts[0])
        if self._layout is None:
            state = self._index.find(name := self._namers[number].name(*start))
        if state is None:
            raise ToolscapeError(f"The engine starts in {name!r}, which the graph lacks.")
        self.states[number], self.ages[number] = state, 0
