"""Parquet, CSV, JSON Lines and FIMI text."""

import functools
import json
from collections.abc import Callable
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamfim.arrays.arrow import arrow_of, flags, is_list, lists_of, text_scalar, view
from streamfim.arrays.spans import Spans
from streamfim.errors import InputError
from streamfim.results.metadata import MINED
from streamfim.results.parquet import write_parquet
from streamfim.results.result_set import ResultSet


def write(result_set: ResultSet, file: IO[bytes], form: str) -> int:
    """Returns the number of bytes."""
    if form == "txt" and result_set.metadata.content not in MINED:
        raise InputError(f"FIMI text cannot hold {result_set.metadata.content}. Write Parquet, CSV or JSON Lines.")
    if form == "parquet":
        return write_parquet(result_set, file)
    size = file.write((",".join(result_set.schema.names) + "\n").encode()) if form == "csv" else 0
    render = {"csv": _csv, "jsonl": _json_lines, "txt": _fimi}[form]
    for rows, text in result_set.mapped(lambda batch: (batch.num_rows, render(batch))):
        size += file.write(text)
        result_set.context.profile.advance(rows)
    return size


def braced(sets: pa.Array) -> pa.Array:
    return concatenated("{", _joined(sets, ", "), "}")


def concatenated(*pieces: str | pa.Array) -> pa.Array:
    texts = [text_scalar(piece) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*texts)


def _csv(batch: pa.RecordBatch) -> pa.Buffer:
    columns = [braced(column) if is_list(column.type) else _inert(column) for column in batch.columns]
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=8192)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, batch.schema.names), sink, options)
    return sink.getvalue()


def _inert(column: pa.Array) -> pa.Array:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe goes before it."""
    if column.type != pa.string():
        return column
    is_formula = pc.match_substring_regex(column, r"^[=+\-@\t\r]")
    is_number = pc.match_substring_regex(column, r"^[+-]\d+(\.\d+)?$")
    return pc.if_else(pc.and_not(is_formula, is_number), concatenated("'", column), column)


def _json_lines(batch: pa.RecordBatch) -> memoryview:
    pieces: list[str | pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        value = ["[", _joined(column, ", ", _json_values), "]"] if is_list(column.type) else [_json_values(column)]
        pieces += [f"{', ' if pieces else '{'}{json.dumps(name)}: ", *value]
    return _bytes_of(concatenated(*pieces, "}\n"))


def _json_values(values: pa.Array) -> pa.Array:
    if values.type == pa.string():
        return pc.fill_null(_quoted(values), text_scalar("null"))
    texts = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        is_whole = arrow_of(np.abs(view(values)) < 1e10) if not values.null_count else values.is_valid()
        is_whole = pc.and_not(is_whole, pc.match_substring_regex(texts, "[.e]"))
        texts = pc.if_else(is_whole, concatenated(texts, ".0"), texts)
        # JSON has no infinity.
        texts = pc.if_else(pc.is_finite(values), texts, text_scalar("null"))
    return pc.fill_null(texts, text_scalar("null"))


def _quoted(texts: pa.Array) -> pa.Array:
    data = np.frombuffer(texts.buffers()[2], np.uint8)
    if len(data) and (data.min() < ord(" ") or ((data == ord('"')) | (data == ord("\\"))).any()):
        present = np.flatnonzero(np.bincount(data, minlength=128)).tolist()
        for special in ["\\", '"', *(chr(byte) for byte in present if byte < ord(" "))]:
            texts = pc.replace_substring(texts, special, json.dumps(special)[1:-1])
    return concatenated('"', texts, '"')


def _fimi(batch: pa.RecordBatch) -> memoryview:
    sides = [_joined(column, " ", _fimi_values) for column in batch.columns if is_list(column.type)]
    rule = functools.reduce(lambda left, right: concatenated(left, " ==> ", right), sides)
    return _bytes_of(concatenated(rule, " (", batch.column("count").cast(pa.string()), ")\n"))


def _fimi_values(values: pa.Array) -> pa.Array:
    """A name with a space is quoted, so that it stays one item."""
    if values.type != pa.string():
        return values.cast(pa.string())
    data = np.frombuffer(values.buffers()[2], np.uint8)
    if not len(data) or data.min() > ord('"'):
        return values
    return pc.if_else(arrow_of(flags(pc.match_substring_regex(values, r'[\s"]'))), _quoted(values), values)


def _joined(sets: pa.Array, glue: str, spell: Callable[[pa.Array], pa.Array] | None = None) -> pa.Array:
    values = spell(sets.values) if spell else sets.values.cast(pa.string())
    return pc.binary_join(lists_of(view(sets.offsets), values), text_scalar(glue))


def _bytes_of(lines: pa.Array) -> memoryview:
    spans = Spans.of_arrow(lines)
    return spans.data[: spans.ends[-1]].data
