"""Where the wrapper's values come from: a graph, one for each layout, experience or an estimate.

Each tracker gives the value of the state that the environment is in, or None if it has none.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from toolscape.agents.envs.locating import Namer, StateIndex, follow
from toolscape.agents.rewards.course import JUMP, Course
from toolscape.empowerment.common.arrays import Floats
from toolscape.empowerment.graph import StateGraph
from toolscape.graph_builder.common.entities import state_name
from toolscape.graph_builder.common.spaces import action_key, list_actions
from toolscape.graph_builder.common.wrappers import Describe, Env, Owner
from toolscape.graph_builder.gym.experience import Experience
from toolscape.graph_builder.sources import build_graph

Info = Mapping[str, Any]
Valuation = Callable[[StateGraph], Floats | Course]
CACHED_STATES = 1_000_000
"""The most states that the graphs of MiniGrid layouts may hold together."""


class ValueTable:
    def __init__(self, graph: StateGraph, measure: Valuation) -> None:
        self.graph, self.index, found = graph, StateIndex(graph), measure(graph)
        self.course = found if isinstance(found, Course) else None
        self.values = found.values if isinstance(found, Course) else found
        self.mean = float(np.mean(self.values))

    def at(self, state: int | None) -> float | None:
        return None if state is None else self.values.item(state)


class Tracker(Protocol):
    table: ValueTable | None
    state: Hashable
    """What a visit is counted under."""
    number: int | None = None
    """The state's, in the table's graph."""

    def start(self, observation: Any, info: Info) -> float | None: ...

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None: ...


class ByName(Tracker):
    """Looks states up by name. Without a table it only names them."""

    def __init__(self, namer: Namer, table: ValueTable | None = None) -> None:
        self._namer, self.table = namer, table
        self.state: Hashable = None

    def start(self, observation: Any, info: Info) -> float | None:
        return self.step(None, observation, 0.0, False, info)

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None:
        return self._look_up(self._namer.name(observation, info), terminated)

    def _look_up(self, name: str, terminated: bool) -> float | None:
        self.state = name
        if self.table is None:
            return None
        self.number = self.table.index.find(name, terminated)
        return self.table.at(self.number)


class Estimated(ByName):
    """Asks the reward itself for the present state's value. States are named only if asked for."""

    def __init__(
        self, namer: Namer, value_now: Callable[[], float], scale: float, names: bool
    ) -> None:
        super().__init__(namer)
        self._value_now, self._scale, self._names = value_now, scale, names

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None:
        if self._names:
            super().step(action, observation, reward, terminated, info)
        return self._scale * float(self._value_now())


class OneLayout(Tracker):
    """Follows a MiniGrid along a given graph, which knows no state of any other layout."""

    def __init__(self, env: Env, table: ValueTable | None) -> None:
        self._env, self.table, self._key = env, table, 0
        self.state: Hashable = None

    def start(self, observation: Any, info: Info) -> float | None:
        assert self.table
        engine, name = self._read()
        ground = [
            "floor" if t is None or t in engine.names else f"{t.color}-{t.type}-{t.encode()[2]}"
            for t in engine.layouts[0].cells
        ]
        is_same = ground == [tile for row in self.table.graph.meta["map"]["ground"] for tile in row]
        value = self._enter(self.table.index.find(name) if is_same else None)
        if value is None:
            self.state = name if is_same else f"{name}, in another layout"
        return value

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None:
        assert self.table
        return self._enter(follow(self.table.graph, self.number, action, self._env.unwrapped))

    def _read(self) -> tuple[Any, str]:
        """Return an engine with the present layout, and the state's name."""
        from toolscape.graph_builder.minigrid.engine import MiniGridEngine

        with _without_reset(self._env):
            engine = MiniGridEngine(self._env, 0)
        return engine, state_name(engine.describe(engine.save()))

    def _enter(self, number: int | None) -> float | None:
        assert self.table
        self.number, self.state = number, (self._key, number)
        return self.table.at(number)


