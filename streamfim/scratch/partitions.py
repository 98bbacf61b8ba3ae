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
from streamfim.scratch.spill_buffer import Scratch, SpillBuffer

MOST_PARTITIONS = 1024
_LARGEST_BUFFER = 128 * KIB


@dataclass
class Partition:
    """Bytes that can be read whole, or in pieces that part no append."""

    spill_buffer: SpillBuffer
    cuts: list[int]
    """Some of the positions at which an append began, and at which reading can therefore begin."""
    piece_bytes: int

    @property
    def nbytes(self) -> int:
        return self.spill_buffer.size

    def append(self, data: NDArray[Any]) -> int:
        """Returns where the data starts."""
        start = self.spill_buffer.append(data)
        if start + data.nbytes - self.cuts[-1] > self.piece_bytes:
            self.cuts.append(start)
        return start

    def pieces(self) -> Iterator[U8]:
        """Whole appends, joined up to about `piece_bytes`."""
        for start, stop in pairwise(self._bounds()):
            yield self.spill_buffer.read(start, stop - start)

    def whole(self) -> U8:
        return self.spill_buffer.read(0, self.spill_buffer.size)

    @property
    def piece_count(self) -> int:
        return len(self._bounds()) - 1

    def _bounds(self) -> list[int]:
        return sorted({*self.cuts, self.nbytes})


Partitions = list[Partition]


def new_partitions(scratch: Scratch, count: int, piece_bytes: int) -> Partitions:
    return [Partition(scratch.spill_buffer(), [0], piece_bytes) for _ in range(count)]


class PartitionWriter:
    """Writes to all the partitions. Small writes gather in a buffer for each, since every write has a fixed cost."""

    def __init__(self, partitions: Partitions, memory: int = 0) -> None:
        self.partitions = partitions
        self._buffer_bytes = min(memory // len(partitions), _LARGEST_BUFFER, partitions[0].piece_bytes)
        self._buffers = partitions[0].spill_buffer.scratch.ledger.zeros(
            BUFFERS, len(partitions) * self._buffer_bytes, np.uint8
        )
        self._filled = np.zeros(len(partitions), np.int64)
        self._lock = threading.Lock()

    def __enter__(self) -> "PartitionWriter":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        """Empties the buffers and hands them back, unless it failed: after Ctrl-C a thread may still be writing."""
        if failure is None:
            self._empty(self._filled > 0)
            del self._buffers

    def write(self, data: U8, starts: I64, stops: I64) -> None:
        """Give `data[starts[i] : stops[i]]` to partition i."""
        is_large = stops - starts > self._buffer_bytes // 2
        small = np.where(is_large, 0, stops - starts)
        with self._lock:
            for index in np.flatnonzero(is_large).tolist():
                self.partitions[index].append(data[starts[index] : stops[index]])
            self._empty(self._filled + small > self._buffer_bytes)
            _fill_buffers(data, starts, small, self._buffers, self._filled)

    def write_ranges(self, rows: NDArray[Any], offsets: I64) -> None:
        """Give `rows[offsets[i] : offsets[i + 1]]` to partition i."""
        cuts = offsets * rows.strides[0]
        self.write(rows.reshape(-1).view(np.uint8), cuts[:-1], cuts[1:])

    def _empty(self, is_chosen: Bools) -> None:
        for index in np.flatnonzero(is_chosen).tolist():
            self.partitions[index].append(self._buffers[index * self._buffer_bytes :][: self._filled[index]])
            self._filled[index] = 0


@kernel
def _fill_buffers(data: U8, starts: I64, lengths: I64, buffers: U8, filled: I64) -> None:
    for index in range(len(filled)):
        share = part(data, starts[index], lengths[index])
        room = part(buffers, index * (len(buffers) // len(filled)) + filled[index], len(share))
        for position in range(len(share)):
            room[position] = share[position]
        filled[index] += len(share)
