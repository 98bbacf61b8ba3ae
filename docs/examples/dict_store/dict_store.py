from collections import Counter
from threading import Lock

import numpy as np

from streamfim.stores import Cost, CountStore, Pairs, PairTally, pair_batches

BYTES_PER_PAIR = 200


class DictStore(CountStore):
    """Counts in a dict, as many rows of pairs in each sweep as are sure to fit."""

    @classmethod
    def cost(cls, workload):
        rows = max(1, workload.memory // (BYTES_PER_PAIR * workload.items))
        size = BYTES_PER_PAIR * workload.items * min(rows, workload.items)
        sweeps = -(-workload.items // rows)
        return Cost(1e-7 * workload.pairs, size, f"a dict holds {rows} rows", counting_sweeps=sweeps)

    def counter(self, sweep, bitsets):
        cost = self.cost(self.workload)
        rows = cost.memory // (BYTES_PER_PAIR * self.workload.items)
        tally = DictTally(sweep * rows, (sweep + 1) * rows, self.workload.min_count)
        self.site.ledger.charge("count store", cost.memory, tally)
        return tally


class DictTally(PairTally):
    def __init__(self, first_row, last_row, min_count):
        self.low, self.high, self.min_count = first_row << 32, last_row << 32, min_count
        self.counts, self.lock = Counter(), Lock()

    def add(self, baskets, thread):
        for pairs in pair_batches(baskets):
            self.merge(np.unique(pairs[(pairs >= self.low) & (pairs < self.high)], return_counts=True))

    def merge(self, block):
        with self.lock:
            self.counts.update(dict(zip(*(array.tolist() for array in block), strict=True)))

    def export(self):
        yield list(np.array(sorted(self.counts.items()), np.int64).reshape(-1, 2).T)

    def frequent(self):
        for pairs, counts in self.export():
            rarer, commoner = np.divmod(pairs[counts >= self.min_count], 1 << 32)
            yield Pairs(rarer.astype(np.uint32), commoner.astype(np.uint32), counts[counts >= self.min_count])
