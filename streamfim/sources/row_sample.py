"""A sample of the rows, and one of their first cells, with how often each occurs in the whole input.

A value's hash picks a slot, and each slot keeps the value with the least hash. So a sample depends on the rows
alone, and not on their order or on how threads and machines divided them. A value that is kept was never
displaced, so its count is exact.
"""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from streamfim.arrays.spans import Spans, Tokens, bounds, name_key, word_at
from streamfim.jit.intrinsics import MIXER, folded_product, shift_right
from streamfim.jit.kernel import helper, kernel, large_helper
from streamfim.jit.types import U8, I64Matrix, unsigned

_SLOT_BITS = 8
SLOTS = 1 << _SLOT_BITS
"""Enough to tell a share to a few percent."""
MOST_CELLS, _CELL_BYTES = 64, 100
"""What is kept of a row and of a cell, which holds a sample to a few MiB."""
_SLOT_BYTES = MOST_CELLS * _CELL_BYTES
SAMPLER_BYTES = 2 * SLOTS * (_SLOT_BYTES + 8 * MOST_CELLS)
_FIRST_LETTER = ord("a")
"""Worked out here, since `ord` in a kernel would load all of numba's support for text."""
_HASH, _TIE_BREAK, _TIMES, _WIDTH = range(4)
_HASHES = 1 << 64 - _SLOT_BITS


class Sampled(NamedTuple):
    """A row, or a first cell alone, and the number of rows that equal it."""

    hash: int
    tie_break: int
    times: int
    cells: list[str]


@dataclass
class RowSample:
    """The filled slots of both samples."""

    rows: dict[int, Sampled] = field(default_factory=dict)
    firsts: dict[int, Sampled] = field(default_factory=dict)

    @property
    def distinct_firsts(self) -> float:
        """An estimate, to about 6%: the more values a slot has seen, the smaller is their least hash."""
        least = sum(one.hash / _HASHES for one in self.firsts.values()) + SLOTS - len(self.firsts)
        return SLOTS * len(self.firsts) / least if least else 0

    @classmethod
    def joined(cls, parts: list["RowSample"]) -> "RowSample":
        return cls(_joined([part.rows for part in parts]), _joined([part.firsts for part in parts]))


class _Slots(NamedTuple):
    """The rows' slots, and then those of the first cells."""

    figures: I64Matrix
    lengths: I64Matrix
    """Of each slot's cells, which lie side by side in its part of `text`."""
    text: U8


class RowSampler:
    """Takes chunks in which each row's cells lie side by side. One thread at a time may use it."""

    def __init__(self, are_integers: bool) -> None:
        self._are_integers = are_integers
        figures, lengths = (np.zeros((2 * SLOTS, width), np.int64) for width in (4, MOST_CELLS))
        figures[:, _HASH] = _HASHES
        self._slots = _Slots(figures, lengths, np.empty(2 * SLOTS * _SLOT_BYTES, np.uint8))

    def add(self, rows: Tokens) -> None:
        _sample(rows, self._slots)

    def sample(self) -> RowSample:
        sample = RowSample()
        for slot, (rank, tie_break, times, width) in enumerate(self._slots.figures.tolist()):
            if times:
                edges = accumulate(self._slots.lengths[slot, :width].tolist(), initial=slot * _SLOT_BYTES)
                cells = [self._spelt(self._slots.text[start:end].tobytes()) for start, end in pairwise(edges)]
                (sample.rows if slot < SLOTS else sample.firsts)[slot] = Sampled(rank, tie_break, times, cells)
        return sample

    def _spelt(self, cell: bytes) -> str:
        if self._are_integers and cell:
            return str(int.from_bytes(cell, "little", signed=True))
        return cell.decode(errors="ignore").strip()


def shortened(rows: list[list[str]]) -> list[list[str]]:
    """Rows cut as those of a sample are."""
    return [
        [cell.encode(errors="replace")[:_CELL_BYTES].decode(errors="ignore") for cell in row[:MOST_CELLS]]
        for row in rows
    ]


def _joined(parts: list[dict[int, Sampled]]) -> dict[int, Sampled]:
    joined = {}
    for slot in sorted(set().union(*parts)):
        rivals = [part[slot] for part in parts if slot in part]
        least = min(rivals)
        joined[slot] = least._replace(times=sum(rival.times for rival in rivals if rival[:2] == least[:2]))
    return joined


@helper
def _rank(key: int) -> tuple[int, int]:
    """A slot, and the hash that competes for it."""
    mixed = folded_product(key ^ MIXER, MIXER)
    return mixed & (SLOTS - 1), shift_right(mixed, _SLOT_BITS)


@large_helper
def _offer(slots: _Slots, slot: int, rank: int, tie_break: int, names: Spans, first: int, stop: int) -> None:
    """For cells whose hash is no greater than the slot's."""
    figures = slots.figures
    if rank == figures[slot, _HASH] and tie_break >= figures[slot, _TIE_BREAK]:
        figures[slot, _TIMES] += tie_break == figures[slot, _TIE_BREAK]
        return
    width, position = min(stop - first, MOST_CELLS), slot * _SLOT_BYTES
    figures[slot, _HASH], figures[slot, _TIE_BREAK], figures[slot, _TIMES] = rank, tie_break, 1
    figures[slot, _WIDTH] = width
    for cell in range(width):
        start, end = bounds(names, first + cell)
        slots.lengths[slot, cell] = min(end - start, _CELL_BYTES)
        for byte in range(start, min(end, start + _CELL_BYTES)):
            slots.text[position] = names.data[byte]
            position += 1
        if end - start > _CELL_BYTES:
            # Long names may differ only at their ends, as URLs do, so letters from a hash end what is kept.
            key = name_key(names.data, start, end)
            for letter in range(8):
                slots.text[position - 1 - letter] = _FIRST_LETTER + (shift_right(key, 4 * letter) & 15)


@kernel
def _sample(rows: Tokens, slots: _Slots) -> None:
    data, figures = rows.names.data, slots.figures
    for row in range(len(rows.offsets) - 1):
        first, stop = rows.offsets[unsigned(row)], rows.offsets[unsigned(row + 1)]
        if first == stop:
            continue
        start, first_end = bounds(rows.names, first)
        end = bounds(rows.names, stop - 1)[1]
        if start >= end:
            continue
        key = name_key(data, start, first_end)
        slot, rank = _rank(key)
        if rank == figures[unsigned(SLOTS + slot), _HASH]:
            figures[unsigned(SLOTS + slot), _TIMES] += 1
        elif rank < figures[unsigned(SLOTS + slot), _HASH]:
            _offer(slots, SLOTS + slot, rank, 0, rows.names, first, first + 1)
        # A row is ranked by its first cell, its length and two words. Only the few that rank well are hashed whole.
        words = word_at(data, first_end, end) * MIXER + word_at(data, max(start, end - 8), end)
        slot, rank = _rank((key + end - start) * MIXER + words)
        if rank <= figures[unsigned(slot), _HASH]:
            _offer(slots, slot, rank, name_key(data, start, end), rows.names, first, stop)
