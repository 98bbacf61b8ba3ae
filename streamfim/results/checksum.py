"""A checksum of a whole Parquet file.

Parquet's own checksums leave out the page headers and the footer, which holds the row counts and the metadata.
This one covers every byte. It stands just before the footer, where other readers do not look. So a program that
rewrites the file, even with its metadata, leaves no stale checksum behind.
"""

import functools
import zlib
from pathlib import Path
from typing import IO

from streamfim.memory.budget import MIB

_MARK = b"streamfim crc32:"
_STAMP_BYTES = len(_MARK) + 4
_TAIL_BYTES = 8
"""A Parquet file ends with its footer's length and PAR1."""


class ChecksummedSink:
    """What Arrow writes to. It also tells its position, which a pipe cannot."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._crc = 0
        self._ending: bytearray | None = None
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self._ending is not None:
            self._ending += data
        else:
            self._crc = zlib.crc32(data, self._crc)
            self._file.write(data)

    def hold_ending(self) -> None:
        """Call before the footer is written."""
        self._ending = bytearray()

    def finish(self) -> None:
        """Write what was held, with the checksum before the footer."""
        assert self._ending is not None
        ending = memoryview(self._ending)
        footer = len(ending) - _footer_bytes(bytes(ending[-_TAIL_BYTES:]))
        for piece in (ending[:footer], _MARK + zlib.crc32(ending, self._crc).to_bytes(4, "little"), ending[footer:]):
            self._file.write(piece)
        self.size += _STAMP_BYTES

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """The file is its owner's to close."""


def verify(path: str) -> bool:
    """Whether the file has a checksum. Raises ValueError if it does not match."""
    with Path(path).open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(0, size - _TAIL_BYTES))
        footer = size - _footer_bytes(file.read())
        if footer < 0:
            raise ValueError("its end is missing")
        start = file.seek(max(0, footer - _STAMP_BYTES))
        stamp = file.read(_STAMP_BYTES)
        if not stamp.startswith(_MARK):
            if _MARK[:8] in stamp or _MARK[-8:] in stamp:
                raise ValueError("its checksum cannot be read")
            return False
        crc = 0
        for first, last in ((0, start), (footer, size)):
            file.seek(first)
            blocks = (file.read(min(MIB, last - position)) for position in range(first, last, MIB))
            crc = functools.reduce(lambda so_far, block: zlib.crc32(block, so_far), blocks, crc)
    if stamp[len(_MARK) :] != crc.to_bytes(4, "little"):
        raise ValueError("its checksum does not match")
    return True


def _footer_bytes(tail: bytes) -> int:
    return int.from_bytes(tail[:4], "little") + _TAIL_BYTES
