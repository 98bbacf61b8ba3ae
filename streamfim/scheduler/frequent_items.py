"""Between the first pass and the second: which items are frequent."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamfim.config.job import Job, flag_of
from streamfim.dataset import bins, item_counts
from streamfim.dataset.cleaning import normalised_texts
from streamfim.dataset.item_dictionary import Catalog
from streamfim.errors import InputError, did_you_mean
from streamfim.mining.sweep import Stored
from streamfim.runtime.context import Site
from streamfim.scheduler.executor import Team
from streamfim.scheduler.read import Input, Spooled
from streamfim.scratch.spool import Spool

log = logging.getLogger("streamfim")

ITEM_OPTIONS = ("include", "exclude", "antecedent", "consequent")
_NAMES_TO_SUGGEST_FROM = 20_000


@dataclass
class Items:
    """Every item of the input, with its count."""

    editions: Spool
    totals: Spool
    histogram: Counter[int]
    bins: list[bins.Bins]

    @property
    def distinct(self) -> int:
        return self.histogram.total()

    def count_of_nth(self, place: int) -> int:
        """Or that of the rarest item, if there are fewer."""
        counts = sorted(self.histogram, reverse=True)
        reached = np.cumsum([self.histogram[count] for count in counts]).searchsorted(place)
        return counts[min(int(reached), len(counts) - 1)] if counts else 1

    def frequent(self, min_count: int) -> int:
        return sum(items for count, items in self.histogram.items() if count >= min_count)


def total_items(team: Team, job: Job, read: Input) -> Items:
    with team.recording("count items") as record:
        editions, cuts = team.each(_editions, read.spooled), []
        bin_count = job.bins if job.bins is not None else bins.USUAL_BINS * bool(job.class_column)
        if job.bins and read.facts.layout != "table":
            raise InputError(f"--bins cuts the columns of --layout table, but this input's is {read.facts.layout}.")
        if bin_count and read.facts.layout == "table":
            columns = [name for name in read.facts.columns if name != read.facts.class_column]
            values = team.gather(bins.numeric_values, editions, normalised_texts(columns, job.fold_case))
            cuts = bins.choose(values, bin_count)
            editions = team.each(item_counts.rename_all, editions, bins.Binning(cuts))
        parts = team.gather(item_counts.partition_count, read.edition_bytes)[0]
        totals = team.each(item_counts.add_up, team.shuffle(team.each(item_counts.scatter_counts, editions, parts)))
        items = Items(editions, totals, sum(team.gather(item_counts.histogram, totals), Counter()), cuts)
        record.candidates = items.distinct
        if not job.per_class_support:
            record.survivors = items.frequent(job.threshold(read.baskets))
    return items


def named_items(job: Job, option: str) -> list[str]:
    given = getattr(job, option)
    return list(dict.fromkeys(normalised_texts(given, job.fold_case))) if given else []


def check_names(team: Team, job: Job, read: Input, items: Items) -> None:
    wanted = {option: named_items(job, option) for option in ITEM_OPTIONS}
    if not (names := [name for given in wanted.values() for name in given]):
        return
    known = set().union(*team.gather(item_counts.known_names, items.totals, read.facts.kind, names))
    for option, given in wanted.items():
        for name in given:
            if name not in known:
                is_cut = items.distinct > _NAMES_TO_SUGGEST_FROM
                common = _frequent(team, read, items, items.count_of_nth(_NAMES_TO_SUGGEST_FROM) + is_cut)
                report_absent(option, name, common.names)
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


def frequent_items(team: Team, job: Job, read: Input, items: Items, min_count: int) -> tuple[Catalog, Stored]:
    catalog = _frequent(team, read, items, min_count)
    if job.exclude:
        catalog = catalog.without(label for name in named_items(job, "exclude") for label in catalog.labels(name))
    item_counts.hold_item_table(team.site, catalog.keys, catalog)
    return catalog, team.each(labelled, read.spooled, items.editions, catalog.keys)


def labelled(site: Site, spooled: Spooled, editions: Spool, keys: pa.Array) -> Stored:
    stored = Stored(spooled.baskets, item_counts.label_editions(site, editions, keys))
    if site.sites > 1:
        item_counts.hold_item_table(site, keys, stored)
    return stored


def labels_of(catalog: Catalog, names: Sequence[str], classes_first: bool = False) -> list[int] | None:
    """None if one of the items is not frequent. An item and a class may have the same name."""
    labels = [catalog.labels(name) for name in names]
    return [found[0 if classes_first else -1] for found in labels] if all(labels) else None


def _frequent(team: Team, read: Input, items: Items, min_count: int) -> Catalog:
    names, counts = zip(*team.gather(item_counts.frequent, items.totals, min_count, read.facts.kind), strict=True)
    return Catalog.in_order(pa.concat_arrays(names), np.concatenate(counts), read.baskets)


def _editions(site: Site, spooled: Spooled) -> Spool:
    return spooled.editions
