"""Output files appear whole or not at all."""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from streamfim import system
from streamfim.config.job import FORMATS
from streamfim.errors import InputError, StreamfimError

STANDARD_OUTPUT = "-"
REPORT_FORMATS = ("json", "html")


def format_of(path: str, given: str | None, choices: Sequence[str] = FORMATS) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    chosen = given or {"ndjson": "jsonl", "pq": "parquet", "htm": "html"}.get(suffix, suffix)
    chosen = chosen or ("csv" if path == STANDARD_OUTPUT or _is_stream(Path(path)) else "")
    if chosen not in choices:
        raise InputError(f"Cannot write {path} in that format. Its name must end in .{', .'.join(choices)}.")
    return chosen


def check_writable(path: str, inputs: Sequence[str] = ()) -> None:
    """Before the work, so that hours of it do not end in a mistyped folder."""
    target = Path(path).resolve()
    if path == STANDARD_OUTPUT or _is_stream(Path(path)):
        return
    for fault, cause in (
        (target.is_dir(), "it is a folder"),
        (not target.parent.is_dir(), f"there is no folder {Path(path).parent}"),
        (not os.access(target.parent, os.W_OK), "its folder is read-only"),
        (target.exists() and not os.access(target, os.W_OK), "it is read-only"),
        (target.is_file() and _is_held_open(target), "another program has it open"),
        (target.exists() and any(Path(file).resolve() == target for file in inputs), "this job reads or writes it too"),
    ):
        if fault:
            raise InputError(f"Cannot write {path}: {cause}.")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    try:
        if path == STANDARD_OUTPUT:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with Path(path).open("wb") if _is_stream(Path(path)) else _drafting(Path(path).resolve()) as file:
                yield file
    except OSError as error:
        if system.is_closed_pipe(error) and (path == STANDARD_OUTPUT or _is_stream(Path(path))):
            raise BrokenPipeError(*error.args) from None
        name = "standard output" if path == STANDARD_OUTPUT else path
        raise StreamfimError(f"Cannot write {name}: {error.strerror or error}.") from None


@contextlib.contextmanager
def _drafting(target: Path) -> Iterator[IO[bytes]]:
    """The draft's name is fixed, so the next run takes over what a killed one left."""
    stem = f".streamfim-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    draft, lock = target.with_name(f"{stem}.draft"), system.Lock(target.with_name(f"{stem}.lock"))
    if not lock.acquire():
        raise StreamfimError(f"Another run is writing {target}.")
    try:
        draft.unlink(missing_ok=True)
        # Closed before it is renamed, which Windows does not allow an open file.
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            if target.exists():
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
        lock.release()


def _is_held_open(file: Path) -> bool:
    """As by Excel, which lets nobody else write."""
    try:
        file.open("r+b").close()
    except PermissionError:
        return True
    return False


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()
