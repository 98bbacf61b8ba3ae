import json
import os
import pty
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support import COMMAND, assert_refused, command

SHOP = "bread,butter\nbread,butter,jam\nbread\ntea\n"


@pytest.fixture
def shop(write):
    return write("shop.csv", SHOP)


def on_a_terminal(*arguments):
    reader, writer = pty.openpty()
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=writer, stderr=writer):
        os.close(writer)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(reader, 4096)
    return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


def test_a_pipe_gets_every_result_as_csv_and_nothing_else():
    done = command("mine", "-", "--min-count", 2, input=SHOP)
    assert done.stdout == 'items,count,support\n"{bread}",3,0.75\n"{butter}",2,0.5\n"{bread, butter}",2,0.5\n'
    assert re.search(r"^read +[\d.]+ s +peak \d+ MiB.*read 40 B", done.stderr, re.MULTILINE)
    assert "3 itemsets from 4 baskets" in done.stderr
    assert command("mine", "-", "--quiet", input=SHOP).stderr == ""


def test_a_terminal_gets_a_short_table(write):
    shown = on_a_terminal("rules", write("wide.txt", "a b c [bold]d e\n" * 2 + "a\n"))
    assert re.search(r"antecedent +consequent +count +support +confidence +lift", shown)
    assert "[bold]d" in shown
    assert "and 165 more" in shown


def test_no_results_is_a_success_with_a_hint(shop):
    done = command("mine", shop, "--min-support", "100%")
    assert (done.returncode, done.stdout) == (0, "items,count,support\n")
    assert "lower --min-support" in done.stderr


def test_the_report(shop, tmp_path):
    command(
        "rules", shop, "--store", "lmdb", "-o", tmp_path / "out.parquet", "--report", tmp_path / "run.json", check=True
    )
    report = json.loads((tmp_path / "run.json").read_text())
    assert (report["baskets"], report["min_count"], report["source_reads"]) == (4, 1, 1)
    assert report["results"] == len(pq.read_table(tmp_path / "out.parquet"))
    assert [one["name"] for one in report["passes"]] == [
        "read",
        "count items",
        "count pairs",
        "project",
        "search",
        "rules",
        "write",
    ]
    for one in report["passes"]:
        assert {"reads", "store", "seconds", "bytes_read", "bytes_written", "memory", "why"} <= one.keys()
        assert 0 < one["peak_rss_bytes"] <= report["peak_rss_bytes"] <= report["budget_bytes"]
        assert one["planned_bytes"] == sum(one["memory"].values())
    by_name = {one["name"]: one for one in report["passes"]}
    assert by_name["count pairs"]["memory"]["count store"] > 0
    assert "count store" not in by_name["write"]["memory"]
    rerun = tmp_path / "again.yaml"
    rerun.write_text(json.dumps(report["job"]))
    before = (tmp_path / "out.parquet").read_bytes()
    command("run", rerun, check=True)
    assert (tmp_path / "out.parquet").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere.csv"], ["no file nowhere.csv"]),
        (["*.nothing"], ["No file matches"]),
        (["empty.csv"], ["empty.csv", "empty"]),
        (["dangling.csv"], ["Cannot read dangling.csv"]),
        ([], ["No input"]),
        (["shop.csv", "--item-column", "goods"], ["no column 'goods'"]),
        (["shop.csv", "--min-support", "1"], ["1%", "100%", "--min-count"]),
        (["shop.csv", "--min-support", "5"], ["5%", "--min-count 5"]),
        (["shop.csv", "--min-support", "1.5"], ["out of range"]),
        (["shop.csv", "--min-support", "0"], ["out of range"]),
        (["shop.csv", "--min-support", "nan"], ["not a number"]),
        (["shop.csv", "--min-support", "1%", "--min-count", "2"], ["not both"]),
        (["shop.csv", "--memory", "64MiB"], ["too small", "--memory 240MiB"]),
        (["shop.csv", "--memory", "lots"], ["512MiB"]),
        (["shop.csv", "--store", "pcx"], ["'pcy'"]),
        (["shop.csv", "--sort", "cuont"], ["'count'"]),
        (["shop.csv", "--min-suport", "1%"], ["--min-support"]),
        (["shop.csv", "--max-results", "2"], ["--max-results"]),
        (["shop.csv", "-o", "out.xlsx"], [".parquet"]),
        (["shop.csv", "-o", "nowhere/out.csv"], ["no folder nowhere"]),
        (["shop.csv", "-o", "shop.csv"], ["reads"]),
        (["shop.csv", "--item-column", "a", "--item-column", "b"], ["--item-column takes one value", "a, b"]),
        (["shop.csv", "-o", "a.csv", "--output", "b.csv"], ["--output takes one value"]),
        (["shop.csv", "-o", "x.json", "--format", "jsonl", "--report", "./x.json"], ["x.json", "writes its results"]),
        (["shop.csv", "-o", "x" * 300 + ".csv"], ["Cannot write"]),
        (["shop.csv", "-o", ""], ["not the name of a file"]),
        (["shop.csv", "--bins", "3"], ["--layout table"]),
        (["-", "--item-map", "-"], ["only once"]),
        (["-", "--resume", "--work-dir", "."], ["no checkpoints"]),
        (["shop.csv", "--resume"], ["--work-dir"]),
        (["-", "--cluster", "tcp://127.0.0.1:1"], ["standard input"]),
    ],
)
def test_bad_usage_is_one_line_and_harms_no_output(shop, write, tmp_path, arguments, words):
    write("empty.csv", ""), write("out.csv", "precious")
    (tmp_path / "dangling.csv").symlink_to("gone")
    before = sorted(tmp_path.iterdir())
    done = command(
        "mine", "--quiet", *([] if "-o" in arguments else ["-o", "out.csv"]), *arguments, cwd=tmp_path, input=""
    )
    assert_refused(done, *words)
    assert done.stderr.count("\n") == 1
    assert (sorted(tmp_path.iterdir()), (tmp_path / "out.csv").read_text()) == (before, "precious")


