"""Chooses the count store from measured figures, and says why."""

from dataclasses import dataclass

import numpy as np

from streamfim.dataset.dataset import Shard
from streamfim.memory import shares
from streamfim.memory.budget import format_bytes
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.sweep import Recoder
from streamfim.runtime.context import Context
from streamfim.scheduler.executor import Executor
from streamfim.stores import Cost, Workload, store_named

BUILT_IN = ("triangular", "pcy", "multihash", "multistage", "lmdb")
_SAMPLED_BLOCKS = 8


@dataclass
class Choice:
    """A count store, with what it expects to cost and why it was chosen."""

    store: str
    cost: Cost
    why: str
    workload: Workload


def choose_store(
    executor: Executor, shard: Shard, database: ConditionalDatabase, min_count: int, wanted: str
) -> Choice:
    pairs = sum(executor.gather(_estimate_pairs, shard, database))
    memory = executor.context.total(shares.COUNT_STORE)
    workload = Workload(database.counts, database.prefix.support, pairs, min_count, memory, executor.context.threads)
    statistics = (
        f"{database.items:,} frequent items, about {pairs:,.0f} pair occurrences, {format_bytes(memory)} to count in"
    )
    if wanted != "auto":
        cost = store_named(wanted).cost(workload)
        return Choice(wanted, cost, f"{wanted} was asked for. {statistics}: {cost.reason}.", workload)
    costs = {name: store_named(name).cost(workload) for name in BUILT_IN}
    best, second = sorted(costs, key=lambda name: costs[name].seconds)[:2]
    why = (
        f"{statistics}. With {best}, {costs[best].reason}: an estimated {costs[best].seconds:.2f} s of "
        f"processor time, against {costs[second].seconds:.2f} s for {second}."
    )
    return Choice(best, costs[best], why, workload)


def _estimate_pairs(context: Context, shard: Shard, database: ConditionalDatabase) -> float:
    """From blocks all along the spool, since a sorted file's start is unlike its end."""
    recoder = Recoder(context, shard, database, shortest=2)
    blocks = range(0, len(recoder.sizes), max(1, len(recoder.sizes) // _SAMPLED_BLOCKS))
    lengths = (recoder.read(range(block, block + 1)).lengths.astype(float) for block in blocks)
    pairs = sum(float(np.dot(length, length - 1)) / 2 for length in lengths)
    return pairs * int(recoder.sizes.sum()) / max(1, int(recoder.sizes[:: blocks.step].sum()))
