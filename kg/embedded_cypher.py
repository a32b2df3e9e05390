"""Making a user's Cypher and its results on Ladybug behave as they do on Neo4j."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from toolscape.empowerment.errors import ToolscapeError
from toolscape.kg.schema import quoted

_TOKEN = re.compile(
    r"""
      '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*` | //[^\n]* | /\*.*?\*/  # left as they are
    | \[\$(?P<lookup>sensor|landscape)\]
    | \$(?P<parameter>\w+)
    | \b(?P<owner>[a-z_]\w*)\.(?P<property>[a-z_]\w*)\b(?!\s*\()
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def adapt(text: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the query for Ladybug, and the parameters that it uses.

    Left alone, Ladybug silently drops a test whose parameter is missing, refuses properties that
    are named like its keywords (`w.options`), and cannot look a property up by a parameter.
    """
    used = {}

    def rewrite(token: re.Match[str]) -> str:
        if name := token["lookup"] or token["parameter"]:
            if name not in parameters:
                how = "--world NAME" if name == "world" else f"--param {name}=VALUE"
                raise ToolscapeError(f"The query needs ${name}. Give it with {how}.")
            if token["lookup"]:
                return f".{quoted(str(parameters[name]))}"
            used[name] = parameters[name]
        return f"{token['owner']}.`{token['property']}`" if token["property"] else token[0]

    return _TOKEN.sub(rewrite, text), used


def plain(value: Any) -> Any:
    """Give a value the shape that it has from Neo4j: nodes as their properties, paths as lists."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "_NODES" in value and len(value["_NODES"]) == len(value["_RELS"]) + 1:
        hops = zip(value["_RELS"], value["_NODES"][1:], strict=True)
        return plain([value["_NODES"][0], *(part for hop in hops for part in hop)])
    if "_LABEL" in value:
        value = {k: v for k, v in value.items() if v is not None and not k.startswith("_")}
    return {key: plain(item) for key, item in value.items()}
