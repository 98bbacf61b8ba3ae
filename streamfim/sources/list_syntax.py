"""A kernel that parses a list inside a cell, as Python, NumPy, JSON, PostgreSQL and R write it, or as `tea,jam`.

The brackets say whose rules apply. Where two writers share brackets, the stricter rules are tried first. No escape
is shorter than what it stands for, so the items never take more bytes than their cells.

No helper is forced inline, since compiling that takes more memory than the least budget has.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamfim.arrays.spans import Spans, Tokens, bounds
from streamfim.jit.kernel import kernel, large_helper
from streamfim.jit.types import I64, U8, Bools, signed


def _constants(values: Iterable[int]) -> list[int]:
    """numba compiles a helper again for each Python integer that it is passed, but not for each of numpy's."""
    return list(map(signed, values))


PLAIN, BRACKETED, VECTORS = range(3)
"""What a column holds. Among R's vectors, a cell without `c(...)` is a single item."""
MALFORMED, ELIDED, RANGE = -1, -2, -3

_SPACED, _LITERAL, _SET, _POSTGRES, _R, _UNBRACKETED = _constants(range(6))
"""The rules for the items: NumPy's, those of Python and JSON, the same in braces, and so on."""
_SPACE, _QUOTE, _APOSTROPHE, _BACKSLASH, _POINT, _COLON = _constants(b" \"'\\.:")
_ROUND, _SQUARE, _CURLY, _ROUND_END, _SQUARE_END, _CURLY_END = _constants(b"([{)]}")
_ZERO, _LOWER_A, _LOWER_U, _UPPER_U, _LOWER_X, _UPPER_L = b"0auUxL"
_NUMBER_MARKS, _STRING_PREFIXES, _BEFORE_A_STRING = tuple(b"+-.e"), tuple(b"ub"), tuple(b" =(:")
_ESCAPE_LETTERS, _ESCAPED = tuple(b"abfnrtv\\/\"'"), tuple(b"\a\b\f\n\r\t\v\\/\"'")

_NO_BREAK_SPACE = tuple("\N{NO-BREAK SPACE}".encode())

NULL_CELLS = ("None", "nan", "NaN", "null", "NULL", "<NA>", "NA", "\\N")
_WORDS = (
    ("None", "nan", "NaN", "null", "NULL", "<NA>"),
    ("NULL",),
    ("NA", "NA_character_", "NA_integer_", "NA_real_", "NULL"),
    NULL_CELLS,
    ("...", "…"),
    ("\N{LEFT SINGLE QUOTATION MARK}", "\N{LEFT DOUBLE QUOTATION MARK}"),
    ("c", "list", "character", "integer", "numeric"),
    ("set", "frozenset", "array"),
    ("np.str_", "np.int64", "np.int32", "np.int16", "np.int8", "np.uint64", "np.uint32", "np.float64"),
)
_NULLS, _SQL_NULLS, _R_NULLS, _NULL_CELLS, _ELISIONS, _CURLY_QUOTES, _R_CALLS, _PYTHON_CALLS, _SCALAR_CALLS = (
    _constants(range(len(_WORDS)))
)


class Words(NamedTuple):
    """The words with a meaning, in groups. Kernels cannot hold strings themselves."""

    names: Spans
    groups: I64


def words() -> Words:
    names = Spans.of_texts([word for group in _WORDS for word in group])
    return Words(names, np.cumsum([0, *map(len, _WORDS)], dtype=np.int64))


@large_helper
def _is_word(words: Words, group: int, data: U8, start: int, end: int) -> bool:
    for word in range(words.groups[group], words.groups[group + 1]):
        first, last = bounds(words.names, word)
        if last - first == end - start:
            while first < last and words.names.data[first] == data[end - last + first]:
                first += 1
            if first == last:
                return True
    return False


@large_helper
def _skip_blanks(data: U8, position: int, end: int) -> int:
    while position < end:
        if data[position] <= _SPACE:
            position += 1
        elif position + 1 < end and data[position] == _NO_BREAK_SPACE[0] and data[position + 1] == _NO_BREAK_SPACE[1]:
            position += 2
        else:
            break
    return position


@large_helper
def _trimmed_end(data: U8, start: int, end: int) -> int:
    while start < end and data[end - 1] <= _SPACE:
        end -= 1
    return end


@large_helper
def _find(data: U8, position: int, end: int, byte: int) -> int:
    while position < end and data[position] != byte:
        position += 1
    return position


@large_helper
def _is_quote(byte: int) -> bool:
    return (byte == _QUOTE) | (byte == _APOSTROPHE)


@large_helper
def _closer(opener: int) -> int:
    return (
        _ROUND_END if opener == _ROUND else _SQUARE_END if opener == _SQUARE else _CURLY_END if opener == _CURLY else -1
    )


@large_helper
def _are_digits(data: U8, start: int, end: int) -> bool:
    position = start
    while position < end and _ZERO <= data[position] <= _ZERO + 9:
        position += 1
    return start < end and position == end


