"""Goals in a world that was explored: reading them, and what its book says of reaching them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast

from toolscape.empowerment.errors import ToolscapeError, known_name
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.results import GoalChoice
from toolscape.empowerment.rules.book import Fact, Route, RuleBook, is_had, says_open
from toolscape.empowerment.rules.results import making_rules

_FACT = re.compile(r"(.*?)\s*(>=|<=|!=|=)\s*(.*)")


def read_fact(text: str, start: Mapping[str, str], book: RuleBook | None = None) -> Fact:
    """Read `wood>=5`, `door=open`, or a bare name, which stands for its first change."""
    routes = book.routes if book else {}
    if text in start or not (parts := _FACT.fullmatch(text)):
        name = known_name("object", text, dict.fromkeys([*start, *routes]))
        if routes.get(name):
            return routes[name][0].goal[0]
        name = known_name("object", name, start)
        return Fact(name, "!=", (start[name],))
    name, relation = known_name("object", parts[1], start), parts[2]
    fact = Fact(name, cast("Literal['=', '!=', '>=', '<=']", relation), tuple(parts[3].split("|")))
    if relation in (">=", "<=") and not (fact.holds(parts[3]) and _is_number(start[name])):
        raise ToolscapeError(f"The goal {text} compares numbers, but {name} is {start[name]}.")
    return fact


def _is_number(value: str) -> bool:
    return Fact("", ">=", (value,)).holds(value)


def holds(goal: Sequence[Fact], values: Mapping[str, str]) -> bool:
    return all(fact.holds(values[fact.entity]) for fact in goal)


def states_along(book: RuleBook, route: Route) -> list[dict[str, str]]:
    """Return every entity's value after each step."""
    values = dict(book.start)
    return [values := values | dict(leg.changes) for leg in route.legs]


def listed_route(
    book: RuleBook, goal: tuple[Fact, ...], tools: Collection[str] | None
) -> Route | None:
    """Return the best of the book's own routes to this very goal, with any tools or only these."""
    if holds(goal, book.start):
        return Route(goal, (), (), ())
    routes = (route for some in book.routes.values() for route in some if route.goal == goal)
    return next((each for each in routes if tools is None or set(each.tools) <= {*tools}), None)


def with_routes(book: RuleBook, routes: Mapping[str, Sequence[Route]]) -> RuleBook:
    """Return the book as if these were its objects."""
    listed = {name: tuple(some) for name, some in routes.items()}
    return replace(book, objects=tuple(routes), routes=listed)


def untested_gains(book: RuleBook, name: str) -> list[Fact]:
    """Return the things that were had at each change of an entity, yet are in no set for it."""
    listed = {name, *book.passing, *(t for r in book.routes.get(name, ()) for t in r.tools)}
    rules = making_rules(book, name)
    return [
        fact
        for fact in (rules[0].untested if rules else ())
        if is_had(fact)
        and not says_open(fact)
        and fact.entity not in (*listed, *(each.entity for each in rules[0].requires))
        and not holds([fact], book.start)
        and all(fact in rule.untested for rule in rules)
    ]


def sure_chance(route: Route) -> float | None:
    """A policy may try again where a route fails, so only a sure route tells the best chance."""
    return 1.0 if route.chance == 1 else None


def choices_for(tools: Sequence[str], routes: Sequence[Route]) -> list[tuple[object, ...]]:
    """Return the fields of a `GoalChoice` for every tool and the body, from each set's route."""
    alone = {
        tool: min(own, key=lambda route: len(route.legs))
        for tool in (*tools, BODY)
        if (own := [route for route in routes if set(route.tools) <= {tool}])
    }
    best = min(alone.values(), key=lambda route: len(route.legs), default=None)
    if best and best.tools:
        chosen = [tool for tool, route in alone.items() if len(route.legs) == len(best.legs)]
    else:
        chosen = [BODY] if best else list(routes[0].tools if routes else ())
    ways = alone or dict.fromkeys(chosen, routes[0] if routes else None)

    def choice(tool: str) -> tuple[object, ...]:
        route, own = ways.get(tool), alone.get(tool)
        steps = None if route is None else len(route.legs)
        return (
            tool,
            None if steps is None else 1 / max(steps, 1),
            steps,
            route and sure_chance(route),
            tool in chosen,
            own and len(own.legs),
            bool(routes) and all(tool in each.tools for each in routes),
        )

    others = {*tools, BODY} - {*chosen}
    rest = sorted(others, key=lambda t: (t not in alone, t in alone and len(alone[t].legs), t))
    return [choice(tool) for tool in (*chosen, *rest)]


CHOICE_COLUMNS = GoalChoice._fields[:-1]
