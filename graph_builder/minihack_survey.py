"""Reading what a level holds from the game itself, which shows everything in its debug mode."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder import minihack_console as mh
from toolscape.graph_builder.maps import cell_name
from toolscape.graph_builder.minihack_des import Description

PICKED_UP = re.compile(rb"(?:^|\s)([a-zA-Z]) - ")
_POTIONS = ["blessed potion of object detection", "blessed potion of monster detection"]
_MAP, _IDENTIFY, _TELEPORT = 6, 9, 20  # Ctrl-F, Ctrl-I and Ctrl-T


@dataclass(frozen=True)
class Tool:
    name: str
    cell: int
    glyph: int
    charges: int | None
    """A wand's. Other tools have None."""


@dataclass(frozen=True)
class Level:
    glyphs: list[int]
    """The whole map at the start, by cell."""
    terrain: list[str]
    """Each cell's kind, with doors as `OPEN`, `CLOSED` or `LOCKED`, and `ITEM` where unknown."""
    start: int
    boulders: frozenset[int]
    tools: tuple[Tool, ...]
    """Those that share a cell are in the order in which they are picked up."""
    litter: dict[int, str]
    """The items that are neither tools nor boulders."""
    corner: tuple[int, int]
    """Where the room's cell 0,0 is on the screen."""
    size: tuple[int, int]
    tiles: NDArray[np.uint8]

    def place(self, cell: int) -> tuple[int, int]:
        return cell % mh.WIDTH - self.corner[0], cell // mh.WIDTH - self.corner[1]

    def cell_name(self, cell: int) -> str:
        return cell_name(*self.place(cell))


def survey(description: Description, folder: Path, seed: int) -> Level:
    with _quiet(), closing(mh.Console(folder, seed, wizard=True)) as console:
        console.reset()
        if b"Program in disorder" in console.said or console.over:
            said = console.said.decode(errors="replace").split("\n")[0]
            raise ToolscapeError(f"{description.path} compiles, but the game says: {said}")
        console.press(_MAP)
        glyphs, start = console.glyphs.tolist(), console.cell()
        items, creatures = (_detect(console, index) for index in range(len(_POTIONS)))
        things = {c: g for c, g in enumerate(items) if mh.KINDS[g] in (mh.ITEM, mh.BOULDER)}
        terrain = [mh.ITEM if c in things else mh.KINDS[g] for c, g in enumerate(glyphs)]
        terrain[start] = mh.FLOOR
        corner, size = _find_room(terrain)
        boulders = frozenset(c for c, g in things.items() if mh.KINDS[g] == mh.BOULDER)
        level = Level(glyphs, terrain, start, boulders, (), {}, corner, size, console.tiles())
        _refuse_unmodelled(description, level, creatures)

        tools = []
        for cell in sorted(things.keys() - boulders):
            found = _pick_up(console, cell)
            if found is None:
                raise ToolscapeError(
                    f"{description.path}: the {mh.thing_name(things[cell])} at "
                    f"{level.cell_name(cell)} is not on floor, so it cannot be picked up. Move it."
                )
            tools += found
            if not found:
                level.litter[cell], glyphs[cell] = mh.thing_name(things[cell]), things[cell]
        for cell in boulders:
            terrain[cell], glyphs[cell] = mh.FLOOR, things[cell]
        for cell, kind in enumerate(terrain):
            if kind == mh.CLOSED and _is_locked(console, cell, terrain):
                terrain[cell] = mh.LOCKED
    return replace(level, tools=_name_tools(tools))


@contextmanager
def _quiet() -> Iterator[None]:
    """In debug mode the game warns on stderr of each environment variable that it reads."""
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)


def _detect(console: mh.Console, potion: int) -> list[int]:
    console.reset([_POTIONS[potion]])
    console.press(ord("q"))
    console.press(int(console.arrays["inv_letters"][_is_potion(console)][0]))
    return console.glyphs.tolist()


def _is_potion(console: mh.Console) -> list[bool]:
    return [b"potion" in text.tobytes() for text in console.arrays["inv_strs"]]


