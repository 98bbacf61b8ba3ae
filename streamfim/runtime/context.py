"""What a pass runs in."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from streamfim.memory.budget import Budget
from streamfim.memory.ledger import BUFFERS, Ledger
from streamfim.runtime.profile import Pass, Profile, Progress
from streamfim.scratch.folder import WorkFolder
from streamfim.scratch.spill_buffer import Scratch
from streamfim.scratch.spool import Key, Spool

Task = TypeVar("Task")
Value = TypeVar("Value")

_PATIENCE_SECONDS = 0.5
"""How long Ctrl-C waits for threads, one of which may be blocked on a pipe or compiling."""


class Stopped(Exception):
    """Ends a thread whose work is no longer wanted."""


class Context:
    """The threads, memory and scratch space of one run in one process. On a cluster each worker has its own."""

    def __init__(
        self,
        budget: Budget,
        folder: WorkFolder,
        progress: Callable[[Progress], Any] | None = None,
        place: tuple[int, int] = (0, 1),
    ) -> None:
        self.budget = budget
        self.threads = budget.threads
        self.working = budget.working
        """What passes divide up: the working memory, less what the frequent items take throughout."""
        self.worker, self.workers = place
        """This worker's number, from 0, and how many there are."""
        self.ledger = Ledger(budget)
        self.scratch = Scratch(self.ledger, folder)
        self.profile = Profile(self.ledger, self.scratch.traffic, progress)
        self.cancelled = threading.Event()
        self._own = threading.local()

    def set_aside(self, size: int, threads: int) -> None:
        self.threads = threads
        self.working = self.budget.working * (self.budget.capacity - size) // self.budget.capacity

    def total(self, fraction: float) -> int:
        """The bytes in a fraction of the working memory, which `memory.shares` names."""
        return max(1, int(self.working * fraction))

    def share(self, fraction: float, most: int | None = None) -> int:
        """Each thread's part of a fraction of the working memory."""
        size = max(1, self.total(fraction) // self.threads)
        return min(size, most or size)

    def buffers(self, per_thread: int) -> contextlib.AbstractContextManager[None]:
        return self.ledger.reserve(BUFFERS, per_thread * self.threads)

    def spool(self) -> Spool:
        return Spool(self.scratch.spill_buffer())

    def recording(
        self, name: str, total: int | None = None, unit: str = "bytes", **facts: Any
    ) -> contextlib.AbstractContextManager[Pass]:
        return self.profile.record(Pass(name, **facts), total, unit)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Act as the only worker, for a database whose baskets are all here."""
        place, self.worker, self.workers = (self.worker, self.workers), 0, 1
        try:
            yield
        finally:
            self.worker, self.workers = place

    def check(self) -> None:
        """Long loops call this between kernels, so that a failure or Ctrl-C ends them."""
        if self.cancelled.is_set() or getattr(self._own, "failed", self.cancelled).is_set():
            raise Stopped

    def each(self, tasks: Iterable[Task], work: Callable[[Task, int], object], threads: int | None = None) -> None:
        """Call `work(task, thread)` on all threads. A task is drawn only when a thread is free for it."""
        queue, lock, done = iter(tasks), threading.Lock(), object()

        def drain(thread: int) -> None:
            while True:
                with lock:
                    self.check()
                    task: Any = next(queue, done)
                if task is done:
                    return
                work(task, thread)
                del task

        threads = threads or self.threads
        with self._pool() as start:
            running = {start(drain, thread) for thread in range(threads)}
            while running:
                # On Windows a wait without a timeout is deaf to Ctrl-C.
                finished, running = futures.wait(running, _PATIENCE_SECONDS / 5, futures.FIRST_EXCEPTION)
                for future in finished:
                    future.result()

    def each_piece(self, tasks: Iterable[Iterable[Task]], work: Callable[[Task, Key, int], object]) -> None:
        """As `each`, for tasks that come in pieces: `work(piece, key, thread)`. The keys put the pieces in order."""

        def go_through(task: tuple[int, Iterable[Task]], thread: int) -> None:
            for number, piece in enumerate(task[1]):
                self.check()
                work(piece, (task[0], number), thread)

        self.each(enumerate(tasks), go_through)

    def ordered(self, tasks: Iterable[Task], work: Callable[[Task], Value]) -> Iterator[Value]:
        """`map(work, tasks)`, with each thread one task ahead of the caller."""
        ahead: deque[futures.Future[Value]] = deque()
        with futures.ThreadPoolExecutor(self.threads) as pool:
            for task in tasks:
                ahead.append(pool.submit(work, task))
                if len(ahead) > self.threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    @contextlib.contextmanager
    def _pool(self) -> Iterator[Callable[..., futures.Future[None]]]:
        failed = threading.Event()
        pool = futures.ThreadPoolExecutor(self.threads, initializer=setattr, initargs=(self._own, "failed", failed))
        running: list[futures.Future[None]] = []

        def start(*call: Any) -> futures.Future[None]:
            running.append(pool.submit(*call))
            return running[-1]

        try:
            yield start
        except BaseException as error:
            failed.set()
            futures.wait(running, _PATIENCE_SECONDS if isinstance(error, KeyboardInterrupt) else None)
            raise
        finally:
            pool.shutdown(wait=False)
