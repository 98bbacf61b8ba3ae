"""Where every plan reports its itemsets. Length limits, `--top` and `--max-results` are applied here."""

import math
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.errors import LimitError
from streamfim.jit.kernel import kernel
from streamfim.jit.types import F64, I64, U32, signed
from streamfim.mining.database import ALL, CLOSED, ConditionalDatabase, Goal
from streamfim.scratch.spool import Key, Spool


class CompactItemsets(NamedTuple):
    """Itemsets with perfect extensions. A row stands for its fixed items with any subset of its optional ones.

    LCM calls this hypercube decomposition.
    """

    ids: U32
    """Each row's fixed ids and then its optional ones, in no order."""
    fixed: U32
    optional: U32
    counts: I64


class TooManyItemsets(LimitError):
    """Whoever knows the job adds the way out."""


@dataclass(frozen=True)
class Wanted:
    """Which itemsets are wanted, and how many there may be."""

    goal: Goal
    most: int
    top: int | None = None
    count_only: bool = False

    def check(self, itemsets: float) -> None:
        if itemsets > self.most:
            raise self.refusal()

    def refusal(self) -> TooManyItemsets:
        return TooManyItemsets(f"There are more than {self.most:,} itemsets.")


@dataclass
class Found:
    """The itemsets of a finished search, and how many they are."""

    compact: Spool
    counts: I64
    """The counts that occur, from the greatest; or, without `--top`, only the threshold."""
    itemsets: F64
    """How many itemsets have each of those counts."""


def best(counts: I64, itemsets: F64, top: int | None) -> tuple[I64, F64]:
    """A tally by count, from the greatest down to the one that the `top`-th itemset has."""
    values, places = np.unique(-counts, return_inverse=True)
    totals = np.bincount(places, itemsets, len(values)).astype(float)
    kept = len(values) if top is None else int(totals.cumsum().searchsorted(top)) + 1
    return -values[:kept], totals[:kept]


class Reporter:
    """Takes the itemsets that threads find, counts them and stores them."""

    def __init__(self, compact: Spool, wanted: Wanted) -> None:
        self.goal = wanted.goal
        """Its threshold rises as soon as `top` itemsets are known to be above it."""
        self.wanted = wanted
        self.found = Found(compact, np.empty(0, np.int64), np.empty(0))
        self.most_bytes = 0 if wanted.count_only else math.inf
        """Itemsets that come once this many bytes are stored are only counted."""
        self.has_stored_all = True
        self._tasks = 0
        self._lock = threading.Lock()

    @property
    def is_fresh(self) -> bool:
        return not self._tasks

    @property
    def can_rise(self) -> bool:
        """Which sets are maximal depends on the threshold itself."""
        return self.wanted.top is not None and self.goal.kind in (ALL, CLOSED)

    def new_tasks(self, count: int) -> int:
        """The first of `count` numbers that put results in order."""
        self._tasks += count
        return self._tasks - count

    def add(self, key: Key, compact: CompactItemsets) -> None:
        if not len(compact.counts):
            return
        sizes = expanded_sizes(compact, self.goal)
        with self._lock:
            found, top = self.found, self.wanted.top
            counts = compact.counts if top else np.array([self.goal.min_count])
            sizes = sizes if top else sizes.sum(keepdims=True)
            found.counts, found.itemsets = best(np.append(found.counts, counts), np.append(found.itemsets, sizes), top)
            if top is None:
                self.wanted.check(found.itemsets.sum())
            elif self.can_rise and found.itemsets.sum() >= top:
                self.goal = self.goal._replace(min_count=max(self.goal.min_count, int(found.counts[-1])))
        if found.compact.nbytes < self.most_bytes:
            found.compact.put(key, *compact)
        else:
            self.has_stored_all = False

    def add_sets(self, database: ConditionalDatabase, fixed: Sets, counts: I64, perfect: Sets | None = None) -> None:
        """Itemsets given by rank, to which the database's prefix is added."""
        prefix, rows = database.prefix, np.arange(fixed.size)
        parts = [
            Sets.from_matrix(np.tile(prefix.fixed, (fixed.size, 1))),
            Sets(database.ids[fixed.items], fixed.offsets),
            Sets.from_matrix(np.tile(prefix.perfect, (fixed.size, 1))),
            *([] if perfect is None else [Sets(database.ids[perfect.items], perfect.offsets)]),
        ]
        order = np.concatenate([np.repeat(rows, part.lengths) for part in parts]).argsort(kind="stable")
        lengths = np.sum([part.lengths for part in parts], axis=0).astype(np.uint32)
        optional = (lengths - parts[0].lengths - parts[1].lengths).astype(np.uint32) * (self.goal.kind == ALL)
        ids = np.concatenate([part.items for part in parts])[order]
        self.add((self.new_tasks(1), 0), CompactItemsets(ids, lengths - optional, optional, counts))

    def add_prefix(self, database: ConditionalDatabase) -> None:
        support = database.prefix.support
        spoiling_count = (support + 1, support, self.goal.min_count)[self.goal.kind]
        is_empty = not len(database.prefix.fixed) + len(database.prefix.perfect)
        if not is_empty and support >= self.goal.min_count and database.counts.max(initial=0) < spoiling_count:
            self.add_sets(database, Sets.from_matrix(np.empty((1, 0), np.uint32)), np.array([support]))


def expanded_sizes(compact: CompactItemsets, goal: Goal) -> F64:
    """How many itemsets of a wanted length each row stands for. Floats, since 60 optional items give 2^60."""
    sizes = np.empty(len(compact.counts))
    _count_members(compact, goal, sizes)
    return sizes


@kernel
def _count_members(compact: CompactItemsets, goal: Goal, sizes: F64) -> None:
    for row in range(len(sizes)):
        fixed, optional = signed(compact.fixed[row]), signed(compact.optional[row])
        total, ways = 0.0, 1.0
        # Counted from whichever end of the wanted lengths is nearer, so that no large term is passed through.
        least, most = max(0, goal.min_length - fixed), min(optional, goal.max_length - fixed)
        if optional - least < most:
            least, most = optional - most, optional - least
        for chosen in range(most + 1):
            total += ways if chosen >= least else 0.0
            ways = min(ways * (optional - chosen) / (chosen + 1), 1e100)
        sizes[row] = total if compact.counts[row] >= goal.min_count else 0.0
