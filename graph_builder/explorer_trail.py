"""Everything that the explorer played, to show the user two histories that a state confuses."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.custom_env_names import state_name
from toolscape.graph_builder.explorer_engine import Engine, StartOverError

RESET, RESTORE = -1, -2
"""In place of a move. The roll is then the seed's offset, or the trail's saved length."""

_TRIALS = 50
_STANDARD_ERRORS = 5
_MAX_CUTS = 300

Result = tuple[Hashable, bool]


class Step(NamedTuple):
    move: int
    roll: int
    node: int


@dataclass(frozen=True)
class History:
    seed: int
    start: int
    steps: list[Step]


def read_history(trail: Sequence[int], end: int, seed: int) -> History:
    """Return the episode that the first `end` numbers of `trail`, three a step, end in."""
    steps = []
    while (step := Step(*trail[end - 3 : end])).move != RESET:
        if step.move == RESTORE:
            end = step.roll
        else:
            steps.append(step)
            end -= 3
    return History(seed + step.roll, step.node, steps[::-1])


def _differ(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether two shares, each a count and a total, differ by more than sampling explains."""
    if 2 * min(one[1], other[1]) <= _TRIALS:
        return False
    pooled = (one[0] + other[0]) / (one[1] + other[1])
    variance = pooled * (1 - pooled) * (1 / one[1] + 1 / other[1])
    return (one[0] / one[1] - other[0] / other[1]) ** 2 > _STANDARD_ERRORS**2 * variance


@dataclass(frozen=True)
class Surprise:
    """A move that gave another result than before, in the same state and with the same roll."""

    engine: Engine[Any]
    state: Hashable
    move: int
    histories: tuple[History, History]
    results: tuple[Result, Result]

    def check_is_chance(self) -> None:
        """Replay both histories with fresh dice, and raise unless they then behave alike."""
        trials = [[self._replay(h, roll) for roll in range(_TRIALS)] for h in self.histories]
        counts = [Counter(filter(None, results)) for results in trials]
        for result in counts[0] | counts[1]:
            if _differ(*((seen[result], seen.total()) for seen in counts)):
                roll, results = next(
                    (roll, (one, other))
                    for roll, (one, other) in enumerate(zip(*trials, strict=True))
                    if one and other and one != other
                )
                shortest = [
                    self._shorten(history, roll, result)
                    for history, result in zip(self.histories, results, strict=True)
                ]
                raise self._error(shortest, results)
        if not self.engine.has_dice:
            raise self._error(self.histories, self.results)
        steady = all(len(set(results)) == 1 for results in trials)
        if steady and self.engine.save_every:
            self.engine.save_every = 0  # Some of the state lives where a snapshot does not reach.
            raise StartOverError

    def _replay(self, history: History, roll: int) -> Result | None:
        state = self.engine.reset(history.seed)
        for step in history.steps:
            state, _, ended, _ = self.engine.play(step.move, step.roll)
            if ended:
                return None
        if state != self.state:
            return None
        state, _, ended, _ = self.engine.play(self.move, roll)
        return state, ended

    def _shorten(self, history: History, roll: int, result: Result) -> History:
        """Cut out the loops that the result does not depend on, longest first."""
        begin = tries = 0
        while begin < len(history.steps) and tries < _MAX_CUTS:
            steps = history.steps
            node = steps[begin - 1].node if begin else history.start
            ends = [i + 1 for i in range(begin, len(steps)) if steps[i].node == node]
            while ends:
                tries += 1
                cut = History(history.seed, history.start, steps[:begin] + steps[ends[-1] :])
                if self._replay(cut, roll) == result:
                    history = cut
                    break
                del ends[len(ends) // 2 :]
            else:
                begin += 1
        return history

    def _error(self, histories: Sequence[History], results: Sequence[Result]) -> ToolscapeError:
        names, describe = self.engine.move_names, self.engine.describe
        lines = [
            f"The state {state_name(describe(self.state))!r} hides something that matters: the "
            f"action {names[self.move]!r} gives different results there, and not by chance."
        ]
        for history, (state, ended) in zip(histories, results, strict=True):
            moves = ", ".join(names[step.move] for step in history.steps)
            lines.append(
                f"  After reset(seed={history.seed}) and [{moves}] it gives "
                f"{state_name(describe(state))!r}{' and ends the episode' * ended}."
            )
        return ToolscapeError("\n".join([*lines, self.engine.mend]))
