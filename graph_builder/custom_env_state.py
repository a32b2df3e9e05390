"""A user's environment, borrowed: its attributes can be saved and put back, and its dice seeded.

The environment object itself is never copied, only what its layers hold. So functions that
close over it keep working, and so do environments that refuse copies or pickle as their arguments.
"""

import copy
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from inspect import ismodule
from operator import attrgetter
from typing import Any

import gymnasium
import numpy as np

from toolscape.graph_builder.explorer_engine import StartOverError
from toolscape.graph_builder.wrappers import layers_of

Attributes = list[dict[str, Any]]
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CONSTANTS = ("spec", "_cached_spec", "observation_space", "_observation_space")


class Loan:
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._layers = layers_of(env)
        self.uncopied: list[str] = []
        """The attributes that refuse to be copied, and so cannot be put back."""

    @contextmanager
    def open(self) -> Iterator[None]:
        """Swap the attributes for copies, without time limit or display, and swap back after."""
        originals = [dict(vars(layer)) for layer in self._layers]
        shared_dice = random.getstate(), np.random.get_state()  # noqa: NPY002
        memo = self._shared()
        try:
            for layer, attributes in zip(self._layers, originals, strict=True):
                for name, value in attributes.items():
                    # A failed copy leaves half-made objects in its memo.
                    attempt = dict(memo)
                    try:
                        vars(layer)[name], memo = copy.deepcopy(value, attempt), attempt
                    except Exception:  # the attribute's own code can raise anything
                        self.uncopied.append(name)
                if isinstance(layer, gymnasium.wrappers.TimeLimit):
                    vars(layer)["_max_episode_steps"] = math.inf
                if attributes.get("render_mode") == "human":
                    layer.render_mode = None
            yield
        finally:
            self._install(originals)
            random.setstate(shared_dice[0])
            np.random.set_state(shared_dice[1])  # noqa: NPY002

    def save(self) -> Attributes:
        return copy.deepcopy([vars(layer) for layer in self._layers], self._shared())

    def restore(self, saved: Attributes) -> None:
        self._install(copy.deepcopy(saved, self._shared()))

    def _shared(self) -> dict[int, Any]:
        constants = [vars(layer).get(name) for layer in self._layers for name in _CONSTANTS]
        return {id(thing): thing for thing in (*self._layers, *constants) if thing is not None}

    def _install(self, saved: Attributes) -> None:
        for layer, attributes in zip(self._layers, saved, strict=True):
            vars(layer).clear()
            vars(layer).update(attributes)


class Dice:
    """The random generators that an environment can draw from: its own, and the global two.

    Only those that a step has been seen to use are seeded and watched at every step. The others
    are checked once an episode, so that an environment without chance pays nothing.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        self._env, self._seed = env, seed
        env.action_space.seed(seed)
        env.unwrapped.np_random  # noqa: B018  (made on first use)
        self._finders: list[Callable[[Any], Any]] = [lambda _: random, lambda _: np.random]
        self._finders += map(attrgetter, _generator_paths(env, "", {id(env)}, 3))
        self._rolled: list[int] = []
        self._generators: dict[int, Any] = {}
        self._next_draws: dict[int, float] = {}

    def before_reset(self, seed: int) -> None:
        """Seed all generators, as a reset may use some that it does not seed itself."""
        self.check_unused()
        for index, generator in self._find().items():
            self._set(index, generator, seed, 0)

    def watch(self) -> None:
        """Start watching, after a reset or a restore, which may have replaced generators."""
        self._generators = self._find()
        for index, generator in self._generators.items():
            self._set(index, generator, self._seed, -2)

    def check_unused(self) -> None:
        used = [i for i in self._generators if i not in self._rolled and self._was_used(i)]
        self._generators = {}
        if used:
            self._rolled += used
            raise StartOverError

    def roll(self, roll: int) -> None:
        for index in self._rolled:
            if index in self._generators:
                self._set(index, self._generators[index], self._seed, roll + 1)

    def were_used(self) -> bool:
        """Whether anything was drawn since `roll`."""
        return bool(self._rolled) and any(map(self._was_used, self._rolled))

    def _was_used(self, index: int) -> bool:
        generator = self._generators.get(index)
        return generator is not None and generator.random() != self._next_draws[index]

    def _find(self) -> dict[int, Any]:
        found: dict[int, tuple[int, Any]] = {}
        for index, finder in enumerate(self._finders):
            with suppress(AttributeError):
                if (generator := finder(self._env)) is not None:
                    found.setdefault(id(generator), (index, generator))
        return dict(found.values())

    def _set(self, index: int, generator: Any, seed: int, roll: int) -> None:
        entropy = hash((seed, roll, index)) % 2**32
        if isinstance(generator, np.random.Generator):
            state, self._next_draws[index] = _seeded(type(generator.bit_generator), entropy)
            generator.bit_generator.state = state
        else:
            generator.seed(entropy)
            self._next_draws[index] = generator.random()
            generator.seed(entropy)


@lru_cache(maxsize=1024)
def _seeded(kind: Callable[[int], np.random.BitGenerator], entropy: int) -> tuple[Any, float]:
    """Return the state of a freshly seeded generator, and its first draw."""
    bits = kind(entropy)
    return bits.state, np.random.Generator(bits).random()


def _generator_paths(owner: Any, prefix: str, seen: set[int], depth: int) -> Iterator[str]:
    for name, value in getattr(owner, "__dict__", {}).items():
        if id(value) in seen or isinstance(value, random.SystemRandom):
            continue
        if isinstance(value, _GENERATORS):
            yield prefix + name
        elif depth and hasattr(value, "__dict__") and not callable(value) and not ismodule(value):
            seen.add(id(value))
            deeper = depth - (not isinstance(value, gymnasium.Env))
            yield from _generator_paths(value, f"{prefix}{name}.", seen, deeper)
