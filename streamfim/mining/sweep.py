"""A sweep over stored baskets, which are recoded to a problem's ranks as they are read."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamfim.arrays.narrow import Narrow, number_at
from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.arrays.sorting import sort_labels
from streamfim.jit.intrinsics import LANES, part, popcount, sort_lanes, values_below
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U32, unsigned
from streamfim.memory.budget import MIB
from streamfim.mining.database import Problem
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Key, Spool

_REQUIRED = NONE - 1
_BYTES_PER_ITEM = 20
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
    """Reads stored baskets as sorted ranks, without the items that have none."""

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
        """The blocks that these rows of the directory describe, as one, with each basket in order.

        `LANES` items can be read past its end.
        """
        items, offsets = np.empty(entries[:, 4].sum() + LANES, np.uint32), [np.zeros(1, np.int64)]
        ranked = np.empty(entries[:, 4].max() + LANES, np.uint32)
        for entry in entries:
            numbers, lengths, edition, *_ = self._stored.baskets.read(entry, widen=False)
            ends = np.full(len(lengths) + 1, offsets[-1][-1])
            _rank(Narrow.of(numbers), self._ranks_of(int(edition[0])), ranked[: len(numbers)])
            kept = _arrange(ranked, lengths.astype(np.int64), self._required, self._shortest, Sets(items, ends))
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


@kernel
def _rank(numbers: Narrow, ranks: U32, ranked: U32) -> None:
    """Numbers past the end of `ranks` take its last value."""
    for index in range(len(ranked)):
        ranked[index] = ranks[unsigned(min(number_at(numbers, index), len(ranks) - 1))]


@kernel
def _arrange(ranked: U32, lengths: I64, required: int, shortest: int, arranged: Sets) -> int:
    """Appends each basket's frequent items in order, from `arranged.offsets[0]` on. Returns the baskets kept."""
    position = baskets = 0
    size = arranged.offsets[0]
    for length in lengths:
        if length <= LANES:
            kept = popcount(values_below(ranked, position, _REQUIRED) & ~(-1 << length))
            held = popcount(values_below(ranked, position, NONE) & ~(-1 << length)) - kept
            sort_lanes(ranked, position, arranged.items, size, length)
        else:
            kept, held = _arrange_long(part(ranked, position, length), part(arranged.items, size, length))
        is_kept = (kept >= shortest) & (held == required)
        position, size = position + length, size + kept * is_kept
        arranged.offsets[unsigned(baskets + 1)] = size
        baskets += is_kept
    return baskets


@helper
def _arrange_long(basket: U32, arranged: U32) -> tuple[int, int]:
    """Returns how many items are kept, and how many are required ones."""
    kept = held = 0
    for rank in basket:
        basket[unsigned(kept)] = arranged[unsigned(kept)] = rank
        kept += rank < _REQUIRED
        held += rank == _REQUIRED
    if kept > _LONGEST_COUNTED:
        sort_labels(part(arranged, 0, kept))
        return kept, held
    # An item's place is the number of smaller ones, which vector compares count without a branch.
    whole = kept - kept % LANES
    for rank in part(basket, 0, kept):
        place = popcount(values_below(basket, whole, rank) & ~(-1 << kept - whole))
        for lane in range(0, whole, LANES):
            place += popcount(values_below(basket, lane, rank))
        arranged[unsigned(place)] = rank
    return kept, held
