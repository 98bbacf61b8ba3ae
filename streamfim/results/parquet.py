"""Writing Parquet inside the budget, with the same bytes every time."""

import contextlib
import dataclasses
import itertools
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.arrays.arrow import is_list, view
from streamfim.arrays.batching import rebatched
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.jit.types import I64
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.results.checksum import ChecksummedSink
from streamfim.results.result_set import ResultSet

_CHUNKS_PER_GROUP = 24
_FOOTER_BYTES_PER_COLUMN = 2500
"""What Arrow holds for each column of each row group until the file is closed."""


def write_parquet(result_set: ResultSet, file: IO[bytes]) -> int:
    context, dictionary, counted = result_set.context, result_set.dictionary, ChecksummedSink(file)
    chunk_bytes = max(1, min(context.total(shares.ROW_GROUP), 48 * MIB) // _CHUNKS_PER_GROUP)
    # Every row group repeats the whole dictionary, so it is only worth having if it is small.
    if dictionary.names.type == pa.string() and dictionary.names.nbytes <= min(chunk_bytes, 32 * result_set.size):
        result_set = dataclasses.replace(result_set, dictionary=dataclasses.replace(dictionary, as_codes=True))
    schema = result_set.schema
    paths = (field.name + ".list.element" * is_list(field.type) for field in schema if field.type != pa.float64())
    options = {"use_dictionary": list(paths), "write_statistics": False, "store_schema": False}
    options["write_page_checksum"] = True
    weighed = result_set.mapped(lambda batch: (batch, _weights(batch)))
    chunks = rebatched(weighed, chunk_bytes, lambda batch, start, stop: batch[start:stop], pa.concat_batches)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            context.ledger.reserve(BUFFERS, min(1024 * result_set.size, _CHUNKS_PER_GROUP * chunk_bytes))
        )
        sink = stack.enter_context(pa.BufferedOutputStream(pa.PythonFile(counted, "w"), MIB // 2))
        writer = stack.enter_context(pq.ParquetWriter(sink, schema, **options))
        writer.add_key_value_metadata(schema.metadata)
        for number in itertools.count():
            group = pa.Table.from_batches(itertools.islice(chunks, _CHUNKS_PER_GROUP), schema)
            if not len(group):
                break
            if number == 0:
                stack.enter_context(_room_for_footer(result_set, -(-result_set.size // len(group))))
            writer.write_table(group, len(group))
            context.profile.advance(len(group))
            del group
        counted.hold_ending()
        writer.close()
        sink.flush()
        counted.finish()
    return counted.size


def _room_for_footer(result_set: ResultSet, groups: int) -> contextlib.AbstractContextManager[None]:
    budget = result_set.context.budget
    size = groups * len(result_set.schema) * _FOOTER_BYTES_PER_COLUMN * budget.working // budget.capacity
    if size > shares.WRITTEN_FOOTER * budget.capacity:
        what = f"the footer of a Parquet file of {result_set.size:,} rows"
        raise budget.shortage(what, size, shares.WRITTEN_FOOTER, "write CSV or JSON Lines")
    return result_set.context.ledger.reserve(BUFFERS, size)


def _weights(batch: pa.RecordBatch) -> I64:
    """The bytes before each row."""
    weights = 8 * batch.num_columns * np.arange(batch.num_rows + 1)
    for column in batch.columns:
        values = column.values if is_list(column.type) else column
        if is_list(column.type):
            weights += view(column.offsets) * np.int64(8 if pa.types.is_integer(values.type) else 4)
        if values.type == pa.string() and len(values):
            text = offsets_of(Spans.of_arrow(values).lengths)
            weights += text[view(column.offsets)] if is_list(column.type) else text
    return weights
