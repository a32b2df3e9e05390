"""Empowerment and latency of states, each by the kernel that suits the graph.

The kernels for noise are imported on first need, so that deterministic graphs never load them.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolscape.empowerment.arrays import Floats, Ints
from toolscape.empowerment.backward import Predecessors
from toolscape.empowerment.channel import Channel, Values, check_horizon
from toolscape.empowerment.errors import EstimateWarning, ToolscapeError
from toolscape.empowerment.graph import NOISY, StateGraph
from toolscape.empowerment.latency import Sweep
from toolscape.empowerment.reach import count_outcomes

if TYPE_CHECKING:
    from toolscape.empowerment.confidence import Evidence

TOLERANCE = 1e-4
LEAST_TOLERANCE = 1e-9


class Capacity(NamedTuple):
    """A capacity in bits. The true one lies between `lower` and `upper`."""

    value: float
    lower: float
    upper: float


def measure_empowerment(
    graph: StateGraph,
    horizon: int,
    objects: Sequence[str] | None = None,
    tool: str | None = None,
    *,
    states: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    estimate: bool = False,
) -> Floats:
    """Return the empowerment in bits of every state, or of the state numbers in `states`.

        E(s) = max over p(plan) of I(plan; sensor after `horizon` actions | s)

    The sensor sees the joint value of `objects`, or the whole state. Plans use the agent's own
    pairs and those of `tool`; "body" allows the agent's only, and None allows all. Where the
    future is certain, E(s) is log2 of the number of distinct outcomes (Klyubin et al., 2005).
    Elsewhere it is within `tolerance` bits. Work past the budget raises `LimitError`, or with
    `estimate` gives lower bounds. Estimates come with an `EstimateWarning`.
    """
    return _plain(
        empowerment_bounds(
            graph, horizon, objects, tool, states=states, tolerance=tolerance, estimate=estimate
        )
    )


def empowerment_bounds(
    graph: StateGraph,
    horizon: int,
    objects: Sequence[str] | None = None,
    tool: str | None = None,
    *,
    states: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    estimate: bool = False,
) -> Values:
    """Return what `measure_empowerment` does, with bounds and a mark on each estimate."""
    channel, chosen = Channel.of(graph, objects, tool), _state_numbers(graph, states)
    return empowerment_values(channel, horizon, chosen, tolerance=tolerance, estimate=estimate)


def measure_latency(
    graph: StateGraph,
    objects: Sequence[str] | None = None,
    tool: str | None = None,
    *,
    states: ArrayLike | None = None,
) -> Floats:
    """Return each state's least horizon with empowerment above 0, or inf if there is none.

    The arguments are those of `measure_empowerment`.
    """
    return _plain(latency_values(Channel.of(graph, objects, tool), _state_numbers(graph, states)))


def channel_capacity(matrix: ArrayLike, tolerance: float = TOLERANCE) -> Capacity:
    """Return the capacity of the channel with p(output j | input i) at `matrix[i, j]`."""
    from toolscape.empowerment.capacity import matrix_capacity

    check_tolerance(tolerance)
    lower, upper = matrix_capacity(matrix, tolerance)
    return Capacity(lower, lower, upper)


def empowerment_values(
    channel: Channel,
    horizon: int,
    states: Ints | None = None,
    *,
    tolerance: float = TOLERANCE,
    estimate: bool = False,
) -> Values:
    check_tolerance(tolerance)
    triage = Triage(channel, horizon, states)
    if not len(triage.noisy):
        return triage.count()
    from toolscape.empowerment.noisy import NoisyStates

    job = NoisyStates(channel, horizon, triage.noisy if states is None else states[triage.noisy])
    # First, so that work past the budget is refused at once.
    solved = job.solve(tolerance, estimate)
    return fill_in(triage.count(), triage.noisy, solved)


class Triage:
    """Sorts states into those with 0 bits, those to count, and those that need a capacity."""

    def __init__(self, channel: Channel, horizon: int, states: Ints | None) -> None:
        check_horizon(horizon)
        self._channel, self._horizon = channel, horizon
        self._states = chosen = np.arange(channel.graph.n_states) if states is None else states
        self.doubted = np.zeros(len(chosen), dtype=bool)
        """Per state: whether its value rests on observed counts."""
        possible, noisy = ~self.doubted, self.doubted.copy()
        if channel.is_noisy or _is_sampled(channel.graph):
            predecessors = Predecessors(channel)
            possible = predecessors.steps_to_change()[chosen] <= horizon
            has_noise = (channel.successors == NOISY).any(axis=1)
            noisy = predecessors.steps_to(has_noise)[chosen] < horizon
            if evidence := _evidence(predecessors):
                self.doubted = evidence.steps_to_doubt[chosen] < horizon
                possible &= ~self.doubted | evidence.has_control(horizon)[chosen]
        self._counted = possible & ~noisy
        self.noisy = np.flatnonzero(possible & noisy)
        """The places, among the states, of those that need a capacity."""

    def count(self) -> Values:
        """Return every state's value, with 0 for the noisy ones."""
        bits = np.zeros(len(self._states))
        if self._counted.any():
            counts = count_outcomes(self._channel, self._horizon, self._states[self._counted])
            bits[self._counted] = np.log2(np.maximum(counts, 1))
        return Values(bits, bits, bits, self.doubted)


