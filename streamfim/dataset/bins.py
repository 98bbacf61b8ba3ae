"""Quantile bins for a table's numeric columns. They are cut from the distinct names, with no second read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, flags, is_null, view
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.dataset.dataset import Column
from streamfim.dataset.item_counts import counted_names
from streamfim.jit.types import F64, I64, Bools
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.scratch.spool import batches

USUAL_BINS = 4
_FEWEST_VALUES_TO_BIN = 10
_MOST_VALUES = 4096
_COLUMNS_AT_ONCE, _VALUES_AT_ONCE = 128, 1 << 17
_BYTES_AT_ONCE = 16 * _COLUMNS_AT_ONCE * _MOST_VALUES + 64 * _VALUES_AT_ONCE
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"
_PLACEHOLDERS = ("?", "NA", "na", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "none", "-")


@dataclass
class Bins:
    """Where one column is cut."""

    column: str
    edges: list[float]

    @property
    def names(self) -> list[str]:
        edges = ["-inf", *(np.format_float_positional(edge, trim="-") for edge in self.edges), "inf"]
        return [f"{self.column}=[{low}, {high})" for low, high in pairwise(edges)]


@dataclass
class Distribution:
    """A column's distinct values and their counts, with as many low bits dropped as it takes to keep them few.

    That number of bits, and so the result, does not depend on the order in which the values came.
    """

    values: F64
    counts: I64
    dropped_bits: int = 0

    def joined(self, other: "Distribution") -> "Distribution":
        values, counts = np.append(self.values, other.values), np.append(self.counts, other.counts)
        bits = max(self.dropped_bits, other.dropped_bits)
        while len(distinct := np.unique(values := (values.view(np.int64) >> bits << bits).view(float))) > _MOST_VALUES:
            bits += 1
        return Distribution(distinct, np.bincount(distinct.searchsorted(values), counts).astype(np.int64), bits)

    def edges(self, bins: int) -> list[float]:
        below = np.append(0, self.counts.cumsum()[:-1])
        wanted = self.counts.sum() * np.arange(1, bins) / bins
        places = np.unique(np.abs(below[1:, None] - wanted).argmin(axis=0) + 1)
        return [_shortest_between(*self.values[place - 1 : place + 1].tolist()) for place in places]


class Distributions:
    """The numbers in a table's columns, from which the distributions are worked out a group of columns at a time."""

    def __init__(self, context: Context, items: Column, columns: list[str]) -> None:
        self._columns, self._group_size = columns, group_size(context.workers)
        self._numbers, self._is_numeric = context.spool(), np.ones(len(self._columns), np.bool_)
        tags, placeholders = _Tags(self._columns), Spans.of_texts(_PLACEHOLDERS).to_arrow(pa.string())
        for names, counts in map(counted_names, items.dictionaries or ()):
            rows, owners, texts = tags.split(names.blanked(counts == 0), self._is_numeric)
            is_number = _is_number(texts)
            self._is_numeric[owners[~(is_number | flags(pc.is_in(texts, placeholders)))]] = False
            owners, values, counts = owners[is_number], _numbers(texts, is_number), counts[rows[is_number]]
            for group, members in _members(owners // self._group_size):
                self._numbers.put((group, 0), owners[members], values[members], counts[members])
        self._groups = self._numbers.by_group()

    def of_group(self, group: int) -> list[tuple[str, Distribution | None]]:
        """None stands for a column with a value that is neither a number nor a usual word for a missing one."""
        places = range(len(self._columns))[group * self._group_size :][: self._group_size]
        found = dict.fromkeys(places, Distribution(np.empty(0), np.empty(0, np.int64)))
        for entries in batches(self._groups[group], _VALUES_AT_ONCE) if group in self._groups else ():
            blocks = map(self._numbers.read, entries)
            owners, values, counts = map(np.concatenate, zip(*blocks, strict=True))
            for column, members in _members(owners):
                found[column] = found[column].joined(Distribution(values[members], counts[members]))
        return [(self._columns[at], one if self._is_numeric[at] else None) for at, one in found.items()]


def group_size(workers: int) -> int:
    """How many columns' distributions are held at once. Those of all the workers meet on one machine."""
    return max(1, _COLUMNS_AT_ONCE // workers)


def distributions_of_group(context: Context, held: Distributions, group: int) -> list[tuple[str, Distribution | None]]:
    with context.ledger.reserve(BUFFERS, _BYTES_AT_ONCE):
        return held.of_group(group)


def choose(parts: Sequence[Iterable[tuple[str, Distribution | None]]], bins: int) -> list[Bins]:
    """A column of a few numbers is taken for one of codes, and left as it is."""
    chosen = []
    for (column, whole), *others in zip(*parts, strict=True):
        for _, part in others:
            whole = whole and part and whole.joined(part)
        if whole and len(whole.values) > max(bins, _FEWEST_VALUES_TO_BIN):
            chosen.append(Bins(column, whole.edges(bins)))
    return chosen


class Binning:
    """Renames each `column=number` to its bin."""

    def __init__(self, bins: Sequence[Bins]) -> None:
        self._tags = _Tags([one.column for one in bins])
        self._edges = np.full((max((len(one.edges) for one in bins), default=0), len(bins)), np.nan)
        for column, one in enumerate(bins):
            self._edges[: len(one.edges), column] = one.edges
        self._names = Spans.of_texts([name for one in bins for name in one.names]).to_arrow(pa.string())
        self._first_names = offsets_of(np.array([len(one.edges) + 1 for one in bins], np.int64))

    def __call__(self, names: pa.Array) -> pa.Array:
        if not len(self._names):
            return names
        rows, owners, texts = self._tags.split(Spans.of_arrow(names))
        is_number = _is_number(texts)
        owners, values = owners[is_number], _numbers(texts, is_number)
        places = self._first_names[owners]
        for edges in self._edges:
            places += edges[owners] <= values
        picks = np.arange(len(names))
        picks[rows[is_number]] = len(names) + np.arange(len(places))
        return pa.concat_arrays([names, self._names.take(arrow_of(places))]).take(arrow_of(picks))


class _Tags:
    """Tells which column an item `column=value` is from. Either part may hold more equals signs."""

    def __init__(self, columns: list[str]) -> None:
        self._columns = Spans.of_texts(columns).to_arrow(pa.string())
        self._signs_within = sorted({column.count("=") for column in columns})

    def split(self, names: Spans, is_wanted: Bools | None = None) -> tuple[I64, I64, pa.Array]:
        """The names that are from one of the columns, their columns, and their values."""
        signs = np.append(np.flatnonzero(names.data == ord("=")), len(names.data)).astype(np.uint32)
        owners, value_starts, first_signs = (
            np.full(names.size, -1),
            names.starts.copy(),
            signs.searchsorted(names.starts),
        )
        for skipped in self._signs_within:
            ends = signs.take(first_signs + skipped, mode="clip")
            tags = Spans(names.data, names.starts, np.minimum(ends, names.ends)).to_arrow(pa.string())
            found = pc.index_in(tags, self._columns)
            matches = ~is_null(found) & (ends < names.ends)
            owners[matches], value_starts[matches] = view(found)[matches], ends[matches] + 1
        rows = np.flatnonzero(owners >= 0)
        rows = rows if is_wanted is None else rows[is_wanted[owners[rows]]]
        return rows, owners[rows], Spans(names.data, value_starts[rows], names.ends[rows]).to_arrow(pa.string())


def _members(groups: I64) -> Iterator[tuple[int, I64]]:
    """Each number that occurs, and where."""
    order = groups.argsort(kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else ():
        yield int(groups[members[0]]), members


def _is_number(texts: pa.Array) -> Bools:
    return flags(pc.match_substring_regex(texts, _NUMBER))


def _numbers(texts: pa.Array, is_number: Bools) -> F64:
    return view(pc.utf8_ltrim(texts.filter(arrow_of(is_number)), "+").cast(pa.float64())) + 0.0


def _shortest_between(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and not above `high`."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18) for value in (high, (low + high) / 2))
    return next(value for value in candidates if low < value <= high)
