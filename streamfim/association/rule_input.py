"""What rules are made from."""

from dataclasses import dataclass

from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.jit.types import U8
from streamfim.results.rows import Parts

MOST_INTERMEDIATE = 100_000_000
"""Rows that are only a step towards the result may number this many, whatever `--max-results` is."""


@dataclass
class RuleInput:
    """Itemsets to split, and the counts of their subsets. The numbers of both are upper bounds."""

    dictionary: ItemDictionary
    itemsets: Parts
    itemset_count: int
    subsets: Parts
    """Every subset of the itemsets, and perhaps more, some of them twice."""
    subset_count: int
    sides: U8
    """For each item, the side that it must be on."""
