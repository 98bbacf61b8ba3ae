"""Arrow columns of single values become rows of items: a table, a one-hot matrix, or padded baskets."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import flags, is_null, view
from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset import spelling
from streamfim.errors import InputError
from streamfim.jit.types import Bools
from streamfim.sources import cells, expansion
from streamfim.sources.expansion import Columns
from streamfim.sources.layout import Layout
from streamfim.sources.reading import Baskets, Reading

_COUNT_OR_FLAG = re.compile(r"-?[\d.]+|-?inf|true|false")


class TypedCells:
    """Reads some of a layout's columns. The class column, if it is among them, comes first."""

    def __init__(self, reading: Reading, origin: str, layout: Layout, columns: Sequence[int], is_text: bool) -> None:
        self._reading, self._origin, self._is_text = reading, origin, is_text
        self._layout, self.columns = layout, columns
        self._cells = cells.CellReader(reading, layout, columns)
        self._labels = int(layout.label in columns[:1])
        self._names = [layout.names[column] for column in columns[self._labels :]]
        has_missing_counts = any(map(_COUNT_OR_FLAG.fullmatch, reading.cleaner.missing))
        self._takes_counts = layout.kind == "onehot" and bool(self._names) and not has_missing_counts

    def read(self, columns: Columns, keep_empty: bool) -> Iterator[Baskets]:
        if self._takes_counts and all(_is_countable(column.type) for column in columns[self._labels :]):
            yield from self._counts(columns)
            return
        for piece in expansion.pieces(self._reading, self._origin, columns):
            rows, width = len(piece[0]), len(piece)
            values = pa.concat_arrays(list(map(spelling.as_text if self._is_text else self._integers, piece)))
            order = np.arange(rows * width).reshape(width, rows).T.ravel()
            tokens = Tokens(Spans.of_arrow(values).take(order), np.arange(rows + 1) * width)
            del order, values
            if self._is_text:
                yield from self._cells.baskets(tokens, lambda position: self._origin, keep_empty)
            else:
                yield Baskets(tokens, keep_empty)

    def _integers(self, values: pa.Array) -> pa.Array:
        return self._reading.item_types.integers(self._origin, values).cast(pa.int64(), safe=False)

    def _counts(self, columns: Columns) -> Iterator[Baskets]:
        """One-hot numbers need not be spelt, and their items all point at the one copy of the names."""
        present = np.stack(list(map(self._present, columns[self._labels :], self._names)), axis=1)
        offsets, names = offsets_of(np.count_nonzero(present, axis=1)), Spans.of_texts(self._names)
        for start, stop in ranges_within(offsets, self._reading.cells_per_chunk // 2):
            items = np.flatnonzero(present[start:stop]) % len(self._names)
            rows = Tokens(names.take(items), offsets[start : stop + 1] - offsets[start])
            if self._labels:
                yield from self._with_classes(rows, columns[0].slice(start, stop - start))
            else:
                yield Baskets(rows, keep_empty=True)

    def _with_classes(self, rows: Tokens, labels: pa.Array) -> Iterator[Baskets]:
        done = 0
        for (piece,) in expansion.pieces(self._reading, self._origin, [labels]):
            columns = cells.basket_columns(self._reading, self._layout, Spans.of_arrow(spelling.as_text(piece)))
            yield Baskets(rows.slice(done, done + len(piece)), True, columns)
            done += len(piece)

    def _present(self, values: pa.Array, name: str) -> Bools:
        if pa.types.is_boolean(values.type):
            return flags(values)
        counts = np.where(is_null(values), 0, view(values)) if values.null_count else view(values)
        if (counts < 0).any():
            raise InputError(f"The column {name!r} of {self._origin} has a negative count.")
        return counts > 0


def _is_countable(kind: pa.DataType) -> bool:
    return pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
