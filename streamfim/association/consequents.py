"""Splitting itemsets into rules, with consequents grown one item at a time.

A consequent is a mask over the positions in its itemset. Moving an item to the consequent never raises the
confidence, so a consequent is only extended by items that its confident siblings were made with.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members, offsets_of, ranges_within
from streamfim.errors import LimitError
from streamfim.jit.intrinsics import lowest_bit, popcount
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U8, signed, unsigned
from streamfim.results.rows import ResultRows
from streamfim.scratch.spool import Block

FREE, ANTECEDENT, CONSEQUENT = range(3)
LONGEST_RULE = 62
"""A mask is one signed word, and so is the first number past the last mask."""


class Stems(NamedTuple):
    """Consequents that are to be extended."""

    itemsets: ResultRows
    rows: I64
    masks: I64
    extensions: I64

    @classmethod
    def first(cls, itemsets: ResultRows, sides: U8) -> "Stems":
        """Each itemset with the items that must be in its consequent. `sides` says so of each id."""
        check_length(int(itemsets.lengths.max(initial=0)))
        masks, extensions = np.empty((2, itemsets.size), np.int64)
        _first_masks(itemsets.sets, sides, masks, extensions)
        return cls(itemsets, np.arange(itemsets.size), masks, extensions)

    @classmethod
    def of_block(cls, block: Block) -> "Stems":
        return cls(ResultRows.of_block(block[:3]), *block[3:])

    def as_block(self) -> Block:
        """Without the itemsets that have no stem left."""
        is_new = np.append(True, self.rows[1:] != self.rows[:-1])
        itemsets = self.itemsets.take(self.rows[is_new])
        rows = is_new.cumsum() - 1
        return [itemsets.sets.items, itemsets.sets.lengths, itemsets.statistics, rows, self.masks, self.extensions]

    def select(self, wanted: np.ndarray | slice) -> "Stems":
        return Stems(self.itemsets, self.rows[wanted], self.masks[wanted], self.extensions[wanted])

    def in_pieces(self, most_items: int, extend: bool) -> Iterator["Stems"]:
        lengths = self.itemsets.lengths[self.rows] + 8
        weights = lengths * np.bitwise_count(self.extensions) if extend else lengths
        return (self.select(slice(*bounds)) for bounds in ranges_within(offsets_of(weights), most_items))


class Splits(NamedTuple):
    """Candidate rules."""

    stems: I64
    masks: I64
    keys: I64
    """Of the antecedent, and of the consequent."""


def check_length(items: int) -> None:
    if items > LONGEST_RULE:
        raise LimitError(f"A rule can have at most {LONGEST_RULE} items. Name fewer items, or set --max-length.")


def splits_of(stems: Stems, words: I64, extend: bool) -> Splits:
    """The stems with each of their extensions, or as they are. No antecedent is empty."""
    most = int(np.bitwise_count(stems.extensions).sum()) if extend else len(stems.rows)
    splits = Splits(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(2 * most, np.int64))
    count = _split(stems.itemsets.sets, stems.rows, stems.masks, stems.extensions, extend, words, splits)
    return Splits(splits.stems[:count], splits.masks[:count], splits.keys[: 2 * count])


def next_stems(stems: Stems, parents: I64, masks: I64, extend: bool) -> Stems:
    """From the confident splits."""
    extensions = stems.extensions[parents]
    if extend:
        _later_siblings(parents, masks ^ stems.masks[parents], extensions)
    return Stems(stems.itemsets, stems.rows[parents], masks, extensions).select(extensions != 0)


def sides_of(itemsets: Sets, rows: I64, masks: I64) -> Sets:
    """Each rule's antecedent, and then its consequent."""
    size = (itemsets.offsets[rows + 1] - itemsets.offsets[rows]).sum()
    sides = Sets(np.empty(size, np.uint32), np.zeros(2 * len(rows) + 1, np.int64))
    _separate(itemsets, rows, masks, sides)
    return sides


@kernel
def _first_masks(itemsets: Sets, sides: U8, masks: I64, extensions: I64) -> None:
    for row in range(len(masks)):
        items = members(itemsets, row)
        forced = free = 0
        for position in range(len(items)):
            forced |= signed(sides[items[position]] == CONSEQUENT) << position
            free |= signed(sides[items[position]] == FREE) << position
        masks[row], extensions[row] = forced, free


@kernel
def _split(itemsets: Sets, rows: I64, masks: I64, extensions: I64, extend: bool, words: I64, splits: Splits) -> int:
    count = 0
    for stem in range(len(rows)):
        items, mask = members(itemsets, rows[stem]), masks[stem]
        whole = moved = 0
        for position in range(len(items)):
            whole += words[items[position]]
            moved += words[items[position]] * (mask >> position & 1)
        remaining = extensions[stem] if extend else 1
        while remaining:
            position = lowest_bit(remaining)
            remaining &= remaining - 1
            key = moved + words[items[unsigned(position)]] * extend
            place = unsigned(count)
            splits.stems[place], splits.masks[place] = stem, mask | signed(extend) << position
            splits.keys[unsigned(2 * count)], splits.keys[unsigned(2 * count + 1)] = whole - key, key
            count += splits.masks[place] != (1 << len(items)) - 1
    return count


@kernel
def _later_siblings(parents: I64, added: I64, extensions: I64) -> None:
    later = 0
    for index in range(len(parents) - 1, -1, -1):
        later = later if index + 1 < len(parents) and parents[index + 1] == parents[index] else 0
        extensions[index] = later
        later |= added[index]


@kernel
def _separate(itemsets: Sets, rows: I64, masks: I64, sides: Sets) -> None:
    start = 0
    for rule in range(len(rows)):
        items, mask = members(itemsets, rows[rule]), masks[rule]
        left, right = start, start + len(items) - popcount(mask)
        sides.offsets[2 * rule + 1] = right
        for position in range(len(items)):
            is_moved = mask >> position & 1
            sides.items[unsigned(right if is_moved else left)] = items[position]
            left, right = left + 1 - is_moved, right + is_moved
        start = sides.offsets[2 * rule + 2] = right
