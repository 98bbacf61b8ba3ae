"""Runs a count store's sweeps: its filters, and then its counting."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamfim.items.sets import Sets
from streamfim.items.spans import Spans
from streamfim.items.vocabulary import name_hashes
from streamfim.jit.types import I64, U8
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BITSET
from streamfim.mining.counting import SetCounter
from streamfim.mining.findings import Wanted
from streamfim.mining.problem import ALL, Problem
from streamfim.mining.sweep import Stored, sweep
from streamfim.runtime.site import Site
from streamfim.runtime.team import Team
from streamfim.scheduler.planner import Choice, choose_store
from streamfim.scheduler.read import fill_of
from streamfim.scratch.spool import Spool
from streamfim.stores import CountStore, Filter, PairTally, Tally, store_named

_BATCH_BYTES = 3 * MIB


@dataclass
class Counting:
    """A problem, where its baskets are, and how its pairs are to be counted."""

    team: Team
    stored: Stored
    problem: Problem
    keys: pa.Array
    """The catalog's names."""
    store: str = "auto"
    early_bitset: U8 | None = None
    is_last_use: bool = False
    """Whether the baskets can go once they are projected."""


@dataclass
class FrequentPairs:
    pairs: Spool
    choice: Choice
    also: I64 | None = None


def count_pairs(counting: Counting, wanted: Wanted, also: Sets | None = None, label: str = "") -> FrequentPairs:
    """The pairs stay on the sites. Itemsets in `also` are counted in the same sweep."""
    team, stored, problem, min_count = counting.team, counting.stored, counting.problem, wanted.goal.min_count
    are_results = (
        wanted.goal.kind == ALL and wanted.top is None and wanted.goal.min_length <= len(problem.prefix.fixed) + 2
    )
    choice = team.remembered(lambda: choose_store(team, stored, problem, min_count, counting.store))
    store = team.each(open_store, choice, counting.keys, problem)
    team.each(_expect, choice.cost.scratch)
    bitsets = [] if counting.early_bitset is None else [counting.early_bitset]
    why: str | None = choice.why

    def filter_sweep() -> U8:
        with team.recording(f"{label}hash pairs", store=choice.store, why=why) as record:
            tally = team.each(_fill_filter, store, bitsets, stored, problem)
            team.combine(tally)
            bitset = team.gather(_bitset, tally, min_count)[0]
            record.bucket_fill = fill_of(bitset)
        return bitset

    def counting_sweep(index: int, itemsets: Sets | None) -> tuple[Spool, I64]:
        of_several = f" {index + 1}/{choice.cost.counting_sweeps}" if choice.cost.counting_sweeps > 1 else ""
        with team.recording(f"{label}count pairs{of_several}", store=choice.store, why=why) as record:
            tally = team.each(_open_counter, store, index, bitsets)
            counts = team.gather(_count, tally, stored, problem, itemsets)
            team.combine(tally)
            pairs = team.each(_frequent, tally)
            record.candidates, record.survivors = team.gather(_sizes, tally, pairs)[0]
        return pairs, np.sum(counts, axis=0)

    while len(bitsets) < choice.cost.filter_sweeps:
        bitsets.append(team.remembered(filter_sweep))
        why = None
    found = FrequentPairs(team.each(Site.spool), choice)
    for index in range(choice.cost.counting_sweeps):
        pairs, counts = team.remembered(functools.partial(counting_sweep, index, also if index == 0 else None))
        wanted.check(sum(team.gather(_extend, found.pairs, pairs)) * are_results)
        found.also, why = counts if index == 0 else found.also, None
    return found


def open_store(site: Site, choice: Choice, keys: pa.Array, problem: Problem) -> CountStore:
    hashes = functools.cache(lambda: name_hashes(Spans.of_arrow(keys).take(problem.labels)))
    return store_named(choice.store)(site, choice.workload, hashes)


def _expect(site: Site, size: int) -> None:
    """The estimate is an upper bound, so only a clear shortfall ends the run."""
    site.scratch.expect(size // site.sites // 2)


def _fill_filter(site: Site, store: CountStore, bitsets: list[U8], stored: Stored, problem: Problem) -> Filter:
    tally, hashes = store.filter(bitsets), store.hashes()
    _hold(site, bitsets, tally)
    with site.buffers(_BATCH_BYTES):
        sweep(
            site, stored, problem, lambda sets, thread, _: tally.add(Sets(hashes[sets.items], sets.offsets), thread), 2
        )
    return tally


def _open_counter(site: Site, store: CountStore, index: int, bitsets: list[U8]) -> PairTally:
    tally = store.counter(index, bitsets)
    _hold(site, bitsets, tally)
    return tally


def _hold(site: Site, bitsets: list[U8], tally: Tally) -> None:
    """On a cluster the bitsets arrive as copies, which the ledger has not seen."""
    if site.sites > 1:
        site.ledger.charge(BITSET, sum(bitset.nbytes for bitset in bitsets), tally)


def _count(site: Site, tally: PairTally, stored: Stored, problem: Problem, also: Sets | None) -> I64:
    counter = None if also is None else SetCounter(site, also, problem.items)

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        tally.add(baskets, thread)
        if counter:
            counter.add_baskets(baskets, thread)

    with site.buffers(_BATCH_BYTES):
        sweep(site, stored, problem, visit, shortest=2)
    return counter.counts if counter else np.empty(0, np.int64)


def _bitset(site: Site, tally: Filter, min_count: int) -> U8:
    return tally.bitset(min_count) if site.index == 0 else np.empty(0, np.uint8)


def _frequent(site: Site, tally: PairTally) -> Spool:
    pairs = site.spool()
    with site.buffers(_BATCH_BYTES):
        for block in tally.frequent() if site.index == 0 else ():
            if len(block.counts):
                pairs.append(*block)
    return pairs


def _sizes(site: Site, tally: PairTally, pairs: Spool) -> tuple[int | None, int]:
    return tally.candidates, int(pairs.directory[:, 4].sum())


def _extend(site: Site, pairs: Spool, more: Spool) -> int:
    for block in more:
        pairs.append(*block)
    return int(pairs.directory[:, 4].sum())
