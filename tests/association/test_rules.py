import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlxtend import frequent_patterns, preprocessing
from scipy import stats

import streamfim
from streamfim.results.measures import RATIOS, Counts, Measures
from tests import oracle
from tests.mining.test_brute_force import skewed_baskets
from tests.mining.test_cases import TEXTBOOK
from tests.support import basket_lists, how_to_run, parse_baskets, rules_of, working_memory, working_sizes

confidences = st.sampled_from([0, 0.3, 0.5, 0.75, 1])


def arrows(result):
    return sorted(f"{' '.join(sorted(left))}>{' '.join(sorted(right))}" for left, right in rules_of(result))


@given(basket_lists, st.integers(1, 4), confidences, how_to_run, working_sizes)
def test_rules_equal_brute_force(baskets, min_count, confidence, run, working):
    baskets = [basket[:6] for basket in baskets]
    with working_memory(working and 4 * working):
        found = streamfim.rules(baskets, min_count=min_count, min_confidence=confidence, **run)
        assert rules_of(found) == oracle.rules(baskets, min_count, confidence)


@given(basket_lists, confidences, st.one_of(st.just({}), how_to_run), working_sizes, st.booleans(), st.data())
def test_filters_and_constraints_equal_brute_force(baskets, confidence, run, working, from_itemsets, data):
    baskets = [basket[:6] for basket in baskets]
    present = data.draw(st.permutations(sorted({item for basket in baskets for item in basket})))
    some = st.sampled_from([0, 0, 0, 1, 1, 2])
    limits = {
        "include": present[: data.draw(some)],
        "antecedent": present[1:][: data.draw(some)],
        "consequent": present[3:][: data.draw(some)],
        "exclude": present[5:][: data.draw(some)],
        "min_length": data.draw(st.integers(1, 3)),
        "max_length": data.draw(st.none() | st.integers(3, 5)),
        "max_consequent": data.draw(st.none() | st.integers(1, 2)),
        "min_lift": data.draw(st.sampled_from([None, None, 1, 1.5])),
        "min_interest": data.draw(st.sampled_from([None, None, -0.1, 0.25])),
        "top": data.draw(st.none() | st.integers(1, 10)),
        "non_redundant": data.draw(st.booleans()),
    }
    with working_memory(working and 4 * working):
        if from_itemsets:
            found = streamfim.mine(baskets, min_count=1, **run).rules(min_confidence=confidence, **limits)
        else:
            found = streamfim.rules(baskets, min_count=1, min_confidence=confidence, **limits, **run)
        assert rules_of(found) == oracle.rules(baskets, 1, confidence, **limits)


def test_confidence_on_the_boundary():
    baskets = parse_baskets("tea jam*3; tea; oat*6")
    assert arrows(streamfim.rules(baskets, min_count=1, min_confidence=0.75)) == ["jam>tea", "tea>jam"]
    assert arrows(streamfim.rules(baskets, min_count=1, min_confidence=1)) == ["jam>tea"]
    assert arrows(streamfim.rules(baskets, min_count=1, min_confidence="0.7500000000000000000001")) == ["jam>tea"]


def test_a_rule_passes_the_figure_that_it_prints():
    baskets = parse_baskets("tea jam*5; tea; jam*5; oat*4")
    (rule,) = streamfim.rules(baskets, min_count=1, consequent="jam").to_arrow().to_pylist()
    for name in ("confidence", "lift", "interest"):
        for least, size in ((rule[name], 1), (math.nextafter(rule[name], 2), 0)):
            assert len(streamfim.rules(baskets, min_count=1, consequent="jam", **{f"min_{name}": least})) == size
    assert len(streamfim.rules(parse_baskets("tea jam; tea*2"), min_count=1, min_confidence="1/3")) == 2


def test_thresholds_stay_exact_for_huge_counts():
    both, antecedent = np.array([3 * 10**11, 3 * 10**11 - 1]), np.array([4 * 10**11] * 2)
    counts = Counts(both, antecedent, antecedent, 5 * 10**11)
    assert RATIOS["confidence"].reaches(Fraction(3, 4), counts).tolist() == [True, False]


