"""The quick core of the suite, which runs on every system and with the oldest libraries.

It needs only pytest and hypothesis. All files lie in a folder with spaces and accents in its name.
"""

import json
import os
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamfim
from streamfim import system
from streamfim.results.destination import replacing
from tests import oracle
from tests.mining.test_brute_force import skewed_baskets
from tests.support import (
    COMMAND,
    MIB,
    STORES,
    assert_refused,
    basket_lists,
    command,
    how_to_run,
    itemsets_of,
    rules_of,
    spilling,
    working_memory,
    working_sizes,
)

BASKETS = [[f"thé {item}" for item in basket] for basket in skewed_baskets(8, 2000, 200, 6) if basket]
KILL = 9


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "données d'été").mkdir()
    (path / "ventes à.csv").write_bytes("".join(",".join(basket) + "\r\n" for basket in BASKETS).encode())
    return path


def names_in(folder):
    return sorted(path.name for path in folder.rglob("*"))


@settings(max_examples=25)
@given(basket_lists, st.sampled_from(["all", "closed", "maximal"]), how_to_run, working_sizes)
def test_every_way_to_run_equals_brute_force(baskets, kind, run, working):
    with working_memory(working):
        assert itemsets_of(streamfim.mine(baskets, min_count=2, kind=kind, **run)) == oracle.itemsets(baskets, 2, kind)


@pytest.mark.parametrize("store", STORES)
def test_every_store_spills_and_cleans_up(folder, store):
    with working_memory(100_000):
        found = streamfim.mine(folder / "ventes à.csv", min_count=8, store=store, work_dir=folder / "à jeter")
    with found:
        assert itemsets_of(found) == oracle.itemsets(BASKETS, 8)
        assert any(record.reads == "scratch" for record in found.report.passes)
    assert names_in(folder) == ["ventes à.csv", "à jeter"]


def test_mine_and_rules_through_files_and_pipes(folder):
    command("mine", "ventes*.csv", "--min-count", 8, "-o", "trouvé.parquet", cwd=folder, check=True)
    assert itemsets_of(streamfim.load(folder / "trouvé.parquet")) == oracle.itemsets(BASKETS, 8)
    command("rules", "--itemsets", "trouvé.parquet", "-o", "règles.parquet", cwd=folder, check=True)
    assert rules_of(streamfim.load(folder / "règles.parquet")) == oracle.rules(BASKETS, 8)
    piped = subprocess.run([*COMMAND, "mine", "-"], input="茶,\x1a.\r\n茶\n".encode(), capture_output=True, check=True)
    assert piped.stdout.startswith('items,count,support\n"{茶}",2,1\n'.encode())


def test_order_lines_in_parquet_with_names_in_either_unicode_form(folder):
    lines = [(at, item) for at, basket in enumerate(BASKETS) for item in basket]
    items = [item.replace("é", "e\u0301") if at % 2 else item for at, item in lines]
    with (folder / "lignes.parquet").open("wb") as file:
        pq.write_table(pa.table({"order": [at for at, _ in lines], "item": items}), file)
    found = streamfim.rules(folder / "lignes.parquet", layout="long", min_count=8, report=folder / "exécution.html")
    assert rules_of(found) == oracle.rules(BASKETS, 8)
    assert "thé" in (folder / "exécution.html").read_text(encoding="utf-8")


def test_train_and_predict(folder):
    rows, labels = [basket[1:4] for basket in BASKETS], [f"é{len(basket) % 3}" for basket in BASKETS]
    with (folder / "appris.parquet").open("wb") as file:
        pq.write_table(pa.table({"items": rows, "label": labels}), file)
    options = ["--class-column", "label", "--min-count", 5, "-o", "modèle.parquet"]
    command("train", "appris.parquet", *options, cwd=folder, check=True)
    shown = command("predict", "modèle.parquet", "appris.parquet", "--format", "jsonl", cwd=folder, check=True)
    predicted = [json.loads(line)["prediction"] for line in shown.stdout.splitlines()]
    kept, errors = oracle.cba(rows, labels, oracle.class_rules(rows, labels, lambda size: 5, 0.5, max_length=5))
    assert [(left, *right) for left, right in rules_of(streamfim.load(folder / "modèle.parquet"))] == kept
    assert sum(guess != label for guess, label in zip(predicted, labels, strict=True)) == errors


