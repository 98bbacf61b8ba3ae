"""Thrift's compact protocol, as far as Parquet's page headers and schema use it.

Damaged input raises one of `ERRORS`.
"""

from collections.abc import Iterator
from typing import IO, Any

ERRORS = (LookupError, TypeError, ValueError)
_TRUE, _FALSE, _BYTE, _INTEGERS, _BYTES, _STRUCT = 1, 2, 3, (4, 5, 6), 8, 12
_DEEPEST = 8


def struct(file: IO[bytes], depth: int = _DEEPEST) -> dict[int, Any]:
    """Its values, by the numbers of their fields."""
    return {number: value(file, kind, depth) for number, kind in fields(file)}


def fields(file: IO[bytes]) -> Iterator[tuple[int, int]]:
    """Each field's number and type. The caller reads its value before asking for the next."""
    number = 0
    while byte := file.read(1)[0]:
        number = number + (byte >> 4) if byte >> 4 else _varint(file) >> 1
        yield number, byte & 15


def value(file: IO[bytes], kind: int, depth: int = _DEEPEST) -> Any:
    """Strings are skipped."""
    if kind in _INTEGERS:
        zigzag = _varint(file)
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind in (_TRUE, _FALSE):
        return kind == _TRUE
    if kind == _BYTE:
        return file.read(1)[0]
    if kind == _BYTES:
        file.seek(size(_varint(file)), 1)
        return None
    if kind == _STRUCT and depth:
        return struct(file, depth - 1)
    raise ValueError


def list_length(file: IO[bytes]) -> int:
    short = file.read(1)[0] >> 4
    return short if short < 15 else size(_varint(file))


def size(number: int) -> int:
    if not 0 <= number < 1 << 31:
        raise ValueError
    return number


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError
