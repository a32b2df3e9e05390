"""The search itself: rounds of errands, and now and then a review of what they have shown."""

from __future__ import annotations

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from toolscape.empowerment.common.arrays import Ints, as_list
from toolscape.empowerment.common.progress import progress
from toolscape.empowerment.common.threads import THREADS
from toolscape.empowerment.errors import check_count, known_name
from toolscape.empowerment.rules.book import Fact, Route, RuleBook
from toolscape.empowerment.rules.knowledge import Knowledge
from toolscape.empowerment.rules.tool_sets import minimal_sets
from toolscape.graph_builder.explorer.novelty.experiments import Experiments
from toolscape.graph_builder.explorer.novelty.guide import Guide
from toolscape.graph_builder.explorer.novelty.routes import Routes
from toolscape.graph_builder.explorer.novelty.travel import Errand, Traveller
from toolscape.graph_builder.explorer.novelty.workers import OpenEngine, Workers

STEPS, PATIENCE = 2_000_000, 400_000
_FIRST_REVIEW, _GROWTH = 300, 1.25
_FOR_TESTS, _FOR_LAST_TESTS, _FOR_ROUTES = 0.15, 0.05, 0.05
"""Shares of the steps."""
_LEAST_KEPT, _LAST_REVIEWS = 2000, 6


