"""Sharing a search out among threads: a whole database by its first items, or projections by partition."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamfim.arrays.narrow import Narrow
from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.dataset.dataset import Shard
from streamfim.jit.types import NONE, U8, U32, WORD_PADDING
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import SEARCH
from streamfim.mining.block_counter import BitBlock
from streamfim.mining.database import ConditionalDatabase, Prefix
from streamfim.mining.list_nodes import NodeRows
from streamfim.mining.projection import HEADER, Grouping, Segments, as_baskets, gather_spans, load_limit
from streamfim.mining.reporter import Reporter
from streamfim.mining.search import Roots, Searcher, arena_limit
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import Partition, Partitions, PartitionWriter, new_partitions
from streamfim.scratch.spool import Key

_TABLE_BYTES_PER_ENTRY = 32
"""A list node takes 12 bytes an entry, and the nodes under it take about as much again."""
_MOST_ENTRIES_UNPROJECTED = 4 * MIB
_TASKS_PER_THREAD = 32
_TASKS_PER_PARTITION = 1 << 24
_SPLIT_INTO = 16
_BYTES_PER_DEFERRED_ENTRY = 16


@dataclass
class Deferred:
    """A node that was too large to search in memory."""

    key: Key
    shard: Shard
    database: ConditionalDatabase


def most_unprojected(context: Context) -> int:
    return min(_MOST_ENTRIES_UNPROJECTED, arena_limit(context) // _TABLE_BYTES_PER_ENTRY)


def unprojected_bytes(database: ConditionalDatabase) -> int:
    """The entries, and the tables that the search makes of them."""
    return (4 + _TABLE_BYTES_PER_ENTRY) * database.entries


def fits_unprojected(context: Context, database: ConditionalDatabase) -> bool:
    return database.entries + 2 * database.items <= most_unprojected(context)


class Searches:
    """The threads' searches of one conditional database, and the nodes that they had to defer."""

    def __init__(self, context: Context, database: ConditionalDatabase, reporter: Reporter) -> None:
        self._context, self._database, self._reporter = context, database, reporter
        self._deferred: list[Deferred] = []

    def take_deferred(self) -> list[Deferred]:
        deferred, self._deferred = self._deferred, []
        return sorted(deferred, key=lambda node: node.key)

    def of_baskets(self, shard: Shard) -> None:
        """For a database that `fits_unprojected`."""
        padded = self._context.ledger.zeros(SEARCH, 4 * self._database.entries + WORD_PADDING, np.uint8)
        entries = padded[:-WORD_PADDING].view(np.uint32)
        chunks: list[tuple[int, U32]] = []

        def load(baskets: Sets, thread: int, chunk: int) -> None:
            flagged = baskets.items << np.uint32(1)
            flagged[baskets.offsets[:-1]] |= 1
            chunks.append((chunk, flagged))

        with self._context.ledger.reserve(SEARCH, entries.nbytes):
            sweep(self._context, shard, self._database, load)
            np.concatenate([entries[:0], *(flagged for _, flagged in sorted(chunks))], out=entries)
            chunks.clear()
        roots = Roots.of(self._database, Narrow.of(entries), np.array([len(entries)]), np.arange(2), np.array([-1]))
        self._share_children(roots, 2 * _TABLE_BYTES_PER_ENTRY * len(entries), lambda one: one.open_root(roots))

    def of_bits(self, block: BitBlock) -> None:
        nothing = np.empty(0, np.int64)
        roots = Roots.of(self._database, Narrow.empty(0, 4), nothing, nothing, nothing)
        # The matrix, the merged copies of it along a path, and the masks of up to 128 nodes.
        table_bytes = 8 * block.matrix.nbytes + 128 * 8 * block.matrix.shape[1]
        with self._context.ledger.reserve(SEARCH, block.matrix.nbytes):
            self._share_children(roots, table_bytes, lambda searcher: searcher.place_root(block))

    def of_projections(self, partitions: Partitions, grouping: Grouping) -> None:
        """On a cluster, each machine has every n-th partition."""
        context, first_task = self._context, self._reporter.new_tasks(len(partitions) * _TASKS_PER_PARTITION)
        mine = {
            index: range(*grouping.bounds[index : index + 2])
            for index in range(context.worker, len(partitions), context.workers)
        }
        loads = [self._load_bytes(partitions[index], ranks, grouping.width) for index, ranks in mine.items()]

        @functools.cache
        def searcher(thread: int) -> Searcher:
            return Searcher(context, self._database, self._reporter, _TABLE_BYTES_PER_ENTRY // 2 * grouping.largest)

        def search(index: int, thread: int) -> None:
            ranks = mine[index]
            for ranks_part, partition in self._loadable(partitions[index], ranks, grouping.width):
                task = first_task + index * _TASKS_PER_PARTITION + ranks_part.start - ranks.start
                self._search_ranks(searcher(thread), partition, ranks_part, grouping.width, task)
            context.profile.advance(partitions[index].nbytes)
            partitions[index].spill_buffer.discard()

        with context.ledger.reserve(SEARCH, context.threads * min(load_limit(context), max(loads, default=0))):
            context.each(mine, search)

    def _share_children(self, roots: Roots, table_bytes: int, open_root: Callable[[Searcher], None]) -> None:
        leading = self._database.leading
        # The first few items have by far the most baskets, so their tasks are the shortest ranges.
        bounds = np.unique(np.ceil(np.linspace(0, 1, _TASKS_PER_THREAD * self._context.threads) ** 3 * leading))
        is_narrow = leading <= 2 * _TASKS_PER_THREAD * self._context.threads
        ranges = list(pairwise(range(leading + 1) if is_narrow else bounds.astype(int).tolist()))
        tasks = list(enumerate(ranges, self._reporter.new_tasks(len(ranges))))

        @functools.cache
        def searcher(thread: int) -> Searcher:
            opened = Searcher(self._context, self._database, self._reporter, table_bytes)
            open_root(opened)
            return opened

        def search(task: tuple[int, tuple[int, int]], thread: int) -> None:
            searcher(thread).search_children(roots, *task[1], task[0], self._defer_rows)
            self._context.profile.advance(task[1][1] - task[1][0])

        self._context.profile.begin_stage(leading, "items")
        # With few items the last ones have the most itemsets, and should not be left for the end.
        self._context.each(tasks[::-1] if is_narrow and not self._reporter.can_rise else tasks, search)

    def _load_bytes(self, partition: Partition, ranks: range, width: int) -> int:
        """The entries; the index of their segments, at worst; and a few words for each rank."""
        index_bytes = 0 if len(ranks) == 1 else 2 * partition.nbytes // width
        return partition.nbytes + index_bytes + 48 * len(ranks)

    def _loadable(self, partition: Partition, ranks: range, width: int) -> Iterator[tuple[range, Partition]]:
        """The partition in parts that fit in memory, except where one projection alone does not."""
        if len(ranks) == 1 or self._load_bytes(partition, ranks, width) <= load_limit(self._context):
            yield ranks, partition
            return
        bounds = np.unique(np.linspace(ranks.start, ranks.stop, _SPLIT_INTO + 1).astype(int))
        parts = new_partitions(self._context.scratch, len(bounds) - 1, partition.piece_bytes)
        with PartitionWriter(parts) as writer:
            for entries in _pieces(partition, width):
                segments = Segments.within(entries)
                with_headers = segments.spans - (HEADER << 32) + HEADER
                cuts = offsets_of(with_headers & NONE)[segments.owners.searchsorted(bounds)] * width
                writer.write(gather_spans(entries, with_headers, width), cuts[:-1], cuts[1:])
        for start, stop in pairwise(bounds.tolist()):
            yield from self._loadable(parts.pop(0), range(start, stop), width)

    def _search_ranks(self, searcher: Searcher, partition: Partition, ranks: range, width: int, task: int) -> None:
        database = self._database
        if self._load_bytes(partition, ranks, width) > load_limit(self._context):
            fixed = np.append(database.prefix.fixed, database.ids[ranks.start])
            prefix = Prefix(int(database.counts[ranks.start]), fixed, database.prefix.perfect)
            pieces = (gather_spans(entries, Segments.within(entries).spans) for entries in _pieces(partition, width))
            self._defer((task, 0), prefix, pieces, database.ids, ranks.start)
            return
        entries = Narrow(partition.whole(), width)
        segments, owners = Segments.within(entries), np.arange(ranks.start, ranks.stop + 1)
        roots = Roots.of(database, entries, segments.spans, segments.owners.searchsorted(owners), owners[:-1])
        searcher.search(roots, task, self._defer_rows)

    def _defer_rows(self, key: Key, prefix: Prefix, rows: NodeRows) -> None:
        ranges = ranges_within(
            offsets_of(rows.spans & NONE),
            self._context.share(shares.DEFERRED_ROWS / _BYTES_PER_DEFERRED_ENTRY, MIB // 4),
        )
        pieces = (gather_spans(rows.entries, rows.spans[start:stop]) for start, stop in ranges)
        self._defer(key, prefix, pieces, rows.ids.astype(np.uint32), rows.own)

    def _defer(self, key: Key, prefix: Prefix, pieces: Iterable[U8], ids: U32, own: int) -> None:
        shard, counts = Shard.of_ids(self._context), np.zeros(len(ids), np.int64)
        for entries in (piece.view(np.uint32) for piece in pieces):
            self._context.check()
            shard.items.add_sets((0, 0), as_baskets(entries, ids, counts))
        counts[own] = 0
        database = ConditionalDatabase.ranked(ids, counts, np.arange(len(ids)) < own, prefix, self._reporter.goal)
        self._deferred.append(Deferred(key, shard, database))


def _pieces(partition: Partition, width: int) -> Iterator[Narrow]:
    return (Narrow(piece, width) for piece in partition.pieces())
