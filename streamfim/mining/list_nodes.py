"""Nodes whose baskets are lists of items, as in LCM, which suits wide and nearly empty data.

An *entry* is twice a column's number, plus one if it starts a row. A *span* is a run of whole rows:
its first entry's position in the high half of a word, and its number of entries in the low half.
"""

from typing import NamedTuple

from streamfim.arrays.narrow import Narrow, number_at
from streamfim.arrays.sorting import sort_descending
from streamfim.jit.intrinsics import part, prefetch
from streamfim.jit.kernel import helper, large_helper
from streamfim.jit.types import I64, NONE, U32, signed, unsigned
from streamfim.mining.bit_nodes import NEVER, bit_node_words, plan_merge
from streamfim.mining.bits import WORD_BITS, fill
from streamfim.mining.database import ALL, MAXIMAL, Goal
from streamfim.mining.nodes import (
    COLUMN_STEPS,
    ENTRY_STEPS,
    OPENED,
    POSITION_BITS,
    SKIPPED,
    TOO_LARGE,
    Node,
    Workspace,
    consider,
    has_children,
    position_of,
    report,
)

_WORDS_PER_COLUMN = 3
"""Its item id, its slot and its support."""
_USUAL_DEPTH = 16
"""Room is kept for this many nodes under a matrix. Deeper ones use the arena's reserve."""
_PREFETCH_SPANS = 6
_COUNTS, _NEW_COLUMNS, _MET = range(3)
"""The thirds of `Workspace.per_column`."""


class NodeRows(NamedTuple):
    """The baskets of a node that is about to be opened, in its parent's columns."""

    entries: Narrow
    spans: I64
    ids: I64
    leading: int
    """Columns before this one may join the node's tail."""
    own: int
    """The node's own column, or -1 for a database's prefix, which is reported elsewhere."""


@helper
def _positions(rows: NodeRows, span: int) -> range:
    ahead = rows.spans[unsigned(min(span + _PREFETCH_SPANS, len(rows.spans) - 1))] >> 32
    prefetch(rows.entries.data, ahead * rows.entries.width)
    start = rows.spans[span] >> 32
    return range(start, start + (rows.spans[span] & NONE))


@helper
def _per_column(space: Workspace, which: int) -> U32:
    return part(space.per_column, which * len(space.keys), len(space.keys))


@large_helper
def open_rows(space: Workspace, rows: NodeRows, node: Node, goal: Goal) -> int:
    distinct, row_count = _count_columns(space, rows)
    met = _per_column(space, _MET)
    inherited = node.perfect
    excluded, kept_entries = _choose_columns(space, rows, node, part(met, 0, distinct), goal)
    if excluded < 0:
        return SKIPPED
    if has_children(node, goal) and not _build(space, rows, node, excluded, row_count, kept_entries, goal):
        node.perfect = inherited
        return TOO_LARGE
    if rows.own >= 0 and (goal.kind != MAXIMAL or node.tail + excluded == 0):
        report(space, node, goal)
    return OPENED if has_children(node, goal) else SKIPPED


@helper
def _count_columns(space: Workspace, rows: NodeRows) -> tuple[int, int]:
    """Returns how many columns were met, and the number of rows."""
    counts, met = _per_column(space, _COUNTS), _per_column(space, _MET)
    distinct = row_count = total = 0
    for span in rows.spans:
        total += span & NONE
    space.state[0].work += ENTRY_STEPS * total
    # Going through every column afterwards is cheaper than noting each as it is met, if most are met.
    is_crowded = total > len(rows.ids)
    for span in range(len(rows.spans)):
        if is_crowded:
            for position in _positions(rows, span):
                entry = number_at(rows.entries, position)
                counts[unsigned(entry >> 1)] += 1
                row_count += entry & 1
        else:
            for position in _positions(rows, span):
                entry = number_at(rows.entries, position)
                met[unsigned(distinct)] = entry >> 1
                distinct += counts[unsigned(entry >> 1)] == 0
                counts[unsigned(entry >> 1)] += 1
                row_count += entry & 1
    for slot in range(len(rows.ids) if is_crowded else 0):
        met[unsigned(distinct)] = slot
        distinct += counts[slot] != 0
    return distinct, row_count


@helper
def _choose_columns(space: Workspace, rows: NodeRows, node: Node, met: U32, goal: Goal) -> tuple[int, int]:
    """Moves the excluded columns to the start of `met`. Returns their number (-1 if one is in every row)
    and the entries that the node's columns have."""
    counts, new_columns = _per_column(space, _COUNTS), _per_column(space, _NEW_COLUMNS)
    excluded = entries = 0
    is_covered = False
    for slot in met:
        count = signed(counts[slot])
        counts[slot], new_columns[slot] = 0, NONE
        if count < goal.min_count or slot == rows.own:
            continue
        if slot < rows.leading:
            consider(space, node, signed(slot), rows.ids[slot], count, goal.min_count)
            entries += count if count < node.support else 0
        elif goal.kind != ALL:
            is_covered |= count == node.support
            met[excluded] = slot
            excluded += 1
            entries += count
    return -1 if is_covered else excluded, entries


