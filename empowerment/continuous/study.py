"""Tools against objects in a built-in continuous world, where every value is an estimate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, Protocol

import numpy as np

from toolscape.empowerment.common.arrays import Floats
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.common.intervals import half_width
from toolscape.empowerment.continuous.estimator import Estimator
from toolscape.empowerment.continuous.latency import (
    HeldOutcomes,
    draw_actions,
    first_pass,
    hold,
    steps_apart,
)
from toolscape.empowerment.continuous.svgd import estimate_bits
from toolscape.empowerment.graph import BODY, StateGraph
from toolscape.empowerment.inputs.tools import split_tools
from toolscape.empowerment.results import NO_HORIZON, Landscape, Result
from toolscape.empowerment.tools.discovery import discover
from toolscape.empowerment.tools.study import Study

_SEARCH_ACTIONS = 64
_APART = 0.25
"""Outcomes differ if they are this many deviations apart, which is worth about 0.01 bits."""
_RESOLUTION = 0.05
"""The bits by which one state's estimate may be off."""
_SEARCH = "held actions"


class DynamicsModel(Protocol):
    """A world whose actions run from -1 to 1, with rules for both NumPy and torch as `xp`."""

    tools: ClassVar[Mapping[str, tuple[int, ...]]]

    @property
    def action_size(self) -> int: ...

    def dynamics(self, states: Any, actions: Any, xp: Any) -> tuple[Any, Any]: ...

    def controls(self, tool: str | None) -> list[int]: ...

    def sensor(self, objects: Sequence[str]) -> list[int]: ...


class Estimates:
    """Each state's bits and latency, for one sensor. Whatever is computed is kept."""

    def __init__(self, world: DynamicsModel, states: Floats, objects: Sequence[str]) -> None:
        self._world, self._states, self._sensor = world, states, world.sensor(objects)
        self.bits, self.latency = cache(self._bits), cache(self._latency)
        self.first_effect = cache(self._first_effect)

    def _bits(self, tool: str | None, horizon: int) -> Floats:
        if tool == BODY:
            return self._estimate(tool, horizon, self._states)
        # Where a tool changes nothing that is seen, its channel is the body's. Elsewhere the
        # body's plans are still among its own, so the better estimate of the two holds.
        bits = self.bits(BODY, horizon).copy()
        matters = self.first_effect(tool) <= horizon
        bits[matters] = bits[matters].clip(min=self._estimate(tool, horizon, self._states[matters]))
        return bits

    def _estimate(self, tool: str | None, horizon: int, states: Floats) -> Floats:
        require("torch", "agents", "Empowerment in a continuous world")
        import torch

        controls = self._controls(tool)
        widen = torch.eye(self._world.action_size)[controls]
        bounds = np.ones(len(controls))

        def dynamics(rows: Any, actions: Any) -> tuple[Any, Any]:
            return self._world.dynamics(rows, actions @ widen, torch)

        rows = states.astype(np.float32)
        settings = Estimator(horizon=horizon)
        return estimate_bits(settings, dynamics, rows, -bounds, bounds, self._sensor).bits

    def _controls(self, tool: str | None) -> list[int]:
        tools = (BODY, *split_tools(tool, list(self._world.tools)))
        return sorted({number for each in tools for number in self._world.controls(each)})

    def _latency(self, tool: str | None) -> Floats:
        return steps_apart(self._held(tool), _APART)

    def _first_effect(self, tool: str | None) -> Floats:
        """Return the steps until the tool's part of some plan changes what is seen at all."""
        pairs = zip(self._held(tool), self._held(BODY), strict=True)
        return first_pass(((a[0] != b[0]) | (a[1] != b[1])).any(1) for a, b in pairs)

    def _held(self, tool: str | None) -> HeldOutcomes:
        """Hold each of some actions, cut down to the tool's part of it."""
        size = self._world.action_size
        held = draw_actions(_SEARCH_ACTIONS, size) * np.isin(np.arange(size), self._controls(tool))
        return hold(partial(self._world.dynamics, xp=np), self._states, held, self._sensor)


class ContinuousStudy(Study):
    """Gives a `Study`'s results from the world's dynamics, for the states of a graph."""

    def __init__(
        self, graph: StateGraph, objects: Sequence[str], world: DynamicsModel, states: Floats
    ) -> None:
        super().__init__(graph, objects, np.ones(graph.n_states, dtype=bool))
        self.found = Estimates(world, states, objects)

    def empowerment(self, tool: str, horizon: int) -> Result:
        bits, settings = self.found.bits(tool, horizon), Estimator(horizon=horizon)
        mean, margin = float(bits.mean()), _RESOLUTION
        method = "SVGD"
        if len(bits) > 1:
            margin = max(margin, half_width(bits))
            method += ", 95% interval"
        if saturated := int(np.sum(bits > settings.saturation)):
            method += f", {saturated} of {len(bits)} states saturated"
        gain = mean - float(self.found.bits(BODY, horizon).mean())
        return Result(
            "empowerment",
            tool,
            self.target,
            horizon,
            mean,
            gain=gain if self.has_gain(tool, horizon) else 0.0,
            lower=max(mean - margin, 0.0),
            upper=mean + margin,
            estimate=True,
            method=method,
        )

    def has_gain(self, tool: str, horizon: int) -> bool:
        added = self.found.bits(tool, horizon) - self.found.bits(BODY, horizon)
        return bool(added.max() > _RESOLUTION)

    def reliability(self, tool: str, horizon: int) -> Result:
        """Without noise there would be no end to the bits, so no share of them is retained."""
        return replace(self.empowerment(tool, horizon), measure="reliability")

    def latency(self, tool: str) -> Result:
        steps, bare = self.found.latency(tool), self.found.latency(BODY)
        finite, score = np.isfinite(steps), float(np.mean(1 / steps))
        return Result(
            "latency",
            tool,
            self.target,
            value=float(steps[finite].mean()) if finite.any() else None,
            coverage=float(finite.mean()),
            score=score,
            gain=max(score - float(np.mean(1 / bare)), 0.0),
            estimate=True,
            method=_SEARCH,
        )

    def persistence(self, tool: str, horizon: int = NO_HORIZON) -> Result:
        """It is about every state that can be reached, which no sample can speak for."""
        method = "persistence not estimated"
        return Result("persistence", tool, self.target, horizon, estimate=True, method=method)

    def landscape(self, tool: str | None, horizon: int = NO_HORIZON) -> Landscape:
        if horizon == NO_HORIZON:
            return Landscape("latency", tool, self.target, horizon, self.found.latency(tool), True)
        bits = self.found.bits(tool, horizon)
        return Landscape("empowerment", tool, self.target, horizon, bits, True)


@discover.register
def _discover(study: ContinuousStudy) -> list[Result]:
    def found(tool: str) -> Result:
        first = np.maximum(study.found.first_effect(tool), study.found.latency(tool)).min()
        value = float(first) if np.isfinite(first) else None
        return Result("discovery", tool, study.target, value=value, kind="declared")

    return [replace(found(tool), estimate=True, method=_SEARCH) for tool in study.graph.tools]
