"""Empowerment and latency of states, each by the kernel that suits the graph."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from toolscape.empowerment.arrays import Floats, Ints
from toolscape.empowerment.channel import Channel, Values, check_horizon
from toolscape.empowerment.errors import EstimateWarning, ToolscapeError
from toolscape.empowerment.graph import StateGraph
from toolscape.empowerment.reach import count_outcomes


def measure_empowerment(
    graph: StateGraph,
    horizon: int,
    objects: Sequence[str] | None = None,
    tool: str | None = None,
    *,
    states: ArrayLike | None = None,
) -> Floats:
    """Return the empowerment in bits of every state, or of the state numbers in `states`.

        E(s) = max over p(plan) of I(plan; sensor after `horizon` actions | s)

    The sensor sees the joint value of `objects`, or the whole state. Plans use the agent's own
    pairs and those of `tool`; "body" allows the agent's only, and None allows all. Where the
    future is certain, E(s) is log2 of the number of distinct outcomes (Klyubin et al., 2005).
    """
    channel = Channel.of(graph, objects, tool)
    return _plain(empowerment_values(channel, horizon, _state_numbers(graph, states)))


def empowerment_values(channel: Channel, horizon: int, states: Ints | None = None) -> Values:
    check_horizon(horizon)
    return Values.exact(np.log2(np.maximum(count_outcomes(channel, horizon, states), 1)))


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
