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
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def tasks(reading: Reading, source: Any) -> Tasks:
    pandas = sys.modules.get("pandas")
    if type(source).__name__ == "LazyFrame":
        raise InputError("A LazyFrame has no rows yet. Give its collect(), or the files that it scans.")
    if pandas and isinstance(source, pandas.DataFrame):
        origin, batches = "the frame", _pandas_batches(reading, source)
    elif hasattr(source, "__arrow_c_stream__") and not (pandas and isinstance(source, pandas.Series)):
        origin, batches = "the frame", _stream_batches(source)
    elif hasattr(source, "__arrow_c_array__"):
        origin, batches = "the array", _stream_batches(pa.chunked_array([pa.array(source)]))
    elif isinstance(source, np.ndarray) and source.ndim == 2:
        if not (reading.job.layout or columns_given(reading.job)):
            raise InputError("Say what the array's rows are: layout='baskets', 'onehot', 'table' or 'long'.")
        origin, batches = "the array", _matrix_batches(reading, source)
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
    except pa.ArrowInvalid as error:
        if hasattr(source, "columns"):
            raise InputError(f"The frame has a column of a type that Arrow cannot read: {error}") from None
        # A single column is a stream of arrays, not of batches.
        stream = pa.table({"items": pa.chunked_array(source)}).to_reader()
    with stream:
        yield from stream


def _pandas_batches(reading: Reading, frame: Any) -> Batches:
    """In slices, because pandas' own stream converts the whole frame at once."""
    named = set(map(folded, columns_given(reading.job)))
    if any(folded(str(name)) in named for name in frame.index.names if name is not None):
        frame = frame.reset_index()
    names, converters = list(map(str, frame.columns)), [_converter(column) for _, column in frame.items()]
    start, rows, columns = 0, 256, list[pa.Array]()
    while start < len(frame):
        piece = frame.iloc[start : start + rows]
        is_used = [not columns or name.strip() in reading.facts.columns for name in names]
        columns = [
            _whole(converters[at](column)) if is_used[at] else pa.nulls(len(piece), columns[at].type)
            for at, (_, column) in enumerate(piece.items())
        ]
        batch = pa.RecordBatch.from_arrays(columns, names)
        yield batch
        start += rows
        rows = max(1, min(8 * rows, rows * 12 * reading.cells_per_chunk // max(1, batch.nbytes)))


def _converter(column: Any) -> Callable[[Any], pa.Array]:
    """Chosen for the whole column, so that every slice of it gets the same type."""
    if hasattr(column, "sparse"):
        return lambda piece: pa.array(piece.sparse.to_dense(), from_pandas=True)
    values = column.cat.categories if hasattr(column, "cat") else column
    kind = sys.modules["pandas"].api.types.infer_dtype(values, skipna=True)
    if kind == "mixed" and any(isinstance(value, _COLLECTIONS) for value in column.dropna().iloc[:1]):
        return _pandas_lists
    if kind in ("interval", "period", "mixed", "mixed-integer"):
        return lambda piece: pa.array(piece.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    types = {"integer": pa.int64(), "string": pa.string(), "boolean": pa.bool_()} if column.dtype == object else {}
    return lambda piece: pa.array(piece, types.get(kind), from_pandas=True)


def _pandas_lists(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        baskets = [_as_list(basket) for basket in column]
    try:
        return pa.array(baskets)
    except pa.ArrowException:
        return pa.array([basket and list(map(str, basket)) for basket in baskets])


def _whole(values: pa.Array) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _matrix_batches(reading: Reading, matrix: np.ndarray) -> Batches:
    rows = max(1, reading.cells_per_chunk // max(1, matrix.shape[1]))
    for start in range(0, len(matrix), rows):
        columns = [pa.array(column, from_pandas=True) for column in matrix[start : start + rows].T]
        yield pa.RecordBatch.from_arrays(columns, [str(at + 1) for at in range(len(columns))])


def _basket_batches(reading: Reading, baskets: Iterator[Any]) -> Batches:
    """The caller's generator may reuse one list, so each basket is copied as it comes."""
    most = reading.cells_per_chunk // 4 + 1
    while True:
        items: list[Any] = []
        lengths, nulls = list[int](), list[int]()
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
            "Split strings into lists, and put records in a frame."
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
