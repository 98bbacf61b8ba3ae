"""JSON Lines: a list of items on each line, or an object with such a list or with an order line's fields."""

import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.json

from streamfim.errors import InputError
from streamfim.items.arrow import is_list
from streamfim.sources.batches import BatchReader
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.reading import BLANK_ROWS, Chunks, Reading
from streamfim.sources.text import Chunk, TextFile

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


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
    names = dict.fromkeys(name for record in records for name in record)
    types = {name: _type_of([record.get(name) for record in records]) for name in names}
    schema = pa.schema({name: kind for name, kind in types.items() if kind is not None})
    unusable = [
        name for name, kind in types.items() if kind is None and any(isinstance(one.get(name), list) for one in records)
    ]
    if (
        not len(schema)
        or (is_bare and not is_list(schema.types[0]))
        or (unusable and reading.job.item_column not in schema.names)
    ):
        raise InputError(
            f"{text.name} is not JSON Lines with a list of plain items, or an object with one, on each line."
        )

    # Where every field is an item, one that first turns up late must not be lost.
    on_new_field = "error" if reading.job.layout in ("onehot", "table") else "ignore"

    def parse(chunk: Chunk, wanted: pa.Schema) -> pa.RecordBatch | None:
        lines = chunk.checked_text().tobytes().splitlines()
        filled = list(filter(bytes.strip, lines))
        if wanted is not schema:
            reading.skip(BLANK_ROWS, len(lines) - len(filled))
        if not filled:
            return None
        document = b'{"items":%b}' % b'}\n{"items":'.join(filled) if is_bare else b"\n".join(filled)
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(document),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 1),
                pyarrow.json.ParseOptions(explicit_schema=wanted, unexpected_field_behavior=on_new_field),
            )
        except pa.ArrowInvalid as error:
            _parse_slowly(chunk)
            raise InputError(
                f"{chunk.place(0)} or soon after: the fields differ from those of the first lines ({error})."
            ) from None
        return table.combine_chunks().to_batches()[0]

    reader = BatchReader(reading, text.name, "JSON Lines", schema, lambda: parse(found[0], schema))
    used = pa.schema(map(schema.field, reader.columns if on_new_field == "ignore" else schema.names))

    def read(chunk: Chunk) -> Chunks:
        if (batch := parse(chunk, used)) is not None:
            yield from reader.read(batch)

    return read


def _parse_slowly(chunk: Chunk) -> list[Any]:
    values = []
    for number, line in enumerate(chunk.checked_text().tobytes().splitlines(), chunk.first_line):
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
    return _SCALARS.get(type(present[0])) if present else pa.string()
