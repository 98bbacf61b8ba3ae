"""One value has one spelling and one cleaning, whatever its type and reader."""

import csv
import json
import unicodedata
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamfim
from streamfim import InputError
from streamfim.config.job import Job
from streamfim.dataset.cleaning import normalised_texts
from streamfim.dataset.spelling import as_text
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.read import read_input
from streamfim.scratch.folder import WorkFolder
from tests import oracle
from tests.support import itemsets_of, spelt, working_memory

LINES = {"basket_column": "order", "item_column": "item"}
BARCODE = 4006381333931
CODED = pa.dictionary(pa.int32(), pa.string())
WORDS = [
    "red",
    " red",
    "Red\u00a0",
    "cre\u0300me",
    "crème",
    "CRÈME",
    "NA",
    "na ",
    "\u1112\u1161\u11ab",
    "한",
    "a=b",
    None,
]
NUMBERS = [0, 7, 90, BARCODE, None]
NUMBER_TYPES = [pa.int64(), pa.uint64(), pa.float64(), pa.decimal128(24, 0), pa.decimal128(28, 8), pa.string()]
TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view(), CODED]


def mine(source, **options):
    return streamfim.mine(source, min_count=1, **options)


def saved(folder, *tables):
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet")
    return folder


def typed(values, kind):
    if kind in NUMBER_TYPES[:-1]:
        return pa.array(values, pa.int64()).cast(kind)
    return pa.array([None if value is None else str(value) for value in values], kind)


