"""The minimal sets of tools among the ways that a search can find."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
_MAX_SEARCHES = 64


def minimal_sets(
    find: Callable[[frozenset[str]], T | None], tools_of: Callable[[T], Sequence[str]]
) -> list[T]:
    """Return a way for each minimal set of tools. `find(banned)` gives one without those."""
    found: list[T] = []
    waiting = deque([frozenset[str]()])
    seen = set(waiting)
    while waiting and len(seen) - len(waiting) < _MAX_SEARCHES:
        banned = waiting.popleft()
        way = next((each for each in found if banned.isdisjoint(tools_of(each))), None)
        if way is None and (way := find(banned)) is not None:
            found.append(way)
        for tool in () if way is None else tools_of(way):
            if (more := banned | {tool}) not in seen:
                seen.add(more)
                waiting.append(more)
    sets = [set(tools_of(way)) for way in found]
    return [way for way, its in zip(found, sets, strict=True) if not any(s < its for s in sets)]
