"""Opening a world's analysis for one call, and finding the targets that the call means."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from toolscape.empowerment.analysis.measure import Target
from toolscape.empowerment.common.arrays import as_list
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.planning.goals import Goal
from toolscape.stored.analysis import Analysis, check_names, read_target
from toolscape.stored.explored.deciding import insist_on_graph, past_enumeration
from toolscape.stored.explored.exploration import Budget, Exploration
from toolscape.stored.opening import OpenWorld, WorldOptions, log, open_to_measure

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World


@contextmanager
def open_analysis(
    world: World,
    settings: WorldOptions,
    objects: str | Sequence[str],
    tool: str | None = None,
    **how: Any,
) -> Iterator[Analysis]:
    with open_either(world, settings, objects, None, tool, **how) as analysis:
        assert isinstance(analysis, Analysis)
        yield analysis


@contextmanager
def open_either(
    world: World,
    settings: WorldOptions,
    objects: str | Sequence[str],
    budget: Budget | None,
    tool: str | None = None,
    **how: Any,
) -> Iterator[Analysis | Exploration]:
    """Given a `budget` to search with, a world that is past enumeration gives its exploration."""
    if how.get("where") and how.get("state") is not None:
        raise ToolscapeError("Give --where or --state, not both.")
    with open_to_measure(world, **settings) as opened, _heard() as said:
        opened.check = lambda graph: check_names(graph, tool, objects, how.get("where"))
        part = how.get("where") or how.get("state")
        if budget is None:
            insist_on_graph(opened)
        elif explored := past_enumeration(opened, *budget, part):
            yield explored
            return
        analysis = Analysis(opened, **how)
        yield analysis
        analysis.save()
        for note in opened.stored.about["meta"].get("notes", ()):
            if note not in said:  # Data gives its notes as it is read.
                log.info("%s", note)


@contextmanager
def _heard() -> Iterator[list[str]]:
    """Give the list of what is logged meanwhile."""
    said: list[str] = []

    def hear(record: logging.LogRecord) -> bool:
        said.append(record.getMessage())
        return True

    log.filters.insert(0, hear)  # before any rewording
    try:
        yield said
    finally:
        log.removeFilter(hear)


def targets_of(analysis: Analysis, objects: str | Sequence[str]) -> list[Target]:
    return [read_target(objects, analysis.entities)] if objects else analysis.targets


def one_target(analysis: Analysis, objects: str | Sequence[str]) -> Target:
    targets = targets_of(analysis, objects)
    if len(targets) > 1:
        names = ", ".join(map(analysis.name, targets))
        raise ToolscapeError(f"Say which object with --object. This world has: {names}.")
    return targets[0]


def read_goal(
    opened: OpenWorld, goal: str | Sequence[str] | None, objects: str | Sequence[str] | None = None
) -> Goal:
    """Without a goal, it is that `objects` change, or else the world's task."""
    about, texts = opened.stored.about, as_list(goal)
    target = read_target(objects, list(about["entities"]))
    task = about["meta"].get("task", {})
    found = Goal.read(texts or target, about["values"], task, about["objects"])
    if others := set(target) - set(found.objects):
        raise ToolscapeError(f"The goal ({found}) is not about {min(others)}. Leave out --object.")
    if not texts:
        log.info("The goal: %s. Choose another with --goal.", found)
    return found
