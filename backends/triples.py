"""The triples method: (item, item, count) only for pairs that occur, as sorted runs in LMDB.

A triple is one word, with the pair in its high bits and the count in the rest, so that a plain sort brings
equal pairs together. A count that is too large for its bits is spread over several words.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from streamfim.stores import (
    COUNT_STORE,
    I64,
    KIB,
    MIB,
    U8,
    Block,
    Cost,
    CountStore,
    Pairs,
    PairTally,
    Sets,
    Shelf,
    Site,
    U32Matrix,
    Workload,
    format_bytes,
    kernel,
    pair_batches,
    unsigned,
)

from .database import Database

SECONDS_PER_TRIPLE = 28e-9
"""About what it takes to pack, sort, write and merge one occurrence."""
_RUNS_PER_MERGE = 128
"""A merge holds pieces of each of its runs. With more runs, the pieces would be too small to read quickly."""
_LARGEST_PIECE = 64 * KIB
"""The words in one record, which is read whole."""
_MERGE_BYTES_PER_WORD = 6 * 8
"""For each word of a run's piece, a merge may hold six: those that wait, and the windows that are being sorted."""
_SPARE_WORDS = 4 * KIB
"""In a buffer, for a small workload whose estimate is too low."""
_LOW_HALF = 0xFFFF_FFFF
_AFTER_ALL = (1 << 63) - 1
"""A word that sorts after every triple."""
_LONGEST_RUN = 16 * MIB
"""Sorting this many takes about a fifth of a second, which Ctrl-C has to wait for."""


