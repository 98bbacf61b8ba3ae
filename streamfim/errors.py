"""Failures whose message is meant for the user."""

import difflib
from collections.abc import Iterable


class StreamfimError(Exception):
    """A run failed for a reason that its message names."""

    exit_status = 1


class InputError(StreamfimError, ValueError):
    """The options or the data are at fault."""

    exit_status = 2


class LimitError(InputError):
    """The job is past a limit. The message names the way out."""


def did_you_mean(word: str, choices: Iterable[str], most: int = 3) -> str:
    """A sentence that suggests the nearest choices, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, most)
    return f" Did you mean {' or '.join(repr(by_folded[name]) for name in nearest)}?" if nearest else ""
