"""A report of very long itemsets stays inside the budget."""

import json

import pytest

from tests.runtime.test_budget import peak_of
from tests.support import COMMAND, MIB


@pytest.mark.budget
@pytest.mark.parametrize("report", ["run.json", "run.html"])
def test_closed_sets_of_tens_of_thousands_of_items(write, tmp_path, report):
    """Each basket lacks its own 100 items, so every choice of baskets has a closed set of its own."""
    rows = (" ".join(f"item{item}" for item in range(28_100) if item // 100 != basket) for basket in range(8))
    arguments = ["mine", write("in.txt", "\n".join(rows)), "--kind", "closed", "--layout", "baskets"]
    arguments += ["--memory", "256MiB", "-o", "out.parquet", "--report", report]
    peak, messages = peak_of([*COMMAND, *arguments], cwd=tmp_path)
    assert peak <= 256 * MIB
    assert "255 closed itemsets" in messages
    if report == "run.json":
        assert len(json.loads((tmp_path / report).read_text())["strongest"]) == 255
