"""Which separator a text file uses, judged from a fixed-size start."""

import re

from streamfim.memory.budget import KIB
from streamfim.options.values import WHITESPACE

SAMPLE_BYTES = 64 * KIB
NAMES = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "pipes", WHITESPACE: "whitespace"}
EXCEL_LINE = re.compile(rb'"?sep=([^\r\n"])"?\1*(\r\n|\r|\n)', re.IGNORECASE)

_QUOTED = re.compile(rb'(^|[,\t;|\r]) *"(?:[^"]|"")*+"(?= *([,\t;|\r]|$))', re.MULTILINE)


def prevailing_separator(sample: bytes) -> str | None:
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
    return winner.decode() if votes[winner] else None
