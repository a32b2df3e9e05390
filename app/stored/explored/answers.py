"""The rows of each call, from the rules and routes of a world that has no graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from toolscape.empowerment.errors import ToolscapeError, known_name
from toolscape.empowerment.graph import BODY
from toolscape.empowerment.inputs.tools import ALL, join_tools, split_tools
from toolscape.empowerment.results import FROM_START, Result
from toolscape.empowerment.rules import goals
from toolscape.empowerment.rules.book import EPISODE, WIN, Fact, Route, RuleBook
from toolscape.empowerment.rules.results import ROUTES, results_of
from toolscape.empowerment.rules.tool_sets import minimal_sets
from toolscape.empowerment.tools.selection import rank
from toolscape.graph_builder.common.entities import state_name
from toolscape.output.explored import PlayedPlan
from toolscape.output.rows import Rows
from toolscape.stored.arguments import warn_unused
from toolscape.stored.explored.exploration import Exploration
from toolscape.stored.matrices import ABOUT, matrix_columns
from toolscape.stored.opening import log
from toolscape.stored.ranking import say_how_it_is_ranked, selection_columns

_DOUBT = ("estimate", "method")
_TO_SHORTEN = 10_000
"""The steps to spend on a route to a goal that an earlier search has reached."""


def needs(explored: Exploration, names: Sequence[str], most: int) -> Rows:
    book, cells = _book_for(explored, names, with_win=True), list[tuple[object, ...]]()
    for name, routes in book.routes.items():
        cells += [
            (name, list(route.tools), len(route.legs), goals.sure_chance(route), True)
            for route in routes[:most]
        ] or [(name, None, None, None, True)]
        if len(routes) > most:
            log.warning("The list for %s is cut short: it has more tool sets.", name)
    if lucky := [name for name, some in book.routes.items() if any(r.chance < 1 for r in some)]:
        log.info("The way to %s takes luck, so the best chance is not known.", ", ".join(lucky))
    return Rows(("object", "tools", "steps", "chance", "estimate"), cells)


def matrix(explored: Exploration, names: Sequence[str], horizon: int) -> Rows:
    book, columns = _book_for(explored, names, horizon), (*ABOUT, *matrix_columns(), *_DOUBT)
    log.info("Bits are those of one step, where a rule applies. Other measures take a graph.")
    cells = (
        _cells(columns, bits, role, empowerment=bits.value)
        for name in book.objects
        for bits, role in zip(*_results(book, name), strict=True)
    )
    return Rows(columns, cells)


def select(
    explored: Exploration, by: str, names: Sequence[str], goal: Sequence[str], horizon: int
) -> Rows:
    if goal and not names:
        start = (explored.book or explored.survey(goal)).start
        names = [goals.read_fact(text, start, explored.book).entity for text in goal]
    book = _book_for(explored, names, horizon)
    if len(book.objects) != 1:
        known = ", ".join(book.objects if book.objects and not names else book.start)
        raise ToolscapeError(f"Say which one object with --object. This world has: {known}.")
    results, roles = _results(book, book.objects[0])
    if by == "latency":
        log.info("Latency takes a graph, so tools are ranked by their steps from the start.")
        speeds = [1 / role.value if role.value else 0.0 for role in roles]
        results = [
            replace(result, value=speed, lower=speed, upper=speed)
            for result, speed in zip(results, speeds, strict=True)
        ]
    choices, role_of = rank(results, roles), {role.tool: role for role in roles}
    say_how_it_is_ranked(results, roles, {each.result.tool for each in choices}, ())
    columns, cells = (*selection_columns(by), *_DOUBT), []
    for choice in choices:
        own = {"score": None, "gain": None} if by == "latency" else {"score": choice.score}
        role = role_of[choice.result.tool]
        cells.append(_cells(columns, choice.result, role, chosen=choice.chosen, **own))
    return Rows(columns, cells)


def discoveries(explored: Exploration, names: Sequence[str]) -> Rows:
    """Each tool of a set matters from the length of the shortest route that uses it."""
    found = {
        (tool, name): (len(route.legs), FROM_START, True, ROUTES)
        for name, routes in _book_for(explored, names, with_win=True).routes.items()
        for route in sorted(routes, key=lambda route: -len(route.legs))
        for tool in route.tools
    }
    return Rows((*ABOUT, "basis", *_DOUBT), ((*key, *rest) for key, rest in found.items()))


def routes_to(explored: Exploration, texts: Sequence[str]) -> tuple[RuleBook, list[Route]]:
    """Return the book, and a route to the goal with each set of tools, best first."""
    goal, _ = _reach(explored, texts, ())
    assert explored.book
    routes = _sets(explored, goal)
    _say_what_it_rests_on(explored, () if routes else [_text(goal)])
    return explored.book, routes


def choose(book: RuleBook, routes: Sequence[Route]) -> Rows:
    cells = goals.choices_for(book.tools, routes)
    return Rows((*goals.CHOICE_COLUMNS, *_DOUBT), ((*each, True, ROUTES) for each in cells))


def plan(explored: Exploration, texts: Sequence[str], tools: Sequence[str]) -> Rows:
    goal, route = _reach(explored, texts, tools)
    book = explored.book
    assert book
    if route is None:
        means, advice = "", _how_to_go_on(explored)
        if tools and (other := explored.recall(goal, None)):
            means = f" with {', '.join(tools).replace(BODY, 'the body')} alone"
            advice = f" There is one with {', '.join(other.tools)}."
        elif not texts:
            advice += f" If it has no win, give a goal, such as --goal {_example(book)}."
        raise ToolscapeError(
            f"No way to {_text(goal)}{means} was found within {book.steps:,} steps.{advice}"
        )
    _say_what_it_rests_on(explored, ())
    if not route.legs:
        log.info("The goal (%s) already holds at the start.", _text(goal))
    else:
        actions = list(route.actions)
        log.info(
            "To replay it, start an episode with seed %s and take the actions %s.",
            book.seed,
            actions,
        )
    if route.chance < 1:
        log.info(
            "With other luck, the same actions work with a chance of about %.2g.", route.chance
        )
    if book.max_steps and len(route.legs) > book.max_steps:
        log.warning("The plan is longer than the environment's limit of %d steps.", book.max_steps)
    hidden = {*book.passing} - {*book.objects, *(fact.entity for fact in goal)}
    steps = [
        (
            leg.action,
            leg.tool or BODY,
            {name: value for name, value in leg.changes.items() if name not in hidden},
            state_name({name: value for name, value in values.items() if name != EPISODE}),
        )
        for leg, values in zip(route.legs, goals.states_along(book, route), strict=True)
    ]
    return PlayedPlan(steps, route.actions, book.seed or 0)


def _reach(
    explored: Exploration, texts: Sequence[str], names: Sequence[str]
) -> tuple[tuple[Fact, ...], Route | None]:
    """Return the goal and a route to it, after searching on if there is none yet."""

    def read(start: dict[str, str]) -> tuple[Fact, ...]:
        return tuple(goals.read_fact(text, start, explored.book) for text in texts) or (WIN,)

    def allowed(known: Sequence[str]) -> tuple[str, ...] | None:
        return split_tools(join_tools(names), known) if names else None

    wanted = [tool for name in names for tool in (name, *name.split("+"))]
    is_any = not names or ALL in wanted
    if not texts:
        log.info("The goal: to win the episode. Choose another with --goal.")
    if book := explored.book:
        goal = read(dict(book.start))
        if not explored.can_play:
            return goal, explored.recall(goal, allowed(book.tools))
        is_known = {*names} <= {*book.tools, BODY, ALL}
        if is_known and (route := goals.listed_route(book, goal, allowed(book.tools))):
            explored.check_replays()
            return goal, route
    with explored.searching() as search:
        goal = read(search.start)
        if not (route := search.route(goal, spare=_TO_SHORTEN) if book else None):
            explored.run(search, goal)
            route = search.route(goal)
        if route and not is_any:
            route = search.route(goal, wanted, spare=_TO_SHORTEN)
            if not route and explored.has_steps_left:
                explored.run(search)
                route = search.route(goal, wanted)
    assert explored.book
    allowed(explored.book.tools)  # Only the search can tell that a name is no tool.
    return goal, route


def _book_for(
    explored: Exploration, names: Sequence[str], horizon: int = 0, *, with_win: bool = False
) -> RuleBook:
    """Return the book, with routes for just these objects, or by default for its own."""
    book = explored.survey(names)
    warn_unused("Rules speak of single steps", horizon=horizon > 1)
    known = dict.fromkeys([*book.start, *book.routes])
    names = [known_name("object", name, known) for name in names]
    if not names:
        is_won = EPISODE in book.routes and (with_win or not book.objects)
        names = [*book.objects, *[EPISODE] * is_won]
    routes = {
        name: book.routes[name]
        if name in book.routes
        else _sets(explored, (WIN if name == EPISODE else goals.read_fact(name, book.start),))
        for name in names
    }
    _say_what_it_rests_on(explored, [name for name, some in routes.items() if not some])
    for name in names:
        if unsure := goals.untested_gains(book, name):
            log.warning("%s may also need what is untested: %s.", name, _text(unsure, ", "))
    if not names:
        log.warning("No rule was found that changes an object.%s", _how_to_go_on(explored))
    return goals.with_routes(book, routes)


def _sets(explored: Exploration, goal: tuple[Fact, ...]) -> list[Route]:
    assert explored.book
    tools = set(explored.book.tools)
    found = minimal_sets(lambda banned: explored.recall(goal, tools - banned), lambda r: r.tools)
    return sorted(found, key=lambda route: len(route.legs))


def _results(book: RuleBook, name: str) -> tuple[list[Result], list[Result]]:
    """Return each tool's bits and its role, with the body's last."""
    found = [result for result in results_of(book) if result.object == name]
    bits, roles = ([r for r in found if r.measure == each] for each in ("empowerment", FROM_START))
    return bits, roles


def _cells(columns: Sequence[str], bits: Result, role: Result, **own: object) -> list[object]:
    cells = {name: getattr(bits, name) for name in (*ABOUT, "gain", *_DOUBT)}
    cells |= {FROM_START: role.steps, "needed": role.needed, **own}
    return [cells.get(name) for name in columns]


def _say_what_it_rests_on(explored: Exploration, unreached: Sequence[str]) -> None:
    book = explored.book
    assert book
    steps = f"{book.steps:,}"
    log.info(
        "These are estimates, from %s steps of search with seed %s. There may be shorter ways, "
        "and other tools.",
        *(steps, book.seed),
    )
    for note in book.notes:
        log.info("%s", note)
    if unreached:
        names, advice = ", ".join(unreached), _how_to_go_on(explored)
        log.warning("No way to %s was found within %s steps.%s", names, steps, advice)


def _how_to_go_on(explored: Exploration) -> str:
    if explored.status.is_exhausted:
        return " It has tried every action in every state that it saw."
    if explored.can_play:
        return " There may be one: search on with a larger --steps."
    return " There may be one: explore the environment again, with more steps."


def _text(goal: Sequence[Fact], joiner: str = " and ") -> str:
    return "a win" if tuple(goal) == (WIN,) else joiner.join(map(str, goal))


def _example(book: RuleBook) -> str:
    return (*book.start, *book.objects)[-1 if book.objects else 0]
