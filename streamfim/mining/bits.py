"""Baskets as columns of bits, and merging equal baskets into weights.

A basket of weight w stands once for each set bit of w, in a word whose `shift` is that bit's position.
A weighted count is then still one popcount per word. A matrix without weights has no shifts.
"""

from typing import NamedTuple

from streamfim.jit.intrinsics import MIXER, lowest_bit, part, popcount, shift_right
from streamfim.jit.kernel import helper
from streamfim.jit.types import I64

WORD_BITS = 64
WEIGHT_BITS = 48


class RowTable(NamedTuple):
    """Distinct baskets of up to 64 items, each as one word."""

    slots: I64
    """A hash table of one plus a row's number. Its size is a power of two."""
    rows: I64
    """Pairs of a row's bits and its weight."""


@helper
def count_common(mask: I64, column: I64, shifts: I64) -> int:
    total = 0
    if len(shifts):
        for word in range(len(mask)):
            total += popcount(mask[word] & column[word]) << shifts[word]
    else:
        for word in range(len(mask)):
            total += popcount(mask[word] & column[word])
    return total


@helper
def intersect(left: I64, right: I64, common: I64) -> None:
    for word in range(len(common)):
        common[word] = left[word] & right[word]


@helper
def fill(words: I64, value: int) -> None:
    for word in range(len(words)):
        words[word] = value


@helper
def merge_row(table: RowTable, size: int, bits: int, weight: int, key_bits: int) -> int:
    """Rows that agree on `key_bits` become one, which keeps the other bits that all have. Returns the size."""
    key = (bits & key_bits) * MIXER
    slot = shift_right((key ^ shift_right(key, 32)) * MIXER, 32)
    while True:
        entry = part(table.slots, slot & (len(table.slots) - 1), 1)
        row = part(table.rows, 2 * (entry[0] - 1 if entry[0] else size), 2)
        if entry[0] == 0:
            entry[0], row[0], row[1] = size + 1, bits, weight
            return size + 1
        if (row[0] ^ bits) & key_bits == 0:
            row[0] &= bits
            row[1] += weight
            return size
        slot += 1


@helper
def weighted_width(rows: I64, places: I64) -> int:
    """The words that a column needs for these rows. Sets `places[shift]` to the first bit with each shift."""
    fill(places, 0)
    for row in range(len(rows) // 2):
        weight = rows[2 * row + 1]
        while weight:
            part(places, lowest_bit(weight), 1)[0] += 1
            weight &= weight - 1
    width = 0
    for shift in range(len(places)):
        places[shift], width = width * WORD_BITS, width + (places[shift] + WORD_BITS - 1) // WORD_BITS
    return width


@helper
def rows_to_columns(rows: I64, places: I64, staging: I64, shifts: I64, matrix: I64) -> None:
    """After `weighted_width`. `staging` has 64 words for each word of a column."""
    fill(staging, 0)
    for row in range(len(rows) // 2):
        weight = rows[2 * row + 1]
        while weight:
            place = part(places, lowest_bit(weight), 1)
            part(staging, place[0], 1)[0] = rows[2 * row]
            part(shifts, place[0] >> 6, 1)[0] = lowest_bit(weight)
            place[0] += 1
            weight &= weight - 1
    width = len(shifts)
    for word in range(width):
        square = part(staging, word * WORD_BITS, WORD_BITS)
        transpose(square)
        for column in range(len(matrix) // width):
            part(matrix, column * width + word, 1)[0] = square[column]


@helper
def transpose(square: I64) -> None:
    """64 words of 64 bits, by swapping ever smaller blocks."""
    _swap_blocks(square, 32, 0x0000_0000_FFFF_FFFF)
    _swap_blocks(square, 16, 0x0000_FFFF_0000_FFFF)
    _swap_blocks(square, 8, 0x00FF_00FF_00FF_00FF)
    _swap_blocks(square, 4, 0x0F0F_0F0F_0F0F_0F0F)
    _swap_blocks(square, 2, 0x3333_3333_3333_3333)
    _swap_blocks(square, 1, 0x5555_5555_5555_5555)


@helper
def _swap_blocks(square: I64, size: int, low_bits: int) -> None:
    for block in range(WORD_BITS // (2 * size)):
        upper, lower = part(square, 2 * size * block, size), part(square, 2 * size * block + size, size)
        for word in range(size):
            difference = (shift_right(upper[word], size) ^ lower[word]) & low_bits
            lower[word] ^= difference
            upper[word] ^= difference << size
