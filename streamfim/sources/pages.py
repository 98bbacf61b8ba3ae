"""The sizes of a Parquet column's pages. A page is decoded whole, and only its own header tells its size."""

import operator
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.jit.intrinsics import popcount
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U8, signed

_KIND, _DECODED, _STORED, _OLD_DATA, _NEW_DATA = 1, 2, 3, 5, 8
"""The fields of a page's header."""
_DICTIONARY_PAGE = 2
_DICTIONARY_ENCODINGS = (2, 8)
_HEADER_BYTES = 16 << 10
_BYTES_PER_CELL = 12
_CODECS = {"UNCOMPRESSED": None, "LZ4": "lz4_raw", **{name: name for name in ("SNAPPY", "GZIP", "ZSTD", "BROTLI")}}


class Pages(NamedTuple):
    largest: int
    """A page's bytes as stored plus as decoded."""
    dictionary: int
    all_coded: bool


class Load(NamedTuple):
    """How many cells' worth of memory the rows up to each of `rows` take."""

    rows: I64
    cells: I64


def measure(file: IO[bytes], column: pq.ColumnChunkMetaData) -> Pages:
    largest, dictionary, all_coded = 0, 0, True
    for header in _headers(file, column):
        largest = max(largest, header[_DECODED] + header[_STORED])
        if header[_KIND] == _DICTIONARY_PAGE:
            dictionary = header[_DECODED]
        else:
            encoding = header[_OLD_DATA][2] if _OLD_DATA in header else header.get(_NEW_DATA, {}).get(4)
            all_coded &= encoding in _DICTIONARY_ENCODINGS
    return Pages(largest, dictionary, all_coded)


def load_by_row(file: IO[bytes], column: pq.ColumnChunkMetaData, rows: int, few_cells: int) -> Load:
    """Page by page, unless the column is too small or too even to matter."""
    is_list, cells = column.num_values > rows, _cells(column.num_values, column.total_uncompressed_size)
    is_even = not is_list and column.physical_type != "BYTE_ARRAY"
    if is_even or cells <= few_cells or column.compression not in _CODECS:
        return Load(np.array([0, rows]), np.array([0, cells]))
    found = []
    for header in _headers(file, column):
        if facts := header.get(_OLD_DATA) or header.get(_NEW_DATA):
            page_rows = facts[3 if _NEW_DATA in header else 1]
            if is_list and _OLD_DATA in header:
                page, codec = file.read(header[_STORED]), _CODECS[column.compression]
                data = np.frombuffer(pa.decompress(page, header[_DECODED], codec) if codec else page, np.uint8)
                page_rows = _count_rows(data[4:][: int.from_bytes(data[:4], "little")].copy(), facts[1])
            found.append((page_rows, _cells(facts[1], header[_DECODED])))
    return Load(*np.cumsum([(0, 0), *found], axis=0).T)


def _cells(values: int, size: int) -> int:
    return max(values, size // _BYTES_PER_CELL)


def _headers(file: IO[bytes], column: pq.ColumnChunkMetaData) -> Iterator[dict[int, Any]]:
    """The file stands at the start of each page's content."""
    position = min(column.data_page_offset, column.dictionary_page_offset or column.data_page_offset)
    end = position + column.total_compressed_size
    while position < end:
        file.seek(position)
        block = file.read(_HEADER_BYTES)
        data = iter(block)
        header = _struct(data)
        position = file.seek(position + len(block) - operator.length_hint(data)) + max(header[_STORED], 0)
        yield header


@kernel
def _count_rows(levels: U8, values: int) -> int:
    """A row starts at each repetition level of 0. They come in runs, either repeated or packed in bits."""
    position = rows = 0
    while position < len(levels) and values > 0:
        header = shift = 0
        while position < len(levels) and (shift == 0 or levels[position - 1] & 128):
            header |= signed(levels[position] & 127) << shift
            position, shift = position + 1, shift + 7
        for byte in levels[position : position + (header >> 1 if header & 1 else 1)]:
            count = max(0, min(values, 8 if header & 1 else header >> 1))
            rows += popcount(~signed(byte) & ~(-1 << count)) if header & 1 else count * (byte == 0)
            position, values = position + 1, values - count
    return rows


def _struct(data: Iterator[int]) -> dict[int, Any]:
    """Thrift's compact protocol, as far as page headers use it: flags, integers, bytes and structs."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := next(data):
        number = number + (byte >> 4) if byte >> 4 else _varint(data) >> 1
        kind = byte & 15
        if kind in (4, 5, 6):
            zigzag = _varint(data)
            fields[number] = zigzag >> 1 ^ -(zigzag & 1)
        elif kind == 8:
            for _ in range(_varint(data)):
                next(data)
        elif kind == 12:
            fields[number] = _struct(data)
        elif kind not in (1, 2):
            raise ValueError(f"a page header has a field of type {kind}")
    return fields


def _varint(data: Iterator[int]) -> int:
    value = shift = 0
    while (byte := next(data)) & 128:
        value |= (byte & 127) << shift
        shift += 7
    return value | byte << shift
