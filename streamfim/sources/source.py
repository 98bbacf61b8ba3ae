"""Chooses the reader for each file."""

import contextlib
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import pyarrow as pa

from streamfim.errors import InputError
from streamfim.items.cleaning import Renaming, normalised
from streamfim.items.spans import Spans
from streamfim.sources import cells, delimited, jsonl, objects, parquet, spmf
from streamfim.sources.files import stamp
from streamfim.sources.reading import Chunks, Reading, Tasks
from streamfim.sources.stream import Stream
from streamfim.sources.text import TextFile

Source = list[str] | Any
"""A list of files, or a `PythonObject`."""


class PythonObject:
    def __init__(self, value: Any) -> None:
        self.value = value


def total_bytes(source: Source) -> int | None:
    stamps = [None] if isinstance(source, PythonObject) else list(map(stamp, source))
    return sum(size for size, _ in filter(None, stamps)) if all(stamps) else None


def tasks(reading: Reading, source: Source) -> Generator[Chunks, None, None]:
    if isinstance(source, PythonObject):
        yield from objects.tasks(reading, source.value)
        return
    usual_separator = delimited.separators_by_suffix(reading, source)
    for file in source:
        with contextlib.closing(Stream(reading.site, file)) as stream:
            if not _is_parquet(stream, file):
                yield from _text_tasks(reading, TextFile(reading, stream), len(source), usual_separator)
            elif stamp(file):
                yield from parquet.tasks(reading, file, len(source) == 1)
            else:
                raise InputError(f"Parquet cannot be read from a pipe ({stream.name}). Give the file's name.")


def read_item_map(reading: Reading, file: str) -> Renaming:
    """A header does no harm: it renames an item that does not occur."""
    renaming = Renaming(reading.site.ledger, file)

    def add(old: pa.Array, new: pa.Array) -> None:
        names = [Spans.of_arrow(normalised(side.cast(pa.string()), reading.job.fold_case)) for side in (old, new)]
        complete = np.flatnonzero((names[0].lengths > 0) & (names[1].lengths > 0))
        renaming.extend(names[0].take(complete), names[1].take(complete))

    wrong_width = "must have two columns: an item, and its new name."
    with contextlib.closing(Stream(reading.site, file)) as stream:
        if _is_parquet(stream, file):
            table = parquet.ParquetFile(reading.site, file)
            if len(table.schema) != 2:
                raise InputError(f"The item map {file} {wrong_width}")
            for batch in table.batches(table.schema.names, reading.cells_per_chunk):
                add(*batch.columns)
            return renaming
        text = TextFile(reading, stream)
        delimited.choose_separator(text, None, lambda: None)
        for chunk in text.chunks():
            with chunk.rows() as rows:
                old, new, extra = (cells.column_of(rows, column) for column in range(3))
                if extra.lengths.any():
                    place = chunk.place(int(extra.starts[extra.lengths.argmax()]))
                    raise InputError(f"{place}: an item map {wrong_width}")
                add(old.to_arrow(pa.string()), new.to_arrow(pa.string()))
    if not len(renaming):
        raise InputError(f"The item map {file} {wrong_width}")
    return renaming


def _is_parquet(stream: Stream, file: str) -> bool:
    """An item's name may start with PAR1 too, but not with a page header after it."""
    return stream.magic.startswith(parquet.MAGIC + b"\x15") or (
        bool(stream.magic) and file.lower().endswith((".parquet", ".pq"))
    )


def _text_tasks(reading: Reading, text: TextFile, files: int, usual_separator: Callable[[str], str | None]) -> Tasks:
    if spmf.is_spmf(text):
        yield from spmf.tasks(reading, text) if reading.is_my_turn() else ()
        return
    is_json = not reading.job.separator and jsonl.is_json(text)
    if is_json:
        read = jsonl.open_rows(reading, text)
    else:
        delimited.choose_separator(text, reading.job.separator, lambda: usual_separator(text.name))
        read = delimited.open_rows(reading, text)
    site, is_plain = reading.site, not text.stream.archive and reading.job.encoding == "utf-8"
    if reading.split_files and is_plain and files < 8 * site.sites and (found := stamp(text.name)):
        text.narrow_to(site.index, site.sites, found[0])
    elif not reading.is_my_turn():
        return
    yield from map(read, text.chunks(may_grow=not is_json)) if read else ()
