"""Names as labels: short enough to draw, and never so short that two of them read alike."""

import operator
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from toolscape.output.latex import without_emoji
from toolscape.output.rows import cell_text

_WIDE, _NARROW = set("mwMW@%→"), set("fijlrt.,:;|!' ")


def plain(name: str) -> str:
    return without_emoji(cell_text(name))


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Cut each name to about `most` letters. A cut keeps the place where it parts from the name
    that is most like it."""
    texts = {name: plain(name) for name in names}
    ordered, labels, seen = sorted(set(texts.values())), {}, Counter[str]()
    for place, text in enumerate(ordered):
        beside = ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]
        shared = max((_alike(text, other) for other in beside), default=0)
        label = _cut(text, shared, most)
        seen[label] += 1
        labels[text] = label + f" ({seen[label]})" * (seen[label] > 1)
    return {name: labels[text] for name, text in texts.items()}


def _alike(first: str, second: str) -> int:
    """Return the length of the beginning that they share."""
    return len(list(takewhile(bool, map(operator.eq, first, second))))


def _cut(text: str, shared: int, most: int) -> str:
    if len(text) <= most:
        return text
    if shared < most - 4:
        return f"{text[: most - 1]}…"
    head = most // 3
    room = most - head - 1
    begin = min(shared - room // 2, len(text) - room)
    rest = text[begin:]
    return f"{text[:head]}…{rest if len(rest) <= room else rest[: room - 1] + '…'}"


def wrapped(names: Sequence[str], width: int, lines: int = 2) -> list[list[str]]:
    """Return each name as about that many lines."""
    labels = shortened(names, width * lines)
    return [textwrap.wrap(labels[name], width) or [""] for name in names]


def ems(text: str) -> float:
    """Return a width that holds the text in any usual sans-serif face."""

    def width(letter: str) -> float:
        if letter in _WIDE or letter == "…" or unicodedata.east_asian_width(letter) in "WF":
            return 1
        return 0.38 if letter in _NARROW else 0.62 if letter.islower() or letter == "_" else 0.76

    return sum(map(width, text))


def short(number: float) -> str:
    """Return text such as 950, 12.5k or 1.2M."""
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"
