"""What a header shows to be a misreading before the rows are read. `streamfim.audit` judges the rest afterwards."""

from collections import Counter

import pyarrow as pa

from streamfim.arrays.spans import Spans
from streamfim.errors import InputError
from streamfim.sources import proposals
from streamfim.sources.layout import Layout, column_word, listed
from streamfim.sources.misreading import Changes, Misreading, Proposal
from streamfim.sources.shape import CODE, NUMBER, Grid, TextRows, form_of, is_row_ids

AS_BASKETS: Changes = {"layout": "baskets"}
_ROWS_TO_TELL_UNITS = 5


def is_grid(rows: TextRows) -> bool:
    """Whether the rows are a full table, and not baskets, which are ragged or padded at their ends."""
    grid = Grid.within(rows)
    if grid is None or grid.is_ragged or not (grid.has_header or len(set(map(len, rows))) == 1):
        return False
    return sum(not row[-1] for row in grid.body) < len(grid.body) / 2


def check_baskets(origin: str, rows: TextRows) -> None:
    """For rows that are about to be read as baskets with no header, only because nothing else was said."""
    grid = Grid.within(rows)
    if grid and grid.has_header:
        evidence = f"The first row of {origin} looks like a header, not a basket: {listed(grid.head)}."
        raise Misreading(evidence, proposals.for_columns(grid), AS_BASKETS)


def refuse_frame(origin: str, names: list[str], rows: TextRows) -> InputError:
    """For Parquet or a frame that has no list column."""
    grid = Grid(names, rows or [[""] * len(names)], has_names=True)
    evidence = f"No column of {origin} holds lists of items. Its columns are: {listed(names)}."
    return _with_start(Misreading(evidence, proposals.for_columns(grid), AS_BASKETS), names, rows)


def check_header(origin: str, layout: Layout, body: TextRows) -> None:
    """For a header in which the user named no column: it must not be a row of data."""
    columns, names = layout.used, layout.names
    rows = [row for row in body if len(row) >= len(names) and row != names]
    recur = sum(any(row[column] == names[column] for row in rows) for column in columns)
    has_key_like_body = len(rows) > 1 and any(
        all(CODE.fullmatch(row[key]) for row in [names, *rows])
        or all(form_of(row[key]) == form_of(names[key]) for row in rows)
        for key in layout.keys
    )
    if 2 * recur >= len(columns) > 0 or has_key_like_body:
        raise Misreading(
            f"The first row of {origin} ({listed(names)}) is data, not a header.",
            [Proposal("rows with no header", {"no_header": True})],
            {"header": True},
        )


def check_lines(origin: str, layout: Layout, body: TextRows, mark: str | None) -> None:
    """Order lines with a whole basket in each would be mined as baskets of one item. `mark` may part their items."""
    assert layout.item is not None
    rows = [row for row in body if len(row) >= len(layout.names)]
    keys = {tuple(row[key] for key in layout.keys) for row in rows}
    cells = [row[layout.item] for row in rows]
    if mark and len(keys) == len(rows) > 2:
        parts = Counter(part.strip(" []{}()'\"") for cell in set(cells) for part in cell.split(mark))
        if max(parts.values()) > 1 and not any(f"{mark} " in cell and cell[0] not in "[{(" for cell in cells):
            word = column_word(layout.names, layout.item)
            raise Misreading(
                f"Each cell of the column {layout.names[layout.item]!r} in {origin} is a whole basket.",
                [Proposal("a list in each row", {"layout": None, "basket_column": None, "item_column": word})],
            )


def check_onehot(origin: str, layout: Layout, body: TextRows) -> None:
    """A column of row numbers would otherwise pass for the counts of an item."""
    for column in layout.values:
        if is_row_ids(layout.names[column], [row[column] for row in body if len(row) > column]):
            misreading = Misreading(
                f"The column {layout.names[column]!r} of {origin} numbers the rows, and so is not an item.",
                [Proposal("one-hot", {"ignore_column": [column_word(layout.names, column)]})],
            )
            raise _with_start(misreading, layout.names, [row for row in body if len(row) >= len(layout.names)])


def check_table(origin: str, body: TextRows) -> None:
    """A row of units under the header would otherwise be a record."""
    if len(body) < _ROWS_TO_TELL_UNITS:
        return
    first, *others = body
    filled = [at for at, cell in enumerate(first) if cell]
    columns = ([row[at] for row in others if len(row) > at and row[at]] for at in filled)
    is_over_numbers = all(cells and all(map(NUMBER.fullmatch, cells)) for cells in columns)
    if is_over_numbers and not any(NUMBER.fullmatch(first[at]) for at in filled):
        raise Misreading(
            f"The row under the header of {origin} ({listed([first[at] for at in filled])}) looks like units, not a "
            "record: it has no numbers, and stands only over columns of numbers. Delete it.",
            [],
        )


def _with_start(misreading: Misreading, names: list[str], rows: TextRows) -> Misreading:
    """A stream of batches cannot be read again, so proposals are tried on these rows."""
    columns = [Spans.of_texts([row[at] for row in rows]).to_arrow(pa.string()) for at in range(len(names))]
    misreading.start = pa.RecordBatch.from_arrays(columns, names)
    return misreading
