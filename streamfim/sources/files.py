"""From the user's INPUT to a list of files. Nothing heavy is imported here, so a wrong path fails at once."""

import functools
import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from streamfim.errors import InputError, LimitError, unreadable
from streamfim.memory.budget import LEAST_BUDGET, Budget
from streamfim.options.options import Options, flag_of
from streamfim.sources.listing import Listing

STANDARD_INPUT = "-"
_TABLE_FILES = (".parquet", ".orc", ".avro")
BYTES_PER_FILE_READ = 230
"""What reading holds for each file: the size and time that would show a change, and its place in the spool."""


def expand(inputs: Sequence[str], budget: Budget) -> list[str]:
    """Every file once, in a fixed order."""
    files: dict[str, str] = {}
    listing, table_around = Listing(budget), functools.lru_cache(64)(_table_around)
    for file in listing.bounded(file for name in inputs for file in _files_of(listing, name)):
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
    try:
        return bool(Listing(Budget.divide(LEAST_BUDGET, 1)).matches(name))
    except LimitError:
        return True


def stamp(file: str) -> tuple[int, int] | None:
    """A regular file's size and time of change. A pipe has none."""
    try:
        status = None if file == STANDARD_INPUT else os.stat(file)  # noqa: PTH116
    except OSError as error:
        raise unreadable(file, error) from None
    return (status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def refuse_options(options: Options, names: Iterable[str], what: str) -> None:
    """For options that mean nothing for this kind of input."""
    for name in filter(options.sets, names):
        raise InputError(f"{flag_of(name)} is for {'workbooks' if name == 'sheet' else 'text files'}, not for {what}.")


def _files_of(listing: Listing, name: str) -> Iterator[str]:
    if name == STANDARD_INPUT:
        yield name
        return
    matches = listing.matches(name)
    if not matches:
        raise InputError(f"No file matches {name}." if glob.has_magic(name) else f"There is no file {name}.")
    is_empty = True
    for match in matches:
        for file in listing.files_below(match) if Path(match).is_dir() else [match]:
            is_empty = False
            yield file
    if is_empty:
        raise InputError(f"There are no data files in {name}.")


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
