"""Parquet files, a few pages at a time, whatever the size of their row groups."""

import bisect
import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim.errors import InputError
from streamfim.items.arrow import text_scalar
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.site import Site
from streamfim.sources import pages
from streamfim.sources.batches import BatchReader
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.reading import Chunks, Reading, Tasks

MAGIC = b"PAR1"
METADATA_KEY = "streamfim"
"""In the schema of saved results."""
_FOOTER_GROWTH = 8
_PAGE_SHARE = 0.5


class ParquetFile:
    def __init__(self, site: Site, path: str) -> None:
        self.path = path
        self._site = site
        with self.translating_errors(), Path(path).open("rb") as file:
            file.seek(-8, 2)
            tail = file.read()
            footer_bytes = int.from_bytes(tail[:4], "little") if tail.endswith(MAGIC) else 0
            site.ledger.charge(BUFFERS, _FOOTER_GROWTH * footer_bytes, self)
            with pq.ParquetFile(path) as opened:
                self.metadata, self.schema = opened.metadata, opened.schema_arrow

    @contextlib.contextmanager
    def translating_errors(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, LookupError, StopIteration) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self.path} is a truncated or damaged Parquet file{place}: {cause}") from None

    def batches(self, columns: Sequence[str], cells: int) -> Iterator[pa.RecordBatch]:
        for index in range(self.metadata.num_row_groups):
            yield from RowGroup(self._site, self, index, columns).batches(cells)


class RowGroup:
    def __init__(self, site: Site, file: ParquetFile, index: int, columns: Sequence[str]) -> None:
        self._site, self._file, self._index, self._columns = site, file, index, list(columns)
        group, wanted = file.metadata.row_group(index), set(columns)
        self._rows = group.num_rows
        self._chunks = [
            chunk
            for chunk in map(group.column, range(group.num_columns))
            if chunk.path_in_schema in wanted or chunk.path_in_schema.rsplit(".", 2)[0] in wanted
        ]
        self._buffer_bytes = max(8 * KIB, MIB // max(1, len(self._chunks)))
        self._place = f" in row group {index + 1}"
        self._coded: list[str] = []
        self.needs = 0
        with file.translating_errors(self._place), Path(file.path).open("rb") as raw:
            for chunk in self._chunks:
                size = chunk.total_uncompressed_size
                is_small = size * len(self._chunks) <= site.budget.capacity // site.threads // 8
                found = pages.Pages(2 * size, 0, True) if is_small else pages.measure(raw, chunk)
                self.needs += found.largest + 4 * found.dictionary + min(size, self._buffer_bytes)
                if found.all_coded and chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY":
                    self._coded.append(chunk.path_in_schema)
        if self.needs > _PAGE_SHARE * site.budget.capacity:
            what = f"the pages of {file.path}{self._place}, which take {format_bytes(self.needs)}"
            raise site.budget.shortage(what, self.needs, _PAGE_SHARE, "write the file with smaller pages")

    def batches(self, cells: int) -> Iterator[pa.RecordBatch]:
        file = self._file
        # Of Arrow's ways to read, only this one holds less than the whole row group.
        options = {"pre_buffer": False, "buffer_size": self._buffer_bytes, "read_dictionary": self._coded}
        with (
            self._site.ledger.reserve(BUFFERS, self.needs),
            file.translating_errors(self._place),
            pq.ParquetFile(file.path, metadata=file.metadata, **options) as opened,
        ):
            ends, done = self._batch_ends(cells), 0
            for batch in opened.iter_batches(ends[0], [self._index], self._columns, use_threads=False):
                done += batch.num_rows
                opened.reader.set_batch_size(ends[bisect.bisect_right(ends, done)] - done)
                yield batch
        self._site.profile.advance(sum(chunk.total_compressed_size for chunk in self._chunks))

    def _batch_ends(self, cells: int) -> list[int]:
        """The rows at which batches of about `cells` end, however unevenly the rows are filled. One more follows."""
        with Path(self._file.path).open("rb") as raw:
            loads = [
                pages.load_by_row(raw, chunk, self._rows, 2 * cells // len(self._chunks)) for chunk in self._chunks
            ]
        rows = np.unique(np.concatenate([[0], *(load.rows for load in loads)]))
        total = sum((np.interp(rows, *load) for load in loads), np.zeros(len(rows)))
        ends = np.ceil(np.interp(np.arange(cells, total[-1], cells), total, rows)).astype(int).tolist()
        return [*(max(1, end) for end in ends), self._rows + 1]


def tasks(reading: Reading, path: str, is_only_file: bool) -> Tasks:
    site = reading.site
    file = ParquetFile(site, path)
    if METADATA_KEY.encode() in (file.schema.metadata or {}) and not columns_given(reading.job):
        raise InputError(
            f"{path} holds results of streamfim, not baskets. For rules from saved itemsets, use: streamfim rules "
            f"--itemsets {path}. To mine its rows as baskets, name their column with --item-column."
        )
    constants = _partition_columns(reading, path, file.schema)
    index, named = (
        (file.schema.pandas_metadata or {}).get("index_columns", []),
        set(map(folded, columns_given(reading.job))),
    )
    # A frame's index is only a column if the user names it, as when the frame is given itself.
    stored = [field for field in file.schema if field.name not in index or folded(field.name) in named]
    schema = pa.schema([*stored, *(pa.field(name, pa.string()) for name in constants)])

    def completed(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, value in constants.items():
            batch = batch.append_column(name, pa.repeat(text_scalar(value), batch.num_rows))
        return batch

    def first() -> pa.RecordBatch | None:
        batches = file.batches([field.name for field in stored], cells=200 * len(stored))
        return next(map(completed, batches), None)

    reader = BatchReader(reading, path, "Parquet", schema, first)
    columns = [name for name in reader.columns if name not in constants]

    def read(batches: Iterator[pa.RecordBatch]) -> Chunks:
        for batch in batches:
            yield from reader.read(completed(batch))

    batches_of = functools.partial(RowGroup.batches, cells=reader.cells_per_batch)
    has_few_groups = is_only_file and file.metadata.num_row_groups < 2 * site.threads * site.sites
    for index in range(file.metadata.num_row_groups):
        if not reading.is_my_turn():
            continue
        group = RowGroup(site, file, index, columns)
        if has_few_groups or group.needs > site.budget.capacity // site.threads // 3:
            # One thread at a time decodes, and all of them work on the batches.
            yield from (read(iter([batch])) for batch in batches_of(group))
        else:
            yield read(batches_of(group))


def _partition_columns(reading: Reading, path: str, schema: pa.Schema) -> dict[str, str]:
    """The columns that Hive keeps in folder names, such as `year=2024`, as far as the layout wants them."""
    job = reading.job
    named = set(map(folded, columns_given(job)))
    pairs = (map(unquote, folder.split("=", 1)) for folder in Path(path).parent.parts if "=" in folder)
    return {
        name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value
        for name, value in pairs
        if name not in schema.names and (folded(name) in named or job.layout == "table")
    }
