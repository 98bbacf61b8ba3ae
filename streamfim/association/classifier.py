"""CBA (Liu, Hsu and Ma, 1998): an ordered list of class rules, and a default class.

Taking the rules best first, CBA keeps one if it is right about a row that no kept rule covers yet. That is
a fixed point, found in a few sweeps: keep the rules that are some row's first match among the rules kept
so far and the rules that are right about it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamfim.association.generation import RuleListing
from streamfim.association.matching import ALWAYS, IF_PRESENT, Matcher, Matches, Places, shards
from streamfim.dataset.cleaning import CLASS_MARK
from streamfim.jit.types import I64, Bools
from streamfim.mining.sweep import Stored
from streamfim.results.ordering import Order, sort_rows
from streamfim.results.rows import Rows, piece_labels
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Spool


@dataclass
class Classifier:
    rules: Spool
    size: int
    default_class: str
    errors: int
    """On the training rows."""


def precedence(rules: RuleListing) -> Order:
    """Confidence, then count, then the shorter rule, then names."""
    return Order(lambda rows: [rules.measures(rows.figures).confidence, rows.figures[:, 0], -rows.lengths])


def build(site: Site, rules: RuleListing, stored: Stored, class_counts: dict[str, int]) -> Classifier:
    catalog, names = rules.catalog, list(class_counts)
    with site.recording("choose rules", candidates=rules.size) as record:
        places, chosen = Places(site, stored, catalog, top=1), site.spool()
        # A class that is too rare to have a label is in no rule, but may still be the default.
        labelled = np.array([names.index(key) for key in catalog.keys[: catalog.classes].to_pylist()], np.int64)
        left = np.array(list(class_counts.values()))
        best = Classifier(chosen, 0, names[left.argmax()], int(left.sum() - left.max()))
        size = errors = 0
        for shard, has_more in shards(site, sort_rows(rules, precedence(rules))):
            kept = _settle(site, places, shard)
            if not kept.size:
                continue
            matcher = Matcher(site, kept, places.items, ALWAYS)
            for first, covered in _coverage(places, matcher, catalog.classes, has_more):
                lefts = np.tile(left, (len(covered), 1))
                lefts[:, labelled] -= covered.cumsum(axis=0)
                right = covered[np.arange(len(covered)), matcher.items[first : first + len(covered)]]
                wrongs = errors + (covered.sum(axis=1) - right).cumsum()
                totals = wrongs + lefts.sum(axis=1) - lefts.max(axis=1)
                if totals[cut := int(totals.argmin())] < best.errors:
                    default = lefts[cut].argmax() if lefts[cut].any() else np.argmax(list(class_counts.values()))
                    best = Classifier(chosen, size + cut + 1, names[default], int(totals[cut]))
                size, errors, left = size + len(covered), int(wrongs[-1]), lefts[-1]
            kept.store(chosen)
        record.survivors = best.size
    return Classifier(_first(site, chosen, best.size), best.size, best.default_class.lstrip(CLASS_MARK), best.errors)


def _settle(site: Site, places: Places, rules: Rows) -> Rows:
    matcher = Matcher(site, rules, places.items, IF_PRESENT)
    candidates = rules.select(_right_first(places, matcher))
    del matcher
    if not candidates.size:
        return candidates
    matcher, is_kept = Matcher(site, candidates, places.items, ALWAYS), np.ones(candidates.size, np.bool_)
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
    cells = places.site.spool()

    def note(found: Matches) -> None:
        offers, labels = _first_items(found)
        cells.append(*np.unique((offers * classes + labels)[labels < classes], return_counts=True))

    places.sweep(matcher, note, keep)
    step = max(1, piece_labels(places.site) // classes)
    for first in range(0, matcher.rules.size, step):
        covered = np.zeros(min(step, matcher.rules.size - first) * classes, np.int64)
        for numbers, rows in cells:
            within = slice(*numbers.searchsorted([first * classes, (first + step) * classes]))
            covered[numbers[within] - first * classes] += rows[within]
        yield first, covered.reshape(-1, classes)


def _first_items(found: Matches) -> tuple[I64, np.ndarray]:
    """Matching sorts each basket, which puts its class first."""
    return found.offers, found.baskets.items[found.baskets.offsets[found.rows]]


def _first(site: Site, rules: Spool, count: int) -> Spool:
    first = site.spool()
    for rows in map(Rows.of_block, rules):
        rows.slice(0, max(0, min(count, rows.size))).store(first)
        count -= rows.size
    return first
