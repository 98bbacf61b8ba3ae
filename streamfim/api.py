"""The Python interface. Every function takes its command's options as keywords; docs/options.md lists them."""

import os
from typing import TYPE_CHECKING, Any, Unpack

from streamfim import calls, launch
from streamfim.calls import Source
from streamfim.config import keywords
from streamfim.config.job import Job
from streamfim.config.keywords import FilePath
from streamfim.config.signatures import takes_options
from streamfim.errors import InputError

if TYPE_CHECKING:
    from streamfim.report.forecast import Forecast
    from streamfim.result import Itemsets, Model, Result, Rules


@takes_options("MineOptions")
def mine(source: Source, **options: Unpack[keywords.MineOptions]) -> "Itemsets":
    """Find the sets of items that occur together in enough baskets.

    `source` is a path or a glob, a list of paths, a frame, a sparse matrix, or an iterable of baskets, each a list of
    items. With a `layout`, an iterable's rows are those of that layout.
    """
    return _result(calls.call("mine", source, options))


@takes_options("RulesOptions")
def rules(source: Source = None, **options: Unpack[keywords.RulesOptions]) -> "Rules":
    """Find association rules X => Y: baskets that contain the items X tend to contain the items Y.

    `source` is as for `mine`. Leave it out if `itemsets` names a file of saved itemsets.
    It may also be the result of `mine`, which gives that result's `rules()`.
    """
    if _outcome_of(source) is not source and source.about["content"] == "itemsets":
        return source.rules(**options)
    return _result(calls.call("rules", source, options))


@takes_options("PlanOptions")
def plan(source: Source, **options: Unpack[keywords.PlanOptions]) -> "Forecast":
    """Describe the data, how many itemsets each support would give, and the passes that a run would take.

    `source` is as for `mine`.
    """
    return _result(calls.call("plan", source, options))


@takes_options("TrainOptions")
def train(source: Source, **options: Unpack[keywords.TrainOptions]) -> "Model":
    """Build a classifier from class association rules (CBA).

    `source` is as for `mine`, and `class_column` must name its column of classes.
    """
    return _result(calls.call("train", source, options))


@takes_options("RecommendOptions")
def recommend(rules: "Rules | FilePath", source: Source, **options: Unpack[keywords.RecommendOptions]) -> "Result":
    """Give each basket the best items that it does not contain yet, each with its rule.

    `rules` is a result or its Parquet file. `source` is as for `mine`, except that a flat list of items is one
    basket; so give several files as `pathlib.Path`s.
    """
    return _result(calls.apply("recommend", _outcome_of(rules), calls.as_baskets(source), options))


@takes_options("PredictOptions")
def predict(model: "Model | FilePath", source: Source, **options: Unpack[keywords.PredictOptions]) -> "Result":
    """Give each row a class, in order, with the rule behind it.

    `model` is a result of `train` or its Parquet file. `source` is as for `mine`.
    """
    return _result(calls.apply("predict", _outcome_of(model), source, options))


@takes_options("JobOptions")
def run(job: FilePath, **options: Unpack[keywords.JobOptions]) -> Any:
    """Run a YAML job, and return what the function of its command returns. Keywords override the file's options."""
    from streamfim.config.yaml_job import read_job

    command, given = read_job(os.fspath(job), options)
    return _result(calls.call(command, given.pop("input", None), given))


@takes_options("LoadOptions")
def load(path: FilePath, **options: Unpack[keywords.LoadOptions]) -> Any:
    """Open a Parquet file that streamfim wrote, as the `Itemsets`, `Rules` or `Model` that it holds."""
    for name in sorted(options.keys() - keywords.LoadOptions.__optional_keys__):
        raise InputError(f"load takes memory, threads and work_dir, but not {name}.")
    return _result(launch.load(Job.of("mine", options), os.fspath(path)))


def _result(outcome: Any) -> Any:
    # Imported late, since it loads Arrow, which a small budget must not hold while the kernels are compiled.
    from streamfim.result import result_of

    return result_of(outcome)


def _outcome_of(result: Any) -> Any:
    return getattr(result, "_outcome", result)
