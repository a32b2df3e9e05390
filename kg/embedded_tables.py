"""The schema as Ladybug's tables."""

from collections.abc import Mapping
from typing import Any

from toolscape.kg import schema


def first_tables() -> list[str]:
    """Return the statements that create the tables of format 1."""
    state = {name: kind for name, kind in schema.STATE.items() if name != "id"}
    return [
        *(
            _table("NODE", label, "key STRING PRIMARY KEY", columns)
            for label, columns in schema.NODES.items()
        ),
        *(
            _table("REL", name, "FROM Tool TO Object", columns)
            for name, columns in schema.RELATIONS.items()
        ),
        *(_table("REL", name, f"FROM Run TO {end}", {}) for name, end in schema.RUN_LINKS.items()),
        _table("NODE", "State", "id INT64 PRIMARY KEY", state),
        _table("REL", "TRANSITION", "FROM State TO State", schema.TRANSITION),
    ]


def memory_tables() -> dict[str, str]:
    """Return the statement for each table that format 2 adds."""
    ends = ", ".join(f"FROM Concept TO {label}" for label in schema.STANDS_FOR)
    return {
        **{
            label: _table("NODE", label, "id INT64 PRIMARY KEY", columns)
            for label, columns in schema.MEMORY_NODES.items()
        },
        **{
            name: _table("REL", name, f"FROM {source} TO {target}", columns)
            for name, (source, target, columns) in schema.MEMORY_LINKS.items()
        },
        "STANDS_FOR": _table("REL", "STANDS_FOR", ends, {}),
    }


def taken(connection: Any) -> list[str]:
    """Return the user's tables that have the names of the memory's. Ladybug ignores case."""
    wanted = {name.lower() for name in memory_tables()}
    present = connection.execute("CALL show_tables() RETURN name").get_all()
    return sorted(name for (name,) in present if name.lower() in wanted)


def _table(kind: str, name: str, head: str, columns: Mapping[str, str]) -> str:
    declared = (f"{schema.quoted(column)} {type_name}" for column, type_name in columns.items())
    return f"CREATE {kind} TABLE {name}({', '.join([head, *declared])})"
