"""Kills, full disks and changing files: the right answer or one message, and no harm to earlier output."""

import gc
import os
import random
import re
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import streamfim
from streamfim import system
from streamfim.scratch import folder
from tests import oracle
from tests.mining.test_brute_force import skewed_baskets
from tests.support import assert_refused, command, itemsets_of, spilling, working_memory

BASKETS = [list(map(str, basket)) for basket in skewed_baskets(8, 3000, 300, 6)]


@pytest.fixture
def baskets(write):
    return write("in.txt", "".join(" ".join(basket) + "\n" for basket in BASKETS if basket))


@pytest.fixture
def lines(write):
    return write(
        "in.csv", "order,item\n" + "".join(f"{at},{item}\n" for at, basket in enumerate(BASKETS) for item in basket)
    )


@pytest.mark.parametrize(
    "job",
    [
        "rules in.csv --basket-column order --store multistage --sort lift",
        "mine in.txt --kind closed --algorithm toivonen --store lmdb",
    ],
)
def test_a_run_killed_in_any_pass_resumes_to_the_same_bytes(baskets, lines, tmp_path, job):
    arguments = [*job.split(), "--min-count", 8, "--work-dir", "work", "-o", "out.parquet"]
    unbroken = spilling(*arguments, cwd=tmp_path)
    passes = list(
        dict.fromkeys(
            re.split(r" \(| +[\d.]+ s ", line)[0] for line in unbroken.stderr.splitlines() if " peak " in line
        )
    )
    expected, rng = (tmp_path / "out.parquet").read_bytes(), random.Random(0)
    assert len(passes) >= 7
    for name in passes:
        (tmp_path / "out.parquet").write_bytes(b"earlier")
        killed = spilling(*arguments, cwd=tmp_path, die_at=f"{name}:{rng.randint(1, 4)}:{signal.SIGKILL}")
        assert killed.returncode == -signal.SIGKILL
        assert (tmp_path / "out.parquet").read_bytes() in (b"earlier", *[expected] * (name == "write"))
        resumed = spilling(*arguments, "--resume", cwd=tmp_path)
        assert (tmp_path / "out.parquet").read_bytes() == expected, (name, resumed.stderr)
        assert name in ("read", "group order lines") or "(source)" not in resumed.stderr
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.csv", "in.txt", "out.parquet", "work"]


class Failure(Exception):
    pass


def failing_in(name):
    def progress(now):
        if now.name == name:
            raise Failure

    return progress


@pytest.fixture
def interrupted(baskets, tmp_path):
    job = {"min_count": 8, "store": "triangular", "work_dir": tmp_path / "work"}
    with pytest.raises(Failure):
        streamfim.mine(baskets, progress=failing_in("search"), **job)
    return job


def test_scratch_files_are_private_and_strangers_files_stay(interrupted, baskets, tmp_path):
    (kept,) = (tmp_path / "work").iterdir()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [kept, *kept.iterdir()])
    (kept / "notes.txt").write_text("mine")
    with streamfim.mine(baskets, resume=True, **interrupted) as found:
        assert (found.report.source_reads, itemsets_of(found)) == (0, oracle.itemsets(BASKETS, 8))
    assert [path.name for path in kept.iterdir()] == ["notes.txt"]


