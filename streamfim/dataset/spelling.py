"""The one spelling of a typed value, whatever the width, unit, scale or time zone that it was stored in."""

import datetime
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, flags, is_list, is_null, text_scalar, view
from streamfim.arrays.spans import Spans

_DECIMAL_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_NUMPY_TYPES = {
    bool: "bool",
    float: "float64",
    datetime.datetime: "datetime64[us]",
    datetime.timedelta: "timedelta64[us]",
}


def element_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's single values, whether or not they are in lists or a dictionary."""
    kind = kind.value_type if is_list(kind) else kind
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def integer_type(kind: pa.DataType) -> pa.DataType | None:
    """pandas stores integers with gaps as floats, so a column of floats is taken for one of integers."""
    kind = element_type(kind)
    return pa.int64() if pa.types.is_floating(kind) else kind if pa.types.is_integer(kind) else None


def key_family(kind: pa.DataType) -> str:
    """Equal values of two types have the same spelling if the types are of one family."""
    kind = element_type(kind)
    if pa.types.is_timestamp(kind):
        return "times with a zone" if kind.tz else "times without a zone"
    return "raw bytes" if _is_binary(kind) else "text"


def as_integers(values: pa.Array) -> pa.Array:
    values = _plain(values)
    return values if pa.types.is_integer(values.type) else values.cast(pa.int64())


def as_text(values: pa.Array) -> pa.Array:
    if isinstance(values.type, pa.UuidType):
        digits = pc.if_else(values.is_valid(), key_text(values), pa.nulls(len(values), pa.string()))
        return pc.replace_substring_regex(digits, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
    values = _plain(values)
    kind = values.type
    if pa.types.is_floating(kind):
        return _float_text(values)
    if pa.types.is_duration(kind):
        seconds = pa.decimal128(38, _DECIMAL_PLACES[kind.unit])
        return as_text(values.view(pa.int64()).cast(pa.decimal128(38, 0)).view(seconds))
    if pa.types.is_decimal(kind):
        return _without_exponents(_without_trailing_zeros(values.cast(pa.string())))
    if pa.types.is_timestamp(kind) and kind.tz:
        in_utc = as_text(values.view(pa.timestamp(kind.unit)))
        return pc.binary_join_element_wise(in_utc, text_scalar("Z"), text_scalar(""))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return _without_trailing_zeros(values.cast(pa.string()))
    return values.cast(pa.string())


def python_texts(values: Sequence[Any]) -> list[str]:
    """For a sheet's values. Excel has no type for a day, so midnight stands for one."""
    texts, places = list(values), dict[type, list[int]]()
    for place, value in enumerate(values):
        if type(value) is int:
            texts[place] = str(value)
        elif type(value) is not str:
            if type(value) is datetime.datetime and value.time() == datetime.time():
                texts[place] = value.date()
            places.setdefault(type(texts[place]), []).append(place)
    for kind, alike in places.items():
        spelt = as_text(_arrow_of_python(kind, [texts[place] for place in alike]))
        for place, text in zip(alike, spelt.to_pylist(), strict=True):
            texts[place] = text or ""
    return texts


def _arrow_of_python(kind: type, values: list[Any]) -> pa.Array:
    if kind is datetime.time:
        moments = [datetime.datetime.combine(datetime.date(1970, 1, 1), value) for value in values]
        return _arrow_of_python(datetime.datetime, moments).view(pa.time64("us"))
    if kind is datetime.date:
        return arrow_of(np.array(values, "datetime64[D]").astype(np.int32)).view(pa.date32())
    array = np.array(values, _NUMPY_TYPES[kind])
    return (
        arrow_of(array.view(np.int64)).view(pa.from_numpy_dtype(array.dtype))
        if array.dtype.kind in "mM"
        else arrow_of(array)
    )


def key_text(values: pa.Array) -> pa.Array:
    """A key of raw bytes, such as a UUID, is spelt in hexadecimal."""
    if not _is_binary(element_type(values.type)):
        return as_text(values)
    data, offsets = Spans.of_arrow(_plain(values).cast(pa.binary()).view(pa.string())).gather()
    return Spans.packed(np.frombuffer(bytearray(data.data.hex(), "ascii"), np.uint8), 2 * offsets).to_arrow(pa.string())


def rewritten(texts: pa.Array, is_chosen: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Calls `rewrite` once for each distinct text among the chosen ones."""
    chosen = flags(is_chosen)
    if not chosen.any():
        return texts
    coded = texts.filter(arrow_of(chosen)).dictionary_encode()
    new = Spans.of_texts(list(map(rewrite, coded.dictionary.to_pylist()))).to_arrow(pa.string())
    return pc.replace_with_mask(texts, arrow_of(chosen), new.take(coded.indices))


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def _plain(values: pa.Array) -> pa.Array:
    """Without a dictionary or an extension type, and with null for NaN."""
    if pa.types.is_dictionary(values.type):
        dictionary = values.dictionary
        # Polars' categories are string views, which Arrow cannot take from.
        dictionary = dictionary.cast(pa.string()) if dictionary.type == pa.string_view() else dictionary
        values = dictionary.take(values.indices)
    if isinstance(values, pa.ExtensionArray):
        values = values.cast(pa.bool_()) if isinstance(values, pa.Bool8Array) else values.storage
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float32()) if values.type == pa.float16() else values
        values = pc.if_else(arrow_of(np.isnan(view(values))), pa.nulls(len(values), values.type), values)
    return values


def _float_text(values: pa.Array) -> pa.Array:
    """A whole number is spelt as the integer that it is."""
    numbers = np.where(is_null(values), 0.5, view(values))
    is_whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2.0**63)
    integers = arrow_of(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    others = pc.if_else(arrow_of(is_whole), pa.nulls(len(values), values.type), values)
    return pc.if_else(arrow_of(is_whole), integers, _without_exponents(others.cast(pa.string())))


def _without_trailing_zeros(texts: pa.Array) -> pa.Array:
    has_fraction = pc.and_not(pc.match_substring(texts, "."), pc.match_substring(texts, "E"))
    return pc.if_else(has_fraction, pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), "."), texts)


def _without_exponents(numbers: pa.Array) -> pa.Array:
    """Arrow turns to exponents at one size for floats, and at another for decimals."""

    def positional(text: str) -> str:
        digits = format(Decimal(text), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits

    return rewritten(numbers, pc.or_(pc.match_substring(numbers, "e"), pc.match_substring(numbers, "E")), positional)
