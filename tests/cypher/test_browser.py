"""Neo4j Browser on the local server, driven in headless Chromium as a new user would."""

import json
import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import books
import toolscape
from episodes import memory_of
from paths import ROOT

NEEDS_RED, RULE_YELLOW = "#B3261E", "#F7EC8C"
CHAIN = ["axe", "pick", "key"]
WORLDS = {
    "vault": "vault",
    "table": ROOT / "examples/door.csv",
    "minigrid": "gym:MiniGrid-DoorKey-5x5-v0",
    "minihack": "minihack/axe-tree",
}
PAGES = [
    "The tree of tools", "The matrix", "Tools and objects", "All about one tool", "The best tool",
    "Where control is greatest", "One state and its moves", "A plan", "Rules", "What rules say",
    "An episode", "What episodes share", "Other queries",
]  # fmt: skip
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
TOOL_BLUE, OBJECT_ORANGE, STATE_BLUE, EMPOWERS_GREEN = "#0B62A4", "#F2A93B", "#CFE3F2", "#00875F"
AFFORDANCE_GREEN = "#A6DBA0"
expect.set_options(timeout=60_000)


def is_outside(url):
    return urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")


class Guide:
    """A logged-in page, and the outside addresses that it has tried to reach."""

    def __init__(self, page, status):
        self.page = page
        self.outside = []
        page.context.route(is_outside, self._block)
        page.on("websocket", lambda ws: is_outside(ws.url) and self.outside.append(ws.url))
        page.goto(status.browser)
        page.get_by_test_id("username").fill(status.username)
        page.get_by_test_id("password").fill(status.password_file.read_text())
        page.get_by_test_id("connect").click()
        self.drawer = page.get_by_test_id("guidesDrawer")
        self.blocks = self.drawer.locator("pre.runnable")

    def _block(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def step(self, title):
        """Turn to the next step, which must have this title."""
        self.page.get_by_test_id("guideNextSlide").click()
        expect(self.drawer.locator("h3")).to_have_text(title)

    def run(self, index=0):
        """Click a block's play icon, and return the frame that shows its result."""
        frames = self.page.get_by_test_id("frame")
        newest = frames.first.element_handle()
        self.blocks.nth(index).locator("i").click()
        self.page.wait_for_function(
            "old => document.querySelector('[data-testid=frame]') !== old", arg=newest
        )
        return frames.first.get_by_test_id("frameContents")

    def choose(self, choice):
        """Go back to the first page, and run its block with this world put in."""
        while (back := self.page.get_by_test_id("guidePreviousSlide")).is_enabled():
            back.click()
        return self.run_changed(1, r"\S+ AS choice", f"{choice} AS choice")

    def run_changed(self, index, pattern, text):
        self.blocks.nth(index).evaluate(
            """(block, [pattern, text]) => {
                const code = [...block.childNodes].find(node => node.nodeType === Node.TEXT_NODE);
                code.data = code.data.replace(new RegExp(pattern), text);
            }""",
            [pattern, text],
        )
        return self.run(index)


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("The test of Neo4j Browser needs Chromium, and none is on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def nodes(picture, colour):
    return picture.locator(f'g.node .b-outline[fill="{colour}"]')


def table(frame):
    """Return a result's rows. Browser shows text in quotes, so the cells read as JSON."""
    expect(frame.locator("tbody tr").first).to_be_visible()
    columns = frame.locator("th").all_inner_texts()
    rows = [row.locator("td").all_inner_texts() for row in frame.locator("tbody tr").all()]
    return [
        {column: json.loads(cell) for column, cell in zip(columns, row, strict=True) if column}
        for row in rows
    ]


@pytest.fixture(scope="module")
def stored(neo4j_server):
    """The address of a server with a world of each kind."""
    bolt = neo4j_server.status().bolt
    for name, world in WORLDS.items():
        toolscape.analyze(world, 3, name=name, store=bolt)
    played = toolscape.memory.record("minigrid", 4, store=bolt)
    with memory_of(bolt) as memory:
        memory.embed([row["episode"] for row in played], np.tri(4, 64), "any")
    books.save(bolt)
    yield bolt
    for name in [*WORLDS, "workshop"]:
        toolscape.delete(name, store=bolt)


@pytest.fixture(scope="module")
def guide(chromium, neo4j_server, stored):
    page = chromium.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(90_000)
    guide = Guide(page, neo4j_server.status())
    expect(guide.blocks.first).to_be_visible()
    page.get_by_test_id("activeEditor").click()
    page.keyboard.insert_text(":config maxFrames: 1")  # Earlier pictures would slow each step.
    page.keyboard.press("Control+Enter")
    expect(page.get_by_test_id("frame")).to_have_count(1)
    yield guide
    assert guide.outside == []


def test_a_new_user_picks_a_world_and_sees_its_chain(guide, stored):
    def query(name, **params):
        return toolscape.query(name, world="vault", params=params, store=stored)

    expect(guide.drawer).to_contain_text(f"toolscape demo vault --store {stored}")
    (number,) = [row["number"] for row in table(guide.run(0)) if row["world"] == "vault"]
    expect(guide.choose(number)).to_contain_text('"bits_key_door_h3"')

    guide.step("The tree of tools")
    picture = guide.run()
    expect(picture.locator(f'g.relationship .b-outline[fill="{NEEDS_RED}"]')).to_have_count(9)
    expect(picture.locator("g.relationship").filter(has_text="unlocks")).to_have_count(2)
    for colour, number in (TOOL_BLUE, 3), (OBJECT_ORANGE, 4):
        expect(nodes(picture, colour)).to_have_count(number)
    expect(picture.get_by_text("Node labels")).to_be_hidden()  # That panel would cover some.

    guide.step("The matrix")
    matrix = table(guide.run())
    assert matrix == query("matrix", horizon=3)

    guide.step("Tools and objects")
    arrows = (picture := guide.run()).locator("g.relationship")
    gains = [row for row in matrix if row["gain"]]
    for row in gains:
        arrow = arrows.filter(has_text=f"+{row['gain']:.2g} bits")
        expect(arrow.locator(".b-outline").first).to_have_attribute("fill", EMPOWERS_GREEN)
    expect(arrows).to_have_count(len(gains) + 1)  # The body's, and none for the sword.
    expect(nodes(picture, TOOL_BLUE)).to_have_count(5)

    guide.step("All about one tool")
    captions = guide.run().locator("g.relationship")
    for caption in (r"[\d.]+ st", "retai", "gain fr"):  # Browser cuts them to the arrows.
        expect(captions.filter(has_text=re.compile(f"^{caption}"))).to_have_count(1)

    guide.step("The best tool")
    assert table(guide.run()) == query("best-tool")

    guide.step("Where control is greatest")
    assert table(guide.run()) == query("most-empowered", tool="key", object="door", horizon=3)

    guide.step("One state and its moves")
    expect(nodes(guide.run(0), STATE_BLUE)).to_have_count(5)
    assert {row["steps"] for row in table(guide.run(1))} == {1, 2, 3}

    guide.step("A plan")
    expect(guide.run(0).locator("g.relationship")).to_have_count(25)
    expect(guide.run(2)).to_contain_text("held")
    expect(guide.run(3)).to_contain_text("gem")
    steps = table(guide.run(1))
    assert len(steps) == 30 and [row["tool"] for row in steps if row["tool"] != "body"] == CHAIN

    guide.step("Rules")
    expect(guide.run()).to_contain_text("No rules yet")


@pytest.mark.parametrize("world", ["table", "minigrid", "minihack", "workshop"])
def test_every_page_shows_the_world_or_says_why_not(guide, stored, world):
    lacks = {"states": world == "workshop", "rules": world != "workshop"}
    lacks["episodes"] = world != "minigrid"
    expect(guide.choose(f"'{world}'")).to_contain_text(world)
    for title in PAGES:
        guide.step(title)
        for index, text in enumerate(guide.blocks.all_text_contents()):
            if kind := re.search(r"\$lacks\.(\w+)", text):
                frame = guide.run(index)
                expect(frame.locator("tbody tr, g.node").first).to_be_visible()
                is_explained = re.search("No |Nothing|no states|no control", frame.inner_text())
                assert bool(is_explained) == lacks.get(kind[1], False), (title, index)
        if title == "Rules" and not lacks["rules"]:
            expect(nodes(frame, RULE_YELLOW)).to_have_count(8)
            expect(frame.locator("g.relationship").filter(has_text="wood>=2")).to_have_count(1)
        if title == "An episode" and not lacks["episodes"]:
            assert len(table(frame)) == 4
            expect(guide.run_changed(2, "/mixed", "")).to_contain_text("minigrid/2")
            expect(nodes(guide.run(0), AFFORDANCE_GREEN)).to_have_count(6)
        if title == "What episodes share" and not lacks["episodes"]:
            assert table(frame) == toolscape.memory.similar("minigrid/2", store=stored)
    expect(guide.page.get_by_test_id("guideNextSlide")).to_be_disabled()
