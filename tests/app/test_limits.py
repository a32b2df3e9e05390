"""Input past the stated limits, a cap on memory, and Ctrl-C."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

import toolscape
from paths import EXAMPLES
from stores import hall
from toolscape import LimitError, ToolscapeError
from toolscape.graph_builder.tables import cells

PROGRAM = [sys.executable, "-m", "toolscape"]


@pytest.mark.parametrize(
    ("name", "megabytes"), [("a.csv", 2001), ("a.parquet", 2001), ("a.toml", 21), ("a.des", 21)]
)
def test_a_file_past_its_limit_is_refused_unread(name, megabytes):
    with Path(name).open("wb") as file:
        file.truncate(megabytes * 10**6)
    for call in (toolscape.build, toolscape.build_graph):
        with pytest.raises(LimitError, match=f"the limit for a .* file is {megabytes - 1:,} MB"):
            call(name)


def test_a_folder_or_too_many_rows_are_refused(monkeypatch):
    Path("a.csv").mkdir()
    with pytest.raises(ToolscapeError, match="is not a file"):
        toolscape.build("a.csv")
    toolscape.export(EXAMPLES / "door.csv", "door.parquet")
    monkeypatch.setattr(cells, "MOST_ROWS", 6)
    with pytest.raises(LimitError, match="has 7 rows, but the limit is 6"):
        toolscape.build_graph("door.parquet")


def test_under_a_memory_cap_a_huge_world_is_refused_and_a_small_one_works():
    def capped(*words):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

        return subprocess.run([*PROGRAM, *words], preexec_fn=cap, capture_output=True, text=True)

    rows = ["@" + "." * 29, "." * 30, "..o..o..o".ljust(30, "."), *["." * 30] * 27]
    Path("huge.toml").write_text('map = """\n{}\n"""'.format("\n".join(rows)))
    refused = capped("build", "huge.toml")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("Error: The world has more than 5,000,000 states.")
    assert "key" in capped("select", str(EXAMPLES / "door.csv"), "--horizon", "2").stdout


def test_ctrl_c_stops_an_endless_query_and_loses_nothing(store):
    toolscape.build(hall(), store=store)
    endless = (
        "MATCH (a:State), (b:State), (c:State) WITH a, b, c WHERE a.id + b.id + c.id < a.component "
        "SET a.name = 'lost' RETURN count(*)"
    )
    script = f"""
import signal, sys, threading, toolscape
from toolscape.__main__ import run
toolscape.worlds(store={store!r})
threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
sys.argv[1:] = ["query", "--write", {endless!r}, "--store", {store!r}]
run()
"""
    stopped = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30)
    assert (stopped.returncode, stopped.stderr.strip()) == (1, b"Aborted!")
    assert toolscape.load_graph("hall", store=store).n_states == 1320
    assert toolscape.delete("hall", store=store), "The query must have let go of its locks."
