import struct

import mmh3
import numpy as np
import pytest
from streamfim.backends import buckets
from streamfim.backends.pcy import MultihashStore, MultistageStore, PcyStore
from streamfim.backends.triangular import TriangularStore
from streamfim.backends.triples import LmdbStore

import streamfim
from streamfim.conformance import StoreConformance
from streamfim.items.spans import Spans
from streamfim.items.vocabulary import name_hashes
from tests import oracle
from tests.support import itemsets_of, working_memory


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
