"""The report's chapters on continuous worlds: landscapes, and agents trained with a bonus."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toolscape.agents.training.runs import Group, family_of, grouped
from toolscape.empowerment.common.intervals import half_width
from toolscape.empowerment.continuous.study import Estimates
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.results import NO_HORIZON
from toolscape.graph_builder.continuous.states import world_of
from toolscape.output.rows import Rows
from toolscape.reports.blocks import Block, Chapter, Figure, Table
from toolscape.reports.figures.charts import WHERE_DRAWN, mean_curve
from toolscape.reports.figures.plots import Series, draw_field, draw_lines
from toolscape.stored.opening import OpenWorld

_GRID, _RESAMPLES = 15, 10_000
_ORDER = ("none", "frontier", "baerle", "curiosity")


def chapters(opened: OpenWorld, horizon: int = NO_HORIZON) -> list[Chapter]:
    """`horizon` is that of a built-in world's landscapes; without one they are left out."""
    found = [_true_landscapes(opened, horizon)] if opened.is_continuous and horizon else []
    runs = [run for run in opened.store.runs(opened.name) if family_of(run) == "continuous"]
    learners: dict[str, list[Group]] = {}
    for group in in_order(grouped(runs)):
        alike = [group.settings[key] for key in ("world", "algorithm", "learner")]
        learners.setdefault(json.dumps(alike), []).append(group)
    for groups in learners.values():
        first = groups[0].runs[0]
        title = f"Training: {first['goal']}, with {first['algorithm'].upper()}"
        found.append(Chapter(title, list(_training(opened, groups))))
    return found


def in_order(groups: Sequence[Group]) -> list[Group]:
    order = [*_ORDER, *sorted(group.reward for group in groups)]
    return sorted(groups, key=lambda g: (order.index(g.reward), g.runs[0]["beta"] or 0))


def labels(groups: Sequence[Group]) -> list[str]:
    """Name each group by its reward, its weight, and whatever else sets it apart."""

    def facts(group: Group) -> dict[str, Any]:
        bonus = group.settings["bonus"]
        return {"h": bonus["horizon"], "sensor": bonus["sensor"], **(bonus["settings"] or {})}

    def label(group: Group) -> str:
        others = [facts(other) for other in groups if other.reward == group.reward]
        own = [f"{k}={v}" for k, v in facts(group).items() if any(o.get(k) != v for o in others)]
        beta = group.runs[0]["beta"]
        return " ".join([group.reward, *([] if beta is None else [f"β={beta:g}"]), *own])

    return [label(group) for group in groups]


def steps_taken(group: Group) -> Any:
    """Return each run's steps to success, or its whole budget if it never got there."""
    budgets = (json.loads(run["settings"])["budget"] for run in group.runs)
    pairs = zip(group.runs, budgets, strict=True)
    return np.array([run["converged_steps"] or min(run["steps"], most) for run, most in pairs])


def comparison(groups: Sequence[Group], names: Sequence[str]) -> Rows:
    """Return each group's steps to success and its speed-up over `none`, with 95% intervals."""
    rng = np.random.default_rng(0)
    steps = [steps_taken(group) for group in groups]
    means = [rng.choice(each, (_RESAMPLES, len(each))).mean(axis=1) for each in steps]
    plain = next((number for number, g in enumerate(groups) if g.reward == "none"), None)

    def interval(resampled: Any, *counted: Any) -> list[Any]:
        is_enough = min(map(len, counted)) > 1
        return np.percentile(resampled, [2.5, 97.5]).tolist() if is_enough else [None, None]

    def row(number: int, label: str) -> list[Any]:
        group, own = groups[number], steps[number]
        cells = [label, len(own), group.n_converged, round(own.mean())]
        cells += [end and round(end) for end in interval(means[number], own)]
        if plain in (None, number):
            return [*cells, None, None, None]
        ratios = interval(means[plain] / means[number], own, steps[plain])
        return [*cells, float(steps[plain].mean() / own.mean()), *ratios]

    columns = ("reward", "seeds", "solved", "steps", "steps_low", "steps_high")
    columns += ("speedup", "speedup_low", "speedup_high")  # type: ignore[assignment]
    return Rows(columns, (row(*each) for each in enumerate(names)))


COMPARISON_CAPTION = (
    "Mean steps until 90 of the last 100 episodes succeeded. A run that never got there counts as "
    "its budget, so a mean with such runs is a lower bound. The speed-up is over none. Intervals "
    "are 95%, by a bootstrap over seeds."
)


