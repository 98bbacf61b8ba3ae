"""Results as numbers, before they get their names."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members, offsets_of, ranges_within
from streamfim.arrays.sorting import sort_labels
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, Bools, I64Matrix, unsigned
from streamfim.memory.budget import KIB
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Block, Key, Spool


class Rows(NamedTuple):
    sets: Sets
    """Each row's sets of labels, in ascending order: one for an itemset, two for a rule."""
    figures: I64Matrix
    """The count, and for a rule those of its antecedent and its consequent."""

    @classmethod
    def none(cls, figures: int) -> "Rows":
        return cls(Sets(np.empty(0, np.uint32), np.zeros(1, np.int64)), np.empty((0, figures), np.int64))

    @classmethod
    def of_block(cls, block: Block) -> "Rows":
        labels, lengths, figures = block
        return cls(Sets.from_lengths(labels, lengths), figures)

    @classmethod
    def joined(cls, pieces: Sequence["Rows"]) -> "Rows":
        if len(pieces) == 1:
            return pieces[0]
        return cls(Sets.joined([rows.sets for rows in pieces]), np.concatenate([rows.figures for rows in pieces]))

    @property
    def size(self) -> int:
        return len(self.figures)

    @property
    def sides(self) -> int:
        return self.sets.size // max(1, self.size)

    @property
    def lengths(self) -> I64:
        return np.diff(self.sets.offsets[:: max(1, self.sides)])

    def side(self, index: int) -> Sets:
        return self.sets if self.sides <= 1 else take_sets(self.sets, np.arange(index, self.sets.size, self.sides))

    def slice(self, start: int, stop: int) -> "Rows":
        return Rows(self.sets.slice(start * self.sides, stop * self.sides), self.figures[start:stop])

    def take(self, rows: I64) -> "Rows":
        sets = (rows[:, None] * self.sides + np.arange(self.sides)).ravel()
        return Rows(take_sets(self.sets, sets), self.figures[rows])

    def select(self, wanted: Bools) -> "Rows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def store(self, spool: Spool, key: Key = (0, 0)) -> None:
        if self.size:
            spool.put(key, self.sets.items, self.sets.lengths, self.figures)


Parts = Callable[[], Iterator[Iterator[Rows]]]
"""Rows in order, which can be gone through many times. Threads can take a part each."""


def piece_labels(site: Site) -> int:
    """How many labels a thread works on at a time. All its arrays take at most `BYTES_PER_LABEL` for each."""
    return max(8, site.share(0.25 / BYTES_PER_LABEL, 512 * KIB))


BYTES_PER_LABEL = 96


def stored_parts(site: Site, spool: Spool) -> Parts:
    def read(entries: I64) -> Iterator[Rows]:
        yield Rows.joined([Rows.of_block(spool.read(entry)) for entry in entries])

    def parts() -> Iterator[Iterator[Rows]]:
        directory = spool.directory
        return (
            read(directory[start:stop])
            for start, stop in ranges_within(offsets_of(directory[:, 4]), piece_labels(site))
        )

    return parts


def all_rows(parts: Parts) -> Iterator[Rows]:
    return (rows for part in parts() for rows in part if rows.size)


def for_each_piece(site: Site, parts: Parts, work: Callable[[Rows, Key], object]) -> None:
    def run(task: tuple[int, Iterator[Rows]], thread: int) -> None:
        for piece, rows in enumerate(task[1]):
            site.check()
            if rows.size:
                work(rows, (task[0], piece))

    site.each(enumerate(parts()), run)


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
        sort_labels(members(sets, row))
