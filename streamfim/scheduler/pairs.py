"""The steps in which a count store finds the frequent pairs: its filters, and then its counting."""

import functools

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.dataset.dataset import Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.dataset.local_dictionary import name_hashes
from streamfim.jit.types import I64, U8
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BITSET
from streamfim.mining.counting import set_counter
from streamfim.mining.database import ALL, ConditionalDatabase
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.plan import Step
from streamfim.scheduler.store_choice import Choice, choose_store
from streamfim.scheduler.task import Task
from streamfim.scratch.spool import Spool
from streamfim.stores import CountStore, Filter, PairTally, Tally, store_named

_BATCH_BYTES = 3 * MIB


class PairCounting:
    """Chooses the store and lays out its `steps`. The pairs that they find stay on the workers."""

    def __init__(self, task: Task, prefix: str = "") -> None:
        """`prefix` goes before the names of the steps."""
        self._task, executor = task, task.executor
        self.choice: Choice = executor.checkpointed(
            f"{prefix}choose the store",
            lambda: choose_store(executor, task.dataset.shard, task.database, task.wanted.goal.min_count, task.store),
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
        return self._task.executor.each(_joined, first, *others) if others else first

    def _opened(self) -> tuple[CountStore, list[U8]]:
        """The store, and the bitsets that its filters have left so far."""
        task = self._task
        if self._store is None:
            task.executor.each(_expect, self.choice.cost.scratch)
            self._store = task.executor.each(open_store, self.choice, task.dataset.dictionary, task.database)
        bitsets = [task.early_bitset, *(getattr(step, "result", None) for step in self._filters)]
        return self._store, [bitset for bitset in bitsets if bitset is not None]

    def _filter(self, record: Pass) -> U8:
        task, executor = self._task, self._task.executor
        tally = executor.each(_fill_filter, *self._opened(), task.dataset.shard, task.database)
        executor.combine(tally)
        bitset = executor.gather(_bitset, tally, task.wanted.goal.min_count)[0]
        record.bucket_fill = fill_of(bitset)
        return bitset

    def _count(self, band: int, record: Pass) -> tuple[Spool, I64]:
        task, executor, wanted = self._task, self._task.executor, self._task.wanted
        tally = executor.each(_open_counter, *self._opened(), band)
        counts = executor.gather(
            _count, tally, task.dataset.shard, task.database, self.also_counted if band == 0 else None
        )
        executor.combine(tally)
        pairs = executor.each(_frequent, tally)
        record.candidates, record.survivors = executor.gather(_sizes, tally, pairs)[0]
        self._frequent += record.survivors
        are_results = wanted.goal.kind == ALL and wanted.goal.min_length <= len(task.database.prefix.fixed) + 2
        wanted.check(self._frequent if are_results and wanted.top is None else 0)
        return pairs, np.sum(counts, axis=0)


def fill_of(bitset: U8) -> float:
    """The share of its bits that are set."""
    ones = sum(int(np.bitwise_count(bitset[at : at + MIB]).sum()) for at in range(0, len(bitset), MIB))
    return ones / len(bitset) / 8


def _numbered(name: str, index: int, indices: range) -> str:
    return f"{name} {index + 1}/{indices.stop}" if len(indices) > 1 else name


def open_store(
    context: Context, choice: Choice, dictionary: ItemDictionary, database: ConditionalDatabase
) -> CountStore:
    hashes = functools.cache(lambda: name_hashes(dictionary.spans.take(database.ids)))
    return store_named(choice.store)(context, choice.workload, hashes)


def _expect(context: Context, size: int) -> None:
    """The estimate is an upper bound, so only a clear shortfall ends the run."""
    context.scratch.expect(size // context.workers // 2)


def _fill_filter(
    context: Context, store: CountStore, bitsets: list[U8], shard: Shard, database: ConditionalDatabase
) -> Filter:
    tally, hashes = store.filter(bitsets), store.hashes()
    _hold(context, bitsets, tally)
    with context.buffers(_BATCH_BYTES):
        sweep(
            context,
            shard,
            database,
            lambda sets, thread, _: tally.add(Sets(hashes[sets.items], sets.offsets), thread),
            2,
        )
    return tally


def _open_counter(context: Context, store: CountStore, bitsets: list[U8], band: int) -> PairTally:
    tally = store.counter(band, bitsets)
    _hold(context, bitsets, tally)
    return tally


def _hold(context: Context, bitsets: list[U8], tally: Tally) -> None:
    """On a cluster the bitsets arrive as copies, which the ledger has not seen."""
    if context.workers > 1:
        context.ledger.charge(BITSET, sum(bitset.nbytes for bitset in bitsets), tally)


def _count(context: Context, tally: PairTally, shard: Shard, database: ConditionalDatabase, also: Sets | None) -> I64:
    counter = None if also is None else set_counter(context, also, database)

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        tally.add(baskets, thread)
        if counter:
            counter.add_baskets(baskets, thread)

    with context.buffers(_BATCH_BYTES):
        sweep(context, shard, database, visit, shortest=2)
    return counter.counts if counter else np.empty(0, np.int64)


def _bitset(context: Context, tally: Filter, min_count: int) -> U8:
    return tally.bitset(min_count) if context.worker == 0 else np.empty(0, np.uint8)


def _frequent(context: Context, tally: PairTally) -> Spool:
    pairs = context.spool()
    with context.buffers(_BATCH_BYTES):
        for block in tally.frequent() if context.worker == 0 else ():
            if len(block.counts):
                pairs.append(*block)
    return pairs


def _sizes(context: Context, tally: PairTally, pairs: Spool) -> tuple[int | None, int]:
    return tally.candidates, pairs.length


def _joined(context: Context, *bands: Spool) -> Spool:
    pairs = context.spool()
    for band in bands:
        for block in band:
            pairs.append(*block)
    return pairs
