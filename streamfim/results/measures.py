"""The measures of a rule X → Y, from four counts. docs/rules.md gives their formulas, ranges and sources."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import F64, I64, Bools, I64Matrix, signed
from streamfim.results.rows import ANTECEDENT_COUNT, CONSEQUENT_COUNT, COUNT, IMPROVEMENT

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
_STORED = {"count": COUNT, "antecedent_count": ANTECEDENT_COUNT, "consequent_count": CONSEQUENT_COUNT}
_EXACT_IN_A_DOUBLE = 1 << 26
"""Up to this many baskets, a double holds any product of two counts exactly."""
_RULES_AT_ONCE = 4096


class Counts(NamedTuple):
    """For some rules, how many baskets hold both sides, the antecedent and the consequent; and how many there are."""

    both: Any
    antecedent: Any
    consequent: Any
    baskets: int

    @property
    def excess(self) -> Any:
        """The count beyond that of independent sides, times the number of baskets."""
        return self.both * self.baskets - self.antecedent * self.consequent

    def unbounded(self, rows: slice | I64) -> "Counts":
        """These rows as Python's integers, whose products neither round nor wrap."""
        sides = self.both, self.antecedent, self.consequent
        return Counts._make([*(counts[rows].astype(object) for counts in sides), self.baskets])


@dataclass(frozen=True)
class Ratio:
    """A measure that divides two whole numbers. It is rounded once, so equal ratios give equal doubles."""

    terms: Callable[[Counts], tuple[Any, Any]]
    """Gives the numerator and the denominator."""
    undefined: float | None = None
    """The value where the denominator is zero, if it can be."""

    def of(self, counts: Counts) -> F64:
        if counts.baskets <= _EXACT_IN_A_DOUBLE:
            return self._divided(counts)
        values = np.empty(len(counts.both))
        for start in range(0, len(values), _RULES_AT_ONCE):
            rows = slice(start, start + _RULES_AT_ONCE)
            values[rows] = self._divided(counts.unbounded(rows))
        return values

    def reaches(self, threshold: Fraction, counts: Counts) -> Bools:
        """Whether the measure is at least the threshold, either exactly or as it is printed."""
        values, nearest = self.of(counts), float(threshold)
        passes = values >= nearest
        if Fraction(repr(nearest)) < threshold:
            close = np.flatnonzero(values == nearest)
            numerator, denominator = self.terms(counts.unbounded(close))
            passes[close] = numerator * threshold.denominator >= denominator * threshold.numerator
        return passes

    def _divided(self, counts: Counts) -> F64:
        numerator, denominator = self.terms(counts)
        if self.undefined is None:
            return numerator / denominator
        is_zero = denominator == 0
        return np.where(is_zero, self.undefined, numerator / np.where(is_zero, 1, denominator))


def _zhang(n: Counts) -> tuple[Any, Any]:
    return n.excess, np.maximum(n.both * (n.baskets - n.antecedent), n.antecedent * (n.consequent - n.both))


RATIOS = {
    "support": Ratio(lambda n: (n.both, n.baskets)),
    "antecedent_support": Ratio(lambda n: (n.antecedent, n.baskets)),
    "consequent_support": Ratio(lambda n: (n.consequent, n.baskets)),
    "confidence": Ratio(lambda n: (n.both, n.antecedent)),
    "lift": Ratio(lambda n: (n.both * n.baskets, n.antecedent * n.consequent)),
    "interest": Ratio(lambda n: (n.excess, n.antecedent * n.baskets)),
    "leverage": Ratio(lambda n: (n.excess, n.baskets**2)),
    "conviction": Ratio(
        lambda n: (n.antecedent * (n.baskets - n.consequent), (n.antecedent - n.both) * n.baskets), undefined=math.inf
    ),
    # mlxtend's share of baskets without unknown values: all of them, as an absent item is just absent.
    "representativity": Ratio(lambda n: (n.both, n.both)),
    "zhangs_metric": Ratio(_zhang, undefined=0),
    "jaccard": Ratio(lambda n: (n.both, n.antecedent + n.consequent - n.both)),
    "certainty": Ratio(lambda n: (n.excess, n.antecedent * (n.baskets - n.consequent)), undefined=0),
    "kulczynski": Ratio(lambda n: (n.both * (n.antecedent + n.consequent), 2 * n.antecedent * n.consequent)),
}


class Measures:
    """The numeric columns of some rules, by name. Each is worked out when it is asked for."""

    def __init__(self, statistics: I64Matrix, baskets: int, tests: float = 1) -> None:
        """`tests` is the number by which p-values are multiplied."""
        self._statistics, self._tests = statistics, tests
        self.counts = Counts._make([*(statistics[:, column] for column in _STORED.values()), baskets])

    def __getitem__(self, name: str) -> NDArray[Any]:
        match name:
            case "improvement":
                # It needs other rules' counts, so it is worked out beforehand and stored.
                return self._statistics[:, IMPROVEMENT].copy().view(np.float64)
            case "p_value":
                return self._p_values
            case "adjusted_p_value":
                return np.minimum(1, self._p_values * self._tests)
        return self._statistics[:, _STORED[name]] if name in _STORED else RATIOS[name].of(self.counts)

    @cached_property
    def _p_values(self) -> F64:
        values = np.empty(len(self._statistics))
        _fisher(np.ascontiguousarray(self._statistics), self.counts.baskets, values)
        return values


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
def _fisher(statistics: I64Matrix, baskets: int, values: F64) -> None:
    """Fisher's exact test, one-sided: that the two sides occur together more often than by chance."""
    for rule in range(len(values)):
        both = signed(statistics[rule, COUNT])
        left, right = signed(statistics[rule, ANTECEDENT_COUNT]), signed(statistics[rule, CONSEQUENT_COUNT])
        if float(both) * baskets > float(left) * right:
            values[rule] = min(1.0, _tail(both, left, right, baskets))
        else:
            values[rule] = 1.0 - _tail(left - both + 1, left, baskets - right, baskets)
