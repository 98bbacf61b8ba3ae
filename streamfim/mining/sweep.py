"""A sweep over stored baskets, which are recoded to a problem's ranks as they are read."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamfim.items.sets import Sets, members, offsets_of, ranges_within
from streamfim.items.sorting import sort_labels
from streamfim.jit.intrinsics import LANES, part, popcount, values_below
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, NONE, U32, unsigned
from streamfim.memory.budget import MIB
from streamfim.mining.problem import Problem
from streamfim.runtime.site import Site
from streamfim.scratch.spool import Key, Spool

_REQUIRED = NONE - 1
_BYTES_PER_ITEM = 20
_TILE = 2048
_LONGEST_COUNTED = 256


@dataclass
class Stored:
    baskets: Spool
    """Blocks of items, the baskets' lengths, and the items' edition. Further arrays may follow."""
    labels: Spool | None = None
    """Each edition's labels. Without them, the items are labels already."""

    def add(self, key: Key, baskets: Sets, edition: int = 0, *more: np.ndarray) -> None:
        self.baskets.put(key, baskets.items, baskets.lengths, np.array([edition]), *more)


class Recoder:
    def __init__(self, site: Site, stored: Stored, problem: Problem, shortest: int) -> None:
        """Baskets that are left with fewer than `shortest` items are dropped."""
        self._stored = stored
        self._shortest = shortest
        self._required = len(problem.required)
        highest = max(problem.labels.max(initial=0), problem.required.max(initial=0))
        self._ranks = np.full(int(highest) + 2, NONE, np.uint32)
        self._ranks[problem.labels] = np.arange(problem.items)
        self._ranks[problem.required] = _REQUIRED
        self._editions = {} if stored.labels is None else {int(row[0]): row for row in stored.labels.directory}
        self._recent: dict[int, U32] = {}
        self._most_recent = 2 * site.threads
        self._lock = threading.Lock()

    def read(self, entries: I64) -> Sets:
        """The blocks that these rows of the directory describe, as one. `LANES` items can be read past its end."""
        items, offsets = np.empty(entries[:, 4].sum() + LANES, np.uint32), [np.zeros(1, np.int64)]
        for entry in entries:
            stored_items, lengths, edition, *_ = self._stored.baskets.read(entry)
            ends = np.full(len(lengths) + 1, offsets[-1][-1])
            ranks = self._ranks_of(int(edition[0]))
            kept = _recode(stored_items, lengths, ranks, self._required, self._shortest, Sets(items, ends))
            offsets += [ends[1 : kept + 1]] if kept else []
        return Sets(items[: offsets[-1][-1]], np.concatenate(offsets))

    def _ranks_of(self, edition: int) -> U32:
        """Neighbouring blocks come from as many editions as there were threads to read them."""
        if self._stored.labels is None:
            return self._ranks
        with self._lock:
            ranks = self._recent.pop(edition, None)
            if ranks is None:
                (labels,) = self._stored.labels.read(self._editions[edition])
                ranks = self._ranks.take(labels, mode="clip")
            self._recent[edition] = ranks
            if len(self._recent) > self._most_recent:
                del self._recent[next(iter(self._recent))]
        return ranks


def chunks_of(stored: Stored, most_items: int) -> Iterator[I64]:
    directory = stored.baskets.directory
    for start, stop in ranges_within(offsets_of(directory[:, 4]), most_items):
        yield directory[start:stop]


def sweep(
    site: Site,
    stored: Stored,
    problem: Problem,
    visit: Callable[[Sets, int, int], object],
    shortest: int = 1,
    most_items: int = MIB // 2,
) -> None:
    """Call `visit(baskets, thread, chunk)` with every basket, on all threads."""
    recoder, most_items = Recoder(site, stored, problem, shortest), site.share(0.1 / _BYTES_PER_ITEM, most_items)
    site.profile.begin_sweep(stored.baskets.tape.size)

    def work(task: tuple[int, I64], thread: int) -> None:
        chunk, entries = task
        baskets = recoder.read(entries)
        if baskets.size:
            visit(baskets, thread, chunk)
        site.profile.advance(int(entries[:, 3].sum()))

    with site.buffers(_BYTES_PER_ITEM * min(most_items, int(stored.baskets.directory[:, 4].sum()))):
        site.each(enumerate(chunks_of(stored, most_items)), work)


def count_items(site: Site, stored: Stored, problem: Problem) -> tuple[I64, int]:
    """Each rank's count and the number of baskets, among those that hold the required items."""
    counts, baskets = np.zeros((site.threads, problem.items), np.int64), [0] * site.threads

    def visit(chunk: Sets, thread: int, index: int) -> None:
        counts[thread] += np.bincount(chunk.items, minlength=problem.items)
        baskets[thread] += chunk.size

    sweep(site, stored, problem, visit, shortest=0)
    return counts.sum(axis=0), sum(baskets)


def in_order(baskets: Sets) -> Sets:
    """The baskets of a sweep, each sorted by rank. Here too, `LANES` items can be read past the end."""
    items = np.empty(len(baskets.items) + LANES, np.uint32)[:-LANES]
    _sort_baskets(baskets, np.empty(_TILE + _LONGEST_COUNTED, np.uint32), items)
    return Sets(items, baskets.offsets)


@kernel
def _recode(items: U32, lengths: I64, ranks: U32, required: int, shortest: int, recoded: Sets) -> int:
    """Appends at `recoded.offsets[0]`. Numbers past the end of `ranks` take its last value."""
    position = baskets = 0
    size = recoded.offsets[0]
    last = np.uint32(len(ranks) - 1)
    for length in lengths:
        basket, start, held = part(items, position, length), size, 0
        for item in basket:
            rank = ranks[min(item, last)]
            recoded.items[unsigned(size)] = rank
            size += rank < _REQUIRED
        if required:
            for item in basket:
                held += ranks[min(item, last)] == _REQUIRED
        position += length
        is_kept = (size - start >= shortest) & (held == required)
        size = size if is_kept else start
        recoded.offsets[unsigned(baskets + 1)] = size
        baskets += is_kept
    return baskets


@kernel
def _sort_baskets(baskets: Sets, places: U32, ordered: U32) -> None:
    """An item's place is the number of smaller ones, which vector compares count without a branch."""
    done = 0
    for row in range(len(baskets.offsets) - 1):
        items, start = members(baskets, row), baskets.offsets[row]
        is_long = len(items) > _LONGEST_COUNTED
        own = part(places, start - done, 0 if is_long else len(items))
        for index in range(len(own)):
            own[index] = start + popcount(values_below(items, 0, items[index]) & ~(-1 << min(len(items), LANES)))
        for lane in range(LANES, len(own), LANES):
            for index in range(len(own)):
                below = values_below(items, lane, items[index])
                own[index] += popcount(below & ~(-1 << min(len(items) - lane, LANES)))
        # Moving the items a tile at a time keeps the stores from stalling the compares.
        if is_long or start + len(own) - done >= _TILE or row + 2 == len(baskets.offsets):
            waiting = part(baskets.items, done, start + len(own) - done)
            for index in range(len(waiting)):
                ordered[places[index]] = waiting[index]
            done = start + len(items)
        if is_long:
            for index in range(len(items)):
                ordered[start + index] = items[index]
            sort_labels(part(ordered, start, len(items)))