def learning_curves(
    groups: Sequence[Group], names: Sequence[str], measure: str, title: str
) -> Figure:
    drawn = []
    for name, group in zip(names, groups, strict=True):
        if curves := [curve for curve in group.curves if curve.get(measure)]:
            drawn.append(mean_curve(name, curves, measure, half_width))
    label, shown = ("success rate", (0, 1)) if measure == "success" else ("return of the task", ())
    return Figure(
        title,
        draw_lines(drawn, "environment steps", label, including=shown, band="95% interval"),
        f"Means of 100 episodes, in 95% intervals over the seeds. {WHERE_DRAWN}",
    )


def _training(opened: OpenWorld, groups: list[Group]) -> Iterator[Block]:
    learner = (f"{name}={value}" for name, value in groups[0].settings["learner"].items())
    yield f"Learner: {', '.join(learner)}."
    names = labels(groups)
    returns = [np.array([d["mean_return"] for d in group.details], float) for group in groups]
    rows = [
        (name, len(each), float(each.mean()), half_width(each) if len(each) > 1 else None)
        for name, each in zip(names, returns, strict=True)
    ]
    caption = "The task's return after training, without any bonus, and half its 95% interval."
    yield Table("Returns", Rows(("reward", "seeds", "mean_return", "margin"), rows), caption)
    if any(run["success_rate"] is not None for group in groups for run in group.runs):
        yield Table("Steps to success", comparison(groups, names), COMPARISON_CAPTION)
        yield learning_curves(groups, names, "success", "Learning curves: success")
    yield learning_curves(groups, names, "extrinsic", "Learning curves: return")
    learned = [g for g in groups if any("landscape" in details for details in g.details)]
    if learned:
        best = min(learned, key=lambda group: (steps_taken(group).mean(), -len(group.runs)))
        yield from _learned_landscapes(best, names[groups.index(best)], _axis_names(opened))


def _learned_landscapes(group: Group, name: str, axes: tuple[str, str]) -> Iterator[Figure]:
    run, details = next(
        pair for pair in zip(group.runs, group.details, strict=True) if "landscape" in pair[1]
    )
    field = details["landscape"]
    xs, ys = (*field["axes"], [0])[:2]
    rest = ", ".join(f"{value:.2g}" for value in field["rest"][:6]) + ", …" * bool(
        field["rest"][6:]
    )
    where = f"Estimates from the models that {name} had learned by the end of seed {run['seed']}."
    where += f" The other dimensions are at their medians: {rest}." * bool(rest)
    over = details.get("variance_over", "models")
    for key, title, caption in (
        ("mean", "Learned empowerment", where),
        ("deviation", "Its uncertainty", f"The standard deviation over the {over}."),
    ):
        span = 0, np.max(field[key]) or 1
        yield Figure(title, draw_field(xs, ys, field[key], axes, "bits", span=span), caption)
    fits = details["fits"]
    numbers = np.arange(1, len(fits["bits"]) + 1)
    lines = [Series("mean", numbers, fits["bits"])]
    lines.append(Series("deviation", numbers, np.sqrt(fits["variance"])))
    caption = "Over the states that SVGD was run on after each fit of the models."
    yield Figure("While it learned", draw_lines(lines, "fit", "bits"), caption)


def _axis_names(opened: OpenWorld) -> tuple[str, str]:
    source = opened.playable
    if source and source.make and source.is_continuous:
        agent = next(iter(source.make().world.entities))  # type: ignore[attr-defined]
        return f"{agent} x", f"{agent} y"
    return "observation 0", "observation 1"


def _true_landscapes(opened: OpenWorld, horizon: int) -> Chapter:
    world, axis = world_of(opened.stored.about["meta"]), np.linspace(-1, 1, _GRID)
    states = np.tile(world.start, (_GRID**2, 1))
    states[:, :2] = np.column_stack([grid.ravel() for grid in np.meshgrid(axis, axis)])
    found = Estimates(world, states, world.objects)
    bits = {tool: found.bits(tool, horizon).reshape(_GRID, -1) for tool in (*world.tools, BODY)}
    span = 0, max(each.max() for each in bits.values()) or 1
    marks: Any = [(*world.start[list(world.entities[name])], name) for name in world.objects]
    axes, target = _axis_names(opened), " and ".join(world.objects) or "the whole state"
    figures = [
        Figure(tool, draw_field(axis, axis, each, axes, "bits", span=span, marks=marks))
        for tool, each in bits.items()
    ]
    about = (
        f"Estimated control over {target} at horizon {horizon}, under the world's own dynamics, "
        f"from each place of the {next(iter(world.entities))}, with all else as at the start."
    )
    return Chapter("Landscapes", [about, *figures])
