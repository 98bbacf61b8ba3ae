"""The texts in a file that is not Parquet: the file itself, the members of a zip archive, or a workbook's sheet."""

import contextlib
from collections.abc import Generator

from streamfim.errors import InputError
from streamfim.sources import archive, workbook
from streamfim.sources.layout import listed
from streamfim.sources.reading import Reading
from streamfim.sources.stream import Stream
from streamfim.sources.text import TextFile


def texts_of(reading: Reading, stream: Stream, is_item_map: bool = False) -> Generator[TextFile | Stream, None, None]:
    """A sheet comes as rows, and other text as a stream that has yet to be decoded."""
    if not stream.magic.startswith(archive.MAGIC):
        yield stream
        return
    with archive.opened(reading.context, stream) as parts:
        if not workbook.is_workbook(parts):
            yield from archive.members(reading.context, parts, stream.name)
            return
        wanted, skipped = (None, 0) if is_item_map else (reading.options.sheet, reading.options.skip_rows or 0)
        with workbook.opened(reading, parts, stream.name) as book:
            sheets = book.filled_sheets() if wanted is None else [book.sheet_named(wanted)]
            if len(sheets) > 1:
                advice = "An item map must have one." if is_item_map else "Choose one with --sheet."
                raise InputError(f"{stream.name} has several sheets: {listed(sheets)}. {advice}")
            with contextlib.closing(book.text(sheets[0], skipped)) as rows:
                yield TextFile.of_rows(reading, f"{stream.name}, sheet {sheets[0]!r}", rows, skipped + 1)
