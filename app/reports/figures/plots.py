"""Charts of plain numbers. Each is a file by itself, and never relies on colour alone."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from toolscape.reports.figures.colours import COLOURS, INK, ColourScale
from toolscape.reports.figures.labels import plain, wrapped
from toolscape.reports.figures.vega import (
    Spec,
    centred,
    layer,
    listed,
    number,
    render,
    size_of,
    styled,
)

WIDTH, HEIGHT = 300, 180
_DASHES = ([1, 0], [6, 2], [2, 2], [8, 2, 2, 2], [4, 4])
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross")
_SHEET_WIDTH, _CHARTS_WIDTH, _LETTER = 560, 800, 5.6
_SLOT = re.compile(
    r'<path( transform="[^"]*"|) d="M([^,]*),([^h]*)h([^v]*)v([^h]*)h[^"]*" fill="slot(\d+)"[^>]*/>'
)
Pictures = Sequence[tuple[str, Markup]]


class Series(NamedTuple):
    """A line, in a band from `low` to `high` if those are given."""

    name: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    strands: Sequence[tuple[ArrayLike, ArrayLike]] = ()
    """Further, thin lines of its colour, each as x and y."""


def _rows(shared: Spec, **columns: Any) -> list[Spec]:
    cells = zip(*(np.asarray(column, float).tolist() for column in columns.values()), strict=True)
    finite = (row for row in cells if all(map(math.isfinite, row)))
    return [shared | dict(zip(columns, row, strict=True)) for row in finite]


def _key(names: Sequence[str]) -> Spec:
    """Return the settings of a legend that has as many columns as fit under a chart."""
    longest = max(map(len, names), default=1)
    return {"columns": max(1, int(WIDTH // (_LETTER * longest + 35))), "symbolOpacity": 1}


def draw_lines(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    including: Sequence[float] = (0,),
    best: float | None = None,
    band: str = "range of the seeds",
) -> Markup:
    """The y axis spans the values `including` too. `best` is drawn as a dashed level.

    The key says what a `band` is, so that an exported chart needs no caption.
    """
    lines, bands, strands, ends = [], [], list[Spec](), []
    for n, each in enumerate(series):
        about: Spec = {"n": n, "about": each.name}
        lines += (own := _rows(about, x=each.x, y=each.y))
        ends += own[-1:]
        if each.low is not None:
            bands += _rows({"n": n}, x=each.x, y=each.low, high=each.high)
        for across, down in each.strands:
            strands += (own := _rows(about | {"strand": len(strands)}, x=across, y=down))
            ends += [end for end in own[-1:] if end["x"] not in np.ravel(each.x)[:1]]
    names, count = [each.name for each in series], len(series)
    x, y = number("x", x_label, grid=False, tickMinStep=1), number("y", y_label)
    x["scale"] = {"zero": True}
    tint, key = styled("n", count, COLOURS), _key(names) | {"symbolSize": 500}
    meanings = [f"Band: {band}."] * bool(bands) + ["Thin lines: single seeds."] * bool(strands)
    key["title"] = " ".join(meanings) or None
    coloured, dashed = (styled("n", count, styles, **key) for styles in (COLOURS, _DASHES))
    thick = {"type": "line", "strokeWidth": 1.6}
    layers = [
        layer({"type": "area", "opacity": 0.18}, bands, x=x, y=y, y2={"field": "high"}, fill=tint),
        layer(
            {"type": "line", "strokeWidth": 0.6},
            strands, x=x, y=y, color=tint, detail={"field": "strand"},
        ),
        layer(thick, lines, x=x, y=y, stroke=coloured, strokeDash=dashed),
        layer({"type": "circle", "size": 14}, ends, x=x, y=y, fill=tint),
        layer({"type": "rule", "opacity": 0}, _rows({}, y=including), y=y),
    ]  # fmt: skip
    if best is not None:
        rule = {"type": "rule", "strokeDash": [4, 3], "color": INK}
        word = {"type": "text", "text": "optimum", "x": 4, "dy": -7, "align": "left"}
        layers += [layer(mark, [{"y": best}], y=y) for mark in (rule, word)]
    # Else the layers that have no legend would switch off that of the lines.
    apart = {"legend": dict.fromkeys(("color", "fill", "stroke", "strokeDash"), "independent")}
    spec = {"width": WIDTH, "height": HEIGHT, "layer": layers, "resolve": apart}
    return render(f"{y_label} against {x_label}", spec, names=wrapped(names, 52))


def draw_scatter(
    points: ArrayLike,
    groups: Sequence[str],
    titles: Sequence[str],
    labels: tuple[str, str],
    *,
    filled: Sequence[bool] | None = None,
    open_means: str = "",
) -> Markup:
    """Draw (n, 2) points, with a colour and a shape for each group and a title to hover over."""
    names, solid = sorted(set(groups)), [True] * len(groups) if filled is None else filled
    rows = [
        {"x": x, "y": y, "n": names.index(group), "about": title, "solid": 0.8 * bool(is_solid)}
        for (x, y), group, title, is_solid in zip(
            np.asarray(points).tolist(), groups, titles, solid, strict=True
        )
    ]
    key = _key(names) | {"title": f"open marks: {open_means}" if open_means else None}
    colours, shapes = (styled("n", len(names), styles, **key) for styles in (COLOURS, _SHAPES))
    spec = layer(
        {"type": "point", "size": 32, "opacity": 1, "strokeWidth": 1}, rows,
        x=number("x", labels[0]), y=number("y", labels[1]), stroke=colours, fill=colours,
        shape=shapes, fillOpacity={"field": "solid", "type": "quantitative", "scale": None},
    )  # fmt: skip
    spec |= {"width": WIDTH, "height": 250}
    return render(" against ".join(labels[::-1]), spec, names=wrapped(names, 52))


def _shaded(scale: ColourScale) -> Spec:
    legend = {"title": wrapped([scale.label], 44)[0], "gradientLength": 200, "tickCount": 4}
    legend |= {"format": ",.4~g", "labelSeparation": 6}
    return {"field": "value", "type": "quantitative", "scale": scale.for_vega(), "legend": legend}


def _span(grid: Any) -> tuple[float, float]:
    finite = grid[np.isfinite(grid)].tolist() or [0]
    least, most = min(finite), max(finite)
    return least, most if most > least else most + (abs(most) or 1)


def draw_field(
    xs: ArrayLike,
    ys: ArrayLike,
    values: ArrayLike,
    labels: tuple[str, str],
    unit: str,
    *,
    span: tuple[float, float] | None = None,
    marks: Sequence[tuple[float, float, str]] = (),
) -> Markup:
    """Draw `values[row, column]` at evenly spaced `ys[row]` and `xs[column]`. NaN stays clear."""
    (across, down), grid = np.meshgrid(np.array(xs), np.array(ys)), np.asarray(values, dtype=float)
    a, b = (
        float(np.ptp(at)) / max(2 * n - 2, 1) or 0.5
        for at, n in zip((across, down), across.shape[::-1], strict=True)
    )
    cells = [
        {"x": x - a, "x2": x + a, "y": y - b, "y2": y + b, "value": value}
        | {"about": f"{value:.3g} {unit} at {x:.3g}, {y:.3g}"}
        for x, y, value in np.column_stack([across.flat, down.flat, grid.flat]).tolist()
        if math.isfinite(value)
    ]
    x = number("x", labels[0], [across.min() - a, across.max() + a], grid=False)
    y = number("y", labels[1], [down.min() - b, down.max() + b], grid=False)
    shade = _shaded(ColourScale(*(span or _span(grid)), unit))
    places = [{"x": float(x), "y": float(y), "name": plain(name)} for x, y, name in marks]
    box = {"type": "rect", "x2Offset": 0.5, "y2Offset": -0.5}  # The overlap closes the seams.
    name, dot = {"type": "text", "dy": -11}, {"type": "point", "fill": "#fff", "stroke": INK}
    layers = [
        layer(box, cells, x=x, y=y, x2={"field": "x2"}, y2={"field": "y2"}, fill=shade),
        layer(dot | {"opacity": 1}, places, x=x, y=y),
        *(
            layer(name | halo, places, x=x, y=y, text={"field": "name"})
            for halo in ({"stroke": "#fff", "strokeWidth": 3, "strokeJoin": "round"}, {})
        ),
    ]  # fmt: skip
    spec = {"width": 260, "height": 260 if len(across) > 1 else 40, "layer": layers}
    return render(f"{unit} over {labels[0]} and {labels[1]}", spec)


def draw_matrix(
    rows: Sequence[str],
    columns: Sequence[str],
    values: ArrayLike,
    label: str,
    *,
    texts: Sequence[Sequence[str]] | None = None,
    titles: tuple[str | None, str | None] = (None, None),
    less_is_better: bool = False,
) -> Markup:
    """Draw `values[row, column]`, each in a coloured cell. NaN stays grey. `titles` are of x, y."""
    grid = np.asarray(values, dtype=float)
    darkest, brightest = sorted(_span(grid), reverse=less_is_better)
    scale = ColourScale(darkest, brightest, label)
    known, missing, words = [], [], []
    for (row, column), value in np.ndenumerate(grid):
        is_known = math.isfinite(value)
        text = texts[row][column] if texts else f"{value:.2f}" if is_known else "-"
        cell = {"row": row, "column": column}
        about = {"about": f"{rows[row]}, {columns[column]}: {text}"}
        known += [cell | about | {"value": value}] * is_known
        missing += [cell | about] * (not is_known)
        is_dark = is_known and scale.shares(value) < 0.6
        words.append(cell | {"text": text, "ink": "#fff" if is_dark else INK})
    slant = -35 * (max(map(len, columns)) > 7)
    at = {
        "x": listed("column", "across", len(columns), title=titles[0], labelAngle=slant),
        "y": listed("row", "down", len(rows), title=titles[1], **centred("down")),
    }
    box, ink = {"type": "rect", "stroke": "#fff"}, {"field": "ink", "scale": None}
    shade = _shaded(scale)
    if len({cell["value"] for cell in known}) == 1:  # A scale would show values that no cell has.
        shade["legend"] = None
    layers = [
        layer(box | {"fill": "#eaeef2"}, missing, **at),
        *[layer(box, known, **at, fill=shade)] * bool(known),
        layer({"type": "text"}, words, **at, text={"field": "text"}, color=ink),
    ]
    spec = {"width": {"step": 48}, "height": {"step": 28}, "layer": layers}
    spec |= {} if shade["legend"] else {"title": label}
    return render(label, spec, across=wrapped(columns, 30, 1), down=wrapped(rows, 24))


def draw_bars(names: Sequence[str], values: ArrayLike, label: str, most: float) -> Markup:
    """Draw a bar for each name, on an axis from 0 to `most`. An infinite value has none."""
    labels = wrapped(names, 40)
    rows = [row | {"n": int(row["n"])} for row in _rows({}, n=range(len(names)), value=values)]
    x, y = number("value", label, [0, most]), listed("n", "names", len(names), **centred("names"))
    spec = layer({"type": "bar", "color": COLOURS[0], "height": 10}, rows, x=x, y=y)
    spec |= {"width": 130, "height": {"step": 3 + 12 * max(map(len, labels))}}
    return render(label, spec, names=labels)


def draw_sheet(
    definitions: str, panels: Pictures, scale: ColourScale | None = None, key: Pictures = ()
) -> Markup:
    """Set charts, or maps of one size, side by side under their captions. Maps get axes.

    Vega lays out empty slots, and the pictures then take their places.
    """
    width, height = np.max([size_of(picture) for _, picture in panels], axis=0).tolist()
    scales, axes, legends, room = list[Spec](), [], list[Spec](), _CHARTS_WIDTH
    if 'class="map"' in panels[0][1].partition(">")[0]:
        least = 220 if len(panels) == 1 else 125
        cell, room = np.clip(12 * max(width, height), least, 440) / max(width, height), _SHEET_WIDTH
        for name, side, cells in ("x", "bottom", width), ("y", "left", height):
            span = {"domain": [-0.5, cells - 0.5], "range": [0, cell * cells], "zero": False}
            scales.append({"name": name, **span})
            ticks = {"tickMinStep": 1, "tickCount": max(2, cell * cells // 25), "format": "d"}
            axes.append({"scale": name, "orient": side, "title": name, "domain": False, **ticks})
        axes[1] |= {"titleAngle": 0, "titleAlign": "right", "titleBaseline": "middle"}
        axes[1]["titlePadding"] = 8
        width, height = cell * width, cell * height
    columns = math.ceil(len(panels) / math.ceil(len(panels) / max(room // width, 1)))
    if scale:
        scales.append({"name": "shade", **scale.for_vega()})
        shade = _shaded(scale)["legend"] | {"direction": "horizontal"}
        legends.append({"fill": "shade", **shade})
    if key:
        slots = [f"slot{len(panels) + n}" for n in range(len(key))]
        scales.append(
            {"name": "key", "type": "ordinal", "domain": [*range(len(key))], "range": slots}
        )
        across = max(1, columns * (width + 35) // (_LETTER * max(len(n) for n, _ in key) + 35))
        names = {"labels": {"update": {"text": {"signal": "names[datum.value]"}}}}
        legends.append(
            {"fill": "key", "symbolType": "square", "symbolSize": 256, "symbolStrokeWidth": 0}
            | {"direction": "horizontal", "columns": across, "encode": names}
        )
    size = {"width": {"value": width}, "height": {"value": height}}
    slot = {"type": "rect", "encode": {"update": size | {"fill": {"signal": "parent.slot"}}}}
    group: Spec = {"type": "group", "from": {"data": "panels"}, "encode": {"update": size}}
    group |= {"axes": axes, "marks": [slot]}
    if any(caption for caption, _ in panels):
        group["title"] = {"text": {"signal": "parent.caption"}, "frame": "group"}
    captions = wrapped([caption for caption, _ in panels], max(int(width / _LETTER), 16), 3)
    rows = [{"caption": caption, "slot": f"slot{n}"} for n, caption in enumerate(captions)]
    spec: Spec = {
        "data": [{"name": "panels", "values": rows}],
        "scales": scales,
        "legends": legends,
    }
    spec |= {"layout": {"columns": columns, "padding": 10}, "marks": [group]}
    label = scale.label if scale else ", ".join(caption for caption, _ in panels) or "A map"
    svg = render(label, spec, is_lite=False, names=wrapped([name for name, _ in key], 36))
    pictures = [picture for _, picture in (*panels, *key)]

    def fill(found: re.Match[str]) -> str:
        frame = '<g{}><svg x="{}" y="{}" width="{}" height="{}">'.format(*found.groups())
        return f"{frame}{pictures[int(found[6])]}</svg></g>"

    return Markup(_SLOT.sub(fill, str(svg)).replace(">", f">{definitions}", 1))
