"""What each command does."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np

from streamfim.association import applying, classifier, gathering
from streamfim.association.generation import Material, RuleListing, check_size, extra_measures, generate, rule_listing
from streamfim.association.measures import USUAL
from streamfim.config.job import Job, parse
from streamfim.dataset.cleaning import normalised_texts
from streamfim.errors import InputError, OutputClosed
from streamfim.job_run import Run
from streamfim.launch import Extras
from streamfim.memory.budget import MIB, THREAD_BYTES, Budget
from streamfim.report.forecast import Forecast, forecast
from streamfim.report.summary import input_facts
from streamfim.result import Itemsets, Model, Result, Rules
from streamfim.results.expand import expanded
from streamfim.results.metadata import Classes, Metadata, Preparation, Search, TrainingInput
from streamfim.results.ordering import Order, check_column, sort_rows, sorted_listing
from streamfim.results.result_set import Listing
from streamfim.results.rows import Rows, all_rows, stored_parts
from streamfim.results.saved import Saved, are_possible
from streamfim.scheduler.executor import Team
from streamfim.scheduler.frequent_items import named_items, report_absent
from streamfim.scheduler.miner import Miner
from streamfim.scratch.spool import Spool
from streamfim.sources import files
from streamfim.sources.layout import columns_given
from streamfim.sources.source import PythonObject, Source
from streamfim.stores import store_named

TRAINING_LENGTH = 5
_FILE_LIST_SHARE = 0.8
_LISTS_IN_A_CHECKPOINT = 3
"""A checkpoint holds the files again: by their real paths, with their sizes and times, and as JSON."""
_RESULTS: dict[str, type[Result]] = {"itemsets": Itemsets, "rules": Rules, "model": Model}


def execute(job: Job, extras: Extras, inputs: list[str], budget: Budget, outside: int) -> Result | Forecast:
    if job.store != "auto":
        store_named(job.store)
    if job.sort:
        rule_columns = [*RuleListing.set_columns, *USUAL, *extra_measures(job)]
        check_column(["items", "count", "support"] if job.command == "mine" else rule_columns, job.sort)
    if job.command == "train":
        job = dataclasses.replace(job, max_length=job.max_length or TRAINING_LENGTH)
    budget = _less_the_file_list(budget, job, inputs, extras.owns_process)

    def start(job: Job, origin: Source, budget: Budget, join: Callable[[Run], None]) -> Result | Forecast:
        # A run only needs the files to name its checkpoint, which takes further copies of the list.
        run = Run(job, inputs if job.work_dir else [], budget, outside, extras.progress)
        run.basis = extras.basis
        try:
            join(run)
            if job.command == "plan":
                return forecast(run, _miner(run, origin))
            listing = _COMMANDS[job.command](run, origin)
            result = _RESULTS.get(listing.metadata.content, Result)(run, listing)
            result._deliver()
        except BaseException as error:
            run.close(failed=not isinstance(error, OutputClosed))
            raise
        return result

    if job.cluster:
        from streamfim.cluster.executor import on_cluster

        return on_cluster(job, inputs, budget, extras.client, start)
    return start(job, inputs if extras.source is None else PythonObject(extras.source), budget, lambda run: None)


def load(job: Job, path: str, budget: Budget, outside: int) -> Result:
    run = Run(job, [], budget, outside, None)
    try:
        listing = _saved(run, path, *_RESULTS)
    except BaseException:
        run.close(failed=True)
        raise
    run.job = _at_threshold_of(job, listing.metadata)
    return _RESULTS[listing.metadata.content](run, listing)


def _less_the_file_list(budget: Budget, job: Job, inputs: list[str], owns_process: bool) -> Budget:
    """The list is held throughout, so the passes size themselves by what it leaves."""
    # A command's budget has already been cut by what its process holds, and so by the list itself.
    lists = (not owns_process) + _LISTS_IN_A_CHECKPOINT * bool(job.work_dir)
    size = (lists * files.held_bytes(inputs) + files.BYTES_PER_FILE_READ * len(inputs)) // MIB * MIB
    capacity = budget.capacity - size
    if capacity < budget.capacity * (1 - _FILE_LIST_SHARE):
        what = f"the list of {len(inputs):,} input files"
        raise budget.shortage(what, size, _FILE_LIST_SHARE / 2, "join them into fewer files")
    threads = max(1, min(budget.threads, capacity // THREAD_BYTES))
    return dataclasses.replace(budget, threads=threads, capacity=capacity, working=min(budget.working, capacity))


def _miner(run: Run, origin: Source) -> Miner:
    miner = Miner(run.team, run.job, origin)
    run.facts |= input_facts(miner.input, miner.items)
    return miner


def _preparation(miner: Miner) -> Preparation:
    bins = {bins.column: bins.edges for bins in miner.items.bins}
    return Preparation(miner.job.fold_case, bool(miner.job.item_map), miner.input.facts.layout, bins)


def _metadata(run: Run, content: str, min_count: int, preparation: Preparation) -> Metadata:
    job, document = run.job, run.job.as_document()
    run.facts["min_count"] = min_count
    search = Search(min_count, job.kind, job.min_length, job.max_length, named_items(job, "include"))
    options = document["mine"] | document.get("rules", {})
    options = {name: value for name, value in options.items() if name not in ("itemsets", "max_results")}
    return Metadata(content, run.facts["baskets"], search, preparation, options=options)


def _at_threshold_of(job: Job, saved: Metadata) -> Job:
    """With the threshold that saved results were mined at: as their share, if that is what gave their count."""
    assert saved.search
    with contextlib.suppress(InputError):
        by_share = dataclasses.replace(job, min_support=parse("mine", "min_support", saved.options.get("min_support")))
        if by_share.threshold(saved.baskets) == saved.search.min_count:
            return by_share
    return dataclasses.replace(job, min_count=saved.search.min_count)


def _mine(run: Run, origin: Source) -> Listing:
    miner = _miner(run, origin)
    mined = miner.itemsets()
    run.team.dismiss()
    # Maximal sets are so at the job's threshold, wherever --top cuts them off.
    min_count = (miner if run.job.kind == "maximal" else mined).goal.min_count
    metadata = _metadata(run, "itemsets", min_count, _preparation(miner))
    parts = expanded(run.site, mined.found.families, mined.goal)
    listing = Listing(run.site, mined.catalog, parts, int(mined.size), metadata)
    return _sorted(run.team, listing, run.job.sort or (run.job.top and "count") or None)


def _rules(run: Run, origin: Source) -> Listing:
    is_from_itemsets = bool(run.job.itemsets) or run.basis is not None
    if is_from_itemsets:
        gathered, metadata = _from_itemsets(run)
    else:
        miner = _miner(run, origin)
        gathered, min_count = gathering.from_baskets(miner)
        metadata = _metadata(run, "rules", min_count, _preparation(miner))
        del miner
    job = run.job
    run.team.dismiss()
    generated = run.team.remembered(lambda: generate(run.site, job, gathered))
    listing: Listing = rule_listing(run.site, job, gathered.catalog, generated, metadata)
    # Each itemset's count was checked alone. Only a rule sets it beside those of its subsets.
    if job.itemsets and not all(
        are_possible(rows.figures[:, :3], metadata.baskets) for rows in all_rows(listing.parts)
    ):
        raise InputError(f"{job.itemsets} is damaged or has been edited: its counts contradict each other.")
    if job.top:
        listing = _cut(_sorted(run.team, listing, "lift"), job.top)
    check_size(listing.size, job.max_results)
    return _sorted(run.team, listing, job.sort)


def _from_itemsets(run: Run) -> tuple[Material, Metadata]:
    """Also completes the run's job with what it takes over from the itemsets."""
    job, itemsets = run.job, _basis(run, run.job.itemsets, "itemsets")
    saved, catalog, name = itemsets.metadata, itemsets.catalog, run.job.itemsets or "This result"
    assert saved.search and saved.preparation
    if job.fold_case and not saved.preparation.fold_case:
        raise InputError(f"{name} was mined without --fold-case, which needs the baskets. Mine again with it.")
    job = job if job.min_support or job.min_count else _at_threshold_of(job, saved)
    run.job = job = dataclasses.replace(job, fold_case=saved.preparation.fold_case)
    run.facts["baskets"] = saved.baskets
    excluded = named_items(job, "exclude")
    for item in excluded:
        if not catalog.labels(item):
            report_absent("exclude", item, catalog.names, "no frequent item")
    present = tuple(filter(catalog.labels, excluded))
    gathered, min_count = gathering.from_result(dataclasses.replace(job, exclude=present), itemsets, name)
    metadata = _metadata(run, "rules", min_count, saved.preparation)
    if isinstance(earlier := saved.options.get("exclude"), list):
        metadata = dataclasses.replace(metadata, options=metadata.options | {"exclude": [*earlier, *job.exclude]})
    if longest := saved.search.max_length:
        assert metadata.search
        search = dataclasses.replace(metadata.search, max_length=min(longest, job.max_length or longest))
        metadata = dataclasses.replace(metadata, search=search)
        run.facts["note"] = f"The itemsets were mined with --max-length {longest}, so no rule is longer."
    return gathered, metadata


