"""Reading a state that is given by its entities' values, such as `agent=3,4 can=4,4`."""

import re
from collections.abc import Collection

from toolscape.empowerment.errors import ToolscapeError, unknown_name

START = "start"


def read_values(text: str, entities: Collection[str]) -> dict[str, str]:
    """Return the values that `text` gives. Names and values may hold spaces."""
    names = [*map(re.escape, sorted(entities, key=len, reverse=True)), r"[^\s=]+"]
    before, *parts = re.split(rf"(?:^|\s+)({'|'.join(names)})=", text.strip())
    if before or not parts:
        raise ToolscapeError(f"Cannot read {text!r}. Write it as ENTITY=VALUE.")
    values = dict(zip(parts[::2], parts[1::2], strict=True))
    for name in values:
        if name not in entities:
            raise unknown_name("entity", name, entities)
    return values
