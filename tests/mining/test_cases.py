"""Small inputs on which miners are known to go wrong."""

import numpy as np
import pytest

import streamfim
from streamfim.dataset.dataset import Dataset
from streamfim.memory.budget import Budget
from streamfim.mining.database import ConditionalDatabase, Goal, Prefix
from streamfim.mining.dense import Packed
from streamfim.mining.reporter import Reporter, Wanted
from streamfim.results.expand import expanded
from streamfim.results.rows import ResultRows, all_rows
from streamfim.runtime.context import Context
from streamfim.scheduler import depth_first
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.task import Task
from streamfim.scratch.folder import WorkFolder
from tests.support import itemsets_of, parse_baskets, spelt

pytestmark = pytest.mark.kernels
TEXTBOOK = parse_baskets(
    "cat and dog; a cat dog and; cat is a dog; dog training; cat and kitten training; dog cat training; "
    "dog and cat is a for; for dog and"
)


@pytest.mark.parametrize("support", [0.07, "0.07", "7%", "7e-2"])
def test_support_on_the_boundary(support):
    assert spelt(streamfim.mine(parse_baskets("tea jam*7; oat*93"), min_support=support))["jam tea"] == 7


def test_a_repeat_in_a_basket_counts_once():
    found = streamfim.mine(parse_baskets("tea tea jam; tea; jam jam jam; oat"), min_count=1)
    assert spelt(found) == {"tea": 2, "jam": 2, "oat": 1, "jam tea": 1}


def test_an_item_in_every_basket():
    assert spelt(streamfim.mine(parse_baskets("bag tea*2; bag"), min_count=1)) == {"bag": 3, "tea": 2, "bag tea": 2}


def test_maximal_sets():
    found = streamfim.mine(parse_baskets("a b c*2; a b; c d*3; d"), min_count=2, kind="maximal")
    assert spelt(found) == {"a b c": 2, "c d": 3}


def test_no_hidden_length_cap():
    baskets = [list(range(12))] * 2
    assert len(itemsets_of(streamfim.mine(baskets, min_count=2))) == 4095
    assert len(streamfim.mine(baskets, min_count=2, kind="maximal")) == 1


@pytest.mark.parametrize("store", ["auto", "triangular"])
def test_an_explosion_is_refused_and_its_concise_forms_are_not(store):
    baskets = [list(range(60))] * 2
    with pytest.raises(streamfim.LimitError, match="--kind"):
        streamfim.mine(baskets, min_count=2, store=store)
    for kind in ("closed", "maximal"):
        assert itemsets_of(streamfim.mine(baskets, min_count=2, kind=kind, store=store)) == {frozenset(range(60)): 2}
    assert len(streamfim.mine(baskets, min_count=2, max_length=3, store=store).to_arrow()) == 60 + 1770 + 34220
    assert len(streamfim.mine(baskets, min_count=2, min_length=59, store=store).to_arrow()) == 61


def test_max_results_is_exact():
    baskets = [list(range(5))]
    assert len(streamfim.mine(baskets, max_results=31)) == 31
    with pytest.raises(streamfim.LimitError, match="--max-results"):
        streamfim.mine(baskets, max_results=30)


def test_the_textbook_example():
    singles = {"dog": 7, "cat": 6, "and": 5, "a": 3, "training": 3}
    pairs = {"cat dog": 5, "and dog": 4, "and cat": 4, "a dog": 3, "a cat": 3}
    triples = {"a cat dog": 3, "and cat dog": 3}
    assert spelt(streamfim.mine(TEXTBOOK, min_count=3)) == singles | pairs | triples
    assert spelt(streamfim.mine(TEXTBOOK, min_count=3, kind="maximal")) == triples | {"training": 3}


def test_top_needs_no_support_and_keeps_ties():
    found = streamfim.mine(TEXTBOOK + [["rare", str(number)] for number in range(2)] + [[]] * 2000, top=3)
    assert found.to_arrow()["items"].to_pylist() == [["dog"], ["cat"], ["and"], ["cat", "dog"]]


def test_an_empty_list_and_an_emptied_basket_are_baskets():
    found = streamfim.mine([["tea"], [], ["bag"], None], min_count=1, exclude="bag")
    assert found.to_arrow().to_pylist() == [{"items": ["tea"], "count": 1, "support": 1 / 3}]
    assert found.report.input["skipped"] == {"null lists": 1}


def test_an_unknown_item_suggests_the_nearest():
    with pytest.raises(streamfim.InputError, match=r"no item 'kiten'. Did you mean 'kitten'"):
        streamfim.mine(TEXTBOOK, min_count=3, include="kiten")
    assert len(streamfim.mine(TEXTBOOK, min_count=3, include="kitten")) == 0


def test_many_items_lower_the_threads_before_they_are_refused():
    baskets = [[item, item + 1] for item in range(200_000)]
    assert len(streamfim.mine(baskets, min_count=2, memory="256MiB", threads=2)) == 199_999
    with pytest.raises(
        streamfim.LimitError, match=r"400,001 frequent items. Use --memory \d+MiB, or raise the support"
    ):
        streamfim.mine([[item, item + 1] for item in range(400_000)], min_count=1, memory="256MiB")


def test_the_plans_ladder_counts_what_mine_would_find():
    for rung in streamfim.plan(TEXTBOOK, min_count=2, include="cat", kind="closed").ladder:
        assert rung["itemsets"] == len(
            streamfim.mine(TEXTBOOK, min_count=rung["min_count"], include="cat", kind="closed")
        )


@pytest.mark.parametrize("fits", [True, False])
def test_the_search_does_not_wrap_counts_above_32_bits(fits):
    """Three merged rows of weight 2^33: {0, 1, 2}, {0, 1} and {0}."""
    context, weight = Context(Budget.divide(None, 1), WorkFolder(None)), 1 << 33
    blocks, goal = context.spool(), Goal(weight + 1)
    blocks.append(np.array([[0b111], [0b011], [0b001]]), np.array([33]))
    database = ConditionalDatabase(np.arange(3, dtype=np.uint32), weight * np.array([3, 2, 1]), 3, Prefix(3 * weight))
    reporter = Reporter(context.spool(), Wanted(goal, 100))
    pack, search = depth_first._packed(
        Task(Executor(context), Dataset(None, None), database, reporter.wanted), reporter
    ).steps
    pack.result = Packed(blocks, fits)
    found = search.execute(Executor(context))
    rows = ResultRows.joined(list(all_rows(expanded(context, found.compact, goal))))
    assert sorted(rows.statistics[:, 0]) == [2 * weight, 2 * weight, 3 * weight]
