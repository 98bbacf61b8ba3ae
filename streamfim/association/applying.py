"""Applying rules to baskets: recommendations and predictions, in the order of the input."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, text_scalar
from streamfim.arrays.sets import Sets, offsets_of
from streamfim.arrays.spans import Spans
from streamfim.association.classifier import precedence
from streamfim.association.generation import RuleListing
from streamfim.association.matching import ALWAYS, IF_ABSENT, Matcher, Matches, Places, shards
from streamfim.config.job import Job
from streamfim.dataset import item_counts
from streamfim.dataset.bins import Binning, Bins
from streamfim.errors import InputError
from streamfim.jit.types import I64
from streamfim.mining.sweep import Stored
from streamfim.results.metadata import Metadata, Preparation, TrainingInput
from streamfim.results.ordering import Order, sort_rows
from streamfim.results.result_set import Listing
from streamfim.results.rows import Rows
from streamfim.results.writers import braced, concatenated
from streamfim.scheduler.executor import Team
from streamfim.scheduler.read import Input, read_input
from streamfim.scratch.spool import Spool
from streamfim.sources.cells import KEY_GLUE
from streamfim.sources.reading import Facts
from streamfim.sources.source import Source

USUAL_TOP = 5
_BLOCK, _ROW, _PLACE, _ITEM = range(3, 7)


@dataclass
class _Applied(Listing):
    """Rows are rules, with four more figures: the basket's block and row, the place, and the item."""

    stored: Stored
    first_rows: I64
    key_type: pa.DataType | None

    set_columns = RuleListing.set_columns
    figure_columns = 7

    def _baskets(self, rows: Rows) -> pa.Array:
        """Keys of order lines, or else numbers from 1. The rows are all of one block."""
        if self.key_type is None:
            return arrow_of(self.first_rows[rows.figures[:, _BLOCK]] + rows.figures[:, _ROW] + 1)
        if not rows.size:
            return pa.nulls(0, self.key_type)
        *_, text, offsets = self.stored.baskets.read(self.stored.baskets.directory[rows.figures[0, _BLOCK]])
        keys = Spans.packed(text, offsets).to_arrow(self.key_type, rows.figures[:, _ROW].astype(np.uint32))
        return pc.replace_substring(keys, KEY_GLUE, " | ") if self.key_type == pa.string() else keys

    def _rules(self, rows: Rows) -> tuple[pa.Array, pa.Array]:
        """As text, and the antecedents as lists."""
        antecedents, consequents = (self.catalog.named(rows.side(side)) for side in (0, 1))
        return concatenated(braced(antecedents), " => ", braced(consequents)), antecedents

    def _items(self, rows: Rows) -> pa.Array:
        return self.catalog.names.take(arrow_of(rows.figures[:, _ITEM]))


class Recommendations(_Applied):
    """A row for each item that is offered to a basket."""

    def columns(self, rows: Rows) -> dict[str, pa.Array]:
        (count, left, right), (rule, antecedent) = rows.figures[:, :3].T, self._rules(rows)
        return {
            "basket": self._baskets(rows),
            "rank": arrow_of(rows.figures[:, _PLACE] + 1),
            "item": self._items(rows),
            "score": arrow_of(count / left),
            "lift": arrow_of(count / left * self.catalog.baskets / right),
            "rule": rule,
            "antecedent": antecedent,
        }


class Predictions(_Applied):
    """A row for each basket, with its class."""

    def columns(self, rows: Rows) -> dict[str, pa.Array]:
        """A row that no rule matches has no count."""
        classes = self.metadata.classes
        assert classes
        (count, left), (rule, antecedent) = rows.figures[:, :2].T, self._rules(rows)
        has_rule, default = arrow_of(count > 0), text_scalar(classes.default_class)
        items = self._items(rows) if len(self.catalog) else pa.nulls(rows.size, pa.string())
        labels = pc.utf8_slice_codeunits(pc.if_else(has_rule, items, default), len(classes.class_tag))
        return ({} if self.key_type is None else {"basket": self._baskets(rows)}) | {
            "prediction": labels,
            "confidence": pc.if_else(
                has_rule, arrow_of(count / np.maximum(1, left)), pa.nulls(rows.size, pa.float64())
            ),
            "rule": pc.if_else(has_rule, rule, text_scalar("default class")),
            "antecedent": antecedent,
        }


def recommend(team: Team, job: Job, rules: RuleListing, origin: Source) -> tuple[Listing, Input]:
    def strength(rows: Rows) -> list[Any]:
        measures = rules.measures(rows.figures)
        return [measures.confidence, measures.lift, measures.count, -rows.lengths]

    preparation = rules.metadata.preparation
    assert preparation
    job = _as_mined(job, preparation)
    if (
        preparation.layout == "table"
        and not (job.layout or job.is_long or job.item_column)
        and isinstance(origin, list)
    ):
        job = dataclasses.replace(job, layout="table")
    read, top = read_input(team, job, origin), max(1, min(job.top or USUAL_TOP, len(rules.catalog)))
    return _apply(Recommendations, Metadata("recommendations", read.baskets), read, rules, Order(strength), top), read


