"""Python objects as input: frames, Arrow streams, and iterables of baskets."""

import operator
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import arrow_of, lists_of
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.errors import InputError
from streamfim.sources import expansion, frames
from streamfim.sources.batches import BatchReader
from streamfim.sources.reading import Reading, Tasks

Batches = Iterator[pa.RecordBatch]


def tasks(reading: Reading, source: Any) -> Tasks:
    pandas = sys.modules.get("pandas")
    if type(source).__name__ == "LazyFrame":
        raise InputError("A LazyFrame has no rows yet. Give its collect(), or the files that it scans.")
    if pandas and isinstance(source, pandas.DataFrame):
        return frames.pandas_tasks(reading, source)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return frames.matrix_tasks(reading, source)
    if hasattr(source, "__arrow_c_stream__") and not (pandas and isinstance(source, pandas.Series)):
        origin, batches = "the frame", _stream_batches(source)
    elif hasattr(source, "__arrow_c_array__"):
        origin, batches = "the array", _stream_batches(pa.chunked_array([pa.array(source)]))
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        origin, batches = "the baskets", _basket_batches(reading, iter(source))
    else:
        raise InputError(f"The input is a path, a frame or an iterable of baskets, not a {type(source).__name__}.")
    return _batch_tasks(reading, origin, f"Python ({type(source).__name__})", batches)


def _batch_tasks(reading: Reading, origin: str, form: str, batches: Batches) -> Tasks:
    schema = None
    for batch in batches:
        columns = batch.columns
        if batch.schema != schema:
            schema, reader = batch.schema, BatchReader(reading, origin, form, batch.schema, columns.copy)
        for start in range(0, batch.num_rows, reader.rows_per_batch):
            piece = [columns[at].slice(start, reader.rows_per_batch) for at in reader.used]
            reading.context.profile.advance(expansion.approximate_bytes(piece))
            yield reader.read(piece)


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


def _basket_batches(reading: Reading, baskets: Iterator[Any]) -> Batches:
    """The caller's generator may reuse one list, so each basket is copied as it comes."""
    most = reading.cells_per_chunk // 4 + 1
    while True:
        items: list[Any] = []
        lengths, nulls, characters, is_text = list[int](), list[int](), 0, True
        for basket in baskets:
            if type(basket) is not list:
                basket = frames.as_list(basket)
                if basket is None:
                    nulls.append(len(lengths))
                    basket = ()
            items += basket
            lengths.append(len(basket))
            if is_text:
                try:
                    characters += len("".join(basket))
                except TypeError:
                    is_text = any(isinstance(item, str) for item in basket)
                    characters += sum(map(operator.length_hint, basket))
            if len(items) > most or len(lengths) > most or characters > reading.bytes_per_chunk // 2:
                break
        if not lengths:
            return
        lists = lists_of(offsets_of(np.array(lengths)), _values(items))
        if nulls:
            mask = arrow_of(np.isin(np.arange(len(lengths)), nulls))
            lists = pa.ListArray.from_arrays(lists.offsets, lists.values, mask=mask)
        yield pa.RecordBatch.from_arrays([lists], ["items"])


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
