"""Blocks of arrays on a tape, each stored in the narrowest type that holds it."""

import threading
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfim.jit.types import I64
from streamfim.scratch.spill_buffer import Tape

Key = tuple[int, int]
"""A block's place in the spool's order, whichever thread finished first."""

Block = list[NDArray[Any]]


class Spool:
    def __init__(self, tape: Tape, directory: I64 | None = None) -> None:
        self.tape = tape
        self._entries = array("q", b"" if directory is None else directory.tobytes())
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries) // 5

    def __iter__(self) -> Iterator[Block]:
        return map(self.read, self.directory)

    @property
    def directory(self) -> NDArray[np.int64]:
        """A row for each block, in order: the key's two halves, its start, its size, its first array's length."""
        with self._lock:
            rows = np.array(self._entries, np.int64).reshape(-1, 5)
        return rows[np.lexsort((rows[:, 1], rows[:, 0]))]

    def put(self, key: Key, *arrays: NDArray[Any]) -> None:
        """Store arrays of one or two dimensions. Blocks with equal keys keep the order in which they came."""
        header, stored = [len(arrays)], []
        for values in arrays:
            narrow = _narrowed(values)
            columns = values.shape[1] if values.ndim == 2 else -1
            header += [ord(values.dtype.char), ord(narrow.dtype.char), values.size, columns]
            stored += [narrow, np.zeros(-narrow.nbytes % 8, np.uint8)]
        stored.insert(0, np.array(header, np.int64))
        start = self.tape.append(*stored)
        with self._lock:
            self._entries.extend((*key, start, sum(piece.nbytes for piece in stored), len(arrays[0])))

    def append(self, *arrays: NDArray[Any]) -> None:
        self.put((0, 0), *arrays)

    def read(self, entry: I64, widen: bool = True) -> Block:
        """The block that a row of the directory describes."""
        data = self.tape.read(int(entry[2]), int(entry[3]))
        position = 8 + 32 * int(data[:8].view(np.int64)[0])
        arrays = []
        for wide, narrow, count, columns in data[8:position].view(np.int64).reshape(-1, 4).tolist():
            size = count * np.dtype(chr(narrow)).itemsize
            values = (
                data[position : position + size].view(chr(narrow)).astype(chr(wide if widen else narrow), copy=False)
            )
            arrays.append(values if columns < 0 else values.reshape(-1, columns))
            position += size + -size % 8
        return arrays


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "iu" or values.itemsize == 1 or not values.size:
        return values
    largest = values.view(f"u{values.itemsize}").max()
    narrow = np.min_scalar_type(largest)
    return values.astype(narrow) if narrow.itemsize < values.itemsize else values
