"""Keeping this process small."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from streamfim import system

Function = TypeVar("Function", bound=Callable[..., Any])

_SPARE_STACK_WORDS = 1 << 15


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


def with_spare_stack(function: Function) -> Function:
    """For a function that imports numba or compiles, both of which make very many calls at a great depth.

    CPython grows its stack by 16 KiB at a time, and maps and unmaps that for each call that crosses the end. A frame
    just over a power of two in size gets twice as much, and the calls beneath it use the rest.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_SPARE_STACK_WORDS)
    return function


def allow_all_imports() -> None:
    """Call before running others' code, which may really need those libraries."""
    if _HiddenLibraries in sys.meta_path:
        sys.meta_path.remove(_HiddenLibraries)


class _HiddenLibraries:
    """An import finder that denies pandas and SciPy, which would take 60 MiB, and Arrow's remote file systems."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ("pandas", "scipy", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
