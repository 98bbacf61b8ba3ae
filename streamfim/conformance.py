"""The tests that every count store must pass. Subclass `StoreConformance` in a pytest module, and set `store`."""

import functools
import itertools
import tempfile
import tracemalloc
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pytest
from numpy.typing import DTypeLike, NDArray

from streamfim.memory.budget import GIB, Budget
from streamfim.memory.ledger import SPOOL, Ledger
from streamfim.memory.process import return_freed_memory
from streamfim.scratch.folder import WorkFolder
from streamfim.stores import LANES, MIB, CountStore, Sets, Site, Tally, Workload, format_bytes
from streamfim.system import resident_bytes

Baskets = Sequence[Sequence[int]]
Counts = dict[tuple[int, int], int]
Kind = TypeVar("Kind", bound=Tally)

_THREADS = 3
_CHUNKS = 7
"""More than the threads, and no multiple of them."""
_FIXED_BYTES = 8 * MIB
"""What a store may declare beyond the workload's memory, for an overhead such as a database's pages."""
_SMALL_OBJECT_BYTES = MIB
"""What it may keep without declaring it. The suite's own results come out of this too."""
_TEMPORARY_BYTES = 3 * MIB
"""What the scheduler reserves for each thread's temporary arrays during a sweep."""
_ALLOCATOR_BYTES = 24 * MIB
"""The resident size also has the threads' stacks, and freed memory that allocators keep."""


