"""Nodes whose baskets are rows of a bit matrix, as in Eclat. A child is a new mask over the same matrix."""

from streamfim.arrays.sorting import sort_descending
from streamfim.jit.intrinsics import lowest_bit, part, popcount
from streamfim.jit.kernel import helper, large_helper
from streamfim.jit.types import I64, unsigned
from streamfim.mining import bits
from streamfim.mining.bits import WEIGHT_BITS, WORD_BITS, RowTable, count_common, fill, intersect
from streamfim.mining.database import ALL, CLOSED, MAXIMAL, Goal
from streamfim.mining.nodes import (
    COLUMN_STEPS,
    NO_ROOM,
    OPENED,
    POSITION_BITS,
    SKIPPED,
    Node,
    Workspace,
    consider,
    has_children,
    position_of,
    report,
)

NEVER = 1 << 62
_WORK_PER_MERGED_WORD = 1500
"""What merging costs for each word of a column: its 64 rows are transposed, hashed and transposed back."""
_NARROWEST_TO_MERGE = 12
"""Columns of fewer words are counted as fast as a merged table could be."""
_FEW_EXCLUDED = 24


@helper
def bit_node_words(columns: int, width: int) -> int:
    """Its mask, and a slot and a support for each column. Looking ahead takes one more mask for a while."""
    return width + 2 * columns


@helper
def _merged_table_words(columns: int, width: int) -> int:
    """The columns, the mask and the shifts; an id, a slot and a support for each column; and some to spare."""
    return (columns + 4) * (width + 3)


@helper
def _merging_words(slots: int, rows: int, width: int) -> int:
    """A `RowTable`, a place for each bit of a weight, and a square of bits for each word of a column and one more."""
    return slots + 2 * rows + WEIGHT_BITS + WORD_BITS * (width + 1)


@helper
def _column(words: I64, node: Node, slot: int) -> I64:
    return part(words, node.table + slot * node.width, node.width)


@helper
def _shifts(words: I64, node: Node) -> I64:
    return part(words, node.shifts, node.width if node.shifts else 0)


@helper
def _is_covered(words: I64, node: Node, slots: I64) -> bool:
    """Whether one of these columns has every row of the node, which is then not closed."""
    mask, first = part(words, node.mask, node.width), 0
    while first + 1 < node.width and mask[unsigned(first)] == 0:
        first += 1
    for slot in slots:
        column, word = _column(words, node, slot), first
        while word < node.width and mask[unsigned(word)] & ~column[unsigned(word)] == 0:
            word += 1
        if word == node.width:
            return True
    return False


@helper
def open_bit_child(space: Workspace, parent: Node, child: int, node: Node, goal: Goal) -> int:
    words, state, width = space.words, space.state[0], parent.width
    slots = part(words, parent.slots, parent.columns)
    excluded = part(slots, child + 1, 0 if goal.kind == ALL else parent.columns - child - 1)
    node.is_bits, node.ids, node.table = True, parent.ids, parent.table
    node.width, node.shifts, node.mask, node.slots = width, parent.shifts, parent.top, parent.top + width
    if parent.top + bit_node_words(parent.columns, width) + width > len(words):
        return NO_ROOM
    mask, shifts = part(words, node.mask, width), _shifts(words, node)
    intersect(part(words, parent.mask, width), _column(words, node, slots[child]), mask)
    state.work += (child + 1) * (width + COLUMN_STEPS) + COLUMN_STEPS * len(excluded)
    if _is_covered(words, node, excluded):
        return SKIPPED
    for position in range(child):
        support = count_common(mask, _column(words, node, slots[position]), shifts)
        consider(space, node, position, words[unsigned(node.ids + slots[position])], support, goal.min_count)
    if has_children(node, goal):
        _lay_out_columns(space, node, slots, excluded, goal.min_count)
    if goal.kind == MAXIMAL:
        return _look_ahead(space, node, excluded, goal)
    report(space, node, goal)
    return OPENED if has_children(node, goal) else SKIPPED


@helper
def _lay_out_columns(space: Workspace, node: Node, parent_slots: I64, excluded: I64, min_count: int) -> None:
    words, keys = space.words, part(space.keys, 0, node.tail)
    slots, mask = part(words, node.slots, 2 * node.tail + len(excluded)), part(words, node.mask, node.width)
    # Every node below goes through the excluded columns, so in narrow tables the rare ones are dropped here.
    is_worth_thinning = len(excluded) > _FEW_EXCLUDED and node.width <= 2 * node.tail
    columns = node.tail
    for slot in excluded:
        slots[unsigned(columns)] = slot
        columns += (
            not is_worth_thinning or count_common(mask, _column(words, node, slot), _shifts(words, node)) >= min_count
        )
    node.columns, node.top = columns, node.slots + columns + node.tail
    sort_descending(keys)
    for column in range(node.tail):
        slots[column] = parent_slots[unsigned(position_of(keys[column]))]
        slots[unsigned(columns + column)] = keys[column] >> POSITION_BITS
    plan_merge(node, space.state[0].work)


