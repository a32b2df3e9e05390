"""What lies around one state, up to a fixed size: cut from a graph, or read from a store.

A neighbourhood is made of whole rings of states, so no name, id or order decides what is in it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from toolscape.empowerment.arrays import Bools, Floats, Ints
from toolscape.empowerment.graph import StateGraph
from toolscape.kg import graph_tables, schema
from toolscape.kg.schema import StoredWorld

if TYPE_CHECKING:
    from toolscape.kg.store import Store

MOST_STATES = 1024
MOST_TRANSITIONS = 16_384
MOST_RINGS = 64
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
    measures: Floats
    """Shape (states, tools, measures). The body is the last tool."""
    pair_states: Ints
    pair_tools: Ints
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
    measures: Floats,
    centre: int,
    most_states: int = MOST_STATES,
    most_rings: int = MOST_RINGS,
) -> Neighbourhood:
    """Return the neighbourhood of a state. `measures` has a row for each of the graph's states."""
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
        measures=measures[states],
        pair_states=place[pairs // n_actions],
        pair_tools=graph.pair_tools.ravel()[pairs] % (len(graph.tools) + 1),
        outcome_pairs=np.repeat(np.arange(len(pairs)), ends - begins),
        targets=place[graph.targets[rows]],
        probabilities=graph.probabilities[rows],
    )


def read(
    store: Store,
    world: StoredWorld,
    state: int,
    objects: Sequence[str],
    properties: Sequence[Sequence[str]],
) -> Neighbourhood:
    """Return what `cut` would, in a few queries. `properties` name each tool's measures."""
    state_id = world.first_id + state
    ids, ring, radius = _ids_around(store, state_id)
    about = world.about | {
        "values": {name: world.about["values"][name] for name in objects},
        "optional": [],
        "resting": False,
    }
    columns = _measure_columns(properties) | {"terminal": schema.FLAG}
    columns |= {about["entities"][name]: schema.TEXT for name in objects}
    states = store.backend.read_states(world, columns, ids.tolist()).sort_by("id")
    inner = ids[ring < radius].tolist()
    wanted = graph_tables.transition_columns(about)
    if inner:
        transitions = store.backend.read_transitions(world, wanted, inner)
    else:
        kinds = {"source": schema.WHOLE, "target": schema.WHOLE} | wanted
        transitions = pa.table({k: pa.array([], graph_tables.ARROW_TYPES[kinds[k]]) for k in kinds})
    store.check_current(world)
    # Names take longer to read than all the rest, and nothing here may depend on them.
    states = states.append_column("name", states["id"]).append_column("start", states["terminal"])
    graph = graph_tables.to_graph(about, states, transitions)
    ids = states["id"].to_numpy()
    centre = int(np.searchsorted(ids, state_id))
    found = cut(graph, _measures(states, properties), centre, most_rings=radius)
    return replace(found, states=ids[found.states] - world.first_id)


def read_measures(store: Store, world: StoredWorld, properties: Sequence[Sequence[str]]) -> Floats:
    """Return the measures of all states, as `cut` takes them."""
    states = store.backend.read_states(world, _measure_columns(properties), None).sort_by("id")
    store.check_current(world)
    return _measures(states, properties)


def _measure_columns(properties: Sequence[Sequence[str]]) -> dict[str, str]:
    return {"id": schema.WHOLE} | {name: schema.REAL for names in properties for name in names}


def _measures(states: pa.Table, properties: Sequence[Sequence[str]]) -> Floats:
    found = [[states[name].fill_null(np.inf).to_numpy() for name in names] for names in properties]
    return np.array(found).transpose(2, 0, 1)


def _ids_around(store: Store, state_id: int) -> tuple[Ints, Ints, int]:
    """Return the ids in the whole rings that fit, the ring of each, and the last ring's number.

    Each search goes only as deep as the growth so far says that the limit lies.
    """
    depth = _FIRST_RINGS
    while True:
        ids, ring = _search(store, state_id, depth)
        if len(ids) > MOST_STATES:
            return ids[ring < ring.max()], ring[ring < ring.max()], int(ring.max()) - 1
        if ring.max() < depth or depth == MOST_RINGS:
            return ids, ring, depth
        before, last = np.bincount(ring)[-2:]
        ahead = np.cumsum(last * max(last / before, 1) ** np.arange(1, depth + 1))
        depth = min(depth + 1 + int((len(ids) + ahead <= MOST_STATES).sum()), MOST_RINGS)


def _search(store: Store, state_id: int, depth: int) -> tuple[Ints, Ints]:
    """Return the nearest states within `depth`, at most one more than fit, with their rings."""
    if store.backend.dialect == "embedded":
        path = f"(s:State {{id: $id}})-[p:TRANSITION* SHORTEST 1..{depth:d}]->(u:State)"
        ring = "length(p)"
    else:
        path = f"p = (s:ToolscapeState {{id: $id}})-[:TRANSITION*0..{depth:d}]->(u)"
        ring = "min(length(p))"
    rows = store.backend.read(
        f"MATCH {path} WITH u.id AS id, {ring} AS ring ORDER BY ring LIMIT {MOST_STATES + 1} "
        "RETURN collect(id) AS ids, collect(ring) AS rings",
        id=state_id,
    )
    found = dict(zip(rows[0]["ids"] or (), rows[0]["rings"] or (), strict=True)) if rows else {}
    found[state_id] = 0
    return np.array(list(found)), np.array(list(found.values()))
