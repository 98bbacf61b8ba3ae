"""A sheet of an Excel workbook, as comma-separated text.

openpyxl reads the workbook's tables and decodes each row. Its own loop over a sheet keeps something of every row,
and may scan every sheet when the workbook is opened, so the rows are handed to it one at a time from here.
"""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from typing import Any
from xml.etree import ElementTree

from streamfim.dataset import spelling
from streamfim.errors import InputError, LimitError
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import BUFFERS
from streamfim.sources import archive, expansion
from streamfim.sources.layout import folded, listed
from streamfim.sources.reading import Reading
from streamfim.sources.text import csv_line

_LIBRARY_BYTES = 12 * MIB
_HELD_PARTS = {r"(?i)sharedStrings[^/]*\.xml$": 12, r"(?i)(styles|workbook|Types\])\.xml(\.rels)?$": 40}
"""The parts that openpyxl holds whole, and the memory allowed for each of their bytes. Dense ones took 9 and 15."""
_BYTES_PER_ROW_BYTE = 8
_MOST_ROWS, _MOST_COLUMNS = 1 << 20, 1 << 14
_CELLS_AT_ONCE = 2000
_DAMAGE = (*archive.DAMAGE, ElementTree.ParseError, LookupError, TypeError, AttributeError, OverflowError)
_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"

Row = tuple[int, dict[int, Any]]
"""Its number, and its values by their columns, both from 1."""


def is_workbook(parts: zipfile.ZipFile) -> bool:
    return {"[Content_Types].xml", "xl/workbook.xml"} <= set(parts.namelist())


@contextlib.contextmanager
def opened(reading: Reading, parts: zipfile.ZipFile, name: str) -> Iterator["Workbook"]:
    budget = reading.context.budget
    needs = sum(
        factor * entry.file_size
        for entry in parts.infolist()
        for pattern, factor in _HELD_PARTS.items()
        if re.search(pattern, entry.filename)
    )
    if needs > shares.ARCHIVE_TABLES * budget.capacity - _LIBRARY_BYTES:
        what = f"the shared texts and styles of {name}, which take up to {format_bytes(needs)}"
        raise budget.shortage(what, needs + _LIBRARY_BYTES, shares.ARCHIVE_TABLES, "save the sheet as CSV")
    with reading.context.ledger.reserve(BUFFERS, needs + _LIBRARY_BYTES):
        with archive.translating_errors(name, _DAMAGE):
            workbook = Workbook(reading, parts, name)
        yield workbook


