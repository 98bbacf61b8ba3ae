"""Inputs that are easily misread: each gives its answer, or a refusal whose advice leads to it."""

import csv
import io
import json
import random
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

import streamfim
from streamfim import InputError
from tests import oracle
from tests.support import assert_refused, command, itemsets_of, public, spelt, working_memory

SAMPLES = Path(__file__).parent / "samples"
BASKETS = [
    text.split(",")
    for text in "tea,jam,oat milk;tea,jam;jam,rye;tea;oat milk,rye,tea;tea,jam,rye;jam;tea,oat milk".split(";")  # noqa: SIM905
]


def answer(names=None):
    return oracle.itemsets([[(names or {}).get(item, item) for item in basket] for basket in BASKETS], 2)


NUMBERED = answer({"jam": "1", "oat milk": "2", "rye": "3", "tea": "4"})


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        streamfim.mine(source, **{"min_count": 2} | options)
    return str(caught.value)


def printed(message):
    return [line.strip() for line in message.splitlines() if line.startswith("  ")]


def followed(source, **options):
    """The result of each call that the refusal prints."""
    return [eval(call, {"streamfim": streamfim, "source": source}) for call in printed(refusal(source, **options))]


def text_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def shop(baskets, shortest=1, longest=5, names=None):
    rng, names = random.Random(baskets), names or [f"{a} {b}" for a in ("red", "dry", "big") for b in "pqrstuvw"]
    return [rng.sample(names, rng.randint(shortest, longest)) for _ in range(baskets)]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("quoted_lines.csv", {}, answer()),
        ("quoted_when_needed.csv", {}, answer()),
        ("ibm_quest.data", {}, NUMBERED),
        ("tid_first_numeric.csv", {}, NUMBERED),
        ("title_row.csv", {}, answer()),
        ("r_items_header.csv", {}, answer()),
        ("r_na_padded.csv", {}, answer()),
        ("pandas_index_header.csv", {}, answer()),
        ("wide_with_list.csv", {}, answer()),
        ("onehot_t_q.csv", {}, answer()),
        ("cp1252_orders.csv", {"encoding": "cp1252"}, answer({"rye": "crème"})),
        (
            "long_text_noheader.csv",
            {"layout": "long"},
            oracle.itemsets([["doc_9"], ["doc_1", "doc_2"], ["doc_1", "doc_2"]], 2),
        ),
        (
            "r_ragged_rownames.csv",
            {},
            {
                frozenset(items.split()): count
                for items, count in [("tea", 11), ("jam", 11), ("rye", 9), ("jam tea", 2)]
            },
        ),
    ],
)
def test_the_one_printed_call_gives_the_answer(name, options, expected):
    assert list(map(itemsets_of, followed(SAMPLES / name, **options))) == [expected]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tid_colon_comma.txt", "starts with a label"),
        ("spmf_utility.txt", "items with utilities"),
        ("duplicate_names.csv", "two columns have one name"),
    ],
)
def test_what_no_option_reads_is_refused_with_its_cause(name, cause):
    message = refusal(SAMPLES / name)
    assert cause in message
    assert not printed(message)


NUMBERS = shop(300, longest=12, names=list(map(str, range(1, 100))))
AS_FRAME = pd.DataFrame({"order": range(300), "items": shop(300)})


@pytest.mark.parametrize(
    ("text", "baskets"),
    [
        (AS_FRAME.to_csv(), shop(300)),
        (AS_FRAME.explode("items").to_csv(), shop(300)),
        (AS_FRAME[["items"]].to_csv(index=False), shop(300)),
        (text_of(shop(300), delimiter=":"), shop(300)),
        ("".join(" + ".join(basket) + "\n" for basket in shop(300)), shop(300)),
        (text_of([*basket, *["0"] * 30][:30] for basket in NUMBERS), NUMBERS),
    ],
    ids=["lists with an index", "lines with an index", "lists alone", "colons", "plus signs", "padded with zeros"],
)
def test_the_first_printed_call_reads_other_usual_exports(write, text, baskets):
    first, *_ = followed(write("export.csv", text), max_length=2)
    assert itemsets_of(first) == oracle.itemsets(baskets, 2, max_length=2)


