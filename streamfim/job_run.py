"""A run: what a job holds from its start until its result is closed."""

import dataclasses
import hashlib
import json
import logging
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamfim.config.job import Job
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scheduler.checkpoint import Checkpoint
from streamfim.scheduler.executor import Executor
from streamfim.scratch.folder import WorkFolder, clear_abandoned
from streamfim.sources.files import stamp
from streamfim.version import VERSION

log = logging.getLogger("streamfim")


class Run:
    """A job's context, executor and work folder, and the facts for its report."""

    def __init__(
        self, job: Job, inputs: list[str], budget: Budget, outside: int, progress: Callable[[Any], Any] | None
    ) -> None:
        self.job = job
        self.outside = outside
        """The resident bytes that the caller had before, which the budget does not cover."""
        self.facts: dict[str, Any] = {}
        """For the report."""
        self.basis: object = None
        """A result whose scratch data this run still reads."""
        read = [*inputs, *filter(None, [job.item_map])] if job.work_dir else []
        stamps = {os.path.realpath(file): stamp(file) for file in read}
        can_resume = job.work_dir and inputs and all(stamps.values()) and not job.cluster
        settings = _settings(job, budget)
        family = f"streamfim-job-{_digest(list(stamps))}"
        name = f"{family}-{_digest(settings)}" if can_resume else None
        clear_abandoned()
        self._folder = WorkFolder(Path(job.work_dir) if job.work_dir else None, name)
        self.context = Context(budget, self._folder, progress)
        self.context.profile.outside = outside
        self._checkpoint = None
        if can_resume and self._folder.path.name == name:
            identity = {"streamfim": VERSION, "a setting": settings, **stamps}
            try:
                self._checkpoint = Checkpoint(self.context.scratch, self.context.profile, identity, job.resume)
            except BaseException:
                self._folder.close(keep=True)
                raise
            others = [path for path in self._folder.parent.glob(f"{family}-*") if path.name != name]
            for other in others if job.resume and not self._checkpoint.has_steps else ():
                log.warning("%s is a checkpoint of this input with other settings, and is left as it is.", other)
        weakref.finalize(self, self._folder.close)
        self.executor = Executor(self.context, self._checkpoint)

    def close(self, failed: bool = False) -> None:
        """A checkpoint outlives a failure."""
        self._folder.close(keep=failed and self._checkpoint is not None and self._checkpoint.has_steps)


def _settings(job: Job, budget: Budget) -> list[Any]:
    """All besides the input that decides which steps the job takes and what they give."""
    unimportant: dict[str, Any] = dict.fromkeys(["item_map", "work_dir", "resume", "memory", "threads", "max_results"])
    document = dataclasses.replace(job, input=(), **unimportant).as_document() | {"output": job.sort}
    return [document, dataclasses.astuple(budget)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
