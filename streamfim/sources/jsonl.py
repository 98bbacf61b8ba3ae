"""JSON Lines: a list of items on each line, or an object with such a list or with an order line's fields."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from streamfim.arrays.arrow import is_list, view
from streamfim.dataset.spelling import element_type
from streamfim.errors import InputError
from streamfim.sources.batches import BatchReader, sample_rows
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.reading import BLANK_ROWS, Chunks, Reading
from streamfim.sources.text import Chunk, TextFile

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_EXACT = pa.decimal128(38, 18)


def is_json(text: TextFile) -> bool:
    if re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", text.name, re.IGNORECASE):
        return True
    try:
        return isinstance(json.loads(text.peek(SAMPLE_BYTES).lstrip().split(b"\n")[0]), list | dict)
    except (ValueError, RecursionError):
        return False


def open_rows(reading: Reading, text: TextFile) -> Callable[[Chunk], Chunks] | None:
    found = text.preview(SAMPLE_BYTES)
    values = _parse_slowly(found[0]) if found else []
    if not found or not values:
        return None
    is_bare = not any(isinstance(value, dict) for value in values)
    records = [{"items": value} if is_bare else value for value in values if isinstance(value, dict) or is_bare]
    fields: dict[str, list[Any]] = {}
    for record in records:
        for name, value in record.items():
            fields.setdefault(name, []).append(value)
    types = {name: _type_of(found) for name, found in fields.items()}
    schema = pa.schema({name: kind for name, kind in types.items() if kind is not None})
    unusable = [
        name for name, kind in types.items() if kind is None and any(isinstance(one, list) for one in fields[name])
    ]
    if (
        not len(schema)
        or (is_bare and not is_list(schema.types[0]))
        or (unusable and reading.options.item_column not in schema.names)
    ):
        raise InputError(
            f"{text.name} is not JSON Lines with a list of plain items, or an object with one, on each line."
        )

    # Where every field is an item, one that first turns up late must not be lost.
    on_new_field = "error" if reading.options.layout in ("onehot", "table") else "ignore"

    def parse(chunk: Chunk, lines: list[bytes], wanted: pa.Schema) -> pa.Table:
        document = b'{"items":%b}' % b'}\n{"items":'.join(lines) if is_bare else b"\n".join(lines)
        try:
            return _parse_exactly(document, wanted, on_new_field)
        except pa.ArrowInvalid as error:
            _parse_slowly(chunk)
            raise InputError(
                f"{chunk.place(0)} or soon after: the fields differ from those of the first lines ({error})."
            ) from None

    def first() -> list[pa.Array]:
        lines = list(filter(bytes.strip, _lines(found[0])))[: sample_rows(len(schema))]
        return [column.combine_chunks() for column in parse(found[0], lines, schema).columns]

    reader = BatchReader(reading, text.name, "JSON Lines", schema, first)
    used = schema if on_new_field == "error" else pa.schema(map(schema.field, dict.fromkeys(reader.names)))
    # A field takes room in every row, whether or not the line has it.
    rows = max(1, reader.cells_per_batch // len(used))

    def read(chunk: Chunk) -> Chunks:
        filled = list(filter(bytes.strip, lines := _lines(chunk)))
        reading.skip(BLANK_ROWS, len(lines) - len(filled))
        for start in range(0, len(filled), rows):
            table = parse(chunk, filled[start : start + rows], used)
            yield from reader.read([table.column(name).combine_chunks() for name in reader.names])

    return read


def _lines(chunk: Chunk) -> list[bytes]:
    return chunk.checked_text().tobytes().splitlines()


def _parse_exactly(document: bytes, schema: pa.Schema, on_new_field: str) -> pa.Table:
    """A field with both floats and integers is read again, as decimals, if an integer may have been rounded."""

    def parse(fields: pa.Schema) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(document),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 1),
            pyarrow.json.ParseOptions(explicit_schema=fields, unexpected_field_behavior=on_new_field),
        )

    table, exact = parse(schema), schema
    for position, kind in enumerate(schema.types):
        if element_type(kind) == pa.float64():
            values = table.column(position).combine_chunks()
            sizes = np.abs(view((values.flatten() if is_list(kind) else values).drop_null()))
            if ((sizes >= 2.0**53) & (sizes <= 2.0**64)).any():
                exact = exact.set(
                    position, schema.field(position).with_type(pa.list_(_EXACT) if is_list(kind) else _EXACT)
                )
    return table if exact is schema else parse(exact)


def _parse_slowly(chunk: Chunk) -> list[Any]:
    values = []
    for number, line in enumerate(_lines(chunk), chunk.first_line):
        try:
            values += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError):
            raise InputError(
                f"{chunk.file.name}, line {number:,} is not a whole JSON value, as JSON Lines needs."
            ) from None
    return values


def _type_of(values: list[Any]) -> pa.DataType | None:
    """Stated, because Arrow would take a name such as "2024-01-31" for a time. None where it is of no use."""
    present = [value for value in values if value is not None]
    if present and isinstance(present[0], list):
        element = _type_of([item for value in present if isinstance(value, list) for item in value])
        return None if element is None or is_list(element) else pa.list_(element)
    if any(isinstance(value, float) for value in present):
        return pa.float64()
    if any(type(value) is int and value >= 1 << 63 for value in present):
        return pa.uint64()
    return _SCALARS.get(type(present[0])) if present else pa.string()
