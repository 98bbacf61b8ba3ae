"""A RuleClassifier that streamfim 0.1.0 pickled: its attributes, with the model as the bytes of its file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamfim

RELEASED = Path(__file__).parent / "format1"


def test_it_still_predicts():
    state = {"min_support": 0.01, "min_confidence": 0.5, "max_length": 5, "per_class_support": False, "bins": 4}
    state |= {"layout": None, "memory": None, "threads": None, "n_features_in_": 3, "_has_baskets": False}
    state |= {"classes_": np.array(["no", "yes"]), "model_": (RELEASED / "model.parquet").read_bytes()}
    classifier = streamfim.RuleClassifier.__new__(streamfim.RuleClassifier)
    classifier.__setstate__(state)
    features = pd.read_csv(Path(__file__).parents[2] / "docs/examples/customers.csv").drop(columns="churned")
    expected = pd.read_csv(RELEASED / "predictions.csv")["prediction"].tolist()
    assert classifier.predict(features).tolist() == expected
    assert classifier.classes_[classifier.predict_proba(features).argmax(axis=1)].tolist() == expected
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(features[features.columns[::-1]])
