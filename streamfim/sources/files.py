"""From the user's INPUT to a list of files. Nothing heavy is imported here, so a wrong path fails at once."""

import fnmatch
import functools
import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from streamfim.errors import InputError
from streamfim.options.options import Options, flag_of

STANDARD_INPUT = "-"
_NOT_DATA = (".", "_", "readme", "~$", "thumbs.db", "desktop.ini")
"""Spark and its kin leave _SUCCESS, _temporary and .crc files beside the data, people leave a README, and Excel and
Windows leave the rest."""
_TABLE_FILES = (".parquet", ".orc", ".avro")
_BYTES_PER_NAME = 130
"""Besides its characters: a string's header, and the gaps that listing a folder leaves between strings."""
BYTES_PER_FILE_READ = 230
"""What reading holds for each file: the size and time that would show a change, and its place in the spool."""


def expand(inputs: Sequence[str]) -> list[str]:
    """Every file once, in a fixed order."""
    files: dict[str, str] = {}
    table_around = functools.lru_cache(64)(_table_around)
    for name in inputs:
        for file in [name] if name == STANDARD_INPUT else _files_of(name):
            real = os.path.realpath(file)
            files.setdefault(file if real == file else real, file)
            # One file that is named by itself is what the user means. Several may be a shell's glob.
            if file.lower().endswith(_TABLE_FILES) and list(inputs[:2]) != [file]:
                _refuse_table(table_around(Path(real).parent))
    if not files:
        raise InputError("No input: name a file, a folder, a glob, or - for standard input.")
    return list(files.values())


def exists(name: str) -> bool:
    """Whether a name is that of a file or a folder, or a glob that matches one."""
    return bool(_matches(name))


def is_visible(name: str) -> bool:
    """Whether a file or a folder of this name is read as part of the folder that holds it."""
    return "=" in name or not name.lower().startswith(_NOT_DATA)


def held_bytes(files: Iterable[str]) -> int:
    """The memory that a list of these files takes."""
    return sum(_BYTES_PER_NAME + len(file) * (1 if file.isascii() else 4) for file in files)


def stamp(file: str) -> tuple[int, int] | None:
    """A regular file's size and time of change. A pipe has none."""
    try:
        status = None if file == STANDARD_INPUT else os.stat(file)  # noqa: PTH116
    except OSError as error:
        raise unreadable(file, error) from None
    return (status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def unreadable(file: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {file}: {error.strerror or error}.")


def refuse_options(options: Options, names: Iterable[str], what: str) -> None:
    """For options that mean nothing for this kind of input."""
    for name in filter(options.sets, names):
        raise InputError(f"{flag_of(name)} is for {'workbooks' if name == 'sheet' else 'text files'}, not for {what}.")


def _files_of(name: str) -> Iterator[str]:
    matches = _matches(name)
    if not matches:
        raise InputError(f"No file matches {name}." if glob.has_magic(name) else f"There is no file {name}.")
    is_empty = True
    for match in matches:
        if not Path(match).is_dir():
            is_empty = False
            yield match
            continue
        for folder, files in _walk(match):
            is_empty &= not files
            yield from (str(Path(folder, file)) for file in files)
    if is_empty:
        raise InputError(f"There are no data files in {name}.")


def _matches(name: str) -> list[str]:
    name = os.path.expanduser(name)  # noqa: PTH111
    return [name] if os.path.lexists(name) else sorted(_glob(name)) if glob.has_magic(name) else []


def _glob(pattern: str) -> list[str]:
    """As the standard library's, but wildcards skip what a folder's listing skips, and `**` survives a loop."""
    found = [""]
    parts = Path(pattern).parts
    for place, part in enumerate(parts, 1):
        if not glob.has_magic(part):
            found = [str(Path(folder, part)) for folder in found if os.path.lexists(Path(folder, part))]
            continue
        folders = [folder or "." for folder in found if Path(folder).is_dir()]
        if part != "**":
            found = [str(Path(folder, name)) for folder in folders for name in _matching(folder, part)]
        else:
            found = folders if place == len(parts) else [below for top in folders for below, _ in _walk(top)]
    wants_folders = pattern.endswith(("/", os.sep))
    return [match for match in found if match and (not wants_folders or Path(match).is_dir())]


def _matching(folder: str, pattern: str) -> list[str]:
    try:
        names = fnmatch.filter(os.listdir(folder), pattern)  # noqa: PTH208
    except OSError as error:
        raise unreadable(folder, error) from None
    asks_for_hidden = pattern.lower().startswith(_NOT_DATA)
    return names if asks_for_hidden else [name for name in _visible(names) if not name.startswith(".")]


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(filter(is_visible, names))


def _walk(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, however many links lead to it, with the names of its files."""

    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    seen = set()
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = _visible(folders)
        yield folder, _visible(files)


_TABLE_FORMATS: dict[str, Callable[[Path], bool]] = {
    "a Delta Lake": lambda folder: os.path.isdir(folder / "_delta_log"),  # noqa: PTH112
    "a Hudi": lambda folder: os.path.lexists(folder / ".hoodie/hoodie.properties"),
    "an Iceberg": lambda folder: bool(glob.glob("metadata/*.metadata.json*", root_dir=folder)),  # noqa: PTH207
}


def _table_around(folder: Path) -> tuple[str, Path] | None:
    """The format and the root of the table that a folder belongs to, if it does."""
    roots = (folder, *folder.parents)
    return next(((form, root) for root in roots for form, is_root in _TABLE_FORMATS.items() if is_root(root)), None)


def _refuse_table(table: tuple[str, Path] | None) -> None:
    if table:
        raise InputError(
            f"{table[1]} is {table[0]} table, whose folder also holds the files of deleted and replaced rows. "
            "Export the table as plain Parquet to another folder. Or, in Python, read it with its own library, "
            "and pass the Arrow table or batch reader to streamfim."
        )
