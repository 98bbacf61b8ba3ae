"""What several commands do."""

import contextlib
import dataclasses

import pyarrow as pa
import pyarrow.compute as pc

from streamfim.commands.outcome import Outcome
from streamfim.config.job import Job, parse
from streamfim.dataset import item_counts
from streamfim.dataset.bins import Bins
from streamfim.errors import InputError
from streamfim.job_run import Run
from streamfim.report.summary import input_facts
from streamfim.results.metadata import Metadata, Preparation, Search
from streamfim.results.ordering import Order, sort_rows, sorted_result_set
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.results.rows import stored_parts
from streamfim.results.saved import Saved
from streamfim.runtime.profile import Pass
from streamfim.scheduler.audit import audit_reading
from streamfim.scheduler.frequent_items import in_bins, named_items
from streamfim.scheduler.miner import Miner
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.plan import Step
from streamfim.scheduler.read import Input, read_input
from streamfim.scratch.spool import Spool
from streamfim.sources.reading import Facts, Purpose
from streamfim.sources.source import Source

_MADE_BY = {"itemsets": "mine", "rules": "rules", "model": "train --class-column COLUMN"}


def read_and_count(run: Run, origin: Source) -> Miner:
    miner = Miner(run.executor, run.job, origin)
    run.facts |= input_facts(miner.input, miner.items, miner.counted.commonest)
    return miner


def read_for_rules(run: Run, job: Job, origin: Source, rules: ResultSet, model: Facts | None = None) -> Input:
    """Reads the baskets that rules are applied to, and counts the items that those do not know."""
    executor, preparation, known = run.executor, rules.metadata.preparation, rules.dictionary.names.cast(pa.string())
    assert preparation
    # Rules from Parquet or Python have no separator, but names with spaces rule out whitespace.
    separator = preparation.separator or ("," if pc.any(pc.match_substring(known, " ")).as_py() else None)
    read = read_input(executor, job, origin, Purpose(keeps_rows=True, model=model, separator=separator))
    with executor.recording("count items"):
        cuts = [Bins(column, edges) for column, edges in preparation.bins.items()]
        items = NameCounts.of(executor, in_bins(run.context, read.shard, cuts).items, pa.string())
        audit_reading(executor, job, read, items)
        run.facts |= input_facts(read, items, items.commonest(executor))
        unknown = item_counts.unknown(run.context, items.totals, known)
    run.facts["input"] |= dict(zip(("unknown_items", "unknown_occurrences"), unknown, strict=True))
    return read


def preparation_of(miner: Miner) -> Preparation:
    bins = {bins.column: bins.edges for bins in miner.counted.bins}
    options, facts = miner.options, miner.input.facts
    separator = facts.separator if facts.is_separator_chosen else None
    return Preparation(options.fold_case, bool(options.item_map), facts.layout, bins, separator)


def metadata_of(run: Run, content: str, min_count: int, preparation: Preparation) -> Metadata:
    job, document = run.job, run.job.as_document()
    run.facts["min_count"] = min_count
    search = Search(min_count, job.kind, job.min_length, job.max_length, named_items(job, "include"))
    options = document["mine"] | document.get("rules", {})
    options = {name: value for name, value in options.items() if name not in ("itemsets", "max_results")}
    return Metadata(content, run.facts["baskets"], search, preparation, options=options)


def at_threshold_of(job: Job, saved: Metadata) -> Job:
    """With the threshold that saved results were mined at: as their share, if that is what gave their count."""
    assert saved.search
    with contextlib.suppress(InputError):
        by_share = dataclasses.replace(job, min_support=parse("mine", "min_support", saved.options.get("min_support")))
        if by_share.threshold(saved.baskets) == saved.search.min_count:
            return by_share
    return dataclasses.replace(job, min_count=saved.search.min_count)


def basis(run: Run, path: str | None, *contents: str) -> ResultSet:
    """The saved or open result that the job starts from. It must hold one of `contents`."""
    if path:
        return saved_result(run, path, *contents)
    if not isinstance(run.basis, Outcome):
        raise InputError(
            f"The first argument must be the {contents[0]}, as a result of streamfim or the path of its Parquet file, "
            f"not a {type(run.basis).__name__}. The baskets come second."
        )
    if (content := run.basis.result_set.metadata.content) not in contents:
        raise InputError(f"This result holds {content}, not {contents[0]}.")
    return dataclasses.replace(run.basis.result_set, context=run.context)


def saved_result(run: Run, path: str, *contents: str) -> ResultSet:
    advice = f"Make one with: streamfim {_MADE_BY[contents[0]]} INPUT -o FILE.parquet"
    saved = Saved(run.context, path, contents, advice)
    dictionary, spool, size = saved.load()
    assert saved.metadata.search
    run.facts |= {"baskets": dictionary.baskets, "min_count": saved.metadata.search.min_count}
    result_set = ResultSet(run.context, dictionary, stored_parts(run.context, spool), size, saved.metadata)
    if saved.metadata.content == "itemsets":
        return result_set
    return RuleSet(**result_set.fields(), extra=saved.extra, has_improvement="improvement" in saved.extra)


def sorted_by(run: Run, result_set: ResultSet, column: str | None, scope: str = "output") -> ResultSet:
    def sort(record: Pass) -> Spool:
        run.context.profile.begin_stage(result_set.size, "rows")
        return sort_rows(result_set, Order.by_column(result_set, str(column)))

    if not column:
        return result_set
    with run.executor.scope(scope):
        return sorted_result_set(result_set, Step(f"sort by {column}", sort).execute(run.executor))


def as_mined(job: Job, preparation: Preparation) -> Job:
    if preparation.item_map and not job.item_map:
        raise InputError("These rules were made with --item-map. Give the same map here.")
    return dataclasses.replace(job, fold_case=job.fold_case or preparation.fold_case)
