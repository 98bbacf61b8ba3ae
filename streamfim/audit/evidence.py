"""What the audit has to go by."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from streamfim.audit.marks import Marks
from streamfim.dataset.cleaning import normalised_texts
from streamfim.options.options import Options
from streamfim.sources.layout import column_word
from streamfim.sources.reading import Facts
from streamfim.sources.row_sample import RowSample
from streamfim.sources.shape import Column, TextRows

FEW_ROWS = 5
"""Enough for a pattern in cells that also look different from items."""
SOME_ROWS = 8
"""Enough for row numbers among numbered items: so many random cells are seldom all different and consecutive."""
MANY_ROWS = 20
"""Enough for a pattern in cells that look like items."""
NEARLY_ALL = 0.9
"""Leaves room for a header, totals and the odd faulty row."""


@dataclass
class Evidence:
    """Figures of the whole input. Only `facts.first_rows` depends on the order of its rows."""

    origin: str
    files: int
    options: Options
    facts: Facts
    baskets: int
    entries: int
    single_baskets: int
    """Those with fewer than two items."""
    histogram: Counter[int]
    """How many names have each count."""
    marks: Marks
    sample: RowSample
    look_up: Callable[[Sequence[str]], dict[str, int]]
    """The counts of those of some names that occur. It takes a pass over the dictionary."""

    def counts_of(self, cells: Sequence[str]) -> list[int]:
        names = normalised_texts(cells, self.options.fold_case)
        counts = self.look_up(names)
        return [counts.get(name, 0) for name in names]

    def kept_columns(self, number: int) -> list[str]:
        """The first columns that are not left out, as an option takes them."""
        facts = self.facts
        names = [*facts.names, *[""] * (len(facts.ignored) + number)]
        kept = [column for column in range(len(names)) if column not in facts.ignored]
        return [column_word(names, column, by_name=False) for column in kept[:number]]

    def filled(self, row: list[str]) -> list[str]:
        """Without the cells that are empty or missing."""
        return [cell for cell in row if cell and cell not in self.options.missing]

    @cached_property
    def rows(self) -> TextRows:
        """The sample's rows, which are distinct."""
        return [row for sampled in self.sample.rows.values() if (row := self.filled(sampled.cells))]

    @cached_property
    def firsts(self) -> dict[str, int]:
        """A sample of the first cells, each with the number of rows that start with it."""
        return {one.cells[0]: one.times for one in self.sample.firsts.values() if self.filled(one.cells)}

    @cached_property
    def usual_rows(self) -> TextRows:
        """Those of the commonest width."""
        widths = Counter(map(len, self.rows))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        return [row for row in self.rows if len(row) == usual]

    @property
    def is_one_width(self) -> bool:
        return bool(self.rows) and len(self.usual_rows) >= NEARLY_ALL * len(self.rows)

    @property
    def head(self) -> list[str]:
        """The first row that was read as a basket."""
        return self.filled(self.facts.first_rows[0]) if self.facts.first_rows else []

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(list(cells)) for cells in zip(*self.usual_rows, strict=True)]
