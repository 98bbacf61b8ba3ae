"""Starting a job. What can be refused at once is refused here, before numba and Arrow are loaded."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamfim import preflight
from streamfim.config.job import Job
from streamfim.jit.cache import compile_in_children
from streamfim.memory.budget import Budget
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
    budget, outside = prepare(dataclasses.replace(job, command="rules"), owns_process=False)
    from streamfim import commands

    return commands.load(job, path, budget, outside)


def prepare(job: Job, owns_process: bool) -> tuple[Budget, int]:
    """The budget, and the resident bytes that lie outside it."""
    outside = 0 if owns_process else resident_bytes()
    budget = Budget.divide(job.memory, job.threads, forced_working_bytes)
    if not budget.is_roomy:
        compile_in_children(kernel_modules(job, is_call=not owns_process), budget.total, budget.threads)
    return budget, outside


def kernel_modules(job: Job, is_call: bool) -> list[str]:
    """The modules whose kernels the job may come to need. A caller may go on to show or sort the result."""
    searches = job.command not in ("recommend", "predict")
    uses_rules = job.command not in ("mine", "plan")
    wanted = {
        "mining.search": searches,
        "items.spans items.names items.vocabulary scratch.partitions scratch.records mining.sweep results.rows": True,
        "sources.tokenise sources.pages": True,
        "sources.cells": job.layout
        or job.is_long
        or job.ignore_column
        or job.class_column
        or job.item_map
        or not searches,
        "sources.grouping": job.is_long or job.command == "predict",
        "mining.findings mining.dense mining.counting mining.projection results.expand": searches,
        "mining.pairs backends.triangular backends.triples backends.buckets": searches,
        "mining.candidates": job.algorithm != "auto",
        "results.ordering": is_call or uses_rules or job.sort or job.top or job.report or not job.output,
        "association.subsets association.consequents association.redundancy association.measures": uses_rules,
        "association.matching": job.command in ("train", "recommend", "predict"),
    }
    return [f"streamfim.{module}" for modules, is_wanted in wanted.items() if is_wanted for module in modules.split()]
