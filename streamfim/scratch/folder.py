"""A run's private folder. It is made when the first byte spills, and only its own files are deleted."""

import contextlib
import itertools
import os
import re
import shutil
import socket
import tempfile
import threading
import time
import zlib
from pathlib import Path

from streamfim import system
from streamfim.errors import InputError, StreamfimError
from streamfim.memory.budget import format_bytes

_LOCK = "streamfim.lock"
_OWN_FILE = re.compile(r"\d+\.(spill|store|json|draft|tape|lmdb)")
"""The last two are in the checkpoints of release 0.1.0, which are cleared like any other that cannot be used."""
_TEMPORARY = "streamfim-run-"
_TEMPORARY_HERE = f"{_TEMPORARY}{zlib.crc32(socket.gethostname().encode()):08x}-"
_CLAIM_ATTEMPTS = 5
"""Another run may take a new folder for an abandoned one in the moment before it is locked."""
_SECONDS_UNTIL_ABANDONED_ELSEWHERE = 7 * 24 * 3600
"""Some network file systems keep locks on each machine, so another machine's folder is judged by its age too."""


class WorkFolder:
    """Holds a run's scratch files, under a lock that tells other runs that it is in use."""

    def __init__(self, work_dir: Path | None, name: str | None = None) -> None:
        """A folder with a `name` can be found again, and so outlives a failed run."""
        self._work_dir = work_dir and work_dir.absolute()
        self._mutex = threading.Lock()
        self._numbers = itertools.count()
        self._lock: system.Lock | None = None
        self._path: Path | None = None
        self._process = os.getpid()
        if self._work_dir:
            try:
                self._work_dir.mkdir(0o700, parents=True, exist_ok=True)
                if name is None or not self._claim(self._work_dir / name):
                    self._claim_temporary()
            except OSError as error:
                raise InputError(f"Cannot use --work-dir {work_dir}: {error.strerror}.") from None

    @property
    def parent(self) -> Path:
        return self._work_dir or system.temporary_folder()

    @property
    def path(self) -> Path:
        with self._mutex:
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

    def delete(self, file: Path) -> None:
        """A forked child leaves the files to its parent. One that Windows still has open goes with the folder."""
        if os.getpid() == self._process:
            with contextlib.suppress(OSError):
                file.unlink()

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
        if os.getpid() != self._process:
            return
        with self._mutex:
            if self._path and self._lock:
                lock, self._lock = self._lock, None
                if keep:
                    lock.release()
                else:
                    _remove(self._path, lock)

    def _claim_temporary(self) -> None:
        clear_abandoned(self._work_dir)
        if not self._work_dir and system.is_in_memory(self.parent):
            raise self.shortage("that folder is held in memory, which would break the budget")
        for _ in range(_CLAIM_ATTEMPTS):
            if self._claim(Path(tempfile.mkdtemp(prefix=_TEMPORARY_HERE, dir=self.parent))):
                return
        raise StreamfimError(f"Cannot lock a folder of its own in {self.parent}. Name another with --work-dir.")

    def _claim(self, path: Path) -> bool:
        path.mkdir(0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self._lock = _locked(path)
        self._path = path if self._lock else None
        return self._path is not None


def clear_abandoned(work_dir: Path | None = None) -> None:
    """Delete the temporary folders of runs that were killed: nobody holds their lock."""
    for path in (work_dir or system.temporary_folder()).glob(f"{_TEMPORARY}*"):
        with contextlib.suppress(OSError):
            is_old = time.time() - path.stat().st_mtime > _SECONDS_UNTIL_ABANDONED_ELSEWHERE
            if (is_old or path.name.startswith(_TEMPORARY_HERE)) and (lock := _locked(path)):
                _remove(path, lock)


def _locked(path: Path) -> system.Lock | None:
    """The folder's lock, unless another run holds it or the folder is another user's."""
    # A network file system may give new files an owner other than the user.
    with tempfile.TemporaryFile(dir=path.parent) as probe:
        if path.is_symlink() or path.stat().st_uid != os.fstat(probe.fileno()).st_uid:
            return None
    lock = system.Lock(path / _LOCK)
    return lock if lock.acquire() else None


def _own_files(path: Path) -> list[Path]:
    return [file for file in path.iterdir() if _OWN_FILE.fullmatch(file.name)]


def _remove(path: Path, lock: system.Lock) -> None:
    """What cannot be deleted now is left to the next run."""
    with contextlib.suppress(OSError):
        system.free_in_background(files := _own_files(path))
        for file in files:
            with contextlib.suppress(OSError):
                file.unlink()
    lock.release()
    with contextlib.suppress(OSError):
        path.rmdir()
