"""Cached machine code is never stale, and a small budget holds whatever state the cache is in."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from streamfim.jit import cache
from tests.runtime.test_budget import peak_of
from tests.support import COMMAND, MIB, assert_refused, command

HELPERS = """
import numpy as np
from streamfim.jit.kernel import helper

STEP = 1
TABLE = np.array([10, 20])

@helper
def _inner(value: int) -> int:
    return value * 100

@helper
def outer(value: int) -> int:
    return _inner(value) + TABLE[0]
"""
KERNELS = """
import logging
import helpers
from streamfim.jit.kernel import kernel

@kernel
def compute(value: int) -> int:
    return helpers.outer(value) + helpers.STEP

logging.basicConfig(level=logging.INFO)
print(compute(2))
"""
CHANGED_NUMBA = """
import os, sys
if "streamfim.jit" in sys.orig_argv or os.environ.get("IN_EVERY_PROCESS"):
    from numba.core.compiler import CompileResult
    del CompileResult._rebuild
"""


@pytest.fixture
def compute(write, tmp_path):
    write("helpers.py", HELPERS), write("kernels.py", KERNELS)

    def run(**environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment
        done = subprocess.run([sys.executable, "-B", "kernels.py"], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout), b"Compiling" in done.stderr

    assert run() == (211, True)
    return run


def test_editing_a_helper_in_another_module_recompiles(compute, write):
    assert compute() == (211, False)
    for old, new, expected in [("* 100", "* 1000", 2011), ("STEP = 1", "STEP = 2", 212), ("[10, ", "[30, ", 231)]:
        write("helpers.py", HELPERS.replace(old, new))
        assert compute() == (expected, True)
    assert compute(NUMBA_ENABLE_AVX="0") == (231, True)


def test_damaged_entries_are_rebuilt_and_old_ones_pruned(compute, write, tmp_path):
    (entry,) = (tmp_path / "cache/streamfim").iterdir()
    entry.write_bytes(entry.read_bytes()[::-1])
    old, recent, others = (write(f"cache/streamfim/{name}", "") for name in ("old.nbc", "recent.nbc", "notes.txt"))
    for path in (old, others):
        os.utime(path, (time.time() - 31 * 24 * 3600,) * 2)
    assert compute() == (211, True)
    assert set(entry.parent.iterdir()) == {entry, recent, others}


def test_a_numba_whose_private_interface_has_changed_still_compiles(compute, write):
    site = write("site/sitecustomize.py", CHANGED_NUMBA).parent
    assert compute(PYTHONPATH=str(site), IN_EVERY_PROCESS="1") == (211, True)


def test_a_small_budget_keeps_room_for_a_compiler_that_cannot_cache(write, tmp_path):
    site = write("site/sitecustomize.py", CHANGED_NUMBA).parent
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    arguments = ["mine", write("in.txt", "tea jam\n"), "-o", tmp_path / "out.txt", "--memory"]
    assert_refused(command(*arguments, "256MiB", env=environment), "compiler", "--memory 384MiB")
    assert peak_of([*COMMAND, *arguments, "384MiB"], env=environment)[0] <= 384 * MIB
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 3


@pytest.mark.parametrize("change", ["damage", "processor"])
def test_the_least_budget_holds_when_a_warm_cache_no_longer_serves(write, tmp_path, change):
    arguments = ["mine", write("in.txt", "tea jam\n"), "--memory", "240MiB", "-o", tmp_path / "out.txt"]
    command(*arguments, check=True)
    shutil.copytree(cache.folder(), tmp_path / "cache/streamfim")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert "Compiling" not in command(*arguments, env=environment).stderr
    for entry in (tmp_path / "cache").rglob("_search-*") if change == "damage" else ():
        entry.write_bytes(entry.read_bytes()[::-1])
    environment |= {"NUMBA_ENABLE_AVX": "0"} if change == "processor" else {}
    peak, messages = peak_of([*COMMAND, *arguments], env=environment)
    assert "Compiling" in messages
    assert peak <= 240 * MIB


def test_a_setting_that_turns_the_compiler_off(write):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert "{tea}" in command("mine", write("in.txt", "tea\n"), env=environment, check=True).stdout
    script = "import streamfim\ntry: streamfim.mine([[1]])\nexcept streamfim.StreamfimError as error: print(error)"
    assert b"Unset NUMBA_DISABLE_JIT" in subprocess.check_output([sys.executable, "-c", script], env=environment)
