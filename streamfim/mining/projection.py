"""Projecting: for each item, the baskets that hold it, cut down to the items that it is frequent with.

A projection is written in *runs*: the item's rank, the number of entries in two halves of 15 bits, and the
entries (see `list_nodes`). Neighbouring ranks share a partition, and so are loaded and searched together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamfim.items.sets import Sets, offsets_of, ranges_within
from streamfim.jit.intrinsics import part, prefetch, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U8, U32, Bools
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import BITSET
from streamfim.mining.pairs import Pairs
from streamfim.mining.problem import ALL, Problem
from streamfim.mining.sweep import Stored, sweep
from streamfim.runtime.site import Site
from streamfim.scratch.partitions import MOST_PARTITIONS, Partitions, deal, new_partitions
from streamfim.scratch.spool import Spool

HEADER = 3
_HALF_BITS = 15
_SCATTER = 0x9E37_79B1
_BITS_PER_PAIR = 64
_PREFETCH_ROWS = 8


class Partners(NamedTuple):
    """Which items are worth keeping in which projection. A few more than that do no harm."""

    bits: U8
    """Bit `owner * stride + partner`, modulo their number, is set for each frequent pair."""
    stride: int
    entries: I64
    """The size of each leading rank's projection, if no more is kept than needed."""


@dataclass(frozen=True)
class Grouping:
    bounds: I64
    """Partition i has the ranks from `bounds[i]` up to `bounds[i + 1]`."""
    dtype: str


