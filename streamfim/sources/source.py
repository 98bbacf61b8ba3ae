"""Chooses the reader for each file."""

import contextlib
from collections.abc import Callable, Generator
from typing import Any

from streamfim.errors import InputError
from streamfim.sources import delimited, jsonl, objects, parquet, parquet_input, preamble, spmf
from streamfim.sources.files import refuse_options, stamp
from streamfim.sources.reading import Chunks, Reading, Tasks
from streamfim.sources.stream import Stream
from streamfim.sources.text import TextFile

Source = list[str] | Any
"""A list of files, or a `PythonObject`."""


class PythonObject:
    """An input that is no list of files: a frame, an array, or baskets."""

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
        with contextlib.closing(Stream(reading.context, file)) as stream:
            if not parquet.is_parquet(stream, file):
                yield from _text_tasks(reading, TextFile(reading, stream), len(source), usual_separator)
            elif stamp(file):
                yield from parquet_input.tasks(reading, file, len(source) == 1)
            else:
                raise InputError(f"Parquet cannot be read from a pipe ({stream.name}). Give the file's name.")


def _text_tasks(reading: Reading, text: TextFile, files: int, usual_separator: Callable[[str], str | None]) -> Tasks:
    refuse_options(reading.options, ["sheet"], text.name)
    preamble.skip_rows(text)
    if spmf.is_spmf(text):
        yield from spmf.tasks(reading, text) if reading.is_my_turn() else ()
        return
    preamble.skip_comments(text)
    is_json = not reading.options.separator and jsonl.is_json(text)
    if is_json:
        read = jsonl.open_rows(reading, text)
    else:
        delimited.choose_separator(text, reading.options.separator, lambda: usual_separator(text.name))
        read = delimited.open_rows(reading, text)
    context, is_plain = reading.context, not text.stream.archive and reading.options.encoding == "utf-8"
    if reading.split_files and is_plain and files < 8 * context.workers and (found := stamp(text.name)):
        text.narrow_to(context.worker, context.workers, found[0])
    elif not reading.is_my_turn():
        return
    yield from map(read, text.chunks(may_grow=not is_json)) if read else ()
