"""The Python interface: what editors see, and what wrong calls are told."""

import inspect
import math
import pydoc
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfim
from streamfim.config.commands import COMMANDS, options_of
from streamfim.config.job import Job
from tests.support import parse_baskets, spelt

BASKETS = parse_baskets("tea jam*2; oat*28")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_signatures_show_every_option(command):
    function = getattr(streamfim, command)
    keywords = [name for name, one in inspect.signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY]
    assert keywords == [name for name, option in options_of(command).items() if not option.is_argument] + ["progress"]
    shown = pydoc.render_doc(function)
    assert "memory: int | str | None = None" in shown
    assert "memory: The most memory to use" in shown


def test_every_public_name_has_a_docstring():
    for name in streamfim.__all__:
        public = getattr(streamfim, name)
        assert public.__doc__, name
        members = vars(public) if name in ("Result", "Itemsets", "Rules", "Model", "Report") else {}
        assert [member for member, value in members.items() if member[0] != "_" and not value.__doc__] == []


def test_the_result_classes_are_exported_without_being_loaded():
    assert type(streamfim.mine(BASKETS)) is streamfim.Itemsets
    assert type(streamfim.plan(BASKETS)) is streamfim.Forecast
    script = "import streamfim, sys; assert 'Rules' in dir(streamfim); assert not {'numpy', 'pyarrow'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_type_checker_knows_the_keywords(write, tmp_path):
    pytest.importorskip("mypy")
    program = write(
        "program.py",
        "import streamfim\n"
        "rules: streamfim.Rules = streamfim.mine('a', min_support='1%', include=['a', 1]).rules(min_lift=1.5)\n"
        "streamfim.mine('a', min_suport=0.1)\n"
        "streamfim.mine('a', kind='open')\n"
        "rules.recommend(['a'], min_count=2)\n",
    )
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    done = subprocess.run(mypy, cwd=Path(streamfim.__file__).parents[1], capture_output=True, text=True)
    assert [line.split("program.py:")[1][0] for line in done.stdout.splitlines() if ": error:" in line] == list("345")


def test_a_support_that_python_computed_keeps_its_own_count():
    assert spelt(streamfim.mine(BASKETS, min_support=2 / 30)) == {"tea": 2, "jam": 2, "jam tea": 2, "oat": 28}
    assert spelt(streamfim.mine(BASKETS, min_support=math.nextafter(2 / 30, 1))) == {"oat": 28}
    assert spelt(streamfim.mine(BASKETS, min_support="0.93333333333333333334")) == {}


@given(st.integers(1, 2**39), st.floats(0, 1), st.sampled_from([0, None, 1]))
def test_the_threshold_is_the_least_count_whose_printed_support_passes(baskets, share, nudge):
    support = max(1, round(share * baskets)) / baskets
    support = support if nudge is None else math.nextafter(support, nudge)
    count = Job.of("mine", {"min_support": support}).threshold(baskets)
    assert (count - 1) / baskets < support <= count / baskets


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: streamfim.recommend(pa.table({"items": BASKETS}), BASKETS), "first argument must be the rules"),
        (lambda: streamfim.predict(streamfim.mine(BASKETS), BASKETS), "holds itemsets, not model"),
        (lambda: streamfim.mine(BASKETS, progress=True), "takes a function"),
        (lambda: streamfim.mine(BASKETS, output=sys.stdout), "takes one file"),
        (lambda: streamfim.mine(BASKETS, input="other.csv"), "as the argument"),
        (lambda: streamfim.mine(BASKETS, separator=";"), "for text files"),
        (lambda: streamfim.mine(BASKETS).rules(item_map=__file__), "needs the baskets"),
        (lambda: streamfim.mine(BASKETS).rules(fold_case=True), "without --fold-case"),
        (lambda: streamfim.rules(BASKETS, itemsets=__file__), "not both"),
        (lambda: streamfim.rules(BASKETS, correction="none"), "--max-p-value"),
        (lambda: streamfim.load(__file__, min_count=3), "not min_count"),
    ],
)
def test_a_wrong_call_is_told_why(call, words):
    with pytest.raises(streamfim.InputError, match=words):
        call()


def test_a_cluster_object_stands_for_its_address(write):
    distributed = pytest.importorskip("distributed")
    path = write("in.txt", "tea jam\ntea\n")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        assert spelt(streamfim.mine(path, cluster=cluster)) == {"tea": 2, "jam": 1, "jam tea": 1}


def test_an_empty_result_advises_only_what_can_be_loosened():
    assert "Try a lower --min-count." in streamfim.mine(BASKETS, min_count=29).summary
    assert streamfim.mine(BASKETS, min_length=3).summary.endswith("Try without --min-length.")
    assert streamfim.rules(BASKETS, min_lift=99).summary.endswith("--min-confidence, or without --min-lift.")
    assert streamfim.mine(BASKETS, min_count=3).rules().summary.endswith("mined at a lower support.")
