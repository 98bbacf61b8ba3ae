"""Python's objects get the layouts and the guards that files do."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import streamfim
from streamfim import InputError
from tests import oracle
from tests.sources.test_audit import BASKETS, answer, followed, printed, refusal
from tests.support import itemsets_of, rules_of, spelt, working_memory

FLAGS = [[1, 1, 0], [1, 1, 0], [0, 1, 1]]
PAIRS = [(1001, 7), (1001, 8), (1002, 7), (1002, 8), (1003, 7)]
LINES = [(number, item) for number, basket in enumerate(BASKETS) for item in basket]
Line = namedtuple("Line", "order product")


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix, sparse.coo_matrix, sparse.csc_array])
@pytest.mark.parametrize("layout", [None, "onehot"])
def test_a_sparse_matrix_is_one_hot(form, layout):
    assert spelt(streamfim.mine(form(np.array(FLAGS)), layout=layout, min_count=2)) == {"1": 2, "2": 3, "1 2": 2}


def test_a_sparse_matrix_is_never_made_dense():
    rows, last = 20_000, 10**9
    columns, values = np.tile([0, 5, 6, last - 1], rows), np.tile([2, 0, 1, 1], rows)
    matrix = sparse.csr_array((values, columns, np.arange(rows + 1) * 4), shape=(rows, last))
    with working_memory(500_000):
        assert spelt(streamfim.mine(matrix, ignore_column=7)) == {"1": rows, str(last): rows, f"1 {last}": rows}
    assert "negative count" in refusal(-matrix)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (FLAGS, oracle.itemsets([["1", "2"], ["1", "2"], ["2", "3"]], 2)),
        (PAIRS, oracle.itemsets([[7, 8], [7, 8], [7]], 2)),
        (LINES, answer()),
        ([Line(*line) for line in LINES], answer()),
        ([["order", "item"], *([str(order), item] for order, item in LINES)], answer()),
        ([[f"T{number}", *basket] for number, basket in enumerate(BASKETS)], answer()),
    ],
)
def test_rows_that_are_not_baskets_are_refused_with_a_call_that_reads_them(rows, expected):
    assert list(map(itemsets_of, followed(rows))) == [expected]
    assert refusal(iter(rows)) == refusal(rows)


def test_rows_are_read_by_their_layout():
    assert spelt(streamfim.mine(FLAGS, layout="onehot", min_count=2)) == {"1": 2, "2": 3, "1 2": 2}
    assert itemsets_of(streamfim.mine(iter(PAIRS), layout="long", min_count=3)) == {frozenset([7]): 3}
    assert spelt(streamfim.mine([["p", 1], ["p", 2]], layout="table", min_count=2)) == {"1=p": 2}
    assert streamfim.mine(PAIRS, layout="baskets").report.baskets == 5
    assert "has 2 cells where 3 are expected" in refusal([[1, 2], [1, 2], [1, 2, 3]], layout="long")


def test_a_stream_that_is_read_once_gets_advice():
    table = pa.table(list(zip(*LINES, strict=True)), ["order", "item"])
    (call,) = printed(refusal(table.to_reader()))
    assert itemsets_of(eval(call, {"streamfim": streamfim, "source": table})) == answer()


def test_itemsets_are_not_mined_as_baskets():
    found = streamfim.mine(BASKETS, min_count=2)
    assert rules_of(streamfim.rules(found, min_confidence=0.6)) == rules_of(found.rules(min_confidence=0.6))
    for frame in (found.to_pandas(), found.to_mlxtend(), found.rules(), found.rules().to_mlxtend()):
        with pytest.raises(InputError, match="itemsets or rules, not baskets"):
            streamfim.rules(frame)
    assert streamfim.mine(found, item_column="items").report.baskets == len(found)


def test_order_numbers_in_a_one_hot_frame():
    frame = pd.DataFrame(FLAGS, columns=["tea", "jam", "rye"]).assign(order=[11, 25, 37])
    for options in ({}, {"layout": "onehot"}):
        assert "ignore_column='order'" in refusal(frame, **options)
        assert list(map(spelt, followed(frame, **options))) == [{"tea": 2, "jam": 3, "jam tea": 2}]


def test_a_list_of_paths_is_read_as_a_single_path_is(write, tmp_path, monkeypatch):
    write("a.csv", "tea\n"), write("d[1].csv", "jam\n")
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert (spelt(streamfim.mine(["~/a.csv"])), spelt(streamfim.mine(["d[1].csv"]))) == ({"tea": 1}, {"jam": 1})


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_a_polars_frame_with_a_null_basket(kind):
    frame = pl.DataFrame({"items": [*BASKETS[:3], None, *BASKETS[3:]]}).cast({"items": pl.List(kind)})
    found = streamfim.mine(frame, min_count=2)
    assert (itemsets_of(found), found.report.input["skipped"]) == (answer(), {"null lists": 1})
