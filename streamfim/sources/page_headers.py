"""The headers of a Parquet column's pages. A page is decoded whole, and only its own header tells its size."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow.parquet as pq

from streamfim.sources import thrift

DICTIONARY_ENCODINGS = (2, 8)
PREFIX_ENCODING = 7
"""DELTA_BYTE_ARRAY, which stores only what each value does not share with the one before."""

# The numbers of fields in parquet.thrift.
_DECODED, _STORED, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8


class Page(NamedTuple):
    """What a page's header says."""

    start: int
    """Of its content, in the file."""
    stored: int
    decoded: int
    values: int
    """With nulls and empty lists."""
    encoding: int
    is_dictionary: bool = False
    level_bytes: tuple[int, int] | None = None
    """In version 2, repetition and definition levels come first, and are not compressed."""
    is_compressed: bool = True


def pages_of(file: IO[bytes], column: pq.ColumnChunkMetaData) -> Iterator[Page]:
    """Raises ValueError at a damaged header."""
    position = min(filter(None, [column.data_page_offset, column.dictionary_page_offset]), default=0)
    end, values = position + column.total_compressed_size, column.num_values
    while position < end and values > 0:
        file.seek(position)
        try:
            page = _page(thrift.struct(file), file.tell())
            values -= 0 if page.is_dictionary else page.values
            is_sound = values >= 0 and page.stored <= column.total_compressed_size
        except thrift.ERRORS:
            is_sound = False
        if not is_sound:
            raise ValueError(f"the page header at byte {position:,} is damaged")
        position = page.start + page.stored
        yield page


def _page(header: dict[int, Any], start: int) -> Page:
    sizes = (start, thrift.size(header[_STORED]), thrift.size(header[_DECODED]))
    if _DATA_V2 in header:
        fields = header[_DATA_V2]
        values, encoding, definitions, repetitions = (thrift.size(fields[number]) for number in (1, 4, 5, 6))
        return Page(*sizes, values, encoding, False, (repetitions, definitions), bool(fields.get(7, True)))
    fields = header[_DATA if _DATA in header else _DICTIONARY]
    return Page(*sizes, thrift.size(fields[1]), thrift.size(fields[2]), _DATA not in header)
