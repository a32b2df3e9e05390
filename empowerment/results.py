"""What an analysis finds: the records that are stored, selected from and reported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolscape.empowerment.common.arrays import Floats

WHOLE_STATE = "state"
"""The target's name when the sensor sees the whole state."""
NO_HORIZON = 0
EXACT = "exact"
COUNTS = "observed counts"
"""How the method of every result that rests on observations begins."""
NO_CHANCE_SEEN = f"{COUNTS}, too few to rule out chance"
NOT_ESTABLISHED = f"{COUNTS}, control not established"
FROM_START = "from_start"
BLOCKED, ALONE, CHAIN = "blocked", "alone", "chain"
"""The roles: of a body without control from any start, and then of each tool that suffices alone
or, if none does, of each tool of the best set."""
NEEDED = "needed"


@dataclass(frozen=True)
class Result:
    """One measure of one tool on one target, over the world's states.

    | measure | value | also |
    |---|---|---|
    | empowerment | mean bits | gain, lower, upper, detail (why any state has no plan) |
    | reliability | mean bits under noise | gain, retained |
    | latency | mean steps, where finite | coverage, score, gain |
    | persistence | | kind, detail (the witness), coverage |
    | discovery | the first horizon with gain | kind (`declared`, `inferred` or `from_start`) |
    | pareto | | kind (`in` or `out`), detail (the reason) |
    | curve | mean bits | noise, kind (the noise model), lower, upper |
    | from_start | the fewest steps to a change | kind (the role), score (order), detail |
    | needs | the set's steps | kind (the set's number), score (order), coverage (chance) |
    | unlocks | the number of tools between | object (the tool that is unlocked) |
    | effects | mean bits in one step | gain, detail (the packed changes of value) |
    """

    measure: str
    tool: str
    object: str
    horizon: int = NO_HORIZON
    value: float | None = None
    gain: float | None = None
    lower: float | None = None
    upper: float | None = None
    retained: float | None = None
    coverage: float | None = None
    score: float | None = None
    noise: float | None = None
    kind: str | None = None
    detail: str | None = None
    estimate: bool = False
    method: str = EXACT

    @property
    def is_from_counts(self) -> bool:
        return self.estimate and self.method.startswith(COUNTS)

    @property
    def steps(self) -> int | None:
        """The value, where it is a whole number."""
        return None if self.value is None else int(self.value)

    @property
    def needed(self) -> bool | None:
        """Of a `from_start` result: whether the tool is in every set, if that was looked into."""
        return None if self.detail is None else self.detail == NEEDED

    @property
    def identity(self) -> tuple[Any, ...]:
        """A later result with the same identity replaces this one."""
        level = (self.kind, self.noise) if self.measure in ("curve", "needs") else ()
        return (self.measure, self.tool, self.object, self.horizon, *level)


@dataclass(frozen=True, eq=False)
class Landscape:
    """A measure's value in each state: NaN where it was not computed, inf for a null latency."""

    measure: str
    tool: str | None
    object: str
    horizon: int
    values: Floats
    estimate: bool


def counts_method(has_control: bool, shows_chance: bool) -> str:
    if not has_control:
        return NOT_ESTABLISHED
    return COUNTS if shows_chance else NO_CHANCE_SEEN


def target_name(objects: Sequence[str], entities: Sequence[str] = ()) -> str:
    """Name a sensor: `can`, `boulder+door`, or `state`. Brackets set it apart from an entity."""
    if len(objects) == 1:
        return objects[0]
    name = "+".join(sorted(objects)) or WHOLE_STATE
    while name in entities:
        name = f"({name})"
    return name


class GoalChoice(NamedTuple):
    """Each tool of a chosen set has the score, steps and chance of the whole set."""

    tool: str
    score: float
    steps: float | None
    chance: float
    chosen: bool
    from_start: int | None
    needed: bool
    in_set: bool = False
