"""Files as people save them: the right answer, or a message that names the cause."""

import gzip
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim import InputError, LimitError
from streamfim.commands import advice
from streamfim.config.job import Job
from streamfim.memory.budget import Budget
from streamfim.sources.misreading import Misreading
from tests import oracle
from tests.sources.test_layouts import PACKERS
from tests.support import itemsets_of, spelt, working_memory

LINES = {"basket_column": "order", "item_column": "item"}


def mine(source, **options):
    return streamfim.mine(source, min_count=1, **options)


def commands_for(path):
    """The refusal of a file, as the command would word it."""
    job, budget = Job.of("mine", {"input": path}), Budget.divide(None, 1)
    with pytest.raises(Misreading) as refusal:
        advice.read_start(job, [str(path)], budget)
    return advice.explained(job, refusal.value, advice.tried(job, [str(path)], budget, refusal.value), is_python=False)


def test_padding_and_numbers_that_look_alike(write):
    assert spelt(mine(write("rows.csv", "007,7,\n007,,\n7,,\n"))) == {"007": 2, "7": 2, "007 7": 1}


def test_unsorted_order_lines(write):
    found = mine(write("lines.csv", "1,tea\n2,oat\n1,jam\n2,tea\n1,tea\n"), layout="long", no_header=True)
    assert spelt(found) == {"tea": 2, "jam": 1, "oat": 1, "jam tea": 1, "oat tea": 1}
    assert found.report.baskets == 2


def test_a_key_that_comes_back_much_later_joins_its_basket():
    orders = np.append(np.repeat(np.arange(100_000), 2), 0)
    items = np.append(np.tile([1, 2], 100_000), 3)
    with working_memory(3_000_000):
        found = itemsets_of(mine(pa.table({"order": orders, "item": items}), **LINES))
    assert (found[frozenset({1, 2})], found[frozenset({1, 2, 3})]) == (100_000, 1)


def test_composite_keys_do_not_run_together(write):
    assert mine(write("lines.csv", "a,b,item\n1,23,x\n12,3,y\n"), basket_column=["a", "b"]).report.baskets == 2


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_the_prevailing_separator_is_used_and_named(write, separator):
    found = mine(write("rows.txt", f'whole milk\nwhole milk{separator}"a,b;c|d"\nrye{separator}oat{separator}tea\n'))
    assert spelt(found)["a,b;c|d whole milk"] == 1
    assert {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}[separator] in found.summary


def test_a_file_of_single_items_takes_the_separator_of_its_fellows(write, tmp_path):
    (
        write("in/a.csv", "whole milk\n"),
        write("in/b.csv", "whole milk,tea\n"),
        write("in/_SUCCESS", ""),
        write("in/c.csv", ""),
    )
    assert spelt(mine(tmp_path / "in"))["whole milk"] == 2


def test_what_was_skipped_is_counted(write):
    text = "Report\n\norder,item,n\n1,tea,1\n,,\n\n2,,1\n,jam,1\n3,NONE,1\norder,item,n\n1,oat,1\nTotal,,5\n"
    found = mine(write("lines.csv", text), missing="NONE", **LINES)
    assert (found.report.baskets, spelt(found)["oat tea"]) == (1, 1)
    assert found.report.input["skipped"] == {
        "title rows": 1,
        "blank rows": 2,
        "order lines with no item or no key": 3,
        "totals or repeated header rows": 2,
    }


def test_names_are_trimmed_and_composed_and_may_be_folded(write):
    path = write("rows.csv", "cre\u0300me,\u00a0Tea \ncrème,TEA,tea\nNA\n")
    assert spelt(mine(path, max_length=1)) == {"crème": 2, "Tea": 1, "TEA": 1, "tea": 1, "NA": 1}
    assert spelt(mine(path, fold_case=True, missing="NA")) == {"crème": 2, "tea": 2, "crème tea": 2}


@pytest.mark.parametrize("source", [[[1, 2, 3], [2], [9]], [["1", "2", "3"], ["2"], ["9"]]])
def test_an_item_that_a_map_gives_twice_counts_once(write, source):
    names = write("names.csv", "id;name\n1;fruit\n2;fruit\n3;1\n")
    assert spelt(mine(source, item_map=names)) == {"fruit": 2, "1": 1, "1 fruit": 1, "9": 1}


def test_a_map_that_contradicts_itself(write):
    with pytest.raises(InputError, match="gives '1' two names"):
        mine([["1"]], item_map=write("names.csv", "1,a\n1,b\n"))


