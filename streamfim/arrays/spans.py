"""Names as ranges of a byte buffer: the form in which every reader hands them over."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamfim.arrays.arrow import arrow_of, is_null, view
from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.errors import LimitError
from streamfim.jit.intrinsics import MIXER, bytes_differing, folded_product, load_word, lowest_bit, store_word
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U8, U32, WORD_PADDING, signed, unsigned

LONGEST_NAME = 65_535
_HIGH_BITS = ~0x7F7F_7F7F_7F7F_7F7F
_SPACE = ord(" ")


class Spans(NamedTuple):
    """Name i is `data[starts[i] : ends[i]]`: UTF-8, or an integer's eight bytes. An empty one is missing."""

    data: U8
    starts: U32
    ends: U32

    @classmethod
    def packed(cls, data: U8, offsets: NDArray[Any]) -> "Spans":
        offsets = offsets.astype(np.uint32, copy=False)
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Spans":
        encoded = [text.encode() for text in texts]
        lengths = np.array(list(map(len, encoded)), np.int64)
        return cls.packed(np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(lengths))

    @classmethod
    def of_integers(cls, values: NDArray[Any]) -> "Spans":
        data = np.ascontiguousarray(values, np.int64).view(np.uint8)
        return cls.packed(data, np.arange(0, len(data) + 1, 8, dtype=np.uint32))

    @classmethod
    def of_arrow(cls, array: pa.Array) -> "Spans":
        """From integers, strings or a dictionary of either."""
        if pa.types.is_dictionary(array.type) and len(array.dictionary):
            spans = cls.of_arrow(array.dictionary).take(view(array.indices), mode="clip")
        elif pa.types.is_integer(array.type):
            spans = cls.of_integers(view(array))
        else:
            array = array if array.type == pa.string() else array.cast(pa.string())
            _, offsets, data = array.buffers()
            starts = view(pa.Array.from_buffers(pa.uint32(), len(array) + 1, [None, offsets], 0, array.offset))
            spans = cls.packed(view(pa.Array.from_buffers(pa.uint8(), data.size, [None, data])), starts)
        return spans.blanked(is_null(array)) if array.null_count else spans

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> U32:
        return self.ends - self.starts

    def slice(self, start: int, stop: int) -> "Spans":
        return Spans(self.data, self.starts[start:stop], self.ends[start:stop])

    def take(self, indices: NDArray[Any], mode: Any = "raise") -> "Spans":
        indices = indices.astype(np.intp, copy=False)
        return Spans(self.data, self.starts.take(indices, mode=mode), self.ends.take(indices, mode=mode))

    def blanked(self, blank: NDArray[np.bool_]) -> "Spans":
        return Spans(self.data, self.starts, np.where(blank, self.starts, self.ends))

    def replaced(self, indices: NDArray[Any], others: "Spans") -> "Spans":
        """With `others` in place of the names at `indices`."""
        starts, ends, shift = self.starts.copy(), self.ends.copy(), np.uint32(len(self.data))
        starts[indices], ends[indices] = others.starts + shift, others.ends + shift
        return Spans(np.concatenate([self.data, others.data]), starts, ends)

    def ranges(self, most_bytes: int, bytes_per_name: int = 0) -> Iterator[tuple[int, int]]:
        """Consecutive ranges of names that take at most `most_bytes`, or hold a single name."""
        return ranges_within(offsets_of(self.lengths + np.int64(bytes_per_name)), most_bytes)

    def text(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].tobytes().decode(errors="replace")

    def gather(self, indices: U32 | None = None) -> tuple[U8, U32]:
        """The bytes of these names, or of all, side by side, and their offsets."""
        indices = np.arange(self.size, dtype=np.uint32) if indices is None else indices
        offsets = np.empty(len(indices) + 1, np.uint32)
        data = np.empty(_measure(self, indices, offsets) + WORD_PADDING, np.uint8)
        _gather(self, indices, offsets, data)
        return data[:-WORD_PADDING], offsets

    def to_arrow(self, kind: pa.DataType, indices: U32 | None = None) -> pa.Array:
        data, offsets = self.gather(indices)
        if pa.types.is_integer(kind):
            return arrow_of(data.view(np.int64)).cast(kind, safe=False)
        return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


