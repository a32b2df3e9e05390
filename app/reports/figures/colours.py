"""The colours of all figures."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolscape.empowerment.common.arrays import Floats

# Okabe and Ito's colours, which colour-blind eyes can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#57606a", "#000")
INK = "#1f2328"
# Viridis, which reads the same to colour-blind eyes and in grey.
_SCALE = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_STOPS = np.linspace(0, 1, len(_SCALE))


@lru_cache(4096)
def colour(share: float) -> str:
    """Return the scale's colour, from 0 (dark) to 1 (bright)."""
    return "#" + "".join(f"{round(np.interp(share, _STOPS, band)):02x}" for band in _SCALE.T)


class ColourScale(NamedTuple):
    """Both the colours of a picture and its legend come from this, so they agree."""

    darkest: float
    brightest: float
    label: str
    is_log: bool = False

    def shares(self, values: ArrayLike) -> Floats:
        measure = np.log if self.is_log else np.asarray
        first, last = measure([self.darkest, self.brightest])
        return np.clip((measure(values) - first) / (last - first), 0, 1)

    def for_vega(self) -> dict[str, Any]:
        spread = np.geomspace if self.is_log else np.linspace
        stops = spread(self.darkest, self.brightest, len(_STOPS)).tolist()
        values, colours = zip(*sorted(zip(stops, map(colour, _STOPS), strict=True)), strict=True)
        kind = "log" if self.is_log else "linear"
        return {
            "type": kind,
            "domain": values,
            "range": colours,
            "interpolate": "rgb",
            "zero": False,
        }
