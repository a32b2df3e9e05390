"""Reading a user's text file, however it was saved."""

from pathlib import Path

import charset_normalizer

from toolscape.empowerment.errors import LimitError, ToolscapeError

LARGEST_TABLE_MB, LARGEST_MAP_MB = 2000, 20


def check_file(path: Path) -> None:
    """Refuse what is no file, or too large a one, before any of it is read."""
    try:
        megabytes = path.stat().st_size / 1e6
    except OSError as error:
        raise ToolscapeError(f"Cannot read {path}: {error.strerror}.") from None
    if not path.is_file():
        raise ToolscapeError(f"{path} is not a file.")
    kind = path.suffix.lower()
    if megabytes > (most := LARGEST_MAP_MB if kind in (".toml", ".des") else LARGEST_TABLE_MB):
        raise LimitError(
            f"{path} has {megabytes:,.0f} MB, but the limit for a {kind} file is {most:,} MB."
            + " Parquet holds the same table in far less." * (kind in (".csv", ".tsv"))
        )


def read_text(path: Path) -> str:
    """Return the file's text with `\\n` line ends, from UTF-8, UTF-16 or Windows-1252."""
    check_file(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ToolscapeError(f"Cannot read {path}: {error.strerror}.") from None
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None:
        raise ToolscapeError(f"{path} is not text. Save it as UTF-8.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")
