"""Exact frequent itemsets and association rules from files larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from streamfim.api import load, mine, plan, predict, recommend, rules, run, train
from streamfim.errors import InputError, LimitError, StreamfimError

if TYPE_CHECKING:
    from streamfim.estimator import RuleClassifier

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "LimitError",
    "RuleClassifier",
    "StreamfimError",
    "load",
    "mine",
    "plan",
    "predict",
    "recommend",
    "rules",
    "run",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "RuleClassifier":
        return importlib.import_module("streamfim.estimator").RuleClassifier
    raise AttributeError(f"module 'streamfim' has no attribute {name!r}")
