"""An episode as plain arrays: what perception makes, the store keeps and the encoder reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WIDTH = 64
"""The length of every stored vector."""

Vectors = NDArray[np.float32]
Links = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Concepts:
    """The objects or the interactions of one episode. Episodes share those that are alike."""

    names: tuple[str, ...]
    vectors: Vectors
    """(concepts, WIDTH), each of length 1."""
    links: Links
    """(links, 2): an object's (step, object), or an interaction's (affordance, interaction)."""


@dataclass(frozen=True, eq=False)
class Episode:
    """A structurally enriched trajectory. Affordance `t` leads from step `t` to step `t + 1`."""

    task: str
    success: bool
    seed: int
    """Resets the task to this episode's first scene."""
    perception: str
    """What made the vectors. Only those of one perception can be compared."""
    steps: Vectors
    """(T + 1, WIDTH). An affordance's effect is the difference between its two steps."""
    actions: tuple[str, ...]
    action_vectors: Vectors
    """(T, WIDTH)."""
    rewards: NDArray[np.float32]
    """(T,)."""
    objects: Concepts
    interactions: Concepts
    participants: Links
    """(links, 2): (object, interaction)."""
