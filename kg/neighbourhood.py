"""What lies around one state, up to a fixed size: cut from a graph, or read from a store.

A neighbourhood is made of whole rings of states, so no name, id or order decides what is in it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolscape.cypher.library import MOST_STEPS
from toolscape.empowerment.common.arrays import Bools, Floats, Ints
from toolscape.empowerment.graph import StateGraph
from toolscape.kg import graph_tables, schema
from toolscape.kg.backend import Backend
from toolscape.kg.schema import StoredWorld

if TYPE_CHECKING:
    from toolscape.kg.store import Store

MOST_STATES = 1024
MOST_TRANSITIONS = 16_384
MOST_RINGS = 64
SURVEY = 16_384, MOST_STEPS
"""The most states and rings of a wider look, for where a neighbourhood does not show enough."""
_KEY = "bits_key"
"""A name that no entity's property can have."""
_FIRST_RINGS = 6


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """States are numbered from the centre, 0, outwards. Pairs that change nothing are left out."""

    states: Ints
    """Each state's number in the world."""
    on_rim: Bools
    """The states whose own pairs are out of view."""
    terminal: Bools
    codes: Mapping[str, Ints]
    pair_states: Ints
    pair_tools: Ints
    """The body is the last tool."""
    outcome_pairs: Ints
    targets: Ints
    probabilities: Floats


def rings(
    begins: Ints, ends: Ints, targets: Ints, centre: int, most: tuple[int, int, int]
) -> tuple[Ints, int]:
    """Return the nodes around `centre`, and how many of them come before the outermost ring.

    Node n leads to `targets[begins[n]:ends[n]]`. `most` limits the nodes, the edges and the rings.
    """
    seen = np.zeros(len(begins), dtype=bool)
    found, nodes, edges = [np.array([centre])], 1, 0
    while len(rim := found[-1]) and len(found) <= most[2]:
        seen[rim] = True
        edges += (ends[rim] - begins[rim]).sum()
        if edges > most[1]:
            break
        beyond = targets[spans(begins[rim], ends[rim])]
        beyond = np.unique(beyond[~seen[beyond]])
        if nodes + len(beyond) > most[0]:
            break
        found.append(beyond)
        nodes += len(beyond)
    return np.concatenate(found), nodes - len(found[-1])


