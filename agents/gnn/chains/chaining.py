"""Backward chaining on a book's rules, which in an explored world stands for the view."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from toolscape.agents.gnn.chains.knowledge import KnownChains
from toolscape.agents.gnn.chains.sight import Outlook
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.planning.needs import ToolSet
from toolscape.empowerment.rules.book import DOWN, MOVED, UP, Fact, Route, Rule, RuleBook
from toolscape.empowerment.rules.results import ROUTES

Values = Mapping[str, str]
Wanted = tuple[Fact, ...]
"""The facts that a step is a means to, the nearest last."""
_MOST_TRIES = 20_000
_MOST_DEPTH = 100
_PASSES = 3
"""Over a rule's facts, since to bring one about may use up another."""


class Attempt(NamedTuple):
    """The rules that were applied, and the values that they leave."""

    values: Values
    rules: tuple[Rule, ...] = ()
    tries: float = 0


class Chaining:
    """Plans with the body and some tools. To walk to where a passing fact holds costs nothing."""

    def __init__(self, book: RuleBook, tools: Collection[str]) -> None:
        self._passing, self._budget = book.passing, _MOST_TRIES
        self._rules = [r for r in book.rules if r.chance > 0 and set(r.tools) <= set(tools)]
        self._made = {(rule.object, rule.change) for rule in book.rules}

    def achieve(
        self, facts: Sequence[Fact], so_far: Attempt, wanted: Wanted = (), bound: float = math.inf
    ) -> Attempt | None:
        """Go on until all the facts hold, with fewer tries in all than `bound`."""
        for _ in range(_PASSES):
            for fact in facts:
                if not (further := self._achieve_one(fact, so_far, wanted, bound)):
                    return None
                so_far = further
            if all(f.holds(so_far.values[f.entity]) or self._is_a_walk(f) for f in facts):
                return so_far
        return None

    def apply(
        self, rule: Rule, so_far: Attempt, wanted: Wanted = (), bound: float = math.inf
    ) -> Attempt | None:
        self._budget -= 1
        tries, aim = 1 / rule.chance, wanted[-1] if wanted else None
        if self._budget < 0 or len(wanted) > _MOST_DEPTH or so_far.tries + tries >= bound:
            return None
        if not (ready := self.achieve(rule.requires, so_far, wanted, bound - tries)):
            return None
        values = dict(ready.values)
        for fact in rule.requires:
            if fact.entity in rule.uses_up:
                spent = fact.relation == ">=" and float(fact.values[0])
                values[fact.entity] = _plus(values[fact.entity], -spent) if spent else ""
        values[rule.object] = _value_after(rule, ready.values[rule.object], aim)
        return Attempt(values, (*ready.rules, rule), ready.tries + tries)

    def _achieve_one(
        self, fact: Fact, so_far: Attempt, wanted: Wanted, bound: float
    ) -> Attempt | None:
        seen = set[str]()
        while not (fact.holds(value := so_far.values[fact.entity]) or self._is_a_walk(fact)):
            if fact in wanted or value in seen:  # A rule's own needs may undo what it brings.
                return None
            seen.add(value)
            best = None
            for rule in self._rules:
                if _helps(rule, value, fact):
                    to_beat = best.tries if best else bound
                    best = self.apply(rule, so_far, (*wanted, fact), to_beat) or best
            if not best:
                return None
            so_far = best
        return so_far

    def _is_a_walk(self, fact: Fact) -> bool:
        is_made = fact.relation == "=" and all((fact.entity, v) in self._made for v in fact.values)
        return fact.entity in self._passing and not is_made


