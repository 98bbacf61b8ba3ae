"""Compressed files. One may hold many frames (xz and bzip2 call them streams), each with a window of its own.

The standard library's file classes stop in silence at a later frame that does not start well, and do not say
how much memory a frame takes. So the frames are taken one by one here.
"""

import bz2
import contextlib
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from streamfim.errors import LimitError
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import BUFFERS, Ledger

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

_INPUT_BYTES = 128 * KIB
_HEADER_BYTES = 12 + 1024
"""The longest headers that state a window: those of an xz stream and its first block."""
_DECODER_BYTES = MIB
"""What a decoder takes besides its window."""
_ZSTD_LARGEST_WINDOW_LOG = 31


class RawFile(Protocol):
    """The compressed bytes, and the name to give them in messages."""

    name: str

    def read(self, size: int) -> bytes: ...


@dataclass(frozen=True)
class _Codec:
    """How one format's frames are decoded."""

    window: Callable[[bytes], int]
    """The history that the frame with this header keeps."""
    decoder: Callable[[int], Any]
    """Takes the bytes that were granted."""
    padding: bytes = b""
    """What may stand between frames and after them, any number of times."""


def decompressed(file: RawFile, form: str, size: int, ledger: Ledger) -> Iterator[bytes]:
    """Blocks of `size` bytes. Raises one of `DAMAGE` unless every byte belongs to a whole frame."""
    if form == "gzip":
        # Its window is always 32 KiB, and its file class does refuse what follows the last frame.
        source: Any = file
        with ledger.reserve(BUFFERS, _DECODER_BYTES), gzip.GzipFile(fileobj=source) as unpacked:
            yield from iter(lambda: unpacked.read(size), b"")
        return
    frames, block = _Frames(file, _CODECS[form], ledger), bytearray()
    for piece in frames.pieces(lambda: size - len(block)):
        block.extend(piece)
        if len(block) == size:
            yield bytes(block)
            block.clear()
    if block:
        yield bytes(block)


class _Frames:
    """A file's frames in turn, each decoded inside a grant for its window."""

    def __init__(self, file: RawFile, codec: _Codec, ledger: Ledger) -> None:
        self._file, self._codec, self._ledger = file, codec, ledger
        self._unread = b""

    def pieces(self, most: Callable[[], int]) -> Iterator[bytes]:
        while self._find_frame():
            window = self._codec.window(self._unread)
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(self._ledger.reserve(BUFFERS, window + _DECODER_BYTES))
                except LimitError:
                    what = f"the {format_bytes(window)} window that {self._file.name} was compressed with"
                    instead = "decompress the file first"
                    raise self._ledger.budget.shortage(what, window, shares.COMPRESSION_WINDOW, instead) from None
                yield from self._decoded(self._codec.decoder(window + _DECODER_BYTES), most)

    def _find_frame(self) -> bool:
        """Moves past any padding, and reads the next frame's header. False at the end of the file."""
        padding = self._codec.padding
        while True:
            if len(self._unread) < _HEADER_BYTES:
                self._unread += self._file.read(_INPUT_BYTES)
            if not (found := padding and re.match(b"(?:%s)+" % padding, self._unread)):
                return bool(self._unread)
            self._unread = self._unread[found.end() :]

    def _decoded(self, decoder: Any, most: Callable[[], int]) -> Iterator[bytes]:
        while not decoder.eof:
            data = b""
            if decoder.needs_input:
                data, self._unread = self._unread or self._file.read(_INPUT_BYTES), b""
                if not data:
                    raise EOFError("it ends in the middle of the data")
            try:
                yield decoder.decompress(data, most())
            except lzma.LZMAError as error:
                if "memory usage limit" not in str(error).lower():
                    raise
                raise LimitError(
                    f"{self._file.name} has an xz block with a larger window than its first. Decompress the file first."
                ) from None
        self._unread = decoder.unused_data


def _xz_window(header: bytes) -> int:
    """The first block's. Its header ends with the LZMA2 filter, padding, and a CRC-32."""
    block = header[12 : 12 + 4 * (header[12] + 1)] if len(header) > 12 else b""
    fields, checksum = block[:-4], int.from_bytes(block[-4:], "little")
    found = re.search(rb"\x21\x01([\0-\x28])\0*\Z", fields)
    if not found or zlib.crc32(fields) != checksum:
        return 0
    code = found[1][0]
    return (2 + code % 2) << (code // 2 + 11)


def _zstd_window(header: bytes) -> int:
    """RFC 8878, section 3.1.1.1. No more is kept than the content, where the frame states its size."""
    if not header.startswith(b"\x28\xb5\x2f\xfd") or len(header) < 6:
        return 0
    descriptor = header[4]
    is_one_segment = descriptor >> 5 & 1
    start = 6 - is_one_segment + (0, 1, 2, 4)[descriptor & 3]
    width = (is_one_segment, 2, 4, 8)[descriptor >> 6]
    sizes = [int.from_bytes(header[start : start + width], "little") + 256 * (width == 2)] if width else []
    if not is_one_segment:
        exponent, mantissa = divmod(header[5], 8)
        sizes.append((8 + mantissa) << (7 + exponent))
    # The decoder refuses a larger window as damage, before it allocates.
    return min(sizes) if min(sizes) <= 1 << _ZSTD_LARGEST_WINDOW_LOG else 0


_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_LARGEST_WINDOW_LOG}
_CODECS = {
    "bzip2": _Codec(lambda header: 3 * MIB, lambda granted: bz2.BZ2Decompressor()),
    "xz": _Codec(_xz_window, lambda granted: lzma.LZMADecompressor(lzma.FORMAT_XZ, granted), padding=bytes(4)),
    "zstd": _Codec(_zstd_window, lambda granted: zstd.ZstdDecompressor(options=_ZSTD_OPTIONS)),
}
