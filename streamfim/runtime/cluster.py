"""The executor that runs a plan on Dask workers. Each is a site with its own share of the baskets."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import streamfim
from streamfim import jobs
from streamfim.config.job import Job
from streamfim.errors import InputError, StreamfimError
from streamfim.memory.budget import Budget
from streamfim.report.profile import Pass
from streamfim.runtime import worker
from streamfim.runtime.run import Run
from streamfim.runtime.team import Team
from streamfim.scratch.spool import Spool

try:
    import distributed
except ImportError:
    raise InputError("--cluster needs Dask. Install streamfim with its extra: pip install '.[cluster]'") from None

log = logging.getLogger("streamfim")
Value = TypeVar("Value")

CONNECT_SECONDS = 3
WORKER_SECONDS = 10
_ATTEMPTS = 4
_POLL_SECONDS = 0.5
_CLIENT = -1


class _WorkerLost(Exception):
    pass


def on_cluster(
    job: Job,
    inputs: list[str],
    budget: Budget,
    client: Any,
    start: Callable[[Job, list[str], Budget, Callable[[Run], None]], Value],
) -> Value:
    """A worker's share lives on its own disk, so when one is lost the job starts again on those that remain."""
    inputs = list(map(os.path.abspath, inputs))
    job = dataclasses.replace(job, item_map=job.item_map and os.path.abspath(job.item_map))  # noqa: PTH100
    with contextlib.nullcontext(client) if client else _connect(str(job.cluster)) as client:
        for attempt in range(_ATTEMPTS):
            threads = _workers(client, str(job.cluster))
            shared = dataclasses.replace(
                budget, threads=Budget.divide(budget.total, min(job.threads or 1 << 20, *threads.values())).threads
            )
            cluster = Cluster(client, sorted(threads), restarts=attempt)
            try:
                return start(job, inputs, shared, cluster.join)
            except _WorkerLost as lost:
                log.warning("The worker %s was lost. Starting again without it.", lost)
            finally:
                cluster.release()
    raise StreamfimError(f"Workers were lost in each of {_ATTEMPTS} attempts. Check that each has --memory to spare.")


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def _workers(client: Any, address: str) -> dict[str, int]:
    if not (threads := client.nthreads()):
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The scheduler at {address} has no workers. Start some with `dask worker`.") from None
    return threads or client.nthreads()


