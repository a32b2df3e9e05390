"""All that follows from some evidence: roles, rules, tools, and the book that lists them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from toolscape.empowerment.common.arrays import Bools, Ints
from toolscape.empowerment.errors import ToolscapeError, known_name
from toolscape.empowerment.graph import StateGraph
from toolscape.empowerment.rules.book import EPISODE, WIN, Fact, Leg, Route, Rule, RuleBook
from toolscape.empowerment.rules.evidence import ABSENT, RuleEvidence
from toolscape.empowerment.rules.gaps import notes_on_gaps
from toolscape.empowerment.rules.induction import (
    Finding,
    changes_by_itself,
    costs,
    find_rules,
    used_up,
)
from toolscape.empowerment.rules.roles import find_roles
from toolscape.empowerment.rules.tool_sets import minimal_sets
from toolscape.empowerment.rules.tools import infer_tools
from toolscape.empowerment.rules.ways import Ways

SAMPLES = 24
"""Tries with fresh chance that are enough to go by."""


class Knowledge:
    def __init__(self, evidence: RuleEvidence, infers_tools: bool = True) -> None:
        self._infers_tools = infers_tools and not evidence.tools
        self.evidence, self.roles = evidence, find_roles(evidence)
        self.start = evidence.values(evidence.starts[0])
        self._ways: dict[frozenset[str], Ways] = {}

    @cached_property
    def findings(self) -> list[Finding]:
        if (depths := self.evidence.depths) is None:
            depths = self.ways(frozenset()).depths()[self.evidence.sources]
        return find_rules(self.evidence, self.roles, depths)

    @cached_property
    def _required_tools(self) -> dict[Finding, dict[str, Fact]]:
        return infer_tools(self.evidence, self.roles, self.findings)

    @property
    def _inferred(self) -> dict[Finding, dict[str, Fact]]:
        return self._required_tools if self._infers_tools else {}

    @cached_property
    def uses(self) -> dict[str, Bools]:
        """For each tool, which rows use it: as the world says, or else as the rules do."""
        evidence = self.evidence
        uses = {
            tool: np.asarray(evidence.owners == code) for code, tool in enumerate(evidence.tools)
        }
        for finding, tools in self._inferred.items():
            for tool in tools:
                uses.setdefault(tool, np.zeros(len(evidence.sources), bool))[finding.rows] = True
        return uses

    def tool_facts(self, finding: Finding) -> list[Fact]:
        """Return those of its requirements that are tools, whatever the world itself calls one."""
        return list(self._required_tools[finding].values())

    def allowed_rows(self, banned: Collection[str]) -> Bools:
        allowed = np.ones(len(self.evidence.sources), bool)
        for tool in banned:
            allowed &= ~self.uses[tool]
        return allowed

    def ways(self, banned: frozenset[str]) -> Ways:
        if banned not in self._ways:
            seen = self.evidence
            rows = np.flatnonzero(self.allowed_rows(banned) & (seen.sources != seen.targets))
            self._ways[banned] = Ways(
                seen.n_states, seen.starts[:1], seen.sources, seen.targets, rows
            )
        return self._ways[banned]

    def is_goal(self, goal: Sequence[Fact]) -> Bools:
        return np.bincount(self.evidence.where(goal), minlength=self.evidence.n_states) > 0

    def shortest_route(self, goal: tuple[Fact, ...], banned: frozenset[str]) -> Route | None:
        """Return the shortest that the rows add up to, which need not have been played whole."""
        evidence, rows = self.evidence, self.ways(banned).nearest(self.is_goal(goal))
        if rows is None:
            return None
        states = [int(evidence.starts[0]), *evidence.targets[rows].tolist()]
        return self.route(goal, states, evidence.taken[rows].tolist(), rows)

    def route(
        self,
        goal: tuple[Fact, ...],
        states: Sequence[int],
        actions: Sequence[int],
        rows: Sequence[int],
    ) -> Route:
        evidence, legs, tools = self.evidence, [], dict[str, None]()
        steps = pairwise(map(evidence.values, states))
        for (before, after), action, row in zip(steps, actions, rows, strict=True):
            used = [tool for tool, uses in self.uses.items() if uses[row]]
            tools |= dict.fromkeys(used)
            changes = {name: value for name, value in after.items() if value != before[name]}
            legs.append(Leg(evidence.actions[action], "+".join(used) or None, changes))
        return Route(goal, tuple(tools), tuple(legs), tuple(actions), self._chance(goal, rows))

    def _chance(self, goal: Sequence[Fact], rows: Sequence[int]) -> float:
        """Multiply those of the rules that the steps rest on, and not of gains along the way."""
        chances, needed = np.ones(len(rows)), {fact.entity for fact in goal}
        for finding in reversed(self.findings):
            is_number = self.evidence.variables[finding.object].numbers is not None
            is_incidental = (
                is_number or finding.object in self.roles.passing
            ) and finding.object not in needed
            if not is_incidental and (fires := np.isin(rows, finding.rows)).any():
                needed |= {fact.entity for fact in finding.requires} - {*self.roles.passing}
                inside = finding.proof.inside
                if np.any((inside.wins > 0) & (inside.wins < inside.tries - 1e-9)):
                    chances[fires] = np.minimum(chances[fires], self.chance_of(finding))
        return float(chances.prod())

    def reseeded_tries(self, finding: Finding) -> tuple[float, float]:
        """Return the successes and the tries with fresh chance, where all of its facts held."""
        evidence, rows = self.evidence, self.evidence.rows_of(finding.action)
        if evidence.reseeded is None:
            return 0.0, 0.0
        is_inside = np.isin(evidence.sources[rows], finding.proof.inside.states, kind="table")
        return evidence.reseeded[finding.rows].sum(), evidence.reseeded[rows][is_inside].sum()

    def chance_of(self, finding: Finding) -> float:
        wins, tries = self.reseeded_tries(finding)
        return float(wins / tries) if 0 < wins < tries >= SAMPLES else finding.chance

    def first_change(self, name: str) -> Fact:
        """Return the fact that an entity has changed: risen, if it is a number that can."""
        variable, value = self.evidence.variables[name], self.start[name]
        if name == EPISODE:
            return WIN
        if variable.numbers is not None and (higher := variable.numbers > float(value)).any():
            next_code = np.where(higher, variable.numbers, np.inf).argmin()
            return Fact(name, ">=", (variable.values[next_code],))
        return Fact(name, "!=", (value,))

    @cached_property
    def drifting(self) -> list[str]:
        """The entities that change whatever the agent does."""
        names = [name for name in self.start if name not in self.roles.places]
        return [name for name in names if changes_by_itself(self.evidence, self.roles, name)]

    def tools_in(
        self, before: Mapping[str, str], action: int, after: Mapping[str, str]
    ) -> list[str]:
        """Return the tools that the rules give to a step which is not in the evidence."""
        return [
            tool
            for each, tools in self._inferred.items()
            if each.action == action
            and before[each.object] != after[each.object]
            and all(fact.holds(before[fact.entity]) for fact in each.requires)
            for tool in tools
        ]

    def objects(self, given: Sequence[str] | None) -> list[str]:
        """By default, the entities that rules change, but for tools and what drifts or passes."""
        if given is not None:
            return [known_name("entity", name, self.start) for name in given]
        return [
            name for name in dict.fromkeys(f.object for f in self.findings) if self._is_object(name)
        ]

    def _is_object(self, name: str) -> bool:
        variable = self.evidence.variables[name]
        slots = {fact.entity for some in self._inferred.values() for fact in some.values()}
        if name in (*self.uses, *slots, *self.roles.places, EPISODE):
            return False
        if name in self.roles.passing:  # Such as `near_table`, once a table can be made.
            return len(variable.values) == 2 and all(
                f.entity != name for f in self._always_required
            )
        is_full = variable.numbers is not None and self.first_change(name).relation == "!="
        return not (is_full and name in self.drifting)

    def goals(self, objects: Sequence[str] | None) -> dict[str, Fact]:
        """Return what a route is to bring about, for each object and tool, and for a win."""
        goals = {tool: fact for some in self._inferred.values() for tool, fact in some.items()}
        names = [name for name in (*self.objects(objects), *self.uses) if name in self.start]
        goals |= {
            name: self.first_change(name)
            for name in names
            if name not in goals or goals[name].relation == ">="
        }
        is_won = EPISODE in self.start and len(self.evidence.where([WIN]))
        return goals | ({EPISODE: WIN} if is_won else {})

    def book(
        self,
        objects: Sequence[str] | None,
        routes: Mapping[str, Sequence[Route]],
        seed: int | None,
        steps: int,
        notes: Sequence[str] = (),
    ) -> RuleBook:
        evidence = self.evidence
        always = self._always_required
        notes = [*notes, *(f"No rule was seen to work without {fact}." for fact in always)]
        notes += notes_on_gaps(evidence, self.findings)
        return RuleBook(
            start=self.start,
            actions=evidence.actions,
            objects=tuple(self.objects(objects)),
            tools=tuple(self.uses),
            passing=self.roles.passing,
            rules=tuple(self._rule(finding, always) for finding in self.findings),
            routes={
                name: tuple(sorted(routes.get(name, ()), key=_rank)) for name in self.goals(objects)
            },
            unlocks=tuple(self._unlocks()),
            seed=seed,
            steps=steps,
            is_exhaustive=evidence.is_complete,
            notes=tuple(notes),
        )

    @cached_property
    def _always_required(self) -> list[Fact]:
        """Return absences such as `asleep=false`, which would otherwise be in every rule."""
        found, required = [], [fact for each in self.findings for fact in each.requires]
        for fact in dict.fromkeys(required):
            if fact.values == (self.start[fact.entity],) and fact.values[0] in ABSENT:
                others = [each.rows for each in self.findings if each.object != fact.entity]
                states = (
                    self.evidence.sources[np.concatenate(others)] if others else np.zeros(0, int)
                )
                if required.count(fact) >= 4 and len(self.evidence.where([fact], states)) == len(
                    states
                ):
                    found.append(fact)
        return found

    def _rule(self, finding: Finding, always: Collection[Fact]) -> Rule:
        evidence, rows = self.evidence, finding.rows
        proved = [fact for fact in finding.requires if fact not in always]
        bounded = {fact.entity for fact in proved if fact.relation == ">="}
        implied = [fact for fact in costs(evidence, finding) if fact.entity not in bounded]
        implied += self._proved_by_siblings(finding)
        requires = self._joined(
            sorted([*proved, *implied], key=lambda f: list(self.start).index(f.entity))
        )
        untested = [
            each.fact
            for each in finding.proof.untested
            if each.variable.name != EPISODE
            and not (
                each.variable.name == finding.object and each.allowed[finding.can_change].all()
            )
        ]
        untested = [fact for fact in untested if fact not in (*always, *implied)]
        spent = [name for name in used_up(evidence, finding) if name not in self.roles.passing]
        return Rule(
            finding.object,
            finding.change,
            evidence.actions[finding.action],
            requires,
            self._joined(untested),
            self.chance_of(finding),
            int(evidence.counts[rows].sum()) if evidence.is_counted else len(rows),
            tuple(tool for tool, uses in self.uses.items() if uses[rows].mean() > 0.5),
            tuple(spent),
        )

    def _proved_by_siblings(self, finding: Finding) -> list[Fact]:
        """Return what it changes from, if another change by the very same steps requires it."""
        return [
            own.fact
            for own in finding.proof.untested
            if own.variable.name == finding.object
            and own.relation == "="
            and not own.allowed[finding.can_change].all()
            and any(
                own.fact in each.requires and np.array_equal(each.rows, finding.rows)
                for each in self.findings
            )
        ]

    def _joined(self, facts: Sequence[Fact]) -> tuple[Fact, ...]:
        """Write `x>=2` and `x<=2` as `x=2`, and so too a bound on a place that is at its edge."""

        def is_exact(fact: Fact) -> bool:
            if fact.relation in ("=", "!="):
                return False
            variable = self.evidence.variables[fact.entity]
            is_edge = fact.entity in self.roles.places and variable.allowed_by(fact).sum() == 1
            return is_edge or {fact._replace(relation=r) for r in ("<=", ">=")} <= {*facts}

        return tuple(dict.fromkeys(f._replace(relation="=") if is_exact(f) else f for f in facts))

    def _unlocks(self) -> list[tuple[str, str]]:
        def usable(banned: frozenset[str]) -> list[str]:
            rows: Ints = np.flatnonzero(self.allowed_rows(banned))
            rows = rows[np.isin(self.evidence.sources[rows], self.ways(banned).order)]
            return [tool for tool, uses in self.uses.items() if uses[rows].any()]

        tools = usable(frozenset())
        left = {tool: usable(frozenset([tool])) for tool in tools}
        return [(a, b) for a in tools for b in tools if a != b and b not in left[a]]


def _rank(route: Route) -> tuple[float, int, int]:
    return -round(route.chance, 2), len(route.legs), len(route.tools)


def read_rules(graph: StateGraph, objects: Sequence[str] | None = None) -> RuleBook:
    """Return the rules of an exact graph, or of one that was recorded or read from a log."""
    if not graph.entities:
        raise ToolscapeError(
            "Rules speak of entities, and this world's states have none. In a table, give each "
            "entity a column."
        )
    if objects is None and 0 < len(graph.objects) < len(graph.entities):
        objects = graph.objects
    evidence = RuleEvidence.from_graph(graph)
    steps = int(evidence.counts.sum()) if evidence.is_counted else len(evidence.sources)
    knowledge = Knowledge(evidence)
    routes = {
        name: minimal_sets(partial(knowledge.shortest_route, (goal,)), lambda route: route.tools)
        for name, goal in knowledge.goals(objects).items()
    }
    return knowledge.book(objects, routes, None, steps)
