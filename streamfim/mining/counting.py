"""Counting given itemsets in one sweep, by whichever of the two counters has less work."""

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.dataset.dataset import Shard
from streamfim.jit.types import I64
from streamfim.memory import shares
from streamfim.mining.bits import WORD_BITS
from streamfim.mining.block_counter import BlockCounter
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.group_counter import GroupCounter, owners_of
from streamfim.mining.sweep import sweep
from streamfim.runtime.context import Context

_BIT_STEPS, _OCCURRENCE_STEPS = 6, 30
"""What it costs to set a bit, and to list a basket under one of its items, as words of a column that are counted."""


def counter_bytes(context: Context) -> int:
    return context.total(shares.CANDIDATES)


def most_candidates(context: Context, length: int) -> int:
    """How many itemsets of this length one sweep can count."""
    # Six copies of its ids while it is made and renumbered, five numbers, and each thread's count.
    return max(8, counter_bytes(context) // (6 * 4 * length + 5 * 8 + 8 * context.threads))


def set_counter(context: Context, itemsets: Sets, database: ConditionalDatabase) -> BlockCounter | GroupCounter:
    """For itemsets of ranks, none of them empty."""
    counter = GroupCounter if _groups_are_quicker(itemsets, database) else BlockCounter
    return counter(context, itemsets, database.items)


def count_sets(context: Context, shard: Shard, database: ConditionalDatabase, itemsets: Sets) -> I64:
    counter, shortest = set_counter(context, itemsets, database), int(itemsets.lengths.min())
    sweep(context, shard, database, lambda baskets, thread, _: counter.add_baskets(baskets, thread), shortest)
    return counter.counts


def _groups_are_quicker(itemsets: Sets, database: ConditionalDatabase) -> bool:
    """By the work for an average basket, were its items independent."""
    supports = database.counts / max(1, database.prefix.support)
    owned = np.bincount(owners_of(itemsets), minlength=database.items)
    used = np.count_nonzero(np.bincount(itemsets.items))
    in_blocks = _BIT_STEPS * supports.sum() + (used + itemsets.size) / WORD_BITS
    per_occurrence = _OCCURRENCE_STEPS + _BIT_STEPS * supports.cumsum() + owned / WORD_BITS
    return bool((supports * per_occurrence)[owned > 0].sum() < in_blocks)
