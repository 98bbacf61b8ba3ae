"""Readying a process for a job, before numba and Arrow are loaded: its budget, its kernels and its plug-in."""

import importlib
from collections.abc import Callable

from streamfim.jit.precompile import precompile
from streamfim.memory.budget import Budget
from streamfim.memory.process import allow_all_imports
from streamfim.options.options import Options
from streamfim.system import resident_bytes

forced_working_bytes: int | None = None
"""For tests: passes size themselves as if this were all their memory, so that tiny inputs spill."""


def prepare(
    options: Options, owns_process: bool, before_compiling: Callable[[], None] = lambda: None
) -> tuple[Budget, int]:
    """The budget, and the resident bytes that lie outside it."""
    outside = 0 if owns_process else resident_bytes()
    budget = Budget.divide(options.memory, options.threads, forced_working_bytes)
    plug_in = _plug_in_package(options.store)
    if not budget.is_roomy and not precompile(budget.total, budget.threads, plug_in, before_compiling):
        budget = budget.with_compiler()
    if plug_in:
        # Loaded now, so that the budget allows for whatever it imports.
        allow_all_imports()
        importlib.import_module("streamfim.stores").store_named(options.store)
    return budget, outside


def _plug_in_package(store: str) -> str | None:
    if store == "auto":
        return None
    from importlib import metadata

    packages = [entry.module.partition(".")[0] for entry in metadata.entry_points(group="streamfim.stores", name=store)]
    return next((package for package in packages if package != "streamfim"), None)
