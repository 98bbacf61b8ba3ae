"""From itemsets to the rules that pass the job's thresholds."""

import dataclasses
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfim.association import consequents, explosion, redundancy
from streamfim.association.consequents import Splits, Stems
from streamfim.association.criteria import Criteria
from streamfim.association.rule_input import RuleInput
from streamfim.association.subsets import SubsetCounts
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.errors import LimitError
from streamfim.jit.types import F64, I64, Bools, I64Matrix
from streamfim.options.options import MEASURES, Options
from streamfim.results.measures import Counts, Measures
from streamfim.results.metadata import Metadata
from streamfim.results.result_set import RuleSet
from streamfim.results.rows import BYTES_PER_ITEM_ID, ResultRows, piece_items, stored_parts
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Key, Spool

_LARGEST_RUNNING_TOP = 100_000


@dataclass
class Generated:
    """Rules as numbers, and how many were tested."""

    rules: Spool
    size: int
    tests: float


def extra_measures(options: Options) -> tuple[str, ...]:
    wanted = {
        *options.measure,
        *(["p_value", "adjusted_p_value"] if options.max_p_value is not None else []),
        options.sort,
    }
    return tuple(name for name in MEASURES if name in wanted or "all" in wanted)


def needs_comparing(options: Options) -> bool:
    return options.non_redundant or "improvement" in extra_measures(options)


def rule_set(
    context: Context, options: Options, dictionary: ItemDictionary, generated: Generated, metadata: Metadata
) -> RuleSet:
    extra, parts = extra_measures(options), stored_parts(context, generated.rules)
    metadata = dataclasses.replace(metadata, tests=generated.tests)
    return RuleSet(context, dictionary, parts, generated.size, metadata, extra, needs_comparing(options))


def generate(context: Context, options: Options, rule_input: RuleInput) -> Generated:
    baskets = rule_input.dictionary.baskets
    with context.recording("rules") as record, context.buffers(BYTES_PER_ITEM_ID * piece_items(context)):
        is_tested = options.correction == "bonferroni" and "adjusted_p_value" in extra_measures(options)
        criteria = Criteria(context, options, rule_input, is_tested)
        explosion.check(context, options, rule_input, criteria)
        counts = SubsetCounts(context, rule_input.subsets, rule_input.subset_count, len(rule_input.dictionary))
        grower = _Grower(context, options, rule_input, counts, criteria)
        try:
            rules = grower.grow()
        except _TooMany:
            raise explosion.refusal(context, options, rule_input, criteria) from None
        if options.non_redundant:
            rules = redundancy.compared(context, rules, counts, baskets, drop=True, nearest=True)
        if needs_comparing(options):
            rules = redundancy.compared(context, rules, counts, baskets, drop=options.non_redundant, nearest=False)
        size = sum(len(statistics) for *_, statistics in rules) if options.non_redundant else grower.size
        record.candidates, record.survivors = grower.candidates, size
    return Generated(rules, size, criteria.tests)


def check_size(size: int, most: int) -> None:
    if size > most:
        raise LimitError(f"There are {size:,} rules, more than {most:,}. Use --max-results {size}.")


class _TooMany(Exception):
    """More rules have passed than may be kept."""


class _Grower:
    """Grows consequents an item at a time, as in Agrawal and Srikant's ap-genrules, and stores the rules that pass."""

    def __init__(
        self, context: Context, options: Options, rule_input: RuleInput, counts: SubsetCounts, criteria: Criteria
    ) -> None:
        self._context, self._options, self._rule_input, self._counts, self._criteria = (
            context,
            options,
            rule_input,
            counts,
            criteria,
        )
        self._baskets = rule_input.dictionary.baskets
        self._rules = context.spool()
        self._best_lifts: F64 = np.empty(0)
        self._lock = threading.Lock()
        self.size = self.candidates = 0

    def grow(self) -> Spool:
        def first(part: Iterator[ResultRows]) -> Iterator[Stems]:
            return (Stems.first(rows, self._rule_input.sides) for rows in part)

        stems: Any = lambda: map(first, self._rule_input.itemsets())  # noqa: E731
        for size in self._criteria.consequent_sizes:
            survivors = self._context.spool()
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
                for piece in block.in_pieces(4 * piece_items(self._context), extend):
                    splits = consequents.splits_of(piece, self._counts.words, extend)
                    yield (piece, splits), splits.keys

        return map(split, stems())

    def _judge(
        self, survivors: Spool, size: int, extend: bool, batch: tuple[Stems, Splits], found: I64, key: Key
    ) -> None:
        (stems, splits), found = batch, found.reshape(-1, 2)
        count = stems.itemsets.counts[stems.rows[splits.stems]]
        counts = Counts(count, found[:, 0], found[:, 1], self._baskets)
        confident = np.flatnonzero(self._criteria.is_confident(counts))
        parents, masks = splits.stems[confident], splits.masks[confident]
        if size + 1 in self._criteria.consequent_sizes and len(
            (following := consequents.next_stems(stems, parents, masks, extend)).rows
        ):
            survivors.put(key, *following.as_block())
        statistics = np.column_stack([count[confident], found[confident]])
        if (wanted := self._is_wanted(statistics)) is not None:
            parents, masks, statistics = parents[wanted], masks[wanted], statistics[wanted]
        sides = consequents.sides_of(stems.itemsets.sets, stems.rows[parents], masks)
        ResultRows(sides, statistics).store(self._rules, (size << 40 | key[0], key[1]))
        with self._lock:
            self.size += len(statistics)
            self.candidates += len(count)
        self._context.profile.advance(len(statistics))
        if self.size > self._criteria.most_kept:
            raise _TooMany

    def _is_wanted(self, statistics: I64Matrix) -> Bools | None:
        options, wanted = self._options, self._criteria.passes_filters(statistics)
        if options.top and options.top <= _LARGEST_RUNNING_TOP and not options.non_redundant:
            lifts = Measures(statistics, self._baskets)["lift"]
            lifts = lifts if wanted is None else np.where(wanted, lifts, -1)
            with self._lock:
                self._best_lifts = np.sort(np.append(self._best_lifts, lifts))[-options.top :]
                return lifts >= max(0, self._best_lifts[0] if len(self._best_lifts) == options.top else 0)
        return wanted


def _stored_stems(spool: Spool) -> Iterator[Iterator[Stems]]:
    return (map(Stems.of_block, map(spool.read, [entry])) for entry in spool.index)
