"""The options as keywords of Python functions, for `help()` and `inspect.signature`."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from streamfim.config.commands import BASKET_OPTIONS, COMMANDS, options_of
from streamfim.options.options import OPTIONS, default_of, help_of

Function = TypeVar("Function", bound=Callable[..., Any])

_PROGRESS = "A function that is called with a `Progress` as each pass advances, and once more when it ends."


def _keywords_of(command: str) -> list[str]:
    return [*(name for name, option in options_of(command).items() if not option.is_argument), "progress"]


KEYWORD_SETS: dict[str, tuple[str, list[str]]] = {
    **{f"{command.title()}Options": (command, _keywords_of(command)) for command in COMMANDS},
    "RulesFromItemsetsOptions": (
        "Itemsets.rules",
        [name for name in _keywords_of("rules") if name not in (*BASKET_OPTIONS, "itemsets", "fold_case")],
    ),
    "JobOptions": ("run", [*OPTIONS, "progress"]),
    "LoadOptions": ("load", ["memory", "threads", "work_dir"]),
}
"""For each class in `keywords`: the function that it is for, and its keywords."""


def annotation_of(name: str) -> str:
    """As source. None is always allowed, and means the default."""
    if name == "progress":
        return 'Callable[["Progress"], object] | None'
    one = OPTIONS[name].value.annotation
    return f"{one} | Iterable[{one}] | None" if OPTIONS[name].repeats else f"{one} | None"


def description_of(name: str) -> str:
    """The option's help, with other options spelt as keywords."""
    if name == "progress":
        return _PROGRESS
    text = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", help_of(name))
    return text + " It takes one value or a list." * OPTIONS[name].repeats


class _Source(str):
    """An annotation that is shown without quotes."""

    def __repr__(self) -> str:
        return str(self)


def takes_options(keyword_set: str) -> Callable[[Function], Function]:
    """Spells out a function's `**options` in its signature and its docstring."""
    _, names = KEYWORD_SETS[keyword_set]

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        parameters = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        lines = [inspect.getdoc(function) or "", "", "Keyword Args:"]
        for name in names:
            default, annotation = default_of(name) if name in OPTIONS else None, _Source(annotation_of(name))
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
            lines.append(_entry(name))
        function.__signature__, function.__doc__ = signature.replace(parameters=parameters), "\n".join(lines)
        return function

    return spell_out


@functools.cache
def _entry(name: str) -> str:
    return textwrap.fill(f"{name}: {description_of(name)}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
