"""The files that `export` writes."""

import csv
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pyarrow.parquet as pq
import pytest

import books
import toolscape
from commands import rows, run
from odd_names import ODD, write_odd
from paths import EXAMPLES
from toolscape import ToolscapeError
from toolscape.output.rows import Rows
from toolscape.reports import graphs as export_graphs


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"The tests of exports need {command[0]}, and none was found.")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def test_tables_and_figures_compile_into_a_paper():
    toolscape.export("push-box", "map", 2, formats="pdf,tex")
    toolscape.export(write_odd(["🔑 key", "ключ 鍵", ODD[3]]), "odd", 1, formats="pdf,tex")
    books.save(None)
    toolscape.export("workshop", "rules", formats="pdf,tex")
    firsts = [*range(0, 0x420, 16), *range(0x2000, 0x2270, 16)]
    letters = ["".join(map(chr, range(n, n + 16))) for n in firsts]
    Path("map/letters.tex").write_text(Rows(["all"], zip(letters)).to_latex(), "utf-8")
    figures, tables = (sorted(Path().glob(f"*/*.{suffix}")) for suffix in ("pdf", "tex"))
    parts = [rf"\includegraphics{{{path}}}" for path in figures]
    measured = r"\sbox0{\input{FILE}}\typeout{FILE is \the\wd0}\box0"
    parts += [measured.replace("FILE", str(path)) for path in tables]
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\pagestyle{empty}\pdfpagewidth=1000pt"
        + r"\textwidth=6.5in\begin{document}"
        + r"\clearpage".join(parts)
        + r"\end{document}"
    )
    output_of("pdflatex", "-halt-on-error", "-interaction=batchmode", "paper")
    log = Path("paper.log").read_text("latin-1")
    widths = dict(re.findall(r"(?m)^((?:map|rules)/(?!letters)\S+) is ([\d.]+)pt", log))
    assert len(widths) > 5 and max(map(float, widths.values())) < 6.5 * 72.27, widths
    sizes = re.findall(r"Requested size: ([\d.]+)pt", log)
    assert len(sizes) == len(figures) >= 8 and all(200 < float(size) < 900 for size in sizes)
    pages = filter(str.strip, output_of("pdftotext", "paper.pdf", "-").split("\f"))
    text = dict(zip(map(str, figures + tables), pages, strict=False))
    assert (
        "[key] key" in text["odd/tools-and-objects.pdf"] and "[key] key" in text["odd/matrix.tex"]
    )
    assert {"x", "y", "agent", "box"} <= set(text["map/the-start.pdf"].split())
    assert "at horizon 2 (bits)" in text["map/empowerment-over-box-at-horizon-2.pdf"]


def test_users_text_stays_text_in_exports():
    from pylatexenc.latex2text import LatexNodes2Text

    toolscape.export(write_odd(), "out", 1, formats="svg,csv,latex,graphml")
    for figure in Path("out").glob("*.svg"):
        assert not [e for e in ElementTree.parse(figure).iter() if e.tag.endswith("script")]
    tools = [row["tool"] for row in csv.DictReader(Path("out/matrix.csv").read_text().splitlines())]
    assert tools == [f"'{name}" if name[0] == "=" else name for name in [*ODD, "body"]]
    lines = re.findall(r"(?m)^\{}.*", Path("out/matrix.tex").read_text())[1:]
    assert r"\input" not in "".join(lines) and not re.search(
        r"(?<!\\)[%_]|[<>](?!})|\|", "".join(lines)
    )
    cells = [LatexNodes2Text().latex_to_text(line.partition(" & ")[0]) for line in lines]
    assert cells[:2] + cells[3:4] == ODD[:2] + ODD[3:4] and "épée" in cells[2]
    graph = nx.read_graphml("out/tools.graphml")
    assert {name for _, name in graph.nodes(data="label")} == {*ODD, "body"}


def test_export_writes_every_format_and_its_graphs_read_back():
    kitchen = EXAMPLES / "kitchen.toml"
    files = [Path(row["file"]) for row in rows(f"export {EXAMPLES}/door.csv --out all --horizon 2")]
    assert sorted(files) == sorted(Path("all").absolute().iterdir())
    starts = {".pdf": b"%PDF", ".png": b"\x89PNG", ".svg": b"<svg", ".parquet": b"PAR1"}
    assert {file.suffix for file in files} == {*starts, ".csv", ".tex", ".graphml"}
    assert all(file.read_bytes().startswith(starts.get(file.suffix, b"")) for file in files)
    assert Path("all/matrix.csv").read_text() == run("analyze door --format csv").stdout
    assert Path("all/matrix.tex").read_text() == run("analyze door --format latex").stdout
    states = pq.read_table("all/states.parquet").to_pydict()
    measured = toolscape.measure("door", 2, objects="door", tool="key")
    assert states["bits_key_door_h2"] == pytest.approx([row["value"] for row in measured])

    def matrix(world):
        found = toolscape.analyze(world, 2)
        return {(row["tool"], key): row[key] for row in found for key in ("empowerment", "latency")}

    toolscape.export(kitchen, "again.parquet")
    assert matrix("again.parquet") == pytest.approx(matrix(kitchen), abs=2e-4)
    assert matrix(nx.read_graphml("all/states.graphml")) == pytest.approx(matrix("door"))
    with pytest.raises(ToolscapeError, match="own file"):
        toolscape.export("again.parquet", "again.parquet")


def test_an_exported_map_stands_alone():
    toolscape.train("push-box", goal="box", steps=1024)
    toolscape.export("push-box", "out", 1, formats="svg")
    for name in ("the-start", "latency-on-box", "visits"):
        text = Path(f"out/{name}.svg").read_text()
        ids = {element.get("id") for element in ElementTree.fromstring(text).iter()}
        assert "ground" in ids and set(re.findall('href="#(.*?)"', text)) <= ids


def test_export_refuses_what_it_cannot_write(monkeypatch):
    Path("bell.csv").write_text("state,action,next_state\na\a,go,b\n")
    monkeypatch.setattr(export_graphs, "MOST_GRAPHML_TRANSITIONS", 5)
    for world, out, formats, message in [
        ("bell.csv", "a.graphml", (), "control character"),
        (EXAMPLES / "door.csv", "a.graphml", (), "limited to 5 transitions"),
        ("door", "a.pdf", (), "formats='pdf'"),
        ("door", "a", "jpg", "no format named 'jpg'"),
    ]:
        with pytest.raises(ToolscapeError, match=message):
            toolscape.export(world, out, formats=formats)
    assert not list(Path().glob("a*"))


def test_no_exported_table_replaces_the_worlds_own_file():
    shutil.copy(EXAMPLES / "door.csv", "episodes.csv")
    toolscape.memory.record("episodes.csv", 2)
    with pytest.raises(ToolscapeError, match="the world's own file"):
        toolscape.export("episodes.csv", ".", formats="csv")
    assert Path("episodes.csv").read_bytes() == (EXAMPLES / "door.csv").read_bytes()
    assert [path.name for path in Path().glob("*.csv")] == ["episodes.csv"]
