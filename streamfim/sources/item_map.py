"""Reads the file of `--item-map`. Its entries are spelt and cleaned as items are."""

import codecs
import contextlib
from collections.abc import Iterator

import numpy as np

from streamfim.arrays.spans import Spans
from streamfim.dataset import spelling
from streamfim.dataset.cleaning import normalised
from streamfim.dataset.renaming import Renaming
from streamfim.errors import InputError
from streamfim.sources import cells, delimited, expansion, parquet
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.reading import Reading
from streamfim.sources.stream import Stream
from streamfim.sources.text import TextFile
from streamfim.sources.texts import texts_of

_WRONG_WIDTH = "must have two columns: an item, and its new name."


def read_item_map(reading: Reading, file: str) -> Renaming:
    """A header does no harm: it renames an item that does not occur."""
    renaming = Renaming(reading.context.ledger, file)
    with contextlib.closing(Stream(reading.context, file)) as stream:
        entries = (
            _parquet_entries(reading, file) if parquet.is_parquet(stream, file) else _text_entries(reading, stream)
        )
        for sides in entries:
            old, new = (normalised(side, reading.options.fold_case) for side in sides)
            complete = np.flatnonzero((old.lengths > 0) & (new.lengths > 0))
            renaming.extend(old.take(complete), new.take(complete))
    if not len(renaming):
        raise InputError(f"The item map {file} {_WRONG_WIDTH}")
    return renaming


def _parquet_entries(reading: Reading, file: str) -> Iterator[list[Spans]]:
    table = parquet.ParquetFile(reading.context, file)
    if len(table.schema) != 2:
        raise InputError(f"The item map {file} {_WRONG_WIDTH}")
    for batch in table.batches(table.schema.names, reading.cells_per_chunk):
        for piece in expansion.pieces(reading, file, batch.columns):
            with expansion.translating_errors(file, table.schema.names):
                sides = [Spans.of_arrow(spelling.as_text(side)) for side in piece]
            yield sides


def _text_entries(reading: Reading, stream: Stream) -> Iterator[list[Spans]]:
    with contextlib.closing(texts_of(reading, stream, is_item_map=True)) as texts:
        for text in texts:
            yield from _entries(_decoded(reading, text) if isinstance(text, Stream) else text)


def _decoded(reading: Reading, stream: Stream) -> TextFile:
    """In the input's encoding, unless a byte-order mark says UTF-8."""
    text = TextFile(reading, stream, "utf-8" if stream.magic.startswith(codecs.BOM_UTF8) else None)
    text.quoting = "csv"
    _check_encoding(text)
    delimited.choose_separator(text, None, lambda: None)
    return text


def _entries(text: TextFile) -> Iterator[list[Spans]]:
    for chunk in text.chunks():
        with chunk.rows() as rows:
            old, new, extra = (cells.column_of(rows, column) for column in range(3))
            if extra.lengths.any():
                place = chunk.place(int(extra.starts[extra.lengths.argmax()]))
                raise InputError(f"{place}: an item map {_WRONG_WIDTH}")
        yield [old, new]


def _check_encoding(text: TextFile) -> None:
    """A code page takes UTF-8 without an error, and the names would then match no item."""
    if text.encoding.startswith("utf"):
        return
    raw = text.peek(SAMPLE_BYTES).decode(errors="ignore").encode(text.encoding, "ignore")
    try:
        is_utf8 = not codecs.getincrementaldecoder("utf-8")().decode(raw).isascii()
    except UnicodeDecodeError:
        return
    if is_utf8:
        raise InputError(
            f"The item map {text.name} is in UTF-8, but --encoding {text.encoding} applies to it too. "
            f"Save it as {text.encoding}, or as UTF-8 with a byte-order mark."
        )