class LmdbStore(CountStore):
    """Counts the pairs that occur in one sweep, whatever their number, by an external sort."""

    @classmethod
    def cost(cls, workload: Workload) -> Cost:
        scratch = int(8 * min(workload.pairs, workload.possible_pairs * (1 + 8 * workload.pairs / workload.memory)))
        reason = f"sorted runs of the {workload.pairs:,.0f} occurrences take at most {format_bytes(scratch)}"
        seconds = workload.sweep_seconds + workload.pairs * SECONDS_PER_TRIPLE
        return Cost(seconds, int(min(workload.memory, 16 * workload.pairs)), reason, scratch=scratch)

    def counter(self, sweep: int, bitsets: Sequence[U8]) -> PairTally:
        return Triples(self.site, self.workload, self.workload.memory, always_write=True)

    def shelf(self) -> Shelf:
        return _LmdbShelf(self.site, self.workload.memory // 4)


class Triples(PairTally):
    """Each thread fills a buffer with triples, which is sorted and written as a run when it is full."""

    def __init__(
        self,
        site: Site,
        workload: Workload,
        memory: int,
        always_write: bool,
        sift: Callable[[I64], I64] = lambda pairs: pairs,
    ) -> None:
        """`sift` drops the pairs that cannot be frequent."""
        self._site, self._min_count, self._sift, self._always_write = (site, workload.min_count, sift, always_write)
        self._item_bits = max(1, workload.items - 1).bit_length()
        self._count_bits = 63 - 2 * self._item_bits
        self._run_words = max(
            16, min(_LONGEST_RUN, memory // 8 // site.threads, int(2 * workload.pairs) + _SPARE_WORDS)
        )
        runs = min(_RUNS_PER_MERGE, 1 + int(workload.pairs / self._run_words) + site.threads)
        self._piece_words = max(4, min(_LARGEST_PIECE, memory // _MERGE_BYTES_PER_WORD // runs))
        self._buffers = [np.empty(0, np.int64)] * site.threads
        self._sizes = [0] * site.threads
        self._database: Database | None = None
        self._runs = 0
        self._first_group = 0
        self._lock = threading.Lock()

    def add(self, baskets: Sets, thread: int) -> None:
        for pairs in map(self._sift, pair_batches(baskets)):
            self._site.check()
            _pack(pairs, self._item_bits, self._count_bits)
            self._hold(pairs, thread)

    def export(self) -> Iterator[Block]:
        return ([words] for words in self._in_order())

    def merge(self, block: Block) -> None:
        self._hold(block[0], 0)

    def frequent(self) -> Iterator[Pairs]:
        self.candidates = 0
        for words in self._in_order():
            counts = np.empty(len(words), np.int64)
            kept, distinct = _keep_frequent(words, self._count_bits, self._min_count, counts)
            self.candidates += distinct
            rarer, commoner = np.divmod(words[:kept], 1 << self._item_bits)
            yield Pairs(rarer.astype(np.uint32), commoner.astype(np.uint32), counts[:kept])

    def _hold(self, words: I64, thread: int) -> None:
        while len(words):
            if self._sizes[thread] == len(self._buffers[thread]):
                self._make_room(thread)
            room = self._buffers[thread][self._sizes[thread] :][: len(words)]
            room[:], words = words[: len(room)], words[len(room) :]
            self._sizes[thread] += len(room)

    def _make_room(self, thread: int) -> None:
        """A buffer starts small, since a good filter lets little through."""
        held = self._buffers[thread]
        if len(held) < self._run_words:
            size = self._run_words if len(held) else max(1, self._run_words // 16)
            self._buffers[thread] = self._site.ledger.zeros(COUNT_STORE, size, np.int64)
            self._buffers[thread][: len(held)] = held
        elif 2 * len(run := self._sorted(thread)) > len(held):
            self._write_run([run])
            self._sizes[thread] = 0

    def _sorted(self, thread: int) -> I64:
        run = self._added_up(self._buffers[thread][: self._sizes[thread]])
        self._sizes[thread] = len(run)
        return run

    def _added_up(self, words: I64) -> I64:
        words.sort()
        return words[: _add_up(words, self._count_bits)]

    def _write_run(self, stretches: Iterable[I64]) -> None:
        """A key is the run's group, the piece's first word and a serial number, so a scan nearly merges."""
        with self._lock:
            self._database = self._database or Database(self._site)
            run, self._runs = self._runs, self._runs + 1
        group, pieces = run // _RUNS_PER_MERGE, enumerate(self._pieces(stretches))
        self._database.put(((group, piece[0], run << 32 | serial), piece) for serial, piece in pieces)

    def _in_order(self) -> Iterator[I64]:
        """All triples, sorted, in stretches that do not part equal pairs."""
        self._site.each(range(len(self._buffers)), lambda buffer, _: self._sorted(buffer))
        if not (self._database or self._always_write):
            runs = (buffer[:size] for buffer, size in zip(self._buffers, self._sizes, strict=True))
            return self._merged(sorted(self._pieces(runs), key=lambda piece: piece[0]))
        while self._buffers:
            self._write_run([self._buffers.pop()[: self._sizes.pop()]])
        while self._runs > (self._first_group + 1) * _RUNS_PER_MERGE:
            self._first_group += 1
            self._write_run(self._merged_group(self._first_group - 1))
        return self._merged_group(self._first_group)

    def _pieces(self, stretches: Iterable[I64]) -> Iterator[I64]:
        step = self._piece_words
        return (words[at : at + step] for words in stretches for at in range(0, len(words), step))

    def _merged_group(self, group: int) -> Iterator[I64]:
        assert self._database
        return self._merged(piece for _, piece in self._database.scan(group))

    def _merged(self, pieces: Iterable[I64]) -> Iterator[I64]:
        """From sorted pieces that come in order of their first words."""
        size = min(_MERGE_BYTES_PER_WORD * self._piece_words * self._runs, 8 * self._run_words)
        with self._site.ledger.reserve(COUNT_STORE, size):
            yield from filter(len, self._site.ordered(self._windows(pieces), self._added_up))

    def _windows(self, pieces: Iterable[I64]) -> Iterator[I64]:
        waiting: list[I64] = []
        fresh = 0
        for piece in itertools.chain(pieces, [np.array([_AFTER_ALL])]):
            is_last = piece[0] == _AFTER_ALL
            # A window visits every waiting piece, so it waits for enough new words to be worth that.
            if is_last or fresh >= max(4 * self._piece_words, 64 * len(waiting)):
                fence = piece[0] if is_last else piece[0] >> self._count_bits << self._count_bits
                cuts = [int(held.searchsorted(fence)) for held in waiting]
                yield np.concatenate([piece[:0], *(held[:cut] for held, cut in zip(waiting, cuts, strict=True))])
                waiting, fresh = ([held[cut:] for held, cut in zip(waiting, cuts, strict=True) if cut < len(held)], 0)
            waiting.append(piece)
            fresh += len(piece)


class _LmdbShelf(Shelf):
    """A shelf whose tuples go to LMDB once they no longer fit in memory."""

    def __init__(self, site: Site, memory: int) -> None:
        super().__init__(site)
        self._site, self._memory = site, memory
        self._database: Database | None = None

    def append(self, tuples: U32Matrix, counts: I64) -> None:
        if not self._database and self.nbytes + tuples.nbytes + counts.nbytes <= self._memory:
            super().append(tuples, counts)
            return
        self._database = self._database or Database(self._site)
        rows, step = np.column_stack([tuples, counts]), _LARGEST_PIECE // tuples.shape[1]
        keys = ((0, self.size + at, rows.shape[1]) for at in range(0, len(rows), step))
        self._database.put((key, rows[key[1] - self.size :][:step].ravel()) for key in keys)
        self.size += len(counts)

    def __iter__(self) -> Iterator[tuple[U32Matrix, I64]]:
        yield from super().__iter__()
        for (_, _, width), words in self._database.scan(0) if self._database else ():
            rows = words.reshape(-1, width)
            yield rows[:, :-1].astype(np.uint32), rows[:, -1].copy()


@kernel
def _pack(pairs: I64, item_bits: int, count_bits: int) -> None:
    for index in range(len(pairs)):
        pairs[index] = ((pairs[index] >> 32) << item_bits | pairs[index] & _LOW_HALF) << count_bits | 1


@kernel
def _add_up(words: I64, count_bits: int) -> int:
    """Joins equal pairs in sorted words, in place, as far as their counts fit. Returns how many words are left."""
    largest, size, held = (1 << count_bits) - 1, 0, 0
    for word in words:
        joined = held + (word & largest)
        joins = (size > 0) & ((joined ^ word | held ^ word) >> count_bits == 0)
        held = joined if joins else word
        size += not joins
        words[unsigned(size - 1)] = held
    return size


@kernel
def _keep_frequent(words: I64, count_bits: int, min_count: int, counts: I64) -> tuple[int, int]:
    """Leaves the frequent pairs at the start of `words`. Returns their number, and that of all pairs."""
    kept = distinct = total = 0
    for index in range(len(words)):
        pair = words[index] >> count_bits
        total += words[index] & (1 << count_bits) - 1
        is_whole = index + 1 == len(words) or words[index + 1] >> count_bits != pair
        if is_whole & (total >= min_count):
            words[kept], counts[kept] = pair, total
            kept += 1
        distinct += is_whole
        total = 0 if is_whole else total
    return kept, distinct
