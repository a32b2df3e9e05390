"""The calls that make something to look at: `report`, `show` and `demo`."""

from __future__ import annotations

import os
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from toolscape.analysis import Analysis
from toolscape.comparing import analyze
from toolscape.drawing import Painter, templates
from toolscape.empowerment.channel import check_horizon
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.paths import shortest_plan
from toolscape.opening import WorldOptions, incompleteness, log, open_world
from toolscape.report_runs import runs_section
from toolscape.report_sections import Section
from toolscape.rows import Rows
from toolscape.slices import Slicer
from toolscape.states import ChosenStates

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World

MOST_CELLS = 10_000


def report(
    world: World,
    out: str | os.PathLike[str],
    horizon: int | None = None,
    *,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Path:
    """Analyse a world where needed, write one self-contained HTML file, and return its path."""
    if horizon is not None:
        check_horizon(horizon)
    path = _output(out, ".html", ".htm")
    with open_world(world, **settings) as opened:
        analysis, graph = Analysis(opened, estimate=estimate), opened.graph
        horizon = analysis.horizon(horizon, analysis.targets)
        notes = [*graph.meta.get("notes", ()), *filter(None, [incompleteness(opened.stored)])]
        canvas = None
        if "map" in graph.meta and sum(map(len, graph.meta["map"]["ground"])) > MOST_CELLS:
            notes.append(f"The map has more than {MOST_CELLS:,} cells, so it is not drawn.")
        elif "map" in graph.meta:
            canvas = Slicer(graph), Painter(graph)
        joint = [t for t in analysis.stored_targets(horizon) if t not in analysis.targets]
        sections = [Section(analysis, t, horizon, canvas) for t in analysis.targets + joint]
        analysis.save()
        results = [r for section in sections for found in section.results.values() for r in found]
        source = opened.stored.source
        page = (
            templates()
            .get_template("report.html")
            .render(
                world=opened.stored,
                # A report gets passed on, so it names the file but not the user's folders.
                origin=Path(source).name if Path(source).is_absolute() else source,
                graph=graph,
                start=int(graph.starts[0]) if len(graph.starts) else 0,
                horizon=horizon,
                tools=analysis.tools,
                targets=sections,
                notes=notes,
                runs=runs_section(opened, canvas),
                painter=canvas and canvas[1],
                estimates=[
                    r for r in results if r.estimate and r.measure not in ("pareto", "reliability")
                ],
                version=version("toolscape"),
            )
        )
    return _write(path, page)


def show(
    world: World,
    state: str = "start",
    out: str | os.PathLike[str] | None = None,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Return a shortest action sequence that reaches a state; with `out`, draw it as SVG.

    `probability` is the chance that the actions go as planned.
    """
    path = _output(out, ".svg") if out else None
    with open_world(world, **settings) as opened:
        graph, (number,), _ = ChosenStates(opened, [state]).around(None)
    if path and "map" not in graph.meta:
        raise ToolscapeError("This world has no map to draw on.")
    if path:
        _write(path, Painter(graph).state(number, standalone=True))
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
    return Rows(("state", "start", "actions", "probability"), [row])


def demo(
    world: World = "broom-and-picker", horizon: int = 5, **settings: Unpack[WorldOptions]
) -> tuple[Rows, Path]:
    """Build, store and analyse a world, and report on it in the current folder."""
    rows = analyze(world, horizon, **settings)
    settings["replace"] = False
    log.info("Writing the report.")
    return rows, report(world, "toolscape-demo.html", horizon, **settings)


def _output(out: str | os.PathLike[str], *suffixes: str) -> Path:
    """Check the path before any work. The suffix keeps a slip from overwriting a world's file."""
    path = Path(out).expanduser().absolute()
    if path.suffix.lower() not in suffixes:
        raise ToolscapeError(f"{out} must end in {suffixes[0]}.")
    return path


def _write(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.strip() + "\n", "utf-8")
    except OSError as error:
        raise ToolscapeError(f"Cannot write {path}: {error.strerror}.") from None
    return path
