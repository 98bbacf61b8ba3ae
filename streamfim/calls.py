"""From the arguments of a Python call to a job and its outcome."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from streamfim import launch
from streamfim.commands.extras import Extras
from streamfim.config.commands import COMMANDS
from streamfim.config.job import Job
from streamfim.errors import InputError
from streamfim.sources import files

Source: TypeAlias = Any
"""A path or a glob, a list of paths, a pandas, Polars or Arrow frame, or an iterable of baskets."""


def call(command: str, source: Source, options: Mapping[str, Any], basis: Any = None) -> Any:
    """Run a command by its name. `basis` is an outcome that stands in for a file of itemsets or rules, or a model."""
    given = dict(options)
    extras = Extras(progress=given.pop("progress", None), basis=basis)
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


def apply(command: str, basis: Any, source: Source, options: Mapping[str, Any]) -> Any:
    """For a command that applies a result, which `basis` is or names."""
    option = str(COMMANDS[command].applies)
    if options.get(option) is not None:
        raise InputError(f"Give the {option} once, as the first argument.")
    if isinstance(basis, str | os.PathLike):
        return call(command, source, {**options, option: basis})
    return call(command, source, options, basis)


def _are_paths(source: Any) -> bool:
    def is_path(name: Any) -> bool:
        return isinstance(name, os.PathLike) or (isinstance(name, str) and files.exists(name))

    return isinstance(source, list | tuple) and bool(source) and is_path(source[0])


def as_baskets(source: Source) -> Source:
    """A flat list of items is one basket."""
    is_flat = isinstance(source, list | tuple | set | frozenset) and all(isinstance(item, str | int) for item in source)
    return [source] if is_flat else source
