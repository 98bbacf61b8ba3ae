"""A run's private folder. It is made when the first byte spills, and only its own files are deleted."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import psutil

from streamfim.errors import InputError, StreamfimError
from streamfim.memory.budget import GIB, format_bytes

_LOCK = "streamfim.lock"
_OWN_FILE = re.compile(r"\d+\.(tape|lmdb|json|draft)")
_TEMPORARY_PREFIX = "streamfim-run-"
_MOST_FILES_HELD = 512


class WorkFolder:
    def __init__(self, work_dir: Path | None, name: str | None = None) -> None:
        """A folder with a `name` can be found again, and so outlives a failed run."""
        self._work_dir = work_dir
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._descriptor: int | None = None
        self._path: Path | None = None
        if work_dir:
            try:
                work_dir.mkdir(0o700, parents=True, exist_ok=True)
                if name is None or not self._claim(work_dir / name):
                    self._claim_temporary()
            except OSError as error:
                raise InputError(f"Cannot use --work-dir {work_dir}: {error.strerror}.") from None

    @property
    def parent(self) -> Path:
        return self._work_dir or _default_parent()

    @property
    def path(self) -> Path:
        with self._lock:
            if self._path is None:
                self._claim_temporary()
        assert self._path
        return self._path

    def new_file(self, suffix: str) -> Path:
        """An empty file that only this user can read."""
        while True:
            with contextlib.suppress(FileExistsError):
                path = self.path / f"{next(self._numbers)}.{suffix}"
                path.touch(0o600, exist_ok=False)
                return path

    def files(self) -> list[Path]:
        return _own_files(self.path)

    def require_space(self, size: int) -> None:
        free = shutil.disk_usage(self.parent).free
        if size > free:
            raise self.shortage(f"the run needs about {format_bytes(size)} more, and {format_bytes(free)} is free")

    def shortage(self, cause: str) -> StreamfimError:
        return StreamfimError(
            f"Not enough scratch space in {self.parent}: {cause}. Name a folder on a larger disk with --work-dir."
        )

    def close(self, keep: bool = False) -> None:
        with self._lock:
            if self._path and self._descriptor is not None:
                if not keep:
                    _free_later(self._path)
                    _remove(self._path)
                os.close(self._descriptor)
                self._descriptor = None

    def _claim_temporary(self) -> None:
        clear_abandoned(self._work_dir)
        if not self._work_dir and _is_in_memory(self.parent):
            raise self.shortage("that folder is held in memory, which would break the budget")
        while not self._claim(Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX, dir=self.parent))):
            pass

    def _claim(self, path: Path) -> bool:
        path.mkdir(0o700, exist_ok=True)
        self._descriptor = _lock_folder(path, os.O_CREAT)
        self._path = None if self._descriptor is None else path
        return self._path is not None


def clear_abandoned(work_dir: Path | None = None) -> None:
    """Delete the temporary folders of runs that were killed: nobody holds their lock."""
    for path in (work_dir or _default_parent()).glob(f"{_TEMPORARY_PREFIX}*"):
        with contextlib.suppress(OSError):
            if (descriptor := _lock_folder(path)) is not None:
                _remove(path)
                os.close(descriptor)


def _lock_folder(path: Path, flags: int = 0) -> int | None:
    if path.is_symlink() or path.stat().st_uid != os.getuid():
        return None
    descriptor = os.open(path / _LOCK, os.O_RDWR | flags, 0o600)
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # No links: the folder's last owner removed it between the open and the lock.
        if os.fstat(descriptor).st_nlink:
            return descriptor
    os.close(descriptor)
    return None


def _own_files(path: Path) -> list[Path]:
    return [file for file in path.iterdir() if _OWN_FILE.fullmatch(file.name)]


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        for file in [*_own_files(path), path / _LOCK]:
            file.unlink(missing_ok=True)
        path.rmdir()


def _free_later(path: Path) -> None:
    """Freeing gigabytes takes seconds, which would hold up Ctrl-C. It falls to whoever has a deleted file open last."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        largest = sorted(((file.stat().st_size, file) for file in _own_files(path)), reverse=True)[:_MOST_FILES_HELD]
        if sum(size for size, _ in largest) > GIB // 2:
            held, null = [stack.enter_context(file.open("rb")).fileno() for _, file in largest], subprocess.DEVNULL
            holder = subprocess.Popen(["sleep", "2"], stdin=null, stdout=null, stderr=null, pass_fds=held)
            threading.Thread(target=holder.wait, daemon=True).start()


def _default_parent() -> Path:
    usual = Path(tempfile.gettempdir())
    on_disk = (path for path in (usual, Path("/var/tmp")) if os.access(path, os.W_OK) and not _is_in_memory(path))
    return next(on_disk, usual)


def _is_in_memory(path: Path) -> bool:
    # Of two mounts on one folder the later one counts.
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = path.resolve()
    return next((mounts[at] for at in (real, *real.parents) if at in mounts), "") in ("tmpfs", "ramfs")
