"""Finding damage in a Parquet footer before it can end the process.

When `RowGroupMetaData.column` meets a column that contradicts the schema, pyarrow lets the C++ exception escape,
and the process aborts. Its reader makes the same objects, and does raise. So a reader goes first, on a file that
gives it no page to decode.
"""

import contextlib
import io
from collections.abc import Sequence

import pyarrow.parquet as pq

_BUFFER_BYTES = 64


class _ReachedThePages(Exception):
    """The reader has accepted the footer."""


class _WithoutPages(io.RawIOBase):
    """A file that has a size, and nothing else."""

    def __init__(self, size: int) -> None:
        self._size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._size

    def tell(self) -> int:
        return self._size

    def read(self, size: int = -1) -> bytes:
        raise _ReachedThePages


def check_row_group(metadata: pq.FileMetaData, index: int, leaves: Sequence[int], file_bytes: int) -> None:
    """Raises Arrow's error if the footer describes one of these stored columns wrongly."""
    reader = pq.ParquetReader()
    reader.open(_WithoutPages(file_bytes), metadata=metadata, pre_buffer=False, buffer_size=_BUFFER_BYTES)
    with contextlib.suppress(_ReachedThePages):
        next(reader.iter_batches(1, [index], list(leaves), False), None)
