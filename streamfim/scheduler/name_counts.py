"""Adding up a column's local dictionaries, on all workers, into a count for each name."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamfim.dataset import item_counts
from streamfim.dataset.dataset import Column
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.scheduler.executor import Executor
from streamfim.scratch.spool import Spool

_COMMONEST = 5
_MOST_TIED = 50
"""Only so many names are fetched, which keeps them small beside any budget."""


@dataclass
class NameCounts:
    """Every name of a column, with the number of baskets that hold it."""

    totals: Spool
    histogram: Counter[int]
    """How many names have each count."""
    name_type: pa.DataType

    @classmethod
    def of(cls, executor: Executor, column: Column, name_type: pa.DataType) -> "NameCounts":
        size = sum(executor.gather(item_counts.dictionary_bytes, column))
        count = executor.gather(item_counts.partition_count, size)[0]
        partitions = executor.shuffle(executor.each(item_counts.scatter_counts, column, count))
        totals = executor.each(item_counts.add_up, partitions)
        return cls(totals, sum(executor.gather(item_counts.histogram, totals), Counter()), name_type)

    @property
    def distinct(self) -> int:
        return self.histogram.total()

    def count_of_nth(self, place: int) -> int:
        """Or that of the rarest name, if there are fewer."""
        counts = sorted(self.histogram, reverse=True)
        reached = np.cumsum([self.histogram[count] for count in counts]).searchsorted(place)
        return counts[min(int(reached), len(counts) - 1)] if counts else 1

    def frequent(self, min_count: int) -> int:
        return sum(names for count, names in self.histogram.items() if count >= min_count)

    def dictionary(self, executor: Executor, min_count: int, baskets: int) -> ItemDictionary:
        """Of the names that reach `min_count`."""
        names, counts = zip(*executor.gather(item_counts.frequent, self.totals, min_count, self.name_type), strict=True)
        return ItemDictionary.in_order(pa.concat_arrays(names), np.concatenate(counts), baskets)

    def counts_of(self, executor: Executor, names: Sequence[str]) -> dict[str, int]:
        """Of those of the names that occur."""
        parts = executor.gather(item_counts.counts_of, self.totals, self.name_type, names)
        return {name: count for part in parts for name, count in part.items()}

    def commonest(self, executor: Executor) -> dict[str, int]:
        """A few names with their counts. Names that tie with very many others do not stand out, and are left out."""
        min_count = self.count_of_nth(_COMMONEST)
        min_count += self.frequent(min_count) > _MOST_TIED
        if not self.frequent(min_count):
            return {}
        parts = executor.gather(item_counts.leading, self.totals, min_count, self.name_type)
        return dict(sorted(itertools.chain(*parts), key=lambda pair: (-pair[1], pair[0]))[:_COMMONEST])
