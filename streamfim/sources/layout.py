"""Which column plays which part."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from streamfim.dataset.cleaning import normalised_texts
from streamfim.errors import InputError, did_you_mean
from streamfim.options.options import Options
from streamfim.sources.reading import Reading

_RESULT_COLUMNS = (
    ("items", "count", "support"),
    ("itemsets", "support"),
    ("antecedent", "consequent"),
    ("antecedents", "consequents"),
)
"""As streamfim and mlxtend name them."""


@dataclass(frozen=True)
class Layout:
    """The parts that a file's columns play, by their positions. `label` is the class column."""

    kind: str
    names: list[str]
    keys: list[int]
    item: int | None
    label: int | None
    ignored: frozenset[int]

    @cached_property
    def values(self) -> list[int]:
        """The columns that hold items."""
        others = [column for column in range(len(self.names)) if column not in self.ignored and column != self.label]
        return others if self.item is None else [self.item]

    @cached_property
    def used(self) -> list[int]:
        return sorted({*self.keys, *self.values, *([] if self.label is None else [self.label])})

    def tag(self, column: int) -> str:
        """What goes before a value of this column in its item's name."""
        return f"{self.names[column]}=" if self.kind == "table" else ""

    def describe(self) -> str:
        keys = " + ".join(self.names[key] for key in self.keys)
        item = "" if self.item is None else self.names[self.item]
        return {
            "baskets": f"one basket a row in {item}" if item else "one basket a row",
            "long": f"order lines with key {keys} and item {item}",
            "onehot": f"one-hot with {len(self.values):,} items",
            "table": f"a table of {len(self.values):,} columns",
        }[self.kind]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def columns_given(options: Options) -> list[str]:
    given = [*options.basket_column, options.item_column, options.class_column, *options.ignore_column]
    return [name for name in given if name is not None]


def kind_of(options: Options, is_grid: bool) -> str:
    if options.layout or options.basket_column:
        return options.layout or "long"
    return "table" if options.class_column and is_grid and not options.item_column else "baskets"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(" ".join(name.split())[:40] or "(no name)" for name in names[:most]) + more


def find_column(origin: str, names: Sequence[str], wanted: str) -> int:
    exact = [column for column, name in enumerate(names) if name == wanted]
    matches = exact or [column for column, name in enumerate(names) if folded(name) == folded(wanted)]
    if len(matches) > 1:
        raise InputError(f"{origin} has {len(matches)} columns named {wanted!r}. Give the position, from 1.")
    if matches or (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
        return matches[0] if matches else int(wanted) - 1
    raise InputError(
        f"{origin} has no column {wanted!r}. Its columns are: {listed(names)}.{did_you_mean(wanted, names, 1)}"
    )


def column_word(names: list[str], column: int, by_name: bool = True) -> str:
    """What an option must be given to mean this column."""
    if by_name and names[column] and names.count(names[column]) == 1:
        return names[column]
    # A name comes before a position, so where another column is named 1, the first is 01.
    position = str(column + 1)
    return f"0{position}" if position in names and names[column] != position else position


def resolve(reading: Reading, origin: str, kind: str, names: list[str], lists: Sequence[int] = ()) -> Layout:
    """Find the user's columns among `names`, of which `lists` hold lists."""
    options, names = reading.options, normalised_texts(names, fold_case=False)
    if reading.model and kind in ("table", "onehot"):
        names = _as_in_training(reading, origin, names)

    def find(wanted: str | None) -> int | None:
        return None if wanted is None else find_column(origin, names, wanted)

    keys = [find_column(origin, names, key) for key in options.basket_column]
    ignored = {find_column(origin, names, name) for name in options.ignore_column}
    item, label = find(options.item_column), find(options.class_column)
    free = sorted(set(range(len(names))) - {*keys, *ignored, item, label})
    if kind == "long":
        if len(free) == (not keys) + (item is None):
            keys, item = keys or free[:1], free[-1] if item is None else item
        if not keys or item is None:
            option = "--item-column" if keys else "--basket-column and --item-column"
            raise InputError(f"Order lines need {option}. The columns of {origin} are: {listed(names)}.")
        if item in keys:
            raise InputError(f"The column {names[item]!r} cannot be both the basket and the item.")
    elif kind == "baskets":
        if lists and item is None and any({*columns} <= {*names} for columns in _RESULT_COLUMNS):
            raise InputError(
                f"The rows of {origin} are itemsets or rules, not baskets. To make rules from itemsets, call rules() "
                "on the result of mine. To mine these rows as baskets, name their column with --item-column."
            )
        item = _list_column(origin, names, item, sorted(set(lists).intersection([item, *free])))
    elif reading.model:
        trained = set(reading.model.columns)
        ignored |= {column for column in free if names[column] not in trained}
    layout = Layout(kind, names, keys, item, label, frozenset(ignored))
    if kind in ("onehot", "table"):
        _check_names(origin, layout)
    reading.facts.layout, reading.facts.class_column = kind, None if label is None else names[label]
    reading.facts.columns = [names[column] for column in layout.used]
    return layout


def _list_column(origin: str, names: list[str], item: int | None, lists: list[int]) -> int | None:
    if item is not None and item not in lists:
        raise InputError(
            f"The column {names[item]!r} of {origin} holds single items, not lists. "
            f"Say which basket each belongs to with --basket-column, one of: {listed(names)}."
        )
    if item is None and len(lists) > 1:
        choices = listed([names[column] for column in lists])
        raise InputError(f"{origin} has several list columns. Choose with --item-column from: {choices}.")
    return lists[0] if item is None and lists else item


def _check_names(origin: str, layout: Layout) -> None:
    seen = set()
    for column in layout.values:
        name = layout.names[column]
        if not name or name in seen:
            word = column_word(layout.names, column)
            fault = f"repeats the name {name!r}, so two columns have one name" if name else "has no name"
            raise InputError(
                f"Column {column + 1} of {origin} {fault}. "
                f"Name it anew, or use --ignore-column {word}, or --no-header if the first row is data."
            )
        seen.add(name)


def _as_in_training(reading: Reading, origin: str, names: list[str]) -> list[str]:
    """The columns as a classifier knows them. Its class column may be absent."""
    assert reading.model
    known, label = reading.model.columns, reading.model.class_column
    features = [name for name in known if name != label]
    if reading.options.no_header and len(names) == len(features):
        return features
    exact, spelling = set(known), {folded(name): name for name in known}
    names = [name if name in exact else spelling.get(folded(name), name) for name in names]
    present = set(names)
    if absent := [name for name in features if name not in present]:
        raise InputError(f"{origin} lacks columns that the model was trained on: {listed(absent)}.")
    return names
