"""`streamfim init`: a job for a file, judging by its start."""

import contextlib
from typing import Any

from streamfim.config.documents import commented_job
from streamfim.config.job import Job
from streamfim.escapes import printable
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from streamfim.sources import files, source
from streamfim.sources.guard import NotBaskets
from streamfim.sources.reading import Reading


def job_for(command: str, given: dict[str, Any]) -> str:
    try:
        remark = _describe(Job.of(command, given))
    except NotBaskets as advice:
        given = given | advice.options
        remark = f"The input looks like {advice.what}. Check the columns below; it has: {advice.columns}."
    given = {name: value[0] if isinstance(value, tuple) and len(value) == 1 else value for name, value in given.items()}
    given |= {"min_support": "1%", "output": f"{'itemsets' if command == 'mine' else 'rules'}.parquet"}
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    return commented_job(command, given, printable(remark))


def _describe(job: Job) -> str:
    reading = Reading(Context(Budget.divide(None, 1), WorkFolder(None)), job)
    with contextlib.closing(source.tasks(reading, files.expand(job.input))) as tasks:
        next(tasks, None)
    return f"The input is read as {'; '.join(reading.facts.descriptions) or 'empty'}."
