"""The folder of compiled kernels. Every entry has a checksum, and one that is not used for long is deleted."""

import atexit
import contextlib
import functools
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import time
import uuid
from pathlib import Path

import platformdirs

from streamfim import atomic, system
from streamfim.memory.budget import MIB

log = logging.getLogger("streamfim")

_KEPT_SECONDS = 30 * 24 * 3600
_KEPT_BYTES = 128 * MIB
"""Room for the kernels of some twenty installations."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_HARMLESS_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")


@functools.cache
def folder() -> Path:
    path = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()).absolute() / "streamfim"
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        # Not tempfile, which on Windows tries a read-only folder for ever.
        (probe := path / f"{os.getpid()}.draft").touch()
        probe.unlink(missing_ok=True)
    except OSError:
        parent, owner = tempfile.mkdtemp(prefix="streamfim-kernels-"), os.getpid()
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(parent, ignore_errors=True))
        path = Path(parent) / "streamfim"
        path.mkdir()
    return path


def entry_name(stem: str, identity: object, suffix: str) -> str:
    """A name that changes with `identity`, with Python, with numba's settings and with the processor."""
    return f"{stem}-{hashlib.sha256(repr((_toolchain(), identity)).encode()).hexdigest()[:24]}{suffix}"


def read(name: str) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        content = (folder() / name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(folder() / name)
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def write(name: str, payload: bytes) -> None:
    """A whole entry or none, since other runs read the cache at the same time. A full disk is no error."""
    _prune()
    with contextlib.suppress(OSError), atomic.writing(folder() / name, folder() / f"{uuid.uuid4().hex}.draft") as file:
        file.write(hashlib.sha256(payload).digest() + payload)


@functools.cache
def announce_compiling() -> None:
    log.info("Compiling the kernels for this machine. Later runs skip this.")


@functools.cache
def _toolchain() -> object:
    settings = [(name, value) for name, value in os.environ.items() if name.startswith("NUMBA_")]
    settings = sorted(setting for setting in settings if setting[0] not in _HARMLESS_SETTINGS)
    file = Path(".numba_config.yaml")
    return sys.version, system.processor(), settings, file.read_bytes() if os.access(file, os.R_OK) else None


@functools.cache
def _prune() -> None:
    """Once in each process that compiles. An entry's time is that of its last use."""
    entries, kept = [], 0
    for path in folder().iterdir():
        with contextlib.suppress(OSError):
            entries += [(path.stat(), path)] if path.suffix in (".nbc", ".json", ".draft") else []
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        kept += status.st_size
        if kept > _KEPT_BYTES or time.time() - status.st_mtime > _KEPT_SECONDS:
            with contextlib.suppress(OSError):
                path.unlink()
