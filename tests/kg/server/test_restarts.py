"""A server that is killed or stopped, and started again.

A start is slow, so these use the server that all tests share, and run after the others.
"""

import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import books
import toolscape
from stores import count, everything, line, save_landscapes, start_load, wait_until_writing
from toolscape import ToolscapeError
from toolscape.kg.server import local_password


def test_a_server_killed_in_a_load_loses_nothing(neo4j_server, neo4j_store):
    """The load goes on if the server is back before the driver gives up."""
    toolscape.build(line(5), name="w", store=neo4j_store)
    save_landscapes(neo4j_store, {1: np.ones(5)})
    before, status = everything(neo4j_store, "w"), neo4j_server.status()
    code = "from toolscape.kg.server import LocalServer; print(LocalServer().start().pid)"
    with start_load(neo4j_store, 1500) as loader:
        wait_until_writing(neo4j_store, loader)
        psutil.Process(status.pid).kill()
        starts = [
            subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in "ab"
        ]
        pids = [int(start.communicate()[0]) for start in starts]
        errors = loader.communicate()[1]
    # Both commands have ended, and one new server lives on, at the same ports.
    again = neo4j_server.status()
    assert pids == [again.pid] * 2 and again.pid != status.pid
    assert (again.bolt, again.browser) == (status.bolt, status.browser)
    assert "ToolscapeError" in errors or not loader.returncode
    if toolscape.worlds(store=neo4j_store)[0]["states"] == 5:
        assert loader.returncode and everything(neo4j_store, "w") == before
    else:
        assert count(neo4j_store, "(:State)-[:TRANSITION]->(:State)") == 6000
    toolscape.delete("w", store=neo4j_store)
    assert count(neo4j_store, "(n)") == 1


def test_a_new_password_and_then_a_world_larger_than_the_servers_cap(neo4j_server):
    server, store = neo4j_server, neo4j_server.status().bolt
    toolscape.query("CREATE (:Note)", write=True, store=store)
    status = server.stop()
    assert (status.running, status.pid, local_password(store)) == (False, None, None)
    status.password_file.unlink()
    with pytest.raises(ToolscapeError, match=r"password file .* is missing"):
        server.start()
    # The mend that the message gives.
    for part in ("databases", "transactions"):
        shutil.rmtree(server.home / "data" / part / "system")
    settings = "db.memory.transaction.max=5m\ndb.checkpoint=PERIODIC"
    (server.home / "settings.conf").write_text(settings)
    server.start()

    for _ in range(2):
        toolscape.build(line(5500), name="w", replace=True, store=store)
    save_landscapes(store, {1: np.ones(5500)})
    assert count(store, "(:State {bits_all_state_h1: 1.0})-[:TRANSITION]->(:State)") == 11_000
    with pytest.raises(ToolscapeError, match=r"db\.memory\.transaction\.max"):
        toolscape.query("MATCH (s:State) DETACH DELETE s", write=True, store=store)
    search = np.random.default_rng(0).bytes(6 << 20)
    books.save(store, search=search)
    assert books.load(store)[1] == search
    for world in ("w", "workshop"):
        toolscape.delete(world, store=store)
    assert (count(store, "(n)"), count(store, "(:Note)")) == (2, 1)
