"""The count-store interface: all that a store needs to import.

A store finds the frequent pairs. It may first ask for *filter* sweeps, each of which leaves a bitset, and
then asks for one or more *counting* sweeps. Only what a finished sweep leaves is kept, so any store can be
checkpointed; and tallies merge, so any store can run on a cluster.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata

from streamfim.arrays.sets import Sets, members
from streamfim.errors import InputError, StreamfimError, did_you_mean
from streamfim.jit.intrinsics import LANES, atomic_add, copy_lanes, part, prefetch
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U8, U16, U32, U32Matrix, signed, unsigned
from streamfim.memory.budget import KIB, MIB, format_bytes
from streamfim.memory.ledger import BITSET, COUNT_STORE
from streamfim.mining.pairs import Pairs, pair_batches
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Block

__all__ = [
    "BITSET",
    "COUNT_STORE",
    "I64",
    "KIB",
    "LANES",
    "MIB",
    "U8",
    "U16",
    "U32",
    "Block",
    "Cost",
    "CountStore",
    "Filter",
    "PairTally",
    "Pairs",
    "ScratchFile",
    "Sets",
    "Shelf",
    "Site",
    "Tally",
    "U32Matrix",
    "Workload",
    "atomic_add",
    "copy_lanes",
    "format_bytes",
    "helper",
    "kernel",
    "members",
    "pair_batches",
    "part",
    "prefetch",
    "signed",
    "unsigned",
]

Site = Context
"""What a store runs in, under its public name. docs/stores.md lists the attributes that a store may use."""

ENTRY_POINTS = "streamfim.stores"
_SECONDS_PER_ITEM = 3e-9
"""About what it takes to read one item of a basket back from scratch space and give it its rank."""


@dataclass(frozen=True)
class Workload:
    """Measured figures about the pairs to count."""

    counts: I64
    """Each item's count, by rank: the most frequent first."""
    baskets: int
    pairs: float
    """Occurrences of pairs of these items, estimated from a sample of the baskets."""
    min_count: int
    memory: int
    """The bytes that the store may hold, on all threads together."""
    threads: int

    @property
    def items(self) -> int:
        return len(self.counts)

    @property
    def possible_pairs(self) -> int:
        return self.items * (self.items - 1) // 2

    @property
    def sweep_seconds(self) -> float:
        """Processor time to read the baskets once and do nothing with them."""
        return _SECONDS_PER_ITEM * float(self.counts.sum())


@dataclass(frozen=True)
class Cost:
    """What a store expects a workload to take."""

    seconds: float
    """Processor time. `auto` takes the store with the least."""
    memory: int
    reason: str
    filter_sweeps: int = 0
    counting_sweeps: int = 1
    scratch: int = 0


class Tally(ABC):
    """What one sweep adds up."""

    @abstractmethod
    def add(self, baskets: Sets, thread: int) -> None:
        """Several threads call this at once, each with its own number."""

    @abstractmethod
    def export(self) -> Iterator[Block]:
        """The counts so far, as lists of numpy arrays of a few MiB at most."""

    @abstractmethod
    def merge(self, block: Block) -> None:
        """Add a block that the same sweep's tally exported elsewhere."""


class Filter(Tally):
    """A tally that leaves a bitset. Its baskets hold each item's 32-bit MurmurHash3, in no order."""

    @abstractmethod
    def bitset(self, min_count: int) -> U8: ...


class PairTally(Tally):
    """A tally of pairs. Its baskets hold ascending ranks, and a kernel may read `LANES` items past the last."""

    @abstractmethod
    def frequent(self) -> Iterator[Pairs]:
        """The pairs that reach the workload's `min_count`. Each sweep's pairs follow those of the one before."""

    candidates: int | None = None
    """How many distinct pairs were counted, for the profile."""


class Shelf:
    """One level of counted tuples: in memory while there is room, and in a scratch file after that."""

    def __init__(self, site: Site) -> None:
        self.spool = site.spool()
        self.size = 0

    @property
    def nbytes(self) -> int:
        return self.spool.nbytes

    def append(self, tuples: U32Matrix, counts: I64) -> None:
        self.size += len(counts)
        self.spool.append(tuples, counts)

    def __iter__(self) -> Iterator[tuple[U32Matrix, I64]]:
        return ((tuples, counts) for tuples, counts in self.spool)


class ScratchFile:
    """An empty file in the run's work folder, for a store's own format. It goes with the folder at the latest."""

    def __init__(self, site: Site) -> None:
        self._scratch = site.scratch
        with self._scratch.writing():
            self.path = self._scratch.folder.new_file("store")

    def note_read(self, size: int) -> None:
        """Counts bytes for the profile."""
        self._scratch.note("disk_read", size)

    def note_written(self, size: int) -> None:
        self._scratch.note("disk_written", size)

    def write_error(self, cause: str) -> StreamfimError:
        """The error to raise when the file cannot be written. It names the folder and the way out."""
        return self._scratch.folder.shortage(f"{cause} after {format_bytes(self._scratch.traffic['disk_written'])}")

    def delete(self) -> None:
        """Close the file first: Windows cannot delete one that is open."""
        self._scratch.folder.delete(self.path)


class CountStore(ABC):
    """A way to find the frequent pairs of one workload, on one site."""

    def __init__(self, site: Site, workload: Workload, hashes: Callable[[], U32]) -> None:
        self.site = site
        self.workload = workload
        self.hashes = hashes
        """Gives the hash of each rank's name."""

    @classmethod
    @abstractmethod
    def cost(cls, workload: Workload) -> Cost: ...

    @abstractmethod
    def counter(self, sweep: int, bitsets: Sequence[U8]) -> PairTally: ...

    def filter(self, bitsets: Sequence[U8]) -> Filter:
        """The next filter sweep, given the bitsets of those before it."""
        raise NotImplementedError

    @classmethod
    def early_filter(cls, site: Site, memory: int, min_count: int | None) -> Filter | None:
        """The first filter, if it can be filled while the source is read and nothing is known yet."""
        return None

    def shelf(self) -> Shelf:
        """Where the level-wise plans keep tuples of three items and more."""
        return Shelf(self.site)


@functools.cache
def installed() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINTS)}


def store_named(name: str) -> type[CountStore]:
    if name not in installed():
        names = ["auto", *sorted(installed())]
        raise InputError(f"--store: {name!r} is not one of {', '.join(names)}.{did_you_mean(name, names, 1)}")
    return installed()[name].load()
