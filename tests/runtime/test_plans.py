"""`plan` shows the very steps that a run executes."""

import pytest

import streamfim
from tests.mining.test_brute_force import skewed_baskets
from tests.support import working_memory


@pytest.mark.parametrize(
    ("items", "working", "options"),
    [
        (300, None, {}),
        (20, 100_000, {}),
        (300, 100_000, {"kind": "closed"}),
        (300, 100_000, {"store": "triangular", "include": 0}),
        (300, None, {"store": "multistage"}),
        (300, None, {"store": "lmdb", "max_length": 2}),
        (300, None, {"max_length": 1}),
        (300, None, {"algorithm": "apriori"}),
        (300, None, {"algorithm": "toivonen", "store": "pcy"}),
    ],
)
def test_the_planned_passes_are_the_ones_that_run(items, working, options):
    baskets = skewed_baskets(7, 1500, items, 6)
    with working_memory(working):
        planned = streamfim.plan(baskets, min_count=8, **options).expected_passes
        taken = [record.name for record in streamfim.mine(baskets, min_count=8, **options).report.passes]
    for step in planned:
        while step["repeats"] and taken and taken[0].startswith(step["pass"]):
            del taken[0]
        if not step["repeats"]:
            assert taken.pop(0) == step["pass"]
    assert taken == []
