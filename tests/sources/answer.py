"""The baskets that the small files in `forms` hold, and a way to see what any input was read as."""

from pathlib import Path

import streamfim
from tests import oracle
from tests.support import itemsets_of

FORMS = Path(__file__).parent / "forms"
BASKETS = [
    basket.split(",")
    for basket in "tea,jam,oat milk;tea,jam;jam,rye;tea;oat milk,rye,tea;tea,jam,rye;jam;tea,oat milk".split(";")  # noqa: SIM905
]
LINES = [[order, item] for order, basket in enumerate(BASKETS, 1001) for item in basket]
BY_ORDER = {"basket_column": "order", "item_column": "item"}


def assert_read_as(baskets, source, **options):
    found = streamfim.mine(source, min_count=1, **options)
    assert itemsets_of(found) == oracle.itemsets(list(map(set, baskets)), 1)
    assert found.report.baskets == len(baskets)
    return found


def renamed(names):
    return [[names.get(item, item) for item in basket] for basket in BASKETS]


def csv_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
