"""From itemsets to the rules that pass the job's thresholds."""

import dataclasses
import functools
import math
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfim.association import consequents, measures, redundancy
from streamfim.association.consequents import CONSEQUENT, Splits, Stems
from streamfim.association.measures import RATIOS, Counts, Measures
from streamfim.association.subsets import SubsetCounts
from streamfim.config.job import MEASURES, Job
from streamfim.errors import LimitError
from streamfim.items.catalog import Catalog
from streamfim.jit.types import F64, I64, U8, Bools, I64Matrix
from streamfim.results.listing import Listing, Numbers
from streamfim.results.metadata import Metadata
from streamfim.results.rows import BYTES_PER_LABEL, Parts, Rows, for_each_piece, piece_labels, stored_parts
from streamfim.runtime.site import Site
from streamfim.scratch.spool import Key, Spool

MOST_INTERMEDIATE = 100_000_000
"""Rows that are only a step towards the result may number this many, whatever `--max-results` is."""
_LARGEST_RUNNING_TOP = 100_000


@dataclass
class RuleListing(Listing):
    extra: tuple[str, ...] = ()
    has_improvement: bool = False

    set_columns = ("antecedent", "consequent")
    strength = "lift"

    @property
    def figure_columns(self) -> int:  # type: ignore[override]
        return 3 + self.has_improvement

    def measures(self, figures: I64Matrix) -> Measures:
        return Measures(figures, self.catalog.baskets, self.metadata.tests)

    def numbers(self, figures: I64Matrix) -> Numbers:
        measured = self.measures(figures)
        return {name: getattr(measured, name) for name in (*measures.USUAL, *self.extra)}


@dataclass
class Material:
    """What rules are made from."""

    catalog: Catalog
    itemsets: Parts
    """Those that may be split."""
    subsets: Parts
    """Every subset of those, and perhaps more, some of them twice."""
    subset_count: int
    sides: U8
    """For each label, the side that it must be on."""


@dataclass
class Generated:
    rules: Spool
    size: int
    tests: float


def extra_measures(job: Job) -> tuple[str, ...]:
    wanted = {*job.measure, *(["p_value", "adjusted_p_value"] if job.max_p_value is not None else []), job.sort}
    return tuple(name for name in MEASURES if name in wanted or "all" in wanted)


def needs_comparing(job: Job) -> bool:
    return job.non_redundant or "improvement" in extra_measures(job)


def rule_listing(site: Site, job: Job, catalog: Catalog, generated: Generated, metadata: Metadata) -> RuleListing:
    extra, parts = extra_measures(job), stored_parts(site, generated.rules)
    metadata = dataclasses.replace(metadata, tests=generated.tests)
    return RuleListing(site, catalog, parts, generated.size, metadata, extra, needs_comparing(job))


def generate(site: Site, job: Job, material: Material) -> Generated:
    baskets = material.catalog.baskets
    with site.recording("rules") as record, site.buffers(BYTES_PER_LABEL * piece_labels(site)):
        counts = SubsetCounts(site, material.subsets, material.subset_count, len(material.catalog))
        grower = _Grower(site, job, material, counts)
        rules = grower.grow()
        if job.non_redundant:
            rules = redundancy.compared(site, rules, counts, baskets, drop=True, nearest=True)
        if needs_comparing(job):
            rules = redundancy.compared(site, rules, counts, baskets, drop=job.non_redundant, nearest=False)
        size = sum(len(figures) for *_, figures in rules) if job.non_redundant else grower.size
        record.candidates, record.survivors = grower.candidates, size
    return Generated(rules, size, grower.tests)


def check_size(size: int, most: int) -> None:
    if size > most:
        raise LimitError(
            f"There are more than {most:,} rules. Raise the support or --min-confidence, "
            "set --max-length or --max-consequent 1, or raise --max-results."
        )


