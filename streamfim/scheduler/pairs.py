"""The steps in which a count store finds the frequent pairs: its filters, and then its counting."""

import functools

import numpy as np
import pyarrow as pa

from streamfim.arrays.sets import Sets
from streamfim.arrays.spans import Spans
from streamfim.dataset.local_dictionary import name_hashes
from streamfim.jit.types import I64, U8
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BITSET
from streamfim.mining.counting import SetCounter
from streamfim.mining.database import ALL, Problem
from streamfim.mining.sweep import Stored, sweep
from streamfim.runtime.context import Site
from streamfim.runtime.profile import Pass
from streamfim.scheduler.plan import Step
from streamfim.scheduler.read import fill_of
from streamfim.scheduler.store_choice import Choice, choose_store
from streamfim.scheduler.task import Task
from streamfim.scratch.spool import Spool
from streamfim.stores import CountStore, Filter, PairTally, Tally, store_named

_BATCH_BYTES = 3 * MIB


class PairCounting:
    """Chooses the store and lays out its `steps`. The pairs that they find stay on the sites."""

    def __init__(self, task: Task, prefix: str = "") -> None:
        """`prefix` goes before the names of the steps."""
        self._task, team = task, task.team
        self.choice: Choice = team.checkpointed(
            f"{prefix}choose the store",
            lambda: choose_store(team, task.stored, task.problem, task.wanted.goal.min_count, task.store),
        )
        self.also_counted: Sets | None = None
        """Longer itemsets, to be counted in the first counting sweep. It may be set until then."""
        store, cost = self.choice.store, self.choice.cost
        filters = range(task.early_bitset is not None, cost.filter_sweeps)
        self._filters = [
            Step(_numbered(f"{prefix}hash pairs", at, filters), self._filter, store, memory=cost.memory)
            for at in filters
        ]
        bands = range(cost.counting_sweeps)
        self._counts = [
            Step(_numbered(f"{prefix}count pairs", band, bands), functools.partial(self._count, band), store)
            for band in bands
        ]
        self._counts[0].memory, self._counts[0].scratch = cost.memory, cost.scratch
        self.steps: list[Step] = [*self._filters, *self._counts]
        self.steps[0].why = self.choice.why
        self._store: CountStore | None = None
        self._frequent = 0

    @property
    def also_counts(self) -> I64:
        return self._counts[0].result[1]

    def pairs(self) -> Spool:
        """After the steps. It also lets go of the store and its bitsets."""
        self._store = None
        for step in self._filters:
            step.result = np.empty(0, np.uint8)
        first, *others = (step.result[0] for step in self._counts)
        return self._task.team.each(_joined, first, *others) if others else first

    def _opened(self) -> tuple[CountStore, list[U8]]:
        """The store, and the bitsets that its filters have left so far."""
        task = self._task
        if self._store is None:
            task.team.each(_expect, self.choice.cost.scratch)
            self._store = task.team.each(open_store, self.choice, task.keys, task.problem)
        bitsets = [task.early_bitset, *(getattr(step, "result", None) for step in self._filters)]
        return self._store, [bitset for bitset in bitsets if bitset is not None]

    def _filter(self, record: Pass) -> U8:
        task, team = self._task, self._task.team
        tally = team.each(_fill_filter, *self._opened(), task.stored, task.problem)
        team.combine(tally)
        bitset = team.gather(_bitset, tally, task.wanted.goal.min_count)[0]
        record.bucket_fill = fill_of(bitset)
        return bitset

    def _count(self, band: int, record: Pass) -> tuple[Spool, I64]:
        task, team, wanted = self._task, self._task.team, self._task.wanted
        tally = team.each(_open_counter, *self._opened(), band)
        counts = team.gather(_count, tally, task.stored, task.problem, self.also_counted if band == 0 else None)
        team.combine(tally)
        pairs = team.each(_frequent, tally)
        record.candidates, record.survivors = team.gather(_sizes, tally, pairs)[0]
        self._frequent += record.survivors
        are_results = wanted.goal.kind == ALL and wanted.goal.min_length <= len(task.problem.prefix.fixed) + 2
        wanted.check(self._frequent if are_results and wanted.top is None else 0)
        return pairs, np.sum(counts, axis=0)


def _numbered(name: str, index: int, indices: range) -> str:
    return f"{name} {index + 1}/{indices.stop}" if len(indices) > 1 else name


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


def _open_counter(site: Site, store: CountStore, bitsets: list[U8], band: int) -> PairTally:
    tally = store.counter(band, bitsets)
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


def _joined(site: Site, *bands: Spool) -> Spool:
    pairs = site.spool()
    for band in bands:
        for block in band:
            pairs.append(*block)
    return pairs