@helper
def _build(
    space: Workspace, rows: NodeRows, node: Node, excluded: int, row_count: int, entries: int, goal: Goal
) -> bool:
    """Makes the node's table in the form that will be quicker to search, if there is room for one."""
    tail, columns = node.tail, node.tail + excluded
    width = (row_count + WORD_BITS - 1) // WORD_BITS if columns > 1 or goal.kind != ALL else 0
    room = space.state[0].limit - node.top - _WORDS_PER_COLUMN * columns
    fits_as_bits = _matrix_words(columns, tail, width) <= room
    fits_as_lists = _list_words(entries, tail) <= room
    if not (fits_as_bits or fits_as_lists):
        return False
    are_bits_quicker = _bit_steps(tail, excluded, width, goal) <= _list_steps(entries, row_count)
    node.is_bits = fits_as_bits and (are_bits_quicker or not fits_as_lists)
    _number_columns(space, rows, node, excluded)
    if node.is_bits:
        _build_matrix(space, rows, node, width)
        plan_merge(node, space.state[0].work)
    else:
        _build_lists(space, rows, node, entries)
        node.merge_at = NEVER
    return True


@helper
def _matrix_words(columns: int, tail: int, width: int) -> int:
    """The columns, the mask and one for looking ahead; and the nodes under it, which have no other form to take."""
    return (columns + 2) * width + min(tail, _USUAL_DEPTH) * bit_node_words(columns, width)


@helper
def _list_words(entries: int, tail: int) -> int:
    """A span for each entry at most, the entries at two a word, each tail column's start, and their end marks."""
    return entries + entries // 2 + tail + 4


@helper
def _bit_steps(tail: int, excluded: int, width: int, goal: Goal) -> float:
    """Each child counts half of the tail, on average, and tests the excluded columns, mostly by their first word."""
    per_excluded = 2 * COLUMN_STEPS + (width if goal.kind == MAXIMAL else 0)
    return float(tail) * (tail / 2 * (width + COLUMN_STEPS) + excluded * per_excluded)


@helper
def _list_steps(entries: int, rows: int) -> float:
    """Each entry's row is read once more, for the child of that entry's column."""
    return ENTRY_STEPS * float(entries) * (entries / rows + COLUMN_STEPS)


@helper
def _number_columns(space: Workspace, rows: NodeRows, node: Node, excluded: int) -> None:
    words, keys, new_columns, met = (
        space.words,
        part(space.keys, 0, node.tail),
        _per_column(space, _NEW_COLUMNS),
        _per_column(space, _MET),
    )
    sort_descending(keys)
    node.columns = node.tail + excluded
    node.ids, node.slots = node.top, node.top + node.columns
    node.table = node.slots + node.columns + node.tail
    for column in range(node.columns):
        slot = position_of(keys[column]) if column < node.tail else signed(met[column - node.tail])
        new_columns[slot] = column
        words[node.ids + column], words[node.slots + column] = rows.ids[slot], column
        if column < node.tail:
            words[node.slots + node.columns + column] = keys[column] >> POSITION_BITS


@helper
def _build_matrix(space: Workspace, rows: NodeRows, node: Node, width: int) -> None:
    """Dropped items go to one more column, which spares a branch and then serves as the mask."""
    node.width, node.shifts = width, 0
    node.mask = node.table + node.columns * width
    node.top = node.mask + width
    matrix, new_columns = part(space.words, node.table, (node.columns + 1) * width), _per_column(space, _NEW_COLUMNS)
    fill(matrix, 0)
    row, spare = -1, node.columns
    for span in range(len(rows.spans) if width else 0):
        for position in _positions(rows, span):
            entry = number_at(rows.entries, position)
            row += entry & 1
            column = min(signed(new_columns[unsigned(entry >> 1)]), spare)
            matrix[unsigned(column * width + (row >> 6))] |= 1 << (row & 63)
    fill(part(space.words, node.mask, width), -1)


@helper
def _build_lists(space: Workspace, rows: NodeRows, node: Node, entry_count: int) -> None:
    """Copies the rows with only the node's columns, and lists for each tail column the rows that hold it."""
    words, new_columns, tail = space.words, _per_column(space, _NEW_COLUMNS), node.tail
    cursors, supports = part(words, node.table + 1, tail), part(words, node.slots + node.columns, tail)
    end = words[node.table] = node.table + tail + 1
    for column in range(tail):
        cursors[column] = end
        end += supports[column]
    node.top = end + entry_count // 2 + 1
    copied, size, starts_row = part(space.halves, 2 * end, entry_count + 1), 0, 0
    for span in range(len(rows.spans)):
        for position in _positions(rows, span):
            entry = number_at(rows.entries, position)
            column = signed(new_columns[unsigned(entry >> 1)])
            starts_row |= entry & 1
            copied[unsigned(size)] = column << 1 | starts_row
            size += column != NONE
            starts_row &= column == NONE
    copied[size] = 1
    start = 0
    while start < size:
        stop = start + 1
        while not copied[unsigned(stop)] & 1:
            stop += 1
        for entry in part(copied, start, stop - start):
            column = signed(entry >> 1)
            if column < tail:
                words[unsigned(cursors[unsigned(column)])] = (2 * end + start) << 32 | stop - start
                cursors[unsigned(column)] += 1
        start = stop


@helper
def rows_of_child(space: Workspace, parent: Node, child: int) -> NodeRows:
    start, stop = space.words[parent.table + child], space.words[parent.table + child + 1]
    ids = part(space.words, parent.ids, parent.columns)
    return NodeRows(space.entries, part(space.words, start, stop - start), ids, child, child)
