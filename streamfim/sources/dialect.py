"""Which separator a text file uses, judged from a fixed-size start."""

import re

from streamfim.errors import InputError
from streamfim.memory.budget import KIB
from streamfim.options.values import WHITESPACE

SAMPLE_BYTES = 64 * KIB
NAMES = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "pipes", WHITESPACE: "whitespace"}
EXCEL_LINE = re.compile(rb'"?sep=([^\r\n"])"?\1*(\r\n|\r|\n)', re.IGNORECASE)

_QUOTED = re.compile(rb'(^|[,\t;|\r]) *"(?:[^"]|"")*+"(?= *([,\t;|\r]|$))', re.MULTILINE)


def prevailing_separator(sample: bytes, origin: str) -> str | None:
    """The separator on the most lines, or None if there is none."""
    unquoted = _QUOTED.sub(rb'\1"', sample) if b'"' in sample else sample
    present = [separator.encode() for separator in ",\t;|" if separator.encode() in unquoted]
    if not present:
        is_one_quoted_column = b'"' in unquoted and not unquoted.replace(b'"', b"").strip()
        return "," if is_one_quoted_column else None
    lines = unquoted.splitlines()
    votes = {mark: sum(mark in line.strip() for line in lines) for mark in present}
    # Names often hold commas and hardly ever tabs, so a comma loses a tie and a tab counts double.
    winner = max(votes, key=lambda mark: (votes[mark] * (1 + (mark == b"\t")), mark != b",", unquoted.count(mark)))
    if not votes[winner]:
        return None
    spaced = sum(winner not in line and b" " in line.strip() for line in lines)
    if spaced > max(20 * votes[winner], len(lines) // 2):
        name = NAMES[winner.decode()]
        raise InputError(
            f"{origin} has spaces on most lines and {name} on a few. "
            f"Say which parts the items: --separator whitespace or --separator {name[:-1]}."
        )
    return winner.decode()