def _train(run: Run, origin: Source) -> Listing:
    job, site, miner = run.job, run.site, _miner(run, origin)
    gathered, min_count = gathering.from_baskets(miner)
    generated = run.team.remembered(lambda: generate(site, job, gathered))
    rules = rule_listing(
        site, job, gathered.catalog, generated, _metadata(run, "model", min_count, _preparation(miner))
    )
    _, stored = miner.frequent(min_count)
    facts, classes = miner.input.facts, gathering.class_counts(miner)
    built = run.team.remembered(lambda: classifier.build(site, rules, stored, classes))
    assert job.max_length and facts.class_column
    run.facts["note"] = (
        f"Searched class rules with up to {job.max_length - 1} items in the antecedent (--max-length counts the "
        f"class too), and kept {built.size:,} of {rules.size:,}. The default class is {built.default_class}. "
        f"Accuracy on the training rows: {math.floor(1e4 * (1 - built.errors / sum(classes.values()))) / 100}%."
    )
    (class_name,) = normalised_texts([facts.class_column], job.fold_case)
    training_input = TrainingInput(
        class_column=facts.class_column,
        columns=facts.columns,
        header=job.header or not all(map(str.isdecimal, columns_given(job))),
        no_header=job.no_header,
        missing=list(job.missing),
        basket_column=list(job.basket_column),
        item_column=job.item_column,
    )
    named = Classes(built.default_class, class_tag=f"{class_name}=" if facts.layout == "table" else "")
    metadata = dataclasses.replace(rules.metadata, classes=named, training_input=training_input)
    return dataclasses.replace(rules, parts=stored_parts(site, built.rules), size=built.size, metadata=metadata)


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
    if not isinstance(run.basis, Result):
        raise InputError(
            f"The first argument must be the {contents[0]}, as a result of streamfim or the path of its Parquet file, "
            f"not a {type(run.basis).__name__}. The baskets come second."
        )
    return dataclasses.replace(run.basis._listing_of(*contents), site=run.site)


def _saved(run: Run, path: str, *contents: str) -> Listing:
    saved = Saved(run.site, path, *contents)
    catalog, spool, size = saved.load()
    assert saved.metadata.search
    run.facts |= {"baskets": catalog.baskets, "min_count": saved.metadata.search.min_count}
    listing = Listing(run.site, catalog, stored_parts(run.site, spool), size, saved.metadata)
    if saved.metadata.content == "itemsets":
        return listing
    return RuleListing(**listing.fields(), extra=saved.extra, has_improvement="improvement" in saved.extra)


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
