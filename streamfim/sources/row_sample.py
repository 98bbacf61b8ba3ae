"""A sample of the rows, and one of their first cells, with how often each occurs in the whole input.

A value's hash picks a slot, and each slot keeps the value with the least hash. So a sample depends on the rows
alone, and not on their order or on how threads and machines divided them. A value that is kept was never
displaced, so its count is exact.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfim.arrays.spans import Tokens, bounds, name_key
from streamfim.jit.intrinsics import MIXER, folded_product, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64Matrix, unsigned

_SLOT_BITS = 8
SLOTS = 1 << _SLOT_BITS
"""Enough to tell a share to a few percent."""
MOST_CELLS, _MOST_CHARACTERS = 64, 100
"""What is kept of a row and of a cell, which holds a sample to a few MiB."""
_HASH, _COUNT, _ROW = range(3)
_HASHES = 1 << 64 - _SLOT_BITS


class Sampled(NamedTuple):
    """A row, or a first cell alone, and the number of rows that equal it."""

    hash: int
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


class RowSampler:
    """Takes chunks in which each row's cells lie side by side. One thread at a time may use it."""

    def __init__(self) -> None:
        self._slots = np.zeros((2 * SLOTS, 3), np.int64)
        self._slots[:, _HASH] = _HASHES
        self._cells: dict[int, list[str]] = {}

    def add(self, rows: Tokens, are_integers: bool) -> None:
        self._slots[:, _ROW] = -1
        _sample(rows, self._slots)
        for slot in np.flatnonzero(self._slots[:, _ROW] >= 0).tolist():
            row = self._slots[slot, _ROW]
            self._cells[slot] = cells_of(rows, row, MOST_CELLS if slot < SLOTS else 1, are_integers)

    def sample(self) -> RowSample:
        hashes, counts, _ = self._slots.T.tolist()
        kept = {slot: Sampled(hashes[slot], counts[slot], cells) for slot, cells in sorted(self._cells.items())}
        return RowSample(*({at: one for at, one in kept.items() if at // SLOTS == half} for half in (0, 1)))


def cells_of(rows: Tokens, row: int, most: int, are_integers: bool) -> list[str]:
    """The start of a row, as text."""
    start, stop = rows.offsets[row : row + 2].tolist()
    names = rows.names.slice(start, min(stop, start + most))
    data, spans = names.data.data, zip(names.starts.tolist(), names.ends.tolist(), strict=True)
    if are_integers:
        return [str(int.from_bytes(data[at:end], "little", signed=True)) if at < end else "" for at, end in spans]
    return [str(data[at:end], "utf-8", "replace")[:_MOST_CHARACTERS].strip() for at, end in spans]


def shortened(rows: list[list[str]]) -> list[list[str]]:
    """Rows cut as those of a sample are."""
    return [[cell[:_MOST_CHARACTERS] for cell in row[:MOST_CELLS]] for row in rows]


def _joined(parts: list[dict[int, Sampled]]) -> dict[int, Sampled]:
    joined = {}
    for slot in sorted(set().union(*parts)):
        rivals = [part[slot] for part in parts if slot in part]
        least = min(rivals)
        joined[slot] = least._replace(times=sum(rival.times for rival in rivals if rival.hash == least.hash))
    return joined


@helper
def _offer(slots: I64Matrix, first_slot: int, key: int, row: int) -> None:
    mixed = folded_product(key ^ MIXER, MIXER)
    slot, rank = unsigned(first_slot + (mixed & (SLOTS - 1))), shift_right(mixed, _SLOT_BITS)
    slots[slot, _COUNT] += rank == slots[slot, _HASH]
    if rank < slots[slot, _HASH]:
        slots[slot, _HASH], slots[slot, _COUNT], slots[slot, _ROW] = rank, 1, row


@kernel
def _sample(rows: Tokens, slots: I64Matrix) -> None:
    for row in range(len(rows.offsets) - 1):
        first, last = rows.offsets[unsigned(row)], rows.offsets[unsigned(row + 1)] - 1
        if first <= last:
            start, first_end = bounds(rows.names, first)
            end = bounds(rows.names, last)[1]
            if start < end:
                _offer(slots, 0, name_key(rows.names.data, start, end), row)
                _offer(slots, SLOTS, name_key(rows.names.data, start, first_end), row)
