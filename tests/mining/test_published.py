import csv
from collections import Counter

import pyarrow.compute as pc
import pytest

import streamfim
from streamfim.mining import dense
from tests.sources.test_files import commands_for
from tests.support import ALGORITHMS, STORES, itemsets_of, public, working_memory

FILES = ["chess.dat", "mushroom.dat", "retail.dat", "T10I4D100K.dat", "connect.dat.gz"]


@pytest.mark.parametrize("kind", ["all", "closed"])
@pytest.mark.parametrize("file", FILES)
def test_published_counts(file, kind):
    with public("published_counts.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if (row["file"], row["kind"]) == (file, kind)]
    assert rows
    for row in rows:
        found = streamfim.mine(public(file), min_count=row["min_count"], kind=kind)
        assert len(found) == int(row["itemsets"]), row
        assert len(found) > 2_000_000 or sum(map(len, found.batches())) == len(found)


def test_browsing():
    found = streamfim.mine(public("browsing.txt"), min_count=100)
    sizes = Counter(pc.list_value_length(found.to_arrow()["items"]).to_pylist())
    assert (sizes[1], sizes[2]) == (647, 1334)
    rules = found.rules(min_confidence=1, antecedent="DAI93865", max_length=2).to_arrow()
    assert rules["consequent"].to_pylist() == [["FRO40251"]]


@pytest.mark.parametrize(("support", "itemsets"), [(0.9, 0), (0.5, 18), (0.3, 54), (0.1, 625)])
def test_sparks_sample(support, itemsets):
    assert len(itemsets_of(streamfim.mine(public("sample_fpgrowth.txt"), min_support=support))) == itemsets


@pytest.mark.parametrize(("file", "min_count"), [("retail.dat", 89), ("browsing.txt", 100), ("mushroom.dat", 2000)])
def test_every_store_and_algorithm_agree(file, min_count):
    expected = itemsets_of(streamfim.mine(public(file), min_count=min_count))
    for store in STORES:
        for algorithm in ALGORITHMS:
            with working_memory(12_000_000):
                found = streamfim.mine(public(file), min_count=min_count, store=store, algorithm=algorithm)
            assert itemsets_of(found) == expected, (store, algorithm)


@pytest.mark.parametrize(("kind", "min_count"), [("all", 2400), ("closed", 2200), ("maximal", 1900)])
def test_dense_data_too_tall_for_memory(kind, min_count):
    expected = itemsets_of(streamfim.mine(public("chess.dat"), min_count=min_count, kind=kind))
    with working_memory(2_000_000), pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "arena_limit", lambda context: 4_000)
        found = streamfim.mine(public("chess.dat"), min_count=min_count, kind=kind)
    assert found.report.passes[-1].sweeps > 1
    assert itemsets_of(found) == expected


AS_USERS_HAVE_THEM = [
    ("groceries.csv", {}, 9835, 10, (13492, 13464, 7794)),
    (
        "Groceries_dataset.csv",
        {"basket_column": ["Member_number", "Date"], "item_column": "itemDescription"},
        14963,
        15,
        (750, 750, 664),
    ),
    (
        "BreadBasket_DMS.csv",
        {"basket_column": "Transaction", "item_column": "Item", "missing": "NONE"},
        9465,
        10,
        (471, 471, 265),
    ),
    ("online_retail.csv.gz", {"basket_column": "InvoiceNo", "item_column": "StockCode"}, 25900, 259, (1087, 1087, 824)),
    (
        "online_retail.csv.gz",
        {"basket_column": "InvoiceNo", "item_column": "Description"},
        24446,
        259,
        (1037, 1037, 784),
    ),
    ("Market_Basket_Optimisation_indexed.csv", {"ignore_column": 1}, 7501, 23, (1443, 1443, 1029)),
    ("Market_Basket_Matrix.csv", {"layout": "onehot", "ignore_column": "id"}, 500, 5, (357, 350, 210)),
    ("mushrooms_header.csv", {"layout": "table"}, 8124, 2438, (2735, 427, 63)),
]


@pytest.mark.parametrize("working", [None, 1_500_000])
@pytest.mark.parametrize(("file", "options", "baskets", "min_count", "sizes"), AS_USERS_HAVE_THEM)
def test_files_as_users_have_them(file, options, baskets, min_count, sizes, working):
    for kind, size in zip(("all", "closed", "maximal"), sizes, strict=True):
        with working_memory(working):
            found = streamfim.mine(public(file), min_count=min_count, kind=kind, **options)
        assert (found.report.baskets, len(found)) == (baskets, size)


@pytest.mark.parametrize(
    ("file", "advice"),
    [
        ("Groceries_dataset.csv", "--basket-column Member_number --item-column itemDescription"),
        ("BreadBasket_DMS.csv", "--basket-column Transaction --item-column Item"),
        ("online_retail.csv.gz", "--basket-column InvoiceNo --item-column StockCode"),
        ("Market_Basket_Optimisation_indexed.csv", "--ignore-column 1"),
        ("Market_Basket_Matrix.csv", "--layout onehot --ignore-column id"),
        ("mushrooms_header.csv", "--layout table"),
        ("tic-tac-toe.data", "--layout table --no-header"),
    ],
)
def test_files_that_are_not_baskets_say_how_to_read_them(file, advice):
    assert f"{file} {advice}\n" in commands_for(public(file))


def test_groceries_rules_equal_arules():
    groceries = public("groceries.csv")
    rules = streamfim.rules(groceries, min_support=0.001, max_consequent=1)
    assert rules.report.by_size == {"2": 11, "3": 1461, "4": 3211, "5": 939, "6": 46}
    (best,) = rules.head(1).to_pylist()
    assert (best["antecedent"], best["consequent"]) == (["Instant food products", "soda"], ["hamburger meat"])
    assert (best["count"], round(best["lift"], 5)) == (12, 18.99565)
    assert len(streamfim.rules(groceries, min_support=0.006, min_confidence=0.25, max_consequent=1)) == 463
    assert len(streamfim.rules(groceries, min_count=10)) == 5829
