"""Chooses the reader for each file."""

import contextlib
from collections.abc import Callable, Generator
from typing import Any

from streamfim.errors import InputError
from streamfim.sources import (
    arff,
    delimited,
    json_array,
    jsonl,
    list_lines,
    objects,
    parquet,
    parquet_input,
    preamble,
    spmf,
)
from streamfim.sources.files import refuse_options, stamp
from streamfim.sources.reading import Chunks, Reading, Tasks
from streamfim.sources.stream import Stream
from streamfim.sources.text import Chunk, TextFile
from streamfim.sources.texts import texts_of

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
                with contextlib.closing(texts_of(reading, stream)) as texts:
                    for text in texts:
                        if isinstance(text, Stream):
                            yield from _text_tasks(reading, TextFile(reading, text), len(source), usual_separator)
                        else:
                            yield from _sheet_tasks(reading, text)
            elif stream.is_file:
                refuse_options(reading.options, ["sheet", "skip_rows"], f"Parquet ({file})")
                yield from parquet_input.tasks(reading, file, len(source) == 1)
            else:
                raise InputError(f"Parquet cannot be read from a pipe ({stream.name}). Give the file's name.")


def _sheet_tasks(reading: Reading, text: TextFile) -> Tasks:
    names = ["separator", "quoting", *([] if reading.options.item_map else ["encoding"])]
    refuse_options(reading.options, names, f"a workbook ({text.name})")
    preamble.count_skipped(text, preamble.SKIPPED_ROWS, reading.options.skip_rows or 0)
    text.form = text.name
    return _chunk_tasks(text, delimited.open_rows(reading, text))


def _text_tasks(reading: Reading, text: TextFile, files: int, usual_separator: Callable[[str], str | None]) -> Tasks:
    options = reading.options
    refuse_options(options, ["sheet"], text.name)
    preamble.skip_rows(text)
    if spmf.is_spmf(text):
        return spmf.tasks(reading, text) if reading.is_my_turn() else iter(())
    if arff.is_arff(text):
        text = arff.as_rows(text)
        return _chunk_tasks(text, delimited.open_rows(text.reading, text))
    preamble.skip_comments(text)
    if not options.separator and ((is_array := json_array.is_array(text)) or jsonl.is_json(text)):
        refuse_options(options, ["quoting"], f"JSON ({text.name})")
        text = json_array.as_lines(text) if is_array else text
        # JSON has no line breaks inside its quotes.
        text.quoting = "none"
        return _chunk_tasks(text, jsonl.open_rows(reading, text), files, may_grow=False)
    if read := list_lines.open_rows(text):
        return _chunk_tasks(text, read, files)
    first_line = text.line
    delimited.choose_separator(text, options.separator, lambda: usual_separator(text.name))
    if text.line > first_line:  # It was Excel's sep= line.
        preamble.skip_comments(text)
    return _chunk_tasks(text, delimited.open_rows(reading, text), files)


def _chunk_tasks(
    text: TextFile, read: Callable[[Chunk], Chunks] | None, files: int = 1, may_grow: bool = True
) -> Tasks:
    """On a cluster, a few plain files are shared out in parts, and any others whole."""
    reading, context = text.reading, text.reading.context
    is_plain = text.stream.is_file and not text.stream.archive and text.encoding == "utf-8"
    if reading.split_files and is_plain and files < 8 * context.workers and (found := stamp(text.name)):
        text.narrow_to(context.worker, context.workers, found[0])
    elif not reading.is_my_turn():
        return
    yield from map(read, text.chunks(may_grow)) if read else ()
