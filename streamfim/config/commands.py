"""The commands, as far as the interfaces must know them before numba and Arrow are loaded.

What a command does is in the file of its name in `streamfim/commands`.
"""

from dataclasses import dataclass

from streamfim.options.options import FORMATS, OPTIONS, Option

_INPUT = tuple(name for name, option in OPTIONS.items() if option.section == "input")
_RESOURCES = ("memory", "threads", "work_dir", "report", "quiet")
_OUTPUT = ("output", "format")
_SEARCH = ("min_support", "min_count", "max_length", "exclude", "max_results", "bins", "store", "algorithm", "resume")
_SELECTION = ("min_length", "include")
_RULE_THRESHOLDS = ("min_confidence", "min_lift", "min_interest", "max_p_value", "correction")
_RULE_SELECTION = ("max_consequent", "antecedent", "consequent", "non_redundant", "measure")
_CLASSES = ("class_column", "per_class_support")
_TABLE_FORMATS = ("parquet", "csv", "jsonl")

BASKET_OPTIONS = (
    *(name for name in _INPUT if name != "fold_case"),
    *_CLASSES,
    "bins",
    "store",
    "algorithm",
    "resume",
    "cluster",
)
"""Those that mean nothing where rules are made from saved itemsets."""


@dataclass(frozen=True)
class Command:
    """A command's line of help, and the options that it takes besides those of the input and the resources."""

    help: str
    own_options: tuple[str, ...]
    formats: tuple[str, ...] = FORMATS
    """Of its rows. A command that has none prints a text."""
    required: tuple[str, ...] = ()
    applies: str | None = None
    """The option that names a saved result to apply. It is the command's first argument."""
    is_for_saving: bool = False
    """Whether its result is of no use on a terminal or in a pipe."""
    top_needs_no_support: bool = False

    @property
    def options(self) -> tuple[str, ...]:
        return (*_INPUT, *_RESOURCES, *(_OUTPUT if self.formats else ()), *self.own_options)


COMMANDS = {
    "mine": Command(
        "Find frequent itemsets.", (*_SEARCH, *_SELECTION, "kind", "top", "sort", "cluster"), top_needs_no_support=True
    ),
    "rules": Command(
        "Find association rules.",
        (*_SEARCH, *_SELECTION, *_RULE_THRESHOLDS, *_RULE_SELECTION, *_CLASSES, "itemsets", "top", "sort", "cluster"),
    ),
    "plan": Command(
        "Describe the data, what each support would cost, and the passes that a run would take.",
        (*_SEARCH, *_SELECTION, "kind"),
        formats=(),
    ),
    "recommend": Command(
        "Give each basket its best next items, each with its rule.", ("rules", "top"), _TABLE_FORMATS, applies="rules"
    ),
    "train": Command(
        "Build a classifier from class association rules.",
        (*_SEARCH, *_RULE_THRESHOLDS, *_CLASSES),
        required=("class_column",),
        is_for_saving=True,
    ),
    "predict": Command(
        "Classify each row, and name the rule behind it.", ("model", "class_column"), _TABLE_FORMATS, applies="model"
    ),
}


def options_of(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if name in COMMANDS[command].options}


def commands_with(option: str) -> list[str]:
    return [name for name, command in COMMANDS.items() if option in command.options]