class Cluster(Team):
    is_local = False

    def __init__(self, client: Any, addresses: list[str], restarts: int) -> None:
        self._client, self._addresses, self._restarts = client, addresses, restarts
        self.size = len(addresses)
        self._run = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._errands: list[Any] = []
        self._members: list[Any] = []
        self._bytes_sent = [0] * self.size

    def join(self, run: Run) -> None:
        super().__init__(run.site)
        run.team = self

        def version() -> str | None:
            # Defined in here so that it travels whole, to workers that may lack streamfim.
            import importlib.util

            return importlib.import_module("streamfim").__version__ if importlib.util.find_spec("streamfim") else None

        for address, theirs in zip(
            self._addresses, self._results([self._submit(at, version) for at in range(self.size)]), strict=True
        ):
            if theirs != streamfim.__version__:
                has = f"streamfim {theirs}" if theirs else "no streamfim"
                raise InputError(f"The worker {address} has {has}, but this machine has {streamfim.__version__}.")
        job, budget = dataclasses.replace(run.job, memory=run.site.budget.total), run.site.budget
        prepared = self._results([self._submit(at, jobs.prepare, job, False) for at in range(self.size)])
        self._members = [
            self._submit(at, worker.Member, self._run, budget, outside, job.work_dir, (at, self.size))
            for at, (_, outside) in enumerate(prepared)
        ]
        self._wait(self._members)

    def each(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        held = worker.Reference(next(self._numbers))
        weakref.finalize(held, self._errands.append, worker.Reference(held.number))
        self._wait(self._everywhere(held.number, function, arguments, named))
        return held

    def gather(self, function: Any, /, *arguments: Any, **named: Any) -> list[Any]:
        return self._results(self._everywhere(None, function, arguments, named))

    @contextlib.contextmanager
    def recording(self, name: str, **facts: Any) -> Iterator[Pass]:
        self._errands.append(Pass(name, **facts))
        with self.site.recording(name, **facts) as record:
            yield record
            self._errands.append(None)
            theirs = self.gather(worker.last_pass)
            record.reads = max((one.reads for one in theirs), key=["memory", "scratch", "source"].index)
            record.sweeps = max(one.sweeps for one in theirs)
            record.bytes_read = sum(one.bytes_read for one in theirs)
            record.bytes_written = sum(one.bytes_written for one in theirs)
            record.on_workers = True

    def shuffle(self, partitions: Any) -> Any:
        return self._transfer(self.each(worker.post_partitions, partitions), worker.into_partitions, partitions)

    def spread(self, spool: Any) -> Any:
        return self._transfer(self.each(worker.post_blocks, spool), worker.into_spool, spool)

    def combine(self, tally: Any) -> None:
        self._transfer(self.each(worker.post_tally, tally), worker.into_tally, tally)

    def collect(self, spool: Any) -> Spool:
        outbox, collected = self.each(worker.post_blocks, spool, [_CLIENT]), self.site.spool()
        for at in range(self.size):
            while parcel := self._results([self._call(at, [], None, worker.take, (outbox, _CLIENT), {})])[0]:
                for _, block in parcel:
                    collected.append(*block)
        return collected

    def dismiss(self) -> None:
        found = zip(self._addresses, self.gather(worker.passes), self._bytes_sent, strict=True)
        workers = [{"address": address, "bytes_sent": sent, **theirs} for address, theirs, sent in found]
        self.facts = {"workers": workers, "bytes_between_workers": sum(self._bytes_sent), "restarts": self._restarts}
        self.release()

    def release(self) -> None:
        if self._members:
            with contextlib.suppress(OSError):
                self._client.run(worker.leave, self._run, on_error="ignore")
            self._members = []

    def _transfer(self, outbox: Any, deliver: Callable[..., None], target: Any) -> Any:
        """In rounds of bounded size. Dask moves each parcel from worker to worker."""
        everyone, states = range(self.size), [(False, 0)]
        while not all(is_empty for is_empty, _ in states):
            parcels = {
                (sender, receiver): self._call(sender, [], None, worker.take, (outbox, receiver), {})
                for sender, receiver in itertools.permutations(everyone, 2)
            }
            # A worker with several threads would otherwise send and receive at once.
            self._wait(list(parcels.values()))
            received = [
                self._call(
                    at,
                    [],
                    None,
                    worker.receive,
                    (outbox, deliver, target),
                    {},
                    *(parcels[sender, at] for sender in everyone if sender != at),
                )
                for at in everyone
            ]
            states = self._results(received)
        self._bytes_sent = [before + sent for before, (_, sent) in zip(self._bytes_sent, states, strict=True)]
        return target

    def _everywhere(self, keep_as: int | None, function: Any, arguments: Any, named: Any) -> list[Any]:
        errands = [self._errands.pop(0) for _ in range(len(self._errands))]
        return [self._call(at, errands, keep_as, function, arguments, named) for at in range(self.size)]

    def _call(
        self, at: int, errands: list[Any], keep_as: int | None, function: Any, arguments: Any, named: Any, *parcels: Any
    ) -> Any:
        return self._submit(
            at, functools.partial(worker.call, self._run, errands, keep_as, function, arguments, named), *parcels
        )

    def _submit(self, at: int, function: Any, *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            key = f"streamfim-{uuid.uuid4().hex}"
            return self._client.submit(function, *arguments, workers=[self._addresses[at]], key=key)

    def _results(self, futures: list[Any]) -> list[Any]:
        self._wait(futures)
        results = (
            self._client.gather(futures, errors="skip") if all(one.status == "finished" for one in futures) else []
        )
        if len(results) < len(futures):
            self._check_workers()
            raise _WorkerLost("that held a result")
        return results

    def _wait(self, futures: list[Any]) -> None:
        """A task that is tied to a lost worker would wait for ever."""
        for future in futures:
            while not future.done() or future.status == "lost":
                try:
                    future.exception(_POLL_SECONDS)
                except TimeoutError:
                    self._check_workers()
            if future.status != "finished":
                self._check_workers()
                future.result()

    def _check_workers(self) -> None:
        try:
            alive = self._client.nthreads()
        except (OSError, AttributeError):
            raise StreamfimError("The connection to the Dask scheduler was lost.") from None
        for address in set(self._addresses) - set(alive):
            raise _WorkerLost(address)