def test_any_damaged_file_is_noticed(interrupted, baskets, tmp_path, caplog):
    (kept,) = (tmp_path / "work").iterdir()
    shutil.copytree(kept, tmp_path / "good")
    for name in [path.name for path in kept.iterdir() if path.stat().st_size]:
        shutil.copytree(tmp_path / "good", kept, dirs_exist_ok=True)
        content = bytearray((kept / name).read_bytes())
        content[len(content) // 2] ^= 1
        (kept / name).write_bytes(content)
        with streamfim.mine(baskets, resume=True, **interrupted) as found:
            assert (found.report.source_reads, len(found)) == (1, len(oracle.itemsets(BASKETS, 8)))
        assert "damaged" in caplog.messages[-1]


def test_a_changed_input_or_setting_starts_afresh(interrupted, baskets, caplog):
    assert itemsets_of(streamfim.mine(baskets, resume=True, **interrupted | {"min_count": 6})) == oracle.itemsets(
        BASKETS, 6
    )
    baskets.write_text("tea\n" * 8)
    assert itemsets_of(streamfim.mine(baskets, resume=True, **interrupted)) == {frozenset({"tea"}): 8}
    assert "in.txt has changed" in caplog.text


def test_two_runs_of_one_job_share_a_work_folder(baskets, tmp_path):
    with working_memory(100_000):
        first, second = (streamfim.mine(baskets, min_count=8, work_dir=tmp_path / "work") for _ in range(2))
    assert len(list((tmp_path / "work").iterdir())) == 2
    second.close()
    assert itemsets_of(first) == oracle.itemsets(BASKETS, 8)
    del first


def test_a_temporary_folder_in_memory_is_passed_over(monkeypatch):
    if not system.is_in_memory(Path("/dev/shm")) or system.is_in_memory(Path("/var/tmp")):
        pytest.skip("needs /dev/shm in memory and /var/tmp on disk")
    monkeypatch.setattr("tempfile.tempdir", "/dev/shm")
    assert folder.WorkFolder(None).parent == Path("/var/tmp")


def test_data_that_fits_never_touches_the_disk(baskets):
    assert not any(record.bytes_written for record in streamfim.rules(baskets, min_count=8, store="pcy").report.passes)


def test_ctrl_c_ends_with_130_and_keeps_the_checkpoint(baskets, tmp_path):
    arguments = ["mine", baskets, "--min-count", 8, "--work-dir", tmp_path / "work"]
    assert_refused(spilling(*arguments, die_at=f"project:2:{signal.SIGINT}"), "interrupted", status=130)
    assert "from the checkpoint" in spilling(*arguments, "--resume").stderr


@pytest.mark.parametrize(
    ("run", "options", "most_bytes", "words"),
    [
        (spilling, "--min-count 2", 2_000, ["Not enough scratch space", "--work-dir"]),
        (command, "--min-count 5 --store lmdb", 12_000, ["Not enough scratch space", "LMDB", "--work-dir"]),
        (command, "--min-count 20 --max-length 1", 1_000, ["Cannot write", "out.csv"]),
    ],
)
def test_a_full_disk(baskets, write, run, options, most_bytes, words):
    """A limit on the size of files makes writes fail part way, as a full disk does, and needs no privileges."""
    output = write("out.csv", "earlier")
    arguments = ["mine", baskets, *options.split(), "--quiet"]
    run(*arguments, check=True)
    done = run(
        *arguments, "-o", output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes,) * 2)
    )
    assert_refused(done, *words, status=1)
    assert (output.read_text(), len(list(output.parent.iterdir()))) == ("earlier", 2)


def test_short_scratch_space_is_foreseen(baskets, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1000, 990, 10))
    with working_memory(60_000), pytest.raises(streamfim.StreamfimError, match=r"needs about \d+ KiB more.*--work-dir"):
        streamfim.mine(baskets, min_count=2)


def test_an_input_that_changes_during_the_run(baskets):
    def append(now):
        if now.name == "read" and now.finished:
            baskets.write_text(baskets.read_text() + "late\n")

    with pytest.raises(streamfim.InputError, match="changed while it was being read"):
        streamfim.mine(baskets, progress=append)


def test_ctrl_c_while_the_checkpoint_is_checked_does_not_lose_it(interrupted, baskets, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("streamfim.scheduler.checkpoint._blocks", lambda file: signal.raise_signal(signal.SIGINT))
        streamfim.mine(baskets, resume=True, **interrupted)
    gc.collect()
    assert streamfim.mine(baskets, resume=True, max_results=10**9, **interrupted).report.source_reads == 0


def test_a_result_outlives_ctrl_c(baskets):
    def interrupt(task, thread):
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            found._outcome.run.context.check()

    found = streamfim.mine(baskets)
    with pytest.raises(KeyboardInterrupt):
        found._outcome.run.context.each([0], interrupt)
    assert len(found.to_arrow()) == len(found)


def test_large_scratch_files_are_gone_at_once_and_freed_by_another_process(tmp_path):
    work = folder.WorkFolder(tmp_path)
    os.truncate(path := work.new_file("spill"), 1 << 30)
    before = set(psutil.Process().children())
    work.close()
    (holder,) = set(psutil.Process().children()) - before
    assert list(tmp_path.iterdir()) == []
    links = [os.path.realpath(link) for link in Path(f"/proc/{holder.pid}/fd").iterdir()]
    assert f"{path} (deleted)" in links
    holder.wait(30)
