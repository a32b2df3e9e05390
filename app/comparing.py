"""The calls that compare tools: `analyze`, `select`, `characterize`, `discover` and `curve`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any, Unpack

from toolscape.analysis import NOISE_LEVELS, Analysis, Target, check_names, read_target
from toolscape.empowerment.channel import check_horizon
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.empowerment.results import EXACT, NO_HORIZON, Result
from toolscape.empowerment.selection import MEASURES, rank
from toolscape.opening import WorldOptions, log, open_world, with_completeness
from toolscape.rows import Rows

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World

_MATRIX = ("tool", "object", "horizon", "empowerment", "latency", "coverage", "persistence", "gain")


def analyze(
    world: World,
    horizon: int | None = None,
    *,
    objects: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    seeds: Sequence[int] = (),
    persistence_horizon: int | None = None,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Measure every tool and the body against each object, and store the typed relations.

    With `objects`, the one target is their joint value. With `where`, averages are over that
    slice and nothing is stored. With `seeds`, each is a layout, and rows give the mean and spread.
    """
    if seeds:
        if settings.get("seed") is not None or settings.get("name"):
            raise ToolscapeError("--seeds names and seeds each layout, so drop --seed and --name.")
        layouts = []
        for seed in seeds:
            settings["seed"] = seed
            layouts.append(
                analyze(
                    world, horizon, objects=objects, where=where,
                    persistence_horizon=persistence_horizon, estimate=estimate, **settings,
                )
            )  # fmt: skip
            horizon = layouts[0][0]["horizon"]
        return _spread(layouts)
    if persistence_horizon is not None:
        check_horizon(persistence_horizon)
    with _analysis(world, settings, horizon, objects, where=where, estimate=estimate) as analysis:
        targets = _targets(analysis, objects)
        horizon = analysis.horizon(horizon, targets)
        rows = []
        for target in targets:
            bits = analysis.results("empowerment", target, horizon)
            steps = analysis.results("latency", target)
            lasts = analysis.results("persistence", target, persistence_horizon or NO_HORIZON)
            rows += [
                (
                    b.tool,
                    b.object,
                    horizon,
                    b.value,
                    s.value,
                    s.coverage,
                    p.kind,
                    b.gain,
                    *_doubt(b, s, p),
                )
                for b, s, p in zip(bits, steps, lasts, strict=True)
            ]
            if not where:
                analysis.results("pareto", target, horizon)
                analysis.results("discovery", target)
        return _marked(analysis, _MATRIX, rows)


