"""A sweep over stored baskets, which are recoded to a database's ranks as they are read."""

import threading
from collections.abc import Callable

import numpy as np

from streamfim.arrays.narrow import Narrow, number_at
from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.arrays.sorting import sort_ascending
from streamfim.dataset.dataset import Column, Shard
from streamfim.jit.intrinsics import LANES, part, popcount, sort_lanes, values_below
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U32, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.mining.database import ConditionalDatabase
from streamfim.runtime.context import Context

_REQUIRED = NONE - 1
_BYTES_PER_ITEM = 20
_LONGEST_COUNTED = 256


class Recoder:
    """Reads a shard's baskets as sorted ranks, without the items that have none."""

    def __init__(self, context: Context, shard: Shard, database: ConditionalDatabase, shortest: int) -> None:
        """Baskets that are left with fewer than `shortest` items are dropped."""
        self._shortest, self._required = shortest, len(database.required)
        highest = max(database.ids.max(initial=0), database.required.max(initial=0))
        ranks = np.full(int(highest) + 2, NONE, np.uint32)
        ranks[database.ids] = np.arange(database.items)
        ranks[database.required] = _REQUIRED
        self._items = _ColumnRanks(context, shard.items, ranks)
        self._columns = [_ColumnRanks(context, one, ranks) for one in shard.columns.values() if one.ids is not None]
        self.index = self._items.index
        """Of the shard's blocks."""
        self.sizes = sum((column.index["length"] for column in self._columns), self.index["length"])
        """The items in each block, before any is dropped."""

    def read(self, blocks: range) -> Sets:
        """These blocks as one. Its items are followed by `LANES` of padding."""
        items, offsets = np.empty(self.sizes[blocks].sum() + LANES, np.uint32), [np.zeros(1, np.int64)]
        for block in blocks:
            ranked, lengths = self._items.read(block)
            for column in self._columns:
                ranked, lengths = np.insert(ranked, lengths.cumsum(), column.read(block)[0][:-LANES]), lengths + 1
            ends = np.full(len(lengths) + 1, offsets[-1][-1])
            kept = _arrange(ranked, lengths, self._required, self._shortest, Sets(items, ends))
            offsets += [ends[1 : kept + 1]] if kept else []
        return Sets(items[: offsets[-1][-1]], np.concatenate(offsets))


class _ColumnRanks:
    """Reads an encoded column's numbers as ranks."""

    def __init__(self, context: Context, column: Column, ranks: U32) -> None:
        self._column, self._ranks, self.index = column, ranks, column.blocks.index
        self._id_entries = {} if column.ids is None else column.ids.by_key()
        self._recent: dict[int, U32] = {}
        self._most_recent = 2 * context.threads
        self._lock = threading.Lock()

    def read(self, block: int) -> tuple[U32, I64]:
        """The ranks, with `LANES` of padding, and the lengths of the sets."""
        numbers, lengths, dictionary_number = self._column.blocks.read(self.index[block], widen=False)
        ranked = np.empty(len(numbers) + LANES, np.uint32)
        _rank(Narrow.of(numbers), self._ranks_of(int(dictionary_number[0])), ranked[:-LANES])
        return ranked, lengths.astype(np.int64)

    def _ranks_of(self, dictionary_number: int) -> U32:
        """Neighbouring blocks come from as many local dictionaries as there were threads to read them."""
        if self._column.ids is None:
            return self._ranks
        with self._lock:
            ranks = self._recent.pop(dictionary_number, None)
            if ranks is None:
                (ids,) = self._column.ids.read(self._id_entries[dictionary_number, 0])
                ranks = self._ranks.take(ids, mode="clip")
            self._recent[dictionary_number] = ranks
            if len(self._recent) > self._most_recent:
                del self._recent[next(iter(self._recent))]
        return ranks


def sweep(
    context: Context,
    shard: Shard,
    database: ConditionalDatabase,
    visit: Callable[[Sets, int, int], object],
    shortest: int = 1,
    most_items: int = MIB // 2,
) -> None:
    """Call `visit(baskets, thread, chunk)` with every basket, on all threads."""
    recoder, most_items = (
        Recoder(context, shard, database, shortest),
        context.share(shares.SWEEP / _BYTES_PER_ITEM, most_items),
    )
    context.profile.begin_sweep(shard.nbytes)

    def work(task: tuple[int, tuple[int, int]], thread: int) -> None:
        chunk, (start, stop) = task
        baskets = recoder.read(range(start, stop))
        if baskets.size:
            visit(baskets, thread, chunk)
        context.profile.advance(int(recoder.index["nbytes"][start:stop].sum()))

    with context.buffers(_BYTES_PER_ITEM * min(most_items, int(recoder.sizes.sum()))):
        context.each(enumerate(ranges_within(offsets_of(recoder.sizes), most_items)), work)


def count_ranks(context: Context, shard: Shard, database: ConditionalDatabase) -> tuple[I64, int]:
    """Each rank's count and the number of baskets, among those that hold the required items."""
    counts, baskets = np.zeros((context.threads, database.items), np.int64), [0] * context.threads

    def visit(chunk: Sets, thread: int, index: int) -> None:
        counts[thread] += np.bincount(chunk.items, minlength=database.items)
        baskets[thread] += chunk.size

    sweep(context, shard, database, visit, shortest=0)
    return counts.sum(axis=0), sum(baskets)


@kernel
def _rank(numbers: Narrow, ranks: U32, ranked: U32) -> None:
    """Numbers past the end of `ranks` take its last value."""
    for index in range(len(ranked)):
        ranked[index] = ranks[unsigned(min(number_at(numbers, index), len(ranks) - 1))]


@kernel
def _arrange(ranked: U32, lengths: I64, required: int, shortest: int, arranged: Sets) -> int:
    """Appends each basket's frequent items in order, from `arranged.offsets[0]` on. Returns the baskets kept."""
    position = baskets = 0
    size = arranged.offsets[0]
    for length in lengths:
        if length <= LANES:
            kept = popcount(values_below(ranked, position, _REQUIRED) & ~(-1 << length))
            held = popcount(values_below(ranked, position, NONE) & ~(-1 << length)) - kept
            sort_lanes(ranked, position, arranged.items, size, length)
        else:
            kept, held = _arrange_long(part(ranked, position, length), part(arranged.items, size, length))
        is_kept = (kept >= shortest) & (held == required)
        position, size = position + length, size + kept * is_kept
        arranged.offsets[unsigned(baskets + 1)] = size
        baskets += is_kept
    return baskets


@helper
def _arrange_long(basket: U32, arranged: U32) -> tuple[int, int]:
    """Returns how many items are kept, and how many are required ones."""
    kept = held = 0
    for rank in basket:
        basket[unsigned(kept)] = arranged[unsigned(kept)] = rank
        kept += rank < _REQUIRED
        held += rank == _REQUIRED
    if kept > _LONGEST_COUNTED:
        sort_ascending(part(arranged, 0, kept))
        return kept, held
    # An item's place is the number of smaller ones, which vector compares count without a branch.
    whole = kept - kept % LANES
    for rank in part(basket, 0, kept):
        place = popcount(values_below(basket, whole, rank) & ~(-1 << kept - whole))
        for lane in range(0, whole, LANES):
            place += popcount(values_below(basket, lane, rank))
        arranged[unsigned(place)] = rank
    return kept, held
