"""The items and classes that a search may use, and the ids by which passes know them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import arrow_of, flags, lists_of, view
from streamfim.arrays.sets import Sets
from streamfim.arrays.spans import Spans
from streamfim.jit.types import I64

BYTES_PER_ITEM = 96
"""What the passes hold for each frequent item besides its name, and then `BYTES_PER_ITEM_AND_THREAD`."""
BYTES_PER_ITEM_AND_THREAD = 72


@dataclass
class ItemDictionary:
    """An id is a place in `names`: first the classes, then the items, each in the order of their names."""

    names: pa.Array
    counts: I64
    baskets: int
    classes: int = 0
    """How many ids, from 0 up, are classes."""
    as_codes: bool = False
    """Whether `named` gives a dictionary array, which Parquet takes without hashing each name again."""

    @classmethod
    def in_order(cls, names: pa.Array, counts: I64, baskets: int) -> "ItemDictionary":
        order = pc.sort_indices(names)
        return cls(names.take(order), counts[view(order)], baskets)

    def after_classes(self, classes: "ItemDictionary") -> "ItemDictionary":
        names, counts = pa.concat_arrays([classes.names, self.names]), np.append(classes.counts, self.counts)
        return ItemDictionary(names, counts, self.baskets, len(classes))

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached view of `names`, which would travel to a worker as a second copy."""
        return {name: value for name, value in vars(self).items() if name != "spans"}

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def spans(self) -> Spans:
        return Spans.of_arrow(self.names)

    def ids(self, name: str) -> list[int]:
        """What a user's word stands for: nothing, one id, or a class and an item of the same name."""
        texts = self.names.cast(pa.string())
        return np.flatnonzero(flags(pc.is_in(texts, Spans.of_texts([name]).to_arrow(pa.string())))).tolist()

    def named(self, sets: Sets) -> pa.Array:
        if self.as_codes:
            codes = arrow_of(sets.items.view(np.int32))
            return lists_of(sets.offsets, pa.DictionaryArray.from_arrays(codes, self.names, safe=False))
        return lists_of(sets.offsets, self.spans.to_arrow(self.names.type, sets.items))

    def without(self, ids: Iterable[int]) -> "ItemDictionary":
        """For one that has no classes yet."""
        kept = np.delete(np.arange(len(self), dtype=np.uint32), list(ids))
        return ItemDictionary(self.spans.to_arrow(self.names.type, kept), self.counts[kept], self.baskets)
