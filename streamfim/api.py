"""The Python interface. Every function takes its command's options as keywords; docs/options.md lists them."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from streamfim import launch
from streamfim.config import keywords
from streamfim.config.job import Job
from streamfim.config.keywords import FilePath
from streamfim.config.signatures import takes_options
from streamfim.errors import InputError
from streamfim.sources import files

if TYPE_CHECKING:
    from streamfim.report.forecast import Forecast
    from streamfim.result import Itemsets, Model, Result, Rules

Source: TypeAlias = Any
"""A path or a glob, a list of paths, a pandas, Polars or Arrow frame, or an iterable of baskets."""


@takes_options("MineOptions")
def mine(source: Source, **options: Unpack[keywords.MineOptions]) -> "Itemsets":
    """Find the sets of items that occur together in enough baskets.

    `source` is a path or a glob, a list of paths, a frame, or an iterable of baskets, each a list of items.
    """
    return call("mine", source, options)


@takes_options("RulesOptions")
def rules(source: Source = None, **options: Unpack[keywords.RulesOptions]) -> "Rules":
    """Find association rules X => Y: baskets that contain the items X tend to contain the items Y.

    `source` is as for `mine`. Leave it out if `itemsets` names a file of saved itemsets.
    """
    return call("rules", source, options)


@takes_options("PlanOptions")
def plan(source: Source, **options: Unpack[keywords.PlanOptions]) -> "Forecast":
    """Describe the data, how many itemsets each support would give, and the passes that a run would take.

    `source` is as for `mine`.
    """
    return call("plan", source, options)


@takes_options("TrainOptions")
def train(source: Source, **options: Unpack[keywords.TrainOptions]) -> "Model":
    """Build a classifier from class association rules (CBA).

    `source` is as for `mine`, and `class_column` must name its column of classes.
    """
    return call("train", source, options)


@takes_options("RecommendOptions")
def recommend(rules: "Rules | FilePath", source: Source, **options: Unpack[keywords.RecommendOptions]) -> "Result":
    """Give each basket the best items that it does not contain yet, each with its rule.

    `rules` is a result or its Parquet file. `source` is as for `mine`, except that a flat list of items is one
    basket; so give several files as `pathlib.Path`s.
    """
    is_one_basket = isinstance(source, list | tuple | set | frozenset) and all(
        isinstance(item, str | int) for item in source
    )
    if is_one_basket:
        source = [source]
    return _call_with("recommend", "rules", rules, source, options)


@takes_options("PredictOptions")
def predict(model: "Model | FilePath", source: Source, **options: Unpack[keywords.PredictOptions]) -> "Result":
    """Give each row a class, in order, with the rule behind it.

    `model` is a result of `train` or its Parquet file. `source` is as for `mine`.
    """
    return _call_with("predict", "model", model, source, options)


@takes_options("JobOptions")
def run(job: FilePath, **options: Unpack[keywords.JobOptions]) -> Any:
    """Run a YAML job, and return what the function of its command returns. Keywords override the file's options."""
    from streamfim.config.yaml_job import read_job

    command, given = read_job(os.fspath(job), options)
    return call(command, given.pop("input", None), given)


@takes_options("LoadOptions")
def load(path: FilePath, **options: Unpack[keywords.LoadOptions]) -> Any:
    """Open a Parquet file that streamfim wrote, as the `Itemsets`, `Rules` or `Model` that it holds."""
    for name in sorted(options.keys() - keywords.LoadOptions.__optional_keys__):
        raise InputError(f"load takes memory, threads and work_dir, but not {name}.")
    return launch.load(Job.of("mine", options), os.fspath(path))


def call(command: str, source: Source, options: Mapping[str, Any], basis: Any = None) -> Any:
    """Run a command by its name. `basis` is a result that stands in for a file of itemsets or rules, or a model."""
    given = dict(options)
    extras = launch.Extras(progress=given.pop("progress", None), basis=basis)
    if extras.progress is not None and not callable(extras.progress):
        raise InputError(f"progress takes a function, not {extras.progress!r:.60}.")
    if given.get("input") is not None:
        raise InputError("Give the input as the argument `source`, not as the keyword `input`.")
    if source is not None and given.get("itemsets") is not None:
        raise InputError("Give the input or --itemsets, not both.")
    cluster: Any = given.get("cluster")
    if hasattr(cluster, "scheduler_address"):
        given["cluster"] = cluster.scheduler_address
    elif hasattr(cluster, "scheduler"):
        if cluster.scheduler is None:
            raise InputError("The Dask client that `cluster` names is closed.")
        extras.client, given["cluster"] = cluster, cluster.scheduler.address
    if source is None or isinstance(source, str | os.PathLike) or _are_paths(source):
        given["input"] = source
    elif isinstance(source, list | tuple) and source and isinstance(source[0], str):
        raise InputError(
            f"There is no file {source[0]!r:.60}, and a basket is a list of items, not a string. "
            "Split each string, as in [text.split() for text in texts]."
        )
    else:
        extras.source = source
    return launch.execute(Job.of(command, given), extras)


def _call_with(command: str, option: str, basis: Any, source: Any, options: Mapping[str, Any]) -> Any:
    if options.get(option) is not None:
        raise InputError(f"Give the {option} once, as the first argument.")
    if isinstance(basis, str | os.PathLike):
        return call(command, source, {**options, option: basis})
    return call(command, source, options, basis)


def _are_paths(source: Any) -> bool:
    def is_path(name: Any) -> bool:
        return isinstance(name, os.PathLike) or (isinstance(name, str) and files.exists(name))

    return isinstance(source, list | tuple) and bool(source) and is_path(source[0])
