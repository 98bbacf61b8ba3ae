"""Python objects as input: frames, Arrow streams, and iterables of baskets."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.errors import InputError
from streamfim.items.arrow import arrow_of, lists_of
from streamfim.items.sets import offsets_of
from streamfim.items.spans import Spans
from streamfim.sources.batches import BatchReader
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.reading import Reading, Tasks

Batches = Iterator[pa.RecordBatch]


def tasks(reading: Reading, source: Any) -> Tasks:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        origin, batches = "the frame", _pandas_batches(reading, source)
    elif hasattr(source, "__arrow_c_stream__") and not (pandas and isinstance(source, pandas.Series)):
        origin, batches = "the frame", _stream_batches(source)
    elif hasattr(source, "__arrow_c_array__"):
        origin, batches = "the array", _stream_batches(pa.chunked_array([pa.array(source)]))
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        origin, batches = "the baskets", _basket_batches(reading, iter(source))
    else:
        raise InputError(f"The input is a path, a frame or an iterable of baskets, not a {type(source).__name__}.")
    schema = None
    for batch in batches:
        if batch.schema != schema:
            schema, first = batch.schema, _constant(batch)
            reader = BatchReader(reading, origin, f"Python ({type(source).__name__})", schema, first)
        reading.site.profile.advance(batch.nbytes if batch.num_columns < 100 else 0)
        rows = max(1, reader.cells_per_batch // len(reader.columns))
        for start in range(0, batch.num_rows, rows):
            yield reader.read(batch.slice(start, rows))


def _constant(batch: pa.RecordBatch) -> Callable[[], pa.RecordBatch]:
    return lambda: batch


def _stream_batches(source: Any) -> Batches:
    try:
        stream = pa.RecordBatchReader.from_stream(source)
    except pa.ArrowInvalid:
        # A single column is a stream of arrays, not of batches.
        stream = pa.table({"items": pa.chunked_array(source)}).to_reader()
    with stream:
        yield from stream


def _pandas_batches(reading: Reading, frame: Any) -> Batches:
    """In slices, because pandas' own stream converts the whole frame at once."""
    named = set(map(folded, columns_given(reading.job)))
    keep_index = any(folded(str(name)) in named for name in frame.index.names if name is not None)
    start, rows, types = 0, 256, {}
    while start < len(frame):
        piece = frame.iloc[start : start + rows]
        piece = piece.reset_index() if keep_index else piece
        columns = []
        for position, (name, column) in enumerate(piece.items()):
            is_used = start == 0 or str(name).strip() in reading.facts.columns
            values = _pandas_column(column, str(name)) if is_used else pa.nulls(len(piece), types[position])
            types[position] = values.type
            columns.append(values)
        batch = pa.RecordBatch.from_arrays(columns, [str(name) for name in piece.columns])
        yield batch
        start += rows
        rows = max(1, min(8 * rows, rows * 12 * reading.cells_per_chunk // max(1, batch.nbytes)))


def _pandas_column(column: Any, name: str) -> pa.Array:
    column = column.sparse.to_dense() if hasattr(column, "sparse") else column
    try:
        values = pa.array(column, from_pandas=True)
    except pa.ArrowException as error:
        if any(isinstance(value, list | tuple | set | frozenset | np.ndarray) for value in column):
            raise InputError(f"The lists in column {name!r} must hold all strings or all integers: {error}") from None
        values = pa.array(column.astype("string"), from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _basket_batches(reading: Reading, baskets: Iterator[Any]) -> Batches:
    """The caller's generator may reuse one list, so each basket is copied as it comes."""
    most = reading.cells_per_chunk // 4 + 1
    while True:
        items: list[Any] = []
        lengths, nulls = [], []
        for basket in baskets:
            if type(basket) is not list:
                basket = _as_list(basket)
                if basket is None:
                    nulls.append(len(lengths))
                    basket = ()
            items += basket
            lengths.append(len(basket))
            if len(items) > most or len(lengths) > most:
                break
        if not lengths:
            return
        lists = lists_of(offsets_of(np.array(lengths)), _values(items))
        if nulls:
            mask = arrow_of(np.isin(np.arange(len(lengths)), nulls))
            lists = pa.ListArray.from_arrays(lists.offsets, lists.values, mask=mask)
        yield pa.RecordBatch.from_arrays([lists], ["items"])


def _as_list(basket: Any) -> list[Any] | None:
    if basket is None or (isinstance(basket, float) and np.isnan(basket)):
        return None
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputError(
            f"A basket is a list or set of items, but got the {type(basket).__name__} {basket!r:.40}. "
            "Split strings into lists, or give files as pathlib.Path objects."
        )
    return basket.tolist() if isinstance(basket, np.ndarray) else list(basket)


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
