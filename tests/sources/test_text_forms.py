"""Quoting, comments, skipped rows, ARFF, JSON arrays and records."""

import gzip
import json
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim import InputError
from streamfim.sources.compression import zstd
from tests.sources.answer import BASKETS, BY_ORDER, FORMS, LINES, assert_read_as, csv_of, renamed
from tests.support import command, working_memory

NUMBERS = {"jam": "1", "oat milk": "2", "rye": "3", "tea": "4"}
RECORDS = [
    {"head": {"order": order}, "items": [{"sku": item, "qty": 1, "tags": ["x"]} for item in basket]}
    for order, basket in enumerate(BASKETS)
]


@pytest.mark.parametrize("file", ["arules_basket_write.txt", "binary.arff", "array.json"])
def test_files_that_need_no_option(file):
    assert_read_as(BASKETS, FORMS / file)


@pytest.mark.parametrize("file", ["binary.arff", "array.json"])
def test_they_come_through_a_pipe(file):
    done = command("mine", "-", "--min-count", 6, "--format", "jsonl", input=(FORMS / file).read_text(), check=True)
    assert [(row["items"], row["count"]) for row in map(json.loads, done.stdout.splitlines())] == [(["tea"], 6)]


def test_inch_marks_and_apostrophes_stay_among_whitespace(write):
    path = write("in.txt", '12" "oat milk" kid\'s \'n 6"\n"open 3\n')
    assert_read_as([['12"', "oat milk", "kid's", "'n", '6"'], ['"open', "3"]], path, layout="baskets", separator=" ")


@pytest.mark.parametrize("working", [None, 1000])
def test_backslash_quoting(write, working):
    path = write("in.csv", '"12\\" pizza, large",cola\n"a\\\\","two\\"\nlines",c:\\d\n' * 40)
    with working_memory(working):
        assert_read_as(
            [['12" pizza, large', "cola"], ["a\\", 'two"\nlines', "c:\\d"]] * 40,
            path,
            quoting="backslash",
            layout="baskets",
        )


def test_no_quoting(write):
    path = write("in.tsv", '"Big\tjam\ntea"\t"x"\n')
    assert_read_as([['"Big', "jam"], ['tea"', '"x"']], path, quoting="none", layout="baskets", separator="tab")


def test_an_open_quote_names_the_style_that_may_be_meant(write):
    with pytest.raises(InputError, match="--quoting backslash"):
        streamfim.mine(write("in.csv", 'cola,"pizza, 12\\" wide"\n'))


def test_comments_at_the_top_are_counted(write):
    assert "comment lines: 2" in assert_read_as(renamed(NUMBERS), FORMS / "spmf_comment.txt").summary
    assert_read_as([["1", "2"]], write("a.txt", "#made by hand\n1 2\n"))
    assert (
        "comment lines: 9,000"
        in assert_read_as(BASKETS, write("b.csv", "# a long note\n" * 9000 + csv_of(BASKETS))).summary
    )
    assert_read_as(BASKETS, write("c.csv", "# made, today\n" + csv_of([["order", "item"], *LINES])), **BY_ORDER)
    commented_header = write("d.csv", csv_of([["# order", "item"], *LINES]))
    assert_read_as(BASKETS, commented_header, basket_column="# order", item_column="item")


def test_comments_may_follow_the_line_that_names_the_separator(write):
    assert_read_as([["tea", "jam"]], write("in.csv", "sep=;\n# note\ntea;jam\n"))


def test_hashtags_are_data(write):
    assert_read_as([["#1", "2"], ["3"]], write("numbers.txt", "#1 2\n3\n"), layout="baskets")
    assert_read_as([["#tea", "#jam"], ["#tea"], ["%off"]], write("in.txt", "#tea #jam\n#tea\n%off\n"))


def test_doubtful_comments_are_asked_about(write):
    path = write("a.txt", "# tea\njam\n# jam\n")
    with pytest.raises(InputError, match="line 3 looks like a comment"):
        streamfim.mine(path)
    assert_read_as([["#", "tea"], ["jam"], ["#", "jam"]], path, skip_rows=0, layout="baskets", separator=" ")
    for text, options in (
        ("# a,b\n1,0\n", {"layout": "onehot"}),
        ("# a b\n1 0\n", {"layout": "onehot"}),
        ("# a,b\ntea\n", {"header": True}),
    ):
        with pytest.raises(InputError, match="--skip-rows 0 if it is the header"):
            streamfim.mine(write("b.csv", text), **options)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_skipped_rows(write, end):
    text = ('a "title\n\n' * 20_000 + csv_of(BASKETS)).replace("\n", end)
    assert "--skip-rows: 40,000" in assert_read_as(BASKETS, write("in.csv", text), skip_rows=40_000).summary


@pytest.mark.parametrize(
    ("file", "option"),
    [("binary.arff", {"separator": ";"}), ("array.json", {"quoting": "none"}), ("tuple_cell.csv", {"sheet": 1})],
)
def test_options_of_other_formats_are_refused(file, option):
    with pytest.raises(InputError, match=f"--{min(option)} is for"):
        streamfim.mine(FORMS / file, **option)


