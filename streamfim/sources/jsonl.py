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
from streamfim.sources import records
from streamfim.sources.batches import BatchReader, sample_rows
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.reading import BLANK_ROWS, Chunks, Reading
from streamfim.sources.text import Chunk, TextFile

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_EXACT = pa.decimal128(38, 18)
_MOST_DEPTH = 16
_OBJECT = re.compile(rb'\s*\{\s*"[^"\n]*"\s*:')


def is_json(text: TextFile) -> bool:
    if re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", text.name, re.IGNORECASE) or _OBJECT.match(text.peek(SAMPLE_BYTES)):
        return True
    # An empty list is also one of Python's, so it settles nothing.
    lines = (line for line in text.peek(SAMPLE_BYTES).split(b"\n") if line.strip() not in (b"", b"[]"))
    try:
        return isinstance(json.loads(next(lines, b"[]" if b"[" in text.peek(SAMPLE_BYTES) else b"")), list | dict)
    except (ValueError, RecursionError):
        return False


def open_rows(reading: Reading, text: TextFile) -> Callable[[Chunk], Chunks] | None:
    found = text.preview(SAMPLE_BYTES)
    values = _parse_slowly(found[0]) if found else []
    if not found or not values:
        return None
    is_bare = not any(isinstance(value, dict) for value in values)
    objects = [{"items": value} if is_bare else value for value in values if isinstance(value, dict) or is_bare]
    fields = _by_field(objects)
    types = {name: _type_of(found) for name, found in fields.items()}
    wanted = [folded(name) for name in columns_given(reading.options)]
    has_item_field = folded(reading.options.item_column or "") in map(folded, fields)

    def is_column(name: str, kind: pa.DataType | None) -> bool:
        """Records are left out, unless they are named or may hold the items."""
        if kind is None or not pa.types.is_struct(element_type(kind)):
            return kind is not None
        return any(f"{one}.".startswith(f"{folded(name)}.") for one in wanted) or (is_list(kind) and not has_item_field)

    schema = pa.schema({name: kind for name, kind in types.items() if is_column(name, kind)})
    unusable = [
        name for name, kind in types.items() if kind is None and any(isinstance(one, list) for one in fields[name])
    ]
    if (
        not len(schema)
        or (is_bare and not is_list(schema.types[0]))
        or (
            unusable
            and reading.options.item_column not in [*schema.names, *(path.name for path in records.paths_of(schema))]
        )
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
    used = schema if on_new_field == "error" else _used_fields(schema, reader)
    columns = [schema.field(at).name for at in reader.used]
    # A field takes room in every row, whether or not the line has it.
    rows = max(1, reader.cells_per_batch // len(used))

    def read(chunk: Chunk) -> Chunks:
        filled = list(filter(bytes.strip, lines := _lines(chunk)))
        reading.skip(BLANK_ROWS, len(lines) - len(filled))
        for start in range(0, len(filled), rows):
            table = parse(chunk, filled[start : start + rows], used)
            yield from reader.read([table.column(name).combine_chunks() for name in columns])

    return read


def _used_fields(schema: pa.Schema, reader: BatchReader) -> pa.Schema:
    """The other fields are not parsed, so their types may vary."""
    paths = reader.paths
    return pa.schema(schema.field(at).with_type(records.narrowed(schema.field(at).type, paths[at])) for at in paths)


def _by_field(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {}
    for one in objects:
        for name, value in one.items():
            fields.setdefault(name, []).append(value)
    return fields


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
    for position, field in enumerate(schema):
        if _with_decimals(field.type) != field.type:
            leaves = records.leaf_values(table.column(position).combine_chunks())
            sizes = (np.abs(view(leaf.drop_null())) for leaf in leaves if leaf.type == pa.float64())
            if any(((size >= 2.0**53) & (size <= 2.0**64)).any() for size in sizes):
                exact = exact.set(position, field.with_type(_with_decimals(field.type)))
    return table if exact is schema else parse(exact)


def _with_decimals(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_decimals(field.type)) for field in kind])
    return pa.list_(_with_decimals(kind.value_type)) if is_list(kind) else _EXACT if kind == pa.float64() else kind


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


def _type_of(values: list[Any], depth: int = 0) -> pa.DataType | None:
    """Stated, because Arrow would take a name such as "2024-01-31" for a time. None where it is of no use."""
    present = [value for value in values if value is not None]
    if depth > _MOST_DEPTH:
        return None
    if present and isinstance(present[0], dict):
        fields = _by_field([value for value in present if isinstance(value, dict)])
        types = {name: kind for name, found in fields.items() if (kind := _type_of(found, depth + 1)) is not None}
        return pa.struct(types) if types else None
    if present and isinstance(present[0], list):
        element = _type_of([item for value in present if isinstance(value, list) for item in value], depth + 1)
        return None if element is None or is_list(element) else pa.list_(element)
    if any(isinstance(value, float) for value in present):
        return pa.float64()
    if any(type(value) is int and value >= 1 << 63 for value in present):
        return pa.uint64()
    return _SCALARS.get(type(present[0])) if present else pa.string()
