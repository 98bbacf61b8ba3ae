"""Output files appear whole or not at all."""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from streamfim.config.job import FORMATS
from streamfim.errors import InputError, StreamfimError

STANDARD_OUTPUT = "-"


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
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if path == STANDARD_OUTPUT else path
        raise StreamfimError(f"Cannot write {name}: {error.strerror or error}.") from None


@contextlib.contextmanager
def _drafting(target: Path) -> Iterator[IO[bytes]]:
    """The draft's name is fixed, so the next run takes over what a killed one left."""
    draft = target.with_name(f".{target.name}.streamfim-draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamfimError(f"Another run is writing {target}.") from None
        try:
            file.truncate()
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            if target.exists():
                os.fsync(file.fileno())
            draft.replace(target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()
