"""Exact frequent itemsets and association rules from files larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from streamfim.api import load, mine, plan, predict, recommend, rules, run, train
from streamfim.errors import InputError, LimitError, StreamfimError
from streamfim.version import VERSION

if TYPE_CHECKING:
    from streamfim.estimator import RuleClassifier
    from streamfim.report.forecast import Forecast
    from streamfim.report.summary import Report
    from streamfim.result import Itemsets, Model, Result, Rules
    from streamfim.runtime.profile import Progress

__version__ = VERSION
__all__ = [
    "Forecast",
    "InputError",
    "Itemsets",
    "LimitError",
    "Model",
    "Progress",
    "Report",
    "Result",
    "RuleClassifier",
    "Rules",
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
_LAZY = {
    "Forecast": "report.forecast",
    "Itemsets": "result",
    "Model": "result",
    "Progress": "runtime.profile",
    "Report": "report.summary",
    "Result": "result",
    "RuleClassifier": "estimator",
    "Rules": "result",
}
"""Names whose modules load numpy, Arrow or scikit-learn, and so are imported on first use."""

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return getattr(importlib.import_module(f"streamfim.{_LAZY[name]}"), name)
        raise AttributeError(f"module 'streamfim' has no attribute {name!r}")

    def __dir__() -> list[str]:
        # Not the estimator, since help() gets every listed name, and scikit-learn may be absent.
        return sorted({*globals(), *_LAZY} - {"RuleClassifier"})