class Tokens(NamedTuple):
    """Row i holds the names from `offsets[i]` up to `offsets[i + 1]`."""

    names: Spans
    offsets: I64

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def slice(self, start: int, stop: int) -> "Tokens":
        offsets = self.offsets[start : stop + 1]
        return Tokens(self.names.slice(offsets[0], offsets[-1]), offsets - offsets[0])

    def select(self, wanted: NDArray[np.bool_]) -> "Tokens":
        lengths = np.diff(self.offsets)
        return Tokens(self.names.take(np.flatnonzero(np.repeat(wanted, lengths))), offsets_of(lengths[wanted]))

    def row(self, index: int) -> list[str]:
        return [self.names.text(cell) for cell in range(self.offsets[index], self.offsets[index + 1])]


def check_lengths(names: Spans) -> None:
    if names.size and names.lengths.max() > LONGEST_NAME:
        beginning = names.text(int(names.lengths.argmax()))[:30]
        raise LimitError(
            f"The value that starts {beginning!r} is longer than the limit of {LONGEST_NAME:,} bytes. "
            "Check --separator, or leave its column out with --ignore-column."
        )


def unusual_names(names: Spans) -> U32:
    """Which names are not ASCII, or have a blank or a control character at an end."""
    found = np.empty(names.size, np.uint32)
    return found[: _find_unusual(names, found)]


@helper
def word_at(data: U8, position: int, end: int) -> int:
    """Up to eight bytes of `data[position:end]`, padded with zeros."""
    length = min(end - position, 8)
    if position + 8 <= len(data):
        # Two shifts, because one by 64 is undefined.
        return load_word(data, position) & ~((-1 << 4 * length) << 4 * length)
    word = 0
    for index in range(length):
        word |= signed(data[position + index]) << 8 * index
    return word


@helper
def name_key(data: U8, start: int, end: int) -> int:
    """A name of up to eight bytes is its own key. A longer one is hashed."""
    if end - start <= 8:
        return word_at(data, start, end)
    key, last = MIXER + end - start, end - 8
    # Words that would pass the end overlap their neighbours instead, so no step depends on the length.
    while True:
        total = 0
        for pair in range(3):
            first, second = min(start + 16 * pair, last), min(start + 16 * pair + 8, last)
            total += folded_product(load_word(data, first) ^ key, load_word(data, second) ^ MIXER << pair)
        key, start = total, start + 48
        if start >= end:
            return key


@helper
def same_bytes(left: U8, start: int, end: int, right: U8, right_start: int) -> bool:
    while start + 64 <= len(left) and right_start + 64 <= len(right):
        same = lowest_bit(bytes_differing(left, start, right, right_start))
        if same < 64 or end - start <= 64:
            return same >= end - start
        start, right_start = start + 64, right_start + 64
    while start < end and left[start] == right[right_start]:
        start, right_start = start + 1, right_start + 1
    return start == end


@helper
def bounds(names: Spans, index: int) -> tuple[int, int]:
    return signed(names.starts[unsigned(index)]), signed(names.ends[unsigned(index)])


@helper
def copy_name(names: Spans, index: int, target: U8, position: int) -> int:
    """Returns where the copy ends. Up to eight more bytes are overwritten."""
    start, end = bounds(names, index)
    store_word(target, position, word_at(names.data, start, end))
    for stride in range(start + 8, end, 32):
        for word in range(4):
            source = min(stride + 8 * word, end - 8)
            store_word(target, position + source - start, load_word(names.data, source))
    return position + end - start


@kernel
def _find_unusual(names: Spans, found: U32) -> int:
    count = 0
    for index in range(len(found)):
        start, end = bounds(names, index)
        if start < end:
            bits = word_at(names.data, start, end)
            for position in range(start + 8, end, 8):
                bits |= load_word(names.data, min(position, end - 8))
            edge = min(names.data[unsigned(start)], names.data[unsigned(end - 1)])
            found[unsigned(count)] = index
            count += (bits & _HIGH_BITS != 0) | (edge <= _SPACE)
    return count


@kernel
def _measure(names: Spans, indices: U32, offsets: U32) -> int:
    total = 0
    for position in range(len(indices)):
        offsets[position] = total
        start, end = bounds(names, indices[position])
        total += end - start
    offsets[len(indices)] = total
    return total


@kernel
def _gather(names: Spans, indices: U32, offsets: U32, data: U8) -> None:
    for position in range(len(indices)):
        copy_name(names, indices[position], data, signed(offsets[position]))
