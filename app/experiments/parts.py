"""The kinds of figure and table in the thesis, and how each is made again."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from toolscape.agents.training.runs import Group, best_of_each, grouped
from toolscape.api.comparing import analyze
from toolscape.api.managing import load_graph
from toolscape.empowerment.measures import empowerment_bounds, measure_latency
from toolscape.empowerment.traversal.paths import distances
from toolscape.experiments.job import Job
from toolscape.output.rows import Rows
from toolscape.reports.figures import charts
from toolscape.reports.figures.colours import ColourScale
from toolscape.reports.figures.drawing import Painter
from toolscape.reports.figures.labels import short
from toolscape.reports.figures.runs import draw_visits, replay
from toolscape.reports.figures.slices import Slicer

SIZES = {"quick": {"seeds": 2, "steps": 200_000}, "full": {"seeds": 10, "steps": 1_000_000}}


class Made(NamedTuple):
    figure: Markup | None
    data: Rows
    summary: str


def _sheet(
    painter: Painter, panels: Sequence[tuple[str, Markup]], scale: ColourScale | None = None
) -> Markup:
    return painter.standalone(painter.sheet(panels, scale))


@dataclass(frozen=True)
class LayoutPart:
    world: str

    def make(self, job: Job) -> Made:
        graph = load_graph(self.world, store=job.store)
        start = int(graph.starts[0])
        values = [(name, e.values[e.codes[start]]) for name, e in graph.entities.items()]
        painter = Painter(graph)
        figure = _sheet(painter, [("", painter.state(start))])
        return Made(figure, Rows(("entity", "value"), values), f"{graph.n_states:,} states")


@dataclass(frozen=True)
class LandscapesPart:
    """The agent on each cell. A horizon of None stands for latency."""

    world: str
    objects: tuple[str, ...]
    horizons: tuple[int | None, ...]
    tool: str | None = None
    held: bool = False
    after: Mapping[str, str] = field(default_factory=dict)
    """Entity values to start from, instead of the world's own start."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def make(self, job: Job) -> Made:
        graph = load_graph(self.world, store=job.store, options=self.options)
        steps = distances(graph, graph.starts)
        for name, value in self.after.items():
            entity = graph.entities[name]
            steps[entity.codes != entity.values.index(value)] = graph.n_states
        slicer, painter = Slicer(replace(graph, starts=np.array([steps.argmin()]))), Painter(graph)
        part = slicer.holding(self.tool) if self.tool and self.held else slicer.at_start
        assert part
        panels, rows = [], []
        for horizon in self.horizons:
            if horizon is None:
                values = measure_latency(graph, self.objects, self.tool, states=part.states)
                marks, unit = np.zeros(len(values), dtype=bool), "steps"
            else:
                found = empowerment_bounds(
                    graph, horizon, self.objects, self.tool, states=part.states, estimate=True
                )
                values, marks, unit = found.value, found.estimate, "bits"
            top = values.max(initial=0, where=np.isfinite(values))
            shares = np.clip(values / (top or 1), 0, 1)
            caption = f"h={horizon}: " * bool(horizon) + f"up to {'≈' * bool(marks.any())}{top:.3g}"
            picture = painter.landscape(part, values, shares if horizon else 1 - shares, unit)
            panels.append((f"{caption} {unit.removesuffix('s' * (f'{top:.3g}' == '1'))}", picture))
            rows += [
                (horizon, *cell, value if value < math.inf else None, mark)
                for cell, value, mark in zip(
                    part.cells, values.tolist(), marks.tolist(), strict=True
                )
            ]
        data = Rows(("horizon", "x", "y", "value", "estimate"), rows)
        ends = (1, 0) if None in self.horizons else (0, 1)
        figure = _sheet(painter, panels, ColourScale(*ends, "share of the map's greatest value"))
        return Made(figure, data, "; ".join(caption for caption, _ in panels))


@dataclass(frozen=True)
class MatrixPart:
    world: str
    horizon: int
    measure: str
    targets: tuple[str, ...]

    def make(self, job: Job) -> Made:
        found = [
            row
            for target in self.targets
            for row in analyze(self.world, self.horizon, objects=target, store=job.store)
        ]
        columns = ("tool", "object", self.measure, "estimate")
        data = Rows(columns, [[row.get(name, False) for name in columns] for row in found])
        cells = [
            f"{tool}-{target} {'≈' * estimate}{value if isinstance(value, str) else f'{value:.3g}'}"
            for tool, target, value, estimate in (row.values() for row in data)
            if value
        ]
        return Made(None, data, "; ".join(cells))


@dataclass(frozen=True)
class AgentSpec:
    """With several horizons or weights, an agent for each combination."""

    reward: str
    tool: str | None = None
    horizons: tuple[int | tuple[int, int], ...] = ()
    betas: tuple[float, ...] = ()


@dataclass(frozen=True)
class LearningPart:
    """`view` is `return`, `convergence`, `holding`, `grid`, `visits` or `replay`."""

    world: str
    algorithm: str
    agents: tuple[AgentSpec, ...]
    view: str = "return"
    against: str | None = None
    """A second world to train the same agents in."""

    def make(self, job: Job) -> Made:
        worlds = [self.world, *filter(None, [self.against])]
        named = [
            (f"{world.rpartition('-')[2]}: " * bool(self.against) + group.label, group)
            for world in worlds
            for agent in self.agents
            for group in self._train(world, agent, job)
        ]
        columns = ("seed", "converged_steps", "steps", "episodes", "success_rate")
        measures = ("converged_episodes", "mean_return", "optimum")
        rows = [
            (name, *(run[c] for c in columns), *(details[m] for m in measures))
            for name, group in named
            for run, details in zip(group.runs, group.details, strict=True)
        ]
        told = named
        if self.view == "grid":
            by_horizon: dict[int, list[Group]] = {}
            for _, group in named:
                by_horizon.setdefault(group.runs[0]["horizon"], []).append(group)
            told = [(g.label, g) for row in by_horizon.values() for g in best_of_each(row)]
        summary = "; ".join(
            f"{name}: {group.n_converged}/{len(group.runs)} converged"
            + f", median {short(group.episodes)} episodes, {short(group.steps)} steps"
            * (group.steps < math.inf)
            for name, group in told
        )
        return Made(self._draw(named, job), Rows(("agent", *columns, *measures), rows), summary)

    def _train(self, world: str, agent: AgentSpec, job: Job) -> list[Group]:
        size = SIZES[job.size]
        planned = job.plan(
            world,
            {},
            reward=agent.reward,
            tool=agent.tool,
            horizon=agent.horizons,
            beta=agent.betas,
            algorithm=self.algorithm,
            seed=range(size["seeds"]),
            steps=size["steps"],
        )
        return grouped(job.train(planned))

    def _draw(self, named: charts.Named, job: Job) -> Markup:
        if self.view == "return":
            return charts.draw_curves(named, "extrinsic", "return of the task")
        if self.view == "holding":
            return charts.draw_curves(named, "holding", "share of steps with the tool held")
        if self.view == "convergence":
            return charts.draw_convergence(named)
        if self.view == "grid":
            return charts.draw_grid([group for _, group in named])
        graph = load_graph(self.world, store=job.store)
        painter = Painter(graph)
        if self.view == "visits":
            return painter.standalone(draw_visits(graph, painter, named))
        return _sheet(painter, replay(graph, painter, named[0][1], most=40))


Part = LayoutPart | LandscapesPart | MatrixPart | LearningPart