def find_partners(site: Site, problem: Problem, pairs: Spool, kind: int) -> Partners:
    pair_count = int(pairs.directory[:, 4].sum())
    wanted = min(problem.items**2, 2 * _BITS_PER_PAIR * pair_count, 8 * site.budget.working // 16)
    size = 1 << max(wanted - 1, 8).bit_length()
    bits = site.ledger.zeros(BITSET, size // 8, np.uint8)
    stride = problem.items if problem.items**2 <= size else _SCATTER
    entries = np.zeros(problem.items, np.int64)
    for block in map(Pairs._make, pairs):
        for owners, partners in [block[:2], block[1::-1]][: 1 if kind == ALL else 2]:
            places = (owners.astype(np.int64) * stride + partners) & (size - 1)
            np.bitwise_or.at(bits, places >> 3, (1 << (places & 7)).astype(np.uint8))
            np.add.at(entries, owners, block.counts)
    return Partners(bits, stride, entries[: problem.leading])


def load_limit(site: Site) -> int:
    """The bytes of projections that one thread may load."""
    return site.share(0.3, 4096 * MIB)


def group_ranks(site: Site, problem: Problem, partners: Partners) -> Grouping:
    total = int(partners.entries.sum())
    usual = min(load_limit(site) // 8, 2 * MIB, total // (8 * site.threads * site.sites))
    size = max(1, usual, 2 * total // (MOST_PARTITIONS * site.sites))
    bounds = [0, *(stop for _, stop in ranges_within(offsets_of(partners.entries), size))]
    return Grouping(np.array(bounds), "u2" if problem.items <= 1 << _HALF_BITS else "u4")


def project(site: Site, stored: Stored, problem: Problem, partners: Partners, grouping: Grouping) -> Partitions:
    partitions = new_partitions(site.scratch, len(grouping.bounds) - 1, site.share(0.01, MIB))
    is_owner = np.zeros(problem.items, np.bool_)
    is_owner[: problem.leading] = partners.entries > 0
    buffer_entries = site.share(0.02, 2 * MIB)

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        index = _Index(np.zeros(problem.items + 2, np.int64), np.empty(len(baskets.items) + _PREFETCH_ROWS, np.int64))
        _index_rows(baskets, is_owner, index)
        entries = np.empty(buffer_entries + int(baskets.lengths.max()) + 2 * HEADER, np.uint32)
        starts, row = np.empty(problem.leading + 1, np.int64), 0
        while row < index.offsets[problem.leading]:
            site.check()
            row = _deliver(baskets.items, index, row, partners, buffer_entries, entries, starts)
            cuts = starts[grouping.bounds]
            deal(partitions, entries[: cuts[-1]].astype(grouping.dtype, copy=False), cuts[:-1], cuts[1:])

    site.scratch.expect(int(partners.entries.sum()) * np.dtype(grouping.dtype).itemsize // site.sites)
    with site.buffers(6 * buffer_entries + site.share(0.05, 8 * MIB)):
        if is_owner.any():
            sweep(site, stored, problem, visit, shortest=2, most_items=1024 * KIB)
    return partitions


class Runs(NamedTuple):
    owners: I64
    spans: I64

    @classmethod
    def within(cls, entries: U32) -> "Runs":
        """In order of their owners."""
        count = _find_runs(entries, cls(np.empty(0, np.int64), np.empty(0, np.int64)))
        runs = cls(np.empty(count, np.int64), np.empty(count, np.int64))
        _find_runs(entries, runs)
        order = runs.owners.astype(np.min_scalar_type(runs.owners.max(initial=0))).argsort(kind="stable")
        return cls(runs.owners[order], runs.spans[order])


def gather_spans(entries: U32, spans: I64) -> U32:
    gathered = np.empty((spans & NONE).sum(), np.uint32)
    _gather_spans(entries, spans, gathered)
    return gathered


class _Index(NamedTuple):
    """For each rank, the spans of the baskets that hold it."""

    offsets: I64
    spans: I64


@kernel
def _index_rows(baskets: Sets, is_owner: Bools, index: _Index) -> None:
    offsets = index.offsets
    for item in baskets.items:
        offsets[np.uint64(item + 2)] += is_owner[item]
    for rank in range(2, len(offsets)):
        offsets[rank] += offsets[rank - 1]
    spare = len(index.spans) - 1
    for row in range(len(baskets.offsets) - 1):
        start, length = baskets.offsets[row], baskets.offsets[row + 1] - baskets.offsets[row]
        for item in part(baskets.items, start, length):
            cursor = np.uint64(item + 1)
            index.spans[np.uint64(offsets[cursor] if is_owner[item] else spare)] = start << 32 | length
            offsets[cursor] += is_owner[item]


@helper
def _copy_partners(items: U32, bits: U8, base: int, entries: U32, size: int) -> int:
    first, last_bit = size, 8 * len(bits) - 1
    for item in items:
        place = (base + item) & last_bit
        entries[np.uint64(size)] = item << 1
        size += bits[np.uint64(place >> 3)] >> (place & 7) & 1
    entries[np.uint64(first)] |= 1
    return size


@kernel
def _deliver(items: U32, index: _Index, row: int, partners: Partners, enough: int, entries: U32, starts: I64) -> int:
    """Writes runs from the index's `row` on, until `enough` entries are written. Returns the next row."""
    size = 0
    for owner in range(len(starts) - 1):
        starts[owner] = header = size
        stop = index.offsets[owner + 1]
        if row >= stop or size >= enough:
            continue
        size += HEADER
        while row < stop and size < enough + HEADER:
            prefetch(items, shift_right(index.spans[np.uint64(row + _PREFETCH_ROWS)], 32))
            span = index.spans[np.uint64(row)]
            size = _copy_partners(
                part(items, span >> 32, span & NONE), partners.bits, owner * partners.stride, entries, size
            )
            row += 1
        length = size - header - HEADER
        entries[header], entries[header + 1] = owner, length >> _HALF_BITS
        entries[header + 2] = length & (1 << _HALF_BITS) - 1
        size = size if length else header
    starts[len(starts) - 1] = size
    return row


@kernel
def _find_runs(entries: U32, runs: Runs) -> int:
    """Returns their number, and fills `runs` if it has room."""
    position = count = 0
    while position < len(entries):
        length = np.int64(entries[position + 1]) << _HALF_BITS | entries[position + 2]
        if count < len(runs.owners):
            runs.owners[count], runs.spans[count] = entries[position], (position + HEADER) << 32 | length
        position += HEADER + length
        count += 1
    return count


@kernel
def _gather_spans(entries: U32, spans: I64, gathered: U32) -> None:
    size = 0
    for span in spans:
        source, target = part(entries, span >> 32, span & NONE), part(gathered, size, span & NONE)
        for index in range(len(source)):
            target[index] = source[index]
        size += len(source)
