"""Saved results that other programs have rewritten, and what saved results say of themselves."""

import json
import logging

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamfim
from tests import oracle
from tests.support import itemsets_of, parse_baskets, rules_of

BASKETS = parse_baskets("tea jam*4; tea jam oat*2; oat*3; tea")


@pytest.fixture
def saved(tmp_path):
    streamfim.mine(BASKETS, min_support="20%", output=tmp_path / "itemsets.parquet")
    return tmp_path / "itemsets.parquet"


def rewrite(path, **columns):
    table = pq.read_table(path)
    for name, change in columns.items():
        changed = change(table[name])
        table = table.drop_columns(name) if changed is None else table.drop_columns(name).append_column(name, changed)
    pq.write_table(table, path)


def with_first(value):
    return lambda column: pa.array([value, *column.to_pylist()[1:]])


def test_other_readers_take_the_file_and_can_verify_its_pages(saved):
    rows = streamfim.load(saved).to_arrow().to_pylist()
    assert pl.read_parquet(saved).to_dicts() == duckdb.read_parquet(str(saved)).pl().to_dicts() == rows
    saved.write_bytes(saved.read_bytes().replace(b"tea", b"sea"))
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(saved, page_checksum_verification=True)
    with pytest.raises(streamfim.InputError, match="checksum"):
        streamfim.load(saved)


def test_a_loaded_result_is_written_as_it_was(saved, tmp_path):
    streamfim.load(saved).write(tmp_path / "again.parquet")
    assert (tmp_path / "again.parquet").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("count", [pa.float64(), pa.float32(), pa.int8(), pa.uint64(), pa.decimal128(22, 2)])
@pytest.mark.parametrize("items", [pa.large_list(pa.large_string()), pa.list_(pa.string())])
def test_columns_of_other_types_are_converted(saved, count, items):
    rewrite(saved, count=lambda column: column.cast(count), items=lambda column: column.cast(items))
    assert itemsets_of(streamfim.load(saved)) == oracle.itemsets(BASKETS, 2)
    assert rules_of(streamfim.rules(itemsets=saved)) == rules_of(streamfim.rules(BASKETS, min_count=2))


def test_narrow_integer_items_are_converted(tmp_path):
    found = streamfim.mine([[1, -2], [1]], output=tmp_path / "out.parquet")
    rewrite(tmp_path / "out.parquet", items=lambda column: column.cast(pa.list_(pa.int16())))
    assert itemsets_of(streamfim.load(tmp_path / "out.parquet")) == itemsets_of(found)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"count": lambda column: None}, "one column named count"),
        ({"count": lambda column: column.cast(pa.string())}, "not numbers"),
        ({"count": with_first(None)}, "not numbers"),
        ({"count": with_first(2.5)}, "not whole numbers"),
        ({"count": with_first(0)}, "10 baskets cannot give"),
        ({"count": with_first(11)}, "10 baskets cannot give"),
        ({"count": with_first(2)}, "contradict"),
        ({"items": lambda column: pc.binary_join(column, " ")}, "not a list"),
        ({"items": with_first([])}, "empty set"),
        ({"items": with_first(None)}, "empty set"),
        ({"items": with_first([None])}, "empty name"),
        ({"items": with_first(["tea", "tea"])}, "same item twice"),
    ],
)
def test_impossible_itemsets_are_refused(saved, changes, words):
    rewrite(saved, **changes)
    with pytest.raises(streamfim.InputError, match=words):
        streamfim.rules(itemsets=saved)


def test_rules_may_be_filtered_but_not_made_impossible(tmp_path):
    path = tmp_path / "rules.parquet"
    streamfim.rules(BASKETS, output=path)
    pq.write_table(pq.read_table(path).filter(pc.field("confidence") == 1), path)
    assert rules_of(streamfim.load(path)) == rules_of(streamfim.rules(BASKETS, min_confidence=1))
    rewrite(path, antecedent_count=with_first(1))
    with pytest.raises(streamfim.InputError, match="cannot give"):
        streamfim.load(path)


@pytest.mark.parametrize(
    ("mined", "given", "stated"),
    [
        ({"min_support": "20%"}, {}, {"min_support": "20%"}),
        ({"min_count": 2}, {}, {"min_count": 2}),
        ({"min_support": "10%", "top": 2}, {}, {"min_count": 6}),
        ({"min_count": 2}, {"min_support": "50%"}, {"min_support": "50%"}),
    ],
)
def test_rules_from_itemsets_state_the_threshold_that_was_used(tmp_path, mined, given, stated):
    itemsets = streamfim.mine(BASKETS, output=tmp_path / "itemsets.parquet", **mined)
    from_file = streamfim.rules(itemsets=tmp_path / "itemsets.parquet", **given)
    for rules in (itemsets.rules(**given), from_file):
        assert rules.report.job["mine"].items() >= stated.items()
        assert rules.about.get("min_support") == stated.get("min_support")
        assert rules_of(rules) == rules_of(streamfim.rules(BASKETS, **stated))
    (tmp_path / "job.yaml").write_text(json.dumps(from_file.report.job))
    assert rules_of(streamfim.run(tmp_path / "job.yaml")) == rules_of(from_file)


def test_excluding_an_absent_item_is_said_and_the_run_goes_on(saved, caplog):
    expected = rules_of(streamfim.rules(BASKETS, min_count=2, exclude="oat"))
    for source in ({"source": BASKETS}, {"itemsets": saved}):
        caplog.clear()
        assert rules_of(streamfim.rules(**source, min_count=2, exclude=["tee", "oat"])) == expected
        (warning,) = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
        assert "item 'tee'. Did you mean 'tea'?" in warning
