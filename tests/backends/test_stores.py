import gc
import mmap
import re
import struct
from pathlib import Path

import mmh3
import numpy as np
import psutil
import pytest
from streamfim.backends import buckets
from streamfim.backends.database import Database
from streamfim.backends.pcy import MultihashStore, MultistageStore, PcyStore
from streamfim.backends.triangular import TriangularStore
from streamfim.backends.triples import LmdbStore

import streamfim
from streamfim import stores
from streamfim.arrays.spans import Spans
from streamfim.conformance import StoreConformance
from streamfim.dataset.local_dictionary import name_hashes
from streamfim.memory.budget import GIB, Budget
from streamfim.scratch.folder import WorkFolder
from tests import oracle
from tests.support import MIB, itemsets_of, working_memory

pytestmark = pytest.mark.kernels


class TestTriangular(StoreConformance):
    store = TriangularStore


class TestLmdb(StoreConformance):
    store = LmdbStore


class TestPcy(StoreConformance):
    store = PcyStore


class TestMultistage(StoreConformance):
    store = MultistageStore


class TestMultihash(StoreConformance):
    store = MultihashStore


def written_map(size):
    region = mmap.mmap(-1, size)
    np.frombuffer(region, np.uint8)[:] = 1
    return region


def declared(site, size):
    return site.ledger.zeros(stores.COUNT_STORE, size, np.uint8)


class TestMemoryIsMeasured:
    _open_site = StoreConformance._open_site

    @pytest.mark.parametrize(
        ("hoard", "words"),
        [
            (lambda site: np.ones(3 * MIB, np.uint8), "between calls, but declared"),
            (lambda site: set(range(50_000)), "between calls, but declared"),
            (lambda site: np.ones(32 * MIB, np.uint8).size, "at its peak, but declared"),
            (lambda site: written_map(64 * MIB), "as resident memory, but declared"),
            (lambda site: declared(site, 16 * MIB), "declared more than the workload's memory"),
        ],
    )
    def test_a_store_that_hoards_fails(self, hoard, words):
        class HoardingStore(TriangularStore):
            def counter(self, sweep, bitsets):
                tally = super().counter(sweep, bitsets)
                tally.hoard = hoard(self.site)
                return tally

        suite = StoreConformance()
        suite.store, suite.site = HoardingStore, self.site
        with pytest.raises(AssertionError, match=words):
            suite.test_holds_no_more_than_its_memory()


def test_the_built_in_stores_use_only_what_the_manual_lists():
    manual = Path(__file__).parents[2].joinpath("docs/stores.md").read_text(encoding="utf-8")
    source = "".join(path.read_text(encoding="utf-8") for path in Path(buckets.__file__).parent.glob("*.py"))
    assert set(re.findall(r"^\s*(?:from|import) (streamfim\S*)", source, re.MULTILINE)) == {"streamfim.stores"}
    assert [name for name in stores.__all__ if not re.search(rf"`{name}\b", manual)] == []
    attribute = r"site\.((?:ledger\.)?\w+)"
    assert {"threads"} <= set(re.findall(attribute, source)) <= set(re.findall(f"`{attribute}", manual))


def test_lmdbs_map_stays_close_to_its_data(tmp_path):
    """On Windows the file is as large as the map."""
    database = Database(stores.Site(Budget.divide(GIB, 1), WorkFolder(tmp_path)))
    words = np.arange(MIB // 32)
    for mebibytes in range(1, 41):
        database.put(((0, mebibytes, piece), words) for piece in range(4))
        assert database._environment.info()["map_size"] <= (1.2 * mebibytes + 3) * MIB
    assert [np.array_equal(read, words) for _, read in database.scan(0)] == [True] * 160


@pytest.mark.parametrize("algorithm", ["auto", "apriori"])
def test_lmdbs_files_are_closed_and_deleted_without_the_garbage_collector(tmp_path, algorithm):
    """Windows cannot delete them while they are open."""
    gc.disable()
    try:
        with working_memory(30_000):
            found = streamfim.mine(wide_baskets(), min_count=5, store="lmdb", algorithm=algorithm, work_dir=tmp_path)
        assert any(record.store == "lmdb" and record.bytes_written for record in found.report.passes)
        assert [
            file.path
            for file in psutil.Process().open_files()
            if file.path.startswith(str(tmp_path)) and file.path.endswith(".lmdb")
        ] == []
        assert list(tmp_path.rglob("*.lmdb")) == []
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_pair_hash_is_murmurhash3_bit_for_bit(seed):
    hashes = name_hashes(Spans.of_texts([f"item {number} é" for number in range(200)]))
    assert hashes.tolist() == [mmh3.hash(f"item {number} é", signed=False) for number in range(200)]
    ranks = np.random.default_rng(seed).integers(200, size=(1000, 2))
    expected = [mmh3.hash(struct.pack("<II", *sorted(pair)), seed, signed=False) for pair in hashes[ranks].tolist()]
    assert buckets.buckets_of(ranks @ [1 << 32, 1], seed, 1 << 32, hashes).tolist() == expected
    assert buckets.buckets_of(hashes[ranks].astype(np.int64) @ [1 << 32, 1], seed, 1 << 32).tolist() == expected


def wide_baskets(count=4000, items=1500):
    rows = np.random.default_rng(0).integers(items, size=(count, 6))
    rows[::10, :3] = rows[:400, 3:][np.arange(len(rows[::10])) % 20]
    return rows.tolist()


def test_pcy_fills_its_buckets_during_the_read_and_hands_their_memory_back():
    baskets = wide_baskets()
    with working_memory(2_000_000):
        found = streamfim.mine(baskets, min_count=5, store="pcy")
    read, _, counting, *_ = found.report.passes
    assert (read.store, counting.name) == ("pcy", "count pairs")
    assert 0 < read.bucket_fill < 0.01
    assert counting.memory["bitset"] < read.memory["count store"] / 7
    assert counting.survivors <= counting.candidates < 200
    assert itemsets_of(found) == oracle.itemsets(baskets, 5)


def test_the_triangular_store_counts_in_bands_when_it_must():
    baskets = wide_baskets()
    with working_memory(2_000_000):
        found = streamfim.mine(baskets, min_count=5, store="triangular", threads=2)
    assert sum(record.name.startswith("count pairs ") for record in found.report.passes) >= 4
    assert itemsets_of(found) == oracle.itemsets(baskets, 5)


def test_a_triangular_counter_carries():
    found = streamfim.mine([[1, 2]] * 140_000, store="triangular", max_length=2, threads=1)
    assert itemsets_of(found)[frozenset({1, 2})] == 140_000


@pytest.mark.parametrize(("items", "min_count", "store"), [(300, 5, "triangular"), (4000, 5, "pcy"), (4000, 1, "lmdb")])
def test_auto_chooses_by_the_data_and_says_why(items, min_count, store):
    with working_memory(1_000_000):
        report = streamfim.mine(wide_baskets(20_000, items), min_count=min_count, max_length=2).report
    first = next(record for record in report.passes if record.store)
    assert first.store == store
    assert "pair occurrences" in first.why
