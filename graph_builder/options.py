"""Typed values for options that are given as text."""

import ast
import json
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_value(text: str) -> Any:
    """Read a boolean, a number or a list, in JSON's or Python's spelling. All else is text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text) if text[:1] in "('." or "'" in text[:2] else json.loads(text)
    except (ValueError, SyntaxError):
        return text
