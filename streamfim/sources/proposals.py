"""The readings worth trying for rows that have columns. This errs towards too many, since a trial follows."""

import dataclasses
import re
from collections.abc import Iterator

from streamfim.sources import shape
from streamfim.sources.layout import column_word
from streamfim.sources.misreading import Changes, Proposal
from streamfim.sources.shape import Grid, says

WIDEST_UNNAMED_LINES = 5
"""Without names to go by, wider rows are more likely to be records than order lines."""
_CHOICES = 2
"""Of columns for one part. More would make a list that nobody reads."""
_LIST = re.compile(r"[\[({].*[\])}]|c\(.*\)|.*[,;|].*", re.DOTALL)


def for_columns(grid: Grid) -> list[Proposal]:
    """The likeliest first."""
    if not grid.has_header:
        grid = dataclasses.replace(grid, body=[grid.head, *grid.body])
    # The first order's lines may fill the whole start, and then its number and pandas' index look like flags.
    has_named_words = any(grid.columns[at].has_words and not grid.columns[at].has_flags for at in _named_items(grid))
    if grid.is_onehot and not (has_named_words and _named_keys(grid)):
        return [_onehot(grid)]
    if grid.has_header and shape.is_numbered([name for name in grid.head if not says(name, shape.ID_WORDS)]):
        return [_baskets(grid), *([] if grid.is_padded or grid.shares_values else [_table(grid)])]
    if lists := list(_lists(grid)):
        return lists
    if lines := _lines(grid, _named_keys(grid), _named_items(grid)):
        return lines
    lines, has_ids = _lines(grid, _named_keys(grid) or _likely_keys(grid), _likely_items(grid)), bool(_ids(grid))
    if len(grid.head) == 2:
        return [_baskets(grid)] if has_ids and grid.is_ragged else lines or [_baskets(grid), _table(grid)]
    # Read as order lines, such rows would lose all their items but one.
    if grid.is_ragged or (grid.is_padded and grid.shares_values):
        return [_baskets(grid)]
    may_be_baskets = grid.shares_values and (grid.has_header or _starts_with_codes(grid))
    return [*([_baskets(grid)] if may_be_baskets else lines), _table(grid)]


def _word(grid: Grid, column: int) -> str:
    return column_word(grid.head, column) if grid.has_header else str(column + 1)


def _with_header(grid: Grid) -> Changes:
    """For the layout of baskets, which expects none."""
    return {"header": True} if grid.has_header and not grid.has_names else {}


def _without_header(grid: Grid) -> Changes:
    """For the layouts that expect one."""
    return {} if grid.has_header else {"no_header": True}


def _ignoring(grid: Grid, columns: list[int]) -> Changes:
    return {"ignore_column": [_word(grid, column) for column in columns]} if columns else {}


def _ids(grid: Grid) -> list[int]:
    """The columns that tell the rows apart."""
    return [
        at
        for at, column in enumerate(grid.columns)
        if len(column.distinct) == len(grid.body) > 1
        and column.has_codes
        and (at == 0 or says(grid.head[at], shape.ID_WORDS + shape.KEY_WORDS))
    ]


def _starts_with_codes(grid: Grid) -> bool:
    """Such as dates or customers, before items that are words."""
    return grid.columns[0].has_codes and all(column.has_words for column in grid.columns[1:2])


def _onehot(grid: Grid) -> Proposal:
    others = [
        at
        for at, column in enumerate(grid.columns)
        if not column.could_be_counts or shape.is_row_ids(grid.head[at], column.cells)
    ]
    kept = (column for at, column in enumerate(grid.columns) if at not in others)
    gaps = sorted({cell for column in kept for cell in column.distinct if cell.lower() in shape.GAPS - {"nan"}})
    changes = {"layout": "onehot"} | _ignoring(grid, others) | ({"missing": gaps} if gaps else {})
    return Proposal("one-hot", changes | _without_header(grid))


def _table(grid: Grid) -> Proposal:
    ids = [at for at in _ids(grid) if grid.has_header and not says(grid.head[at], shape.AMOUNT_WORDS)]
    named_ids = [at for at in ids if not grid.head[at] or says(grid.head[at], shape.ID_WORDS + shape.KEY_WORDS)]
    return Proposal("a table of categories", {"layout": "table"} | _ignoring(grid, named_ids) | _without_header(grid))


def _baskets(grid: Grid) -> Proposal:
    ignored = _ids(grid) or [0] * _starts_with_codes(grid)
    stated: Changes = {"layout": "baskets"} if grid.has_names else {}
    return Proposal("one basket a row", stated | _with_header(grid) | _ignoring(grid, ignored))


def _lists(grid: Grid) -> Iterator[Proposal]:
    """Names have commas too, so a list needs brackets, or a row for each basket."""
    for at, column in enumerate(grid.columns):
        lists = [cell for cell in column.cells if _LIST.fullmatch(cell) and not shape.NUMBER.fullmatch(cell)]
        is_plain = all(cell[0] in "[({" for cell in lists) or bool(_ids(grid))
        if lists and is_plain and 2 * len(lists) >= len(column.cells):
            word = _word(grid, at)
            yield Proposal(
                "a list in each row", {"item_column": word} | (_with_header(grid) if word.isdecimal() else {})
            )


def _lines(grid: Grid, keys: list[list[int]], items: list[int]) -> list[Proposal]:
    return [
        Proposal(
            "order lines",
            {"basket_column": [_word(grid, at) for at in key], "item_column": _word(grid, item)}
            | _without_header(grid),
        )
        for key in keys
        for item in [item for item in items if item not in key][:_CHOICES]
    ]


def _named(grid: Grid, words: tuple[str, ...], but_not: tuple[str, ...] = ()) -> list[int]:
    names = grid.head if grid.has_header else []
    return [at for at, name in enumerate(names) if says(name, words) and not says(name, but_not)]


def _named_keys(grid: Grid) -> list[list[int]]:
    """A basket's own number; or else its owner, alone and on each day."""
    details = shape.TIME_WORDS + shape.AMOUNT_WORDS + shape.ITEM_WORDS
    if keys := _named(grid, shape.KEY_WORDS, details):
        return [[key] for key in keys[:_CHOICES]]
    days = _named(grid, shape.TIME_WORDS[:2])[:1]
    owners = _named(grid, shape.OWNER_WORDS, details)[:1]
    return [key for owner in owners for key in ([owner], *([owner, day] for day in days))]


def _named_items(grid: Grid) -> list[int]:
    return _named(grid, shape.ITEM_WORDS, shape.AMOUNT_WORDS)


def _likely_keys(grid: Grid) -> list[list[int]]:
    """The first column with codes that recur, or else the first of two."""
    if len(grid.head) > WIDEST_UNNAMED_LINES and not grid.is_ragged and not _named_items(grid):
        return []
    coded = [at for at, column in enumerate(grid.columns) if column.has_codes and at not in _ids(grid)]
    is_pair = len(grid.head) == 2 and (grid.columns[0].recurs or grid.has_names)
    return [[at] for at in coded[:1] or [0] * is_pair]


def _likely_items(grid: Grid) -> list[int]:
    """Columns that are named as items or ids; or else the most varied words; or else the second column."""
    if named := _named_items(grid) or _named(grid, shape.ID_WORDS, shape.OWNER_WORDS + shape.KEY_WORDS):
        return named
    words = [at for at, column in enumerate(grid.columns) if column.has_words]
    if len(grid.head) > WIDEST_UNNAMED_LINES and not grid.is_ragged:
        return []
    return [max(words, key=lambda at: len(grid.columns[at].distinct))] if words and len(grid.head) > 2 else [1, 0]
