"""Zip archives: of text files, which are read member by member, or the parts of a workbook."""

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from streamfim.errors import InputError, unreadable
from streamfim.memory import shares
from streamfim.memory.budget import Budget, format_bytes
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.sources import compression, parquet
from streamfim.sources.listing import is_visible
from streamfim.sources.stream import Stream

MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
DAMAGE = (zipfile.BadZipFile, NotImplementedError, ValueError, *compression.DAMAGE)
_BYTES_PER_DIRECTORY_BYTE = 16
"""An entry of about 50 bytes becomes an object of about 700."""
_OTHER_DOCUMENTS = {
    "mimetype": "an OpenDocument file, such as .ods",
    "xl/workbook.bin": "a binary Excel workbook (.xlsb)",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint file",
}


class _ArchiveFile(io.FileIO):
    """zipfile takes in the whole directory with one read, so that read's size is checked first."""

    budget: Budget | None = None
    """While the directory is being read."""
    longest_read = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.longest_read = max(self.longest_read, size or 0)
        needs = _BYTES_PER_DIRECTORY_BYTE * (size or 0)
        if self.budget and needs > shares.ARCHIVE_TABLES * self.budget.capacity:
            what = f"the directory of {self.name}, which takes {format_bytes(needs)}"
            raise self.budget.shortage(what, needs, shares.ARCHIVE_TABLES, "unpack the archive")
        return super().read(size)


@contextlib.contextmanager
def opened(context: Context, stream: Stream) -> Iterator[zipfile.ZipFile]:
    if not stream.is_file:
        raise InputError(f"A zip archive or a workbook cannot be read from a pipe ({stream.name}). Give its name.")
    try:
        file = _ArchiveFile(stream.name)
    except OSError as error:
        raise unreadable(stream.name, error) from None
    with file:
        file.budget = context.budget
        with translating_errors(stream.name):
            archive = zipfile.ZipFile(file)
        file.budget = None
        with context.ledger.reserve(BUFFERS, _BYTES_PER_DIRECTORY_BYTE * file.longest_read), archive:
            _check(archive, stream.name)
            yield archive


@contextlib.contextmanager
def translating_errors(name: str, damage: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except damage as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is a zip archive or a workbook, but is truncated or damaged: {cause}") from None


def members(context: Context, archive: zipfile.ZipFile, name: str) -> Iterator[Stream]:
    """In the order of their names, and without those that a folder's listing skips."""
    entries = sorted(filter(_is_data, archive.infolist()), key=lambda entry: entry.filename)
    if not entries:
        raise InputError(f"There are no data files in {name}.")
    for entry in entries:
        with translating_errors(name):
            content = archive.open(entry)
        with content:
            stream = Stream(context, f"{name}/{entry.filename}", _Member(content, name))
            if stream.magic.startswith(MAGIC) or parquet.is_parquet(stream, entry.filename):
                raise InputError(f"{stream.name} is not text, and only text is read from an archive. Unpack it.")
            yield stream
        context.profile.advance(entry.compress_size)


class _Member(io.RawIOBase):
    """A member's bytes, with damage told in the archive's name."""

    def __init__(self, content: IO[bytes], archive: str) -> None:
        self._content, self._archive = content, archive

    def read(self, size: int = -1, /) -> Any:
        with translating_errors(self._archive):
            return self._content.read(size)


def _is_data(entry: zipfile.ZipInfo) -> bool:
    *folders, file = re.split(r"[/\\]", entry.filename)
    return bool(file) and all(is_visible(part) for part in (*folders, file) if part != ".")


def _check(archive: zipfile.ZipFile, name: str) -> None:
    for entry in archive.infolist():
        if what := _OTHER_DOCUMENTS.get(entry.filename):
            raise InputError(f"{name} is {what}. Save its table as .xlsx or CSV.")
        if entry.flag_bits & 1:
            raise InputError(f"{name} is encrypted. Unpack it with its password first.")
        # zipfile puts no bound on what one read of the other methods unpacks to.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name} is compressed by another method than zip's usual Deflate. Unpack it first.")
