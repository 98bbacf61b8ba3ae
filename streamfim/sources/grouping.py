"""Order lines, in any order, become baskets: split by the hash of the key, then grouped part by part."""

import numpy as np
import pyarrow.compute as pc

from streamfim.errors import LimitError
from streamfim.items.arrow import view
from streamfim.items.names import Names
from streamfim.items.sets import ranges_within
from streamfim.items.spans import Spans, Tokens
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U32
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.site import Site
from streamfim.scratch import records
from streamfim.scratch.partitions import MOST_PARTITIONS, Partition, Partitions, new_partitions
from streamfim.sources.reading import Baskets, Chunks, Reading

BYTES_PER_PART_BYTE = 5
_GROWTH_ON_READING = 4


def part_bytes(site: Site) -> int:
    return max(KIB // 4, site.share(0.05, 8 * MIB))


def new_line_partitions(site: Site, input_bytes: int | None) -> Partitions:
    wanted = 64 if input_bytes is None else _GROWTH_ON_READING * input_bytes // part_bytes(site)
    return new_partitions(site.scratch, min(MOST_PARTITIONS, max(wanted, 4 * site.sites)), part_bytes(site) // 2)


def baskets_of(reading: Reading, partition: Partition) -> Chunks:
    site = reading.site
    for part in records.fitting(site.scratch, partition, part_bytes(site)):
        if part.tape.size > reading.longest_line:
            key = records.unpack(next(part.pieces())).keys.slice(0, 1).to_arrow(reading.key_type)[0]
            raise LimitError(
                f"The basket {key} has too many order lines for this budget. Check --basket-column, or raise --memory."
            )
        runs = records.unpack(part.whole())
        keys = Names(site.ledger, runs.keys.size // 4, BUFFERS)
        numbers, named = keys.add(runs.keys), None
        if reading.keeps_rows:
            order = view(pc.sort_indices(keys.spans.to_arrow(reading.key_type)))
            numbers, named = order.argsort().astype(np.uint32)[numbers], keys.spans.take(order)
        items = Spans(runs.values.data, np.empty_like(runs.values.starts), np.empty_like(runs.values.starts))
        offsets = np.zeros(len(keys) + 2, np.int64)
        _group(runs, numbers, Tokens(items, offsets))
        baskets = Tokens(items, offsets[:-1])
        del runs, numbers, keys
        for start, stop in ranges_within(baskets.offsets, reading.cells_per_chunk):
            yield Baskets(baskets.slice(start, stop), reading.keeps_rows, named and named.slice(start, stop))
    site.profile.advance(partition.tape.size)


@kernel
def _group(runs: records.Records, baskets: U32, grouped: Tokens) -> None:
    """A counting sort of the runs' values by basket. `grouped.offsets` has one spare place."""
    offsets: I64 = grouped.offsets
    for run in range(len(baskets)):
        offsets[np.int64(baskets[run]) + 2] += runs.offsets[run + 1] - runs.offsets[run]
    for basket in range(2, len(offsets)):
        offsets[basket] += offsets[basket - 1]
    for run in range(len(baskets)):
        cursor = np.int64(baskets[run]) + 1
        for value in range(runs.offsets[run], runs.offsets[run + 1]):
            grouped.names.starts[offsets[cursor]] = runs.values.starts[value]
            grouped.names.ends[offsets[cursor]] = runs.values.ends[value]
            offsets[cursor] += 1
