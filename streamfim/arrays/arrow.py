"""Between numpy and Arrow through buffers. Arrow's own conversions import pandas (50 MiB, 0.5 s)."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamfim.jit.types import Bools


def view(array: pa.Array) -> NDArray[Any]:
    """The values of a numeric array, whatever lies under its nulls.

    The view is flagged writable only so that it fits the kernels' one signature.
    """
    kind = "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    address = array.buffers()[1].address + array.offset * dtype.itemsize
    interface = {"data": (address, False), "shape": (len(array),), "typestr": dtype.str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def flags(array: pa.Array) -> Bools:
    """A boolean array's values, with null as false."""
    values = _bits(array, 1)
    return values & _bits(array, 0) if array.null_count else values


def is_null(array: pa.Array) -> Bools:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Bools:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(np.bool_)


def arrow_of(values: NDArray[Any]) -> pa.Array:
    if values.dtype == np.bool_:
        return arrow_of(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def text_scalar(text: str) -> pa.Scalar:
    data = text.encode()
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(data)])[0]


def lists_of(offsets: NDArray[Any], values: pa.Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(offsets) - 1, buffers, children=[values])


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")
