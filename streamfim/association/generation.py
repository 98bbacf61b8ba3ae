"""From itemsets to the rules that pass the job's thresholds."""

import dataclasses
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfim.association import consequents, explosion, measures, redundancy
from streamfim.association.consequents import Splits, Stems
from streamfim.association.criteria import Criteria
from streamfim.association.measures import Counts, Measures
from streamfim.association.rule_input import Material
from streamfim.association.subsets import SubsetCounts
from streamfim.config.job import MEASURES, Job
from streamfim.dataset.item_dictionary import Catalog
from streamfim.errors import LimitError
from streamfim.jit.types import F64, I64, Bools, I64Matrix
from streamfim.results.metadata import Metadata
from streamfim.results.result_set import Listing, Numbers
from streamfim.results.rows import BYTES_PER_LABEL, Rows, piece_labels, stored_parts
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Key, Spool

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
        is_tested = job.correction == "bonferroni" and "adjusted_p_value" in extra_measures(job)
        criteria = Criteria(site, job, material, is_tested)
        explosion.check(site, job, material, criteria)
        counts = SubsetCounts(site, material.subsets, material.subset_count, len(material.catalog))
        grower = _Grower(site, job, material, counts, criteria)
        try:
            rules = grower.grow()
        except _TooMany:
            raise explosion.refusal(site, job, material, criteria) from None
        if job.non_redundant:
            rules = redundancy.compared(site, rules, counts, baskets, drop=True, nearest=True)
        if needs_comparing(job):
            rules = redundancy.compared(site, rules, counts, baskets, drop=job.non_redundant, nearest=False)
        size = sum(len(figures) for *_, figures in rules) if job.non_redundant else grower.size
        record.candidates, record.survivors = grower.candidates, size
    return Generated(rules, size, criteria.tests)


def check_size(size: int, most: int) -> None:
    if size > most:
        raise LimitError(f"There are {size:,} rules, more than {most:,}. Use --max-results {size}.")


class _TooMany(Exception):
    """More rules have passed than may be kept."""


class _Grower:
    """Grows consequents an item at a time, as in Agrawal and Srikant's ap-genrules, and stores the rules that pass."""

    def __init__(self, site: Site, job: Job, material: Material, counts: SubsetCounts, criteria: Criteria) -> None:
        self._site, self._job, self._material, self._counts, self._criteria = site, job, material, counts, criteria
        self._baskets = material.catalog.baskets
        self._rules = site.spool()
        self._best_lifts: F64 = np.empty(0)
        self._lock = threading.Lock()
        self.size = self.candidates = 0

    def grow(self) -> Spool:
        def first(part: Iterator[Rows]) -> Iterator[Stems]:
            return (Stems.first(rows, self._material.sides) for rows in part)

        stems: Any = lambda: map(first, self._material.itemsets())  # noqa: E731
        for size in self._criteria.consequent_sizes:
            survivors = self._site.spool()
            extend = size > self._criteria.forced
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
        confident = np.flatnonzero(self._criteria.is_confident(counts))
        parents, masks = splits.stems[confident], splits.masks[confident]
        if size + 1 in self._criteria.consequent_sizes and len(
            (following := consequents.next_stems(stems, parents, masks, extend)).rows
        ):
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
        if self.size > self._criteria.most_kept:
            raise _TooMany

    def _is_wanted(self, figures: I64Matrix) -> Bools | None:
        job, wanted = self._job, self._criteria.passes_filters(figures)
        if job.top and job.top <= _LARGEST_RUNNING_TOP and not job.non_redundant:
            lifts = Measures(figures, self._baskets).lift
            lifts = lifts if wanted is None else np.where(wanted, lifts, -1)
            with self._lock:
                self._best_lifts = np.sort(np.append(self._best_lifts, lifts))[-job.top :]
                return lifts >= max(0, self._best_lifts[0] if len(self._best_lifts) == job.top else 0)
        return wanted


def _stored_stems(spool: Spool) -> Iterator[Iterator[Stems]]:
    return (map(Stems.of_block, map(spool.read, [entry])) for entry in spool.directory)
