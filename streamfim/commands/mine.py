"""`streamfim mine`: frequent itemsets."""

from streamfim.commands.common import metadata_of, preparation_of, read_and_count, sorted_by
from streamfim.job_run import Run
from streamfim.results.expand import expanded
from streamfim.results.ordering import check_column
from streamfim.results.result_set import ResultSet
from streamfim.sources.source import Source


def execute(run: Run, origin: Source) -> ResultSet:
    if run.job.sort:
        check_column(["items", "count", "support"], run.job.sort)
    miner = read_and_count(run, origin)
    mined = miner.itemsets()
    run.executor.dismiss()
    # Maximal sets are so at the job's threshold, wherever --top cuts them off.
    min_count = (miner if run.job.kind == "maximal" else mined).goal.min_count
    metadata = metadata_of(run, "itemsets", min_count, preparation_of(miner))
    parts = expanded(run.context, mined.found.compact, mined.goal)
    result_set = ResultSet(run.context, mined.dictionary, parts, int(mined.size), metadata)
    return sorted_by(run, result_set, run.job.sort or (run.job.top and "count") or None)
