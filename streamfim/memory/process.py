"""This process's memory, as the operating system sees it."""

import contextlib
import ctypes
import functools
import os
import re
import sys
from pathlib import Path

import psutil

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_process = functools.cache(psutil.Process)
_CGROUPS = Path("/sys/fs/cgroup")


def resident_bytes() -> int:
    return _process(os.getpid()).memory_info().rss


def high_water_bytes() -> int:
    """The peak so far, where the system tells it. `ru_maxrss` will not do: children inherit it."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) << 10
    return 0


def memory_limit() -> int:
    """The machine's memory, or the container's if that is less."""
    limits = [psutil.virtual_memory().total]
    files = [_CGROUPS / "memory/memory.limit_in_bytes"]
    with contextlib.suppress(OSError):
        group = _CGROUPS / Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2]
        files += [ancestor / "memory.max" for ancestor in (group, *group.parents)]
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


def return_freed_memory() -> None:
    """Allocators keep what was freed, and it stays resident until this is called."""
    if arrow := sys.modules.get("pyarrow.lib"):
        arrow.default_memory_pool().release_unused()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def keep_lean() -> None:
    """For a process of our own: stop Arrow and numba from loading what they merely find installed."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if hasattr(_LIBC, "mallopt"):
        # One heap, which keeps freed buffers for the next chunk and can be trimmed whole after a pass.
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 1 << 30)):
            _LIBC.mallopt(parameter, value)
    sys.meta_path.insert(0, _Unwanted)


class _Unwanted:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
