from fractions import Fraction

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from tests import oracle
from tests.mining.test_cases import TEXTBOOK
from tests.support import basket_lists, working_memory, working_sizes


def best_items(rules, basket, top):
    def precedence(rule):
        count, left, right = rules[rule]
        return (
            -Fraction(count, left),
            -Fraction(count, left * right),
            -count,
            len(rule[0] | rule[1]),
            *map(sorted, rule),
        )

    offers = {}
    for left, right in sorted(rules, key=precedence):
        for item in sorted(right - set(basket)) if left <= set(basket) else ():
            offers.setdefault(item, (sorted(left), rules[left, right][0] / rules[left, right][1]))
    return [(rank, item, *offers[item]) for rank, item in enumerate(list(offers)[:top], 1)]


@given(basket_lists, basket_lists, st.integers(1, 4), working_sizes)
def test_recommendations_equal_brute_force(history, baskets, top, working):
    history = [basket[:4] for basket in history]
    rules = oracle.rules(history, 1, 0.3)
    expected = [
        (number, *offer) for number, basket in enumerate(baskets, 1) for offer in best_items(rules, basket, top)
    ]
    mined = streamfim.rules(history, min_count=1, min_confidence=0.3)
    with working_memory(working and 20 * working):
        found = mined.recommend(baskets, top=top)
        rows = found.to_arrow().select(["basket", "rank", "item", "antecedent", "score"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == expected
    assert len(found) == len(expected)


def test_one_basket_from_saved_rules(tmp_path):
    streamfim.rules(TEXTBOOK, min_count=3, output=tmp_path / "rules.parquet")
    (row,) = streamfim.recommend(tmp_path / "rules.parquet", ["a", "dog"], top=1).to_arrow().to_pylist()
    assert (row["item"], row["score"], row["rule"]) == ("cat", 1, "{a} => {cat, dog}")


def test_order_lines_are_named_by_their_keys_and_numbers_match_text(write):
    rules = streamfim.rules([[1, 2], [1, 2], [3, 4]], min_count=1)
    lines = write("lines.csv", "order,item\nB7,3\nA1,1\n")
    rows = rules.recommend(lines, basket_column="order").to_arrow().select(["basket", "item"]).to_pylist()
    assert sorted(tuple(row.values()) for row in rows) == [("A1", 2), ("B7", 4)]
    frame = pa.table({"order": [17], "item": [4]})
    assert rules.recommend(frame, basket_column="order").to_arrow()["basket"].to_pylist() == [17]


def test_baskets_are_read_as_those_of_the_rules_were(write):
    table = write("ages.csv", "age,likes\n" + "".join(f"{age},{'toys' if age < 15 else 'tea'}\n" for age in range(30)))
    rules = streamfim.mine(table, layout="table", bins=2, fold_case=True).rules(consequent="Likes=Toys")
    assert rules.recommend(write("new.csv", "Age\n40\n\n3\n")).to_arrow().select(["basket", "item"]).to_pylist() == [
        {"basket": 3, "item": "likes=toys"}
    ]
