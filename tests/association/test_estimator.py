import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import base, model_selection
from sklearn.utils import estimator_checks

import streamfim
from tests.support import public


@pytest.fixture
def ages():
    age = np.arange(400) / 5
    return pd.DataFrame(
        {"Age": age, "Town": np.resize(["x", "y", "z"], 400), "Class": np.where(age < 20, "young", "old")}
    )


@pytest.mark.parametrize(
    ("file", "header", "column"), [("mushrooms_header.csv", 0, "type"), ("tic-tac-toe.data", None, 9)]
)
def test_ten_fold_accuracy(file, header, column):
    frame = pd.read_csv(public(file), header=header, dtype=str)
    folds = model_selection.StratifiedKFold(10, shuffle=True, random_state=0)
    scores = model_selection.cross_val_score(
        streamfim.RuleClassifier(), frame.drop(columns=column), frame[column], cv=folds
    )
    assert scores.mean() >= 0.99


def test_the_estimator_follows_scikit_learn(ages):
    features, labels = ages[["Age", "Town"]], (ages.Class == "old").astype(int)
    fitted = base.clone(streamfim.RuleClassifier(min_confidence=0.9)).fit(features, labels)
    assert fitted.score(features, labels) == 1
    assert pickle.loads(pickle.dumps(fitted)).predict(features).tolist() == labels.tolist()
    assert streamfim.RuleClassifier().fit(features[["Age"]].to_numpy(), labels).predict([[3.0], [70.0]]).tolist() == [
        0,
        1,
    ]
    assert streamfim.RuleClassifier().fit([{"a", "b"}, {"c"}], ["p", "q"]).predict([{"c"}, {"a"}]).tolist() == [
        "q",
        "p",
    ]


