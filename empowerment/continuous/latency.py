"""Latency with continuous actions: how soon actions that are held set what is seen apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from toolscape.empowerment.common.arrays import Bools, Floats

LONGEST = 16
"""The steps for which an action is held."""

HeldOutcomes = Iterator[tuple[Floats, Floats]]


def draw_actions(count: int, size: int) -> Floats:
    """Half of the values lie on the bounds, where actions differ most."""
    return np.random.default_rng(0).normal(0, 1.5, (count, size)).clip(-1, 1)


def hold(
    dynamics: Callable[[Any, Any], tuple[Any, Any]],
    states: Floats,
    held: Floats,
    sensor: Sequence[int],
) -> HeldOutcomes:
    """After each step, yield the mean and the noise gathered so far, as (states, held, seen)."""
    shape = len(states), len(held), -1
    actions = np.tile(held.astype(np.float32), (len(states), 1))
    rows, variance = states.astype(np.float32).repeat(len(held), axis=0), 0.0
    for _ in range(LONGEST):
        rows, std = dynamics(rows, actions)
        variance = variance + std[:, sensor] ** 2
        yield rows[:, sensor].reshape(shape), np.sqrt(variance).reshape(shape)


def steps_apart(outcomes: HeldOutcomes, deviations: float) -> Floats:
    """Return the first step at which two means are this many deviations apart, or inf."""
    return first_pass(np.ptp(mean, axis=1) > deviations * std.min(axis=1) for mean, std in outcomes)


def first_pass(tests: Iterator[Bools]) -> Floats:
    """Return the first step, from 1, at which a state passes in any dimension, or inf."""
    first: Any = math.inf
    for step, passed in enumerate(tests, 1):
        first = np.minimum(first, np.where(passed.any(axis=1), step, math.inf))
        if np.isfinite(first).all():
            break
    return first
