"""All that differs between Linux, Windows and macOS. No other module asks which system it is on."""

import contextlib
import ctypes
import errno
import functools
import math
import mmap
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import psutil

_IS_WINDOWS = sys.platform == "win32"
_PROC = Path("/proc")

_GLIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_HUGE_PAGE = 2 << 20
_QUICK_TO_DELETE = 512 << 20
_MOST_FILES_HELD_OPEN = 512

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGBREAK") if hasattr(signal, name)]
"""The polite requests to end, besides Ctrl-C."""

_process = functools.cache(psutil.Process)


def resident_bytes() -> int:
    return _process(os.getpid()).memory_info().rss


def high_water_bytes() -> int:
    """The peak so far, or 0 where the system does not tell it. `ru_maxrss` will not do: children inherit it."""
    if found := re.search(r"VmHWM:\s*(\d+) kB", _text_of(_PROC / "self/status")):
        return int(found[1]) << 10
    return getattr(_process(os.getpid()).memory_info(), "peak_wset", 0)


def anonymous_memory(size: int, will_be_filled: bool) -> mmap.mmap:
    """Zeroed pages that go back to the system when they are dropped, whatever the allocator."""
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    populate = getattr(mmap, "MAP_POPULATE", 0) if will_be_filled and size < _HUGE_PAGE else 0
    region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | populate)
    if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            region.madvise(mmap.MADV_HUGEPAGE)
    return region


def tune_allocator() -> None:
    """One heap, which keeps freed buffers for the next chunk and can be trimmed whole after a pass."""
    if mallopt := getattr(_GLIBC, "mallopt", None):
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 1 << 30)):
            mallopt(parameter, value)


def trim_allocator() -> None:
    if malloc_trim := getattr(_GLIBC, "malloc_trim", None):
        malloc_trim(0)


def memory_limit() -> int:
    """The machine's memory, or less if a container or a Slurm job sets a limit."""
    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(_text_of(group / name))
    limits += [mib << 20 for mib in _numbers(os.environ.get("SLURM_MEM_PER_NODE", ""))]
    for mib in _numbers(os.environ.get("SLURM_MEM_PER_CPU", "")):
        limits += [cores * mib << 20 for cores in _slurm_cores()]
    return min(limits)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if a container or a Slurm job sets a quota."""
    process = _process(os.getpid())
    limits = [len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match _numbers(" ".join(_text_of(group / name) for name in files)):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits + _slurm_cores())


def processor() -> str:
    """Text that changes when the processor does."""
    description = r"^(?:model name|flags|Features|CPU part)\s*:.*"
    with contextlib.suppress(OSError), (_PROC / "cpuinfo").open(encoding="ascii", errors="replace") as file:
        if found := re.findall(description, file.read(8192).partition("\n\n")[0], re.MULTILINE):
            return " ".join(found)
    # macOS names its processor only through a subprocess. But no processor is changed without a restart.
    return f"{socket.gethostname()} {os.environ.get('PROCESSOR_IDENTIFIER') or psutil.boot_time() // 60}"


def is_in_memory(folder: Path) -> bool:
    """Whether files in this folder take memory, as on tmpfs."""
    if _IS_WINDOWS:
        return False
    # Of two mounts on one folder the later one counts.
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = folder.resolve()
    return next((mounts[at] for at in (real, *real.parents) if at in mounts), "") in ("tmpfs", "ramfs")


def temporary_folder() -> Path:
    """The system's, or one on disk if that is held in memory."""
    usual = Path(tempfile.gettempdir())
    on_disk = (path for path in (usual, Path("/var/tmp")) if os.access(path, os.W_OK) and not is_in_memory(path))
    return next(on_disk, usual)


def write_at(path: Path, position: int, data: memoryview) -> None:
    """Into a file that exists, with few system calls, since each lets another thread take the interpreter."""
    descriptor = os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0))
    try:
        while data:
            if sys.platform == "win32":
                os.lseek(descriptor, position, os.SEEK_SET)
                written = os.write(descriptor, data)
            else:
                written = os.pwrite(descriptor, data, position)
            data, position = data[written:], position + written
    finally:
        os.close(descriptor)


