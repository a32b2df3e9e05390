"""The calls that make something to look at: `report`, `show` and `demo`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from toolscape.comparing import analyze
from toolscape.drawing import Painter, templates
from toolscape.empowerment.channel import check_horizon
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.paths import shortest_plan
from toolscape.files import FilePath, output_path, write_file
from toolscape.notebooks import PicturedRows, ReportPath
from toolscape.opening import WorldOptions, log, open_world
from toolscape.report_contents import Contents
from toolscape.rows import Rows
from toolscape.states import ChosenStates

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World


def report(
    world: World,
    out: FilePath,
    horizon: int | None = None,
    *,
    goal: str | Sequence[str] | None = None,
    policy: FilePath | None = None,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Path:
    """Analyse a world where needed, write one self-contained HTML file, and return its path.

    With a `goal`, it also maps the tool that the GNN `policy` picks for it from each cell.
    """
    if horizon is not None:
        check_horizon(horizon)
    path = output_path(out, ".html", ".htm")
    with open_world(world, **settings) as opened:
        contents = Contents(opened, horizon, estimate, goal, policy)
    page = templates().get_template("report.html").render(contents=contents)
    return ReportPath(write_file(path, page))


def show(
    world: World,
    state: str = "start",
    out: FilePath | None = None,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Return a shortest action sequence that reaches a state; with `out`, draw it as SVG.

    `probability` is the chance that the actions go as planned.
    """
    path = output_path(out, ".svg") if out else None
    with open_world(world, **settings) as opened:
        graph, (number,), _ = ChosenStates(opened, [state]).around(None)
    if path and "map" not in graph.meta:
        raise ToolscapeError("This world has no map to draw on.")
    picture = Painter(graph).state(number, standalone=True) if "map" in graph.meta else ""
    if path:
        write_file(path, picture)
    names, goal = graph.state_names, np.arange(graph.n_states) == number
    row = [names[number].as_py(), None, None, None]
    if found := shortest_plan(graph, graph.starts[:1], goal) or shortest_plan(
        graph, graph.starts, goal
    ):
        states, actions = found
        chance = 1.0
        for here, action, there in zip(states, actions, states[1:], strict=False):
            rows = slice(*graph.offsets[here * graph.n_actions + action :][:2])
            chance *= float(graph.probabilities[rows][graph.targets[rows] == there][0])
        row[1:] = names[states[0]].as_py(), [graph.actions[a] for a in actions], chance
    return PicturedRows(("state", "start", "actions", "probability"), [row], picture)


def demo(
    world: World = "broom-and-picker", horizon: int = 5, **settings: Unpack[WorldOptions]
) -> tuple[Rows, Path]:
    """Build, store and analyse a world, and report on it in the current folder."""
    rows = analyze(world, horizon, **settings)
    settings["replace"] = False
    log.info("Writing the report.")
    return rows, report(world, "toolscape-demo.html", horizon, **settings)
