"""Sharing a search out among threads: a whole problem by its first items, or projections by partition."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamfim.arrays.narrow import Narrow
from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.jit.types import NONE, U8, U32, WORD_PADDING
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import SEARCH
from streamfim.mining.counting import BitBlock
from streamfim.mining.database import Prefix, Problem
from streamfim.mining.list_nodes import NodeRows
from streamfim.mining.projection import HEADER, Grouping, Runs, as_baskets, gather_spans, load_limit
from streamfim.mining.reporter import Findings
from streamfim.mining.search import Roots, Searcher, arena_limit
from streamfim.mining.sweep import Stored, sweep
from streamfim.runtime.context import Site
from streamfim.scratch.partitions import Dealer, Partition, Partitions, new_partitions
from streamfim.scratch.spool import Key

_TABLE_BYTES_PER_ENTRY = 32
"""A list node takes 12 bytes an entry, and the nodes under it take about as much again."""
_MOST_ENTRIES_UNPROJECTED = 4 * MIB
_TASKS_PER_THREAD = 32
_TASKS_PER_PARTITION = 1 << 24
_SPLIT_INTO = 16


@dataclass
class Deferred:
    """A node that was too large to search in memory."""

    key: Key
    stored: Stored
    problem: Problem


def most_unprojected(site: Site) -> int:
    return min(_MOST_ENTRIES_UNPROJECTED, arena_limit(site) // _TABLE_BYTES_PER_ENTRY)


def unprojected_bytes(problem: Problem) -> int:
    """The entries, and the tables that the search makes of them."""
    return (4 + _TABLE_BYTES_PER_ENTRY) * problem.entries


def fits_unprojected(site: Site, problem: Problem) -> bool:
    return problem.entries + 2 * problem.items <= most_unprojected(site)


class Searches:
    """The threads' searches of one conditional database, and the nodes that they had to defer."""

    def __init__(self, site: Site, problem: Problem, findings: Findings) -> None:
        self._site, self._problem, self._findings = site, problem, findings
        self._deferred: list[Deferred] = []

    def take_deferred(self) -> list[Deferred]:
        deferred, self._deferred = self._deferred, []
        return sorted(deferred, key=lambda node: node.key)

    def of_baskets(self, stored: Stored) -> None:
        """For a problem that `fits_unprojected`."""
        padded = self._site.ledger.zeros(SEARCH, 4 * self._problem.entries + WORD_PADDING, np.uint8)
        entries = padded[:-WORD_PADDING].view(np.uint32)
        chunks: list[tuple[int, U32]] = []

        def load(baskets: Sets, thread: int, chunk: int) -> None:
            flagged = baskets.items << np.uint32(1)
            flagged[baskets.offsets[:-1]] |= 1
            chunks.append((chunk, flagged))

        with self._site.ledger.reserve(SEARCH, entries.nbytes):
            sweep(self._site, stored, self._problem, load)
            np.concatenate([entries[:0], *(flagged for _, flagged in sorted(chunks))], out=entries)
            chunks.clear()
        roots = Roots.of(self._problem, Narrow.of(entries), np.array([len(entries)]), np.arange(2), np.array([-1]))
        self._share_children(roots, 2 * _TABLE_BYTES_PER_ENTRY * len(entries), lambda one: one.open_root(roots))

    def of_bits(self, block: BitBlock) -> None:
        nothing = np.empty(0, np.int64)
        roots = Roots.of(self._problem, Narrow.empty(0, 4), nothing, nothing, nothing)
        # The matrix, the merged copies of it along a path, and the masks of up to 128 nodes.
        table_bytes = 8 * block.matrix.nbytes + 128 * 8 * block.matrix.shape[1]
        with self._site.ledger.reserve(SEARCH, block.matrix.nbytes):
            self._share_children(roots, table_bytes, lambda searcher: searcher.place_root(block))

    def of_projections(self, partitions: Partitions, grouping: Grouping) -> None:
        """On a cluster, each machine has every n-th partition."""
        site, first_task = self._site, self._findings.new_tasks(len(partitions) * _TASKS_PER_PARTITION)
        mine = {
            index: range(*grouping.bounds[index : index + 2])
            for index in range(site.index, len(partitions), site.sites)
        }
        loads = [self._load_bytes(partitions[index], ranks, grouping.width) for index, ranks in mine.items()]

        @functools.cache
        def searcher(thread: int) -> Searcher:
            return Searcher(site, self._problem, self._findings, _TABLE_BYTES_PER_ENTRY // 2 * grouping.largest)

        def search(index: int, thread: int) -> None:
            ranks = mine[index]
            for ranks_part, partition in self._loadable(partitions[index], ranks, grouping.width):
                task = first_task + index * _TASKS_PER_PARTITION + ranks_part.start - ranks.start
                self._search_ranks(searcher(thread), partition, ranks_part, grouping.width, task)
            site.profile.advance(partitions[index].tape.size)
            partitions[index].tape.discard()

        with site.ledger.reserve(SEARCH, site.threads * min(load_limit(site), max(loads, default=0))):
            site.each(mine, search)

    def _share_children(self, roots: Roots, table_bytes: int, open_root: Callable[[Searcher], None]) -> None:
        leading = self._problem.leading
        # The first few items have by far the most baskets, so their tasks are the shortest ranges.
        bounds = np.unique(np.ceil(np.linspace(0, 1, _TASKS_PER_THREAD * self._site.threads) ** 3 * leading))
        is_narrow = leading <= 2 * _TASKS_PER_THREAD * self._site.threads
        ranges = list(pairwise(range(leading + 1) if is_narrow else bounds.astype(int).tolist()))
        tasks = list(enumerate(ranges, self._findings.new_tasks(len(ranges))))

        @functools.cache
        def searcher(thread: int) -> Searcher:
            opened = Searcher(self._site, self._problem, self._findings, table_bytes)
            open_root(opened)
            return opened

        def search(task: tuple[int, tuple[int, int]], thread: int) -> None:
            searcher(thread).search_children(roots, *task[1], task[0], self._defer_rows)
            self._site.profile.advance(task[1][1] - task[1][0])

        self._site.profile.begin_stage(leading, "items")
        # With few items the last ones have the most itemsets, and should not be left for the end.
        self._site.each(tasks[::-1] if is_narrow and not self._findings.can_rise else tasks, search)

    def _load_bytes(self, partition: Partition, ranks: range, width: int) -> int:
        """The entries; the index of their runs, at worst; and a few words for each rank."""
        runs_bytes = 0 if len(ranks) == 1 else 2 * partition.tape.size // width
        return partition.tape.size + runs_bytes + 48 * len(ranks)

    def _loadable(self, partition: Partition, ranks: range, width: int) -> Iterator[tuple[range, Partition]]:
        """The partition in parts that fit in memory, except where one projection alone does not."""
        if len(ranks) == 1 or self._load_bytes(partition, ranks, width) <= load_limit(self._site):
            yield ranks, partition
            return
        bounds = np.unique(np.linspace(ranks.start, ranks.stop, _SPLIT_INTO + 1).astype(int))
        parts = new_partitions(self._site.scratch, len(bounds) - 1, partition.piece_bytes)
        with Dealer(parts) as dealer:
            for entries in _pieces(partition, width):
                runs = Runs.within(entries)
                with_headers = runs.spans - (HEADER << 32) + HEADER
                cuts = offsets_of(with_headers & NONE)[runs.owners.searchsorted(bounds)] * width
                dealer.deal(gather_spans(entries, with_headers, width), cuts[:-1], cuts[1:])
        for start, stop in pairwise(bounds.tolist()):
            yield from self._loadable(parts.pop(0), range(start, stop), width)

    def _search_ranks(self, searcher: Searcher, partition: Partition, ranks: range, width: int, task: int) -> None:
        problem = self._problem
        if self._load_bytes(partition, ranks, width) > load_limit(self._site):
            fixed = np.append(problem.prefix.fixed, problem.labels[ranks.start])
            prefix = Prefix(int(problem.counts[ranks.start]), fixed, problem.prefix.perfect)
            pieces = (gather_spans(entries, Runs.within(entries).spans) for entries in _pieces(partition, width))
            self._defer((task, 0), prefix, pieces, problem.labels, ranks.start)
            return
        entries = Narrow(partition.whole(), width)
        runs, owners = Runs.within(entries), np.arange(ranks.start, ranks.stop + 1)
        roots = Roots.of(problem, entries, runs.spans, runs.owners.searchsorted(owners), owners[:-1])
        searcher.search(roots, task, self._defer_rows)

    def _defer_rows(self, key: Key, prefix: Prefix, rows: NodeRows) -> None:
        ranges = ranges_within(offsets_of(rows.spans & NONE), self._site.share(0.002, MIB // 4))
        pieces = (gather_spans(rows.entries, rows.spans[start:stop]) for start, stop in ranges)
        self._defer(key, prefix, pieces, rows.labels.astype(np.uint32), rows.own)

    def _defer(self, key: Key, prefix: Prefix, pieces: Iterable[U8], labels: U32, own: int) -> None:
        stored, counts = Stored(self._site.spool()), np.zeros(len(labels), np.int64)
        for entries in (piece.view(np.uint32) for piece in pieces):
            self._site.check()
            stored.add((0, 0), as_baskets(entries, labels, counts))
        counts[own] = 0
        problem = Problem.ranked(labels, counts, np.arange(len(labels)) < own, prefix, self._findings.goal)
        self._deferred.append(Deferred(key, stored, problem))


def _pieces(partition: Partition, width: int) -> Iterator[Narrow]:
    return (Narrow(piece, width) for piece in partition.pieces())
