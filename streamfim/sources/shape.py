"""What a file's first rows look like: baskets, order lines, one-hot or a table."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

TextRows = list[list[str]]

NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_CODE = re.compile(r"\S*\d|[\da-fA-F-]{8,}")
_FALSE = {"0", "0.0", "false", "no", "f", "n"}
_FLAGS = _FALSE | {"", "1", "1.0", "true", "yes", "t", "y", "x"}
_KEY_WORDS = ("order", "invoice", "transaction", "basket", "receipt", "cart", "ticket", "bill", "session", "tid")
_OWNER_WORDS = ("member", "customer", "user", "id", "key")
_ITEM_WORDS = ("item", "product", "sku", "article", "stock", "description", "page", "url")


@dataclass
class Grid:
    """Rows of one width."""

    head: list[str]
    body: TextRows
    is_regular: bool = True
    """Apart from title rows and a last row of totals."""

    @classmethod
    def within(cls, rows: TextRows) -> "Grid | None":
        """The rows of the usual width. If there is none, all of them, padded."""
        used = max((at for row in rows for at, cell in enumerate(row, 1) if cell), default=0)
        rows = [row[:used] for row in rows]
        if used < 2 or len(rows) < 2:
            return None
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        first = next(at for at, row in enumerate(rows) if len(row) == width)
        if width < 2 or first > 5 or count < max(2, 0.6 * (len(rows) - first)):
            head, *body = (row + [""] * (used - len(row)) for row in rows)
            return cls(head, body, is_regular=False)
        full = [row for row in rows if len(row) == width]
        titles = next((at for at, row in enumerate(full[:5]) if all(row[1:])), 0)
        is_regular = count + (len(rows[-1]) < width) >= len(rows) - first or count >= 0.95 * len(rows)
        return cls(full[titles], full[titles + 1 :] or full[:1], is_regular)

    @cached_property
    def columns(self) -> list[list[str]]:
        return [[cell for cell in column if cell] for column in zip(*self.body, strict=True)]

    @cached_property
    def distinct(self) -> list[set[str]]:
        return list(map(set, self.columns))

    @cached_property
    def numeric(self) -> list[bool]:
        return [sum(not NUMBER.fullmatch(cell) for cell in cells) < 0.2 * len(cells) for cells in self.distinct]

    @cached_property
    def overlap(self) -> bool:
        """Whether values turn up in several columns, as the items of baskets do."""
        return sum(map(len, self.distinct)) > len(set.union(*self.distinct))

    @property
    def is_varied(self) -> bool:
        return any(row != self.head for row in self.body)

    @cached_property
    def repeats(self) -> int:
        """The rows that have a value twice, which baskets seldom do."""
        return sum(len(set(cells := list(filter(None, row)))) < len(cells) for row in self.body)

    @cached_property
    def has_header(self) -> bool:
        names, values = list(filter(None, self.head)), set.union(*self.distinct)
        if len(names) < 2 or len(set(names)) < len(names) or values & set(names) or self.head_is_like_body:
            return False
        if self.is_numbered_head:
            return True
        if any(map(NUMBER.fullmatch, names)):
            return self.is_onehot and 2 * self.repeats > len(self.body) >= 5
        key = self.named(_KEY_WORDS + _OWNER_WORDS)
        if key is not None and self.named(_ITEM_WORDS, other_than=key) is not None:
            return True
        recur = self.is_regular and len(self.body) >= 5 and 2 * len(values) <= sum(map(len, self.columns))
        recur = recur and max(map(len, self.distinct)) > 1 and (self.repeats > 0 or not self.overlap)
        is_typed = any(
            numeric and len(cells) == len(self.body) for numeric, cells in zip(self.numeric, self.columns, strict=True)
        )
        is_coded = len(self.body) > 1 and self.has_id_column is not None
        return all(self.head[1:]) and (is_typed or recur or self.is_onehot or is_coded)

    @property
    def is_numbered_head(self) -> bool:
        """As `item1,item2,item3`, or pandas' `0,1,2`."""
        names = list(filter(None, self.head))
        stem = names[0].rstrip("01")
        return any(names == [f"{stem}{at}" for at in range(start, start + len(names))] for start in (0, 1))

    @property
    def head_is_like_body(self) -> bool:
        """As in a basket of `item7,item9`, or `Organic product 7`."""
        shapes = {re.sub(r"\d+", "0", cell) for cells in self.distinct for cell in cells}
        return any(re.sub(r"\d+", "0", name) in shapes for name in self.head) and not (self.is_onehot and self.repeats)

    @cached_property
    def is_onehot(self) -> bool:
        values = [{cell.lower() for cell in cells} for cells in self.distinct]
        flags = [bool(cells) and cells <= _FLAGS for cells in values]
        counts = [numeric and bool(cells & _FALSE) for numeric, cells in zip(self.numeric, values, strict=True)]
        empty = sum(not cells for cells in values)
        return sum(map(max, flags, counts)) >= max(2, 0.6 * (len(values) - empty)) and (
            len(self.body) >= 5 or any(flags)
        )

    @cached_property
    def has_id_column(self) -> int | None:
        """The first column with a number or a code in every cell, beside one that has words."""
        coded = [sum(bool(_CODE.fullmatch(cell)) for cell in cells) for cells in self.columns]
        if any(2 * count < len(cells) for count, cells in zip(coded, self.columns, strict=True)):
            varies = [len(cells) > 1 or numeric for cells, numeric in zip(self.distinct, self.numeric, strict=True)]
            return next((at for at, count in enumerate(coded) if count == len(self.body) and varies[at]), None)
        return None

    def named(self, words: tuple[str, ...], other_than: int | None = None) -> int | None:
        for word in words:
            for column, name in enumerate(self.head):
                parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
                if column != other_than and word in (part.lower().removesuffix("s") for part in parts):
                    return column
        return None

    def advice(self) -> tuple[str, list[str]] | None:
        """What the rows look like, and the options that read them; or None if they look like baskets."""
        rows, width = len(self.body) + 1, len(self.head)
        if self.is_onehot and self.is_regular and (self.has_header or (2 * self.repeats > rows >= 5)):
            return self.as_onehot()
        if self.has_header:
            return self.as_named_columns()
        if (key := self.has_id_column) is not None and (rows >= 5 or not (self.overlap or key)) and self.is_varied:
            if width > 2 and len(self.distinct[key]) == rows - 1 and (self.is_regular or rows >= 5):
                return "baskets with a column of row numbers", ["--ignore-column", str(key + 1)]
            if self.is_regular or (key == 0 and rows >= 5):
                return self.as_lines(key, min(width - 1, key + 1) if key < width - 1 else 0)
        if not self.is_regular:
            return None
        is_numbered_pairs = all(self.numeric) and rows >= 100
        if width == 2 and min(map(len, self.distinct)) >= 5 and (is_numbered_pairs or not self.overlap):
            return self.as_lines(0, 1) if rows >= 20 else None
        is_full = all(map(all, self.body))
        if is_full and rows >= 20 and self.repeats > 0.9 * rows:
            return self.as_table()
        sizes = list(map(len, self.distinct))
        keep_to_columns = sum(sizes) <= 1.5 * len(set.union(*self.distinct)) and any(2 <= size <= 12 for size in sizes)
        if is_full and rows >= 50 and keep_to_columns and width <= 5 and max(sizes) >= 20:
            return self.as_lines(0, 1)
        is_words = not any(self.numeric)
        return self.as_table() if is_full and rows >= 50 and keep_to_columns and is_words and self.overlap else None

    def as_named_columns(self) -> tuple[str, list[str]]:
        if (self.is_numbered_head and self.overlap) or (self.is_numbered_head and not self.is_regular):
            return "baskets under a header", ["--layout", "baskets", "--header"]
        key = self.named(_KEY_WORDS + _OWNER_WORDS)
        item = self.named(_ITEM_WORDS, other_than=key)
        if len(self.head) == 2 or (key is not None and item is not None):
            key = int(item == 0) if key is None else key
            return self.as_lines(key, 1 - key if item is None else item)
        return self.as_table()

    def as_lines(self, key: int, item: int) -> tuple[str, list[str]]:
        if len(self.distinct[key]) == len(self.body) and packing_of(self.columns[item]):
            return "baskets packed into a column", ["--item-column", self.name(item), *["--header"] * self.has_header]
        return "order lines", ["--basket-column", self.name(key), "--item-column", self.name(item), *self.headless]

    def as_table(self) -> tuple[str, list[str]]:
        return "a table of categories", ["--layout", "table", *self.headless]

    def as_onehot(self) -> tuple[str, list[str]]:
        others = [at for at, cells in enumerate(self.columns) if _is_not_counts(self.head[at], cells, len(self.body))]
        ignore = [word for column in others for word in ("--ignore-column", self.name(column))]
        return "a one-hot file", ["--layout", "onehot", *ignore, *self.headless]

    def name(self, column: int) -> str:
        return (self.has_header and self.head[column]) or str(column + 1)

    @property
    def headless(self) -> list[str]:
        return [] if self.has_header else ["--no-header"]


def packing_of(cells: list[str]) -> str | None:
    """The separator inside these cells, if they are lists."""
    cells = list(filter(None, cells))
    is_bracketed = bool(cells) and all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells)
    separator = max(",;|", key=lambda mark: sum(mark in cell for cell in cells))
    return separator if is_bracketed or 0 < len(cells) <= 2 * sum(separator in cell for cell in cells) else None


def is_row_ids(name: str, cells: list[str]) -> bool:
    if Grid([name], []).named(("id", "tid", "index", "transaction")) is not None:
        return not set(cells) <= {"0", "1"}
    return len(set(cells)) == len(cells) >= 12


def _is_not_counts(name: str, cells: list[str], rows: int) -> bool:
    is_text = any(cell.lower() not in _FLAGS and not cell.replace(".", "", 1).isdecimal() for cell in cells)
    return is_text or is_row_ids(name, cells) or (len(set(cells)) == rows and max(map(len, cells)) + rows > 3)
