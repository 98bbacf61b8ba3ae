"""Data split by destination, so that each part fits in memory or can travel to another machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from streamfim.jit.types import I64, U8
from streamfim.scratch.tape import Scratch, Tape

MOST_PARTITIONS = 256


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


def deal(partitions: Partitions, data: NDArray[Any], starts: I64, stops: I64) -> None:
    """Give `data[starts[i] : stops[i]]` to partition i."""
    # Two threads in this loop would hand the interpreter's lock back and forth at every write.
    with partitions[0].tape.scratch.dealing:
        for partition, start, stop in zip(partitions, starts.tolist(), stops.tolist(), strict=True):
            if start < stop:
                partition.append(data[start:stop])