def _find_room(terrain: list[str]) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the corner and size of the level, inside its outer wall if it has one."""
    kinds = np.array(terrain).reshape(-1, mh.WIDTH)
    rows, columns = np.nonzero(kinds != mh.STONE)
    top, left = int(rows.min()), int(columns.min())
    box = kinds[top : rows.max() + 1, left : columns.max() + 1]
    ring = np.concatenate([box[0], box[-1], box[:, 0], box[:, -1]])
    wall = int(np.isin(ring, (mh.WALL, mh.STONE)).all())
    return (left + wall, top + wall), (box.shape[1] - 2 * wall, box.shape[0] - 2 * wall)


def _refuse_unmodelled(description: Description, level: Level, creatures: list[int]) -> None:
    for keyword, kind, glyphs in (
        ("MONSTER", mh.CREATURE, creatures),
        ("TRAP", mh.TRAP, level.glyphs),
    ):
        found = [
            f"{mh.thing_name(glyph)} at {level.cell_name(cell)}"
            for cell, glyph in enumerate(glyphs)
            if mh.KINDS[glyph] == kind and cell != level.start
        ]
        if found:
            problem = (
                f"{keyword.lower()}s are not modelled, and the level has {len(found)}: "
                f"{', '.join(found[:3])}{', ...' * (len(found) > 3)}. Remove them."
            )
            for number, _ in description.statements(keyword):
                raise description.refuse(number, problem)
            raise ToolscapeError(f"{description.path}: {problem}")


def _teleport(console: mh.Console, cell: int) -> bool:
    """Start a new game and go to `cell`."""
    console.reset()
    console.press(_TELEPORT)
    (y, x), (here_y, here_x) = divmod(cell, mh.WIDTH), divmod(console.cell(), mh.WIDTH)
    keys = b"k" * (here_y - y) + b"j" * (y - here_y) + b"l" * (x - here_x) + b"h" * (here_x - x)
    console.said = b""
    for key in keys + b".":
        console.press(key)
    console.dismiss()
    return not console.over and console.cell() == cell


def _pick_up(console: mh.Console, cell: int) -> list[Tool] | None:
    if not _teleport(console, cell):
        return None
    letters = PICKED_UP.findall(console.said)
    console.hold(_IDENTIFY)
    console.hold(_IDENTIFY)
    console.press(ord("\r"))
    tools = []
    for letter in letters:
        slot = console.arrays["inv_letters"].tolist().index(letter[0])
        glyph, text = int(console.arrays["inv_glyphs"][slot]), console.arrays["inv_strs"][slot]
        # The look of a wand is shuffled, so only its full description says what it is.
        if wand := re.search(rb"(wand of .*?)(?: named .*)? \(\d+:(-?\d+)\)", text.tobytes()):
            tools.append(Tool(wand[1].decode(), cell, glyph, int(wand[2])))
        else:
            tools.append(Tool(mh.thing_name(glyph), cell, glyph, None))
    return tools


def _is_locked(console: mh.Console, door: int, terrain: list[str]) -> bool:
    for key, offset in zip(mh.DIRECTION_KEYS, mh.DIRECTIONS.values(), strict=True):
        side = door - offset
        if 0 <= side < len(terrain) and terrain[side] != mh.WALL and _teleport(console, side):
            console.press(ord("o"))
            console.press(key)
            return b"is locked" in console.said
    return False


def _name_tools(tools: list[Tool]) -> tuple[Tool, ...]:
    """Call a lone wand `wand`, and number the tools that share a name."""
    n_wands = sum(tool.charges is not None for tool in tools)
    names = [
        "wand" if tool.charges is not None and n_wands == 1 else tool.name.replace(" ", "-")
        for tool in tools
    ]
    names = [name.removeprefix("skeleton-") for name in names]
    totals = Counter(names)
    return tuple(
        replace(tool, name=name if totals[name] == 1 else f"{name}-{names[: i + 1].count(name)}")
        for i, (tool, name) in enumerate(zip(tools, names, strict=True))
    )
