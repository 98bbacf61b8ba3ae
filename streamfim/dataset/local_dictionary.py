"""One thread's numbering and counting of items during the read.

Threads share nothing here. A dictionary that outgrows its memory is written out and begun anew under another
number, and each block of baskets says which dictionary its items' numbers belong to.
"""

from collections.abc import Iterator

import mmh3
import numpy as np
import pyarrow as pa

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.sets import Sets, ranges_within
from streamfim.arrays.spans import Spans, Tokens, check_lengths
from streamfim.dataset.cleaning import Cleaner
from streamfim.dataset.renaming import Renaming
from streamfim.jit.intrinsics import part, prefetch
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U32, I64Matrix, signed, unsigned
from streamfim.memory.ledger import ITEM_TABLE
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool

_NO_ITEM = 0
_ENDS_ROW = 1 << 31
_COUNT, _LAST_BASKET = range(2)
_BYTES_AT_ONCE = 1 << 20
_BYTES_PER_NAME = 32
_PREFETCH_ITEMS = 48


class LocalDictionary:
    """Gives each name a number, cleans it once, and counts the baskets that hold it."""

    def __init__(
        self,
        context: Context,
        cleaner: Cleaner,
        item_map: Renaming | None,
        dictionaries: Spool,
        numbers: Iterator[int],
        most_bytes: int,
    ) -> None:
        self._ledger = context.ledger
        self._most_bytes = most_bytes
        self._cleaner = cleaner
        self._item_map = item_map
        self._dictionaries = dictionaries
        self._dictionary_numbers = numbers
        self._names = NameTable(context.ledger)
        self._counts = np.zeros((0, 2), np.int64)
        self._items = np.zeros(0, np.uint32)
        self._hashes = np.zeros(0, np.uint32)
        self._begin()

    def encode(
        self, tokens: Tokens, kind: pa.DataType, keep_empty: bool, may_split: bool = True
    ) -> tuple[Sets, int] | None:
        """The rows as sets of item numbers, counted; and how many of the tokens were missing.

        None if the caller `may_split` the rows, and they have more names than one dictionary should hold.
        """
        numbers = self._names.try_add(tokens.names, self._most_bytes)
        if numbers is None:
            self.close()
            self._begin()
            numbers = self._names.try_add(tokens.names, self._most_bytes if may_split and tokens.size > 1 else 1 << 62)
        if numbers is None:
            return None
        numbers = self._items_of(numbers, kind)
        offsets = np.zeros(tokens.size + 1, np.int64)
        missing = len(numbers) - np.count_nonzero(numbers)
        kept = _count_once(Sets(numbers, tokens.offsets), self._counts, self._baskets, keep_empty, offsets)
        self._baskets += tokens.size
        return Sets(numbers[: offsets[kept]], offsets[: kept + 1]), int(missing)

    def hashes(self) -> U32:
        """Each item's MurmurHash3, which unlike its number is the same on every thread and machine."""
        fresh = name_hashes(self._names.spans.slice(len(self._hashes), len(self._names)))
        self._hashes = np.concatenate([self._hashes, fresh]) if len(fresh) else self._hashes
        return self._hashes

    def close(self) -> None:
        """Write the local dictionary out: its names in the order of their numbers, and their counts."""
        names = self._names.spans.slice(0, len(self._counts))
        offsets = np.append(names.starts, names.ends[-1:]).astype(np.int64)
        for start, stop in ranges_within(offsets + _BYTES_PER_NAME * np.arange(len(offsets)), _BYTES_AT_ONCE):
            text = names.data[offsets[start] : offsets[stop]]
            lengths, counts = np.diff(offsets[start : stop + 1]), self._counts[start:stop, _COUNT].copy()
            self._dictionaries.put((self.number, start), counts, text, lengths)

    def _begin(self) -> None:
        self.number = next(self._dictionary_numbers)
        self._names.clear()
        self._names.add(Spans.of_texts([""]))
        self._counts[:] = 0
        self._hashes = self._hashes[:0]
        self._cleaned, self._baskets, self._has_aliases = 1, 1, False

    def _items_of(self, numbers: U32, kind: pa.DataType) -> U32:
        """Each name is cleaned when it is first read. One that only cleaning has made waits until then."""
        self._make_room()
        if self._cleaned < len(self._names):
            self._clean(np.arange(self._cleaned, len(self._names), dtype=np.uint32), kind)
        if self._has_aliases and (items := self._items.take(numbers)).max(initial=0) == NONE:
            self._clean(np.unique(numbers[items == NONE]), kind)
            items = self._items.take(numbers)
        self._cleaned = len(self._names)
        return items if self._has_aliases else numbers

    def _clean(self, numbers: U32, kind: pa.DataType) -> None:
        growth = _BYTES_PER_NAME + (self._item_map.longest if self._item_map else 0)
        for start, stop in self._names.spans.take(numbers).ranges(_BYTES_AT_ONCE, growth):
            own, known = numbers[start:stop], len(self._names)
            names = self._names.spans.take(own)
            check_lengths(names)
            cleaned = self._cleaner.items(names, kind)
            if self._item_map:
                cleaned = self._item_map.apply(Spans.packed(*cleaned.gather()))
            self._has_aliases |= cleaned is not names
            items = own if cleaned is names else self._names.add(cleaned)
            self._make_room()
            self._items[own], self._items[known : len(self._names)] = items, NONE

    def _make_room(self) -> None:
        known, capacity = len(self._items), self._names.capacity
        if known < capacity:
            counts = self._ledger.zeros(ITEM_TABLE, (capacity, 2), np.int64)
            items = self._ledger.zeros(ITEM_TABLE, capacity, np.uint32)
            counts[:known], items[:known] = self._counts, self._items
            self._counts, self._items = counts, items


