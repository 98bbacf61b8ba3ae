"""The measures of a rule X → Y, from four counts. docs/rules.md gives their formulas, ranges and sources."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import F64, I64, Bools, I64Matrix, signed

USUAL = (
    "count",
    "antecedent_count",
    "consequent_count",
    "support",
    "confidence",
    "lift",
    "interest",
    "leverage",
    "conviction",
)
_EXACT_IN_A_DOUBLE = 1 << 26


class Measures:
    def __init__(self, figures: I64Matrix, baskets: int, tests: float = 1) -> None:
        """`tests` is the number by which p-values are multiplied."""
        self._figures, self._baskets, self._tests = figures, baskets, tests
        self.count, self.antecedent_count, self.consequent_count = figures[:, :3].T
        # Products of counts stay exact, so that rules with equal measures get equal numbers.
        exact = np.float64 if baskets <= _EXACT_IN_A_DOUBLE else np.longdouble
        self._both, self._left, self._right = figures[:, :3].T.astype(exact, order="C")

    @property
    def support(self) -> F64:
        return self.count / self._baskets

    @property
    def antecedent_support(self) -> F64:
        return self.antecedent_count / self._baskets

    @property
    def consequent_support(self) -> F64:
        return self.consequent_count / self._baskets

    @property
    def confidence(self) -> F64:
        return _ratio(self._both, self._left)

    @property
    def lift(self) -> F64:
        return _ratio(self._both * self._baskets, self._left * self._right)

    @property
    def interest(self) -> F64:
        return _ratio(self._excess, self._left * self._baskets)

    @property
    def leverage(self) -> F64:
        return _ratio(self._excess, float(self._baskets) ** 2)

    @property
    def conviction(self) -> F64:
        misses = (self._left - self._both) * self._baskets
        return _ratio(self._left * (self._baskets - self._right), misses, undefined=np.inf)

    @property
    def representativity(self) -> F64:
        """mlxtend's share of baskets without unknown values: all of them, as an absent item is just absent."""
        return np.ones(len(self.count))

    @property
    def zhangs_metric(self) -> F64:
        larger = np.maximum(self._both * (self._baskets - self._left), self._left * (self._right - self._both))
        return _ratio(self._excess, larger, undefined=0)

    @property
    def jaccard(self) -> F64:
        return _ratio(self._both, self._left + self._right - self._both)

    @property
    def certainty(self) -> F64:
        return _ratio(self._excess, self._left * (self._baskets - self._right), undefined=0)

    @property
    def kulczynski(self) -> F64:
        return _ratio(self._both * (self._left + self._right), 2 * self._left * self._right)

    @property
    def improvement(self) -> F64:
        """It needs other rules' counts, so it is worked out beforehand, and its bits are the fourth figure."""
        return self._figures[:, 3].copy().view(np.float64)

    @cached_property
    def p_value(self) -> F64:
        values = np.empty(len(self.count))
        _fisher(np.ascontiguousarray(self._figures), self._baskets, values)
        return values

    @property
    def adjusted_p_value(self) -> F64:
        return np.minimum(1, self.p_value * self._tests)

    @cached_property
    def _excess(self) -> Any:
        return self._both * self._baskets - self._left * self._right


def _ratio(numerator: Any, denominator: Any, undefined: float | None = None) -> F64:
    if undefined is None:
        return (numerator / denominator).astype(np.float64, copy=False)
    return np.divide(numerator, denominator, out=np.full(len(numerator), undefined, float), where=denominator != 0)


def at_least(threshold: Fraction, ratio: Callable[..., tuple[Any, Any]], baskets: int, *counts: I64) -> Bools:
    """Whether `ratio(*counts)`, a numerator and a denominator of products of two counts, reaches the threshold."""

    def reaches(*values: Any) -> Bools:
        numerator, denominator = ratio(*values)
        return numerator * threshold.denominator >= denominator * threshold.numerator

    if baskets**2 * max(threshold.denominator, abs(threshold.numerator)) < 1 << 62:
        return reaches(*counts)
    numerator, denominator = ratio(*(values.astype(float) for values in counts))
    margin = numerator / denominator - float(threshold)
    reached, is_close = margin >= 0, np.abs(margin) <= 1e-9 * max(1.0, abs(float(threshold)))
    reached[is_close] = reaches(*(values[is_close].astype(object) for values in counts))
    return reached


@helper
def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(total - chosen + 1.0)


@helper
def _tail(both: int, left: int, right: int, baskets: int) -> float:
    """The chance of `both` or more baskets with both sides, where that is above the mean."""
    if both > min(left, right):
        return 0.0
    first = _log_choose(right, both) + _log_choose(baskets - right, left - both) - _log_choose(baskets, left)
    total, term = 0.0, 1.0
    while term > 1e-17 * total:
        total += term
        term *= float(left - both) * (right - both) / ((both + 1.0) * (baskets - left - right + both + 1.0))
        both += 1
    return math.exp(first) * total


@kernel
def _fisher(figures: I64Matrix, baskets: int, values: F64) -> None:
    """Fisher's exact test, one-sided: that the two sides occur together more often than by chance."""
    for rule in range(len(values)):
        both, left, right = signed(figures[rule, 0]), signed(figures[rule, 1]), signed(figures[rule, 2])
        if float(both) * baskets > float(left) * right:
            values[rule] = min(1.0, _tail(both, left, right, baskets))
        else:
            values[rule] = 1.0 - _tail(left - both + 1, left, baskets - right, baskets)
