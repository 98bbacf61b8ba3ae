"""A real scheduler and separate worker processes, on loopback."""

import contextlib
import json
import socket
import subprocess
import sys

import distributed
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from tests.mining.test_brute_force import skewed_baskets
from tests.support import assert_refused, command, itemsets_of, rules_of, working_memory

BASKETS = [list(map(str, basket)) for basket in skewed_baskets(9, 2000, 150, 6) if basket]


class Dask:
    def __init__(self, folder):
        self._folder, self.workers = folder, {}
        file = folder / "scheduler.json"
        self._processes = [self._start("scheduler", "--port", 0, "--scheduler-file", file)]
        self.client = distributed.Client(scheduler_file=str(file), timeout=60, set_as_default=False)
        self.address = self.client.scheduler.address

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        whole = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        return subprocess.Popen(whole, cwd=self._folder, stderr=subprocess.DEVNULL)

    def scale(self, count):
        while len(self.workers) < count:
            process = self._start("worker", self.address, "--no-nanny", "--nthreads", 1 + len(self.workers) % 2)
            self._processes.append(process)
            self.workers[process.pid] = process
        self.client.wait_for_workers(count, timeout=60)

    def kill_one(self):
        _, process = self.workers.popitem()
        process.kill()
        process.wait()

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with contextlib.closing(Dask(tmp_path_factory.mktemp("dask"))) as cluster:
        cluster.scale(3)
        yield cluster


def as_text(baskets):
    return "".join(" ".join(basket) + "\n" for basket in baskets)


@pytest.fixture
def lines(write):
    rows = sorted((item, f"order {at}") for at, basket in enumerate(BASKETS) for item in basket)
    return write("lines.csv", "item,order\n" + "".join(f"{item},{order}\n" for item, order in rows))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "closed", "store": "lmdb"},
        {"kind": "maximal", "store": "multistage"},
        {"top": 50, "include": "1"},
        {"algorithm": "toivonen", "max_length": 3},
        {"algorithm": "apriori", "kind": "closed", "store": "pcy"},
    ],
)
def test_itemsets_equal_one_machines(dask, write, options):
    path = write("sorted.txt", as_text(sorted(map(sorted, BASKETS))))
    expected = itemsets_of(streamfim.mine(path, min_count=5, **options))
    assert itemsets_of(streamfim.mine(path, min_count=5, cluster=dask.client, **options)) == expected


def test_skewed_files_with_spills(dask, write, tmp_path):
    write("in/a.txt", as_text(BASKETS[:1])), write("in/b.txt", as_text(BASKETS[1:900]))
    pq.write_table(pa.table({"items": BASKETS[900:]}), tmp_path / "in/c.parquet", row_group_size=1000)
    expected = itemsets_of(streamfim.mine(BASKETS, min_count=5, kind="closed"))
    with working_memory(150_000):
        found = streamfim.mine(
            tmp_path / "in", min_count=5, kind="closed", cluster=dask.client, work_dir=tmp_path / "work"
        )
    assert (found.report.baskets, itemsets_of(found)) == (len(BASKETS), expected)
    found.close()
    assert not list((tmp_path / "work").iterdir())


def test_a_quoted_line_break_across_two_workers_shares(dask, write):
    path = write("quoted.csv", 'tea,jam\ntea\n"' + "long,\n" * 50 + 'name",tea\n')
    assert itemsets_of(streamfim.mine(path, cluster=dask.client)) == itemsets_of(streamfim.mine(path))


def test_rules_from_order_lines_and_the_report(dask, lines, tmp_path):
    options = ["--basket-column", "order", "--min-count", 5, "--consequent", "0", "--report", tmp_path / "run.json"]
    command("rules", lines, *options, "--cluster", dask.address, "-o", tmp_path / "out.parquet", check=True)
    assert rules_of(streamfim.load(tmp_path / "out.parquet")) == rules_of(
        streamfim.rules(BASKETS, min_count=5, consequent="0")
    )
    report = json.loads((tmp_path / "run.json").read_text())
    assert len(report["workers"]) == 3
    assert report["bytes_between_workers"] > 0
    for worker in report["workers"]:
        assert {"read", "group order lines", "count pairs", "project", "search"} <= {
            one["name"] for one in worker["passes"]
        }
        assert worker["peak_rss_bytes"] > 0
    command("report", tmp_path / "run.json", check=True)


@pytest.mark.parametrize(
    "name", ["read", "group order lines", "count items", "hash pairs", "count pairs", "project", "search"]
)
def test_a_worker_is_killed(dask, lines, name):
    dask.scale(3)

    def kill(now):
        if now.name == name and len(dask.workers) == 3:
            dask.kill_one()

    found = streamfim.mine(lines, basket_column="order", min_count=5, store="pcy", cluster=dask.client, progress=kill)
    assert (found.report.restarts, len(found.report.workers)) == (1, 2)
    assert itemsets_of(found) == itemsets_of(streamfim.mine(BASKETS, min_count=5))


def test_a_worker_with_another_version_is_refused(dask, lines, monkeypatch):
    monkeypatch.setattr(streamfim, "__version__", "99")
    with pytest.raises(streamfim.InputError, match=r"has streamfim [\d.]+, but this machine has 99"):
        streamfim.mine(lines, cluster=dask.client)


def test_bad_input_is_reported_as_on_one_machine(dask, write):
    with pytest.raises(streamfim.InputError, match="line 301 is not utf-8"):
        streamfim.mine(write("in.txt", b"tea jam\n" * 300 + b"\xe8\n"), cluster=dask.client)
    with pytest.raises(streamfim.InputError, match="Python object"):
        streamfim.mine(BASKETS, cluster=dask.client)


def test_an_unreachable_scheduler(lines):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert_refused(
            command("mine", lines, "--cluster", f"tcp://127.0.0.1:{unused.getsockname()[1]}"), "Cannot reach"
        )
