import json
import logging

import jsonschema
import pytest
import yaml

import streamfim
from streamfim.config.documents import json_schema
from tests.support import command, spelt
from tools.reference import generated


def test_paths_are_relative_to_the_job_and_options_override_it(write, tmp_path):
    write("jobs/data/a.txt", "tea jam\ntea\n")
    job = write("jobs/job.yaml", "input: {path: data/*.txt}\nmine: {min_support: 100%}\noutput: {path: out.txt}\n")
    command("run", job, check=True)
    assert (tmp_path / "jobs/out.txt").read_text() == "tea (2)\n"
    command("run", job, "--min-count", 1, "--kind", "maximal", "-o", "here.txt", cwd=tmp_path, check=True)
    assert (tmp_path / "here.txt").read_text() == "jam tea (1)\n"


def test_values_mean_what_was_typed(write):
    write("in.txt", "no 007 1e3 null 1.10\n7 False 1000.0 1.1\n")
    text = "input: {path: in.txt, missing: null, fold_case: no}\n"
    text += "mine: {min_support: 1e-3, include: [no, 007], exclude: [1e3, 1.10]}"
    assert spelt(streamfim.run(write("job.yaml", text))) == {"007 no": 1}


def test_jobs_cover_every_command(write):
    write("in.csv", "sky,play\n" + "sun,yes\nrain,no\n" * 2)
    table = "input: {path: in.csv, layout: table}\n"
    sizes = [
        len(streamfim.run(write("job.yaml", f"command: {text}")))
        for text in (
            f"mine\n{table}output: itemsets.parquet",
            "rules\nrules: {itemsets: itemsets.parquet}\noutput: rules.parquet",
            f"recommend\n{table}rules: {{path: rules.parquet}}",
            f"train\n{table}rules: {{class_column: play}}\noutput: model.parquet",
            "predict\ninput: in.csv\nrules: {model: model.parquet}",
        )
    ]
    assert sizes == [6, 4, 0, 1, 4]
    assert streamfim.run(write("job.yaml", f"command: plan\n{table}")).ladder[-1]["itemsets"] == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "input: a\nmine:\n  min_suport: 1%",
            "line 3: there is no option 'min_suport' under mine. Did you mean 'min_support'",
        ),
        ("input: a\nouput: b.csv", "line 2: there is no section 'ouput'. Did you mean 'output'"),
        ("run:\n  min_support: 1%", "line 2: .* It belongs under mine"),
        ("mine:\n  kind: clsed", "line 2: kind: 'clsed' is not one of .* Did you mean 'closed'"),
        ("mine:\n  min_support: 1", "line 2: min_support: 1 is ambiguous"),
        ("mine:\n  top: [1, 2]", "line 2: top takes one number, not a list"),
        ("mine:\n  top: 1\n  top: 2", "line 3: 'top' is given twice"),
        ("rules: {min_lift: 2}", "line 1: min_lift is for rules and train, not for mine"),
        ("command: mines", "line 1: command: .* Did you mean 'mine'"),
        ("input: *.csv", "line 1 is not valid YAML"),
        ("- a", "line 1: expected names with values"),
        ("", "is empty"),
    ],
)
def test_a_fault_gives_the_file_the_line_and_the_nearest_name(write, text, message):
    with pytest.raises(streamfim.InputError, match=f"job.yaml,? {message}"):
        streamfim.run(write("job.yaml", text))


@pytest.mark.parametrize("content", ["tea jam\ntea\n", "Order No;Product\n1;tea\n1;jam\n2;tea\n"])
def test_init_writes_a_job_that_runs(write, tmp_path, content):
    write("in.csv", content)
    text = command("init", "in.csv", cwd=tmp_path, check=True).stdout
    jsonschema.validate(yaml.safe_load(text), json_schema())
    found = streamfim.run(write("job.yaml", text))
    assert len(found) == 2
    jsonschema.validate(json.loads(json.dumps(found.report.job)), json_schema())


def test_the_schema_rejects_a_wrong_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"mine": {"min_suport": 0.1}}, json_schema())


def test_the_generated_docs_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, "run: python -m tools.reference"


def test_python_reports_progress_by_logging_and_a_callback(write, caplog):
    events = []
    with caplog.at_level(logging.INFO, "streamfim"):
        streamfim.mine(write("in.txt", "tea jam\n"), progress=events.append)
    assert [event.name for event in events if event.finished] == ["read", "count items", "search"]
    assert any(event.name == "read" and event.done == event.total == 8 for event in events)
    assert any(message.startswith("read") for message in caplog.messages)
    with pytest.raises(streamfim.InputError, match="Did you mean 'min_support'"):
        streamfim.mine([["tea"]], min_suport=0.1)
