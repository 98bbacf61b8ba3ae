import ast
import re
from pathlib import Path

import pytest

import streamfim
from streamfim.memory import shares

SOURCES = {path: path.read_text(encoding="utf-8") for path in Path(streamfim.__file__).parent.rglob("*.py")}


@pytest.mark.parametrize("name", shares.HELD_TOGETHER)
def test_what_a_pass_holds_fits_in_the_working_memory(name):
    assert sum(shares.HELD_TOGETHER[name]) <= 1


def test_every_share_is_used_and_counted_in_some_pass():
    text, _, limits = SOURCES[Path(shares.__file__)].partition("# The rest are limits")
    definitions, _, table = text.partition("HELD_TOGETHER")
    defined = {node.id for node in ast.walk(ast.parse(definitions)) if isinstance(node, ast.Name)}
    assert defined - set(re.findall(r"\w+", table)) == {"SAMPLE"}
    used = set(re.findall(r"\bshares\.([A-Z_]+)", "".join(SOURCES.values())))
    assert used == defined | set(re.findall(r"[A-Z_]{4,}", limits))


def test_no_pass_takes_a_fraction_of_its_own():
    own = r"\.share\(\d*\.\d|\.working *(\*|//) *[\d.]|[\d.] \* \w+\.working"
    assert [path.name for path, text in SOURCES.items() if re.search(own, text)] == []