@pytest.mark.parametrize("form", ["size:{}", "food:{0}:{0}s", "10:{}:00", "/shop/{}", "http://a.example:80/{}"])
def test_names_with_colons_and_slashes_are_not_cut(write, form):
    baskets = shop(300, names=[*(form.format(at) for at in range(20)), "tea", "a:b", "+", "-"])
    found = streamfim.mine(write("in.txt", text_of(baskets, delimiter=" ")), min_count=2, max_length=2)
    assert itemsets_of(found) == oracle.itemsets(baskets, 2, max_length=2)


def test_lists_under_one_key_are_one_basket(write):
    lines = write("in.csv", 'order,items\n1,"[tea, jam]"\n2,[tea]\n1,[rye]\n')
    found = streamfim.mine(lines, basket_column="order", item_column="items", min_count=1)
    assert itemsets_of(found) == oracle.itemsets([["tea", "jam", "rye"], ["tea"]], 1)


def test_a_padded_word_above_ragged_baskets_is_a_title(write):
    (found,) = followed(write("in.csv", "Values,,\n" + text_of(BASKETS)))
    assert itemsets_of(found) == answer()


@pytest.mark.parametrize("units", [",-,", ",(kg),EUR"])
def test_a_row_of_units_is_not_a_record(write, units):
    rows = "".join(f"{kind},{at},{at % 3}.5\n" for at, kind in enumerate("abcabc"))
    assert "looks like units" in refusal(write("in.csv", f"kind,weight,price\n{units}\n{rows}"), layout="table")
    assert streamfim.mine(write("gap.csv", f"kind,weight,price\na,?,?\n{rows}"), layout="table").report.baskets == 7


@pytest.mark.parametrize("footer", ["(8 rows)", "(8 rows affected)"])
def test_a_databases_count_of_rows_is_not_a_basket(write, footer):
    assert "count of the rows" in refusal(write("in.csv", f"{text_of(BASKETS)}{footer}\n"))


def test_a_few_rows_with_colons(write):
    (found,) = followed(write("in.txt", text_of(BASKETS, delimiter=":")))
    assert itemsets_of(found) == answer()


def test_a_pasted_code_fence_is_not_a_basket(write):
    assert "Markdown" in refusal(write("pasted.csv", f"```csv\n{text_of(BASKETS)}```\n"))


def test_a_tables_row_of_sums_is_skipped_but_not_a_category_called_total(write):
    found = streamfim.mine(write("fuel.csv", "brand,kind,litres\nTotal,petrol,4\nBP,,5\nTotal,,9\n"), layout="table")
    assert (found.report.baskets, spelt(found)["brand=Total"]) == (2, 1)


def test_a_no_break_space_is_a_space():
    assert itemsets_of(streamfim.mine(SAMPLES / "nbsp.csv", min_count=2)) == answer()


def test_backslashes_before_quotes(write):
    (found,) = followed(write("spark.csv", '"12\\" pizza, large",cola\n' * 2))
    assert itemsets_of(found) == oracle.itemsets([['12" pizza, large', "cola"]] * 2, 2)


@pytest.mark.parametrize("working", [None, 100_000])
def test_the_order_of_rows_does_not_decide_the_answer(write, working):
    parts = ["whole milk\n" * 7000, "whole milk,rye bread\n" * 7000]
    with working_memory(working):
        (late,) = followed(write("late.csv", "".join(parts)))
        early = streamfim.mine(write("early.csv", "".join(parts[::-1])), min_count=2)
    assert spelt(late) == spelt(early) == {"whole milk": 14000, "rye bread": 7000, "rye bread whole milk": 7000}


def test_the_evidence_is_the_same_in_any_order_and_budget(write):
    rows = [[f"T{number}", *basket] for number, basket in enumerate(shop(20_000))]
    messages = set()
    for working, threads in [(None, 1), (200_000, 3)]:
        random.Random(threads).shuffle(rows)
        with working_memory(working):
            messages.add(refusal(write("ids.csv", text_of(rows)), threads=threads).splitlines()[0])
    (message,) = messages
    assert "start with ids" in message


def padded(baskets, word):
    return [basket + [word] * (5 - len(basket)) for basket in baskets]


