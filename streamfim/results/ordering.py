"""Sorting results of any size.

A row is coded as big-endian words that compare in the wanted order: its sort values, its ids (which are in
the order of names, so ties break by name), its statistics, and its length. Arrow sorts those as byte strings.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import view
from streamfim.arrays.sets import Sets, members, ranges_within
from streamfim.errors import InputError, did_you_mean
from streamfim.jit.intrinsics import shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import F64, I64, U32, I64Matrix, signed
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.results.result_set import ResultSet
from streamfim.results.rows import (
    BYTES_PER_ITEM_ID,
    ResultRows,
    all_rows,
    for_each_piece,
    piece_items,
    stored_parts,
    take_sets,
)
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import Partition, Partitions, PartitionWriter, new_partitions
from streamfim.scratch.spool import Key, Spool

_FAN_OUT = 64
_SAMPLED_PER_PART = 32
_SHORTEST_ROW = 5
"""An id, the end of its set, a count of two words, and the length."""
_COPIES_WHILE_SORTING = 6


@dataclass(frozen=True)
class Order:
    """By some values, and then by the names on `first_side` and on the other."""

    values: Callable[[ResultRows], Sequence[F64 | I64]]
    """Compared in turn, each from the greatest."""
    first_side: int = 0

    @classmethod
    def by_column(cls, result_set: ResultSet, column: str) -> "Order":
        check_column(result_set.schema.names, column)
        if column in result_set.set_columns:
            return cls(lambda rows: [], result_set.set_columns.index(column))
        sign = -1 if column.endswith("p_value") else 1
        return cls(lambda rows: [sign * result_set.numbers(rows.statistics)[column]])


def check_column(names: Sequence[str], column: str) -> None:
    if column not in names:
        raise InputError(f"--sort: {column!r} is not one of {', '.join(names)}.{did_you_mean(column, names, 1)}")


def sort_rows(result_set: ResultSet, order: Order) -> Spool:
    context, ordered = result_set.context, result_set.context.spool()
    (coded,) = _new_partitions(context, 1)

    def encode(rows: ResultRows, key: Key) -> None:
        words = _encoded(rows, order).items
        writer.write_ranges(words, np.array([0, len(words)]))

    with context.buffers(BYTES_PER_ITEM_ID * piece_items(context)), PartitionWriter([coded]) as writer:
        for_each_piece(context, result_set.parts, encode)
    with context.buffers(_COPIES_WHILE_SORTING * min(coded.piece_bytes, 2 * coded.nbytes)):
        for run in context.ordered(_leaves(context, coded), _sorted):
            for start, stop in ranges_within(run.offsets, piece_items(context)):
                _decoded(run.slice(start, stop), result_set, order).store(ordered)
                context.profile.advance(stop - start)
    return ordered


def sorted_result_set(result_set: ResultSet, spool: Spool) -> ResultSet:
    return result_set.with_parts(stored_parts(result_set.context, spool), result_set.size)


def first_rows(result_set: ResultSet, order: Order, count: int) -> ResultRows:
    """The first few in this order, without sorting the rest."""
    best, bound = result_set.no_rows, -np.inf
    for rows in all_rows(result_set.parts):
        for values in order.values(rows)[:1]:
            bound = max(bound, np.partition(values, -count)[-count]) if len(values) > count else bound
            rows = rows.select(values >= bound)
        if rows.size:
            merged = _sorted(_encoded(ResultRows.joined([best, rows]), order))
            best = _decoded(merged.slice(0, count), result_set, order)
    return best


def _new_partitions(context: Context, count: int) -> Partitions:
    """Each piece of one can be sorted in memory."""
    return new_partitions(
        context.scratch, count, max(256, context.share(shares.SORTED_RUNS / _COPIES_WHILE_SORTING, 16 * MIB))
    )


def _runs(partition: Partition) -> Iterator[Sets]:
    for piece in partition.pieces():
        words = piece.view(np.uint32)
        offsets = np.empty(len(words) // _SHORTEST_ROW + 1, np.int64)
        yield Sets(words, offsets[_find_rows(words, offsets) :].copy())


def _leaves(context: Context, partition: Partition) -> Iterator[Sets]:
    """Runs that fit in memory, each wholly before the next. A distribution sort, with fences from a sample."""
    if partition.piece_count <= 1:
        yield from _runs(partition)
        return
    count = min(_FAN_OUT, 2 + 2 * partition.nbytes // partition.piece_bytes)
    sample: list[bytes] = []
    for run in _runs(partition):
        step = max(1, run.size * partition.nbytes // (_SAMPLED_PER_PART * count * run.items.nbytes))
        sample += [_key(run, row) for row in range(min(step // 2, run.size - 1), run.size, step)]
    sample.sort()
    fences = sorted({sample[max(1, len(sample) * at // count)] for at in range(1, count)})
    parts = _new_partitions(context, len(fences) + 1)

    def distribute(run: Sets, thread: int) -> None:
        run = _sorted(run)
        cuts = [bisect.bisect_left(range(run.size), fence, key=lambda row: _key(run, row)) for fence in fences]
        writer.write_ranges(run.items, run.offsets[[0, *cuts, run.size]])

    with PartitionWriter(parts) as writer:
        context.each(_runs(partition), distribute)
    partition.spill_buffer.discard()
    while parts:
        yield from _leaves(context, parts.pop(0))


def _key(coded: Sets, row: int) -> bytes:
    return coded.items[coded.offsets[row] : coded.offsets[row + 1]].astype(">u4").tobytes()


def _sorted(coded: Sets) -> Sets:
    buffers = [None, pa.py_buffer(4 * coded.offsets), pa.py_buffer(coded.items.astype(">u4").view(np.uint8))]
    order = pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), coded.size, buffers))
    return take_sets(coded, view(order).view(np.int64))


def _encoded(rows: ResultRows, order: Order) -> Sets:
    values = np.array(order.values(rows), float).reshape(-1, rows.size).T + 0.0
    bits = np.ascontiguousarray(values).view(np.int64)
    # Floats from the greatest, as unsigned words from the least.
    keys = np.where(bits < 0, bits, bits ^ (1 << 63) - 1)
    width = 2 * (keys.shape[1] + rows.statistics.shape[1]) + rows.sides + 1
    offsets = rows.sets.offsets[:: rows.sides] + width * np.arange(rows.size + 1)
    coded = Sets(np.empty(offsets[-1], np.uint32), offsets)
    _encode(keys, rows.sets, np.ascontiguousarray(rows.statistics), order.first_side, coded.items)
    return coded


def _decoded(coded: Sets, result_set: ResultSet, order: Order) -> ResultRows:
    sides, values = len(result_set.set_columns), len(order.values(result_set.no_rows))
    sets = Sets(np.empty(len(coded.items), np.uint32), np.zeros(sides * coded.size + 1, np.int64))
    statistics = np.empty((coded.size, result_set.statistic_count), np.int64)
    _decode(coded.items, 2 * values, sets, statistics)
    sets = Sets(sets.items[: sets.offsets[-1]], sets.offsets)
    return ResultRows(take_sets(sets, np.arange(sets.size) ^ 1) if order.first_side else sets, statistics)


@helper
def _put_words(values: I64, coded: U32, position: int) -> int:
    for value in values:
        coded[position], coded[position + 1] = shift_right(value, 32), value
        position += 2
    return position


@kernel
def _encode(keys: I64Matrix, sets: Sets, statistics: I64Matrix, first_side: int, coded: U32) -> None:
    start, position, sides = 0, 0, (len(sets.offsets) - 1) // len(statistics)
    for row in range(len(statistics)):
        position = _put_words(keys[row], coded, position)
        for side in range(sides):
            index = row * sides + (side ^ first_side)
            for item_id in members(sets, index):
                coded[position] = item_id + 1
                position += 1
            coded[position] = 0
            position += 1
        position = _put_words(statistics[row], coded, position) + 1
        coded[position - 1], start = position - start, position


@kernel
def _find_rows(coded: U32, offsets: I64) -> int:
    """Fills `offsets` from its end, and returns the place of the first."""
    row = len(offsets) - 1
    offsets[row] = len(coded)
    while offsets[row]:
        offsets[row - 1] = offsets[row] - coded[offsets[row] - 1]
        row -= 1
    return row


@kernel
def _decode(coded: U32, key_words: int, sets: Sets, statistics: I64Matrix) -> None:
    position = size = 0
    sides = (len(sets.offsets) - 1) // len(statistics)
    for row in range(len(statistics)):
        position += key_words
        for side in range(sides):
            while coded[position]:
                sets.items[size] = coded[position] - 1
                position, size = position + 1, size + 1
            sets.offsets[row * sides + side + 1] = size
            position += 1
        for column in range(statistics.shape[1]):
            statistics[row, column] = signed(coded[position]) << 32 | coded[position + 1]
            position += 2
        position += 1
