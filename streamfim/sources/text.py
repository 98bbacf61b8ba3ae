"""A text file as chunks of whole records, and a chunk as rows of cells."""

import contextlib
import functools
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamfim.arrays.buffer_pool import BufferPool
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans, Tokens
from streamfim.errors import InputError, LimitError
from streamfim.jit.types import U8
from streamfim.memory.budget import format_bytes
from streamfim.memory.ledger import BUFFERS
from streamfim.options.values import WHITESPACE
from streamfim.sources import tokenise
from streamfim.sources.reading import BYTES_PER_CELL, Reading
from streamfim.sources.stream import Converted, Stream, Undecodable

_BYTE_ORDER_MARK = "\ufeff".encode()
_ROOM_AFTER_TEXT = np.zeros(1 + tokenise.PADDING, np.uint8)
_BYTES_PER_CELL_OF_TEXT = 2
_CELL_WEIGHT = 8
"""A cell takes as much memory as this many bytes of text."""
_LONG_LINE_ADVICE = "Check the line ends and quotes, give the basket as order lines, or raise --memory."
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def csv_line(cells: list[str]) -> str:
    """A row for `TextFile.of_rows`."""
    if _NEEDS_QUOTES.search("".join(cells)):
        cells = ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]
    return ",".join(cells) + "\n"


@dataclass
class Chunk:
    """Whole records of a text file, which one thread tokenises."""

    file: "TextFile"
    data: U8
    """The text, and the tokeniser's padding."""
    first_line: int

    @property
    def size(self) -> int:
        return len(self.data) - tokenise.PADDING

    @functools.cached_property
    def most_cells_and_rows(self) -> tuple[int, int]:
        return tokenise.most_cells_and_rows(self.data, self.size, ord(self.file.separator))

    def place(self, position: int) -> str:
        before = self.data[:position].tobytes()
        lines = before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")
        return f"{self.file.name}, line {self.first_line + lines:,}"

    def checked_text(self) -> U8:
        text = self.data[: self.size]
        try:
            if text.max() > 127:
                str(text.data, "utf-8")
        except UnicodeDecodeError as error:
            raise self.file.undecodable(self.place(error.start)) from None
        # Real exports have the odd stray NUL. In UTF-16 every other byte is one.
        if 4 * np.count_nonzero(text[:4096]) < 3 * len(text[:4096]) and self.first_line == 1:
            raise self.file.undecodable(self.place(int(text.argmin())))
        return text

    @contextlib.contextmanager
    def rows(self) -> Iterator[Tokens]:
        """The cells. This edits the text where it has escaped quotes."""
        self.checked_text()
        reading, separator = self.file.reading, ord(self.file.separator)
        cells, lines = self.most_cells_and_rows
        extra = BYTES_PER_CELL * (cells - 2 * reading.cells_per_chunk) + 2 * self.size
        if cells > reading.most_cells + self.file.chunk_bytes:
            raise self.too_many_cells()
        is_outsize = self.size > 2 * self.file.chunk_bytes and extra > 0
        with (
            reading.context.ledger.reserve(BUFFERS, extra) if is_outsize else contextlib.nullcontext(),
            (BufferPool() if is_outsize else reading.pool).lend(2 * cells + 2, np.uint32) as bounds,
        ):
            rows = Tokens(Spans(self.data, *bounds.reshape(2, -1)), np.zeros(lines + 2, np.int64))
            escape = tokenise.ESCAPES[self.file.quoting]
            count = tokenise.tokenise(rows, self.size, separator, escape)
            if count < 0:
                raise self.file.unclosed_quote(self.place(-1 - count), self.data[-1 - count :][:4096].tobytes())
            if separator == tokenise.SPACE and escape != tokenise.NO_QUOTES:
                tokenise.join_quoted_words(rows, count, self.size, escape)
            yield rows.slice(0, count)

    def check_widths(self, rows: Tokens, width: int, may_stop_short: bool) -> None:
        widths = np.diff(rows.offsets)
        if (widths == width).all():
            return
        filled = offsets_of(rows.names.lengths > 0)
        is_wrong = filled[rows.offsets[1:]] > filled[rows.offsets[:-1] + np.where(widths < width, 0, width)]
        for row in np.flatnonzero(is_wrong & ((widths > width) | (not may_stop_short)))[:1]:
            raise InputError(
                f"{self.place(int(rows.names.starts[rows.offsets[row]]))} has {widths[row]} cells where "
                f"{width} are expected. Look for a separator in a value that is not quoted, or a row cut short."
            )

    def too_many_cells(self) -> LimitError:
        limit = self.file.reading.most_cells
        return LimitError(f"{self.place(0)}: a line has more than the limit of {limit:,} items. {_LONG_LINE_ADVICE}")


