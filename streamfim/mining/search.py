"""The depth-first search of baskets that are in memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamfim.arrays.narrow import Narrow
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import SEARCH
from streamfim.mining.bit_nodes import NEVER, merge_rows, open_bit_child
from streamfim.mining.block_counter import BitBlock
from streamfim.mining.database import ALL, ConditionalDatabase, Goal, Prefix
from streamfim.mining.list_nodes import NodeRows, open_rows, rows_of_child
from streamfim.mining.nodes import (
    NO_ROOM,
    NODE,
    NODE_STEPS,
    OPENED,
    STATE,
    TOO_LARGE,
    Node,
    Workspace,
    can_grow,
    report,
)
from streamfim.mining.reporter import CompactItemsets, Reporter
from streamfim.runtime.context import Context

_FINISHED, _PAUSED = -1, -2
_WORK_PER_CALL = 50_000_000
_DEEPEST = 4096
_LARGEST_ARENA = 4096 * MIB
"""A span addresses entries with 31 bits."""
_USUAL_LENGTH = 12
_BYTES_PER_OUTPUT_ROW = 160
"""A row of the usual length, its three numbers, and their copies on the way to the spool."""
_BYTES_PER_PATH_ITEM = 36
"""The workspace's arrays besides the arena, each of which has room for every item."""


class Roots(NamedTuple):
    """Projections to search. Root i is the item of rank `owners[i]`, or the whole database if that is -1."""

    entries: Narrow
    spans: I64
    span_offsets: I64
    owners: I64
    supports: I64
    ids: I64
    leading: int

    @classmethod
    def of(cls, database: ConditionalDatabase, entries: Narrow, spans: I64, span_offsets: I64, owners: I64) -> "Roots":
        # One more than its support keeps the whole database from having perfect extensions of its own.
        supports = np.where(owners < 0, database.prefix.support + 1, database.counts[owners])
        return cls(entries, spans, span_offsets, owners, supports, database.ids.astype(np.int64), database.leading)


Defer = Callable[[tuple[int, int], Prefix, NodeRows], None]
"""Takes a node that is too large for the arena, to be mined afterwards as a database of its own."""


def arena_limit(context: Context) -> int:
    """The bytes of tables that one thread may hold."""
    return context.share(shares.ARENA, _LARGEST_ARENA)


def _arena_words(limit: int, items: int) -> int:
    """The tables' bytes, a reserve for the nodes under the last table, and the columns of a root with every item."""
    return (limit + int(limit * shares.ARENA_RESERVE / shares.ARENA) + MIB) // 8 + 4 * items


class Searcher:
    """One thread's search."""

    def __init__(self, context: Context, database: ConditionalDatabase, reporter: Reporter, table_bytes: int) -> None:
        self._context, self._database, self._reporter = context, database, reporter
        limit = min(arena_limit(context), table_bytes + 8 * MIB)
        prefix, items = database.prefix, database.items + 1
        longest = items + len(prefix.fixed) + len(prefix.perfect)
        output_rows = context.share(shares.SEARCH_OUTPUT / _BYTES_PER_OUTPUT_ROW, 32 * KIB)
        words = context.ledger.zeros(SEARCH, _arena_words(limit, items), np.int64)
        context.ledger.charge(SEARCH, _BYTES_PER_OUTPUT_ROW * output_rows + _BYTES_PER_PATH_ITEM * longest, self)
        # The kernel pauses once the output has no room for two itemsets of every item.
        ids = np.empty(_USUAL_LENGTH * output_rows + 2 * longest, np.uint32)
        self.space = Workspace(
            words=words,
            halves=words.view(np.uint32),
            entries=Narrow.of(words.view(np.uint32)),
            nodes=np.zeros(min(items, _DEEPEST) + 2, NODE),
            state=np.zeros(1, STATE),
            path=np.resize(prefix.fixed, longest),
            perfect=np.resize(prefix.perfect, longest),
            keys=np.empty(items, np.int64),
            per_column=np.zeros(3 * items, np.uint32),
            found=CompactItemsets._make([ids, *np.empty((2, output_rows), np.uint32), np.empty(output_rows, np.int64)]),
        )
        self.space.state["limit"] = limit // 8
        self.space.nodes[["fixed", "perfect", "top"]][0] = len(prefix.fixed), len(prefix.perfect), 1

    def search(self, roots: Roots, task: int, defer: Defer) -> None:
        self.space.state[["depth", "next_root"]] = 0, 0
        self._run(roots, task, defer)

    def open_root(self, roots: Roots) -> None:
        """For the whole database, whose children threads then share out with `search_children`."""
        self.space.state[["depth", "next_root"]] = 0, 0
        status = _search(self.space, roots, self._reporter.goal, 0)
        assert status in (_FINISHED, _PAUSED), "the plan checks that the whole database fits"
        self.space.nodes["tail"][1] *= self.space.state["depth"][0]

    def place_root(self, block: BitBlock) -> None:
        """As `open_root`, for a database that has been packed into bits."""
        database, node, width = self._database, self.space.nodes[1:2], block.matrix.shape[1]
        node[:] = self.space.nodes[0]
        arrays: dict[str, np.ndarray] = {
            "ids": database.ids,
            "slots": np.append(np.arange(database.items), database.counts[: database.leading]),
            "mask": np.full(width, -1),
            "shifts": block.shifts,
            "table": block.matrix.reshape(-1),
        }
        for name, array in arrays.items():
            node[name] = node["top"] if len(array) or name != "shifts" else 0
            self.space.words[node["top"][0] :][: len(array)] = array
            node["top"] += len(array)
        node[["tail", "columns", "is_bits", "width", "merge_at"]] = (database.leading, database.items, 1, width, NEVER)

    def search_children(self, roots: Roots, start: int, stop: int, task: int, defer: Defer) -> None:
        self.space.nodes[["next_child", "last_child"]][1] = start, min(stop, self.space.nodes["tail"][1])
        self.space.state[["depth", "next_root"]] = 1, len(roots.owners)
        self._run(roots, task, defer)

    def _run(self, roots: Roots, task: int, defer: Defer) -> None:
        space, status, piece = self.space, _PAUSED, 0
        while status != _FINISHED:
            self._context.check()
            work = _WORK_PER_CALL // (100 if self._reporter.can_rise else 1)
            status = _search(space, roots, self._reporter.goal, work)
            piece += 1
            if status == NO_ROOM:
                raise self._context.budget.shortage("a search this deep", 4 * self._context.budget.capacity)
            if status == TOO_LARGE:
                defer((task, piece), *self._refused_node(roots))
            compact, ids = space.state[["compact", "ids"]][0].tolist()
            found = CompactItemsets._make([space.found.ids[:ids], *(column[:compact] for column in space.found[1:])])
            self._reporter.add((task, piece), found)
            space.state[["compact", "ids"]] = 0, 0

    def _refused_node(self, roots: Roots) -> tuple[Prefix, NodeRows]:
        space = self.space
        depth, next_root = space.state[["depth", "next_root"]][0].tolist()
        parent, node = space.nodes[depth : depth + 2].view(np.recarray)
        if depth:
            child = parent.next_child - 1
            start, stop = space.words[parent.table + child :][:2]
            ids = space.words[parent.ids :][: parent.columns]
            rows = NodeRows(space.entries, space.words[start:stop], ids, child, child)
        else:
            start, stop = roots.span_offsets[next_root - 1 :][:2]
            owner = roots.owners[next_root - 1]
            rows = NodeRows(roots.entries, roots.spans[start:stop], roots.ids, owner, owner)
        return Prefix(int(node.support), space.path[: node.fixed].copy(), space.perfect[: node.perfect].copy()), rows


