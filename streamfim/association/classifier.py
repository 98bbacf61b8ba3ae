"""CBA (Liu, Hsu and Ma, 1998): an ordered list of class rules, and a default class.

Taking the rules best first, CBA keeps one if it is right about a row that no kept rule covers yet. That is
a fixed point, found in a few sweeps: keep the rules that are some row's first match among the rules kept
so far and the rules that are right about it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamfim.association.matching import ALWAYS, IF_PRESENT, Matcher, Matches, Places, rule_batches
from streamfim.dataset.dataset import Dataset
from streamfim.jit.types import I64, Bools
from streamfim.results.ordering import Order, sort_rows
from streamfim.results.result_set import RuleSet
from streamfim.results.rows import ResultRows, piece_items
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool


@dataclass
class Classifier:
    """The rules in the order in which they are tried, and the class of a row that none matches."""

    rules: Spool
    size: int
    default_class: str
    errors: int
    """On the training rows."""


class _Cut(NamedTuple):
    """A place at which the list of rules could end."""

    errors: int
    size: int
    default_class: int


def precedence(rules: RuleSet) -> Order:
    """Confidence, then count, then the shorter rule, then names."""
    return Order(lambda rows: [rules.measures(rows.statistics)["confidence"], rows.counts, -rows.lengths])


def build(context: Context, rules: RuleSet, dataset: Dataset) -> Classifier:
    """The dataset's dictionary has every class, since one that is too rare for a rule may still be the default."""
    dictionary = dataset.dictionary
    with context.recording("choose rules", candidates=rules.size) as record:
        places, chosen = Places(context, dataset, top=1), context.spool()
        uncovered = dictionary.counts[: dictionary.classes]
        commonest = int(uncovered.argmax())
        best = _Cut(int(uncovered.sum() - uncovered.max()), 0, commonest)
        size = errors = 0
        for batch, has_more in rule_batches(context, sort_rows(rules, precedence(rules))):
            kept = _settle(context, places, batch)
            if not kept.size:
                continue
            matcher = Matcher(context, kept, places.items, ALWAYS)
            for first, covered in _coverage(places, matcher, dictionary.classes, has_more):
                # Row i of each of these holds for the list that ends with the i-th of these rules.
                left = uncovered - covered.cumsum(axis=0)
                right = covered[np.arange(len(covered)), matcher.items[first : first + len(covered)]]
                wrong = errors + (covered.sum(axis=1) - right).cumsum()
                totals = wrong + left.sum(axis=1) - left.max(axis=1)
                if totals[cut := int(totals.argmin())] < best.errors:
                    best = _Cut(
                        int(totals[cut]), size + cut + 1, int(left[cut].argmax()) if left[cut].any() else commonest
                    )
                size, errors, uncovered = size + len(covered), int(wrong[-1]), left[-1]
            kept.store(chosen)
        record.survivors = best.size
    default_class = dictionary.names[best.default_class].as_py()
    return Classifier(_first(context, chosen, best.size), best.size, default_class, best.errors)


def _settle(context: Context, places: Places, rules: ResultRows) -> ResultRows:
    matcher = Matcher(context, rules, places.items, IF_PRESENT)
    candidates = rules.select(_right_first(places, matcher))
    del matcher
    if not candidates.size:
        return candidates
    matcher, is_kept = Matcher(context, candidates, places.items, ALWAYS), np.ones(candidates.size, np.bool_)
    while not np.array_equal(is_kept, is_kept := _right_first(places, matcher)):
        matcher.conditions[:] = np.where(is_kept, ALWAYS, IF_PRESENT)
    return candidates.select(is_kept)


def _right_first(places: Places, matcher: Matcher) -> Bools:
    """Which rules are some row's first match, and right about it."""
    is_right = np.zeros(matcher.rules.size, np.bool_)

    def note(found: Matches) -> None:
        offers, classes = _first_items(found)
        is_right[offers[classes == matcher.items[offers]]] = True

    places.sweep(matcher, note, keep=False)
    return is_right


def _coverage(places: Places, matcher: Matcher, classes: int, keep: bool) -> Iterator[tuple[int, I64]]:
    """For each rule, the rows of each class that it is the first to match: in blocks, each with its first rule."""
    cells = places.context.spool()

    def note(found: Matches) -> None:
        offers, ids = _first_items(found)
        cells.append(*np.unique(offers * classes + ids, return_counts=True))

    places.sweep(matcher, note, keep)
    step = max(1, piece_items(places.context) // classes)
    for first in range(0, matcher.rules.size, step):
        covered = np.zeros(min(step, matcher.rules.size - first) * classes, np.int64)
        for numbers, rows in cells:
            within = slice(*numbers.searchsorted([first * classes, (first + step) * classes]))
            covered[numbers[within] - first * classes] += rows[within]
        yield first, covered.reshape(-1, classes)


def _first_items(found: Matches) -> tuple[I64, np.ndarray]:
    """Matching sorts each basket, which puts its class first."""
    return found.offers, found.baskets.items[found.baskets.offsets[found.rows]]


def _first(context: Context, rules: Spool, count: int) -> Spool:
    first = context.spool()
    for rows in map(ResultRows.of_block, rules):
        rows.slice(0, max(0, min(count, rows.size))).store(first)
        count -= rows.size
    return first
