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


def _no_labels() -> U32:
    return np.empty(0, np.uint32)


@dataclass(frozen=True)
class Prefix:
    """Items that all the baskets of a problem hold."""

    support: int
    fixed: U32 = field(default_factory=_no_labels)
    perfect: U32 = field(default_factory=_no_labels)
    """Perfect extensions: adding any of them to an itemset leaves its count as it is."""


@dataclass(frozen=True)
class Problem:
    """The supersets of a prefix. An item's *rank* is its place in `labels`.

    The first `leading` ranks, the most frequent first, may join an itemset. The rest are *excluded*: their
    itemsets are found elsewhere, and they are only here to show that a set is not closed or not maximal.
    """

    labels: U32
    counts: I64
    leading: int
    prefix: Prefix
    required: U32 = field(default_factory=_no_labels)
    """Labels of the prefix that the stored baskets have not been selected by."""

    @classmethod
    def ranked(cls, labels: U32, counts: I64, leads: Bools, prefix: Prefix, goal: Goal) -> "Problem":
        kept = np.flatnonzero((counts >= goal.min_count) & (leads | (goal.kind != ALL)))
        kept = kept[np.lexsort((-counts[kept], ~leads[kept]))]
        return cls(labels[kept], counts[kept], int(leads[kept].sum()), prefix)

    @property
    def items(self) -> int:
        return len(self.labels)

    @property
    def entries(self) -> int:
        return int(self.counts.sum())

    def room(self, goal: Goal) -> int:
        """How many more items an itemset may have."""
        held = len(self.prefix.fixed) + (0 if goal.kind == ALL else len(self.prefix.perfect))
        return goal.max_length - held
