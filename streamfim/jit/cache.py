"""Where compiled kernels are kept, and compiling them ahead in a child process.

Nothing here imports numba: the child must finish before this process grows.
"""

import atexit
import functools
import hashlib
import json
import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata, util
from pathlib import Path

import platformdirs

from streamfim.errors import StreamfimError

log = logging.getLogger("streamfim")


@functools.cache
def folder() -> Path:
    path = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "streamfim"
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


def compile_in_child(modules: Sequence[str]) -> None:
    """Fill the cache for these modules. The compiler's memory leaves with the child."""
    cold = [module for module in modules if not _is_compiled(module)]
    if not cold:
        return
    announce_compiling()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder().parent), "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        [sys.executable, "-m", "streamfim.jit", *cold],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if child.returncode:
        raise StreamfimError(f"Compiling the kernels failed: {''.join(child.stderr.splitlines()[-1:])}")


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
    digest = hashlib.sha256(f"{sys.version} {platform.node()} {metadata.version('numba')}".encode())
    digest.update(repr(sorted(pair for pair in os.environ.items() if "NUMBA_CPU" in pair[0])).encode())
    for package in ("streamfim", "streamfim.backends"):
        spec = util.find_spec(package)
        assert spec and spec.origin
        for source in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
