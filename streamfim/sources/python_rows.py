"""An iterable of rows as Arrow batches: a list of items in each row, or cells in columns if the options name such."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import arrow_of, lists_of
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.errors import InputError
from streamfim.sources import frames, guard, proposals, row_sample
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.misreading import Misreading
from streamfim.sources.reading import BLANK_ROWS, Reading
from streamfim.sources.shape import Grid, TextRows

ORIGIN = "the list"
_LISTS = "items"
_START_ROWS = 200


class _Batch:
    """Rows, copied as they come, since the caller's generator may reuse one list."""

    def __init__(self, reading: Reading, rows: Iterator[Any]) -> None:
        most = reading.cells_per_chunk // 4 + 1
        cells: list[Any] = []
        lengths, nulls, characters, is_text = list[int](), list[int](), 0, True
        for row in rows:
            if type(row) is not list:
                row = frames.as_list(row)
                if row is None:
                    nulls.append(len(lengths))
                    row = ()
            cells += row
            lengths.append(len(row))
            if is_text:
                try:
                    characters += len("".join(row))
                except TypeError:
                    is_text = any(isinstance(cell, str | list | tuple | set) for cell in row)
                    characters += sum(map(operator.length_hint, row))
            if len(cells) > most or len(lengths) > most or characters > reading.bytes_per_chunk // 2:
                break
        self.cells, self.nulls, self.size = cells, nulls, len(lengths)
        self.offsets = offsets_of(np.array(lengths, np.int64))

    def rows(self, most: int | None = None) -> list[list[Any]]:
        return [self.cells[start:stop] for start, stop in itertools.pairwise(self.offsets[:most].tolist())]

    def as_lists(self) -> pa.RecordBatch:
        lists = lists_of(self.offsets, _values(self.cells))
        if self.nulls:
            mask = arrow_of(np.isin(np.arange(self.size), self.nulls))
            lists = pa.ListArray.from_arrays(lists.offsets, lists.values, mask=mask)
        return pa.RecordBatch.from_arrays([lists], [_LISTS])


def batches(reading: Reading, rows: Iterator[Any]) -> Iterator[pa.RecordBatch]:
    options, facts = reading.options, reading.facts
    first: Any = next(rows, rows)
    if first is rows:
        return
    fields, is_ordered = getattr(first, "_fields", None), isinstance(first, list | tuple | np.ndarray)
    rest = itertools.chain([first], rows)
    batch = _Batch(reading, rest)
    facts.origin, facts.start = ORIGIN, batch.rows(_START_ROWS)
    first_rows = row_sample.shortened([list(map(_text, row[: row_sample.MOST_CELLS])) for row in facts.start if row])
    all_batches = _following(reading, batch, rest)
    if fields:
        facts.start = [type(first)(*row) for row in facts.start if len(row) == len(fields)]
    if options.layout not in (None, "baskets") or columns_given(options) not in ([], [_LISTS]):
        yield from _as_columns(reading, all_batches, first_rows, fields)
        return
    if is_ordered and not (options.layout or options.item_column):
        facts.is_layout_assumed, facts.first_rows = True, first_rows
        _check_start(batch.rows(_START_ROWS), first_rows, fields)
    del batch
    yield from map(_Batch.as_lists, all_batches)


def _following(reading: Reading, batch: _Batch, rows: Iterator[Any]) -> Iterator[_Batch]:
    while batch.size:
        yield batch
        batch = _Batch(reading, rows)


def _check_start(rows: list[list[Any]], texts: TextRows, fields: Sequence[str] | None) -> None:
    """Records show themselves by the names of their fields, by a header, or by a type for each place."""
    if fields:
        raise guard.refuse_frame(ORIGIN, list(fields), [row for row in texts if len(row) == len(fields)])
    kinds = {isinstance(cell, str) for row in rows for cell in row if _text(cell)}
    if True in kinds:
        guard.check_baskets(ORIGIN, texts)
    if len(kinds) > 1:
        grid = Grid.within(texts)
        evidence = "Items must be all strings or all 64-bit integers, but the rows have both strings and others."
        raise Misreading(evidence, proposals.for_columns(grid) if grid else [])


def _as_columns(
    reading: Reading, all_batches: Iterable[_Batch], first_rows: TextRows, fields: Sequence[str] | None
) -> Iterator[pa.RecordBatch]:
    """Columns are numbered, as an array's are, unless the rows are named tuples or plainly start with a header."""
    options, names = reading.options, list(fields or ())
    named = {folded(name) for name in columns_given(options) if not name.isdecimal()}
    grid = Grid.within(first_rows)
    has_header = not (fields or options.no_header) and bool(named or (grid and grid.has_header))
    is_ragged = options.layout == "baskets"
    for batch in all_batches:
        rows = list(filter(None, batch.rows()))
        reading.skip(BLANK_ROWS, batch.size - len(rows))
        if has_header and rows:
            names, has_header = list(map(_text, rows.pop(0))), False
        widths = set(map(len, rows))
        names += map(str, range(len(names) + 1, max(widths, default=0) + 1)) if is_ragged or not names else ()
        if not is_ragged and (wrong := widths - {len(names)}):
            raise InputError(f"A row of {ORIGIN} has {min(wrong)} cells where {len(names)} are expected.")
        # Padding to the widest row must not multiply a batch's size.
        step = max(1, reading.cells_per_chunk // max(1, len(names)))
        for start in range(0, len(rows), step):
            columns = list(map(_values, itertools.zip_longest(*rows[start : start + step])))
            columns += [pa.nulls(len(columns[0]))] * (len(names) - len(columns))
            yield pa.RecordBatch.from_arrays(columns, names)


def _text(cell: Any) -> str:
    return "" if cell is None or (isinstance(cell, float) and np.isnan(cell)) else str(cell)


def _values(items: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, items))
    if kinds == {str}:
        data = np.frombuffer(bytearray("\0".join(items) + "\0", "utf-8", "replace"), np.uint8)
        ends = np.flatnonzero(data == 0).astype(np.uint32)
        if len(ends) == len(items):
            return Spans(data, np.append(np.uint32(0), ends[:-1] + 1), ends).to_arrow(pa.string())
    try:
        return arrow_of(np.array(items, np.int64)) if kinds == {int} else pa.array(items, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise InputError(f"Items must be all strings or all 64-bit integers, but the baskets have {names}.") from None
