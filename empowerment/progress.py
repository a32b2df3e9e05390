"""The progress bar that every layer shows on long work."""

from __future__ import annotations

from typing import NoReturn

from tqdm import tqdm


def progress(label: str, total: int | None, unit: str) -> tqdm[NoReturn]:
    """Return a bar on stderr that appears on a terminal, once the work has taken a second."""
    return tqdm(
        desc=label,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total >= 1000,
        delay=1,
        leave=False,
        disable=None if label else True,
    )