@helper
def _look_ahead(space: Workspace, node: Node, excluded: I64, goal: Goal) -> int:
    """If the node is frequent with its first t columns, no child before the t-th has a maximal set."""
    words, state = space.words, space.state[0]
    if node.tail and not has_children(node, goal):
        return SKIPPED
    slots, shifts = part(words, node.slots, node.tail), _shifts(words, node)
    rows, joined, support = part(words, node.mask, node.width), 0, node.support
    while joined < node.tail:
        column = _column(words, node, slots[joined])
        with_column = count_common(rows, column, shifts)
        state.work += 2 * node.width
        if with_column < goal.min_count:
            node.next_child = joined - 1
            return OPENED
        intersect(rows, column, part(words, node.top, node.width))
        rows, joined, support = part(words, node.top, node.width), joined + 1, with_column
    for slot in excluded:
        state.work += node.width
        if count_common(rows, _column(words, node, slot), shifts) >= goal.min_count:
            return SKIPPED
    for slot in slots:
        space.perfect[node.perfect] = words[node.ids + slot]
        node.perfect += 1
    node.support = support
    report(space, node, goal)
    return SKIPPED


@helper
def plan_merge(node: Node, work: int) -> None:
    """Merging waits until the node's first children have cost as much as it would, so it is never a bad bet."""
    is_possible = node.width >= _NARROWEST_TO_MERGE and node.tail <= WORD_BITS
    node.merge_at = work + _WORK_PER_MERGED_WORD * node.width if is_possible else NEVER


@large_helper
def merge_rows(space: Workspace, node: Node, goal: Goal) -> None:
    """Gives the node a matrix of its own, with only its rows and columns, and with equal rows merged."""
    words, node.merge_at = space.words, NEVER
    kept = _frequent_slots(space, node, goal)
    rows = 0
    for word in part(words, node.mask, node.width):
        rows += popcount(word)
    key_columns = node.tail if goal.kind == CLOSED else len(kept)
    rows = min(rows, 1 << min(key_columns, 40))
    slot_count = 64
    while slot_count < 2 * rows:
        slot_count *= 2
    # The scratch arrays lie at the far end of the arena, and the new matrix must not reach them.
    scratch = len(words) - _merging_words(slot_count, rows, node.width)
    table_end = node.top + _merged_table_words(len(kept), node.width)
    if len(kept) > WORD_BITS or table_end > min(scratch, space.state[0].limit):
        return
    table = RowTable(part(words, scratch, slot_count), part(words, scratch + slot_count, 2 * rows))
    places = part(words, scratch + slot_count + 2 * rows, WEIGHT_BITS)
    staging = part(words, len(words) - WORD_BITS * node.width, WORD_BITS * node.width)
    size = _collect_rows(words, node, kept, ~(-2 << key_columns - 1), table, part(staging, 0, WORD_BITS))
    width = bits.weighted_width(part(table.rows, 0, 2 * size), places)
    if width < node.width:
        _move_to_new_table(words, node, kept, width)
        matrix, staging = part(words, node.table, len(kept) * width), part(staging, 0, WORD_BITS * width)
        bits.rows_to_columns(part(table.rows, 0, 2 * size), places, staging, _shifts(words, node), matrix)


@helper
def _frequent_slots(space: Workspace, node: Node, goal: Goal) -> I64:
    words, size = space.words, 0
    mask, slots = part(words, node.mask, node.width), part(words, node.slots, node.columns)
    for column in range(node.columns):
        space.keys[size] = slots[column]
        column_bits = _column(words, node, slots[column])
        size += column < node.tail or count_common(mask, column_bits, _shifts(words, node)) >= goal.min_count
    return part(space.keys, 0, size)


@helper
def _collect_rows(words: I64, node: Node, slots: I64, key_bits: int, table: RowTable, square: I64) -> int:
    fill(table.slots, 0)
    size = 0
    for word in range(node.width):
        rows = words[node.mask + word]
        if rows:
            for column in range(WORD_BITS):
                square[column] = _column(words, node, slots[column])[word] if column < len(slots) else 0
            bits.transpose(square)
            weight = 1 << words[node.shifts + word] if node.shifts else 1
            while rows:
                size = bits.merge_row(table, size, square[unsigned(lowest_bit(rows))], weight, key_bits)
                rows &= rows - 1
    return size


@helper
def _move_to_new_table(words: I64, node: Node, kept: I64, width: int) -> None:
    ids, slots = node.top, node.top + len(kept)
    for column in range(len(kept)):
        words[ids + column] = words[node.ids + kept[column]]
        words[slots + column] = column
    for column in range(node.tail):
        words[slots + len(kept) + column] = words[node.slots + node.columns + column]
    node.ids, node.slots, node.columns, node.width = ids, slots, len(kept), width
    node.mask = slots + len(kept) + node.tail
    node.shifts = node.mask + width
    node.table = node.shifts + width
    node.top = node.table + len(kept) * width
    fill(part(words, node.mask, width), -1)
