"""From a value as it was read to the name that it stands for. Items, cells, keys and classes all come here."""

import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.spans import Spans, unusual_names
from streamfim.dataset.spelling import rewritten
from streamfim.errors import InputError
from streamfim.jit.types import NONE
from streamfim.memory.ledger import Ledger

_BLANKS = "\0\t\n\v\f\r\x1a \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)
_NO_BREAK_SPACES = "\xa0\u2007\u202f"
"""Web pages and spreadsheets put these for spaces, and nobody can see the difference."""
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def normalised(names: Spans, fold_case: bool) -> Spans:
    """Trimmed, with plain spaces, and in NFC. `names` itself comes back if it has nothing to change."""
    if fold_case:
        return Spans.of_arrow(_normalised(names.to_arrow(pa.string()), fold_case))
    unusual = unusual_names(names)
    if not len(unusual):
        return names
    before = names.to_arrow(pa.string(), unusual)
    after = _normalised(before, fold_case)
    if after.equals(before):
        return names
    # The names may be a small part of a large buffer.
    return Spans.packed(*names.gather()).replaced(unusual, Spans.of_arrow(after))


def normalised_texts(texts: Sequence[str], fold_case: bool) -> list[str]:
    return normalised(Spans.of_texts(texts), fold_case).to_arrow(pa.string()).to_pylist()


def _normalised(names: pa.Array, fold_case: bool) -> pa.Array:
    _side_by_side(names)
    names = pc.utf8_trim(names, _BLANKS)
    names = pc.utf8_lower(names) if fold_case else names
    # Arrow's own utf8_normalize does not compose before version 26. Any part of a text in NFC is in NFC.
    text = _side_by_side(names)
    if any(space in text for space in _NO_BREAK_SPACES):
        names = pc.replace_substring_regex(names, f"[{_NO_BREAK_SPACES}]", " ")
    if unicodedata.is_normalized("NFC", text):
        return names
    return rewritten(names, pc.invert(pc.string_is_ascii(names)), functools.partial(unicodedata.normalize, "NFC"))


def _side_by_side(names: pa.Array) -> str:
    spans = Spans.of_arrow(names)
    try:
        return str(spans.data[spans.starts[0] : spans.ends[-1]].data, "utf-8") if spans.size else ""
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.start + 20]
        raise InputError(f"The input has text that is not UTF-8: {nearby!r}.") from None


class Cleaner:
    """Applies `--missing` and `--fold-case`. A missing value comes back empty."""

    def __init__(self, ledger: Ledger, missing: Sequence[str], fold_case: bool, items_name_columns: bool) -> None:
        """In a table or a one-hot file only a cell can be missing, and not the item that is named after its column."""
        self._fold_case, self._items_name_columns = fold_case, items_name_columns
        self.missing = normalised_texts(missing, fold_case) if missing else []
        self._missing_numbers = [int(token) for token in self.missing if _INTEGER.fullmatch(token)]
        self._missing_texts = NameTable(ledger) if missing else None
        if self._missing_texts is not None:
            self._missing_texts.add(Spans.of_texts(self.missing))

    def items(self, names: Spans, kind: pa.DataType) -> Spans:
        """`names` itself comes back if it has nothing to change."""
        if pa.types.is_integer(kind):
            return self._without_missing_numbers(names, kind)
        names = normalised(names, self._fold_case)
        return names if self._items_name_columns else self._without_missing(names, names)

    def values(self, values: Spans, kind: pa.DataType) -> Spans:
        """Keys keep their case, and so do cells and classes until they are part of an item's name."""
        if pa.types.is_integer(kind):
            return self._without_missing_numbers(values, kind)
        values = normalised(values, fold_case=False)
        return self._without_missing(values, normalised(values, True) if self.missing and self._fold_case else values)

    def _without_missing(self, values: Spans, compared: Spans) -> Spans:
        if self._missing_texts is None:
            return values
        is_missing = self._missing_texts.find(compared) != NONE
        return values.blanked(is_missing) if is_missing.any() else values

    def _without_missing_numbers(self, values: Spans, kind: pa.DataType) -> Spans:
        limits = np.iinfo(np.uint64 if kind == pa.uint64() else np.int64)
        missing = np.array([one for one in self._missing_numbers if limits.min <= one <= limits.max], limits.dtype)
        if not len(missing):
            return values
        is_missing = np.zeros(values.size, np.bool_)
        is_missing[values.lengths > 0] = np.isin(values.gather()[0].view(limits.dtype), missing)
        return values.blanked(is_missing)
