"""Between the first pass and the second: which items are frequent."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from streamfim.dataset import bins, item_counts
from streamfim.dataset.cleaning import normalised_texts
from streamfim.dataset.dataset import CLASS, Dataset, Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.errors import InputError, LimitError, did_you_mean
from streamfim.options.options import Options, flag_of
from streamfim.runtime.context import Context
from streamfim.scheduler.audit import audit_reading
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.read import Input, column_of

log = logging.getLogger("streamfim")

ITEM_OPTIONS = ("include", "exclude", "antecedent", "consequent")
_NAMES_TO_SUGGEST_FROM = 20_000
_BYTES_PER_CLASS = 600
"""The budget that a class with a long name needs, since the item table may take only half of it."""


@dataclass
class Counted:
    """Every item and class of the input, with its count."""

    shard: Shard
    """With its numbers in bins."""
    items: NameCounts
    classes: NameCounts | None
    bins: list[bins.Bins]
    commonest: dict[str, int]


def count_items(executor: Executor, options: Options, read: Input) -> Counted:
    with executor.recording("count items") as record:
        shard, cuts = read.shard, []
        bin_count = options.bins if options.bins is not None else bins.USUAL_BINS * bool(options.class_column)
        if options.bins and read.facts.layout != "table":
            raise InputError(f"--bins cuts the columns of --layout table, but this input's is {read.facts.layout}.")
        if bin_count and read.facts.layout == "table":
            columns = [name for name in read.facts.columns if name != read.facts.class_column]
            cuts = _choose_bins(executor, shard, normalised_texts(columns, options.fold_case), bin_count)
            shard = executor.each(in_bins, shard, cuts)
        items, classes = NameCounts.of(executor, executor.each(column_of, shard), read.facts.kind), None
        audit_reading(executor, options, read, items)
        if options.class_column:
            classes = NameCounts.of(executor, executor.each(column_of, shard, CLASS), pa.string())
        record.candidates = items.distinct
        if not options.per_class_support:
            record.survivors = items.frequent(options.threshold(read.baskets))
        return Counted(shard, items, classes, cuts, items.commonest(executor))


def _choose_bins(executor: Executor, shard: Shard, columns: Sequence[str], bin_count: int) -> list[bins.Bins]:
    columns = list(dict.fromkeys(columns))
    held = executor.each(bins.Distributions, executor.each(column_of, shard), columns)
    cuts = []
    for group in range(math.ceil(len(columns) / bins.group_size(executor.size))):
        cuts += bins.choose(executor.gather(bins.distributions_of_group, held, group), bin_count)
    return cuts


def in_bins(context: Context, shard: Shard, cuts: list[bins.Bins]) -> Shard:
    return Shard(item_counts.renamed(context, shard.items, bins.Binning(cuts)), shard.columns) if cuts else shard


def named_items(options: Options, option: str) -> list[str]:
    given = getattr(options, option)
    return list(dict.fromkeys(normalised_texts(given, options.fold_case))) if given else []


def check_names(executor: Executor, options: Options, counted: Counted) -> None:
    wanted, items = {option: named_items(options, option) for option in ITEM_OPTIONS}, counted.items
    if not (names := [name for given in wanted.values() for name in given]):
        return
    columns = [items, counted.classes] if counted.classes else [items]
    known = set().union(*(column.counts_of(executor, names) for column in columns))
    for option, given in wanted.items():
        for name in given:
            if name not in known:
                common = [_commonest(executor, column) for column in columns]
                report_absent(option, name, pa.concat_arrays(common[::-1]))
            if option != "exclude" and name in wanted["exclude"]:
                raise InputError(f"{name!r} is given to both {flag_of(option)} and --exclude.")


def report_absent(option: str, name: str, known: pa.Array, what: str = "no item") -> None:
    """An error, but for --exclude: a job that runs every week may well meet a week without that item."""
    error = unknown_item(option, name, known, what)
    if option != "exclude":
        raise error
    log.warning("%s The run goes on.", error)


def unknown_item(option: str, name: str, known: pa.Array, what: str = "no item") -> InputError:
    choices = known[:_NAMES_TO_SUGGEST_FROM].cast(pa.string()).to_pylist()
    return InputError(f"{flag_of(option)}: there is {what} {name!r}.{did_you_mean(name, choices)}")


def frequent_dataset(
    executor: Executor, options: Options, counted: Counted, baskets: int, min_count: int, all_classes: bool
) -> Dataset:
    """Its dictionary has the items that reach `min_count`, and the classes that do, or all of them."""
    dictionary = counted.items.dictionary(executor, min_count, baskets)
    if options.exclude:
        dictionary = dictionary.without(one for name in named_items(options, "exclude") for one in dictionary.ids(name))
    if counted.classes:
        try:
            classes = counted.classes.dictionary(executor, 1 if all_classes else min_count, baskets)
        except LimitError:
            what, size = f"{counted.classes.distinct:,} classes", _BYTES_PER_CLASS * counted.classes.distinct
            raise executor.context.budget.shortage(what, size, instead="check --class-column") from None
        dictionary = dictionary.after_classes(classes)
    item_counts.hold_item_table(executor.context, dictionary.names, dictionary)
    return Dataset(executor.each(with_ids, counted.shard, dictionary.names, dictionary.classes), dictionary)


def with_ids(context: Context, shard: Shard, names: pa.Array, classes: int) -> Shard:
    """The shard, able to be scanned. `names` and `classes` are those of an item dictionary."""
    scanned = Shard(item_counts.with_ids(context, shard.items, names[classes:], classes), dict(shard.columns))
    if CLASS in shard.columns:
        scanned.columns[CLASS] = item_counts.with_ids(context, shard.columns[CLASS], names[:classes], 0)
    if context.workers > 1:
        item_counts.hold_item_table(context, names, scanned)
    return scanned


def ids_of(dictionary: ItemDictionary, names: Sequence[str], classes_first: bool = False) -> list[int] | None:
    """None if one of the items is not frequent. An item and a class may have the same name."""
    ids = [dictionary.ids(name) for name in names]
    return [found[0 if classes_first else -1] for found in ids] if all(ids) else None


def _commonest(executor: Executor, column: NameCounts) -> pa.Array:
    min_count = column.count_of_nth(_NAMES_TO_SUGGEST_FROM) + (column.distinct > _NAMES_TO_SUGGEST_FROM)
    return column.dictionary(executor, min_count, 0).names.cast(pa.string())
