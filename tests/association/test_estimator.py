import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import base, model_selection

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
