"""From a name as it was read to the item that it stands for. Each distinct name comes here once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.errors import InputError
from streamfim.items.arrow import arrow_of
from streamfim.items.names import Names
from streamfim.items.spans import Spans
from streamfim.jit.types import NONE
from streamfim.memory.ledger import ITEM_TABLE, Ledger

CLASS_MARK = "\x01"
"""Starts a class label's name, which keeps it apart from an item of the same name and sorts it first."""


_BLANKS = "\0\t\n\v\f\r\x1a \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)


def normalised(names: pa.Array, fold_case: bool) -> pa.Array:
    names = pc.utf8_trim(names, _BLANKS)
    return pc.utf8_normalize(pc.utf8_lower(names) if fold_case else names, "NFC")


def normalised_texts(texts: Sequence[str], fold_case: bool) -> list[str]:
    return normalised(Spans.of_texts(texts).to_arrow(pa.string()), fold_case).to_pylist()


class Renaming:
    """New names for some names. The others keep theirs."""

    def __init__(self, ledger: Ledger, origin: str) -> None:
        self._ledger = ledger
        self._origin = origin
        self._old, self._new = Names(ledger), Names(ledger)
        self._targets = np.empty(0, np.uint32)
        self.is_used = False

    def __len__(self) -> int:
        return len(self._old)

    def extend(self, old: Spans, new: Spans) -> None:
        known = len(self._old)
        sources, targets = self._old.add(old), self._new.add(new)
        if len(self._targets) < self._old.capacity:
            grown = self._ledger.zeros(ITEM_TABLE, self._old.capacity, np.uint32)
            grown[:known] = self._targets[:known]
            self._targets = grown
        self._targets[sources[sources >= known]] = targets[sources >= known]
        for index in np.flatnonzero(self._targets[sources] != targets)[:1].tolist():
            other = self._new.spans.text(self._targets[sources[index]])
            raise InputError(f"{self._origin} gives {old.text(index)!r} two names: {new.text(index)!r} and {other!r}.")

    def apply(self, names: pa.Array) -> pa.Array:
        if not len(self):
            return names
        numbers = self._old.find(Spans.of_arrow(names))
        self.is_used |= bool((numbers != NONE).any())
        renamed = self._new.spans.to_arrow(pa.string(), self._targets.take(numbers * (numbers != NONE)))
        return pc.if_else(arrow_of(numbers != NONE), renamed, names)


class Cleaner:
    def __init__(self, missing: Sequence[str], fold_case: bool, item_map: Renaming | None) -> None:
        self._missing = normalised_texts(missing, fold_case) if missing else []
        self._fold_case = fold_case
        self._item_map = item_map

    def clean(self, names: Spans, kind: pa.DataType) -> Spans | None:
        """The items' names, empty where missing, or None if the names are right as they are."""
        if pa.types.is_integer(kind):
            missing = [int(token) for token in self._missing if token.removeprefix("-").isdecimal()]
            return names.blanked(np.isin(names.gather()[0].view(np.int64), missing)) if missing else None
        if not (self._missing or self._fold_case or self._item_map) and _is_trimmed_ascii(names):
            return None
        items = normalised(names.to_arrow(pa.string()), self._fold_case)
        is_missing = pc.is_in(items, Spans.of_texts(self._missing).to_arrow(pa.string()))
        items = self._item_map.apply(items) if self._item_map else items
        return Spans.of_arrow(pc.if_else(is_missing, pa.nulls(len(items), pa.string()), items))


def _is_trimmed_ascii(names: Spans) -> bool:
    """For names that lie side by side, none of them empty."""
    edges = np.concatenate([names.data[names.starts], names.data[names.ends - 1]])
    return bool(names.data[names.starts[0] : names.ends[-1]].max() < 128 and edges.min() > ord(" "))
