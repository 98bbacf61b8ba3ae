"""The peak that the operating system reports, in new processes."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import streamfim.backends

from tests.support import COMMAND, MIB, command

BUDGET = 256 * MIB
pytestmark = pytest.mark.budget


def peak_of(arguments, **options):
    """The process and its children, sampled, and the kernel's own high-water mark."""
    peak = 0
    with psutil.Popen(list(map(str, arguments)), stderr=subprocess.PIPE, text=True, **options) as process:
        while process.poll() is None:
            try:
                children = [child for child in process.children() if child.cmdline() != process.cmdline()]
                together = sum(one.memory_info().rss for one in (process, *children))
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, together, int(status.partition("VmHWM:")[2].split()[0]) << 10)
            except (psutil.Error, OSError, IndexError):
                pass
            time.sleep(0.01)
        messages = process.stderr.read()
    assert process.returncode == 0, messages
    return peak, messages


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """One row group of 160 MB."""
    path, rng = tmp_path_factory.mktemp("large") / "baskets.parquet", np.random.default_rng(0)
    items = (70_000 * rng.random(20_000_000) ** 4).astype(np.int64)
    baskets = pa.ListArray.from_arrays(np.arange(0, len(items) + 1, 10), items)
    pq.write_table(pa.table({"items": baskets}), path, row_group_size=len(baskets), use_dictionary=False)
    yield path
    path.unlink()


def test_the_first_run_with_a_read_only_install_and_home(large, tmp_path):
    """Root can write anywhere, so a file stands where each cache folder would have to be made."""
    root = Path(streamfim.__file__).parent
    shutil.copytree(root, tmp_path / "streamfim", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(Path(streamfim.backends.__file__).parent, tmp_path / "streamfim/backends", dirs_exist_ok=True)
    for package in [path for path in (tmp_path / "streamfim").glob("**/") if not (path / "__pycache__").exists()]:
        (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
    environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    arguments = ["mine", large, "--min-count", 200, "--memory", "256MiB", "-o", "out.parquet", "--report", "run.json"]
    peak, messages = peak_of([*COMMAND, *arguments], cwd=tmp_path, env=environment)
    assert "Compiling" in messages
    assert peak <= BUDGET
    assert json.loads((tmp_path / "run.json").read_text())["results"] == len(streamfim.mine(large, min_count=200))


@pytest.mark.parametrize("options", ["--store lmdb", "--store pcy --kind closed", "--sort support"])
def test_the_budget_holds_and_the_report_agrees(large, tmp_path, options):
    arguments = ["mine", large, "--min-count", 60, "--memory", "256MiB", "-o", tmp_path / "out.csv", *options.split()]
    arguments += ["--report", tmp_path / "run.json"]
    command(*arguments[:2], "--min-count", 10**6, *arguments[4:], check=True)
    peak, _ = peak_of([*COMMAND, *arguments])
    assert peak <= BUDGET
    assert json.loads((tmp_path / "run.json").read_text())["peak_rss_bytes"] == pytest.approx(peak, rel=0.1)


def test_long_baskets_of_distinct_items_at_the_end_of_a_row_group(tmp_path):
    offsets = np.cumsum([0, *[3] * 1_000_000, *[3000] * 5000])
    items = np.random.default_rng(0).integers(1, 10**6, offsets[-1])
    items[offsets[:-1]] = 0
    table = pa.table({"items": pa.ListArray.from_arrays(offsets, items)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=len(table))
    peak, _ = peak_of([*COMMAND, "mine", "in.parquet", "--memory", "256MiB", "-o", "out.txt"], cwd=tmp_path)
    assert peak <= BUDGET
    assert (tmp_path / "out.txt").read_text() == "0 (1005000)\n"


def test_a_python_call_adds_no_more_than_the_budget(large):
    script = (
        "import pandas, psutil, streamfim, sys\n"
        "print(psutil.Process().memory_info().rss, file=sys.stderr)\n"
        f"found = streamfim.mine({str(large)!r}, min_count=60, memory='256MiB')\n"
        "sum(map(len, found.rules(min_confidence=0).batches()))"
    )
    peak, before = peak_of([sys.executable, "-c", script])
    assert peak - int(before) <= BUDGET


def test_training_with_very_many_rare_classes(write, tmp_path):
    rows = [f"{at % 40},{at % 7},{at % 40 if at % 3 else f'rare {at}'}\n" for at in range(600_000)]
    arguments = ["train", write("in.csv", "a,b,label\n" + "".join(rows)), "--class-column", "label", "--bins", 0]
    peak, messages = peak_of([*COMMAND, *arguments, "--memory", "256MiB", "-o", tmp_path / "model.parquet"])
    assert peak <= BUDGET
    assert "Accuracy on the training rows: 66.66%" in messages
