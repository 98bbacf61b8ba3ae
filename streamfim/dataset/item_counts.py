"""From the local dictionaries to each name's total count, the frequent names, and their ids."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.sets import MOST_ITEMS, offsets_of
from streamfim.arrays.spans import Spans
from streamfim.dataset.dataset import Column
from streamfim.dataset.item_dictionary import BYTES_PER_ITEM, BYTES_PER_ITEM_AND_THREAD
from streamfim.errors import LimitError
from streamfim.jit.types import I64, NONE
from streamfim.memory import shares
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import ITEM_TABLE
from streamfim.runtime.context import Context
from streamfim.scratch import records
from streamfim.scratch.partitions import MOST_PARTITIONS, Partition, Partitions, PartitionWriter, new_partitions
from streamfim.scratch.spool import Block, Entry, Index, Spool

_BYTES_PER_RECORD_BYTE = 12
_SHOWN_CHARACTERS = 100


def counted_names(block: Block) -> tuple[Spans, I64]:
    """A block of a local dictionary, or of the totals."""
    counts, text, lengths = block
    return Spans.packed(text, offsets_of(lengths)), counts


def renamed(context: Context, column: Column, rename: Callable[[pa.Array], pa.Array]) -> Column:
    """For a renaming under which no basket gets an item twice."""
    before, after = column.dictionaries, context.spool()
    assert before is not None
    for key, entry in before.by_key().items():
        names, counts = counted_names(before.read(entry))
        text, offsets = Spans.of_arrow(rename(names.to_arrow(pa.string()))).gather()
        after.put(key, counts, text, np.diff(offsets))
    return dataclasses.replace(column, dictionaries=after)


def dictionary_bytes(context: Context, column: Column) -> int:
    return 0 if column.dictionaries is None else column.dictionaries.nbytes


def partition_count(context: Context, size: int) -> int:
    return min(MOST_PARTITIONS, max(context.workers, 4 * size // _part_bytes(context)))


def scatter_counts(context: Context, column: Column, count: int) -> Partitions:
    """Bring the counts of each name together in one partition."""
    dictionaries = column.dictionaries
    assert dictionaries is not None
    partitions = new_partitions(context.scratch, count, _part_bytes(context) // 2)

    def scatter(entry: Entry, thread: int) -> None:
        names, counts = counted_names(dictionaries.read(entry))
        records.scatter(names.blanked(counts == 0), Spans.of_integers(counts), writer)

    with context.buffers(4 * MIB), PartitionWriter(partitions, context.total(shares.COUNT_BUFFERS)) as writer:
        context.each(dictionaries.index, scatter)
    return partitions


def add_up(context: Context, partitions: Partitions) -> Spool:
    totals = context.spool()

    def add(partition: Partition, thread: int) -> None:
        for part in records.fitting(context.scratch, partition, _part_bytes(context)):
            context.check()
            keys, values, offsets = records.unpack(part.whole())
            names = NameTable(context.ledger, keys.size)
            numbers = np.repeat(names.add(keys), np.diff(offsets))
            counts = np.zeros(len(names), np.int64)
            np.add.at(counts, numbers, values.gather()[0].view(np.int64))
            text, text_offsets = names.spans.gather()
            totals.append(counts, text, np.diff(text_offsets))

    with context.buffers(_BYTES_PER_RECORD_BYTE // 2 * _part_bytes(context)):
        context.each(partitions, add)
    return totals


def histogram(context: Context, totals: Spool) -> Counter[int]:
    """How many items have each count."""
    items: Counter[int] = Counter()
    for counts, *_ in totals:
        values, times = np.unique(counts, return_counts=True)
        items.update(dict(zip(values.tolist(), times.tolist(), strict=True)))
    return items


def frequent(context: Context, totals: Spool, min_count: int, kind: pa.DataType) -> tuple[pa.Array, I64]:
    """The names and counts of the items that reach `min_count`, in no fixed order."""
    names, counts = [pa.nulls(0, kind)], [np.empty(0, np.int64)]
    items = text_bytes = 0
    for spans, all_counts in map(counted_names, totals):
        kept = np.flatnonzero(all_counts >= min_count).astype(np.uint32)
        items, text_bytes = items + len(kept), text_bytes + int(spans.lengths[kept].sum())
        if _fits(context, _table_bytes(items, text_bytes)):
            names.append(spans.to_arrow(kind, kept))
            counts.append(all_counts[kept])
    check_item_table(context, items, text_bytes)
    return pa.concat_arrays(names), np.concatenate(counts)


def shown(names: Spans, kind: pa.DataType) -> list[str]:
    """A few names as text, cut short for a message."""
    if pa.types.is_integer(kind):
        return list(map(str, names.to_arrow(kind).to_pylist()))
    return [names.text(at)[:_SHOWN_CHARACTERS] for at in range(names.size)]


def leading(context: Context, totals: Spool, min_count: int, kind: pa.DataType) -> list[tuple[str, int]]:
    """The few names that reach `min_count`, as they are shown, with their counts."""
    found: list[tuple[str, int]] = []
    for entry in totals.index:
        counts, text, lengths = totals.read(entry, widen=False)
        if int(counts.max(initial=0)) >= min_count:
            kept = np.flatnonzero(counts >= min_count)
            names = Spans.packed(text, offsets_of(lengths)).take(kept)
            found += zip(shown(names, kind), counts[kept].tolist(), strict=True)
    return found


def hold_item_table(context: Context, names: pa.Array, owner: object) -> None:
    """Each thread needs room for every item, so very many items lower the number of threads."""
    check_item_table(context, len(names), names.nbytes)
    counts = range(context.budget.threads, 0, -1)
    threads = next(count for count in counts if _fits(context, _table_bytes(len(names), names.nbytes, count)))
    context.set_aside(_table_bytes(len(names), names.nbytes, threads), threads)
    context.ledger.charge(ITEM_TABLE, names.nbytes + BYTES_PER_ITEM * len(names), owner)


def check_item_table(context: Context, items: int, text_bytes: int) -> None:
    if items > MOST_ITEMS:
        raise LimitError(f"{items:,} items are frequent, and the limit is {MOST_ITEMS:,}. Raise the support.")
    if not _fits(context, needed := _table_bytes(items, text_bytes)):
        raise context.budget.shortage(
            f"{items:,} frequent items", needed * 9 // 8, shares.ITEM_TABLE, "raise the support"
        )


def _table_bytes(items: int, text_bytes: int, threads: int = 1) -> int:
    return 2 * text_bytes + items * (BYTES_PER_ITEM + BYTES_PER_ITEM_AND_THREAD * threads)


def _fits(context: Context, table_bytes: int) -> bool:
    return table_bytes <= shares.ITEM_TABLE * context.budget.capacity


def counts_of(context: Context, totals: Spool, kind: pa.DataType, wanted: Sequence[str]) -> dict[str, int]:
    """Of those of the wanted names that occur at all."""
    table, found = NameTable(context.ledger), dict[str, int]()
    table.add(Spans.of_texts(wanted))
    for names, counts in map(counted_names, totals):
        texts = names if kind == pa.string() else Spans.of_arrow(names.to_arrow(kind).cast(pa.string()))
        found |= {texts.text(at): int(counts[at]) for at in np.flatnonzero(table.find(texts) != NONE).tolist()}
    return found


def unknown(context: Context, totals: Spool, known: pa.Array) -> tuple[int, int]:
    """How many names are not among the `known` strings, and the sum of their counts."""
    table, items, entries = NameTable(context.ledger, len(known)), 0, 0
    table.add(Spans.of_arrow(known))
    for names, counts in map(counted_names, totals):
        is_unknown = table.find(names) == NONE
        items, entries = items + int(is_unknown.sum()), entries + int(counts[is_unknown].sum())
    return items, entries


def with_ids(context: Context, column: Column, names: pa.Array, first_id: int) -> Column:
    """The column, able to be scanned. `names` have the ids from `first_id` on, and other names have none."""
    table, ids, dictionaries = NameTable(context.ledger, len(names)), context.spool(), column.dictionaries
    table.add(Spans.of_arrow(names))
    assert dictionaries is not None

    def look_up(task: tuple[int, Index], thread: int) -> None:
        found = np.concatenate([table.find(counted_names(dictionaries.read(entry))[0]) for entry in task[1]])
        ids.put((task[0], 0), np.add(found, np.uint32(first_id), out=found, where=found != NONE))

    with context.buffers(context.share(shares.ID_LOOK_UP) + 2 * MIB):
        context.each(dictionaries.by_group().items(), look_up)
    return dataclasses.replace(column, ids=ids)


def _part_bytes(context: Context) -> int:
    return max(KIB, context.share(shares.ADDING_UP / _BYTES_PER_RECORD_BYTE, 4 * MIB))
