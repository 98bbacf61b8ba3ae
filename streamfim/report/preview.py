"""The leading rows of a result, cut short for people to look at, in memory that does not grow with the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfim.report.tables import Row
from streamfim.results.ordering import Order, first_rows
from streamfim.results.result_set import ResultSet
from streamfim.results.rows import ResultRows, all_rows

_MOST_ITEMS = 40
_MOST_CHARACTERS = 300
_ITEMS_KEPT = _MOST_CHARACTERS // len("a, ") + 1
"""Enough that a set which has lost items is also too long as text, and so is shown as cut."""


def leading_rows(result_set: ResultSet, count: int, is_ordered: bool) -> Iterator[ResultRows]:
    """Itemsets by count and rules by lift, unless they have an order of their own."""
    if count and not is_ordered and result_set.metadata.content in ("itemsets", "rules"):
        yield first_rows(result_set, Order.by_column(result_set, result_set.strength), count)
        return
    for rows in all_rows(result_set.parts) if count else ():
        yield rows.slice(0, min(count, rows.size))
        if (count := count - rows.size) <= 0:
            return


def preview(result_set: ResultSet, count: int, is_ordered: bool) -> list[Row]:
    """Long sets and long names end in an ellipsis."""
    short = result_set.with_parts(lambda: (map(_with_short_sets, part) for part in result_set.parts()), result_set.size)
    return [
        {name: _shortened(value) for name, value in row.items()}
        for rows in leading_rows(short, count, is_ordered)
        for piece in short.pieces(rows)
        for row in short.batch(piece).to_pylist()
    ]


def _with_short_sets(rows: ResultRows) -> ResultRows:
    sets = rows.sets
    if sets.lengths.max(initial=0) <= _ITEMS_KEPT:
        return rows
    places = np.arange(len(sets.items)) - np.repeat(sets.offsets[:-1], sets.lengths)
    return ResultRows(sets.keeping(places < _ITEMS_KEPT), rows.statistics)


def _shortened(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_shortened, value[:_MOST_ITEMS]), *(["…"] if len(value) > _MOST_ITEMS else [])]
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
        return value[:_MOST_CHARACTERS] + "…"
    return value
