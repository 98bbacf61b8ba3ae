"""Blocks of arrays on a spill buffer, each stored in the narrowest type that holds it."""

import threading
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.jit.types import I64
from streamfim.scratch.spill_buffer import SpillBuffer

Key = tuple[int, int]
"""A block's place in the spool's order, whichever thread finished first: a group, and a place within it."""

Block = list[NDArray[Any]]

ENTRY = np.dtype([(name, np.int64) for name in ("group", "place", "start", "nbytes", "length")])
"""Describes a block: its key, where it lies, and the length of its first array."""
Entry = Any
Index = NDArray[Any]
"""An array of `ENTRY`."""


class Spool:
    """Blocks that any thread can add, and that are read back in the order of their keys."""

    def __init__(self, spill_buffer: SpillBuffer, index: I64 | None = None) -> None:
        self.spill_buffer = spill_buffer
        self._entries = array("q", b"" if index is None else index.tobytes())
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries) * self._entries.itemsize // ENTRY.itemsize

    def __iter__(self) -> Iterator[Block]:
        return map(self.read, self.index)

    @property
    def index(self) -> Index:
        """An entry for each block, in order."""
        with self._lock:
            entries = np.array(self._entries, np.int64).view(ENTRY)
        return entries[np.lexsort((entries["place"], entries["group"]))]

    @property
    def nbytes(self) -> int:
        return self.spill_buffer.size

    @property
    def length(self) -> int:
        """Of all the blocks' first arrays together."""
        return int(self.index["length"].sum())

    def by_key(self) -> dict[Key, Entry]:
        return {(int(entry["group"]), int(entry["place"])): entry for entry in self.index}

    def by_group(self) -> dict[int, Index]:
        index = self.index
        groups, starts = np.unique(index["group"], return_index=True)
        return dict(zip(groups.tolist(), np.split(index, starts[1:]), strict=False))

    def put(self, key: Key, *arrays: NDArray[Any]) -> None:
        """Store arrays of one or two dimensions. Blocks with equal keys keep the order in which they came."""
        header, stored = [len(arrays)], []
        for values in arrays:
            narrow = _narrowed(values)
            columns = values.shape[1] if values.ndim == 2 else -1
            header += [ord(values.dtype.char), ord(narrow.dtype.char), values.size, columns]
            stored += [narrow, np.zeros(-narrow.nbytes % 8, np.uint8)]
        stored.insert(0, np.array(header, np.int64))
        start = self.spill_buffer.append(*stored)
        with self._lock:
            self._entries.extend((*key, start, sum(piece.nbytes for piece in stored), len(arrays[0])))

    def append(self, *arrays: NDArray[Any]) -> None:
        self.put((0, 0), *arrays)

    def read(self, entry: Entry, widen: bool = True) -> Block:
        """A block starts with its number of arrays, and for each its own and its stored type, size and columns."""
        data = self.spill_buffer.read(int(entry["start"]), int(entry["nbytes"]))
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


def batches(index: Index, most_length: int) -> Iterator[Index]:
    """Consecutive entries whose lengths add up to at most `most_length`, or else single ones."""
    return (index[start:stop] for start, stop in ranges_within(offsets_of(index["length"]), most_length))


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "iu" or values.itemsize == 1 or not values.size:
        return values
    largest = values.view(f"u{values.itemsize}").max()
    narrow = np.min_scalar_type(largest)
    return values.astype(narrow) if narrow.itemsize < values.itemsize else values
