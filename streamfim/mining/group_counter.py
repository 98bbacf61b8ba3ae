"""Counting given itemsets in small tables of bits, one for each item. It suits sparse baskets.

An itemset's *owner* is its item of the highest rank, as a rule its rarest. The itemsets of one owner are a *group*.
A group's table has a row only for the baskets that hold its owner, and a column only for the items of its itemsets.
"""

from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, grouped, members, offsets_of, ranges_within
from streamfim.jit.intrinsics import part, prefetch, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U32, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import COUNT_STORE
from streamfim.mining.bits import WORD_BITS, fill
from streamfim.mining.block_counter import SET_STEPS, WORDS_PER_CALL, BitTable, count_in_table
from streamfim.runtime.context import Context

_WIDEST_TABLE = 32
_TABLE_BYTES = 512 * KIB
"""A table is narrowed to stay in the processor's cache."""
_PREFETCH_BASKETS = 8
_HALF_WORD = 32


class Groups(NamedTuple):
    """The itemsets in the order of their owners."""

    of_rank: U32
    """The group that each rank owns, or the number of groups."""
    starts: I64
    """Each group's first itemset."""
    columns: Sets
    """For each group, the ranks of its columns, from column 1 on. Column 0 takes the bits of all other items."""
    itemsets: Sets
    """As columns of their group's table."""


class Occurrences(NamedTuple):
    """For each group, the baskets that hold its owner, each from its start up to the owner."""

    items: U32
    spans: I64
    """Where a basket starts in `items`, in the high half of a word, and the length to read in the low half."""
    offsets: I64


class _Workspace(NamedTuple):
    """One thread's memory."""

    column_of: U32
    """For each rank, its column in the table that is being filled."""
    table: I64
    masks: I64
    widest: int
    no_shifts: I64


