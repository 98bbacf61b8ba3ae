"""pandas frames and 2-D arrays, converted in slices, because pandas' own stream converts a whole frame at once."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamfim.errors import InputError
from streamfim.sources import wide
from streamfim.sources.batches import BatchReader, sample_rows
from streamfim.sources.expansion import BYTES_PER_VALUE, Columns, approximate_bytes
from streamfim.sources.layout import columns_given, folded
from streamfim.sources.reading import Reading, Tasks

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_FIRST_ROWS = 256
_WIDE_ROWS = 1 << 14
"""In one task."""


class _Column(NamedTuple):
    """A column, and how to convert a slice of it."""

    values: Any
    convert: Callable[[Any], pa.Array]
    size_of: Callable[[Any], int] | None = None
    """Of one value, where converting would copy text or lists."""


def pandas_tasks(reading: Reading, frame: Any) -> Tasks:
    named = set(map(folded, columns_given(reading.options)))
    if any(folded(str(name)) in named for name in frame.index.names if name is not None):
        frame = frame.reset_index()
    columns = [_pandas_column(series) for _, series in frame.items()]
    return _tasks(reading, "the frame", type(frame).__name__, list(map(str, frame.columns)), columns)


def matrix_tasks(reading: Reading, matrix: np.ndarray) -> Tasks:
    if not (reading.options.layout or columns_given(reading.options)):
        raise InputError("Say what the array's rows are: layout='baskets', 'onehot', 'table' or 'long'.")
    size_of = operator.length_hint if matrix.dtype.kind in "OSUT" else None
    columns = [_Column(values, functools.partial(pa.array, from_pandas=True), size_of) for values in matrix.T]
    return _tasks(reading, "the array", type(matrix).__name__, [str(at + 1) for at in range(len(columns))], columns)


def as_list(basket: Any) -> list[Any] | None:
    if basket is None or (isinstance(basket, float) and np.isnan(basket)):
        return None
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputError(
            f"A basket is a list or set of items, but got the {type(basket).__name__} {basket!r:.40}. "
            "Split strings into lists, and put records in a frame."
        )
    return basket.tolist() if isinstance(basket, np.ndarray) else list(basket)


def _tasks(reading: Reading, origin: str, form: str, names: list[str], columns: list[_Column]) -> Tasks:
    if not columns or not (rows := len(columns[0].values)):
        return

    def slices(start: int, stop: int, chosen: Sequence[int]) -> Iterator[Columns]:
        return _slices(reading, [columns[at] for at in chosen], start, min(stop, rows))

    def first() -> Iterator[pa.Array]:
        for group in wide.groups_of(range(len(columns))):
            yield from next(
                slices(0, max(sample_rows(len(columns)), _FIRST_ROWS * (len(group) == len(columns))), group)
            )

    def reader_for(types: list[pa.DataType]) -> BatchReader:
        return BatchReader(reading, origin, f"Python ({form})", pa.schema(zip(names, types, strict=True)), first)

    types = [values.type for values in first()]
    reader = reader_for(types)
    if reader.is_wide:
        for start in range(0, rows, _WIDE_ROWS):
            yield reader.read_by_groups(
                min(_WIDE_ROWS, rows - start), functools.partial(slices, start, start + _WIDE_ROWS)
            )
        return
    for batch in slices(0, rows, reader.used):
        # The type of a column of Python objects shows only in its values.
        if changed := {
            at: values.type for at, values in zip(reader.used, batch, strict=True) if values.type != types[at]
        }:
            types = [changed.get(at, kind) for at, kind in enumerate(types)]
            reader = reader_for(types)
        yield reader.read(batch)


def _slices(reading: Reading, columns: list[_Column], start: int, stop: int) -> Iterator[Columns]:
    most_rows = rows = max(1, reading.cells_per_chunk // len(columns))
    while start < stop:
        pieces = [column.values[start : min(stop, start + rows)] for column in columns]
        sizes = np.zeros(len(pieces[0]), np.int64)
        for column, piece in zip(columns, pieces, strict=True):
            if column.size_of:
                sizes += np.fromiter(map(column.size_of, piece), np.int64, len(piece))
        taken = max(1, int(sizes.cumsum().searchsorted(reading.bytes_per_chunk, "right")))
        try:
            batch = [column.convert(piece[:taken]) for column, piece in zip(columns, pieces, strict=True)]
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(f"The input has values that cannot be items or keys: {error}") from None
        batch = [values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values for values in batch]
        reading.context.profile.advance(approximate_bytes(batch))
        yield batch
        start, rows = start + taken, min(most_rows, taken + taken // 4 + 1)


def _pandas_column(series: Any) -> _Column:
    """The conversion is chosen for the whole column, so that every slice of it gets the same type."""
    values = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    if hasattr(series, "sparse"):
        return _Column(values, lambda piece: pa.array(piece.to_dense(), from_pandas=True))
    is_copied = series.dtype == object or getattr(series.dtype, "storage", None) == "python"
    size_of = operator.length_hint if is_copied else None
    kind = sys.modules["pandas"].api.types.infer_dtype(getattr(values, "categories", series), skipna=True)
    if kind == "mixed" and any(isinstance(value, _COLLECTIONS) for value in series.dropna().iloc[:1]):
        return _Column(values, _lists, _basket_size)
    if kind in ("interval", "period", "mixed", "mixed-integer", "mixed-integer-float"):
        return _Column(values, _numbers if kind == "mixed-integer-float" else _texts, size_of)
    types = {"integer": pa.int64(), "string": pa.string(), "boolean": pa.bool_()} if series.dtype == object else {}
    if types and kind == "integer" and series.dropna().max() >= 1 << 63:
        types[kind] = pa.uint64()
    return _Column(values, lambda piece: pa.array(piece, types.get(kind), from_pandas=True), size_of)


def _basket_size(basket: Any) -> int:
    if not isinstance(basket, _COLLECTIONS):
        return 0
    is_text = isinstance(next(iter(basket), None), str)
    return 2 * BYTES_PER_VALUE * len(basket) + (sum(map(operator.length_hint, basket)) if is_text else 0)


def _whole_as_integer(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _texts(piece: Any) -> pa.Array:
    is_missing = sys.modules["pandas"].isna(piece)
    return pa.array([str(_whole_as_integer(value)) for value in piece], pa.string(), mask=np.asarray(is_missing))


def _numbers(piece: Any) -> pa.Array:
    """Whole floats give way to the integers beside them, which may be too large to be floats."""
    return pa.array(list(map(_whole_as_integer, piece)), from_pandas=True)


def _lists(piece: Any) -> pa.Array:
    try:
        return pa.array(piece, from_pandas=True)
    except pa.ArrowException:
        baskets = [as_list(basket) for basket in piece]
    try:
        return pa.array(baskets)
    except pa.ArrowException:
        return pa.array([basket and [str(_whole_as_integer(item)) for item in basket] for basket in baskets])
