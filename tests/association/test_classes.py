import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from tests import oracle
from tests.support import ITEMS, how_to_run, parse_baskets, rules_of, working_memory, working_sizes

labelled_rows = st.lists(
    st.tuples(st.lists(st.sampled_from(ITEMS[:6]), max_size=5), st.sampled_from(["a", "no", "yes"])),
    min_size=1,
    max_size=30,
)


def table_of(rows, labels):
    return pa.table({"items": pa.array(rows, pa.list_(pa.string())), "label": labels})


def by_label(result):
    return {(left, *right): counts for (left, right), counts in rules_of(result).items()}


@given(labelled_rows, st.booleans(), st.one_of(st.just({}), how_to_run), working_sizes)
def test_class_rules_equal_brute_force(labelled, per_class, run, working):
    rows, labels = zip(*labelled, strict=True)
    expected = oracle.class_rules(rows, labels, lambda size: math.ceil((size if per_class else len(rows)) / 8), 0.4)
    options = {"min_support": 0.125, "min_confidence": 0.4, "per_class_support": per_class}
    with working_memory(working and 4 * working):
        assert by_label(streamfim.rules(table_of(rows, labels), class_column="label", **options, **run)) == expected


@given(labelled_rows, working_sizes)
def test_training_and_predicting_equal_the_published_algorithm(labelled, working):
    rows, labels = zip(*labelled, strict=True)
    kept, errors = oracle.cba(rows, labels, oracle.class_rules(rows, labels, lambda size: 1, 0.5, max_length=5))
    with working_memory(working and 4 * working):
        model = streamfim.train(table_of(rows, labels), class_column="label", min_count=1)
        predicted = model.predict(rows).to_arrow().to_pylist()
    assert list(by_label(model)) == kept
    firsts = [next((rule for rule in kept if rule[0] <= set(row)), (frozenset(), model.default_class)) for row in rows]
    assert [(frozenset(row["antecedent"]), row["prediction"]) for row in predicted] == firsts
    assert sum(row["prediction"] != label for row, label in zip(predicted, labels, strict=True)) == errors


def test_a_small_class(write):
    text = "churn gift\n" * 3 + "stay card\n" * 14 + "stay gift card\n" + "churn card\n" * 2
    rules = streamfim.rules(
        write("rows.txt", text), class_column=1, min_support="50%", per_class_support=True, min_confidence=0.75
    )
    assert by_label(rules) == {(frozenset({"gift"}), "churn"): (3, 4, 5), (frozenset({"card"}), "stay"): (15, 17, 15)}


def test_the_textbook_documents():
    education = parse_baskets("student teach school; student school; teach school city game")
    sports = parse_baskets(
        "cricket football; football player spectator; cricket coach game team; football team city game"
    )
    table = table_of(education + sports, ["Education"] * 3 + ["Sports"] * 4)
    rules = by_label(streamfim.rules(table, class_column="label", min_count=2, min_confidence=1))
    assert {(frozenset({"school", "student"}), "Education"), (frozenset({"game", "team"}), "Sports")} <= rules.keys()
    assert (frozenset({"game"}), "Sports") not in rules


@pytest.fixture
def ages():
    age = np.arange(400) / 5
    return pd.DataFrame(
        {"Age": age, "Town": np.resize(["x", "y", "z"], 400), "Class": np.where(age < 20, "young", "old")}
    )


def test_bins_are_saved_with_the_model_and_the_class_column_may_be_absent(ages, tmp_path, write):
    ages.to_csv(tmp_path / "train.csv", index=False)
    model = streamfim.train(tmp_path / "train.csv", class_column="class", output=tmp_path / "model.parquet")
    assert model.about["bins"] == {"Age": [20, 40, 60]}
    assert "up to 4 items" in model.summary
    new = write("new.csv", "town ;AGE;note\nx;-3;a\ny;19.99;b\nz;1e3;c\nw;;d\n")
    predicted = streamfim.predict(tmp_path / "model.parquet", new).to_arrow().to_pydict()
    assert predicted["prediction"] == ["young", "young", "old", "old"]
    assert predicted["rule"][0] == "{Age=[-inf, 20)} => {Class=young}"
    assert predicted["rule"][3] == "default class"
    with pytest.raises(streamfim.InputError, match=r"lacks columns.*Age"):
        streamfim.predict(tmp_path / "model.parquet", write("other.csv", "Town,Size\nx,1\n"))


def test_a_row_of_empty_cells_keeps_its_place(write):
    model = streamfim.train(write("train.csv", "x,y,c\na,p,no\na,p,no\nb,q,yes\n"), class_column="c")
    assert model.predict(write("new.csv", "x,y\na,p\n,\na,p\n\n")).to_arrow()["prediction"].to_pylist() == [
        "no",
        "yes",
        "no",
    ]
