"""A file or pipe as blocks of UTF-8, whatever its compression and encoding."""

import codecs
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from streamfim import system
from streamfim.errors import InputError
from streamfim.memory.budget import MIB
from streamfim.runtime.context import Context
from streamfim.sources import compression
from streamfim.sources.files import STANDARD_INPUT, unreadable

_UNREADABLE = {
    "a zip archive or a workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "an Arrow or Feather file": rb"ARROW1\0",
    "an ARFF file": rb"(?i)@relation\s",
}


class Undecodable(Exception):
    """Bytes that are not text in the job's encoding."""

    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before


class Stream:
    """An open input file, or standard input."""

    def __init__(self, context: Context, file: str) -> None:
        self.name = "standard input" if file == STANDARD_INPUT else file
        self._context = context
        if file == STANDARD_INPUT and sys.stdin is None:
            raise InputError("Cannot read standard input: it is closed.")
        try:
            self._file: IO[bytes] = (
                open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
                if file == STANDARD_INPUT
                else Path(file).open("rb")  # noqa: SIM115
            )
            self._unread = self.magic = self._file.read(32)
        except OSError as error:
            raise unreadable(self.name, error) from None
        system.widen_pipe(self._file)
        self.archive = next((name for name, magic in compression.MAGIC.items() if re.match(magic, self.magic)), None)
        what = next((what for what, magic in _UNREADABLE.items() if re.match(magic, self.magic)), None)
        if what or re.search(r"\.(tar(\.\w+)?|tgz)$", file, re.IGNORECASE):
            self.close()
            raise InputError(f"{self.name} is {what or 'a tar archive'}. Unpack it, or save it as CSV or Parquet.")

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        self._file.close()

    def read(self, size: int) -> bytes:
        """The raw bytes, for a decompressor."""
        data, self._unread = self._unread[:size], self._unread[size:]
        data += self._file.read(size - len(data))
        self._context.profile.advance(len(data))
        return data

    def blocks(self, size: int, encoding: str) -> Iterator[bytes]:
        blocks = self._decompressed(size) if self.archive else iter(lambda: self.read(size), b"")
        return blocks if encoding == "utf-8" else _transcoded(blocks, encoding)

    def lines_between(self, start: int, stop: int, size: int, exact_start: bool) -> Iterator[bytes]:
        """Blocks of the lines that begin at or after `start`, and before `stop`."""
        self._unread = b""
        start, stop = start if exact_start else self._line_start(start), self._line_start(stop)
        self._file.seek(start)
        for position in range(start, stop, size):
            yield self.read(min(size, stop - position))

    def _line_start(self, position: int) -> int:
        self._file.seek(max(0, position - 1))
        while position and (piece := self._file.readline(MIB)) and not piece.endswith(b"\n"):
            pass
        return self._file.tell()

    def _decompressed(self, size: int) -> Iterator[bytes]:
        assert self.archive
        try:
            yield from compression.decompressed(self, self.archive, size, self._context.ledger)
        except compression.DAMAGE as error:
            place = f" near byte {self._file.tell():,}" if self._file.seekable() else ""
            raise InputError(f"{self.name} is a truncated or damaged {self.archive} file{place}: {error}") from None


def _transcoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder, lines = codecs.getincrementaldecoder(encoding)(), 0
    while True:
        block = next(blocks, b"")
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            raise Undecodable(lines + error.object[: error.start].count(b"\n")) from None
        except UnicodeError:
            raise Undecodable(lines) from None
        lines += text.count("\n")
        if text:
            yield text.encode()
        if not block:
            return
