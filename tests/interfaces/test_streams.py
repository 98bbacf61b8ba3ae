"""Status 0 means that every output is whole and nothing else was overwritten, whatever the standard streams do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import streamfim
from tests.support import COMMAND, assert_refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses bash, /dev/full and ulimit")
ROWS = 'items,count,support\n"{tea}",2,1\n'


@pytest.fixture(autouse=True)
def in_a_folder(write, tmp_path, monkeypatch):
    write("in.csv", "tea\ntea\n"), write("many.txt", " ".join(map(str, range(17))))
    monkeypatch.chdir(tmp_path)


def shell(line):
    script = f'streamfim() {{ "$0" -m streamfim "$@"; }}; {line}'
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", script, sys.executable], capture_output=True, text=True, timeout=300
    )


def with_no_reader(*arguments, streams):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*COMMAND, *arguments], **dict.fromkeys(streams, pipe), timeout=300).returncode


def test_messages_that_nobody_reads_do_not_stop_the_run():
    assert with_no_reader("mine", "in.csv", "-o", "out.csv", streams=["stdout", "stderr"]) == 0
    assert Path("out.csv").read_text() == ROWS
    assert with_no_reader("mine", "nowhere.csv", streams=["stderr"]) == 2


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full"])
def test_a_file_is_written_without_the_standard_streams(redirection):
    assert shell(f"streamfim mine in.csv -o out.csv {redirection}").returncode == 0
    assert Path("out.csv").read_text() == ROWS


def test_messages_never_go_to_the_output():
    assert shell("streamfim mine in.csv 2>&-").stdout == ROWS


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_report_is_written_though_the_reader_has_left(form):
    assert with_no_reader("mine", "many.txt", "--format", form, "--report", "run.json", streams=["stdout"]) == 0
    assert json.loads(Path("run.json").read_text())["results"] == 2**17 - 1


@pytest.mark.parametrize("words", ["mine in.csv --quiet", "plan in.csv --quiet", "schema", "init in.csv"])
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_an_output_that_cannot_be_written_is_a_failure(words, redirection):
    assert_refused(shell(f"streamfim {words} {redirection}"), "Cannot write standard output", status=1)


def test_another_pipe_that_closes_is_a_failure():
    assert_refused(shell("streamfim mine many.txt --quiet -o >(head -c1)"), "Broken pipe", status=1)


def test_a_last_write_that_is_cut_short_is_a_failure(write):
    write("long.txt", "x" * 3000)
    assert shell("streamfim mine long.txt").returncode == 0
    done = shell("ulimit -f 1; PYTHONUNBUFFERED=1 streamfim mine long.txt --quiet > out.csv")
    assert_refused(done, "Cannot write standard output", status=1)


def test_closed_standard_input():
    assert_refused(shell("streamfim mine - --quiet <&-"), "standard input", "closed")


@pytest.mark.parametrize("words", ["-o /dev/stdout >> log", "-o /dev/fd/3 3>> log"])
def test_a_descriptor_is_appended_to(write, words):
    write("log", "earlier\n")
    assert shell(f"streamfim mine in.csv {words}").returncode == 0
    assert Path("log").read_text() == "earlier\n" + ROWS


@pytest.mark.parametrize(
    "words",
    [
        "mine in.csv >> in.csv",
        "mine - -o in.csv < in.csv",
        "mine in.csv -o link.csv",
        "mine in.csv --report job.json >> job.json",
        "run job.json --report job.json",
    ],
)
def test_no_file_of_the_job_is_overwritten(write, words):
    write("job.json", '{"input": "in.csv"}')
    Path("link.csv").symlink_to("in.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert_refused(shell(f"streamfim {words}"), "this job")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_limit_on_address_space_is_named():
    assert_refused(shell("ulimit -v 400000; streamfim mine in.csv --quiet"), "ulimit -v", status=1)


def test_names_cannot_send_escapes_to_a_terminal(write):
    write("odd.csv", "order,\x1b[2Jitem\n1,tea\n2,jam\n")
    with pytest.raises(streamfim.InputError, match=r"\\x1b\[2Jitem"):
        streamfim.mine("odd.csv", basket_column="absent")
    for words in ("mine odd.csv --basket-column absent", "plan odd.csv --layout long", "init odd.csv --layout long"):
        done = shell(f"streamfim {words} 2>&1")
        assert "\x1b" not in done.stdout
        assert "\\x1b[2Jitem" in done.stdout
