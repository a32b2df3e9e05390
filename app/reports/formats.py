"""Writing figures and tables as files."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from toolscape.empowerment.common.progress import tracked
from toolscape.output.files import write_file
from toolscape.output.latex import without_emoji
from toolscape.output.rows import Rows
from toolscape.reports.blocks import Figure, Table
from toolscape.reports.figures.vega import size_of
from toolscape.stored.opening import log

_PNG_PIXELS = 1800
_LONGEST_NAME = 80
_MOST_LATEX_ROWS = 500


def _to_pdf(svg: str) -> bytes:
    import vl_convert

    return vl_convert.svg_to_pdf(without_emoji(svg))


def _to_png(svg: str) -> bytes:
    import vl_convert

    return vl_convert.svg_to_png(svg, scale=_PNG_PIXELS / max(size_of(svg)))


FIGURE_FORMATS: dict[str, Callable[[str], Any]] = {"svg": str, "pdf": _to_pdf, "png": _to_png}
TABLE_FORMATS: dict[str, Callable[[Rows], Any]] = {"csv": Rows.to_csv, "tex": Rows.to_latex}


def write_blocks(
    blocks: Iterable[Figure | Table], place: Callable[[str], Path], formats: Collection[str]
) -> Iterator[tuple[Path, str]]:
    """Write each block in those of `formats` that suit it, and yield each path with its title.

    `place` gives the path for a file's name. Nothing is written until all is ready.
    """
    taken, files = set[str](), []
    for block in tracked(blocks, "Exporting", None, "figures and tables"):
        stem = _file_name(block.title, taken)
        for suffix in formats:
            if isinstance(block, Figure) and suffix in FIGURE_FORMATS:
                try:
                    content = FIGURE_FORMATS[suffix](str(block.svg).strip())
                except RuntimeError as error:  # A font of this machine that cannot be embedded.
                    log.warning("%s.%s is left out. %s", stem, suffix, str(error).splitlines()[0])
                    continue
            elif isinstance(block, Table) and suffix in TABLE_FORMATS:
                if suffix == "tex" and len(block.rows) > _MOST_LATEX_ROWS:
                    continue
                content = TABLE_FORMATS[suffix](block.rows)
            else:
                continue
            files.append((place(f"{stem}.{suffix}"), content, block.title))
    for path, content, title in files:
        yield write_file(path, content), title


def _file_name(title: str, taken: set[str]) -> str:
    plain = (
        unicodedata.normalize("NFKD", without_emoji(title).lower())
        .encode("ascii", "ignore")
        .decode()
    )
    words = "".join(letter if letter.isalnum() else " " for letter in plain).split()
    name = stem = "-".join(words)[:_LONGEST_NAME] or "untitled"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(name)
    return name
