"""What is sought, and among which items."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfim.jit.types import I64, U32, Bools

KINDS = ("all", "closed", "maximal")
ALL, CLOSED, MAXIMAL = range(3)
NO_LIMIT = 1 << 40


class Goal(NamedTuple):
    """The conditions on an itemset, in a form that kernels take."""

    min_count: int
    kind: int = ALL
    min_length: int = 1
    max_length: int = NO_LIMIT


def _no_ids() -> U32:
    return np.empty(0, np.uint32)


@dataclass(frozen=True)
class Prefix:
    """Items that all the baskets of a database hold."""

    support: int
    fixed: U32 = field(default_factory=_no_ids)
    perfect: U32 = field(default_factory=_no_ids)
    """Perfect extensions: adding any of them to an itemset leaves its count as it is."""


@dataclass(frozen=True)
class ConditionalDatabase:
    """The baskets that hold a prefix, and the items that may extend it. An item's *rank* is its place in `ids`.

    The first `leading` ranks, the most frequent first, may join an itemset. The rest are *excluded*: their
    itemsets are found elsewhere, and they are only here to show that a set is not closed or not maximal.
    """

    ids: U32
    counts: I64
    leading: int
    prefix: Prefix
    required: U32 = field(default_factory=_no_ids)
    """Ids of the prefix that the stored baskets have not been selected by."""

    @classmethod
    def of_all(cls, counts: I64, baskets: int) -> "ConditionalDatabase":
        """The whole dataset, with each id as its own rank."""
        return cls(np.arange(len(counts), dtype=np.uint32), counts, len(counts), Prefix(baskets))

    @classmethod
    def ranked(cls, ids: U32, counts: I64, leads: Bools, prefix: Prefix, goal: Goal) -> "ConditionalDatabase":
        kept = np.flatnonzero((counts >= goal.min_count) & (leads | (goal.kind != ALL)))
        kept = kept[np.lexsort((-counts[kept], ~leads[kept]))]
        return cls(ids[kept], counts[kept], int(leads[kept].sum()), prefix)

    @property
    def items(self) -> int:
        return len(self.ids)

    @property
    def entries(self) -> int:
        return int(self.counts.sum())

    def room(self, goal: Goal) -> int:
        """How many more items an itemset may have."""
        held = len(self.prefix.fixed) + (0 if goal.kind == ALL else len(self.prefix.perfect))
        return goal.max_length - held