def free_in_background(files: Sequence[Path]) -> None:
    """Call before deleting files. Freeing gigabytes takes seconds, and falls to whoever has a file open last."""
    if _IS_WINDOWS:
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        largest = sorted(((file.stat().st_size, file) for file in files), reverse=True)[:_MOST_FILES_HELD_OPEN]
        if sum(size for size, _ in largest) > _QUICK_TO_DELETE:
            held, null = [stack.enter_context(file.open("rb")).fileno() for _, file in largest], subprocess.DEVNULL
            holder = subprocess.Popen(["sleep", "2"], stdin=null, stdout=null, stderr=null, pass_fds=held)
            threading.Thread(target=holder.wait, daemon=True).start()


class Lock:
    """A lock between processes, in a file of its own. A holder that is killed gives it up."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def acquire(self) -> bool:
        """False if another holds it."""
        # Imported late, since many short runs lock nothing.
        import filelock

        # Where a file system has no locks, as on Lustre or on NFS without its lock service, a file that names
        # its holder stands in.
        for kind, path in ((filelock.FileLock, self._path), (filelock.SoftFileLock, f"{self._path}-holder")):
            self._lock = kind(path, mode=0o600, thread_local=False, blocking=False)
            try:
                return bool(self._lock.acquire())
            except filelock.Timeout:
                break
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
        return False

    def release(self) -> None:
        """Also deletes the file: while it is still locked, but for Windows, which cannot delete an open file."""
        if _IS_WINDOWS:
            self._lock.release()
        with contextlib.suppress(OSError):
            self._path.unlink()
        self._lock.release()


def widen_pipe(file: IO[bytes]) -> None:
    """A larger buffer lets the writer run ahead. Only Linux offers one."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, 1 << 20)


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write failed because the reader has gone."""
    return isinstance(error, BrokenPipeError) or (_IS_WINDOWS and error.errno == errno.EINVAL)


def shell_command(words: Sequence[str]) -> str:
    """The words as one line for the shell that the user is in."""
    shell = _shell()
    if shell in ("powershell", "pwsh"):
        return " ".join(word if _is_plain(word) else "'" + word.replace("'", "''") + "'" for word in words)
    if shell == "cmd":
        # Backslashes are only special before a quote.
        escaped = (re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') for word in words)
        return " ".join(word if _is_plain(word) else f'"{text}"' for word, text in zip(words, escaped, strict=True))
    return shlex.join(words)


def _is_plain(word: str) -> bool:
    return re.fullmatch(r"[\w./:\\-]+", word) is not None


def _shell() -> str:
    with contextlib.suppress(psutil.Error, OSError):
        for parent in _process(os.getpid()).parents():
            name = parent.name().lower().removesuffix(".exe")
            if name in ("cmd", "powershell", "pwsh", "bash", "zsh", "sh", "fish"):
                return name
    return "cmd" if _IS_WINDOWS else "sh"


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and its ancestors, in both versions of the hierarchy."""
    groups = dict(line.split(":", 2)[1:] for line in _text_of(_PROC / "self/cgroup").splitlines())
    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, folder, version, options in re.findall(mounts, _text_of(_PROC / "self/mountinfo"), re.MULTILINE):
        for controllers, group in groups.items():
            is_v1 = version == "cgroup" and controller in set(controllers.split(",")) & set(options.split(","))
            if is_v1 or (version == "cgroup2" and not controllers):
                # In a container the mount starts at its own group, or above it.
                inner = Path(group).relative_to(root) if Path(group).is_relative_to(root) else Path()
                yield from (folder / level for level in (inner, *inner.parents))


def _slurm_cores() -> list[int]:
    return _numbers(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", ""))


def _numbers(text: str) -> list[int]:
    """The positive ones. "No limit" is written as max, -1 or 0."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word)]


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