@estimator_checks.parametrize_with_checks([streamfim.RuleClassifier(threads=1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_scikit_learns_check_of_column_names():
    estimator_checks.check_dataframe_column_names_consistency("RuleClassifier", streamfim.RuleClassifier(max_length=2))


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_recorded_and_checked(frame_of):
    columns = {"class": ["a", "a", "b"], "size": [1, 2, 2]}
    fitted = streamfim.RuleClassifier().fit(frame_of(columns), ["p", "p", "q"])
    assert (fitted.n_features_in_, fitted.feature_names_in_.tolist()) == (2, ["class", "size"])
    assert fitted.predict(frame_of(columns)).tolist() == ["p", "p", "q"]
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame_of(columns | {"more": [0, 0, 0]}))
    with pytest.warns(UserWarning, match="feature names"):
        assert fitted.predict([["b", 2], ["a", 1]]).tolist() == ["q", "p"]


@pytest.mark.parametrize("rows", [[[0]], [[0, 1, 1]], sparse.csr_array([[0, 1, 1]])])
@pytest.mark.parametrize("matrix_of", [np.array, sparse.csr_array])
def test_the_wrong_number_of_features_is_refused(matrix_of, rows):
    fitted = streamfim.RuleClassifier().fit(matrix_of([[1, 0], [0, 1]]), ["p", "q"])
    with pytest.raises(ValueError, match="is expecting 2 features"):
        fitted.predict(rows)


def test_intervals_are_categories(ages):
    features = pd.DataFrame({"Age": pd.cut(ages.Age, [0, 20, 80], right=False)})
    fitted = streamfim.RuleClassifier().fit(features, ages.Class)
    assert fitted.score(features, ages.Class) == 1
    assert fitted.explain(features[-1:])["rule"].to_pylist() == ["{Age=[20, 80)} => {class=old}"]


def test_a_sparse_matrix_is_read_as_its_baskets():
    rng = np.random.default_rng(0)
    present = rng.random((200, 8)) < 0.2
    labels = present[:, 0] & present[:, 1] | present[:, 2]
    baskets = [{f"x{column}" for column in np.flatnonzero(row)} for row in present]
    expected = streamfim.RuleClassifier().fit(baskets, labels).explain(baskets)
    matrix = sparse.csc_matrix(present * rng.random(present.shape))
    fitted = streamfim.RuleClassifier().fit(matrix, labels)
    assert fitted.score(matrix, labels) == 1
    assert fitted.explain(matrix) == fitted.explain(present) == fitted.explain(present.tolist()) == expected


def test_a_sparse_matrix_is_not_made_dense():
    columns = 500_000 + np.arange(20_000) % 2
    matrix = sparse.coo_array((np.ones(20_000), (np.arange(20_000), columns)))
    assert streamfim.RuleClassifier().fit(matrix, columns).score(matrix, columns) == 1


def test_a_sparse_table_equals_a_dense_one():
    matrix, labels = np.array([[0, -1], [2, 0], [0, 0], [2, -1]]), ["p", "q", "p", "q"]
    dense = streamfim.RuleClassifier().fit(matrix, labels)
    table = streamfim.RuleClassifier(layout="table").fit(sparse.csr_array(matrix), labels)
    assert table.explain(matrix) == dense.explain(sparse.csr_array(matrix)) == dense.explain(matrix)
    with pytest.raises(streamfim.InputError, match="layout='table'"):
        streamfim.RuleClassifier().fit(sparse.csr_array(matrix), labels)


def test_probabilities_are_the_shares_among_a_rules_training_rows():
    rows, labels = [["a"]] * 8 + [["b"]] * 5, list("xxxxxxyz" + "zzzyx")
    fitted = pickle.loads(pickle.dumps(streamfim.RuleClassifier().fit(rows, labels)))
    assert fitted.predict_proba([["b"], ["a"]]).tolist() == [[1 / 5, 1 / 5, 3 / 5], [6 / 8, 1 / 8, 1 / 8]]


@pytest.mark.parametrize("options", [{}, {"min_confidence": 0.1}, {"min_support": 0.2, "per_class_support": True}])
def test_the_likeliest_class_is_the_predicted_one(options):
    rng = np.random.default_rng(1)
    rows, labels = rng.integers(3, size=(90, 3)), rng.choice(list("abcd"), 90, p=[0.1, 0.2, 0.3, 0.4])
    fitted, new_rows = streamfim.RuleClassifier(**options).fit(rows, labels), rng.integers(4, size=(200, 3))
    shares = fitted.predict_proba(new_rows)
    assert fitted.classes_[shares.argmax(axis=1)].tolist() == fitted.predict(new_rows).tolist()
    assert shares.sum(axis=1) == pytest.approx(1)


def test_baskets_of_one_length():
    fitted = streamfim.RuleClassifier(layout="baskets").fit([["a", "b"], ["c", "d"]], ["p", "q"])
    assert fitted.predict([["d"], ["b", "a", "e"]]).tolist() == ["q", "p"]
    assert fitted.predict(np.array([["d", "c"], ["b", "a"]])).tolist() == ["q", "p"]
    assert fitted.predict(pd.DataFrame({"basket": [["d"], ["a"]]})).tolist() == ["q", "p"]
    with pytest.raises(streamfim.InputError, match="fitted on baskets"):
        fitted.predict(sparse.csr_array([[1, 0]]))


@pytest.mark.parametrize(
    ("rows", "labels", "words"),
    [
        ([["a"], ["b"]], ["p", None], "no label"),
        ([["a"], ["b"]], ["p"], "2 rows, but y has 1"),
        (["tea jam", "oat"], ["p", "q"], "Expected 2D array"),
        ([{"a"}, {1}], ["p", "q"], "all strings or all 64-bit integers"),
        (pd.DataFrame({"a": []}), [], "at least one row"),
    ],
)
def test_bad_input_is_refused(rows, labels, words):
    with pytest.raises(ValueError, match=words):
        streamfim.RuleClassifier().fit(rows, labels)
