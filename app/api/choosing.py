"""Choosing a tool for one goal from one state: by the GNN policy, or exactly by the planner."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolscape.agents.gnn.chains.chaining import values_in
from toolscape.agents.gnn.scene import SceneGraph, needs_no_tool
from toolscape.api import verdicts
from toolscape.api.arguments import Texts, public, world_options
from toolscape.api.verdicts import ChainQuestion, Doubt, OneToolQuestion, Question, ToolRow
from toolscape.empowerment.common.arrays import Ints, as_list
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.planning.goals import Goal
from toolscape.empowerment.planning.planner import Planner, Plans
from toolscape.empowerment.results import COUNTS, EXACT, GoalChoice
from toolscape.empowerment.tools.for_goal import choose_for_goal
from toolscape.graph_builder.common.scope import MAX_STATES
from toolscape.graph_builder.common.state_names import read_values
from toolscape.kg.neighbourhood import Region
from toolscape.kg.store import Location
from toolscape.output.files import FilePath
from toolscape.output.rows import Rows
from toolscape.stored.analysing import read_goal
from toolscape.stored.explored import answers as from_rules
from toolscape.stored.explored.deciding import past_enumeration
from toolscape.stored.explored.exploration import Budget
from toolscape.stored.opening import OpenWorld, WorldOptions, log, open_to_measure
from toolscape.stored.scenes import StoredScenes
from toolscape.stored.states import find_state
from toolscape.stored.support import with_completeness

if TYPE_CHECKING:
    from toolscape.agents.gnn.policy import ToolPolicy
    from toolscape.agents.networks.geometric import HeteroData
    from toolscape.graph_builder.sources import World


_MOST_STARTS = 32


def choose(
    world: World,
    by: str,
    goal: Texts,
    objects: Texts,
    state: str | None,
    policy: FilePath | None,
    settings: WorldOptions,
    budget: Budget,
) -> Rows:
    if by == "gnn":
        require("torch_geometric", "agents", "The GNN policy")
    with open_to_measure(world, **settings) as opened:
        opened.check = lambda graph: goal and Goal.on(graph, *as_list(goal))
        is_values = by == "gnn" and "=" in (state or "")  # Rules can tell what follows from those.
        if explored := past_enumeration(opened, *budget, None if is_values else state):
            book, routes = from_rules.routes_to(explored, as_list(goal) or as_list(objects))
            if by == "planner":
                return from_rules.choose(book, routes)
            given = read_values(state, book.start) if state and is_values else {}
            found = verdicts.look_in_book(book, routes, values_in(book, given))
        else:
            chooser, number = Chooser(opened, goal, objects), find_state(opened, state)
            if by == "planner":
                return chooser.by_planner(number)
            found = chooser.look(number)
    # Only now, so that the store is not held while torch loads, and a slip is told at once.
    rows = answer(found, policy)
    return rows if explored else with_completeness(rows, opened.stored)


def answer(found: Question | list[ToolRow], policy: FilePath | None) -> Rows:
    rows = found if isinstance(found, list) else found.answer(load_policy(policy))
    return Rows(ToolRow._fields, rows)


@public
def neighbourhood(
    world: World,
    goal: Texts = None,
    state: str | None = None,
    *,
    store: Location = None,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    name: str | None = None,
    replace: bool = False,
    max_states: int = MAX_STATES,
) -> HeteroData:
    """Return what the GNN policy sees from a state, for a network of your own.

    Args:
        goal: `"OBJECT"` or `"OBJECT=VALUE"`, or several. By default the world's own task.
        state: A state's name, `start:ACTION,ACTION` or values such as `agent=3,4`. By default the
            first start.

    Returns:
        PyTorch Geometric's `HeteroData`. Its `tools` name the tool nodes.

    Example:
        >>> import toolscape
        >>> toolscape.neighbourhood("picker-near", "can").tools
        ['picker', 'body']
    """
    where = world_options(locals())
    require("torch_geometric", "agents", "A neighbourhood as HeteroData")
    with open_to_measure(world, **where) as opened:
        chooser = Chooser(opened, goal)
        scene = chooser.scene(find_state(opened, state))
    from toolscape.agents.gnn.batches import to_data

    data = to_data(scene)
    data.tools = chooser.tools
    return data


def load_policy(path: FilePath | None) -> ToolPolicy:
    """Return the policy in a file, or the shipped one. A file is read again once it changes."""
    require("torch_geometric", "agents", "The GNN policy")
    file = None if path is None else Path(path).expanduser().absolute()
    return _loaded(file, file.stat().st_mtime_ns if file and file.is_file() else 0)


@lru_cache(4)
def _loaded(path: Path | None, version: int) -> ToolPolicy:
    from toolscape.agents.gnn.policy import ToolPolicy

    return ToolPolicy.load(path)


class Chooser:
    """Ranks a world's tools for one goal, from any state. States are given by their numbers."""

    def __init__(self, opened: OpenWorld, goal: Texts, objects: Texts = None) -> None:
        if opened.is_continuous:
            raise ToolscapeError(
                f"{opened.name} is continuous, and has no transitions to plan a goal on. "
                "Select by empowerment or latency."
            )
        self._opened, self.goal = opened, read_goal(opened, goal, objects)
        self._plans_from = lru_cache(1)(self._plan)
        self.scenes = StoredScenes(opened, self.goal)
        self.tools = self.scenes.tools

    def scene(self, state: int) -> SceneGraph:
        """Return the states around one and, where a chain decides, its links as well."""
        if isinstance(found := self.look(state), OneToolQuestion):
            return found.scene
        return self.scenes.measured_scene(state) | ({} if isinstance(found, list) else found.scene)

    def look(self, state: int) -> Question | list[ToolRow]:
        """Read what the GNN's choice takes. Return what to ask a network, or else the answer."""
        scenes, view = self.scenes, self.scenes.view(state)
        goals = scenes.goals_in(view)
        if goals[view.centre]:
            log.info("The goal (%s) already holds in this state.", self.goal)
            return verdicts.body_suffices(self.tools, 0)
        is_closed = view.is_closed
        chains = None if is_closed or goals.any() else scenes.chains(state)
        is_stored = bool(chains and chains.sets and scenes.is_first_start(state))
        if chains and chains.take_several:
            if is_stored:
                return verdicts.from_the_start(chains)
            if scene := scenes.for_chain(state, chains):
                return ChainQuestion(chains, scene)
        if not (scene := scenes.for_one_tool(state)) and chains and is_stored:
            return verdicts.from_the_start(chains)
        if not needs_no_tool(scene := scene or scenes.measured_scene(state)):
            seen = self._within(view) if goals.any() else []
            is_change = [*self.goal.clauses] == [{self.goal.objects[0]: None}]
            return OneToolQuestion(self.tools, scene, seen, is_closed and bool(seen), is_change)
        if not (region := view if is_closed and scenes.is_large else scenes.around_goal(state)):
            return verdicts.from_the_planner(self._exactly(state), self._doubt)
        doubt = self._doubt if is_closed else (True, f"searched {region.radius} steps")
        return verdicts.from_the_planner(self._told(self._within(region)), doubt)

    def plans(self, state: int) -> Plans:
        """Return every state's plans for the goal as it is set in this state."""
        return self._plans_from(int(self._joint[state]) if self.goal.is_relative else 0)

    def by_planner(self, state: int) -> Rows:
        columns, doubt = GoalChoice._fields[:-1], self._doubt if self._doubt[0] else ()
        cells = [(*choice[:-1], *doubt) for choice in self._exactly(state)]
        rows = Rows((*columns, *ToolRow._fields[-2:][: len(doubt)]), cells)
        return with_completeness(rows, self._opened.stored)

    def for_training(self, by: str, policy: FilePath | None) -> str | None:
        """Return the tool or the set that is best on average over the starts, or None."""
        graph = self._opened.graph
        starts = graph.starts if len(graph.starts) else np.flatnonzero(~graph.terminal)
        network = load_policy(policy) if by == "gnn" else None
        totals = dict.fromkeys([BODY, *sorted(graph.tools)], 0.0)
        for start in starts[:: -(-len(starts) // _MOST_STARTS)].tolist():
            if network and isinstance(question := self.look(start), OneToolQuestion):
                scores = {row.tool: row.score for row in question.answer(network)}
            elif (found := self._exactly(start))[0].in_set:
                scores = {"+".join(c.tool for c in found if c.in_set): found[0].score}
            else:
                scores = {choice.tool: choice.score for choice in found}
            totals |= {tool: totals.get(tool, 0) + score for tool, score in scores.items()}
        tool = max(totals, key=totals.__getitem__)
        return None if tool == BODY else tool

    def _exactly(self, state: int) -> list[GoalChoice]:
        return self._told(choose_for_goal(self._opened.graph, self.goal, state, self.plans(state)))

    def _within(self, region: Region) -> list[GoalChoice]:
        plans = Planner(region.graph).plans(self.scenes.goals_in(region))
        return choose_for_goal(region.graph, self.goal, region.centre, plans)

    def _told(self, found: list[GoalChoice]) -> list[GoalChoice]:
        if found[0].from_start == 0:
            log.info("The goal (%s) already holds in this state.", self.goal)
        elif chain := ", then ".join(choice.tool for choice in found if choice.in_set):
            log.info("No one tool reaches the goal (%s). It takes %s.", self.goal, chain)
        elif not found[0].chosen:
            log.info("The goal (%s) cannot be brought about from this state.", self.goal)
        return found

    @property
    def _doubt(self) -> Doubt:
        return (
            (True, COUNTS) if "count" in self._opened.stored.about["optional"] else (False, EXACT)
        )

    @cached_property
    def _joint(self) -> Ints:
        return self.goal.joint_in(self._opened.graph)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._opened.graph)

    def _plan(self, now: int) -> Plans:
        return self._planner.plans(self.goal.is_met(self._joint, now))
