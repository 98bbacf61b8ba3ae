"""Gathering the itemsets that rules are made from: by mining, or from a finished result."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamfim.arrays.sets import Sets, ranges_within
from streamfim.association.consequents import ANTECEDENT, CONSEQUENT, FREE, check_length
from streamfim.association.generation import needs_comparing
from streamfim.association.rule_input import MOST_INTERMEDIATE, Material
from streamfim.config.job import Job, flag_of
from streamfim.dataset import item_counts
from streamfim.dataset.item_dictionary import Catalog
from streamfim.errors import InputError, LimitError
from streamfim.jit.types import U8, Bools
from streamfim.mining.counting import count_sets, most_candidates
from streamfim.mining.database import NO_LIMIT, Goal, Prefix, Problem
from streamfim.mining.reporter import Wanted
from streamfim.mining.sweep import Stored
from streamfim.results.expand import expanded
from streamfim.results.metadata import Search
from streamfim.results.result_set import Listing
from streamfim.results.rows import Parts, Rows, all_rows, stored_parts
from streamfim.runtime.profile import Pass
from streamfim.scheduler.frequent_items import ITEM_OPTIONS, labels_of, named_items, unknown_item
from streamfim.scheduler.miner import Miner
from streamfim.scheduler.plan import Step
from streamfim.scratch.spool import Spool


def from_baskets(miner: Miner) -> tuple[Material, int]:
    """Also returns the least count.

    Only the supersets of the wanted items are searched. Their subsets that lack some of those items are
    then counted in the baskets.
    """
    job, site = miner.job, miner.team.site
    thresholds = _class_thresholds(miner) if job.class_column else {}
    min_count = min(thresholds.values(), default=miner.goal.min_count)
    catalog, stored = miner.frequent(min_count)
    required, sides = _constraints(job, catalog)
    searches: list[tuple[list[int] | None, int]] = [(required, min_count)]
    if job.class_column:
        sides[: catalog.classes] = CONSEQUENT
        named = [label for label in required or () if label < catalog.classes]
        searches = [
            (None if required is None else [label, *required], thresholds[catalog.keys[label].as_py()])
            for label in (range(catalog.classes) if not named else named[:1] * (len(named) == 1))
        ]
    found, size = [], 0
    for labels, threshold in searches:
        goal = Goal(threshold, max_length=miner.goal.max_length)
        wanted = Wanted(goal, max(job.max_results, MOST_INTERMEDIATE))
        mined = miner.search(
            catalog, stored, labels, wanted, is_last_use=not (labels or job.class_column), for_rules=True
        )
        found.append((expanded(site, mined.found.families, goal), _units(job, labels or [], sides)))
        size += int(mined.size)
    itemsets = _chained([parts for parts, _ in found])
    subsets, subset_count = itemsets, size << max((len(units) for _, units in found), default=0)
    if subset_count > max(job.max_results, MOST_INTERMEDIATE, 2 * size):
        raise LimitError(
            f"Rules with the {len(required or ())} named items need the counts of {subset_count:,} itemsets. "
            "Name fewer items, raise the support, or raise --max-results."
        )
    if subset_count > size:
        counted = _count_without_required(miner, catalog, stored, found)
        subsets = _chained([itemsets, stored_parts(site, counted)])
    splittable = _selected(itemsets, lambda rows: rows.lengths >= job.min_length)
    return Material(catalog, splittable, size, subsets, subset_count, sides), min_count


def from_result(job: Job, result: Listing, origin: str) -> tuple[Material, int]:
    search, catalog = result.metadata.search, result.catalog
    assert search
    _check_complete(search, origin)
    is_given = job.min_support is not None or job.min_count is not None
    min_count = job.threshold(catalog.baskets) if is_given else search.min_count
    if min_count < search.min_count:
        raise InputError(
            f"{origin} only has the itemsets of count {search.min_count:,} and more, but these rules need "
            f"those of {min_count:,}. Mine again at the lower support."
        )
    for option in ITEM_OPTIONS:
        for name in named_items(job, option):
            if not catalog.labels(name):
                raise unknown_item(option, name, catalog.names, "no frequent item")
    required, sides = _constraints(job, catalog)
    excluded = labels_of(catalog, named_items(job, "exclude"))

    def is_wanted(rows: Rows) -> Bools:
        wanted = (rows.figures[:, 0] >= min_count) & (rows.lengths >= job.min_length)
        for labels, needed in ((required, len(required or ())), (excluded, 0)):
            if labels:
                wanted &= rows.sets.holding(np.isin(rows.sets.items, labels)) == needed
        return wanted & (rows.lengths <= (job.max_length or NO_LIMIT))

    return Material(
        catalog, _selected(result.parts, is_wanted), result.size, result.parts, result.size, sides
    ), min_count


def _units(job: Job, required: list[int], sides: U8) -> list[list[int]]:
    """The required labels in groups that a rule's side holds all or none of."""
    groups: dict[int, list[int]] = {}
    for label in sorted(set(required)):
        is_bound = sides[label] != FREE and not needs_comparing(job)
        groups.setdefault(-int(sides[label]) if is_bound else label, []).append(label)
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


