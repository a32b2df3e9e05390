"""Neo4j Browser for the local server, with Toolscape's guide and style beside it."""

import re
import shutil
import zipfile
from importlib.resources import files
from pathlib import Path

from jinja2 import StrictUndefined, Template

from toolscape.cypher import library

_ASSETS = files("toolscape.cypher") / "browser"
_PANEL = b"nodePropertiesExpandedByDefault:"


def guide_html(bolt: str) -> str:
    """Return the Browser guide for the server at `bolt`, with the named queries written out."""
    source = _ASSETS.joinpath("guide.html").read_text("utf-8")
    return Template(source, autoescape=True, undefined=StrictUndefined).render(
        bolt=bolt,
        choice=_ASSETS.joinpath("choice.txt").read_text("utf-8").strip(),
        library=library,
        explained=_explained,
    )


def _explained(text: str, lack: str, otherwise: str) -> str:
    """Return a query that gives the reason in its first column where it has no rows.

    `$lacks` has the reason if the world lacks a whole kind of data.
    """
    returned = re.split(r"\bORDER BY\b|\bLIMIT\b", text.rpartition("RETURN ")[2])[0]
    first, *others = re.findall(r"([\w`]+)\s*(?:,(?![^()]*\))|$)", returned.strip())
    reason = f"coalesce({first}, $lacks.{lack},\n  {library.literal(otherwise)}) AS {first}"
    return f"OPTIONAL CALL () {{\n{text}\n}}\nRETURN {', '.join([reason, *others])}"


def install_browser(jars: list[Path], folder: Path, bolt: str) -> None:
    """Fill `folder` with Browser and our files, to be put first on the server's class path.

    The server serves only the first `browser/` that it finds there, so ours must be complete.
    """
    if folder.exists():
        shutil.rmtree(folder)
    jar = next(jar for jar in jars if jar.name.startswith("neo4j-browser-"))
    with zipfile.ZipFile(jar) as archive:
        archive.extractall(folder)
    # On a laptop the panel of details covers part of every picture, and no setting closes it.
    (program,) = folder.glob("browser/app-*.js")
    program.write_bytes(program.read_bytes().replace(_PANEL + b"!0", _PANEL + b"!1"))
    ours = folder / "browser" / "toolscape"
    ours.mkdir()
    (ours / "style.grass").write_bytes(_ASSETS.joinpath("style.grass").read_bytes())
    (ours / "guide.html").write_text(guide_html(bolt), "utf-8")
