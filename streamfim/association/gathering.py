"""Gathering the itemsets that rules are made from: by mining, or from a finished result."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamfim.arrays.batching import rebatched
from streamfim.arrays.sets import Sets
from streamfim.association.consequents import ANTECEDENT, CONSEQUENT, FREE, check_length
from streamfim.association.generation import needs_comparing
from streamfim.association.rule_input import MOST_INTERMEDIATE, RuleInput
from streamfim.dataset.dataset import Dataset
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.errors import InputError, LimitError
from streamfim.jit.types import U8, Bools
from streamfim.mining.counting import count_sets, most_candidates
from streamfim.mining.database import NO_LIMIT, ConditionalDatabase, Goal
from streamfim.mining.reporter import Wanted
from streamfim.options.options import Options, flag_of
from streamfim.results.expand import expanded
from streamfim.results.metadata import Search
from streamfim.results.result_set import ResultSet
from streamfim.results.rows import Parts, ResultRows, all_rows, stored_parts
from streamfim.runtime.profile import Pass
from streamfim.scheduler.frequent_items import ITEM_OPTIONS, ids_of, named_items, unknown_item
from streamfim.scheduler.miner import Miner
from streamfim.scheduler.plan import Step
from streamfim.scratch.spool import Spool


def least_count(miner: Miner) -> int:
    """The threshold, or with `--per-class-support` that of the smallest class."""
    classes = miner.counted.classes
    return miner.options.threshold(
        min(classes.histogram) if classes and miner.options.per_class_support else miner.input.baskets
    )


def from_baskets(miner: Miner, dataset: Dataset) -> RuleInput:
    """From a dataset at the `least_count`.

    Only the supersets of the wanted items are searched. Their subsets that lack some of those items are
    then counted in the baskets.
    """
    options, context, dictionary = miner.options, miner.executor.context, dataset.dictionary
    required, sides = _constraints(options, dictionary)
    sides[: dictionary.classes] = CONSEQUENT
    searches = (
        _class_searches(miner, dictionary, required) if options.class_column else [(required, least_count(miner))]
    )
    found, size = [], 0
    for ids, threshold in searches:
        goal = Goal(threshold, max_length=miner.goal.max_length)
        wanted = Wanted(goal, max(options.max_results, MOST_INTERMEDIATE))
        mined = miner.search(dataset, ids, wanted, is_last_use=not ids, for_rules=True)
        found.append((expanded(context, mined.found.compact, goal), _units(options, ids or [], sides)))
        size += int(mined.size)
    itemsets = _chained([parts for parts, _ in found])
    subsets, subset_count = itemsets, size << max((len(units) for _, units in found), default=0)
    if subset_count > max(options.max_results, MOST_INTERMEDIATE, 2 * size):
        raise LimitError(
            f"Rules with the {len(required or ())} named items need the counts of {subset_count:,} itemsets. "
            "Name fewer items, raise the support, or raise --max-results."
        )
    if subset_count > size:
        counted = _count_without_required(miner, dataset, found)
        subsets = _chained([itemsets, stored_parts(context, counted)])
    splittable = _selected(itemsets, lambda rows: rows.lengths >= options.min_length)
    return RuleInput(dictionary, splittable, size, subsets, subset_count, sides)


def from_result(options: Options, result: ResultSet, origin: str) -> tuple[RuleInput, int]:
    search, dictionary = result.metadata.search, result.dictionary
    assert search
    _check_complete(search, origin)
    is_given = options.min_support is not None or options.min_count is not None
    min_count = options.threshold(dictionary.baskets) if is_given else search.min_count
    if min_count < search.min_count:
        raise InputError(
            f"{origin} only has the itemsets of count {search.min_count:,} and more, but these rules need "
            f"those of {min_count:,}. Mine again at the lower support."
        )
    for option in ITEM_OPTIONS:
        for name in named_items(options, option):
            if not dictionary.ids(name):
                raise unknown_item(option, name, dictionary.names, "no frequent item")
    required, sides = _constraints(options, dictionary)
    excluded = ids_of(dictionary, named_items(options, "exclude"))

    def is_wanted(rows: ResultRows) -> Bools:
        wanted = (rows.counts >= min_count) & (rows.lengths >= options.min_length)
        for ids, needed in ((required, len(required or ())), (excluded, 0)):
            if ids:
                wanted &= rows.sets.holding(np.isin(rows.sets.items, ids)) == needed
        return wanted & (rows.lengths <= (options.max_length or NO_LIMIT))

    return RuleInput(
        dictionary, _selected(result.parts, is_wanted), result.size, result.parts, result.size, sides
    ), min_count


def _units(options: Options, required: list[int], sides: U8) -> list[list[int]]:
    """The required ids in groups that a rule's side holds all or none of."""
    groups: dict[int, list[int]] = {}
    for item_id in sorted(set(required)):
        is_bound = sides[item_id] != FREE and not needs_comparing(options)
        groups.setdefault(-int(sides[item_id]) if is_bound else item_id, []).append(item_id)
    return list(groups.values())


