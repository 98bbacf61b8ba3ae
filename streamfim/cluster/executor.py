"""The executor that runs a plan on Dask workers. Each is a context with its own share of the baskets."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from streamfim import startup
from streamfim.cluster import transfer, worker
from streamfim.cluster.dask_client import WorkerGroup, WorkerLost, connect, dumps
from streamfim.cluster.worker import Call
from streamfim.errors import InputError, StreamfimError
from streamfim.memory.budget import THREAD_BYTES, Budget
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.executor import Executor
from streamfim.scratch.spool import Spool
from streamfim.version import VERSION

log = logging.getLogger("streamfim")
Value = TypeVar("Value")
AnyOptions = TypeVar("AnyOptions", bound=Options)

_ATTEMPTS = 4
_CLIENT = -1
"""In place of a context's number, as the receiver of a transfer."""


def on_cluster(
    options: AnyOptions,
    inputs: list[str],
    budget: Budget,
    client: Any,
    start: Callable[[AnyOptions, list[str], Budget, Callable[[Context], Executor]], Value],
) -> Value:
    """A worker's share lives on its own disk, so when one is lost the job starts again on those that remain."""
    inputs = list(map(os.path.abspath, inputs))
    # Workers may have other working folders.
    typed = tuple(map(os.path.abspath, map(os.path.expanduser, options.input)))
    options = dataclasses.replace(options, input=typed, item_map=options.item_map and os.path.abspath(options.item_map))  # noqa: PTH100
    avoided: set[str] = set()
    reason = ""
    with connect(str(options.cluster), client) as connection:
        for attempt in range(_ATTEMPTS):
            try:
                running = connection.running_workers(avoided)
            except InputError:
                if not attempt:
                    raise
                raise StreamfimError(f"{reason} No other worker is left.") from None
            if attempt:
                log.warning("%s Starting again on the workers that are left.", reason)
            workers = WorkerGroup(connection, sorted(running))
            cluster = DaskExecutor(workers, options, restarts=attempt)
            try:
                _check_versions(workers)
                threads = min(options.threads or 1 << 20, *(one.threads for one in running.values()))
                return start(options, inputs, _worker_budget(budget, threads, workers), cluster.join)
            except WorkerLost as lost:
                reason = str(lost)
                avoided.update(filter(None, [lost.avoid]))
            finally:
                cluster.release()
    raise StreamfimError(
        f"Workers were lost in each of {_ATTEMPTS} attempts. {reason} Check that each has --memory to spare."
    )


def _check_versions(workers: WorkerGroup) -> None:
    def version() -> str | None:
        # Defined in here so that it travels whole, to workers that may lack streamfim.
        import importlib.util

        return importlib.import_module("streamfim").__version__ if importlib.util.find_spec("streamfim") else None

    for address, theirs in zip(workers.addresses, workers.on_each(version), strict=True):
        if theirs != VERSION:
            has = f"streamfim {theirs}" if theirs else "no streamfim"
            raise InputError(f"The worker {address} has {has}, but this machine has {VERSION}.")