def select(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    by: str = "empowerment",
    horizon: int | None = None,
    state: str | None = None,
    where: Mapping[str, Any] | None = None,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Rank the tools for one object or several together, over the world or from one `state`.

    Rows are best first and end with the body. Tools without gain are left out. `chosen` marks the
    best and all that tie with it.
    """
    if by not in MEASURES:
        raise unknown_name("measure", by, MEASURES)
    steps = None if by == "latency" else horizon
    with _analysis(
        world, settings, horizon, objects, where=where, state=state, steps=steps, estimate=estimate
    ) as analysis:
        target = _one_target(analysis, objects)
        horizon = NO_HORIZON if by == "latency" else analysis.horizon(horizon, [target])
        results = analysis.results(by, target, horizon)
        choices = rank(results)
        if useless := [r.tool for r in results if r.tool not in {c.result.tool for c in choices}]:
            log.info("No gain, so not ranked: %s.", ", ".join(useless))
        extra = {"latency": ("value", "coverage"), "reliability": ("horizon", "retained")}
        fields = extra.get(by, ("horizon",))
        rows = [
            (
                c.result.tool,
                c.score,
                c.result.gain,
                c.chosen,
                *(getattr(c.result, f) for f in fields),
                *_doubt(c.result),
            )
            for c in choices
        ]
        named = ["latency" if field == "value" else field for field in fields]
        return _marked(analysis, ("tool", "score", "gain", "chosen", *named), rows)


def characterize(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    horizon: int | None = None,
    state: str | None = None,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Give every measure for each tool, and say why it is in the Pareto set or out of it."""
    with _analysis(world, settings, horizon, objects, state=state, estimate=estimate) as analysis:
        targets = _targets(analysis, objects)
        horizon = analysis.horizon(horizon, targets)
        rows = [
            (
                r.tool,
                r.object,
                horizon,
                r.value,
                r.retained,
                s.value,
                p.kind,
                v.kind,
                v.detail,
                p.detail,
                *_doubt(r, s, p),
            )
            for target in targets
            for r, s, p, v in zip(
                analysis.results("reliability", target, horizon),
                analysis.results("latency", target),
                analysis.results("persistence", target),
                analysis.results("pareto", target, horizon),
                strict=True,
            )
        ]
        columns = (
            "empowerment",
            "retained",
            "latency",
            "persistence",
            "pareto",
            "reason",
            "witness",
        )
        return _marked(analysis, ("tool", "object", "horizon", *columns), rows)


def discover(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    state: str | None = None,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """List the things that give control which the body lacks, with the horizon at which each
    first does: anywhere, or from one `state`."""
    with _analysis(world, settings, None, objects, state=state) as analysis:
        results = [r for t in _targets(analysis, objects) for r in analysis.results("discovery", t)]
        for result in results:
            if result.estimate and not result.value:
                log.info(
                    "No gain found for %s on %s (%s).", result.tool, result.object, result.method
                )
        rows = [(r.tool, r.object, int(r.value), r.kind, *_doubt(r)) for r in results if r.value]
        return _marked(analysis, ("tool", "object", "horizon", "basis"), rows)


def curve(
    world: World,
    tool: str,
    objects: str | Sequence[str] = (),
    *,
    horizon: int | None = None,
    noise: Sequence[float] = (),
    model: str | None = None,
    estimate: bool = False,
    **settings: Unpack[WorldOptions],
) -> Rows:
    """Give a grid tool's mean empowerment at each noise level, under `fail` or `slip`."""
    with _analysis(world, settings, horizon, objects, tool, estimate=estimate) as analysis:
        target = _one_target(analysis, objects)
        points = analysis.curve(
            tool, target, analysis.horizon(horizon, [target]), noise or NOISE_LEVELS, model
        )
        rows = [(p.noise, p.value, p.kind, p.horizon, *_doubt(p)) for p in points]
        return _marked(analysis, ("noise", "empowerment", "model", "horizon"), rows)


@contextmanager
def _analysis(
    world: World,
    settings: WorldOptions,
    horizon: int | None,
    objects: str | Sequence[str],
    tool: str | None = None,
    **how: Any,
) -> Iterator[Analysis]:
    if horizon is not None:
        check_horizon(horizon)
    if how.get("where") and how.get("state") is not None:
        raise ToolscapeError("Give --where or --state, not both.")
    with open_world(world, **settings) as opened:
        opened.check = lambda graph: check_names(graph, tool, objects, how.get("where"))
        analysis = Analysis(opened, **how)
        yield analysis
        analysis.save()
        for note in opened.stored.about["meta"].get("notes", ()):
            log.info("%s", note)


def _targets(analysis: Analysis, objects: str | Sequence[str]) -> list[Target]:
    return [read_target(objects, analysis.entities)] if objects else analysis.targets


def _one_target(analysis: Analysis, objects: str | Sequence[str]) -> Target:
    targets = _targets(analysis, objects)
    if len(targets) > 1:
        names = ", ".join(map(analysis.name, targets))
        raise ToolscapeError(f"Say which object with --object. This world has: {names}.")
    return targets[0]


def _doubt(first: Result, *others: Result) -> tuple[float | None, float | None, str | None]:
    """Return the first result's bounds, and how any estimate among the results was made."""
    methods = dict.fromkeys(result.method for result in (first, *others) if result.estimate)
    return first.lower, first.upper, "; ".join(methods) or None


def _marked(analysis: Analysis, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Rows:
    """Make rows that end in `_doubt`. Where all is certain, its columns are left out."""
    stored = analysis.world.stored
    if not stored.about["noisy"] and not any(row[-1] for row in rows):
        return with_completeness(Rows(columns, (row[: len(columns)] for row in rows)), stored)
    bounds = slice(None) if any(row[-2] is not None for row in rows) else slice(0)
    marked = Rows(
        [*columns, *("lower", "upper")[bounds], "estimate", "method"],
        ((*row[:-3], *row[-3:-1][bounds], bool(row[-1]), row[-1] or EXACT) for row in rows),
    )
    return with_completeness(marked, stored)


def _spread(layouts: list[Rows]) -> Rows:
    """Merge one analysis per layout into means, with the least and the most empowerment."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in (row for layout in layouts for row in layout):
        groups.setdefault((row["tool"], row["object"]), []).append(row)

    def merged(rows: list[dict[str, Any]]) -> list[Any]:
        def mean(name: str) -> float | None:
            known = [row[name] for row in rows if row[name] is not None]
            return fmean(known) if known else None

        bits = [row["empowerment"] for row in rows]
        return [
            *(rows[0][name] for name in ("tool", "object", "horizon")),
            *map(mean, ("empowerment", "latency", "coverage")),
            " or ".join(sorted({row["persistence"] for row in rows})),
            *(mean("gain"), pstdev(bits), min(bits), max(bits), len(rows)),
            any(row.get("estimate") for row in rows),
        ]

    columns = (*_MATRIX, "std", "least", "most", "layouts", "estimate")
    return Rows(columns, map(merged, groups.values()))
