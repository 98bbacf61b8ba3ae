"""What only a Parquet page's content tells: where its rows start, and how long its values are once expanded.

The kernels stay within their input whatever it holds. Reporting damage is left to Arrow, which decodes next.
"""

from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.arrays.spans import word_at
from streamfim.jit.intrinsics import popcount, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import U8, signed
from streamfim.sources.page_headers import Page

_CODECS = ("SNAPPY", "GZIP", "ZSTD", "BROTLI")
_WIDEST_DELTA = 56
"""The bits that one load gives at any position. Lengths take 32 at most."""


class Content(NamedTuple):
    """The parts of a page, decompressed."""

    repetitions: U8
    values: U8


def read(file: IO[bytes], page: Page, codec: str, schema: pq.ColumnSchema, with_values: bool) -> Content:
    file.seek(page.start)
    if page.level_bytes:
        levels = sum(page.level_bytes)
        repetitions = _writable(file.read(min(levels, page.stored)))[: page.level_bytes[0]]
        if not with_values:
            return Content(repetitions, repetitions[:0])
        stored = file.read(max(0, page.stored - levels))
        codec = codec if page.is_compressed else "UNCOMPRESSED"
        return Content(repetitions, decompressed(stored, max(0, page.decoded - levels), codec))
    data = decompressed(file.read(page.stored), page.decoded, codec)
    parts = []
    for highest in (schema.max_repetition_level, schema.max_definition_level):
        end = 4 + int.from_bytes(data[:4].data, "little") if highest and not page.is_dictionary else 0
        parts.append(data[4:end])
        data = data[end:]
    return Content(parts[0], data)


def decompressed(stored: bytes, size: int, codec: str) -> U8:
    if codec == "UNCOMPRESSED" or not size:
        return _writable(stored)
    if codec in _CODECS:
        return np.frombuffer(pa.decompress(stored, size, codec), np.uint8)
    # Arrow has no name for Hadoop's LZ4, and old writers put bare blocks under its number too.
    blocks = _hadoop_blocks(memoryview(stored), size) or [(memoryview(stored), size)]
    parts = [np.frombuffer(pa.decompress(block, length, "lz4_raw"), np.uint8) for block, length in blocks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _hadoop_blocks(stored: memoryview, size: int) -> list[tuple[memoryview, int]]:
    """Each follows its sizes, decoded and stored. There are none if those do not add up."""
    blocks, position = [], 0
    while position + 8 < len(stored) and size > 0:
        decoded, length = (int.from_bytes(stored[at : at + 4], "big") for at in (position, position + 4))
        blocks.append((stored[position + 8 : position + 8 + length], decoded))
        position, size = position + 8 + length, size - decoded
    return blocks if position == len(stored) and size == 0 else []


def _writable(data: bytes) -> U8:
    return np.frombuffer(bytearray(data), np.uint8)


@helper
def _varint(data: U8, position: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    while position < len(data) and shift < 63:
        byte = signed(data[position])
        value |= (byte & 127) << shift
        position, shift = position + 1, shift + 7
        if byte < 128:
            break
    return value, position


@helper
def _zigzag(data: U8, position: int) -> tuple[int, int]:
    value, position = _varint(data, position)
    return value >> 1 ^ -(value & 1), position


@kernel
def count_rows(levels: U8, values: int) -> int:
    """A row starts at each repetition level of 0. They come in runs, either repeated or packed in bits."""
    position = rows = 0
    while position < len(levels) and values > 0:
        header, position = _varint(levels, position)
        for byte in levels[position : position + (min(header >> 1, len(levels)) if header & 1 else 1)]:
            count = max(0, min(values, 8 if header & 1 else header >> 1))
            rows += popcount(~signed(byte) & ~(-1 << count)) if header & 1 else count * (byte == 0)
            position, values = position + 1, values - count
    return rows


@kernel
def longest_plain(data: U8) -> int:
    """Each value follows its length."""
    position = longest = 0
    while position + 4 <= len(data):
        length = min(word_at(data, position, position + 4), len(data) - position - 4)
        position, longest = position + 4 + length, max(longest, length)
    return longest


@helper
def _largest_delta_coded(data: U8, position: int, most_values: int) -> tuple[int, int]:
    """The largest number of a DELTA_BINARY_PACKED sequence, and where the sequence ends."""
    block, position = _varint(data, position)
    miniblocks, position = _varint(data, position)
    count, position = _varint(data, position)
    value, position = _zigzag(data, position)
    largest, count = value, min(count, most_values) - 1
    while count > 0 and 0 < miniblocks <= block < 1 << 31 and position < len(data):
        least, widths = _zigzag(data, position)
        position, size = widths + miniblocks, block // miniblocks
        for miniblock in range(widths, min(widths + miniblocks, len(data))):
            width = min(signed(data[miniblock]), _WIDEST_DELTA)
            for index in range(min(count, size)):
                byte = min(position + (index * width >> 3), len(data))
                value += least + (shift_right(word_at(data, byte, len(data)), index * width & 7) & ~(-1 << width))
                largest = max(largest, value)
            position += size * width // 8 if count > 0 else 0
            count -= size
    return largest, position


@kernel
def longest_prefixed(data: U8, most_values: int) -> int:
    """At most this long: the lengths of the shared prefixes come first, and then those of the suffixes."""
    prefix, position = _largest_delta_coded(data, 0, most_values)
    suffix, position = _largest_delta_coded(data, position, most_values)
    return max(0, min(prefix + suffix, len(data)))
