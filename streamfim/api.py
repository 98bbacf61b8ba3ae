"""The Python interface. Every function takes the command's options as keywords; docs/options.md lists them.

Two more keywords exist here only: `progress`, a function that is called with a `Progress` as passes advance,
and for `cluster` a `distributed.Client` in place of an address.
"""

import glob
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamfim import jobs
from streamfim.config.job import Job
from streamfim.errors import InputError

if TYPE_CHECKING:
    from streamfim.report.forecast import Forecast
    from streamfim.results.result import Itemsets, Model, Result, Rules

Path = str | os.PathLike[str]


def mine(source: Any, **options: Any) -> "Itemsets":
    """Frequent itemsets. `source` is a path, a list of paths, a frame, or an iterable of baskets."""
    return call("mine", source, options)


def rules(source: Any = None, **options: Any) -> "Rules":
    """Association rules, from baskets or from the file that `itemsets` names."""
    return call("rules", source, options)


def plan(source: Any, **options: Any) -> "Forecast":
    """What the data is like, what each support would cost, and the passes that a run would take."""
    return call("plan", source, options)


def train(source: Any, **options: Any) -> "Model":
    """A classifier made of class association rules. It needs `class_column`."""
    return call("train", source, options)


def recommend(rules: "Rules | Path", source: Any, **options: Any) -> "Result":
    """The best next items for each basket. A flat list of items is one basket; give several files as `Path`s."""
    is_one_basket = isinstance(source, list | tuple | set | frozenset) and all(
        isinstance(item, str | int) for item in source
    )
    if is_one_basket:
        source = [source]
    return _call_with("recommend", "rules", rules, source, options)


def predict(model: "Model | Path", source: Any, **options: Any) -> "Result":
    """A class for each row, in order, with the rule behind it."""
    return _call_with("predict", "model", model, source, options)


def run(job: Path, **options: Any) -> Any:
    """Run a YAML job. Keywords override its options."""
    from streamfim.config.yaml_job import read_job

    command, given = read_job(os.fspath(job), options)
    return call(command, given.pop("input", None), given)


def load(path: Path, **options: Any) -> Any:
    """Itemsets, rules or a model that were written as Parquet. Takes `memory`, `threads` and `work_dir`."""
    return jobs.load(Job.of("mine", options), os.fspath(path))


def call(command: str, source: Any, options: Mapping[str, Any], basis: Any = None) -> Any:
    given = dict(options)
    extras = jobs.Extras(progress=given.pop("progress", None), basis=basis)
    if hasattr(given.get("cluster"), "scheduler"):
        extras.client = given["cluster"]
        given["cluster"] = extras.client.scheduler.address
    if source is None or isinstance(source, str | os.PathLike) or _are_paths(source):
        given["input"] = source
    elif isinstance(source, list | tuple) and source and isinstance(source[0], str):
        raise InputError(
            f"There is no file {source[0]!r:.60}, and a basket is a list of items, not a string. "
            "Split each string, as in [text.split() for text in texts]."
        )
    else:
        extras.source = source
    return jobs.execute(Job.of(command, given), extras)


def _call_with(command: str, option: str, basis: Any, source: Any, options: dict[str, Any]) -> Any:
    if isinstance(basis, str | os.PathLike):
        return call(command, source, options | {option: basis})
    return call(command, source, options, basis)


def _are_paths(source: Any) -> bool:
    def is_path(name: Any) -> bool:
        return isinstance(name, os.PathLike) or (isinstance(name, str) and bool(glob.glob(name)))  # noqa: PTH207

    return isinstance(source, list | tuple) and bool(source) and is_path(source[0])
