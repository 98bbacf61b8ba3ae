"""The files in a folder, and those that match a glob, in lists that stay within the budget."""

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamfim.errors import unreadable
from streamfim.memory import shares
from streamfim.memory.budget import Budget

_NOT_DATA = (".", "_", "readme", "~$", "thumbs.db", "desktop.ini")
"""Spark and its kin leave _SUCCESS, _temporary and .crc files beside the data, people leave a README, and Excel and
Windows leave the rest."""
_BYTES_PER_NAME = 130
"""Besides its characters: a string's header, and the gaps that listing a folder leaves between strings."""


def is_visible(name: str) -> bool:
    """Whether a file or a folder of this name is read as part of the folder that holds it."""
    return "=" in name or not name.lower().startswith(_NOT_DATA)


def held_bytes(files: Iterable[str]) -> int:
    """The memory that a list of these files takes."""
    return sum(map(_bytes_of, files))


class Listing:
    """Makes lists of names, and refuses one as soon as it outgrows its part of the budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def bounded(self, names: Iterable[str]) -> Iterator[str]:
        size = 0
        for count, name in enumerate(names):
            size += _bytes_of(name)
            if size > shares.LISTING * self._budget.capacity:
                what = f"a list of over {count:,} input files"
                raise self._budget.shortage(what, size, shares.LISTING / 8, "join them into fewer files")
            yield name

    def matches(self, name: str) -> list[str]:
        """The file or folder of this name, or else what matches it as a glob."""
        name = os.path.expanduser(name)  # noqa: PTH111
        return [name] if os.path.lexists(name) else sorted(self._glob(name)) if glob.has_magic(name) else []

    def files_below(self, top: str) -> Iterator[str]:
        for folder in self._folders_from(top):
            names = self._names_in(folder, lambda entry: is_visible(entry.name) and not _is_folder(entry))
            yield from (str(Path(folder, name)) for name in names)

    def _glob(self, pattern: str) -> list[str]:
        """As the standard library's, but wildcards skip what a folder's listing skips, and `**` survives a loop."""
        found = [""]
        parts = Path(pattern).parts
        for place, part in enumerate(parts, 1):
            if not glob.has_magic(part):
                found = [str(Path(folder, part)) for folder in found if os.path.lexists(Path(folder, part))]
                continue
            folders = [folder or "." for folder in found if Path(folder).is_dir()]
            if part != "**":
                below = (str(Path(folder, name)) for folder in folders for name in self._matching(folder, part))
            else:
                below = (one for top in folders for one in ([top] if place == len(parts) else self._folders_from(top)))
            found = list(self.bounded(below))
        wants_folders = pattern.endswith(("/", os.sep))
        return [match for match in found if match and (not wants_folders or Path(match).is_dir())]

    def _matching(self, folder: str, pattern: str) -> list[str]:
        asks_for_hidden = pattern.lower().startswith(_NOT_DATA)

        def is_wanted(entry: os.DirEntry[str]) -> bool:
            is_shown = is_visible(entry.name) and not entry.name.startswith(".")
            return (asks_for_hidden or is_shown) and fnmatch.fnmatch(entry.name, pattern)

        return self._names_in(folder, is_wanted)

    def _folders_from(self, top: str) -> Iterator[str]:
        """Each folder once, however many links lead to it, and before those inside it."""

        def walk() -> Iterator[str]:
            seen, waiting = set(), [top]
            while waiting:
                if (real := os.path.realpath(folder := waiting.pop())) not in seen:
                    seen.add(real)
                    yield folder
                    inside = self._names_in(folder, lambda entry: is_visible(entry.name) and _is_folder(entry))
                    waiting += self.bounded(str(Path(folder, name)) for name in reversed(inside))

        return self.bounded(walk())

    def _names_in(self, folder: str, is_wanted: Callable[[os.DirEntry[str]], bool]) -> list[str]:
        try:
            with os.scandir(folder) as entries:
                return sorted(self.bounded(entry.name for entry in entries if is_wanted(entry)))
        except OSError as error:
            raise unreadable(folder, error) from None


def _bytes_of(name: str) -> int:
    return _BYTES_PER_NAME + len(name) * (1 if name.isascii() else 4)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads to itself counts as a file, whose reader says what is wrong with it."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
