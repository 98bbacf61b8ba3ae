"""Which splits of an itemset a job wants as rules."""

import math
import threading
from collections import Counter

import numpy as np

from streamfim.association.consequents import CONSEQUENT, LONGEST_RULE, Stems
from streamfim.association.rule_input import MOST_INTERMEDIATE, RuleInput
from streamfim.jit.types import Bools, I64Matrix
from streamfim.options.options import Options
from streamfim.results.measures import RATIOS, Counts, Measures
from streamfim.results.rows import ResultRows, for_each_piece
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Key


class Criteria:
    """The sizes that a consequent may have, the thresholds, and how many rules may pass."""

    def __init__(self, context: Context, options: Options, rule_input: RuleInput, count_tests: bool) -> None:
        self._options, self._baskets = options, rule_input.dictionary.baskets
        self.forced = 1 if options.class_column else int((rule_input.sides == CONSEQUENT).sum())
        """How many items every consequent starts with."""
        largest = 1 if options.class_column else min(options.max_consequent or LONGEST_RULE, LONGEST_RULE)
        self.consequent_sizes = range(max(1, self.forced), largest + 1)
        self.most_kept = max(options.max_results, MOST_INTERMEDIATE if options.top or options.non_redundant else 0)
        self.tests = self._count_splits(context, rule_input) if count_tests else 1.0
        """The factor of Bonferroni's correction."""

    def is_confident(self, counts: Counts) -> Bools:
        return RATIOS["confidence"].reaches(self._options.min_confidence, counts)

    def passes_filters(self, statistics: I64Matrix) -> Bools | None:
        """For the thresholds besides confidence. None if the job has none."""
        options, measures = self._options, Measures(statistics, self._baskets, self.tests)
        thresholds = {"lift": options.min_lift, "interest": options.min_interest}
        tests = [RATIOS[name].reaches(at, measures.counts) for name, at in thresholds.items() if at is not None]
        if options.max_p_value is not None:
            tests.append(measures["adjusted_p_value"] <= float(options.max_p_value))
        return np.all(tests, axis=0) if tests else None

    def splits(self, length: int, free: int) -> int:
        """Of an itemset of `length` items, `free` of which may be on either side."""
        return sum(math.comb(free, size - self.forced) for size in self.consequent_sizes if size < length)

    def _count_splits(self, context: Context, rule_input: RuleInput) -> float:
        """Every rule that the itemsets allow counts as tested, whether or not it is confident."""
        shapes, lock = Counter[tuple[int, int]](), threading.Lock()

        def count_shapes(rows: ResultRows, key: Key) -> None:
            free = np.bitwise_count(Stems.first(rows, rule_input.sides).extensions)
            values, times = np.unique(rows.lengths * 64 + free, return_counts=True)
            with lock:
                shapes.update({divmod(value, 64): n for value, n in zip(values.tolist(), times.tolist(), strict=True)})

        for_each_piece(context, rule_input.itemsets, count_shapes)
        return float(sum(times * self.splits(*shape) for shape, times in shapes.items()))
