"""Counting given itemsets in blocks of bits that have a column for every item. It suits dense baskets."""

from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U32, I64Matrix, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import COUNT_STORE
from streamfim.mining.bits import WORD_BITS, count_common, fill, intersect
from streamfim.runtime.context import Context

WIDEST_BLOCK = 512
WORDS_PER_CALL = 100_000_000
"""So that a kernel returns often enough for Ctrl-C."""
SET_STEPS = 16
"""The fixed cost of counting an itemset in a table, in words."""


class BitBlock(NamedTuple):
    """Some baskets as a tid-list of bits for each item, with the weights of `bits`."""

    matrix: I64Matrix
    """A row of words for each column."""
    shifts: I64


class BitTable(NamedTuple):
    """A block as kernels take it: column i is the `width` words from `i * width` on."""

    words: I64
    width: int
    shifts: I64


def bit_block(baskets: Sets, columns: U32, count: int) -> BitBlock:
    """`columns` gives each rank one of `count` columns, or `count` itself to leave it out."""
    matrix = np.zeros((count + 1, -(-baskets.size // WORD_BITS)), np.int64)
    _set_bits(baskets, columns, matrix)
    return BitBlock(matrix[:count], np.empty(0, np.int64))


def block_rows(context: Context, columns: int) -> int:
    return WORD_BITS * max(1, min(WIDEST_BLOCK, context.share(shares.BIT_BLOCKS, 16 * MIB) // (8 * (columns + 1))))


class BlockCounter:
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
        masks, step = np.empty(self._longest * width, np.int64), WORDS_PER_CALL // (width + SET_STEPS) // 2
        for start in range(0, itemsets.size, step):
            self._context.check()
            counts = self._counts[thread, start : start + step]
            _count_in_block(BitTable(block.matrix.reshape(-1), width, block.shifts), itemsets, start, masks, counts)


@kernel
def _set_bits(baskets: Sets, columns: U32, matrix: I64Matrix) -> None:
    for row in range(len(baskets.offsets) - 1):
        for item in members(baskets, row):
            matrix[columns[item], row >> 6] |= 1 << (row & 63)


@kernel
def _count_in_block(table: BitTable, itemsets: Sets, first: int, masks: I64, counts: I64) -> None:
    count_in_table(table, itemsets, first, masks, counts)


@helper
def count_in_table(table: BitTable, itemsets: Sets, first: int, masks: I64, counts: I64) -> None:
    """Adds to the counts of the itemsets from `first` on, whose items are the table's columns.

    Mask d has the rows that hold the first d items of the previous itemset.
    """
    width = table.width
    fill(part(masks, 0, width), -1)
    previous = part(itemsets.items, 0, 0)
    for index in range(len(counts)):
        start = itemsets.offsets[unsigned(first + index)]
        prefix = part(itemsets.items, start, itemsets.offsets[unsigned(first + index + 1)] - start - 1)
        shared = 0
        while shared < min(len(prefix), len(previous)) and prefix[unsigned(shared)] == previous[unsigned(shared)]:
            shared += 1
        for depth in range(shared, len(prefix)):
            column = part(table.words, prefix[unsigned(depth)] * width, width)
            intersect(part(masks, depth * width, width), column, part(masks, (depth + 1) * width, width))
        last = part(table.words, itemsets.items[unsigned(start + len(prefix))] * width, width)
        counts[index] += count_common(part(masks, len(prefix) * width, width), last, table.shifts)
        previous = prefix
