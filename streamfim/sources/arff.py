"""Weka's ARFF, dense or sparse, as comma-separated text under a header of its attributes."""

import copy
import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from streamfim.errors import InputError, LimitError
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.files import refuse_options
from streamfim.sources.layout import find_column, listed
from streamfim.sources.reading import Reading
from streamfim.sources.text import TextFile, csv_line

_SIGN = re.compile(rb"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|numeric|real|integer|string|date)", re.IGNORECASE
)
_VALUE = re.compile(rf"\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,'\"%{{}}][^,%{{}}]*+|)\s*+(,|%.*|$)")
"""In a sparse row it starts with its index."""
_SPECIAL = re.compile(r"""['"%{}]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TRUE, _FALSE = {"1", "t", "true", "y", "yes"}, {"0", "f", "false", "n", "no", "?", ""}
_MOST_ATTRIBUTES = 50_000
_LINE_BYTES_PER_BYTE = 8
"""A line's values are Python strings for a moment."""

Lines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    """A column, and what is needed of its declaration."""

    name: str
    is_flag: bool
    default: str | None
    """Its value where a sparse row leaves it out, which Weka takes to be the first that is declared."""


def is_arff(text: TextFile) -> bool:
    return bool(_SIGN.match(text.peek(SAMPLE_BYTES))) or text.name.lower().endswith(".arff")


def as_rows(text: TextFile) -> TextFile:
    """Its reading has the layout that the attributes settle."""
    refuse_options(text.reading.options, ["separator", "quoting", "no_header"], f"the ARFF file {text.name}")
    lines = _lines(text)
    attributes, data_line = _header(text.name, lines)
    reading = _with_layout(text.reading, text.name, attributes)
    # A one-hot row of nothing but gaps is an empty basket, and not a blank line.
    gap = "0" if reading.options.layout == "onehot" else ""
    gaps = [gap if attribute.is_flag else "" for attribute in attributes]
    rows = TextFile.of_rows(reading, text.name, _rows(text.name, attributes, gaps, lines), data_line)
    rows.form = "ARFF"
    return rows


def _with_layout(reading: Reading, origin: str, attributes: list[_Attribute]) -> Reading:
    options, names = reading.options, [attribute.name for attribute in attributes]
    if options.layout or options.basket_column or options.item_column:
        changed = dataclasses.replace(options, header=True)
    else:
        ignored = {find_column(origin, names, name) for name in options.ignore_column}
        others = [one.name for at, one in enumerate(attributes) if not one.is_flag and at not in ignored]
        if others and not options.class_column:
            raise InputError(
                f"{origin} has attributes that are not declared as 0 or 1, or true or false: {listed(others)}. "
                "Give --layout table to make an item of each value, --layout onehot if they are counts, or leave "
                "them out with --ignore-column."
            )
        changed = dataclasses.replace(options, layout="table" if options.class_column else "onehot")
    # The copy shares the facts and the counters.
    reading = copy.copy(reading)
    reading.options = changed
    return reading


def _lines(text: TextFile) -> Lines:
    """With their numbers. Comments come as empty lines."""
    text.quoting, limit = "none", text.reading.longest_line // _LINE_BYTES_PER_BYTE
    while found := text.preview(SAMPLE_BYTES):
        chunk = found[0]
        if chunk.size > max(limit, SAMPLE_BYTES + 1):
            raise LimitError(f"{chunk.place(0)} or the next is too long for this budget. Raise --memory.")
        for number, line in enumerate(chunk.checked_text().tobytes().splitlines(), chunk.first_line):
            yield number, "" if line.lstrip().startswith(b"%") else line.decode().strip()
        text.skip(chunk.size)


def _header(origin: str, lines: Lines) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of the line that says @data."""
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes, number
        if not line or line.lower().startswith("@relation"):
            continue
        found = _ATTRIBUTE.match(line)
        values = _split(found[2][1:-1]) if found and found[2].startswith("{") else []
        if not found or values is None:
            raise InputError(f"{origin}, line {number:,} is not a nominal, numeric, string or date @attribute.")
        values = [_text(value) for value in values]
        is_flag = bool(values) and {value.lower() for value in values} <= _TRUE | _FALSE
        of_kind = "" if found[2].lower() in ("string", "date") else "0"
        default = of_kind if not values else values[0] if len(values) > 1 else None
        attributes.append(_Attribute(_text(found[1]), is_flag, default))
        if len(attributes) > _MOST_ATTRIBUTES:
            raise LimitError(f"{origin} has more than the limit of {_MOST_ATTRIBUTES:,} attributes.")
    raise InputError(f"{origin} has no @data line, as an ARFF file must.")


def _rows(origin: str, attributes: list[_Attribute], gaps: list[str], lines: Lines) -> Iterator[bytes]:
    yield csv_line([attribute.name for attribute in attributes]).encode()
    defaults = [gap if one.default == "?" else one.default for one, gap in zip(attributes, gaps, strict=True)]
    for number, line in lines:
        try:
            cells = _sparse(line, defaults, gaps) if line.startswith("{") else _dense(line, gaps) if line else [""]
        except ValueError as error:
            raise InputError(f"{origin}, line {number:,} {error}.") from None
        yield csv_line(cells).encode()


def _dense(line: str, gaps: list[str]) -> list[str]:
    values = _split(line)
    if values is None:
        raise ValueError("has a quote that is not closed, or a weight in braces, which cannot be counted")
    if len(values) != len(gaps):
        raise ValueError(f"has {len(values):,} values, parted by commas, for {len(gaps):,} attributes")
    return [gap if value == "?" else _text(value) for value, gap in zip(values, gaps, strict=True)]


def _sparse(line: str, defaults: list[str | None], gaps: list[str]) -> list[str]:
    found = re.fullmatch(r"\{(.*)\}\s*(%.*)?", line)
    entries, cells = _split(found[1]) if found else None, defaults.copy()
    if entries is None:
        raise ValueError("has a quote or a brace that is not closed, or a weight, which cannot be counted")
    for entry in filter(None, entries):
        index, *value = entry.split(maxsplit=1)
        if not value or not index.isdecimal() or int(index) >= len(cells):
            raise ValueError(f"has {entry[:40]!r} where an attribute's index, from 0, and its value are expected")
        cells[int(index)] = gaps[int(index)] if value[0] == "?" else _text(value[0])
    filled = [cell for cell in cells if cell is not None]
    if len(filled) < len(cells):
        raise ValueError(
            f"leaves out attribute {cells.index(None)}, which has a single value, so ARFF says that it is present. "
            "Declare it with its absence first, as in {0,1}"
        )
    return filled


def _split(line: str) -> list[str] | None:
    """The values between the commas, with their quotes. None if they do not parse."""
    if not _SPECIAL.search(line):
        return [value.strip() for value in line.split(",")]
    values, position = [], 0
    while found := _VALUE.match(line, position):
        values.append(found[1].strip())
        if found[2] != ",":
            return values
        position = found.end()
    return None


def _text(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])
