"""Rewards for continuous actions, from learned dynamics. Torch loads once a run starts."""

from typing import Any, Literal

from pydantic import Field

from toolscape.agents.config import Count, NonNegative
from toolscape.agents.rewards.base import CONTINUOUS, Bonus, Context, IntrinsicReward, Weight
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.continuous.estimator import MAX_HORIZON, MAX_PARTICLES


class _Learned(IntrinsicReward):
    """`objects` are entities of a built-in world, or dimensions of the observation."""

    action_kinds = (CONTINUOUS,)
    ignores = ("tool",)

    beta: Weight = 0.02
    warmup: int = Field(default=1000, ge=32)
    """Steps before the first fit. Until then there is no bonus."""
    interval: int = Field(default=1000, ge=32)
    """Steps from one fit to the next, which make a batch."""
    backoff: NonNegative = 0.0
    """The interval grows to this share of the steps that are remembered."""
    updates: Count = 40
    """Gradient steps of a fit. The first takes several times as many."""

    def _bonuses(self) -> Any:
        require("torch", "agents", f"The reward {self.name}")
        from toolscape.agents.rewards import learned_bonuses

        return learned_bonuses


class Curiosity(_Learned):
    """β × a forward model's squared error (Pathak et al., 2017), over its recent mean."""

    def start(self, context: Context) -> Bonus:
        return self._bonuses().CuriosityBonus(self, context)


class _Estimated(_Learned):
    """Runs SVGD on the learned dynamics."""

    horizon: int = Field(default=1, ge=1, le=MAX_HORIZON)
    subset: int = Field(default=64, ge=2)
    """The states that SVGD is run on after each fit."""
    particles: int = Field(default=32, ge=2, le=MAX_PARTICLES)
    svgd_steps: int = Field(default=10, ge=0)
    estimator: Literal["capacity", "log-partition"] = "capacity"


class Frontier(_Estimated):
    """β × the rise in Φ: the bits of control over the objects, its nearness, and their rarity.

    It pays for gaining control and for taking the objects where they have seldom been. Idling and
    loops earn nothing.
    """

    beta: Weight = 0.25
    backoff: NonNegative = 0.5
    control_weight: NonNegative = 0.5
    latency_weight: NonNegative = 0.25
    """For each step by which control is nearer. With this and the last at 0, nothing is learned."""
    rarity_weight: NonNegative = 1.0

    def start(self, context: Context) -> Bonus:
        return self._bonuses().FrontierBonus(self, context)


class Baerle(_Estimated):
    """β × a weighted sum of the mean and the variance of the next state's bits (Obst et al.)."""

    mean_weight: NonNegative = 1.0
    """The paper's alpha."""
    variance_weight: NonNegative = 10.0
    """The paper's beta."""
    threshold: NonNegative = 0.2
    """The paper's delta: a state whose mean has no more bits than this gets no bonus."""
    uncertainty: Literal["ensemble", "particles"] = "ensemble"
    """The variance of several models' bits or, as in the paper, of one model's particles."""
    members: int = Field(default=3, ge=2, le=32)
    """Of the ensemble."""

    def start(self, context: Context) -> Bonus:
        return self._bonuses().BaerleBonus(self, context)
