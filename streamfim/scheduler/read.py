"""The first pass: the source is read, once, into shards of encoded baskets."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamfim.dataset.dataset import Column, Shard
from streamfim.dataset.renaming import MapEffect
from streamfim.errors import InputError, LimitError
from streamfim.jit.types import U8
from streamfim.mining.nodes import MOST_BASKETS
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.encoder import Encoder, Totals
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.pairs import fill_of
from streamfim.sources.files import stamp
from streamfim.sources.reading import MINING, Facts, Purpose
from streamfim.sources.row_sample import RowSample
from streamfim.sources.source import Source


@dataclass
class Input:
    """The input as a whole, before it is known which items are frequent."""

    shard: Shard
    facts: Facts
    baskets: int
    entries: int
    longest: int
    single_baskets: int
    """Those with fewer than two items."""
    sample: RowSample
    first_baskets: list[list[str]]
    files: int
    bitset: U8 | None = None
    """Of the store's first filter, if that was filled during the read."""


def read_input(executor: Executor, options: Options, origin: Source, purpose: Purpose = MINING) -> Input:
    stamps = [stamp(file) for file in origin] if isinstance(origin, list) else []
    try:
        found = _read(executor, options, origin, purpose, split_files=True)
    except InputError:
        if executor.size == 1:
            raise
        # A file may have been cut inside a quoted field. Reading it whole also gives true line numbers.
        found = _read(executor, options, origin, purpose, split_files=False)
    for file, before in zip(origin if stamps else (), stamps, strict=True):
        if stamp(file) != before:
            raise InputError(f"{file} changed while it was being read. Run the job again when it is complete.")
    if not found.baskets:
        name = "The input" if len(stamps) != 1 or origin[0] == "-" else origin[0]
        skipped = ", ".join(f"{count:,} {what}" for what, count in found.facts.skipped.items())
        raise InputError(f"{name} has no baskets" + (f" (skipped: {skipped})." if skipped else ": it is empty."))
    if found.baskets > MOST_BASKETS:
        raise LimitError(f"The input has {found.baskets:,} baskets. The limit is {MOST_BASKETS:,}.")
    if found.facts.item_map and not found.facts.item_map.renamed and not purpose.keeps_rows:
        raise InputError(f"None of the items is in the first column of the item map {options.item_map}.")
    return found


def column_of(context: Context, shard: Shard, name: str | None = None) -> Column:
    """For an executor to call: a named column, or else the items."""
    return shard.items if name is None else shard.columns[name]


def _read(executor: Executor, options: Options, origin: Source, purpose: Purpose, split_files: bool) -> Input:
    def finish(record: Pass) -> list[Totals]:
        totals = executor.gather(_call, encoder, Encoder.finish)
        if totals[0].bitset is not None:
            record.store, record.bucket_fill = options.store, fill_of(totals[0].bitset)
        return totals

    with executor.recording("read", reads="source") as record:
        encoder = executor.each(Encoder, options, origin, purpose, split_files)
        executor.each(_call, encoder, Encoder.read)
        totals = [] if options.is_long else finish(record)
    if options.is_long:
        with executor.recording("group order lines") as record:
            lines = executor.shuffle(executor.each(_call, encoder, Encoder.take_lines))
            executor.each(_call, encoder, Encoder.group, lines)
            totals = finish(record)
    found = Input(
        executor.each(_call, encoder, operator.attrgetter("shard")),
        Facts.joined([part.facts for part in totals]),
        sum(part.baskets for part in totals),
        sum(part.entries for part in totals),
        max(part.longest for part in totals),
        sum(part.single_baskets for part in totals),
        RowSample.joined([part.sample for part in totals]),
        next((part.first_baskets for part in totals if part.first_baskets), []),
        len(origin) if isinstance(origin, list) else 1,
        totals[0].bitset,
    )
    if usages := [part.map_usage for part in totals if part.map_usage]:
        # The later count will not do, since it follows the cutting of numbers into bins.
        with executor.recording("count renamed items"):
            counts = NameCounts.of(executor, executor.each(column_of, found.shard), found.facts.kind)
        found.facts.item_map = MapEffect.of(usages, counts.distinct)
    return found


def _call(context: Context, encoder: Encoder, method: Callable[..., Any], *arguments: Any) -> Any:
    return method(encoder, *arguments)
