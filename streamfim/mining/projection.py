"""Projecting: for each item, the baskets that hold it, cut down to the items that it is frequent with.

A projection is written in *segments*: the item's rank, the number of entries in two halves of 15 bits, and the
entries (see `list_nodes`). Neighbouring ranks share a partition, and so are loaded and searched together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamfim.arrays.buffer_pool import BufferPool
from streamfim.arrays.narrow import Narrow, number_at, put_number
from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.dataset.dataset import Shard
from streamfim.jit.intrinsics import LANES, copy_lanes, part, prefetch, shift_right, store_word
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U8, U32, WORD_PADDING, Bools, signed, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import BITSET
from streamfim.mining.database import ALL, ConditionalDatabase
from streamfim.mining.pairs import Pairs
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import MOST_PARTITIONS, Partitions, PartitionWriter, new_partitions
from streamfim.scratch.spool import Spool

HEADER = 3
_HALF_BITS = 15
_SCATTER = 0x9E37_79B1
_FLAGS_PER_PAIR = 256
"""Where owners' flags overlap, about one in this many is set by mistake."""
_TILE = 1024
"""Rows are copied until there are this many entries, which stay in the nearest cache while they are filtered."""
_USUAL_WIDEST_ENTRY = 3
_COPIES_PER_CALL = 100_000_000
_PREFETCH_ROWS = 16
"""Also the padding of an index's spans, whose last place takes the spans that nobody wants."""


class Partners(NamedTuple):
    """Which items are worth keeping in which projection. A few more than that do no harm."""

    flags: U8
    """An owner's flags, one for each rank, start at `owner * stride` modulo `size`. Owners may overlap."""
    stride: int
    size: int
    both_ways: bool
    """Whether rarer partners are kept too."""
    entries: I64
    """The size of each leading rank's projection, if no more is kept than needed."""


@dataclass(frozen=True)
class Grouping:
    """Which ranks share a partition."""

    bounds: I64
    """Partition i has the ranks from `bounds[i]` up to `bounds[i + 1]`."""
    width: int
    """The bytes of an entry."""
    largest: int
    """The entries of the largest projection."""


def find_partners(context: Context, database: ConditionalDatabase, pairs: Spool, kind: int) -> Partners:
    size = max(1, min(database.items**2, 2 * _FLAGS_PER_PAIR * pairs.length, context.total(shares.PARTNER_FLAGS)))
    flags = context.ledger.zeros(BITSET, size + database.items, np.uint8)
    stride = database.items if size == database.items**2 else _SCATTER
    entries = np.zeros(database.items, np.int64)
    for block in map(Pairs._make, pairs):
        for owners, partners in [block[:2], block[1::-1]][: 1 if kind == ALL else 2]:
            flags[owners.astype(np.int64) * stride % size + partners] = 1
            np.add.at(entries, owners, block.counts)
    return Partners(flags, stride, size, kind != ALL, entries[: database.leading])


def load_limit(context: Context) -> int:
    """The bytes of projections that one thread may load."""
    return context.share(shares.LOADED_PROJECTIONS, 4096 * MIB)


