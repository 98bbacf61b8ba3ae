"""Every option, defined once for the command line, Python and YAML. `config.commands` says who takes which."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from streamfim.options.values import Count, Encoding, File, Flag, Number, OneOf, Separator, Size, Support, Text, Value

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


@dataclass(frozen=True)
class Option:
    """All that the interfaces need to know of one option."""

    section: str
    value: Value
    help: str
    repeats: bool = False
    key: str | None = None
    """Its name in a YAML section, where that differs."""
    is_argument: bool = False


def _option(section: str, value: Value, help: str, **details: Any) -> Any:
    default = details.pop("default", () if details.get("repeats") else False if isinstance(value, Flag) else None)
    return dataclasses.field(default=default, metadata={"option": Option(section, value, help, **details)})


_COLUMN, _ITEM = Text("column"), Text("item")


@dataclass(frozen=True)
class Options:
    """The values of the options, converted. This is all that the layers below the commands know of a job."""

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
    quoting: str = _option(
        "input", OneOf("csv", "backslash", "none"), "How a text file writes a quote inside a quoted cell. csv: "
        "doubled. backslash: after a backslash, as Spark does. none: no cell is quoted, and quotes are part of the "
        "names.", default="csv")
    encoding: str = _option(
        "input", Encoding(), "The character encoding of text files, such as cp1252 or utf-16.", default="utf-8")
    sheet: str | None = _option(
        "input", Text("name"), "The sheet of an Excel workbook to read, by its name or by its position from 1. "
        "Default: the only one that has cells.")
    skip_rows: int | None = _option(
        "input", Count(0), "Skip this many lines at the top of each text file or sheet, before the header or the "
        "first basket. Default: comments at the top are skipped.")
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
        "Default: 1%.")
    min_count: int | None = _option(
        "mine", Count(), "Keep results that occur in at least this many baskets. Use it in place of --min-support.")
    top: int | None = _option(
        "mine", Count(), "Keep only this many of the best results, and any that tie with the last: itemsets by "
        "count, rules by lift. For recommend, the number of items for each basket (default: 5).")
    kind: str = _option(
        "mine", OneOf("all", "closed", "maximal"), "Which frequent itemsets to list. closed: only those to which no "
        "item can be added without lowering the count. maximal: only those that are not part of a larger frequent "
        "itemset.", default="all")
    min_length: int = _option(
        "mine", Count(), "Keep results with at least this many items. Both sides of a rule count.", default=1)
    max_length: int | None = _option(
        "mine", Count(), "Keep results with at most this many items. Both sides of a rule count. "
        "Default: no limit, but 5 for train.")
    include: tuple[str, ...] = _option(
        "mine", _ITEM, "Keep only results that contain this item. If it is repeated, they must contain all of them.",
        repeats=True)
    exclude: tuple[str, ...] = _option(
        "mine", _ITEM, "Remove this item from every basket before mining.", repeats=True)
    max_results: int = _option(
        "mine", Count(), "Stop with an error if the result would have more rows than this.",
        default=100_000_000)

    itemsets: str | None = _option(
        "rules", File(), "Make the rules from itemsets that mine saved as Parquet, without reading the baskets again.")
    rules: str | None = _option(
        "rules", File(), "The rules to recommend by, saved as Parquet.", key="path", is_argument=True)
    model: str | None = _option(
        "rules", File(), "The classifier to predict with, saved by train.", is_argument=True)
    min_confidence: Fraction = _option(
        "rules", Number(0, 1), "Keep a rule X => Y if at least this share of the baskets with X also contain Y.",
        default=Fraction(1, 2))
    min_lift: Fraction | None = _option(
        "rules", Number(0), "Keep a rule X => Y if Y is at least this many times as common in baskets with X as in "
        "all baskets.")
    min_interest: Fraction | None = _option(
        "rules", Number(-1, 1), "Keep a rule X => Y if its confidence exceeds the support of Y by at least this much.")
    max_p_value: Fraction | None = _option(
        "rules", Number(0, 1), "Keep rules that are unlikely to be chance: their p-value in Fisher's exact test, "
        "after --correction, is at most this.")
    correction: str = _option(
        "rules", OneOf("bonferroni", "none"), "How p-values allow for testing many rules. bonferroni multiplies them "
        "by the number of rules tested.", default="bonferroni")
    max_consequent: int | None = _option(
        "rules", Count(), "Keep rules with at most this many items on the right side. Default: no limit.")
    antecedent: tuple[str, ...] = _option(
        "rules", _ITEM, "Keep only rules with this item on the left side.", repeats=True)
    consequent: tuple[str, ...] = _option(
        "rules", _ITEM, "Keep only rules with this item on the right side.", repeats=True)
    non_redundant: bool = _option(
        "rules", Flag(), "Drop a rule if part of its left side predicts the same right side with at least the same "
        "confidence.")
    measure: tuple[str, ...] = _option(
        "rules", OneOf(*MEASURES, "all"), f"Add a column with this measure of each rule: {', '.join(MEASURES)} or all.",
        repeats=True)
    class_column: str | None = _option(
        "rules", _COLUMN, "The column with each row's class. The right side of every rule is then one class.")
    per_class_support: bool = _option(
        "rules", Flag(), "Take --min-support as a share of the rows of each class, so that rare classes get rules too.")
    bins: int | None = _option(
        "rules", Count(0), "With the table layout, cut each numeric column into this many ranges with equally many "
        "rows. 0 keeps each number as an item. Default: 4 with --class-column, else 0.")

    memory: int | None = _option(
        "run", Size(), "The most memory to use (peak resident size), such as 512MiB or 2GB. What does not fit goes "
        "to disk. Default: 1GiB, or half of the machine's if that is less.")
    threads: int | None = _option("run", Count(), "The most threads to use. Default: one per core.")
    store: str = _option(
        "run", Text("name", "str"), "How pairs of items are counted: auto, triangular, lmdb, pcy, multistage, "
        "multihash, or an installed plug-in. It changes the speed, not the results.", default="auto")
    algorithm: str = _option(
        "run", OneOf("auto", "apriori", "toivonen"), "How larger itemsets are found. auto: depth first. apriori: "
        "one pass for each length. toivonen: from a sample, then verified. It changes the speed, not the results.",
        default="auto")
    work_dir: str | None = _option(
        "run", File("folder"), "The folder for temporary files. Naming one also saves a checkpoint after each pass, "
        "for --resume. Default: the system's temporary folder.")
    resume: bool = _option(
        "run", Flag(), "Continue an interrupted run from its last checkpoint in --work-dir.")
    cluster: str | None = _option(
        "run", Text("address", "Any"), "Run on a Dask cluster, given by its scheduler's address. In Python, a Client "
        "or a cluster object will also do.")

    output: str | None = _option(
        "output", File(), "Write the results to this file: .parquet, .csv, .jsonl or .txt. Without it, the command "
        "shows the best results on a terminal, and writes all of them as CSV to a pipe.", key="path")
    format: str | None = _option(
        "output", OneOf(*FORMATS), "The format of the results, for standard output or a file whose name does not "
        "tell it.")
    sort: str | None = _option(
        "output", Text("column", "str"), "Sort the results by this column: numbers from the greatest, p-values from "
        "the least, and items by name.")
    report: str | None = _option(
        "output", File(), "Write the time and memory that each pass took to this file: .json for data, or .html for "
        "a page with charts.")
    quiet: bool = _option("output", Flag(), "Print only warnings and errors: no progress and no summary.")
    # fmt: on

    @property
    def default_support(self) -> Fraction | None:
        return DEFAULT_SUPPORT

    @property
    def support(self) -> Fraction | None:
        """The share of baskets that is in force, if the threshold is a share."""
        return self.min_support or (self.default_support if self.min_count is None else None)

    @property
    def is_long(self) -> bool:
        return self.layout == "long" or bool(self.basket_column)

    def sets(self, name: str) -> bool:
        """Whether an option differs from its default. A report's job spells out the defaults, which ask nothing."""
        return getattr(self, name) != getattr(Options, name)

    def threshold(self, baskets: int) -> int:
        """The least count whose support, as the double that is printed, reaches the share as a double."""
        if not (share := self.support):
            return self.min_count or 1
        count = max(1, math.ceil(baskets * share))
        # Python's 2/30 is a little more than two thirtieths, and is still meant to keep 2 of 30.
        is_as_printed = Fraction(repr(float(share))) >= share
        while is_as_printed and count > 1 and (count - 1) / baskets >= float(share):
            count -= 1
        return count


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in dataclasses.fields(Options)}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def default_of(name: str) -> Any:
    default = getattr(Options, name)
    return None if default in (None, ()) or default is False else OPTIONS[name].value.plain(default)


def help_of(name: str) -> str:
    default = default_of(name)
    return OPTIONS[name].help + (f" Default: {default}." if default is not None else "")
