"""Compiling kernels ahead of a run, in child processes, with which the compiler's memory goes away.

Nothing here imports numba: the children must finish before this process grows. A child leaves a *manifest*
for each module, which lists the cache entries of its kernels.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib import util
from pathlib import Path
from typing import Any

from streamfim.errors import StreamfimError
from streamfim.jit import cache
from streamfim.memory.budget import MIB
from streamfim.memory.process import return_freed_memory

_OWN_PACKAGES = ("streamfim", "streamfim.backends")
"""In a checkout the second does not lie inside the first."""
_COMPILER_PACKAGES = ("numba", "llvmlite", "numpy")
_PARENT_BYTES, _CHILD_BYTES, _BYTES_PER_MODULE = 32 * MIB, 220 * MIB, 22 * MIB
_SLOWEST = "streamfim.mining.search"
"""It takes the most memory too, so it goes first, in a child that has compiled nothing else."""
_KERNEL = re.compile(rb"\n@(\w+\.)*kernel\b")
_checked: set[str] = set()


def precompile(memory: int, threads: int, plug_in: str | None, before_compiling: Callable[[], None]) -> bool:
    """Fill the cache with every kernel of streamfim, and of a plug-in's package.

    Returns False if kernels cannot be cached, with this numba or on this disk.
    """
    children = 2 if threads > 1 and memory >= 2 * _CHILD_BYTES + _PARENT_BYTES else 1
    most_bytes = (memory - _PARENT_BYTES) // children - _BYTES_PER_MODULE
    modules, before = sorted(_kernel_modules(plug_in), key=lambda module: module != _SLOWEST), None
    while (cold := [module for module in modules if not _is_compiled(module)]) and cold != before:
        if cache.read(_manifest(cold[0])) == b"null":
            return False
        before_compiling()
        return_freed_memory()
        cache.announce_compiling()
        _run_children([cold[first::children] for first in range(min(children, len(cold)))], most_bytes)
        before = cold
    return not cold


def write_manifest(module: str, entries: Sequence[str] | None) -> None:
    """None says that this numba's kernels cannot be cached, which spares later runs the attempt."""
    cache.write(_manifest(module), json.dumps(entries).encode())


@functools.cache
def _kernel_modules(plug_in: str | None) -> list[str]:
    sources = dict(source for package in filter(None, [*_OWN_PACKAGES, plug_in]) for source in _sources(package))
    return [module for module, text in sources.items() if _KERNEL.search(text)]


def _run_children(shares: list[list[str]], most_bytes: int) -> None:
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache.folder().parent), "PYTHONPATH": os.pathsep.join(sys.path)}
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        children = []
        for share in shares:
            command = [sys.executable, "-P", "-m", "streamfim.jit", str(most_bytes), *share]
            children.append(stack.enter_context(subprocess.Popen(command, env=environment, **streams)))
            stack.callback(children[-1].kill)
        for child in children:
            cause = "".join(child.communicate()[1].decode(errors="replace").splitlines()[-1:])
            if child.returncode:
                raise StreamfimError(f"Compiling the kernels into {cache.folder()} failed. {cause}")


def _is_compiled(module: str) -> bool:
    if module not in _checked:
        entries = json.loads(cache.read(_manifest(module)) or "null")
        _checked.update([module] if entries is not None and all(map(cache.read, entries)) else [])
    return module in _checked


def _manifest(module: str) -> str:
    return cache.entry_name(module, _installation(module.partition(".")[0]), ".json")


@functools.cache
def _installation(package: str) -> str:
    """Changes whenever the package's kernels might. Their entries are named by what they really depend on."""
    digest = hashlib.sha256()
    for name in _COMPILER_PACKAGES:
        origin = _origin(name)
        # The name of its metadata folder has its version, and is found far quicker than by `importlib.metadata`.
        installed = sorted(origin.parent.parent.glob(f"{name}-*"))
        digest.update(repr((origin, origin.stat().st_mtime_ns, installed)).encode())
    for name in dict.fromkeys([*_OWN_PACKAGES, package]):
        for module, text in _sources(name):
            digest.update(module.encode() + text)
    return digest.hexdigest()


@functools.cache
def _sources(package: str) -> list[tuple[str, bytes]]:
    origin = _origin(package)
    if origin.name != "__init__.py":
        return [(package, origin.read_bytes())]
    sources = []
    # Not pathlib, which would take a fiftieth of a short run.
    for folder, folders, files in os.walk(top := str(origin.parent)):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for file in sorted(file for file in files if file.endswith(".py")):
            module = f"{package}{folder.removeprefix(top).replace(os.sep, '.')}.{file.removesuffix('.py')}"
            with open(f"{folder}/{file}", "rb") as source:  # noqa: PTH123
                sources.append((module.removesuffix(".__init__"), source.read()))
    return sources


def _origin(package: str) -> Path:
    spec = util.find_spec(package)
    if spec is None:
        raise StreamfimError(f"The package {package} is not installed.")
    return Path(str(spec.origin))
