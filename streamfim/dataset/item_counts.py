"""From the editions of the vocabulary to each item's total, the frequent items, and their labels."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamfim.arrays.name_table import Names
from streamfim.arrays.sets import offsets_of
from streamfim.arrays.spans import Spans
from streamfim.dataset.cleaning import CLASS_MARK
from streamfim.dataset.item_dictionary import BYTES_PER_ITEM, BYTES_PER_ITEM_AND_THREAD, MOST_ITEMS
from streamfim.errors import LimitError
from streamfim.jit.types import I64
from streamfim.memory.budget import KIB, MIB
from streamfim.memory.ledger import ITEM_TABLE
from streamfim.runtime.context import Site
from streamfim.scratch import records
from streamfim.scratch.partitions import MOST_PARTITIONS, Dealer, Partition, Partitions, new_partitions
from streamfim.scratch.spool import Block, Spool

_BYTES_PER_RECORD_BYTE = 12
_ITEM_TABLE_SHARE = 0.5


def counted_names(block: Block) -> tuple[Spans, I64]:
    """A block of an edition, or of the totals."""
    counts, text, lengths = block
    return Spans.packed(text, offsets_of(lengths)), counts


def rename_all(site: Site, editions: Spool, rename: Callable[[pa.Array], pa.Array]) -> Spool:
    """For a renaming under which no basket gets an item twice."""
    renamed = site.spool()
    for entry in editions.directory:
        names, counts = counted_names(editions.read(entry))
        text, offsets = Spans.of_arrow(rename(names.to_arrow(pa.string()))).gather()
        renamed.put((entry[0], entry[1]), counts, text, np.diff(offsets))
    return renamed


def partition_count(site: Site, edition_bytes: int) -> int:
    return min(MOST_PARTITIONS, max(site.sites, 4 * edition_bytes // _part_bytes(site)))


def scatter_counts(site: Site, editions: Spool, count: int) -> Partitions:
    """Bring the counts of each name together in one partition."""
    partitions = new_partitions(site.scratch, count, _part_bytes(site) // 2)

    def scatter(entry: I64, thread: int) -> None:
        names, counts = counted_names(editions.read(entry))
        records.scatter(names.blanked(counts == 0), Spans.of_integers(counts), dealer)

    with site.buffers(4 * MIB), Dealer(partitions, site.working // 5) as dealer:
        site.each(editions.directory, scatter)
    return partitions


def add_up(site: Site, partitions: Partitions) -> Spool:
    totals = site.spool()

    def add(partition: Partition, thread: int) -> None:
        for part in records.fitting(site.scratch, partition, _part_bytes(site)):
            site.check()
            keys, values, offsets = records.unpack(part.whole())
            names = Names(site.ledger, keys.size)
            numbers = np.repeat(names.add(keys), np.diff(offsets))
            counts = np.zeros(len(names), np.int64)
            np.add.at(counts, numbers, values.gather()[0].view(np.int64))
            text, text_offsets = names.spans.gather()
            totals.append(counts, text, np.diff(text_offsets))

    with site.buffers(_BYTES_PER_RECORD_BYTE // 2 * _part_bytes(site)):
        site.each(partitions, add)
    return totals


def histogram(site: Site, totals: Spool) -> Counter[int]:
    """How many items have each count."""
    items: Counter[int] = Counter()
    for counts, *_ in totals:
        values, times = np.unique(counts, return_counts=True)
        items.update(dict(zip(values.tolist(), times.tolist(), strict=True)))
    return items


def frequent(site: Site, totals: Spool, min_count: int, kind: pa.DataType) -> tuple[pa.Array, I64]:
    """The names and counts of the items that reach `min_count`, in no fixed order."""
    names, counts = [pa.nulls(0, kind)], [np.empty(0, np.int64)]
    items = text_bytes = 0
    for spans, all_counts in map(counted_names, totals):
        kept = np.flatnonzero(all_counts >= min_count).astype(np.uint32)
        items, text_bytes = items + len(kept), text_bytes + int(spans.lengths[kept].sum())
        if _fits(site, _table_bytes(items, text_bytes)):
            names.append(spans.to_arrow(kind, kept))
            counts.append(all_counts[kept])
    check_item_table(site, items, text_bytes)
    return pa.concat_arrays(names), np.concatenate(counts)


def hold_item_table(site: Site, keys: pa.Array, owner: object) -> None:
    """Each thread needs room for every item, so very many items lower the number of threads."""
    check_item_table(site, len(keys), keys.nbytes)
    counts = range(site.budget.threads, 0, -1)
    threads = next(count for count in counts if _fits(site, _table_bytes(len(keys), keys.nbytes, count)))
    site.set_aside(_table_bytes(len(keys), keys.nbytes, threads), threads)
    site.ledger.charge(ITEM_TABLE, keys.nbytes + BYTES_PER_ITEM * len(keys), owner)


def check_item_table(site: Site, items: int, text_bytes: int) -> None:
    if items > MOST_ITEMS:
        raise LimitError(f"{items:,} items are frequent, and the limit is {MOST_ITEMS:,}. Raise the support.")
    if not _fits(site, needed := _table_bytes(items, text_bytes)):
        raise site.budget.shortage(f"{items:,} frequent items", needed * 9 // 8, _ITEM_TABLE_SHARE, "raise the support")


def _table_bytes(items: int, text_bytes: int, threads: int = 1) -> int:
    return 2 * text_bytes + items * (BYTES_PER_ITEM + BYTES_PER_ITEM_AND_THREAD * threads)


def _fits(site: Site, table_bytes: int) -> bool:
    return table_bytes <= _ITEM_TABLE_SHARE * site.budget.capacity


def known_names(site: Site, totals: Spool, kind: pa.DataType, wanted: Sequence[str]) -> dict[str, int]:
    """The count of each wanted name that occurs at all, as an item or as a class."""
    table = Names(site.ledger)
    keys = [*wanted, *(CLASS_MARK + name for name in wanted)]
    table.add(Spans.of_texts(keys))
    found = {}
    for names, counts in map(counted_names, totals):
        texts = Spans.of_arrow(names.to_arrow(kind).cast(pa.string()))
        for index in np.flatnonzero(table.find(texts) < len(table)).tolist():
            found[texts.text(index).lstrip(CLASS_MARK)] = int(counts[index])
    return found


def classes(site: Site, totals: Spool) -> dict[str, int]:
    found = {}
    for names, counts in map(counted_names, totals):
        for index in np.flatnonzero(names.data[names.starts] == ord(CLASS_MARK)).tolist():
            found[names.text(index)] = int(counts[index])
    return found


def label_editions(site: Site, editions: Spool, keys: pa.Array) -> Spool:
    """For each edition, a block with the label of each of its numbers: a place in `keys`, or NONE."""
    table, labels = Names(site.ledger, len(keys)), site.spool()
    table.add(Spans.of_arrow(keys))

    def by_edition() -> Iterator[tuple[int, list[I64]]]:
        for edition, entries in itertools.groupby(editions.directory, lambda entry: entry[0]):
            yield edition, list(entries)

    def label(task: tuple[int, list[I64]], thread: int) -> None:
        edition, entries = task
        found = [table.find(counted_names(editions.read(entry))[0]) for entry in entries]
        labels.put((edition, 0), np.concatenate(found))

    with site.buffers(site.share(0.05) + 2 * MIB):
        site.each(by_edition(), label)
    return labels


def _part_bytes(site: Site) -> int:
    return max(KIB, site.share(0.6 / _BYTES_PER_RECORD_BYTE, 4 * MIB))
