"""Stops order lines, one-hot files and tables from being mined as baskets, judging by their first rows."""

from collections import Counter
from typing import Any

from streamfim.errors import InputError
from streamfim.sources.layout import Layout, listed
from streamfim.sources.shape import NUMBER, Grid, TextRows, is_row_ids, packing_of
from streamfim.system import shell_command


class NotBaskets(InputError):
    """The input looks like another layout. Whoever knows the job adds the command that would read it."""

    what: str
    columns: str
    words: list[str]
    """The options that would read it, as on a command line."""
    options: dict[str, Any]


def is_grid(rows: TextRows) -> bool:
    """Whether the rows are a full table, and not baskets, which are ragged or padded at their ends."""
    grid = Grid.within(rows)
    if grid is None or not grid.is_regular or not (grid.has_header or len(set(map(len, rows))) == 1):
        return False
    return sum(not row[-1] for row in grid.body) < len(grid.body) / 2


def check_baskets(origin: str, rows: TextRows) -> None:
    """For text that the user has said nothing about."""
    if rows and all(row[0][:1] + row[-1][-1:] in ("[]", "{}", "()") for row in rows) and max(map(len, rows)) > 1:
        raise InputError(f"Each line of {origin} is a list in brackets. Write it as JSON, or take the brackets away.")
    grid = Grid.within(rows)
    if grid and (advice := grid.advice()):
        raise _refusal(origin, grid, *advice)


def refuse_frame(origin: str, names: list[str], rows: TextRows) -> InputError:
    """For Parquet or a frame that has no list column."""
    grid = Grid(names, rows or [[""] * len(names)])
    grid.has_header = True
    return _refusal(origin, grid, *(grid.as_onehot() if grid.is_onehot else grid.as_named_columns()))


def check_header(origin: str, layout: Layout, body: TextRows) -> None:
    """For a header in which the user named no column: it must not be a row of data."""
    columns = layout.used
    rows = [row for row in body if len(row) >= len(layout.names) and row != layout.names]
    recur = sum(any(row[column] == layout.names[column] for row in rows) for column in columns)
    is_like_body = len(rows) > 1 and any(
        all(NUMBER.fullmatch(row[column]) for row in [layout.names, *rows]) for column in layout.keys
    )
    if 2 * recur >= len(columns) > 0 or is_like_body:
        raise InputError(f"The first row of {origin} ({listed(layout.names)}) is data, not a header. Add --no-header.")


def check_lines(origin: str, layout: Layout, body: TextRows) -> None:
    """Order lines with a whole basket in each would be mined as baskets of one item."""
    assert layout.item is not None
    rows = [row for row in body if len(row) >= len(layout.names)]
    keys = {tuple(row[key] for key in layout.keys) for row in rows}
    cells = [row[layout.item] for row in rows]
    if len(keys) == len(rows) > 2 and (mark := packing_of(cells)):
        parts = Counter(part.strip(" []{}'") for cell in set(cells) for part in cell.split(mark))
        if max(parts.values()) > 1 and not any(f"{mark} " in cell and cell[0] not in "[{" for cell in cells):
            name = shell_command([layout.names[layout.item]])
            raise InputError(f"Each cell of {name} in {origin} is a whole basket. Give --item-column {name} alone.")


def check_onehot(origin: str, layout: Layout, body: TextRows) -> None:
    """A column of row numbers would otherwise pass for the counts of an item."""
    for column in layout.values:
        cells = [row[column] for row in body if len(row) > column]
        if all(map(str.isdecimal, cells)) and is_row_ids(layout.names[column], cells):
            name = shell_command([layout.names[column]])
            raise InputError(f"The column {name} of {origin} numbers the rows. Add --ignore-column {name}.")


def _refusal(origin: str, grid: Grid, what: str, words: list[str]) -> InputError:
    options: dict[str, Any] = {}
    for flag, word in zip(words, [*words[1:], "--"], strict=True):
        if flag.startswith("--"):
            name = flag[2:].replace("-", "_")
            value = word.startswith("--") or word
            options[name] = [*options.get(name, []), value] if name == "ignore_column" else value
    refusal = NotBaskets(
        f"{origin} looks like {what}, not one basket a row. "
        f"Its {'columns are' if grid.has_header else 'first row is'}: {listed(grid.head)}."
    )
    refusal.what, refusal.columns, refusal.words, refusal.options = what, listed(grid.head), words, options
    return refusal
