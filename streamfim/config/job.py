"""A job: every option, defined once for the command line, Python and YAML."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import click

from streamfim.errors import InputError, did_you_mean
from streamfim.options.values import Count, Encoding, File, Flag, Number, OneOf, Separator, Size, Support, Text, Value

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
    """All that the interfaces need to know of one option."""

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
    """A command with its options, converted and checked."""

    command: str = "mine"

    # fmt: off
    input: tuple[str, ...] = _option(
        "input", File(), "The files to read: files, folders, globs, or - for standard input.",
        repeats=True, key="path", is_argument=True)
    layout: str | None = _option(
        "input", OneOf("baskets", "long", "onehot", "table"),
        "How the input holds its baskets. baskets: each row lists the items of one basket. long: each row has a "
        "basket's key and one item, as order lines do. onehot: each column is an item, marked 1 or true in the rows "
        "that have it. table: each cell becomes an item named column=value. Default: long with --basket-column, "
        "table with --class-column if all rows are equally wide, and otherwise baskets.")
    basket_column: tuple[str, ...] = _option(
        "input", _COLUMN, "For order lines: the column that says which basket a row belongs to, such as an order "
        "number. Repeat it if several columns make up the key.", repeats=True)
    item_column: str | None = _option(
        "input", _COLUMN, "The column that holds the items: one in each row with --basket-column, and otherwise a "
        "list in each row.")
    ignore_column: tuple[str, ...] = _option(
        "input", _COLUMN, "A column that holds no items, such as an id or a date. A column is given by its name, "
        "or by its position from 1.", repeats=True)
    separator: str | None = _option(
        "input", Separator(), "What separates the cells of a text file: one character, or comma, tab, semicolon, "
        "pipe or whitespace. Default: detected from the start of the file.")
    encoding: str = _option(
        "input", Encoding(), "The character encoding of text files, such as cp1252 or utf-16.", default="utf-8")
    no_header: bool = _option(
        "input", Flag(), "Read the first row as data, not as column names. Columns are then numbered from 1.")
    header: bool = _option(
        "input", Flag(), "Skip the first row of a file with one basket in each row, because it holds column names. "
        "The other layouts expect a header anyway.")
    missing: tuple[str, ...] = _option(
        "input", Text("token"), "A value to read as an empty cell, such as NA or ?.", repeats=True)
    fold_case: bool = _option("input", Flag(), "Put item names in lower case, so that Tea and tea are one item.")
    item_map: str | None = _option(
        "input", File(), "Rename items by a file of two columns: the old name, and the new one. Items that get "
        "the same name are merged, and items that are not listed stay as they are.")

    min_support: Fraction | None = _option(
        "mine", Support(), "Keep results that occur in at least this share of the baskets, written as 0.01 or 1%. "
        "Default: 1%.", _SEARCHES)
    min_count: int | None = _option(
        "mine", Count(), "Keep results that occur in at least this many baskets. Use it in place of --min-support.",
        _SEARCHES)
    top: int | None = _option(
        "mine", Count(), "Keep only this many of the best results, and any that tie with the last: itemsets by "
        "count, rules by lift. For recommend, the number of items for each basket (default: 5).",
        ("mine", "rules", "recommend"))
    kind: str = _option(
        "mine", OneOf("all", "closed", "maximal"), "Which frequent itemsets to list. closed: only those to which no "
        "item can be added without lowering the count. maximal: only those that are not part of a larger frequent "
        "itemset.", ("mine", "plan"), default="all")
    min_length: int = _option(
        "mine", Count(), "Keep results with at least this many items. Both sides of a rule count.", _LISTS, default=1)
    max_length: int | None = _option(
        "mine", Count(), "Keep results with at most this many items. Both sides of a rule count. "
        "Default: no limit, but 5 for train.", _SEARCHES)
    include: tuple[str, ...] = _option(
        "mine", _ITEM, "Keep only results that contain this item. If it is repeated, they must contain all of them.",
        _LISTS, repeats=True)
    exclude: tuple[str, ...] = _option(
        "mine", _ITEM, "Remove this item from every basket before mining.", _SEARCHES, repeats=True)
    max_results: int = _option(
        "mine", Count(), "Stop with an error if the result would have more rows than this.", _SEARCHES,
        default=100_000_000)

    itemsets: str | None = _option(
        "rules", File(), "Make the rules from itemsets that mine saved as Parquet, without reading the baskets again.",
        _RULES)
    rules: str | None = _option(
        "rules", File(), "The rules to recommend by, saved as Parquet.", ("recommend",), key="path", is_argument=True)
    model: str | None = _option(
        "rules", File(), "The classifier to predict with, saved by train.", ("predict",), is_argument=True)
    min_confidence: Fraction = _option(
        "rules", Number(0, 1), "Keep a rule X => Y if at least this share of the baskets with X also contain Y.",
        _CLASSES, default=Fraction(1, 2))
    min_lift: Fraction | None = _option(
        "rules", Number(0), "Keep a rule X => Y if Y is at least this many times as common in baskets with X as in "
        "all baskets.", _CLASSES)
    min_interest: Fraction | None = _option(
        "rules", Number(-1, 1), "Keep a rule X => Y if its confidence exceeds the support of Y by at least this much.",
        _CLASSES)
    max_p_value: Fraction | None = _option(
        "rules", Number(0, 1), "Keep rules that are unlikely to be chance: their p-value in Fisher's exact test, "
        "after --correction, is at most this.", _CLASSES)
    correction: str = _option(
        "rules", OneOf("bonferroni", "none"), "How p-values allow for testing many rules. bonferroni multiplies them "
        "by the number of rules tested.", _CLASSES, default="bonferroni")
    max_consequent: int | None = _option(
        "rules", Count(), "Keep rules with at most this many items on the right side. Default: no limit.", _RULES)
    antecedent: tuple[str, ...] = _option(
        "rules", _ITEM, "Keep only rules with this item on the left side.", _RULES, repeats=True)
    consequent: tuple[str, ...] = _option(
        "rules", _ITEM, "Keep only rules with this item on the right side.", _RULES, repeats=True)
    non_redundant: bool = _option(
        "rules", Flag(), "Drop a rule if part of its left side predicts the same right side with at least the same "
        "confidence.", _RULES)
    measure: tuple[str, ...] = _option(
        "rules", OneOf(*MEASURES, "all"), f"Add a column with this measure of each rule: {', '.join(MEASURES)} or all.",
        _RULES, repeats=True)
    class_column: str | None = _option(
        "rules", _COLUMN, "The column with each row's class. The right side of every rule is then one class.",
        (*_CLASSES, "predict"))
    per_class_support: bool = _option(
        "rules", Flag(), "Take --min-support as a share of the rows of each class, so that rare classes get rules too.",
        _CLASSES)
    bins: int | None = _option(
        "rules", Count(0), "With the table layout, cut each numeric column into this many ranges with equally many "
        "rows. 0 keeps each number as an item. Default: 4 with --class-column, else 0.", _SEARCHES)

    memory: int | None = _option(
        "run", Size(), "The most memory to use (peak resident size), such as 512MiB or 2GB. What does not fit goes "
        "to disk. Default: 1GiB, or half of the machine's if that is less.")
    threads: int | None = _option("run", Count(), "The most threads to use. Default: one per core.")
    store: str = _option(
        "run", Text("name", "str"), "How pairs of items are counted: auto, triangular, lmdb, pcy, multistage, "
        "multihash, or an installed plug-in. It changes the speed, not the results.", _SEARCHES, default="auto")
    algorithm: str = _option(
        "run", OneOf("auto", "apriori", "toivonen"), "How larger itemsets are found. auto: depth first. apriori: "
        "one pass for each length. toivonen: from a sample, then verified. It changes the speed, not the results.",
        _SEARCHES, default="auto")
    work_dir: str | None = _option(
        "run", File("folder"), "The folder for temporary files. Naming one also saves a checkpoint after each pass, "
        "for --resume. Default: the system's temporary folder.")
    resume: bool = _option(
        "run", Flag(), "Continue an interrupted run from its last checkpoint in --work-dir.", _SEARCHES)
    cluster: str | None = _option(
        "run", Text("address", "Any"), "Run on a Dask cluster, given by its scheduler's address. In Python, a Client "
        "or a cluster object will also do.", ("mine", "rules"))

    output: str | None = _option(
        "output", File(), "Write the results to this file: .parquet, .csv, .jsonl or .txt. Without it, the command "
        "shows the best results on a terminal, and writes all of them as CSV to a pipe.", _WRITES, key="path")
    format: str | None = _option(
        "output", OneOf(*FORMATS), "The format of the results, for standard output or a file whose name does not "
        "tell it.", _WRITES)
    sort: str | None = _option(
        "output", Text("column", "str"), "Sort the results by this column: numbers from the greatest, p-values from "
        "the least, and items by name.", ("mine", "rules"))
    report: str | None = _option(
        "output", File(), "Write the time and memory that each pass took to this file: .json for data, or .html for "
        "a page with charts.")
    quiet: bool = _option("output", Flag(), "Print only warnings and errors: no progress and no summary.")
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

    def sets(self, name: str) -> bool:
        """Whether an option differs from its default. A report's job spells out the defaults, which ask nothing."""
        return getattr(self, name) != getattr(Job, name)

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
        roles = [
            *dict.fromkeys(self.basket_column),
            self.item_column,
            self.class_column,
            *dict.fromkeys(self.ignore_column),
        ]
        repeated = [column for column in roles if column is not None and roles.count(column) > 1]
        is_adjusted = self.max_p_value is not None or {"adjusted_p_value", "all"} & {*self.measure, self.sort}
        for conflict, message in (
            (self.min_support and self.min_count, "Give --min-support or --min-count, not both."),
            (self.header and self.no_header, "Give --header or --no-header, not both."),
            (self.input and self.itemsets, "Give the input or --itemsets, not both."),
            (self.max_length and self.max_length < self.min_length, "--max-length is less than --min-length."),
            (self.resume and not self.work_dir, "--resume needs the --work-dir of the run to go on with."),
            (self.command == "train" and not self.class_column, "train needs --class-column."),
            (self.per_class_support and not self.class_column, "--per-class-support needs --class-column."),
            (self.per_class_support and self.min_count, "--per-class-support needs a share, not --min-count."),
            (self.basket_column and self.layout not in (None, "long"), "--basket-column is for the long layout."),
            (self.item_column and self.layout in ("onehot", "table"), f"{self.layout} has no --item-column."),
            (repeated, f"The column {''.join(repeated[:1])!r} is given to two options, but can play only one part."),
            (
                self.bins and (self.is_long or self.item_column or self.layout not in (None, "table")),
                "--bins is for --layout table.",
            ),
            (
                self.sets("correction") and not is_adjusted,
                "--correction needs --max-p-value, or --measure adjusted_p_value.",
            ),
        ):
            if conflict:
                raise InputError(message)


OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Job) if field.metadata
}
BASKET_OPTIONS = (
    *(name for name, option in OPTIONS.items() if option.section == "input" and name != "fold_case"),
    *("class_column", "per_class_support", "bins", "store", "algorithm", "resume", "cluster"),
)
"""Those that mean nothing where rules are made from saved itemsets."""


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
