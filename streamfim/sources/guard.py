"""Stops order lines, one-hot files and tables from being mined as baskets, judging by their first rows."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from streamfim.config.job import Job
from streamfim.errors import InputError
from streamfim.sources.layout import Layout, listed

Rows = list[list[str]]

_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_CODE = re.compile(r"\S*\d|[\da-fA-F-]{8,}")
_FALSE = {"0", "0.0", "false", "no", "f", "n"}
_FLAGS = _FALSE | {"", "1", "1.0", "true", "yes", "t", "y", "x"}
_KEY_WORDS = ("order", "invoice", "transaction", "basket", "receipt", "cart", "ticket", "bill", "session", "tid")
_OWNER_WORDS = ("member", "customer", "user", "id", "key")
_ITEM_WORDS = ("item", "product", "sku", "article", "stock", "description", "page", "url")


class NotBaskets(InputError):
    what: str
    columns: str
    options: dict[str, Any]


@dataclass
class _Grid:
    """Rows of one width."""

    head: list[str]
    body: Rows

    @classmethod
    def within(cls, rows: Rows) -> "_Grid | None":
        """Title rows and a totals row may be shorter."""
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)
        full = [row for row in rows if len(row) == width]
        between = rows[rows.index(full[0]) : -1 if len(rows[-1]) < width else None] if full else []
        if width < 2 or count < max(2, len(rows) - 5) or any(len(row) != width for row in between):
            return None
        titles = next((at for at, row in enumerate(full[:5]) if all(row[1:])), 0)
        return cls(full[titles], full[titles + 1 :] or full[:1])

    @cached_property
    def columns(self) -> list[list[str]]:
        return [[cell for cell in column if cell] for column in zip(*self.body, strict=True)]

    @cached_property
    def distinct(self) -> list[set[str]]:
        return list(map(set, self.columns))

    @cached_property
    def numeric(self) -> list[bool]:
        return [sum(not _NUMBER.fullmatch(cell) for cell in cells) < 0.2 * len(cells) for cells in self.distinct]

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
        names, values = self.head, set.union(*self.distinct)
        if not all(names[1:]) or len(set(names)) < len(names) or values & set(names):
            return False
        if any(map(_NUMBER.fullmatch, names)):
            return self.is_onehot
        recur = len(self.body) >= 5 and 2 * len(values) <= sum(map(len, self.columns))
        recur = recur and max(map(len, self.distinct)) > 1 and (self.repeats > 0 or not self.overlap)
        worded = self.named(_KEY_WORDS + _OWNER_WORDS + _ITEM_WORDS) is not None and not self.head_is_like_body
        return any(self.numeric) or worded or recur or self.is_onehot or self.has_id_column is not None

    @property
    def head_is_like_body(self) -> bool:
        """As in a basket of `item7,item9`, or `Organic product 7`."""
        shapes = {re.sub(r"\d+", "0", cell) for cells in self.distinct for cell in cells}
        return any(re.sub(r"\d+", "0", name) in shapes for name in self.head)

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
            return next((column for column, count in enumerate(coded) if count == len(self.body)), None)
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
        if self.is_onehot and (self.has_header or (2 * self.repeats > rows >= 5)):
            return self.as_onehot()
        if self.has_header:
            return self.as_named_columns()
        if (key := self.has_id_column) is not None and (rows >= 5 or not self.overlap) and self.is_varied:
            if width > 2 and len(self.distinct[key]) == rows - 1:
                return "baskets with a column of row numbers", ["--ignore-column", str(key + 1)]
            return self.as_lines(key, width - 1 if key < width - 1 else 0)
        is_numbered_pairs = all(self.numeric) and rows >= 100
        if width == 2 and min(map(len, self.distinct)) >= 5 and (is_numbered_pairs or not self.overlap):
            return self.as_lines(0, 1) if rows >= 20 else None
        is_full = all(map(all, self.body))
        return self.as_table() if is_full and rows >= 20 and self.repeats > 0.9 * rows else None

    def as_named_columns(self) -> tuple[str, list[str]]:
        if len({re.sub(r"\d+", "", name) for name in self.head}) == 1 and self.overlap:
            return "baskets under a header", ["--layout", "baskets", "--header"]
        key = self.named(_KEY_WORDS + _OWNER_WORDS)
        item = self.named(_ITEM_WORDS, other_than=key)
        if len(self.head) == 2 or (key is not None and item is not None):
            key = int(item == 0) if key is None else key
            return self.as_lines(key, 1 - key if item is None else item)
        return self.as_table()

    def as_lines(self, key: int, item: int) -> tuple[str, list[str]]:
        return "order lines", ["--basket-column", self.name(key), "--item-column", self.name(item), *self.headless]

    def as_table(self) -> tuple[str, list[str]]:
        return "a table of categories", ["--layout", "table", *self.headless]

    def as_onehot(self) -> tuple[str, list[str]]:
        others = [column for column, cells in enumerate(self.columns) if _is_not_counts(cells, len(self.body))]
        ignore = [word for column in others for word in ("--ignore-column", self.name(column))]
        return "a one-hot file", ["--layout", "onehot", *ignore, *self.headless]

    def name(self, column: int) -> str:
        return (self.has_header and self.head[column]) or str(column + 1)

    @property
    def headless(self) -> list[str]:
        return [] if self.has_header else ["--no-header"]


def is_grid(rows: Rows) -> bool:
    """Whether the rows are a full table, and not baskets, which are ragged or padded at their ends."""
    grid = _Grid.within(rows)
    return grid is not None and sum(not row[-1] for row in grid.body) < len(grid.body) / 2


def check_baskets(job: Job, origin: str, rows: Rows) -> None:
    """For text that the user has said nothing about."""
    grid = _Grid.within(rows)
    if grid and (advice := grid.advice()):
        raise _refusal(job, origin, grid, *advice)


def refuse_frame(job: Job, origin: str, names: list[str], rows: Rows) -> InputError:
    """For Parquet or a frame that has no list column."""
    grid = _Grid(names, rows or [[""] * len(names)])
    grid.has_header = True
    return _refusal(job, origin, grid, *(grid.as_onehot() if grid.is_onehot else grid.as_named_columns()))


def check_header(origin: str, layout: Layout, body: Rows) -> None:
    """For a header in which the user named no column: it must not be a row of data."""
    columns = layout.used
    rows = [row for row in body if len(row) >= len(layout.names) and row != layout.names]
    recur = sum(any(row[column] == layout.names[column] for row in rows) for column in columns)
    if 2 * recur >= len(columns) > 0:
        raise InputError(f"The first row of {origin} ({listed(layout.names)}) is data, not a header. Add --no-header.")


def check_onehot(origin: str, layout: Layout, body: Rows) -> None:
    """A column of row numbers would otherwise pass for the counts of an item."""
    for column in layout.values:
        cells = [row[column] for row in body if len(row) > column]
        if all(map(str.isdecimal, cells)) and _is_row_ids(layout.names[column], cells):
            name = shlex.quote(layout.names[column])
            raise InputError(f"The column {name} of {origin} numbers the rows. Add --ignore-column {name}.")


def _is_row_ids(name: str, cells: list[str]) -> bool:
    is_named_so = _Grid([name], []).named(("id", "tid", "index", "transaction")) is not None
    return len(set(cells)) == len(cells) >= (2 if is_named_so else 12)


def _is_not_counts(cells: list[str], rows: int) -> bool:
    is_text = any(cell.lower() not in _FLAGS and not cell.replace(".", "").isdecimal() for cell in cells)
    return is_text or (len(set(cells)) == rows and max(map(len, cells)) + rows > 3)


def _refusal(job: Job, origin: str, grid: _Grid, what: str, words: list[str]) -> InputError:
    options: dict[str, Any] = {}
    for flag, word in zip(words, [*words[1:], "--"], strict=True):
        if flag.startswith("--"):
            name = flag[2:].replace("-", "_")
            value = word.startswith("--") or word
            options[name] = [*options.get(name, []), value] if name == "ignore_column" else value
    if job.input:
        inputs = job.input if len(job.input) <= 3 else ("INPUT...",)
        command = shlex.join(["streamfim", job.command, *filter(None, [job.rules]), *inputs, *words])
        otherwise = "--layout baskets"
    else:
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        command, otherwise = f"streamfim.{job.command}(frame, {keywords})", "layout='baskets'"
    refusal = NotBaskets(
        f"{origin} looks like {what}, not one basket a row. "
        f"Its {'columns are' if grid.has_header else 'first row is'}: {listed(grid.head)}.\n"
        f"To read it so, with other columns if these are the wrong ones:\n  {command}\n"
        f"If each row really is a basket, give {otherwise}."
    )
    refusal.what, refusal.columns, refusal.options = what, listed(grid.head), options
    return refusal
