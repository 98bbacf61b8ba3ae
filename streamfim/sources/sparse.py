"""SciPy's sparse matrices, which are one-hot. They are read by their stored entries, and never made dense."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import arrow_of
from streamfim.arrays.sets import ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.errors import InputError
from streamfim.memory import shares
from streamfim.memory.ledger import BUFFERS
from streamfim.sources.reading import Baskets, Chunks, Reading, Tasks

_BYTES_PER_CONVERTED_ENTRY = 32
"""An index and a value of eight bytes each, in the copy and once more on the way to it."""


def tasks(reading: Reading, matrix: Any) -> Tasks:
    """Items are the columns' positions from 1, as in a dense array."""
    options, context = reading.options, reading.context
    if matrix.ndim != 2 or options.layout not in (None, "onehot") or options.is_long or options.item_column:
        raise InputError("A sparse matrix is read as one-hot, with a row for each basket and a column for each item.")
    if options.class_column or options.missing or reading.model:
        raise InputError(
            "A sparse matrix has no class column and no missing values. To classify its rows, use RuleClassifier."
        )
    for name in options.ignore_column:
        if not (name.isdecimal() and 1 <= int(name) <= matrix.shape[1]):
            raise InputError(f"The matrix has no column {name!r}. Give a position from 1 to {matrix.shape[1]:,}.")
    ignored = sorted({int(name) - 1 for name in options.ignore_column})
    copied = 0 if matrix.format == "csr" else _BYTES_PER_CONVERTED_ENTRY * (matrix.nnz + matrix.shape[0])
    if copied > shares.SPARSE_COPY * context.budget.capacity:
        raise context.budget.shortage("a copy of the matrix by rows", copied, shares.SPARSE_COPY, "give its tocsr()")
    reading.facts.layout = "onehot"
    reading.set_item_type("the matrix", pa.string())
    reading.describe(f"Python ({type(matrix).__name__}), one-hot with {matrix.shape[1] - len(ignored):,} items")
    with context.ledger.reserve(BUFFERS, copied):
        matrix, most = matrix.tocsr(), reading.cells_per_chunk // 2
        for first in range(0, matrix.shape[0], most):
            for start, stop in ranges_within(matrix.indptr[first : first + most + 1].astype(np.int64), most):
                yield _baskets(matrix[first + start : first + stop].copy(), ignored)


def _baskets(rows: Any, ignored: list[int]) -> Chunks:
    rows.sum_duplicates()
    if (rows.data < 0).any():
        raise InputError("The matrix is read as one-hot, but has a negative count.")
    is_item = (rows.data > 0) & ~np.isin(rows.indices, ignored)
    names = Spans.of_arrow(arrow_of(rows.indices.astype(np.int64) + 1).cast(pa.string()))
    yield Baskets(Tokens(names.blanked(~is_item), rows.indptr.astype(np.int64)), keep_empty=True)
