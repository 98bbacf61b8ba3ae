"""The fields inside a column of records, or of lists of records, which are named by paths such as `items.sku`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import is_list, is_null, lists_of, view
from streamfim.arrays.sets import offsets_of
from streamfim.jit.types import I64


class FieldPath(NamedTuple):
    """A field inside a column. Inside a list of records, its type is a list."""

    column: int
    steps: tuple[str, ...]
    name: str
    kind: pa.DataType


def paths_of(schema: pa.Schema) -> list[FieldPath]:
    return [
        FieldPath(column, steps, ".".join([field.name, *steps]), kind)
        for column, field in enumerate(schema)
        for steps, kind in _leaves(field.type)
        if steps
    ]


def values_at(values: pa.Array, steps: tuple[str, ...]) -> pa.Array:
    if not steps:
        return values
    if is_list(values.type):
        lists = lists_of(offsets_of(list_lengths(values)), values_at(values.flatten(), steps))
        return pa.ListArray.from_arrays(lists.offsets, lists.values, mask=values.is_null())
    return values_at(values.flatten()[values.type.get_field_index(steps[0])], steps[1:])


def list_lengths(lists: pa.Array) -> I64:
    """Zero for a null."""
    lengths = pc.list_value_length(lists)
    return np.where(is_null(lengths), 0, view(lengths)) if lists.null_count else view(lengths).astype(np.int64)


def narrowed(kind: pa.DataType, paths: list[tuple[str, ...]]) -> pa.DataType:
    """The type with only the fields on these paths."""
    if () in paths:
        return kind
    if is_list(kind):
        return pa.list_(narrowed(kind.value_type, paths))
    below = {field.name: [path[1:] for path in paths if path[0] == field.name] for field in kind}
    return pa.struct([(field.name, narrowed(field.type, below[field.name])) for field in kind if below[field.name]])


def leaf_values(values: pa.Array) -> Iterator[pa.Array]:
    """The arrays of single values that a column is made of."""
    if is_list(values.type):
        yield from leaf_values(values.values)
    elif pa.types.is_struct(values.type):
        for position in range(values.type.num_fields):
            yield from leaf_values(values.field(position))
    else:
        yield values


def _leaves(kind: pa.DataType) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """A path goes through one list at most."""
    if is_list(kind):
        yield from ((steps, pa.list_(leaf)) for steps, leaf in _leaves(kind.value_type) if not is_list(leaf))
    elif pa.types.is_struct(kind):
        yield from (((field.name, *steps), leaf) for field in kind for steps, leaf in _leaves(field.type))
    else:
        yield (), kind