def group_ranks(context: Context, database: ConditionalDatabase, partners: Partners) -> Grouping:
    total = int(partners.entries.sum())
    usual = min(load_limit(context) // 7, total // (8 * context.threads * context.workers))
    size = max(1, usual, 2 * total // (MOST_PARTITIONS * context.workers))
    bounds = [0, *(stop for _, stop in ranges_within(offsets_of(partners.entries), size))]
    return Grouping(np.array(bounds), entry_bytes(database), int(partners.entries.max()))


def entry_bytes(database: ConditionalDatabase) -> int:
    """An entry is a rank and a flag. Two bytes are the least, so that one can hold half of a segment's length."""
    return max(2, (2 * database.items - 1).bit_length() + 7 >> 3)


def project(
    context: Context, shard: Shard, database: ConditionalDatabase, partners: Partners, grouping: Grouping
) -> Partitions:
    partitions = new_partitions(context.scratch, len(grouping.bounds) - 1, context.share(shares.PROJECTION_PIECES, MIB))
    is_owner = np.zeros(database.items, np.bool_)
    is_owner[: database.leading] = partners.entries > 0
    buffer_entries, pool = context.share(shares.PROJECTION_OUTPUT / _USUAL_WIDEST_ENTRY, 2 * MIB), BufferPool()

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        tile = np.empty(_TILE + int(baskets.lengths.max()) + LANES, np.uint32)
        with (
            pool.lend(len(baskets.items) + _PREFETCH_ROWS, np.int64) as spans,
            pool.lend(_buffer_bytes(buffer_entries, len(tile), grouping.width), np.uint8) as segments,
        ):
            index, entries = _Index(np.zeros(database.items + 2, np.int64), spans), Narrow(segments, grouping.width)
            _index_rows(baskets, is_owner, partners.both_ways, index)
            starts, row = np.empty(database.leading + 1, np.int64), 0
            while row < index.offsets[database.leading]:
                context.check()
                row = _deliver(baskets.items, index, row, partners, buffer_entries, tile, entries, starts)
                cuts = starts[grouping.bounds] * grouping.width
                writer.write(segments, cuts[:-1], cuts[1:])

    context.scratch.expect(int(partners.entries.sum()) * grouping.width // context.workers)
    with (
        context.buffers(grouping.width * buffer_entries + context.share(shares.PROJECTION_INDEX, 8 * MIB)),
        PartitionWriter(partitions, context.total(shares.PROJECTION_BUFFERS)) as writer,
    ):
        if is_owner.any():
            sweep(context, shard, database, visit, shortest=2, most_items=1024 * KIB)
    return partitions


def _buffer_bytes(enough: int, tile: int, width: int) -> int:
    """`_deliver` may start a segment, and add a whole tile to it, just before it has enough entries."""
    return (enough + 2 * HEADER + tile) * width + WORD_PADDING


class Segments(NamedTuple):
    """The segments in a partition: whose projection each is part of, and where its entries lie."""

    owners: I64
    spans: I64

    @classmethod
    def within(cls, entries: Narrow) -> "Segments":
        """In order of their owners."""
        count = _find_segments(entries, cls(np.empty(0, np.int64), np.empty(0, np.int64)))
        segments = cls(np.empty(count, np.int64), np.empty(count, np.int64))
        _find_segments(entries, segments)
        order = segments.owners.astype(np.min_scalar_type(segments.owners.max(initial=0))).argsort(kind="stable")
        return cls(segments.owners[order], segments.spans[order])


def gather_spans(entries: Narrow, spans: I64, width: int = 4) -> U8:
    gathered = Narrow.empty(int((spans & NONE).sum()), width)
    _gather_spans(entries, spans, gathered)
    return gathered.data


def as_baskets(entries: U32, ids: U32, counts: I64) -> Sets:
    """Turns the entries into ids in place, and adds each column's occurrences to `counts`."""
    offsets = np.empty(len(entries) + 1, np.int64)
    return Sets(entries, offsets[: _columns_to_ids(Sets(entries, offsets), ids, counts) + 1])


class _Index(NamedTuple):
    """For each rank, the spans of the baskets that hold it."""

    offsets: I64
    spans: I64


@kernel
def _index_rows(baskets: Sets, is_owner: Bools, whole: bool, index: _Index) -> None:
    """A span is the whole basket, or the items before the owner. This also turns the items into entries."""
    offsets, items = index.offsets, baskets.items
    for position in range(len(items)):
        items[position] <<= 1
    for row in range(len(baskets.offsets) - 1):
        items[unsigned(baskets.offsets[row])] |= 1
    for entry in items:
        offsets[unsigned((entry >> 1) + 2)] += 1
    for rank in range(len(is_owner)):
        offsets[rank + 2] = offsets[rank + 1] + offsets[rank + 2] * is_owner[rank]
    spare, row = len(index.spans) - 1, -1
    for position in range(len(items)):
        item, row = signed(items[position] >> 1), row + (items[position] & 1)
        start, end = baskets.offsets[unsigned(row)], baskets.offsets[unsigned(row + 1)] if whole else position
        place, is_listed = offsets[unsigned(item + 1)], is_owner[unsigned(item)]
        prefetch(index.spans, place + 8)
        index.spans[unsigned(place if is_listed else spare)] = start << 32 | end - start
        offsets[unsigned(item + 1)] = place + is_listed


@helper
def _keep_partners(rows: U32, flags: U8, entries: Narrow, size: int) -> int:
    """Appends to `size` entries, and returns their new number. A dropped one hands the start of its row on."""
    end, starts_row = size * entries.width, 0
    for index in range(len(rows)):
        entry = signed(rows[index])
        kept_bytes = signed(flags[unsigned(entry >> 1)]) * entries.width
        store_word(entries.data, end, entry | starts_row)
        starts_row = 0 if kept_bytes else starts_row | entry & 1
        end += kept_bytes
    return end // entries.width


@kernel
def _deliver(
    items: U32, index: _Index, row: int, partners: Partners, enough: int, tile: U32, entries: Narrow, starts: I64
) -> int:
    """Writes segments from the index's `row` on, until `enough` entries are written. Returns the next row.

    Rows are first copied whole and then filtered in one flat loop, since a loop per row is mispredicted.
    """
    size = copied = 0
    for owner in range(len(starts) - 1):
        starts[owner] = header = size
        stop = index.offsets[owner + 1]
        if row >= stop or size >= enough or copied > _COPIES_PER_CALL:
            continue
        flags = part(partners.flags, owner * partners.stride % partners.size, len(partners.flags) - partners.size)
        size += HEADER
        while row < stop and size < enough + HEADER and copied <= _COPIES_PER_CALL:
            end = 0
            while row < stop and end < _TILE:
                prefetch(items, shift_right(index.spans[unsigned(row + _PREFETCH_ROWS)], 32))
                start, length = index.spans[unsigned(row)] >> 32, index.spans[unsigned(row)] & NONE
                copy_lanes(items, start, tile, end, 0)
                for lane in range(LANES, length, LANES):
                    copy_lanes(items, start + lane, tile, end + lane, 0)
                end, row = end + length, row + 1
            copied += end
            size = _keep_partners(part(tile, 0, end), flags, entries, size)
        length = size - header - HEADER
        put_number(entries, header, owner)
        put_number(entries, header + 1, length >> _HALF_BITS)
        put_number(entries, header + 2, length & (1 << _HALF_BITS) - 1)
        size = size if length else header
    starts[len(starts) - 1] = size
    return row


@kernel
def _find_segments(entries: Narrow, segments: Segments) -> int:
    """Returns their number, and fills `segments` if it has room."""
    position = count = 0
    while position * entries.width < len(entries.data):
        length = number_at(entries, position + 1) << _HALF_BITS | number_at(entries, position + 2)
        if count < len(segments.owners):
            segments.owners[count], segments.spans[count] = (
                number_at(entries, position),
                (position + HEADER) << 32 | length,
            )
        position += HEADER + length
        count += 1
    return count


@kernel
def _columns_to_ids(baskets: Sets, ids: U32, counts: I64) -> int:
    """Returns the number of baskets."""
    rows = 0
    for position in range(len(baskets.items)):
        entry = baskets.items[position]
        column = unsigned(entry >> 1)
        baskets.items[position], baskets.offsets[unsigned(rows)] = ids[column], position
        counts[column] += 1
        rows += entry & 1
    baskets.offsets[rows] = len(baskets.items)
    return rows


@kernel
def _gather_spans(entries: Narrow, spans: I64, gathered: Narrow) -> None:
    end = 0
    for span in spans:
        for position in range(span >> 32, (span >> 32) + (span & NONE)):
            store_word(gathered.data, end, number_at(entries, position))
            end += gathered.width
