"""The `reproduce` call: the thesis's figures and tables, made again."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from toolscape.agents.learner import ALGORITHMS
from toolscape.blocks import Job
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.files import make_folder
from toolscape.kg.store import Location
from toolscape.opening import log
from toolscape.rows import Rows
from toolscape.thesis import AS_PUBLISHED, ITEMS
from toolscape.thesis_parts import SIZES, Learning, Part


def reproduce(
    names: str | Sequence[str] = (),
    *,
    size: str = "quick",
    out: str | os.PathLike[str] = "toolscape-thesis",
    workers: int | None = None,
    store: Location = None,
) -> Rows:
    """List the thesis's figures and tables or, given `names`, make each in a folder under `out`.

    A name is such as `figure-5.9`, `5.9` or `table-6.2`, or `all`. `size` matters to those that
    train: `quick` is 2 seeds of 200,000 steps, and `full` 10 of 1,000,000. Stored runs are reused.
    """
    if size not in SIZES:
        raise unknown_name("size", size, SIZES)
    chosen = [
        item for text in ([names] if isinstance(names, str) else names) for item in _read(text)
    ]
    if not chosen:
        listed = [(name, ITEMS[name][0], *_describe(name)) for name in sorted(ITEMS, key=_order)]
        return Rows(("name", "shows", "world", "layout", "trains"), listed)
    root = make_folder(out)
    job, rows = Job(size, store, root / "checkpoints", workers), []
    for name in dict.fromkeys(chosen):
        (about, parts), (_, layout, trains) = ITEMS[name], _describe(name)
        log.info("%s: %s.", name, about)
        made = [part.make(job) for part in parts]
        settings = {
            "name": name,
            "shows": about,
            "layout": layout,
            "toolscape": version("toolscape"),
            "parts": [_settings(part, size) for part in parts],
            "results": [each.summary for each in made],
        }
        files = {"settings.json": json.dumps(settings, indent=2, ensure_ascii=False)}
        for letter, each in zip(["-a", "-b"] if made[1:] else [""], made, strict=True):
            files[f"data{letter}.csv"] = each.data.to_csv()
            if each.figure:
                files[f"figure{letter}.svg"] = each.figure.strip()
        folder = make_folder(root / (f"{name}-{size}" if trains else name))
        for file, text in files.items():
            (folder / file).write_text(text + "\n", "utf-8")
        rows.append((name, layout, " | ".join(each.summary for each in made), str(folder)))
    return Rows(("name", "layout", "result", "folder"), rows)


def _read(text: str) -> list[str]:
    if text == "all":
        return [name for name in sorted(ITEMS, key=_order) if ITEMS[name][1]]
    found = re.fullmatch(r"(fig|tab)?[a-z]*[-_ .]*(\d+\.\d+)", text.strip().lower())
    name = f"{'table' if found[1] == 'tab' else 'figure'}-{found[2]}" if found else text
    if name not in ITEMS:
        raise ToolscapeError(f"The thesis has no {text!r} to rerun. List all: toolscape reproduce")
    if not ITEMS[name][1]:
        raise ToolscapeError(f"{name} is a diagram, so there is nothing to rerun.")
    return [name]


def _order(name: str) -> tuple[int, str, int]:
    kind, chapter, number = re.split(r"[-.]", name)
    return int(chapter), kind, int(number)


def _describe(name: str) -> tuple[str | None, str, bool]:
    """Return an item's worlds, where their layouts come from, and whether it trains agents."""
    parts = ITEMS[name][1]
    if not parts:
        return None, "diagram only", False
    worlds = [world for p in parts for world in (p.world, getattr(p, "against", None)) if world]
    # Chapter 5 gives its layouts only as pictures, even where those of chapter 4 stand in.
    is_published = set(worlds) <= set(AS_PUBLISHED) and _order(name)[0] == 4
    trains = any(isinstance(part, Learning) for part in parts)
    return ", ".join(worlds), "as published" if is_published else "reconstructed", trains


def _settings(part: Part, size: str) -> dict[str, Any]:
    settings = {"kind": type(part).__name__.lower(), **asdict(part)}
    if isinstance(part, Learning):
        settings |= {"size": size, **SIZES[size], "learner": asdict(ALGORITHMS[part.algorithm])}
    return settings
