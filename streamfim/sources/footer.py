"""The memory that a Parquet footer will take once Arrow has parsed it, known before it does."""

from typing import IO

from streamfim.memory.budget import KIB
from streamfim.sources import thrift

# Measured with pyarrow 27. A column's figure includes what the readers here keep for it.
_BYTES_PER_BYTE, _BYTES_PER_CHUNK, _BYTES_PER_COLUMN = 3, 700, 3 * KIB
# The numbers of fields in parquet.thrift.
_SCHEMA, _ROW_GROUPS, _CHILDREN = 2, 4, 5


def parsed_bytes(file: IO[bytes]) -> int:
    """0 for a file that does not end in a footer, which Arrow goes on to say."""
    end = file.seek(max(0, file.seek(0, 2) - 8))
    tail = file.read()
    size = int.from_bytes(tail[:4], "little")
    if tail[4:] != b"PAR1" or size > end:
        return 0
    file.seek(end - size)
    try:
        columns, row_groups = _shape(file)
    except thrift.ERRORS:
        raise ValueError("its footer cannot be read") from None
    return _BYTES_PER_BYTE * size + _BYTES_PER_CHUNK * min(size, columns * row_groups) + _BYTES_PER_COLUMN * columns


def _shape(file: IO[bytes]) -> tuple[int, int]:
    columns = 0
    for number, kind in thrift.fields(file):
        if number == _ROW_GROUPS:
            return columns, thrift.list_length(file)
        if number == _SCHEMA:
            columns = sum(not thrift.struct(file).get(_CHILDREN) for _ in range(thrift.list_length(file)))
        else:
            thrift.value(file, kind)
    raise ValueError
