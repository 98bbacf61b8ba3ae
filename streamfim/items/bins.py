"""Quantile bins for a table's numeric columns. They are cut from the vocabulary, with no second read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.items.arrow import arrow_of, flags, view
from streamfim.items.census import counted_names
from streamfim.items.spans import Spans
from streamfim.jit.types import F64, I64, Bools
from streamfim.runtime.site import Site
from streamfim.scratch.spool import Spool

USUAL_BINS = 4
_FEWEST_VALUES_TO_BIN = 10
_MOST_VALUES = 4096
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"
_PLACEHOLDERS = ("?", "NA", "na", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "none", "-")


@dataclass
class Bins:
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


def numeric_values(site: Site, editions: Spool, columns: list[str]) -> dict[str, Distribution | None]:
    """None for a column with a value that is neither a number nor a usual word for a missing one."""
    found: dict[str, Distribution | None] = dict.fromkeys(columns, Distribution(np.empty(0), np.empty(0, np.int64)))
    placeholders = Spans.of_texts(_PLACEHOLDERS).to_arrow(pa.string())
    for spans, counts in map(counted_names, editions):
        names = spans.blanked(counts == 0).to_arrow(pa.string())
        for column, rows, texts, is_number in _cells(names, [name for name in columns if found[name]]):
            so_far = found[column]
            if so_far and (is_number | flags(pc.is_in(texts, placeholders))).all():
                found[column] = so_far.joined(Distribution(_numbers(texts, is_number), counts[rows[is_number]]))
            else:
                found[column] = None
    return found


def choose(sites: Sequence[dict[str, Distribution | None]], bins: int) -> list[Bins]:
    """A column of a few numbers is taken for one of codes, and left as it is."""
    chosen = []
    for column in sites[0]:
        whole = sites[0][column]
        for site in sites[1:]:
            whole = whole and (part := site[column]) and whole.joined(part)
        if whole and len(whole.values) > max(bins, _FEWEST_VALUES_TO_BIN):
            chosen.append(Bins(column, whole.edges(bins)))
    return chosen


class Binning:
    """Renames each `column=number` to its bin."""

    def __init__(self, bins: Sequence[Bins]) -> None:
        self._bins = {one.column: one for one in bins}

    def __call__(self, names: pa.Array) -> pa.Array:
        choices, picks = [names], np.arange(len(names))
        for column, rows, texts, is_number in _cells(names, list(self._bins)):
            bins = self._bins[column]
            places = np.searchsorted(bins.edges, _numbers(texts, is_number), "right")
            picks[rows[is_number]] = sum(map(len, choices)) + places
            choices.append(Spans.of_texts(bins.names).to_arrow(pa.string()))
        return pa.concat_arrays(choices).take(arrow_of(picks))


def _cells(names: pa.Array, columns: list[str]) -> Iterator[tuple[str, I64, pa.Array, Bools]]:
    """For each column: which names are its, their values as text, and which of those are numbers."""
    for column in columns:
        rows = np.flatnonzero(flags(pc.starts_with(names, f"{column}=")))
        if len(rows):
            texts = pc.utf8_slice_codeunits(names.take(arrow_of(rows)), len(column) + 1)
            yield column, rows, texts, flags(pc.match_substring_regex(texts, _NUMBER))


def _numbers(texts: pa.Array, is_number: Bools) -> F64:
    return view(pc.utf8_ltrim(texts.filter(arrow_of(is_number)), "+").cast(pa.float64())) + 0.0


def _shortest_between(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and not above `high`."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18) for value in (high, (low + high) / 2))
    return next(value for value in candidates if low < value <= high)
