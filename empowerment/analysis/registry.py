"""The registered measures. `Result` says what each one's fields hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolscape.empowerment.analysis.measure import Measure, Relation, Target, each_tool
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.results import FROM_START, Result
from toolscape.empowerment.tools.selection import MEASURES, pareto

if TYPE_CHECKING:
    from toolscape.empowerment.analysis.measurements import Measurements

REGISTERED: dict[str, Measure] = {}


def register(*measures: Measure) -> None:
    REGISTERED.update((measure.name, measure) for measure in measures)


def _pareto(found: Measurements, target: Target, horizon: int) -> list[Result]:
    results = [result for name in MEASURES for result in found.results(name, target, horizon)]
    return pareto(results + found.results("persistence", target), found.results(FROM_START, target))


def _discovery(found: Measurements, target: Target, _: int) -> list[Result]:
    if len(found.tools + found.targets) <= 2:  # Nothing else is there to be a tool.
        return []
    from toolscape.empowerment.tools.discovery import discover

    results, chains = discover(found.study(target)), found.chains(target)
    return chains.with_discoveries(results) if chains else results


def _roles(found: Measurements, target: Target, _: int) -> list[Result]:
    if chains := found.chains(target):
        return chains.roles()
    about, method = found.name(target), f"{FROM_START} not estimated"
    return [Result(FROM_START, tool, about, estimate=True, method=method) for tool in found.tools]


def _needs(found: Measurements, target: Target, _: int) -> list[Result]:
    return chains.sets() if found.tools[1:] and (chains := found.chains(target)) else []


def _unlocks(found: Measurements, *_: object) -> list[Result]:
    return start.unlocks() if found.tools[2:] and (start := found.start) else []


def _control(result: Result) -> str | None:
    """Short, since Browser cuts a caption to its arrow's length."""
    if not result.value:
        return None
    if result.tool == BODY or result.gain is None:
        return f"{result.value:.2g} bits, h={result.horizon}"
    gain = f"+{result.gain:.2g} bits" if result.gain else "no gain"
    return f"{gain}, h={result.horizon}"


def _place_in_set(result: Result) -> str | None:
    alternative = f" of set {result.kind}" * (str(result.kind) != "1")
    return f"tool {result.score:.0f}{alternative}" if result.kind else None


def _when_it_matters(result: Result) -> str | None:
    if not result.value:
        return None
    if result.kind == FROM_START:
        return f"opens the way in {result.value:.0f} steps"
    return ", ".join(filter(None, [f"gain from h={result.value:.0f}", result.detail]))


def _retention(result: Result) -> str | None:
    share = f"{result.value:.3g} bits" if result.retained is None else f"{result.retained:.0%}"
    return f"retains {share}, h={result.horizon}" if result.value else None


register(
    Measure(
        "empowerment",
        each_tool(lambda study, tool, horizon: study.empowerment(tool, horizon)),
        Relation(
            "EMPOWERS",
            {"bits": "value", "gain": "gain", "horizon": "horizon"},
            _control,
        ),
        columns={"empowerment": "value"},
        has_landscape=True,
    ),
    Measure(
        "latency",
        each_tool(lambda study, tool, _: study.latency(tool)),
        Relation(
            "LATENCY",
            {"steps": "value", "coverage": "coverage"},
            lambda r: f"{r.value:.3g} steps" if r.value else None,
        ),
        columns={"latency": "value", "coverage": "coverage"},
        has_horizon=False,
        has_landscape=True,
    ),
    Measure(
        "persistence",
        each_tool(lambda study, tool, horizon: study.persistence(tool, horizon)),
        Relation(
            "PERSISTS",
            {"kind": "kind", "witness": "detail", "horizon": "horizon"},
            lambda r: f"persistence: {r.kind}" if r.coverage else None,
        ),
        columns={"persistence": "kind"},
    ),
    Measure(
        "reliability",
        each_tool(lambda study, tool, horizon: study.reliability(tool, horizon)),
        Relation(
            "RELIABILITY",
            {"bits": "value", "retained": "retained", "horizon": "horizon"},
            _retention,
        ),
    ),
    Measure(
        "discovery",
        _discovery,
        Relation(
            "ENABLES",
            {"horizon": "value", "basis": "kind"},
            _when_it_matters,
        ),
        has_horizon=False,
        rests_on=FROM_START,
    ),
    Measure(
        "pareto",
        _pareto,
        Relation(
            "PARETO",
            {"horizon": "horizon", "reason": "detail"},
            lambda r: f"Pareto set, h={r.horizon}" if r.kind == "in" else None,
        ),
        rests_on=FROM_START,
    ),
    Measure(
        FROM_START, _roles, columns={FROM_START: "steps", "needed": "needed"}, has_horizon=False
    ),
    Measure(
        "needs",
        _needs,
        Relation(
            "NEEDS",
            {"set": "kind", "order": "score", "steps": "value", "chance": "coverage"},
            _place_in_set,
            whole=("set", "order"),
            source=("Object", "object"),
            target=("Tool", "tool"),
        ),
        has_horizon=False,
    ),
    Measure(
        "unlocks",
        _unlocks,
        Relation(
            "UNLOCKS",
            {"between": "value"},
            lambda r: None if r.value is None else "unlocks",
            whole=("between",),
            target=("Tool", "object"),
        ),
        has_horizon=False,
        has_target=False,
    ),
    Measure(
        "curve",
        None,
        Relation(
            "UNDER_NOISE",
            {"noise": "noise", "model": "kind", "bits": "value", "horizon": "horizon"},
            lambda r: f"{r.value:.3g} bits at noise {r.noise:g}",
        ),
    ),
)
