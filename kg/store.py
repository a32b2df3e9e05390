"""The store: worlds and their results, on either back end."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.graph import BODY, StateGraph
from toolscape.empowerment.results import Landscape, Result
from toolscape.kg import graph_tables, schema
from toolscape.kg.backend import Backend, Change, Row
from toolscape.kg.relations import RELATION_OF, relation_properties
from toolscape.kg.schema import StoredWorld, node_key, quoted

DEFAULT_LOCATION = "toolscape-store"
Location = str | os.PathLike[str] | None


class Store:
    """Open a folder or a `bolt://` URI; by default `$TOOLSCAPE_STORE`, else `toolscape-store`."""

    def __init__(self, location: Location = None) -> None:
        where = os.fspath(location or os.environ.get("TOOLSCAPE_STORE") or DEFAULT_LOCATION)
        self.backend: Backend
        if "://" in where:
            from toolscape.kg.bolt import BoltBackend

            self.backend = BoltBackend(where)
        else:
            from toolscape.kg.embedded import EmbeddedBackend

            self.backend = EmbeddedBackend(Path(where).expanduser())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.close()

    def sizes(self) -> dict[str, tuple[int, int]]:
        """Return the number of states and of transitions of each world, in order of name."""
        rows = self.backend.read(
            f"MATCH (w:World{self.backend.ours}) "
            "RETURN w.name AS name, w.states AS states, w.transitions AS transitions ORDER BY name"
        )
        return {row["name"]: (row["states"], row["transitions"]) for row in rows}

    def world(self, name: str) -> StoredWorld | None:
        rows = self._nodes("World", "name", name)
        return StoredWorld(**rows[0]) if rows else None

    def save_world(
        self,
        graph: StateGraph,
        world: StoredWorld,
        *,
        may_replace: bool,
        results: Sequence[Result] = (),
        landscapes: Sequence[Landscape] = (),
    ) -> StoredWorld:
        """Store `graph` under `world`'s name and source, atomically, in place of any earlier one.

        Without `may_replace`, only a world from the same source is replaced.
        """
        with self.backend.change(world.name) as change:
            old = self.world(world.name)
            if old and not may_replace:
                if old.is_same_as(world) and not results:
                    return old  # another process has just built it
                old.check_replaceable_by(world)
            about = graph_tables.describe(graph)
            world = replace(
                world,
                states=graph.n_states,
                transitions=graph.n_transitions,
                first_id=change.new_first_id(),
                description=json.dumps(about, ensure_ascii=False),
            )
            records, columns = _landscape_records(world, landscapes, [])
            states = graph_tables.state_rows(graph, world.name, world.first_id)
            for name, column in columns.items():
                states = states.append_column(name, column)
            change.replace_states(old, states, graph_tables.transition_rows(graph, world.first_id))
            self._delete_nodes(change, world.name)
            change.create_nodes("World", [asdict(world) | {"key": node_key("World", world.name)}])
            change.create_nodes("Landscape", records)
            self._add_named(change, world, "Tool", [*graph.tools, BODY])
            self._add_named(change, world, "Object", graph.objects)
            self._add_results(change, world, results)
        return world

    def delete_world(self, name: str) -> None:
        with self.backend.change(name) as change:
            change.replace_states(self.world(name), None, None)
            self._delete_nodes(change, name)

    def load_graph(self, world: StoredWorld) -> StateGraph:
        return self._read_graph(world, None)

    def load_around(self, world: StoredWorld, ids: Sequence[int], steps: int) -> StateGraph:
        """Read only what `steps` actions reach from some states. The rim's pairs are left out."""
        return self._read_graph(world, sorted(self.backend.reachable(ids, steps - 1)))

    def find_states(self, world: StoredWorld, values: Mapping[str, Any]) -> list[Row]:
        """Return the id, name and entity properties of the states with these property values.

        A list stands for any of its members.
        """
        tests = [
            f"s.{quoted(name)} {'IN' if isinstance(value, list) else '='} $value{number}"
            for number, (name, value) in enumerate(values.items())
        ]
        wanted = ["id", "name", *world.about["entities"].values()]
        return self.backend.read(
            f"MATCH (s:State) WHERE s.world = $world AND {' AND '.join(tests)} "
            f"RETURN {', '.join(f's.{quoted(name)} AS {quoted(name)}' for name in wanted)}",
            world=world.name,
            **{f"value{number}": value for number, value in enumerate(values.values())},
        )

    def results(self, world: StoredWorld) -> list[Result]:
        rows = self._nodes("Result", "world", world.name)
        return [Result(**{f.name: row[f.name] for f in fields(Result)}) for row in rows]

    def landscape_records(self, world: StoredWorld) -> list[Row]:
        return self._nodes("Landscape", "world", world.name)

    def landscapes(self, world: StoredWorld) -> list[Landscape]:
        records = self.landscape_records(world)
        columns = {"id": schema.WHOLE} | {record["property"]: schema.REAL for record in records}
        table = self.backend.read_states(world, columns, None).sort_by("id")
        self._check_current(world)
        return [
            Landscape(
                record["measure"],
                record["tool"],
                record["object"],
                record["horizon"],
                table[record["property"]]
                .fill_null(np.inf if record["measure"] == "latency" else np.nan)
                .to_numpy(),
                record["estimate"],
            )
            for record in records
        ]

    def save_results(
        self, world: StoredWorld, results: Sequence[Result], landscapes: Sequence[Landscape] = ()
    ) -> None:
        """Record results with their typed relations, and landscapes as properties of the states."""
        with self.backend.change(world.name) as change:
            self._check_current(world)
            records, columns = _landscape_records(world, landscapes, self.landscape_records(world))
            if columns:
                ids = np.arange(world.first_id, world.first_id + world.states)
                change.set_state_values(pa.table({"id": ids, **columns}))
            self._replace_nodes(change, "Landscape", records)
            self._add_results(change, world, results)

    def _read_graph(self, world: StoredWorld, ids: list[int] | None) -> StateGraph:
        about = world.about
        columns = graph_tables.transition_columns(about)
        transitions = self.backend.read_transitions(world, columns, ids)
        if ids is not None:
            ids = np.union1d(ids, transitions["target"].to_numpy()).tolist()
        states = self.backend.read_states(world, graph_tables.state_columns(about), ids)
        self._check_current(world)
        self.backend.release()
        if ids is None and (len(states), len(transitions)) != (world.states, world.transitions):
            raise ToolscapeError(
                f"World {world.name!r} was stored with {world.states} states and "
                f"{world.transitions} transitions, but now has {len(states)} and "
                f"{len(transitions)}. Build it again with --replace."
            )
        return graph_tables.to_graph(about, states, transitions)

    def _check_current(self, world: StoredWorld) -> None:
        rows = self.backend.read(
            f"MATCH (w:World{self.backend.ours} {{key: $key}}) RETURN w.first_id AS first_id",
            key=node_key("World", world.name),
        )
        if rows != [{"first_id": world.first_id}]:
            raise ToolscapeError(
                f"World {world.name!r} is in use: another process has just replaced or deleted "
                "it. Run the command again."
            )

    def _nodes(self, label: str, field: str, value: str) -> list[Row]:
        wanted = ", ".join(f"n.{quoted(name)} AS {quoted(name)}" for name in schema.NODES[label])
        return self.backend.read(
            f"MATCH (n:{label}{self.backend.ours}) WHERE n.{field} = $value "
            f"RETURN {wanted} ORDER BY n.key",
            value=value,
        )

    def _delete_nodes(self, change: Change, world: str) -> None:
        for label in schema.NODES:
            field = "name" if label == "World" else "world"
            change.run(
                f"MATCH (n:{label}{self.backend.ours}) WHERE n.{field} = $world DETACH DELETE n",
                world=world,
            )

    def _replace_nodes(self, change: Change, label: str, rows: Sequence[Row]) -> None:
        if rows:
            change.run(
                f"MATCH (n:{label}{self.backend.ours}) WHERE n.key IN $keys DETACH DELETE n",
                keys=[row["key"] for row in rows],
            )
            change.create_nodes(label, rows)

    def _add_named(
        self, change: Change, world: StoredWorld, label: str, names: Iterable[str]
    ) -> None:
        """Add the Tool or Object nodes that the world does not have yet."""
        query = f"MATCH (n:{label}{self.backend.ours}) WHERE n.world = $world RETURN n.name AS name"
        present = {row["name"] for row in change.run(query, world=world.name)}
        properties = world.about["entities"]
        change.create_nodes(
            label,
            [
                {"key": node_key(label, world.name, name), "world": world.name, "name": name}
                | ({"property": properties.get(name)} if label == "Object" else {})
                for name in dict.fromkeys(names)
                if name not in present
            ],
        )

    def _add_results(self, change: Change, world: StoredWorld, results: Sequence[Result]) -> None:
        if not results:
            return
        keys = [node_key("Result", world.name, *result.identity) for result in results]
        rows = [
            asdict(r) | {"key": k, "world": world.name} for r, k in zip(results, keys, strict=True)
        ]
        self._add_named(change, world, "Tool", (result.tool for result in results))
        self._add_named(change, world, "Object", (result.object for result in results))
        self._replace_nodes(change, "Result", rows)
        ours = self.backend.ours
        for relation in {RELATION_OF[result.measure] for result in results}:
            change.run(
                f"MATCH (t:Tool{ours})-[r:{relation}]->(:Object) "
                "WHERE t.world = $world AND r.key IN $keys DELETE r",
                world=world.name,
                keys=keys,
            )
        for result, key in zip(results, keys, strict=True):
            if (properties := relation_properties(result)) is None:
                continue
            text, given = schema.property_map(properties | {"key": key})
            change.run(
                f"MATCH (t:Tool{ours} {{key: $tool}}), (o:Object{ours} {{key: $object}}) "
                f"CREATE (t)-[:{RELATION_OF[result.measure]} {text}]->(o)",
                tool=node_key("Tool", world.name, result.tool),
                object=node_key("Object", world.name, result.object),
                **given,
            )


def _landscape_records(
    world: StoredWorld, landscapes: Sequence[Landscape], stored: list[Row]
) -> tuple[list[Row], dict[str, pa.Array]]:
    """Return a Landscape node and a State column for each landscape that adds something."""
    known = {(r["measure"], r["tool"], r["object"], r["horizon"], r["estimate"]): r for r in stored}
    records, columns = [], {}
    taken = {record["property"] for record in stored}
    for landscape in landscapes:
        about = {name: value for name, value in vars(landscape).items() if name != "values"}
        identity = tuple(about.values())
        earlier = known.get(identity)
        if earlier and earlier["complete"]:
            continue
        name = earlier["property"] if earlier else schema.measure_property(*identity, taken)
        taken.add(name)
        columns[name] = pa.array(landscape.values, mask=~np.isfinite(landscape.values))
        known[identity] = about | {
            "key": node_key("Landscape", world.name, *identity),
            "world": world.name,
            "property": name,
            "complete": not np.isnan(landscape.values).any(),
        }
        records.append(known[identity])
    return records, columns
