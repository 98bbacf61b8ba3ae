"""Results as numbers, before they get their names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members, offsets_of
from streamfim.arrays.sorting import sort_ascending
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, Bools, I64Matrix, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import KIB
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Block, Entry, Index, Key, Spool, batches

COUNT, ANTECEDENT_COUNT, CONSEQUENT_COUNT, IMPROVEMENT = range(4)
"""The columns of `statistics`. An itemset has only the first. The last holds a double's bits, if it was asked for."""


class ResultRows(NamedTuple):
    """Some itemsets or rules."""

    sets: Sets
    """Each row's sets of ids, in ascending order: one for an itemset, two for a rule."""
    statistics: I64Matrix

    @classmethod
    def none(cls, statistics: int) -> "ResultRows":
        return cls(Sets(np.empty(0, np.uint32), np.zeros(1, np.int64)), np.empty((0, statistics), np.int64))

    @classmethod
    def of_block(cls, block: Block) -> "ResultRows":
        ids, lengths, statistics = block
        return cls(Sets.from_lengths(ids, lengths), statistics)

    @classmethod
    def read(cls, spool: Spool, entries: Iterable[Entry]) -> "ResultRows":
        return cls.joined([cls.of_block(spool.read(entry)) for entry in entries])

    @classmethod
    def joined(cls, pieces: Sequence["ResultRows"]) -> "ResultRows":
        if len(pieces) == 1:
            return pieces[0]
        return cls(Sets.joined([rows.sets for rows in pieces]), np.concatenate([rows.statistics for rows in pieces]))

    @property
    def size(self) -> int:
        return len(self.statistics)

    @property
    def counts(self) -> I64:
        return self.statistics[:, COUNT]

    @property
    def rule_counts(self) -> I64Matrix:
        """The count, the antecedent's and the consequent's."""
        return self.statistics[:, :IMPROVEMENT]

    @property
    def sides(self) -> int:
        return self.sets.size // max(1, self.size)

    @property
    def lengths(self) -> I64:
        return np.diff(self.sets.offsets[:: max(1, self.sides)])

    def side(self, index: int) -> Sets:
        return self.sets if self.sides <= 1 else take_sets(self.sets, np.arange(index, self.sets.size, self.sides))

    def slice(self, start: int, stop: int) -> "ResultRows":
        return ResultRows(self.sets.slice(start * self.sides, stop * self.sides), self.statistics[start:stop])

    def take(self, rows: I64) -> "ResultRows":
        sets = (rows[:, None] * self.sides + np.arange(self.sides)).ravel()
        return ResultRows(take_sets(self.sets, sets), self.statistics[rows])

    def select(self, wanted: Bools) -> "ResultRows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def store(self, spool: Spool, key: Key = (0, 0)) -> None:
        if self.size:
            spool.put(key, self.sets.items, self.sets.lengths, self.statistics)


Parts = Callable[[], Iterator[Iterator[ResultRows]]]
"""Rows in order, which can be gone through many times. Threads can take a part each."""


def piece_items(context: Context) -> int:
    """How many ids a thread works on at a time. All its arrays take at most `BYTES_PER_ITEM_ID` for each."""
    return max(8, context.share(shares.RESULT_PIECES / BYTES_PER_ITEM_ID, 512 * KIB))


BYTES_PER_ITEM_ID = 96


def stored_parts(context: Context, spool: Spool) -> Parts:
    def read(entries: Index) -> Iterator[ResultRows]:
        yield ResultRows.read(spool, entries)

    return lambda: map(read, batches(spool.index, piece_items(context)))


def all_rows(parts: Parts) -> Iterator[ResultRows]:
    return (rows for part in parts() for rows in part if rows.size)


def for_each_piece(context: Context, parts: Parts, work: Callable[[ResultRows, Key], object]) -> None:
    context.each_piece(parts(), lambda rows, key, thread: rows.size and work(rows, key))


def take_sets(sets: Sets, indices: I64) -> Sets:
    offsets = offsets_of(sets.offsets[indices + 1] - sets.offsets[indices])
    taken = Sets(np.empty(offsets[-1], np.uint32), offsets)
    _take_sets(sets, indices, taken)
    return taken


@kernel
def _take_sets(sets: Sets, indices: I64, taken: Sets) -> None:
    for row in range(len(indices)):
        target = members(taken, row)
        source = part(sets.items, sets.offsets[unsigned(indices[row])], len(target))
        for index in range(len(target)):
            target[index] = source[index]


@kernel
def sort_sets(sets: Sets) -> None:
    for row in range(len(sets.offsets) - 1):
        sort_ascending(members(sets, row))
