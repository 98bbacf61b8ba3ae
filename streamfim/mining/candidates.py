"""Apriori's merge and prune, on levels that need not fit in memory.

A level is a list of tuples of ranks. Each tuple descends, and the tuples are in lexicographic order.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from streamfim.arrays.batching import rebatched
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U32, U32Matrix, signed

Counted = tuple[U32Matrix, I64]
Level = Iterable[Counted]
"""It can be iterated again and again."""


def in_batches(level: Level, rows: int) -> Iterator[Counted]:
    """Of exactly `rows` tuples, but for the last."""
    pieces = ((piece, np.arange(len(piece[0]) + 1)) for piece in level)
    return rebatched(pieces, rows, lambda piece, start, stop: (piece[0][start:stop], piece[1][start:stop]), _joined)


def merged(level: Level, rows: int) -> Iterator[U32Matrix]:
    """Each two tuples that differ only in their last item make a candidate."""
    carried: list[U32Matrix] = []
    for piece, _ in in_batches(level, rows):
        tuples = np.concatenate([*carried, piece])
        row = len(tuples) - len(piece)
        while row < len(tuples):
            candidates = np.empty((max(rows, len(tuples)), tuples.shape[1] + 1), np.uint32)
            count, row = _merge(tuples, row, candidates)
            yield candidates[:count]
        carried = [tuples[(tuples[:, :-1] == tuples[-1, :-1]).all(axis=1)]]


def pruned(candidates: U32Matrix, level: Level) -> U32Matrix:
    """Those whose subsets are all in the level. The two that made a candidate are known to be."""
    unknown = candidates.shape[1] - 2
    found = np.zeros(len(candidates), np.int64)
    for tuples, _ in level:
        for omitted in range(unknown):
            found += places_in(tuples, candidates, omitted) >= 0
    return candidates[found == unknown]


def best_supersets(tuples: U32Matrix, above: Level) -> I64:
    """For each tuple, the greatest count of its supersets in the next level."""
    best = np.zeros(len(tuples) + 1, np.int64)
    for supersets, counts in above:
        for omitted in range(supersets.shape[1]):
            np.maximum.at(best, places_in(tuples, supersets, omitted), counts)
    return best[:-1]


def places_in(tuples: U32Matrix, wanted: U32Matrix, omitted: int | None = None) -> I64:
    """The row in `tuples` of each wanted tuple without its `omitted` position, or -1."""
    places = np.full(len(wanted), -1)
    if len(tuples):
        _find(tuples, wanted, wanted.shape[1] if omitted is None else omitted, places)
    return places


def _joined(pieces: list[Counted]) -> Counted:
    return np.concatenate([tuples for tuples, _ in pieces]), np.concatenate([counts for _, counts in pieces])


@helper
def _compare(known: U32, wanted: U32, omitted: int, length: int) -> int:
    for position in range(length):
        difference = signed(known[position]) - signed(wanted[position + (position >= omitted)])
        if difference:
            return difference
    return 0


@kernel
def _merge(tuples: U32Matrix, row: int, candidates: U32Matrix) -> tuple[int, int]:
    """Returns the number of candidates, and the row to go on from."""
    count, length = 0, tuples.shape[1]
    while row < len(tuples):
        first = row
        while first and _compare(tuples[first - 1], tuples[row], length, length - 1) == 0:
            first -= 1
        if count + row - first > len(candidates):
            break
        for earlier in range(first, row):
            for position in range(length):
                candidates[count, position] = tuples[row, position]
            candidates[count, length] = tuples[earlier, length - 1]
            count += 1
        row += 1
    return count, row


@kernel
def _find(tuples: U32Matrix, wanted: U32Matrix, omitted: int, places: I64) -> None:
    length = tuples.shape[1]
    for index in range(len(wanted)):
        low, high = 0, len(tuples) - 1
        if _compare(tuples[low], wanted[index], omitted, length) > 0:
            continue
        if _compare(tuples[high], wanted[index], omitted, length) < 0:
            continue
        while low < high:
            middle = (low + high) >> 1
            if _compare(tuples[middle], wanted[index], omitted, length) < 0:
                low = middle + 1
            else:
                high = middle
        if _compare(tuples[low], wanted[index], omitted, length) == 0:
            places[index] = low
