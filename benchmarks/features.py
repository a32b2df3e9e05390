"""Each feature as a command and as a call, with what its libraries need for the same work."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import vl_convert

import toolscape
from timing import best_of
from toolscape.agents.dyna.config import DynaConfig
from toolscape.agents.envs.task import make_task
from toolscape.agents.on_graph.trainer import GraphTrainer
from toolscape.agents.playing import open_tasks, play
from toolscape.agents.rewards import make_reward
from toolscape.agents.training.trainer import RunConfig
from toolscape.empowerment.planning.goals import Goal
from toolscape.empowerment.planning.planner import Planner
from toolscape.empowerment.planning.plans import make_plan
from toolscape.empowerment.rules.knowledge import read_rules
from toolscape.empowerment.tools.chains import Chains, ChainStart
from toolscape.graph_builder.tables.export import transition_tables
from toolscape.kg import graph_tables

HORIZON, STEPS, EPISODES, TOOLS = 6, 100_000, 200, ("picker", "body")
KERNELS, TORCH = "numba", "numba torch_geometric.nn"
PAGE = f"{KERNELS} jinja2 pygraphviz"
CURVE = {
    "data": {"sequence": {"start": 0, "stop": 50}},
    "mark": "line",
    "encoding": {axis: {"field": "data", "type": "quantitative"} for axis in "xy"},
}
CHARTS = 3


class Feature(NamedTuple):
    name: str
    command: str
    """The words after `toolscape`, with WORLD for the world's file and NAME for its name."""
    call: Callable
    """Takes the world and the store."""
    needs: str
    """The parts of the floor, by name. With none, the call is the floor of the command."""
    libraries: str = ""
    repeats: bool = True
    """False if a second go would find its work done."""


def feature(name, command, function, needs, libraries="", repeats=True, **arguments):
    def call(world, store):
        return function(world, store=store, **arguments)

    return Feature(name, command, call, needs, libraries, repeats)


def similar(world, store):
    return toolscape.memory.similar(f"{world.stem}/1", store=store)


def copy(world, store):
    return toolscape.copy(world, f"copy-of-{world.stem}", store=store)


t, H = toolscape, f"--horizon {HORIZON}"
ONE = {"horizon": HORIZON, "objects": "box"}
FEATURES = [
    feature("build", "build WORLD", t.build, "enumerate load", KERNELS, False),
    feature(
        "measure one state",
        f"measure WORLD {H} --object box --state start",
        t.measure,
        "around",
        KERNELS,
        states="start",
        **ONE,
    ),
    feature(
        "measure all states",
        f"measure WORLD {H} --object box",
        t.measure,
        "read kernel write1 rows",
        KERNELS,
        False,
        **ONE,
    ),
    feature(
        "analyze",
        f"analyze WORLD {H}",
        t.analyze,
        "read kernels write4",
        KERNELS,
        False,
        horizon=HORIZON,
    ),
    feature("select", f"select WORLD {H}", t.select, "ask", horizon=HORIZON),
    feature("characterize", f"characterize WORLD {H}", t.characterize, "ask", horizon=HORIZON),
    feature("discover", "discover WORLD", t.discover, "ask"),
    feature(
        "query",
        "query best-tool --world WORLD",
        lambda world, store: t.query("best-tool", world=str(world), store=store),
        "ask",
    ),
    Feature(
        "query as text",
        "query best-tool --world WORLD --text",
        lambda world, store: t.query_text("best-tool", world=world, store=store),
        "ask",
    ),
    Feature("worlds", "worlds", lambda _, store: t.worlds(store=store), "ask"),
    feature(
        "copy", "copy WORLD --to copy-of-NAME", copy, "read copy", "scipy.sparse.csgraph", False
    ),
    feature(
        "show",
        "show WORLD --state start:north,west",
        t.show,
        "read",
        KERNELS,
        state="start:north,west",
    ),
    feature(
        "report",
        "report WORLD --out report.html",
        t.report,
        "read kernels",
        PAGE,
        out="report.html",
    ),
    feature("demo", f"demo WORLD {H}", t.demo, "read kernels", PAGE, horizon=HORIZON),
    feature("needs", "needs WORLD", t.needs, "read chains", KERNELS),
    feature("plan", "plan WORLD --goal box", t.plan, "read plan", KERNELS, goal="box"),
    feature("solve", "solve WORLD --goal box", t.solve, "read solve", KERNELS, goal="box"),
    feature(
        "select by planner",
        "select WORLD --by planner --goal box",
        t.select,
        "read planner",
        KERNELS,
        by="planner",
        goal="box",
    ),
    feature("explore a graph", "explore WORLD", t.explore, "read rules touch", KERNELS, False),
    feature(
        "curve",
        "curve WORLD --tool picker --horizon 2 --noise 0.2",
        t.curve,
        "",
        KERNELS,
        False,
        tool="picker",
        horizon=2,
        noise=0.2,
    ),
    feature(
        "export",
        "export WORLD --out graph.parquet",
        t.export,
        "read parquet",
        "pyarrow.parquet",
        out="graph.parquet",
    ),
    feature(
        "train",
        f"train WORLD --goal box --steps {STEPS}",
        t.train,
        "read learn touch",
        KERNELS,
        goal="box",
        steps=STEPS,
    ),
    feature("evaluate", "evaluate WORLD", t.evaluate, "read task", KERNELS),
    feature(
        "sweep",
        f"sweep WORLD --goal box --steps {STEPS} --reward progress --seeds 2 --workers 1",
        t.sweep,
        "read learn learn touch",
        KERNELS,
        False,
        goal="box",
        steps=STEPS,
        rewards="progress",
        seeds=2,
        workers=1,
    ),
    feature(
        "report with curves",
        "report WORLD --out report.html",
        t.report,
        "read kernels charts",
        f"{PAGE} vl_convert",
        out="report.html",
    ),
    feature(
        "export figures",
        "export WORLD --out paper --as pdf,tex",
        t.export,
        "",
        f"{PAGE} vl_convert",
        out="paper",
        formats=("pdf", "tex"),
    ),
    feature("gnn evaluate", "gnn evaluate WORLD", t.evaluate_policy, "", TORCH, False),
    feature(
        "select by GNN",
        "select WORLD --by gnn --goal box",
        t.select,
        "around network",
        TORCH,
        by="gnn",
        goal="box",
    ),
    feature(
        "memory record",
        f"memory record WORLD --episodes {EPISODES}",
        t.memory.record,
        "read play episodes",
        KERNELS,
        episodes=EPISODES,
    ),
    feature("memory list", "memory list WORLD", t.memory.list, "ask"),
    feature(
        "memory train",
        "memory train WORLD --updates 50",
        t.memory.train,
        "",
        TORCH,
        False,
        updates=50,
    ),
    feature("memory similar", "memory similar NAME/1", similar, "ask"),
    feature(
        "train with memory",
        "train WORLD --goal box --memory episodic --steps 640 --learner warm_up=20",
        t.train,
        "",
        KERNELS,
        False,
        goal="box",
        memory="episodic",
        steps=640,
        learner={"warm_up": 20},
    ),
    Feature(
        "memory recalled",
        "memory recalled NAME --trial 1",
        lambda world, store: t.memory.recalled(world.stem, trial=1, store=store),
        "ask",
    ),
    feature("delete", "delete WORLD", t.delete, "delete", "", False),
]
WITHOUT_A_ROOM = [
    Feature("explore Crafter", "explore crafter --steps 5000",
            lambda _, store: t.explore("crafter", steps=5000, store=store), "",
            f"{KERNELS} gymnasium crafter", False),
    Feature("gnn train", "gnn train --out own.safetensors --worlds 2 --workers 1",
            lambda *_: t.train_policy("own.safetensors", worlds=2, workers=1), "", TORCH, False),
    Feature("reproduce", "reproduce figure-4.2",
            lambda _, store: t.reproduce("figure-4.2", store=store), "", f"{PAGE} vl_convert",
            False),
]  # fmt: skip


