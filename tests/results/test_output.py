import csv
import json
import math

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from tests.mining.test_brute_force import skewed_baskets
from tests.mining.test_cases import TEXTBOOK
from tests.support import basket_lists, working_memory, working_sizes

AWKWARD = [["salt, coarse", '6" pot', "crème"]] * 2
HOSTILE = [["=cmd()", "a\\b", "tab\there", "line\nbreak", "\x1b[31m", "<b>"]] * 2


@pytest.mark.parametrize("baskets", [AWKWARD, HOSTILE, [[3, -1], [3]]])
def test_parquet_and_json_lines_are_lossless(tmp_path, baskets):
    for result in (streamfim.mine(baskets), streamfim.rules(baskets, measure="all")):
        result.write(tmp_path / "out.parquet")
        result.write(tmp_path / "out.jsonl")
        rows, lines = result.to_arrow().to_pylist(), (tmp_path / "out.jsonl").read_text().split("\n")[:-1]
        assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows
        assert streamfim.load(tmp_path / "out.parquet").to_arrow().to_pylist() == rows
        finite = [{name: None if value == math.inf else value for name, value in row.items()} for row in rows]
        assert repr([json.loads(line, parse_constant=pytest.fail) for line in lines]) == repr(finite)
        assert pyarrow.json.read_json(tmp_path / "out.jsonl").to_pylist() == finite
        assert pl.read_ndjson(tmp_path / "out.jsonl").to_dicts() == finite
    assert math.inf in result.to_arrow()["conviction"].to_pylist()


def test_awkward_names_survive_saving_and_loading(tmp_path, write):
    source = write("in.csv", '"salt, coarse",6" pot,crème\n' * 2)
    assert len(streamfim.mine(source, output=tmp_path / "itemsets.parquet")) == 7
    rules = streamfim.rules(itemsets=tmp_path / "itemsets.parquet").to_arrow()
    assert len(rules) == 12
    assert {item for side in rules["antecedent"].to_pylist() for item in side} == set(AWKWARD[0])


def test_a_parquet_result_says_how_it_was_made(tmp_path):
    streamfim.mine(TEXTBOOK, min_support=0.3, kind="closed", output=tmp_path / "out.parquet")
    about = json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"streamfim"])
    expected = {"format": 1, "baskets": 8, "kind": "closed", "min_count": 3, "min_support": "30%"}
    assert {name: about[name] for name in expected} == expected


def test_a_later_format_is_refused(tmp_path):
    table = streamfim.mine(TEXTBOOK).to_arrow().replace_schema_metadata({"streamfim": '{"format": 2}'})
    pq.write_table(table, tmp_path / "later.parquet")
    with pytest.raises(streamfim.InputError, match="later streamfim"):
        streamfim.load(tmp_path / "later.parquet")


def test_csv_and_fimi_text(tmp_path):
    found = streamfim.mine([["bread", "salt, coarse"], ["bread"]], kind="closed")
    found.write(tmp_path / "out.CSV")
    assert (tmp_path / "out.CSV").read_text() == 'items,count,support\n"{bread}",2,1\n"{bread, salt, coarse}",1,0.5\n'
    found.write(tmp_path / "out", format="txt")
    assert (tmp_path / "out").read_text() == 'bread (2)\nbread "salt, coarse" (1)\n'
    streamfim.mine([[9, 1, 5]] * 42, kind="maximal", output=tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "1 5 9 (42)\n"


def test_no_csv_cell_can_run_as_a_formula(tmp_path):
    rules = streamfim.rules([["=cmd()", "+x", "-x", "@x", "tea"]], max_length=2)
    for result in (rules, rules.recommend(["tea"])):
        result.write(tmp_path / "out.csv")
        cells = [cell for row in csv.reader((tmp_path / "out.csv").open()) for cell in row]
        assert any("cmd" in cell for cell in cells)
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "txt"])
def test_an_empty_result_is_written(tmp_path, suffix):
    streamfim.rules([["tea"]], output=tmp_path / f"out.{suffix}")
    content = (tmp_path / f"out.{suffix}").read_bytes()
    assert (b"antecedent" in content) if suffix in ("parquet", "csv") else not content


