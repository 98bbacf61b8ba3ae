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
rows_with_rare_classes = st.lists(
    st.tuples(st.lists(st.sampled_from(ITEMS[:4]), max_size=3), st.sampled_from([*"aaaaabbbb", *"uvwxyz"])),
    min_size=1,
    max_size=40,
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


@given(rows_with_rare_classes, st.integers(1, 4), working_sizes)
def test_training_and_predicting_equal_the_published_algorithm(labelled, min_count, working):
    rows, labels = zip(*labelled, strict=True)
    rules = oracle.class_rules(rows, labels, lambda size: min_count, 0.5, max_length=5)
    kept, errors = oracle.cba(rows, labels, rules)
    with working_memory(working and 4 * working):
        model = streamfim.train(table_of(rows, labels), class_column="label", min_count=min_count)
        predicted = model.predict(rows).to_arrow().to_pylist()
    assert f"rows: {math.floor(1e4 * (1 - errors / len(rows))) / 100}%" in model.summary
    assert list(by_label(model)) == kept
    firsts = [next((rule for rule in kept if rule[0] <= set(row)), (frozenset(), model.default_class)) for row in rows]
    assert [(frozenset(row["antecedent"]), row["prediction"]) for row in predicted] == firsts
    assert sum(row["prediction"] != label for row, label in zip(predicted, labels, strict=True)) == errors


def test_a_class_too_rare_for_a_rule_can_be_the_default(write):
    path = write("rows.csv", "x,label\n" + "a,x\n" * 60 + "a,y\n" * 30 + "b,z\n" * 10)
    model = streamfim.train(path, class_column="label", min_support="40%")
    assert model.default_class == "z"
    assert "rows: 70.0%" in model.summary
    assert model.predict(path).to_arrow()["prediction"].to_pylist() == ["x"] * 90 + ["z"] * 10


@pytest.mark.parametrize("form", ["long", "lists", "table", "onehot", "wide"])
def test_a_basket_with_no_class_is_skipped_and_counted(write, form):
    items, labels = ["a", "a", "a", "a", "b"], ["x", "x", "", "", "y"]
    flags = {name: [int(item == name) for item in items] for name in ["a", "b", *map(str, range(300))]}
    lines = "".join(f"{at},{item},{label}\n" for at, (item, label) in enumerate(zip(items, labels, strict=True)))
    source, options = {
        "long": (write("in.csv", "id,item,seg\n" + lines), {"basket_column": "id", "item_column": "item"}),
        "lists": (pa.table({"items": [[item] for item in items], "seg": labels}), {}),
        "table": (write("table.csv", "id,item,seg\n" + lines), {"ignore_column": "id"}),
        "onehot": (pa.table({"a": flags["a"], "seg": labels, "b": flags["b"]}), {"layout": "onehot"}),
        "wide": (pa.table(flags | {"seg": labels}), {"layout": "onehot"}),
    }[form]
    rules = streamfim.rules(source, class_column="seg", min_count=2, **options)
    assert (rules.report.baskets, rules.report.input["skipped"]) == (3, {"baskets with no class": 2})
    assert list(rules_of(rules).values()) == [(2, 2, 2)]


def test_the_lines_of_one_basket_must_agree_on_its_class(write):
    options = {"basket_column": "id", "item_column": "item", "class_column": "seg", "min_count": 1}
    path = write("in.csv", "id,item,seg\n1,a,X\n2,a,y\n1,b,\n1,c,x\n")
    assert by_label(streamfim.rules(path, fold_case=True, **options))[frozenset("abc"), "x"] == (1, 1, 1)
    with pytest.raises(streamfim.InputError, match="basket 1 has more than one class: 'X' and 'x'"):
        streamfim.rules(path, **options)


def test_any_item_stays_an_item(tmp_path):
    rows = [["\x01a", "x"]] * 2 + [["b"]]
    assert rules_of(streamfim.rules(rows, min_count=2)) == oracle.rules(rows, 2)
    streamfim.train(table_of(rows, ["x", "x", "y"]), class_column="label", output=tmp_path / "model.parquet")
    predicted = streamfim.predict(tmp_path / "model.parquet", [["\x01a"], ["b"]]).to_arrow()
    assert predicted["rule"].to_pylist() == ["{\x01a} => {x}", "default class"]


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
