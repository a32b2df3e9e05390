"""Every feature through the command line, Python and Cypher, on both stores and two sizes.

Each time stands beside its floor: the bare database calls and the computation in memory that the
same work needs and, for a command, starting Python and loading the libraries.

    bench_interfaces.py [embedded] [neo4j] [first-run] [SEED]
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import toolscape
from bare import BareLadybug, BareNeo4j
from features import CURVE, EPISODES, FEATURES, HORIZON, WITHOUT_A_ROOM, computing_floors, room
from servers import neo4j_server
from timing import best_of
from toolscape.agents.playing import open_tasks, play
from toolscape.api.choosing import Chooser, load_policy
from toolscape.api.querying import bind
from toolscape.cli import main as cli
from toolscape.cypher import library
from toolscape.kg.ladybug import landscapes
from toolscape.kg.ladybug.connection import connect
from toolscape.kg.ladybug.dialect import UserQuery
from toolscape.kg.ladybug.folder import FILE, StoreFolder
from toolscape.kg.memory import tables as memory_tables
from toolscape.kg.memory.long_term import Memory
from toolscape.kg.memory.packing import pack
from toolscape.kg.store import Store
from toolscape.stored.opening import open_world

SIDES = (7, 12)
MOST = 2
SERVER_COMMANDS = ("status", "stop", "start")
FIRST_USE = {
    "numba": "numba.njit(cache=True)(lambda: 1)()",
    "pyarrow.compute": "pyarrow.array([])",
    "vl_convert": f"vl_convert.vegalite_to_svg({CURVE})",
}
"""Much of these loads only then."""
COLUMNS = ("feature", "interface", "store", "states", "seconds", "floor", "ratio")


def command(words, **environment):
    line = [sys.executable, "-m", "toolscape", *words]
    subprocess.run(line, check=True, capture_output=True, env=os.environ | environment)


def words_of(feature, world, store):
    words = feature.command.replace("WORLD", str(world)).replace("NAME", world.stem).split()
    return words if feature.name == "gnn train" else [*words, "--store", store]


@cache
def start_up(libraries):
    """Time a Python that only loads these libraries."""
    names = libraries.split()
    script = Path(f"start_{len(list(Path().glob('start_*')))}.py")
    script.write_text("\n".join(f"import {name}\n{FIRST_USE.get(name, '')}" for name in names))
    return best_of(3, lambda: subprocess.run([sys.executable, "-Wignore", script], check=True))[0]


def database_floors(bare, states, transitions):
    start = int(states.filter(states["start"])["id"][0].as_py())
    copy = BareLadybug(tempfile.mkdtemp(dir=".") + "/bare")
    works = {
        "load": (1, lambda: bare.load(states, transitions)),
        "copy": (1, lambda: copy.load(states, transitions)),
        "ask": (3, lambda: bare.ask("RETURN 1")),
        "read": (2, bare.read),
        "around": (3, lambda: bare.around(start, HORIZON)),
        "write1": (1, lambda: bare.write(len(states), 1)),
        "write4": (1, lambda: bare.write(len(states), 4)),
        "touch": (2, bare.touch),
        "delete": (1, bare.delete),
    }
    return {name: best_of(runs, work)[0] for name, (runs, work) in works.items()}


def agent_floors(world, store):
    """Time the network alone on a ready neighbourhood, and the bulk statements for episodes."""
    with open_world(world, store=store) as opened:
        scene = Chooser(opened, "box").scene(0)
        episodes = list(play(open_tasks(world, ["box"]), EPISODES))
        stored = Memory(opened.store).add(opened.name, episodes)
        nodes, links = memory_tables.subgraph(stored, [pack(episode) for episode in episodes])

        def write():
            with opened.store.backend.change(opened.name) as change:
                change.add_subgraph(nodes, links)

        floors = {"episodes": best_of(1, write)[0]}
    return floors | {"network": best_of(5, lambda: load_policy(None).judge(scene))[0]}


def named_queries(world, store, bare):
    """Yield each query's seconds through `query`, and those of its text on a bare connection."""
    given = {"world": world.stem, "tool": "picker", "object": "box", "horizon": HORIZON}
    given |= {"state": "start", "episode": f"{world.stem}/1"}
    for name in library.names():
        with Store(store) as opened:
            named = library.load(name, opened.backend.dialect)
            params = {key: given.get(key, "") for key, v in named.parameters.items() if v is None}
            params |= {
                key: given[key] for key in ("world", "tool", "horizon") if key in named.parameters
            }
            text, values = bind(opened, named, dict(params))
            if opened.backend.dialect == "embedded":
                statement = UserQuery(text, values)
                text, values = statement.for_ladybug({}), statement.parameters
        ours, _ = best_of(3, lambda n=name, p=params: toolscape.query(n, params=p, store=store))
        yield name, ours, best_of(3, lambda t=text, v=values: bare.ask(t, v))[0]


def with_landscape_columns(store):
    """Return a bare copy of an embedded store, with the landscapes that it keeps in files."""
    copy = shutil.copyfile(Path(store, FILE), f"{store}.lbug")
    with (
        contextlib.closing(StoreFolder(Path(store))) as folder,
        folder.reading() as version,
        connect(Path(copy), write=True) as draft,
    ):
        landscapes.move_to_columns(draft, landscapes.find(version.arrays, None))
        draft.execute("CHECKPOINT")
    return BareLadybug(copy)


