"""The triangular array: a counter for every possible pair, a band of rows at a time if they do not all fit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamfim.stores import (
    COUNT_STORE,
    I64,
    LANES,
    MIB,
    U8,
    U16,
    U32,
    Block,
    Cost,
    CountStore,
    Pairs,
    PairTally,
    Sets,
    Workload,
    copy_lanes,
    format_bytes,
    helper,
    kernel,
    members,
    part,
    prefetch,
    signed,
    unsigned,
)

_COUNTER_BITS = 16
_CELLS_AT_ONCE = 1 << 17
"""Their 64-bit totals make a block of 1 MiB."""
_TILE = 4096
"""Cells that are listed before they are counted: few enough for the list to stay in the first-level cache."""
_PREFETCH_PAIRS = 32
"""How far ahead to ask for a cell, so that it has come from main memory when its turn comes."""
_PAIRS_PER_CALL = 20_000_000
"""Under a tenth of a second, which Ctrl-C has to wait for."""
_MOST_CELLS = 1 << 31
"""In one band, since cells are listed as 32-bit numbers."""
_MOST_CARRY_PIECES = 1000
"""Then they are added up, so that their list stays small."""

_CACHE_BYTES = 16 * MIB
"""A usual size for a processor's last cache."""
_SECONDS_IN_CACHE, _SECONDS_IN_MEMORY = 1.8e-9, 3.5e-9
"""About what it takes to count one occurrence, in an array that fits that cache and in one that does not."""
_SECONDS_FOR_BANDS = 2e-9
"""What an occurrence costs on top when there are several bands."""
_SECONDS_PER_BYTE = 0.4e-9
"""To clear the array and scan it."""
_SWEEP_FACTOR = 1.5
"""A band's sweep looks at every item, and so costs more than one that only reads."""


