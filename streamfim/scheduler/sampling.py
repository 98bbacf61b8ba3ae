"""Random samples of the baskets, and how many itemsets they hold."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa

from streamfim.arrays.sets import Sets
from streamfim.mining.database import Goal, Prefix, Problem
from streamfim.mining.reporter import TooManyItemsets, Wanted
from streamfim.mining.searches import most_unprojected
from streamfim.mining.sweep import Stored, count_items, sweep
from streamfim.runtime.context import Site
from streamfim.scheduler import depth_first
from streamfim.scheduler.executor import Team
from streamfim.scheduler.task import Task

SEED = 20_060_611
LEAST_IN_SAMPLE = 8
"""A threshold that an itemset meets with fewer occurrences in a sample gives no useful estimate."""
ROUND_SUPPORTS = [
    *(Fraction(percent, 100) for percent in (90, 70)),
    *(Fraction(digit, 10**power) for power in range(1, 6) for digit in (5, 2, 1)),
]


class Sample:
    """A share of one site's baskets, each drawn at random."""

    def __init__(self, site: Site, stored: Stored, whole: Problem, keys: pa.Array, share: float) -> None:
        self.share, self._site, self._keys = share, site, keys
        self._stored = draw(site, stored, whole, share, shortest=0)
        self._labels, unselected = whole.labels, Problem(whole.labels, whole.counts, whole.leading, whole.prefix)
        self._counts, baskets = count_items(site, self._stored, unselected)
        self._prefix = Prefix(baskets, whole.prefix.fixed)

    def count_itemsets(self, goal: Goal, most: int) -> int | None:
        """The itemsets that meet the goal in the sample itself, or None if there are more than `most`."""
        problem = Problem.ranked(self._labels, self._counts, np.ones(len(self._labels), np.bool_), self._prefix, goal)
        task = Task(Team(self._site), self._stored, problem, Wanted(goal, most, count_only=True), self._keys)
        try:
            with self._site.alone():
                return int(depth_first.plan(task).execute(task.team).itemsets.sum())
        except TooManyItemsets:
            return None

    def estimate_itemsets(self, goal: Goal, most: int) -> int | None:
        """For a goal whose threshold is one for all the baskets."""
        return self.count_itemsets(goal._replace(min_count=math.ceil(goal.min_count * self.share)), most)


def share_that_fits(site: Site, occurrences: int) -> float:
    """The share of the baskets that can be searched in memory, with room to spare for chance."""
    return min(1, most_unprojected(site) / 2 / max(1, occurrences))


def can_estimate(share: float, min_count: int) -> bool:
    return share == 1 or min_count * share >= LEAST_IN_SAMPLE


def draw(site: Site, stored: Stored, problem: Problem, share: float, shortest: int) -> Stored:
    sample = Stored(site.spool())

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        drawn = baskets.select(np.random.default_rng([SEED, site.index, chunk]).random(baskets.size) < share)
        sample.add((chunk, 0), Sets(problem.labels[drawn.items], drawn.offsets))

    sweep(site, stored, problem, visit, shortest)
    return sample
