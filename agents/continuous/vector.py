"""Copies of an environment as one stable-baselines3 `VecEnv`, which also keeps the episodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces, wrappers

from toolscape.agents.rewards.base import Bonus, Transitions, pay, to_unit
from toolscape.agents.training.episodes import WINDOWS, EpisodeLog
from toolscape.agents.training.sb3 import ArrayVecEnv
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.common.wrappers import Env, layers_of
from toolscape.graph_builder.continuous.env import ContinuousEnv, Plays

LONGEST_EPISODE = 1000
"""Where the environment has no time limit."""


class Moved(NamedTuple):
    """What a step gave in each copy. `success` is NaN where the environment does not say."""

    reached: Any
    rewards: Any
    terminated: Any
    truncated: Any
    success: Any


class _Copies:
    def __init__(self, envs: list[Env]) -> None:
        self._envs = [
            env
            if any(isinstance(layer, wrappers.TimeLimit) for layer in layers_of(env))
            else wrappers.TimeLimit(env, LONGEST_EPISODE)
            for env in envs
        ]

    def restart(self, numbers: Any, rng: np.random.Generator) -> Any:
        seeds = rng.integers(2**31, size=len(numbers)).tolist()
        return [
            np.ravel(self._envs[n].reset(seed=s)[0]) for n, s in zip(numbers, seeds, strict=True)
        ]

    def step(self, actions: Any) -> Moved:
        space, rows = self._envs[0].action_space, []
        shaped = actions.astype(space.dtype).reshape(-1, *space.shape or ())
        for env, action in zip(self._envs, shaped, strict=True):
            seen, reward, terminated, truncated, info = env.step(action)
            success = info.get("is_success", info.get("success", math.nan))
            scalars = (np.asarray(x).item() for x in (reward, terminated, truncated, success))
            rows.append((np.ravel(seen), *scalars))
        kinds = np.float32, float, bool, bool, float
        return Moved(*map(np.array, zip(*rows, strict=True), kinds))

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _Arrays:
    """The same for a built-in world, whose episodes all run in one array and end together."""

    def __init__(self, env: ContinuousEnv) -> None:
        self._world = env.world

    def restart(self, numbers: Any, rng: np.random.Generator) -> Any:
        self._plays = Plays(self._world, len(numbers), rng)
        return self._plays.states

    def step(self, actions: Any) -> Moved:
        plays = self._plays
        rewards, never = plays.step(actions), np.zeros(len(actions), dtype=bool)
        return Moved(plays.states, rewards, never, never | plays.is_over, plays.solved)

    def close(self) -> None:
        """Arrays need no closing."""


class ContinuousVecEnv(ArrayVecEnv):
    """Observations and actions are flat. A `bonus` sees every step, and is added if it `pays`.

    Adding it here, and not in a callback, is what lets it reach PPO's advantages.
    """

    def __init__(
        self,
        make: Callable[[], Env],
        count: int,
        bonus: Bonus | None = None,
        pays: bool = False,
        gamma: float = 1.0,
    ) -> None:
        env = make()
        self._copies = (
            _Arrays(env)
            if type(env) is ContinuousEnv
            else _Copies([env, *(make() for _ in range(count - 1))])
        )
        self._bonus, self._pays, self._gamma = bonus, pays, gamma
        self._space, self._threshold = env.action_space, env.spec and env.spec.reward_threshold
        self.rng, self.steps = np.random.default_rng(), 0
        self.episodes = EpisodeLog(count, column="success", windows=WINDOWS[:1])
        super().__init__(count, _flat(env.observation_space), _flat(env.action_space))

    def reset(self) -> Any:
        self.restart_sums()
        self._states = self._restart(range(self.num_envs))
        return self._states.copy()

    def step_async(self, actions: Any) -> None:
        self._actions = np.reshape(actions, (self.num_envs, -1))

    def step_wait(self) -> Any:
        moved, bonuses = self._copies.step(self._actions), np.zeros(self.num_envs)
        _check_finite("an observation", moved.reached)
        _check_finite("a reward", moved.rewards)
        if self._bonus:
            actions = to_unit(self._actions, self._space)
            steps = Transitions(self._states, actions, moved.reached, moved.terminated, self._gamma)
            bonuses = pay(self._bonus, steps)
        self.steps += self.num_envs
        done, self._states = moved.terminated | moved.truncated, moved.reached.copy()
        infos = self.infos(moved.rewards, bonuses, moved.terminated, done, moved.reached)
        if len(ended := np.flatnonzero(done)):
            self.episodes.extend(np.array([self._row(infos[n], moved.success[n]) for n in ended]))
            self._states[done] = self._restart(ended)
        rewards = (moved.rewards + self._pays * bonuses).astype(np.float32)
        return self._states.copy(), rewards, done, infos

    def close(self) -> None:
        self._copies.close()

    def _restart(self, numbers: Any) -> Any:
        states = np.array(self._copies.restart(numbers, self.rng), dtype=np.float32)
        _check_finite("an observation", states)
        return states

    def _row(self, info: dict[str, Any], success: float) -> list[float]:
        """Return an episode for the log, and add its success to `info` if that is known."""
        sums = info["episode"]
        if math.isnan(success) and self._threshold is not None:
            success = sums["r"] >= self._threshold
        if not math.isnan(success):
            info["is_success"] = bool(success)
        return [sums["r"], sums["intrinsic"], success, math.nan, sums["l"], self.steps]


def _flat(space: Any) -> spaces.Box:
    return spaces.Box(space.low.astype(np.float32).ravel(), space.high.astype(np.float32).ravel())


def _check_finite(what: str, values: Any) -> None:
    if not np.isfinite(values).all():
        bad = values[np.argwhere(~np.isfinite(values))[0, 0]]
        raise ToolscapeError(
            f"The environment gave {what} that is not finite: {bad.tolist()}. No agent can learn "
            "from that, so mend the environment or end its episodes sooner."
        )
