"""Damaged lists, ARFF, JSON, archives and workbooks give an answer or a message, and never a traceback."""

import json
from collections import Counter

import pytest

import streamfim
from streamfim import InputError
from streamfim.sources.list_syntax import BRACKETED, PLAIN, VECTORS
from tests.sources.answer import BASKETS, FORMS, csv_of
from tests.sources.mutation import mutants
from tests.sources.test_archives import parts_of, workbook, zipped
from tests.sources.test_list_cells import WRITERS, parsed, postgres

PIECES = [bytes([byte]) for byte in b"'\"\\,[]{}() \n%?<>9"] + [b"\\u", b"\\ud83d", b"\\U", b"...", b"None", b"c("]


def damaged(contents, per_example):
    return mutants([(content, range(len(content))) for content in contents], per_example, PIECES)


@pytest.mark.kernels
def test_the_list_parser():
    items, outcomes = ["tea", 'a "b", c', None, "kid's", "è😀\\"], Counter()
    cells = [*(write(items) for write in [*WRITERS.values(), postgres]), "[1 2]", "a,b", "frozenset({1})", "1:2"]
    for content, rng in damaged([cell.encode() for cell in cells], 100):
        cell = content[: rng.choice([None, None, rng.randrange(len(content))])].decode(errors="ignore")
        try:
            (found,) = parsed([cell], style := rng.choice([BRACKETED, PLAIN, VECTORS]))
        except InputError:
            outcomes["refused"] += 1
            continue
        assert sum(map(len, found or ())) <= len(cell)
        try:
            expected = json.loads(cell)
        except ValueError:
            continue
        if style == BRACKETED and isinstance(expected, list) and all(isinstance(one, str | None) for one in expected):
            assert found == list(filter(None, expected)), cell
            outcomes["compared"] += 1
    assert len(outcomes) == 2


def test_every_reader_answers_or_refuses(write):
    parts, outcomes = parts_of(workbook(a=[*BASKETS, [1.5, True]])), Counter()

    def attempt(content, **options):
        try:
            found = streamfim.mine(write("in", content), min_count=1, max_length=1, threads=1, **options)
            assert all(0 < row["count"] <= found.report.baskets for row in found.to_arrow().to_pylist())
            outcomes["answered"] += 1
        except InputError:
            outcomes["refused"] += 1

    files = [(FORMS / name).read_bytes() for name in ("binary.arff", "array.json", "spmf_comment.txt")]
    for content, _ in damaged([*files, files[0] + b"{0 1, 2 '1'}\n", zipped({"a.csv": csv_of(BASKETS)})], 1.5):
        attempt(content)
    for content, _ in damaged([(FORMS / "nested.jsonl").read_bytes()], 0.3):
        attempt(content, item_column="items.sku")
    for name in ("xl/worksheets/sheet2.xml", "xl/workbook.xml", "xl/styles.xml", "xl/_rels/workbook.xml.rels"):
        for content, _ in damaged([parts[name]], 0.2):
            attempt(zipped(parts | {name: content}))
    assert len(outcomes) == 2
