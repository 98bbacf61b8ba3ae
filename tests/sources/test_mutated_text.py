"""Damaged text gives an answer or a message, and never a traceback."""

from collections import Counter

import streamfim
from streamfim import InputError
from tests.sources.mutation import mutants
from tests.sources.test_tokeniser import kernel_reader, plain_reader
from tests.support import working_memory

PIECES = [
    b'"',
    b'""',
    b",",
    b"\t",
    b" ",
    b"\r",
    b"\n",
    b"\r\n",
    b"\0",
    b"\xff",
    "é".encode(),
    b"[",
    b"{",
    b"null",
    b"@",
]
LINES = 'order,item,c\r\n1,"salt, coarse",x\r\n1, crème ,x\r\n2,"6"" pot",y\r\n2,"two\nlines",y\r\nTotal,,\r\n'
FILES = [
    ("tea,jam\n" + '"a ""b""",' + "x" * 70 + "\n oat , rye\n", {}),
    ("1 2 3\n2\t3\n\n4 1\n", {}),
    (LINES, {"basket_column": "order", "item_column": "item", "missing": "x", "fold_case": True}),
    (LINES, {"layout": "table", "bins": 2}),
    ("a;b;c\n1;0;yes\n0;2,5;no\n1E+00;;t\n", {"layout": "onehot"}),
    ("id,items\n1,\"['tea', 'jam']\"\n2,['tea']\n", {"item_column": "items"}),
    ('["tea", "jam"]\n[]\n["\\u00e9"]\n', {}),
    ('{"o": 1.0, "i": "a"}\n{"o": 9007199254740993, "i": "b"}\n', {"basket_column": "o", "item_column": "i"}),
    ("@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n@ITEM=2=jam\n# note\n1 2\n2\n", {}),
]


def test_the_tokeniser_equals_a_plain_reader_on_damaged_text(write):
    compared = 0
    for content, rng in mutants([(text.encode(), range(len(text))) for text, _ in FILES], 10, PIECES):
        text, separator = content.decode(errors="ignore").replace("\0", "").lstrip("\ufeff"), rng.choice(",\t ;")
        try:
            found = kernel_reader(write("text", text), separator, rng.randint(1, 100))
        except InputError:
            found = None
        assert found == plain_reader(text, separator), (text, separator)
        compared += found is not None
    assert compared


def test_every_text_reader_answers_or_refuses(write):
    outcomes = Counter()
    for text, options in FILES:
        for content, rng in mutants([(text.encode(), range(len(text)))], 0.3, PIECES):
            path = write("in.txt", content[: rng.choice([None, None, rng.randrange(len(content))])])
            try:
                with working_memory(rng.choice([None, 2000])):
                    found = streamfim.mine(path, min_count=1, max_length=1, threads=1, **options)
                assert all(0 < row["count"] <= found.report.baskets for row in found.to_arrow().to_pylist())
                outcomes["answered"] += 1
            except InputError:
                outcomes["refused"] += 1
    assert len(outcomes) == 2
