"""The memory that a Parquet column chunk takes: for its pages, and row by row once its values are expanded."""

from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from streamfim.jit.types import F64, I64
from streamfim.sources import pages
from streamfim.sources.page_headers import DICTIONARY_ENCODINGS, PREFIX_ENCODING, Page, pages_of

BYTES_PER_CELL = 12
_DICTIONARY_COPIES = 4
_MOST_STEPS = 4096
"""Within one page."""


class Load(NamedTuple):
    """How many cells' worth of memory the rows up to each of `rows` take. Between those, the rows are alike."""

    rows: I64
    cells: F64

    @classmethod
    def total(cls, loads: Sequence["Load"]) -> "Load":
        rows = np.unique(np.concatenate([[0], *(load.rows for load in loads)]))
        return cls(rows, sum((np.interp(rows, *load) for load in loads), np.zeros(len(rows))))

    @property
    def heaviest_row(self) -> float:
        return float((np.diff(self.cells) / np.diff(self.rows)).max(initial=0))

    def rows_within(self, start: int, cells: int) -> int:
        """How many rows from `start` on take about `cells`. At least one."""
        stop = np.interp(np.interp(start, *self) + cells, self.cells, self.rows)
        return max(1, int(stop) - start)


class ColumnChunk:
    """One column of one row group."""

    def __init__(self, file: IO[bytes], metadata: pq.ColumnChunkMetaData, schema: pq.ColumnSchema, small: int) -> None:
        """The headers are not read if the whole chunk decodes to no more than `small` bytes."""
        self.metadata, self._schema = metadata, schema
        size, has_prefixes = metadata.total_uncompressed_size, "DELTA_BYTE_ARRAY" in metadata.encodings
        self.page_bytes, all_coded = 2 * size, not has_prefixes
        if size > small:
            largest = dictionary = 0
            for page in pages_of(file, metadata):
                largest = max(largest, page.stored + page.decoded)
                dictionary = page.decoded if page.is_dictionary else dictionary
                all_coded &= page.is_dictionary or page.encoding in DICTIONARY_ENCODINGS
            self.page_bytes = largest + _DICTIONARY_COPIES * dictionary
        is_text = metadata.physical_type == "BYTE_ARRAY"
        has_dictionary = any(name.endswith("DICTIONARY") for name in metadata.encodings)
        self.is_coded = is_text and all_coded and has_dictionary
        """Whether it is read as a dictionary and its codes, which are not expanded."""
        self._may_expand = is_text and not self.is_coded and (has_dictionary or has_prefixes)
        self._is_even = not schema.max_repetition_level and (self.is_coded or not is_text)

    def load(self, file: IO[bytes], rows: int, few_cells: int) -> Load:
        """Page by page, unless the column is too small or too even to matter."""
        values, size = self.metadata.num_values, self.metadata.total_uncompressed_size
        cells = values * self._cells_per_value(size / max(1, values))
        if self._is_even or (cells <= few_cells and not self._may_expand):
            return Load(np.array([0, rows]), np.array([0.0, cells]))
        started, taken, longest_entry = [0], [0.0], 0
        for page in pages_of(file, self.metadata):
            if page.is_dictionary and self._may_expand:
                longest_entry = pages.longest_plain(self._content(file, page, with_values=True).values)
            elif page.values and not page.is_dictionary:
                page_rows, page_cells = self._page_load(file, page, longest_entry, few_cells)
                started += (started[-1] + page_rows).tolist()
                taken += (taken[-1] + page_cells).tolist()
        return _by_row(np.minimum(started, rows), np.array(taken))

    def _page_load(self, file: IO[bytes], page: Page, longest_entry: int, few_cells: int) -> Load:
        """Values that expand are all taken to be as long as the longest, since they may lie anywhere."""
        is_list, has_prefixes = self._schema.max_repetition_level, page.encoding == PREFIX_ENCODING
        value_bytes = page.decoded / page.values + longest_entry * (page.encoding in DICTIONARY_ENCODINGS)
        if is_list or has_prefixes:
            content = self._content(file, page, with_values=has_prefixes)
            value_bytes = pages.longest_prefixed(content.values, page.values) if has_prefixes else value_bytes
        cells = self._cells_per_value(value_bytes)
        steps = int(min(page.values, _MOST_STEPS, 1 + page.values * cells / max(1, few_cells))) if is_list else 1
        values = page.values * np.arange(1, steps + 1) // steps
        rows = [pages.count_rows(content.repetitions, stop) for stop in values.tolist()] if is_list else values
        return Load(np.array(rows), values.astype(np.float64) * cells)

    def _cells_per_value(self, value_bytes: float) -> float:
        if self.metadata.physical_type != "BYTE_ARRAY" or self.is_coded:
            value_bytes = self._schema.length
        return max(1.0, value_bytes / BYTES_PER_CELL)

    def _content(self, file: IO[bytes], page: Page, with_values: bool) -> pages.Content:
        return pages.read(file, page, self.metadata.compression, self._schema, with_values)


def _by_row(started: I64, cells: F64) -> Load:
    """Where several points lie within one row, all that is between them falls to that row."""
    is_first, is_last = np.diff(started, prepend=-1) > 0, np.diff(started, append=started[-1] + 1) > 0
    rows, cells = np.maximum(0, started - ~is_last)[is_first | is_last], cells[is_first | is_last]
    kept = np.diff(rows, append=rows[-1] + 1) > 0
    return Load(rows[kept], cells[kept])
