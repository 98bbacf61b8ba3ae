"""What runs on a Dask worker: a site, the values that a plan has left there, and the two ends of a transfer."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamfim.memory.budget import Budget
from streamfim.memory.ledger import BUFFERS
from streamfim.report.profile import Pass
from streamfim.runtime.site import Site
from streamfim.scratch.folder import WorkFolder, clear_abandoned
from streamfim.scratch.partitions import Partition, Partitions
from streamfim.scratch.spool import Block, Spool
from streamfim.stores import Tally

Parcel = list[tuple[Any, Block]]
"""Blocks, each with what its receiver needs to know about it."""

_MEMBERS: weakref.WeakValueDictionary[str, "Member"] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Reference:
    number: int


class Member:
    """Dask keeps this as the value of a task, so it goes, with its scratch files, when the client does."""

    def __init__(self, run: str, budget: Budget, outside: int, work_dir: str | None, place: tuple[int, int]) -> None:
        clear_abandoned()
        self.folder = WorkFolder(Path(work_dir) if work_dir else None)
        weakref.finalize(self, self.folder.close)
        self.site = Site(budget, self.folder, place=place)
        self.site.profile.outside, self.site.profile.is_logged = outside, False
        self.values: dict[int, Any] = {}
        self.recording = contextlib.ExitStack()
        _MEMBERS[run] = self


def call(
    run: str,
    errands: Sequence[Any],
    keep_as: int | None,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    named: Mapping[str, Any],
    *parcels: Parcel,
) -> Any:
    """Errands ride along to save round trips: a value to forget, a pass to begin, or None to end it."""
    member = _MEMBERS[run]
    for errand in errands:
        if isinstance(errand, Reference):
            member.values.pop(errand.number, None)
        elif isinstance(errand, Pass):
            member.recording.enter_context(member.site.profile.record(errand))
        else:
            member.recording.close()
    own = [member.values[one.number] if isinstance(one, Reference) else one for one in arguments]
    value = function(member.site, *own, *parcels, **named)
    if keep_as is None:
        return value
    member.values[keep_as] = value
    return None


def leave(run: str) -> None:
    if member := _MEMBERS.pop(run, None):
        member.site.cancelled.set()
        member.values.clear()
        member.folder.close()


def last_pass(site: Site) -> Pass:
    return site.profile.current


def passes(site: Site) -> dict[str, Any]:
    records = [dataclasses.asdict(record) for record in site.profile.passes]
    peak = max((record["peak_rss_bytes"] for record in records), default=0)
    return {"peak_rss_bytes": peak, "outside_budget_bytes": site.profile.outside, "passes": records}


class Outbox:
    """For each receiver, the blocks that are still to be sent."""

    def __init__(self, site: Site, queues: dict[int, Iterator[tuple[Any, Block]]]) -> None:
        self._queues = queues
        self._parcel_bytes = max(1, min(site.working // 16 // max(1, site.sites - 1), 32 << 20))
        self.bytes_sent = 0
        site.ledger.charge(BUFFERS, 3 * self._parcel_bytes * max(1, site.sites - 1), self)

    def take(self, receiver: int) -> Parcel:
        parcel, size = [], 0
        for tag, block in self._queues.get(receiver, ()):
            parcel.append((tag, block))
            size += sum(array.nbytes for array in block)
            if size >= self._parcel_bytes:
                break
        else:
            self._queues.pop(receiver, None)
        self.bytes_sent += size
        return parcel

    @property
    def is_empty(self) -> bool:
        return not self._queues


def take(site: Site, outbox: Outbox, receiver: int) -> Parcel:
    return outbox.take(receiver)


def receive(
    site: Site, outbox: Outbox, deliver: Callable[[Any, Any, Block], None], target: Any, *parcels: Parcel
) -> tuple[bool, int]:
    """Returns whether this site has sent everything, and how many bytes that was."""
    for parcel in parcels:
        for tag, block in parcel:
            deliver(target, tag, block)
    return outbox.is_empty, outbox.bytes_sent


def post_partitions(site: Site, partitions: Partitions) -> Outbox:
    def pieces(receiver: int) -> Iterator[tuple[int, Block]]:
        for index in range(receiver, len(partitions), site.sites):
            leaving = partitions[index]
            partitions[index] = Partition(site.scratch.tape(), [0], leaving.piece_bytes)
            yield from ((index, [piece]) for piece in leaving.pieces())

    return Outbox(site, {receiver: pieces(receiver) for receiver in _others(site)})


def post_blocks(site: Site, spool: Spool, receivers: Sequence[int] | None = None) -> Outbox:
    directory = spool.directory
    return Outbox(
        site, {receiver: ((None, spool.read(entry)) for entry in directory) for receiver in receivers or _others(site)}
    )


def post_tally(site: Site, tally: Tally) -> Outbox:
    return Outbox(site, {0: ((None, block) for block in tally.export())} if site.index else {})


def into_partitions(partitions: Partitions, index: int, block: Block) -> None:
    partitions[index].append(block[0])


def into_spool(spool: Spool, tag: None, block: Block) -> None:
    spool.append(*block)


def into_tally(tally: Tally, tag: None, block: Block) -> None:
    tally.merge([array.copy() if not array.flags.writeable else array for array in block])


def _others(site: Site) -> list[int]:
    return [index for index in range(site.sites) if index != site.index]
