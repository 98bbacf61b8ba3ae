"""Text in which each basket is packed into one cell, as `tea,jam` or as a program writes a list: `['tea', 'jam']`."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamfim.arrays.spans import Spans, Tokens
from streamfim.errors import InputError
from streamfim.jit.types import Bools
from streamfim.sources import cells, list_syntax
from streamfim.sources.batches import BatchReader
from streamfim.sources.layout import find_column
from streamfim.sources.reading import TOTALS_ROWS, Chunks, Reading
from streamfim.sources.text import Chunk

_BRACKETED = re.compile(r"\[.*\]|\{.*\}|(set|frozenset|array)?\(.*\)", re.DOTALL)
_VECTOR = re.compile(r"(c|list)\(.*\)|(character|integer|numeric)\(0\)", re.DOTALL)
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_WORDS = list_syntax.words()
_FAULTS = {
    list_syntax.MALFORMED: "is not a list of plain items. Look for a quote or a bracket that is not closed, or a list "
    "or a record inside the list.",
    list_syntax.ELIDED: "was cut short with ... when it was saved. Save the lists in full, as JSON or as Parquet.",
    list_syntax.RANGE: "may be one item, or R's short form of a run of numbers. Save the lists as JSON or as Parquet.",
}


class Packing(NamedTuple):
    """How the cells of a column hold their lists."""

    style: int
    separator: str

    @classmethod
    def of(cls, sample: list[str]) -> "Packing | None":
        """None if the cells are single items."""
        sample = [cell for cell in sample if cell and cell not in list_syntax.NULL_CELLS]
        if any(map(_VECTOR.fullmatch, sample)):
            return cls(list_syntax.VECTORS, ",")
        if 2 * sum(bool(_BRACKETED.fullmatch(cell)) for cell in sample) > len(sample):
            unquoted = _STRING.sub("", "".join(sample))
            return cls(list_syntax.BRACKETED, next((mark for mark in ",;|" if mark in unquoted), ","))
        separator = max(",;|", key=lambda mark: sum(mark in cell for cell in sample))
        is_packed = 0 < len(sample) <= 2 * sum(separator in cell for cell in sample)
        return cls(list_syntax.PLAIN, separator) if is_packed else None

    def parse(self, packed: Spans, place: Callable[[int], str]) -> tuple[Tokens, Bools]:
        """Each cell's items, and which cells hold no list. `place` names a position in the cells' data."""
        size = int(packed.lengths.sum())
        # Every item but a cell's last takes a byte and a separator.
        items = Spans(np.empty(size, np.uint8), *np.empty((2, (size + packed.size) // 2), np.uint32))
        lists, is_null = Tokens(items, np.zeros(packed.size + 1, np.int64)), np.empty(packed.size, np.bool_)
        row, fault = list_syntax.parse(packed, self.style, ord(self.separator), _WORDS, lists, is_null)
        if fault < 0:
            raise InputError(f"{place(int(packed.starts[row]))}: {packed.text(row)[:60]!r} {_FAULTS[fault]}")
        return lists.slice(0, row), is_null


def packing_of(cells: list[str]) -> str | None:
    """The separator inside these cells, if they are lists."""
    packing = Packing.of(cells)
    return packing.separator if packing else None


def open_rows(
    reading: Reading, origin: str, kind: str, names: list[str], sample: list[list[str]]
) -> Callable[[Chunk], Chunks] | None:
    """None if the item column does not hold lists."""
    item = find_column(origin, names, str(reading.options.item_column))
    packed = [row[item] for row in sample if len(row) > item]
    if kind == "long":
        # Order lines are expected to hold single names, and those have commas too.
        packing = Packing.of(packed)
        packing = packing if packing and packing.style != list_syntax.PLAIN else None
    else:
        # With nothing to judge by, as in an export's empty part, any later cell must be a list beyond doubt.
        packing = Packing.of(packed) if any(packed) else Packing(list_syntax.BRACKETED, ",")
    return reader_of(reading, origin, names, item, packing) if packing else None


def reader_of(
    reading: Reading, origin: str, names: list[str], item: int, packing: Packing
) -> Callable[[Chunk], Chunks]:
    schema = pa.schema((name, pa.list_(pa.string()) if at == item else pa.string()) for at, name in enumerate(names))
    form = f"lists parted by {packing.separator!r}" if packing.style == list_syntax.PLAIN else "lists in brackets"
    reader = BatchReader(reading, origin, f"text with {form}", schema, list)

    def read(chunk: Chunk) -> Chunks:
        with chunk.rows() as rows:
            chunk.check_widths(rows, len(names), may_stop_short=True)
            columns = [cells.column_of(rows, column) for column in reader.used]
            if packing.style != list_syntax.PLAIN:
                is_header = cells.is_any_of(columns[-1], [names[item]])
                reading.skip(TOTALS_ROWS, int(is_header.sum()))
                columns = [column.take(np.flatnonzero(~is_header)) for column in columns]
                if reading.options.missing:
                    columns[-1] = columns[-1].blanked(reading.cleaner.values(columns[-1], pa.string()).lengths == 0)
            arrays = [column.to_arrow(pa.string()) for column in columns[:-1]]
            arrays.append(_to_arrow(*packing.parse(columns[-1], chunk.place)))
        yield from reader.read(arrays)

    return read


def _to_arrow(lists: Tokens, is_null: Bools) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(~is_null, bitorder="little")), pa.py_buffer(lists.offsets.astype(np.int32))]
    items = lists.names.to_arrow(pa.string())
    return pa.Array.from_buffers(pa.list_(pa.string()), lists.size, buffers, children=[items])
