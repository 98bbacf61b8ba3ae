"""Rows of cells become rows of items, each column in its own way."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamfim.arrays.spans import Spans, Tokens, bounds, copy_name, same_bytes, word_at
from streamfim.dataset.cleaning import normalised
from streamfim.dataset.dataset import CLASS
from streamfim.errors import InputError
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U8, WORD_PADDING, Bools, signed
from streamfim.sources.layout import Layout
from streamfim.sources.reading import BLANK_ROWS, BasketColumns, Baskets, Reading

KEY_GLUE = "\x1f"
_IGNORED, _VALUE, _FLAG = range(3)
_SIGNS = tuple(b"+-")
_LOWER_CASE = 0x2020_2020_2020_2020


def _words(*words: str) -> tuple[int, ...]:
    return tuple(int.from_bytes(word.encode(), "little") | _LOWER_CASE for word in words)


_TRUE, _FALSE = _words("true", "t", "yes", "y", "x"), _words("false", "f", "no", "n", "nan")


class _Columns(NamedTuple):
    """What the kernel does with each cell of a row."""

    roles: U8
    """The last one also serves for every column after it."""
    tags: Spans
    """What goes before a value; or for a flag, the item's name."""


class CellReader:
    """Turns rows of cells into baskets, by the roles of their columns."""

    def __init__(self, reading: Reading, layout: Layout, columns: Sequence[int]) -> None:
        """`columns` says which of the layout's columns each cell of a row belongs to."""
        self._reading, self._layout = reading, layout
        self._class_cell = next((at for at, column in enumerate(columns) if column == layout.label), None)
        self._names = [layout.names[column] for column in columns]
        is_flag = [layout.kind == "onehot" and column != layout.label for column in columns]
        roles = [_IGNORED if column in layout.ignored or column == layout.label else _VALUE for column in columns]
        tags = [layout.names[at] if flag else layout.tag(at) for at, flag in zip(columns, is_flag, strict=True)]
        self._keep_empty = layout.kind == "onehot" or reading.keeps_rows or layout.label is not None
        self._blank_from = (2 if reading.model else 0) if reading.keeps_rows else 1 << 40
        """An empty row with this many cells is kept, so that results line up with the input's rows. A classifier
        skips empty lines, but not a row of empty cells."""
        self._columns = _Columns(
            np.array([*(role * (1 + flag) for role, flag in zip(roles, is_flag, strict=True)), _VALUE], np.uint8),
            Spans.of_texts([*tags, ""]),
        )

    def baskets(self, rows: Tokens, place: Callable[[int], str], keep_empty: bool = False) -> Iterator[Baskets]:
        """`place` turns a position in the cells' data into words for a message."""
        longest_tag = int(self._columns.tags.lengths.max())
        room, values = self._reading.bytes_per_chunk, self._reading.cleaner.values(rows.names, pa.string())
        done, of_baskets = 0, {}
        if self._class_cell is not None:
            of_baskets = dict(basket_columns(self._reading, self._layout, column_of(rows, self._class_cell)))
        while done < rows.size:
            cells = rows.offsets[-1] - rows.offsets[done]
            names = Spans(np.empty(room, np.uint8), np.empty(cells, np.uint32), np.empty(cells, np.uint32))
            items = Tokens(names, np.zeros(rows.size - done + 1, np.int64))
            kept, blank_from = np.empty(rows.size - done, np.int64), 0 if keep_empty else self._blank_from
            stop, count, bad_cell = _read_cells(rows, values, done, self._columns, longest_tag, blank_from, items, kept)
            if bad_cell >= 0:
                column = self._names[bad_cell - rows.offsets[stop]]
                raise InputError(
                    f"{place(int(rows.names.starts[bad_cell]))}: {rows.names.text(bad_cell)!r} in column {column!r} "
                    "is not 0, 1, true, false or a count. Use --ignore-column, --missing or --layout table."
                )
            self._reading.skip(BLANK_ROWS, stop - done - count)
            room *= 2 if stop == done else 1
            done = stop
            if count:
                columns = {name: values.take(kept[:count]) for name, values in of_baskets.items()}
                yield Baskets(items.slice(0, count), keep_empty or self._keep_empty, columns)


def column_of(rows: Tokens, column: int) -> Spans:
    """Empty where a row is too short."""
    if not rows.names.size:
        return Spans(rows.names.data, np.zeros(rows.size, np.uint32), np.zeros(rows.size, np.uint32))
    cells = rows.offsets[:-1] + column
    return rows.names.take(cells, mode="clip").blanked(cells >= rows.offsets[1:])


def composite(parts: Sequence[Spans]) -> Spans:
    return functools.reduce(lambda left, right: _joined(left, right, KEY_GLUE.encode()), parts)


def basket_columns(reading: Reading, layout: Layout, classes: Spans) -> BasketColumns:
    """From the cells of the class column, as they were read."""
    if layout.label is None or not reading.has_classes:
        return {}
    values = reading.cleaner.values(classes, pa.string())
    if tag := layout.tag(layout.label):
        values = prefixed(tag.encode(), values)
    return {CLASS: normalised(values, reading.options.fold_case)}


