"""Shortest ways through the evidence."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from toolscape.empowerment.common.arrays import Bools, Ints

FAR = 2**30


class Ways:
    """Breadth-first search over some rows, from the starts."""

    def __init__(
        self, n_states: int, starts: Ints, sources: Ints, targets: Ints, rows: Ints
    ) -> None:
        root = n_states
        ends = (
            np.append(sources[rows], np.full(len(starts), root)),
            np.append(targets[rows], starts),
        )
        links = csr_array((np.ones(len(ends[0]), bool), ends), shape=(root + 1, root + 1))
        order, self._before = breadth_first_order(links, root)
        self.order: Ints = order[1:]
        """The states that are reached, nearest first."""
        entering = rows[self._before[targets[rows]] == sources[rows]][::-1]
        self._entered_by = np.full(n_states, -1)
        self._entered_by[targets[entering]] = entering

    def depths(self) -> Ints:
        """Return each state's steps from a start, or `FAR`."""
        root = len(self._entered_by)
        above = np.where(self._before < 0, root, self._before)
        depths = (above != root).astype(np.int64)
        while (above != root).any():
            depths, above = depths + depths[above], above[above]
        return np.where(self._before < 0, FAR, depths)[:root]

    def nearest(self, is_goal: Bools) -> list[int] | None:
        """Return the rows of a shortest way to a goal state, or None if none is reached."""
        goals = self.order[is_goal[self.order]]
        if not len(goals):
            return None
        state, rows = goals[0], []
        while (row := int(self._entered_by[state])) >= 0:
            rows.append(row)
            state = self._before[state]
        return rows[::-1]