@pytest.mark.parametrize("kind", [pa.int8(), pa.int32(), pa.int64(), pa.uint64()])
def test_integers_keep_their_type_and_order(tmp_path, kind):
    values = [100, 9, 2**63 + 5 if kind == pa.uint64() else -3]
    pq.write_table(pa.table({"items": pa.array([values, [9, None]], pa.list_(kind))}), tmp_path / "in.parquet")
    found = mine(tmp_path / "in.parquet", kind="closed")
    assert found.schema.field("items").type.value_type == kind
    assert itemsets_of(found) == {frozenset(values): 1, frozenset({9}): 2}


def test_pandas_integers_with_gaps_stay_integers():
    frame = pd.DataFrame({"order": [1, 1, None, 2], "item": [5, 6, 5, None]})
    assert itemsets_of(mine(frame, **LINES)) == oracle.itemsets([[5, 6]], 1)


def test_an_all_zero_row_is_a_basket_and_words_are_flags(write):
    found = mine(write("flags.csv", "a,b\nTRUE,1.0\nno,0\nyes,?\n"), layout="onehot", missing="?")
    assert (found.report.baskets, spelt(found)) == (3, {"a": 2, "b": 1, "a b": 1})


def test_a_vocabulary_far_larger_than_memory():
    rng = random.Random(0)
    baskets = [[f"rare {rng.random()}", f"rare {number // 2}", f"usual {number % 3}"] for number in range(6000)]
    with working_memory(150_000):
        assert itemsets_of(streamfim.mine(baskets, min_count=2)) == oracle.itemsets(baskets, 2)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "has no baskets: it is empty"),
        ("\n,,\n", {}, "no baskets.*2 blank rows"),
        ("order,item\n", LINES, "no baskets"),
        ('a,b\n"c,d\ne,f\n', {}, "line 2: a quote is opened and not closed"),
        ('a,b\n"c,d\ne,"f"\n', {}, "line 2: a quote"),
        (b"tea\r\njam\r\ncr\xe8me\r\n", {}, "line 3 is not utf-8 text.*--encoding"),
        ("tea,jam\n".encode("utf-16"), {}, "line 1 is not utf-8 text.*--encoding"),
        ("tea,jam\n".encode("utf-16-le"), {}, "line 1 is not utf-8 text.*--encoding"),
        (b"tea\n\x81\n", {"encoding": "cp1252"}, "line 2 is not cp1252 text"),
        ("order,item\n1,salt, coarse\n", LINES, "line 2 has 3 cells where 2 are expected"),
        ("order,product\n1,tea\n", {"basket_column": "ordr"}, "no column 'ordr'.*order, product.*Did you mean 'order'"),
        ("order,item,n\n1,tea,2\n", {"basket_column": "order"}, "need --item-column"),
        ("order,item\n1,tea\n", {"item_column": "item"}, "--basket-column"),
        ("1,tea\n2,oat\n1,jam\n", {"layout": "long"}, "(?s)is data, not a header.*no_header=True"),
        ("a,b\n1,maybe\n", {"layout": "onehot"}, "line 2: 'maybe' in column 'b'"),
        ("id,a\n1,0\n2,1\n", {"layout": "onehot"}, "ignore_column='id'"),
        ("a,b,c\np,q,r\np,q\n", {"layout": "table"}, "line 3 has 2 cells"),
        ("a b c\n" * 50 + "1,000 d\n", {}, "(?s)separator='whitespace'.*separator='comma'"),
        ('["a"]\n["b",\n', {}, "line 2 is not a whole JSON value"),
        (b"PK\x03\x04 and so on", {}, "zip archive or a workbook"),
        (b"PAR1\x15 and then nothing", {}, "truncated or damaged Parquet"),
        ("tea " + "x" * 70_000, {}, "limit of 65,535 bytes"),
    ],
)
def test_bad_input_names_the_cause(write, content, options, message):
    with pytest.raises(InputError, match=message):
        mine(write("input.csv", content), **options)


