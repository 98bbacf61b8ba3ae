"""Starting a job. What can be refused at once is refused here, before numba and Arrow are loaded."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamfim import preflight
from streamfim.config.job import Job
from streamfim.jit.precompile import precompile
from streamfim.memory.budget import Budget
from streamfim.memory.process import allow_all_imports
from streamfim.sources import files
from streamfim.system import resident_bytes

forced_working_bytes: int | None = None
"""For tests: passes size themselves as if this were all their memory, so that tiny inputs spill."""


@dataclass
class Extras:
    """What a job takes besides its options."""

    source: Any = None
    """A Python object, in place of input files."""
    basis: Any = None
    """A result, in place of a file of itemsets or rules, or a model."""
    client: Any = None
    progress: Callable[[Any], Any] | None = None
    owns_process: bool = False
    """Whether the budget covers the whole process, or only what the job adds to it."""


def execute(job: Job, extras: Extras) -> Any:
    has_baskets = not (job.command == "rules" and (job.itemsets or extras.basis is not None))
    inputs = files.expand(job.input) if has_baskets and extras.source is None else []
    preflight.check(job, inputs, has_basis=extras.basis is not None)
    budget, outside = prepare(job, extras.owns_process)
    from streamfim import commands

    return commands.execute(job, extras, inputs, budget.after(resident_bytes() - outside), outside)


def load(job: Job, path: str) -> Any:
    files.stamp(path)
    budget, outside = prepare(job, owns_process=False)
    from streamfim import commands

    return commands.load(job, path, budget, outside)


def prepare(job: Job, owns_process: bool) -> tuple[Budget, int]:
    """The budget, and the resident bytes that lie outside it."""
    outside = 0 if owns_process else resident_bytes()
    budget = Budget.divide(job.memory, job.threads, forced_working_bytes)
    plug_in = _plug_in_package(job.store)
    if not budget.is_roomy and not precompile(budget.total, budget.threads, plug_in):
        budget = budget.with_compiler()
    if plug_in:
        # Loaded now, so that the budget allows for whatever it imports.
        allow_all_imports()
        importlib.import_module("streamfim.stores").store_named(job.store)
    return budget, outside


def _plug_in_package(store: str) -> str | None:
    if store == "auto":
        return None
    from importlib import metadata

    packages = [entry.module.partition(".")[0] for entry in metadata.entry_points(group="streamfim.stores", name=store)]
    return next((package for package in packages if package != "streamfim"), None)
