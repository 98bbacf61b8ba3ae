"""The lines of a text file that come before its rows: those that `--skip-rows` counts, or else comments."""

import itertools
import re

from streamfim.errors import InputError
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.layout import columns_given
from streamfim.sources.text import TextFile

SKIPPED_ROWS, COMMENTS = "rows at the top, by --skip-rows", "comment lines"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_COMMENT = re.compile(rb"(#+|%+|//+)( |\xc2\xa0|[-=*]{3}|[\r\n]|$)")
"""The space tells a comment from a hashtag."""
_MARKED_WORDS = re.compile(rb"[#%](?=.*[A-Za-z])[^#%]* [^#%]*")
_NUMBERS = re.compile(rb"[\d\s]+")


def skip_rows(text: TextFile) -> None:
    wanted = left = text.reading.options.skip_rows or 0
    while left and (start := text.peek(SAMPLE_BYTES + 1)):
        # A CR at the end may be half of a line end, so it waits for the next round.
        start = start.removesuffix(b"\r") if len(start) > SAMPLE_BYTES else start
        ends = [found.end() for found in itertools.islice(_LINE_END.finditer(start), left)]
        left -= len(ends)
        text.skip(len(start) if left else ends[-1])
    count_skipped(text, SKIPPED_ROWS, wanted - left)


def skip_comments(text: TextFile) -> None:
    """Those at the top. With `--skip-rows`, the user has said where the rows begin."""
    while text.reading.options.skip_rows is None:
        lines = text.peek(SAMPLE_BYTES).splitlines(keepends=True)
        count = _leading_comments(text, lines)
        is_all = not any(line.strip() for line in lines[count:-1])
        if count and sum(map(len, lines[:count])) == SAMPLE_BYTES:
            count -= 1  # The last line may go on.
        if not count:
            return
        count_skipped(text, COMMENTS, count)
        text.skip(sum(map(len, lines[:count])))
        if not is_all:
            return


def count_skipped(text: TextFile, what: str, count: int) -> None:
    """Every machine of a cluster opens the file, and one of them counts."""
    text.reading.skip(what, count if text.reading.context.worker == 0 else 0)


def _leading_comments(text: TextFile, lines: list[bytes]) -> int:
    """How many lines there are up to the last comment at the top."""
    options = text.reading.options
    is_named = any(not name.isdecimal() for name in columns_given(options))
    has_header = not options.no_header and (
        options.header or options.is_long or options.layout not in (None, "baskets")
    )
    marked = sum(1 for _ in itertools.takewhile(_MARKED_WORDS.fullmatch, lines))
    if marked and not (has_header or is_named) and _NUMBERS.fullmatch(b"".join(lines[marked:])):
        return marked  # Above nothing but numbers, `#made by hand` is no basket either.
    top = list(itertools.takewhile(lambda line: _COMMENT.match(line) or not line.strip(), lines))
    count = max((at for at, line in enumerate(top, 1) if line.strip()), default=0)
    rows = lines[len(top) :]
    if not count or not rows:
        return count
    last = text.line + count - 1
    for number, line in enumerate(rows, text.line + len(top)):
        if _COMMENT.match(line):
            raise InputError(
                f"{text.name}, line {number:,} looks like a comment, but only those at the top are skipped. Remove it, "
                f"or give --skip-rows {last} to read every line after line {last} as data."
            )
    marks = [options.separator.encode()] if options.separator else [b",", b"\t", b";", b"|"]
    may_be_header = any(0 < top[count - 1].count(mark) == rows[0].count(mark) for mark in marks)
    # Baskets are ragged, and so may their header be. NumPy's savetxt puts a mark before a header of words.
    is_ragged_header = options.header and any(mark in top[count - 1] for mark in marks)
    has_words = not any(mark.strip() and mark in rows[0] for mark in marks)
    is_marked_header = has_words and len(top[count - 1].split()) - 1 == len(rows[0].split())
    if (may_be_header or is_ragged_header or is_marked_header) and has_header and not is_named:
        raise InputError(
            f"{text.name}, line {last:,} may be a comment or the header. "
            f"Give --skip-rows {last} if it is a comment, or --skip-rows {last - 1} if it is the header."
        )
    # A header with a named column is found among title rows anyway.
    return count - (may_be_header and is_named)