def _check_complete(search: Search, origin: str) -> None:
    for is_cut, how in (
        (search.kind != "all", f"--kind {search.kind}"),
        (search.min_length > 1, "--min-length"),
        (search.include, "--include"),
    ):
        if is_cut:
            raise InputError(
                f"{origin} was mined with {how}, so it lacks subsets whose counts the rules need. "
                "Mine again without that option, or make the rules from the baskets."
            )


def _constraints(options: Options, dictionary: ItemDictionary) -> tuple[list[int] | None, U8]:
    """The ids that every rule holds (None if one is not frequent), and each id's side."""
    names = {option: named_items(options, option) for option in ("include", "antecedent", "consequent")}
    for name in set(names["antecedent"]) & set(names["consequent"]):
        raise InputError(f"{name!r} is given to both {flag_of('antecedent')} and {flag_of('consequent')}.")
    check_length(len({name for named in names.values() for name in named}))
    include, antecedent = (ids_of(dictionary, names[option]) for option in ("include", "antecedent"))
    consequent = ids_of(dictionary, names["consequent"], classes_first=True)
    if options.class_column and any(item_id >= dictionary.classes for item_id in consequent or ()):
        classes = ", ".join(dictionary.names[: dictionary.classes].to_pylist())
        raise InputError(f"With --class-column, --consequent must be one of: {classes}.")
    sides = np.zeros(len(dictionary), np.uint8)
    sides[antecedent or []], sides[consequent or []] = ANTECEDENT, CONSEQUENT
    if include is None or antecedent is None or consequent is None:
        return None, sides
    return sorted({*include, *antecedent, *consequent}), sides


def _class_searches(
    miner: Miner, dictionary: ItemDictionary, required: list[int] | None
) -> list[tuple[list[int] | None, int]]:
    """For each class that can have rules: the ids that they hold, and their threshold."""
    options, named = miner.options, [one for one in required or () if one < dictionary.classes]
    if required is None or len(named) > 1:
        return []
    excluded = {one for name in named_items(options, "exclude") for one in dictionary.ids(name)}
    frequent = np.flatnonzero(dictionary.counts[: dictionary.classes] >= least_count(miner)).tolist()
    return [
        (
            [one, *required],
            options.threshold(int(dictionary.counts[one]) if options.per_class_support else dictionary.baskets),
        )
        for one in frequent
        if one not in excluded and one in (named or [one])
    ]


def _count_without_required(miner: Miner, dataset: Dataset, found: list[tuple[Parts, list[list[int]]]]) -> Spool:
    executor, context, counted = miner.executor, miner.executor.context, miner.executor.context.spool()
    everything = ConditionalDatabase.of_all(dataset.dictionary.counts, dataset.dictionary.baskets)

    def reduced() -> Iterator[Sets]:
        for parts, required in found:
            for size in range(1, len(required) + 1):
                for omitted in itertools.combinations(required, size):
                    for piece in all_rows(parts):
                        sets = piece.sets.keeping(~np.isin(piece.sets.items, np.concatenate(omitted)))
                        yield sets.select(sets.lengths > 0)

    def sweep(batch: Sets, record: Pass) -> np.ndarray:
        record.candidates = batch.size
        return np.sum(executor.gather(count_sets, dataset.shard, everything, batch), axis=0)

    pieces = ((sets, sets.offsets + np.arange(sets.size + 1)) for sets in reduced())
    for number, batch in enumerate(rebatched(pieces, most_candidates(context, 4) * 3, Sets.slice, Sets.joined)):
        with executor.scope(f"batch {number}"):
            rows = ResultRows(
                batch, Step("count antecedents", functools.partial(sweep, batch)).execute(executor)[:, None]
            )
        for start in range(0, rows.size, step := math.ceil(rows.size / 16)):
            rows.slice(start, start + step).store(counted)
    return counted


def _chained(sources: Sequence[Parts]) -> Parts:
    return lambda: itertools.chain.from_iterable(parts() for parts in sources)


def _selected(parts: Parts, is_wanted: Callable[[ResultRows], Bools]) -> Parts:
    return lambda: ((rows.select(is_wanted(rows)) for rows in part if rows.size) for part in parts())
