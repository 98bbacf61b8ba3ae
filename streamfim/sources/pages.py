"""The sizes of a Parquet column's pages. A page is decoded whole, and only its own header tells its size."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow.parquet as pq

_DICTIONARY_PAGE = 2
_DICTIONARY_ENCODINGS = (2, 8)
_HEADER_BYTES = 16 << 10


class Pages(NamedTuple):
    largest: int
    """A page's bytes as stored plus as decoded."""
    dictionary: int
    all_coded: bool


def measure(file: IO[bytes], column: pq.ColumnChunkMetaData) -> Pages:
    position = min(column.data_page_offset, column.dictionary_page_offset or column.data_page_offset)
    end = position + column.total_compressed_size
    largest, dictionary, all_coded = 0, 0, True
    while position < end:
        file.seek(position)
        block = file.read(_HEADER_BYTES)
        data = iter(block)
        header = _struct(data)
        kind, decoded, stored = header[1], header[2], header[3]
        position += len(block) - data.__length_hint__() + max(stored, 0)  # type: ignore[attr-defined]
        largest = max(largest, decoded + stored)
        if kind == _DICTIONARY_PAGE:
            dictionary = decoded
        else:
            all_coded &= (header[5][2] if 5 in header else header.get(8, {}).get(4)) in _DICTIONARY_ENCODINGS
    return Pages(largest, dictionary, all_coded)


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