def fill_in(values: Values, places: Ints, solved: Values) -> Values:
    """Return `values` with `solved` at `places`. What was marked as an estimate stays so."""
    filled = values.take(np.arange(len(values.value)))
    filled.value[places], filled.lower[places] = solved.value, solved.lower
    filled.upper[places] = solved.upper
    filled.estimate[places] |= solved.estimate
    return filled


def latency_values(channel: Channel, states: Ints | None = None) -> Values:
    predecessors = Predecessors(channel)
    sweep = Sweep(predecessors)
    evidence = _evidence(predecessors)
    if not channel.is_noisy and not evidence:
        return Values.exact(sweep.latency if states is None else sweep.latency[states])
    from toolscape.empowerment.open_loop import open_loop_latency

    chosen = np.arange(channel.graph.n_states) if states is None else states
    if channel.is_noisy:
        values = open_loop_latency(sweep, predecessors, chosen)
    else:
        values = Values.exact(sweep.latency[chosen])
    if not evidence:
        return values
    # Plans too short to meet a doubted pair need no test, however long their effect is delayed.
    doubted = evidence.steps_to_doubt[chosen] < values.value
    least = np.where(doubted, evidence.latency()[chosen], 0)
    value, lower = np.maximum(values.value, least), np.maximum(values.lower, least)
    return Values(value, lower, value, values.estimate | doubted)


def check_tolerance(tolerance: float) -> None:
    if not isinstance(tolerance, Real) or not LEAST_TOLERANCE <= tolerance <= 1:
        raise ToolscapeError(
            f"The tolerance must be from {LEAST_TOLERANCE:g} to 1 bit, not {tolerance!r}."
        )


def _is_sampled(graph: StateGraph) -> bool:
    return graph.counts is not None and graph.is_noisy


def _evidence(predecessors: Predecessors) -> Evidence | None:
    if not _is_sampled(predecessors.channel.graph):
        return None
    from toolscape.empowerment.confidence import Evidence

    return Evidence(predecessors)


def _state_numbers(graph: StateGraph, states: ArrayLike | None) -> Ints | None:
    if states is None:
        return None
    numbers = np.atleast_1d(states)
    if numbers.size and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= graph.n_states
    ):
        raise ToolscapeError(f"states must be state numbers from 0 to {graph.n_states - 1}.")
    return numbers.astype(np.int64).ravel()


def _plain(values: Values) -> Floats:
    if values.estimate.any():
        message = f"{values.estimate.sum()} of these {len(values.value)} values are estimates."
        warnings.warn(message, EstimateWarning, stacklevel=3)
    return values.value