@pytest.mark.parametrize(("name", "death"), [("project", KILL), ("write", KILL), ("search", signal.SIGINT)])
def test_a_stopped_run_keeps_the_earlier_output_and_resumes(folder, name, death):
    (output := folder / "trouvé.parquet").write_bytes(b"earlier")
    arguments = ["mine", "ventes à.csv", "--min-count", 8, "--store", "lmdb", "--work-dir", "à jeter", "-o", output]
    stopped = spilling(*arguments, cwd=folder, die_at=f"{name}:2:{int(death)}")
    assert abs(stopped.returncode) == (KILL if death == KILL else 130)
    assert output.read_bytes() == b"earlier"
    assert "from the checkpoint" in spilling(*arguments, "--resume", cwd=folder, check=True).stderr
    assert itemsets_of(streamfim.load(output)) == oracle.itemsets(BASKETS, 8)
    assert names_in(folder) == ["trouvé.parquet", "ventes à.csv", "à jeter"]


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_live_one(folder):
    (temporary := folder / "tmp").mkdir()
    if system.is_in_memory(temporary):
        pytest.skip("the test's own folder is in memory")
    arguments, environment = ["mine", "ventes à.csv", "--min-count", 8, "--store", "lmdb"], {"TMPDIR": str(temporary)}
    with working_memory(100_000), streamfim.mine(BASKETS, min_count=8, work_dir=temporary) as live:
        held = list(temporary.iterdir())
        spilling(*arguments, die_at=f"search:1:{KILL}", environment=environment, cwd=folder)
        assert len(list(temporary.iterdir())) == 2
        command(*arguments, env=os.environ | environment, cwd=folder, check=True)
        assert list(temporary.iterdir()) == held
        assert itemsets_of(live) == oracle.itemsets(BASKETS, 8)


def test_two_runs_do_not_write_one_file(folder):
    with replacing(str(folder / "out.csv")) as file:
        file.write(b"first")
        assert_refused(command("mine", "ventes à.csv", "-o", "out.csv", cwd=folder), "Another run", status=1)
    assert (names_in(folder), (folder / "out.csv").read_bytes()) == (["out.csv", "ventes à.csv"], b"first")


def test_a_reader_that_goes_away_ends_the_run_quietly(write):
    path = write("many.txt", " ".join(map(str, range(18))))
    with subprocess.Popen([*COMMAND, "mine", path, "--quiet"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.wait(), run.stderr.read()) == (0, b"")


def test_the_budget_holds_while_the_input_spills(folder):
    """Through a pipe come 100 million items, which take more room than the whole budget leaves."""
    block = "".join(" ".join(str(at * step % 70_001) for step in range(1, 11)) + "\n" for at in range(1, 70_001))
    arguments = ["mine", "-", "--min-count", "1400", "--max-length", "1", "--memory", "416MiB", "-o", "out.parquet"]
    with subprocess.Popen([*COMMAND, *arguments, "--report", "run.json"], stdin=subprocess.PIPE, cwd=folder) as run:
        run.stdin.writelines([block.encode()] * 140)
    report = json.loads((folder / "run.json").read_bytes())
    assert (report["baskets"], report["results"]) == (140 * 70_000, 70_000)
    assert report["passes"][0]["bytes_written"] > 0
    assert report["peak_rss_bytes"] <= 416 * MIB


def test_a_printed_command_survives_the_shell_that_ran_the_program(folder):
    words = ["ventes à.csv", "it's", 'a "b" c', "x&y", "(z)", "dir\\", "a b\\", ""]
    (folder / "quote.py").write_text(
        f"import sys, streamfim.system as s\nsys.stdout.buffer.write(s.shell_command({words!a}).encode())"
    )
    (folder / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")

    def in_shell(line):
        # The second command keeps the shell from replacing itself with the first.
        done = subprocess.run(f'"{sys.executable}" {line} && exit', shell=True, cwd=folder, capture_output=True)
        return done.stdout.decode()

    assert json.loads(in_shell(f"echo.py {in_shell('quote.py')}")) == words