class Layouts(OneLayout):
    """Explores each MiniGrid layout when it is first met, and keeps the most recently used.

    Layouts that differ only in where the agent and the portable things start share one graph.
    """

    def __init__(self, env: Env, measure: Valuation) -> None:
        super().__init__(env, None)
        self._measure = measure
        self._tables: OrderedDict[tuple[Hashable, str], ValueTable] = OrderedDict()

    def start(self, observation: Any, info: Info) -> float | None:
        engine, name = self._read()
        cells = engine.layouts[0].cells
        scenery = (
            tuple((c and not c.can_pickup() and c.encode()[:2]) or None for c in cells),
            tuple(thing.encode()[:2] for thing in engine.names),
            engine.core.mission,
        )
        alike = (key for key in self._tables if key[0] == scenery)
        key = next((k for k in alike if self._tables[k].index.find(name) is not None), None)
        if key is None:
            with _without_reset(self._env):
                graph = build_graph(self._env)
            self._tables[key := (scenery, name)] = ValueTable(graph, self._measure)
        self._tables.move_to_end(key)
        self.table, self._key = self._tables[key], hash(key)
        while sum(table.graph.n_states for table in [*self._tables.values()][:-1]) > CACHED_STATES:
            self._tables.popitem(last=False)
        return self._enter(self.table.index.find(name))


class Recorded(ByName):
    """Counts transitions, and measures their graph after `warmup` steps and each time they double.

    Values change only between episodes, so that a potential still sums to its end points.
    """

    def __init__(
        self,
        env: Env,
        measure: Valuation,
        warmup: int,
        entities: Describe | None,
        tool_of: Owner | None,
    ) -> None:
        super().__init__(Namer(env, entities), None)
        actions = list_actions(env)
        self._numbers = {action_key(a): n for n, a in enumerate(actions.values())}
        self._experience, self._measure, self._tool_of = Experience([*actions]), measure, tool_of
        self._steps, self._due = 0, warmup

    def start(self, observation: Any, info: Info) -> float | None:
        if self._steps >= self._due:
            self.table = ValueTable(self._experience.to_graph(), self._measure)
            self._due = 2 * self._steps
        value = self._enter(observation, False, info)
        self._experience.start(self._name)
        return value

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None:
        pair = self._name, self._numbers[action_key(action)]
        if self._tool_of and pair not in self._experience.tools:
            self._experience.note_tool(*pair, self._tool_of(self._described, action))
        value = self._enter(observation, terminated, info)
        self._experience.add(*pair, self._name, reward, terminated)
        self._steps += 1
        return value

    def _enter(self, observation: Any, terminated: bool, info: Info) -> float | None:
        self._described = self._namer.describe(observation, info)
        self._name = self._experience.name_of(self._described)
        return self._look_up(self._name, terminated)


class OnCourse(Tracker):
    """Gives `progress` its Φ: the table's until the change is made, and from then on the jump."""

    def __init__(self, inner: Tracker) -> None:
        self._inner, self.table, self._is_made = inner, inner.table, False

    def start(self, observation: Any, info: Info) -> float | None:
        value, self._is_made = self._inner.start(observation, info), False
        self.table, self.state = self._inner.table, self._inner.state
        if value is None or not (self.table and self.table.course):
            return None
        return self.table.course.unit * value

    def step(
        self, action: Any, observation: Any, reward: float, terminated: bool, info: Info
    ) -> float | None:
        inner = self._inner
        left, value = inner.number, inner.step(action, observation, reward, terminated, info)
        self.state, reached = inner.state, inner.number
        if self.table is None or (course := self.table.course) is None:
            return None
        if reached is None:
            self._is_made = self._is_made or (terminated and reward > 0)
        elif not self._is_made:
            left = reached if left is None else left
            self._is_made = course.is_made(left, reached, reward, terminated)
        value = JUMP if self._is_made else course.floor if terminated else value
        return None if value is None else course.unit * value


@contextmanager
def _without_reset(env: Env) -> Iterator[None]:
    """The builder copies an environment and resets the copy. This keeps the copy's layout."""
    core: Any = env.unwrapped
    core.reset = _keep_layout
    try:
        yield
    finally:
        del core.reset


def _keep_layout(**_: Any) -> tuple[None, dict[str, Any]]:
    return None, {}
