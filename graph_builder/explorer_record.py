"""What the explorer has seen: states, outcomes, and the way to each state.

States are numbered as *nodes*. An *outcome* is `2 * node + ended`. A *way* is a move with the
roll that gave an outcome, as `roll * n_moves + move`, so that a lucky step can be repeated.
"""

from array import array
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic

import numpy as np

from toolscape.empowerment.arrays import Bools, Floats, Ints
from toolscape.graph_builder.explorer_engine import S

NOWHERE = -1
_FAR = 2**31 - 1


@dataclass(slots=True)
class Tally:
    """The samples of a pair in which chance may matter. Roll 0 is not one of them."""

    wanted: int
    drawn: int = 0
    counts: dict[int, int] = field(default_factory=dict)
    rewards: dict[int, float] = field(default_factory=dict)
    rolls: dict[int, int] = field(default_factory=dict)
    """For each outcome, a roll that gave it."""


@dataclass(frozen=True)
class Rows:
    """One row for each outcome of each pair."""

    node: Ints
    move: Ints
    target: Ints
    ended: Bools
    count: Ints
    reward: Floats
    first: Bools
    """Whether roll 0 gives this outcome."""


class Record(Generic[S]):
    def __init__(self, n_moves: int) -> None:
        self.n_moves = n_moves
        self.states: list[S] = []
        self.nodes: dict[S, int] = {}
        self.first = array("i")
        """Per pair: the outcome of roll 0, or `NOWHERE`."""
        self.rewards = array("d")
        self.proofs = array("i")
        """Per pair: how long the trail was before its first try."""
        self.tallies: dict[int, Tally] = {}
        self.ways: list[dict[int, int]] = []
        """Per node: a way to each other node that it leads to without an ending."""
        self.seeds: dict[int, int] = {}
        """For each start, a seed that resets to it."""
        self.barren: set[int] = set()
        """Nodes that a failed `route` has searched, and that later ones go round."""
        self.parents = array("i")
        self._depths = array("i")
        self._blank = array("i", [NOWHERE] * n_moves), array("d", [0] * n_moves)

    def add(self, state: S) -> int:
        node = self.nodes[state] = len(self.states)
        self.states.append(state)
        self.first += self._blank[0]
        self.proofs += self._blank[0]
        self.rewards += self._blank[1]
        self.ways.append({})
        self.parents.append(NOWHERE)
        self._depths.append(_FAR)
        return node

    def is_live(self, node: int) -> bool:
        """Whether the node has been entered without an ending."""
        return self._depths[node] != _FAR

    def add_start(self, node: int, seed: int) -> None:
        self.seeds[node] = seed
        self._adopt(node, NOWHERE, 0)

    def link(self, node: int, way: int, target: int) -> None:
        self.ways[node][target] = way
        if self._depths[node] + 1 < self._depths[target]:
            self._adopt(target, node, self._depths[node] + 1)

    def _adopt(self, node: int, parent: int, depth: int) -> None:
        """Keep `parents` a tree of shortest paths, as replays follow it."""
        depths, parents = self._depths, self.parents
        parents[node], depths[node] = parent, depth
        queue = [node]
        for node in queue:
            depth = depths[node] + 1
            for target in self.ways[node]:
                if depth < depths[target]:
                    parents[target], depths[target] = node, depth
                    queue.append(target)

    def route(self, source: int, wanted: Container[int], patience: int) -> list[int]:
        """Return the nodes on the way to the nearest wanted one, or none if it is too far."""
        ways, barren, came_from, queue = self.ways, self.barren, {source: source}, [source]
        for node in islice(queue, patience):
            for target in ways[node]:
                if target in wanted:
                    path = [target]
                    while node != source:
                        path.append(node)
                        node = came_from[node]
                    return path[::-1]
                if target not in came_from and target not in barren:
                    came_from[target] = node
                    queue.append(target)
        barren.update(queue[:patience])
        return []

    def rows(self, certain_count: int) -> Rows:
        """Return all outcomes. A pair in which chance cannot matter gets `certain_count`."""
        first, rewards = np.array(self.first), np.array(self.rewards)
        certain = first != NOWHERE
        certain[list(self.tallies)] = False
        sampled = [
            (pair, outcome, count, tally.rewards[outcome] / count)
            if (count := tally.counts.get(outcome))
            else (pair, outcome, 1, self.rewards[pair])
            for pair, tally in self.tallies.items()
            for outcome in tally.rolls
        ]
        table = np.array(sampled).reshape(-1, 4).T
        pairs = np.append(np.flatnonzero(certain), table[0].astype(np.int64))
        outcomes = np.append(first[certain], table[1].astype(np.int32))
        return Rows(
            node=pairs // self.n_moves,
            move=pairs % self.n_moves,
            target=outcomes >> 1,
            ended=outcomes & 1 == 1,
            count=np.append(np.full(certain.sum(), certain_count), table[2].astype(np.int64)),
            reward=np.append(rewards[certain], table[3]),
            first=first[pairs] == outcomes,
        )
