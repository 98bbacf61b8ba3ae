"""The first pass: the source is read, once, into a spool of numbered baskets."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamfim.arrays.name_table import Names
from streamfim.arrays.sets import Sets
from streamfim.config.job import Job
from streamfim.dataset import item_counts
from streamfim.dataset.cleaning import CLASS_MARK
from streamfim.dataset.local_dictionary import Vocabulary
from streamfim.dataset.renaming import MapEffect, Usage
from streamfim.errors import InputError
from streamfim.jit.types import U8
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.mining.sweep import Stored
from streamfim.runtime.context import Site
from streamfim.scheduler.executor import Team
from streamfim.scratch import records
from streamfim.scratch.partitions import Dealer, Partitions
from streamfim.scratch.spool import Key, Spool
from streamfim.sources import grouping, source
from streamfim.sources.files import stamp
from streamfim.sources.item_map import read_item_map
from streamfim.sources.reading import BLANK_ROWS, BYTES_PER_CELL, INCOMPLETE_LINES, Baskets, Chunks, Facts, Reading
from streamfim.sources.source import Source
from streamfim.stores import Filter, store_named

_LONGEST_TO_HASH_EARLY = 2_000
_EARLY_FILTER_SHARE = 0.4


@dataclass
class Spooled:
    """One site's share of the input."""

    baskets: Spool
    editions: Spool


@dataclass
class Input:
    """The input as a whole."""

    spooled: Spooled
    facts: Facts
    baskets: int
    entries: int
    longest: int
    edition_bytes: int
    bitset: U8 | None = None
    """Of the store's first filter, if that was filled during the read."""


def read_input(team: Team, job: Job, origin: Source, model: Facts | None = None) -> Input:
    stamps = [stamp(file) for file in origin] if isinstance(origin, list) else []
    try:
        found = _read(team, job, origin, model, split_files=True)
    except InputError:
        if team.size == 1:
            raise
        # A file may have been cut inside a quoted field. Reading it whole also gives true line numbers.
        found = _read(team, job, origin, model, split_files=False)
    for file, before in zip(origin if stamps else (), stamps, strict=True):
        if stamp(file) != before:
            raise InputError(f"{file} changed while it was being read. Run the job again when it is complete.")
    if not found.baskets:
        name = "The input" if len(stamps) != 1 or origin[0] == "-" else origin[0]
        skipped = ", ".join(f"{count:,} {what}" for what, count in found.facts.skipped.items())
        raise InputError(f"{name} has no baskets" + (f" (skipped: {skipped})." if skipped else ": it is empty."))
    if found.facts.item_map and not found.facts.item_map.renamed and job.command not in ("recommend", "predict"):
        raise InputError(f"None of the items is in the first column of the item map {job.item_map}.")
    return found


def _read(team: Team, job: Job, origin: Source, model: Facts | None, split_files: bool) -> Input:
    with team.recording("read", reads="source") as record:
        spooler = team.each(_Spooler, job, origin, model, split_files)
        team.each(_read_source, spooler)
        if not job.is_long:
            record.store = team.gather(_finish, spooler)[0]
    if job.is_long:
        with team.recording("group order lines") as record:
            team.each(_group_lines, spooler, team.shuffle(team.each(_take_lines, spooler)))
            record.store = team.gather(_finish, spooler)[0]
    totals = team.gather(_totals, spooler)
    found = Input(
        team.each(_spooled, spooler),
        Facts.joined([site.facts for site in totals]),
        sum(site.baskets for site in totals),
        sum(site.entries for site in totals),
        max(site.longest for site in totals),
        sum(site.edition_bytes for site in totals),
        totals[0].bitset,
    )
    if usages := [site.map_usage for site in totals if site.map_usage]:
        found.facts.item_map = MapEffect.of(usages, _distinct_items(team, found))
    return found


def _distinct_items(team: Team, read: Input) -> int:
    """Before numbers are put in bins, and without the classes."""
    with team.recording("count renamed items"):
        parts = team.gather(item_counts.partition_count, read.edition_bytes)[0]
        return sum(team.gather(_count_names, team.shuffle(team.each(_scatter_names, read.spooled, parts))))


def _scatter_names(site: Site, spooled: Spooled, parts: int) -> Partitions:
    return item_counts.scatter_counts(site, spooled.editions, parts)


def _count_names(site: Site, partitions: Partitions) -> int:
    totals = map(item_counts.counted_names, item_counts.add_up(site, partitions))
    return sum(int(np.count_nonzero(names.data[names.starts] != ord(CLASS_MARK))) for names, _ in totals)


@dataclass
class _Totals:
    facts: Facts
    baskets: int = 0
    entries: int = 0
    longest: int = 0
    edition_bytes: int = 0
    bitset: U8 | None = None
    map_usage: Usage | None = None


