"""Data split by destination, so that each part fits in memory or can travel to another machine."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U8, Bools
from streamfim.memory.budget import KIB
from streamfim.memory.ledger import BUFFERS
from streamfim.scratch.spill_buffer import Scratch, Tape

MOST_PARTITIONS = 1024
_LARGEST_TRAY = 128 * KIB


@dataclass
class Partition:
    tape: Tape
    cuts: list[int]
    """Some of the positions at which an append began, and at which reading can therefore begin."""
    piece_bytes: int

    def append(self, data: NDArray[Any]) -> None:
        start = self.tape.append(data)
        if start + data.nbytes - self.cuts[-1] > self.piece_bytes:
            self.cuts.append(start)

    def pieces(self) -> Iterator[U8]:
        """Whole appends, joined up to about `piece_bytes`."""
        for start, stop in pairwise(sorted({*self.cuts, self.tape.size})):
            yield self.tape.read(start, stop - start)

    def whole(self) -> U8:
        return self.tape.read(0, self.tape.size)


Partitions = list[Partition]


def new_partitions(scratch: Scratch, count: int, piece_bytes: int) -> Partitions:
    return [Partition(scratch.tape(), [0], piece_bytes) for _ in range(count)]


class Dealer:
    """Shares data out. Small shares gather in a tray for each partition, since every write has a fixed cost."""

    def __init__(self, partitions: Partitions, memory: int = 0) -> None:
        self.partitions = partitions
        self._tray = min(memory // len(partitions), _LARGEST_TRAY, partitions[0].piece_bytes)
        self._trays = partitions[0].tape.scratch.ledger.zeros(BUFFERS, len(partitions) * self._tray, np.uint8)
        self._filled = np.zeros(len(partitions), np.int64)
        self._lock = threading.Lock()

    def __enter__(self) -> "Dealer":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        """Empties the trays and hands them back, unless it failed: after Ctrl-C a thread may still be dealing."""
        if failure is None:
            self._empty(self._filled > 0)
            del self._trays

    def deal(self, data: U8, starts: I64, stops: I64) -> None:
        """Give `data[starts[i] : stops[i]]` to partition i."""
        is_large = stops - starts > self._tray // 2
        small = np.where(is_large, 0, stops - starts)
        with self._lock:
            for index in np.flatnonzero(is_large).tolist():
                self.partitions[index].append(data[starts[index] : stops[index]])
            self._empty(self._filled + small > self._tray)
            _fill_trays(data, starts, small, self._trays, self._filled)

    def _empty(self, is_chosen: Bools) -> None:
        for index in np.flatnonzero(is_chosen).tolist():
            self.partitions[index].append(self._trays[index * self._tray :][: self._filled[index]])
            self._filled[index] = 0


@kernel
def _fill_trays(data: U8, starts: I64, lengths: I64, trays: U8, filled: I64) -> None:
    for index in range(len(filled)):
        share = part(data, starts[index], lengths[index])
        room = part(trays, index * (len(trays) // len(filled)) + filled[index], len(share))
        for position in range(len(share)):
            room[position] = share[position]
        filled[index] += len(share)
