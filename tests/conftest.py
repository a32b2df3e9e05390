import gc
import os
import socket

import pytest

import toolscape
from toolscape.empowerment.errors import ToolscapeError
from toolscape.kg.server import LocalServer

# Two workers share two cores, so torch's threads would only spin, and Java's slower compiler would
# finish too late to pay. Without that one, the room for compiled code would shrink to 48 MB.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault(
    "JDK_JAVA_OPTIONS",
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m "
    # The jars' checksums are checked, and checking their bytecode too slows each start.
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)
# Else each of the many subprocesses would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_finish():
    """Spare the collector the libraries' millions of objects, which live to the end."""
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_unconfigure():
    gc.unfreeze()  # Else libraries report their objects as leaked.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests on Neo4j in one worker, so that one server serves them all."""
    items.sort(key=lambda item: item.path.name == "test_restarts.py")  # they leave it cold
    for item in items:
        if "neo4j_server" in item.fixturenames or "neo4j" in item.name:
            item.add_marker(pytest.mark.xdist_group("neo4j"))


def pytest_sessionfinish(session):
    """In CI everything is installed, so a skip means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nFAILED: tests were skipped although CI is set.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def java():
    from toolscape.kg.server.install import find_java

    try:
        return find_java()
    except ToolscapeError:
        pytest.skip("The tests on Neo4j need Java 17 or later, and none was found.")


@pytest.fixture(scope="session")
def free_ports():
    """A function that returns two loopback ports that nothing listens on."""

    def pick():
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            return first.getsockname()[1], second.getsockname()[1]

    return pick


@pytest.fixture(scope="session")
def neo4j_server(java, free_ports, tmp_path_factory):
    """A real, running server. Commands and subprocesses find its password by themselves."""
    server = LocalServer(tmp_path_factory.mktemp("neo4j") / "a home with spaces")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLSCAPE_NEO4J_HOME", str(server.home))
        patch.delenv("NEO4J_USERNAME", raising=False)
        patch.delenv("NEO4J_PASSWORD", raising=False)
        try:
            server.start(*free_ports())
            yield server
        finally:
            server.stop()


@pytest.fixture
def neo4j_store(neo4j_server):
    """The URI of a Neo4j database that holds no worlds."""
    uri = neo4j_server.status().bolt
    yield uri
    emptying = "MATCH (n) WHERE NOT n:ToolscapeStore CALL (n) { DETACH DELETE n } IN TRANSACTIONS"
    toolscape.query(emptying, write=True, store=uri)


@pytest.fixture(params=["embedded", "neo4j"])
def store(request, tmp_path):
    """An empty store, on each back end in turn."""
    if request.param == "neo4j":
        return request.getfixturevalue("neo4j_store")
    return str(tmp_path / "store")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Keep the default store and any reports out of the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOOLSCAPE_STORE", raising=False)