def test_a_late_fault_is_placed_by_its_line(write):
    with working_memory(100_000), pytest.raises(InputError, match="line 50,001: a quote"):
        mine(write("input.csv", 'a,"b\r\nc"\r\nd\r\nx,y,z\r\n' * 12_500 + 'a,"b\n'))


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_truncated_archive(write, suffix):
    packed = PACKERS[suffix]("".join(f"{number} {number * 7} 1\n" for number in range(50_000)).encode())
    with pytest.raises(InputError, match=rf"input{suffix} is a truncated or damaged \w+ file near byte"):
        mine(write(f"input{suffix}", packed[: len(packed) // 2]))


def test_joined_archives_are_read_to_the_end(write):
    assert spelt(mine(write("in.gz", gzip.compress(b"tea\n") + gzip.compress(b"tea\n")))) == {"tea": 2}


def test_files_of_differing_schemas(write, tmp_path):
    (
        write("a.csv", "order,item\n1,tea\n"),
        write("b.csv", "order,item,price\n2,tea,3\n"),
        write("c.csv", "Item;Order\njam;1\n"),
    )
    with pytest.raises(InputError, match=r"differ in their columns: .*a\.csv.*b\.csv"):
        mine(tmp_path / "*.csv", **LINES)
    assert spelt(mine([tmp_path / "a.csv", tmp_path / "c.csv", tmp_path / "a.csv"], **LINES))["jam tea"] == 1
    pq.write_table(pa.table({"items": [[1]]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"items": [["1"]]}), tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"type of item: .*a\.parquet has int64.*b\.parquet has string"):
        mine(tmp_path / "*.parquet")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("order,product\n1,tea\n1,jam\n", "--basket-column order --item-column product"),
        ("Sales\n\nBon;Artikel\n1;Tee\n1;Brot\n2;Tee\n", "--basket-column Bon --item-column Artikel"),
        ("1,tea\n2,oat\n1,jam\n", "--basket-column 1 --item-column 2 --no-header"),
        ("order_id product_id\n1 17\n1 18\n", "--basket-column order_id --item-column product_id"),
        ("tea,jam,oat\n1,0,1\n0,0,1\n", "--layout onehot"),
        ("id,tea,jam\n1,true,false\n2,false,false\n3,true,true\n", "--layout onehot --ignore-column id"),
        ("colour,size,shape\n" + "red,big,flat\nblue,big,round\n" * 3, "--layout table"),
        ("item1,item2,item3\ntea,jam,\njam,oat,tea\n", ".csv --header"),
    ],
)
def test_other_layouts_are_never_mined_as_baskets(write, content, words):
    path = write("export.csv", content)
    assert words in commands_for(path)
    assert len(mine(path, layout="baskets"))


@pytest.mark.parametrize(
    "content",
    [
        "tea,jam\ntea,jam\n",
        "a,b\nc,d\n",
        "1 2 3\n1 2 4\n2 3 5\n",
        "item1,item2\nitem3,item4\n",
        "7up,tea\n7up,jam\n7up,oat,rye\n",
    ],
)
def test_baskets_of_one_width_are_still_baskets(write, content):
    assert mine(write("baskets.csv", content)).report.baskets == content.count("\n")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"order": [1, 1], "item": ["tea", "jam"]}), "basket_column='order', item_column='item'"),
        (["tea jam"], "not a string"),
        (iter(["tea jam"]), "got the str 'tea jam'"),
        ([["tea", 1]], "all strings or all 64-bit integers"),
        ({"a": ["tea"]}, "not a dict"),
        ([1, 2], "got the int 1"),
        ([], "no baskets"),
    ],
)
def test_an_object_that_is_not_baskets(source, message):
    with pytest.raises(InputError, match=message):
        mine(source)


def test_limits_are_refused_with_a_way_out(write, tmp_path):
    tight = {"memory": "256MiB", "threads": 2}
    with pytest.raises(LimitError, match=r"line 2 is longer than the limit of 5\.0 MiB.*--memory"):
        mine(write("long.txt", "a\n" + "b " * 3_000_000 + "\n"), **tight)
    pq.write_table(pa.table({"items": [list(range(400_000))]}), tmp_path / "basket.parquet")
    with pytest.raises(LimitError, match="limit of 327,680 items"):
        mine(tmp_path / "basket.parquet", **tight)
    baskets = pa.ListArray.from_arrays(np.arange(0, 4_000_001, 1000), np.arange(4_000_000))
    options = {"data_page_size": 1 << 30, "use_dictionary": False, "compression": None}
    pq.write_table(pa.table({"items": baskets}), tmp_path / "page.parquet", **options)
    with pytest.raises(
        LimitError, match=r"cannot hold the pages.*--memory \d+MiB, or write the file with smaller pages"
    ):
        mine(tmp_path / "page.parquet", **tight)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("order_id,product\n1,tea\n1,salt, coarse\n2,tea\n2,jam\n3,oat\n", "line 3 has 3 cells"),
        ("order_id,product,n\n1,tea,1\n1,jam\n2,tea,1\n2,jam,2\nTotal,6\nExported today\n", "--basket-column order_id"),
        ("order_id product\n1 whole milk\n1 tea\n2 extra virgin oil\n2 salt\n", "line 2 has 3 cells"),
        ("order_id,product\n1,tea,\n1,jam,\n2,tea,\n", "--basket-column order_id --item-column product"),
        ("".join(f"{at // 3},{500 + at * 7 % 31},{1 + at % 3}\n" for at in range(200)), "--basket-column 1"),
        ("sun,hot,yes,no\nrain,mild,no,yes\nsun,mild,no,no\n" * 30, "--layout table --no-header"),
        ("1,tea,jam\n2,tea\n3,oat,tea,rye\n4,jam\n5,tea,jam,oat,rye\n", "--ignore-column 1"),
        ("0,1,2\ntea,jam,\njam,oat,tea\n", ".csv --header"),
        ("item1,item2,item3,item4\ntea,jam\noat\nrye,tea,jam\n", ".csv --header"),
        ('id,items\n1,"tea,jam"\n2,"jam,tea"\n3,tea\n', "--item-column items"),
    ],
)
def test_untidy_exports_are_not_mined_as_baskets_either(write, content, words):
    assert words in commands_for(write("export.csv", content))


