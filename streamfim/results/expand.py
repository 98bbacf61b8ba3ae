"""Families of itemsets, written out one by one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.arrays.sorting import sort_labels
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U32, unsigned
from streamfim.mining.database import Goal
from streamfim.mining.reporter import Families
from streamfim.results.rows import Parts, Rows, piece_labels
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Spool

_FAMILY, _START, _DEPTH = range(3)


class _Cursor(NamedTuple):
    place: I64
    """The family, where its labels start, and how many optional items are chosen (-1 before it is begun)."""
    chosen: I64
    """The positions of those items."""
    members: U32
    """The current itemset, in order."""


def expanded(site: Site, spool: Spool, goal: Goal) -> Parts:
    most = piece_labels(site)

    def expand(entries: I64) -> Iterator[Rows]:
        families = Families(*map(np.concatenate, zip(*map(spool.read, entries), strict=True)))
        longest = int((families.fixed + families.optional).max()) + 2
        cursor = _Cursor(np.array([0, 0, -1]), np.empty(longest, np.int64), np.empty(longest, np.uint32))
        while cursor.place[_FAMILY] < len(families.counts):
            sets = Sets(np.empty(most + longest, np.uint32), np.empty(most // 4 + 2, np.int64))
            counts = np.empty(most // 4 + 1, np.int64)
            size = _expand(families, goal, cursor, sets, counts)
            yield Rows(Sets(sets.items[: sets.offsets[size]], sets.offsets[: size + 1]), counts[:size, None])

    def parts() -> Iterator[Iterator[Rows]]:
        directory = spool.directory
        return (expand(directory[start:stop]) for start, stop in ranges_within(offsets_of(directory[:, 4]), most // 4))

    return parts


@helper
def _insert(members: U32, length: int, label: int) -> None:
    members[unsigned(length)] = NONE
    for index in range(length + 1):
        members[index], label = min(members[index], label), max(members[index], label)


@helper
def _remove(members: U32, length: int, label: int) -> None:
    for index in range(length - 1):
        members[index] = members[index + 1] if members[index] >= label else members[index]


@kernel
def _expand(families: Families, goal: Goal, cursor: _Cursor, sets: Sets, counts: I64) -> int:
    """Goes through each family's subsets depth first, until the output is full. Returns its size."""
    family, start, depth = cursor.place[_FAMILY], cursor.place[_START], cursor.place[_DEPTH]
    members, chosen = cursor.members, cursor.chosen
    size = end = sets.offsets[0] = 0
    while family < len(families.counts) and size < len(counts) and end + len(members) <= len(sets.items):
        fixed = part(families.labels, start, families.fixed[unsigned(family)])
        optional = part(families.labels, start + len(fixed), families.optional[unsigned(family)])
        if depth < 0:
            sort_labels(fixed)
            sort_labels(optional)
            for index in range(len(fixed)):
                members[index] = fixed[index]
            depth, chosen[0] = 0, -1
        length, count = len(fixed) + depth, families.counts[unsigned(family)]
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
            family, start = family + 1, start + len(fixed) + len(optional)
        else:
            _insert(members, len(fixed) + depth, optional[unsigned(following)])
            depth += 1
            chosen[unsigned(depth)] = following
    cursor.place[_FAMILY], cursor.place[_START], cursor.place[_DEPTH] = family, start, depth
    return size
