"""MiniHack levels on the real engine, against the thesis and against live play."""

import os
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from paths import TESTS

pytest.importorskip("nle")

import toolscape
from toolscape.empowerment.channel import Channel
from toolscape.empowerment.errors import LimitError, ToolscapeError
from toolscape.empowerment.measures import measure_empowerment, measure_latency
from toolscape.empowerment.tools.persistence import persistence
from toolscape.empowerment.traversal.paths import shortest_plan
from toolscape.graph_builder.built_in import BUILT_IN
from toolscape.graph_builder.common.scope import Scope
from toolscape.graph_builder.minihack.env import MiniHackToolEnv
from toolscape.graph_builder.minihack.world import build_minihack
from walks import check_map, check_part_of, check_random_walks, digest, has, numbers, outcomes

LEVELS = ["axe-tree", "four-tools", "wand-door-boulder", "key-axe-door", "latency"]
AXE_TREE = BUILT_IN["minihack/axe-tree"].read_text()


@cache
def world(level):
    return build_minihack(BUILT_IN[f"minihack/{level}"], Scope(), dice="pinned")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def level_file(tmp_path):
    """A function that writes a level from its rows, with the agent at `@`, and further lines."""

    def write(rows, *lines):
        rows = ["-" * (len(rows[0]) + 2), *(f"|{row}|" for row in rows), "-" * (len(rows[0]) + 2)]
        x, y = next((row.index("@"), y) for y, row in enumerate(rows) if "@" in row)
        head = ["MAZE:\"mine\",' '", "INIT_MAP:solidfill,' '", "GEOMETRY:center,center", "MAP"]
        body = [row.replace("@", ".") for row in rows]
        tail = ["ENDMAP", f"BRANCH:({x},{y},{x},{y}),(0,0,0,0)", *lines]
        (tmp_path / "mine.des").write_text("\n".join(head + body + tail))
        return tmp_path / "mine.des"

    return write


def landscape(graph, values, **where):
    chosen = has(graph, prompt="none", **where)
    cells = np.array(graph.entity("agent").column())[chosen]
    return dict(zip(cells, values[chosen].tolist(), strict=True))


def walk(graph, env, n_steps):
    def step(action):
        _, _, ended, truncated, info = env.step(action)
        return info["state"], ended or truncated

    return check_random_walks(graph, lambda: env.reset()[1]["state"], step, n_steps)


def test_the_axe_gives_one_bit_on_exactly_the_four_cells_by_the_tree():
    graph = world("axe-tree")
    bits = measure_empowerment(graph, 3, ["tree"], "axe")
    cells = landscape(graph, bits, axe="held", tree="standing")
    assert len(cells) == 99
    assert {c: b for c, b in cells.items() if b} == {"3,2": 1, "2,3": 1, "4,3": 1, "3,4": 1}
    assert not measure_empowerment(graph, 30, ["tree"], "body").any()


def test_the_first_influence_from_the_axes_cell_is_at_eight_steps():
    graph = world("axe-tree")
    state = numbers(graph)["agent=6,6 axe=held tree=standing"]
    bits = [measure_empowerment(graph, h, ["tree"], "axe", states=[state])[0] for h in (7, 8)]
    assert bits == [0, 1]


@pytest.mark.parametrize(
    ("level", "horizon", "objects", "useful"),
    [
        ("four-tools", 3, ["tree"], ["axe"]),
        ("four-tools", 3, ["wall"], ["pick-axe"]),
        ("wand-door-boulder", 6, ["boulder"], ["wand"]),
        ("wand-door-boulder", 6, ["door"], ["wand", "axe"]),
        ("wand-door-boulder", 6, ["boulder", "door"], ["wand", "axe"]),
    ],
)
def test_the_zeros_and_choices_of_tables_6_2_and_6_3(level, horizon, objects, useful, store):
    graph = world(level)
    means = {t: measure_empowerment(graph, horizon, objects, t).mean() for t in graph.tools}
    assert len(means) == 4
    assert sorted(filter(means.get, means), key=means.get, reverse=True) == useful
    chosen = toolscape.select(graph, objects, horizon=horizon, store=store)
    assert chosen[0]["tool"] == useful[0]


