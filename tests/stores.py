"""Comparing what stores hold."""

import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import time
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import toolscape
from paths import DATA, EXAMPLES
from toolscape import StateGraph
from toolscape.empowerment.results import Landscape
from toolscape.kg.store import Store

DOOR = EXAMPLES / "door.csv"
ROOM = 'map = """\n@....\n.o.p.\n.....\n"""\n'


def hall(path="hall.toml"):
    """Write a world of 1,320 states: more than a neighbourhood holds."""
    Path(path).write_text(ROOM.replace(".....", ".....\n....."))
    return Path(path)


def assert_same(graph, other):
    for field in fields(StateGraph):
        ours, theirs = getattr(graph, field.name), getattr(other, field.name)
        if isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, err_msg=field.name)
        elif field.name == "entities":
            assert {k: e.column() for k, e in ours.items()} == {
                k: e.column() for k, e in theirs.items()
            }
        elif field.name not in ("labels", "named_by", "meta"):
            assert ours == theirs, field.name
    assert graph.state_names.equals(other.state_names)


def count(store, pattern):
    return toolscape.query(f"MATCH {pattern} RETURN count(*) AS n", store=store)[0]["n"]


def everything(store, world):
    """All that the store says of a world, without the ids that differ between stores."""

    def rows(text):
        found = toolscape.query(text, world=world, store=store)
        return sorted(
            repr(
                [
                    sorted((k, v) for k, v in node.items() if k not in ("id", "first_id"))
                    for node in row.values()
                ]
            )
            for row in found
        )

    return [
        rows("MATCH (w:World {name: $world}) RETURN w"),
        rows("MATCH (s:State {world: $world})-[t:TRANSITION]->(u:State) RETURN s, t, u"),
        rows("MATCH (t:Tool {world: $world})-[r]->(o:Object) RETURN t, r, o"),
        rows("MATCH (r:Run {world: $world})-[:GUIDED_BY]->(t:Tool) RETURN r, t"),
        *(
            rows(f"MATCH (n:{label} {{world: $world}}) RETURN n")
            for label in ("Result", "Landscape")
        ),
    ]


def ring(name, n_states):
    """A world with long state names."""
    graph = StateGraph.from_arrays((np.arange(n_states)[:, None] + 1) % n_states)
    return replace(graph, labels=pa.array([f"{name}{state:0140d}" for state in range(n_states)]))


def line(n_states):
    """Every state also leads to the first."""
    successors = np.arange(1, n_states + 1)[:, None] * [0, 1] % n_states
    return StateGraph.from_arrays(successors)


def save_landscapes(store, values):
    landscapes = [Landscape("empowerment", None, "state", h, v, False) for h, v in values.items()]
    with Store(store) as opened:
        opened.save_results(opened.world("w"), [], landscapes)


def format_1(folder):
    """What release 0.1.0 wrote for: `DOOR`, analysed at horizon 2, with a run; the rings `a` and
    `b`; and a third ring, since deleted."""
    folder.mkdir()
    (folder / "graph.lbug").write_bytes(lzma.decompress((DATA / "format-1.lbug.xz").read_bytes()))
    return folder


def format_2(folder):
    """Unpack four stores that release 0.2.0 wrote.

    `whole` has `DOOR` with results, a run and two episodes; the rings `a` and `b`; a recorded and
    analysed `lake`; and a user's own tables and column. In the others, `delete a` was killed:
    `early` before the checkpoint overwrote the file, and `late` half-way through that.
    `overwritten` is `early` after 0.2.0 had written to it again.
    """
    with tarfile.open(DATA / "format-2.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def format_3(folder):
    """What release 0.3.0 wrote for: `door`, analysed at horizons 2 and 3, with a run and two
    episodes; `played`, which has only a run; and a user's own tables."""
    with tarfile.open(DATA / "format-3.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def run_without_write_access(script, *folders):
    for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
        path.chmod(0o555 if path.is_dir() else 0o444)
    # Permissions bind root only once it gives up overriding them.
    bound = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if bound and not shutil.which("setpriv"):
        pytest.skip("Root needs setpriv to test a read-only folder.")
    subprocess.run([*bound, sys.executable, "-c", script], check=True)


LOADER = """
import sys, numpy as np, toolscape
from toolscape.kg.neo4j import batches
batches._MOST_BYTES = batches._SURE_TO_FIT = 300_000  # so that a small world takes many
n = int(sys.argv[2])
graph = toolscape.StateGraph.from_arrays((np.arange(n)[:, None] + np.arange(4)) % n)
toolscape.build(graph, name="w", replace=True, store=sys.argv[1])
"""


def start_load(store, n_states):
    return subprocess.Popen(
        [sys.executable, "-c", LOADER, store, str(n_states)], stderr=subprocess.PIPE, text=True
    )


def wait_until_writing(store, loader):
    def size():
        if "://" in store:
            return count(store, "()-[:TRANSITION]->()")
        return sum(path.stat().st_size for path in Path(store).rglob("graph.lbug"))

    before, deadline = size(), time.monotonic() + 60
    while size() <= before:
        assert loader.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
