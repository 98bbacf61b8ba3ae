"""A JSON document that is one array of baskets or of records, as JSON Lines."""

import codecs
import json
import re
from collections.abc import Iterator

from streamfim.errors import InputError
from streamfim.memory.budget import format_bytes
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.text import TextFile

_OF_LISTS, _OF_RECORDS = re.compile(rb'\s*\[\s*\[\s*[-"\d\]\[{n]'), re.compile(rb'\s*\[\s*\{\s*"')
_BLANKS = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_BYTES_PER_BYTE = 8
"""An element is made of Python objects for a moment."""


def is_array(text: TextFile) -> bool:
    """A list of records may also be the first basket of JSON Lines. It then is a whole line, and others follow."""
    start = text.peek(SAMPLE_BYTES)
    first_line, _, rest = start.lstrip().partition(b"\n")
    is_one_of_many = first_line.rstrip().endswith(b"]") and rest.lstrip().startswith((b"[", b"null"))
    return bool(_OF_LISTS.match(start) or _OF_RECORDS.match(start)) and not is_one_of_many


def as_lines(text: TextFile) -> TextFile:
    return TextFile.of_rows(text.reading, f"{text.name} (with an element a line)", _Elements(text).lines(), 1)


class _Elements:
    """Takes the elements of the array one by one, holding no more than the longest."""

    def __init__(self, text: TextFile) -> None:
        self._text, self._decoder = text, codecs.getincrementaldecoder("utf-8")()
        self._held, self._position, self._count = "", 0, 0
        self._limit = text.reading.longest_line // _BYTES_PER_BYTE

    def lines(self) -> Iterator[bytes]:
        mark, lines, size = self._mark(), [], 0
        while mark == ("," if self._count else "["):
            lines.append(self._element().replace("\n", " ").replace("\r", " ") + "\n")
            mark, size = self._mark(), size + len(lines[-1])
            if size > SAMPLE_BYTES:
                yield "".join(lines).encode()
                lines, size = [], 0
        if mark != "]" or self._mark():
            raise InputError(f"{self._text.name} is not one whole JSON array: look after element {self._count:,}.")
        yield "".join(lines).encode()

    def _mark(self) -> str:
        """The next character that is not blank, or none at the end."""
        self._skip_blanks()
        self._position += 1
        return self._held[self._position - 1 : self._position]

    def _skip_blanks(self) -> None:
        while blanks := _BLANKS.match(self._held, self._position):
            self._position = blanks.end()
            if self._position < len(self._held) or not self._read():
                return

    def _element(self) -> str:
        self._skip_blanks()
        self._count += 1
        while True:
            try:
                start, self._position = self._position, _DECODER.raw_decode(self._held, self._position)[1]
                return self._held[start : self._position]
            except (ValueError, RecursionError):
                if len(self._held) - self._position > self._limit or not self._read():
                    raise InputError(
                        f"Element {self._count:,} of the array in {self._text.name} is not a whole JSON value, "
                        f"or is longer than the limit of {format_bytes(self._limit)}."
                    ) from None

    def _read(self) -> bool:
        block = self._text.peek(SAMPLE_BYTES)
        try:
            self._held = self._held[self._position :] + self._decoder.decode(block, final=not block)
        except UnicodeDecodeError:
            raise self._text.undecodable(self._text.name) from None
        self._position = 0
        self._text.skip(len(block))
        return bool(block)
