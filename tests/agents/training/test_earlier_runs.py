"""Agents that release 0.2.0 trained still play, and can be trained on."""

import json
import tarfile
from pathlib import Path

import pytest

import toolscape
from paths import DATA
from toolscape.kg.store import Store

pytest.importorskip("torch_geometric")
DOOR_KEY, RIDGE = "gym:MiniGrid-DoorKey-5x5-v0", "continuous/ridge"


@pytest.fixture(autouse=True)
def earlier_runs(own_folder, caplog):
    """Unpack a store with a run of `episodic` on 20 recorded episodes, and one of `baerle`."""
    caplog.set_level("INFO", "toolscape")
    with tarfile.open(DATA / "runs-0.2.0.tar.xz") as archive:
        archive.extractall(filter="data")
    with Store() as store:
        for world in DOOR_KEY, RIDGE:
            (run,) = store.runs(world)
            details = json.loads(run["details"])
            details["checkpoint"] = f"toolscape-runs/{Path(details['checkpoint']).name}"
            store.save_runs(world, [run | {"details": json.dumps(details)}])


def test_a_dqn_plays_as_well_as_it_did(caplog):
    (stored,) = toolscape.query("runs", world=DOOR_KEY)
    (played,) = toolscape.evaluate(DOOR_KEY, episodes=40)
    assert played["success_rate"] > stored["success_rate"] - 0.15 > 0.7
    assert "before scenes were split by layout" in caplog.text


def test_resuming_keeps_the_bonus_that_was_then_the_default(caplog):
    (row,) = toolscape.train(RIDGE, steps=1025, resume=True)
    assert row["reward"] == "baerle" and "Going on from 1,024 steps" in caplog.text