def measure(kind, make_store, side, seed):
    """Yield a row for each feature and interface. Each interface has its own world and store."""
    worlds = {
        way: room(Path(f"{kind}-{way}-{side}.toml"), seed, side)
        for way in ("shell", "python", "floor")
    }
    stores = {way: make_store(world) for way, world in worlds.items()}
    floors, states, transitions = computing_floors(worlds["floor"])
    is_embedded = kind == "embedded"
    bare = BareLadybug(f"bare-{side}") if is_embedded else BareNeo4j(stores["floor"])
    floors |= database_floors(bare, states, transitions)
    floors |= agent_floors(worlds["floor"], stores["floor"])
    toolscape.delete(worlds["floor"], store=stores["floor"])
    world, store = worlds["python"], stores["python"]
    for feature in FEATURES:
        if feature.name == "delete":
            ours = with_landscape_columns(store) if is_embedded else bare
            for name, seconds, floor in named_queries(world, store, ours):
                yield name, "Cypher", kind, len(states), seconds, floor
        floor = sum(floors[part] for part in feature.needs.split())
        for way, *times in call_and_command(feature, worlds, stores, floor, bare.libraries):
            yield feature.name, way, kind, len(states), *times


def call_and_command(feature, worlds, stores, floor, driver):
    runs, words = 1 + feature.repeats, words_of(feature, worlds["shell"], stores["shell"])
    called, _ = best_of(runs, lambda: feature.call(worlds["python"], stores["python"]))
    yield "Python", called, floor
    tables = "pyarrow.compute " * bool(feature.libraries)
    start = start_up(f"click numpy pyarrow {driver} {tables}{feature.libraries}")
    yield "shell", best_of(runs, lambda: command(words))[0], (floor or called) + start


def without_a_room():
    places = {way: Path(f"store-{way}") for way in ("shell", "python")}
    for feature in WITHOUT_A_ROOM:
        feature.call(None, "warm-store")
        for way, *times in call_and_command(feature, places, places, 0, BareLadybug.libraries):
            yield feature.name, way, "embedded", None, *times


def server_commands():
    """The server must be running. Its own start and stop are nearly all of their time."""
    server = toolscape.LocalServer()
    called = {name: best_of(1, getattr(server, name))[0] for name in SERVER_COMMANDS}
    for name, seconds in called.items():
        yield f"neo4j {name}", "Python", "neo4j", None, seconds, 0
        floor = seconds + start_up("click psutil")
        seconds, _ = best_of(1, lambda name=name: command(["neo4j", name]))
        yield f"neo4j {name}", "shell", "neo4j", None, seconds, floor


def check_every_command_is_timed():
    timed = [f"{each.command} " for each in (*FEATURES, *WITHOUT_A_ROOM)] + ["neo4j "]
    for name, found in cli.main.commands.items():
        for words in [f"{name} {part} " for part in getattr(found, "commands", ())] or [f"{name} "]:
            assert any(each.startswith(words) for each in timed), f"{words}is not timed"


def first_runs(seed):
    """Yield what each command adds when its kernels are not yet compiled, in the order of use."""
    cold = {"NUMBA_CACHE_DIR": str(Path("kernels").absolute())}
    world = room(Path("first.toml"), seed, SIDES[0])
    for feature in FEATURES:
        words = words_of(feature, world, "first-store")
        seconds, _ = best_of(1, lambda words=words: command(words, **cold))
        yield feature.name, "first run", "embedded", None, seconds, 0


def main(parts, seed):
    found = []

    def keep(rows):
        for *about, seconds, floor in rows:
            found.append((*about, seconds, floor or None, seconds / floor if floor else None))
            print(*found[-1][:4], f"{seconds:.3g}", f"{floor:.3g}", sep="\t", file=sys.stderr)

    check_every_command_is_timed()
    seconds, _ = best_of(5, lambda: command(["--help"]))
    keep([("--help", "shell", None, None, seconds, start_up("click"))])
    warm_up(seed)
    if "embedded" in parts:
        for side in SIDES:
            keep(measure("embedded", lambda world: f"store-{world.stem}", side, seed))
        keep(without_a_room())
    if "neo4j" in parts:
        with neo4j_server() as uri:
            warm_up(seed, uri)
            for side in SIDES:
                keep(measure("neo4j", lambda _: uri, side, seed))
            keep(server_commands())
    if "first-run" in parts:
        keep(first_runs(seed))
    print(toolscape.Rows(COLUMNS, found).to_table())
    rated = sorted((row for row in found if row[-1]), key=lambda row: row[5] * MOST - row[4])
    over = [row for row in rated if row[-1] > MOST]
    print(f"\n{len(over)} of {len(rated)} take over {MOST}× their floor. By seconds lost:")
    print(toolscape.Rows(COLUMNS, over).to_table(20))


def warm_up(seed, store="warm-store"):
    """Use every feature once, so that kernels are loaded and the server has planned its queries."""
    world = room(Path(f"warm-{len(store)}.toml"), seed, SIDES[0] - 1)
    for feature in FEATURES:
        feature.call(world, store)


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:] if word.isdecimal()]
    chosen = {word for word in sys.argv[1:] if not word.isdecimal()}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(chosen or {"embedded", "neo4j", "first-run"}, *seeds or [0])
