"""Looking through an environment's wrappers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium

Env = gymnasium.Env[Any, Any]
Describe = Callable[[Any], Mapping[str, Any]]
Owner = Callable[[Mapping[str, Any], Any], str | None]

_BYSTANDERS = {
    *("RecordEpisodeStatistics", "RecordVideo", "Monitor", "HumanRendering", "RenderCollection"),
    *("RecordExperience", "Autoreset"),
}
_BONUSES = {"ActionBonus", "PositionBonus", "NormalizeReward", "EmpowermentReward"}
_PASSIVE = {
    *("ObservationWrapper", "RewardWrapper", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"),
    *("FrameStackObservation", *_BYSTANDERS, *_BONUSES),
}


def layers_of(env: Env) -> list[Any]:
    """Return the wrappers from the outside in, and last the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def kinds_of(layer: object) -> set[str]:
    """Return the names of a layer's classes, to know it by without importing its library."""
    return {kind.__name__ for kind in type(layer).__mro__}


def is_passive(wrapper: object) -> bool:
    """Whether a wrapper is known to leave the dynamics as they are."""
    return bool(kinds_of(wrapper) & _PASSIVE)


def is_bystander(wrapper: object) -> bool:
    """Whether a wrapper only records, shows or restarts episodes."""
    return type(wrapper).__name__ in _BYSTANDERS


def is_bonus(wrapper: object) -> bool:
    """Whether a wrapper changes rewards by what it has learned, which is no part of the task."""
    return type(wrapper).__name__ in _BONUSES


def changes_rewards(wrapper: object) -> bool:
    return "RewardWrapper" in kinds_of(wrapper)


def reward_notes(left_out: Iterable[object]) -> list[str]:
    """Return a note if a graph's rewards leave out what these wrappers do to them."""
    names = " and ".join(type(wrapper).__name__ for wrapper in left_out)
    return [f"The rewards are those inside {names}."] if names else []


def has_own_graph(core: object) -> bool:
    """Whether this is one of our environments, which builds its graph and names its states."""
    methods = (getattr(core, name, None) for name in ("build_graph", "step"))
    return all(getattr(method, "__module__", "").startswith("toolscape.") for method in methods)


def as_mapping(entries: Any) -> Mapping[Any, Any]:
    """Return a level of a `P` table, which may be a list, as a mapping."""
    return entries if isinstance(entries, Mapping) else dict(enumerate(entries))


def has_table(core: Any) -> bool:
    """Whether `core.P[state][action]` lists (probability, next state, reward, terminated)."""
    if not isinstance(core.action_space, gymnasium.spaces.Discrete):
        return False
    level = [getattr(core, "P", None)]
    for _ in range(3):
        part = next((p for p in level if isinstance(p, Mapping | list | tuple) and p), ())
        level = part.values() if isinstance(part, Mapping) else part  # type: ignore[assignment]
    return any(isinstance(row, tuple | list) and len(row) == 4 for row in level)


def step_limit(layers: Iterable[Any]) -> int | None:
    """Return the fewest steps after which one of an environment's layers cuts an episode."""
    limits = []
    for layer in layers:
        # TimeLimit and NetHack keep theirs under one name.
        name = "max_steps" if "MiniGridEnv" in kinds_of(layer) else "_max_episode_steps"
        limits.append(vars(layer).get(name))
        if not isinstance(layer, gymnasium.Wrapper):  # A wrapper's spec is a costly copy.
            limits.append(getattr(layer.spec, "max_episode_steps", None))
    return min((int(n) for n in limits if n and n < math.inf), default=None)


def episode_meta(layers: Sequence[Any]) -> dict[str, Any]:
    """Return what a graph's `meta` says of time: the step limit, and how a win's reward shrinks."""
    meta: dict[str, Any] = {"max_steps": limit} if (limit := step_limit(layers)) else {}
    if "MiniGridEnv" in kinds_of(layers[-1]) and layers[-1].max_steps:
        meta["reward_decay"] = 0.9 / layers[-1].max_steps
    return meta


def is_minigrid(env: Env) -> bool:
    return "MiniGridEnv" in kinds_of(env.unwrapped)


class AutoresetWatch:
    """Tells when an `Autoreset` inside `env` is about to turn a step into a reset.

    Ask before the step. If it is due, that step ignores its action and returns the first
    observation of a new episode, so it is no transition.
    """

    def __init__(self, env: Env) -> None:
        self._layers = [layer for layer in layers_of(env) if "Autoreset" in kinds_of(layer)]

    def is_due(self) -> bool:
        return bool(self._layers) and any(layer.autoreset for layer in self._layers)


class Describer:
    """Calls a user's `describe` on an environment or, once that lacks an attribute, on its core."""

    def __init__(self, env: Env, describe: Describe) -> None:
        self._subject, self._describe = env, describe

    def __call__(self) -> Mapping[str, Any]:
        try:
            return self._describe(self._subject)
        except AttributeError:  # Wrappers do not pass attributes on.
            self._subject = self._subject.unwrapped
            return self._describe(self._subject)
