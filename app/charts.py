"""SVG charts that compare groups of runs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from toolscape.drawing import templates
from toolscape.empowerment.arrays import Floats
from toolscape.runs import Group

Named = Sequence[tuple[str, Group]]
# Okabe and Ito's colours, which colour-blind eyes can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#57606a")
_POINTS = 100


def macros() -> Any:
    return templates().get_template("charts.svg").module


def short(number: float) -> str:
    """Return text such as 950, 12.5k or 1.2M."""
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"


class _Axis:
    def __init__(self, label: str, low: float, high: float, first: int, last: int) -> None:
        high = max(high, low + 1e-9) if high > low else low + 1
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 6)
        self.label, self._span, self._ends = label, (low, high), (first, last)
        marks = np.arange(math.ceil(low / step), math.floor(high / step + 1e-9) + 1) * step
        self.ticks = [(self.at(mark), short(mark)) for mark in marks]

    def at(self, values: Any) -> Any:
        return np.interp(values, self._span, self._ends).round(1)


def draw_curves(groups: Named, measure: str, label: str) -> Markup:
    """Draw each group's mean over its seeds, in a band of one standard deviation.

    A run that stopped on converging keeps its last value for as long as its group's longest.
    """
    drawn = []
    for number, (name, group) in enumerate(groups):
        if curves := [curve for curve in group.curves if curve["step"]]:
            steps = np.linspace(0, max(curve["step"][-1] for curve in curves), _POINTS)
            values = np.array([np.interp(steps, c["step"], c[measure]) for c in curves])
            mean, spread = values.mean(axis=0), values.std(axis=0)
            band = np.clip([mean - spread, mean + spread], values.min(), values.max())
            drawn.append((name, _COLOURS[number % len(_COLOURS)], steps, mean, band))
    best = max(g.details[0]["optimum"] for _, g in groups) if measure == "extrinsic" else None
    heights = np.concatenate([[1.0 if best is None else best], *(d[4].ravel() for d in drawn)])
    x = _Axis("environment steps", 0, max((d[2][-1] for d in drawn), default=1), 50, 385)
    y = _Axis(label, min(heights.min(), 0), heights.max(), 190, 10)

    def points(steps: Floats, values: Floats) -> str:
        return " ".join(f"{a:g},{b:g}" for a, b in zip(x.at(steps), y.at(values), strict=True))

    series = [
        (name, colour, points(s, mean), f"{points(s, band[0])} {points(s[::-1], band[1][::-1])}")
        for name, colour, s, mean, band in drawn
    ]
    return macros().lines(series, x, y, None if best is None else y.at(best))


def draw_convergence(groups: Named) -> Markup:
    """Draw the median episodes to convergence, with a dot for each seed."""
    ends = [
        [
            (each["converged_episodes"] or run["episodes"], bool(each["converged_episodes"]))
            for run, each in zip(group.runs, group.details, strict=True)
        ]
        for _, group in groups
    ]
    most = max(1, *(episodes for runs in ends for episodes, _ in runs))
    rows = [
        (
            name,
            _COLOURS[number % len(_COLOURS)],
            group.episodes / most if group.episodes < math.inf else 0,
            [(episodes / most, converged) for episodes, converged in runs],
            f"{short(group.episodes)}, " * (group.episodes < math.inf)
            + f"{group.n_converged} of {len(runs)} converged",
        )
        for number, ((name, group), runs) in enumerate(zip(groups, ends, strict=True))
    ]
    return macros().bars(rows, "median episodes to convergence; open dots never converged")


def draw_grid(groups: Sequence[Group]) -> Markup:
    """Draw one reward's median episodes to convergence for each horizon and weight."""
    cells: dict[tuple[int, int], dict[float, Group]] = {}
    for group in groups:
        guidance = group.settings["guidance"]
        horizons = guidance["horizon"] or 0, guidance["held_horizon"] or 0
        cells.setdefault(horizons, {})[guidance["beta"]] = group
    betas = sorted({beta for row in cells.values() for beta in row})
    finite = [group.episodes for group in groups if group.episodes < math.inf]

    def cell(group: Group | None) -> tuple[float | None, str]:
        if group is None or group.episodes == math.inf:
            return None, f"{group.n_converged}/{len(group.runs)}" if group else ""
        share = (max(finite) - group.episodes + 1) / (max(finite) - min(finite) + 1)
        return share, short(group.episodes)

    rows = [
        (f"h={h}" * bool(h) + f"/{held}" * (held != h), [cell(row.get(beta)) for beta in betas])
        for (h, held), row in sorted(cells.items())
    ]
    label = "median episodes to convergence; grey cells count the runs that converged"
    return macros().grid([f"β={beta:g}" for beta in betas], rows, label)