def test_the_wand_peaks_at_two_bits_on_boulder_and_door():
    graph = world("wand-door-boulder")
    peaks = {
        tool: max(landscape(graph, bits, door="locked", boulder="0,0", **{tool: "held"}).values())
        for tool in ("wand", "axe")
        for bits in [measure_empowerment(graph, 6, ["boulder", "door"], tool)]
    }
    assert peaks == {"wand": 2, "axe": 1}


@pytest.mark.parametrize(("tool", "greatest"), [("wand", 12), ("pick-axe", 20)])
def test_the_greatest_latency_with_the_tool_in_hand(tool, greatest):
    graph = world("latency")
    steps = measure_latency(graph, ["boulder"], tool)
    assert max(landscape(graph, steps, boulder="0,0", **{tool: "held"}).values()) == greatest


def test_the_key_is_persistent_and_the_axe_is_not():
    graph = world("key-axe-door")
    kinds = {tool: persistence(Channel.of(graph, ["door"], tool)).kind for tool in graph.tools}
    assert kinds == {"key": "inevitable", "axe": "none"}


@pytest.mark.parametrize(("tool", "cell"), [("axe", "3,4"), ("key", "5,4")])
def test_either_tool_reaches_the_boulder_behind_the_door_in_seven_steps(tool, cell):
    graph = world("key-axe-door")
    steps = measure_latency(graph, ["boulder"], tool)
    cells = landscape(graph, steps, door="locked", boulder="4,1", **{tool: "held"})
    assert (cells[cell], cells["4,3"]) == (7, 5)


def test_a_prompt_belongs_to_the_tool_that_opened_it():
    graph = world("four-tools")
    key, choose = graph.tools.index("key"), graph.actions.index("key")
    expected = np.zeros(graph.pair_tools.shape, dtype=bool)
    expected[has(graph, prompt="key")] = True
    expected[has(graph, prompt="use", key="held"), choose] = True
    np.testing.assert_array_equal(graph.pair_tools == key, expected)
    names = graph.state_names.to_pylist()
    assert [names[state] for state in graph.resting] == [n.split(" prompt=")[0] for n in names]


@pytest.mark.parametrize("level", LEVELS)
def test_live_play_agrees_with_the_stored_graph(level, store):
    graph = toolscape.load_graph(world(level), store=store)
    assert graph.completeness == 1 and not graph.is_noisy and not graph.terminal.any()
    assert any("pinned" in note for note in graph.meta["notes"])
    check_map(graph)
    with MiniHackToolEnv(level, render_mode="rgb_array") as env:
        assert env.prompts.actions == graph.actions
        assert len(walk(graph, env, 20_000)) > 300
        check_env(env, skip_render_check=True)
        assert env.render().shape == (*(16 * np.array(np.shape(graph.meta["map"]["ground"]))), 3)


@pytest.mark.parametrize(("level", "total"), list(zip(LEVELS, [1, 1, 2, 1, -11], strict=True)))
def test_a_shortest_plan_does_the_task_in_the_live_game(level, total):
    graph = world(level)
    states, actions = shortest_plan(graph, graph.starts, has(graph, **graph.meta["task"]["values"]))
    with MiniHackToolEnv(level) as env:
        _, rewards, ends, _, infos = zip(*map(env.step, actions), strict=True)
    assert [info["state"] for info in infos] == graph.state_names.take(states[1:]).to_pylist()
    assert sum(rewards) == total
    assert ends == (False,) * (len(actions) - 1) + (True,)


