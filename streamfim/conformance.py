"""The tests that every count store must pass. Subclass `StoreConformance` in a pytest module, and set `store`."""

import functools
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np
import pytest

from streamfim.jit.intrinsics import LANES
from streamfim.memory.budget import GIB, Budget
from streamfim.memory.ledger import COUNT_STORE
from streamfim.runtime.site import Site
from streamfim.scratch.folder import WorkFolder
from streamfim.stores import CountStore, Sets, Tally, Workload

Baskets = Sequence[Sequence[int]]
Counts = dict[tuple[int, int], int]
Kind = TypeVar("Kind", bound=Tally)

_THREADS = 3


class StoreConformance:
    store: ClassVar[type[CountStore]]

    @pytest.fixture(autouse=True)
    def _open_site(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory() as folder:
            self.site = Site(Budget.divide(GIB, _THREADS), WorkFolder(Path(folder)))
            yield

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
        """The allowance is for a fixed overhead, such as a database's pages."""
        baskets, memory, allowance = _random_baskets(seed=2, items=6_000, count=20_000), 4 << 20, 8 << 20
        assert self.count(baskets, 6, memory) == _brute_force(baskets, 6)
        assert self.site.ledger.peak[COUNT_STORE] <= memory + allowance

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
        counts = np.sort(np.bincount(list(itertools.chain(*baskets))))[::-1].clip(1)
        pairs = sum(len(basket) * (len(basket) - 1) / 2 for basket in baskets)
        hashes = np.random.default_rng(0).integers(1 << 32, size=len(counts), dtype=np.uint32)
        return self.store(self.site, Workload(counts, len(baskets), pairs, min_count, memory, _THREADS), lambda: hashes)

    def count(self, baskets: Baskets, min_count: int, memory: int, sites: int = 1, doublings: int = 0) -> Counts:
        """Runs the store's sweeps as the scheduler does. Each doubling merges a tally with a copy of itself."""
        store = self.open(baskets, min_count, memory)
        cost, found = store.cost(store.workload), Counts()

        def swept(open_tally: Callable[[], Kind], names: np.ndarray) -> Kind:
            tallies = [open_tally() for _ in range(sites)]
            chunks = [(tallies[at % sites], baskets[at::7]) for at in range(min(7, len(baskets)))]
            self.site.each(chunks, lambda chunk, thread: chunk[0].add(_packed(chunk[1], names), thread))
            for block in itertools.chain.from_iterable(other.export() for other in tallies[1:]):
                tallies[0].merge(block)
            for _ in range(doublings):
                blocks, tallies = [[array.copy() for array in block] for block in tallies[0].export()], [open_tally()]
                for block in blocks + blocks:
                    tallies[0].merge(block)
            return tallies[0]

        bitsets: list[np.ndarray] = []
        while len(bitsets) < cost.filter_sweeps:
            bitsets.append(swept(functools.partial(store.filter, bitsets[:]), store.hashes()).bitset(min_count))
        for sweep in range(cost.counting_sweeps):
            ranks = np.arange(store.workload.items, dtype=np.uint32)
            for rarer, commoner, counts in swept(functools.partial(store.counter, sweep, bitsets), ranks).frequent():
                found |= dict(zip(zip(rarer.tolist(), commoner.tolist(), strict=True), counts.tolist(), strict=True))
        return found


def _packed(baskets: Baskets, names: np.ndarray) -> Sets:
    items = np.pad(names[list(itertools.chain(*map(sorted, baskets)))], (0, LANES))[:-LANES]
    return Sets.from_lengths(items, np.array(list(map(len, baskets))))


def _random_baskets(seed: int, items: int = 40, count: int = 600) -> Baskets:
    rng = np.random.default_rng(seed)
    draws = (items * rng.random((count, 9)) ** 3).astype(int).tolist()
    return [list(dict.fromkeys(row[:length])) for row, length in zip(draws, rng.integers(1, 10, count), strict=True)]


def _brute_force(baskets: Baskets, min_count: int) -> Counts:
    counts = Counter((high, low) for basket in baskets for low, high in itertools.combinations(sorted(basket), 2))
    return {pair: count for pair, count in counts.items() if count >= min_count}
