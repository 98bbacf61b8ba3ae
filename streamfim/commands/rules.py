"""`streamfim rules`: association rules, from baskets or from saved itemsets."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from streamfim.association import gathering
from streamfim.association.generation import check_size, extra_measures, generate, rule_set
from streamfim.association.rule_input import RuleInput
from streamfim.commands.common import at_threshold_of, basis, metadata_of, preparation_of, read_and_count, sorted_by
from streamfim.errors import InputError
from streamfim.job_run import Run
from streamfim.results.measures import USUAL
from streamfim.results.metadata import Metadata
from streamfim.results.ordering import check_column
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.results.rows import ResultRows, all_rows
from streamfim.results.saved import are_possible
from streamfim.scheduler.frequent_items import named_items, report_absent
from streamfim.sources.source import Source


def execute(run: Run, origin: Source) -> ResultSet:
    if run.job.sort:
        check_column([*RuleSet.set_columns, *USUAL, *extra_measures(run.job)], run.job.sort)
    is_from_itemsets = bool(run.job.itemsets) or run.basis is not None
    gathered, metadata = _from_itemsets(run) if is_from_itemsets else _from_baskets(run, origin)
    job = run.job
    run.executor.dismiss()
    generated = run.executor.checkpointed("rules", lambda: generate(run.context, job, gathered))
    result_set: ResultSet = rule_set(run.context, job, gathered.dictionary, generated, metadata)
    # Each itemset's count was checked alone. Only a rule sets it beside those of its subsets.
    if job.itemsets and not all(
        are_possible(rows.rule_counts, metadata.baskets) for rows in all_rows(result_set.parts)
    ):
        raise InputError(f"{job.itemsets} is damaged or has been edited: its counts contradict each other.")
    if job.top:
        result_set = _cut(sorted_by(run, result_set, "lift", scope="top"), job.top)
    check_size(result_set.size, job.max_results)
    return sorted_by(run, result_set, job.sort)


def _from_baskets(run: Run, origin: Source) -> tuple[RuleInput, Metadata]:
    miner = read_and_count(run, origin)
    min_count = gathering.least_count(miner)
    return gathering.from_baskets(miner, miner.dataset(min_count)), metadata_of(
        run, "rules", min_count, preparation_of(miner)
    )


def _from_itemsets(run: Run) -> tuple[RuleInput, Metadata]:
    """Also completes the run's job with what it takes over from the itemsets."""
    job, itemsets = run.job, basis(run, run.job.itemsets, "itemsets")
    saved, dictionary, name = itemsets.metadata, itemsets.dictionary, run.job.itemsets or "This result"
    assert saved.search and saved.preparation
    if job.fold_case and not saved.preparation.fold_case:
        raise InputError(f"{name} was mined without --fold-case, which needs the baskets. Mine again with it.")
    job = job if job.min_support or job.min_count else at_threshold_of(job, saved)
    run.job = job = dataclasses.replace(job, fold_case=saved.preparation.fold_case)
    run.facts["baskets"] = saved.baskets
    excluded = named_items(job, "exclude")
    for item in excluded:
        if not dictionary.ids(item):
            report_absent("exclude", item, dictionary.names, "no frequent item")
    present = tuple(filter(dictionary.ids, excluded))
    gathered, min_count = gathering.from_result(dataclasses.replace(job, exclude=present), itemsets, name)
    metadata = metadata_of(run, "rules", min_count, saved.preparation)
    if isinstance(earlier := saved.options.get("exclude"), list):
        metadata = dataclasses.replace(metadata, options=metadata.options | {"exclude": [*earlier, *job.exclude]})
    if longest := saved.search.max_length:
        assert metadata.search
        search = dataclasses.replace(metadata.search, max_length=min(longest, job.max_length or longest))
        metadata = dataclasses.replace(metadata, search=search)
        run.facts["note"] = f"The itemsets were mined with --max-length {longest}, so no rule is longer."
    return gathered, metadata


def _cut(ranked: ResultSet, top: int) -> ResultSet:
    """The first rows, and those that tie with the last of them."""

    def leading() -> Iterator[ResultRows]:
        bound, seen = -np.inf, 0
        for rows in all_rows(ranked.parts):
            values = ranked.numbers(rows.statistics)[ranked.strength]
            bound, seen = (values[top - seen - 1] if seen < top <= seen + rows.size else bound, seen + rows.size)
            yield rows.select(values >= bound)
            if values[-1] < bound:
                return

    return ranked.with_parts(lambda: (iter([rows]) for rows in leading()), sum(rows.size for rows in leading()))
