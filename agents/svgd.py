"""`svgd_empowerment`: bits of control under continuous actions, from a model of the dynamics."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from toolscape.empowerment.arrays import Floats
from toolscape.empowerment.errors import (
    EstimateWarning,
    LimitError,
    check_count,
    unknown_name,
)
from toolscape.graph_builder.extras import require

if TYPE_CHECKING:
    import torch
    from numpy.typing import ArrayLike

Dynamics = Callable[[Any, Any], tuple[Any, Any]]
"""From states and actions, a row each, to the mean and the standard deviation of what follows."""

ESTIMATORS = ("capacity", "log-partition")
PARTICLES, STEPS = 100, 50
MAX_PARTICLES, MAX_HORIZON = 2000, 50


@dataclass(frozen=True)
class Estimator:
    particles: int = PARTICLES
    steps: int = STEPS
    estimator: str = ESTIMATORS[0]
    horizon: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.estimator not in ESTIMATORS:
            raise unknown_name("estimator", str(self.estimator), ESTIMATORS)
        limits = {"particles": MAX_PARTICLES, "horizon": MAX_HORIZON, "seed": 2**63 - 1}
        for name, least in (("particles", 2), ("steps", 0), ("horizon", 1), ("seed", 0)):
            value = getattr(self, name)
            check_count(name, value, least)
            if int(value) > limits.get(name, math.inf):
                raise LimitError(f"{name} is {value:,}; the limit for SVGD is {limits[name]:,}.")
            object.__setattr__(self, name, int(value))

    @property
    def saturation(self) -> float:
        """The bits above which there are too few particles to fill the outcomes densely."""
        most = math.log2(self.particles)
        return max(most - 1.5, 0.75 * most)

    def bits(
        self,
        dynamics: Dynamics,
        states: Any,
        low: Any,
        high: Any,
        sensor: int | Sequence[int] | None = None,
        device: Any = None,
    ) -> Floats:
        require("torch", "agents", "Empowerment for continuous actions")
        from toolscape.agents.svgd_particles import estimate

        return estimate(self, dynamics, states, low, high, sensor, device)

    def saturation_note(self, bits: Floats) -> str | None:
        if not (count := int(np.sum(bits > self.saturation))):
            return None
        return (
            f"{count:,} of {bits.size:,} estimates are near log2(particles) = "
            f"{math.log2(self.particles):.2f} bits, the most that {self.particles} particles can "
            "show, so the true values may be higher."
        )


def svgd_empowerment(
    dynamics: Dynamics,
    states: ArrayLike | torch.Tensor,
    low: ArrayLike | torch.Tensor,
    high: ArrayLike | torch.Tensor,
    seed: int = 0,
    *,
    particles: int = PARTICLES,
    steps: int = STEPS,
    estimator: str = ESTIMATORS[0],
    horizon: int = 1,
    sensor: int | Sequence[int] | None = None,
    device: str | torch.device | None = None,
) -> Floats:
    """Estimate each state's empowerment in bits, shape (states,), for actions in `low`..`high`.

    `dynamics(s, a)` takes tensors of shape (batch, state size) and (batch, action size), and
    returns the next state's mean and standard deviation. The bounds hold a number for each action
    dimension, so two plain numbers mean a single one. `sensor` lists the dimensions that are seen
    after `horizon` actions; by default all are.

    SVGD moves `particles` plans for `steps` steps (Obst et al., BAERLE). The `capacity` estimator
    then gives the capacity of the channel on those plans; `log-partition` is the paper's, which
    runs low. No estimate can pass log2(particles), and those near it raise an `EstimateWarning`.

    >>> svgd_empowerment(lambda s, a: (s + 3 * a, 1.0), [[0.0]], -1, 1).round(1)
    array([1.3])
    """
    settings = Estimator(particles, steps, estimator, horizon, seed)
    bits = settings.bits(dynamics, states, low, high, sensor, device)
    if note := settings.saturation_note(bits):
        warnings.warn(f"{note} Raise particles to see more.", EstimateWarning, stacklevel=2)
    return bits
