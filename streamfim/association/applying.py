"""Applying rules to baskets: recommendations and predictions, in the order of the input."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, text_scalar
from streamfim.arrays.sets import Sets, offsets_of
from streamfim.arrays.spans import Spans
from streamfim.association.matching import ALWAYS, IF_ABSENT, Matcher, Matches, Places, rule_batches
from streamfim.dataset.bins import Bins
from streamfim.dataset.dataset import KEY, Dataset
from streamfim.jit.types import I64
from streamfim.results.measures import Measures
from streamfim.results.metadata import Metadata
from streamfim.results.ordering import Order, sort_rows
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.results.rows import ResultRows
from streamfim.results.writers import braced, concatenated
from streamfim.scheduler.frequent_items import in_bins, with_ids
from streamfim.scheduler.read import Input
from streamfim.scratch.spool import Entry, Spool
from streamfim.sources.cells import KEY_GLUE

_BLOCK, _ROW, _PLACE, _ITEM = range(3, 7)


@dataclass
class _Applied(ResultSet):
    """Rows are rules, with four more statistics: the basket's block and row, the place, and the item."""

    keys: Spool | None
    first_rows: I64
    key_type: pa.DataType | None

    set_columns = RuleSet.set_columns
    statistic_count = 7

    def _baskets(self, rows: ResultRows) -> pa.Array:
        """Keys of order lines, or else numbers from 1. The rows are all of one block."""
        if self.key_type is None:
            return arrow_of(self.first_rows[rows.statistics[:, _BLOCK]] + rows.statistics[:, _ROW] + 1)
        if not rows.size:
            return pa.nulls(0, self.key_type)
        assert self.keys is not None
        text, offsets = self.keys.read(self.keys.index[rows.statistics[0, _BLOCK]])
        keys = Spans.packed(text, offsets).to_arrow(self.key_type, rows.statistics[:, _ROW].astype(np.uint32))
        return pc.replace_substring(keys, KEY_GLUE, " | ") if self.key_type == pa.string() else keys

    def _rules(self, rows: ResultRows) -> tuple[pa.Array, pa.Array]:
        """As text, and the antecedents as lists."""
        antecedents, consequents = (self.dictionary.named(rows.side(side)) for side in (0, 1))
        return concatenated(braced(antecedents), " => ", braced(consequents)), antecedents

    def _items(self, rows: ResultRows) -> pa.Array:
        return self.dictionary.names.take(arrow_of(rows.statistics[:, _ITEM]))


class Recommendations(_Applied):
    """A row for each item that is offered to a basket."""

    def columns(self, rows: ResultRows) -> dict[str, pa.Array]:
        measures, (rule, antecedent) = Measures(rows.statistics, self.dictionary.baskets), self._rules(rows)
        return {
            "basket": self._baskets(rows),
            "rank": arrow_of(rows.statistics[:, _PLACE] + 1),
            "item": self._items(rows),
            "score": arrow_of(measures["confidence"]),
            "lift": arrow_of(measures["lift"]),
            "rule": rule,
            "antecedent": antecedent,
        }


class Predictions(_Applied):
    """A row for each basket, with its class."""

    def columns(self, rows: ResultRows) -> dict[str, pa.Array]:
        """A row that no rule matches has no count."""
        classes = self.metadata.classes
        assert classes
        (count, left, _), (rule, antecedent) = rows.rule_counts.T, self._rules(rows)
        has_rule, default = arrow_of(count > 0), text_scalar(classes.default_class)
        items = self._items(rows) if len(self.dictionary) else pa.nulls(rows.size, pa.string())
        names = pc.utf8_slice_codeunits(pc.if_else(has_rule, items, default), len(classes.class_tag))
        return ({} if self.key_type is None else {"basket": self._baskets(rows)}) | {
            "prediction": names,
            "confidence": pc.if_else(
                has_rule, arrow_of(count / np.maximum(1, left)), pa.nulls(rows.size, pa.float64())
            ),
            "rule": pc.if_else(has_rule, rule, text_scalar("default class")),
            "antecedent": antecedent,
        }


def apply_rules(
    kind: type[_Applied], metadata: Metadata, read: Input, rules: RuleSet, order: Order, top: int
) -> ResultSet:
    """Gives each basket the items of its first `top` matching rules in this order."""
    assert rules.metadata.preparation
    context, dictionary, is_prediction = rules.context, rules.dictionary, kind is Predictions
    with context.recording("match rules", candidates=rules.size):
        cuts = [Bins(column, edges) for column, edges in rules.metadata.preparation.bins.items()]
        shard = with_ids(
            context, in_bins(context, read.shard, cuts), dictionary.names.cast(pa.string()), dictionary.classes
        )
        places, matched = Places(context, Dataset(shard, dictionary), top), context.spool()
        for rule_batch, has_more in rule_batches(context, sort_rows(rules, order)):
            matcher = Matcher(context, rule_batch, len(dictionary), ALWAYS if is_prediction else IF_ABSENT)
            places.sweep(matcher, functools.partial(_store, matched, matcher), has_more)
            del matcher
        sizes = [len(lengths) for _, lengths, *_ in shard.items.blocks]
        size = read.baskets if is_prediction else sum(len(statistics) for *_, statistics in matched)

    def parts() -> Iterator[Iterator[ResultRows]]:
        entries = matched.by_group()
        for block, baskets in enumerate(sizes):
            yield _in_order(matched, entries.get(block, []), block, baskets if is_prediction else 0)

    key_type = (read.facts.key_type or pa.string()) if read.facts.layout == "long" else None
    keys = shard.columns[KEY].blocks if KEY in shard.columns else None
    return kind(context, dictionary, parts, size, metadata, keys, offsets_of(np.array(sizes)), key_type)


def _store(matched: Spool, matcher: Matcher, found: Matches) -> None:
    rules = matcher.rules.take(matcher.rule_of[found.offers])
    where = [np.full(rules.size, found.block), found.start + found.rows, found.places, matcher.items[found.offers]]
    ResultRows(rules.sets, np.column_stack([rules.rule_counts, *where])).store(matched, (found.block, found.start))


def _in_order(matched: Spool, entries: Iterable[Entry], block: int, fill_to: int) -> Iterator[ResultRows]:
    """Joins what the batches found. Up to row `fill_to`, a basket that got nothing gets an empty rule."""
    done = 0
    for _, same_rows in itertools.groupby(entries, lambda entry: entry["place"]):
        rows = ResultRows.read(matched, same_rows)
        if fill_to:
            stop = int(rows.statistics[:, _ROW].max()) + 1
            rows = ResultRows.joined(
                [rows, _defaults(block, np.setdiff1d(np.arange(done, stop), rows.statistics[:, _ROW]))]
            )
            done = stop
        yield rows.take(rows.statistics[:, _ROW].argsort(kind="stable"))
    if done < fill_to:
        yield _defaults(block, np.arange(done, fill_to))


def _defaults(block: int, rows: I64) -> ResultRows:
    statistics = np.zeros((len(rows), _Applied.statistic_count), np.int64)
    statistics[:, _BLOCK], statistics[:, _ROW] = block, rows
    return ResultRows(Sets(np.empty(0, np.uint32), np.zeros(2 * len(rows) + 1, np.int64)), statistics)
