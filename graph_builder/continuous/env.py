"""Continuous worlds as Gymnasium environments, and what any environment needs for BAERLE."""

from __future__ import annotations

import copy
import hashlib
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from toolscape.empowerment.common.arrays import Floats
from toolscape.empowerment.errors import LimitError, ToolscapeError
from toolscape.graph_builder.common.spaces import is_discrete
from toolscape.graph_builder.common.wrappers import Env
from toolscape.graph_builder.continuous.worlds import EPISODE_STEPS, ContinuousWorld, load_world

MAX_OBSERVATION = 512
_START_SPREAD = 0.1
_RIM = 2.0
"""Beyond the walls by many times any noise."""
_PROBE_STEPS = 32


class Plays:
    """Episodes of a world side by side. Each step at the goal pays 1, and none ends an episode."""

    def __init__(self, world: ContinuousWorld, count: int, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        jitter = rng.uniform(-_START_SPREAD, _START_SPREAD, (count, len(world.start)))
        self.states = (world.start + jitter).astype(np.float32)
        self.solved, self._steps = np.zeros(count, dtype=bool), 0

    @property
    def is_over(self) -> bool:
        return self._steps >= EPISODE_STEPS

    def step(self, actions: Floats) -> Floats:
        """Move on, and return the rewards."""
        mean, std = self._world.dynamics(self.states, actions.clip(-1, 1), np)
        states = mean + std * self._rng.standard_normal(mean.shape)
        self.states = states.clip(-_RIM, _RIM).astype(np.float32)
        at_goal = self._world.at_goal(states)
        self.solved |= at_goal
        self._steps += 1
        return at_goal.astype(np.float64)


class ContinuousEnv(Env):
    """A built-in continuous world. An observation is the state, and an episode has 50 steps.

    `info["is_success"]` says whether the episode has been at the goal.
    """

    def __init__(self, world: str, render_mode: None = None, **options: Any) -> None:
        self.world = load_world(world, options)
        self.action_space = spaces.Box(-1, 1, (self.world.action_size,))
        self.observation_space = spaces.Box(-_RIM, _RIM, self.world.start.shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._play = Plays(self.world, 1, self.np_random)
        return self._play.states[0].copy(), {}

    def step(self, action: Any) -> Any:
        play = self._play
        (reward,) = play.step(np.reshape(action, (1, -1))).tolist()
        info = {"is_success": bool(play.solved[0])}
        return play.states[0].copy(), reward, False, play.is_over, info


def check_spaces(env: Env) -> None:
    if not isinstance(env, gymnasium.Env):
        raise ToolscapeError(f"Give one Gymnasium environment, not a {type(env).__name__}.")
    actions, observations = env.action_space, env.observation_space
    if not isinstance(actions, spaces.Box) or is_discrete(actions):
        raise ToolscapeError(
            "frontier, baerle, curiosity and sac need continuous actions (a Box of floats), but "
            f"these are {actions}. With discrete actions, use the reward progress, and ppo."
        )
    if not actions.is_bounded():
        raise ToolscapeError(
            f"Actions must have finite bounds, since unbounded ones give unbounded empowerment, "
            f"but these are {actions}. Give the action space the bounds that the environment obeys."
        )
    if (actions.low >= actions.high).any():
        raise ToolscapeError(f"Each action needs its low below its high, but these are {actions}.")
    if not isinstance(observations, spaces.Box):
        raise ToolscapeError(
            f"Learning the dynamics needs observations in a Box, but these are {observations}. "
            "Wrap the environment in gymnasium.wrappers.FlattenObservation."
        )
    if (size := math.prod(observations.shape)) > MAX_OBSERVATION:
        raise LimitError(
            f"An observation has {size:,} numbers; the limit is {MAX_OBSERVATION}. Give the state "
            "as a vector, not as an image."
        )


def copied(env: Env) -> Env:
    """Return a copy, so that the user's environment stays as it was."""
    try:
        return copy.deepcopy(env)
    except Exception as error:  # the environment's own code can raise anything
        raise ToolscapeError(
            f"Cannot copy the environment ({type(error).__name__}: {error}). Register it with "
            "Gymnasium, and give its id as 'gym:ID'."
        ) from error


def fingerprint(env: Env) -> str:
    """Tell environments apart by their make-up, and by how they answer some seeded actions."""
    check_spaces(env)
    twin = copied(env)
    made = [str(env), env.spec and env.spec.max_episode_steps, env.action_space]
    seen = [twin.reset(seed=0)[0]]
    twin.action_space.seed(0)
    for _ in range(_PROBE_STEPS):
        observation, reward, terminated, truncated, _ = twin.step(twin.action_space.sample())
        seen += [observation, reward, twin.reset()[0] if terminated or truncated else ()]
    numbers = np.concatenate([np.ravel(part) for part in seen]).astype(np.float32)
    return hashlib.sha256(repr(made).encode() + numbers.tobytes()).hexdigest()
