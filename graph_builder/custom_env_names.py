"""Turning what a `describe` function returns into entity values and a state's name."""

from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

import numpy as np

from toolscape.empowerment.errors import ToolscapeError

_NESTED = (tuple, list, Set, Mapping, np.ndarray)


def state_name(values: Mapping[str, str]) -> str:
    """Return a name such as `agent=3,4 axe=held`."""
    return " ".join([f"{name}={value}" for name, value in values.items()])


def entity_values(entities: Mapping[str, Any]) -> dict[str, str]:
    """Return each entity's value as text."""
    if not isinstance(entities, Mapping) or not entities:
        raise ToolscapeError(
            "entities must return a dict from each entity's name to its value, such as "
            f"{{'agent': (3, 4), 'door': 'open'}}, not {entities!r}."
        )
    return {str(name): value_text(value) for name, value in entities.items()}


def observation_entities(observation: Any) -> dict[str, Any]:
    """Return an observation's parts as entities: a dict's keys, or `observation.0` and so on."""
    if isinstance(observation, Mapping):
        return dict(sorted(observation.items()))
    if isinstance(observation, tuple) or np.ndim(observation) == 1:
        return {f"observation.{index}": part for index, part in enumerate(observation)}
    return {"observation": observation}


def value_text(value: Any) -> str:
    """Return text without spaces that is the same in every process: `3,4`, `true`, `1,2+5,5`."""
    kind = type(value)
    if kind is int:
        return str(value)
    if isinstance(value, Enum):
        return str(value.name)
    if isinstance(value, str):
        return "_".join(value.split(" ")) or "empty"
    if kind is bool or value is None:
        return str(value).lower()
    if isinstance(value, np.ndarray | np.generic):
        return value_text(value.tolist())
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, _NESTED):
        return _collection_text(value)
    if " at 0x" in (text := str(value)):
        raise ToolscapeError(
            f"An entity's value is a {kind.__name__}, which has no lasting text. Return numbers, "
            "text or tuples of them."
        )
    return value_text(text)


def _collection_text(value: Any) -> str:
    parts = list(value.items() if isinstance(value, Mapping) else value)
    texts = [str(part) if type(part) is int else value_text(part) for part in parts]
    if isinstance(value, Set | Mapping):
        texts.sort()
    text = ",".join(texts)
    if text.count(",") >= len(texts) > 0 or "+" in text:
        return "+".join([f"({text})" if "+" in text else text for text in texts])
    return text or "empty"
