"""Writing Parquet inside the budget, with the same bytes every time."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.arrays.arrow import is_list, view
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.jit.types import I64
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.results.checksum import ChecksummedSink
from streamfim.results.result_set import Listing

_CHUNKS_PER_GROUP = 24
_FOOTER_BYTES_PER_COLUMN = 2500
"""What Arrow holds for each column of each row group until the file is closed."""
_FOOTER_SHARE = 0.35


def write_parquet(listing: Listing, file: IO[bytes]) -> int:
    site, catalog, counted = listing.site, listing.catalog, ChecksummedSink(file)
    chunk_bytes = max(1, min(site.working // 3, 48 * MIB) // _CHUNKS_PER_GROUP)
    # Every row group repeats the whole dictionary, so it is only worth having if it is small.
    if catalog.keys.type == pa.string() and catalog.keys.nbytes <= min(chunk_bytes, 32 * listing.size):
        listing = dataclasses.replace(listing, catalog=dataclasses.replace(catalog, as_codes=True))
    schema = listing.schema
    paths = (field.name + ".list.element" * is_list(field.type) for field in schema if field.type != pa.float64())
    options = {"use_dictionary": list(paths), "write_statistics": False, "store_schema": False}
    options["write_page_checksum"] = True
    chunks = _even_chunks(listing.mapped(lambda batch: (batch, _weights(batch))), chunk_bytes)
    with contextlib.ExitStack() as stack:
        stack.enter_context(site.ledger.reserve(BUFFERS, min(1024 * listing.size, _CHUNKS_PER_GROUP * chunk_bytes)))
        sink = stack.enter_context(pa.BufferedOutputStream(pa.PythonFile(counted, "w"), MIB // 2))
        writer = stack.enter_context(pq.ParquetWriter(sink, schema, **options))
        writer.add_key_value_metadata(schema.metadata)
        for number in itertools.count():
            group = pa.Table.from_batches(itertools.islice(chunks, _CHUNKS_PER_GROUP), schema)
            if not len(group):
                break
            if number == 0:
                stack.enter_context(_room_for_footer(listing, -(-listing.size // len(group))))
            writer.write_table(group, len(group))
            site.profile.advance(len(group))
            del group
        counted.hold_ending()
        writer.close()
        sink.flush()
        counted.finish()
    return counted.size


def _room_for_footer(listing: Listing, groups: int) -> contextlib.AbstractContextManager[None]:
    budget = listing.site.budget
    size = groups * len(listing.schema) * _FOOTER_BYTES_PER_COLUMN * budget.working // budget.capacity
    if size > _FOOTER_SHARE * budget.capacity:
        what = f"the footer of a Parquet file of {listing.size:,} rows"
        raise budget.shortage(what, size, _FOOTER_SHARE, "write CSV or JSON Lines")
    return listing.site.ledger.reserve(BUFFERS, size)


def _even_chunks(batches: Iterator[tuple[pa.RecordBatch, I64]], most_bytes: int) -> Iterator[pa.RecordBatch]:
    """Cut by the rows' own sizes, so that the file does not depend on how threads happened to batch them."""
    held, room = list[pa.RecordBatch](), most_bytes
    for batch, weights in batches:
        while weights[-1] - weights[0] >= room:
            rows = int(weights.searchsorted(weights[0] + room))
            yield pa.concat_batches([*held, batch.slice(0, rows)])
            held, room, batch, weights = [], most_bytes, batch.slice(rows), weights[rows:]
        held += [batch] if batch.num_rows else []
        room -= weights[-1] - weights[0]
    if held:
        yield pa.concat_batches(held)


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
