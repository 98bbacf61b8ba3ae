"""The two counters of given itemsets, against brute force."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfim.arrays.sets import Sets
from streamfim.memory.budget import Budget
from streamfim.mining.block_counter import BlockCounter
from streamfim.mining.counting import set_counter
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.group_counter import GroupCounter
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from tests.mining.test_brute_force import skewed_baskets

pytestmark = [pytest.mark.kernels]
counters = pytest.mark.parametrize("counter", [BlockCounter, GroupCounter])
ITEMS = 12


def as_sets(lists):
    return Sets.from_lengths(np.array([item for one in lists for item in one], np.uint32), [*map(len, lists)])


def context_of(working=None):
    return Context(Budget.divide(None, 2, working), WorkFolder(None))


def check(counter, itemsets, baskets, items, working):
    context = context_of(working)
    counting = counter(context, as_sets(itemsets), items)
    for thread in range(context.threads):
        counting.add_baskets(as_sets([sorted(one) for one in baskets[thread :: context.threads]]), thread)
    assert counting.counts.tolist() == [sum(map(set(one).issubset, baskets)) for one in itemsets]


@counters
@given(
    itemsets=st.lists(st.lists(st.integers(0, ITEMS - 1), min_size=1, max_size=5, unique=True), min_size=1),
    baskets=st.lists(st.sets(st.integers(0, ITEMS - 1))),
    working=st.sampled_from([None, 3000]),
)
def test_itemsets_in_any_order_and_with_repeats(counter, itemsets, baskets, working):
    check(counter, itemsets, baskets, ITEMS, working)


@counters
@pytest.mark.parametrize("working", [None, 200_000])
def test_more_baskets_than_one_table_holds(counter, working):
    baskets, rng = [set(one) for one in skewed_baskets(1, 12_000, 100, 8)], random.Random(0)
    itemsets = [rng.sample(sorted(one), rng.randint(1, len(one))) for one in baskets[:200] if one]
    check(counter, [[0], [1, 0], *itemsets], baskets, 100, working)


@pytest.mark.parametrize(("count", "expected"), [(900, BlockCounter), (1, GroupCounter)])
def test_only_sparse_baskets_are_counted_in_groups(count, expected):
    triples = as_sets([[item, 1, 0] for item in range(2, 100)] * 10)
    database = ConditionalDatabase.of_all(np.full(100, count), 1000)
    assert type(set_counter(context_of(), triples, database)) is expected