@large_helper
def _is_number(data: U8, start: int, end: int) -> bool:
    digits = marks = 0
    for position in range(start, end):
        digits += _ZERO <= data[position] <= _ZERO + 9
        marks += signed(data[position]) in _NUMBER_MARKS
    return digits > 0 and digits + marks == end - start


@large_helper
def _code(data: U8, start: int, digits: int, end: int, base: int) -> int:
    """The number that these digits spell, or -1."""
    code = 0
    for position in range(start, start + digits):
        byte = signed(data[position]) if position < end else 0
        digit = byte - _ZERO if byte <= _ZERO + 9 else (byte | 0x20) - _LOWER_A + 10 if byte | 0x20 >= _LOWER_A else -1
        if not 0 <= digit < base:
            return -1
        code = code * base + digit
    return code


@large_helper
def _escape(data: U8, position: int, end: int) -> tuple[int, int]:
    """From the byte after a backslash: the code point, or -1, and where the escape ends."""
    letter = signed(data[position])
    for index in range(len(_ESCAPE_LETTERS)):
        if letter == _ESCAPE_LETTERS[index]:
            return _ESCAPED[index], position + 1
    digits = 2 if letter == _LOWER_X else 4 if letter == _LOWER_U else 8 if letter == _UPPER_U else 0
    if not digits:
        return _code(data, position, signed(3), end, signed(8)), position + 3
    code, position = _code(data, position + 1, digits, end, signed(16)), position + 1 + digits
    if 0xD800 <= code < 0xDC00 and position + 1 < end and data[position] == _BACKSLASH:
        low = _code(data, position + 2, signed(4), end, signed(16))
        if data[position + 1] == _LOWER_U and 0xDC00 <= low < 0xE000:
            return 0x10000 + (code - 0xD800 << 10) + low - 0xDC00, position + 6
    return -1 if 0xD800 <= code < 0xE000 or code > 0x10FFFF else code, position


