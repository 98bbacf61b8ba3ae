"""Which splits of an itemset a job wants as rules."""

import math
import threading
from collections import Counter

import numpy as np

from streamfim.association.consequents import CONSEQUENT, LONGEST_RULE, Stems
from streamfim.association.measures import RATIOS, Counts, Measures
from streamfim.association.rule_input import MOST_INTERMEDIATE, Material
from streamfim.config.job import Job
from streamfim.jit.types import Bools, I64Matrix
from streamfim.results.rows import Rows, for_each_piece
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Key


class Criteria:
    """The sizes that a consequent may have, the thresholds, and how many rules may pass."""

    def __init__(self, site: Site, job: Job, material: Material, count_tests: bool) -> None:
        self._job, self._baskets = job, material.catalog.baskets
        self.forced = 1 if job.class_column else int((material.sides == CONSEQUENT).sum())
        """How many items every consequent starts with."""
        largest = 1 if job.class_column else min(job.max_consequent or LONGEST_RULE, LONGEST_RULE)
        self.consequent_sizes = range(max(1, self.forced), largest + 1)
        self.most_kept = max(job.max_results, MOST_INTERMEDIATE if job.top or job.non_redundant else 0)
        self.tests = self._count_splits(site, material) if count_tests else 1.0
        """The factor of Bonferroni's correction."""

    def is_confident(self, counts: Counts) -> Bools:
        return RATIOS["confidence"].reaches(self._job.min_confidence, counts)

    def passes_filters(self, figures: I64Matrix) -> Bools | None:
        """For the thresholds besides confidence. None if the job has none."""
        job, measures = self._job, Measures(figures, self._baskets, self.tests)
        thresholds = {"lift": job.min_lift, "interest": job.min_interest}
        tests = [RATIOS[name].reaches(at, measures.counts) for name, at in thresholds.items() if at is not None]
        if job.max_p_value is not None:
            tests.append(measures.adjusted_p_value <= float(job.max_p_value))
        return np.all(tests, axis=0) if tests else None

    def splits(self, length: int, free: int) -> int:
        """Of an itemset of `length` items, `free` of which may be on either side."""
        return sum(math.comb(free, size - self.forced) for size in self.consequent_sizes if size < length)

    def _count_splits(self, site: Site, material: Material) -> float:
        """Every rule that the itemsets allow counts as tested, whether or not it is confident."""
        shapes, lock = Counter[tuple[int, int]](), threading.Lock()

        def count_shapes(rows: Rows, key: Key) -> None:
            free = np.bitwise_count(Stems.first(rows, material.sides).extensions)
            values, times = np.unique(rows.lengths * 64 + free, return_counts=True)
            with lock:
                shapes.update({divmod(value, 64): n for value, n in zip(values.tolist(), times.tolist(), strict=True)})

        for_each_piece(site, material.itemsets, count_shapes)
        return float(sum(times * self.splits(*shape) for shape, times in shapes.items()))
