"""Looks up the counts of itemsets: in a hash table if they fit in memory, by a partitioned join if not.

An itemset's key is the sum of a random word for each item. Only itemsets that are in the table are ever
looked up, so keys are safe as long as no two with different counts collide, which building it checks.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from streamfim.arrays.sets import Sets, grouped, members
from streamfim.errors import InputError
from streamfim.jit.intrinsics import part, prefetch, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, I64Matrix, unsigned
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import RULES
from streamfim.results.rows import Parts, ResultRows, for_each_piece
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import Partitions, PartitionWriter, new_partitions
from streamfim.scratch.spool import Key

Batch = TypeVar("Batch")
Requests = Callable[[], Iterator[Iterator[tuple[Batch, I64]]]]
"""Parts for threads to take, each with batches and their keys. It may be called twice, and must then repeat itself."""

_SLOTS_PER_ITEMSET = 1.6
_SLOT_BYTES = 16
"""A key and a count."""
_PREFETCH_KEYS = 16
_SEEDS_TO_TRY = 4


class _Collision(Exception):
    """Two itemsets with different counts have one key."""


class SubsetCounts:
    """The count of any of the given itemsets, by its key."""

    def __init__(self, context: Context, itemsets: Parts, size: int, items: int) -> None:
        self._context = context
        table_bytes = int(_SLOT_BYTES * _SLOTS_PER_ITEMSET * size)
        fits = table_bytes <= context.total(shares.SUBSET_TABLE)
        self._partition_count = 1 if fits else -(-table_bytes // max(256, context.share(shares.SUBSET_PARTS)))
        for seed in range(_SEEDS_TO_TRY):
            self.words = random_words(items, seed)
            with contextlib.suppress(_Collision):
                self._build(itemsets)
                return
        raise InputError("The itemsets give one set two different counts, so they cannot give rules.")

    def look_up(self, requests: Requests[Batch], use: Callable[[Batch, I64, Key], None]) -> None:
        """Calls `use` with the counts for each batch of keys."""
        if self._partition_count == 1:
            self._each(requests, lambda batch, keys, key: use(batch, _counts_in(self._table, keys), key))
            return
        asked, answers, places = self._new_partitions(), self._new_partitions(), self._context.spool()

        def ask(batch: Batch, keys: I64, key: Key) -> None:
            order, cuts = self._by_partition(keys)
            pieces = np.split(keys[order], cuts[1:-1])
            places.put(key, np.array([one.append(piece) for one, piece in zip(asked, pieces, strict=True)]))

        def answer(partition: int, thread: int) -> None:
            table = self._load(partition)
            for keys in asked[partition].pieces():
                self._context.check()
                answers[partition].append(_counts_in(table, keys.view(np.int64)))
            asked[partition].spill_buffer.discard()

        def gather(batch: Batch, keys: I64, key: Key) -> None:
            """Each count lies in its partition where its key did."""
            (order, cuts), (starts,) = self._by_partition(keys), places.read(entries[key])
            pieces = zip(answers, starts.tolist(), np.diff(cuts).tolist(), strict=True)
            counts = np.empty(len(keys), np.int64)
            counts[order] = np.concatenate([one.spill_buffer.read(at, size, np.int64) for one, at, size in pieces])
            use(batch, counts, key)

        self._each(requests, ask)
        self._context.each(range(self._partition_count), answer)
        entries = places.by_key()
        self._each(requests, gather)

    def _each(self, requests: Requests[Batch], work: Callable[[Batch, I64, Key], None]) -> None:
        self._context.each_piece(requests(), lambda request, key, thread: work(*request, key))

    def _build(self, itemsets: Parts) -> None:
        self._partitions = self._new_partitions()

        def add(rows: ResultRows, key: Key) -> None:
            keys = keys_of(rows.sets, self.words)
            order, cuts = self._by_partition(keys)
            writer.write_ranges(np.column_stack([keys, rows.counts])[order], cuts)

        with PartitionWriter(self._partitions) as writer:
            for_each_piece(self._context, itemsets, add)
        if self._partition_count == 1:
            self._table, self._partitions = self._load(0), []
        else:
            self._context.each(range(self._partition_count), lambda partition, _: self._load(partition))

    def _load(self, index: int) -> I64Matrix:
        partition = self._partitions[index]
        slots = int(_SLOTS_PER_ITEMSET * partition.nbytes // _SLOT_BYTES) + 2
        table = self._context.ledger.zeros(RULES, (slots, 2), np.int64)
        for pairs in partition.pieces():
            self._context.check()
            if not _insert(table, pairs.view(np.int64).reshape(-1, 2)):
                raise _Collision
        return table

    def _new_partitions(self) -> Partitions:
        return new_partitions(
            self._context.scratch, self._partition_count, self._context.share(shares.SUBSET_PIECES, 2 * MIB)
        )

    def _by_partition(self, keys: I64) -> tuple[I64 | slice, I64]:
        if self._partition_count == 1:
            return slice(None), np.array([0, len(keys)])
        return grouped((keys & NONE) * self._partition_count >> 32, self._partition_count)


def random_words(items: int, seed: int) -> I64:
    return np.random.default_rng(seed).integers(-(1 << 63), 1 << 63, items)


def keys_of(sets: Sets, words: I64) -> I64:
    keys = np.empty(sets.size, np.int64)
    _add_words(sets, words, keys)
    return keys


def _counts_in(table: I64Matrix, keys: I64) -> I64:
    counts = np.empty(len(keys), np.int64)
    _find(table, keys, counts)
    if not counts.all():
        raise InputError("Some subsets of the itemsets are missing, so they cannot give rules. Mine them again.")
    return counts


@kernel
def _add_words(sets: Sets, words: I64, keys: I64) -> None:
    for row in range(len(keys)):
        key = 0
        for item in members(sets, row):
            key += words[item]
        keys[row] = key


@helper
def _home(table: I64Matrix, key: int) -> int:
    return shift_right(key, 33) * len(table) >> 31


@helper
def _slot(table: I64Matrix, key: int, next_key: int) -> I64:
    """A key and its count, which is 0 in an empty slot."""
    prefetch(table, 2 * _home(table, next_key))
    slot = _home(table, key)
    while table[unsigned(slot), 1] != 0 and table[unsigned(slot), 0] != key:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return part(table[unsigned(slot)], 0, 2)


@kernel
def _insert(table: I64Matrix, pairs: I64Matrix) -> bool:
    for index in range(len(pairs)):
        key, count = pairs[index, 0], pairs[index, 1]
        slot = _slot(table, key, pairs[min(index + _PREFETCH_KEYS, len(pairs) - 1), 0])
        if slot[1] != 0 and slot[1] != count:
            return False
        slot[0], slot[1] = key, count
    return True


@kernel
def _find(table: I64Matrix, keys: I64, counts: I64) -> None:
    for index in range(len(keys)):
        counts[index] = _slot(table, keys[index], keys[unsigned(min(index + _PREFETCH_KEYS, len(keys) - 1))])[1]