def predict(team: Team, job: Job, model: RuleListing, origin: Source) -> tuple[Listing, Input]:
    preparation, trained = model.metadata.preparation, model.metadata.training_input
    assert preparation and trained
    job = _as_trained(_as_mined(job, preparation), preparation.layout, trained)
    read = read_input(team, job, origin, Facts(columns=trained.columns, class_column=trained.class_column))
    metadata = Metadata("predictions", read.baskets, classes=model.metadata.classes)
    return _apply(Predictions, metadata, read, model, precedence(model), 1), read


def _as_mined(job: Job, preparation: Preparation) -> Job:
    if preparation.item_map and not job.item_map:
        raise InputError("These rules were made with --item-map. Give the same map here.")
    return dataclasses.replace(job, fold_case=job.fold_case or preparation.fold_case)


def _as_trained(job: Job, layout: str, trained: TrainingInput) -> Job:
    """What the job does not say about its input is as it was in training."""
    job = dataclasses.replace(
        job,
        no_header=job.no_header or (trained.no_header and not job.header),
        header=job.header or (trained.header and not job.no_header and not trained.no_header),
        missing=job.missing or tuple(trained.missing),
    )
    if job.basket_column or job.layout not in (None, "long"):
        return job
    if layout == "long":
        item_column = job.item_column or trained.item_column
        return dataclasses.replace(
            job, layout="long", basket_column=tuple(trained.basket_column), item_column=item_column
        )
    return job if job.layout or job.item_column or layout == "baskets" else dataclasses.replace(job, layout=layout)


def _apply(
    kind: type[_Applied], metadata: Metadata, read: Input, rules: RuleListing, order: Order, top: int
) -> Listing:
    assert rules.metadata.preparation
    site, catalog, is_prediction = rules.site, rules.catalog, kind is Predictions
    with site.recording("match rules", candidates=rules.size):
        binning = Binning([Bins(column, edges) for column, edges in rules.metadata.preparation.bins.items()])
        editions = item_counts.rename_all(site, read.spooled.editions, binning)
        stored = Stored(
            read.spooled.baskets, item_counts.label_editions(site, editions, catalog.keys.cast(pa.string()))
        )
        places, matched = Places(site, stored, catalog, top), site.spool()
        for shard, has_more in shards(site, sort_rows(rules, order)):
            matcher = Matcher(site, shard, len(catalog), ALWAYS if is_prediction else IF_ABSENT)
            places.sweep(matcher, functools.partial(_store, matched, matcher), has_more)
            del matcher
        sizes = [len(lengths) for _, lengths, *_ in stored.baskets]
        size = read.baskets if is_prediction else sum(len(figures) for *_, figures in matched)

    def parts() -> Iterator[Iterator[Rows]]:
        found = itertools.groupby(matched.directory, lambda entry: entry[0])
        entries = {int(block): list(rows) for block, rows in found}
        for block, baskets in enumerate(sizes):
            yield _in_order(matched, entries.get(block, []), block, baskets if is_prediction else 0)

    key_type = (read.facts.key_type or pa.string()) if read.facts.layout == "long" else None
    return kind(site, catalog, parts, size, metadata, stored, offsets_of(np.array(sizes)), key_type)


def _store(matched: Spool, matcher: Matcher, found: Matches) -> None:
    rules = matcher.rules.take(matcher.rule_of[found.offers])
    where = [np.full(rules.size, found.block), found.start + found.rows, found.places, matcher.items[found.offers]]
    Rows(rules.sets, np.column_stack([rules.figures[:, :3], *where])).store(matched, (found.block, found.start))


def _in_order(matched: Spool, entries: list[I64], block: int, fill_to: int) -> Iterator[Rows]:
    """Joins what the shards found. Up to row `fill_to`, a basket that got nothing gets an empty rule."""
    done = 0
    for _, same_rows in itertools.groupby(entries, lambda entry: entry[1]):
        rows = Rows.joined([Rows.of_block(matched.read(entry)) for entry in same_rows])
        if fill_to:
            stop = int(rows.figures[:, _ROW].max()) + 1
            rows = Rows.joined([rows, _defaults(block, np.setdiff1d(np.arange(done, stop), rows.figures[:, _ROW]))])
            done = stop
        yield rows.take(rows.figures[:, _ROW].argsort(kind="stable"))
    if done < fill_to:
        yield _defaults(block, np.arange(done, fill_to))


def _defaults(block: int, rows: I64) -> Rows:
    figures = np.zeros((len(rows), _Applied.figure_columns), np.int64)
    figures[:, _BLOCK], figures[:, _ROW] = block, rows
    return Rows(Sets(np.empty(0, np.uint32), np.zeros(2 * len(rows) + 1, np.int64)), figures)
