"""Too many results are refused before the work is done, with advice that works. Nothing else is refused."""

import re

import numpy as np
import pytest

import streamfim
from streamfim.association import explosion
from streamfim.dataset import item_counts
from streamfim.mining.searches import Searches
from streamfim.scheduler import depth_first
from tests import oracle
from tests.mining.test_brute_force import skewed_baskets
from tests.support import MIB, itemsets_of, public, working_memory


def dense_baskets(count, items=40, chance=0.9):
    present = np.random.default_rng(0).random((count, items)) < np.linspace(chance, 0.5 + chance / 2, items)
    return [np.flatnonzero(row).tolist() for row in present]


def refused(command, source, **options):
    """The names of the passes that began, the most scratch data at any time, and the options that the message names."""
    passes, scratch = [], [0]

    def watch(now):
        passes.append(now.name)
        if folder := options.get("work_dir"):
            scratch.append(sum(file.stat().st_size for file in folder.rglob("*.spill")))

    with pytest.raises(streamfim.LimitError) as refusal:
        command(source, progress=watch, **options)
    advice = re.findall(r"--(min-support|min-count|max-length) (\S+?)\.? ", str(refusal.value))
    return set(passes), max(scratch), [{name.replace("-", "_"): value} for name, value in advice]


@pytest.mark.parametrize("algorithm", ["auto", "apriori", "toivonen"])
def test_tall_dense_baskets_are_refused_from_a_sample(algorithm):
    baskets, options = dense_baskets(140_000, items=30), {"max_results": 100_000, "memory": "256MiB"}
    passes, _, advice = refused(streamfim.mine, baskets, algorithm=algorithm, **options)
    assert passes == {"read", "count items", "try a sample", "estimate itemsets"}
    assert len(advice) == 2
    for option in advice:
        assert 0 < len(streamfim.mine(baskets, **options | option)) <= 100_000


def test_a_job_that_just_fits_passes_the_sample():
    baskets, options = dense_baskets(140_000, items=18), {"min_support": 0.5}
    found = streamfim.mine(baskets, **options)
    again = streamfim.mine(baskets, max_results=len(found), **options)
    assert "try a sample" in [record.name for record in again.report.passes]
    assert again.to_arrow() == found.to_arrow()


def test_a_search_that_would_fill_the_disk_is_counted_first(monkeypatch):
    baskets, searches = skewed_baskets(1, 200, 30, 8), []
    expected, of_baskets = oracle.itemsets(baskets, 1), Searches.of_baskets
    monkeypatch.setattr(Searches, "of_baskets", lambda *given: searches.append(of_baskets(*given)))
    monkeypatch.setattr(depth_first, "_DISK_BEFORE_COUNTING", 1000 - MIB)
    with working_memory(MIB):
        assert itemsets_of(streamfim.mine(baskets, min_count=1)) == expected
    assert len(searches) == 2


def test_the_rules_of_a_table_at_the_default_support(tmp_path):
    path, options = public("mushrooms_header.csv"), {"layout": "table", "memory": "256MiB"}
    _, scratch, advice = refused(streamfim.rules, path, work_dir=tmp_path, **options)
    assert scratch < 200 * MIB
    assert len(streamfim.rules(path, **options | advice[-1])) > 0


@pytest.mark.parametrize("options", [{}, {"min_lift": 1.01}, {"consequent": 3}, {"max_consequent": 2}])
def test_the_estimate_refuses_too_many_rules_and_only_those(monkeypatch, options):
    baskets, options = dense_baskets(300, items=12, chance=0.7), options | {"min_count": 10, "min_confidence": 0.3}
    size = len(streamfim.rules(baskets, **options))
    monkeypatch.setattr(explosion, "MOST_INTERMEDIATE", 0)
    monkeypatch.setattr(explosion, "_SAMPLE_ITEMSETS", 2000)
    assert len(streamfim.rules(baskets, max_results=size, **options)) == size
    monkeypatch.setattr("streamfim.association.generation.SubsetCounts", None)
    _, _, advice = refused(streamfim.rules, baskets, max_results=size // 4, **options)
    monkeypatch.undo()
    assert advice
    for option in advice:
        assert len(streamfim.rules(baskets, max_results=size // 4, **options | option)) <= size // 4


def test_rules_with_many_named_items():
    baskets = [list(range(72))] * 2
    assert len(streamfim.rules([list(range(62))] * 2, antecedent=range(60))) == 5
    with pytest.raises(streamfim.LimitError, match="at most 62 items"):
        streamfim.rules(baskets, antecedent=range(70))
    with pytest.raises(streamfim.LimitError, match="Name fewer items"):
        streamfim.rules([list(range(41))] * 2, include=range(40))


def test_the_limits_of_the_search_are_refused(monkeypatch):
    monkeypatch.setattr(item_counts, "MOST_ITEMS", 2)
    with pytest.raises(streamfim.LimitError, match="3 items are frequent, and the limit is 2"):
        streamfim.mine([[1, 2, 3]])
    monkeypatch.setattr("streamfim.scheduler.read.MOST_BASKETS", 1)
    with pytest.raises(streamfim.LimitError, match=r"2 baskets\. The limit is 1"):
        streamfim.mine([[1], [2]])
