"""Where compiled kernels are kept, and compiling them ahead in a child process.

Nothing here imports numba: the child must finish before this process grows.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import util
from pathlib import Path

from streamfim import system
from streamfim.errors import StreamfimError
from streamfim.memory.budget import MIB

log = logging.getLogger("streamfim")

_PACKAGES = ("numba", "streamfim", "streamfim.backends")
_PARENT_BYTES, _CHILD_BYTES, _BYTES_PER_MODULE = 28 * MIB, 230 * MIB, 14 * MIB


@functools.cache
def folder() -> Path:
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(parent).absolute() / "streamfim"
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        parent = tempfile.mkdtemp(prefix="streamfim-kernels-")
        atexit.register(shutil.rmtree, parent, ignore_errors=True)
        path = Path(parent) / "streamfim"
        path.mkdir()
    return path


def store(path: Path, content: bytes) -> None:
    """Write a whole file or none: other runs read the cache at the same time."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)


@functools.cache
def announce_compiling() -> None:
    log.info("Compiling the kernels for this machine. Later runs skip this.")


def compile_in_children(modules: Sequence[str], memory: int, threads: int) -> None:
    """Fill the cache for these modules, the slowest of which comes first. The compiler's memory leaves with a child."""
    lanes = 2 if threads > 1 and memory >= 2 * _CHILD_BYTES + _PARENT_BYTES else 1
    enough = (memory - _PARENT_BYTES) // lanes - _BYTES_PER_MODULE
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder().parent), "PYTHONPATH": os.pathsep.join(sys.path)}
    before = None
    while (cold := [module for module in modules if not _is_compiled(module)]) and cold != before:
        announce_compiling()
        before, shares = cold, filter(None, [cold[:1], cold[1:]] if lanes == 2 else [cold])
        with contextlib.ExitStack() as stack:
            children = []
            for share in shares:
                command = [sys.executable, "-P", "-m", "streamfim.jit", str(enough), *share]
                child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
                children.append(stack.enter_context(child))
                stack.callback(child.kill)
            for child in children:
                errors = child.communicate()[1].decode().splitlines()[-1:]
                if child.returncode:
                    raise StreamfimError(f"Compiling the kernels into {folder()} failed. {''.join(errors)}")


def mark_compiled(module: str, files: Sequence[Path]) -> None:
    store(_receipt(module), json.dumps({file.name: file.stat().st_size for file in files}).encode())


def _is_compiled(module: str) -> bool:
    try:
        sizes = json.loads(_receipt(module).read_bytes())
        return all((folder() / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _receipt(module: str) -> Path:
    return folder() / f"{module}-{_installation()}.json"


@functools.cache
def _installation() -> str:
    """Changes whenever the kernels might. Each kernel's own file is named by what it really depends on."""
    numba, *packages = (Path(str(spec and spec.origin)) for spec in map(util.find_spec, _PACKAGES))
    sources = [numba, *(source for package in packages for source in sorted(package.parent.rglob("*.py")))]
    processor = sorted(pair for pair in os.environ.items() if pair[0].startswith(("NUMBA_CPU", "NUMBA_BOUNDS")))
    identity = sys.version, system.processor(), processor, [(source, source.stat().st_mtime_ns) for source in sources]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
