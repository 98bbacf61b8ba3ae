"""Refusing a job of too many rules before they are made, from a random sample of the itemsets and their splits."""

import math
import threading

import numpy as np

from streamfim.association.consequents import LONGEST_RULE, Stems, sides_of
from streamfim.association.criteria import Criteria
from streamfim.association.rule_input import MOST_INTERMEDIATE, RuleInput
from streamfim.association.subsets import keys_of, random_words
from streamfim.errors import LimitError
from streamfim.jit.types import F64, I64
from streamfim.options.options import Options
from streamfim.results.measures import Counts
from streamfim.results.rows import ResultRows, for_each_piece
from streamfim.runtime.context import Context
from streamfim.scheduler.explosion import ADVISED_SUPPORTS, threshold_option, way_out
from streamfim.scheduler.sampling import SEED
from streamfim.scratch.spool import Key

_SAMPLE_ITEMSETS = 8192
_CERTAIN_EXCESS, _LEAST_WITNESSES = 1.5, 200
"""An estimate of 1.5 times the limit, to which no itemset adds more than a 200th of the limit, comes from a job
within the limit with a chance below 1 in 10^9 (Chernoff's bound)."""
_EXAMINED_PER_KEPT = 100
"""Confident rules that other thresholds or `--top` then drop may number this many times the limit."""
_SPARE_FOR_CHANCE = 4
_FILTER_BITS = 21

_CHOOSE = np.array([[math.comb(n, k) for k in range(LONGEST_RULE + 1)] for n in range(LONGEST_RULE + 1)], float)


