"""The same baskets, in every layout, format and dialect, give the same itemsets."""

import bz2
import csv
import gzip
import io
import json
import lzma

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

import streamfim
from tests import oracle
from tests.support import itemsets_of, working_memory

NAMES = ["tea", "007", "7", "NA", "whole milk", "salt, coarse", '6" pot', "crème", "two\nlines", "a;b|c", "=1+1"]
baskets = st.lists(st.lists(st.sampled_from(NAMES), min_size=1, max_size=5, unique=True), min_size=1, max_size=12)
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
dialects = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "archive": st.sampled_from(list(PACKERS)),
        "padding": st.sampled_from(["", " "]),
        "blank_rows": st.booleans(),
        "excel": st.booleans(),
    }
)


def write_text(path, rows, dialect):
    text, separator = io.StringIO(), dialect["separator"]
    text.write(f"sep={separator}{dialect['line_end']}" * dialect["excel"])
    for row in rows:
        line = io.StringIO()
        padded = [f"{dialect['padding']}{cell}{dialect['padding']}" for cell in row]
        csv.writer(line, delimiter=separator, quoting=dialect["quoting"]).writerow(padded)
        text.write(line.getvalue()[:-2] + dialect["line_end"])
        text.write((separator * (len(row) - 1) + dialect["line_end"]) * dialect["blank_rows"])
    path = path.with_name(path.name + dialect["archive"])
    path.write_bytes(PACKERS[dialect["archive"]](text.getvalue().encode(dialect["encoding"])))
    return path, {
        "encoding": dialect["encoding"].removesuffix("-sig"),
        "separator": None if dialect["excel"] else separator,
    }


def forms(folder, baskets, dialect, shuffler):
    """Each is a source and its options."""
    names = sorted({item for basket in baskets for item in basket})
    lines = [(number % 3, f"order {number // 3}", item) for number, basket in enumerate(baskets) for item in basket]
    shuffler.shuffle(lines)
    padded = [basket + [""] * (5 - len(basket)) for basket in baskets]
    flags = [[item in basket for item in names] for basket in baskets]
    long = {"basket_column": ["shop", "order"], "item_column": "item"}
    for name, rows, options in [
        ("ragged.csv", baskets, {"layout": "baskets"}),
        (
            "padded.CSV",
            [[number, *row] for number, row in enumerate(padded)],
            {"layout": "baskets", "ignore_column": 1},
        ),
        ("long.csv", [["Sales", "", ""], [" Shop", "ORDER ", "Item"], *lines, ["Total", "", len(lines)]], long),
        ("bare.tsv", lines, {"basket_column": [1, 2], "item_column": 3, "no_header": True}),
        (
            "counts.csv",
            [["id", *names], *([f"r{at}", *(2 * flag for flag in row)] for at, row in enumerate(flags))],
            {"layout": "onehot", "ignore_column": "id"},
        ),
    ]:
        path, reading = write_text(folder / name, rows, dialect)
        yield path, options | reading
    for part in (0, 1):
        write_text(folder / f"part{part}.csv", [["shop", "order", "item"], *lines[part::2]], dialect)
    yield folder / f"part*.csv{dialect['archive']}", long | reading

    (folder / "lists.jsonl").write_text("".join(json.dumps(basket) + "\n\n" for basket in baskets))
    (folder / "objects.ndjson").write_text("\n".join(json.dumps({"id": 1, "items": basket}) for basket in baskets))
    yield from ((folder / name, {}) for name in ("lists.jsonl", "objects.ndjson"))
    if "two\nlines" not in names:
        numbered = "".join(" ".join(str(names.index(item)) for item in basket) + "\n" for basket in baskets)
        named = "".join(f"@ITEM={number}={name}\n" for number, name in enumerate(names))
        (folder / "spmf.txt").write_text(f"@CONVERTED_FROM_TEXT\n{named}# a comment\n{numbered}")
        yield folder / "spmf.txt", {}

    tables = [
        (pa.table({"id": range(len(baskets)), "items": baskets}), {}),
        (pa.table(list(zip(*lines, strict=True)), ["shop", "order", "item"]), long),
        (pa.table(list(zip(*flags, strict=True)), names), {"layout": "onehot"}),
        (pa.table(list(zip(*padded, strict=True)), list("abcde")), {"layout": "baskets"}),
    ]
    for table, options in tables:
        pq.write_table(table, folder / "table.parquet", row_group_size=4)
        for source in (
            folder / "table.parquet",
            table,
            table.to_pandas(),
            pl.from_arrow(table),
            duckdb.from_arrow(table),
        ):
            yield source, options
    pq.write_to_dataset(tables[1][0], folder / "hive", partition_cols=["shop"])
    yield folder / "hive", long
    yield tables[1][0].to_pandas().astype("category"), long
    yield pl.from_arrow(tables[1][0]).cast({"item": pl.Categorical}), long
    for source in (
        baskets,
        (set(basket) for basket in baskets),
        pd.Series(baskets),
        pa.array(baskets),
        pl.Series(baskets),
    ):
        yield source, {}


@settings(max_examples=25)
@given(baskets, dialects, st.sampled_from([None, 2_000, 50_000]), st.randoms())
def test_every_form_gives_the_same_itemsets(tmp_path_factory, baskets, dialect, working, shuffler):
    expected = oracle.itemsets(baskets, 2)
    for source, options in forms(tmp_path_factory.mktemp("forms"), baskets, dialect, shuffler):
        with working_memory(working):
            found = streamfim.mine(source, min_count=2, **options)
        assert (found.report.baskets, itemsets_of(found)) == (len(baskets), expected), (source, options)


@given(
    st.lists(st.lists(st.sampled_from(["p", "q", "r", ""]), min_size=3, max_size=3).filter(any), min_size=1), dialects
)
def test_a_tables_cells_become_column_equals_value(tmp_path, rows, dialect):
    expected = oracle.itemsets(
        [[f"{name}={cell}" for name, cell in zip("ABC", row, strict=True) if cell] for row in rows], 1
    )
    path, reading = write_text(tmp_path / "table.csv", [list("ABC"), *rows], dialect)
    pq.write_table(pa.table(list(zip(*rows, strict=True)), list("ABC")), tmp_path / "table.parquet")
    assert itemsets_of(streamfim.mine(path, layout="table", min_count=1, **reading)) == expected
    assert itemsets_of(streamfim.mine(tmp_path / "table.parquet", layout="table", min_count=1)) == expected
