"""Facts, rules and routes: what is known of a world that was explored rather than enumerated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

UP, DOWN, MOVED = "up", "down", "moved"
"""The changes of a number, and of a cell to others. Any other change is the new value."""
EPISODE = "episode"
"""An entity that the explorer adds."""
RUNNING, WON, OVER = "running", "won", "over"
"""Its values. An episode is won by an ending that pays."""


class Fact(NamedTuple):
    """Something about one entity, such as `wood>=2`, `ahead=stone` or `ahead=grass|sand`."""

    entity: str
    relation: Literal["=", "!=", ">=", "<="]
    values: tuple[str, ...]
    """The entity has one of them, or none. A bound has just one, a number."""

    def __str__(self) -> str:
        return f"{self.entity}{self.relation}{'|'.join(self.values)}"

    def holds(self, value: str) -> bool:
        if self.relation in ("=", "!="):
            return (value in self.values) == (self.relation == "=")
        try:
            excess = float(value) - float(self.values[0])
        except ValueError:
            return False
        return excess >= 0 if self.relation == ">=" else excess <= 0


WIN = Fact(EPISODE, "=", (WON,))
_HAD = ("true", "True", "TRUE", "held")
_OPEN = ("open", "opened", "unlocked")


def is_had(fact: Fact) -> bool:
    return fact.relation == ">=" or (len(fact.values) == 1 and fact.values[0] in _HAD)


def says_open(fact: Fact) -> bool:
    """As `door=open` and `door_open=true` do."""
    word = fact.entity.rpartition("_")[2] if is_had(fact) else fact.values[0]
    return word in _OPEN


@dataclass(frozen=True)
class Rule:
    """A change of one entity by one action. Where there are several ways, each has a rule."""

    object: str
    change: str
    action: str
    requires: tuple[Fact, ...]
    """The action failed where each of them alone was missing, or it always uses that much up."""
    untested: tuple[Fact, ...]
    """They held at every success, but were never seen to be missing alone."""
    chance: float
    """The share of tries that succeeded where all of those facts held."""
    count: int
    """The successes seen."""
    tools: tuple[str, ...] = ()
    """The tools that it uses; none for the body's own."""
    uses_up: tuple[str, ...] = ()
    """The entities of `requires` that a success leaves with less, or without their fact."""


class Leg(NamedTuple):
    """One step of a route."""

    action: str
    tool: str | None
    changes: Mapping[str, str]
    """The new value of every entity that the step changes."""


@dataclass(frozen=True)
class Route:
    """A way from the start to some facts. From a search, it was played to its end."""

    goal: tuple[Fact, ...]
    tools: tuple[str, ...]
    """In order of first use."""
    legs: tuple[Leg, ...]
    actions: tuple[int, ...]
    """Each leg's action by its number, to play after a reset with the book's seed."""
    chance: float = 1.0
    """The product of the chances of its steps, as far as they were seen to vary."""


@dataclass(frozen=True)
class RuleBook:
    start: Mapping[str, str]
    """Every entity, with its first value."""
    actions: tuple[str, ...]
    objects: tuple[str, ...]
    tools: tuple[str, ...]
    passing: tuple[str, ...]
    """The entities that come and go as the agent moves: its place, and what is ahead or near."""
    rules: tuple[Rule, ...]
    """In the order in which a start leads to them."""
    routes: Mapping[str, tuple[Route, ...]]
    """For each object and tool, and for `EPISODE` if it was won: a route to its first change (a
    rise, for a number that can rise) with each minimal set of tools that was found, best first."""
    unlocks: tuple[tuple[str, str], ...]
    """Pairs of tools: no way was found to use the second without the first."""
    seed: int | None
    """That of the reset from which routes replay. None for rules that were read from a graph."""
    steps: int
    """The environment's steps that it cost, replays included, or the transitions that were read."""
    is_exhaustive: bool = False
    """Whether every action was tried in every state that was seen."""
    max_steps: int | None = None
    """The environment's own limit on an episode, which a route may exceed."""
    notes: tuple[str, ...] = ()
