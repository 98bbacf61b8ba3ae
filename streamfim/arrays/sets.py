"""Sets of item numbers, packed side by side: baskets, candidates and results alike."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper
from streamfim.jit.types import I64, U32, Bools, unsigned

MOST_ITEMS = (1 << 24) - 1
"""How many items may be frequent. The search has 24 bits for an item's position."""


class Sets(NamedTuple):
    """Set i is `items[offsets[i] : offsets[i + 1]]`, and `offsets[0]` is 0."""

    items: U32
    offsets: I64

    @classmethod
    def from_lengths(cls, items: U32, lengths: NDArray[Any]) -> "Sets":
        return cls(items, offsets_of(lengths))

    @classmethod
    def from_matrix(cls, rows: U32) -> "Sets":
        return cls(rows.reshape(-1), np.arange(len(rows) + 1) * rows.shape[1])

    @classmethod
    def joined(cls, parts: Sequence["Sets"]) -> "Sets":
        if len(parts) == 1:
            return parts[0]
        items, lengths = zip(*((part.items, part.lengths) for part in parts), strict=True)
        return cls.from_lengths(np.concatenate(items), np.concatenate(lengths))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> I64:
        return np.diff(self.offsets)

    def slice(self, start: int, stop: int) -> "Sets":
        offsets = self.offsets[start : stop + 1]
        return Sets(self.items[offsets[0] : offsets[-1]], offsets - offsets[0])

    def select(self, wanted: Bools) -> "Sets":
        lengths = self.lengths
        return Sets.from_lengths(self.items[np.repeat(wanted, lengths)], lengths[wanted])

    def keeping(self, wanted: Bools) -> "Sets":
        """The same sets, without the elements whose flag is off."""
        return Sets(self.items[wanted], offsets_of(wanted)[self.offsets])

    def holding(self, flags: Bools) -> I64:
        """For each set, how many of its elements are flagged."""
        return np.diff(offsets_of(flags)[self.offsets])


@helper
def members(sets: Sets, row: int) -> U32:
    start = sets.offsets[unsigned(row)]
    return part(sets.items, start, sets.offsets[unsigned(row + 1)] - start)


def offsets_of(lengths: NDArray[Any]) -> I64:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def grouped(groups: NDArray[Any], count: int) -> tuple[I64, I64]:
    """The stable order that brings equal numbers below `count` together, and the offset of each number in it."""
    narrow = groups.astype(np.min_scalar_type(count))
    return narrow.argsort(kind="stable"), offsets_of(np.bincount(narrow, minlength=count))


def ranges_within(offsets: I64, most: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of sets that span at most `most` elements, or hold a single set."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + most, "right")) - 1)
        yield start, stop
        start = stop
