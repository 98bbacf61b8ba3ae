"""What all readers share during one read of the input."""

import dataclasses
import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamfim.arrays.buffer_pool import BufferPool
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset import spelling
from streamfim.dataset.cleaning import Cleaner
from streamfim.dataset.renaming import MapEffect
from streamfim.errors import InputError
from streamfim.jit.types import I64, Bools
from streamfim.memory import shares
from streamfim.memory.budget import KIB
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.sources.common_type import CommonType

BLANK_ROWS, NULL_LISTS, INCOMPLETE_LINES, TITLE_ROWS, TOTALS_ROWS = (
    "blank rows",
    "null lists",
    "order lines with no item or no key",
    "title rows",
    "totals or repeated header rows",
)
NO_CLASS = "baskets with no class"
BYTES_PER_CELL = 28
"""What a chunk takes for each cell on its way to the spool."""


BasketColumns = Mapping[str, Spans]
"""A value for each row under each of the dataset's column names. An empty one is missing."""


class Baskets(NamedTuple):
    """A chunk with one basket a row."""

    rows: Tokens
    keep_empty: bool
    """Whether a row with no item is a basket, or was blank."""
    columns: BasketColumns = MappingProxyType({})

    def slice(self, start: int, stop: int) -> "Baskets":
        columns = {name: values.slice(start, stop) for name, values in self.columns.items()}
        return Baskets(self.rows.slice(start, stop), self.keep_empty, columns)

    def select(self, wanted: Bools) -> "Baskets":
        columns = {name: values.take(np.flatnonzero(wanted)) for name, values in self.columns.items()}
        return Baskets(self.rows.select(wanted), self.keep_empty, columns)


class Lines(NamedTuple):
    """A chunk of order lines. Its columns describe the lines' baskets."""

    keys: Spans
    items: Spans
    columns: BasketColumns = MappingProxyType({})

    def take(self, lines: I64) -> "Lines":
        columns = {name: values.take(lines) for name, values in self.columns.items()}
        return Lines(self.keys.take(lines), self.items.take(lines), columns)


Chunks = Iterator[Baskets | Lines]
Tasks = Iterator[Chunks]
"""Drawing a task is done by one thread at a time. Iterating over it, where the work is, is not."""


@dataclass
class Facts:
    """How the input was read."""

    descriptions: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    layout: str = "baskets"
    columns: list[str] = field(default_factory=list)
    class_column: str | None = None
    item_type: pa.DataType | None = None
    key_type: pa.DataType | None = None
    item_map: MapEffect | None = None
    origin: str = "the input"
    """The first file's name. The fields from here on describe that file, for the audit."""
    separator: str | None = None
    is_separator_chosen: bool = False
    """Whether it could have been another, which is not so in a workbook or after Excel's `sep=` line."""
    is_separator_remembered: bool = False
    """Whether it is the one that the applied rules were mined with."""
    has_lists: bool = False
    """Whether the items were packed into a cell, and so not cut at the separator."""
    is_layout_assumed: bool = False
    """Whether rows were read as baskets only because nothing else was said."""
    names: list[str] = field(default_factory=list)
    """Of the first columns, if there is a header."""
    ignored: list[int] = field(default_factory=list)
    first_rows: list[list[str]] = field(default_factory=list)
    """Without the ignored columns."""
    first_row_line: int = 1
    is_first_row_apart: bool = False
    """Whether a blank line follows the first row, and none the second."""
    start: Any = None
    """A copy of the start of a pipe or a Python object. Neither goes to a cluster or into a checkpoint."""

    @property
    def kind(self) -> pa.DataType:
        return self.item_type or pa.string()

    def as_options(self) -> dict[str, Any]:
        """Those that state this reading, and so have it obeyed."""
        return {"layout": self.layout} | ({"separator": self.separator} if self.is_separator_chosen else {})

    def is_stated_by(self, options: Options) -> bool:
        return all(map(options.sets, self.as_options()))

    @classmethod
    def joined(cls, parts: list["Facts"]) -> "Facts":
        """Every machine of a cluster opens every file, so they differ only in what they skipped."""
        return dataclasses.replace(parts[0], skipped=sum((part.skipped for part in parts), Counter()))


@dataclass(frozen=True)
class Purpose:
    """What the baskets are read for, as far as that changes the reading."""

    keeps_rows: bool = False
    """Whether results go row by row, so that each basket needs its key, and a null row is a basket."""
    model: Facts | None = None
    """How a classifier's training data was read, when these rows are to be classified."""
    separator: str | None = None
    """For text that shows none."""
    is_trial: bool = False
    """Whether the start of the input is enough."""


MINING = Purpose()


class Reading:
    """The options, the limits and the facts of one worker's read."""

    def __init__(self, context: Context, options: Options, purpose: Purpose = MINING, split_files: bool = True) -> None:
        self.context = context
        self.options = options
        self.keeps_rows, self.model = purpose.keeps_rows, purpose.model
        self.usual_separator = purpose.separator
        self.has_classes = bool(options.class_column) and not purpose.keeps_rows
        self.split_files = split_files and context.workers > 1
        self.facts = Facts()
        self.pool = BufferPool()
        self.cleaner = Cleaner(
            context.ledger, options.missing, options.fold_case, options.layout in ("onehot", "table")
        )
        self.cells_per_chunk = max(4, context.share(shares.CHUNKS / BYTES_PER_CELL, 512 * KIB))
        self.bytes_per_chunk = 10 * self.cells_per_chunk
        """Of text, once it is expanded."""
        self.longest_line = int(shares.LONGEST_LINE * context.budget.capacity) // context.threads
        self.most_cells = self.longest_line // 16
        self._first: dict[str, tuple[str, object]] = {}
        self.item_types, self.key_types = CommonType("item"), CommonType("key")
        self._turns = itertools.count()
        self._lock = threading.Lock()

    @property
    def key_type(self) -> pa.DataType:
        return self.facts.key_type or pa.string()

    def is_my_turn(self) -> bool:
        """Shares the parts of the input among the machines of a cluster, which all ask in the same order."""
        return next(self._turns) % self.context.workers == self.context.worker

    def describe(self, description: str) -> None:
        if description not in self.facts.descriptions:
            self.facts.descriptions.append(description)

    def skip(self, what: str, count: int) -> None:
        if count:
            with self._lock:
                self.facts.skipped[what] += int(count)

    def agree(self, origin: str, aspect: str, value: object) -> None:
        """All files must have the same schema."""
        first, expected = self._first.setdefault(aspect, (origin, value))
        if value != expected:
            raise InputError(f"The files differ in their {aspect}: {first} has {expected}, but {origin} has {value}.")

    def set_item_type(self, origin: str, kind: pa.DataType) -> None:
        self.facts.item_type = self.item_types.include(origin, kind)

    def set_key_types(self, origin: str, kinds: Sequence[pa.DataType]) -> None:
        """A single key of integers stays a number. All others are compared as text."""
        integers = spelling.integer_type(kinds[0]) if len(kinds) == 1 else None
        common = self.key_types.include(origin, integers or pa.string())
        self.facts.key_type = common if common in (pa.string(), pa.uint64()) else pa.int64()
        self.agree(origin, "type of key", " + ".join(map(spelling.key_family, kinds)))
