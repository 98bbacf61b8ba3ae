"""The encoded baskets, which every pass after the read scans."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Key, Spool

if TYPE_CHECKING:
    # It loads Arrow, for which the least budget has no room beside the compiler of the search kernel.
    from streamfim.dataset.item_dictionary import ItemDictionary

KEY, CLASS = "key", "class"
"""The names of columns: the key of a basket of order lines, and a basket's class."""


@dataclass
class Column:
    """Values for every basket, in blocks. All the columns of a shard have the same blocks, in the same order.

    An *encoded* column holds sets of numbers. Each block has the numbers, the sets' lengths, and the number of the
    local dictionary that the numbers belong to. A column of plain text has the bytes and their offsets.
    """

    blocks: Spool
    dictionaries: Spool | None = None
    """The names and counts of each local dictionary, while they are needed."""
    ids: Spool | None = None
    """For each local dictionary, the id that each number has in the item dictionary, or NONE."""

    def add_sets(self, key: Key, sets: Sets, dictionary_number: int = 0) -> None:
        self.blocks.put(key, sets.items, sets.lengths, np.array([dictionary_number]))


@dataclass
class Shard:
    """The baskets that one worker holds. Items without `ids` are ids already, as in a sample or a projection."""

    items: Column
    columns: dict[str, Column] = field(default_factory=dict)
    """A scan adds the values of those that have `ids` to each basket, as items."""

    @classmethod
    def of_ids(cls, context: Context) -> "Shard":
        """An empty one, for `items.add_sets` to fill."""
        return cls(Column(context.spool()))

    @property
    def nbytes(self) -> int:
        return self.items.blocks.nbytes


@dataclass
class Dataset:
    """The baskets, and the dictionary of the items and classes that a search may use."""

    shard: Shard
    """On a cluster it stands for each worker's own, and can only be passed to the executor's calls."""
    dictionary: "ItemDictionary"
