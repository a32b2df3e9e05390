"""Charts that compare groups of runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from toolscape.agents.training.episodes import WINDOWS
from toolscape.agents.training.runs import Group
from toolscape.empowerment.common.arrays import Floats
from toolscape.reports.figures.colours import COLOURS, INK
from toolscape.reports.figures.labels import short, wrapped
from toolscape.reports.figures.plots import WIDTH, Series, draw_lines, draw_matrix
from toolscape.reports.figures.vega import centred, layer, listed, number, render, styled

Named = Sequence[tuple[str, Group]]
_POINTS = 100
_FINISHED_SHARE = 0.75
WHERE_DRAWN = (
    "Successes end soonest, so a curve starts only once three quarters of the steps so far lie in "
    "finished episodes. A dot marks its end. Where only some seeds have data, each is a thin line."
)


def named(groups: Sequence[Group]) -> Named:
    """Name each group by its reward, and by whatever else sets it apart from those of that name."""

    def facts(group: Group) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in (group.settings | {"budget": None}).items():
            found |= value if isinstance(value, dict) else {key: value}
        return {key: value for key, value in found.items() if key not in said}

    def text(value: Any) -> str:
        return "+".join(map(str, value)) if isinstance(value, list) else str(value)

    def name(group: Group) -> str:
        others = [facts(other) for other in groups if other.reward == group.reward]
        own = (
            f"{key}={text(value)}"
            for key, value in facts(group).items()
            if value is not None and any(other.get(key) != value for other in others)
        )
        return " ".join([group.label if said else group.reward, *own])

    has_labels = all("guidance" in group.settings for group in groups)
    said = ("horizon", "held_horizon", "beta") * has_labels
    return [(name(group), group) for group in groups]


def _first_fair(curve: Mapping[str, Any]) -> int:
    """Return the place of the first point whose episodes are not just the quickest ones."""
    if "length" not in curve:
        return int(curve["step"][0] == 0)
    counts, finished = [0], [0.0]
    points = zip(curve["episode"], curve["length"], curve["step"], strict=True)
    for place, (count, length, step) in enumerate(points):
        window = min(max(count - counts[-1], WINDOWS[0]), count)
        finished.append(float(np.interp(count - window, counts, finished)) + window * length)
        counts.append(count)
        if finished[-1] > _FINISHED_SHARE * step:
            return place
    return len(curve["step"])


def mean_curve(
    name: str,
    curves: Sequence[Mapping[str, Any]],
    measure: str,
    margin: Callable[[Floats], Any] | None = lambda values: values.std(axis=0),
) -> Series:
    """Return the seeds' mean where all have data, and each one's own line elsewhere. Without a
    `margin`, the band spans the seeds.

    A mean of just the seeds that still run would dip whenever a good one stopped.
    """
    runs = [
        np.array([curve["step"], curve[measure]])[:, place:]
        for curve in curves
        if curve.get(measure) and (place := _first_fair(curve)) < len(curve["step"])
    ]
    if len(runs) < len(curves):
        name += f" ({len(curves) - len(runs)} of {len(curves)} too short to draw)"
    first = max((run[0, 0] for run in runs), default=math.inf)
    last = min((run[0, -1] for run in runs), default=0)
    if first > last:
        return Series(name, [], [], strands=[(x, y) for x, y in runs])
    if len(runs) == 1:
        return Series(name, *runs[0])
    steps = np.unique(np.linspace(first, last, _POINTS))
    values = np.array([np.interp(steps, *run) for run in runs])
    mean, low, high = values.mean(axis=0), values.min(axis=0), values.max(axis=0)
    if margin:
        spread = np.asarray(margin(values))
        low, high = np.clip([mean - spread, mean + spread], values.min(), values.max())
    strands = [
        (part, np.interp(part, x, y))
        for x, y in runs
        for part in (np.append(x[x < first], first), np.append(last, x[x > last]))
        if len(part) > 1
    ]
    return Series(name, steps, mean, low, high, strands)


def draw_curves(groups: Named, measure: str, label: str) -> Markup:
    """Draw each group's mean over its seeds, in a band of one standard deviation."""
    drawn = [mean_curve(name, group.curves, measure) for name, group in groups]
    best = max(g.details[0]["optimum"] for _, g in groups) if measure == "extrinsic" else None
    shown = (0, 1) if best is None else (0,)
    return draw_lines(drawn, "environment steps", label, including=shown, best=best, band="±1 s.d.")


def draw_convergence(groups: Named) -> Markup:
    """Draw the median episodes to convergence, with a dot for each seed."""
    medians, seeds, labels = [], [], wrapped([name for name, _ in groups], 30)
    for n, (_, group) in enumerate(groups):
        labels[n].append(f"{group.n_converged} of {len(group.runs)} converged")
        if group.episodes < math.inf:
            medians.append({"n": n, "x": group.episodes, "about": f"median {group.episodes:,.0f}"})
        for run, details in zip(group.runs, group.details, strict=True):
            episodes = details["converged_episodes"] or run["episodes"]
            seeds.append(
                {"n": n, "x": episodes, "stopped": int(not details["converged_episodes"])}
                | {"about": f"seed {run['seed']}: {episodes:,} episodes"}
            )
    x = number("x", "episodes (a bar is the median)") | {"scale": {"zero": True}}
    y = listed("n", "rows", len(groups), **centred("rows"))
    bar, dot = {"type": "bar", "height": 16, "opacity": 0.5}, {"type": "point", "stroke": INK}
    outcome = styled("stopped", 2, (INK, "#fff"), columns=2)
    layers = [
        layer(bar, medians, x=x, y=y, color=styled("n", len(groups), COLOURS)),
        layer(dot | {"opacity": 1, "strokeWidth": 1}, seeds, x=x, y=y, fill=outcome),
    ]
    spec = {"width": WIDTH - 90, "height": {"step": 10 + 12 * max(map(len, labels))}}
    names = ["converged", "stopped before that"]
    return render("Episodes to convergence", spec | {"layer": layers}, rows=labels, names=names)


def draw_grid(groups: Sequence[Group]) -> Markup:
    """Draw one reward's median episodes to convergence for each horizon and weight."""
    cells: dict[tuple[int, int], dict[float, Group]] = {}
    for group in groups:
        guidance = group.settings["guidance"]
        horizons = guidance["horizon"] or 0, guidance["held_horizon"] or guidance["horizon"] or 0
        cells.setdefault(horizons, {})[guidance["beta"]] = group
    betas = sorted({beta for row in cells.values() for beta in row})
    grid = [[cells[horizons].get(beta) for beta in betas] for horizons in sorted(cells)]

    def text(group: Group | None) -> str:
        if group and group.episodes == math.inf:
            return f"{group.n_converged} of {len(group.runs)}"
        return short(group.episodes) if group else ""

    return draw_matrix(
        [f"h={h}" + f"/{held}" * (held != h) if h else "none" for h, held in sorted(cells)],
        [f"{beta:g}" for beta in betas],
        [[group.episodes if group else math.nan for group in row] for row in grid],
        "median episodes to convergence",
        texts=[[text(group) for group in row] for row in grid],
        titles=("weight β", "horizon"),
        less_is_better=True,
    )