def test_random_baskets_are_never_taken_for_another_layout(write):
    rng = random.Random(0)
    for names in (
        [*map(str, range(12))],
        [*"abcdefgh"],
        [f"item{at}" for at in range(9)],
        ["stock cubes", "7up", "B12", *"xyz"],
    ):
        for _ in range(25):
            shortest = rng.randint(1, 4)
            rows = [rng.sample(names, rng.randint(shortest, 4)) for _ in range(rng.choice([4, 8, 30, 90]))]
            path = write("rows.csv", "".join(",".join(row) + ",\n" for row in rows))
            assert streamfim.mine(path, min_count=99, threads=1).report.baskets == len(rows)


@pytest.mark.parametrize(
    "cells", [['"tea,jam"', "tea", '"jam, tea"'], ["\"['tea', 'jam']\"", "['tea']", "\"['jam', 'tea']\""]]
)
def test_baskets_packed_into_a_column(write, cells):
    path = write("packed.csv", "id,items\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))
    assert spelt(mine(path, item_column="items")) == {"tea": 3, "jam": 2, "jam tea": 2}


def test_a_missing_token_is_no_key(write):
    assert spelt(mine(write("lines.csv", "order,item\n1,tea\nNULL,jam\nNULL,oat\n"), missing="NULL", **LINES)) == {
        "tea": 1
    }
    assert spelt(mine(pa.table({"order": [1, -1], "item": ["tea", "jam"]}), missing=-1, **LINES)) == {"tea": 1}


def test_a_field_of_items_that_first_appears_late_is_not_lost(write):
    with pytest.raises(InputError, match="differ from those of the first lines"):
        mine(write("flags.jsonl", '{"tea": 1, "jam": 1}\n' * 5000 + '{"tea": 1, "oat": 1}\n'), layout="onehot")


def test_a_map_that_matches_nothing(write):
    with pytest.raises(InputError, match="None of the items is in the first column"):
        mine([[1, 2]], item_map=write("names.csv", "tea,1\njam,2\n"))


def test_headers_and_totals_inside_a_one_hot_file(write):
    text = "id,a,b\nx,1,1E+00\n\ufeffid,a,b\ny,1,0E-9\nTotal,2,1\n"
    assert spelt(mine(write("flags.csv", text), layout="onehot", ignore_column="id")) == {"a": 2, "b": 1, "a b": 1}


def test_unusual_frames():
    keys = pa.array([b"\xff" * 16, b"\xff" * 16, bytes(16)], pa.uuid())
    assert mine(pa.table({"order": keys, "item": ["a", "b", "a"]}), **LINES).report.baskets == 2
    assert mine(pd.DataFrame({"order": [*range(300), "C1"], "item": "a"}), **LINES).report.baskets == 301
    assert spelt(mine(pd.DataFrame([[1, "a", "b"]], columns=list("opp")), basket_column=1, item_column=3)) == {"b": 1}
    assert spelt(mine(pd.DataFrame({"age": pd.cut([3], [0, 9])}), layout="table")) == {"age=(0, 9]": 1}
    assert spelt(mine(pd.DataFrame({"items": [frozenset("a"), None]}))) == {"a": 1}
    assert spelt(mine(np.array([[1, 0], [1, 0]]), layout="onehot")) == {"1": 2}
    with pytest.raises(InputError, match="layout='baskets', 'onehot'"):
        mine(np.array([[1, 0], [1, 1]]))
