"""Network file systems, containers, Slurm, forks and plug-ins."""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from streamfim import system
from streamfim.memory.budget import Budget
from tests.runtime.test_budget import peak_of
from tests.support import COMMAND, MIB, command, spilling

V1_MOUNTS = """\
30 25 0:26 / {root}/memory rw,nosuid shared:5 - cgroup cgroup rw,memory
31 25 0:27 / {root}/cpu,cpuacct rw,nosuid shared:6 - cgroup cgroup rw,cpu,cpuacct
"""
V1_GROUPS = "7:memory:/slurm/job_1/step_0\n4:cpu,cpuacct:/slurm/job_1\n0::/\n"
V2_MOUNTS = "30 25 0:26 {mounted} {{root}} rw,nosuid shared:5 - cgroup2 cgroup2 rw\n"
BASKETS = "".join(f"{at % 50} {at % 70} {at % 90}\n" for at in range(20_000))


@pytest.fixture
def large_machine(write, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "_PROC", tmp_path / "proc")
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda process: list(range(64)))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("mounts", "groups", "files"),
    [
        (
            V1_MOUNTS,
            V1_GROUPS,
            {
                "memory/slurm/job_1/memory.limit_in_bytes": 800 * MIB,
                "memory/slurm/job_1/step_0/memory.limit_in_bytes": 2**63 - 4096,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": 300_000,
                "cpu,cpuacct/slurm/cpu.cfs_period_us": 100_000,
            },
        ),
        (
            V2_MOUNTS.format(mounted="/"),
            "0::/a/b\n",
            {
                "a/memory.high": 800 * MIB,
                "a/b/memory.max": "max",
                "cpu.max": "max 100000",
                "a/b/cpu.max": "250000 100000",
            },
        ),
        (V2_MOUNTS.format(mounted="/pod"), "0::/pod\n", {"memory.max": 800 * MIB, "cpu.max": "300000 100000"}),
    ],
    ids=["nested version 1", "version 2", "container"],
)
def test_the_defaults_respect_control_groups(large_machine, write, tmp_path, mounts, groups, files):
    write("proc/self/mountinfo", mounts.format(root=tmp_path / "groups")), write("proc/self/cgroup", groups)
    for name, value in files.items():
        write(f"groups/{name}", f"{value}\n")
    budget = Budget.divide(None, None)
    assert (budget.total, budget.threads) == (400 * MIB, 3)


@pytest.mark.parametrize(("name", "value"), [("SLURM_MEM_PER_NODE", "900"), ("SLURM_MEM_PER_CPU", "300")])
def test_the_defaults_respect_slurm(large_machine, monkeypatch, name, value):
    monkeypatch.setenv(name, value), monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    budget = Budget.divide(None, None)
    assert (budget.total, budget.threads) == (450 * MIB, 3)


@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK"])
def test_a_file_system_without_locks(write, tmp_path, code):
    refusal = f"import errno, fcntl\ndef flock(*arguments): raise OSError(errno.{code}, 'no')\nfcntl.flock = flock\n"
    site = str(write("site/sitecustomize.py", refusal).parent)
    # Blind to the locks of other tests' runs, it would take their temporary folders for abandoned ones.
    environment = {"PYTHONPATH": site, "TMPDIR": site}
    arguments = ["mine", write("in.txt", BASKETS), "--store", "lmdb", "--work-dir", tmp_path / "work"]
    output = ["-o", write("out/out.csv", "earlier")]
    spilling(*arguments, *output, environment=environment, die_at="write:1:9")
    assert "checkpoint" in spilling(*arguments, *output, "--resume", environment=environment, check=True).stderr
    assert output[1].read_text() == spilling(*arguments).stdout
    assert [*(tmp_path / "work").iterdir(), *(tmp_path / "out").iterdir()] == [output[1]]


def test_a_file_system_that_gives_new_files_another_owner():
    if sys.platform != "linux" or os.geteuid() or not hasattr(ctypes.CDLL(None), "setfsuid"):
        pytest.skip("only root can give its new files another owner")
    script = (
        "import ctypes, streamfim, sys\n"
        "job = {'store': 'lmdb', 'work_dir': sys.argv[1] + '/own'}\n"
        "streamfim.mine(sys.argv[1] + '/in.txt', **job).close()\n"
        "ctypes.CDLL(None).setfsuid(65534)\n"
        "print(len(streamfim.mine(sys.argv[1] + '/in.txt', **job | {'work_dir': sys.argv[1] + '/work'})))"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "in.txt").write_text("tea jam\n")
        assert subprocess.check_output([sys.executable, "-c", script, folder], timeout=200) == b"3\n"
        assert not list(Path(folder, "work").iterdir())


def test_a_forked_child_leaves_its_parents_result_alone(write, tmp_path):
    script = (
        "import os, streamfim, sys\n"
        "streamfim.startup.forced_working_bytes = 20_000\n"
        "found = streamfim.mine('in.txt', min_count=1, store='lmdb', work_dir='work')\n"
        "before = found.to_arrow()\n"
        "if not os.fork(): sys.exit()\n"
        "os.wait()\n"
        "assert found.to_arrow() == before and any(one.reads == 'scratch' for one in found.report.passes)\n"
        "assert streamfim.mine('in.txt', min_count=1, store='lmdb', work_dir='work').to_arrow() == before\n"
        "assert found.to_arrow() == before"
    )
    write("in.txt", BASKETS)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list((tmp_path / "work").iterdir())


def test_a_plug_in_store_may_import_pandas_and_scipy_inside_the_budget(write, tmp_path):
    write("heavy.py", "import pandas, scipy.sparse\nfrom streamfim.backends.triangular import TriangularStore")
    write("heavy-1.dist-info/METADATA", "Name: heavy\nVersion: 1\n")
    write("heavy-1.dist-info/entry_points.txt", "[streamfim.stores]\nheavy = heavy:TriangularStore\n")
    arguments = ["mine", write("in.txt", BASKETS * 100), "--sort", "items"]
    whole = [*COMMAND, *arguments, "--store", "heavy", "--memory", "320MiB", "-o", "out.csv"]
    assert peak_of(whole, cwd=tmp_path)[0] <= 320 * MIB
    assert (tmp_path / "out.csv").read_text() == command(*arguments).stdout
