"""Sorting results of any size.

A row is coded as big-endian words that compare in the wanted order: its sort values, its labels (which are in
the order of names, so ties break by name), and then its figures. Arrow sorts those as byte strings.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import view
from streamfim.arrays.sets import Sets, members, offsets_of, ranges_within
from streamfim.errors import InputError, did_you_mean
from streamfim.jit.intrinsics import shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import F64, I64, U32, I64Matrix, signed
from streamfim.memory.budget import MIB
from streamfim.results.result_set import Listing
from streamfim.results.rows import (
    BYTES_PER_LABEL,
    Rows,
    all_rows,
    for_each_piece,
    piece_labels,
    stored_parts,
    take_sets,
)
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Spool

_FAN_OUT = 64
_COPIES_WHILE_SORTING = 6


@dataclass(frozen=True)
class Order:
    values: Callable[[Rows], Sequence[F64 | I64]]
    """Compared in turn, each from the greatest."""
    first_side: int = 0

    @classmethod
    def by_column(cls, listing: Listing, column: str) -> "Order":
        check_column(listing.schema.names, column)
        if column in listing.set_columns:
            return cls(lambda rows: [], listing.set_columns.index(column))
        sign = -1 if column.endswith("p_value") else 1
        return cls(lambda rows: [sign * listing.numbers(rows.figures)[column]])


def check_column(names: Sequence[str], column: str) -> None:
    if column not in names:
        raise InputError(f"--sort: {column!r} is not one of {', '.join(names)}.{did_you_mean(column, names, 1)}")


def sort_rows(listing: Listing, order: Order) -> Spool:
    site, coded, ordered = listing.site, listing.site.spool(), listing.site.spool()
    with site.buffers(BYTES_PER_LABEL * piece_labels(site)):
        for_each_piece(site, listing.parts, lambda rows, key: _store(coded, _encoded(rows, order)))
    with site.buffers(_COPIES_WHILE_SORTING * min(4 * _run_words(site), 2 * coded.tape.size)):
        for run in site.ordered(_leaves(site, coded), _sorted):
            for start, stop in ranges_within(run.offsets, piece_labels(site)):
                _decoded(run.slice(start, stop), listing, order).store(ordered)
                site.profile.advance(stop - start)
    return ordered


def sorted_listing(listing: Listing, spool: Spool) -> Listing:
    return listing.with_parts(stored_parts(listing.site, spool), listing.size)


def first_rows(listing: Listing, order: Order, count: int) -> Rows:
    """The first few in this order, without sorting the rest."""
    best, bound = listing.no_rows, -np.inf
    for rows in all_rows(listing.parts):
        for values in order.values(rows)[:1]:
            bound = max(bound, np.partition(values, -count)[-count]) if len(values) > count else bound
            rows = rows.select(values >= bound)
        if rows.size:
            merged = _sorted(_encoded(Rows.joined([best, rows]), order))
            best = _decoded(merged.slice(0, count), listing, order)
    return best


def _run_words(site: Site) -> int:
    return max(64, site.share(0.5 / 4 / _COPIES_WHILE_SORTING, 4 * MIB))


def _store(spool: Spool, coded: Sets) -> None:
    spool.append(coded.items, coded.lengths)


def _runs(site: Site, spool: Spool) -> Iterator[Sets]:
    directory = spool.directory
    for start, stop in ranges_within(offsets_of(directory[:, 4]), _run_words(site)):
        yield Sets.joined([Sets.from_lengths(*spool.read(entry)) for entry in directory[start:stop]])


def _leaves(site: Site, spool: Spool) -> Iterator[Sets]:
    """Runs that fit in memory, each wholly before the next."""
    words = int(spool.directory[:, 4].sum())
    if words <= _run_words(site) or len(spool) == 1:
        yield from _runs(site, spool)
        return
    count = min(_FAN_OUT, 2 + 2 * words // _run_words(site))
    sample: list[bytes] = []
    for run in _runs(site, spool):
        step = max(1, run.size * words // (32 * count * len(run.items)))
        sample += [_key(run, row) for row in range(min(step // 2, run.size - 1), run.size, step)]
    sample.sort()
    fences = sorted({sample[max(1, len(sample) * at // count)] for at in range(1, count)})
    parts = [site.spool() for _ in range(len(fences) + 1)]

    def deal(run: Sets, thread: int) -> None:
        run = _sorted(run)
        cuts = [bisect.bisect_left(range(run.size), fence, key=lambda row: _key(run, row)) for fence in fences]
        for target, (start, stop) in zip(parts, itertools.pairwise([0, *cuts, run.size]), strict=True):
            if start < stop:
                _store(target, run.slice(start, stop))

    site.each(_runs(site, spool), deal)
    while parts:
        yield from _leaves(site, parts.pop(0))


def _key(coded: Sets, row: int) -> bytes:
    return coded.items[coded.offsets[row] : coded.offsets[row + 1]].astype(">u4").tobytes()


def _sorted(coded: Sets) -> Sets:
    buffers = [None, pa.py_buffer(4 * coded.offsets), pa.py_buffer(coded.items.astype(">u4").view(np.uint8))]
    order = pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), coded.size, buffers))
    return take_sets(coded, view(order).view(np.int64))


def _encoded(rows: Rows, order: Order) -> Sets:
    values = np.array(order.values(rows), float).reshape(-1, rows.size).T + 0.0
    bits = np.ascontiguousarray(values).view(np.int64)
    # Floats from the greatest, as unsigned words from the least.
    keys = np.where(bits < 0, bits, bits ^ (1 << 63) - 1)
    width = 2 * (keys.shape[1] + rows.figures.shape[1]) + rows.sides
    offsets = rows.sets.offsets[:: rows.sides] + width * np.arange(rows.size + 1)
    coded = Sets(np.empty(offsets[-1], np.uint32), offsets)
    _encode(keys, rows.sets, np.ascontiguousarray(rows.figures), order.first_side, coded.items)
    return coded


def _decoded(coded: Sets, listing: Listing, order: Order) -> Rows:
    sides, values = len(listing.set_columns), len(order.values(listing.no_rows))
    sets = Sets(np.empty(len(coded.items), np.uint32), np.zeros(sides * coded.size + 1, np.int64))
    figures = np.empty((coded.size, listing.figure_columns), np.int64)
    _decode(coded.items, 2 * values, sets, figures)
    sets = Sets(sets.items[: sets.offsets[-1]], sets.offsets)
    return Rows(take_sets(sets, np.arange(sets.size) ^ 1) if order.first_side else sets, figures)


@helper
def _put_words(values: I64, coded: U32, position: int) -> int:
    for value in values:
        coded[position], coded[position + 1] = shift_right(value, 32), value
        position += 2
    return position


@kernel
def _encode(keys: I64Matrix, sets: Sets, figures: I64Matrix, first_side: int, coded: U32) -> None:
    position, sides = 0, (len(sets.offsets) - 1) // len(figures)
    for row in range(len(figures)):
        position = _put_words(keys[row], coded, position)
        for side in range(sides):
            index = row * sides + (side ^ first_side)
            for label in members(sets, index):
                coded[position] = label + 1
                position += 1
            coded[position] = 0
            position += 1
        position = _put_words(figures[row], coded, position)


@kernel
def _decode(coded: U32, key_words: int, sets: Sets, figures: I64Matrix) -> None:
    position = size = 0
    sides = (len(sets.offsets) - 1) // len(figures)
    for row in range(len(figures)):
        position += key_words
        for side in range(sides):
            while coded[position]:
                sets.items[size] = coded[position] - 1
                position, size = position + 1, size + 1
            sets.offsets[row * sides + side + 1] = size
            position += 1
        for figure in range(figures.shape[1]):
            figures[row, figure] = signed(coded[position]) << 32 | coded[position + 1]
            position += 2
