"""The one ledger from which every buffer is granted."""

import contextlib
import math
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfim import system
from streamfim.memory.budget import INTERPRETER_BYTES, MIB, Budget
from streamfim.memory.process import return_freed_memory

ITEM_TABLE, COUNT_STORE, BITSET, BUFFERS, SEARCH, RULES = (
    "item table",
    "count store",
    "bitset",
    "buffers",
    "search",
    "rules",
)
SPOOL = "spool"
"""Scratch data borrows whatever is not granted, and moves to disk when a grant needs the room."""

_USUAL_INTERPRETER = INTERPRETER_BYTES - 16 * MIB


class Ledger:
    """Counts the bytes that each component holds, and refuses a grant that would pass the budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.held: Counter[str] = Counter()
        self.peak: Counter[str] = Counter()
        """What was held when the total was highest, in this pass."""
        self.evict: Callable[[int], None] = lambda size: None
        self._room = budget.working
        self._lock = threading.RLock()

    @property
    def ungranted(self) -> int:
        return self.budget.capacity - self.held.total() + self.held[SPOOL]

    def zeros(self, component: str, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An array that is charged until its last view is gone, and then goes back to the system."""
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        self._grant(component, size)
        return self._map(component, size).view(dtype).reshape(shape)

    def borrow(self, size: int) -> NDArray[np.uint8] | None:
        """Bytes for scratch data, if there is room."""
        with self._lock:
            if self.held.total() + size > self._room:
                return None
            self._change(SPOOL, size)
        return self._map(SPOOL, size, will_be_filled=True)

    @contextlib.contextmanager
    def reserve(self, component: str, size: int) -> Iterator[None]:
        """Room for what numpy and Arrow allocate by themselves."""
        self._grant(component, size)
        try:
            yield
        finally:
            if 8 * size > self.budget.capacity:
                return_freed_memory()
            self._change(component, -size)

    def charge(self, component: str, size: int, owner: object) -> None:
        """Room that is held for as long as `owner` lives."""
        self._grant(component, size)
        weakref.finalize(owner, self._change, component, -size)

    def begin_pass(self) -> None:
        with self._lock:
            self._room, self.peak = self.budget.working, +self.held

    def observe(self, resident: int) -> None:
        """What the process holds beyond the ledger and the interpreter's usual size is taken from the spool."""
        with self._lock:
            unaccounted = resident - self.held.total() - _USUAL_INTERPRETER
            self._room = min(self._room, self.budget.capacity - unaccounted)
            excess = self.held.total() - self._room
        if excess > 0 and unaccounted > 0:
            self.evict(excess)

    def _grant(self, component: str, size: int) -> None:
        with self._lock:
            granted = self.budget.capacity - self.ungranted + size
            if granted > self.budget.capacity:
                raise self.budget.shortage(f"this job's {component}", granted, share=0.75)
            self.held[component] += size
            excess = self.held.total() - self._room
        try:
            if excess > 0:
                self.evict(excess)
        finally:
            self._change(component, 0)

    def _change(self, component: str, size: int) -> None:
        with self._lock:
            self.held[component] += size
            if self.peak.total() < self.held.total() <= self.budget.capacity:
                self.peak = +self.held

    def _map(self, component: str, size: int, will_be_filled: bool = False) -> NDArray[np.uint8]:
        region = system.anonymous_memory(max(size, 1), will_be_filled)
        weakref.finalize(region, self._change, component, -size)
        return np.frombuffer(region, np.uint8, size)