@helper
def _begin(space: Workspace, parent: Node, node: Node, item_id: int, support: int) -> None:
    """An id of -1 adds no item."""
    space.path[unsigned(parent.fixed)] = item_id
    node.support, node.fixed, node.perfect = support, parent.fixed + (item_id >= 0), parent.perfect
    node.tail, node.next_child, node.top = 0, 0, parent.top


@helper
def _rows_of_root(roots: Roots, root: int) -> NodeRows:
    start, owner = roots.span_offsets[root], roots.owners[root]
    spans = part(roots.spans, start, roots.span_offsets[root + 1] - start)
    return NodeRows(roots.entries, spans, roots.ids, roots.leading if owner < 0 else owner, owner)


@kernel
def _search(space: Workspace, roots: Roots, goal: Goal, work: int) -> int:
    """Goes on from `space.state` for about `work` steps, or until its output is full.

    `space.nodes` is the stack, with the prefix at the bottom and the roots as its children. Each turn of the
    loop takes the next child of the node on top, or pops a node that has none left. Opening a child counts
    its columns, reports it, and builds its table; it is pushed if it has children of its own.
    """
    state, words, found = space.state[0], space.words, space.found
    stop_at = state.work + work
    while state.work <= stop_at:
        if state.compact == len(found.counts) or state.ids + 2 * len(space.path) > len(found.ids):
            return _PAUSED
        if state.depth + 1 == len(space.nodes):
            return NO_ROOM
        parent, node = space.nodes[unsigned(state.depth)], space.nodes[unsigned(state.depth + 1)]
        if state.depth == 0:
            child = state.next_root
            if child == len(roots.owners):
                return _FINISHED
            state.next_root += 1
            owner = roots.owners[child]
            _begin(space, parent, node, -1 if owner < 0 else roots.ids[owner], roots.supports[child])
        elif parent.next_child >= parent.last_child:
            state.depth -= 1
            continue
        else:
            if state.work > parent.merge_at:
                merge_rows(space, parent, goal)
            child = parent.next_child
            parent.next_child += 1
            slots = part(words, parent.slots, 2 * parent.columns)
            item_id = part(words, parent.ids + slots[unsigned(child)], 1)[0]
            _begin(space, parent, node, item_id, slots[unsigned(parent.columns + child)])
        state.work += NODE_STEPS
        if node.support < goal.min_count:
            continue
        # The first child has no columns before its own, so there is nothing to count.
        if state.depth and goal.kind == ALL and (child == 0 or not can_grow(node, goal)):
            report(space, node, goal)
            continue
        if state.depth and parent.is_bits:
            status = open_bit_child(space, parent, child, node, goal)
        else:
            rows = rows_of_child(space, parent, child) if state.depth else _rows_of_root(roots, child)
            status = open_rows(space, rows, node, goal)
        if status == OPENED:
            node.last_child = node.tail
            state.depth += 1
        elif status >= TOO_LARGE:
            return status
    return _PAUSED
