"""One worker's part in the read: the readers' chunks become a shard of encoded baskets."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.sets import Sets
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset.dataset import CLASS, KEY, Column, Shard
from streamfim.dataset.local_dictionary import LocalDictionary
from streamfim.dataset.renaming import Renaming, Usage
from streamfim.jit.types import U8
from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import Partitions, PartitionWriter
from streamfim.scratch.spool import Key
from streamfim.sources import grouping, source
from streamfim.sources.first_baskets import FirstBaskets
from streamfim.sources.item_map import read_item_map
from streamfim.sources.misreading import Misreading
from streamfim.sources.reading import (
    BLANK_ROWS,
    BYTES_PER_CELL,
    INCOMPLETE_LINES,
    NO_CLASS,
    Baskets,
    Chunks,
    Facts,
    Lines,
    Purpose,
    Reading,
)
from streamfim.sources.row_sample import SAMPLER_BYTES, RowSample, RowSampler
from streamfim.sources.source import Source
from streamfim.stores import Filter, store_named

_LONGEST_TO_HASH_EARLY = 2_000
"""A longer basket has too many pairs until its rare items are dropped, so its filter needs a later sweep."""
_ROOMY_THREAD_BYTES = 128 * MIB
_TRIAL_CHUNKS = 2
"""Of the first two tasks, so that an empty first file does no harm."""


@dataclass
class Totals:
    """What one worker has read."""

    facts: Facts
    baskets: int = 0
    entries: int = 0
    longest: int = 0
    bitset: U8 | None = None
    map_usage: Usage | None = None
    single_baskets: int = 0
    sample: RowSample = field(default_factory=RowSample)
    first_baskets: list[list[str]] = field(default_factory=list)


class Encoder:
    """Its methods run in turn: `read`, for order lines `take_lines` and `group`, and `finish`."""

    def __init__(self, context: Context, options: Options, origin: Source, purpose: Purpose, split_files: bool) -> None:
        self._context, self._origin = context, origin
        self._reading = Reading(context, options, purpose, split_files)
        self._size = source.total_bytes(origin)
        self._lines: Partitions = grouping.new_line_partitions(context, self._size) if options.is_long else []
        self._item_map = read_item_map(self._reading, options.item_map) if options.item_map else None
        is_plain = options.store == "auto" and not options.is_long and not options.class_column
        is_roomy = is_plain and context.share(1) >= _ROOMY_THREAD_BYTES
        self._dictionary_bytes = context.share(shares.ROOMY_DICTIONARIES if is_roomy else shares.DICTIONARIES)
        self.shard = Shard(Column(context.spool(), context.spool()))
        self.totals = Totals(self._reading.facts)
        self._items = self._local_dictionaries(self.shard.items, self._item_map, self._dictionary_bytes)
        self._classes: list[LocalDictionary] = []
        if self._reading.has_classes:
            self.shard.columns[CLASS] = Column(context.spool(), context.spool())
            self._classes = self._local_dictionaries(
                self.shard.columns[CLASS], None, context.share(shares.CLASS_DICTIONARIES)
            )
        if options.is_long and purpose.keeps_rows:
            self.shard.columns[KEY] = Column(context.spool())
        self._lock = threading.Lock()
        self._next_estimate = 64 * MIB
        self._is_trial = purpose.is_trial
        self._first_baskets = FirstBaskets(self._reading)
        self._samplers: dict[int, RowSampler] = {}

    def read(self) -> None:
        profile = self._context.profile
        profile.begin_sweep(self._size and self._size // self._context.workers)
        tasks: Iterable[Chunks] = source.tasks(self._reading, self._origin)
        if self._is_trial:
            tasks = (itertools.islice(task, _TRIAL_CHUNKS) for task in itertools.islice(tasks, _TRIAL_CHUNKS))
        try:
            self._take(tasks, is_source=True)
        except Misreading as misreading:
            misreading.start = self._reading.facts.start or misreading.start
            raise
        profile.current.bytes_read = profile.progress.done

    def take_lines(self) -> Partitions:
        lines, self._lines = self._lines, []
        return lines

    def group(self, lines: Partitions) -> None:
        context = self._context
        context.profile.begin_sweep(sum(partition.nbytes for partition in lines))
        with context.buffers(grouping.BYTES_PER_PART_BYTE * grouping.part_bytes(context)):
            tables = [NameTable(context.ledger, component=BUFFERS) for _ in range(context.threads)]
            self._take(grouping.baskets_of(self._reading, lines.pop(), tables) for _ in range(len(lines)))

    def finish(self) -> Totals:
        for dictionaries in (self._items, self._classes):
            while dictionaries:
                dictionaries.pop().close()
        totals = self.totals
        totals.first_baskets = self._first_baskets.baskets
        totals.sample, self._samplers = RowSample.joined([one.sample() for one in self._samplers.values()]), {}
        totals.map_usage = self._item_map.usage if self._item_map else None
        if self._early_filter and totals.longest <= _LONGEST_TO_HASH_EARLY:
            totals.bitset = self._early_filter.bitset(self._reading.options.threshold(totals.baskets))
        self._early_filter = None
        return totals

    def _local_dictionaries(self, column: Column, item_map: Renaming | None, most_bytes: int) -> list[LocalDictionary]:
        context, numbers = self._context, itertools.count()
        assert column.dictionaries is not None
        return [
            LocalDictionary(context, self._reading.cleaner, item_map, column.dictionaries, numbers, most_bytes)
            for _ in range(context.threads)
        ]

    @functools.cached_property
    def _early_filter(self) -> Filter | None:
        """It needs the threshold at the end of the read, and items that are not renamed afterwards."""
        options, context = self._reading.options, self._context
        is_settled = options.top is None and not options.class_column and not options.bins
        if options.store == "auto" or context.workers > 1 or not is_settled:
            return None
        # The buffers are granted by now. The dictionaries, the tables of keys and the pages to come still grow.
        spare = max(0, context.ledger.ungranted - context.threads * self._dictionary_bytes) // 2
        share = context.total(shares.EARLY_FILTER_OF_LINES if options.is_long else shares.EARLY_FILTER)
        memory = min(share, spare + 4096, 4 * (self._size or 1 << 40) + 4096)
        return store_named(options.store).early_filter(context, memory, options.min_count)

    def _take(self, tasks: Iterable[Chunks], is_source: bool = False) -> None:
        def work(chunk: Baskets | Lines, key: Key, thread: int) -> None:
            if is_source:
                self._observe(chunk, key, thread)
            if isinstance(chunk, Baskets):
                self._encode(self._with_classes_only(chunk), key, thread)
            elif writer:
                grouping.scatter(self._reading, chunk, writer)
            self._estimate_space()

        cells = min(self._reading.cells_per_chunk, 16 * (self._size or 1 << 40))
        with (
            self._context.buffers(BYTES_PER_CELL * cells),
            PartitionWriter(self._lines, self._context.total(shares.LINE_BUFFERS))
            if self._lines
            else contextlib.nullcontext() as writer,
        ):
            self._context.each_piece(tasks, work)

    def _observe(self, chunk: Baskets | Lines, key: Key, thread: int) -> None:
        """Keeps what the audit and the summary need of the rows as they were read."""
        facts = self._reading.facts
        with self._lock:
            self._first_baskets.offer(chunk, key)
        if facts.is_layout_assumed and isinstance(chunk, Baskets) and chunk.rows.names.size:
            if thread not in self._samplers:
                self._samplers[thread] = RowSampler(pa.types.is_integer(facts.kind))
                self._context.ledger.charge(BUFFERS, SAMPLER_BYTES, self._samplers[thread])
            self._samplers[thread].add(chunk.rows)

    def _with_classes_only(self, chunk: Baskets) -> Baskets:
        if CLASS not in chunk.columns or (has_class := chunk.columns[CLASS].lengths > 0).all():
            return chunk
        self._reading.skip(NO_CLASS, int(np.count_nonzero(~has_class)))
        return chunk.select(has_class)

    def _encode(self, chunk: Baskets, key: Key, thread: int) -> None:
        dictionary, reading = self._items[thread], self._reading
        # Rows are only dropped once the columns can follow.
        encoded = dictionary.encode(chunk.rows, reading.facts.kind, chunk.keep_empty or bool(chunk.columns))
        if encoded is None:
            for half in itertools.pairwise([0, chunk.rows.size // 2, chunk.rows.size]):
                self._encode(chunk.slice(*half), key, thread)
            return
        (baskets, missing), columns = encoded, chunk.columns
        if columns and not chunk.keep_empty:
            filled = np.flatnonzero(baskets.lengths)
            baskets = Sets.from_lengths(baskets.items, baskets.lengths[filled])
            columns = {name: values.take(filled) for name, values in columns.items()}
        if reading.options.is_long:
            reading.skip(INCOMPLETE_LINES, missing)
        else:
            reading.skip(BLANK_ROWS, chunk.rows.size - baskets.size)
        self.shard.items.add_sets(key, baskets, dictionary.number)
        if KEY in columns:
            self.shard.columns[KEY].blocks.put(key, *columns[KEY].gather())
        if CLASS in columns:
            self._encode_classes(columns[CLASS], key, self._classes[thread])
        lengths = baskets.lengths
        longest, singles = int(lengths.max(initial=0)), int(np.count_nonzero(lengths < 2))
        with self._lock:
            self.totals.baskets += baskets.size
            self.totals.single_baskets += singles
            self.totals.entries += len(baskets.items)
            self.totals.longest = max(self.totals.longest, longest)
            early_filter = self._early_filter if self.totals.longest <= _LONGEST_TO_HASH_EARLY else None
        if early_filter:
            early_filter.add(Sets(dictionary.hashes()[baskets.items], baskets.offsets), thread)

    def _encode_classes(self, classes: Spans, key: Key, dictionary: LocalDictionary) -> None:
        rows = Tokens(classes, np.arange(classes.size + 1))
        encoded = dictionary.encode(rows, pa.string(), keep_empty=True, may_split=False)
        assert encoded
        self.shard.columns[CLASS].add_sets(key, encoded[0], dictionary.number)

    def _estimate_space(self) -> None:
        """From how much of the input has been read, and how much scratch data that gave."""
        progress = self._context.profile.progress
        if progress.total and progress.done >= self._next_estimate:
            self._next_estimate = 2 * progress.done
            held = self.shard.nbytes + sum(partition.nbytes for partition in self._lines)
            self._context.scratch.expect(int(held * max(0, progress.total - progress.done) / progress.done))