@pytest.mark.parametrize(
    "dress",
    [
        lambda baskets: padded(baskets, "nan"),
        lambda baskets: padded(baskets, "EMPTY"),
        lambda baskets: [[f"{at * 2654435761 % 2**32:08x}", *basket] for at, basket in enumerate(baskets, 1)],
        lambda baskets: [[len(basket), *basket] for basket in baskets],
        lambda baskets: [[f"2026-01-0{1 + at % 9}", *basket] for at, basket in enumerate(baskets)],
        lambda baskets: [["Products"], *baskets],
        lambda baskets: [["Einkäufe im März der Filiale Nord"], *baskets],
        lambda baskets: [["Kasse"], [], *baskets],
        lambda baskets: [[",".join(one)] for one in baskets],
        lambda baskets: [
            ["", "V1", "V2", "V3", "V4", "V5"],
            *([at, *row] for at, row in enumerate(padded(baskets, "NA"), 1)),
        ],
        lambda baskets: [[at, item] for at, basket in enumerate(baskets) for item in basket],
    ],
)
def test_larger_exports_lead_to_their_baskets(write, dress):
    baskets = shop(400)
    found = followed(write("export.csv", text_of(dress(baskets))))
    assert list(map(itemsets_of, found)) == [oracle.itemsets(baskets, 2)]


def test_a_list_after_an_id_and_a_tab(write):
    text = "".join(f"{at}\t{','.join(basket)}\n" for at, basket in enumerate(BASKETS))
    assert list(map(itemsets_of, followed(write("lists.txt", text)))) == [answer()]


def test_the_key_is_not_a_time_or_an_owner(tmp_path):
    columns = ["household_id", "store_id", "basket_id", "product_id", "quantity", "transaction_timestamp"]
    rows = [(at % 2, 7, 900 + at, item, 1, "2017-01-01 10:00") for at, basket in enumerate(BASKETS) for item in basket]
    pd.DataFrame(rows, columns=columns).to_parquet(tmp_path / "transactions.parquet")
    assert list(map(itemsets_of, followed(tmp_path / "transactions.parquet"))) == [answer()]


def test_an_owner_is_offered_alone_and_with_the_day():
    found = followed(public("Groceries_dataset.csv"), min_count=500)
    assert [one.report.baskets for one in found] == [3898, 14963]


def test_a_census_is_a_table_and_ratings_are_order_lines(write):
    rng = random.Random(0)
    people = [
        f"{rng.randint(17, 60)}, {rng.choice(['Private', 'State-gov', '?'])}, {rng.randint(10**4, 10**6)}, "
        f"{rng.choice(['Bachelors', '11th'])}, {rng.choice(['Male', 'Female'])}, 0, 0, "
        f"{rng.choice(['<=50K', '>50K'])}\n"
        for _ in range(60)
    ]
    (table,) = followed(write("adult.data", "".join(people)))
    assert (table.about["layout"], table.report.baskets, spelt(table)["6=0"]) == ("table", 60, 60)
    ratings = [(user, movie, 4.5, 964982703 + movie) for user in range(1, 9) for movie in rng.sample(range(20), 5)]
    lines, _ = followed(write("ratings.csv", text_of([("userId", "movieId", "rating", "timestamp"), *ratings])))
    assert (lines.about["layout"], lines.report.baskets, lines.report.input["item_occurrences"]) == ("long", 8, 40)


def test_a_printed_command_keeps_the_options_and_serves_standard_input(tmp_path):
    text = (SAMPLES / "pandas_index_header.csv").read_text()
    done = command("mine", "-", "--min-count", 2, "--exclude", "oat milk", "--format", "jsonl", input=text)
    assert_refused(done, "{'tea', 'jam', 'oat milk'}")
    (line,) = printed(done.stderr)
    rows = map(json.loads, command(*shlex.split(line)[1:], input=text, check=True).stdout.splitlines())
    expected = {items: count for items, count in answer().items() if "oat milk" not in items}
    assert {frozenset(row["items"]): row["count"] for row in rows} == expected


def test_init_writes_the_one_reading_that_fits_and_lists_several(write):
    job = yaml.safe_load(command("init", SAMPLES / "r_na_padded.csv", check=True).stdout)
    assert job["input"]["missing"] == "NA"
    done = command("init", write("visits.csv", "member,date,item\n1,2026-01-01,tea\n1,2026-01-02,jam\n"))
    assert_refused(done, "2 readings fit", "streamfim init", "--basket-column member --basket-column date")