class BookWays:
    """The routes from the start to one goal, best first, as seen from other values."""

    def __init__(self, book: RuleBook, routes: Sequence[Route], values: Values) -> None:
        self._book, self._now = book, Attempt(values)
        self._routes = {route.tools: route for route in reversed(routes)}
        self._ways = cache(self._find_ways)
        sets = [ToolSet(route.tools, len(route.legs), route.chance) for route in routes]
        self.chains = KnownChains.of((*book.tools, BODY), sets, book.unlocks, ROUTES)

    def steps_by_hand(self) -> float | None:
        """Return the steps with the body alone, or None where the rules show no such way."""
        found = (self._ways(tools).get(None) for tools in self._routes)
        return min((way[-1][0] for way in found if way), default=None)

    def sights(self) -> Iterator[Outlook]:
        for each in self.chains.sets:
            sight, ways = Outlook.blank(len(each.tools)), self._ways(each.tools)
            for first, tool in enumerate(each.tools):
                used = 0
                for steps, rule in ways.get(tool, ()):
                    for member in map(each.tools.index, rule.tools):
                        if not used >> member & 1:
                            used |= 1 << member
                            sight.steps[first, member], sight.ways[first, member] = steps, used
                            sight.progress[first, used.bit_count()] = steps
                    sight.steps[first, -1], sight.ways[first, -1] = steps, used
            yield sight

    def _find_ways(self, tools: tuple[str, ...]) -> dict[str | None, list[tuple[float, Rule]]]:
        """For each first tool, or None for no tool: each rule of a plan, and the steps by then.

        Rules do not say how far apart things are, so a try takes the route's mean steps for one.
        """
        book, route = self._book, self._routes[tools]
        gates = self._gates(route)

        def finish(so_far: Attempt | None) -> Attempt | None:
            chaining = Chaining(book, route.tools)
            for facts in (*gates, route.goal):
                so_far = so_far and chaining.achieve(facts, so_far)
            return so_far

        whole, plan = finish(Attempt(book.start)), finish(self._now)
        if not (whole and whole.rules and plan and plan.rules):
            return {}
        plans, by_hand = [plan], Chaining(book, ())
        for rule in dict.fromkeys(rule for rule in plan.rules if rule.tools):
            ready = by_hand.achieve(rule.requires, self._now)
            if other := finish(ready and Chaining(book, route.tools).apply(rule, ready)):
                plans.append(other)
        ways: dict[str | None, list[tuple[float, Rule]]] = {}
        for each in sorted(plans, key=lambda way: way.tries):
            steps = np.cumsum([len(route.legs) / whole.tries / rule.chance for rule in each.rules])
            first = next((tool for rule in each.rules for tool in rule.tools), None)
            ways.setdefault(first, list(zip(steps.tolist(), each.rules, strict=True)))
        return ways

    def _gates(self, route: Route) -> list[list[Fact]]:
        """Return what the route changed with each tool that the rules give no reason for.

        A door is in no rule for what lies behind it.
        """
        plan = Chaining(self._book, route.tools).achieve(route.goal, Attempt(self._book.start))
        explained, gates = (
            {tool for rule in (plan.rules if plan else ()) for tool in rule.tools},
            [],
        )
        for tool in (tool for tool in route.tools if tool not in explained):
            leg = next(leg for leg in route.legs if tool in (leg.tool or "").split("+"))
            rules = (rule for rule in self._book.rules if tool in rule.tools)
            names = {rule.object for rule in rules} & leg.changes.keys() - set(self._book.passing)
            gates.append([Fact(name, "!=", (self._book.start[name],)) for name in sorted(names)])
        return gates


def values_in(book: RuleBook, given: Values) -> Values:
    """Return the start's values with some others, which must be such as the book speaks of."""
    for name, value in given.items():
        rules = [rule for rule in book.rules if rule.object == name]
        changes = {rule.change for rule in rules}
        if changes & {UP, DOWN} and not Fact(name, ">=", (value,)).holds(value):
            raise ToolscapeError(f"{name} is a number, and cannot be {value!r}.")
        facts = (fact for rule in book.rules for fact in rule.requires if fact.entity == name)
        known = sorted({book.start[name], *changes, *(v for fact in facts for v in fact.values)})
        if not (changes & {UP, DOWN, MOVED} or name in book.passing or value in known):
            raise unknown_name(f"value of {name}", value, known)
    return {**book.start, **given}


def _helps(rule: Rule, value: str, fact: Fact) -> bool:
    if rule.object != fact.entity:
        return False
    if rule.change not in (UP, DOWN) or fact.relation == "!=":
        return fact.holds(_value_after(rule, value, fact))
    return (float(fact.values[0]) > float(value or 0)) == (rule.change == UP)


def _value_after(rule: Rule, value: str, aim: Fact | None) -> str:
    if rule.change in (UP, DOWN):
        gap = abs(float(aim.values[0]) - float(value or 0)) if aim and aim.relation == "=" else 1
        return _plus(value, min(gap, 1) * (1 if rule.change == UP else -1))
    if rule.change == MOVED:
        return aim.values[0] if aim and aim.relation == "=" else MOVED
    return rule.change


def _plus(value: str, amount: float) -> str:
    return f"{float(value or 0) + amount:g}"
