"""Reading a user's text file, however it was saved."""

from pathlib import Path

import charset_normalizer

from toolscape.empowerment.errors import ToolscapeError


def read_text(path: Path) -> str:
    """Return the file's text with `\\n` line ends, from UTF-8, UTF-16 or Windows-1252."""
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
