"""The terms in which rows are described: what a cell looks like, what a column holds, and what its name says."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

TextRows = list[list[str]]

NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
"""Dates and times too."""
CODE = re.compile(r"[A-Za-z_#-]{0,12}\d[\d.,:/ TZ_-]*|(?=.*\d)[\da-fA-F-]{8,}")
"""What ids look like: a number, with or without a prefix, or a hash."""
TRUE = frozenset(["1", "1.0", "true", "yes", "t", "y", "x"])
FALSE = frozenset(["0", "0.0", "false", "no", "f", "n"])
GAPS = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "none", "null", "nil", "\\n", "?", "-", "."])
"""How programs write an empty cell."""

KEY_WORDS = ("order", "invoice", "transaction", "basket", "receipt", "cart", "ticket", "bill", "session", "tid")
OWNER_WORDS = ("member", "customer", "user", "household", "client")
ID_WORDS = ("id", "tid", "key", "index", "unnamed")
ITEM_WORDS = ("item", "product", "sku", "article", "stock", "description", "page", "url")
TIME_WORDS = ("date", "day", "time", "timestamp")
AMOUNT_WORDS = ("total", "count", "quantity", "qty", "price", "value", "amount", "size")

MOST_TITLE_ROWS = 5
_MOST = 0.6
"""The share of rows or columns that sets the pattern. Exports also have totals, notes, ids and dates."""
_ROWS_TO_TELL_IDS = 12
"""Counts of an item repeat within this many rows, and ids do not."""
_LEAST_LIKELY_ID = 10
"""In fewer rows, distinct numbers are ids if all reach this, which few counts do."""


def form_of(cell: str) -> str:
    """The same for `doc_9` and `doc_12`."""
    return re.sub(r"\d+", "0", cell)


def words_of(name: str) -> list[str]:
    """`orderItems` and `ORDER_ITEM` both have the words order and item."""
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def says(name: str, words: Iterable[str]) -> bool:
    return not set(words_of(name)).isdisjoint(words)


def is_numbered(names: list[str]) -> bool:
    """As `item1,item2,item3`, R's `V1,V2` or pandas' `0,1,2`."""
    names = list(filter(None, names))
    stem = names[0].rstrip("01") if names else ""
    return len(names) > 1 and any(names == [f"{stem}{at + start}" for at in range(len(names))] for start in (0, 1))


def is_row_ids(name: str, cells: list[str]) -> bool:
    """Whether a column of whole numbers tells the rows apart, and so is no item's count."""
    if not all(map(str.isdecimal, cells)) or set(cells) <= {"0", "1"}:
        return False
    if not name or says(name, (*ID_WORDS, "transaction")):
        return True
    is_telling = says(name, KEY_WORDS + OWNER_WORDS) or min(map(float, cells)) >= _LEAST_LIKELY_ID
    return len(set(cells)) == len(cells) >= (2 if is_telling else _ROWS_TO_TELL_IDS)


@dataclass
class Column:
    """The cells of one column that are not empty."""

    cells: list[str]

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.cells)

    @cached_property
    def values(self) -> set[str]:
        """In lower case, and without those that stand for a gap."""
        return {cell.lower() for cell in self.distinct} - GAPS

    @property
    def has_codes(self) -> bool:
        return bool(self.values) and all(CODE.fullmatch(cell) for cell in self.distinct if cell.lower() not in GAPS)

    @property
    def has_words(self) -> bool:
        """Mostly, since a few products have a number for a name."""
        return sum(not CODE.fullmatch(cell) for cell in self.cells) > _MOST * len(self.cells)

    @property
    def has_flags(self) -> bool:
        """Or counts, of which some are zero. Numbers that only rise from zero number the rows or the baskets."""
        others = self.values - TRUE - FALSE
        are_counts = bool(self.values & FALSE) and all(map(_is_count, others)) and not self._only_rises
        return bool(self.values) and (not others or are_counts)

    @property
    def _only_rises(self) -> bool:
        numbers = [float(cell) for cell in self.cells if cell.isascii() and cell.isdecimal()]
        return len(numbers) == len(self.cells) and numbers == sorted(numbers)

    @property
    def could_be_counts(self) -> bool:
        return all(map(_is_count, self.values - TRUE - FALSE))

    @property
    def recurs(self) -> bool:
        return len(self.distinct) < len(self.cells)


