"""Itemsets with perfect extensions, written out one by one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.arrays.sorting import sort_ascending
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U32, unsigned
from streamfim.mining.database import Goal
from streamfim.mining.reporter import CompactItemsets
from streamfim.results.rows import Parts, ResultRows, piece_items
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Index, Spool, batches

_ROW, _START, _DEPTH = range(3)


class _Cursor(NamedTuple):
    """Where the kernel goes on."""

    place: I64
    """The row, where its ids start, and how many optional items are chosen (-1 before it is begun)."""
    chosen: I64
    """The positions of those items."""
    members: U32
    """The current itemset, in order."""


def expanded(context: Context, spool: Spool, goal: Goal) -> Parts:
    most = piece_items(context)

    def expand(entries: Index) -> Iterator[ResultRows]:
        compact = CompactItemsets(*map(np.concatenate, zip(*map(spool.read, entries), strict=True)))
        longest = int((compact.fixed + compact.optional).max()) + 2
        cursor = _Cursor(np.array([0, 0, -1]), np.empty(longest, np.int64), np.empty(longest, np.uint32))
        while cursor.place[_ROW] < len(compact.counts):
            sets = Sets(np.empty(most + longest, np.uint32), np.empty(most // 4 + 2, np.int64))
            counts = np.empty(most // 4 + 1, np.int64)
            size = _expand(compact, goal, cursor, sets, counts)
            yield ResultRows(Sets(sets.items[: sets.offsets[size]], sets.offsets[: size + 1]), counts[:size, None])

    return lambda: map(expand, batches(spool.index, most // 4))


@helper
def _insert(members: U32, length: int, item_id: int) -> None:
    members[unsigned(length)] = NONE
    for index in range(length + 1):
        members[index], item_id = min(members[index], item_id), max(members[index], item_id)


@helper
def _remove(members: U32, length: int, item_id: int) -> None:
    for index in range(length - 1):
        members[index] = members[index + 1] if members[index] >= item_id else members[index]


@kernel
def _expand(compact: CompactItemsets, goal: Goal, cursor: _Cursor, sets: Sets, counts: I64) -> int:
    """Goes through the subsets of each row's optional items, until the output is full. Returns its size."""
    row, start, depth = cursor.place[_ROW], cursor.place[_START], cursor.place[_DEPTH]
    members, chosen = cursor.members, cursor.chosen
    size = end = sets.offsets[0] = 0
    while row < len(compact.counts) and size < len(counts) and end + len(members) <= len(sets.items):
        fixed = part(compact.ids, start, compact.fixed[unsigned(row)])
        optional = part(compact.ids, start + len(fixed), compact.optional[unsigned(row)])
        if depth < 0:
            sort_ascending(fixed)
            sort_ascending(optional)
            for index in range(len(fixed)):
                members[index] = fixed[index]
            depth, chosen[0] = 0, -1
        length, count = len(fixed) + depth, compact.counts[unsigned(row)]
        if goal.min_length <= length <= goal.max_length and count >= goal.min_count:
            for index in range(length):
                sets.items[unsigned(end + index)] = members[index]
            end += length
            counts[unsigned(size)], sets.offsets[unsigned(size + 1)] = count, end
            size += 1
        following = (
            chosen[unsigned(depth)] + 1 if length < goal.max_length and count >= goal.min_count else len(optional)
        )
        # Back up while nothing is left to add, or too little to reach the least length.
        while depth >= 0 and len(optional) - following < max(1, goal.min_length - len(fixed) - depth):
            following = chosen[unsigned(depth)] + 1
            if depth:
                _remove(members, len(fixed) + depth, optional[unsigned(following - 1)])
            depth -= 1
        if depth < 0:
            row, start = row + 1, start + len(fixed) + len(optional)
        else:
            _insert(members, len(fixed) + depth, optional[unsigned(following)])
            depth += 1
            chosen[unsigned(depth)] = following
    cursor.place[_ROW], cursor.place[_START], cursor.place[_DEPTH] = row, start, depth
    return size
