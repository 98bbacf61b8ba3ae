"""Lists inside cells, against the programs that write them."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from streamfim import InputError
from streamfim.arrays.spans import Spans
from streamfim.sources.list_syntax import BRACKETED, PLAIN, VECTORS
from streamfim.sources.packed import Packing, packing_of
from tests.sources.answer import BASKETS, FORMS, assert_read_as, renamed

pytestmark = pytest.mark.kernels
PIECES = [
    "tea",
    " ",
    ",",
    ", ",
    "'",
    '"',
    "\\",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "\n",
    "NULL",
    "None",
    "NA",
    "...",
    "😀",
    "1",
]
names = st.lists(st.sampled_from(PIECES) | st.characters(min_codepoint=1, codec="utf-8"), min_size=1, max_size=4).map(
    "".join
)


def parsed(cells, style=BRACKETED):
    lists, is_null = Packing(style, ",").parse(Spans.of_texts(cells), str)
    return [None if is_null[row] else lists.row(row) for row in range(len(cells))]


def postgres(items):
    def element(item):
        if item is not None and (item.upper() == "NULL" or re.search(r'[{},"\\ \t\n\r\v\f]', item)):
            return '"' + re.sub(r'(["\\])', r"\\\1", item) + '"'
        return "NULL" if item is None else item

    return "{" + ",".join(map(element, items)) + "}"


def r_vector(items):
    def escaped(letter):
        named = {"\n": r"\n", "\t": r"\t", "\a": r"\a", "\\": "\\\\", '"': r"\""}
        return named.get(letter, letter if letter >= " " else f"\\{ord(letter):03o}")

    elements = ["NA" if item is None else f'"{"".join(map(escaped, item))}"' for item in items]
    return f"c({', '.join(elements)})" if items else "character(0)"


WRITERS = {
    "list": repr,
    "ascii": ascii,
    "tuple": lambda items: repr(tuple(items)),
    "json": json.dumps,
    "compact json": lambda items: json.dumps(items, ensure_ascii=False, separators=(",", ":")),
    "numpy": lambda items: str(np.array(items, object)),
    "numpy's repr": lambda items: repr(np.array([*items, None], object)),
    "numpy's scalars": lambda items: repr([item and np.str_(item) for item in items]),
    "r": r_vector,
}


@given(st.lists(st.lists(names | st.none(), max_size=12), max_size=3))
def test_what_programs_write_is_read_back(baskets):
    expected = [list(filter(None, basket)) for basket in baskets]
    for writer, write in WRITERS.items():
        assert parsed(list(map(write, baskets)), VECTORS if writer == "r" else BRACKETED) == expected, writer
    for kind in (set, frozenset):
        assert list(map(set, parsed([repr(kind(basket)) for basket in expected]))) == list(map(set, expected))


@given(st.lists(names | st.none(), max_size=8))
def test_postgresql_arrays_are_read_back(items):
    # Between two apostrophes it is also a Python set, and control characters at a name's ends are trimmed.
    items = [item and re.sub(r"^[\0-\x1f]|[\0-\x1f]$|'$", "x", item) for item in items]
    assert parsed([postgres(items)]) == [list(filter(None, items))]


@given(st.lists(st.integers(-(10**9), 10**9), max_size=40))
def test_numbers_are_read_back(numbers):
    cells = [repr(numbers), str(np.array(numbers, int)), repr(list(np.array(numbers, np.int64))), repr(tuple(numbers))]
    assert parsed(cells) == [list(map(str, numbers))] * len(cells)


@pytest.mark.parametrize(
    ("style", "cell", "items"),
    [
        (
            BRACKETED,
            "[tea, oat milk, null, kid's cup, 12\" pizza (large)]",
            ["tea", "oat milk", "kid's cup", '12" pizza (large)'],
        ),
        (BRACKETED, "[oat milk]", ["oat milk"]),
        (BRACKETED, "[1.5 2.  nan]", ["1.5", "2"]),
        (BRACKETED, "[u'tea', b'jam']", ["tea", "jam"]),
        (BRACKETED, "{'tea', None}", ["tea"]),
        (BRACKETED, "{None,'tis}", ["None", "'tis"]),
        (BRACKETED, "['tea',\xa0'jam']", ["tea", "jam"]),
        (BRACKETED, "[1.0, 2.5, nan, '3.0', v1.0]", ["1", "2.5", "3.0", "v1.0"]),
        (BRACKETED, "nan", None),
        (VECTORS, "salt, coarse", ["salt, coarse"]),
        (VECTORS, "c(1L, 5L)", ["1", "5"]),
        (PLAIN, 'tea, "salt, ""coarse""",6" pot,NA,(new)', ["tea", 'salt, "coarse"', '6" pot', "NA", "(new)"]),
        (PLAIN, "(small) tea,jam (big)", ["(small) tea", "jam (big)"]),
        (PLAIN, "['tea', 'jam']", ["tea", "jam"]),
    ],
)
def test_other_spellings(style, cell, items):
    assert parsed([cell], style) == [items]


@pytest.mark.parametrize(
    "cell",
    ["['tea', 'jam'", "['tea', 'jam]", "[['tea'], ['jam']]", "{'tea': 1}", '{"tea":1}', "{{a},{b}}", "[Row(sku='a')]",
     "tea", r'["\ud800"]', "['a' 'b', 'c']", "[a] or [b]",
     "[\u2018tea\u2019]", "['a' 'b' ... 'z']", "[1, 2, ...]", str(np.arange(2000))],
)  # fmt: skip
def test_a_cell_that_does_not_parse_names_its_line(write, cell):
    quoted = cell.replace('"', '""')
    path = write("in.csv", "id,items\n" + "1,\"['tea', 'jam']\"\n" * 300 + f'2,"{quoted}"\n')
    with pytest.raises(InputError, match=r"line 302: .*" + ("cut short" if "..." in cell else "not a list")):
        streamfim.mine(path, item_column="items")


def test_a_range_of_r_is_refused():
    with pytest.raises(InputError, match="run of numbers"):
        parsed(["1:3"], VECTORS)


def test_single_items_are_not_taken_for_lists():
    assert packing_of(["tea", "(none)", "salt, coarse", "jam"]) is None
    assert packing_of(["[a;b]", "['c,d']", "nan"]) == ";"


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("tuple_cell.csv", {}),
        ("numpy_cell.csv", {}),
        ("json_cell.csv", {"rye": "crème"}),
        ("pylist_comma_name.csv", {"jam": "kid's cup", "rye": "salt, coarse"}),
        ("pg_quoted.csv", {"jam": "kid's cup", "rye": "salt, coarse"}),
    ],
)
def test_exports(file, names):
    assert_read_as(renamed(names), FORMS / file, item_column="items")


def test_a_part_with_only_a_header(write):
    assert_read_as(BASKETS, [write("empty.csv", "order,items\n"), FORMS / "tuple_cell.csv"], item_column="items")


def test_null_lists_and_repeated_headers_are_counted(write):
    path = write("in.csv", "id,items\n1,['tea']\n2,\n3,?\nid,items\n4,[]\n5,['jam']\n")
    summary = assert_read_as([["tea"], [], ["jam"]], path, item_column="items", missing="?").summary
    assert "null lists: 2" in summary
    assert "repeated header" in summary


@pytest.mark.parametrize("writer", ["list", "tuple", "numpy", "r"])
def test_a_list_on_each_line(write, writer):
    path = write("in.txt", "".join(WRITERS[writer](basket) + "\n" for basket in [[], *BASKETS]))
    assert_read_as([[], *BASKETS], path)