ARFF = "% note\n@RELATION shop\n\n@ATTRIBUTE 'kid\\'s, cup' {%s}\n@attribute tea {%s}\n@DATA\n"


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ("0,1", "{0 1, 1 1}\n{}\n% note\n{1 '1'} % note\n"),
        (" t", "t,t\n?,?\n?, 't'\n"),
        ("no, yes", "yes,yes\nno,?\n{1 yes}"),
    ],
)
def test_arff_flags(write, values, rows):
    text = ARFF.replace("%s", values) + rows
    assert_read_as([["kid's, cup", "tea"], [], ["tea"]], write("in.gz", gzip.compress(text.encode())))


def test_an_arff_table(write):
    path = write("in.arff", ARFF.replace("%s", "a,'b, c'") + "a,'b, c'\n{0 'b, c'}\n?,a\n")
    with pytest.raises(InputError, match="--layout table"):
        streamfim.mine(path)
    expected = [["kid's, cup=a", "tea=b, c"], ["kid's, cup=b, c", "tea=a"], ["tea=a"]]
    assert_read_as(expected, path, layout="table")


@pytest.mark.parametrize("row", ["1", "1,0,{5}", "{2 1}", "{0 1},{5}", "1,'0", "1,maybe"])
def test_a_bad_arff_row_names_its_line(write, row):
    with pytest.raises(InputError, match="line 8"):
        streamfim.mine(write("in.arff", ARFF.replace("%s", "0,1") + f"1,0\n{row}\n"))


@pytest.mark.parametrize("indent", [None, 2])
def test_json_arrays(write, indent):
    assert_read_as(BASKETS * 1000, write("a.json", json.dumps(BASKETS * 1000, indent=indent)))
    assert_read_as(BASKETS, write("b.json", json.dumps(RECORDS, indent=indent)), item_column="items.sku")
    lines = [{"order": order, "item": item} for order, item in LINES]
    assert_read_as(BASKETS, write("c.json", json.dumps(lines, indent=indent)), **BY_ORDER)


@pytest.mark.parametrize(
    "text", ['[["a"], ["b"]', '[["a"], ["b]]', '[["a"]] x', '[["a"] ["b"]]', '{\n "baskets": [["a"]]\n}']
)
def test_a_broken_json_array_is_refused(write, text):
    with pytest.raises(InputError, match="whole JSON"):
        streamfim.mine(write("in", text))


@pytest.mark.parametrize("form", ["jsonl", "parquet", "arrow"])
def test_lists_of_records(write, tmp_path, form):
    rows = [*RECORDS, {"head": {"order": 8}, "items": None}, {"head": {"order": 9}, "items": [None, {"qty": 2}]}]
    source = pa.Table.from_pylist(rows)
    if form == "parquet":
        pq.write_table(source, source := tmp_path / "in.parquet")
    elif form == "jsonl":
        source = write("in.jsonl", "\n".join(map(json.dumps, rows)))
    assert_read_as([*BASKETS, []], source, item_column="items.sku")
    assert_read_as(BASKETS, source, item_column="items.sku", basket_column="head.order")
    for options in ({}, {"item_column": "items"}, {"item_column": "items.name"}):
        with pytest.raises(InputError, match=r"items\.sku, items\.|items\.qty, items\.sku"):
            streamfim.mine(source, **options)


def test_other_fields_of_records_may_change_their_type(write):
    assert_read_as(BASKETS, FORMS / "nested.jsonl", item_column="items.sku")
    path = write("in.jsonl", '[{"sku": "a", "qty": 1}]\n[{"sku": "b", "qty": "two"}]\n')
    assert_read_as([["a"], ["b"]], path, item_column="items.sku")


def test_a_polars_frame_of_records_with_a_null():
    frame = pytest.importorskip("polars").DataFrame({"items": [[{"sku": "a"}], None, [{"sku": "b"}]]})
    assert_read_as([["a"], ["b"]], frame, item_column="items.sku")


def test_uuids_as_items(tmp_path):
    ids = {item: uuid.uuid5(uuid.NAMESPACE_OID, item) for item in NUMBERS}
    items = pa.array([*(ids[item].bytes for _, item in LINES), None], pa.binary(16)).cast(pa.uuid())
    pq.write_table(pa.table({"order": [*(order for order, _ in LINES), 1], "item": items}), tmp_path / "in.parquet")
    assert_read_as(renamed({item: str(ids[item]) for item in ids}), tmp_path / "in.parquet", **BY_ORDER)


def test_parquet_parts_of_several_widths_and_an_empty_one(tmp_path):
    pandas = pytest.importorskip("pandas")
    for name, kind, order in (("a", "int32", 1), ("b", "int64", 2)):
        pandas.DataFrame({"order": [order] * 2, "item": [5, order]}, dtype=kind).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    for name, empty in (("0", {"columns": ["order", "item"]}), ("c", {"data": {"order": [], "item": []}}), ("d", {})):
        pandas.DataFrame(**empty).to_parquet(tmp_path / f"{name}.parquet")
    assert_read_as([[5, 1], [5, 2]], tmp_path, **BY_ORDER)


@pytest.mark.skipif("sys.platform == 'win32'")
def test_a_colon_in_a_parquet_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "at10:30.parquet").open("wb") as file:
        pq.write_table(pa.table({"items": BASKETS}), file)
    assert_read_as(BASKETS, "at10:30.parquet")


def test_zstd_with_a_long_window(write):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    assert_read_as(
        BASKETS, write("in.zst", compressor.compress(csv_of(BASKETS).encode()) + compressor.flush()), memory="1GiB"
    )