def check(context: Context, options: Options, rule_input: RuleInput, criteria: Criteria) -> None:
    most_kept, most_examined = criteria.most_kept, _EXAMINED_PER_KEPT * max(options.max_results, MOST_INTERMEDIATE)
    # All subsets of an itemset's free items are among the subsets, which bounds their number.
    free = min(rule_input.subset_count.bit_length(), LONGEST_RULE)
    if rule_input.itemset_count * criteria.splits(LONGEST_RULE + 1, free) <= max(most_kept, MOST_INTERMEDIATE // 10):
        return
    sample = _Sample(context, rule_input, criteria)
    if not sample.is_surely_over(sample.splits, most_kept):
        return
    confident, kept = sample.estimate_rules()
    if not options.top and sample.is_surely_over(kept, most_kept):
        raise _refusal(options, sample, f"There are more than {most_kept:,} rules.")
    if sample.is_surely_over(confident, most_examined):
        raise _refusal(options, sample, f"More than {most_examined:,} rules are confident enough to need examining.")


def refusal(context: Context, options: Options, rule_input: RuleInput, criteria: Criteria) -> LimitError:
    """For a job that passed the limit while its rules were made."""
    return _refusal(
        options, _Sample(context, rule_input, criteria), f"There are more than {criteria.most_kept:,} rules."
    )


def _refusal(options: Options, sample: "_Sample", cause: str) -> LimitError:
    """The advice holds even if every split is a rule."""
    itemsets, baskets, sure = sample.itemsets, sample.baskets, []
    room = options.max_results * sample.share / (1 if sample.share == 1 else _SPARE_FOR_CHANCE)
    choices = {
        threshold_option(options, support, baskets): itemsets.counts >= math.ceil(support * baskets)
        for support in ([] if options.per_class_support else reversed(ADVISED_SUPPORTS))
    }
    lengths = {f"--max-length {length}": itemsets.lengths <= length for length in range(LONGEST_RULE, 1, -1)}
    for advice in (choices, lengths):
        sure += [option for option, is_kept in advice.items() if 0 < sample.splits[is_kept].sum() <= room][:1]
    return LimitError(f"{cause} {way_out(sure, ['raise --min-confidence'])}")


class _Sample:
    """Some of the itemsets, each drawn with the chance `share`."""

    def __init__(self, context: Context, rule_input: RuleInput, criteria: Criteria) -> None:
        self._context, self._rule_input, self._criteria = context, rule_input, criteria
        self.baskets = rule_input.dictionary.baskets
        self.share = min(1, _SAMPLE_ITEMSETS / rule_input.itemset_count)
        drawn: dict[Key, ResultRows] = {}

        def draw(rows: ResultRows, key: Key) -> None:
            random = np.random.default_rng([SEED, *key])
            drawn[key] = rows.take(random.choice(rows.size, random.binomial(rows.size, self.share), replace=False))

        for_each_piece(context, rule_input.itemsets, draw)
        self.itemsets = ResultRows.joined([drawn[key] for key in sorted(drawn)] or [ResultRows.none(statistics=1)])
        self._stems = Stems.first(self.itemsets, rule_input.sides)
        self._free = np.bitwise_count(self._stems.extensions)
        self.splits: F64 = sum(map(self._ways, criteria.consequent_sizes), np.zeros(self.itemsets.size))
        """How many rules each itemset would give if all passed."""

    def is_surely_over(self, rules: F64, most: int) -> bool:
        """From an unbiased estimate of each drawn itemset's rules."""
        return np.minimum(rules / self.share, most / _LEAST_WITNESSES).sum() >= _CERTAIN_EXCESS * most

    def estimate_rules(self) -> tuple[F64, F64]:
        """For each itemset, its confident rules and those that pass everything, from one random split of each size."""
        rows, ways, keys = [], [], []
        words = random_words(len(self._rule_input.dictionary), SEED)
        for size, masks in zip(self._criteria.consequent_sizes, self._random_consequents(), strict=False):
            rows.append(np.flatnonzero(self._ways(size)))
            ways.append(self._ways(size)[rows[-1]])
            keys.append(keys_of(sides_of(self.itemsets.sets, rows[-1], masks[rows[-1]]), words))
        row, weight = np.concatenate(rows), np.concatenate(ways)
        statistics = np.column_stack([self.itemsets.counts[row], self._look_up(np.concatenate(keys), words)])
        confident = weight * self._criteria.is_confident(Counts._make([*statistics.T, self.baskets]))
        passes = self._criteria.passes_filters(statistics)
        kept = confident if passes is None else confident * passes
        return np.bincount(row, confident).astype(float), np.bincount(row, kept).astype(float)

    def _ways(self, size: int) -> F64:
        return _CHOOSE[self._free, size - self._criteria.forced] * (size < self.itemsets.lengths)

    def _random_consequents(self) -> list[I64]:
        """For each size, a mask for each itemset: the forced items, and the first few of the free ones, shuffled."""
        bits = self._stems.extensions[:, None] & 1 << np.arange(int(self.itemsets.lengths.max()))
        order = (np.random.default_rng(SEED).random(bits.shape) + (bits == 0)).argsort(axis=1)
        grown = self._stems.masks[:, None] + np.take_along_axis(bits, order, axis=1).cumsum(axis=1)
        return [*([self._stems.masks] if self._criteria.forced else []), *grown.T]

    def _look_up(self, keys: I64, words: I64) -> I64:
        """The counts of the antecedents and consequents, in one pass over the subsets."""
        wanted, places = np.unique(keys, return_inverse=True)
        # A subset that is missing, which only the real run can tell, makes no rule.
        counts, lock = np.full(len(wanted), self.baskets), threading.Lock()
        may_be_wanted = np.zeros(1 << _FILTER_BITS, np.bool_)
        may_be_wanted[wanted >> 64 - _FILTER_BITS] = True

        def find(rows: ResultRows, key: Key) -> None:
            found = keys_of(rows.sets, words)
            likely = np.flatnonzero(may_be_wanted[found >> 64 - _FILTER_BITS])
            at = wanted.searchsorted(found[likely]).clip(max=len(wanted) - 1)
            is_wanted = wanted[at] == found[likely]
            with lock:
                counts[at[is_wanted]] = rows.counts[likely[is_wanted]]

        for_each_piece(self._context, self._rule_input.subsets, find)
        return counts[places].reshape(-1, 2)
