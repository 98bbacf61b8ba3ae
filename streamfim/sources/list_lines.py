"""Text whose every line is a list as a program prints it, such as `['tea', 'jam']` or `c("tea", "jam")`."""

from collections.abc import Callable

import numpy as np

from streamfim.arrays.spans import Spans
from streamfim.errors import InputError
from streamfim.sources import list_syntax, packed
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.layout import columns_given
from streamfim.sources.reading import Chunks
from streamfim.sources.text import Chunk, TextFile

_NO_SEPARATOR = "\x1f"
_SAMPLE_LINES = 200


def open_rows(text: TextFile) -> Callable[[Chunk], Chunks] | None:
    """None unless the first lines all parse as lists, and one has several items."""
    options, start = text.reading.options, text.peek(SAMPLE_BYTES)
    if options.separator or options.header or columns_given(options) or options.layout not in (None, "baskets"):
        return None
    whole = start.splitlines()[: -1 if len(start) == SAMPLE_BYTES else None]
    lines = [line.decode(errors="replace").strip() for line in whole[:_SAMPLE_LINES]]
    packing = packed.Packing.of(lines)
    if packing is None or packing.style == list_syntax.PLAIN:
        return None
    try:
        lists, _ = packing.parse(Spans.of_texts(lines), str)
    except InputError:
        return None
    if np.diff(lists.offsets).max() < 2:
        return None
    text.separator, text.quoting = _NO_SEPARATOR, "none"
    return packed.reader_of(text.reading, text.name, ["a list"], 0, packing)
