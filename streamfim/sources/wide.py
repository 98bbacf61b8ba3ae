"""Very wide rows are read a group of columns at a time, and joined again from scratch space.

Reading all columns at once would hold a decoder for each, and leave so few rows to a batch that the time
would grow with the square of their number.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.memory.ledger import BUFFERS
from streamfim.sources import expansion
from streamfim.sources.reading import Baskets, Reading

Column = TypeVar("Column")

COLUMNS_AT_ONCE = 256
_BYTES_PER_ITEM = 24
"""Besides its name, while rows are joined."""


def groups_of(columns: Sequence[Column]) -> list[Sequence[Column]]:
    return [columns[start : start + COLUMNS_AT_ONCE] for start in range(0, len(columns), COLUMNS_AT_ONCE)]


class RowJoiner:
    """Takes the items of the same rows from one group of columns after another, and gives whole rows."""

    def __init__(self, reading: Reading, origin: str, rows: int) -> None:
        self._reading, self._origin = reading, origin
        self._column_names: list[str] = []
        self._counts, self._lengths, self._text = (reading.context.scratch.spill_buffer() for _ in range(3))
        self._row_bytes = reading.context.ledger.zeros(BUFFERS, rows + 1, np.int64)
        self._positions: list[list[int]] = []
        """Where each group goes on, in each of the three spill buffers."""

    def add_group(self, chunks: Iterable[Baskets]) -> None:
        """Only the first group may have columns of its baskets. Their values travel as the rows' first cells."""
        self._positions.append([self._counts.size, self._lengths.size, self._text.size])
        done = 1
        for chunk in chunks:
            self._column_names, rows = self._column_names or list(chunk.columns), _with_columns(chunk)
            self._reading.context.check()
            lengths, counts = rows.names.lengths, np.diff(rows.offsets)
            self._counts.append(counts.astype(np.uint16))
            self._lengths.append(lengths)
            # One-hot items share their names until now.
            for start, stop in rows.names.ranges(self._reading.bytes_per_chunk):
                self._text.append(rows.names.slice(start, stop).gather()[0])
            text_bytes = np.diff(offsets_of(lengths)[rows.offsets])
            self._row_bytes[done : done + rows.size] += text_bytes + _BYTES_PER_ITEM * counts + 2
            done += rows.size

    def baskets(self, keep_empty: bool) -> Iterator[Baskets]:
        expansion.check_row(self._reading, self._origin, int(self._row_bytes.max()))
        for start, stop in ranges_within(self._row_bytes.cumsum(out=self._row_bytes), self._reading.bytes_per_chunk):
            rows, width = self._next_rows(stop - start), len(self._column_names)
            columns = {name: rows.names.take(rows.offsets[:-1] + at) for at, name in enumerate(self._column_names)}
            if width:
                items = np.delete(np.arange(rows.names.size), rows.offsets[:-1, None] + np.arange(width))
                rows = Tokens(rows.names.take(items), rows.offsets - width * np.arange(rows.size + 1))
            yield Baskets(rows, keep_empty, columns)

    def _next_rows(self, rows: int) -> Tokens:
        parts = []
        for positions in self._positions:
            counts = self._counts.read(positions[0], rows, np.uint16)
            lengths = self._lengths.read(positions[1], int(counts.sum()), np.uint32)
            parts.append(part := (counts, lengths, self._text.read(positions[2], int(lengths.sum()))))
            positions[:] = (position + array.nbytes for position, array in zip(positions, part, strict=True))
        counts, lengths, text = map(np.concatenate, zip(*parts, strict=True))
        owners = np.tile(np.arange(rows, dtype=np.min_scalar_type(rows)), len(parts)).repeat(counts)
        names = Spans.packed(text, offsets_of(lengths)).take(owners.argsort(kind="stable"))
        return Tokens(names, offsets_of(counts.reshape(-1, rows).sum(axis=0, dtype=np.int64)))


def _with_columns(chunk: Baskets) -> Tokens:
    rows = chunk.rows
    for values in reversed(list(chunk.columns.values())):
        firsts, offsets = rows.offsets[:-1], rows.offsets + np.arange(rows.size + 1)
        names = Spans(rows.names.data, np.insert(rows.names.starts, firsts, 0), np.insert(rows.names.ends, firsts, 0))
        rows = Tokens(names.replaced(offsets[:-1], Spans.packed(*values.gather())), offsets)
    return rows