@large_helper
def _put_utf8(code: int, text: U8, size: int) -> int:
    more = int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)
    text[size] = (0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more
    for index in range(1, more + 1):
        text[size + index] = 0x80 | code >> 6 * (more - index) & 0x3F
    return size + more + 1


@large_helper
def _string(data: U8, opening: int, end: int, has_escapes: bool, text: U8, size: int) -> tuple[int, int]:
    """Appends a quoted string to `text`. Returns the position after it, or -1, and the new size."""
    position = opening + 1
    while position < end:
        byte = data[position]
        if byte == _BACKSLASH and has_escapes and position + 1 < end:
            code, position = _escape(data, position + 1, end)
            if code < 0:
                break
            size = _put_utf8(code, text, size)
            continue
        if byte == data[opening]:
            if has_escapes or position + 1 == end or data[position + 1] != byte:
                return position + 1, size
            position += 1
        text[size] = byte
        position, size = position + 1, size + 1
    return -1, size


@large_helper
def _is_bare_item(data: U8, start: int, end: int, rules: int) -> bool:
    """Whether text without quotes is a name, and not a nested list, a record or a part of one."""
    if rules == _SPACED:
        return _is_number(data, start, end)
    if data[start] == _CURLY or (rules != _POSTGRES and _closer(data[start]) >= 0):
        return False
    depth = 0
    for position in range(start, end):
        byte = signed(data[position])
        if rules == _POSTGRES:
            if byte in (_QUOTE, _CURLY_END) or (byte == _SPACE and data[start] == _APOSTROPHE):
                return False
            continue
        depth += int(_closer(byte) >= 0) - int(byte in (_ROUND_END, _SQUARE_END, _CURLY_END))
        if depth < 0 or (_is_quote(byte) and (position == start or signed(data[position - 1]) in _BEFORE_A_STRING)):
            return False
    return True


@large_helper
def _bare_item(data: U8, start: int, end: int, rules: int, words: Words) -> int:
    """Where the name ends: at `start` for a null, and below zero if it is none."""
    if rules == _UNBRACKETED:
        return end
    # PostgreSQL puts no space after a comma, so a word beside one is Python's.
    is_in_braces = rules in (_SET, _POSTGRES)
    is_sql = (
        is_in_braces
        and data[start - 1] != _SPACE
        and (end + 1 >= len(data) or data[end + 1] != _SPACE or data[end] == _CURLY_END)
    )
    if _is_word(words, _R_NULLS if rules == _R else _SQL_NULLS if is_sql else _NULLS, data, start, end):
        return start
    if not is_in_braces and _is_word(words, _ELISIONS, data, start, end):
        return ELIDED
    was_retyped = rules != _POSTGRES and _is_word(words, _CURLY_QUOTES, data, start, min(end, start + 3))
    if was_retyped or not _is_bare_item(data, start, end, rules):
        return MALFORMED
    if rules <= _LITERAL and end - start > 2 and data[end - 1] == _ZERO and data[end - 2] == _POINT:
        # A list with gaps is saved as floats, and a whole float is spelt as an integer.
        return end - 2 * int(_is_number(data, start, end - 2))
    suffix = _POINT if rules == _SPACED else _UPPER_L if rules == _R else -1
    return end - int(data[end - 1] == suffix and _is_number(data, start, end - 1))


@large_helper
def _put(data: U8, start: int, end: int, text: U8, size: int) -> int:
    for position in range(start, end):
        text[size + position - start] = data[position]
    return size + end - start


@large_helper
def _items(data: U8, start: int, end: int, rules: int, separator: int, words: Words, items: Spans, count: int) -> int:
    """Appends what stands between the brackets to the `count` items so far. Returns the new count, or the fault."""
    size = signed(items.ends[count - 1]) if count else 0
    position = _skip_blanks(data, start, end)
    while position < end:
        first, after, stop = size, -1, position
        while stop < end and (data[stop] > _SPACE if rules == _SPACED else data[stop] != separator):
            stop += 1
            if _is_quote(data[stop - 1]) and stop == position + 1:
                break
        bracket = _find(data, position, stop, _ROUND)
        is_call = rules <= _SET and bracket < stop and _is_word(words, _SCALAR_CALLS, data, position, bracket)
        has_prefix = rules <= _LITERAL and position + 1 < end and signed(data[position]) in _STRING_PREFIXES
        opening = bracket + 1 if is_call else position + int(has_prefix)
        if opening < end and (data[opening] == _QUOTE or (data[opening] == _APOSTROPHE and rules != _POSTGRES)):
            after, size = _string(data, opening, end, rules != _UNBRACKETED, items.data, size)
        elif is_call:
            after = _find(data, opening, end, _ROUND_END)
            size = (
                size if _is_word(words, _NULLS, data, opening, after) else _put(data, opening, after, items.data, size)
            )
        if is_call and after >= 0:
            after = after + 1 if after < end and data[after] == _ROUND_END else -1
        following = _skip_blanks(data, after, end) if after >= 0 else -1
        if after < 0 or not (
            following == end or (following > after if rules == _SPACED else data[following] == separator)
        ):
            following = stop if rules == _SPACED else _find(data, position, end, separator)
            last = _trimmed_end(data, position, following)
            last = _bare_item(data, position, last, rules, words) if position < last else last
            if last < 0:
                return last
            size = _put(data, position, last, items.data, first)
        if size > first:
            items.starts[count], items.ends[count] = first, size
            count += 1
        position = _skip_blanks(data, following + int(rules != _SPACED), end)
    return count


@large_helper
def _contents(data: U8, start: int, end: int, words: Words) -> tuple[int, int, int]:
    """What stands between a list's brackets, and its rules; or -1 for those if the cell has no such brackets."""
    bracket = _find(data, start, min(end, start + 10), _ROUND)
    if start < bracket < end and data[bracket] == _ROUND and data[end - 1] == _ROUND_END:
        if _is_word(words, _R_CALLS, data, start, bracket):
            is_empty = bracket - start > len("list") and data[bracket + 1] == _ZERO
            return bracket + 1 + int(is_empty), end - 1, _R
        if _is_word(words, _PYTHON_CALLS, data, start, bracket):
            start, end = bracket + 1, end - 1
            if start == end:
                return start, end, _LITERAL
            # An array may end with its type: `array(['tea'], dtype=object)`.
            while end > start + 1 and data[start] == _SQUARE and data[end - 1] != _SQUARE_END:
                end -= 1
    if end - start < 2 or data[end - 1] != _closer(data[start]):
        return start, end, -1
    return start + 1, end - 1, _SET if data[start] == _CURLY else _SPACED if data[start] == _SQUARE else _LITERAL


@large_helper
def _cell(data: U8, start: int, end: int, column: int, separator: int, words: Words, items: Spans, count: int) -> int:
    first, last, rules = _contents(data, start, end, words)
    # Among plain lists, brackets are part of a name unless a string follows them.
    if rules >= 0 and (column != PLAIN or (first < last and _is_quote(data[first]))):
        found = _items(data, first, last, rules, separator, words, items, count)
        if found == MALFORMED and rules in (_SPACED, _SET):
            found = _items(data, first, last, rules + 1, separator, words, items, count)
        return found
    if column == BRACKETED or (column == VECTORS and end - start > 1 and data[start + 1] == _ROUND):
        return MALFORMED
    colon = _find(data, start, end, _COLON) if column == VECTORS else end
    if _are_digits(data, start, colon) and _are_digits(data, colon + 1, end):
        return RANGE
    return _items(data, start, end, _UNBRACKETED, separator if column == PLAIN else -1, words, items, count)


@kernel
def parse(cells: Spans, column: int, separator: int, words: Words, lists: Tokens, is_null: Bools) -> tuple[int, int]:
    """Fills `lists` and `is_null`. Returns the row at which it stopped, and the number of items or that row's fault."""
    count = signed(0)
    for row in range(len(is_null)):
        start, end = bounds(cells, row)
        start = _skip_blanks(cells.data, start, end)
        end = _trimmed_end(cells.data, start, end)
        is_null[row] = start == end or (column != PLAIN and _is_word(words, _NULL_CELLS, cells.data, start, end))
        if not is_null[row]:
            count = _cell(cells.data, start, end, column, separator, words, lists.names, count)
            if count < 0:
                return row, count
        lists.offsets[row + 1] = count
    return len(is_null), count