def test_help_and_usage_errors_load_nothing_heavy():
    for arguments in (["--help"], ["rules", "--help"], ["mine", "nowhere.csv"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
        )
        assert not re.search(r"\| +(numba|pyarrow|numpy)$", done.stderr, re.MULTILINE)
    assert "What to mine:" in command("rules", "--help").stdout


def test_a_python_call_does_not_import_pandas(shop, tmp_path):
    script = (
        "import streamfim, sys\n"
        "for suffix in ('parquet', 'csv', 'jsonl', 'txt'):\n"
        "    streamfim.rules('shop.csv', fold_case=True, sort='lift', output='out.' + suffix).report\n"
        "streamfim.mine('out.parquet', item_column='antecedent'), streamfim.mine([['a']]), streamfim.mine([[1]])\n"
        "streamfim.recommend('out.parquet', 'shop.csv', output='out.csv')\n"
        "assert 'pandas' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_a_closed_pipe_ends_the_run_quietly(write):
    path = write("many.txt", " ".join(map(str, range(18))))
    with subprocess.Popen([*COMMAND, "mine", path, "--quiet"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"items,count,support\n"
        run.stdout.close()
        assert (run.wait(), run.stderr.read()) == (0, b"")


def test_plan_shows_the_ladder_and_the_passes(shop):
    shown = command("plan", shop, "--store", "pcy", check=True).stdout
    assert re.search(r"50% +2 +2 +3\n", shown)
    assert re.search(r"count pairs +pcy", shown)
    assert "Scratch space: none" in shown


def test_train_predict_and_recommend(shop, write, tmp_path):
    write("weather.csv", "sky,wind,play\n" + "sun,low,yes\nrain,low,no\nsun,high,yes\n" * 3)
    trained = command("train", "weather.csv", "--class-column", "play", "-o", "model.parquet", cwd=tmp_path)
    assert "up to 4 items in the antecedent" in trained.stderr
    predicted = command("predict", "model.parquet", "-", input="sky,wind\nrain,high\nsun,low\n", cwd=tmp_path).stdout
    assert [line.split(",")[0] for line in predicted.splitlines()] == ["prediction", '"no"', '"yes"']
    command("rules", shop, "-o", "rules.parquet", cwd=tmp_path, check=True)
    assert '1,1,"bread",1,' in command("recommend", "rules.parquet", "-", input="butter\n", cwd=tmp_path).stdout
    assert_refused(command("predict", "rules.parquet", shop, cwd=tmp_path), "holds rules, not model")
    assert_refused(command("rules", "--itemsets", shop), "not a Parquet file of itemsets")
