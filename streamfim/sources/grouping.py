"""Order lines, in any order, become baskets: split by the hash of the key, then grouped part by part."""

import numpy as np
import pyarrow.compute as pc

from streamfim.arrays.arrow import view
from streamfim.arrays.name_table import NameTable
from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset.dataset import CLASS, KEY
from streamfim.errors import InputError, LimitError
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U32, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.scratch import records
from streamfim.scratch.partitions import MOST_PARTITIONS, Partition, Partitions, PartitionWriter, new_partitions
from streamfim.sources import cells
from streamfim.sources.reading import INCOMPLETE_LINES, Baskets, Chunks, Lines, Reading

BYTES_PER_PART_BYTE = 5
_GROWTH_ON_READING = 4
_COLUMNS = [CLASS]
_ITEM = 255


def part_bytes(context: Context) -> int:
    return max(KIB // 4, context.share(shares.GROUPING / BYTES_PER_PART_BYTE, 8 * MIB))


def new_line_partitions(context: Context, input_bytes: int | None) -> Partitions:
    wanted = 64 if input_bytes is None else _GROWTH_ON_READING * input_bytes // part_bytes(context)
    return new_partitions(
        context.scratch, min(MOST_PARTITIONS, max(wanted, 4 * context.workers)), part_bytes(context) // 2
    )


def scatter(reading: Reading, lines: Lines, writer: PartitionWriter) -> None:
    """With columns, a line becomes a record for each, and every value follows a byte that says whose it is."""
    items = cells.prefixed(bytes([_ITEM]), lines.items) if lines.columns else lines.items
    reading.skip(INCOMPLETE_LINES, records.scatter(lines.keys, items, writer))
    for name, values in lines.columns.items():
        values = cells.prefixed(bytes([_COLUMNS.index(name)]), values.blanked(items.lengths == 0))
        records.scatter(lines.keys, values, writer)


def baskets_of(reading: Reading, partition: Partition, spare_tables: list[NameTable]) -> Chunks:
    """Threads hand their tables of keys on through `spare_tables`, so that each has to grow only once."""
    context = reading.context
    for part in records.fitting(context.scratch, partition, part_bytes(context)):
        if part.nbytes > reading.longest_line:
            key = _spelt(reading, records.unpack(next(part.pieces())).keys, 0)
            raise LimitError(
                f"The basket {key} has too many order lines for this budget. Check --basket-column, or raise --memory."
            )
        runs, keys = records.unpack(part.whole()), spare_tables.pop()
        numbers, named = keys.add(runs.keys), None
        if reading.has_classes:
            named = Spans.packed(*keys.spans.gather())
        if reading.keeps_rows:
            order = view(pc.sort_indices(keys.spans.to_arrow(reading.key_type))).astype(np.uint32)
            numbers, named = order.argsort().astype(np.uint32)[numbers], Spans.packed(*keys.spans.gather(order))
        items = Spans(runs.values.data, np.empty_like(runs.values.starts), np.empty_like(runs.values.starts))
        offsets = np.zeros(len(keys) + 2, np.int64)
        keys.clear()
        spare_tables.append(keys)
        has_runs = runs.keys.size < runs.values.size
        _group(runs.values, np.repeat(numbers, np.diff(runs.offsets)) if has_runs else numbers, Tokens(items, offsets))
        baskets = Baskets(Tokens(items, offsets[:-1]), reading.keeps_rows)
        if named is not None:
            baskets = _with_columns(reading, baskets, named)
        del runs, numbers
        for start, stop in ranges_within(baskets.rows.offsets, reading.cells_per_chunk):
            yield baskets.slice(start, stop)
    context.profile.advance(partition.nbytes)


def _with_columns(reading: Reading, baskets: Baskets, keys: Spans) -> Baskets:
    if not reading.has_classes:
        return baskets._replace(columns={KEY: keys})
    rows, columns = baskets.rows, {}
    owners, tags = np.repeat(np.arange(rows.size), np.diff(rows.offsets)), rows.names.data[rows.names.starts]
    values = Spans(rows.names.data, rows.names.starts + 1, rows.names.ends)
    for tag, name in enumerate(_COLUMNS):
        found = np.flatnonzero(tags == tag)
        columns[name] = _one_each(reading, name, values.take(found), owners[found], keys)
    is_item = tags == _ITEM
    return Baskets(Tokens(values.take(np.flatnonzero(is_item)), offsets_of(is_item)[rows.offsets]), False, columns)


def _one_each(reading: Reading, name: str, values: Spans, owners: I64, keys: Spans) -> Spans:
    """Each basket's value, on which its lines must agree. `owners` ascend."""
    numbers = NameTable(reading.context.ledger, component=BUFFERS).add(values)
    for at in np.flatnonzero((owners[1:] == owners[:-1]) & (numbers[1:] != numbers[:-1]))[:1].tolist():
        raise InputError(
            f"The basket {_spelt(reading, keys, owners[at])} has more than one {name}: "
            f"{' and '.join(sorted(map(repr, (values.text(at), values.text(at + 1)))))}."
        )
    starts, ends = np.zeros((2, keys.size), np.uint32)
    starts[owners], ends[owners] = values.starts, values.ends
    return Spans(values.data, starts, ends)


def _spelt(reading: Reading, keys: Spans, index: int) -> str:
    return str(keys.slice(index, index + 1).to_arrow(reading.key_type)[0]).replace(cells.KEY_GLUE, " | ")


@kernel
def _group(values: Spans, baskets: U32, grouped: Tokens) -> None:
    """A counting sort of the values by basket. `grouped.offsets` has one spare place."""
    offsets, names = grouped.offsets, grouped.names
    for basket in baskets:
        offsets[unsigned(basket + 2)] += 1
    for basket in range(2, len(offsets)):
        offsets[basket] += offsets[basket - 1]
    # Finding the places first keeps each store from waiting on the one before.
    for value in range(len(baskets)):
        cursor = unsigned(baskets[value] + 1)
        baskets[value] = offsets[cursor]
        offsets[cursor] += 1
    for value in range(len(baskets)):
        names.starts[baskets[value]], names.ends[baskets[value]] = values.starts[value], values.ends[value]