class TriangularStore(CountStore):
    """Counts every possible pair in an array, with one sweep for each band of rows that fits in memory."""

    @classmethod
    def cost(cls, workload: Workload) -> Cost:
        size = 2 * workload.threads * workload.possible_pairs
        bands = max(1, math.ceil(size / max(1, workload.memory - 2 * workload.threads * workload.items)))
        bands = min(max(bands, 1 + workload.possible_pairs // _MOST_CELLS), max(1, workload.items - 1))
        per_pair = (_SECONDS_IN_CACHE if size <= _CACHE_BYTES else _SECONDS_IN_MEMORY) + _SECONDS_FOR_BANDS * (
            bands > 1
        )
        seconds = bands * _SWEEP_FACTOR * workload.sweep_seconds + workload.pairs * per_pair + size * _SECONDS_PER_BYTE
        third = "over" if 3 * workload.pairs > workload.possible_pairs else "under"
        reason = (
            f"{workload.possible_pairs:,} possible pairs take {format_bytes(size)}"
            f"{f' in {bands:,} bands' if bands > 1 else ''}, and the occurrences are {third} a third of them"
        )
        return Cost(seconds, size // bands, reason, counting_sweeps=bands)

    def counter(self, sweep: int, bitsets: Sequence[U8]) -> PairTally:
        bands, items = self.cost(self.workload).counting_sweeps, self.workload.items
        start, stop = (math.ceil(items * math.sqrt(edge / bands)) for edge in (sweep, sweep + 1))
        return _Band(self, range(start, stop))


class _Band(PairTally):
    """The counts of some rows. Each thread has its own 16-bit counters, whose rare carries are kept aside."""

    def __init__(self, store: CountStore, rows: range) -> None:
        self._rows = rows
        self._site = store.site
        self._min_count = store.workload.min_count
        self._first_cell = _row_start(rows.start)
        self.candidates = _row_start(rows.stop) - self._first_cell
        self._cells = store.site.ledger.zeros(COUNT_STORE, (store.site.threads, self.candidates), np.uint16)
        self._carries = [_Carries() for _ in self._cells]

    def add(self, baskets: Sets, thread: int) -> None:
        listed = np.zeros(_TILE + int(baskets.lengths.max()) + LANES + _PREFETCH_PAIRS, np.uint32)
        done, wrapped = 0, np.empty(2 * len(listed), np.int64)
        rows = np.array([self._rows.start, self._rows.stop])
        while done < len(baskets.items):
            self._site.check()
            done, carries = _count(baskets, done, rows, self._cells[thread], listed, wrapped)
            if carries:
                self._carries[thread].add(wrapped[:carries], np.ones(carries, np.int64))

    def export(self) -> Iterator[Block]:
        for start in range(0, self._cells.shape[1], _CELLS_AT_ONCE):
            yield [np.array([start]), self._totals(start)]

    def merge(self, block: Block) -> None:
        start, counts = int(block[0][0]), block[1]
        cells = self._cells[0, start : start + len(counts)]
        totals = counts + cells
        cells[:] = totals
        wrapped = np.flatnonzero(totals >> _COUNTER_BITS)
        self._carries[0].add(start + wrapped, totals[wrapped] >> _COUNTER_BITS)

    def frequent(self) -> Iterator[Pairs]:
        row_starts = _row_start(np.arange(self._rows.start, self._rows.stop)) - self._first_cell
        for start in range(0, self._cells.shape[1], _CELLS_AT_ONCE):
            totals = self._totals(start)
            cells = np.flatnonzero(totals >= self._min_count)
            rows = row_starts.searchsorted(start + cells, "right") - 1
            commoner = start + cells - row_starts[rows]
            yield Pairs((self._rows.start + rows).astype(np.uint32), commoner.astype(np.uint32), totals[cells])

    def _totals(self, start: int) -> I64:
        totals = self._cells[:, start : start + _CELLS_AT_ONCE].sum(axis=0, dtype=np.int64)
        for carries in self._carries:
            cells, amounts = carries.between(start, start + len(totals))
            totals[cells - start] += amounts << _COUNTER_BITS
        return totals


class _Carries:
    """For the few cells whose counters wrapped, how often they did."""

    def __init__(self) -> None:
        self._pieces = [(np.empty(0, np.int64), np.empty(0, np.int64))]

    def add(self, cells: I64, amounts: I64) -> None:
        self._pieces.append((cells.copy(), amounts))
        if len(self._pieces) > _MOST_CARRY_PIECES:
            self._add_up()

    def between(self, start: int, stop: int) -> tuple[I64, I64]:
        if len(self._pieces) > 1:
            self._add_up()
        cells, amounts = self._pieces[0]
        within = slice(*cells.searchsorted([start, stop]))
        return cells[within], amounts[within]

    def _add_up(self) -> None:
        cells, amounts = map(np.concatenate, zip(*self._pieces, strict=True))
        distinct, places = np.unique(cells, return_inverse=True)
        self._pieces = [(distinct, np.bincount(places, amounts, len(distinct)).astype(np.int64))]


def _row_start(row: Any) -> Any:
    return row * (row - 1) // 2


@helper
def _increment(listed: U32, size: int, cells: U16, wrapped: I64, carries: int) -> int:
    """Counts the first `size` cells in the list, which has room for `_PREFETCH_PAIRS` more."""
    listed, ahead = part(listed, 0, size), part(listed, _PREFETCH_PAIRS, size)
    for index in range(len(listed)):
        prefetch(cells, ahead[index])
        cell = listed[index]
        cells[cell] += 1
        if cells[cell] == 0:
            wrapped[carries] = cell
            carries += 1
    return carries


@kernel
def _count(baskets: Sets, first: int, rows: I64, cells: U16, listed: U32, wrapped: I64) -> tuple[int, int]:
    """Counts the pairs of rows `rows[0]` to `rows[1]`, going on from item `first` of the chunk.

    Cells are listed a tile at a time, so that they can be prefetched. Returns the item to go on from, and
    how many counters wrapped; their cells are in `wrapped`.
    """
    low, high = rows[0], rows[1]
    first_cell, carries, size, work = low * (low - 1) >> 1, 0, 0, 0
    for basket in range(len(baskets.offsets) - 1):
        items, start = members(baskets, basket), baskets.offsets[basket]
        for position in range(max(1, first - start), len(items)):
            if size >= _TILE:
                carries = _increment(listed, size, cells, wrapped, carries)
                size, work = 0, work + size
                if work > _PAIRS_PER_CALL or carries + len(listed) > len(wrapped):
                    return start + position, carries
            rarer = signed(items[unsigned(position)])
            row_start, length = (rarer * (rarer - 1) >> 1) - first_cell, position if low <= rarer < high else 0
            copy_lanes(items, 0, listed, size, row_start)
            for lane in range(LANES, length, LANES):
                copy_lanes(items, lane, listed, size + lane, row_start)
            size += length
    return len(baskets.items), _increment(listed, size, cells, wrapped, carries)
