"""`streamfim.load`: a saved result, open again."""

from streamfim.commands.common import at_threshold_of, saved_result
from streamfim.job_run import Run
from streamfim.results.metadata import MINED
from streamfim.results.result_set import ResultSet


def execute(run: Run, path: str) -> ResultSet:
    result_set = saved_result(run, path, *MINED)
    run.job = at_threshold_of(run.job, result_set.metadata)
    return result_set
