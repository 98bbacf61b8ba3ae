"""Order lines, in any order, become baskets: split by the hash of the key, then grouped part by part."""

import numpy as np
import pyarrow.compute as pc

from streamfim.arrays.arrow import view
from streamfim.arrays.name_table import Names
from streamfim.arrays.sets import ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.errors import LimitError
from streamfim.jit.kernel import kernel
from streamfim.jit.types import U32, unsigned
from streamfim.memory.budget import KIB, MIB
from streamfim.runtime.context import Site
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


def baskets_of(reading: Reading, partition: Partition, spare_tables: list[Names]) -> Chunks:
    """Threads hand their tables of keys on through `spare_tables`, so that each has to grow only once."""
    site = reading.site
    for part in records.fitting(site.scratch, partition, part_bytes(site)):
        if part.tape.size > reading.longest_line:
            key = records.unpack(next(part.pieces())).keys.slice(0, 1).to_arrow(reading.key_type)[0]
            raise LimitError(
                f"The basket {key} has too many order lines for this budget. Check --basket-column, or raise --memory."
            )
        runs, keys = records.unpack(part.whole()), spare_tables.pop()
        numbers, named = keys.add(runs.keys), None
        if reading.keeps_rows:
            order = view(pc.sort_indices(keys.spans.to_arrow(reading.key_type))).astype(np.uint32)
            numbers, named = order.argsort().astype(np.uint32)[numbers], Spans.packed(*keys.spans.gather(order))
        items = Spans(runs.values.data, np.empty_like(runs.values.starts), np.empty_like(runs.values.starts))
        offsets = np.zeros(len(keys) + 2, np.int64)
        keys.clear()
        spare_tables.append(keys)
        has_runs = runs.keys.size < runs.values.size
        _group(runs.values, np.repeat(numbers, np.diff(runs.offsets)) if has_runs else numbers, Tokens(items, offsets))
        baskets = Tokens(items, offsets[:-1])
        del runs, numbers
        for start, stop in ranges_within(baskets.offsets, reading.cells_per_chunk):
            yield Baskets(baskets.slice(start, stop), reading.keeps_rows, named and named.slice(start, stop))
    site.profile.advance(partition.tape.size)


@kernel
def _group(values: Spans, baskets: U32, grouped: Tokens) -> None:
    """A counting sort of the values by basket. `grouped.offsets` has one spare place."""
    offsets, names = grouped.offsets, grouped.names
    for basket in baskets:
        offsets[unsigned(basket + 2)] += 1
    for basket in range(2, len(offsets)):
        offsets[basket] += offsets[basket - 1]
    # Finding the places first keeps each store from waiting on the one before.
    for value in range(len(baskets)):
        cursor = unsigned(baskets[value] + 1)
        baskets[value] = offsets[cursor]
        offsets[cursor] += 1
    for value in range(len(baskets)):
        names.starts[baskets[value]], names.ends[baskets[value]] = values.starts[value], values.ends[value]
