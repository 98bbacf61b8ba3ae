"""Kernels that cut text into records and cells, 64 bytes at a time.

`data` always has `PADDING` zero bytes after its `size` bytes of text. A line ends in LF, CR or CRLF. With a
separator, a field may be quoted and empty cells are kept. With whitespace, there are none, and quotes are
dealt with afterwards, by `join_quoted_words`.
"""

from streamfim.arrays.spans import Tokens, bounds
from streamfim.jit.intrinsics import bit_length, bytes_equal, lowest_bit, popcount, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import U8, signed, unsigned

PADDING = 64
TAB, LF, CR, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
NO_QUOTES = 0
ESCAPES = {"csv": QUOTE, "backslash": BACKSLASH, "none": NO_QUOTES}
"""For each style of quoting, the kernels' `escape`: the byte that goes before a quote inside quotes."""


@helper
def _line_ends(data: U8, block: int) -> int:
    return bytes_equal(data, block, LF) | bytes_equal(data, block, CR)


@helper
def _cell_ends(data: U8, block: int, separator: int) -> int:
    also = TAB if separator == SPACE else separator
    return _line_ends(data, block) | bytes_equal(data, block, separator) | bytes_equal(data, block, also)


@helper
def _is_blank(byte: int, separator: int) -> bool:
    return (byte == SPACE) | (byte == 0) | ((byte == TAB) & (separator != TAB))


@helper
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == LF) | (byte == CR)


@helper
def _is_escape(data: U8, position: int, escape: int) -> bool:
    return data[position] == escape and (data[position + 1] == QUOTE or data[position + 1] == escape)


@helper
def _closing_quote(data: U8, opening: int, size: int, escape: int) -> int:
    """Its position, or `size` if there is none."""
    position = opening + 1
    while position < size:
        marks = bytes_equal(data, position, QUOTE) | bytes_equal(data, position, escape)
        position += lowest_bit(marks)
        if marks and position < size:
            if _is_escape(data, position, escape):
                position += 1
            elif data[position] == QUOTE:
                return position
            position += 1
    return size


@helper
def _opens_field(data: U8, quote: int, separator: int) -> bool:
    before = quote - 1
    while before >= 0 and _is_blank(data[before], separator):
        before -= 1
    return before < 0 or _ends_cell(data[before], separator)


@kernel
def whole_records(data: U8, size: int, separator: int, escape: int) -> tuple[int, int]:
    """Where the last whole record ends, and the number of lines up to there."""
    end = lines = seen = quoted_until = 0
    for block in range(0, size, 64):
        breaks, returns = bytes_equal(data, block, LF), bytes_equal(data, block, CR)
        if returns:
            # A CR at the very end may yet be followed by its LF.
            undecided = 1 << size - 1 - block if size - block <= 64 else 0
            breaks |= returns & ~bytes_equal(data, block + 1, LF) & ~undecided
        quotes = 0 if separator == SPACE or escape == NO_QUOTES else bytes_equal(data, block, QUOTE)
        if quotes == 0 and block >= quoted_until:
            seen += popcount(breaks)
            # Sums, because a branch here would be mispredicted on every line.
            end += (block + bit_length(breaks) - end) * (breaks != 0)
            lines += (seen - lines) * (breaks != 0)
            continue
        marks = breaks | quotes
        while marks:
            position = block + lowest_bit(marks)
            marks &= marks - 1
            seen += data[position] != QUOTE
            if position >= quoted_until and data[position] != QUOTE:
                end, lines = position + 1, seen
            elif position >= quoted_until and _opens_field(data, position, separator):
                quoted_until = _closing_quote(data, position, size, escape) + 1
    return end, lines


@kernel
def most_cells_and_rows(data: U8, size: int, separator: int) -> tuple[int, int]:
    cells = rows = 0
    for block in range(0, size, 64):
        cells += popcount(_cell_ends(data, block, separator))
        rows += popcount(_line_ends(data, block))
    return cells, rows