@pytest.mark.parametrize("working", [None, 300_000])
@pytest.mark.parametrize("options", [{}, {"kind": "maximal"}, {"top": 300}, {"min_confidence": 0.3}])
def test_the_same_job_gives_the_same_bytes_whatever_the_row_order(tmp_path, working, options):
    baskets, written = skewed_baskets(7, 3000, 200, 6), set()
    for run in range(3):
        with working_memory(working):
            mine = streamfim.rules if "min_confidence" in options else streamfim.mine
            mine(
                baskets[run:] + baskets[:run][::-1], min_count=4, threads=3, output=tmp_path / "out.parquet", **options
            )
        written.add((tmp_path / "out.parquet").read_bytes())
    assert len(written) == 1


@given(
    basket_lists,
    st.sampled_from(["lift", "count", "conviction", "interest", "antecedent", "consequent"]),
    working_sizes,
)
def test_sorting_breaks_ties_by_name(baskets, column, working):
    def order(row):
        names = row["antecedent"], row["consequent"]
        return (row[column] if isinstance(row[column], list) else -row[column]), names

    baskets = [basket[:5] for basket in baskets]
    expected = sorted(streamfim.rules(baskets, min_count=1).to_arrow().to_pylist(), key=order)
    with working_memory(working and 8 * working):
        assert streamfim.rules(baskets, min_count=1, sort=column).to_arrow().to_pylist() == expected


def test_a_result_streams_again_and_again_to_other_libraries():
    with working_memory(20_000):
        found = streamfim.mine(TEXTBOOK, min_count=1)
    assert len(list(found.batches())) > 1
    assert (
        pa.Table.from_batches(found.batches()).to_pylist()
        == pa.table(found).to_pylist()
        == found.to_arrow().to_pylist()
    )
    assert len(pl.DataFrame(found)) == duckdb.sql("select count(*) from found").fetchall()[0][0] == len(found)
    assert len(found.to_pandas()) == len(found)


def test_results_and_reports_show_as_tables_with_names_as_text():
    found = streamfim.mine(HOSTILE, max_length=1)
    assert "<td>{&lt;b&gt;}</td>" in found._repr_html_()
    assert "<td>search</td>" in streamfim.mine(HOSTILE).report._repr_html_()
    assert "{\\x1b[31m}" in repr(found)
    found.close()
    with pytest.raises(streamfim.StreamfimError, match="closed"):
        found.to_arrow()


def test_many_streams_of_one_result_can_be_open_in_a_small_budget():
    found = streamfim.mine([list(range(17))], memory="256MiB", threads=2)
    streams = [found.batches() for _ in range(12)]
    firsts = [next(stream) for stream in streams]
    whole = found.to_arrow()
    for first, stream in zip(firsts, streams, strict=True):
        assert pa.Table.from_batches([first, *stream], found.schema).equals(whole)


def test_recommendations_are_not_written_as_fimi_text(tmp_path):
    with pytest.raises(streamfim.InputError, match="FIMI text cannot hold recommendations"):
        streamfim.rules([["tea", "jam"]]).recommend(["tea"]).write(tmp_path / "out.txt")
    assert not list(tmp_path.iterdir())


def test_a_report_lists_long_sets_cut_short_and_in_the_order_of_head():
    baskets = [[f"{item:04}" for item in range(start, 600)] for start in (0, 100, 200)]
    found = streamfim.mine(baskets, kind="closed")
    expected = [row | {"items": [*row["items"][:40], "…"]} for row in found.head().to_pylist()]
    assert found.report.strongest == expected
    assert found.report.by_size == {"400": 1, "500": 1, "600": 1}
    assert len(found.head(0)) == 0
