"""Looking through an environment's wrappers."""

from typing import Any

import gymnasium

_PASSIVE = {
    *("ObservationWrapper", "RewardWrapper", "ActionBonus", "PositionBonus", "OrderEnforcing"),
    *("PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics", "RecordVideo", "Monitor"),
    *("HumanRendering", "RenderCollection", "NormalizeReward", "FrameStackObservation"),
    *("RecordExperience", "EmpowermentReward"),
}


def layers_of(env: gymnasium.Env[Any, Any]) -> list[Any]:
    """Return the wrappers from the outside in, and last the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def kinds_of(layer: object) -> set[str]:
    """Return the names of a layer's classes, to know it by without importing its library."""
    return {kind.__name__ for kind in type(layer).__mro__}


def is_passive(wrapper: object) -> bool:
    """Whether a wrapper is known to leave the dynamics as they are."""
    return bool(kinds_of(wrapper) & _PASSIVE)
