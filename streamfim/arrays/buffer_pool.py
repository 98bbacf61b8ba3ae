"""Buffers that a thread keeps from chunk to chunk, since memory that another core wrote last is slow to write."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfim.jit.types import U8


class BufferPool(threading.local):
    """Lends each thread the buffers that it gave back last."""

    def __init__(self) -> None:
        self._held: list[U8] = []

    @contextlib.contextmanager
    def lend(self, count: int, dtype: DTypeLike) -> Iterator[NDArray[Any]]:
        size = count * np.dtype(dtype).itemsize
        if not self._held or not size <= len(self._held[-1]) <= 2 * size:
            self._held[-1:] = []
            self._held.append(np.empty(size + size // 16, np.uint8))
        buffer = self._held.pop()
        yield buffer[:size].view(dtype)
        self._held.append(buffer)
