"""A file or pipe as blocks of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from streamfim import system
from streamfim.errors import InputError
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.site import Site
from streamfim.sources.files import STANDARD_INPUT, unreadable

_ARCHIVES: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\x00", lzma.LZMAFile),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", lambda file: pa.CompressedInputStream(file, "zstd")),
}
_UNREADABLE = {
    "a zip archive or a workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "an Arrow or Feather file": rb"ARROW1\0",
    "an ARFF file": rb"(?i)@relation\s",
}


class Undecodable(Exception):
    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before


class Stream:
    def __init__(self, site: Site, file: str) -> None:
        self.name = "standard input" if file == STANDARD_INPUT else file
        self._site = site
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
        self.archive = next((name for name, (magic, _) in _ARCHIVES.items() if re.match(magic, self.magic)), None)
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
        self._site.profile.advance(len(data))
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
        with self._site.ledger.reserve(BUFFERS, self._window_bytes()):
            stream = _ARCHIVES[self.archive][1](self)
            try:
                yield from iter(lambda: stream.read(size), b"")
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                place = f" near byte {self._file.tell():,}" if self._file.seekable() else ""
                raise InputError(f"{self.name} is a truncated or damaged {self.archive} file{place}: {error}") from None

    def _window_bytes(self) -> int:
        """The history that the decompressor keeps, which the archive's header states."""
        if self.archive == "xz" and (found := re.search(rb"\x21\x01(.)", self.magic[14:], re.DOTALL)):
            return (2 | found[1][0] & 1) << (found[1][0] // 2 + 11)
        if self.archive == "zstd" and len(self.magic) > 9 and self.magic[0] == 0x28:
            if not self.magic[4] & 0x20:
                return MIB + (8 + self.magic[5] % 8 << 7 + self.magic[5] // 8)
            return MIB + int.from_bytes(self.magic[5 : 5 + (1 << (self.magic[4] >> 6))], "little")
        return 4 * MIB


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