def _worker_budget(budget: Budget, threads: int, workers: WorkerGroup) -> Budget:
    """The budget is for a process, so contexts that share one divide it. The client is a context too."""
    sharers = max(Counter([worker.process_name(), *workers.on_each(worker.process_name)]).values())
    capacity = budget.capacity // sharers
    if capacity < THREAD_BYTES:
        raise budget.shortage("the Dask workers that share one process", sharers * THREAD_BYTES)
    threads = min(threads, capacity // THREAD_BYTES)
    return dataclasses.replace(budget, threads=threads, capacity=capacity, working=min(budget.working, capacity))


class DaskExecutor(Executor):
    """One attempt at a job, with a context on each worker."""

    is_local = False

    def __init__(self, workers: WorkerGroup, options: Options, restarts: int) -> None:
        self._workers, self._options, self._restarts = workers, options, restarts
        self.size = len(workers.addresses)
        self._attempt = uuid.uuid4().hex
        self._serials = itertools.count()
        self._notices: list[worker.Notice] = []
        self._holding_tasks: list[Any] = []
        self._has_contexts = False
        self._bytes_sent = [0] * self.size

    def join(self, context: Context) -> "DaskExecutor":
        """Opens a context on each worker, beside the client's own."""
        super().__init__(context)
        budget = context.budget
        options = dataclasses.replace(self._options, memory=budget.total)
        prepared = self._workers.on_each(startup.prepare, options, False)
        self._has_contexts = True
        self._workers.wait(
            [
                self._submit(at, worker.open_context, self.size, budget, outside, options.work_dir)
                for at, (_, outside) in enumerate(prepared)
            ]
        )
        self._holding_tasks = [self._submit(at, worker.hold_context) for at in range(self.size)]
        return self

    def each(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        held = worker.Reference(next(self._serials))
        weakref.finalize(held, self._notices.append, worker.Forget(worker.Reference(held.number)))
        self._workers.wait(self._call_everywhere(Call(function, arguments, named, keep_as=held)))
        return held

    def gather(self, function: Any, /, *arguments: Any, **named: Any) -> list[Any]:
        return self._workers.results(self._call_everywhere(Call(function, arguments, named)))

    @contextlib.contextmanager
    def recording(self, name: str, **facts: Any) -> Iterator[Pass]:
        self._notices.append(worker.BeginPass(Pass(name, **facts)))
        with self.context.recording(name, **facts) as record:
            yield record
            if not self._has_contexts:
                # The workers were dismissed, so the client made this pass alone.
                return
            self._notices.append(worker.EndPass())
            theirs = self.gather(worker.last_pass)
            record.reads = max((one.reads for one in theirs), key=["memory", "scratch", "source"].index)
            record.sweeps = max(one.sweeps for one in theirs)
            record.bytes_read = sum(one.bytes_read for one in theirs)
            record.bytes_written = sum(one.bytes_written for one in theirs)
            record.on_workers = True

    def shuffle(self, partitions: Any) -> Any:
        return self._transfer(self.each(transfer.send_partitions, partitions), transfer.into_partitions, partitions)

    def spread(self, spool: Any) -> Any:
        return self._transfer(self.each(transfer.send_blocks, spool), transfer.into_spool, spool)

    def combine(self, tally: Any) -> None:
        self._transfer(self.each(transfer.send_tally, tally), transfer.into_tally, tally)

    def collect(self, spool: Any) -> Spool:
        sender, collected = self.each(transfer.send_blocks, spool, [_CLIENT]), self.context.spool()
        take = dumps(Call(transfer.take, (sender, _CLIENT)))
        for at in range(self.size):
            while message := self._workers.results([self._call(at, take)])[0]:
                for _, block in message:
                    collected.append(*block)
        return collected

    def dismiss(self) -> None:
        found = zip(self._workers.addresses, self.gather(worker.passes), self._bytes_sent, strict=True)
        workers = [{"address": address, "bytes_sent": sent, **theirs} for address, theirs, sent in found]
        self.facts = {"workers": workers, "bytes_between_workers": sum(self._bytes_sent), "restarts": self._restarts}
        self.release()

    def release(self) -> None:
        """Frees the workers' memory and scratch files."""
        if self._has_contexts:
            self._has_contexts = False
            self._workers.clean_up(worker.close_contexts, self._attempt)
        self._workers.cancel_tasks()

    def _transfer(self, sender: Any, deliver: Callable[..., None], target: Any) -> Any:
        """In rounds of bounded size. Dask moves each message from worker to worker."""
        everyone, states = range(self.size), [(False, 0)]
        takes = [dumps(Call(transfer.take, (sender, receiver))) for receiver in everyone]
        receive = dumps(Call(transfer.receive, (sender, deliver, target)))
        while not all(is_empty for is_empty, _ in states):
            messages = {
                (origin, receiver): self._call(origin, takes[receiver])
                for origin, receiver in itertools.permutations(everyone, 2)
            }
            # A worker with several threads would otherwise send and receive at once.
            self._workers.wait(list(messages.values()))
            received = [
                self._call(at, receive, *(messages[origin, at] for origin in everyone if origin != at))
                for at in everyone
            ]
            states = self._workers.results(received)
        self._bytes_sent = [before + sent for before, (_, sent) in zip(self._bytes_sent, states, strict=True)]
        return target

    def _call_everywhere(self, call: Call) -> list[Any]:
        # One by one, because a finaliser may append another at any moment.
        notices = [self._notices.pop(0) for _ in range(len(self._notices))]
        pickled_call = dumps(dataclasses.replace(call, notices=notices))
        return [self._call(at, pickled_call) for at in range(self.size)]

    def _call(self, at: int, pickled_call: bytes, *messages: Any) -> Any:
        address = self._workers.addresses[at]
        return self._submit(at, worker.run_call, address, next(self._serials), pickled_call, *messages)

    def _submit(self, at: int, function: Callable[..., Any], *arguments: Any) -> Any:
        # Bound here, since Dask looks into a tuple among a task's arguments.
        return self._workers.submit(at, functools.partial(function, worker.ContextKey(self._attempt, at)), *arguments)