def spans(begins: Ints, ends: Ints) -> Ints:
    """Return the numbers of all the ranges, one after another."""
    sizes = ends - begins
    return np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def cut(
    graph: StateGraph,
    centre: int,
    most_states: int = MOST_STATES,
    most_rings: int = MOST_RINGS,
) -> Neighbourhood:
    rows_of, n_actions = graph.offsets[:: graph.n_actions], graph.n_actions
    limits = most_states, MOST_TRANSITIONS * most_states // MOST_STATES, most_rings
    states, n_inner = rings(rows_of[:-1], rows_of[1:], graph.targets, centre, limits)
    place = np.empty(graph.n_states, dtype=np.int32)
    place[states] = np.arange(len(states))
    pairs = (states[:n_inner, None] * n_actions + np.arange(n_actions)).ravel()
    sizes = graph.offsets[pairs + 1] - graph.offsets[pairs]
    pairs = pairs[sizes > 0]
    idles = graph.targets[graph.offsets[pairs]] == pairs // n_actions
    pairs = pairs[~idles | (sizes[sizes > 0] > 1)]
    begins, ends = graph.offsets[pairs], graph.offsets[pairs + 1]
    rows = spans(begins, ends)
    return Neighbourhood(
        states=states,
        on_rim=np.arange(len(states)) >= n_inner,
        terminal=graph.terminal[states],
        codes={name: entity.codes[states] for name, entity in graph.entities.items()},
        pair_states=place[pairs // n_actions],
        pair_tools=graph.pair_tools.ravel()[pairs] % (len(graph.tools) + 1),
        outcome_pairs=np.repeat(np.arange(len(pairs)), ends - begins),
        targets=place[graph.targets[rows]],
        probabilities=graph.probabilities[rows],
    )


@dataclass(frozen=True, eq=False)
class Region:
    """The states within `radius` steps of one, which is the graph's start. The rim has no pairs."""

    graph: StateGraph
    states: Ints
    """Each state's number in the world."""
    radius: int

    @property
    def centre(self) -> int:
        return int(self.graph.starts[0])

    @cached_property
    def near(self) -> Neighbourhood:
        """What `cut` gives from the whole world, but with the region's numbers."""
        return cut(self.graph, self.centre, most_rings=min(MOST_RINGS, self.radius))

    @property
    def is_closed(self) -> bool:
        """Whether that has all that the centre leads to."""
        return not self.near.on_rim.any()


def read(
    store: Store,
    world: StoredWorld,
    state: int,
    objects: Sequence[str],
    limits: tuple[int, int] = (MOST_STATES, MOST_RINGS),
) -> Region:
    """Return the whole rings that fit in a number of states and of rings, in a few queries."""
    around = _Around(store.backend, world.first_id + state)
    about: dict[str, Any] = world.about | {
        "values": {name: world.about["values"][name] for name in objects},
        "optional": [],
        "resting": False,
    }
    columns = {"id": schema.WHOLE, "terminal": schema.FLAG}
    columns |= {about["entities"][name]: schema.TEXT for name in objects}
    radius = around.radius(*limits)
    states = around.rows(radius, "", "u", columns, {_KEY: "u"}).sort_by("id")
    transitions = around.rows(
        radius - 1,
        "-[t:TRANSITION]->(v:State)",
        "t",
        graph_tables.transition_columns(about),
        {"source": "u", "target": "v"},
    )
    store.check_current(world)
    for place, end in enumerate(("source", "target")):
        ids = states["id"].take(pc.index_in(transitions[end], states[_KEY]))
        transitions = transitions.set_column(place, end, ids)
    # Names take longer to read than all the rest, and nothing here may depend on them.
    states = states.append_column("name", states["id"]).append_column("start", states["terminal"])
    graph = graph_tables.to_graph(about, states, transitions)
    numbers = states["id"].to_numpy() - world.first_id
    return Region(replace(graph, starts=np.searchsorted(numbers, [state])), numbers, radius)


def read_measures(
    store: Store,
    world: StoredWorld,
    properties: Sequence[Sequence[str]],
    ids: list[int] | None = None,
) -> Floats:
    """Return the measures of all states, or of those with these ids, in order of id."""
    columns = {"id": schema.WHOLE} | {name: schema.REAL for names in properties for name in names}
    states = store.backend.read_states(world, columns, ids).sort_by("id")
    store.check_current(world)
    found = [[states[name].fill_null(np.inf).to_numpy() for name in names] for names in properties]
    return np.array(found).transpose(2, 0, 1)


class _Around:
    """Queries that search outwards from one state. Given a list of ids, Ladybug scans the world."""

    def __init__(self, backend: Backend, state_id: int) -> None:
        self._backend, self._is_embedded = backend, backend.dialect == "embedded"
        label = "State" if self._is_embedded else "ToolscapeState"
        # As a parameter, so that Neo4j does not plan each state's queries anew.
        self._centre, self._id = f"{label} {{id: $id}}", int(state_id)

    def radius(self, most_states: int, most_rings: int) -> int:
        """Return how many whole rings fit. A search goes only as deep as their growth suggests."""
        depth = _FIRST_RINGS
        while True:
            sizes = self._ring_sizes(depth)
            totals = np.cumsum(sizes)
            if totals[-1] > most_states or not sizes[-1] or depth == most_rings:
                return int((totals[1:] <= most_states).sum())
            with np.errstate(over="ignore"):
                ahead = sizes[-1] * max(sizes[-1] / sizes[-2], 1) ** np.arange(1, depth + 1)
                fitting = int((totals[-1] + np.cumsum(ahead) <= most_states).sum())
            depth = min(depth + 1 + fitting, most_rings)

    def rows(
        self,
        depth: int,
        onward: str,
        owner: str,
        columns: Mapping[str, str],
        keys: Mapping[str, str],
    ) -> pa.Table:
        """Return some nodes' keys and `owner`'s properties, for each state `u` within `depth`."""
        if self._is_embedded:
            matches = [f"MATCH (u:{self._centre})", self._search(depth)][: depth + 1]
        else:
            matches = [f"{self._search(depth)} WITH DISTINCT u MATCH (u)"][: depth + 1]
        key = "offset(id({}))" if self._is_embedded else "{}.id"
        wanted = {name: key.format(node) for name, node in keys.items()}
        wanted |= {name: f"{owner}.{schema.quoted(name)}" for name in columns}
        kinds = dict.fromkeys(keys, schema.WHOLE) | dict(columns)
        typed = pa.schema({name: graph_tables.ARROW_TYPES[kind] for name, kind in kinds.items()})
        found = [
            self._backend.gather(match + onward, wanted, id=self._id).cast(typed)
            for match in matches
        ]
        return pa.concat_tables(found or [typed.empty_table()])

    def _ring_sizes(self, depth: int) -> Ints:
        ring = "length(p) AS ring" if self._is_embedded else "u, min(length(p)) AS ring"
        sizes = np.zeros(depth + 1, dtype=np.int64)
        for row in self._backend.read(
            f"{self._search(depth)} WITH {ring} RETURN ring, count(*) AS n", id=self._id
        ):
            sizes[row["ring"]] = row["n"]
        sizes[0] = 1
        return sizes

    def _search(self, depth: int) -> str:
        """Ladybug's search leaves out the centre."""
        if self._is_embedded:
            return f"MATCH (:{self._centre})-[p:TRANSITION* SHORTEST 1..{depth:d}]->(u:State)"
        return f"MATCH p = (:{self._centre})-[:TRANSITION*0..{depth:d}]->(u)"
