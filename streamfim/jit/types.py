"""Array annotations, from which each kernel's one signature is read. All are C-contiguous."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

# Spelt out, because numpy's own NDArray is an opaque type alias from numpy 2.5 on.
Bools = np.ndarray[Any, np.dtype[np.bool_]]
U8 = np.ndarray[Any, np.dtype[np.uint8]]
U16 = np.ndarray[Any, np.dtype[np.uint16]]
U32 = np.ndarray[Any, np.dtype[np.uint32]]
I64 = np.ndarray[Any, np.dtype[np.int64]]
F64 = np.ndarray[Any, np.dtype[np.float64]]
U32Matrix = Annotated[U32, 2]
I64Matrix = Annotated[I64, 2]

signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widens an element, since numba makes a float of a signed and an unsigned 64-bit number."""
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
"""Spares an index the check for being negative."""

NONE = 0xFFFF_FFFF
"""In an array of item numbers: no item."""


WORD_PADDING = 8
"""Kernels load and store a whole word at any byte, so this many more must follow the last one."""


def padded_bytes(size: int) -> U8:
    """Bytes that are followed by `WORD_PADDING`."""
    return np.empty(size + WORD_PADDING, np.uint8)[:size]