def test_minihacks_own_environment_plays_the_same_game():
    with warnings.catch_warnings(action="ignore"):
        import minihack
    from nle import nethack

    graph = world("axe-tree")
    states, actions = shortest_plan(graph, graph.starts, has(graph, tree="destroyed"))
    keys = "".join("kjlhae"[action] for action in actions)
    env = minihack.MiniHack(
        des_file=AXE_TREE,
        character="cav-hum-neu-mal",
        actions=nethack.ACTIONS,
        allow_all_yn_questions=True,
        observation_keys=("chars", "blstats", "message", "inv_strs", "inv_letters"),
    )
    with env:
        env.seed(0, 0, False)
        seen = env.reset()[0]
        corner = seen["blstats"][:2] - 9
        for key, state in zip(keys, states[1:], strict=True):
            if key == "e":
                slot = [b"axe" in text.tobytes() for text in seen["inv_strs"]].index(True)
                key = chr(seen["inv_letters"][slot])
            seen = env.step(nethack.ACTIONS.index(ord(key)))[0]
            x, y = seen["blstats"][:2] - corner
            assert graph.state_names[state].as_py().startswith(f"agent={x},{y} ")
        assert b"cut down the tree" in seen["message"].tobytes()


def test_another_process_builds_the_same_graphs(level_file):
    path = level_file(["@.+."], "DOOR:closed,(3,1)")
    code = (
        "import sys, toolscape, walks\n"
        "for world in sys.argv[1:]: print(walks.digest(toolscape.build_graph(world)))"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, "minihack/key-axe-door", path],
        env={**os.environ, "PYTHONPATH": str(TESTS), "PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    here = [digest(world("key-axe-door")), digest(build_minihack(path, Scope(), dice="real"))]
    assert (run.stdout.split(), run.stderr) == (here, "")


def test_real_dice_show_the_wands_odds_falling_with_distance(level_file):
    path = level_file(
        ["." * 13 + "@."], 'OBJECT:"boulder",(1,1)', "OBJECT:('/',\"striking\"),(15,1),uncursed,99"
    )
    graph = build_minihack(path, Scope(), dice="real")
    for distance in range(1, 15):
        after = outcomes(graph, f"agent={distance},0 wand=held boulder=0,0 prompt=wand", "west")
        hits = after.get(f"agent={distance},0 wand=held boulder=destroyed", 0)
        # NetHack draws the range evenly from 6 to 13 cells.
        assert hits == pytest.approx(np.clip((14 - distance) / 8, 0, 1), abs=0.1)
        assert len(after) == 1 + (6 < distance < 14)
    pinned = build_minihack(path, Scope(), dice="pinned")
    place = np.array(list(map(numbers(pinned).get, graph.state_names.to_pylist())))
    np.testing.assert_array_equal(
        place[graph.targets[graph.intended]], pinned.successors[place].ravel()
    )
    with pytest.warns(UserWarning, match="estimates"):
        bits = landscape(
            graph, measure_empowerment(graph, 3, ["boulder"], "wand"), wand="held", boulder="0,0"
        )
    assert bits["2,0"] == 1 > bits["9,0"] > 0 == bits["14,0"]
    with MiniHackToolEnv(path) as env:
        env.reset(seed=0)
        assert any("destroyed" in name for name in walk(graph, env, 3000))


def test_a_door_can_resist_and_a_wand_of_opening_unlocks_it(level_file):
    path = level_file(["@..+."], "OBJECT:('/',\"opening\"),(2,1),uncursed,50", "DOOR:locked,(4,1)")
    graph = build_minihack(path, Scope(), dice="real")
    after = outcomes(graph, "agent=0,0 wand=held door=locked prompt=wand", "east")
    assert after == {"agent=0,0 wand=held door=closed": 1}
    after = outcomes(graph, "agent=2,0 wand=held door=closed", "east")
    assert 0.5 < after["agent=2,0 wand=held door=open"] < 0.95


def test_unseen_piled_and_repeated_things_get_their_names(level_file):
    things = ['"axe",(2,1),uncursed', '"lock pick",(5,1)', '"axe",(5,1),uncursed', '"apple",(1,2)']
    lines = [*(f"OBJECT:{thing}" for thing in things), "DOOR:closed,(4,1)"]
    path = level_file(["@.T+.", "..T|-"], *lines)
    graph = build_minihack(path, Scope(), dice="pinned")
    assert graph.tools == ("axe-1", "axe-2", "lock-pick")
    assert graph.objects == ("tree-2-0", "tree-2-1", "door")
    assert has(graph, axe_2="held", lock_pick="held", door="locked").any()
    assert any("apple at 0,1" in note for note in graph.meta["notes"])
    with MiniHackToolEnv(path, dice="pinned") as env:
        walk(graph, env, 10_000)


def test_tools_that_ask_other_questions_do_nothing(level_file):
    lines = [f'OBJECT:"{name}",(2,1),uncursed' for name in ("halberd", "sack", "oil lamp")]
    graph = build_minihack(level_file(["@.T"], *lines), Scope(), dice="real")
    assert graph.tools == ("halberd", "oil-lamp", "sack")
    assert graph.entity("tree").values == ("standing",) and not graph.is_noisy


def test_lava_ends_the_episode(level_file):
    graph = build_minihack(level_file(["@.L"]), Scope(), dice="real")
    assert outcomes(graph, "agent=1,0", "east") == {"agent=dead": 1}
    np.testing.assert_array_equal(graph.terminal, has(graph, agent="dead"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_level_reads_the_same_however_it_was_saved(encoding, tmp_path):
    path = tmp_path / "my levels" / "tree's; $room.des"
    path.parent.mkdir()
    text = "# é\n" + AXE_TREE.replace("mylevel", "forest").replace("MAP\n", "MAP \n").rstrip()
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    graph = build_minihack(path, Scope(), dice="pinned")
    assert graph.state_names == world("axe-tree").state_names


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('OBJECT:"axxe",(2,1)', 'line 10: NetHack\'s compiler says.*\n  OBJECT:"axxe"'),
        ("OBJECT (2,1)", "line 10: NetHack's compiler says: syntax error"),
        ('OBJECT:"axe",(9,1)', r"line 10: \(9,1\) is off the map"),
        ('OBJECT:"axe",(0,1)', "the axe at -1,0 is not on floor"),
        ("OBJECT:('/',\"striking\"),(2,1),cursed", "striking at 1,0 is cursed"),
        ('MONSTER:"jackal",(3,1)', "line 10: monsters are not modelled.*jackal at 2,0"),
        ('TRAP:"pit",(3,1)', "line 10: traps are not modelled.*pit at 2,0"),
        ("OBJECT:('/',\"create monster\"),(2,1)", r"after \[use, wand, \w+\].* appears"),
        ("BRANCH:(0,0,0,2),(0,0,0,0)", "line 10: the agent cannot start there"),
        ("MAZE:\"second\",' '", "describes 2 levels"),
    ],
)
def test_a_bad_level_is_refused_with_its_cause(level_file, line, message):
    with pytest.raises(ToolscapeError, match=message):
        build_minihack(level_file(["@.."], line), Scope(), dice="real")


@pytest.mark.parametrize(
    ("rows", "line", "message"),
    [
        (["@+."], "DOOR:locked,(2,1)", "only a kick may open the door at 1,0"),
        (["@.L."], "OBJECT:('=',\"levitation\"),(2,1)", "the ring at 1,0 may be a way over"),
        (["@.L."], "OBJECT:('!',\"levitation\"),(2,1)", "the potion at 1,0"),
        (["@.L."], 'OBJECT:"levitation boots",(2,1)', "the boots at 1,0"),
        (["@S."], "STAIR:(3,1),down", "the stairs at 2,0 may take"),
    ],
)
def test_a_graph_that_lacks_a_needed_action_says_so(level_file, rows, line, message):
    with pytest.raises(LimitError, match=message):
        build_minihack(level_file(rows, line), Scope())
    notes = build_minihack(level_file(rows, line), Scope(), dice="pinned").meta["notes"]
    assert message in notes[-1]


@pytest.mark.filterwarnings("ignore")
def test_such_a_level_is_searched_in_the_full_game(level_file, tmp_path):
    from minihack import MiniHackSkill

    path = level_file(["@+."], "DOOR:locked,(2,1)", "STAIR:(3,1),down")
    rows = toolscape.needs(path, steps=1500, store=tmp_path / "store")
    assert [(row["object"], row["tools"]) for row in rows] == [
        ("door", ["kick"]),
        ("episode", ["kick"]),
    ]
    plan = toolscape.plan(path, store=tmp_path / "store")
    env = MiniHackSkill(des_file=path.read_text().replace("mine", "mylevel") + "\n")
    env.seed(plan.seed, plan.seed, False)
    env.reset()
    assert [env.step(action) for action in plan.actions][-1][1:3] == (1, True)
    env.close()


def test_a_wand_that_moves_a_tool_is_reported_as_hidden_state(level_file):
    lines = "OBJECT:('/',\"teleportation\"),(1,1),uncursed,99", 'OBJECT:"axe",(3,1)'
    with pytest.raises(ToolscapeError, match=r"(?s)hides something that matters.*use, wand"):
        build_minihack(level_file(["@...", "...."], *lines), Scope(), dice="pinned")


def test_a_tool_under_the_start_is_held_from_the_start(level_file):
    graph = build_minihack(level_file(["@T"], 'OBJECT:"axe",(1,1)'), Scope(), dice="real")
    assert graph.state_names[graph.starts[0]].as_py() == "agent=0,0 axe=held tree=standing"
    assert has(graph, tree="destroyed").any()


def test_a_level_that_can_be_dug_anywhere_is_refused_quickly_but_measured_to_a_depth(level_file):
    path = level_file(["@......", *[".|.|.|."] * 12], 'OBJECT:"pick-axe",(2,1),100')
    with pytest.raises(LimitError, match="NON_DIGGABLE"):
        build_minihack(path, Scope(), dice="pinned")
    graph = build_minihack(path, Scope(around=("start:east",), depth=4), dice="pinned")
    assert set(graph.entity("wall").values) >= {"standing", "destroyed:1,1"}
    check_map(graph)
    name = "agent=1,0 pick-axe=held wall=destroyed:1,1"
    assert build_minihack(path, Scope(around=(name,), depth=1), dice="pinned").meta["around"] == [
        name
    ]


def test_exploring_to_a_depth_gives_that_part_of_the_whole_graph():
    names = ["agent=3,4 axe=held tree=standing prompt=axe", "agent=9,9 axe=6,6 tree=standing"]
    plan = "start:north,use,north,north,west,west,west,use,east"
    scope = Scope(around=(names[0], "start", plan, "tree=destroyed"), depth=4)
    part = build_minihack(BUILT_IN["minihack/axe-tree"], scope, dice="pinned")
    assert part.meta["around"][:3] == [*names, "agent=6,6 axe=held tree=standing prompt=use"]
    assert set(part.state_names.take(part.starts).to_pylist()) == set(part.meta["around"])
    check_part_of(part, world("axe-tree"), 4)


@pytest.mark.parametrize(
    ("scope", "dice", "message"),
    [
        (Scope(max_states=500), "pinned", "more than 500 states"),
        (Scope(around=("start:nroth",), depth=1), "pinned", "Did you mean 'north'"),
        (Scope(around=("agent=3,3 tree=standing",), depth=1), "pinned", "No state"),
        (Scope(), "loaded", "pinned, real"),
    ],
)
def test_bad_settings_are_refused(scope, dice, message):
    with pytest.raises(ToolscapeError, match=message):
        build_minihack(BUILT_IN["minihack/axe-tree"], scope, dice=dice)
