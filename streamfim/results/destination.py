"""Output files appear whole or not at all."""

import contextlib
import hashlib
import io
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from streamfim import atomic, system
from streamfim.errors import InputError, OutputClosed, StreamfimError
from streamfim.options.options import FORMATS

STANDARD_OUTPUT = "-"
REPORT_FORMATS = ("json", "html")
_STANDARD_DESCRIPTORS = {"input": 0, "output": 1}
_MOST_LINKS = 40


def format_of(path: str, given: str | None, choices: Sequence[str] = FORMATS) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    chosen = given or {"ndjson": "jsonl", "pq": "parquet", "htm": "html"}.get(suffix, suffix)
    chosen = chosen or ("csv" if _is_stream(path) else "")
    if chosen not in choices:
        raise InputError(f"Cannot write {path} in that format. Its name must end in .{', .'.join(choices)}.")
    return chosen


def check_writable(path: str, inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> None:
    """Before the work, so that hours of it do not end in a mistyped folder, or in the loss of another file."""
    if path == STANDARD_OUTPUT and not hasattr(sys.stdout, "buffer"):
        raise StreamfimError("Cannot write standard output: it is closed, or takes only text. Name an output file.")
    try:
        own = _identity(path, "output")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    # A shell makes the file for `> out.csv` first, and so it may be found, empty, among a folder's files.
    may_be_read = own and (os.fstat(1).st_size if path == STANDARD_OUTPUT else Path(path).exists())
    faults = [
        (may_be_read and any(_identity(file, "input") == own for file in inputs), "this job reads it too"),
        (own and any(_identity(file, "output") == own for file in outputs), "this job writes its results there too"),
    ]
    if not _is_stream(path):
        target = Path(os.path.realpath(path))
        faults += [
            (target.is_dir(), "it is a folder"),
            (not target.parent.is_dir(), f"there is no folder {Path(path).parent}"),
            (not os.access(target.parent, os.W_OK), "its folder is read-only"),
            (target.exists() and not os.access(target, os.W_OK), "it is read-only"),
            (target.is_file() and _is_held_open(target), "another program has it open"),
        ]
    for fault, cause in faults:
        if fault:
            raise InputError(f"Cannot write {_spoken(path)}: {cause}.")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file to write. A stream, such as a pipe or /dev/stdout, is written where it stands."""
    try:
        with _opened(path) as file:
            yield file
            file.flush()
    except OSError as error:
        if system.is_closed_pipe(error) and (path == STANDARD_OUTPUT or _descriptor_named(path) == 1):
            raise OutputClosed(*error.args) from None
        raise StreamfimError(f"Cannot write {_spoken(path)}: {error.strerror or error}.") from None


def _opened(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    descriptor = _descriptor_named(path)
    if path == STANDARD_OUTPUT:
        check_writable(path)
        sys.stdout.flush()
        # Under `python -u` there is no buffer, and a bare write may take only part of the data.
        if not isinstance(sys.stdout.buffer, io.FileIO):
            return contextlib.nullcontext(sys.stdout.buffer)
        descriptor = sys.stdout.fileno()
    if descriptor is not None:
        # Opening it by name would start the file afresh, where the shell's `>>` appends.
        return open(descriptor, "wb", closefd=False)
    return Path(path).open("wb") if _is_stream(path) else _drafting(Path(os.path.realpath(path)))


@contextlib.contextmanager
def _drafting(target: Path) -> Iterator[IO[bytes]]:
    """The draft's name is fixed, so the next run takes over what a killed one left."""
    stem = f".streamfim-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    draft, lock = target.with_name(f"{stem}.draft"), system.Lock(target.with_name(f"{stem}.lock"))
    if not lock.acquire():
        raise StreamfimError(f"Another run is writing {target}.")
    try:
        with atomic.writing(target, draft) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            if target.exists():
                os.fsync(file.fileno())
    finally:
        lock.release()


def _is_held_open(file: Path) -> bool:
    """As by Excel, which lets nobody else write."""
    try:
        file.open("r+b").close()
    except PermissionError:
        return True
    return False


def _is_stream(path: str) -> bool:
    if path == STANDARD_OUTPUT or _descriptor_named(path) is not None:
        return True
    return Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir()


def _descriptor_named(path: str) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _identity(path: str, stream: str) -> object:
    """Equal for two names of one file, and None for a pipe or a device. `stream` says which one `-` is."""
    try:
        status = os.stat(_STANDARD_DESCRIPTORS[stream] if path == STANDARD_OUTPUT else path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        # A file yet to be made, perhaps where names ignore case.
        return os.path.realpath(path).casefold()
    except OSError:
        if path == STANDARD_OUTPUT:
            return None
        raise
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino or os.path.realpath(path))


def _spoken(path: str) -> str:
    return "standard output" if path == STANDARD_OUTPUT else path
