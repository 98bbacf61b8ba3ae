"""New names for some items, from an item map or from SPMF's `@ITEM` lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.spans import Spans, check_lengths
from streamfim.errors import InputError
from streamfim.jit.types import NONE, U32, Bools
from streamfim.memory.ledger import ITEM_TABLE, Ledger


class Usage(NamedTuple):
    """Which of a map's names one machine has met."""

    old: Bools
    new: Bools
    kept: Bools
    """The new names that an item which is not in the map has too."""


class MapEffect(NamedTuple):
    """What an item map did, in distinct items of the input."""

    renamed: int
    """Those that the map lists."""
    merged: int
    """How many fewer there are, because some now share a name."""
    left: int
    """Those that the map does not list."""

    @classmethod
    def of(cls, usages: Sequence[Usage], distinct_after: int) -> "MapEffect":
        old, new, kept = (np.logical_or.reduce(flags) for flags in zip(*usages, strict=True))
        renamed, fresh_names = int(old.sum()), int((new & ~kept).sum())
        return cls(renamed, renamed - fresh_names, distinct_after - fresh_names)


class Renaming:
    """New names for some names. The others keep theirs."""

    def __init__(self, ledger: Ledger, origin: str) -> None:
        self._ledger = ledger
        self._origin = origin
        self._old, self._new = NameTable(ledger), NameTable(ledger)
        self._targets = np.empty(0, np.uint32)
        self.usage = Usage(*np.empty((3, 0), np.bool_))
        """Since the last `extend`."""
        self.longest = 0
        """The bytes of the longest new name."""

    def __len__(self) -> int:
        return len(self._old)

    def extend(self, old: Spans, new: Spans) -> None:
        check_lengths(new)
        known = len(self._old)
        sources, targets = self._old.add(old), self._new.add(new)
        if len(self._targets) < self._old.capacity:
            grown = self._ledger.zeros(ITEM_TABLE, self._old.capacity, np.uint32)
            grown[:known] = self._targets[:known]
            self._targets = grown
            self.usage = Usage(*self._ledger.zeros(ITEM_TABLE, (3, self._old.capacity), np.bool_))
        self._targets[sources[sources >= known]] = targets[sources >= known]
        for index in np.flatnonzero(self._targets[sources] != targets)[:1].tolist():
            other = self._new.spans.text(self._targets[sources[index]])
            raise InputError(f"{self._origin} gives {old.text(index)!r} two names: {new.text(index)!r} and {other!r}.")
        self.longest = max(self.longest, int(new.lengths.max(initial=0)))

    def apply(self, names: Spans) -> Spans:
        """Each new name is copied once, however often it is given."""
        numbers = self._old.find(names)
        listed = np.flatnonzero(numbers != NONE)
        self._note(numbers[listed], names.take(np.flatnonzero(numbers == NONE)))
        is_wanted = np.zeros(len(self._new), np.bool_)
        is_wanted[targets := self._targets[numbers[listed]]] = True
        wanted = np.flatnonzero(is_wanted).astype(np.uint32)
        return names.replaced(listed, Spans.packed(*self._new.spans.gather(wanted)).take(wanted.searchsorted(targets)))

    def _note(self, listed: U32, others: Spans) -> None:
        kept = self._new.find(others)
        self.usage.old[listed] = self.usage.new[self._targets[listed]] = self.usage.kept[kept[kept != NONE]] = True
