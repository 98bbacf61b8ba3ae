"""A Parquet file as input: its row groups as tasks, and the columns that Hive keeps in folder names."""

import contextlib
import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from streamfim.arrays.arrow import text_scalar
from streamfim.errors import InputError
from streamfim.options.options import Options
from streamfim.sources import wide
from streamfim.sources.batches import BatchReader, sample_rows
from streamfim.sources.expansion import Columns
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.parquet import METADATA_KEY, ParquetFile, RowGroup
from streamfim.sources.reading import Chunks, Reading, Tasks
from streamfim.system import shell_command


def tasks(reading: Reading, path: str, is_only_file: bool) -> Tasks:
    context, table = reading.context, _Table(reading, path)
    if table.is_empty and not is_only_file:
        return  # pandas has no values to take an empty part's types from, so they say nothing.
    reader, row_groups = BatchReader(reading, path, "Parquet", table.schema, table.first), table.row_groups
    table.keep_fields(reader.paths)

    def read(group: RowGroup) -> Chunks:
        with contextlib.closing(group):
            if reader.is_wide:
                yield from reader.read_by_groups(
                    group.rows, lambda columns: table.batches(group, columns, reader.cells_per_batch)
                )
            else:
                for batch in table.batches(group, reader.used, reader.cells_per_batch):
                    yield from reader.read(batch)

    has_few_groups = is_only_file and row_groups < 2 * context.threads * context.workers
    for index in range(row_groups):
        if not reading.is_my_turn():
            continue
        group = table.row_group(index, reader.used)
        if not (has_few_groups or group.needs > context.budget.capacity // context.threads // 3):
            yield read(group)
        elif reader.is_wide:
            yield from (iter([chunk]) for chunk in read(group))
        else:
            # One thread at a time decodes, and all of them work on the batches.
            with contextlib.closing(group):
                yield from map(reader.read, table.batches(group, reader.used, reader.cells_per_batch))


class _Table:
    """The columns that a user sees in a file: without a frame's index, and with those of its folders."""

    def __init__(self, reading: Reading, path: str) -> None:
        self._context, self._file = reading.context, ParquetFile(reading.context, path)
        self.row_groups: int = self._file.metadata.num_row_groups
        groups = map(self._file.metadata.row_group, range(self.row_groups))
        self.is_empty = not self._file.metadata.num_rows and not any(group.num_rows for group in groups)
        stored, named = self._file.schema, set(map(folded, columns_given(reading.options)))
        if METADATA_KEY.encode() in (stored.metadata or {}) and not named:
            for_rules = f" To make rules from them, give it as {shell_command(['--itemsets', path])}."
            raise InputError(
                f"{path} holds results of streamfim, not baskets.{for_rules if 'items' in stored.names else ''} "
                "To mine its rows as baskets, name their column with --item-column."
            )
        with self._file.translating_errors():
            index = (stored.pandas_metadata or {}).get("index_columns", [])
            # A frame's index is only a column if the user names it, as when the frame is given itself.
            fields = [field for field in stored if field.name not in index or folded(field.name) in named]
        self._constants = {
            name: value
            for name, value in _folder_columns(reading.options, path).items()
            if name not in self._file.leaves
        }
        self.schema = pa.schema([*fields, *(pa.field(name, pa.string()) for name in self._constants)])
        self._names: list[str] = self.schema.names

    def keep_fields(self, paths: dict[int, list[tuple[str, ...]]]) -> None:
        for column, ways in paths.items():
            if all(ways):
                self._file.keep_fields(self._names[column], ways)

    def row_group(self, index: int, columns: Sequence[int]) -> RowGroup:
        return RowGroup(self._context, self._file, index, list(map(self._stored, wide.groups_of(columns))))

    def batches(self, group: RowGroup, columns: Sequence[int], cells: int) -> Iterator[Columns]:
        names = [self._names[column] for column in columns]
        for batch in group.batches(self._stored(columns), cells):
            stored = dict(zip(batch.schema.names, batch.columns, strict=True))
            yield [stored[name] if name in stored else self._constant(name, batch.num_rows) for name in names]

    def first(self) -> Iterator[pa.Array]:
        filled = (index for index in range(self.row_groups) if self._file.metadata.row_group(index).num_rows)
        for index in itertools.islice(filled, bool(self._names)):
            with contextlib.closing(self.row_group(index, everything := range(len(self._names)))) as group:
                for columns in wide.groups_of(everything):
                    yield from next(self.batches(group, columns, sample_rows(len(everything)) * len(columns)))

    def _stored(self, columns: Sequence[int]) -> list[str]:
        """One is read even if only folders are wanted, to give the rows."""
        names = [name for column in columns if (name := self._names[column]) not in self._constants]
        for name in names:
            if len(self._file.schema.get_all_field_indices(name)) > 1:
                raise InputError(f"{self._file.path} has several columns named {name!r}. Save it with distinct names.")
        return names or self._names[:1]

    def _constant(self, name: str, rows: int) -> pa.Array:
        codes = pa.Array.from_buffers(pa.int8(), rows, [None, pa.py_buffer(bytes(rows))])
        return pa.DictionaryArray.from_arrays(codes, pa.repeat(text_scalar(self._constants[name]), 1))


def _folder_columns(options: Options, path: str) -> dict[str, str]:
    """Folders such as `year=2024`: in a table those below the input, and in any layout those that the user names."""
    folders, named = _absolute(path).parent.parts, set(map(folded, columns_given(options)))
    first_below = _depth_of_input(options, path) if options.layout == "table" else len(folders)
    columns = {}
    for depth, folder in enumerate(folders):
        name, sign, value = map(unquote, folder.partition("="))
        if sign and (depth >= first_below or folded(name) in named):
            columns[name] = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
    return columns


def _depth_of_input(options: Options, path: str) -> int:
    """How many parts of the file's path the user typed. In a glob, those before the first wildcard."""
    parts = _absolute(path).parts
    for name in options.input if any("=" in part for part in parts[:-1]) else ():
        typed = _absolute(name).parts
        if glob.has_magic(name) and parts[: len(typed)] != typed:
            typed = _absolute(*itertools.takewhile(lambda part: not glob.has_magic(part), Path(name).parts)).parts
        if parts[: len(typed)] == typed:
            return len(typed)
    return len(parts)


def _absolute(*parts: str) -> Path:
    """Without `..`, but with links as they are, since a link may be what gives a folder its name."""
    return Path(os.path.abspath(Path(*parts).expanduser()))  # noqa: PTH100