@given(st.sampled_from([100, 2**26, 2**26 + 1, 2**39]), st.data())
def test_every_ratio_is_rounded_once_so_that_ties_are_exact(total, data):
    left, right = data.draw(st.integers(1, total)), data.draw(st.integers(1, total))
    both = data.draw(st.integers(max(1, left + right - total), min(left, right)))
    measures = Measures(np.array([[both, left, right]]), total)
    confidence, base = Fraction(both, left), Fraction(right, total)
    assert measures["lift"][0] == float(confidence / base)
    assert measures["interest"][0] == float(confidence - base)
    assert measures["leverage"][0] == float(Fraction(both, total) - Fraction(left, total) * base)
    assert measures["kulczynski"][0] == float((confidence + Fraction(both, right)) / 2)
    assert measures["conviction"][0] == (math.inf if confidence == 1 else float((1 - base) / (1 - confidence)))


def test_an_item_in_every_basket_gives_lift_one():
    rules = streamfim.rules(parse_baskets("bag tea*2; bag"), min_count=1, consequent="bag")
    (rule,) = rules.to_arrow().to_pylist()
    assert (rule["lift"], rule["interest"], rule["conviction"]) == (1, 0, math.inf)


def test_no_rules_is_an_empty_table_with_its_columns():
    table = streamfim.rules(parse_baskets("tea jam*3; tea*2; oat*5"), min_support=0.4).to_arrow()
    assert len(table) == 0
    assert table.column_names == [
        *("antecedent", "consequent", "count", "antecedent_count", "consequent_count"),
        *("support", "confidence", "lift", "interest", "leverage", "conviction"),
    ]


def test_rules_come_from_all_itemsets_and_not_only_maximal_ones():
    rules = streamfim.rules(parse_baskets("a b c*2; a b; c d*3; d"), min_count=2, min_confidence=1)
    assert arrows(rules) == ["a c>b", "a>b", "b c>a", "b>a"]


def test_no_hidden_length_cap():
    assert len(streamfim.rules([list(range(12))] * 2, min_count=2, min_confidence=1).to_arrow()) == 523_250
    with pytest.raises(streamfim.LimitError, match="more than 523,249 rules"):
        streamfim.rules([list(range(12))] * 2, min_count=2, max_results=523_249)


def test_redundant_rules():
    baskets = parse_baskets("tea jam oat*2; tea jam*2; tea oat; tea; oat*4")
    assert len(streamfim.rules(baskets, min_count=2, min_confidence=0.6)) == 4
    assert arrows(streamfim.rules(baskets, min_count=2, min_confidence=0.6, non_redundant=True)) == [
        "jam>tea",
        "tea>jam",
    ]


def test_the_textbook_example():
    frame = streamfim.rules(TEXTBOOK, min_count=1, min_confidence=0).to_pandas()
    frame.index = frame.antecedent.str.join(" ") + ">" + frame.consequent.str.join(" ")
    assert frame.confidence["cat dog>and"] == 3 / 5
    assert frame.interest["dog>cat"] == pytest.approx(5 / 7 - 3 / 4)
    assert frame.interest["cat>kitten"] == pytest.approx(1 / 6 - 1 / 8)


def test_measures_and_frames_agree_with_mlxtend():
    baskets = [[*map(str, basket), "bag"] for basket in skewed_baskets(5, 301, 12, 5)]
    encoder = preprocessing.TransactionEncoder().fit(baskets)
    onehot = pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_)
    found = streamfim.mine(baskets, min_support=0.1)

    def in_order(frame):
        return frame.sort_values(
            ["antecedents", "consequents"], key=lambda sets: sets.map(sorted).map(str), ignore_index=True
        )

    ours = in_order(found.rules(min_confidence=0.4321).to_mlxtend())
    for itemsets in (frequent_patterns.apriori(onehot, 0.1, use_colnames=True), found.to_mlxtend()):
        theirs = in_order(frequent_patterns.association_rules(itemsets, len(baskets), min_threshold=0.4321))
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-9)