def name_hashes(names: Spans) -> U32:
    pieces = map(names.data.data.__getitem__, map(slice, names.starts.tolist(), names.ends.tolist()))
    return np.fromiter(map(mmh3.mmh3_32_uintdigest, pieces), np.uint32, names.size)


@kernel
def _count_once(rows: Sets, counts: I64Matrix, first_basket: int, keep_empty: bool, offsets: I64) -> int:
    """Drops repeats and missing items in place, and returns the number of baskets.

    `counts[item]` has its count and the last basket that held it. A loop for each row would be mispredicted, so a bit
    marks each row's last item, and one loop takes them all.
    """
    items, row_count = rows.items, len(rows.offsets) - 1
    for row in range(row_count):
        if rows.offsets[row + 1] > rows.offsets[row]:
            items[unsigned(rows.offsets[row + 1] - 1)] |= _ENDS_ROW
    size = filled = 0
    for position in range(rows.offsets[0], rows.offsets[row_count]):
        prefetch(counts, 2 * (items[unsigned(min(position + _PREFETCH_ITEMS, len(items) - 1))] & ~_ENDS_ROW))
        entry = signed(items[unsigned(position)])
        item = unsigned(entry & ~_ENDS_ROW)
        is_new = (counts[item, _LAST_BASKET] != first_basket + filled) & (item != _NO_ITEM)
        counts[item, _COUNT] += is_new
        counts[item, _LAST_BASKET] = first_basket + filled
        items[unsigned(size)] = item
        size += is_new
        offsets[unsigned(filled + 1)] = size
        filled += entry >= _ENDS_ROW
    return _with_empty_rows(rows.offsets, filled, offsets) if keep_empty else _without_empty_rows(filled, offsets)


@helper
def _with_empty_rows(row_offsets: I64, filled: int, offsets: I64) -> int:
    """`offsets` are those of the `filled` rows that had any cell."""
    for row in range(len(row_offsets) - 1, 0, -1):
        offsets[unsigned(row)] = offsets[unsigned(filled)]
        filled -= row_offsets[unsigned(row)] > row_offsets[unsigned(row - 1)]
    return len(row_offsets) - 1


@helper
def _without_empty_rows(filled: int, offsets: I64) -> int:
    baskets = kept = 0
    for end in part(offsets, 1, filled):
        offsets[unsigned(baskets + 1)] = end
        baskets, kept = baskets + (end > kept), end
    return baskets
