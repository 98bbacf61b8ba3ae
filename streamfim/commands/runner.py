"""Running a command: on this machine or a cluster, with its output written and its scratch files cleared."""

import contextlib
import dataclasses
import gc
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from streamfim.commands import advice, load
from streamfim.commands.extras import Extras
from streamfim.commands.outcome import Outcome
from streamfim.config.job import Job
from streamfim.errors import InputError, OutputClosed
from streamfim.job_run import Run
from streamfim.memory import shares
from streamfim.memory.budget import MIB, THREAD_BYTES, Budget
from streamfim.report.forecast import Forecast
from streamfim.results.result_set import ResultSet
from streamfim.runtime.context import Context
from streamfim.scheduler.executor import Executor
from streamfim.sources import files
from streamfim.sources.listing import held_bytes
from streamfim.sources.misreading import Misreading
from streamfim.sources.source import PythonObject, Source
from streamfim.stores import store_named

_LISTS_IN_A_CHECKPOINT = 3
"""A checkpoint holds the files again: by their real paths, with their sizes and times, and as JSON."""


def execute(job: Job, extras: Extras, inputs: list[str], budget: Budget, outside: int) -> Outcome | Forecast:
    if job.store != "auto":
        store_named(job.store)
    budget = _less_the_file_list(budget, job, inputs, extras.owns_process)
    command = importlib.import_module(f"streamfim.commands.{job.command}").execute

    def start(job: Job, origin: Source, budget: Budget, join: Callable[[Context], Executor] | None = None) -> Any:
        run = Run(job, inputs, budget, outside, extras.progress)
        run.basis = extras.basis
        with _closing_on_failure(run):
            run.executor = join(run.context) if join else run.executor
            found = command(run, origin)
            if isinstance(found, ResultSet):
                found = Outcome(run, found)
                found.deliver()
        return found

    origin = inputs if extras.source is None else PythonObject(extras.source)
    try:
        if job.cluster:
            # Dask is an optional dependency.
            from streamfim.cluster.executor import on_cluster

            return on_cluster(job, inputs, budget, extras.client, start)
        return start(job, origin, budget)
    except Misreading as error:
        # The traceback holds the run's memory, which the trials need.
        misreading = error.with_traceback(None)
    gc.collect()
    found = advice.tried(job, origin, budget, misreading)
    raise InputError(advice.explained(job, misreading, found, is_python=not extras.owns_process))


def open_saved(job: Job, path: str, budget: Budget, outside: int) -> Outcome:
    run = Run(job, [], budget, outside, None)
    with _closing_on_failure(run):
        return Outcome(run, load.execute(run, path))


@contextlib.contextmanager
def _closing_on_failure(run: Run) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        run.close(failed=not isinstance(error, OutputClosed))
        raise


def _less_the_file_list(budget: Budget, job: Job, inputs: list[str], owns_process: bool) -> Budget:
    """The list is held throughout, so the passes size themselves by what it leaves."""
    # A command's budget has already been cut by what its process holds, and so by the list itself.
    lists = (not owns_process) + _LISTS_IN_A_CHECKPOINT * bool(job.work_dir)
    size = (lists * held_bytes(inputs) + files.BYTES_PER_FILE_READ * len(inputs)) // MIB * MIB
    capacity = budget.capacity - size
    if capacity < budget.capacity * (1 - shares.FILE_LIST):
        what = f"the list of {len(inputs):,} input files"
        raise budget.shortage(what, size, shares.FILE_LIST / 2, "join them into fewer files")
    threads = max(1, min(budget.threads, capacity // THREAD_BYTES))
    return dataclasses.replace(budget, threads=threads, capacity=capacity, working=min(budget.working, capacity))
