"""The rows of `select --by gnn`: from a network's verdict, a stored chain or the planner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from toolscape.agents.gnn.chains.chaining import BookWays
from toolscape.agents.gnn.chains.knowledge import KnownChains
from toolscape.agents.gnn.chains.scene import (
    link_column,
    make_chain_scene,
    open_links,
    still_to_use,
)
from toolscape.agents.gnn.scene import LATENCY_UNIT, LOST, READING, SceneGraph, has_control
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.results import EXACT, GoalChoice
from toolscape.empowerment.rules.book import Route, RuleBook
from toolscape.empowerment.rules.goals import choices_for, holds
from toolscape.empowerment.rules.results import ROUTES
from toolscape.stored.opening import log

if TYPE_CHECKING:
    from toolscape.agents.gnn.policy import ToolPolicy

Doubt = tuple[bool, str]
_TIE = 1e-3


class ToolRow(NamedTuple):
    tool: str
    score: float = 0.0
    steps: float | None = None
    chosen: bool = False
    from_start: int | None = None
    needed: bool = False
    estimate: bool = True
    method: str = "gnn"


class OneToolQuestion(NamedTuple):
    tools: Sequence[str]
    scene: SceneGraph
    in_view: Sequence[GoalChoice]
    """What the planner finds within the view, if the goal is there."""
    is_closed: bool
    """Whether nothing lies beyond the view."""
    is_change: bool

    def answer(self, policy: ToolPolicy) -> list[ToolRow]:
        """Rank by the network. What has no control over the goal's objects comes last."""
        verdict, able = policy.judge(self.scene), has_control(self.scene)
        if verdict.steps.min() >= LOST:
            log.info("No one tool seems to reach the goal. Try --by planner.")
        behind = np.where(able, verdict.logits[able].max() - verdict.logits, np.inf)
        steps = [each if each < LOST else None for each in verdict.steps.tolist()]
        scores, chosen = verdict.scores.round(6).tolist(), (behind < _TIE).tolist()
        cells = zip(self.tools, scores, steps, chosen, *self._roles(steps), strict=True)
        rows = [ToolRow(*each) for each in cells]
        order = np.lexsort((np.array(self.tools), -verdict.scores * ~able, (behind / _TIE).round()))
        return [rows[place] for place in order]

    def _roles(self, steps: list[float | None]) -> tuple[list[int | None], list[bool]]:
        """Return `from_start` and `needed`: exact as far as the view goes, and estimated beyond."""
        seen = {choice.tool: choice for choice in self.in_view}
        if self.is_closed:
            return [seen[t].from_start for t in self.tools], [seen[t].needed for t in self.tools]
        latency = LATENCY_UNIT * self.scene[READING]["edge_attr"][: len(steps), 0]
        guesses = latency.tolist() if self.is_change else steps
        fewest = [
            (seen and seen[tool].from_start) or (round(guess) if able and guess else None)
            for tool, guess, able in zip(self.tools, guesses, has_control(self.scene), strict=True)
        ]
        able = [tool for tool, each in zip(self.tools, fewest, strict=True) if each is not None]
        return fewest, [able == [t] != [BODY] and (not seen or seen[t].needed) for t in self.tools]


class ChainQuestion(NamedTuple):
    chains: KnownChains
    scene: SceneGraph

    def answer(self, policy: ToolPolicy) -> list[ToolRow]:
        """The rest of the best link's set is chosen, with the next tool first."""
        verdict, tools = policy.judge(self.scene), self.chains.tools
        assert verdict.link is not None
        rest = still_to_use(self.scene, verdict.link)
        scores = dict(zip(tools, verdict.scores.round(6).tolist(), strict=True))
        rows = _chain_rows(self.chains, [tools[n] for n in rest], float(verdict.steps[rest[0]]))
        rows = [row._replace(score=scores[row.tool]) for row in rows]
        return rows[: len(rest)] + sorted(rows[len(rest) :], key=lambda row: -row.score)


Question = OneToolQuestion | ChainQuestion


def look_in_book(
    book: RuleBook, routes: Sequence[Route], values: Mapping[str, str]
) -> Question | list[ToolRow]:
    """Return what to ask the network in an explored world, or else the answer.

    From the start, the routes were played, so they overrule what follows from the rules.
    """
    ways, doubt, is_start = BookWays(book, routes, values), (True, ROUTES), values == book.start
    chains, tools = ways.chains, ways.chains.tools
    if routes and holds(routes[0].goal, values):
        return body_suffices(tools, 0)
    if not is_start and (steps := ways.steps_by_hand()):
        return body_suffices(tools, round(steps), doubt)
    if chains.take_several if is_start else chains.sets:
        scene = make_chain_scene(chains, ways.sights())
        if len(open_links(scene)) and not (is_start and link_column(scene, "done").any()):
            return ChainQuestion(chains, scene)
    if routes and not is_start:
        raise ToolscapeError(
            "The rules show no way from that state to the goal. Leave out --state for the route "
            "from the start."
        )
    played = cast("list[tuple[Any, ...]]", choices_for(book.tools, routes))
    return from_the_planner([GoalChoice(*cells) for cells in played], doubt)


def from_the_start(chains: KnownChains) -> list[ToolRow]:
    """Return what is stored. As with the planner, a tool that suffices alone comes before a set."""
    singles = {each.tools[0]: each for each in chains.sets if len(each.tools) == 1}
    best, how = next(iter(singles.values()), chains.sets[0]), chains.method
    return [
        row._replace(
            score=row.chosen / len(best.tools),
            steps=singles[row.tool].steps if row.tool in singles else row.steps,
            from_start=chains.alone.get(row.tool),
            estimate=how != EXACT,
            method=how,
        )
        for row in _chain_rows(chains, best.tools, best.steps)
    ]


def from_the_planner(found: Sequence[GoalChoice], doubt: Doubt) -> list[ToolRow]:
    share = 1 / max(1, sum(choice.chosen for choice in found))
    return [
        ToolRow(c.tool, share * c.chosen, c.steps, c.chosen, c.from_start, c.needed, *doubt)
        for c in found
    ]


def body_suffices(tools: Sequence[str], steps: int, doubt: Doubt = (False, EXACT)) -> list[ToolRow]:
    ordered = BODY, *sorted(tools[:-1])
    return [
        ToolRow(t, float(t == BODY), float(steps), t == BODY, steps, False, *doubt) for t in ordered
    ]


def _chain_rows(chains: KnownChains, rest: Sequence[str], steps: float) -> list[ToolRow]:
    if len(rest) > 1:
        log.info("No one tool seems to reach the goal. It takes %s.", ", then ".join(rest))
    alone = round(steps) if len(rest) == 1 else None
    rows = [ToolRow(tool, 0, steps, True, alone, tool in chains.needed) for tool in rest]
    return rows + [ToolRow(tool) for tool in sorted(set(chains.tools) - set(rest))]
