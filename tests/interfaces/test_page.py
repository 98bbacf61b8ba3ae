import html
import json
import os
import re
import shutil
import subprocess

import pytest

import streamfim
from tests.support import assert_refused, command

HOSTILE = [
    "<script>document.title='broken'</script>",
    "</svg><img src=x onerror=\"document.title='broken'\">",
    "$x^{$",
    "{{ 7 * 7 }}",
    "牛乳 \x07",
]
PROBE = """<script>
const rows = () => [...document.querySelectorAll("#results tbody tr")].filter(row => !row.hidden);
const counts = () => rows().map(row => Number(row.cells[2].textContent));
const heading = document.querySelectorAll("#results th")[2], filter = document.getElementById("filter");
const seen = {title: document.title, images: document.images.length, charts: document.querySelectorAll("svg").length};
heading.click(); seen.descending = counts();
heading.click(); seen.ascending = counts();
seen.names = rows().map(row => row.cells[0].textContent);
seen.drawn = [...document.querySelectorAll("svg text")].map(text => text.textContent);
filter.value = "<SCRIPT>"; filter.dispatchEvent(new Event("input")); seen.filtered = rows().length;
seen.requests = performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def page(tmp_path):
    baskets = [[name, "tea"] for times, name in enumerate(HOSTILE, 8) for _ in range(times)] + [["oat"]]
    streamfim.rules(baskets, report=tmp_path / "run.json")
    command("report", tmp_path / "run.json", "-o", tmp_path / "run.html", check=True)
    return tmp_path / "run.html"


def test_the_page_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("no chromium")
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    arguments = [*flags.split(), *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        [browser, *arguments, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*})", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["images"], seen["requests"], seen["charts"]) == ("streamfim rules", 0, 0, 5)
    assert seen["ascending"] == seen["descending"][::-1] == [8, 9, 10, 11, 12]
    assert seen["names"] == [f"{{{name}}}".replace("\x07", "\\x07") for name in HOSTILE]
    assert {"$x^{$", "{{ 7 * 7 }}", "budget"} <= set(seen["drawn"])
    assert seen["filtered"] == 1


def test_the_page_stays_small_for_a_large_result(tmp_path):
    assert len(streamfim.rules([list(range(13))], report=tmp_path / "run.html")) > 1_000_000
    assert (tmp_path / "run.html").stat().st_size < 500_000


def test_every_command_has_a_page(tmp_path, write):
    streamfim.mine([["tea"]], min_count=2, report=tmp_path / "empty.html")
    streamfim.plan([["tea"]], report=tmp_path / "plan.html")
    streamfim.rules([["tea", "jam"]]).recommend(["tea"], report=tmp_path / "recommend.html")
    assert all("Memory over time" in path.read_text() for path in tmp_path.glob("*.html"))
    assert_refused(command("report", write("other.json", "{}")), "not a report")