class Workbook:
    """An open workbook's sheets, and the shared texts and number formats that their cells refer to."""

    def __init__(self, reading: Reading, parts: zipfile.ZipFile, name: str) -> None:
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.styles.stylesheet import apply_stylesheet

        self._reading, self._parts, self._name = reading, parts, name
        reader = ExcelReader(parts.fp, read_only=True, data_only=True, keep_links=False)
        # Its warnings are about styles and features that would be lost in saving.
        with warnings.catch_warnings(action="ignore"), reader.archive:
            reader.read_manifest()
            reader.read_strings()
            reader.read_workbook()
            apply_stylesheet(reader.archive, reader.wb)
            sheets = [(sheet, link) for sheet, link in reader.parser.find_sheets() if link.Type.endswith("/worksheet")]
        self._book, self._texts = reader.wb, reader.shared_strings
        self._sheets: dict[str, str] = {sheet.name: link.target for sheet, link in sheets}
        self._visible = [sheet.name for sheet, _ in sheets if sheet.state == "visible"]
        if not self._sheets:
            raise InputError(f"{name} has no sheet that can be read. Save it as an ordinary .xlsx workbook, or as CSV.")

    def sheet_named(self, wanted: str) -> str:
        names = list(self._sheets)
        matches = [name for name in names if folded(name) == folded(wanted)]
        if not matches and not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
            raise InputError(f"{self._name} has no sheet {wanted!r}. Its sheets are: {listed(names)}.")
        return matches[0] if matches else names[int(wanted) - 1]

    def filled_sheets(self) -> list[str]:
        """Those that are not hidden and have a value; or else the first."""
        if len(self._visible) == 1:
            return self._visible
        return [name for name in self._visible if next(self._rows(name), None)] or list(self._sheets)[:1]

    def text(self, sheet: str, after_row: int) -> Generator[bytes, None, None]:
        """A line for each row, blank ones too, so that a line's number is that of its row."""
        rows, width = (row for row in self._rows(sheet) if row[0] > after_row), 1
        while batch := self._batch(rows):
            texts, lines = iter(spelling.python_texts([value for _, row in batch for value in row.values()])), []
            for number, row in batch:
                # A sheet does not store a row's last empty cells.
                cells = [""] * (width := max(width, *row))
                for column in row:
                    cells[column - 1] = next(texts).replace("_x000D_", "\r")
                lines.append("\n" * (number - after_row - 1) + csv_line(cells))
                after_row = number
            yield "".join(lines).encode(errors="replace")

    def _batch(self, rows: Iterator[Row]) -> list[Row]:
        batch, size = [], 0
        for number, row in rows:
            batch.append((number, row))
            row_size = sum(len(value) for value in row.values() if isinstance(value, str))
            expansion.check_row(self._reading, self._name, 4 * row_size)
            size += row_size // 100 + max(row)
            if size >= _CELLS_AT_ONCE or len(batch) >= 100:
                break
        return batch

    def _rows(self, sheet: str) -> Iterator[Row]:
        """Those that have a value."""
        from openpyxl.worksheet._reader import WorkSheetParser

        book, last = self._book, 0
        parser = WorkSheetParser(None, self._texts, True, book.epoch, book._date_formats, book._timedelta_formats)
        with archive.translating_errors(self._name, _DAMAGE):
            for element in self._row_elements(sheet):
                number, cells = parser.parse_row(element)
                parser.row_dimensions.clear()
                row = {cell["column"]: cell["value"] for cell in cells if cell["value"] not in (None, "")}
                if not last < number <= _MOST_ROWS or max(row, default=0) > _MOST_COLUMNS:
                    raise ValueError(f"row {number:,} is out of place")
                if len(row) < len(cells) and any(map(_lacks_result, element)):
                    raise InputError(
                        f"{self._name}, sheet {sheet!r}, row {number:,} has a formula whose result was not saved. "
                        "Open the workbook in Excel or LibreOffice, and save it again."
                    )
                last = number
                yield from [(number, row)] if row else ()

    def _row_elements(self, sheet: str) -> Iterator[ElementTree.Element]:
        parser: Any = ElementTree.XMLPullParser(["start", "end"])
        limit, pending, table = self._reading.longest_line // _BYTES_PER_ROW_BYTE, 0, None
        with self._parts.open(self._sheets[sheet]) as part:
            for block in iter(lambda: part.read(16 * KIB), b""):
                parser.feed(block)
                pending += len(block)
                for event, element in parser.read_events():
                    if element.tag == _NAMESPACE + "sheetData":
                        if event == "end":
                            # The checksum is at the end.
                            all(iter(lambda: part.read(64 * KIB), b""))
                            return
                        table = element
                    elif element.tag == _NAMESPACE + "row" and event == "end" and table is not None:
                        yield element
                        table.remove(element)
                        pending = 0
                if pending > limit:
                    raise LimitError(
                        f"A row of {self._name}, sheet {sheet!r} is stored in more than the limit of "
                        f"{format_bytes(limit)}. Raise --memory, or save the sheet as CSV."
                    )
        raise ValueError(f"the sheet {sheet!r} has no end")


def _lacks_result(cell: ElementTree.Element) -> bool:
    """Programs that write formulas do not compute them. An empty text is a result."""
    return cell.find(_NAMESPACE + "f") is not None and not cell.findtext(_NAMESPACE + "v") and cell.get("t") != "str"
