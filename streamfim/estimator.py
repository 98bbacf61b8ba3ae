"""The rule classifier, with scikit-learn's conventions."""

import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamfim import api
from streamfim.dataset.bins import USUAL_BINS
from streamfim.errors import InputError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise ImportError(
        "RuleClassifier needs scikit-learn 1.6 or later. streamfim.train and streamfim.predict do not."
    ) from None

_CLASS_COLUMN = "class"
_BASKET_TYPES = (list, tuple, set, frozenset, np.ndarray)


class RuleClassifier(ClassifierMixin, BaseEstimator):
    """CBA. `X` is a frame or a 2-D array of categories and numbers, or a list of baskets (sets, or ragged lists).

    A sparse matrix is one-hot, unless `layout="table"`: a row holds the columns in which it is above zero.
    The parameters are `streamfim.train`'s. After `fit`, `model_` is its result and `classes_` has the labels.
    """

    def __init__(
        self,
        min_support: float | str = 0.01,
        min_confidence: float | str = 0.5,
        max_length: int = 5,
        per_class_support: bool = False,
        bins: int = USUAL_BINS,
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
        """Mine the class rules of `X`, and keep those that make the fewest errors on it."""
        if self.layout == "long":
            raise InputError("RuleClassifier takes one row for each label. For order lines, use streamfim.train.")
        for name in ("model_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._has_baskets = self.layout == "baskets"
        self._is_sparse_onehot = _is_sparse(X) and self.layout != "table"
        frame = self._frame(X, is_training=True)
        self.classes_, codes = np.unique(_labels(y, len(frame)), return_inverse=True)

        options = self.get_params()
        if self._is_sparse_onehot:
            options["layout"] = "baskets"
        if self.bins == USUAL_BINS:
            # Only a table has bins, so the default must not count as a request for them.
            del options["bins"]
        labelled, column = _with_class_column(frame, np.array(self._label_texts, object)[codes])
        self.model_ = api.train(labelled, class_column=column, **options)
        self._has_baskets = self.model_.about["layout"] == "baskets"

        self._class_counts: dict[str, Counter[int]] = defaultdict(Counter)
        """For each rule, the classes of the training rows that it decides."""
        rules = self._predictions(frame)["rule"].combine_chunks().dictionary_encode()
        cells, sizes = np.unique(np.column_stack([rules.indices.to_numpy(), codes]), axis=0, return_counts=True)
        for (rule, code), size in zip(cells.tolist(), sizes.tolist(), strict=True):
            self._class_counts[rules.dictionary[rule].as_py()][code] = size
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row's first matching rule, or the default class."""
        codes = self._class_codes(self.explain(X))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For each row, the classes' shares among the training rows that the same rule decides.

        The rule's own class is counted as having at least one row more than any other, so that the largest
        share is always that of `predict`. The shares come from the training rows, and are not calibrated.
        """
        predictions = self.explain(X)
        rules = predictions["rule"].combine_chunks().dictionary_encode()
        rule_of_row = rules.indices.to_numpy()
        own_classes = np.empty(len(rules.dictionary), np.int64)
        own_classes[rule_of_row] = self._class_codes(predictions)
        counts = np.zeros((len(own_classes), len(self.classes_)))
        for row, rule, own in zip(counts, rules.dictionary.to_pylist(), own_classes, strict=True):
            for code, size in self._class_counts.get(rule, Counter()).items():
                row[code] = size
            row[own] = max(row[own], np.delete(row, own).max(initial=0) + 1)
        return (counts / counts.sum(axis=1, keepdims=True))[rule_of_row]

    def explain(self, X: Any) -> pa.Table:
        """Each row's prediction, with its confidence and its rule."""
        check_is_fitted(self, "model_")
        return self._predictions(self._frame(X, is_training=False))

    def _predictions(self, frame: Any) -> pa.Table:
        with self.model_.predict(frame, layout=self.model_.about["layout"]) as predictions:
            return predictions.to_arrow()

    def _class_codes(self, predictions: pa.Table) -> NDArray[Any]:
        return pc.index_in(predictions["prediction"], pa.array(self._label_texts)).to_numpy()

    def _frame(self, X: Any, is_training: bool) -> Any:
        """`X`, checked, as a pandas frame or an Arrow table with the columns' names of the training data."""
        if isinstance(X, Iterator):
            X = list(X)
        is_frame = hasattr(X, "columns")
        if not is_frame and not _is_sparse(X):
            takes_any_lists = self._has_baskets and not self._is_sparse_onehot
            if (takes_any_lists or is_training) and _are_baskets(X, takes_any_lists):
                return pa.table({"items": _basket_array(X)})
            if isinstance(X, Sequence):
                # Without `object`, numpy would turn the numbers and gaps of mixed rows into text.
                X = np.array(X, object)
        if not (is_training or hasattr(self, "n_features_in_")):
            if not is_frame:
                raise InputError("This classifier was fitted on baskets, so X must be a list of baskets too.")
            return X
        if is_frame:
            if 0 in X.shape:
                raise InputError(f"X needs at least one row and one column, but its shape is {X.shape}.")
        else:
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self)
        if is_frame and not _is_pandas(X):
            # Before the check, since scikit-learn 1.6 finds no column names in a recent Polars' frame.
            X = pa.table(X)
        validate_data(self, X, reset=is_training, skip_check_array=True)
        if is_training:
            self._columns = _column_names(X)
        if self._is_sparse_onehot:
            return pa.table({"items": _onehot_baskets(X, self._columns)})
        return _named(X, self._columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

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
            state = state if "_class_counts" in state else _upgraded(state)
        super().__setstate__(state)

    @property
    def _label_texts(self) -> list[str]:
        """The labels as they read in rules, or their numbers where reading would change them."""
        texts = [str(label) for label in self.classes_]
        is_plain = all(text and text == text.strip() and unicodedata.is_normalized("NFC", text) for text in texts)
        return texts if is_plain else [str(number) for number in range(len(texts))]


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """For a pickle of release 0.1.0. It has no shares of classes, so each prediction gets a probability of 1."""
    about = state["model_"].about
    columns = [name for name in about["columns"] if name != about["class_column"]]
    state = state | {"_class_counts": {}, "_is_sparse_onehot": False, "_columns": columns}
    if state["_has_baskets"]:
        del state["n_features_in_"]
    elif columns != [f"x{column}" for column in range(len(columns))]:
        state["feature_names_in_"] = np.array(columns, object)
    return state


def _labels(y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise InputError("RuleClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows:,} rows, but y has {len(labels):,}.")
    if missing := _column_array(labels).null_count:
        raise InputError(f"y has no label (None or NaN) in {missing:,} of its rows. Drop those rows.")
    check_classification_targets(labels)
    return labels


def _is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def _is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc")


def _are_baskets(rows: Any, even_if_rectangular: bool) -> bool:
    """Lists of one length are otherwise the rows of a table."""
    if not isinstance(rows, Iterable) or not len(rows := list(rows)):
        return False
    if not all(isinstance(row, _BASKET_TYPES) for row in rows):
        return False
    return even_if_rectangular or len(set(map(len, rows))) > 1 or any(isinstance(row, set | frozenset) for row in rows)


def _basket_array(baskets: Iterable[Any]) -> pa.Array:
    try:
        return pa.array(list(map(list, baskets)), from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"The items of X must be all strings or all 64-bit integers: {error}") from None


def _column_names(X: Any) -> list[str]:
    if isinstance(X, pa.Table):
        return X.column_names
    return list(map(str, X.columns)) if _is_pandas(X) else [f"x{column}" for column in range(X.shape[1])]


def _named(X: Any, names: list[str]) -> Any:
    if isinstance(X, pa.Table):
        return X.rename_columns(names)
    if _is_pandas(X):
        return X.set_axis(names, axis="columns").reset_index(drop=True)
    matrix = X.toarray() if _is_sparse(X) else X
    return pa.table(list(map(_column_array, matrix.T)), names)


def _column_array(values: NDArray[Any]) -> pa.Array:
    """Values of mixed types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = [None if value is None or str(value) in ("nan", "<NA>") else str(value) for value in values]
        return pa.array(texts, pa.string())


def _onehot_baskets(X: Any, names: list[str]) -> pa.Array:
    """For each row, the names of the columns in which it is above zero. A sparse matrix is never made dense."""
    matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    if (matrix < 0).sum():
        raise InputError("X is read as one-hot, but has negative values. Use layout='table' for measurements.")
    rows, columns = (matrix > 0).nonzero()
    offsets = rows.searchsorted(np.arange(matrix.shape[0] + 1))
    return pa.LargeListArray.from_arrays(offsets, pa.array(names).take(columns))


def _with_class_column(frame: Any, labels: NDArray[Any]) -> tuple[Any, str]:
    """The frame with the labels, under a name that no feature has; and that name."""
    column, taken = _CLASS_COLUMN, {name.strip().casefold() for name in _column_names(frame)}
    while column in taken:
        column += "_"
    if _is_pandas(frame):
        return frame.assign(**{column: labels}), column
    return frame.append_column(column, pa.array(labels, pa.string())), column
