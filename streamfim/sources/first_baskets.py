"""The first baskets of the input as they were read, for summaries and advice to show."""

import numpy as np
import pyarrow as pa

from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset.item_counts import shown
from streamfim.scratch.spool import Key
from streamfim.sources import cells
from streamfim.sources.reading import Baskets, Lines, Reading

SHOWN_ITEMS = 8
_BASKETS = 3
_ROWS = 50
"""Among which baskets are looked for, since the first rows may be blank."""
_CELLS = 256
"""Of a row. It may have many that are empty or repeated."""


class FirstBaskets:
    """Threads finish chunks in any order, so it keeps the baskets of the earliest chunk that it is offered."""

    def __init__(self, reading: Reading) -> None:
        self.baskets: list[list[str]] = []
        """Each has one item more than is shown, if it is that long."""
        self._reading = reading
        self._key: Key | None = None

    def offer(self, chunk: Baskets | Lines, key: Key) -> None:
        if self._key is not None and self._key < key:
            return
        if baskets := self._of_rows(chunk.rows) if isinstance(chunk, Baskets) else self._of_lines(chunk):
            self._key, self.baskets = key, baskets

    def _of_rows(self, rows: Tokens) -> list[list[str]]:
        baskets: list[list[str]] = []
        for row in np.flatnonzero(np.diff(rows.offsets))[:_ROWS]:
            baskets += filter(None, [self._items(rows.slice(row, row + 1).names)])
            if len(baskets) == _BASKETS:
                break
        return baskets

    def _of_lines(self, lines: Lines) -> list[list[str]]:
        """The lines of this chunk that have the first keys. Later chunks may add to those baskets."""
        baskets: list[list[str]] = []
        is_left = (lines.keys.lengths > 0) & (lines.items.lengths > 0)
        for _ in range(_BASKETS):
            if is_left.any():
                is_same = is_left & cells.equal_to(lines.keys, int(is_left.argmax()))
                baskets += filter(None, [self._items(lines.items.take(np.flatnonzero(is_same)))])
                is_left &= ~is_same
        return baskets

    def _items(self, names: Spans) -> list[str]:
        kind = self._reading.facts.kind
        names = names.take(np.flatnonzero(names.lengths[:_CELLS])[: 4 * SHOWN_ITEMS])
        texts = shown(self._reading.cleaner.items(Spans.of_texts(shown(names, kind)), pa.string()), pa.string())
        return list(dict.fromkeys(filter(None, texts)))[: SHOWN_ITEMS + 1]
