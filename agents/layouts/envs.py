"""MiniGrid as an agent that trains across layouts has it: its own view, and one side of a split."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from toolscape.agents.envs.vector import Policy, Rollout, Steps
from toolscape.empowerment.common.arrays import Floats, Ints
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.common.wrappers import Env

_HELD_OUT_ONE_IN, _MOST_DRAWS = 5, 1000
_CELL = (11, 6, 3)
"""The numbers of MiniGrid's types, colours and states."""


class Split(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Draws layouts until one is on its side. The grid alone decides, so no seed crosses over."""

    def __init__(self, env: Env, is_held_out: bool) -> None:
        super().__init__(env)
        self._is_held_out = is_held_out

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        core: Any = self.unwrapped
        for draw in range(_MOST_DRAWS):
            observation, info = self.env.reset(seed=None if draw else seed, options=options)
            layout = int.from_bytes(hashlib.sha256(core.grid.encode().tobytes()).digest()[:8])
            if (layout % _HELD_OUT_ONE_IN == 0) == self._is_held_out:
                return observation, info | {"layout": layout}
        raise ToolscapeError(
            f"{type(core).__name__} has too few layouts to train on some and test on others. "
            "Leave out --across-layouts."
        )


class OwnView(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An observation is the codes of the view's cells, the compass and the last two actions."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        core: Any = env.unwrapped
        self._no_action = int(core.action_space.n)
        sizes = [*_CELL * core.agent_view_size**2, 4, *[self._no_action + 1] * 2]
        self.observation_space = gymnasium.spaces.MultiDiscrete(sizes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._actions = self._no_action, self._no_action
        return self._codes(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        self._actions = int(action), self._actions[0]
        return self._codes(observation), *rest

    def _codes(self, observation: Any) -> Ints:
        return np.append(observation["image"], (observation["direction"], *self._actions))


class Views:
    """Episodes side by side. A state's number is the row of `ones` that its view was put in."""

    def __init__(
        self, make: Callable[[], Env], size: int, ones: Ints, rng: np.random.Generator
    ) -> None:
        self._envs, self._ones, self._rng = [make() for _ in range(size)], ones, rng
        space: Any = self._envs[0].observation_space
        self._offsets = np.cumsum(space.nvec) - space.nvec
        self._views = np.empty((size, ones.shape[1]), dtype=ones.dtype)
        self.layouts = [0] * size
        """Of the episodes under way."""
        for number in range(size):
            self._reset(number, int(rng.integers(2**31)))

    def collect(self, act: Policy, n_steps: int) -> tuple[Rollout, Floats]:
        """Return the steps, with the task's rewards, and their bonuses."""
        shape = n_steps, len(self._envs)
        states, targets = np.arange(2 * np.prod(shape), dtype=np.int32).reshape(2, *shape)
        actions, (probs, rewards, bonuses) = np.empty(shape, dtype=np.int64), np.empty((3, *shape))
        ended, done = np.empty((2, *shape), dtype=bool)
        for step in range(n_steps):
            self._ones[states[step]] = self._views
            actions[step], probs[step] = act(states[step], self._rng)
            for number, env in enumerate(self._envs):
                at = step, number
                codes, paid, ended[at], is_cut, info = env.step(actions[at])
                rewards[at] = info.get("extrinsic_reward", paid)
                bonuses[at], done[at] = info.get("intrinsic_reward", 0), ended[at] or is_cut
                self._ones[targets[at]] = self._views[number] = codes + self._offsets
                if done[at]:
                    self._reset(number)
        steps = Steps(states, targets, rewards, ended, done, ended & (rewards > 0))
        return Rollout(steps, actions, probs), bonuses

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _reset(self, number: int, seed: int | None = None) -> None:
        codes, info = self._envs[number].reset(seed=seed)
        self._views[number], self.layouts[number] = codes + self._offsets, info["layout"]
