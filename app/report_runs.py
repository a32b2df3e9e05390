"""The report's section on training runs."""

from markupsafe import Markup

from toolscape.drawing import Painter
from toolscape.opening import OpenWorld
from toolscape.slices import Slicer


def runs_section(world: OpenWorld, canvas: tuple[Slicer, Painter] | None) -> Markup:
    return Markup()
