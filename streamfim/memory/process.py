"""Keeping this process small."""

import os
import sys

from streamfim import system


def return_freed_memory() -> None:
    """Allocators keep what was freed, and it stays resident until this is called."""
    if arrow := sys.modules.get("pyarrow.lib"):
        arrow.default_memory_pool().release_unused()
    system.trim_allocator()


def keep_lean() -> None:
    """For a process of our own: stop Arrow and numba from loading what they merely find installed."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.pop("NUMBA_DISABLE_JIT", None)
    system.tune_allocator()
    sys.meta_path.insert(0, _HiddenLibraries)


def allow_all_imports() -> None:
    """Call before running others' code, which may really need those libraries."""
    if _HiddenLibraries in sys.meta_path:
        sys.meta_path.remove(_HiddenLibraries)


class _HiddenLibraries:
    """An import finder that denies pandas and SciPy, which would take 60 MiB."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