def every_reader(folder, columns, kinds):
    table = pa.table({name: typed(values, kind) for (name, values), kind in zip(columns.items(), kinds, strict=True)})
    rows = list(zip(*columns.values(), strict=True))
    with (folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    (folder / "in.jsonl").write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
    pq.write_table(table, folder / "coded.parquet", row_group_size=5)
    pq.write_table(table, folder / "plain.parquet", use_dictionary=False)
    yield from (folder / name for name in ("in.csv", "in.jsonl", "coded.parquet", "plain.parquet"))
    yield from (table, pl.from_arrow(table), pd.DataFrame(columns), pd.DataFrame(columns, dtype=object))
    yield pd.DataFrame(columns).astype("category")


def cleaned(value, missing, fold_case, is_key=False):
    text = unicodedata.normalize("NFC", "" if value is None else str(value).strip())
    fold = str.lower if fold_case else str
    return "" if fold(text) in map(fold, missing) else text if is_key else fold(text)


@st.composite
def columns_and_types(draw):
    size, columns, kinds = draw(st.integers(1, 10)), {}, []
    for name in "pqr":
        values, types = draw(st.sampled_from([(WORDS, TEXT_TYPES), (NUMBERS, NUMBER_TYPES)]))
        columns[name] = [values[0], *draw(st.lists(st.sampled_from(values), min_size=size, max_size=size))]
        kinds.append(draw(st.sampled_from(types)))
    return columns, kinds


@settings(max_examples=20)
@given(columns_and_types(), st.sampled_from([[], ["NA"], ["7", "crème"]]), st.booleans(), st.sampled_from([None, 3000]))
def test_every_reader_and_type_gives_the_same_rows(tmp_path_factory, data, missing, fold_case, working):
    rows, by_key = list(zip(*data[0].values(), strict=True)), {}
    records = [
        [f"{name}={text}" for name, cell in zip("pqr", row, strict=True) if (text := cleaned(cell, missing, fold_case))]
        for row in rows
    ]
    for key, item, _ in rows:
        key, item = cleaned(key, missing, fold_case, is_key=True), cleaned(item, missing, fold_case)
        if key and item:
            by_key.setdefault(key, []).append(item)
    layouts = [
        ({"layout": "table", "ignore_column": []}, list(filter(None, records))),
        ({"basket_column": "p", "item_column": "q"}, list(by_key.values())),
    ]
    for source in every_reader(tmp_path_factory.mktemp("forms"), *data):
        for options, baskets in layouts:
            with working_memory(working):
                found = mine(source, missing=missing, fold_case=fold_case, **options)
            itemsets = {frozenset(map(str, items)): count for items, count in itemsets_of(found).items()}
            assert (found.report.baskets, itemsets) == (len(baskets), oracle.itemsets(baskets, 1)), (source, options)


@given(st.lists(st.text(st.characters(codec="utf-8", categories=["L", "M"]), max_size=4)))
def test_names_are_put_in_nfc(texts):
    assert normalised_texts(texts, fold_case=False) == [unicodedata.normalize("NFC", text) for text in texts]


@pytest.mark.parametrize(
    ("value", "kinds", "text"),
    [
        (float(BARCODE), [pa.float64()], str(BARCODE)),
        (-0.0, [pa.float16(), pa.float32(), pa.float64()], "0"),
        (1.5, [pa.float16(), pa.float32(), pa.float64()], "1.5"),
        (1e-7, [pa.float32(), pa.float64()], "0.0000001"),
        (12345678901.5, [pa.float64()], "12345678901.5"),
        (Decimal("1e-7"), [pa.decimal128(20, 7), pa.decimal128(20, 12)], "0.0000001"),
        (Decimal(100), [pa.decimal128(9, 0), pa.decimal128(9, 2), pa.decimal256(50, 20)], "100"),
        (Decimal(0), [pa.decimal128(9, 0), pa.decimal128(12, 10)], "0"),
        (datetime(2026, 1, 30, 10), [pa.timestamp(unit) for unit in ("s", "us", "ns")], "2026-01-30 10:00:00"),
        (
            datetime(2026, 1, 30, 10, 0, 0, 500_000, UTC),
            [pa.timestamp("ms", "UTC"), pa.timestamp("ns", "Asia/Tokyo")],
            "2026-01-30 10:00:00.5Z",
        ),
        (time(10, 30), [pa.time32("s"), pa.time64("ns")], "10:30:00"),
        (timedelta(seconds=90), [pa.duration("s"), pa.duration("ns")], "90"),
    ],
)
def test_a_value_is_spelt_alike_in_every_type(value, kinds, text):
    for kind in kinds:
        values = pa.array([value, None]).cast(kind) if isinstance(value, float) else pa.array([value, None], kind)
        assert as_text(values).to_pylist() == [text, None]


def test_barcodes_in_a_column_of_floats(write):
    lines = pa.table({"order": [1, 1, 2], "item": [float(BARCODE), 5.0, float(BARCODE)], "kind": [1e12, 1e12, 1e12]})
    assert spelt(mine(lines, item_map=write("map.csv", f"{BARCODE},pen\n"), **LINES))["5 pen"] == 1
    rules = streamfim.rules(lines, min_count=1, **LINES)
    assert streamfim.recommend(rules, lines, **LINES).to_arrow()["item"].to_pylist() == [5]
    assert streamfim.train(lines, class_column="kind", **LINES).default_class == "1000000000000"


def test_a_parquet_map_is_spelt_as_items_are(tmp_path):
    saved(tmp_path, {"old": [float(BARCODE)], "new": [" pen"]})
    assert spelt(mine([[BARCODE]], item_map=tmp_path / "0.parquet")) == {"pen": 1}


@pytest.mark.parametrize(
    ("key", "kinds"),
    [
        (datetime(2026, 1, 30, 10), [pa.timestamp("ns"), pa.timestamp("us")]),
        (datetime(2026, 1, 30, 10, tzinfo=UTC), [pa.timestamp("us", "UTC"), pa.timestamp("ms", "Europe/Paris")]),
        (Decimal(10), [pa.decimal128(9, 0), pa.decimal128(9, 2)]),
        (10, [pa.int32(), pa.int64()]),
        (10, [pa.uint64(), pa.float64()]),
    ],
)
def test_one_key_in_two_types_is_one_basket(tmp_path, key, kinds):
    files = [{"order": pa.array([key], kind), "item": [item]} for kind, item in zip(kinds, "ab", strict=True)]
    assert spelt(mine(saved(tmp_path, *files), **LINES))["a b"] == 1


@pytest.mark.parametrize(
    "keys", [(datetime(2026, 1, 30), datetime(2026, 1, 30, tzinfo=UTC)), (b"ab", "ab"), (1, "1")], ids=str
)
def test_keys_that_cannot_be_compared_are_refused(tmp_path, keys):
    with pytest.raises(InputError, match="differ in their type of key"):
        mine(saved(tmp_path, *({"order": [key], "item": ["a"]} for key in keys)), **LINES)


def test_integer_keys_beside_a_text_file_are_refused(tmp_path, write):
    write("1.csv", "order,item\n1,b\n")
    with pytest.raises(InputError, match="differ in their type of key"):
        mine(saved(tmp_path, {"order": [1], "item": ["a"]}), **LINES)


def test_large_integers_beside_a_float_are_not_rounded(write):
    keys = [1.0, 1, 2**53, 2**53 + 1]
    path = write("in.jsonl", "".join(json.dumps({"order": key, "item": key}) + "\n" for key in keys))
    for source in (path, pd.DataFrame({"order": keys, "item": keys}, dtype=object)):
        found = mine(source, **LINES)
        assert (found.report.baskets, itemsets_of(found)) == (3, {frozenset([key]): 1 for key in keys[1:]})


def test_keys_from_two_to_the_63(tmp_path, write):
    keys, rules = [5, 2**63, 2**64 - 1], streamfim.rules([["a", "b"]])
    lines = pa.table({"order": pa.array(keys, pa.uint64()), "item": ["a"] * 3})
    for source in (lines, write("in.jsonl", "\n".join(map(json.dumps, lines.to_pylist())))):
        assert sorted(streamfim.recommend(rules, source, **LINES).to_arrow()["basket"].to_pylist()) == keys
    assert [mine(lines, missing=token, **LINES).report.baskets for token in (-1, 2**64 - 1)] == [3, 2]
    with pytest.raises(InputError, match="No type of integer holds every key"):
        mine(saved(tmp_path, lines, {"order": [-1], "item": ["a"]}) / "*.parquet", **LINES)


def test_integers_of_several_widths(tmp_path):
    files = [{"items": pa.array([[-1, 2]], pa.list_(pa.int32()))}, {"items": [[2, 2**40]]}]
    assert itemsets_of(mine(saved(tmp_path, *files))) == oracle.itemsets([[-1, 2], [2, 2**40]], 1)
    padded = pa.table({"a": pa.array([-1], pa.int8()), "b": pa.array([200], pa.uint8())})
    assert itemsets_of(mine(padded, layout="baskets")) == oracle.itemsets([[-1, 200]], 1)


def test_a_missing_count_in_a_one_hot_frame():
    frame = pa.table({"a": [1, -1, 9], "b": [1, 1, 0]})
    assert spelt(mine(frame, layout="onehot", missing=[-1, 9])) == {"a": 1, "b": 2, "a b": 1}


def test_a_column_named_as_a_missing_token_is_an_item(write):
    assert spelt(mine(write("in.csv", "NA,EU\n1,NA\n1,0\n"), layout="onehot", missing="NA")) == {"NA": 2}


def test_classes_are_cleaned_in_every_layout(write):
    labels = [" X", "x", "x\u00a0", "y", "y", "NA", "na", "NA", "na"]
    text = "order,item,c\n" + "".join(f"{at},a,{label}\n" for at, label in enumerate(labels))
    for source, options in [
        (write("in.csv", text), LINES),
        (pa.table({"order": range(9), "item": ["a"] * 9, "c": labels}), LINES),
        (pa.table({"item": [["a"]] * 9, "c": labels}), {}),
        (pa.table({"a": [True] * 9, "c": labels}), {"layout": "onehot"}),
        (pa.table({"a": ["a"] * 9, "c": labels}), {}),
    ]:
        assert streamfim.train(source, class_column="c", missing="NA", fold_case=True, **options).default_class == "x"


def test_an_item_map_obeys_the_encoding(write):
    baskets, entry = write("in.csv", "crème,thé\n".encode("cp1252")), "crème,lait écrémé\n"
    for encoding in ("cp1252", "utf-8-sig"):
        found = mine(baskets, encoding="cp1252", item_map=write("map.csv", entry.encode(encoding)))
        assert spelt(found)["lait écrémé thé"] == 1
    with pytest.raises(InputError, match="is in UTF-8, but --encoding cp1252 applies to it too"):
        mine(baskets, encoding="cp1252", item_map=write("map.csv", entry))


letters = st.sampled_from("abcdefgh")


@settings(max_examples=40)
@given(
    st.lists(st.lists(letters, min_size=1), min_size=1),
    st.dictionaries(letters, letters | st.just("z"), min_size=1),
    st.sampled_from([None, 3000]),
)
def test_what_an_item_map_did_is_counted(write, baskets, new_names, working):
    baskets = [*baskets, [next(iter(new_names))]]
    items = {item for basket in baskets for item in basket}
    path = write("in.csv", "".join(",".join(basket) + "\n" for basket in baskets))
    job = Job(layout="baskets", item_map=str(write("map.csv", "".join(f"{a},{b}\n" for a, b in new_names.items()))))
    read = read_input(Executor(Context(Budget.divide(None, 2, working), WorkFolder(None))), job, [str(path)])
    merged = len(items) - len({new_names.get(item, item) for item in items})
    assert read.facts.item_map == (len(items & set(new_names)), merged, len(items - set(new_names)))


def test_the_summary_says_what_an_item_map_did(write):
    found = mine(write("in.csv", "a,b\nc\n"), item_map=write("map.csv", "a,z\nb,z\n"))
    assert "The item map renamed 2 items and left 1 as they were. Merging made 1 fewer." in found.summary


def test_only_folders_below_the_input_are_a_tables_columns(tmp_path, monkeypatch):
    root = tmp_path / "env=prod" / "sales"
    pq.write_to_dataset(pa.table({"c": ["x", "x"], "day": [1, 2]}), root, partition_cols=["day"])
    monkeypatch.chdir(root)
    for source in (root, root / "*/*.parquet", root / "day=*", ".", "../sales", "**/*.parquet"):
        assert spelt(mine(source, layout="table", max_length=1)) == {"c=x": 2, "day=1": 1, "day=2": 1}
    files = sorted(root.glob("*/*.parquet"))
    assert spelt(mine(files, layout="table")) == {"c=x": 2}
    assert mine(files, basket_column="day", item_column="c").report.baskets == 2


@pytest.mark.parametrize("working", [None, 400_000])
@pytest.mark.parametrize("layout", ["onehot", "table"])
def test_wide_rows_are_joined_again(tmp_path, layout, working):
    present = np.random.default_rng(0).random((30, 700)) < 0.01
    present[3] = False
    names = [str(at + 1) for at in range(700)]
    cells = present if layout == "onehot" else np.where(present, 1.0, np.nan)
    table, tag = pa.table(list(cells.T), names), "=1" * (layout == "table")
    baskets = [[names[at] + tag for at in np.flatnonzero(row)] for row in present if layout == "onehot" or row.any()]
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=12)
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in (
        table,
        tmp_path / "in.parquet",
        table.to_pandas(),
        cells,
        *[tmp_path / "in.jsonl"] * (layout == "onehot"),
    ):
        with working_memory(working):
            found = mine(source, layout=layout, kind="closed")
        closed = {frozenset(basket) for basket in baskets if basket}
        assert found.report.baskets == len(baskets)
        assert closed <= set(itemsets_of(found))
        assert all(
            count == sum(items <= set(basket) for basket in baskets) for items, count in itemsets_of(found).items()
        )


def test_text_with_too_many_columns(write):
    path = write("wide.csv", ",".join(f"c{at}" for at in range(100_000)) + "\n" + "1," * 99_999 + "1\n")
    with pytest.raises(InputError, match=r"cannot hold the columns of .*--memory \d+MiB, or give it as order lines"):
        mine(path, layout="onehot", memory="256MiB")


def test_bins_go_to_the_right_one_of_many_columns():
    names = ["a", "a=b", *(f"c{at}" for at in range(300))]
    table = pa.table(
        {name: np.arange(20) + 100 * at for at, name in enumerate(names)} | {"w": ["x=1", *"1234567890123456789"]}
    )
    expected = Counter(f"w={cell}" for cell in table["w"].to_pylist())
    for at, name in enumerate(names):
        expected.update({f"{name}=[-inf, {100 * at + 10})": 10, f"{name}=[{100 * at + 10}, inf)": 10})
    assert spelt(mine(table, layout="table", bins=2, max_length=1)) == expected
