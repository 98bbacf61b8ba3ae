"""The frequent items. An item's *label* is its place in the order of names."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, flags, lists_of, view
from streamfim.arrays.sets import Sets
from streamfim.arrays.spans import Spans
from streamfim.dataset.cleaning import CLASS_MARK
from streamfim.jit.types import I64

MOST_ITEMS = (1 << 24) - 1
"""The search has 24 bits for an item's position."""
BYTES_PER_ITEM = 96
"""What the passes hold for each frequent item besides its name, and then `BYTES_PER_ITEM_AND_THREAD`."""
BYTES_PER_ITEM_AND_THREAD = 72


@dataclass
class Catalog:
    keys: pa.Array
    """The names in order. Those of classes carry their mark."""
    counts: I64
    baskets: int
    as_codes: bool = False
    """Whether `named` gives a dictionary array, which Parquet takes without hashing each name again."""

    @classmethod
    def in_order(cls, keys: pa.Array, counts: I64, baskets: int) -> "Catalog":
        order = pc.sort_indices(keys)
        return cls(keys.take(order), counts[view(order)], baskets)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def classes(self) -> int:
        """How many labels, from 0 up, are classes."""
        is_text = self.keys.type == pa.string()
        return int(flags(pc.starts_with(self.keys, CLASS_MARK)).sum()) if is_text else 0

    @cached_property
    def names(self) -> pa.Array:
        return pc.utf8_ltrim(self.keys, CLASS_MARK) if self.classes else self.keys

    @cached_property
    def spans(self) -> Spans:
        return Spans.of_arrow(self.names)

    def labels(self, name: str) -> list[int]:
        """The items that a user's word stands for: none, one, or an item and a class of the same name."""
        texts = self.names.cast(pa.string())
        return np.flatnonzero(flags(pc.is_in(texts, Spans.of_texts([name]).to_arrow(pa.string())))).tolist()

    def named(self, sets: Sets) -> pa.Array:
        if self.as_codes:
            codes = arrow_of(sets.items.view(np.int32))
            return lists_of(sets.offsets, pa.DictionaryArray.from_arrays(codes, self.names, safe=False))
        return lists_of(sets.offsets, self.spans.to_arrow(self.names.type, sets.items))

    def without(self, labels: Iterable[int]) -> "Catalog":
        kept = np.delete(np.arange(len(self), dtype=np.uint32), list(labels))
        return Catalog(Spans.of_arrow(self.keys).to_arrow(self.keys.type, kept), self.counts[kept], self.baskets)
