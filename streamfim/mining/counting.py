"""Counting given itemsets over blocks of baskets. It needs little memory, whatever the data."""

from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members
from streamfim.dataset.dataset import Shard
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U32, I64Matrix
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import COUNT_STORE
from streamfim.mining.bits import WORD_BITS, count_common, fill, intersect
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context

WIDEST_BLOCK = 512
_WORDS_PER_CALL = 100_000_000


class BitBlock(NamedTuple):
    """Some baskets as a tid-list of bits for each item, with the weights of `bits`."""

    matrix: I64Matrix
    """A row of words for each column."""
    shifts: I64


def bit_block(baskets: Sets, columns: U32, count: int) -> BitBlock:
    """`columns` gives each rank one of `count` columns, or `count` itself to leave it out."""
    matrix = np.zeros((count + 1, -(-baskets.size // WORD_BITS)), np.int64)
    _set_bits(baskets, columns, matrix)
    return BitBlock(matrix[:count], np.empty(0, np.int64))


def block_rows(context: Context, columns: int) -> int:
    return WORD_BITS * max(1, min(WIDEST_BLOCK, context.share(shares.BIT_BLOCKS, 16 * MIB) // (8 * (columns + 1))))


def counter_bytes(context: Context) -> int:
    return context.total(shares.CANDIDATES)


def most_candidates(context: Context, length: int) -> int:
    """How many itemsets of this length one sweep can count."""
    # Six copies of its ids while it is made and renumbered, five numbers, and each thread's count.
    return max(8, counter_bytes(context) // (6 * 4 * length + 5 * 8 + 8 * context.threads))


class SetCounter:
    """Neighbouring itemsets that begin alike share their work."""

    def __init__(self, context: Context, itemsets: Sets, items: int) -> None:
        self._context = context
        is_used = np.zeros(items, np.bool_)
        is_used[itemsets.items] = True
        self._used = int(is_used.sum())
        self._columns = np.where(is_used, is_used.cumsum() - 1, self._used).astype(np.uint32)
        self._itemsets = itemsets
        self._renumbered = Sets(self._columns[itemsets.items], itemsets.offsets)
        self._longest = int(itemsets.lengths.max(initial=1))
        self._counts = context.ledger.zeros(COUNT_STORE, (context.threads, itemsets.size), np.int64)
        block_bytes = (self._used + self._longest) * block_rows(context, self._used + self._longest) // 8
        context.ledger.charge(COUNT_STORE, 3 * itemsets.items.nbytes + context.threads * block_bytes, self)

    @property
    def counts(self) -> I64:
        return self._counts.sum(axis=0)

    def add_baskets(self, baskets: Sets, thread: int) -> None:
        rows = block_rows(self._context, self._used + self._longest)
        for start in range(0, baskets.size if self._used else 0, rows):
            block = bit_block(baskets.slice(start, start + rows), self._columns, self._used)
            self._count(block, self._renumbered, thread)

    def add_block(self, block: BitBlock, thread: int) -> None:
        self._count(block, self._itemsets, thread)

    def _count(self, block: BitBlock, itemsets: Sets, thread: int) -> None:
        width = block.matrix.shape[1]
        masks, step = np.empty((self._longest, width), np.int64), _WORDS_PER_CALL // (width + 16) // 2
        for start in range(0, itemsets.size, step):
            self._context.check()
            _count_sets(block, itemsets, start, masks, self._counts[thread, start : start + step])


def count_sets(context: Context, shard: Shard, database: ConditionalDatabase, itemsets: Sets) -> I64:
    """The counts of itemsets of ranks, none of them empty, in one sweep."""
    counter, shortest = SetCounter(context, itemsets, database.items), int(itemsets.lengths.min())
    sweep(context, shard, database, lambda baskets, thread, _: counter.add_baskets(baskets, thread), shortest)
    return counter.counts


@kernel
def _set_bits(baskets: Sets, columns: U32, matrix: I64Matrix) -> None:
    for row in range(len(baskets.offsets) - 1):
        for item in members(baskets, row):
            matrix[columns[item], row >> 6] |= 1 << (row & 63)


@kernel
def _count_sets(block: BitBlock, itemsets: Sets, first: int, masks: I64Matrix, counts: I64) -> None:
    """`masks[d]` has the rows that hold the first d items of the previous itemset."""
    fill(masks[0], -1)
    previous = part(itemsets.items, 0, 0)
    for index in range(len(counts)):
        start = itemsets.offsets[first + index]
        prefix = part(itemsets.items, start, itemsets.offsets[first + index + 1] - start - 1)
        shared = 0
        while shared < min(len(prefix), len(previous)) and prefix[shared] == previous[shared]:
            shared += 1
        for depth in range(shared, len(prefix)):
            intersect(masks[depth], block.matrix[prefix[depth]], masks[depth + 1])
        last = block.matrix[itemsets.items[start + len(prefix)]]
        counts[index] += count_common(masks[len(prefix)], last, block.shifts)
        previous = prefix
