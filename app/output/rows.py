"""The rows that commands return, and how they are written as a table, CSV, JSON or LaTeX."""

import csv
import html
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from toolscape.output.latex import Column, tabular

_SHOWN_ROWS = 60
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![0-9.]+$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Rows(list[dict[str, Any]]):
    """A list of dicts that prints as a table. `pandas.DataFrame(rows)` takes it as it is.

    `to_table`, `to_csv`, `to_json` and `to_latex` write it as text.

    Args:
        columns: Their names.
        values: Each row's cells, in the order of the columns.

    Example:
        >>> print(Rows(["tool", "bits"], [["key", 1.0]]).to_csv())
        tool,bits
        key,1.0
    """

    def __init__(self, columns: Sequence[str], values: Iterable[Sequence[Any]] = ()) -> None:
        super().__init__(dict(zip(columns, row, strict=True)) for row in values)
        self.columns = list(columns)

    def with_column(self, name: str, value: Any) -> "Rows":
        self.columns.append(name)
        for row in self:
            row[name] = value
        return self

    def to_table(self, most: int | None = None) -> str:
        shown = self[:most]
        lines = []
        for name in self.columns:
            cells = [cell_text(name), "", *(self._shown(name, row[name]) for row in shown)]
            width = max(map(len, cells))
            cells[1] = "-" * width
            is_number = self._is_number(name)
            lines.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in cells])
        table = "\n".join("  ".join(line).rstrip() for line in zip(*lines, strict=True))
        return table + f"\n... {len(self):,} rows in all" * (len(shown) < len(self))

    def to_csv(self) -> str:
        """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_csv_cell, self.columns))
        writer.writerows(map(_csv_cell, row.values()) for row in self)
        return text.getvalue().removesuffix("\n")

    def to_json(self) -> str:
        try:
            return json.dumps(self, ensure_ascii=False, allow_nan=False, default=str)
        except ValueError:  # JSON has no NaN or infinity, and a user's query may return them
            plain = json.loads(json.dumps(self, default=str), parse_constant=lambda _: None)
            return json.dumps(plain, ensure_ascii=False)

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package, and fits a page with margins of an inch."""
        texts = {name: [name, *(row[name] for row in self)] for name in self.columns}
        return tabular([Column([*map(cell_text, texts[n])], self._is_number(n)) for n in texts])

    def _shown(self, column: str, value: Any) -> str:
        """Return a cell as the plain table has it."""
        return cell_text(value)

    def _is_number(self, column: str) -> bool:
        return any(type(row[column]) in (int, float) for row in self)

    def __repr__(self) -> str:
        return self.to_table(_SHOWN_ROWS)

    def _repr_html_(self) -> str:
        def line(tag: str, values: Iterable[Any]) -> str:
            cells = "".join(f"<{tag}>{html.escape(cell_text(v))}</{tag}>" for v in values)
            return f"<tr>{cells}</tr>"

        body = "".join(line("td", row.values()) for row in self[:_SHOWN_ROWS])
        more = f"<p>{len(self):,} rows in all</p>" * (len(self) > _SHOWN_ROWS)
        return f"<table>{line('th', self.columns)}{body}</table>{more}"


def cell_text(value: Any) -> str:
    """Write a value for people to read. A small number is never rounded to 0."""
    if isinstance(value, str):
        return value if value.isprintable() else _CONTROL.sub(lambda c: repr(c[0])[1:-1], value)
    if isinstance(value, float):
        return (
            f"{value:.2e}" if 0 < abs(value) < 0.001 or not math.isfinite(value) else f"{value:.4f}"
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else value
