"""The kinds of value that options take. The command line, Python and YAML all convert through these."""

import codecs
import json
import os
import re
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, ClassVar

import click

from streamfim.errors import did_you_mean

_UNITS = {"": 1} | {
    f"{letter}{infix}": base**power
    for power, letter in enumerate("kmgt", 1)
    for infix, base in (("", 1000), ("i", 1024))
}
WHITESPACE = " "
_SEPARATORS = {"comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|", "whitespace": WHITESPACE}


class Value(click.ParamType):
    """A kind of value: how it is parsed, and how it is declared in help, in the schema and in Python."""

    annotation: str = "str"
    schema: ClassVar[dict[str, Any]] = {"type": "string"}

    @property
    def metavar(self) -> str:
        return self.name.upper()

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def parse(self, value: Any) -> Any:
        raise NotImplementedError

    def plain(self, value: Any) -> Any:
        """The value as JSON or YAML, such that `parse` gives it back."""
        return value


class Number(Value):
    """Exact, from the decimal that was typed."""

    name = "number"
    annotation = "float | str | Fraction"
    schema: ClassVar[dict[str, Any]] = {"type": ["number", "string"]}

    def __init__(self, least: int | None = None, most: int | None = None) -> None:
        self.least, self.most = least, most

    def parse(self, value: Any) -> Fraction:
        number = _fraction(value)
        if self.least is not None and number < self.least:
            raise ValueError(f"{value} is less than {self.least}.")
        if self.most is not None and number > self.most:
            raise ValueError(f"{value} is more than {self.most} ({100 * self.most}%).")
        return number

    def plain(self, value: Fraction) -> str:
        decimal = Decimal(value.numerator) / value.denominator
        return f"{decimal:f}" if decimal == value else str(value)


class Support(Number):
    """A share of the baskets, above 0 and at most 1."""

    name = "share"

    def parse(self, value: Any) -> Fraction:
        number = _fraction(value)
        if number >= 1 and str(value).strip().isdecimal():
            as_share = "100% for every basket, " if number == 1 else ""
            as_percent = f"{value}% for a share, " if number <= 100 else ""
            raise ValueError(f"{value} is ambiguous. Write {as_percent}{as_share}or use --min-count {value}.")
        if not 0 < number <= 1:
            raise ValueError(f"{value} is out of range. A support is above 0 and at most 100%.")
        return number

    def plain(self, value: Fraction) -> str:
        percent = super().plain(100 * value)
        return str(value) if "/" in percent else f"{percent}%"


class Count(Value):
    """A whole number."""

    annotation = "int"
    name = "number"
    schema: ClassVar[dict[str, Any]] = {"type": ["integer", "string"], "minimum": 0}

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def parse(self, value: Any) -> int:
        number = _fraction(value)
        if number.denominator != 1 or number < self.least or "%" in str(value):
            raise ValueError(f"{value} is not a whole number of {self.least} or more.")
        return min(int(number), 1 << 62)


class Size(Value):
    """Bytes, with or without a unit."""

    annotation = "int | str"
    name = "size"
    schema: ClassVar[dict[str, Any]] = {"type": ["integer", "string"]}

    def parse(self, value: Any) -> int:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]i?|)b?", str(value).strip().lower())
        if not found:
            raise ValueError(f"{value!r} is not a size such as 512MiB or 2GB.")
        return max(1, int(Decimal(found[1]) * _UNITS[found[2]]))

    def plain(self, value: int) -> int | str:
        return value if value % _UNITS["mi"] else f"{value // _UNITS['mi']}MiB"


class Text(Value):
    """A name, as it was typed."""

    schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "boolean"]}

    def __init__(self, name: str, annotation: str = "str | int") -> None:
        self.name, self.annotation = name, annotation

    def parse(self, value: Any) -> str:
        text = str(value)
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{text!r} is not valid Unicode.") from None
        return text


class File(Text):
    """In a YAML job, relative to the job's file."""

    schema: ClassVar[dict[str, Any]] = {"type": "string"}

    def __init__(self, name: str = "file") -> None:
        super().__init__(name, "FilePath")

    def parse(self, value: Any) -> str:
        path = os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else value
        if not isinstance(path, str) or not path or b"\0" in os.fsencode(path):
            raise ValueError(f"{value!r:.60} is not the name of a {self.name}.")
        return path


class Flag(Value):
    """On or off."""

    annotation = "bool"
    name = "flag"
    schema: ClassVar[dict[str, Any]] = {"type": "boolean"}

    def parse(self, value: Any) -> bool:
        return click.BOOL.convert(str(value), None, None)


class OneOf(Value):
    """One of a few words."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices
        self.name = "|".join(choices)
        self.annotation = f"Literal{json.dumps(choices)}"

    @property
    def metavar(self) -> str:
        return self.name if len(self.name) < 40 else "NAME"

    def parse(self, value: Any) -> str:
        word = str(value).strip().lower()
        if word not in self.choices:
            raise ValueError(f"{value!r} is not one of {', '.join(self.choices)}.{did_you_mean(word, self.choices, 1)}")
        return word


class Separator(Value):
    """One character, or its name."""

    name = "char"

    def parse(self, value: Any) -> str:
        separator = (_SEPARATORS | {"\\t": "\t", "space": WHITESPACE}).get(str(value).lower(), str(value))
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError(f"{value!r} is neither one ASCII character nor one of {', '.join(_SEPARATORS)}.")
        return separator

    def plain(self, value: str) -> str:
        return next((name for name, separator in _SEPARATORS.items() if separator == value), value)


class Encoding(Value):
    """The name of a text encoding that Python knows."""

    name = "name"

    def parse(self, value: Any) -> str:
        try:
            "".encode(str(value))
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding such as utf-8, utf-16 or cp1252.") from None
        return codecs.lookup(str(value)).name


def _fraction(value: Any) -> Fraction:
    text = str(value).strip()
    try:
        digits = text.removesuffix("%").strip()
        if "/" not in digits and abs(Decimal(digits).adjusted()) > 400:
            raise ValueError
        return Fraction(digits) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError, InvalidOperation):
        raise ValueError(f"{value!r} is not a number.") from None
