"""Bonuses from learned dynamics: the frontier, BAERLE's, and curiosity to compare them with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from toolscape.agents.envs.sensors import read_objects
from toolscape.agents.networks.dynamics import Ensemble, Networks
from toolscape.agents.rewards.base import Bonus, Context, Transitions
from toolscape.agents.rewards.rarity import Rarity
from toolscape.empowerment.common.arrays import Floats
from toolscape.empowerment.continuous.devices import read_device
from toolscape.empowerment.continuous.estimator import BitsWithVariance, Estimator
from toolscape.empowerment.continuous.latency import LONGEST, draw_actions, hold, steps_apart
from toolscape.empowerment.continuous.svgd import estimate_bits
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.continuous.env import check_spaces

MEMORY = 100_000
"""The most transitions that the models learn from: the latest."""
_FIRST_FIT = 4
"""How many times as long as the others the first fit is."""
_REMEMBERED_SUBSETS = 8
_CANDIDATES = 2048
_GRID = 15
_HELD_ACTIONS = 32
_SURELY_APART = 1
"""In deviations. With less, a learned model's small errors would pass for control."""
_STEPS_PER_UNIT = 4
"""Puts nearness on the scale of the bits, which the same network learns."""


class LearnedBonus(Bonus, ABC):
    """Learns dynamics from the transitions that it is shown, for a reward of `learned.py`."""

    def __init__(self, reward: Any, context: Context, members: int = 1) -> None:
        super().__init__(reward)
        env, seed = context.env, context.seed
        assert env
        check_spaces(env)
        self._settings, self._device = reward, read_device(context.device)
        self._sensor = read_objects(env, reward.objects)[1]
        self._action_size = spaces.flatdim(env.action_space)
        size = spaces.flatdim(env.observation_space)
        self._sizes = [size, self._action_size, size]
        self._rng = torch.Generator().manual_seed(int(seed))
        self.ensemble = Ensemble(size, self._action_size, members, self._rng).to(self._device)
        self._rows = np.empty((0, sum(self._sizes)), dtype=np.float32)
        self._new: list[NDArray[np.float32]] = []
        self._due, self.is_ready = reward.warmup, False

    def observe(self, steps: Transitions) -> None:
        rows = np.concatenate(steps[:3], axis=1, dtype=np.float32)
        if not np.isfinite(rows).all():
            raise ToolscapeError(
                "Dynamics cannot be learned from a step whose observations or action are not "
                f"finite: {rows[~np.isfinite(rows).all(axis=1)][0].tolist()}."
            )
        self._new.append(rows)
        self._due -= len(rows)
        if self._due <= 0:
            fresh = np.concatenate(self._new)
            self._rows, self._new = np.concatenate([self._rows, fresh])[-MEMORY:], []
            self._refresh(min(len(fresh), MEMORY))
            own = self._settings
            self._due, self.is_ready = max(own.interval, own.backoff * len(self._rows)), True

    def __call__(self, steps: Transitions) -> Any:
        """Return each transition's bonus, weight included."""
        if not self.is_ready:
            return np.zeros(len(steps.actions), dtype=np.float32)
        with torch.no_grad():
            paid = self._pay(*(torch.as_tensor(part, dtype=torch.float32) for part in steps[:3]))
        return self._settings.beta * paid.cpu().numpy()

    def state(self) -> list[NDArray[Any]]:
        """Return the remembered transitions. Showing them to a new bonus resumes this one."""
        rows = np.concatenate([self._rows, *self._new])[-MEMORY:]
        return np.split(rows, np.cumsum(self._sizes)[:-1], axis=1)

    def restore(self, state: Sequence[NDArray[Any]]) -> None:
        states, actions, next_states = state
        self.observe(Transitions(states, actions, next_states))

    def _refresh(self, fresh: int) -> None:
        # The learner may be in inference mode, in which nothing could be learned.
        with torch.inference_mode(False):
            rows = torch.from_numpy(self._rows).to(self._device).split(self._sizes, 1)
            updates = self._settings.updates * (1 if self.is_ready else _FIRST_FIT)
            self.ensemble.fit(*rows, updates)
            self._digest(rows, fresh, updates)

    @abstractmethod
    def _digest(self, rows: tuple[Tensor, ...], fresh: int, updates: int) -> None:
        """Follow a fit. The last `fresh` of the states, actions and next states are new."""

    @abstractmethod
    def _pay(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor: ...


class CuriosityBonus(LearnedBonus):
    """A forward model's squared error (Pathak et al., 2017), over its mean on the last batch."""

    _usual = 1.0

    def _digest(self, rows: tuple[Tensor, ...], fresh: int, updates: int) -> None:
        with torch.no_grad():
            self._usual = float(self._error(*(part[-fresh:] for part in rows)).mean()) or 1.0

    def _pay(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        return self._error(states, actions, next_states) / self._usual

    def _error(self, *transitions: Tensor) -> Tensor:
        errors = self.ensemble.errors(*(part.to(self._device) for part in transitions))
        return errors[:, self._sensor].mean(1)


class EstimatedBonus(LearnedBonus):
    """Knows the mean and the variance of any state's bits, under the learned models.

    After each fit SVGD is run on a subset of states: half spread over the new batch, and half
    drawn from all. A small network learns their means and deviations, and gives those of the rest.
    """

    def __init__(self, reward: Any, context: Context, members: int = 1) -> None:
        super().__init__(reward, context, members)
        self.estimator = Estimator(
            reward.particles, reward.svgd_steps, reward.estimator, reward.horizon
        )
        # This one is asked at every step, about a few states, so it stays on the CPU.
        self._spreader = Networks(1, self._sizes[0], 2, self._rng)
        self._known = torch.empty(0, self._sizes[0] + 2)
        self._history: list[list[float]] = []

    def empowerment(self, states: Any) -> BitsWithVariance:
        """The variance is over the models or, if there is only one, over its particles."""
        # The models share their draws, so that they differ only in what they believe.
        states = torch.as_tensor(states, dtype=torch.float32, device=self._device)
        bounds = np.ones(self._action_size)
        found = [
            estimate_bits(self.estimator, model, states, -bounds, bounds, self._sensor)
            for model in self.ensemble.models()
        ]
        if len(found) == 1:
            return found[0]
        bits = [each.bits for each in found]
        return BitsWithVariance(np.mean(bits, axis=0), np.var(bits, axis=0, ddof=1))

    def details(self) -> dict[str, Any]:
        if not self._history:
            return {}
        bits, variance, saturated = np.transpose(self._history).round(5).tolist()
        return {
            "fits": {"bits": bits, "variance": variance},
            "variance_over": "models" if self.ensemble.networks.members > 1 else "particles",
            "saturated": saturated[-1],
            "landscape": self._landscape(),
        }

    def _digest(self, rows: tuple[Tensor, ...], fresh: int, updates: int) -> None:
        seen, subset = rows[2], self._settings.subset
        count = subset * (1 if self.is_ready else _REMEMBERED_SUBSETS // 2)
        self._scale = self.ensemble.centre.cpu(), self.ensemble.spread.cpu()
        batch = seen[-fresh:][torch.randperm(fresh, generator=self._rng)[:_CANDIDATES]].cpu()
        earlier = seen[torch.randint(len(seen), (count // 2,), generator=self._rng)].cpu()
        states = torch.cat([batch[_far_apart(self._scaled(batch).numpy(), count // 2)], earlier])
        mean, variance = self.empowerment(states)
        saturated = float(np.mean(mean > self.estimator.saturation))
        self._history.append([mean.mean(), variance.mean(), saturated])
        found = torch.from_numpy(self._to_spread(states, mean, variance)).to(states)
        known = torch.cat([self._known, torch.cat([states, found], 1)])
        self._known = known = known[-subset * _REMEMBERED_SUBSETS :]
        self._most = known[:, -2:].amax(0)

        def loss(rows: Tensor) -> Tensor:
            return smooth_l1_loss(self._spread(known[rows, :-2]), known[rows, -2:], beta=0.2)

        self._spreader.fit(len(known), loss, updates)

    def _to_spread(self, states: Tensor, mean: Floats, variance: Floats) -> Floats:
        """Return two columns that are not negative, for the small network to carry onward."""
        return np.column_stack([mean, variance**0.5])

    def _spread(self, states: Tensor, member: int | None = None) -> Tensor:
        # Flat near 0, so that a region without control gets no bonus from ripples in the fit.
        return softplus(self._spreader(self._scaled(states), member), beta=4)

    def _scaled(self, states: Tensor) -> Tensor:
        return (states - self._scale[0]) / self._scale[1]

    def _carried(self, states: Tensor) -> Tensor:
        # Far from all that it has learned, a network can say anything.
        return self._spread(states, 0).minimum(self._most).T

    def _landscape(self) -> dict[str, Any]:
        """Cover the range seen in the first two dimensions, with the rest at their medians."""
        seen = self._rows[:, -self._sizes[0] :]
        spans = zip(seen.min(axis=0)[:2].tolist(), seen.max(axis=0).tolist(), strict=False)
        axes = [np.unique(np.linspace(least, most, _GRID)) for least, most in spans]
        grids, middle = np.meshgrid(*axes), np.median(seen, axis=0)
        states = np.tile(middle, (grids[0].size, 1))
        states[:, : len(axes)] = np.column_stack([grid.ravel() for grid in grids])
        mean, variance = (part.reshape(-1, len(axes[0])) for part in self.empowerment(states))
        return {
            "axes": [axis.tolist() for axis in axes],
            "rest": middle[2:].tolist(),
            "mean": mean.round(3).tolist(),
            "deviation": np.sqrt(variance).round(3).tolist(),
        }


class BaerleBonus(EstimatedBonus):
    """A weighted sum of the mean and the variance of the next state's bits."""

    def __init__(self, reward: Any, context: Context) -> None:
        super().__init__(reward, context, reward.members if reward.uncertainty == "ensemble" else 1)

    def _pay(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        (mean, deviation), own = self._carried(next_states), self._settings
        return (own.mean_weight * mean + own.variance_weight * deviation**2) * (
            mean > own.threshold
        )


class FrontierBonus(EstimatedBonus):
    """The rise in control, its nearness and rarity. One fit values both ends of a step."""

    def __init__(self, reward: Any, context: Context) -> None:
        super().__init__(reward, context)
        self._sampler = np.random.default_rng([context.seed, 1])
        self._has_model = bool(reward.control_weight or reward.latency_weight)

    def _refresh(self, fresh: int) -> None:
        self._rarity = Rarity(self._rows[:, self._sensor], self._sampler)
        if self._has_model:
            super()._refresh(fresh)

    @torch.no_grad()
    def _to_spread(self, states: Tensor, mean: Floats, variance: Floats) -> Floats:
        (model,) = self.ensemble.models()

        def dynamics(*arrays: Any) -> Any:
            found = model(*(torch.as_tensor(part, device=self._device) for part in arrays))
            return [part.cpu().numpy() for part in found]

        held = draw_actions(_HELD_ACTIONS, self._action_size)
        latency = steps_apart(hold(dynamics, states.numpy(), held, self._sensor), _SURELY_APART)
        return np.column_stack([mean, (LONGEST + 1 - latency).clip(0) / _STEPS_PER_UNIT])

    def _pay(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        both, own = torch.cat([states, next_states]), self._settings
        values = own.rarity_weight * self._rarity(both.numpy()[:, self._sensor])
        if self._has_model:
            bits, nearness = self._carried(both).numpy()
            values += own.control_weight * bits + own.latency_weight * _STEPS_PER_UNIT * nearness
        return torch.from_numpy(values[len(states) :] - values[: len(states)]).float()


def _far_apart(points: Any, count: int) -> list[int]:
    """Choose points one by one, each the furthest from all before, so that rare ones are met."""
    chosen, nearest, columns = [0], np.full(len(points), np.inf), points.T.copy()
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.square(columns - columns[:, chosen[-1:]]).sum(axis=0))
        chosen.append(int(nearest.argmax()))
    return chosen