class Search(AbstractContextManager["Search"]):
    """Explores the episode that `seed` starts, or goes on with one that was `saved`.

    The same seed and the same calls give the same result, on any number of cores.
    """

    def __init__(
        self,
        open_engine: OpenEngine,
        seed: int = 0,
        *,
        objects: str | Sequence[str] | None = None,
        saved: bytes | None = None,
        workers: int | None = None,
    ) -> None:
        check_count("workers", workers := THREADS if workers is None else workers)
        with ExitStack() as stack:
            self._workers = stack.enter_context(Workers(open_engine, seed, workers))
            self._traveller = traveller = Traveller(self._workers, saved)
            self.engine, self.seed, self._history = (
                self._workers.player.engine,
                seed,
                traveller.history,
            )
            objects = self.engine.objects if objects is None else objects
            self._objects = None if objects is None else self._known(as_list(objects))
            self._stack = stack.pop_all()
        rng = np.random.default_rng([seed, traveller.steps])
        self._guide, self._experiments = (
            Guide(traveller, rng),
            Experiments(self._history, rng, self.engine.is_stochastic),
        )
        self._latest: tuple[Knowledge, Ints] | None = None
        self._next_review, self._budget = traveller.steps or _FIRST_REVIEW, traveller.steps
        self._waiting, self._rules = deque[Errand](), set[tuple[str, str]]()
        self._last_rule = self._last_review = traveller.steps

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def steps(self) -> int:
        """All that the environment has taken, replays included."""
        return self._traveller.steps

    @property
    def start(self) -> dict[str, str]:
        return self._history.values(0)

    @property
    def n_states(self) -> int:
        return self._history.n_states

    @property
    def is_exhausted(self) -> bool:
        """Whether every action was tried everywhere, and repeats have long shown nothing new."""
        return self._guide.is_exhausted()

    def run(
        self,
        steps: int | None = None,
        *,
        seconds: float | None = None,
        until: Sequence[Fact] = (),
        meanwhile: Callable[[], object] = lambda: None,
    ) -> bool:
        """Search until `steps` are spent in all, less a share that `book` and `route` may use.

        It ends sooner after `seconds`, once all facts of `until` have held together, or if nothing
        is left to try. Without `steps` it may spend `STEPS`, but also ends once no rule is new for
        `PATIENCE` steps, or for as many as came before. Ctrl-C ends it after the round, and leaves
        it fit to be saved. `meanwhile` is called between rounds. Return whether time sufficed.
        """
        is_patient, steps = steps is not None, STEPS if steps is None else steps
        check_count("steps", steps)
        self._known([fact.entity for fact in until])
        self._budget, left = steps, steps - self.steps
        share = max(left * (_FOR_LAST_TESTS + _FOR_ROUTES), min(left / 4, _LEAST_KEPT))
        began, seconds = time.monotonic(), np.inf if seconds is None else seconds
        self._deadline = began + seconds * (1 - _FOR_TESTS)
        searching, checked = int(steps - share), 0
        with progress("Exploring", steps, "steps") as self._bar, _held_interrupt() as self._stops:
            while not self.is_exhausted and not (
                until and self._history.meets(until, slice(checked, None)).any()
            ):
                checked = self._history.n_states
                if self.steps >= self._next_review:
                    self._review(_FOR_TESTS * (_GROWTH - 1) * self.steps)
                is_stale = self.steps > self._last_rule + max(PATIENCE, self._last_rule)
                if (is_stale and not is_patient) or not self._round(searching):
                    break
                meanwhile()
            was_in_time, self._deadline = not self._is_stopped(), began + seconds
            testing = int(min(steps - share / 2, 1.1 * self.steps + 5000))
            for reviews in range(_LAST_REVIEWS, 0, -1):
                if not self._is_stopped() and self.steps < testing:
                    self._review((testing - self.steps) / (reviews + 1))
                while self._waiting and self._round(testing, only_waiting=True):
                    pass
        return was_in_time

    def book(self, *, may_play: bool = True) -> RuleBook:
        """Return what is known, with routes that were played from the reset to their end.

        Unless it `may_play`, they are not shortened, and the search goes on as if never asked.
        """
        knowledge, routes = self._routes(may_play)
        goals = knowledge.goals(self._objects_in(knowledge))
        paths = {
            name: minimal_sets(partial(routes.find, (goal,)), routes.tools_of)
            for name, goal in goals.items()
        }
        traveller, notes = self._traveller, self.engine.finish()
        if traveller.strays:
            notes.append(
                f"{traveller.strays:,} of {traveller.jobs:,} replays ended elsewhere than before, "
                "so a plan may not replay. Draw all chance from the environment's np_random."
            )
        knowledge, routes = self._routes()
        found = {
            name: [routes.as_route((goals[name],), path) for path in some]
            for name, some in paths.items()
        }
        book = knowledge.book(self._objects_in(knowledge), found, self.seed, self.steps, notes)
        return replace(book, max_steps=self.engine.max_steps)

    def route(
        self, goal: Sequence[Fact], tools: Collection[str] | None = None, spare: int = 0
    ) -> Route | None:
        """Return a played route to all these facts, with any tools or only the given ones.

        It may take `spare` steps, even where the budget has fewer left.
        """
        self._budget = max(self._budget, self.steps + spare)
        self._known([fact.entity for fact in goal])
        knowledge, routes = self._routes()
        banned = frozenset(() if tools is None else knowledge.uses.keys() - set(tools))
        path = routes.find(tuple(goal), banned)
        return None if path is None else self._routes()[1].as_route(tuple(goal), path)

    def first_changes(self) -> dict[str, int]:
        """Return the steps by which each entity was first seen to change."""
        return self._traveller.first_changes

    def save(self) -> bytes:
        return self._traveller.save()

    def _objects_in(self, knowledge: Knowledge) -> list[str]:
        if self._objects is not None:
            return self._objects
        return [name for name in knowledge.objects(None) if name not in self.engine.never_objects]

    def _known(self, names: Sequence[str]) -> list[str]:
        return [known_name("entity", name, self._history.facts.names) for name in names]

    def _learn(self) -> tuple[Knowledge, Ints]:
        if self._latest is None or len(self._latest[1]) != len(self._history.parent) - 1:
            evidence, rows = self._history.evidence()
            self._latest = Knowledge(evidence, not self.engine.names_tools), rows
        return self._latest

    def _routes(self, may_play: bool = True) -> tuple[Knowledge, Routes]:
        knowledge, rows = self._learn()
        return knowledge, Routes(self._traveller, knowledge, rows, self._budget * may_play)

    def _review(self, allowance: float) -> None:
        knowledge, _ = self._learn()
        self._next_review = int(max(_FIRST_REVIEW, self.steps * _GROWTH))
        if not self._rules >= (rules := {(f.object, f.change) for f in knowledge.findings}):
            self._rules, self._last_rule = self._rules | rules, self._last_review
        self._last_review = self.steps
        self._guide.learn(knowledge)
        self._waiting.clear()
        for errands in self._experiments.propose(knowledge, self._guide.idle):
            left = allowance
            for errand in errands:
                if left > 0:
                    self._waiting.append(errand)
                    left -= self._traveller.cost(errand)
        self._bar.set_postfix_str(f"{len(knowledge.findings)} rules", refresh=False)

    def _round(self, budget: int, only_waiting: bool = False) -> bool:
        """Return whether there is reason to go on."""
        size, before = min(max(8, self.steps // 3000), 256), self.steps
        errands = [self._waiting.popleft() for _ in range(min(size, len(self._waiting)))]
        if self._is_stopped():
            return False
        if errands or only_waiting:
            self._traveller.run(errands, budget)
        else:
            self._guide.explore(size, budget)
        self._bar.update(self.steps - self._bar.n)
        return bool(errands) or self.steps > before

    def _is_stopped(self) -> bool:
        return bool(self._stops) or time.monotonic() > self._deadline


@contextmanager
def _held_interrupt() -> Iterator[list[int]]:
    """Note a first Ctrl-C in the list, and raise it afterwards. A second is raised at once."""
    stops: list[int] = []
    is_ours = threading.current_thread() is threading.main_thread()
    is_ours = is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def note(number: int, _: object) -> None:
        stops.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with ExitStack() as undo:
        if is_ours:
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, note))
        yield stops
    if stops:
        raise KeyboardInterrupt