class GroupCounter:
    """The time for a basket follows the itemsets that its items own, and not all the itemsets."""

    def __init__(self, context: Context, itemsets: Sets, items: int) -> None:
        self._context = context
        owned = np.bincount(owners := owners_of(itemsets), minlength=items)
        self._order = grouped(owners, items)[0]
        self._groups = _groups(itemsets, self._order, owned)
        self._counts = context.ledger.zeros(COUNT_STORE, (context.threads, itemsets.size), np.int64)

        half = context.share(shares.BIT_BLOCKS / 2, 8 * MIB)
        self._most_items = max(1, half // 8)
        columns, longest = int(self._groups.columns.lengths.max(initial=0)) + 1, int(itemsets.lengths.max(initial=1))
        widest = max(1, min(_WIDEST_TABLE, min(half, _TABLE_BYTES) // (8 * (columns + longest))))
        self._spaces = [
            _Workspace(
                np.zeros(items, np.uint32),
                np.empty(columns * widest, np.int64),
                np.empty(longest * widest, np.int64),
                widest,
                np.empty(0, np.int64),
            )
            for _ in range(context.threads)
        ]
        per_thread = half + 8 * widest * (columns + longest)
        context.ledger.charge(COUNT_STORE, 3 * itemsets.items.nbytes + context.threads * per_thread, self)

    @property
    def counts(self) -> I64:
        counts = np.empty(len(self._order), np.int64)
        counts[self._order] = self._counts.sum(axis=0)
        return counts

    def add_baskets(self, baskets: Sets, thread: int) -> None:
        """Each basket's ranks must ascend."""
        sizes = np.diff(self._groups.starts)
        for start, stop in ranges_within(baskets.offsets, self._most_items):
            occurrences = _occurrences(baskets.slice(start, stop), self._groups)
            words = sizes * (np.diff(occurrences.offsets) // WORD_BITS + SET_STEPS)
            for first, last in ranges_within(offsets_of(words), WORDS_PER_CALL):
                self._context.check()
                _count_groups(self._groups, first, last, occurrences, self._spaces[thread], self._counts[thread])


def owners_of(itemsets: Sets) -> U32:
    return np.maximum.reduceat(itemsets.items, itemsets.offsets[:-1])


def _groups(itemsets: Sets, order: I64, owned: I64) -> Groups:
    """`owned` has the number of itemsets that each rank owns."""
    owners = np.flatnonzero(owned)
    of_rank = np.full(len(owned), len(owners), np.uint32)
    of_rank[owners] = np.arange(len(owners))
    columns = Sets(np.empty_like(itemsets.items), np.zeros(len(owners) + 1, np.int64))
    renumbered = Sets.from_lengths(np.empty_like(itemsets.items), itemsets.lengths[order])
    groups = Groups(of_rank, offsets_of(owned[owners]), columns, renumbered)
    _assign_columns(itemsets, order, groups, np.zeros(len(owned), np.uint32))
    return groups


def _occurrences(baskets: Sets, groups: Groups) -> Occurrences:
    """A counting sort. What owns no group goes last."""
    offsets = np.zeros(len(groups.starts) + 2, np.int64)
    occurrences = Occurrences(baskets.items, np.empty(len(baskets.items), np.int64), offsets)
    _deliver(baskets, groups.of_rank, occurrences)
    return occurrences._replace(offsets=offsets[:-2])


@kernel
def _assign_columns(itemsets: Sets, order: I64, groups: Groups, column_of: U32) -> None:
    columns = groups.columns
    for group in range(len(groups.starts) - 1):
        first = end = columns.offsets[group]
        for place in range(groups.starts[group], groups.starts[group + 1]):
            renumbered = members(groups.itemsets, place)
            for index, rank in enumerate(members(itemsets, order[place])):
                if not column_of[rank]:
                    columns.items[end] = rank
                    end += 1
                    column_of[rank] = end - first
                renumbered[index] = column_of[rank]
        columns.offsets[group + 1] = end
        for rank in members(columns, group):
            column_of[rank] = 0


@kernel
def _deliver(baskets: Sets, group_of: U32, occurrences: Occurrences) -> None:
    """The offsets are counted two places up, and filling the spans brings each down to its own place."""
    offsets = occurrences.offsets
    for rank in baskets.items:
        offsets[unsigned(group_of[rank] + 2)] += 1
    for group in range(1, len(offsets)):
        offsets[group] += offsets[group - 1]
    for row in range(len(baskets.offsets) - 1):
        span = baskets.offsets[row] << _HALF_WORD
        for rank in members(baskets, row):
            span += 1
            group = unsigned(group_of[rank] + 1)
            occurrences.spans[unsigned(offsets[group])] = span
            offsets[group] += 1


@kernel
def _count_groups(
    groups: Groups, first: int, last: int, occurrences: Occurrences, space: _Workspace, counts: I64
) -> None:
    for group in range(first, last):
        start, stop = occurrences.offsets[group], occurrences.offsets[group + 1]
        if start == stop:
            continue
        ranks, first_set = members(groups.columns, group), groups.starts[group]
        own_counts = part(counts, first_set, groups.starts[group + 1] - first_set)
        for column, rank in enumerate(ranks):
            space.column_of[rank] = column + 1
        while start < stop:
            rows = min(stop - start, space.widest * WORD_BITS)
            width = (rows + WORD_BITS - 1) // WORD_BITS
            table = BitTable(part(space.table, 0, (len(ranks) + 1) * width), width, space.no_shifts)
            _fill_table(table, occurrences, start, rows, space.column_of)
            count_in_table(table, groups.itemsets, first_set, space.masks, own_counts)
            start += rows
        for rank in ranks:
            space.column_of[rank] = 0


@helper
def _fill_table(table: BitTable, occurrences: Occurrences, start: int, rows: int, column_of: U32) -> None:
    fill(table.words, 0)
    spans = occurrences.spans
    for row in range(rows):
        ahead = spans[unsigned(min(start + row + _PREFETCH_BASKETS, len(spans) - 1))]
        prefetch(occurrences.items, shift_right(ahead, _HALF_WORD))
        span, word, bit = spans[unsigned(start + row)], row >> 6, 1 << (row & 63)
        for rank in part(occurrences.items, shift_right(span, _HALF_WORD), span & (1 << _HALF_WORD) - 1):
            table.words[unsigned(column_of[rank] * table.width + word)] |= bit
