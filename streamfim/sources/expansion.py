"""Cuts Arrow columns by the bytes that they take once dictionaries and views are expanded."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamfim.arrays.arrow import is_list, view
from streamfim.errors import InputError, LimitError
from streamfim.memory.budget import format_bytes
from streamfim.sources.layout import listed
from streamfim.sources.reading import Reading

Columns = Sequence[pa.Array]
"""Arrays of one length."""

BYTES_PER_VALUE = 4
"""Besides its text."""
_OFFSET_TYPES = {
    pa.string(): pa.int32(),
    pa.binary(): pa.int32(),
    pa.large_string(): pa.int64(),
    pa.large_binary(): pa.int64(),
}
_VIEW_TYPES = (pa.string_view(), pa.binary_view())


def pieces(reading: Reading, origin: str, columns: Columns, keeps_codes: bool = False) -> Iterator[Columns]:
    """All the rows, in order. With `keeps_codes`, the caller will not expand a dictionary of strings."""
    rows, most = len(columns[0]), reading.bytes_per_chunk
    size = sum(_size(column, most if rows > 1 else 1 << 62, keeps_codes) for column in columns)
    if size > most and rows > 1:
        step = -(-rows // min(16, -(-size // most)))
        for start in range(0, rows, step):
            yield from pieces(reading, origin, [column.slice(start, step) for column in columns], keeps_codes)
    elif rows:
        check_row(reading, origin, size if rows == 1 else 0)
        yield columns


def approximate_bytes(columns: Columns) -> int:
    """For showing progress. Arrow's own `nbytes` fails on string views in version 21."""
    return sum(_size(column, 1 << 24, keeps_codes=True) for column in columns[:100])


def check_row(reading: Reading, origin: str, size: int) -> None:
    if size > 2 * reading.longest_line:
        raise LimitError(
            f"A row of {origin} takes more than the limit of {format_bytes(2 * reading.longest_line)}. "
            "Leave columns out with --ignore-column, raise --memory, or lower --threads."
        )


@contextlib.contextmanager
def translating_errors(origin: str, names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{origin} has values in {listed(names)} that cannot be items or keys: {error}") from None


def _size(values: pa.Array, enough: int, keeps_codes: bool) -> int:
    """A size past `enough` may be understated, since measuring takes memory too."""
    kind, size = values.type, BYTES_PER_VALUE * len(values)
    if size > enough or not len(values):
        return size
    if isinstance(values, pa.ExtensionArray):
        return _size(values.storage, enough, keeps_codes)
    if is_list(kind):
        return size + _size(values.flatten(), enough, keeps_codes)
    if pa.types.is_dictionary(kind):
        if not len(values.dictionary) or (keeps_codes and kind.value_type == pa.string()):
            return size
        lengths = _text_lengths(values.dictionary)
        return size + (0 if lengths is None else int(lengths.take(view(values.indices), mode="clip").sum()))
    if pa.types.is_primitive(kind):
        return size
    if kind in _OFFSET_TYPES:
        offsets = _offsets(values)
        return size + int(offsets[-1] - offsets[0])
    lengths = _text_lengths(values)
    return size + (0 if lengths is None else int(lengths.sum()))


def _text_lengths(values: pa.Array) -> NDArray[Any] | None:
    if values.type in _OFFSET_TYPES:
        return np.diff(_offsets(values))
    if values.type in _VIEW_TYPES:
        # A view is four 32-bit words, of which the first is the length.
        return np.frombuffer(values.buffers()[1], np.int32, 4 * len(values), 16 * values.offset)[::4]
    return np.full(len(values), values.type.byte_width) if pa.types.is_fixed_size_binary(values.type) else None


def _offsets(values: pa.Array) -> NDArray[Any]:
    buffers = [None, values.buffers()[1]]
    return view(pa.Array.from_buffers(_OFFSET_TYPES[values.type], len(values) + 1, buffers, 0, values.offset))
