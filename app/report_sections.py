"""What the report says and shows about one target."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from markupsafe import Markup

from toolscape.analysis import NOISE_LEVELS, Analysis, Target
from toolscape.drawing import Painter, draw_curve
from toolscape.empowerment.channel import Values
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.measures import empowerment_values
from toolscape.empowerment.results import Result
from toolscape.empowerment.selection import Choice, listed, rank
from toolscape.rows import cell_text
from toolscape.slices import Slice, Slicer

_BEST_STATES = 10


@dataclass(frozen=True)
class Panel:
    """Landscapes that share one colour scale, which runs from `least` to `most`."""

    title: str
    least: str
    most: str
    figures: list[tuple[str, str, Markup]]


class Section:
    def __init__(
        self,
        analysis: Analysis,
        target: Target,
        horizon: int,
        canvas: tuple[Slicer, Painter] | None,
    ) -> None:
        self._analysis, self._target, self._horizon = analysis, target, horizon
        self.name = analysis.name(target)
        self.results = {
            measure: analysis.results(measure, target, horizon)
            for measure in ("empowerment", "latency", "reliability", "pareto", "discovery")
        }
        self.results["persistence"] = analysis.results("persistence", target)
        ranks = {measure: rank(self.results[measure]) for measure in ("empowerment", "latency")}
        self.chosen = {
            measure: [c.result.tool for c in choices if c.chosen and c.score]
            for measure, choices in ranks.items()
        }
        self.answer, self.why = self._explain(ranks["empowerment"])
        shown = dict.fromkeys(
            c.result.tool for choices in ranks.values() for c in choices if c.score
        )
        self.panels = self._panels(list(shown), *canvas) if canvas and shown else []
        self.best_states = self._best_states() if not canvas and self.chosen["empowerment"] else []
        self.curves = self._curves()

    def _explain(self, choices: list[Choice]) -> tuple[str, str]:
        best, horizon = choices[0].result, self._horizon
        what = self.name if self._target else "the whole state"
        later = [
            f" {r.tool} first matters at horizon {r.value:.0f}."
            for r in self.results["discovery"]
            if r.value and r.value > horizon
        ]
        if not best.value:
            return f"Nothing controls {what} at horizon {horizon}.", "".join(later)
        mean = f"{_bits(best)} on average at horizon {horizon}"
        if best.tool == BODY:
            why = f"The agent alone has {mean}." + " No tool adds to that." * (
                len(self._analysis.tools) > 1
            )
            return f"For {what}, no tool is needed.", why + "".join(later)
        chosen = self.chosen["empowerment"]
        why = (
            f"{'They tie: the first' if chosen[1:] else 'It'} gives {mean}, against "
            + listed([f"{_bits(c.result)} for {c.result.tool}" for c in choices[1:]])
            + "."
        )
        if set(fastest := self.chosen["latency"]) - {*chosen, BODY}:
            why += f" The soonest control comes with {listed(fastest, 'or')}."
        return f"For {what}, use {listed(chosen, 'or')}.", why + "".join(later)

    def _panels(self, tools: list[str], slicer: Slicer, painter: Painter) -> list[Panel]:
        study = self._analysis.study(self._target)
        start = slicer.at_start
        parts = [(tool, start) for tool in tools]
        parts += [(tool, held) for tool in tools if (held := slicer.holding(tool))]
        bits = [
            empowerment_values(study.channel(tool), self._horizon, part.states, estimate=True)
            for tool, part in parts
        ]
        steps = [study.latencies(tool).take(part.states) for tool, part in parts]

        def panel(
            title: str, unit: str, found: list[Values], darkest: float, brightest: float
        ) -> Panel:
            def figure(tool: str, part: Slice, values: Values) -> tuple[str, str, Markup]:
                shares = np.clip((values.value - darkest) / (brightest - darkest), 0, 1)
                caption = part.caption + " Some values are estimates." * bool(values.estimate.any())
                return tool, caption, painter.landscape(part, values.value, shares, unit)

            figures = [figure(*part, values) for part, values in zip(parts, found, strict=True)]
            return Panel(title, f"{darkest:.3g}", f"{brightest:.3g} ({unit})", figures)

        most_bits = max(values.value.max() for values in bits) or 1
        most_steps = max(v.value.max(initial=2, where=np.isfinite(v.value)) for v in steps)
        return [
            panel(f"Empowerment at horizon {self._horizon}", "bits", bits, 0, most_bits),
            panel("Latency (clear where there is no control)", "steps", steps, most_steps, 1),
        ]

    def _best_states(self) -> list[tuple[str, str]]:
        study = self._analysis.study(self._target)
        landscape = study.landscape(self.chosen["empowerment"][0], self._horizon)
        states = np.argsort(-landscape.values, kind="stable")[:_BEST_STATES]
        mark = "≈ " * bool(landscape.estimate or np.isnan(landscape.values).any())
        names = study.graph.state_names.take(states).to_pylist()
        return [
            (n, mark + cell_text(float(landscape.values[s])))
            for n, s in zip(names, states, strict=True)
        ]

    def _curves(self) -> list[tuple[Result, Markup]]:
        """Draw the best noisy tool's curve, and any other that is stored."""
        analysis = self._analysis
        noisy = analysis.world.stored.about["meta"].get("noisy_tools", ())
        ranked = [choice.result.tool for choice in rank(self.results["empowerment"])]
        if tool := next((tool for tool in ranked if tool in noisy), None):
            analysis.curve(tool, self._target, self._horizon, NOISE_LEVELS, None)
        points = analysis.known("curve", self._target, self._horizon)
        points.sort(key=lambda point: (point.tool, point.kind, point.noise))
        curves = [list(curve) for _, curve in groupby(points, lambda p: (p.tool, p.kind))]
        return [(curve[0], draw_curve(curve)) for curve in curves]


def _bits(result: Result) -> str:
    return f"{'an estimated ' * result.estimate}{result.value:.3g} bits"
