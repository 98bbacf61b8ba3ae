"""The rule classifier, with scikit-learn's conventions."""

import tempfile
import unicodedata
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamfim import api
from streamfim.errors import InputError
from streamfim.items.arrow import is_list

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.validation import check_is_fitted
except ImportError:
    raise ImportError("RuleClassifier needs scikit-learn. streamfim.train and streamfim.predict do not.") from None

_CLASS = "class"


class RuleClassifier(ClassifierMixin, BaseEstimator):
    """CBA. `X` is a frame or a 2-D array of categories and numbers, or a list of baskets (sets, or ragged lists).

    The parameters are `streamfim.train`'s. After `fit`, `model_` is its result and `classes_` has the labels.
    """

    def __init__(
        self,
        min_support: float | str = 0.01,
        min_confidence: float | str = 0.5,
        max_length: int = 5,
        per_class_support: bool = False,
        bins: int = 4,
        layout: str | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
    ) -> None:
        self.min_support = min_support
        self.min_confidence = min_confidence
        self.max_length = max_length
        self.per_class_support = per_class_support
        self.bins = bins
        self.layout = layout
        self.memory = memory
        self.threads = threads

    def fit(self, X: Any, y: Any) -> Self:
        table, labels = _as_table(X, self.layout == "baskets"), np.asarray(y).ravel()
        if len(labels) != len(table):
            raise InputError(f"X has {len(table):,} rows, but y has {len(labels):,}.")
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.n_features_in_ = table.num_columns
        self._has_baskets = is_list(table.schema.types[0])
        column = _CLASS
        while column in map(str.lower, table.column_names):
            column += "_"
        labelled = table.append_column(column, pa.array(self._label_texts).take(pa.array(codes)))
        self.model_ = api.train(labelled, class_column=column, **self.get_params())
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        predicted = self.explain(X)["prediction"]
        return self.classes_[pc.index_in(predicted, pa.array(self._label_texts)).to_numpy()]

    def explain(self, X: Any) -> pa.Table:
        """Each row's prediction, with its confidence and its rule."""
        check_is_fitted(self)
        with self.model_.predict(_as_table(X, self._has_baskets)) as predictions:
            return predictions.to_arrow()

    def __getstate__(self) -> dict[str, Any]:
        """The model travels as its Parquet file."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                self.model_.write(path := Path(folder, "model.parquet"))
                state["model_"] = path.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "model.parquet")).write_bytes(state["model_"])
                state = state | {"model_": api.load(path, memory=state["memory"], threads=state["threads"])}
        super().__setstate__(state)

    @property
    def _label_texts(self) -> list[str]:
        """The labels as they read in rules, or their numbers where reading would change them."""
        texts = [str(label) for label in self.classes_]
        is_plain = all(text and text == text.strip() and unicodedata.is_normalized("NFC", text) for text in texts)
        return texts if is_plain else [str(number) for number in range(len(texts))]


def _as_table(rows: Any, as_baskets: bool) -> pa.Table:
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        return pa.Table.from_pandas(rows.rename(columns=str), preserve_index=False)
    if hasattr(rows, "columns"):
        return pa.table(rows)
    if not isinstance(rows, np.ndarray) or rows.ndim == 1:
        rows = list(rows)
        if as_baskets or len(set(map(len, rows))) > 1 or any(isinstance(row, set | frozenset) for row in rows):
            return pa.table({"items": pa.array(list(map(list, rows)))})
        rows = np.array(rows, object)
    return pa.table({f"x{column}": pa.array(values, from_pandas=True) for column, values in enumerate(rows.T)})
