"""`streamfim init`: a job for a file, judging by its start."""

from typing import Any

from streamfim.commands import advice
from streamfim.config.documents import commented_job
from streamfim.config.job import Job
from streamfim.errors import InputError
from streamfim.escapes import printable
from streamfim.memory.budget import Budget
from streamfim.options.options import OPTIONS
from streamfim.report.summary import braced
from streamfim.sources import files
from streamfim.sources.misreading import Misreading


def job_for(command: str, given: dict[str, Any]) -> str:
    job, budget = Job.of(command, given), Budget.divide(None, 1)
    inputs = files.expand(job.input, Budget.divide(job.memory, 1))
    try:
        read = advice.read_start(job, inputs, budget)
        what, first_baskets = "; ".join(read.facts.descriptions), read.first_baskets
    except Misreading as misreading:
        found = advice.tried(job, inputs, budget, misreading)
        if len(found.fits) != 1:
            raise InputError(_choices(job, misreading, found)) from None
        what, changes, first_baskets = found.fits[0]
        job = advice.changed(job, changes)
    remark = f"The input is read as {what}. It starts {' '.join(map(braced, first_baskets))}."
    options = {name: _as_written(job, name) for name in OPTIONS if job.sets(name)}
    options |= {"min_support": "1%", "output": f"{'itemsets' if command == 'mine' else 'rules'}.parquet"}
    return commented_job(command, options, printable(remark))


def _choices(job: Job, misreading: Misreading, found: advice.Advice) -> str:
    """As a run's refusal, with commands that write the job."""
    named = " --command mine" * (job.command == "mine")
    return advice.explained(job, misreading, found, False).replace(
        f"  streamfim {job.command}", f"  streamfim init{named}"
    )


def _as_written(job: Job, name: str) -> Any:
    values = advice.plain_values(name, getattr(job, name))
    return values[0] if len(values) == 1 else values
