"""Dask's client, with a bound on every wait. Dask itself waits for ever for a task that is tied to one worker."""

import asyncio
import contextlib
import inspect
import logging
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from streamfim.errors import InputError, StreamfimError
from streamfim.memory.budget import format_bytes

try:
    import dask
    import distributed
    from distributed.protocol.pickle import dumps
except ImportError:
    raise InputError("--cluster needs Dask. Install streamfim with its extra: pip install '.[cluster]'") from None

__all__ = ["Connection", "WorkerGroup", "WorkerLost", "connect", "dumps", "keep_worker"]

log = logging.getLogger("streamfim")

CONNECT_SECONDS = 3
REPLY_SECONDS = 60
"""For the scheduler to answer a question."""
WORKER_SECONDS = 10
"""For a first worker to appear."""
REQUESTED_WORKER_SECONDS = 600
"""The same, once a cluster manager has asked for one: it may be waiting in a queue."""
PAUSE_SECONDS = 15
"""Dask collects garbage as soon as it pauses a worker, so one that then stays idle for long will not resume."""
STALL_SECONDS = 300
"""For a worker's next heartbeat, or for any task to run. It is Dask's own default for the former."""
CLEANUP_SECONDS = 5
POLL_SECONDS = 0.5

_SCHEDULER_LOST = "The connection to the Dask scheduler was lost."


class WorkerLost(Exception):
    """A worker can no longer do its part. `avoid` is its address, if the scheduler may still offer it."""

    def __init__(self, reason: str, avoid: str | None = None) -> None:
        super().__init__(reason)
        self.avoid = avoid


@dataclass(frozen=True)
class WorkerInfo:
    """What the scheduler last heard of a worker."""

    status: str
    threads: int
    memory_limit: int
    last_heartbeat: float
    is_executing: bool


@contextlib.contextmanager
def connect(address: str, client: Any = None) -> Iterator["Connection"]:
    """The caller's own client is left open."""
    if client is not None:
        yield Connection(client, address)
        return
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        yield Connection(client, address)
    finally:
        with contextlib.suppress(OSError):
            client.close(CLEANUP_SECONDS)