def prefixed(prefix: bytes, values: Spans) -> Spans:
    """Empty values stay so."""
    prefixes = Spans.packed(np.frombuffer(bytearray(prefix), np.uint8), np.array([0, len(prefix)]))
    return _joined(prefixes.take(np.zeros(values.size, np.int64)), values)


def _joined(left: Spans, right: Spans, glue: bytes = b"") -> Spans:
    """Each pair of names as one, or empty where either is."""
    size = int(left.lengths.sum()) + int(right.lengths.sum()) + len(glue) * left.size
    data, offsets = np.empty(size + WORD_PADDING, np.uint8), np.zeros(left.size + 1, np.int64)
    _join(left, right, glue[0] if glue else -1, data, offsets)
    return Spans.packed(data, offsets)


def is_any_of(names: Spans, words: Sequence[str]) -> Bools:
    """Which names are one of the words, in any case."""
    found = np.zeros(names.size, np.bool_)
    _match_words(names, Spans.of_texts(words), found)
    return found


def equal_to(names: Spans, index: int) -> Bools:
    """Which names are the same as one of them."""
    found = np.empty(names.size, np.bool_)
    _match_name(names, index, found)
    return found


@kernel
def _match_name(names: Spans, index: int, found: Bools) -> None:
    first, last = bounds(names, index)
    for name in range(len(found)):
        start, end = bounds(names, name)
        found[name] = end - start == last - first and same_bytes(names.data, start, end, names.data, first)


@kernel
def _match_words(names: Spans, words: Spans, found: Bools) -> None:
    for word in range(len(words.starts)):
        first, last = bounds(words, word)
        beginning = word_at(words.data, first, last) | _LOWER_CASE
        for name in range(len(found)):
            start, end = bounds(names, name)
            if (end - start == last - first) & (word_at(names.data, start, end) | _LOWER_CASE == beginning):
                differences = 0
                for index in range(end - start):
                    differences |= (names.data[start + index] ^ words.data[first + index]) & ~0x20
                found[name] |= differences == 0


@kernel
def _join(left: Spans, right: Spans, glue: int, data: U8, offsets: I64) -> None:
    position = 0
    for index in range(len(left.starts)):
        if left.starts[index] < left.ends[index] and right.starts[index] < right.ends[index]:
            position = copy_name(left, index, data, position)
            data[position] = glue
            position = copy_name(right, index, data, position + (glue >= 0))
        offsets[index + 1] = position


@helper
def _flag(data: U8, start: int, end: int) -> int:
    """1 for true or a number above zero, 0 for false or zero, -1 for anything else."""
    position = points = 0
    is_positive = False
    for position in range(start, end + 1):
        digit = data[position] - signed(ord("0")) if position < end else -1
        is_point = position < end and ((data[position] == ord(".")) | (data[position] == ord(",")))
        if not (0 <= digit <= 9 or (is_point and points == 0)):
            break
        is_positive |= digit > 0
        points += is_point
    has_exponent = start < position < end - 2 and data[position] | 0x20 == ord("e") and data[position + 1] in _SIGNS
    if position == end or has_exponent:
        return int(is_positive)
    word = word_at(data, start, end) | _LOWER_CASE
    return 1 if word in _TRUE else 0 if word in _FALSE else -1


@kernel
def _read_cells(
    rows: Tokens,
    cells: Spans,
    first_row: int,
    columns: _Columns,
    longest_tag: int,
    blank_from: int,
    items: Tokens,
    kept: I64,
) -> tuple[int, int, int]:
    """`cells` are those of `rows`, cleaned. `kept` gets the row that each basket comes from.

    Returns the row at which it stopped, the rows written, and the cell that is no flag (or -1).
    """
    names = items.names
    size = position = count = 0
    for row in range(first_row, len(rows.offsets) - 1):
        is_blank = True
        for cell in range(rows.offsets[row], rows.offsets[row + 1]):
            column = min(cell - rows.offsets[row], len(columns.roles) - 1)
            start, end = bounds(cells, cell)
            is_blank &= rows.names.starts[cell] == rows.names.ends[cell]
            role = columns.roles[column]
            if role == _IGNORED or start == end:
                continue
            present = _flag(cells.data, start, end) if role == _FLAG else 1
            if present < 0:
                return row, count, cell
            if present:
                if position + longest_tag + end - start + WORD_PADDING > len(names.data):
                    return row, count, -1
                names.starts[size] = position
                position = copy_name(columns.tags, column, names.data, position)
                if role == _VALUE:
                    position = copy_name(cells, cell, names.data, position)
                names.ends[size] = position
                size += 1
        if not is_blank or rows.offsets[row + 1] - rows.offsets[row] >= blank_from:
            kept[count] = row
            count += 1
            items.offsets[count] = size
    return len(rows.offsets) - 1, count, -1
