"""A damaged YAML job gives a message, or a job that can be written and read back."""

import json
from pathlib import Path

import pytest

from streamfim import InputError
from streamfim.config.job import Job
from streamfim.config.yaml_job import read_job
from tests.mutation import mutants

EVERY_KIND_OF_VALUE = b"""\
command: rules
input:
  path: [a.csv, "b*.csv"]
  separator: tab
  encoding: utf-16
  missing: [NA, null, 007]
  fold_case: yes
mine: {min_support: 1e-3, max_length: 3, include: tea}
rules:
  min_confidence: 2/3
  measure:
    - jaccard
run: {memory: 1.5GiB, work_dir: work}
output: out.csv
"""
SYNTAX = [
    *rb'[ ] { } : , ? &a *a !!binary !x " \0 \ud800 \U99999999 ~ | > % 1e999 1/0 <<:'.split(),
    *(b"\n", b"\n- ", b"\n---\n", b"\t", b"\xff", b"&a [*a]", b"[" * 3000, b"9" * 5000, b'"\\0"', b'"\\ud800"'),
]


@pytest.mark.parametrize(
    "job",
    [EVERY_KIND_OF_VALUE, (Path(__file__).parents[2] / "docs/examples/job.yaml").read_bytes()],
    ids=["block", "flow"],
)
def test_no_traceback(write, job):
    outcomes = set()
    for mutant in mutants(job, 1000, SYNTAX):
        try:
            document = Job.of(*read_job(str(write("job.yaml", mutant)), {})).as_document()
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        again = write("again.yaml", json.dumps(document, ensure_ascii=False))
        assert Job.of(*read_job(str(again), {})).as_document() == document, mutant
    assert outcomes == {"read", "refused"}
