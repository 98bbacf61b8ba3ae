"""Text with separators: finding its header and layout, and reading its rows by them."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Tokens
from streamfim.memory import shares
from streamfim.options.values import WHITESPACE
from streamfim.sources import cells, dialect, guard, packed, row_sample
from streamfim.sources.files import stamp
from streamfim.sources.layout import Layout, columns_given, folded, kind_of, resolve
from streamfim.sources.misreading import Misreading
from streamfim.sources.reading import BLANK_ROWS, TITLE_ROWS, TOTALS_ROWS, Baskets, Chunks, Lines, Reading
from streamfim.sources.shape import NUMBER, TextRows
from streamfim.sources.stream import Stream
from streamfim.sources.text import Chunk, TextFile

log = logging.getLogger("streamfim")

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 50_000
_LEAST_SAMPLE_ROWS = 3
"""However wide they are: a header, and two rows to compare it with."""
_BYTES_PER_COLUMN = 1000
"""Its name, in the several forms in which it is compared, and its cells in the sample."""
_START_BYTES = 4 * dialect.SAMPLE_BYTES
_TOTALS = ("total", "totals", "total:", "grand total", "subtotal")
_MARK = "\ufeff"
"""Where files were joined, each header may still have its byte-order mark."""
_LINE_END = re.compile(rb"\r\n|\r|\n|$")


def choose_separator(text: TextFile, given: str | None, otherwise: Callable[[], str | None]) -> None:
    reading = text.reading
    if not _can_be_read_again(text) and reading.facts.separator is None:
        reading.facts.start = _start_of(text)
    if declared := dialect.EXCEL_LINE.match(text.peek(256)):
        text.skip(declared.end())
    reading.facts.is_separator_chosen = bool(given or not declared)
    text.separator = (
        given
        or (declared and declared[1].decode("latin-1"))
        or dialect.prevailing_separator(text.peek(dialect.SAMPLE_BYTES))
        or otherwise()
        or reading.usual_separator
        or WHITESPACE
    )


def _can_be_read_again(text: TextFile) -> bool:
    return Path(text.name).is_file()


def _start_of(text: TextFile) -> str:
    """Whole lines. Those that were skipped are blank, so that the others keep their numbers."""
    start = text.peek(_START_BYTES)
    if len(start) == _START_BYTES:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
    return "\n" * (text.line - 1) + start.decode(errors="replace")


def separators_by_suffix(reading: Reading, files: list[str]) -> Callable[[str], str | None]:
    """A file whose lines each have one item shows no separator, so it takes that of the files like it."""

    @functools.cache
    def of_suffix(suffix: str) -> str | None:
        alike = [file for file in files if Path(file).suffix.lower() == suffix and stamp(file)]
        for file in alike[:8] if len(alike) > 1 else []:
            with contextlib.closing(Stream(reading.context, file)) as stream:
                sample = TextFile(reading, stream).peek(dialect.SAMPLE_BYTES)
            if separator := dialect.prevailing_separator(sample):
                return separator
        return None

    return lambda file: of_suffix(Path(file).suffix.lower())


def open_rows(reading: Reading, text: TextFile) -> Callable[[Chunk], Chunks] | None:
    """Move past the header, and return what reads a chunk; or None if the file has no rows."""
    options, (rows, row_ends) = reading.options, _sample(text)
    if not rows and len(whole := text.peek(dialect.SAMPLE_BYTES)) < dialect.SAMPLE_BYTES:
        reading.skip(BLANK_ROWS, len(whole.splitlines()) if reading.context.worker == 0 else 0)
        return None
    is_first_file = reading.facts.separator is None
    if is_first_file:
        _note_start(reading, text, row_ends)
    kind = kind_of(options, is_grid=options.class_column is not None and guard.is_grid(rows))
    named = {folded(name) for name in columns_given(options) if not name.isdecimal()}
    has_header = bool(rows) and not options.no_header and (kind != "baskets" or options.header or bool(named))
    if has_header:
        titles = _header_row(rows, named, kind)
        names, body = rows[titles], rows[titles + 1 :]
        while len(names) > 1 and not names[-1] and not any(row[len(names) - 1 :][:1] > [""] for row in body):
            names = names[:-1]
        reading.skip(TITLE_ROWS, titles if reading.context.worker == 0 else 0)
        text.skip(row_ends[titles])
    else:
        names, body = [str(column + 1) for column in range(max(map(len, rows), default=0))], rows
    may_have_lists = kind == "baskets" or (kind == "long" and not reading.facts.is_stated_by(options))
    if may_have_lists and options.item_column and (read := packed.open_rows(reading, text.name, kind, names, body)):
        reading.facts.has_lists = True
        return read
    if kind != "baskets" and len(names) > _most_columns(reading):
        what, size = f"the columns of {text.name}", 2 * _BYTES_PER_COLUMN * len(names)
        raise reading.context.budget.shortage(what, size, shares.TEXT_COLUMNS, "give it as order lines")
    layout = resolve(reading, text.name, kind, names)
    if kind == "baskets" and not (options.layout or options.class_column):
        kept = [[cell for at, cell in enumerate(row) if at not in layout.ignored] for row in body]
        if is_first_file:
            facts = reading.facts
            facts.is_layout_assumed, facts.first_rows = True, row_sample.shortened(kept)
            facts.names, facts.ignored = names[: row_sample.MOST_CELLS * has_header], sorted(layout.ignored)
        if not has_header and not layout.ignored:
            guard.check_baskets(text.name, kept)
    if kind != "baskets":
        is_by_position = not named or any(name.isdecimal() for name in columns_given(options))
        columns = [folded(name) for name in layout.names]
        reading.agree(text.name, "columns", columns if is_by_position else sorted(columns))
        try:
            _check_columns(text.name, layout, body, is_header_assumed=has_header and not (named or options.header))
        except Misreading as doubt:
            if not reading.facts.is_stated_by(options):
                doubt.to_insist = doubt.to_insist or reading.facts.as_options()
                raise
            log.warning("%s It is read as you said.", doubt)
    reading.set_item_type(text.name, pa.string())
    reading.set_key_types(text.name, [pa.string()] * len(layout.keys))
    form = text.form or f"text with {dialect.NAMES.get(text.separator, repr(text.separator))}"
    reading.describe(f"{form}, {layout.describe()}")
    return _ChunkReader(reading, layout, has_header).read


def _note_start(reading: Reading, text: TextFile, row_ends: list[int]) -> None:
    facts, given = reading.facts, reading.options.separator
    facts.origin, facts.separator = text.name, text.separator
    facts.is_separator_remembered = not given and text.separator == reading.usual_separator != WHITESPACE
    if len(row_ends) > 2:
        start = text.peek(row_ends[2])
        lines = [len(start[:end].splitlines()) for end in row_ends[:3]]
        facts.first_row_line = text.line - 1 + lines[0]
        facts.is_first_row_apart = lines[1] - lines[0] > 1 == lines[2] - lines[1]


def _most_columns(reading: Reading) -> int:
    return int(shares.TEXT_COLUMNS * reading.context.budget.capacity) // _BYTES_PER_COLUMN


def _check_columns(origin: str, layout: Layout, body: TextRows, is_header_assumed: bool) -> None:
    if is_header_assumed:
        guard.check_header(origin, layout, body)
    if layout.item is not None:
        mark = packed.packing_of([row[layout.item] for row in body if len(row) > layout.item])
        guard.check_lines(origin, layout, body, mark)
    if layout.kind == "onehot":
        guard.check_onehot(origin, layout, body)
    if layout.kind == "table" and is_header_assumed:
        guard.check_table(origin, body)


def _header_row(rows: TextRows, named: set[str], kind: str) -> int:
    """The first row that has the most of the named columns; with none named, the first that is no title."""
    matches = [len(named & set(map(folded, row))) for row in rows[:50]]
    if any(matches) or kind == "baskets":
        return matches.index(max(matches))
    return next((at for at, row in enumerate(rows[:10]) if any(row[1:])), 0)


def _sample(text: TextFile) -> tuple[TextRows, list[int]]:
    """The first rows that are not blank, and the byte at which each ends."""
    first_line = _LINE_END.search(text.peek(dialect.SAMPLE_BYTES))
    found = text.preview(max(dialect.SAMPLE_BYTES, 16 * (first_line.end() if first_line else 0)))
    if found is None:
        return [], []
    rows, row_ends = [], []
    with found[0].rows() as tokens:
        data = tokens.names.data.tobytes()
        for start, stop in pairwise(tokens.offsets[: 10 * _SAMPLE_ROWS].tolist()):
            names = tokens.names.slice(start, min(stop, start + _most_columns(text.reading) + 1))
            spans = zip(names.starts.tolist(), names.ends.tolist(), strict=True)
            row = [data[begin:end].decode().strip() for begin, end in spans]
            if any(row):
                line_end = _LINE_END.search(data, tokens.names.ends[stop - 1])
                assert line_end
                rows.append(row)
                row_ends.append(line_end.end())
            if len(rows) == _SAMPLE_ROWS or (stop > _SAMPLE_CELLS and len(rows) >= _LEAST_SAMPLE_ROWS):
                break
    return rows, row_ends


class _ChunkReader:
    """Reads chunks of one file by its layout."""

    def __init__(self, reading: Reading, layout: Layout, has_header: bool) -> None:
        self._reading = reading
        self._layout = layout
        self._has_header = has_header
        is_plain = layout.kind == "baskets" and not layout.ignored and layout.label is None and not reading.model
        is_direct = is_plain or layout.kind == "long"
        self._cells = None if is_direct else cells.CellReader(reading, layout, range(len(layout.names)))

    def read(self, chunk: Chunk) -> Chunks:
        with chunk.rows() as rows:
            if self._layout.kind != "baskets":
                # In a table, a short row would shift cells unseen. Among order lines it may be a total.
                chunk.check_widths(rows, len(self._layout.names), may_stop_short=self._layout.kind == "long")
            if self._cells:
                for stretch in self._data_rows(rows):
                    yield from self._cells.baskets(stretch, chunk.place)
            elif self._layout.kind == "long":
                yield from self._lines(rows)
            else:
                yield Baskets(rows, keep_empty=self._reading.keeps_rows)

    def _data_rows(self, rows: Tokens) -> Iterator[Tokens]:
        """The stretches between repeated headers, and totals that are labelled in the first column."""
        layout, first, is_other = self._layout, cells.column_of(rows, 0), np.zeros(rows.size, np.bool_)
        if self._has_header and len(layout.names) > 1:
            is_other = cells.is_any_of(first, [layout.names[0], _MARK + layout.names[0]])
            is_other &= cells.is_any_of(cells.column_of(rows, 1), layout.names[1:2])
        if 0 in layout.ignored:
            is_other |= cells.is_any_of(first, _TOTALS)
        elif layout.kind == "table" and not self._reading.keeps_rows:
            for row in np.flatnonzero(cells.is_any_of(first, _TOTALS)).tolist():
                # A category may be called Total too, but a row of sums has only numbers and gaps.
                sums = rows.row(row)[1:]
                is_other[row] |= any(sums) and not all(sums) and all(map(NUMBER.fullmatch, filter(None, sums)))
        self._reading.skip(TOTALS_ROWS, int(is_other.sum()))
        edges = [-1, *np.flatnonzero(is_other).tolist(), rows.size]
        return (rows.slice(before + 1, after) for before, after in pairwise(edges) if before + 1 < after)

    def _lines(self, rows: Tokens) -> Iterator[Lines]:
        layout = self._layout
        assert layout.item is not None
        parts = [self._reading.cleaner.values(cells.column_of(rows, key), pa.string()) for key in layout.keys]
        items = cells.column_of(rows, layout.item)
        is_other = cells.is_any_of(parts[0], _TOTALS)
        if layout.item and layout.keys[0]:
            is_other |= cells.is_any_of(cells.column_of(rows, 0), _TOTALS) & (items.lengths == 0)
        if self._has_header:
            key_name, item_name = layout.names[layout.keys[0]], layout.names[layout.item]
            if (is_header := cells.is_any_of(parts[0], [key_name, _MARK + key_name])).any():
                is_other |= is_header & cells.is_any_of(items, [item_name, _MARK + item_name])
        is_blank = (parts[0].lengths | items.lengths) == 0
        if is_blank.any():
            is_blank &= np.diff(offsets_of(rows.names.lengths)[rows.offsets]) == 0
        self._reading.skip(TOTALS_ROWS, int(is_other.sum()))
        self._reading.skip(BLANK_ROWS, int(is_blank.sum()))
        lines = Lines(cells.composite(parts), items)
        if layout.label is not None:
            classes = cells.column_of(rows, layout.label)
            lines = lines._replace(columns=cells.basket_columns(self._reading, layout, classes))
        yield lines.take(np.flatnonzero(~(is_other | is_blank))) if (is_other | is_blank).any() else lines
