"""Text in which each basket is packed into one cell, as `tea,jam` or as pandas writes a list: `['tea', 'jam']`."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, lists_of, view
from streamfim.sources import cells, shape
from streamfim.sources.batches import BatchReader
from streamfim.sources.layout import find_column
from streamfim.sources.reading import Chunks, Reading
from streamfim.sources.text import Chunk

_QUOTED = r"""^\s*(?:'(.*)'|"(.*)")\s*$"""


def open_rows(
    reading: Reading, origin: str, names: list[str], sample: shape.TextRows
) -> Callable[[Chunk], Chunks] | None:
    """None if the item column does not hold lists."""
    item = find_column(origin, names, str(reading.options.item_column))
    if not (separator := shape.packing_of([row[item] for row in sample if len(row) > item])):
        return None
    schema = pa.schema((name, pa.list_(pa.string()) if at == item else pa.string()) for at, name in enumerate(names))
    reader = BatchReader(reading, origin, f"text with lists parted by {separator!r}", schema, list)

    def read(chunk: Chunk) -> Chunks:
        with chunk.rows() as rows:
            chunk.check_widths(rows, len(names), may_stop_short=True)
            spans = [cells.column_of(rows, column) for column in reader.used]
            *others, packed = (column.to_arrow(pa.string()) for column in spans)
        parts = pc.split_pattern(pc.utf8_trim(packed, "[]{}"), separator)
        lists = lists_of(view(parts.offsets), pc.replace_substring_regex(parts.values, _QUOTED, r"\1\2"))
        is_blank = arrow_of(spans[-1].lengths == 0)
        yield from reader.read([*others, pc.if_else(is_blank, pa.nulls(len(lists), lists.type), lists)])

    return read
