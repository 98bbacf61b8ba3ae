"""What each command does."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamfim.association import applying, classifier, material
from streamfim.association.generation import RuleListing, check_size, extra_measures, generate, rule_listing
from streamfim.association.measures import USUAL
from streamfim.config.job import Job
from streamfim.items.cleaning import normalised_texts
from streamfim.jobs import Extras
from streamfim.memory.budget import Budget
from streamfim.report.forecast import Forecast, forecast
from streamfim.report.summary import input_facts
from streamfim.results.expand import expanded
from streamfim.results.listing import Listing
from streamfim.results.ordering import Order, check_column, sort_rows, sorted_listing
from streamfim.results.result import Itemsets, Model, Result, Rules
from streamfim.results.rows import Rows, all_rows, stored_parts
from streamfim.results.saved import Saved
from streamfim.runtime.run import Run
from streamfim.runtime.team import Team
from streamfim.scheduler.items import named_items
from streamfim.scheduler.itemsets import Miner
from streamfim.scratch.spool import Spool
from streamfim.sources.layout import columns_given
from streamfim.sources.source import PythonObject, Source
from streamfim.stores import store_named

TRAINING_LENGTH = 5
_RESULTS: dict[str, type[Result]] = {"itemsets": Itemsets, "rules": Rules, "model": Model}


def execute(job: Job, extras: Extras, inputs: list[str], budget: Budget, outside: int) -> Result | Forecast:
    if job.store != "auto":
        store_named(job.store)
    if job.sort:
        rule_columns = [*RuleListing.set_columns, *USUAL, *extra_measures(job)]
        check_column(["items", "count", "support"] if job.command == "mine" else rule_columns, job.sort)
    if job.command == "train":
        job = dataclasses.replace(job, max_length=job.max_length or TRAINING_LENGTH)

    def start(job: Job, origin: Source, budget: Budget, join: Callable[[Run], None]) -> Result | Forecast:
        run = Run(job, inputs, budget, outside, extras.progress)
        run.basis = extras.basis
        try:
            join(run)
            if job.command == "plan":
                return forecast(run, _miner(run, origin))
            listing = _COMMANDS[job.command](run, origin)
            result = _RESULTS.get(listing.about["content"], Result)(run, listing)
            result.deliver()
        except BaseException:
            run.close(failed=True)
            raise
        return result

    if job.cluster:
        from streamfim.runtime.cluster import on_cluster

        return on_cluster(job, inputs, budget, extras.client, start)
    return start(job, inputs if extras.source is None else PythonObject(extras.source), budget, lambda run: None)


def load(job: Job, path: str, budget: Budget, outside: int) -> Result:
    run = Run(job, [], budget, outside, None)
    listing = _saved(run, path, *_RESULTS)
    return _RESULTS[listing.about["content"]](run, listing)


def _miner(run: Run, origin: Source) -> Miner:
    miner = Miner(run.team, run.job, origin)
    run.facts |= input_facts(miner.input, miner.items)
    run.reading = {
        "fold_case": run.job.fold_case,
        "item_map": bool(run.job.item_map),
        "layout": miner.input.facts.layout,
        "bins": {bins.column: bins.edges for bins in miner.items.bins},
    }
    return miner


def _about(run: Run, min_count: int) -> dict[str, Any]:
    """How the result was made, as far as its later use depends on that."""
    job = run.job
    run.facts["min_count"] = min_count
    thresholds = {
        name: value for section in ("mine", "rules") for name, value in job.as_document().get(section, {}).items()
    }
    for name in ("itemsets", "max_results"):
        thresholds.pop(name, None)
    return thresholds | run.reading | {"baskets": run.facts["baskets"], "min_count": min_count, "kind": job.kind}


def _mine(run: Run, origin: Source) -> Listing:
    miner = _miner(run, origin)
    mined = miner.itemsets()
    run.team.dismiss()
    # Maximal sets are so at the job's threshold, wherever --top cuts them off.
    min_count = (miner if run.job.kind == "maximal" else mined).goal.min_count
    about = _about(run, min_count) | {"content": "itemsets", "include": named_items(run.job, "include")}
    parts = expanded(run.site, mined.found.families, mined.goal)
    listing = Listing(run.site, mined.catalog, parts, int(mined.size), about)
    return _sorted(run.team, listing, run.job.sort or (run.job.top and "count") or None)


def _rules(run: Run, origin: Source) -> Listing:
    job, inherited = run.job, {}
    if job.itemsets or run.basis is not None:
        itemsets = _basis(run, job.itemsets, "itemsets")
        run.facts["baskets"] = itemsets.catalog.baskets
        run.reading = {name: itemsets.about[name] for name in ("fold_case", "item_map", "layout", "bins")}
        job = dataclasses.replace(job, fold_case=run.reading["fold_case"])
        gathered, min_count = material.from_result(job, itemsets, job.itemsets or "This result")
        if longest := itemsets.about.get("max_length"):
            inherited["max_length"] = min(longest, job.max_length or longest)
            run.facts["note"] = f"The itemsets were mined with --max-length {longest}, so no rule is longer."
    else:
        gathered, min_count = material.from_baskets(_miner(run, origin))
    run.team.dismiss()
    generated = run.team.remembered(lambda: generate(run.site, job, gathered))
    listing: Listing = rule_listing(run.site, job, gathered.catalog, generated, _about(run, min_count) | inherited)
    if job.top:
        listing = _cut(_sorted(run.team, listing, "lift"), job.top)
    check_size(listing.size, job.max_results)
    return _sorted(run.team, listing, job.sort)


def _train(run: Run, origin: Source) -> Listing:
    job, site, miner = run.job, run.site, _miner(run, origin)
    gathered, min_count = material.from_baskets(miner)
    generated = run.team.remembered(lambda: generate(site, job, gathered))
    rules = rule_listing(site, job, gathered.catalog, generated, _about(run, min_count))
    _, stored = miner.frequent(min_count)
    facts, classes = miner.input.facts, material.class_counts(miner)
    built = run.team.remembered(lambda: classifier.build(site, rules, stored, classes))
    assert job.max_length and facts.class_column
    run.facts["note"] = (
        f"Searched class rules with up to {job.max_length - 1} items in the antecedent (--max-length counts the "
        f"class too), and kept {built.size:,} of {rules.size:,}. The default class is {built.default_class}. "
        f"Accuracy on the training rows: {math.floor(1e4 * (1 - built.errors / sum(classes.values()))) / 100}%."
    )
    (class_name,) = normalised_texts([facts.class_column], job.fold_case)
    about = rules.about | {
        "content": "model",
        "default_class": built.default_class,
        "class_tag": f"{class_name}=" if facts.layout == "table" else "",
        "class_column": facts.class_column,
        "columns": facts.columns,
        "header": job.header or not all(map(str.isdecimal, columns_given(job))),
        **{name: getattr(job, name) for name in ("no_header", "missing", "basket_column", "item_column")},
    }
    return dataclasses.replace(rules, parts=stored_parts(site, built.rules), size=built.size, about=about)


def _apply(run: Run, origin: Source) -> Listing:
    job, is_prediction = run.job, run.job.command == "predict"
    rules = _basis(run, job.model, "model") if is_prediction else _basis(run, job.rules, "rules", "model")
    assert isinstance(rules, RuleListing)
    listing, read = (applying.predict if is_prediction else applying.recommend)(run.team, job, rules, origin)
    run.facts |= input_facts(read, None)
    return listing


_COMMANDS = {"mine": _mine, "rules": _rules, "train": _train, "recommend": _apply, "predict": _apply}


def _basis(run: Run, path: str | None, *contents: str) -> Listing:
    if path:
        return _saved(run, path, *contents)
    assert isinstance(run.basis, Result)
    return dataclasses.replace(run.basis.listing_of(*contents), site=run.site)


def _saved(run: Run, path: str, *contents: str) -> Listing:
    saved = Saved(run.site, path, *contents)
    catalog, spool, size = saved.load()
    run.facts |= {"baskets": catalog.baskets, "min_count": saved.about["min_count"]}
    listing = Listing(run.site, catalog, stored_parts(run.site, spool), size, saved.about)
    return (
        listing
        if saved.about["content"] == "itemsets"
        else RuleListing(**listing.fields(), extra=saved.extra, has_improvement="improvement" in saved.extra)
    )


def _sorted(team: Team, listing: Listing, column: str | None) -> Listing:
    def sort() -> Spool:
        with listing.site.recording(f"sort by {column}", listing.size, "rows"):
            return sort_rows(listing, Order.by_column(listing, str(column)))

    return sorted_listing(listing, team.remembered(sort)) if column else listing


def _cut(ranked: Listing, top: int) -> Listing:
    """The first rows, and those that tie with the last of them."""

    def leading() -> Iterator[Rows]:
        bound, seen = -np.inf, 0
        for rows in all_rows(ranked.parts):
            values = ranked.numbers(rows.figures)[ranked.strength]
            bound, seen = (values[top - seen - 1] if seen < top <= seen + rows.size else bound, seen + rows.size)
            yield rows.select(values >= bound)
            if values[-1] < bound:
                return

    return ranked.with_parts(lambda: (iter([rows]) for rows in leading()), sum(rows.size for rows in leading()))