@given(st.sampled_from([5, 40, 3000, 10**7]), st.data())
def test_p_values_agree_with_scipy(total, data):
    left, right = data.draw(st.integers(1, total)), data.draw(st.integers(1, total))
    near = left * right // total + data.draw(st.integers(-300, 300))
    both = min(max(near, 1, left + right - total), left, right)
    table = [[both, left - both], [right - both, total - left - right + both]]
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert Measures(np.array([[both, left, right]]), total)["p_value"][0] == pytest.approx(
        expected, rel=1e-6, abs=1e-300
    )


def test_bonferroni_counts_every_rule_that_could_have_been_found():
    baskets = skewed_baskets(6, 400, 12, 3)
    every = streamfim.rules(baskets, min_count=20, min_confidence=0, measure="p_value").to_pandas()
    for correction, tests in (("bonferroni", len(every)), ("none", 1)):
        kept = streamfim.rules(baskets, min_count=20, max_p_value=0.01, correction=correction).to_pandas()
        assert 0 < len(kept) == ((every.p_value * tests <= 0.01) & (every.confidence >= 0.5)).sum()
        assert np.allclose(kept.adjusted_p_value, kept.p_value * tests)


@pytest.mark.parametrize("working", [None, 20_000])
def test_improvement_equals_brute_force(working):
    counts = oracle.all_counts(TEXTBOOK) | {frozenset(): len(TEXTBOOK)}
    with working_memory(working):
        rows = streamfim.rules(TEXTBOOK, min_count=2, measure="improvement").to_arrow().to_pylist()
    assert rows
    for row in rows:
        left, right = frozenset(row["antecedent"]), frozenset(row["consequent"])
        best = max(counts[smaller | right] / counts[smaller] for smaller in oracle.subsets(left, 0) if smaller != left)
        assert row["improvement"] == pytest.approx(row["confidence"] - best)


@pytest.mark.parametrize("working", [None, 10_000])
def test_saved_itemsets_serve_many_thresholds(tmp_path, working):
    path = tmp_path / "itemsets.parquet"
    streamfim.mine(TEXTBOOK, min_count=2, output=path)
    with working_memory(working):
        assert rules_of(streamfim.rules(itemsets=path)) == oracle.rules(TEXTBOOK, 2)
        assert rules_of(streamfim.rules(itemsets=path, min_count=4, min_confidence=0.8)) == oracle.rules(
            TEXTBOOK, 4, 0.8
        )
    with pytest.raises(streamfim.InputError, match="count 2 and more"):
        streamfim.rules(itemsets=path, min_count=1)


@pytest.mark.parametrize("option", [{"kind": "closed"}, {"kind": "maximal"}, {"min_length": 2}, {"include": "dog"}])
def test_saved_itemsets_that_lack_subsets_say_why(tmp_path, option):
    streamfim.mine(TEXTBOOK, min_count=2, output=tmp_path / "itemsets.parquet", **option)
    with pytest.raises(streamfim.InputError, match=f"--{next(iter(option)).replace('_', '-')}.*lacks subsets"):
        streamfim.rules(itemsets=tmp_path / "itemsets.parquet")


def test_saved_itemsets_are_not_mined_as_baskets_unasked(tmp_path):
    size = len(streamfim.mine(TEXTBOOK, min_count=2, output=tmp_path / "itemsets.parquet"))
    with pytest.raises(streamfim.InputError, match=r"make rules from them.*--itemsets"):
        streamfim.rules(tmp_path / "itemsets.parquet")
    assert streamfim.mine(tmp_path / "itemsets.parquet", item_column="items").report.baskets == size


def test_saved_itemsets_with_rows_removed_are_noticed(tmp_path):
    pq.write_table(streamfim.mine(TEXTBOOK, min_count=2).to_arrow().slice(1), tmp_path / "cut.parquet")
    with pytest.raises(streamfim.InputError, match="subsets of the itemsets are missing"):
        streamfim.rules(itemsets=tmp_path / "cut.parquet")
