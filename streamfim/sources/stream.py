"""A file or pipe as blocks of UTF-8, whatever its compression and encoding."""

import codecs
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from streamfim import system
from streamfim.errors import InputError, unreadable
from streamfim.memory.budget import MIB
from streamfim.runtime.context import Context
from streamfim.sources import compression
from streamfim.sources.files import STANDARD_INPUT, stamp

_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or has a password. Save it as plain .xlsx, or as CSV",
    rb"ARROW1\0": "an Arrow or Feather file. Save it as CSV or Parquet",
}
_TAR = "a tar archive. Unpack it, or pack the files as zip"


class Undecodable(Exception):
    """Bytes that are not text in the job's encoding."""

    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before


class Stream:
    """An open input file, standard input, or a member of an archive."""

    is_file = False
    """Whether its name is that of a regular file, which can be opened again and read in parts."""

    def __init__(self, context: Context, file: str, member: Any = None) -> None:
        """With the open `member`, `file` is only its name."""
        self.name = "standard input" if file == STANDARD_INPUT else file
        self._context, self._is_member = context, member is not None
        try:
            self._file: IO[bytes] = member or _open(file)
            self._unread = self.magic = self._file.read(32)
        except OSError as error:
            raise unreadable(self.name, error) from None
        if not member:
            system.widen_pipe(self._file)
            self.is_file = stamp(file) is not None
        self.archive = next((name for name, magic in compression.MAGIC.items() if re.match(magic, self.magic)), None)
        what = next((what for magic, what in _UNREADABLE.items() if re.match(magic, self.magic)), None)
        if what or re.search(r"\.(tar(\.\w+)?|tgz)$", file, re.IGNORECASE):
            self.close()
            raise InputError(f"{self.name} is {what or _TAR}.")

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        self._file.close()

    def read(self, size: int) -> bytes:
        """The raw bytes, for a decompressor."""
        data, self._unread = self._unread[:size], self._unread[size:]
        data += self._file.read(size - len(data))
        self._context.profile.advance(0 if self._is_member else len(data))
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


class Converted(Stream):
    """The UTF-8 that a reader makes of another format."""

    def __init__(self, name: str, blocks: Iterator[bytes]) -> None:
        self.name, self.archive, self.magic, self._blocks = name, None, b"", blocks

    def blocks(self, size: int, encoding: str) -> Iterator[bytes]:
        block = bytearray()
        for piece in self._blocks:
            block += piece
            if len(block) >= min(size, MIB // 8):
                yield bytes(block)
                block.clear()
        yield bytes(block)


def _open(file: str) -> IO[bytes]:
    if file != STANDARD_INPUT:
        return Path(file).open("rb")
    if sys.stdin is None:
        raise InputError("Cannot read standard input: it is closed.")
    return open(sys.stdin.fileno(), "rb", closefd=False)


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