@pytest.mark.parametrize(
    "names",
    [
        ['12" pizza', '6" pot', '"Big" apple', "tea", "jam", '3.5" disk'],
        ["kid's cup", "'90s mix", "dogs' bed", "tea", "jam", "rock 'n' roll"],
        ["salt (coarse)", "[sale] tea", "jam {new}", "(blank)", ":)", "oat"],
        ["#tea", "#jam", "#oat", "#rye", "#2026", "#tbt"],
        ["NA", "EU", "APAC", "LATAM", "null", "-"],
        ["salt, coarse", "Smith, J", "tea", "jam", "oat", "rye"],
        [str(number) for number in range(40)],
        [f"https://shop.example/{'aisle/' * 20}{name}" for name in "abcdef"],
        [f"SKU{number:04}" for number in range(3000)],
    ],
)
@pytest.mark.parametrize("lengths", [(2, 5), (2, 2), (3, 3)])
def test_honest_files_are_not_refused(write, names, lengths):
    for size in (12, 300):
        baskets = shop(size, *lengths, names)
        found = streamfim.mine(write("baskets.csv", text_of(baskets)), min_count=2)
        assert itemsets_of(found) == oracle.itemsets(baskets, 2)


def test_a_long_tail_of_items_is_not_a_column_of_ids(write):
    rng = random.Random(0)
    rows = [
        [rng.choice([rng.randrange(5), rng.randrange(5), rng.randrange(10**9)]) for _ in "abcd"][: 2 + at % 3]
        for at in range(9000)
    ]
    assert streamfim.mine(write("tail.csv", text_of(rows))).report.baskets == len(rows)


@pytest.mark.parametrize("name", ["quoted_lines.csv", "r_na_padded.csv", "tid_first_numeric.csv", "onehot_t_q.csv"])
def test_a_stated_layout_and_separator_are_obeyed(name):
    rows = list(csv.reader((SAMPLES / name).read_text().splitlines()))
    found = streamfim.mine(SAMPLES / name, layout="baskets", separator=",", min_count=1)
    assert itemsets_of(found) == oracle.itemsets(rows, 1)


def test_summaries_plans_and_pages_show_the_reading(write, tmp_path):
    path = write("baskets.csv", "\n" + text_of([["tea", "\x1b[2Jjam"], *BASKETS]))
    found = streamfim.mine(path, min_count=2, report=tmp_path / "report.html")
    for text in (found.summary, repr(streamfim.plan(path))):
        assert "First basket: {'tea', '\\x1b[2Jjam'}.\nCommonest items: 'tea' 7, 'jam' 5, 'oat milk' 3," in text
    assert "<q>tea</q> 7" in (tmp_path / "report.html").read_text(encoding="utf-8")
    lines = streamfim.mine(write("lines.csv", "order,item\n7,tea\n8,oat\n7,jam\n"), layout="long")
    assert lines.report.input["first_basket"] == ["tea", "jam"]


def test_rules_remember_their_separator_and_count_unknown_items(write, tmp_path):
    streamfim.rules(write("baskets.csv", text_of(BASKETS, delimiter=";")), output=tmp_path / "rules.parquet")
    assert streamfim.load(tmp_path / "rules.parquet").about["separator"] == ";"
    for rules in (tmp_path / "rules.parquet", streamfim.rules(BASKETS)):
        found = streamfim.recommend(rules, write("new.txt", "oat milk\nsoy milk\nsoy milk\n"), top=1)
        assert found.to_arrow()["item"].to_pylist() == ["tea"]
        assert "Unknown to the rules: 1 of the 2 distinct items, and 2 of the 3 in all baskets." in found.summary
    with pytest.raises(InputError, match=r"(?s)only fills the ends.*streamfim\.recommend\(rules, .*missing='NA'"):
        streamfim.recommend(rules, SAMPLES / "r_na_padded.csv")


def test_a_one_hot_file_of_50_001_columns(write):
    width = 50_001
    rows = [[f"c{at}" for at in range(width)], *([int(at in (0, width - 1)) for at in range(width)] for _ in "ab")]
    found = streamfim.mine(write("wide.csv", text_of(rows)), layout="onehot", min_count=2)
    assert spelt(found) == {"c0": 2, "c50000": 2, "c0 c50000": 2}