@helper
def _unquote(data: U8, opening: int, closing: int, escape: int) -> int:
    """Takes out the escapes, in place, and returns where the text now ends."""
    source = end = opening + 1
    while source < closing:
        source += _is_escape(data, source, escape)
        data[end] = data[source]
        source, end = source + 1, end + 1
    for position in range(end, closing):
        data[position] = SPACE
    return end


@helper
def _untidy_cell(data: U8, start: int, end: int, size: int, separator: int, escape: int) -> tuple[int, int, int]:
    """For a cell with blanks or quotes: its text's start and end, and the position of the byte that ends it.

    That last is -1 for a quote that is not closed. Text such as `"Big" apple` is taken as it stands.
    """
    terminator = end
    while start < end and _is_blank(data[start], separator):
        start += 1
    if data[start] == QUOTE and escape != NO_QUOTES:
        closing = _closing_quote(data, start, size, escape)
        after = closing + 1
        while after < size and _is_blank(data[after], separator):
            after += 1
        if after < size and _ends_cell(data[after], separator):
            start, end, terminator = start + 1, _unquote(data, start, closing, escape), after
        elif closing > end:
            return start, end, -1
    while start < end and _is_blank(data[start], 0):
        start += 1
    while start < end and _is_blank(data[end - 1], 0):
        end -= 1
    return start, end, terminator


@kernel
def tokenise(rows: Tokens, size: int, separator: int, escape: int) -> int:
    """Fills `rows` from text that ends a line. Returns their number, or minus one minus an open quote's place."""
    data, starts, ends = rows.names
    start = cells = count = 0
    for block in range(0, size, 64):
        marks, line_ends = _cell_ends(data, block, separator), _line_ends(data, block)
        # The LF of a CRLF ends nothing.
        follows_cr = bytes_equal(data, block, CR) << 1 | (block > 0 and data[block - 1] == CR)
        idle = bytes_equal(data, block, LF) & follows_cr
        while marks:
            bit = lowest_bit(marks)
            marks &= marks - 1
            end = terminator = block + bit
            ends_row = shift_right(line_ends, bit) & 1
            if end < start or shift_right(idle, bit) & 1:
                start = max(start, end + 1)
                continue
            # Blanks and the quote are the only bytes of interest at or below the quote.
            if separator != SPACE and min(data[unsigned(start)], data[unsigned(max(end - 1, 0))]) <= QUOTE:
                start, end, terminator = _untidy_cell(data, start, end, size, separator, escape)
                if terminator < 0:
                    return -1 - start
                ends_row = data[terminator] != separator
            starts[unsigned(cells)], ends[unsigned(cells)] = start, end
            cells += (end > start) | (separator != SPACE)
            rows.offsets[unsigned(count + 1)] = cells
            count += ends_row
            start = terminator + 1
    return count


@kernel
def join_quoted_words(rows: Tokens, count: int, size: int, escape: int) -> None:
    """Makes one cell of the words from a quote that starts one to the next quote, if that ends one on the same line.

    Any other quote, such as an inch mark, stays text.
    """
    data, starts, ends = rows.names
    quotes = 0
    for block in range(0, size, 64):
        quotes |= bytes_equal(data, block, QUOTE)
    word = cells = 0
    for row in range(count if quotes else 0):
        stop = rows.offsets[row + 1]
        while word < stop:
            start, end = bounds(rows.names, word)
            if data[start] == QUOTE:
                line_end = signed(ends[stop - 1])
                closing = _closing_quote(data, start, line_end, escape)
                if closing < line_end and (data[closing + 1] == TAB or _ends_cell(data[closing + 1], SPACE)):
                    while ends[word] <= closing:
                        word += 1
                    start, end = start + 1, _unquote(data, start, closing, escape)
            starts[cells], ends[cells] = start, end
            word, cells = word + 1, cells + 1
        rows.offsets[row + 1] = cells
