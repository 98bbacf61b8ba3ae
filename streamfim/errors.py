"""Failures whose message is meant for the user."""

import difflib
from collections.abc import Iterable

from streamfim.escapes import printable_lines


class StreamfimError(Exception):
    """A run failed for a reason that its message names."""

    exit_status = 1

    def __str__(self) -> str:
        # Messages quote names from the data, and end up on terminals.
        return printable_lines(super().__str__())


class InputError(StreamfimError, ValueError):
    """The options or the data are at fault."""

    exit_status = 2


class LimitError(InputError):
    """The job is past a limit. The message names the way out."""


class OutputClosed(BrokenPipeError):
    """The reader of standard output has had enough, as `head` does. It is no failure."""


def did_you_mean(word: str, choices: Iterable[str], most: int = 3) -> str:
    """A sentence that suggests the nearest choices, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, most)
    return f" Did you mean {' or '.join(repr(by_folded[name]) for name in nearest)}?" if nearest else ""


def unreadable(file: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {file}: {error.strerror or error}.")
