"""Asking for an optional part of the install."""

import importlib.util

from toolscape.empowerment.errors import ToolscapeError


def require(module: str, extra: str, what: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ToolscapeError(
            f"{what} needs the {extra} extra. In Toolscape's folder, run: pip install '.[{extra}]'"
        )
