"""What each pass took: time, bytes and memory."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from streamfim.errors import StreamfimError
from streamfim.memory.budget import format_bytes
from streamfim.memory.ledger import Ledger
from streamfim.memory.process import return_freed_memory
from streamfim.system import high_water_bytes, resident_bytes

log = logging.getLogger("streamfim")

SAMPLE_SECONDS = 0.01
MOST_SAMPLES = 2000


@dataclass
class Pass:
    """The record of one pass. docs/memory.md explains the fields."""

    name: str
    reads: str = "memory"
    store: str | None = None
    why: str | None = None
    sweeps: int = 0
    started: float = 0
    seconds: float = 0
    bytes_read: int = 0
    bytes_written: int = 0
    planned_bytes: int = 0
    peak_rss_bytes: int = 0
    memory: dict[str, int] = field(default_factory=dict)
    candidates: int | None = None
    survivors: int | None = None
    bucket_fill: float | None = None
    resumed: bool = False
    on_workers: bool = False

    def line(self) -> str:
        name = f"{self.name} ({self.store})" if self.store else self.name
        if self.resumed:
            return f"{name:<13}  taken from the checkpoint"
        holders = sorted(self.memory.keys() - {"interpreter"}, key=lambda holder: -self.memory[holder])
        held = "".join(f", {holder} {format_bytes(self.memory[holder])}" for holder in holders[:1])
        details = [f"read {format_bytes(self.bytes_read)} ({self.reads})"]
        details += [f"wrote {format_bytes(self.bytes_written)}"] if self.bytes_written else []
        details += [f"{self.bucket_fill:.2%} of buckets full"] if self.bucket_fill is not None else []
        details += (
            [f"kept {self.survivors:,} of {self.candidates:,}"]
            if self.candidates and self.survivors is not None
            else []
        )
        return (
            f"{name:<13} {self.seconds:5.2f} s  peak {format_bytes(self.peak_rss_bytes)} "
            f"(plan {format_bytes(self.planned_bytes)}{held})  {', '.join(details)}"
        ) + (f"\n  {self.why}" if self.why else "")


@dataclass(frozen=True)
class Progress:
    """What the `progress` callback receives while a pass runs, and once more when it ends."""

    name: str
    done: int
    total: int | None
    unit: str
    finished: Pass | None = None


class Profile:
    """Records the passes, samples the resident memory, and reports progress."""

    def __init__(self, ledger: Ledger, traffic: dict[str, int], progress: Callable[[Progress], Any] | None):
        self.passes: list[Pass] = []
        self.timeline: list[tuple[float, int]] = []
        self.outside = 0
        """Resident bytes that the budget does not cover."""
        self.sampling_seconds = 0.0
        self.is_logged = True
        self._origin = time.perf_counter()
        self._ledger = ledger
        self._traffic = traffic
        self._callback = progress
        self.progress = Progress("", 0, None, "")
        self._is_recording = False
        self._held_back: list[Pass] | None = None
        self._lock = threading.Lock()

    @property
    def current(self) -> Pass:
        return self.passes[-1]

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._origin

    @contextlib.contextmanager
    def record(self, record: Pass, total: int | None = None, unit: str = "bytes") -> Iterator[Pass]:
        """A pass within a pass, as when a projection is projected again, counts towards the outer one."""
        if self._is_recording:
            yield record
            return
        self._is_recording = True
        try:
            yield from self._measure(record, total, unit)
        finally:
            self._is_recording = False

    def begin_sweep(self, size: int | None) -> None:
        """Note a sweep over `size` bytes of stored baskets."""
        self.current.sweeps += 1
        self.begin_stage(size, "bytes")

    def begin_stage(self, total: int | None, unit: str) -> None:
        self.progress = Progress(self.progress.name, 0, total, unit)

    def _measure(self, record: Pass, total: int | None, unit: str) -> Iterator[Pass]:
        self.passes.append(record)
        self.progress = Progress(record.name, 0, total, unit)
        self.advance(0)
        interpreter = max(0, resident_bytes() - self._ledger.held.total())
        self._ledger.begin_pass()
        before, high_water, finished = dict(self._traffic), high_water_bytes(), threading.Event()
        sampler = threading.Thread(target=self._sample, args=(record, finished), daemon=True)
        record.started = self.seconds
        sampler.start()
        try:
            yield record
        finally:
            finished.set()
            sampler.join()
        record.seconds = self.seconds - record.started
        if (peak := high_water_bytes()) > high_water:
            record.peak_rss_bytes = max(peak, record.peak_rss_bytes)
        moved = {kind: self._traffic[kind] - before[kind] for kind in before}
        if record.reads != "source" and not record.on_workers:
            record.reads = "scratch" if moved["disk_read"] else "memory"
            record.bytes_read += moved["disk_read"] + moved["memory_read"]
        record.bytes_written += moved["disk_written"]
        record.memory = {"interpreter": interpreter, **self._ledger.peak}
        record.planned_bytes = sum(record.memory.values())
        return_freed_memory()
        if self._held_back is None:
            self._announce(record)
        else:
            self._held_back.append(record)

    @contextlib.contextmanager
    def holding_back_ends(self) -> Iterator[None]:
        """A pass is only announced as finished once its checkpoint is written."""
        self._held_back = []
        try:
            yield
            for record in self._held_back:
                self._announce(record)
        finally:
            self._held_back = None

    def note_resumed(self, record: Pass) -> None:
        record.started = self.seconds
        self.passes.append(record)
        self._announce(record)

    def _announce(self, record: Pass) -> None:
        if self.is_logged:
            log.info("%s", record.line())
        if self._callback:
            now = self.progress
            self._callback(Progress(record.name, now.done, now.total, now.unit, record))

    def advance(self, amount: int) -> None:
        with self._lock:
            now = self.progress
            self.progress = Progress(now.name, now.done + amount, now.total, now.unit)
            if self._callback:
                self._callback(self.progress)

    def _sample(self, record: Pass, finished: threading.Event) -> None:
        last = False
        while True:
            self._note(record, resident_bytes())
            if last:
                self.sampling_seconds += time.thread_time()
                return
            last = finished.wait(SAMPLE_SECONDS)

    def _note(self, record: Pass, resident: int) -> None:
        record.peak_rss_bytes = max(record.peak_rss_bytes, resident)
        # A full disk is reported by the pass itself, at its next write.
        with contextlib.suppress(StreamfimError, OSError):
            self._ledger.observe(resident - self.outside)
        now = self.seconds
        # On a long run, neighbouring samples merge into their peak.
        if self.timeline and now - self.timeline[-1][0] < now / MOST_SAMPLES * 4:
            self.timeline[-1] = (self.timeline[-1][0], max(self.timeline[-1][1], resident))
        else:
            self.timeline.append((round(now, 4), resident))
