import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from streamfim.scheduler import toivonen
from tests import oracle
from tests.support import ALGORITHMS, STORES, basket_lists, how_to_run, itemsets_of, working_memory, working_sizes

pytestmark = pytest.mark.kernels
kinds = st.sampled_from(["all", "closed", "maximal"])


@given(basket_lists, st.integers(1, 5), kinds, how_to_run, working_sizes, st.randoms())
def test_every_way_to_run_equals_brute_force(baskets, min_count, kind, run, working, shuffler):
    expected = oracle.itemsets(baskets, min_count, kind)
    shuffler.shuffle(baskets)
    with working_memory(working):
        assert itemsets_of(streamfim.mine(baskets, min_count=min_count, kind=kind, **run)) == expected


@given(basket_lists, st.integers(1, 3), kinds, st.one_of(st.just({}), how_to_run), working_sizes, st.data())
def test_limits_and_constraints_equal_brute_force(baskets, min_count, kind, run, working, data):
    present = data.draw(st.permutations(sorted({item for basket in baskets for item in basket})))
    min_length = data.draw(st.integers(1, 3))
    limits = {
        "min_length": min_length,
        "max_length": data.draw(st.none() | st.integers(min_length, 4)),
        "include": present[: data.draw(st.integers(0, 2))],
        "exclude": present[2 : 2 + data.draw(st.integers(0, 1))],
        "top": data.draw(st.none() | st.integers(1, 20)),
    }
    with working_memory(working):
        found = streamfim.mine(baskets, min_count=min_count, kind=kind, **limits, **run)
        assert itemsets_of(found) == oracle.itemsets(baskets, min_count, kind, **limits)


def skewed_baskets(seed, count, items, length):
    rng = random.Random(seed)
    patterns = [rng.sample(range(items), 4) for _ in range(10)]
    return [
        [
            *(int(items * rng.random() ** 2.5) for _ in range(rng.randint(0, length))),
            *rng.choice(patterns)[rng.randint(0, 4) :],
        ]
        for _ in range(count)
    ]


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize(("items", "length", "min_count"), [(600, 6, 2), (90, 6, 3), (14, 9, 12)])
def test_lists_bits_merging_and_deferring_equal_brute_force(items, length, min_count, kind):
    """Inputs large enough for every form of node, at sizes of memory that take every route."""
    baskets = skewed_baskets(items, 2500, items, length)
    expected = oracle.itemsets(baskets, min_count, kind)
    for working, store in [
        (None, "auto"),
        (None, "triangular"),
        (2_000_000, "auto"),
        (250_000, "auto"),
        (90_000, "lmdb"),
    ]:
        with working_memory(working):
            assert itemsets_of(streamfim.mine(baskets, min_count=min_count, kind=kind, store=store)) == expected


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_store_with_each_algorithm_under_spills(store, algorithm):
    baskets = skewed_baskets(1, 500, 100, 5)
    with working_memory(40_000):
        found = streamfim.mine(baskets, min_count=4, store=store, algorithm=algorithm)
        assert itemsets_of(found) == oracle.itemsets(baskets, 4)
    assert any(record.reads == "scratch" for record in found.report.passes)
    assert store == "auto" or store in {record.store for record in found.report.passes}


def test_toivonen_counts_once_when_its_sample_is_good_and_stays_exact_when_it_misses(monkeypatch):
    baskets = skewed_baskets(2, 6000, 14, 5)
    expected = oracle.itemsets(baskets, 150)

    def sweeps_after_a_miss():
        found = streamfim.mine(baskets, min_count=150, algorithm="toivonen")
        assert itemsets_of(found) == expected
        return sum(record.name.startswith("missed") for record in found.report.passes)

    assert sweeps_after_a_miss() == 0
    monkeypatch.setattr(toivonen, "MARGIN", -12)
    assert sweeps_after_a_miss() > 0


def test_sweeps_do_not_grow_with_the_length_of_the_itemsets():
    def sweeps(length):
        baskets = [list(range(length))] * 3 + [[item, item + 1] for item in range(200)] * 3
        report = streamfim.mine(baskets, min_count=3, store="triangular").report
        assert report.source_reads == 1
        return sum(record.sweeps for record in report.passes)

    assert sweeps(3) == sweeps(14) == 3


def test_a_drifting_file_gives_the_answer_of_a_shuffled_one():
    baskets = sorted(map(sorted, skewed_baskets(3, 1500, 300, 5)))
    with working_memory(100_000):
        assert itemsets_of(streamfim.mine(baskets, min_count=5)) == oracle.itemsets(baskets, 5)


def test_a_long_basket_among_ordinary_ones():
    baskets = skewed_baskets(4, 300, 20, 4)
    expected = oracle.itemsets([*baskets, range(8)], 30)
    for store in ("auto", "pcy"):
        assert (
            itemsets_of(streamfim.mine([*baskets, [*range(8), *range(100, 100_000)]], min_count=30, store=store))
            == expected
        )
