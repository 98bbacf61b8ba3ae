"""What several commands do."""

import contextlib
import dataclasses

from streamfim.commands.outcome import Outcome
from streamfim.config.job import Job, parse
from streamfim.errors import InputError
from streamfim.job_run import Run
from streamfim.report.summary import input_facts
from streamfim.results.metadata import Metadata, Preparation, Search
from streamfim.results.ordering import Order, sort_rows, sorted_result_set
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.results.rows import stored_parts
from streamfim.results.saved import Saved
from streamfim.runtime.profile import Pass
from streamfim.scheduler.frequent_items import named_items
from streamfim.scheduler.miner import Miner
from streamfim.scheduler.plan import Step
from streamfim.scratch.spool import Spool
from streamfim.sources.source import Source

_MADE_BY = {"itemsets": "mine", "rules": "rules", "model": "train --class-column COLUMN"}


def read_and_count(run: Run, origin: Source) -> Miner:
    miner = Miner(run.executor, run.job, origin)
    run.facts |= input_facts(miner.input, miner.items)
    return miner


def preparation_of(miner: Miner) -> Preparation:
    bins = {bins.column: bins.edges for bins in miner.counted.bins}
    return Preparation(miner.options.fold_case, bool(miner.options.item_map), miner.input.facts.layout, bins)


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
