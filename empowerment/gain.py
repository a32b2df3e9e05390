"""Telling what a tool adds to the body from the mere chance to wait that its pairs give."""

from dataclasses import replace

import numpy as np

from toolscape.empowerment.channel import Channel
from toolscape.empowerment.graph import OWN, StateGraph


def changes_anything(graph: StateGraph, tool: str) -> bool:
    """Whether any of the tool's pairs leads anywhere but back to where it was used."""
    return changes_directly(Channel.of(graph), tool)


def changes_directly(channel: Channel, tool: str) -> bool:
    """Whether any of the tool's own pairs changes what the sensor sees. Prompts do not count."""
    graph = channel.graph
    seen = channel.sensor if graph.resting is None else channel.sensor[graph.resting]
    sources, targets = graph.edges(graph.pair_tools == graph.tools.index(tool))
    return bool((seen[sources] != seen[targets]).any())


def with_waiting(graph: StateGraph) -> StateGraph:
    """Return the graph with one more action of the agent's own, which only closes any prompt."""
    n_states, n_actions = graph.pair_tools.shape
    ends = graph.offsets[n_actions::n_actions]
    sizes = np.column_stack([np.diff(graph.offsets).reshape(n_states, -1), np.ones(n_states, int)])
    rest = np.arange(n_states) if graph.resting is None else graph.resting
    return replace(
        graph,
        actions=(*graph.actions, ""),
        offsets=np.append(0, np.cumsum(sizes)),
        targets=np.insert(graph.targets, ends, rest),
        probabilities=np.insert(graph.probabilities, ends, 1),
        counts=None if graph.counts is None else np.insert(graph.counts, ends, 1),
        pair_tools=np.insert(graph.pair_tools, n_actions, OWN, axis=1),
        rewards=None,
        intended=None,
    )