class Connection:
    """A scheduler, and the questions that it is asked."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self._address = client, address

    def workers(self) -> dict[str, WorkerInfo]:
        if self.client.status != "running":
            raise StreamfimError(_SCHEDULER_LOST)
        # Later versions of Dask list only a few workers unless they are asked for all.
        takes_count = "n_workers" in inspect.signature(distributed.Scheduler.identity).parameters
        everyone = {"n_workers": -1} if takes_count else {}
        try:
            identity = self.client.sync(self.client.scheduler.identity, callback_timeout=REPLY_SECONDS, **everyone)
        except TimeoutError:
            raise StreamfimError(f"The Dask scheduler did not answer in {REPLY_SECONDS} seconds.") from None
        except (OSError, AttributeError, RuntimeError):
            # The last two come from a client that closes itself meanwhile.
            raise StreamfimError(_SCHEDULER_LOST) from None
        return {
            address: WorkerInfo(
                worker["status"],
                worker["nthreads"],
                worker["memory_limit"],
                worker["last_seen"],
                bool(worker["metrics"].get("task_counts", {}).get("executing")),
            )
            for address, worker in identity["workers"].items()
        }

    def running_workers(self, avoided: Collection[str]) -> dict[str, WorkerInfo]:
        """The workers that take tasks, by address. If there is none, it waits for the first."""
        started, demand = time.monotonic(), None
        try:
            while True:
                known = self.workers()
                if running := {at: one for at, one in known.items() if one.status == "running" and at not in avoided}:
                    return running
                if time.monotonic() - started > self._seconds_for_a_worker(len(known)):
                    raise InputError(self._why_no_workers(known))
                if demand is None:
                    log.info("Waiting for a Dask worker.")
                    # An adaptive cluster starts a worker only for a task.
                    demand = self.client.submit(int, key=_new_key())
                time.sleep(POLL_SECONDS)
        finally:
            if demand is not None:
                demand.release()

    def _seconds_for_a_worker(self, known: int) -> float:
        if configured := dask.config.get("distributed.scheduler.no-workers-timeout", None):
            return dask.utils.parse_timedelta(configured)
        requested = len(getattr(self.client.cluster, "plan", ()))
        return REQUESTED_WORKER_SECONDS if requested > known else WORKER_SECONDS

    def _why_no_workers(self, known: dict[str, WorkerInfo]) -> str:
        paused = (_paused(address, worker) for address, worker in known.items() if worker.status == "paused")
        return next(paused, f"The scheduler at {self._address} has no workers. Start some with `dask worker`.")


class WorkerGroup:
    """The workers of one attempt at a job, by number. A wait for them ends when one of them cannot go on."""

    def __init__(self, connection: Connection, addresses: Sequence[str]) -> None:
        self.addresses = addresses
        self._connection, self._client = connection, connection.client
        self._heartbeats: dict[str, float] = {}
        self._first_seen: dict[str, float] = {}
        """For each trouble that persists, when it began."""
        self._unreachable: set[str] = set()
        self._tasks: weakref.WeakSet[Any] = weakref.WeakSet()

    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._client.status != "running":
            raise StreamfimError(_SCHEDULER_LOST)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            task = self._client.submit(function, *arguments, workers=[self.addresses[worker]], key=_new_key())
        self._tasks.add(task)
        return task

    def on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.results([self.submit(worker, function, *arguments) for worker in range(len(self.addresses))])

    def wait(self, tasks: Sequence[Any]) -> None:
        for task in tasks:
            self._first_seen.pop("stall", None)
            while not task.done() or task.status == "lost":
                try:
                    task.exception(POLL_SECONDS)
                except TimeoutError:
                    self._check()
                except futures.CancelledError:
                    break
            if task.status != "finished":
                self._raise_failure(task)

    def results(self, tasks: Sequence[Any]) -> list[Any]:
        self.wait(tasks)
        self._first_seen.pop("stall", None)
        gathering = self._client.gather(list(tasks), errors="skip", asynchronous=True)
        gathered = asyncio.run_coroutine_threadsafe(gathering, self._client.loop.asyncio_loop)
        try:
            while not futures.wait([gathered], POLL_SECONDS).done:
                self._check()
        finally:
            gathered.cancel()
        if gathered.exception() or len(gathered.result()) < len(tasks):
            self._check()
            gathered.result()
            raise WorkerLost("A worker was lost with its result.")
        return gathered.result()

    def clean_up(self, function: Callable[..., None], *arguments: Any) -> None:
        """Calls a function on the workers that are left, paused ones included, and ignores their failures."""
        reachable = [address for address in self.addresses if address not in self._unreachable]
        if reachable and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.run(
                    function, *arguments, workers=reachable, on_error="ignore", callback_timeout=CLEANUP_SECONDS
                )

    def cancel_tasks(self) -> None:
        """Now, and not when they are collected: a traceback may hold them for long."""
        for task in list(self._tasks):
            task.release()

    def _raise_failure(self, task: Any) -> None:
        self._check()
        if task.status == "cancelled":
            raise StreamfimError("The job's tasks were cancelled: the Dask cluster was restarted or closed.")
        error = task.exception(REPLY_SECONDS)
        if error is None or isinstance(error, distributed.KilledWorker):
            raise WorkerLost("A worker was lost during its task.")
        raise error.with_traceback(task.traceback(REPLY_SECONDS))

    def _check(self) -> None:
        known = self._connection.workers()
        self._unreachable.update(set(self.addresses) - set(known))
        for address in self.addresses:
            if address not in known:
                raise WorkerLost(f"The worker {address} was lost.")
            worker = known[address]
            is_silent = self._heartbeats.get(address) == worker.last_heartbeat
            self._heartbeats[address] = worker.last_heartbeat
            if self._persists(f"silence of {address}", is_silent, STALL_SECONDS):
                self._unreachable.add(address)
                raise WorkerLost(f"The worker {address} was silent for {STALL_SECONDS} seconds.", avoid=address)
            is_stopped = worker.status != "running" and not worker.is_executing
            if self._persists(f"stop of {address}", is_stopped, PAUSE_SECONDS):
                reason = _paused(address, worker) if worker.status == "paused" else f"The worker {address} is retiring."
                raise WorkerLost(reason, avoid=address)
        is_idle = not any(known[address].is_executing for address in self.addresses)
        # Twice as long, so that a silent worker is named as such.
        if self._persists("stall", is_idle, 2 * STALL_SECONDS):
            raise StreamfimError(
                f"No Dask worker ran a task for {2 * STALL_SECONDS} seconds. "
                "Check that the workers can be reached at their addresses, by the scheduler and by one another."
            )

    def _persists(self, trouble: str, is_present: bool, seconds: float) -> bool:
        if not is_present:
            self._first_seen.pop(trouble, None)
            return False
        now = time.monotonic()
        return now - self._first_seen.setdefault(trouble, now) > seconds


def keep_worker(wait_until_done: Callable[[float], bool]) -> None:
    """In a task: waits until the job is done, its client has gone, or the worker closes.

    The task gives up its thread. An adaptive cluster spares a worker that has such a task, however idle it is.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    distributed.secede()
    while not wait_until_done(POLL_SECONDS):
        if task.state == "cancelled" or worker.status.name in ("closing", "closed", "failed"):
            return


def _paused(address: str, worker: WorkerInfo) -> str:
    return (
        f"Dask paused the worker {address} near its memory limit of {format_bytes(worker.memory_limit)}. "
        "Lower --memory, or raise the worker's --memory-limit."
    )


def _new_key() -> str:
    return f"streamfim-{uuid.uuid4().hex}"