def _constraints(job: Job, catalog: Catalog) -> tuple[list[int] | None, U8]:
    """The labels that every rule holds (None if one is not frequent), and each label's side."""
    names = {option: named_items(job, option) for option in ("include", "antecedent", "consequent")}
    for name in set(names["antecedent"]) & set(names["consequent"]):
        raise InputError(f"{name!r} is given to both {flag_of('antecedent')} and {flag_of('consequent')}.")
    check_length(len({name for named in names.values() for name in named}))
    include, antecedent = (labels_of(catalog, names[option]) for option in ("include", "antecedent"))
    consequent = labels_of(catalog, names["consequent"], classes_first=True)
    if job.class_column and any(label >= catalog.classes for label in consequent or ()):
        classes = ", ".join(catalog.names[: catalog.classes].to_pylist())
        raise InputError(f"With --class-column, --consequent must be one of: {classes}.")
    sides = np.zeros(len(catalog), np.uint8)
    sides[antecedent or []], sides[consequent or []] = ANTECEDENT, CONSEQUENT
    if include is None or antecedent is None or consequent is None:
        return None, sides
    return sorted({*include, *antecedent, *consequent}), sides


def _class_thresholds(miner: Miner) -> dict[str, int]:
    job, counts = miner.job, class_counts(miner)
    if job.per_class_support:
        return {name: job.threshold(count) for name, count in counts.items()}
    return dict.fromkeys(counts, miner.goal.min_count)


def class_counts(miner: Miner) -> dict[str, int]:
    counts = {
        name: count
        for site in miner.team.gather(item_counts.classes, miner.items.totals)
        for name, count in site.items()
    }
    if not counts:
        raise InputError(f"The class column {miner.job.class_column!r} is empty in every row.")
    return dict(sorted(counts.items()))


def _count_without_required(
    miner: Miner, catalog: Catalog, stored: Stored, found: list[tuple[Parts, list[list[int]]]]
) -> Spool:
    team, site, counted = miner.team, miner.team.site, miner.team.site.spool()
    everything = Problem(
        np.arange(len(catalog), dtype=np.uint32), catalog.counts, len(catalog), Prefix(catalog.baskets)
    )

    def reduced() -> Iterator[Sets]:
        for parts, required in found:
            for size in range(1, len(required) + 1):
                for omitted in itertools.combinations(required, size):
                    for piece in all_rows(parts):
                        sets = piece.sets.keeping(~np.isin(piece.sets.items, np.concatenate(omitted)))
                        yield sets.select(sets.lengths > 0)

    def sweep(batch: Sets, record: Pass) -> np.ndarray:
        record.candidates = batch.size
        return np.sum(team.gather(count_sets, stored, everything, batch), axis=0)

    for number, batch in enumerate(_batched(reduced(), most_candidates(site, 4) * 3)):
        with team.scope(f"batch {number}"):
            rows = Rows(batch, Step("count antecedents", functools.partial(sweep, batch)).execute(team)[:, None])
        for start in range(0, rows.size, step := math.ceil(rows.size / 16)):
            rows.slice(start, start + step).store(counted)
    return counted


def _batched(pieces: Iterator[Sets], most: int) -> Iterator[Sets]:
    """Cut where the sets themselves say, so that a resumed run takes the same steps."""
    held: list[Sets] = []
    for sets in pieces:
        held.append(sets)
        while sum(len(piece.items) + piece.size for piece in held) > most:
            joined = Sets.joined(held)
            _, stop = next(ranges_within(joined.offsets + np.arange(joined.size + 1), most))
            yield joined.slice(0, stop)
            held = [joined.slice(stop, joined.size)]
    if any(piece.size for piece in held):
        yield Sets.joined(held)


def _chained(sources: Sequence[Parts]) -> Parts:
    return lambda: itertools.chain.from_iterable(parts() for parts in sources)


def _selected(parts: Parts, is_wanted: Callable[[Rows], Bools]) -> Parts:
    return lambda: ((rows.select(is_wanted(rows)) for rows in part if rows.size) for part in parts())