@dataclass
class Grid:
    """Rows of one width, the first of which may be a header."""

    head: list[str]
    body: TextRows
    is_ragged: bool = False
    """Whether the rows had no usual width, and were padded."""
    has_names: bool = False
    """Whether the head is known to be a header, as in a frame."""

    @classmethod
    def within(cls, rows: TextRows) -> "Grid | None":
        """The rows of the usual width, without titles and totals. If there is no such width, all of them."""
        used = max((at for row in rows for at, cell in enumerate(row, 1) if cell), default=0)
        rows = [row[:used] for row in rows]
        if used < 2 or len(rows) < 2:
            return None
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        first = next(at for at, row in enumerate(rows) if len(row) == width)
        titles_are_short = all(sum(map(bool, row)) == 1 or len(row) > width for row in rows[:first])
        if width < 2 or first > MOST_TITLE_ROWS or not titles_are_short or count < max(2, _MOST * (len(rows) - first)):
            head, *body = (row + [""] * (used - len(row)) for row in rows)
            return cls(head, body, is_ragged=True)
        full = [row for row in rows if len(row) == width]
        titles = next((at for at, row in enumerate(full[:MOST_TITLE_ROWS]) if all(row[1:])), 0)
        return cls(full[titles], full[titles + 1 :] or full[:1])

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(list(filter(None, cells))) for cells in zip(*self.body, strict=True)]

    @cached_property
    def values(self) -> set[str]:
        return set().union(*(column.distinct for column in self.columns))

    @property
    def shares_values(self) -> bool:
        """Whether words turn up in several columns, as the items of baskets do."""
        words = [column.distinct for column in self.columns if not column.has_codes]
        return sum(map(len, words)) > len(set().union(*words))

    @property
    def is_padded(self) -> bool:
        """Whether many rows stop short, as baskets do."""
        return self.is_ragged or sum(bool(row[-1]) for row in self.body) < _MOST * len(self.body)

    @cached_property
    def is_onehot(self) -> bool:
        filled = [column for column in self.columns if column.values]
        return not self.is_ragged and sum(column.has_flags for column in filled) >= max(2, _MOST * len(filled))

    @cached_property
    def has_header(self) -> bool:
        """Whether the head is plainly unlike the rows below it."""
        names = list(filter(None, self.head))
        if self.has_names or not names:
            return self.has_names
        if is_numbered(self.head):
            is_index = not self.head[0] or self.is_onehot
            return is_index or (self.values.isdisjoint(names) and not self._has_forms_of(names))
        if not self.values.isdisjoint(names) or any(name.lower() in TRUE | FALSE for name in names[:1]):
            return False
        if self.is_onehot and Column(names).has_words and any(column.values & TRUE for column in self.columns):
            return True
        if any(map(CODE.fullmatch, names)) or self._has_forms_of(names):
            return False
        keys = [name for name in names if says(name, KEY_WORDS + OWNER_WORDS + ID_WORDS)]
        if keys and any(says(name, ITEM_WORDS) for name in names if name != keys[0]):
            return True
        is_over_codes = any(column.has_codes and len(column.cells) == len(self.body) > 1 for column in self.columns)
        return is_over_codes and (self.is_ragged or all(self.head[1:]))

    def _has_forms_of(self, names: list[str]) -> bool:
        """As in the basket `item7,item9`."""
        return not set(map(form_of, self.values)).isdisjoint(map(form_of, names))


def _is_count(cell: str) -> bool:
    return cell.replace(".", "", 1).isdecimal()
