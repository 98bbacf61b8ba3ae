"""The state of the depth-first search, and the steps that both forms of node share.

A node holds its baskets as LCM does, in lists with occurrence deliver (`list_nodes`), or as Eclat does, with
each item's tid-list as a column of bits (`bit_nodes`).

A node is an itemset with the baskets that hold it. Its *columns* are the items that are still frequent
there: first the *tail*, most frequent first, each of which makes a child; then the excluded ones. A child's
tail comes from the columns before its own, and the columns after it are excluded.

All of a node's arrays lie in one arena, above its parent's, so that a search can pause at any node.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from streamfim.arrays.narrow import Narrow
from streamfim.arrays.sets import MOST_ITEMS
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper
from streamfim.jit.types import I64, U32, unsigned
from streamfim.mining.database import ALL, Goal
from streamfim.mining.reporter import CompactItemsets

NODE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "support",
            "fixed",  # how much of the path and of the perfect extensions is this node's
            "perfect",
            "tail",  # how many columns are in the tail, and how many there are
            "columns",
            "next_child",
            "last_child",
            "slots",  # arena: each column's place in the table, then the tail's supports
            "ids",  # arena: the id of each place in the table
            "is_bits",
            "table",  # arena: the bit matrix, or where each tail column's spans begin
            "width",
            "shifts",  # arena, or 0 without weights
            "mask",  # arena: a bit for each row of the matrix that belongs to this node
            "merge_at",  # the work after which merging this node's rows is worth it
            "top",  # arena: the first free word
        )
    ]
)
STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "depth",
            "next_root",
            "work",  # the steps taken so far
            "compact",  # how many rows and item ids of the output are filled
            "ids",
            "limit",  # arena: where the reserve starts
        )
    ]
)
Node = Any

SKIPPED, OPENED, TOO_LARGE, NO_ROOM = range(4)
"""What came of a node: it has no children; it has; its table does not fit, so it is mined later; the arena is full."""
COLUMN_STEPS, ENTRY_STEPS, NODE_STEPS = 4, 4, 16
"""Work is counted in words of a bit matrix. These are the fixed costs of a column, of a list's entry and of a node."""
POSITION_BITS = 24
_LAST_POSITION = (1 << POSITION_BITS) - 1
MOST_BASKETS = (1 << 63 - POSITION_BITS) - 1
"""A count and a column's position share one word, so that columns are ordered by sorting words."""
assert MOST_ITEMS <= _LAST_POSITION


class Workspace(NamedTuple):
    """All the memory of one thread's search, since a kernel cannot allocate."""

    words: I64
    """The arena. Tables stay below `state.limit`; the rest is for the nodes under them."""
    halves: U32
    entries: Narrow
    """The same memory, to write and to read lists of items."""
    nodes: Annotated[np.ndarray, NODE]
    state: Annotated[np.ndarray, STATE]
    path: U32
    perfect: U32
    keys: I64
    """The tail being chosen: a support in the high bits and, to break ties, a position in the parent."""
    per_column: U32
    """For each item, its count so far, its new column, and a list of the items that were met."""
    found: CompactItemsets


@helper
def consider(space: Workspace, node: Node, position: int, item_id: int, support: int, min_count: int) -> None:
    """Makes a column of the parent part of the node's tail or a perfect extension, or drops it."""
    space.keys[unsigned(node.tail)] = support << POSITION_BITS | _LAST_POSITION - position
    space.perfect[unsigned(node.perfect)] = item_id
    node.tail += (support >= min_count) & (support < node.support)
    node.perfect += support == node.support


@helper
def position_of(key: int) -> int:
    return _LAST_POSITION - (key & _LAST_POSITION)


@helper
def can_grow(node: Node, goal: Goal) -> bool:
    return node.fixed + (0 if goal.kind == ALL else node.perfect) < goal.max_length


@helper
def has_children(node: Node, goal: Goal) -> bool:
    return node.tail > 0 and can_grow(node, goal) and node.fixed + node.perfect + node.tail >= goal.min_length


@helper
def report(space: Workspace, node: Node, goal: Goal) -> None:
    length = node.fixed + node.perfect
    optional = node.perfect if goal.kind == ALL else 0
    if length < goal.min_length or length - optional > goal.max_length:
        return
    state, found = space.state[0], space.found
    row = unsigned(state.compact)
    found.counts[row], found.fixed[row], found.optional[row] = (node.support, length - optional, optional)
    ids = part(found.ids, state.ids, length)
    for index in range(node.fixed):
        ids[index] = space.path[index]
    for index in range(node.perfect):
        ids[unsigned(node.fixed + index)] = space.perfect[index]
    state.compact += 1
    state.ids += length
