"""Frames of the physics world."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from toolscape.graph_builder.physics_things import (
    BALL,
    BALL_RADIUS,
    CUE_BALL,
    GOAL,
    GOAL_RADIUS,
    Point,
    Thing,
)

Frame = NDArray[np.uint8]

PIXELS = 256
BACKGROUND = (242, 240, 234)
_COLOURS = {
    BALL: "#d55e00",
    CUE_BALL: "#0072b2",
    GOAL: "#009e73",
    "ramp": "#8c6d46",
    "trampoline": "#cc79a7",
    "block": "#8a9099",
    "bumper": "#e69f00",
    "belt": "#5b4b9a",
    "fan": "#56b4e9",
}
_FIXTURE, _DRAUGHT = "#3b3f46", "#dfeaf0"


def render(things: Sequence[Thing], balls: Sequence[Point], goal: Point) -> Frame:
    """Return an RGB frame, `PIXELS` each way."""
    image = Image.new("RGB", (2 * PIXELS, 2 * PIXELS), BACKGROUND)
    pen, scale = ImageDraw.Draw(image), PIXELS
    for thing in things:
        if thing.draught:
            pen.polygon(_corners(thing.at, thing.draught, scale), _DRAUGHT)
    kinds = [*(thing.kind for thing in things), GOAL, BALL, CUE_BALL]
    _paint(pen, scale, things, balls, goal, [_COLOURS.get(kind, _FIXTURE) for kind in kinds])
    for thing in things:
        if thing.speed:
            way = np.sign(thing.speed) * 0.04
            arrow = (way, 0), (-way, 0.02), (-way, -0.02)
            pen.polygon(_corners(thing.at, arrow, scale), "white")
    return np.array(image.reduce(2))


def owners(things: Sequence[Thing], balls: Sequence[Point], goal: Point) -> Frame:
    """Return whose each pixel is: 0, or from 1 on the things, the goal and the balls."""
    image = Image.new("L", (PIXELS, PIXELS))
    _paint(ImageDraw.Draw(image), PIXELS / 2, things, balls, goal, range(1, len(things) + 4))
    return np.array(image)


def _paint(
    pen: ImageDraw.ImageDraw,
    scale: float,
    things: Sequence[Thing],
    balls: Sequence[Point],
    goal: Point,
    inks: Sequence[str | int],
) -> None:
    for thing, ink in zip(things, inks, strict=False):
        for part in thing.parts:
            pen.polygon(_corners(thing.at, part, scale), ink)
    discs = [(goal, GOAL_RADIUS), *((ball, BALL_RADIUS) for ball in balls)]
    for (at, radius), ink in zip(discs, inks[len(things) :], strict=False):
        pen.ellipse(_corners(at, [(-radius, radius), (radius, -radius)], scale), ink)


def _corners(at: Point, corners: Sequence[Point], scale: float) -> list[Point]:
    return [((1 + at[0] + x) * scale - 0.5, (1 - at[1] - y) * scale - 0.5) for x, y in corners]