class _Spooler:
    def __init__(self, site: Site, job: Job, origin: Source, model: Facts | None, split_files: bool) -> None:
        self.site, self.origin = site, origin
        self.reading = Reading(site, job, model, split_files)
        self.spooled = Spooled(site.spool(), site.spool())
        self.totals = _Totals(self.reading.facts)
        self.size = source.total_bytes(origin)
        self.lines: Partitions = grouping.new_line_partitions(site, self.size) if job.is_long else []
        self.item_map = read_item_map(self.reading, job.item_map) if job.item_map else None
        cleaner, editions = self.reading.cleaner, itertools.count()
        has_room = job.store == "auto" and not job.is_long and site.share(1) >= 128 * MIB
        self._vocabulary_bytes = site.share(0.35 if has_room else 0.2)
        self.vocabularies = [
            Vocabulary(site, cleaner, self.item_map, self.spooled.editions, editions, self._vocabulary_bytes)
            for _ in range(site.threads)
        ]
        self._lock = threading.Lock()
        self._next_estimate = 64 * MIB

    @functools.cached_property
    def early_filter(self) -> Filter | None:
        """It needs the threshold at the end of the read, and items that are not renamed afterwards."""
        job, site = self.reading.job, self.site
        is_settled = job.top is None and not job.class_column and not job.bins
        if job.store == "auto" or site.sites > 1 or not is_settled:
            return None
        # The buffers are granted by now. The vocabularies, the tables of keys and the pages to come still grow.
        spare = max(0, site.ledger.ungranted - site.threads * self._vocabulary_bytes) // 2
        memory = min(int(_EARLY_FILTER_SHARE * site.working), spare + 4096, 4 * (self.size or 1 << 40) + 4096)
        return store_named(job.store).early_filter(site, memory, job.min_count)

    def take(self, tasks: Iterable[Chunks]) -> None:
        def work(task: tuple[int, Chunks], thread: int) -> None:
            for piece, chunk in enumerate(task[1]):
                self.site.check()
                if isinstance(chunk, Baskets):
                    self._spool(chunk, (task[0], piece), thread)
                elif dealer:
                    self.reading.skip(INCOMPLETE_LINES, records.scatter(*chunk, dealer))
                self._estimate_space()

        cells = min(self.reading.cells_per_chunk, 16 * (self.size or 1 << 40))
        with (
            self.site.buffers(BYTES_PER_CELL * cells),
            Dealer(self.lines, self.site.working // 5) if self.lines else contextlib.nullcontext() as dealer,
        ):
            self.site.each(enumerate(tasks), work)

    def _spool(self, chunk: Baskets, key: Key, thread: int) -> None:
        vocabulary, reading = self.vocabularies[thread], self.reading
        numbered = vocabulary.number(chunk.rows, reading.facts.kind, chunk.keep_empty)
        if numbered is None:
            for half in itertools.pairwise([0, chunk.rows.size // 2, chunk.rows.size]):
                self._spool(
                    Baskets(chunk.rows.slice(*half), chunk.keep_empty, chunk.keys and chunk.keys.slice(*half)),
                    key,
                    thread,
                )
            return
        baskets, missing = numbered
        if reading.job.is_long:
            reading.skip(INCOMPLETE_LINES, missing)
        else:
            reading.skip(BLANK_ROWS, chunk.rows.size - baskets.size)
        keys = () if chunk.keys is None else chunk.keys.gather()
        Stored(self.spooled.baskets).add(key, baskets, vocabulary.edition, *keys)
        longest = int(baskets.lengths.max(initial=0))
        with self._lock:
            self.totals.baskets += baskets.size
            self.totals.entries += len(baskets.items)
            self.totals.longest = max(self.totals.longest, longest)
            early_filter = self.early_filter if self.totals.longest <= _LONGEST_TO_HASH_EARLY else None
        if early_filter:
            early_filter.add(Sets(vocabulary.hashes()[baskets.items], baskets.offsets), thread)

    def _estimate_space(self) -> None:
        """From how much of the input has been read, and how much scratch data that gave."""
        done, total = self.site.profile.progress.done, self.site.profile.progress.total
        if total and done >= self._next_estimate:
            self._next_estimate = 2 * done
            held = self.spooled.baskets.tape.size + sum(partition.tape.size for partition in self.lines)
            self.site.scratch.expect(int(held * max(0, total - done) / done))


def _read_source(site: Site, spooler: _Spooler) -> None:
    site.profile.begin_sweep(spooler.size and spooler.size // site.sites)
    spooler.take(source.tasks(spooler.reading, spooler.origin))
    site.profile.current.bytes_read = site.profile.progress.done


def _take_lines(site: Site, spooler: _Spooler) -> Partitions:
    lines, spooler.lines = spooler.lines, []
    return lines


def _group_lines(site: Site, spooler: _Spooler, lines: Partitions) -> None:
    site.profile.begin_sweep(sum(partition.tape.size for partition in lines))
    with site.buffers(grouping.BYTES_PER_PART_BYTE * grouping.part_bytes(site)):
        tables = [Names(site.ledger, component=BUFFERS) for _ in range(site.threads)]
        spooler.take(grouping.baskets_of(spooler.reading, lines.pop(), tables) for _ in range(len(lines)))


def _finish(site: Site, spooler: _Spooler) -> str | None:
    """Returns the store's name if its first filter was filled."""
    job, totals = spooler.reading.job, spooler.totals
    while spooler.vocabularies:
        spooler.vocabularies.pop().close()
    totals.map_usage = spooler.item_map.usage if spooler.item_map else None
    totals.edition_bytes = spooler.spooled.editions.tape.size
    # A very long basket has too many pairs until its rare items are dropped, so it needs a later sweep.
    if spooler.early_filter and totals.longest <= _LONGEST_TO_HASH_EARLY:
        totals.bitset = spooler.early_filter.bitset(job.threshold(totals.baskets))
        site.profile.current.bucket_fill = fill_of(totals.bitset)
    spooler.early_filter = None
    return None if totals.bitset is None else job.store


def fill_of(bitset: U8) -> float:
    return (
        sum(int(np.bitwise_count(bitset[at : at + MIB]).sum()) for at in range(0, len(bitset), MIB)) / len(bitset) / 8
    )


def _totals(site: Site, spooler: _Spooler) -> _Totals:
    return spooler.totals


def _spooled(site: Site, spooler: _Spooler) -> Spooled:
    return spooler.spooled