class StoreConformance:
    """Checks a store's counts against brute force, and its memory against what it declares."""

    store: ClassVar[type[CountStore]]

    @pytest.fixture(autouse=True)
    def _open_site(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            work_folder = WorkFolder(Path(folder))
            self.site = Site(Budget.divide(GIB, _THREADS), work_folder)
            yield
            work_folder.close()

    @pytest.mark.parametrize("memory", [300, 20_000, 10_000_000])
    @pytest.mark.parametrize("min_count", [1, 4, 150])
    def test_finds_the_frequent_pairs_in_order(self, memory: int, min_count: int) -> None:
        baskets = _random_baskets(seed=memory + min_count)
        found = self.count(baskets, min_count, memory)
        assert found == _brute_force(baskets, min_count)
        assert list(found) == sorted(found)

    @pytest.mark.parametrize("memory", [2_000, 10_000_000])
    def test_merged_tallies_equal_one(self, memory: int) -> None:
        baskets = _random_baskets(seed=1)
        assert self.count(baskets, 5, memory, sites=3) == _brute_force(baskets, 5)

    def test_counts_above_32_bits_do_not_wrap(self) -> None:
        found = self.count([[0, 1, 2], [1, 0], [3, 0]], min_count=2**34 + 1, memory=100_000, doublings=34)
        assert found == {(1, 0): 2**35}

    @pytest.mark.parametrize("baskets", [[[0]], [[0], [1]], [[1, 0]], [list(range(300))] * 2])
    def test_the_smallest_and_the_longest_baskets(self, baskets: Baskets) -> None:
        assert self.count(baskets, 1, memory=100_000) == _brute_force(baskets, 1)

    def test_holds_no_more_than_its_memory(self) -> None:
        """The 3.7 million occurrences of 1.7 million pairs are far too many to keep, in any form."""
        rng, memory, min_count = np.random.default_rng(2), 4 * MIB, 9
        baskets = [rng.choice(2_000, 50, replace=False).tolist() for _ in range(3_000)]
        expected, chunks = _brute_force(baskets, min_count), _chunks(baskets)
        # Once unmeasured, so that loading libraries and kernels does not count.
        assert self.count(baskets, min_count, memory) == expected
        with _MemoryMeter(self.site.ledger) as meter:
            store = self.open(baskets, min_count, memory)
            assert self._run_sweeps(store, chunks, between_calls=meter.check) == expected
        assert meter.declared_peak <= memory + _FIXED_BYTES, "The store declared more than the workload's memory."

    def test_a_shelf_gives_back_its_tuples_in_order(self) -> None:
        shelf = self.open([[0, 1]], 1, memory=1_000).shelf()
        tuples, counts = np.arange(900, dtype=np.uint32).reshape(-1, 3), 2**33 + np.arange(300)
        for start in range(0, 300, 7):
            shelf.append(tuples[start : start + 7], counts[start : start + 7])
        assert shelf.size == 300
        for _ in range(2):
            read_tuples, read_counts = map(np.concatenate, zip(*shelf, strict=True))
            assert (read_tuples.tolist(), read_counts.tolist()) == (tuples.tolist(), counts.tolist())

    def open(self, baskets: Baskets, min_count: int, memory: int) -> CountStore:
        counts = np.sort(np.bincount(np.fromiter(itertools.chain(*baskets), np.int64)))[::-1].clip(1)
        pairs = sum(len(basket) * (len(basket) - 1) / 2 for basket in baskets)
        hashes = np.random.default_rng(0).integers(1 << 32, size=len(counts), dtype=np.uint32)
        return self.store(self.site, Workload(counts, len(baskets), pairs, min_count, memory, _THREADS), lambda: hashes)

    def count(self, baskets: Baskets, min_count: int, memory: int, sites: int = 1, doublings: int = 0) -> Counts:
        """The frequent pairs, by the store. Each doubling merges a tally with a copy of itself."""
        return self._run_sweeps(self.open(baskets, min_count, memory), _chunks(baskets), sites, doublings)

    def _run_sweeps(
        self,
        store: CountStore,
        chunks: Sequence[Sets],
        sites: int = 1,
        doublings: int = 0,
        between_calls: Callable[[], None] = lambda: None,
    ) -> Counts:
        """As the scheduler does."""
        cost, found = store.cost(store.workload), Counts()

        def swept(open_tally: Callable[[], Kind], renamed: Callable[[Sets], Sets]) -> Kind:
            tallies = [open_tally() for _ in range(sites)]
            self.site.each(range(len(chunks)), lambda at, thread: tallies[at % sites].add(renamed(chunks[at]), thread))
            between_calls()
            for block in itertools.chain.from_iterable(other.export() for other in tallies[1:]):
                tallies[0].merge(block)
            for _ in range(doublings):
                blocks, tallies = [[array.copy() for array in block] for block in tallies[0].export()], [open_tally()]
                for block in blocks + blocks:
                    tallies[0].merge(block)
            return tallies[0]

        def hashed(chunk: Sets) -> Sets:
            return Sets(store.hashes()[chunk.items], chunk.offsets)

        bitsets: list[np.ndarray] = []
        while len(bitsets) < cost.filter_sweeps:
            bitsets.append(swept(functools.partial(store.filter, bitsets[:]), hashed).bitset(store.workload.min_count))
        for sweep in range(cost.counting_sweeps):
            tally = swept(functools.partial(store.counter, sweep, bitsets), lambda chunk: chunk)
            for rarer, commoner, counts in tally.frequent():
                found |= dict(zip(zip(rarer.tolist(), commoner.tolist(), strict=True), counts.tolist(), strict=True))
            between_calls()
            del tally
        return found


class _MemoryMeter:
    """Compares what a store holds with what it has declared to the ledger.

    tracemalloc sees Python's objects and numpy's arrays exactly. The ledger's own arrays are mapped, and are
    counted as they are handed out. Whatever else a library allocates shows only in the resident size.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._zeros = ledger, ledger.zeros
        self._mapped: list[tuple[weakref.ref[Any], int]] = []
        self._peak_mapped = 0

    def __enter__(self) -> Self:
        self._ledger.zeros = self._counted_zeros  # type: ignore[method-assign]
        self._ledger.begin_pass()
        self._was_tracing = tracemalloc.is_tracing()
        tracemalloc.start()
        tracemalloc.reset_peak()
        self._traced_before, self._resident_before = tracemalloc.get_traced_memory()[0], _resident()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._was_tracing:
            tracemalloc.stop()

    @property
    def declared_peak(self) -> int:
        return _granted(self._ledger.peak)

    def check(self) -> None:
        """To be called while the store is doing nothing."""
        traced, traced_peak = (size - self._traced_before for size in tracemalloc.get_traced_memory())
        declared = _granted(self._ledger.held)
        for when, held, allowed, slack in (
            ("between calls", traced + self._mapped_bytes(), declared, _SMALL_OBJECT_BYTES),
            ("at its peak", traced_peak + self._peak_mapped, self.declared_peak, _THREADS * _TEMPORARY_BYTES),
            ("as resident memory", _resident() - self._resident_before, self._ledger.peak.total(), _ALLOCATOR_BYTES),
        ):
            assert held <= allowed + slack, (
                f"The store held {format_bytes(held)} {when}, but declared {format_bytes(allowed)} to the ledger."
            )

    def _counted_zeros(self, component: str, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        array = self._zeros(component, shape, dtype)
        # Every view keeps the same base alive.
        self._mapped.append((weakref.ref(array if array.base is None else array.base), array.nbytes))
        self._peak_mapped = max(self._peak_mapped, self._mapped_bytes())
        return array

    def _mapped_bytes(self) -> int:
        return sum(size for array, size in self._mapped if array() is not None)


def _granted(held: Counter[str]) -> int:
    """Scratch data only borrows its memory, and gives it back when another needs it."""
    return held.total() - held[SPOOL]


def _resident() -> int:
    return_freed_memory()
    return resident_bytes() - tracemalloc.get_tracemalloc_memory()


def _chunks(baskets: Baskets) -> list[Sets]:
    return [_packed(baskets[first::_CHUNKS]) for first in range(min(_CHUNKS, len(baskets)))]


def _packed(baskets: Baskets) -> Sets:
    items = np.pad(np.fromiter(itertools.chain(*map(sorted, baskets)), np.uint32), (0, LANES))[:-LANES]
    return Sets.from_lengths(items, np.array(list(map(len, baskets))))


def _random_baskets(seed: int, items: int = 40, count: int = 600) -> Baskets:
    rng = np.random.default_rng(seed)
    draws = (items * rng.random((count, 9)) ** 3).astype(int).tolist()
    return [list(dict.fromkeys(row[:length])) for row, length in zip(draws, rng.integers(1, 10, count), strict=True)]


def _brute_force(baskets: Baskets, min_count: int) -> Counts:
    items = 1 + max(map(max, baskets))
    counts = np.zeros((items, items), np.int64)
    for basket in baskets:
        counts[np.ix_(basket, basket)] += 1
    return {(high, low): int(counts[high, low]) for high, low in np.argwhere(np.tril(counts, -1) >= min_count).tolist()}
