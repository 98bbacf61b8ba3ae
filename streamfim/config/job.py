"""A job: every option, defined once for the command line, Python and YAML."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import click

from streamfim.config.values import Count, Encoding, File, Flag, Number, OneOf, Separator, Size, Support, Text, Value
from streamfim.errors import InputError, did_you_mean

COMMANDS = {
    "mine": "Find frequent itemsets.",
    "rules": "Find association rules.",
    "plan": "Describe the data, what each support would cost, and the passes that a run would take.",
    "recommend": "Give each basket its best next items, each with its rule.",
    "train": "Build a classifier from class association rules.",
    "predict": "Classify each row, and name the rule behind it.",
}
SECTIONS = {"input": "Input", "mine": "What to mine", "rules": "Rules", "run": "How to run", "output": "Output"}
MEASURES = (
    "antecedent_support",
    "consequent_support",
    "representativity",
    "zhangs_metric",
    "jaccard",
    "certainty",
    "kulczynski",
    "improvement",
    "p_value",
    "adjusted_p_value",
)
FORMATS = ("parquet", "csv", "jsonl", "txt")
DEFAULT_SUPPORT = Fraction(1, 100)

_ALL = tuple(COMMANDS)
_SEARCHES = ("mine", "rules", "plan", "train")
_LISTS = ("mine", "rules", "plan")
_RULES = ("rules",)
_CLASSES = ("rules", "train")
_WRITES = tuple(command for command in COMMANDS if command != "plan")


@dataclass(frozen=True)
class Option:
    section: str
    value: Value
    help: str
    commands: tuple[str, ...] = _ALL
    repeats: bool = False
    key: str | None = None
    """Its name in a YAML section, where that differs."""
    is_argument: bool = False


def _option(section: str, value: Value, help: str, commands: tuple[str, ...] = _ALL, **details: Any) -> Any:
    default = details.pop("default", () if details.get("repeats") else False if isinstance(value, Flag) else None)
    return dataclasses.field(default=default, metadata={"option": Option(section, value, help, commands, **details)})


_COLUMN, _ITEM = Text("column"), Text("item")


@dataclass(frozen=True)
class Job:
    command: str = "mine"

    # fmt: off
    input: tuple[str, ...] = _option("input", File(), "Files, folders, globs, or - for standard input.",
                                     repeats=True, key="path", is_argument=True)
    layout: str | None = _option("input", OneOf("baskets", "long", "onehot", "table"),
                                 "A basket a row, an item a row, a column an item, or a column a category.")
    basket_column: tuple[str, ...] = _option("input", _COLUMN, "The column that says which basket a row belongs "
                                             "to. Repeat it for a composite key.", repeats=True)
    item_column: str | None = _option("input", _COLUMN, "The column of items. A list column is one basket a row.")
    ignore_column: tuple[str, ...] = _option("input", _COLUMN, "A column to leave out.", repeats=True)
    separator: str | None = _option("input", Separator(), "One character, or comma, tab, semicolon, pipe or "
                                    "whitespace. Default: what prevails at the start of the file.")
    encoding: str = _option("input", Encoding(), "The encoding of text files.", default="utf-8")
    no_header: bool = _option("input", Flag(), "The first row is data. Columns go by position, from 1.")
    header: bool = _option("input", Flag(), "The first row of a file of baskets is a header, to be skipped.")
    missing: tuple[str, ...] = _option("input", Text("token"), "A value that stands for no item.", repeats=True)
    fold_case: bool = _option("input", Flag(), "Put names in lower case, so that Tea and tea are one item.")
    item_map: str | None = _option("input", File(), "A file of two columns: an item, and its new name.")

    min_support: Fraction | None = _option("mine", Support(), "The least share of baskets, as 0.01 or 1%. "
                                           "Default: 1%.", _SEARCHES)
    min_count: int | None = _option("mine", Count(), "The least number of baskets, in place of a share.", _SEARCHES)
    top: int | None = _option("mine", Count(), "Only the best N, with ties: itemsets by count, rules by lift. "
                              "For recommend, the items per basket (default: 5).", ("mine", "rules", "recommend"))
    kind: str = _option("mine", OneOf("all", "closed", "maximal"), "Closed: no superset has the same count. "
                        "Maximal: no superset is frequent.", ("mine", "plan"), default="all")
    min_length: int = _option("mine", Count(), "The fewest items in a result.", _LISTS, default=1)
    max_length: int | None = _option("mine", Count(), "The most items in a result; both sides of a rule count. "
                                     "Default: no limit, but 5 for train.", _SEARCHES)
    include: tuple[str, ...] = _option("mine", _ITEM, "An item that every result holds.", _LISTS, repeats=True)
    exclude: tuple[str, ...] = _option("mine", _ITEM, "An item to remove from the baskets.", _SEARCHES, repeats=True)
    max_results: int = _option("mine", Count(), "More rows than this are an error.", _SEARCHES, default=100_000_000)

    itemsets: str | None = _option("rules", File(), "Itemsets saved as Parquet, in place of the input.", _RULES)
    rules: str | None = _option("rules", File(), "Rules saved as Parquet.", ("recommend",), key="path",
                                is_argument=True)
    model: str | None = _option("rules", File(), "A model saved by train.", ("predict",), is_argument=True)
    min_confidence: Fraction = _option("rules", Number(0, 1), "The least confidence.", _CLASSES,
                                       default=Fraction(1, 2))
    min_lift: Fraction | None = _option("rules", Number(0), "The least lift.", _CLASSES)
    min_interest: Fraction | None = _option("rules", Number(-1, 1), "The least interest: confidence minus the "
                                            "consequent's support.", _CLASSES)
    max_p_value: Fraction | None = _option("rules", Number(0, 1), "The greatest p-value of Fisher's exact test, "
                                           "after --correction.", _CLASSES)
    correction: str = _option("rules", OneOf("bonferroni", "none"), "How p-values are adjusted for the number of "
                              "rules tested.", _CLASSES, default="bonferroni")
    max_consequent: int | None = _option("rules", Count(), "The most items in a consequent.", _RULES)
    antecedent: tuple[str, ...] = _option("rules", _ITEM, "An item that every antecedent holds.", _RULES,
                                          repeats=True)
    consequent: tuple[str, ...] = _option("rules", _ITEM, "An item that every consequent holds.", _RULES,
                                          repeats=True)
    non_redundant: bool = _option("rules", Flag(), "Drop a rule if one with the same consequent and a smaller "
                                  "antecedent is as confident.", _RULES)
    measure: tuple[str, ...] = _option("rules", OneOf(*MEASURES, "all"), "An extra column: "
                                       f"{', '.join(MEASURES)} or all.", _RULES, repeats=True)
    class_column: str | None = _option("rules", _COLUMN, "The column of labels. Every consequent is one of them.",
                                       (*_CLASSES, "predict"))
    per_class_support: bool = _option("rules", Flag(), "Take --min-support as a share of each class.", _CLASSES)
    bins: int | None = _option("rules", Count(0), "Cut a table's numeric columns into this many quantiles; 0 for "
                               "none. Default: 4 with --class-column, else 0.", _SEARCHES)

    memory: int | None = _option("run", Size(), "The bound on peak resident memory, as 512MiB or 2GB. "
                                 "Default: 1GiB, or half of the machine's if that is less.")
    threads: int | None = _option("run", Count(), "The most threads to use. Default: one per core.")
    store: str = _option("run", Text("name"), "Where pairs are counted: auto, triangular, lmdb, pcy, multistage, "
                         "multihash, or an installed store.", _SEARCHES, default="auto")
    algorithm: str = _option("run", OneOf("auto", "apriori", "toivonen"), "The plan of passes.", _SEARCHES,
                             default="auto")
    work_dir: str | None = _option("run", File("folder"), "The folder for scratch files. Turns on checkpoints.")
    resume: bool = _option("run", Flag(), "Go on from the last finished pass in --work-dir.", _SEARCHES)
    cluster: str | None = _option("run", Text("address"), "Run on the Dask cluster with this scheduler.",
                                  ("mine", "rules"))

    output: str | None = _option("output", File(), "The file for the results: .parquet, .csv, .jsonl or .txt.",
                                 _WRITES, key="path")
    format: str | None = _option("output", OneOf(*FORMATS), "The format, if not that of the file's name.", _WRITES)
    sort: str | None = _option("output", _COLUMN, "Order the results by this column: numbers from the greatest, "
                               "sets by name.", ("mine", "rules"))
    report: str | None = _option("output", File(), "The file for the run's profile: .json or .html.")
    quiet: bool = _option("output", Flag(), "Show no progress and no summary.")
    # fmt: on

    @classmethod
    def of(cls, command: str, given: Mapping[str, Any]) -> "Job":
        """Convert and check options, whichever interface they came from. None means not given."""
        job = cls(command, **{name: parse(command, name, value) for name, value in given.items() if value is not None})
        job._check()
        return job

    @property
    def support(self) -> Fraction | None:
        """The share of baskets that is in force, if the threshold is a share."""
        cancelled = self.min_count is not None or (self.top is not None and self.command == "mine")
        return self.min_support or (None if cancelled else DEFAULT_SUPPORT)

    @property
    def is_long(self) -> bool:
        return self.layout == "long" or bool(self.basket_column)

    def threshold(self, baskets: int) -> int:
        """The least count whose support, as the double that is printed, reaches the share as a double."""
        if not (share := self.support):
            return self.min_count or 1
        count = max(1, math.ceil(baskets * share))
        # Python's 2/30 is a little more than two thirtieths, and is still meant to keep 2 of 30.
        while count > 1 and (count - 1) / baskets >= float(share):
            count -= 1
        return count

    def as_document(self) -> dict[str, Any]:
        """The job in its YAML form, with every option that has a value."""
        document: dict[str, Any] = {"command": self.command}
        for name, option in options_of(self.command).items():
            value: Any = self.support if name == "min_support" else getattr(self, name)
            if value is not None and value != ():
                plain = list(map(option.value.plain, value)) if option.repeats else option.value.plain(value)
                document.setdefault(option.section, {})[option.key or name] = plain
        return document

    def _check(self) -> None:
        for conflict, message in (
            (self.min_support and self.min_count, "Give --min-support or --min-count, not both."),
            (self.header and self.no_header, "Give --header or --no-header, not both."),
            (self.input and self.itemsets, "Give the input or --itemsets, not both."),
            (self.max_length and self.max_length < self.min_length, "--max-length is less than --min-length."),
            (self.resume and not self.work_dir, "--resume needs the --work-dir of the run to go on with."),
            (self.command == "train" and not self.class_column, "train needs --class-column."),
            (self.per_class_support and not self.class_column, "--per-class-support needs --class-column."),
            (self.per_class_support and self.min_count, "--per-class-support needs a share, not --min-count."),
            (self.itemsets and self.class_column, "Class rules need the baskets, not --itemsets."),
            (self.basket_column and self.layout not in (None, "long"), "--basket-column is for the long layout."),
            (self.item_column and self.layout in ("onehot", "table"), f"{self.layout} has no --item-column."),
        ):
            if conflict:
                raise InputError(message)


OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Job) if field.metadata
}


def options_of(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def default_of(name: str) -> Any:
    default = getattr(Job, name)
    return None if default in (None, ()) or default is False else OPTIONS[name].value.plain(default)


def help_of(name: str) -> str:
    default = default_of(name)
    return OPTIONS[name].help + (f" Default: {default}." if default is not None else "")


def parse(command: str, name: str, value: Any, spelling: str | None = None) -> Any:
    """`spelling` is the option's name in messages, where that is not its flag."""
    spelling = spelling or flag_of(name)
    if name not in OPTIONS:
        raise InputError(f"There is no option {name!r}.{did_you_mean(name, options_of(command), 1)}")
    option = OPTIONS[name]
    if command not in option.commands:
        raise InputError(f"{spelling} is for {' and '.join(option.commands)}, not for {command}.")
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_list and not option.repeats:
        raise InputError(f"{spelling} takes one {option.value.name}, not a {type(value).__name__}.")
    try:
        parsed = [option.value.convert(each, None, None) for each in (value if is_list else [value])]
    except click.BadParameter as error:
        raise InputError(f"{spelling}: {error.message}") from None
    return tuple(parsed) if option.repeats else parsed[0]
