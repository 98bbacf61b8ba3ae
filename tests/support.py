import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import strategies as st

from streamfim import startup

STORES = ["auto", "triangular", "lmdb", "pcy", "multistage", "multihash"]
ALGORITHMS = ["auto", "apriori", "toivonen"]
COMMAND = [sys.executable, "-m", "streamfim"]
MIB = 1 << 20

working_sizes = st.sampled_from([None, 1_000, 6_000, 30_000, 200_000])
how_to_run = st.fixed_dictionaries(
    {"store": st.sampled_from(STORES), "algorithm": st.sampled_from(ALGORITHMS), "threads": st.integers(1, 3)}
)
ITEMS = ["a", "b", "c", "d", "e", "f", "g", "a long name", "é"]
basket_lists = st.lists(st.lists(st.sampled_from(ITEMS), max_size=7), min_size=1, max_size=30)


@contextlib.contextmanager
def working_memory(size):
    """Passes size themselves for this many bytes, which forces spills on tiny inputs."""
    startup.forced_working_bytes = size
    try:
        yield
    finally:
        startup.forced_working_bytes = None


def public(name):
    folder = os.environ.get("STREAMFIM_TEST_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip("STREAMFIM_TEST_DATA does not name a folder with the public data sets")
    return Path(folder, name)


def parse_baskets(text):
    """`tea jam*7; oat` is seven baskets of tea and jam, and one of oat."""
    parts = [part.partition("*") for part in text.split(";")]
    return [items.split() for items, _, times in parts for _ in range(int(times or 1))]


def itemsets_of(result):
    rows = result.to_arrow().to_pylist()
    found = {frozenset(row["items"]): row["count"] for row in rows}
    assert len(found) == len(rows) == len(result)
    assert all(row["items"] == sorted(set(row["items"])) for row in rows)
    return found


def rules_of(result):
    rows = result.to_arrow().to_pylist()
    counts = ("count", "antecedent_count", "consequent_count")
    found = {(frozenset(row["antecedent"]), frozenset(row["consequent"])): tuple(map(row.get, counts)) for row in rows}
    assert len(found) == len(rows) == len(result)
    assert all(row[side] == sorted(row[side]) for row in rows for side in ("antecedent", "consequent"))
    return found


def spelt(result):
    return {" ".join(sorted(items)): count for items, count in itemsets_of(result).items()}


def command(*arguments, **options):
    whole = [*COMMAND, *map(str, arguments)]
    return subprocess.run(whole, capture_output=True, encoding="utf-8", errors="replace", timeout=300, **options)


# Dies, or fails, at a given tick of progress within a given pass.
SPILLING_COMMAND = """
import os, signal, sys
from streamfim import startup
from streamfim.cli import main, terminal

startup.forced_working_bytes = 400_000
name, ticks, death = os.environ.get("DIE_AT", ":0:0").rsplit(":", 2)
seen = []

def progress(self, now):
    if now.name == name:
        seen.append(now)
        if len(seen) == int(ticks) or (now.finished and len(seen) < int(ticks)):
            signal.raise_signal(signal.SIGINT) if int(death) == signal.SIGINT else os.kill(os.getpid(), int(death))

terminal.Terminal.progress = progress
main.main()
"""


def spilling(*arguments, die_at=None, environment=None, **options):
    environment = os.environ | (environment or {}) | ({"DIE_AT": die_at} if die_at else {})
    whole = [sys.executable, "-c", SPILLING_COMMAND, *map(str, arguments)]
    return subprocess.run(
        whole, capture_output=True, encoding="utf-8", errors="replace", env=environment, timeout=300, **options
    )


def assert_refused(done, *words, status=2):
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert done.stderr.count("streamfim: ") == 1
    for word in words:
        assert word in done.stderr.partition("streamfim: ")[2]
