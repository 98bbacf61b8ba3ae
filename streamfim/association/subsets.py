"""Looks up the counts of itemsets: in a hash table if they fit in memory, by a partitioned join if not.

An itemset's key is the sum of a random word for each item. Only itemsets that are in the table are ever
looked up, so keys are safe as long as no two with different counts collide, which building it checks.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from streamfim.arrays.sets import Sets, members, offsets_of
from streamfim.errors import InputError
from streamfim.jit.intrinsics import part, prefetch, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, I64Matrix, unsigned
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import RULES
from streamfim.results.rows import Parts, Rows, for_each_piece
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Key

Context = TypeVar("Context")
Requests = Callable[[], Iterator[Iterator[tuple[Context, I64]]]]
"""Parts for threads to take, each with batches of keys. It may be called twice, and must then repeat itself."""

_SLOTS_PER_ITEMSET = 1.6
_PREFETCH_KEYS = 16
_SEEDS_TO_TRY = 4


class _Collision(Exception):
    pass


class SubsetCounts:
    def __init__(self, site: Site, itemsets: Parts, size: int, items: int) -> None:
        self._site = site
        table_bytes = int(16 * _SLOTS_PER_ITEMSET * size)
        self._partitions = 1 if table_bytes <= site.working * 0.4 else -(-table_bytes // max(256, site.share(0.35)))
        for seed in range(_SEEDS_TO_TRY):
            self.words = random_words(items, seed)
            try:
                return self._build(itemsets, size)
            except _Collision:
                continue
        raise InputError("The itemsets give one set two different counts, so they cannot give rules.")

    def look_up(self, requests: Requests[Context], use: Callable[[Context, I64, Key], None]) -> None:
        """Calls `use` with the counts for each batch of keys."""
        if self._partitions == 1:
            self._each(requests, lambda context, keys, key: use(context, _counts_in(self._table, keys), key))
            return
        asked = [self._site.scratch.tape() for _ in range(self._partitions)]
        answers = [self._site.scratch.tape() for _ in asked]
        places = self._site.spool()

        def ask(context: Context, keys: I64, key: Key) -> None:
            order, cuts = self._dealt(keys)
            pieces = np.split(keys[order], cuts[1:-1])
            places.put(key, np.array([tape.append(piece) for tape, piece in zip(asked, pieces, strict=True)]))

        def answer(partition: int, thread: int) -> None:
            table, tape, step = self._load(partition), asked[partition], 8 * self._site.share(0.002, MIB // 4)
            for start in range(0, tape.size, step):
                self._site.check()
                answers[partition].append(
                    _counts_in(table, tape.read(start, min(step, tape.size - start) // 8, np.int64))
                )
            asked[partition] = self._site.scratch.tape()

        def gather(context: Context, keys: I64, key: Key) -> None:
            (order, cuts), (starts,) = self._dealt(keys), places.read(entries[key])
            sizes = zip(answers, starts.tolist(), np.diff(cuts).tolist(), strict=True)
            counts = np.empty(len(keys), np.int64)
            counts[order] = np.concatenate([tape.read(start, size, np.int64) for tape, start, size in sizes])
            use(context, counts, key)

        self._each(requests, ask)
        self._site.each(range(self._partitions), answer)
        entries = {(int(entry[0]), int(entry[1])): entry for entry in places.directory}
        self._each(requests, gather)

    def _each(self, requests: Requests[Context], work: Callable[[Context, I64, Key], None]) -> None:
        def run(task: tuple[int, Iterator[tuple[Context, I64]]], thread: int) -> None:
            for piece, (context, keys) in enumerate(task[1]):
                self._site.check()
                work(context, keys, (task[0], piece))

        self._site.each(enumerate(requests()), run)

    def _build(self, itemsets: Parts, size: int) -> None:
        self._tapes = [self._site.scratch.tape() for _ in range(self._partitions)]

        def add(rows: Rows, key: Key) -> None:
            pairs = np.column_stack([keys_of(rows.sets, self.words), rows.figures[:, 0]])
            order, cuts = self._dealt(pairs[:, 0]) if self._partitions > 1 else (slice(None), [0, rows.size])
            pairs = pairs[order]
            for tape, (start, stop) in zip(self._tapes, itertools.pairwise(cuts), strict=True):
                tape.append(pairs[start:stop])

        for_each_piece(self._site, itemsets, add)
        if self._partitions == 1:
            self._table, self._tapes = self._load(0), []
        else:
            self._site.each(range(self._partitions), lambda partition, _: self._load(partition))

    def _load(self, partition: int) -> I64Matrix:
        tape = self._tapes[partition]
        table = self._site.ledger.zeros(RULES, (int(_SLOTS_PER_ITEMSET * tape.size // 16) + 2, 2), np.int64)
        for start in range(0, tape.size, MIB):
            self._site.check()
            if not _insert(table, tape.read(start, min(MIB, tape.size - start) // 8, np.int64).reshape(-1, 2)):
                raise _Collision
        return table

    def _dealt(self, keys: I64) -> tuple[I64, I64]:
        """The order that groups the keys by partition, and where each partition starts."""
        partitions = ((keys & NONE) * self._partitions >> 32).astype(np.min_scalar_type(self._partitions))
        return partitions.argsort(kind="stable"), offsets_of(np.bincount(partitions, minlength=self._partitions))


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
