"""The command line, as a user meets it."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from commands import rows, run
from paths import ROOT
from toolscape.cli.main import main


def test_the_readme_shows_what_the_demo_prints():
    _, *chains, _ = run("demo vault").stdout.split("\n\n")
    assert len(chains) == 2 and "\n\n".join(chains) in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "world",
    [
        "gym:Taxi-v3",
        "gym:Taxi-v3 --option is_rainy=true",
        "gym:FrozenLake-v1 --option map_name=8x8",
    ],
)
def test_gymnasium_worlds_go_through(world, tmp_path):
    (row,) = rows(f"analyze {world} --horizon 4")
    assert (row["tool"], row["horizon"]) == ("body", 4)
    assert row["empowerment"] > 0
    assert not row.get("estimate")
    assert "Using horizon 4" in run(f"report {world} --out report.html").stderr
    assert (tmp_path / "report.html").read_text().count('class="heat"') > 40


def test_options_are_typed_and_part_of_the_name():
    for value in ("false", "False", "true"):
        run(f"build gym:FrozenLake-v1 --option is_slippery={value}")
    assert [(row["world"], row["transitions"]) for row in rows("worlds")] == [
        ("gym:FrozenLake-v1,is_slippery=false", 64),
        ("gym:FrozenLake-v1,is_slippery=true", 148),
    ]
    assert rows("measure gym:FrozenLake-v1,is_slippery=false --horizon 1 --state 6") == [
        {"state": "6", "value": 2}
    ]
    assert rows("query", "RETURN $n + 1 AS n, $s AS s", "--param", "n=6", "--param", "s=007") == [
        {"n": 7, "s": "007"}
    ]
    assert rows("delete gym:FrozenLake-v1 --option is_slippery=true")[0]["transitions"] == 148


def test_ways_to_name_a_state():
    name = "agent=4,3 box=4,4"
    walk = rows("show push-box --out state.svg --state", name)[0]["actions"]
    assert len(walk) == 11
    assert Path("state.svg").read_text().startswith("<svg")
    for text in (name, "agent=4,3", "start:" + ",".join(walk)):
        assert rows("measure push-box --horizon 1 --object box --state", text) == [
            {"state": name, "value": 1}
        ]
    assert len(rows("measure push-box --horizon 1 --where box=4,4")) == 99


@pytest.mark.parametrize("how", ["--local", "--max-states 20000"])
@pytest.mark.parametrize("what", ["--horizon 5", "--measure latency"])
def test_a_world_too_large_is_explored_around_the_state(how, what):
    line = f"measure picker-far {what} --object can --state agent=9,0 --state agent=2,8"
    line += " --state start:north,west"
    explored = rows(f"{line} {how}")
    assert rows("worlds") == []
    assert explored == rows(line)


def test_the_spread_over_layouts():
    line = "analyze gym:MiniGrid-DoorKey-5x5-v0 --horizon 3"
    key = rows(f"{line} --seeds 3")[0]
    bits = [rows(f"{line} --seed {seed}")[0]["empowerment"] for seed in range(3)]
    assert (key["tool"], key["layouts"], key["least"], key["most"]) == (
        "key",
        3,
        min(bits),
        max(bits),
    )
    assert key["empowerment"] == pytest.approx(sum(bits) / 3)


def test_an_estimate_is_offered_and_marked():
    line = "measure gym:FrozenLake-v1 --option map_name=8x8 --horizon 30 --state start"
    refused = CliRunner().invoke(main, line.split())
    assert (refused.exit_code, "--estimate" in refused.stderr) == (2, True)
    (row,) = rows(f"{line} --estimate")
    assert row["estimate"]
    assert row["lower"] <= row["value"] <= row["upper"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze push-box --horizon 0", "at least 1"),
        ("measure push-box", "--horizon"),
        ("measure broom-near --horizon 1 --tool brom", "Did you mean 'broom'"),
        ("select broom-near --object cna", "Did you mean 'can'"),
        ("analyze push-box --horizon 1 --where box=44", "Did you mean '4,4'"),
        ("build push-box --max-states 100", "--max-states"),
        ("build pushbox", "Did you mean 'push-box'"),
        ("build absent.csv", "No such file"),
        ("report push-box --out world.toml", "must end in .html"),
        ("curve broom-near --tool picker --horizon 1", "no tool named 'picker'"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_stores_nothing(line, message):
    result = CliRunner().invoke(main, line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert rows("worlds") == []


def test_help_is_light_and_works_beside_a_users_modules(tmp_path):
    for name in ("agents", "kg", "empowerment", "app"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('the user has one too')")
    script = """
import sys, toolscape
from toolscape.cli.main import main
for command in ([], *([name] for name in main.commands)):
    main([*command, "--help"], standalone_mode=False)
assert not {"torch", "numba", "numpy", "gymnasium"} & set(sys.modules)
import gymnasium
gymnasium.make("toolscape/push-box-v0").reset()
assert toolscape.analyze("klyubin-maze", 1)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_stored_answers_load_no_kernels():
    commands = [f"{name} picker-near --horizon 3" for name in ("analyze", "select", "characterize")]
    for command in commands:
        run(command)
    script = f"""
import sys
from toolscape.cli.main import main
for command in {commands}:
    main(command.split(), standalone_mode=False)
assert not {{"numba", "scipy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_minihack_suggests_the_three_actions_that_a_tool_takes(tmp_path):
    assert rows("discover minihack/axe-tree") == [
        {"tool": "axe", "object": "tree", "horizon": 3, "basis": "declared"}
    ]
    assert "Using horizon 3" in run("analyze minihack/axe-tree").stderr
    run("report minihack/axe-tree --horizon 3 --out report.html")
    page = (tmp_path / "report.html").read_text()
    assert "data:image/png" in page
    assert page.count("<title>1 bits: ") == 4
