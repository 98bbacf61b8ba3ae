"""Dense baskets, which would grow if projected, are packed into bits instead, with equal ones merged."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamfim.arrays.sets import Sets, members
from streamfim.dataset.dataset import Shard
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, signed
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import SEARCH
from streamfim.mining import bits
from streamfim.mining.bits import WEIGHT_BITS, WORD_BITS, RowTable
from streamfim.mining.block_counter import WIDEST_BLOCK, BitBlock, bit_block, block_rows
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.search import arena_limit
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool

_BITS_PER_ENTRY = 32
"""Baskets are dense if a bit for every item takes no more room than their lists of items."""
_MASKS = 16
_BYTES_PER_MERGED_ROW = 48
"""Its bits, its weight, and up to four slots."""


@dataclass
class Packed:
    """The baskets as `BitBlock`s."""

    blocks: Spool
    fits: bool
    """Whether one thread's arena holds it all. This never depends on the order of the baskets."""

    def whole(self) -> BitBlock:
        matrices, shifts = zip(*self.blocks, strict=True)
        return BitBlock(np.concatenate(matrices, axis=1), np.concatenate(shifts))


def is_dense(database: ConditionalDatabase) -> bool:
    return database.items <= WORD_BITS or database.items * database.prefix.support <= _BITS_PER_ENTRY * database.entries


def pack(context: Context, shard: Shard, database: ConditionalDatabase) -> Packed:
    # Half of the arena is left for the masks of the nodes, and for merged tables.
    most_rows = arena_limit(context) // 2 * 8 // (database.items + _MASKS)
    blocks = context.spool()
    if database.items <= WORD_BITS:
        merger = _Merger(context, blocks, database, most_rows // 4)
        sweep(context, shard, database, merger.add)
        fits_merged = not len(blocks) and merger.weighted_rows <= most_rows
        merger.flush()
        return Packed(blocks, fits_merged or database.prefix.support <= most_rows // 2)
    columns, rows = np.arange(database.items, dtype=np.uint32), block_rows(context, database.items)

    def add(baskets: Sets, thread: int, chunk: int) -> None:
        for start in range(0, baskets.size, rows):
            blocks.append(*bit_block(baskets.slice(start, start + rows), columns, database.items))

    with context.buffers(database.items * rows // 4):
        sweep(context, shard, database, add)
    return Packed(blocks, database.prefix.support + WORD_BITS * len(shard.items.blocks) <= most_rows)


class _Merger:
    """A table of distinct baskets, which is written out and begun anew whenever it is full."""

    def __init__(self, context: Context, blocks: Spool, database: ConditionalDatabase, most_rows: int) -> None:
        self._blocks, self._columns = blocks, database.items
        rows = min(
            most_rows,
            database.prefix.support,
            context.total(shares.MERGED_ROWS) // _BYTES_PER_MERGED_ROW,
            4 * MIB,
            1 << database.items,
        )
        slots = context.ledger.zeros(SEARCH, 1 << (2 * rows).bit_length(), np.int64)
        self._table = RowTable(slots, context.ledger.zeros(SEARCH, 2 * rows + 2, np.int64))
        self._size = 0
        self._lock = threading.Lock()

    @property
    def weighted_rows(self) -> int:
        return int(np.bitwise_count(self._table.rows[1 : 2 * self._size : 2]).sum())

    def add(self, baskets: Sets, thread: int, chunk: int) -> None:
        rows = np.empty(baskets.size, np.int64)
        _as_words(baskets, rows)
        with self._lock:
            while len(rows):
                done, self._size = _merge(rows, self._table, self._size)
                if 2 * self._size == len(self._table.rows):
                    self.flush()
                rows = rows[done:]

    def flush(self) -> None:
        for block in self._weighted_blocks():
            self._blocks.append(*block)
        self._table.slots[:], self._size = 0, 0

    def _weighted_blocks(self) -> Iterator[BitBlock]:
        step = WORD_BITS * WIDEST_BLOCK
        for start in range(0, self._size, step):
            rows, places = (self._table.rows[2 * start : 2 * min(self._size, start + step)], np.empty(WEIGHT_BITS, int))
            width = _weighted_width(rows, places)
            block = BitBlock(np.empty((self._columns, width), np.int64), np.empty(width, np.int64))
            _to_columns(rows, places, np.empty(WORD_BITS * width, np.int64), block.shifts, block.matrix.reshape(-1))
            yield block


@kernel
def _as_words(baskets: Sets, words: I64) -> None:
    for row in range(len(words)):
        word = 0
        for item in members(baskets, row):
            word |= 1 << signed(item)
        words[row] = word


@kernel
def _merge(rows: I64, table: RowTable, size: int) -> tuple[int, int]:
    """Returns how many rows it took before the table was full, and the table's size."""
    done = 0
    while done < len(rows) and 2 * size < len(table.rows):
        size = bits.merge_row(table, size, rows[done], 1, -1)
        done += 1
    return done, size


@kernel
def _weighted_width(rows: I64, places: I64) -> int:
    return bits.weighted_width(rows, places)


@kernel
def _to_columns(rows: I64, places: I64, staging: I64, shifts: I64, matrix: I64) -> None:
    bits.rows_to_columns(rows, places, staging, shifts, matrix)
