"""The triangular array: a counter for every possible pair, a band of rows at a time if they do not all fit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamfim.items.sets import members
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U8, U16
from streamfim.memory.budget import MIB, format_bytes
from streamfim.memory.ledger import COUNT_STORE
from streamfim.stores import Block, Cost, CountStore, Pairs, PairTally, Sets, Workload

_COUNTER_BITS = 16
_CELLS_AT_ONCE = 1 << 17
_CACHE_BYTES = 16 * MIB
_PAIRS_PER_CALL = 20_000_000


class TriangularStore(CountStore):
    @classmethod
    def cost(cls, workload: Workload) -> Cost:
        size = 2 * workload.threads * workload.possible_pairs
        bands = max(1, math.ceil(size / max(1, workload.memory - 2 * workload.threads * workload.items)))
        bands = min(bands, max(1, workload.items - 1))
        per_pair = (1.8e-9 if size <= _CACHE_BYTES else 3.5e-9) + 2e-9 * (bands > 1)
        seconds = bands * 1.5 * workload.sweep_seconds + workload.pairs * per_pair + size * 0.4e-9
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
    """Each thread has its own 16-bit counters. The rare carries out of them are kept aside."""

    def __init__(self, store: CountStore, rows: range) -> None:
        self._rows = rows
        self._site = store.site
        self._min_count = store.workload.min_count
        self._first_cell = _row_start(rows.start)
        self.candidates = _row_start(rows.stop) - self._first_cell
        self._cells = store.site.ledger.zeros(COUNT_STORE, (store.site.threads, self.candidates), np.uint16)
        self._carries = [_Carries() for _ in self._cells]

    def add(self, baskets: Sets, thread: int) -> None:
        done, wrapped = 0, np.empty(self._rows.stop + 1024, np.int64)
        while done < len(baskets.items):
            self._site.check()
            done, carries = _count(baskets, done, self._rows.start, self._rows.stop, self._cells[thread], wrapped)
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
    def __init__(self) -> None:
        self._pieces = [(np.empty(0, np.int64), np.empty(0, np.int64))]

    def add(self, cells: I64, amounts: I64) -> None:
        self._pieces.append((cells.copy(), amounts))
        if len(self._pieces) > 1000:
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


@kernel
def _count(baskets: Sets, first: int, low: int, high: int, cells: U16, wrapped: I64) -> tuple[int, int]:
    """Counts rows `low` to `high`, going on from item `first` of the chunk.

    Returns the item to go on from, and how many counters wrapped; their cells are in `wrapped`.
    """
    first_cell, carries, work = low * (low - 1) >> 1, 0, 0
    for basket in range(len(baskets.offsets) - 1):
        items, start = members(baskets, basket), baskets.offsets[basket]
        for position in range(max(1, first - start), len(items)):
            rarer = np.int64(items[np.uint64(position)])
            if not low <= rarer < high:
                continue
            if work > _PAIRS_PER_CALL or carries + position > len(wrapped):
                return start + position, carries
            work += position
            row_start = (rarer * (rarer - 1) >> 1) - first_cell
            row = part(cells, row_start, rarer)
            for commoner in part(items, 0, position):
                row[commoner] += 1
                if row[commoner] == 0:
                    wrapped[carries] = row_start + commoner
                    carries += 1
    return len(baskets.items), carries
