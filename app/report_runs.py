"""The report's section on training runs."""

import json
import math

from markupsafe import Markup

from toolscape.charts import draw_convergence, draw_curves, draw_grid
from toolscape.drawing import Painter, templates
from toolscape.opening import OpenWorld
from toolscape.plots import short
from toolscape.run_pictures import best_details, draw_visits, replay
from toolscape.runs import FAILED, Group, best_of_each, grouped, version_of
from toolscape.slices import Slicer


def runs_section(world: OpenWorld, canvas: tuple[Slicer, Painter] | None) -> Markup:
    runs = world.store.runs(world.name)
    if not runs:
        return Markup()
    tasks: dict[str, list[Group]] = {}
    for group in grouped(runs):
        alike = [group.runs[0]["goal"], group.details[0]["optimum"]]
        alike += [group.settings[key] for key in ("world", "hyper")]
        tasks.setdefault(json.dumps(alike), []).append(group)
    comparisons = [_Comparison(world, canvas and canvas[1], groups) for groups in tasks.values()]
    failed = [(r["name"], json.loads(r["details"])["error"]) for r in runs if r["status"] == FAILED]
    page = templates().get_template("runs.html").render(comparisons=comparisons, failed=failed)
    return Markup(page)


class _Comparison:
    """The rewards that were tried on one task with one learner, each at its best settings."""

    def __init__(self, world: OpenWorld, painter: Painter | None, groups: list[Group]) -> None:
        best = best_of_each(groups)
        self.first, self.hyper = best[0].runs[0], best[0].settings["hyper"]
        self.optimum = best[0].details[0]["optimum"]
        self.is_current = best[0].settings["world"] == version_of(world.stored)
        self.rows = [
            (g, short(g.steps) if g.steps < math.inf else "-", g.final_return) for g in best
        ]
        named = [(group.label, group) for group in best]
        self.charts = [
            ("Learning curves", draw_curves(named, "extrinsic", "return of the task")),
            ("Episodes to convergence", draw_convergence(named)),
        ]
        if world.stored.about["tools"]:
            held = draw_curves(named, "holding", "share of steps with the tool held")
            self.charts.append(("Time with the tool held", held))
        for chosen in best:
            tried = [group for group in groups if group.reward == chosen.reward]
            if len(tried) > 1 and chosen.settings["guidance"]["beta"] is not None:
                self.charts.append((f"{chosen.reward}: horizon and weight", draw_grid(tried)))
        self.actions = best_details(best[0])["actions"]
        self.visits: list[tuple[str, Markup]] = []
        self.frames: list[tuple[str, Markup]] = []
        if painter and self.is_current:
            self.visits = [(name, draw_visits(world.graph, painter, g)) for name, g in named]
            self.frames = replay(world.graph, painter, best[0])
