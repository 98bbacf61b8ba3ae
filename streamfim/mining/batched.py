"""The search of a bit matrix that is too tall for memory: a batch of nodes per sweep over its blocks.

It prunes as the search in memory does. A batch is a matrix with each column's role in each node.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.jit.types import I64, U8, Bools, U32Matrix
from streamfim.memory import shares
from streamfim.memory.ledger import SEARCH
from streamfim.mining.block_counter import BitBlock, BlockCounter
from streamfim.mining.database import ALL, MAXIMAL, NO_LIMIT, ConditionalDatabase
from streamfim.mining.reporter import Reporter
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool

_DROPPED, _TAIL, _EXCLUDED, _PERFECT = range(4)
_LEVELS_HELD = 32
_BYTES_PER_CELL = 16
"""For each node and column: a support, a role, flags, and its share of the candidates."""


class _Nodes(NamedTuple):
    """A batch of nodes of one depth: a row for each, and a column for each rank."""

    paths: U32Matrix
    roles: U8
    supports: I64
    """Of each column together with the node."""
    has_child: Bools


_Count = Callable[[Sets], I64]


def search_in_batches(context: Context, blocks: Spool, database: ConditionalDatabase, reporter: Reporter) -> None:
    roles = np.where(np.arange(database.items) < database.leading, _TAIL, _EXCLUDED).astype(np.uint8)
    root = _Nodes(np.empty((1, 0), np.uint32), roles[None], database.counts[None], roles[None] == _TAIL)
    count = functools.partial(_count, context, blocks, database)
    batch = max(
        1, min(context.total(shares.NODE_BATCHES), 1 << 28) // (database.items * _BYTES_PER_CELL * _LEVELS_HELD)
    )
    with context.ledger.reserve(SEARCH, batch * database.items * _BYTES_PER_CELL * _LEVELS_HELD):
        stack = [_children(root, batch, reporter.goal.kind)]
        while stack:
            if (children := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(_children(_open(count, database, reporter, *children), batch, reporter.goal.kind))


def _children(nodes: _Nodes, batch: int, kind: int) -> Iterator[tuple[U32Matrix, U8, I64]]:
    for start, stop in ranges_within(offsets_of(nodes.has_child.sum(axis=1)), batch):
        parents, columns = np.nonzero(nodes.has_child[start:stop])
        for first in range(0, len(parents), batch):
            parent, column = parents[first : first + batch] + start, columns[first : first + batch]
            roles, supports = nodes.roles[parent], nodes.supports[parent]
            own = nodes.supports[parent, column][:, None]
            comes_after = (supports < own) | ((supports == own) & (np.arange(roles.shape[1]) > column[:, None]))
            roles[(roles == _TAIL) & comes_after] = _DROPPED if kind == ALL else _EXCLUDED
            roles[np.arange(len(column)), column] = _DROPPED
            yield np.column_stack([nodes.paths[parent], column.astype(np.uint32)]), roles, own[:, 0]


def _open(
    count: _Count, database: ConditionalDatabase, reporter: Reporter, paths: U32Matrix, roles: U8, own: I64
) -> _Nodes:
    """Counts and reports these nodes, and returns those that have children."""
    goal, length = reporter.goal, paths.shape[1]
    if goal.kind == ALL and length >= database.room(goal):
        roles[roles == _TAIL] = _DROPPED
    nodes, columns = np.nonzero((roles == _TAIL) | (roles == _EXCLUDED))
    supports = np.zeros(roles.shape, np.int64)
    supports[nodes, columns] = count(Sets.from_matrix(np.column_stack([paths[nodes], columns.astype(np.uint32)])))
    is_everywhere, is_frequent = supports == own[:, None], supports >= goal.min_count
    is_alive = (own >= goal.min_count) & ~(is_everywhere & (roles == _EXCLUDED)).any(axis=1)
    roles[is_everywhere] = _PERFECT
    roles[(roles != _PERFECT) & ~is_frequent] = _DROPPED
    is_reported = is_alive & ((goal.kind != MAXIMAL) | ~(is_frequent & ~is_everywhere).any(axis=1))
    perfect = _flagged(roles[is_reported] == _PERFECT)
    reporter.add_sets(database, Sets.from_matrix(paths[is_reported]), own[is_reported], perfect)
    held = length + (roles == _PERFECT).sum(axis=1) * (goal.kind != ALL)
    grows = is_alive & (held < database.room(goal)) & (roles == _TAIL).any(axis=1)
    opened = _Nodes(paths[grows], roles[grows], supports[grows], roles[grows] == _TAIL)
    if goal.kind == MAXIMAL:
        _look_ahead(count, opened, goal.min_count)
    return opened


def _look_ahead(count: _Count, nodes: _Nodes, min_count: int) -> None:
    """Where a node is frequent with its whole tail, only its last child can lead to a maximal set."""
    members = nodes.has_child.copy()
    np.put_along_axis(members, nodes.paths.astype(np.int64), True, axis=1)
    whole = np.flatnonzero(count(_flagged(members)) >= min_count)
    backwards = np.where(nodes.has_child[whole], nodes.supports[whole], NO_LIMIT)[:, ::-1]
    nodes.has_child[whole] = False
    nodes.has_child[whole, -1 - backwards.argmin(axis=1)] = True


def _flagged(flags: Bools) -> Sets:
    return Sets.from_lengths(np.nonzero(flags)[1].astype(np.uint32), flags.sum(axis=1))


def _count(context: Context, blocks: Spool, database: ConditionalDatabase, itemsets: Sets) -> I64:
    counter = BlockCounter(context, itemsets, database.items)
    if itemsets.size:
        context.profile.begin_sweep(blocks.nbytes)
        context.each(blocks.index, lambda entry, thread: counter.add_block(BitBlock(*blocks.read(entry)), thread))
    return counter.counts
