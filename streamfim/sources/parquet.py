"""Parquet files, a few pages at a time, whatever the size of their row groups."""

import contextlib
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.arrays.arrow import view
from streamfim.errors import InputError
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.sources import footer, records
from streamfim.sources.column_chunks import BYTES_PER_CELL, ColumnChunk, Load
from streamfim.sources.footer_damage import check_row_group
from streamfim.sources.stream import Stream

MAGIC = b"PAR1"
METADATA_KEY = "streamfim"
"""In the schema of saved results."""
_DECODER_BYTES = 16 * KIB
"""For each column, besides its pages."""
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def is_parquet(stream: Stream, file: str) -> bool:
    """An item's name may start with PAR1 too, but not with a page header after it."""
    return stream.magic.startswith(MAGIC + b"\x15") or (
        bool(stream.magic) and file.lower().endswith((".parquet", ".pq"))
    )


class ParquetFile:
    """A file's footer, and its rows in batches. Arrow is given open files, since it tries a name as a URI."""

    def __init__(self, context: Context, path: str) -> None:
        self.path = path
        self._context = context
        with self.translating_errors():
            with Path(path).open("rb") as raw:
                size = footer.parsed_bytes(raw)
            if size > shares.PARQUET_FOOTER * context.budget.capacity:
                what = f"the footer of {path}, which takes {format_bytes(size)}"
                raise context.budget.shortage(what, size, shares.PARQUET_FOOTER, "write the file with fewer row groups")
            context.ledger.charge(BUFFERS, size, self)
            with pa.OSFile(path) as file, pq.ParquetFile(file) as opened:
                self.metadata, self.schema = opened.metadata, opened.schema_arrow
                self.leaves: dict[str, list[int]] = defaultdict(list)
                """The positions of the stored columns that make up each field."""
                self._inner_names: dict[int, list[str]] = {}
                for position, (name, *inner) in enumerate(opened.reader.column_paths):
                    self.leaves[name].append(position)
                    self._inner_names |= {position: inner} if inner else {}

    def keep_fields(self, column: str, paths: list[tuple[str, ...]]) -> None:
        """Read only these fields of a column of records. Writers differ in the names between the steps."""
        self.leaves[column] = [
            at for at in self.leaves[column] if any(set(path) <= set(self._inner_names[at]) for path in paths)
        ]

    @contextlib.contextmanager
    def translating_errors(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, LookupError) as error:
            cause = "".join(filter(str.isprintable, " ".join(str(error).split())))
            raise InputError(f"{self.path} is a truncated or damaged Parquet file{place}: {cause}") from None

    def batches(self, columns: Sequence[str], cells: int) -> Iterator[pa.RecordBatch]:
        for index in range(self.metadata.num_row_groups):
            with contextlib.closing(RowGroup(self._context, self, index, [columns])) as group:
                yield from group.batches(columns, cells)


class RowGroup:
    """Reads one group of its columns at a time, through one reader, which is slow to open on a wide file."""

    def __init__(self, context: Context, file: ParquetFile, index: int, column_groups: Sequence[Sequence[str]]) -> None:
        self._context, self._file, self._index = context, file, index
        self._place = f" in row group {index + 1}"
        self._open_files = contextlib.ExitStack()
        groups = list(map(self._leaves, column_groups))
        width = max(1, *map(len, groups))
        self._buffer_bytes = max(8 * KIB, MIB // width)
        small = context.budget.capacity // context.threads // 8 // width
        with file.translating_errors(self._place), Path(file.path).open("rb") as raw:
            metadata, schema = file.metadata.row_group(index), file.metadata.schema
            self.rows: int = metadata.num_rows
            leaves = list(itertools.chain(*groups))
            check_row_group(file.metadata, index, leaves, os.fstat(raw.fileno()).st_size)
            self._chunks = {at: ColumnChunk(raw, metadata.column(at), schema.column(at), small) for at in leaves}
        self.needs = max(map(self._needs, groups))
        if self.needs > shares.PARQUET_PAGES * context.budget.capacity:
            what = f"the pages of {file.path}{self._place}, which take {format_bytes(self.needs)}"
            raise context.budget.shortage(what, self.needs, shares.PARQUET_PAGES, "write the file with smaller pages")

    def close(self) -> None:
        self._open_files.close()

    def batches(self, columns: Sequence[str], cells: int) -> Iterator[pa.RecordBatch]:
        """Of about `cells` each, however unevenly the rows are filled."""
        leaves, ledger, done = self._leaves(columns), self._context.ledger, 0
        with ledger.reserve(BUFFERS, self._needs(leaves)), self._file.translating_errors(self._place):
            with Path(self._file.path).open("rb") as raw:
                load = Load.total([self._chunks[at].load(raw, self.rows, cells // len(leaves)) for at in leaves])
            # A row is decoded whole, however long it is.
            with ledger.reserve(BUFFERS, 2 * BYTES_PER_CELL * int(max(0, load.heaviest_row - cells))):
                for batch in self._reader.iter_batches(load.rows_within(0, cells), [self._index], leaves, False):
                    done += batch.num_rows
                    self._reader.set_batch_size(load.rows_within(done, cells))
                    self._check(batch)
                    yield batch
            if leaves and done != self.rows:
                raise ValueError(f"its pages hold {done:,} of its {self.rows:,} rows")
        self._context.profile.advance(sum(self._chunks[at].metadata.total_compressed_size for at in leaves))

    @functools.cached_property
    def _reader(self) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        # Of Arrow's ways to read, only this one holds less than the whole row group.
        reader.open(
            self._open_files.enter_context(pa.OSFile(self._file.path)),
            metadata=self._file.metadata,
            pre_buffer=False,
            buffer_size=self._buffer_bytes,
            read_dictionary=[at for at, chunk in self._chunks.items() if chunk.is_coded],
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        return reader

    def _leaves(self, columns: Sequence[str]) -> list[int]:
        return [at for name in dict.fromkeys(columns) for at in self._file.leaves[name]]

    def _needs(self, leaves: list[int]) -> int:
        chunks = [self._chunks[at] for at in leaves]
        buffers = sum(min(chunk.metadata.total_compressed_size, self._buffer_bytes) for chunk in chunks)
        return buffers + sum(chunk.page_bytes + _DECODER_BYTES for chunk in chunks)

    def _check(self, batch: pa.RecordBatch) -> None:
        """Arrow checks neither codes nor text while it reads."""
        leaves = ((at, leaf) for at, column in enumerate(batch.columns) for leaf in records.leaf_values(column))
        for position, values in leaves:
            if pa.types.is_dictionary(values.type):
                codes, values = view(values.indices.drop_null()), values.dictionary
                if len(codes) and int(codes.view(f"u{codes.itemsize}").max()) >= len(values):
                    raise ValueError("a value is not in its dictionary")
            if values.type in TEXT_TYPES and not _is_utf8(values):
                raise InputError(
                    f"The column {batch.schema.field(position).name!r} of {self._file.path} has text that is not "
                    f"UTF-8{self._place}. The file is damaged, or was written from wrongly decoded text."
                )


def _is_utf8(texts: pa.Array) -> bool:
    """Arrow's check goes value by value, so ASCII is spared it."""
    if texts.type == pa.string() and np.frombuffer(texts.buffers()[2] or b"", np.uint8).max(initial=0) < 128:
        return True
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
