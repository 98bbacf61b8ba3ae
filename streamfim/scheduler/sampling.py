"""Random samples of the baskets, and how many itemsets they hold."""

import math
from fractions import Fraction

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.dataset.dataset import Dataset, Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.mining.database import ConditionalDatabase, Goal, Prefix
from streamfim.mining.reporter import TooManyItemsets, Wanted
from streamfim.mining.searches import most_unprojected
from streamfim.mining.sweep import count_ranks, sweep
from streamfim.runtime.context import Context
from streamfim.scheduler import depth_first
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.task import Task

SEED = 20_060_611
LEAST_IN_SAMPLE = 8
"""A threshold that an itemset meets with fewer occurrences in a sample gives no useful estimate."""
ROUND_SUPPORTS = [
    *(Fraction(percent, 100) for percent in (90, 70)),
    *(Fraction(digit, 10**power) for power in range(1, 6) for digit in (5, 2, 1)),
]


class Sample:
    """A share of one worker's baskets, each drawn at random."""

    def __init__(
        self, context: Context, shard: Shard, whole: ConditionalDatabase, dictionary: ItemDictionary, share: float
    ) -> None:
        self.share, self._context, self._dictionary = share, context, dictionary
        self._shard = draw(context, shard, whole, share, shortest=0)
        self._ids, unselected = whole.ids, ConditionalDatabase(whole.ids, whole.counts, whole.leading, whole.prefix)
        self._counts, baskets = count_ranks(context, self._shard, unselected)
        self._prefix = Prefix(baskets, whole.prefix.fixed)

    def count_itemsets(self, goal: Goal, most: int) -> int | None:
        """The itemsets that meet the goal in the sample itself, or None if there are more than `most`."""
        database = ConditionalDatabase.ranked(
            self._ids, self._counts, np.ones(len(self._ids), np.bool_), self._prefix, goal
        )
        task = Task(
            Executor(self._context),
            Dataset(self._shard, self._dictionary),
            database,
            Wanted(goal, most, count_only=True),
        )
        try:
            with self._context.alone():
                return int(depth_first.plan(task).execute(task.executor).itemsets.sum())
        except TooManyItemsets:
            return None

    def estimate_itemsets(self, goal: Goal, most: int) -> int | None:
        """For a goal whose threshold is one for all the baskets."""
        return self.count_itemsets(goal._replace(min_count=math.ceil(goal.min_count * self.share)), most)


def share_that_fits(context: Context, occurrences: int) -> float:
    """The share of the baskets that can be searched in memory, with room to spare for chance."""
    return min(1, most_unprojected(context) / 2 / max(1, occurrences))


def can_estimate(share: float, min_count: int) -> bool:
    return share == 1 or min_count * share >= LEAST_IN_SAMPLE


def draw(context: Context, shard: Shard, database: ConditionalDatabase, share: float, shortest: int) -> Shard:
    sample = Shard.of_ids(context)

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        drawn = baskets.select(np.random.default_rng([SEED, context.worker, chunk]).random(baskets.size) < share)
        sample.items.add_sets((chunk, 0), Sets(database.ids[drawn.items], drawn.offsets))

    sweep(context, shard, database, visit, shortest)
    return sample
