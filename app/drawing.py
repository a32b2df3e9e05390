"""SVG pictures: states on their map, landscapes over it, and curves."""

import operator
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from toolscape.empowerment.arrays import Floats
from toolscape.empowerment.graph import StateGraph
from toolscape.empowerment.results import Result
from toolscape.graph_builder.maps import Sprite
from toolscape.rows import cell_text
from toolscape.slices import Slice

# Viridis, which reads the same to colour-blind eyes and in grey.
_SCALE = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("toolscape"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell_text, "colour": colour}
    environment.tests["contains"] = operator.contains
    return environment


def colour(share: float) -> str:
    """Return the scale's colour, from 0 (dark) to 1 (bright)."""
    stops = np.linspace(0, 1, len(_SCALE))
    return "#" + "".join(f"{round(np.interp(share, stops, band)):02x}" for band in _SCALE.T)


class Painter:
    """Draws on one graph's map. A page holds `definitions` once, and any number of pictures."""

    def __init__(self, graph: StateGraph) -> None:
        self._graph, self._map = graph, graph.meta["map"]
        self._tiles = {name: f"tile{number}" for number, name in enumerate(self._map["tiles"])}
        self._macros: Any = templates().get_template("pictures.svg").module

    def definitions(self) -> Markup:
        return self._macros.definitions(self._map, self._tiles)

    def state(self, state: int, *, standalone: bool = False) -> Markup:
        values = {name: e.values[e.codes[state]] for name, e in self._graph.entities.items()}
        label = self._graph.state_names[state].as_py()
        return self._picture(label, values, [], self.definitions() if standalone else "")

    def landscape(self, part: Slice, values: Floats, shares: Floats, unit: str) -> Markup:
        """`shares` place each value on the colour scale; a value of inf leaves its cell clear."""
        names = self._graph.state_names.take(part.states).to_pylist()
        heat = [
            (x, y, colour(share), f"{value:.3g} {unit}: {name}")
            for (x, y), value, share, name in zip(part.cells, values, shares, names, strict=True)
            if np.isfinite(value)
        ]
        return self._picture(part.caption, part.shared | part.usual, heat, "")

    def _picture(self, label: str, values: Mapping[str, str], heat: list[Any], head: str) -> Markup:
        sprites: list[Sprite] = [
            sprite
            for name, drawn in self._map["sprites"].items()
            for sprite in drawn.get(values.get(name), ())
        ]
        return self._macros.picture(self._map, self._tiles, label, sprites, heat, head)


def draw_curve(points: Sequence[Result]) -> Markup:
    """Draw mean bits against noise, with each point's bounds."""
    low, high = min(p.lower or 0 for p in points), max(p.upper or 0 for p in points)
    margin = max(0.1 * (high - low), 0.01)
    macros: Any = templates().get_template("pictures.svg").module
    return macros.curve(points, max(low - margin, 0), high + margin)
