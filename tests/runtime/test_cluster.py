"""Real schedulers and workers, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import distributed
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim.cluster import dask_client
from tests.mining.test_brute_force import skewed_baskets
from tests.support import MIB, assert_refused, command, itemsets_of, rules_of, working_memory

BASKETS = [list(map(str, basket)) for basket in skewed_baskets(9, 2000, 150, 6) if basket]


class Dask:
    def __init__(self, folder):
        self._folder, self.workers = folder, {}
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        self._processes = [self.scheduler]
        self.client = distributed.Client(scheduler_file=str(file), timeout=60, set_as_default=False)
        self.address = self.client.scheduler.address

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        whole = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        return subprocess.Popen(whole, cwd=self._folder, stderr=subprocess.DEVNULL)

    def scale(self, count, *options):
        while len(self.workers) < count:
            threads = 1 + len(self.workers) % 2
            process = self._start("worker", self.address, "--no-nanny", "--nthreads", threads, *options)
            self._processes.append(process)
            self.workers[process.pid] = process
        self.client.wait_for_workers(count, timeout=60)

    def kill(self, pid):
        process = self.workers.pop(pid)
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


def test_bins_of_more_columns_than_are_gathered_at_once(dask, write):
    rows = [[f"c{at}" for at in range(100)], *([str(row * at % 97) for at in range(100)] for row in range(300))]
    path = write("table.csv", "".join(",".join(row) + "\n" for row in rows))
    options = {"layout": "table", "bins": 3, "max_length": 1}
    expected = itemsets_of(streamfim.mine(path, **options))
    assert len(expected) == 3 * 98 + 2
    assert itemsets_of(streamfim.mine(path, cluster=dask.client, **options)) == expected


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
            dask.kill(max(dask.workers))

    found = streamfim.mine(lines, basket_column="order", min_count=5, store="pcy", cluster=dask.client, progress=kill)
    assert (found.report.restarts, len(found.report.workers)) == (1, 2)
    assert itemsets_of(found) == itemsets_of(streamfim.mine(BASKETS, min_count=5))


def test_a_worker_with_another_version_is_refused(dask, lines, monkeypatch):
    monkeypatch.setattr("streamfim.cluster.executor.VERSION", "99")
    with pytest.raises(streamfim.InputError, match=r"has streamfim [\w.]+, but this machine has 99"):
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


LOOPBACK = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@contextlib.contextmanager
def local_cluster(workers, **options):
    """Workers in this process, which start at once."""
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "threads_per_worker": 1} | options
    with (
        distributed.LocalCluster(n_workers=workers, **LOOPBACK, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        # The test process may be large, and is not to be paused by chance.
        set_memory_limit(client, None, 1 << 40)
        yield client


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in {"PAUSE_SECONDS": 1, "WORKER_SECONDS": 0.5, "POLL_SECONDS": 0.1}.items():
        monkeypatch.setattr(dask_client, name, seconds)


def once(pass_name, action):
    """A progress callback that acts when that pass first begins."""
    actions = [action]
    return lambda now: actions.pop()() if now.name == pass_name and actions else None


def mine_lines(lines, client, **options):
    found = streamfim.mine(lines, basket_column="order", min_count=5, cluster=client, **options)
    assert itemsets_of(found) == itemsets_of(streamfim.mine(BASKETS, min_count=5))
    assert found.report.baskets == len(BASKETS)
    return found.report


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def set_memory_limit(client, address, size):
    def set_limit(dask_worker):
        dask_worker.memory_manager.memory_limit = size

    client.run(set_limit, workers=address and [address])


def pause(client, address):
    set_memory_limit(client, address, MIB)
    eventually(lambda: client.scheduler_info()["workers"][address]["status"] == "paused")


@pytest.mark.parametrize("options", [{}, {"protocol": "inproc", "host": None}])
def test_workers_that_share_a_process(lines, options, monkeypatch):
    # Dask would otherwise look up the machine's outward address, to name its queues by.
    monkeypatch.setattr(distributed.comm.inproc.global_manager, "_ip", "127.0.0.1")
    with local_cluster(2, **options) as client:
        report = mine_lines(lines, client, store="pcy")
    first, second = (worker["passes"][0]["bytes_read"] for worker in report.workers)
    assert min(first, second) > 0
    assert first + second == report.passes[0].bytes_read


def test_workers_that_share_a_process_share_its_budget(lines):
    with local_cluster(2) as client, pytest.raises(streamfim.LimitError, match="share one process"):
        streamfim.mine(lines, basket_column="order", cluster=client, memory="240MiB")


def test_a_worker_that_stays_paused_is_left_out(lines, impatient):
    with local_cluster(2) as client:
        paused, other = client.nthreads()
        report = mine_lines(lines, client, progress=once("count pairs", lambda: pause(client, paused)))
        assert (report.restarts, [worker["address"] for worker in report.workers]) == (1, [other])

        progress, reason = once("read", lambda: pause(client, other)), "Dask paused the worker .* --memory-limit"
        with pytest.raises(streamfim.StreamfimError, match=f"{reason}. No other worker is left"):
            mine_lines(lines, client, progress=progress)
        with pytest.raises(streamfim.InputError, match=reason):
            mine_lines(lines, client)


def test_a_worker_that_spills_pauses_and_resumes_keeps_its_share(lines):
    def pause_briefly():
        pause(client, address)
        set_memory_limit(client, address, 1 << 40)

    with local_cluster(1) as client:
        (address,) = client.nthreads()
        assert mine_lines(lines, client, progress=once("count pairs", pause_briefly)).restarts == 0


def test_a_worker_is_retired(lines, tmp_path):
    with local_cluster(2) as client:
        retired, other = client.nthreads()
        progress = once("count pairs", lambda: client.retire_workers([retired]))
        report = mine_lines(lines, client, progress=progress, work_dir=tmp_path / "work")
        assert (report.restarts, [worker["address"] for worker in report.workers]) == (1, [other])
        # The one that may be left is the result's own.
        eventually(lambda: len(list((tmp_path / "work").iterdir())) <= 1)


def test_a_worker_restarts_on_its_port(dask, lines):
    dask.scale(2)
    pids = dask.client.run(os.getpid)
    address = next(iter(pids))

    def restart():
        dask.kill(pids[address])
        eventually(lambda: address not in dask.client.nthreads())
        dask.scale(len(pids), "--worker-port", address.rpartition(":")[2])

    report = mine_lines(lines, dask.client, progress=once("count pairs", restart))
    assert (report.restarts, {worker["address"] for worker in report.workers}) == (1, set(pids))


def test_an_adaptive_cluster_starts_a_worker_and_keeps_those_in_use(lines):
    with local_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert mine_lines(lines, client).restarts == 0
    with local_cluster(2) as client:

        def offer_idle_workers():
            assert not client.sync(client.scheduler.workers_to_close, target=0)

        mine_lines(lines, client, progress=once("count pairs", offer_idle_workers))
        eventually(lambda: len(client.sync(client.scheduler.workers_to_close, target=0)) == 2)


def test_a_scheduler_without_workers_is_refused(lines, impatient):
    with local_cluster(0) as client, pytest.raises(streamfim.InputError, match="has no workers"):
        mine_lines(lines, client)


def test_a_worker_that_cannot_be_reached(lines, impatient, monkeypatch):
    monkeypatch.setattr(dask_client, "STALL_SECONDS", 1.5)
    with local_cluster(1) as client:
        (worker,) = client.cluster.workers.values()

        async def stop_listening():
            worker.listener.stop()
            for comm in list(worker._comms):
                comm.abort()

        monkeypatch.setattr(dask_client, "CLEANUP_SECONDS", 0.1)
        with pytest.raises(streamfim.StreamfimError, match="can be reached at their addresses"):
            mine_lines(lines, client, progress=once("read", lambda: client.sync(stop_listening)))


def test_a_frozen_worker_is_left_out(dask, lines, monkeypatch):
    dask.scale(2)
    frozen = psutil.Process(next(iter(dask.workers)))

    def freeze():
        frozen.suspend()
        monkeypatch.setattr(dask_client, "STALL_SECONDS", 3)

    try:
        report = mine_lines(lines, dask.client, progress=once("count pairs", freeze))
    finally:
        frozen.resume()
    assert (report.restarts, len(report.workers)) == (1, len(dask.workers) - 1)


def test_a_frozen_scheduler(dask, lines, monkeypatch):
    scheduler = psutil.Process(dask.scheduler.pid)

    def freeze():
        scheduler.suspend()
        for name in ("REPLY_SECONDS", "CLEANUP_SECONDS"):
            monkeypatch.setattr(dask_client, name, 0.3)

    try:
        with pytest.raises(streamfim.StreamfimError, match="scheduler did not answer"):
            mine_lines(lines, dask.address, progress=once("read", freeze))
    finally:
        scheduler.resume()


def test_a_scheduler_is_killed(lines, tmp_path):
    with contextlib.closing(Dask(tmp_path)) as dask:
        dask.scale(1)
        dask.client.close()
        with pytest.raises(streamfim.StreamfimError, match="connection to the Dask scheduler was lost"):
            mine_lines(lines, dask.address, progress=once("read", dask.scheduler.kill))


def test_workers_delete_their_scratch_files_when_the_client_is_killed(dask, lines, tmp_path):
    script = """if True:
        import os, sys, streamfim
        def die(now):
            if now.name == "count pairs":
                os._exit(len(os.listdir(sys.argv[3])))
        streamfim.mine(sys.argv[1], basket_column="order", cluster=sys.argv[2], work_dir=sys.argv[3], progress=die)
    """
    folders = subprocess.run([sys.executable, "-c", script, lines, dask.address, tmp_path / "work"]).returncode
    assert folders == len(dask.workers) + 1
    eventually(lambda: len(list((tmp_path / "work").iterdir())) == 1)