class TextFile:
    """A stream of UTF-8 with look-ahead, which keeps count of its lines."""

    def __init__(self, reading: Reading, stream: Stream, encoding: str | None = None) -> None:
        self.reading = reading
        self.encoding = encoding or reading.options.encoding
        self.stream = stream
        self.name = stream.name
        self.separator, self.quoting = WHITESPACE, reading.options.quoting
        self.form: str | None = None
        """What the summary calls a sheet or another format that is read as if it were text."""
        self.chunk_bytes = _BYTES_PER_CELL_OF_TEXT * reading.cells_per_chunk
        self._blocks = stream.blocks(self.chunk_bytes, self.encoding)
        self._pending: deque[memoryview] = deque()
        self.line, self._skipped = 1, 0
        if self.peek(3) == _BYTE_ORDER_MARK:
            self.skip(3)

    @classmethod
    def of_rows(cls, reading: Reading, name: str, rows: Iterator[bytes], first_line: int) -> "TextFile":
        """The lines that a reader makes of another format. Their cells, if any, are as `csv_line` writes them."""
        text = cls(reading, Converted(name, rows), "utf-8")
        text.separator, text.quoting, text.line = ",", "csv", first_line
        return text

    def peek(self, size: int) -> bytes:
        return b"".join(self._next_pieces(size))

    def skip(self, size: int) -> None:
        self.line += len((self.peek(size) + b".").splitlines()) - 1
        self._skipped += size
        self._drop(size)

    def narrow_to(self, index: int, parts: int, file_bytes: int) -> None:
        """Read only one of several equal parts of what is left."""
        start, stop = (self._skipped + (file_bytes - self._skipped) * at // parts for at in (index, index + 1))
        self._blocks = self.stream.lines_between(start, stop, self.chunk_bytes, exact_start=index == 0)
        self._pending.clear()

    def preview(self, size: int) -> tuple[Chunk, int] | None:
        """The whole records among the next `size` bytes, or else the next record; and their number of lines."""
        while pieces := self._next_pieces(size + 1):
            data = np.concatenate([*(np.frombuffer(piece, np.uint8) for piece in pieces), _ROOM_AFTER_TEXT])
            length = len(data) - len(_ROOM_AFTER_TEXT)
            if length <= size:
                end, lines = length + (int(data[length - 1]) not in b"\r\n"), 0
                data[length:end] = tokenise.LF
            else:
                end, lines = tokenise.whole_records(data, length, ord(self.separator), tokenise.ESCAPES[self.quoting])
            if end:
                data[end:] = 0
                return Chunk(self, data[: end + tokenise.PADDING], self.line), lines
            if size >= self.reading.longest_line:
                raise self._too_long(data[:length].tobytes())
            size = min(2 * size, self.reading.longest_line)
        return None

    def chunks(self, may_grow: bool = False) -> Iterator[Chunk]:
        """With `may_grow`, text that has few cells for its size comes in chunks up to three times as large."""
        size = self.chunk_bytes
        while found := self.preview(size):
            (chunk, lines), tried = found, size
            if may_grow:
                share = chunk.size / (chunk.size + _CELL_WEIGHT * chunk.most_cells_and_rows[0])
                size = int(self.chunk_bytes * max(1, 3 * share))
            if tried <= 1.25 * size:
                self._drop(chunk.size)
                self.line += lines
                yield chunk

    def _next_pieces(self, size: int) -> list[memoryview]:
        pieces: list[memoryview] = []
        while size > 0 and (len(pieces) < len(self._pending) or self._read_block()):
            pieces.append(self._pending[len(pieces)][:size])
            size -= len(pieces[-1])
        return pieces

    def _read_block(self) -> bool:
        try:
            block = next(self._blocks, b"")
        except Undecodable as error:
            raise self.undecodable(f"{self.name}, line {error.lines_before + 1:,}") from None
        self._pending.extend([memoryview(block)] if block else [])
        return bool(block)

    def _drop(self, size: int) -> None:
        while self._pending and size >= len(self._pending[0]):
            size -= len(self._pending.popleft())
        if self._pending:
            self._pending[0] = self._pending[0][size:]

    def undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place} is not {self.encoding} text. Name the file's encoding with --encoding, such as cp1252 or utf-16."
        )

    def unclosed_quote(self, place: str, text: bytes, within: str = "") -> InputError:
        advice = "If quotes are part of the names, use --quoting none."
        if self.quoting == "csv" and b'\\"' in text:
            advice = "If a backslash escapes the quotes, use --quoting backslash."
        return InputError(f"{place}: a quote is opened and not closed{within}. {advice}")

    def _too_long(self, text: bytes) -> InputError:
        place, limit = f"{self.name}, line {self.line:,}", format_bytes(self.reading.longest_line)
        if b"\n" in text or b"\r" in text[:-1]:
            return self.unclosed_quote(place, text[:4096], f" within {limit}")
        return LimitError(f"{place} is longer than the limit of {limit}. {_LONG_LINE_ADVICE}")
