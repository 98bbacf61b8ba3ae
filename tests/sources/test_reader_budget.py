"""The peak that the operating system reports, for inputs that are far larger once decoded than on disk."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.runtime.test_budget import BUDGET, peak_of
from tests.support import COMMAND

pytestmark = pytest.mark.budget

ENCODINGS = {
    "dictionary": {},
    "fallback": {"dictionary_pagesize_limit": 200_000},
    "plain": {"use_dictionary": False},
    "prefixes": {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    "lengths": {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY", "data_page_version": "2.0"},
}
LINES = ["--basket-column", "order", "--item-column", "item"]
ROWS = 20_000


def long_texts(numbers, length=2000):
    """Alike but for their ends, so that every encoding and codec stores them in little."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    return pa.DictionaryArray.from_arrays(codes, [f"{number:x>{length}}" for number in distinct.tolist()])


def skewed(count):
    """Three values in turn, and at the end many others, which make a small dictionary overflow."""
    return np.append(np.arange(count - 3000) % 3, np.arange(3000) + 3)


def table_of(layout):
    """The rows, the options that read them, and how many baskets they are."""
    if layout == "table":
        return pa.table({name: long_texts(skewed(ROWS)) for name in "abc"}), ["--layout", "table"], ROWS
    if layout == "long items":
        return pa.table({"order": np.arange(3 * ROWS) // 2, "item": long_texts(skewed(3 * ROWS))}), LINES, 3 * ROWS // 2
    if layout == "long keys":
        keys = long_texts(np.arange(6 * ROWS) % 500, 1000)
        return pa.table({"order": keys, "item": np.arange(6 * ROWS) % 7}), LINES, 500
    lists = pa.ListArray.from_arrays(np.arange(0, 3 * ROWS + 1, 2), long_texts(skewed(3 * ROWS)))
    return pa.table({"items": lists}), [], 3 * ROWS // 2


def save(table, folder, form):
    """Text is compressed, to spare the disk."""
    if form in ENCODINGS:
        options, path = dict(ENCODINGS[form]), folder / "in.parquet"
        if encoding := options.get("column_encoding"):
            texts = [field for field in table.schema if "string" in str(field.type)]
            names = [field.name + ".list.element" * pa.types.is_list(field.type) for field in texts]
            options["column_encoding"] = dict.fromkeys(names, encoding)
        schema = pa.schema(field.with_type(plain_type(field.type)) for field in table.schema)
        pq.write_table(table.cast(schema), path, compression="zstd", write_batch_size=64, **options)
        return path
    path = folder / f"in.{form}.zst"
    with pa.output_stream(path, compression="zstd") as file:
        if form == "csv" and table.column_names != ["items"]:
            file.write((",".join(table.column_names) + "\n").encode())
        for batch in table.to_batches(1000):
            columns = [decoded(column) for column in batch.columns]
            for row in zip(*columns, strict=True):
                cells = row[0] if isinstance(row[0], list) else row
                line = (
                    ",".join(map(str, cells))
                    if form == "csv"
                    else json.dumps(dict(zip(batch.schema.names, row, strict=True)))
                )
                file.write(line.encode() + b"\n")
    return path


def plain_type(kind):
    if pa.types.is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def decoded(column):
    return column.cast(plain_type(column.type)).to_pylist()


def run(folder, *arguments, output="out.parquet"):
    """The number of baskets that the summary gives."""
    peak, messages = peak_of([*COMMAND, *arguments, "--memory", "256MiB", "--threads", 2, "-o", output], cwd=folder)
    assert peak <= BUDGET
    return int(re.search(r"([\d,]+) (baskets|rows)", messages)[1].replace(",", ""))


@pytest.mark.parametrize("form", [*ENCODINGS, "csv", "jsonl"])
@pytest.mark.parametrize("layout", ["table", "long items", "long keys", "lists"])
def test_long_values(tmp_path, layout, form):
    table, options, baskets = table_of(layout)
    assert run(tmp_path, "mine", save(table, tmp_path, form), *options) == baskets


@pytest.mark.parametrize("form", ["dictionary", "csv"])
def test_training_and_predicting_on_long_values(tmp_path, form):
    table = pa.table({name: long_texts(np.arange(ROWS) % 3) for name in "abc"})
    path = save(table, tmp_path, form)
    assert run(tmp_path, "train", path, "--class-column", "c", output="model.parquet") == ROWS
    run(tmp_path, "predict", "model.parquet", path)
    predictions = pq.read_table(tmp_path / "out.parquet", columns=["prediction"])["prediction"]
    assert predictions.to_pylist() == table["c"].to_pylist()


@pytest.mark.parametrize(
    ("layout", "form"), [("long keys", "dictionary"), ("long items", "jsonl"), ("lists", "prefixes")]
)
def test_rules_and_recommendations_on_long_values(tmp_path, layout, form):
    table, options, baskets = table_of(layout)
    path = save(table, tmp_path, form)
    assert (
        run(tmp_path, "rules", path, *options, "--min-confidence", "10%", "--max-length", 2, output="rules.parquet")
        == baskets
    )
    assert run(tmp_path, "recommend", "rules.parquet", path, *options) == baskets


@pytest.mark.parametrize("form", ["dictionary", "csv"])
@pytest.mark.parametrize(("columns", "name_bytes", "rows"), [(10_000, 8, 300), (20, 2000, 50_000), (1000, 2000, 500)])
def test_wide_one_hot_files(tmp_path, form, columns, name_bytes, rows):
    present = np.random.default_rng(0).random((columns, rows)) < min(0.3, 100 / columns)
    table = pa.table(list(present.astype(np.int8)), [f"{at:x>{name_bytes}}" for at in range(columns)])
    assert (
        run(tmp_path, "mine", save(table, tmp_path, form), "--layout", "onehot", "--max-length", 1, "--min-count", 1)
        == rows
    )
    found = pq.read_table(tmp_path / "out.parquet").to_pylist()
    expected = {name: count for name, count in zip(table.column_names, present.sum(axis=1), strict=True) if count}
    assert {row["items"][0]: row["count"] for row in found} == expected


def test_json_lines_with_few_of_many_fields(tmp_path):
    (tmp_path / "in.jsonl").write_text("".join(f'{{"f{at % 2000}":1}}\n' for at in range(16_000)))
    assert run(tmp_path, "mine", "in.jsonl", "--layout", "onehot", "--min-count", 8) == 16_000
    assert pq.read_metadata(tmp_path / "out.parquet").num_rows == 2000


@pytest.mark.parametrize("form", ["dictionary", "csv"])
def test_bins_on_many_columns(tmp_path, form):
    values = np.random.default_rng(0).random((8000, 200)).argsort(axis=1)
    path = save(pa.table(list(values), [f"c{at}" for at in range(8000)]), tmp_path, form)
    assert run(tmp_path, "mine", path, "--layout", "table", "--bins", 4, "--max-length", 1) == 200
    assert pq.read_table(tmp_path / "out.parquet")["count"].to_pylist() == [50] * 32_000


def test_a_map_to_long_names(tmp_path):
    (tmp_path / "map.csv").write_text("".join(f"{at},{at % 50:x>2000}\n" for at in range(60_000)))
    (tmp_path / "in.txt").write_text("".join(f"{at}\n" for at in range(60_000)))
    assert run(tmp_path, "mine", "in.txt", "--item-map", "map.csv") == 60_000
    assert pq.read_table(tmp_path / "out.parquet")["count"].to_pylist() == [1200] * 50


def test_the_early_filter_leaves_room_for_grouping_order_lines(tmp_path):
    rng = np.random.default_rng(0)
    orders, items = rng.permutation(3_000_000) // 4, (200_000 * rng.random(3_000_000) ** 4).astype(int)
    pq.write_table(pa.table({"order": orders, "item": pa.array(items).cast(pa.string())}), tmp_path / "in.parquet")
    assert run(tmp_path, "mine", "in.parquet", *LINES, "--store", "pcy", "--min-count", 500) == 750_000