class _Grower:
    def __init__(self, site: Site, job: Job, material: Material, counts: SubsetCounts) -> None:
        self._site, self._job, self._material, self._counts = site, job, material, counts
        self._baskets = material.catalog.baskets
        self._forced = 1 if job.class_column else int((material.sides == CONSEQUENT).sum())
        self._largest = 1 if job.class_column else job.max_consequent or 64
        self._most = max(job.max_results, MOST_INTERMEDIATE if job.top or job.non_redundant else 0)
        self._rules = site.spool()
        self._best_lifts: F64 = np.empty(0)
        self._lock = threading.Lock()
        self.size = self.candidates = 0
        is_tested = job.correction == "bonferroni" and "adjusted_p_value" in extra_measures(job)
        self.tests = self._count_splits() if is_tested else 1.0

    def grow(self) -> Spool:
        def first(part: Iterator[Rows]) -> Iterator[Stems]:
            return (Stems.first(rows, self._material.sides) for rows in part)

        stems: Any = lambda: map(first, self._material.itemsets())  # noqa: E731
        for size in range(max(1, self._forced), self._largest + 1):
            survivors = self._site.spool()
            extend = size > self._forced
            requests = functools.partial(self._requests, stems, extend)
            self._counts.look_up(requests, functools.partial(self._judge, survivors, size, extend))
            if not len(survivors):
                break
            stems = functools.partial(_stored_stems, survivors)
        return self._rules

    def _requests(self, stems: Any, extend: bool) -> Iterator[Iterator[tuple[tuple[Stems, Splits], I64]]]:
        def split(part: Iterator[Stems]) -> Iterator[tuple[tuple[Stems, Splits], I64]]:
            for block in part:
                for piece in block.in_pieces(4 * piece_labels(self._site), extend):
                    splits = consequents.splits_of(piece, self._counts.words, extend)
                    yield (piece, splits), splits.keys

        return map(split, stems())

    def _judge(
        self, survivors: Spool, size: int, extend: bool, context: tuple[Stems, Splits], found: I64, key: Key
    ) -> None:
        (stems, splits), found = context, found.reshape(-1, 2)
        count = stems.itemsets.figures[:, 0][stems.rows[splits.stems]]
        counts = Counts(count, found[:, 0], found[:, 1], self._baskets)
        confident = np.flatnonzero(RATIOS["confidence"].reaches(self._job.min_confidence, counts))
        parents, masks = splits.stems[confident], splits.masks[confident]
        if size < self._largest and len((following := consequents.next_stems(stems, parents, masks, extend)).rows):
            survivors.put(key, *following.as_block())
        figures = np.column_stack([count[confident], found[confident]])
        if (wanted := self._is_wanted(figures)) is not None:
            parents, masks, figures = parents[wanted], masks[wanted], figures[wanted]
        sides = consequents.sides_of(stems.itemsets.sets, stems.rows[parents], masks)
        Rows(sides, figures).store(self._rules, (size << 40 | key[0], key[1]))
        with self._lock:
            self.size += len(figures)
            self.candidates += len(count)
        self._site.profile.advance(len(figures))
        check_size(self.size, self._most)

    def _is_wanted(self, figures: I64Matrix) -> Bools | None:
        job, measured = self._job, Measures(figures, self._baskets, self.tests)
        thresholds = {"lift": job.min_lift, "interest": job.min_interest}
        tests = [
            RATIOS[name].reaches(least, measured.counts) for name, least in thresholds.items() if least is not None
        ]
        if job.max_p_value is not None:
            tests.append(measured.adjusted_p_value <= float(job.max_p_value))
        if job.top and job.top <= _LARGEST_RUNNING_TOP and not job.non_redundant:
            lifts = np.where(np.all(tests, axis=0), measured.lift, -1)
            with self._lock:
                self._best_lifts = np.sort(np.append(self._best_lifts, lifts))[-job.top :]
                tests.append(lifts >= (self._best_lifts[0] if len(self._best_lifts) == job.top else 0))
        return np.all(tests, axis=0) if tests else None

    def _count_splits(self) -> float:
        """Every rule that the itemsets allow counts as tested, whether or not it is confident."""
        shapes: Counter[tuple[int, int]] = Counter()

        def tally(rows: Rows, key: Key) -> None:
            free = np.bitwise_count(Stems.first(rows, self._material.sides).extensions)
            values, times = np.unique(rows.lengths * 64 + free, return_counts=True)
            with self._lock:
                shapes.update({divmod(value, 64): n for value, n in zip(values.tolist(), times.tolist(), strict=True)})

        for_each_piece(self._site, self._material.itemsets, tally)
        return float(
            sum(
                times * math.comb(free, size - self._forced)
                for (length, free), times in shapes.items()
                for size in range(max(1, self._forced), min(self._largest, length - 1) + 1)
            )
        )


def _stored_stems(spool: Spool) -> Iterator[Iterator[Stems]]:
    return (map(Stems.of_block, map(spool.read, [entry])) for entry in spool.directory)
