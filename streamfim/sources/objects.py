"""Python objects as input: frames, Arrow streams, and iterables of baskets."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import is_list
from streamfim.errors import InputError
from streamfim.sources import expansion, frames, python_rows, sparse
from streamfim.sources.batches import BatchReader
from streamfim.sources.reading import Reading, Tasks

Batches = Iterator[pa.RecordBatch]


def tasks(reading: Reading, source: Any) -> Tasks:
    pandas = sys.modules.get("pandas")
    if type(source).__name__ == "LazyFrame":
        raise InputError("A LazyFrame has no rows yet. Give its collect(), or the files that it scans.")
    if pandas and isinstance(source, pandas.DataFrame):
        return frames.pandas_tasks(reading, source)
    if (scipy := sys.modules.get("scipy.sparse")) and scipy.issparse(source):
        return sparse.tasks(reading, source)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return frames.matrix_tasks(reading, source)
    if hasattr(source, "__arrow_c_stream__") and not (pandas and isinstance(source, pandas.Series)):
        origin, batches = "the frame", _stream_batches(source)
    elif hasattr(source, "__arrow_c_array__"):
        origin, batches = "the array", _stream_batches(pa.chunked_array([pa.array(source)]))
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        origin, batches = python_rows.ORIGIN, python_rows.batches(reading, iter(source))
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
            if is_list(piece[-1].type) and piece[-1].null_count and piece[-1].type.value_type == pa.string_view():
                # Arrow cannot drop null lists of string views, which is how Polars hands over text.
                for *others, lists in expansion.pieces(reading, origin, piece):
                    yield reader.read([*others, lists.cast(pa.large_list(pa.large_string()))])
            else:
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
