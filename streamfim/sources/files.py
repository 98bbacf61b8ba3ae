"""From the user's INPUT to a list of files. Nothing heavy is imported here, so a wrong path fails at once."""

import glob
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from streamfim.errors import InputError

STANDARD_INPUT = "-"


def expand(inputs: Iterable[str]) -> list[str]:
    """Every file once, in a fixed order."""
    files: dict[str, str] = {}
    for name in inputs:
        for file in [name] if name == STANDARD_INPUT else _files_of(name):
            files.setdefault(os.path.realpath(file), file)
    if not files:
        raise InputError("No input: name a file, a folder, a glob, or - for standard input.")
    return list(files.values())


def stamp(file: str) -> tuple[int, int] | None:
    """A regular file's size and time of change. A pipe has none."""
    try:
        status = None if file == STANDARD_INPUT else Path(file).stat()
    except OSError as error:
        raise unreadable(file, error) from None
    return (status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def unreadable(file: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {file}: {error.strerror or error}.")


def _files_of(name: str) -> list[str]:
    name = os.path.expanduser(name)  # noqa: PTH111
    matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {name}." if glob.has_magic(name) else f"There is no file {name}.")
    files = [file for match in matches for file in (_walk(match) if Path(match).is_dir() else [match])]
    if not files:
        raise InputError(f"There are no data files in {name}.")
    return files


def _walk(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    # Spark and its kin leave _SUCCESS and .crc files beside the data, and people leave a README.
    def visible(names: list[str]) -> list[str]:
        return sorted(name for name in names if "=" in name or not name.lower().startswith((".", "_", "readme")))

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = visible(folders)
        found += [str(Path(parent, file)) for file in visible(files)]
    return found
