"""Append-only bytes that stay in memory while the ledger has room, and go on in a file after that."""

import bisect
import contextlib
import errno
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfim import system
from streamfim.errors import StreamfimError
from streamfim.jit.types import U8, padded_bytes
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import Ledger
from streamfim.scratch.folder import WorkFolder


class Scratch:
    """The home of a run's spill buffers."""

    def __init__(self, ledger: Ledger, folder: WorkFolder) -> None:
        self.ledger = ledger
        self.folder = folder
        self.traffic = {"memory_read": 0, "disk_read": 0, "disk_written": 0}
        self._spill_buffers: weakref.WeakSet[SpillBuffer] = weakref.WeakSet()
        self._lock = threading.RLock()
        ledger.evict = self._evict

    def spill_buffer(self) -> "SpillBuffer":
        spill_buffer = SpillBuffer(self)
        with self._lock:
            self._spill_buffers.add(spill_buffer)
        return spill_buffer

    def expect(self, size: int) -> None:
        """Fail now, and not hours on, if this much more data cannot be kept."""
        in_memory = self.ledger.budget.working - self.ledger.held.total()
        if size > in_memory:
            self.folder.require_space(size - in_memory)

    def note(self, kind: str, size: int) -> None:
        with self._lock:
            self.traffic[kind] += size

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            written = format_bytes(self.traffic["disk_written"])
            raise self.folder.shortage(f"the disk was full after {written}") from None

    def _evict(self, size: int) -> None:
        with self._lock:
            spill_buffers = sorted(self._spill_buffers, key=lambda spill_buffer: -spill_buffer.bytes_in_memory)
        for spill_buffer in spill_buffers:
            if size > 0:
                size -= spill_buffer.evict(size)


class SpillBuffer:
    """Bytes `[0, bytes_in_memory)` lie in slabs, and the rest at their own positions in a file."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self._lock = threading.Lock()
        self._slabs: list[U8] = []
        self._slab_starts = [0]
        self._path: Path | None = None
        self._delete: Any = None
        self.size = 0

    @property
    def bytes_in_memory(self) -> int:
        return min(self.size, self._slab_starts[-1])

    def append(self, *arrays: NDArray[Any]) -> int:
        """Add the arrays' bytes side by side, and return where they start."""
        with self._lock:
            start = self.size
            for array in arrays:
                self._append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
            return start

    def read(self, start: int, count: int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        data = padded_bytes(count * np.dtype(dtype).itemsize)
        self.read_into(start, data)
        return data.view(dtype)

    def read_into(self, start: int, target: U8) -> None:
        with self._lock:
            in_memory = max(0, min(len(target), self.bytes_in_memory - start))
            pieces = list(self._slab_pieces(start, in_memory))
        done = 0
        for piece in pieces:
            target[done : done + len(piece)] = piece
            done += len(piece)
        self.scratch.note("memory_read", done)
        if done < len(target):
            assert self._path
            with self._path.open("rb") as file:
                file.seek(start + done)
                if file.readinto(target[done:].data) != len(target) - done:
                    raise StreamfimError(f"The scratch file {self._path} was cut short during the run.")
            self.scratch.note("disk_read", len(target) - done)

    def evict(self, size: int) -> int:
        """Move at least `size` bytes to the file, if there are that many, and return the memory freed."""
        freed = 0
        with self._lock:
            while self._slabs and freed < size:
                start = self._slab_starts[-2]
                self._write(start, self._slabs[-1][: self.size - start])
                self._slab_starts.pop()
                freed += len(self._slabs.pop())
        return freed

    def persist(self) -> Path:
        """Put every byte in the file, which then outlives this object."""
        with self._lock:
            path = self._file()
            if self._delete and self._delete.detach():
                for start, slab in zip(self._slab_starts, self._slabs, strict=False):
                    self._write(start, slab[: self.size - start])
        return path

    def discard(self) -> None:
        """Free the memory now, and the file unless a checkpoint holds it."""
        with self._lock:
            self._slabs, self._slab_starts = [], [0]
            if self._delete:
                self._delete()

    def adopt(self, path: Path) -> None:
        self._path, self.size = path, path.stat().st_size

    def _append(self, data: U8) -> None:
        while self._path is None and self.size + len(data) > self._slab_starts[-1]:
            # Each slab adds a quarter, so that little of the last one is wasted.
            grown = max(self._slab_starts[-1] // 4, self.size + len(data) - self._slab_starts[-1], 4 * KIB)
            slab = self.scratch.ledger.borrow(min(grown, 4 * MIB))
            if slab is None:
                break
            self._slabs.append(slab)
            self._slab_starts.append(self._slab_starts[-1] + len(slab))
        done = 0
        for piece in self._slab_pieces(self.size, min(len(data), self._slab_starts[-1] - self.size)):
            piece[:] = data[done : done + len(piece)]
            done += len(piece)
        if done < len(data):
            self._write(self.size + done, data[done:])
        self.size += len(data)

    def _slab_pieces(self, start: int, size: int) -> Iterator[U8]:
        index = bisect.bisect_right(self._slab_starts, start) - 1
        while size > 0:
            piece = self._slabs[index][start - self._slab_starts[index] :][:size]
            yield piece
            start, size, index = start + len(piece), size - len(piece), index + 1

    def _file(self) -> Path:
        if self._path is None:
            with self.scratch.writing():
                self._path = self.scratch.folder.new_file("spill")
            self._delete = weakref.finalize(self, self.scratch.folder.delete, self._path)
        return self._path

    def _write(self, position: int, data: U8) -> None:
        self.scratch.note("disk_written", len(data))
        # Opened for each write, because a pass can have more spill buffers than a process may have files open.
        with self.scratch.writing():
            system.write_at(self._file(), position, data.data)
