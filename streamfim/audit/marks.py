"""Counts the names in the item dictionary that hold a separator, or half of a pair of quotes or brackets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import flags
from streamfim.arrays.spans import Spans
from streamfim.jit.types import I64, Bools

SEPARATORS = ",;|\t"
PAIRS = ('""', "''", "[]", "{}", "()")
ESCAPED_QUOTE = '\\"'
ROW_COUNT = r"^\(\d+ rows?( affected)?\)$"
"""What psql and SQL Server print under a result."""
_EXAMPLE_CHARACTERS = 60


class Marked(NamedTuple):
    """The names that have one kind of mark."""

    entries: int = 0
    """The sum of their counts."""
    most: int = 0
    example: str = ""
    """The commonest, which occurs `most` times; among equals, the last by its bytes."""

    def joined(self, other: "Marked") -> "Marked":
        return Marked(self.entries + other.entries, *max(self[1:], other[1:]))


Marks = dict[str, Marked]
"""Keys are a separator; `bare` and one, for names with no space; `opens` or `closes` and a pair; or a pattern."""


def joined(parts: list[Marks]) -> Marks:
    marks: Marks = {}
    for part in parts:
        for kind, marked in part.items():
            marks[kind] = marks.get(kind, Marked()).joined(marked)
    return marks


def has_any(text: bytes, separators: str) -> bool:
    """Most dictionaries have none of the marks, and searching bytes for one costs next to nothing."""
    return any(mark.encode() in text for mark in {*separators, *"".join(PAIRS)})


def marks_of(names: Spans, counts: I64, separators: str) -> Marks:
    """`names` lie side by side."""
    marks = {}
    for kind, has_mark in _marked_names(names, separators):
        if has_mark.any():
            most = int(counts[has_mark].max())
            example = _last(names.take(np.flatnonzero(has_mark & (counts == most))))
            marks[kind] = Marked(int(counts[has_mark].sum()), most, example)
    return marks


def _last(names: Spans) -> str:
    """The same example however the names were divided into blocks."""
    return pc.max(names.to_arrow(pa.string())).as_py()[:_EXAMPLE_CHARACTERS]


def _marked_names(names: Spans, separators: str) -> Iterator[tuple[str, Bools]]:
    text = names.data.tobytes()

    def times(mark: str) -> I64:
        owners = names.ends.searchsorted(np.flatnonzero(names.data == ord(mark)).astype(np.uint32), "right")
        return np.bincount(owners, minlength=names.size)

    if present := [mark for mark in separators if mark.encode() in text]:
        is_bare = times(" ") == 0
        for mark in present:
            yield mark, (holds := times(mark) > 0)
            yield f"bare {mark}", holds & is_bare
    for pair in PAIRS:
        opening, closing = pair[0], pair[1]
        if opening.encode() not in text and closing.encode() not in text:
            continue
        if opening == closing:
            is_odd = times(opening) % 2 == 1
            yield f"opens {pair}", is_odd & (names.data[names.starts] == ord(opening))
            yield f"closes {pair}", is_odd & (names.data[names.ends - 1] == ord(closing))
        else:
            depth = times(opening) - times(closing)
            yield f"opens {pair}", depth > 0
            yield f"closes {pair}", depth < 0
    if b" row" in text:
        yield ROW_COUNT, flags(pc.match_substring_regex(names.to_arrow(pa.string()), ROW_COUNT))
    if b"\\" in text and ESCAPED_QUOTE.encode() in text:
        yield ESCAPED_QUOTE, flags(pc.match_substring(names.to_arrow(pa.string()), ESCAPED_QUOTE))
