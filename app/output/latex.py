"""Tables that plain pdfLaTeX can set, whatever their cells hold, and that fit across a page."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

_LINE, _CELL, _GAP = 90, 24, 3
"""In letters: what fits across a page, the longest cell that never wraps, and a gap."""
_MOST_KEYS = 2
_EMOJI_STYLE = re.compile("[\ufe0f\u20e3\U000e0020-\U000e007f]|\u200d(?=[\u2600-\U0001faff])")
_NOT_IN_LATEX = re.compile(
    "((?:[^ -\u017e\u0391-\u03a1\u03a3-\u03c9\u2013\u2014\u2018\u2019“”†•…←↑→↓≈≤≥≠−∞€]"
    "|[«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų\u00b8])+)"
)
"""Letters for which pdfLaTeX needs a package or another font encoding."""


class Column(NamedTuple):
    cells: list[str]
    """The first is its heading."""
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(len, self.cells))

    @property
    def least_width(self) -> int:
        """A word cannot wrap."""
        word = max(map(len, " ".join(self.cells).split()), default=0)
        return min(self.width, max(_CELL, word * 5 // 4))


def tabular(columns: Sequence[Column]) -> str:
    """Long cells wrap. Columns that still do not fit go on below, after those that name a row."""
    keys = list(takewhile(lambda each: not each.is_number, columns[:_MOST_KEYS]))
    if _least_width(keys) > _LINE / 2:
        keys = keys[:1]
    parts = [list(columns[: len(keys) + 1])]
    for column in columns[len(keys) + 1 :]:
        if _least_width([*parts[-1], column]) > _LINE:
            parts.append(list(keys))
        parts[-1].append(column)
    if len(parts) == 1:
        return _part(parts[0])
    stacked = " \\\\\n\\\\\n".join(map(_part, parts))
    return f"\\begin{{tabular}}{{@{{}}l@{{}}}}\n{stacked}\n\\end{{tabular}}"


def _least_width(columns: Sequence[Column]) -> int:
    return sum(column.least_width + _GAP for column in columns)


def _part(columns: Sequence[Column]) -> str:
    spare = max(_LINE - _least_width(columns), 0)
    wanted = sum(column.width - column.least_width for column in columns)

    def side(column: Column) -> str:
        if (more := column.width - column.least_width) and wanted > spare:
            return f"p{{{(column.least_width + more * spare // wanted) // 2}em}}"
        return "r" if column.is_number else "l"

    rows = zip(*(column.cells for column in columns), strict=True)
    # The braces keep a leading [ or * from being read as part of the line break before it.
    head, *body = ["{}" + " & ".join(map(_cell, row)) + r" \\" for row in rows] or [""]
    lines = [rf"\begin{{tabular}}{{{''.join(map(side, columns))}}}", r"\hline", head, r"\hline"]
    return "\n".join([*lines, *body, r"\hline", r"\end{tabular}"])


def without_emoji(text: str) -> str:
    """Spell emoji out, as in `[key]`. Neither pdfLaTeX nor the PDF writer can set their fonts."""

    def spelled(letter: str) -> str:
        is_wide = unicodedata.east_asian_width(letter) == "W" or letter >= "\U0001f000"
        if not is_wide or unicodedata.category(letter) not in ("So", "Sk", "Cn"):
            return letter
        return f"[{unicodedata.name(letter, f'U+{ord(letter):X}').lower()}]"

    return text if text.isascii() else "".join(map(spelled, _EMOJI_STYLE.sub("", text)))


def _cell(text: str) -> str:
    """XeLaTeX and LuaLaTeX get any letter as it is. Where pdfLaTeX has none, it gets the code."""
    from pylatexenc.latexencode import unicode_to_latex

    parts = _NOT_IN_LATEX.split(without_emoji(unicodedata.normalize("NFC", text)))
    parts[::2] = (unicode_to_latex(part).replace("|", r"\textbar{}") for part in parts[::2])
    for place in range(1, len(parts), 2):
        codes = "".join(f"[U+{ord(letter):04X}]" for letter in parts[place])
        parts[place] = rf"{{\ifdefined\Umathcode{{}}{parts[place]}\else{codes}\fi}}"
    return "".join(parts)
