"""The calls that compare tools: `analyze`, `select`, `characterize`, `discover` and `curve`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from toolscape.api.arguments import public, world_options
from toolscape.empowerment.analysis.registry import REGISTERED
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.inputs.tools import join_tools, split_tools
from toolscape.empowerment.results import NO_HORIZON
from toolscape.empowerment.tools.selection import (
    MEASURES,
)
from toolscape.graph_builder.common.scope import MAX_STATES
from toolscape.kg.store import Location
from toolscape.output.files import FilePath
from toolscape.output.rows import Rows
from toolscape.stored.analysing import one_target, open_analysis, open_either, read_goal, targets_of
from toolscape.stored.analysis import NOISE_LEVELS
from toolscape.stored.arguments import read_horizon, read_names, read_noise, read_seeds, warn_unused
from toolscape.stored.explored import answers as from_rules
from toolscape.stored.explored.exploration import Exploration
from toolscape.stored.matrices import ABOUT, characterisation_rows, matrix_rows
from toolscape.stored.opening import log
from toolscape.stored.ranking import selection_rows
from toolscape.stored.result_rows import ResultRows, spread

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World

FOR_GOALS = ("gnn", "planner")


@public
def analyze(
    world: World,
    horizon: int | None = None,
    *,
    objects: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    seeds: int | Sequence[int] = (),
    persistence_horizon: int | None = None,
    estimate: bool = False,
    steps: int | None = None,
    seconds: float | None = None,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> Rows:
    """Measure every tool and the body against each object, and store the typed relations.

    Args:
        seeds: A list or a count. Each is a layout, and rows give the mean and the spread.
        persistence_horizon: Judge persistence by empowerment at this horizon, not by latency.

    Returns:
        A row for each tool and object: the mean `empowerment` in bits, its `gain` over the body's,
        the mean `latency`, the `coverage` of states with control, and the kind of `persistence`.
        `from_start` is the fewest steps to change the object with that tool alone, or None, and
        `needed` says whether there is no control from the start without the tool.

    Example:
        >>> import toolscape
        >>> rows = toolscape.analyze("picker-near", horizon=3)
        >>> [(row["tool"], row["gain"] > 0) for row in rows]
        [('picker', True), ('body', False)]
    """
    settings = world_options(locals())
    objects, horizon = read_names(objects), read_horizon(horizon)
    persistence_horizon = read_horizon(persistence_horizon)
    if (seeds := read_seeds(seeds)) and (seed is not None or name):
        raise ToolscapeError("--seeds names and seeds each layout, so drop --seed and --name.")
    layouts, drawn = [], list[int | None](seeds) or [settings["seed"]]
    for layout in drawn:
        settings["seed"] = layout
        with open_either(
            world, settings, objects, (steps, seconds), where=where, estimate=estimate
        ) as analysis:
            if isinstance(analysis, Exploration):
                layouts.append(from_rules.matrix(analysis, objects, horizon))
                continue
            targets = targets_of(analysis, objects)
            horizon = analysis.horizon(horizon, targets)
            layouts.append(matrix_rows(analysis, targets, horizon, persistence_horizon))
            for target, measure in product(() if where else targets, REGISTERED.values()):
                if not measure.columns:
                    analysis.results(measure.name, target, horizon)
    return spread(layouts) if seeds else layouts[0]


@public
def select(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    by: str = "empowerment",
    horizon: int | None = None,
    state: str | None = None,
    where: Mapping[str, Any] | None = None,
    estimate: bool = False,
    goal: str | Sequence[str] | None = None,
    policy: FilePath | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> Rows:
    """Rank the tools for an object or a goal, over the world or from one state.

    Args:
        objects: The object, or several for their joint value. By default the world's only one.
        by: `empowerment`, `latency` or `reliability`. Or `gnn` or `planner`, which rank every tool
            and the body for a goal, from `state` or the start.
        goal: `"OBJECT"`, met when that changes, or `"OBJECT=VALUE"`; or several, all to be met.
        policy: With `by="gnn"`, a file from `train_policy`; by default the shipped one.

    Returns:
        Rows, best first. `chosen` marks the best and all that tie with it. By a measure, they end
        with the body and leave out the tools without gain. Where the body cannot affect the object
        from the start, the tools that suffice alone come first or, if none does, all of the best
        set are chosen, in order of use. `from_start` and `needed` are as in `analyze`.

    Example:
        >>> import toolscape
        >>> toolscape.select("picker-near", "can", by="latency")[0]["tool"]
        'picker'
    """
    settings = world_options(locals())
    objects, goal, horizon = read_names(objects), read_names(goal), read_horizon(horizon)
    state = None if state is None else str(state)
    if by not in (*MEASURES, *FOR_GOALS):
        raise unknown_name("measure", by, (*MEASURES, *FOR_GOALS))
    if policy is not None and by != "gnn":
        raise ToolscapeError("--policy goes only with --by gnn.")
    if by in ("latency", *FOR_GOALS):
        warn_unused(f"The choice by {by} needs no empowerment", horizon=horizon, estimate=estimate)
    if by in FOR_GOALS:
        if where:
            raise ToolscapeError(f"--by {by} chooses from one --state, so leave out --where.")
        from toolscape.api.choosing import choose  # It loads numba, which stored answers need not.

        return choose(world, by, goal, objects, state, policy, settings, (steps, seconds))
    depth, budget = None if by == "latency" else horizon or None, (steps, seconds)
    with open_either(
        world, settings, objects, budget, where=where, state=state, steps=depth, estimate=estimate
    ) as analysis:
        if isinstance(analysis, Exploration):
            return from_rules.select(analysis, by, objects, goal, horizon)
        if goal:
            of_goal = read_goal(analysis.world, goal, objects).objects
            objects = objects or of_goal
            if any("=" in text for text in goal):
                log.warning("Measures read only the goal's object. For its value, use --by gnn.")
        target = one_target(analysis, objects)
        horizon = NO_HORIZON if by == "latency" else analysis.horizon(horizon, [target])
        return selection_rows(analysis, by, target, horizon)


@public
def characterize(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    horizon: int | None = None,
    state: str | None = None,
    estimate: bool = False,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> Rows:
    """Give every measure for each tool, and say why it is in the Pareto set or out of it.

    Returns:
        A row for each tool and object, with the `pareto` verdict and its `reason`. The `witness`
        is the shortest way to lose control for good.

    Example:
        >>> import toolscape
        >>> [row["pareto"] for row in toolscape.characterize("picker-near", horizon=3)]
        ['in', 'out']
    """
    settings = world_options(locals())
    objects, horizon = read_names(objects), read_horizon(horizon)
    with open_analysis(world, settings, objects, state=state, estimate=estimate) as analysis:
        targets = targets_of(analysis, objects)
        return characterisation_rows(analysis, targets, analysis.horizon(horizon, targets))


@public
def discover(
    world: World,
    objects: str | Sequence[str] = (),
    *,
    state: str | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> Rows:
    """List the things that give control which the body lacks.

    Returns:
        A row for each tool and object, with the first `horizon` at which the tool matters. Its
        `basis` is `declared` by the world, or `inferred` where the world names no tools. It is
        `from_start` for a tool that only opens the way, and the horizon is then that way's length.

    Example:
        >>> import toolscape
        >>> [(row["tool"], row["object"]) for row in toolscape.discover("picker-near")]
        [('picker', 'can')]
    """
    settings = world_options(locals())
    objects = read_names(objects)
    with open_either(world, settings, objects, (steps, seconds), state=state) as analysis:
        if isinstance(analysis, Exploration):
            return from_rules.discoveries(analysis, objects)
        rows = ResultRows(*ABOUT, "basis")
        for target in targets_of(analysis, objects):
            for found in analysis.results("discovery", target):
                if found.value:
                    rows.add(found, horizon=int(found.value), basis=found.kind)
                elif found.is_from_counts:
                    log.warning(
                        "The observations neither establish nor rule out that %s matters for %s.",
                        found.tool,
                        found.object,
                    )
                elif found.estimate:
                    log.info("No gain for %s on %s (%s).", found.tool, found.object, found.method)
        return rows.finish(analysis.world.stored)


@public
def curve(
    world: World,
    tool: str | Sequence[str],
    objects: str | Sequence[str] = (),
    *,
    horizon: int | None = None,
    noise: float | Sequence[float] = (),
    model: str | None = None,
    estimate: bool = False,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> Rows:
    """Give a grid tool's mean empowerment at each noise level.

    Args:
        tool: One of the grid's tools, several, or `all`. Each gets a curve of its own.
        objects: The object, or several for their joint value. By default the world's only one.
        noise: Levels from 0 to 1; by default 0, 0.25, 0.5, 0.75 and 1.
        model: `fail` or `slip`; by default the tool's own.

    Returns:
        A row for each level: `noise, empowerment, model, horizon`, and of several tools `tool`.

    Example:
        >>> import toolscape
        >>> calm, noisy = toolscape.curve("corridor", "picker", horizon=1, noise=[0, 0.5])
        >>> calm["empowerment"] > noisy["empowerment"]
        True
    """
    settings = world_options(locals())
    objects, horizon, noise = read_names(objects), read_horizon(horizon), read_noise(noise)
    with open_analysis(world, settings, objects, join_tools(tool), estimate=estimate) as analysis:
        target = one_target(analysis, objects)
        horizon = analysis.horizon(horizon, [target])
        tools = split_tools(join_tools(tool), analysis.tools[:-1]) or (BODY,)
        rows = ResultRows(*["tool"] * (len(tools) > 1), "noise", "empowerment", "model", "horizon")
        for each in tools:
            for point in analysis.curve(each, target, horizon, noise or NOISE_LEVELS, model):
                rows.add(point, empowerment=point.value, model=point.kind)
        return rows.finish(analysis.world.stored)
