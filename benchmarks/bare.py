"""Each database used with nothing around it: the least that a step's reading and writing can cost.

Every method opens its own connection, as a command must. Rows are made ready outside the timing.
"""

from contextlib import contextmanager

import ladybug
import neo4j
import numpy as np
import pyarrow as pa

from toolscape.kg.graph_tables import ARROW_TYPES
from toolscape.kg.server import local_password

TYPE_NAMES = {arrow: name for name, arrow in ARROW_TYPES.items()}
BATCH = 20_000


def properties(rows, keys=()):
    return [f"`{name}`" for name in rows.column_names if name not in keys]


def declared(rows, keys=()):
    kinds = {f.name: TYPE_NAMES.get(f.type, "STRING") for f in rows.schema if f.name not in keys}
    return ", ".join(f"`{name}` {kind}" for name, kind in kinds.items())


class BareLadybug:
    libraries = "ladybug"

    def __init__(self, path):
        self.path = path

    @contextmanager
    def connected(self, write=False):
        with (
            ladybug.Database(self.path, read_only=not write, max_db_size=1 << 36) as database,
            ladybug.Connection(database) as connection,
        ):
            yield connection

    def ask(self, text, parameters=None):
        with self.connected() as connection:
            connection.execute("CALL var_length_extend_max_depth = 200")
            return connection.execute(text, parameters or {}).get_all()

    def load(self, states, transitions):
        self.columns = properties(states), properties(transitions, ("source", "target"))
        with self.connected(write=True) as connection:
            connection.execute(f"CREATE NODE TABLE S({declared(states)}, PRIMARY KEY (id))")
            links = declared(transitions, ("source", "target"))
            connection.execute(f"CREATE REL TABLE T(FROM S TO S, {links})")
            connection.execute("COPY S FROM $rows", {"rows": states})
            connection.execute("COPY T FROM $rows", {"rows": transitions})

    def read(self):
        states = ", ".join(f"s.{name}" for name in self.columns[0])
        with self.connected() as connection:
            for query in (
                f"MATCH (s:S) RETURN {states}",
                "MATCH (s:S)-[t:T]->(u:S) RETURN s.id, u.id, t.action, coalesce(t.tool, '')",
            ):
                connection.query_as_arrow(query, 1 << 16).get_as_arrow()

    def around(self, state, steps):
        self.ask(
            f"MATCH (a:S {{id: {state}}})-[:T* SHORTEST 1..{steps - 1}]->(s:S)-[t:T]->(u:S) "
            "RETURN s.id, t.action, t.tool, u.*"
        )

    def write(self, n_states, n_columns):
        names = [f"v{n_columns}_{n_states}_{n}" for n in range(n_columns)]
        rows = {"picked": np.arange(n_states)} | dict.fromkeys(
            names, np.random.default_rng(0).random(n_states)
        )
        with self.connected(write=True) as connection:
            connection.execute("BEGIN TRANSACTION")
            for name in names:
                connection.execute(f"ALTER TABLE S ADD {name} DOUBLE")
            sets = ", ".join(f"s.{name} = {name}" for name in names)
            query = f"LOAD FROM $rows MATCH (s:S {{id: picked}}) SET {sets}"
            connection.execute(query, {"rows": pa.table(rows)})
            connection.execute("COMMIT")

    def touch(self):
        with self.connected(write=True) as connection:
            connection.execute("MATCH (s:S {id: 0}) SET s.name = 'touched'")

    def delete(self):
        with self.connected(write=True) as connection:
            connection.execute("DROP TABLE T")
            connection.execute("DROP TABLE S")


class BareNeo4j:
    libraries = "neo4j"

    def __init__(self, uri):
        self.uri = uri
        self.ask("CREATE CONSTRAINT IF NOT EXISTS FOR (s:Bare) REQUIRE s.id IS UNIQUE")

    @contextmanager
    def connected(self):
        auth = "neo4j", local_password(self.uri)
        with (
            neo4j.GraphDatabase.driver(
                self.uri, auth=auth, notifications_min_severity="OFF"
            ) as driver,
            driver.session(fetch_size=-1) as session,
        ):
            yield session

    def ask(self, text, parameters=None):
        with self.connected() as session:
            return session.run(text, parameters or {}).values()

    def batches(self, session, query, rows):
        for begin in range(0, len(rows), BATCH):
            batch = rows[begin : begin + BATCH]
            session.run(
                f"UNWIND range(0, {len(batch) - 1}) AS i {query}", batch.to_pydict()
            ).consume()

    def load(self, states, transitions):
        self.columns = properties(states)
        nodes = ", ".join(f"{name}: ${name}[i]" for name in self.columns)
        links = ", ".join(f"{n}: ${n}[i]" for n in properties(transitions, ("source", "target")))
        ends = "MATCH (s:Bare {id: $source[i]}), (u:Bare {id: $target[i]})"
        with self.connected() as session:
            self.batches(session, f"CREATE (:Bare {{{nodes}}})", states)
            self.batches(session, f"{ends} CREATE (s)-[:T {{{links}}}]->(u)", transitions)

    def read(self):
        self.ask(f"MATCH (s:Bare) RETURN {', '.join(f'collect(s.{n})' for n in self.columns)}")
        self.ask(
            "MATCH (s:Bare)-[t:T]->(u) "
            "RETURN collect(s.id), collect(u.id), collect(t.action), collect(coalesce(t.tool, ''))"
        )

    def around(self, state, steps):
        self.ask(
            f"MATCH (:Bare {{id: $id}})-[:T*0..{steps - 1}]->(s) WITH DISTINCT s "
            "MATCH (s)-[t:T]->(u) RETURN collect([s.id, t.action, t.tool, properties(u)])",
            {"id": state},
        )

    def write(self, n_states, n_columns):
        names = [f"v{n_columns}_{n}" for n in range(n_columns)]
        rows = {"id": np.arange(n_states)} | dict.fromkeys(
            names, np.random.default_rng(0).random(n_states)
        )
        sets = ", ".join(f"s.{name} = ${name}[i]" for name in names)
        with self.connected() as session:
            self.batches(session, f"MATCH (s:Bare {{id: $id[i]}}) SET {sets}", pa.table(rows))

    def touch(self):
        self.ask("MATCH (s:Bare {id: 0}) SET s.name = 'touched'")

    def delete(self):
        self.ask("MATCH (s:Bare) CALL (s) { DETACH DELETE s } IN TRANSACTIONS OF 5000 ROWS")
