"""A Neo4j server of a benchmark's own."""

import os
import socket
import tempfile
from contextlib import contextmanager

import toolscape


@contextmanager
def neo4j_server():
    """Give its URI. Commands started meanwhile find its password by themselves."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOOLSCAPE_NEO4J_HOME"] = home
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            ports = first.getsockname()[1], second.getsockname()[1]
        server = toolscape.LocalServer()
        try:
            yield server.start(*ports).bolt
        finally:
            server.stop()