def room(path, seed, side):
    """Write a room with a picker, a box and some walls, all placed at random."""
    rng = np.random.default_rng([seed, side])
    cells = np.full((side, side), ".")
    inner = rng.permutation([(y, x) for y in range(2, side - 1) for x in range(2, side - 1)])
    for (y, x), symbol in zip(inner, "@op" + "#" * (side // 4), strict=False):
        cells[y, x] = symbol
    path.write_text('map = """\n{}\n"""'.format("\n".join(map("".join, cells))))
    return path


def computing_floors(world):
    """Return the seconds of the work that needs no store, and the rows that a store would get."""
    enumerate_, graph = best_of(2, lambda: toolscape.build_graph(world))

    def kernels():
        for tool in TOOLS:
            toolscape.measure_empowerment(graph, HORIZON, ["box"], tool)
            toolscape.measure_latency(graph, ["box"], tool)

    def learn():
        config = RunConfig(make_reward("progress"), DynaConfig(), 0, STEPS)
        trainer = GraphTrainer(make_task(graph, ["box"]), config)
        trainer.train()
        trainer.conclude()

    table, tasks = pa.concat_tables(transition_tables(graph)), open_tasks(world, ["box"])
    states = graph_tables.state_rows(graph, "bare", 0)
    goal, start = Goal.on(graph, "box"), int(graph.starts[0])
    moved = graph.entities["box"].codes != graph.entities["box"].codes[start]
    works = {
        "chains": lambda: Chains(ChainStart(graph, start), ("box",)).tool_sets(),
        "plan": lambda: make_plan(graph, goal, start, graph.tools),
        "solve": lambda: toolscape.solve_graph(graph, goal="box"),
        "planner": lambda: Planner(graph).plans(moved),
        "rules": lambda: read_rules(graph),
        "charts": lambda: [vl_convert.vegalite_to_svg(CURVE) for _ in range(CHARTS)],
        "kernel": lambda: toolscape.measure_empowerment(graph, HORIZON, ["box"]),
        "kernels": kernels,
        "rows": states.select(["name", "component"]).to_pylist,
        "parquet": lambda: pyarrow.parquet.write_table(table, "bare.parquet"),
        "learn": learn,
        "task": lambda: make_task(graph, ["box"]).optimum,
        "play": lambda: list(play(tasks, EPISODES)),
    }
    floors = {name: best_of(2, work)[0] for name, work in works.items()}
    return floors | {"enumerate": enumerate_}, states, graph_tables.transition_rows(graph, 0)
