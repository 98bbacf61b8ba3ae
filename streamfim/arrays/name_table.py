"""A hash table that numbers names in the order in which it meets them."""

from typing import NamedTuple

import numpy as np

from streamfim.arrays.spans import Spans, copy_name, name_key, same_bytes
from streamfim.jit.intrinsics import MIXER, folded_product, lowest_bit, part, prefetch, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U8, U32, WORD_PADDING, signed, unsigned
from streamfim.memory.ledger import ITEM_TABLE, Ledger

_BATCH = 64


class _Table(NamedTuple):
    """Open addressing, with the names' text side by side in the order of their numbers."""

    slots: I64
    """Pairs of a name's key and its `length << 32 | number + 1`. At most half are in use.
    The low half of a long name's key is replaced by its place in `text`."""
    text: U8
    offsets: U32
    keys: I64
    """Room for one batch's keys, the number of names, and room for the batch's misses."""


class NameTable:
    """Grows as names are added, from memory that the ledger grants."""

    def __init__(self, ledger: Ledger, expected: int = 0, component: str = ITEM_TABLE) -> None:
        self._ledger = ledger
        self._component = component
        self._table = self._allocate(1 << max(expected - 1, 63).bit_length(), 8 * expected + 1024)

    def __len__(self) -> int:
        return int(self._table.keys[_BATCH])

    @property
    def capacity(self) -> int:
        return len(self._table.offsets) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._table)

    @property
    def spans(self) -> Spans:
        return Spans.packed(self._table.text, self._table.offsets[: len(self) + 1])

    def add(self, names: Spans) -> U32:
        numbers = self.try_add(names, most_bytes=1 << 62)
        assert numbers is not None
        return numbers

    def try_add(self, names: Spans, most_bytes: int) -> U32 | None:
        """Each name's number, or None if the table would have to grow past `most_bytes`."""
        numbers = np.empty(names.size, np.uint32)
        done = 0
        while (done := _look_up(self._table, names, done, True, numbers)) < names.size:
            if 2 * self.nbytes > most_bytes:
                return None
            self._grow(int(names.ends[done] - names.starts[done]))
        return numbers

    def find(self, names: Spans) -> U32:
        """Each name's number, or NONE. Several threads may do this at once."""
        numbers = np.empty(names.size, np.uint32)
        _look_up(self._table._replace(keys=self._table.keys.copy()), names, 0, False, numbers)
        return numbers

    def clear(self) -> None:
        self._table.slots[:] = 0
        self._table.keys[_BATCH] = 0

    def _grow(self, next_length: int) -> None:
        known, text_bytes = self.spans, int(self._table.offsets[len(self)])
        capacity = self.capacity
        if len(self) == capacity:
            capacity *= 8 if capacity < 8192 else 2
        self._table = self._table._replace(slots=np.empty(0, np.int64))
        self._table = self._allocate(capacity, 2 * (text_bytes + next_length) + 2 * capacity)
        _look_up(self._table, known, 0, True, np.empty(known.size, np.uint32))

    def _allocate(self, names: int, text_bytes: int) -> _Table:
        return _Table(
            self._ledger.zeros(self._component, 4 * names, np.int64),
            self._ledger.zeros(self._component, min(text_bytes + WORD_PADDING, NONE), np.uint8),
            self._ledger.zeros(self._component, names + 1, np.uint32),
            np.zeros(2 * _BATCH + 2, np.int64),
        )


@helper
def _home(key: int, shift: int) -> int:
    return shift_right(folded_product(key, MIXER) * MIXER, shift) & -2


@helper
def _probe(table: _Table, slot: int, key: int, data: U8, start: int, end: int) -> int:
    """The slot that holds the name, or the empty one where it belongs."""
    while True:
        held_key, held = part(table.slots, slot, 2)[0], part(table.slots, slot, 2)[1]
        if held == 0:
            return slot
        is_alike = (held >> 32 == end - start) & ((held_key ^ key) >> (32 if end - start > 8 else 0) == 0)
        if is_alike and (end - start <= 8 or same_bytes(data, start, end, table.text, held_key & NONE)):
            return slot
        slot = (slot + 2) & (len(table.slots) - 1)


@kernel
def _look_up(table: _Table, names: Spans, first: int, add: bool, numbers: U32) -> int:
    """Fills `numbers` from `first` on. Returns how far it got, which is short of the end if the table is full.

    A batch takes three loops: hash and prefetch; take short names that are in their first slot; probe for the rest.
    """
    shift, slots = 64 - lowest_bit(len(table.slots)), table.slots
    keys, others = part(table.keys, 0, _BATCH), part(table.keys, _BATCH + 1, _BATCH + 1)
    for batch in range(first, len(numbers), _BATCH):
        found = part(numbers, batch, min(_BATCH, len(numbers) - batch))
        starts, ends = part(names.starts, batch, len(found)), part(names.ends, batch, len(found))
        for index in range(len(found)):
            keys[index] = key = name_key(names.data, signed(starts[index]), signed(ends[index]))
            found[index] = home = _home(key, shift)
            prefetch(slots, home)
        remaining = 0
        for index in range(len(found)):
            entry, length = part(slots, found[index], 2), signed(ends[index]) - signed(starts[index])
            is_hit = (entry[0] == keys[index]) & (entry[1] >> 32 == length) & (length <= 8) & (entry[1] != 0)
            found[index] = entry[1] - 1 if is_hit else signed(found[index])
            place = entry[0] & NONE if length > 8 else 0
            prefetch(table.text, place)
            prefetch(table.text, place + 63)
            others[unsigned(remaining)] = index
            remaining += not is_hit
        for other in part(others, 0, remaining):
            index = unsigned(other)
            start, end, key = signed(starts[index]), signed(ends[index]), keys[index]
            entry = part(slots, _probe(table, signed(found[index]), key, names.data, start, end), 2)
            if entry[1] == 0 and add:
                number = table.keys[_BATCH]
                position = signed(table.offsets[number])
                if number + 1 == len(table.offsets) or position + end - start + WORD_PADDING > len(table.text):
                    return batch + other
                table.offsets[number + 1] = copy_name(names, batch + other, table.text, position)
                table.keys[_BATCH] = number + 1
                entry[0] = key if end - start <= 8 else key & ~NONE | position
                entry[1] = (end - start) << 32 | number + 1
            found[index] = entry[1] - 1
    return len(numbers)
