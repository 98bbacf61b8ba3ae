"""What runs on a Dask worker: its context, and the values that a plan has left there."""

import contextlib
import dataclasses
import os
import pickle
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from streamfim.cluster.dask_client import WorkerLost, keep_worker
from streamfim.cluster.transfer import Message
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scratch.folder import WorkFolder, clear_abandoned


class ContextKey(NamedTuple):
    """Names one context of one attempt at a job. Several workers may share a process, so the attempt is not enough."""

    attempt: str
    number: int


@dataclass(frozen=True)
class Reference:
    """Stands on the client for a value that each context holds."""

    number: int


@dataclass(frozen=True)
class Forget:
    """The plan needs this value no more."""

    reference: Reference


@dataclass(frozen=True)
class BeginPass:
    """The calls that follow belong to this pass."""

    record: Pass


class EndPass:
    """The pass that was begun last is over."""


Notice = Forget | BeginPass | EndPass


@dataclass(frozen=True)
class Call:
    """A function to call with a context, and the notices that travel with it to save round trips."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    named: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    keep_as: Reference | None = None
    notices: Sequence[Notice] = ()


class _State:
    """What a worker holds for one context. It is no task's value, since Dask would try to move or spill that."""

    def __init__(self, context: Context, folder: WorkFolder) -> None:
        self.context, self.folder = context, folder
        # A call that outlasts the closing of its context may be the first to spill.
        weakref.finalize(self, folder.close)
        self.values: dict[Reference, Any] = {}
        self.recording = contextlib.ExitStack()
        self.calls_made: set[int] = set()

    def run(self, call: Call, messages: Sequence[Message]) -> Any:
        for notice in call.notices:
            if isinstance(notice, Forget):
                self.values.pop(notice.reference, None)
            elif isinstance(notice, BeginPass):
                self.recording.enter_context(self.context.profile.record(notice.record))
            else:
                self.recording.close()
        arguments = [self.values[one] if isinstance(one, Reference) else one for one in call.arguments]
        value = call.function(self.context, *arguments, *messages, **call.named)
        if call.keep_as is None:
            return value
        self.values[call.keep_as] = value
        return None


_STATES: dict[ContextKey, _State] = {}
_INTERPRETER = uuid.uuid4().hex


def process_name() -> str:
    """The same only within one process. Process ids repeat across machines, and the rest across a fork."""
    return f"{_INTERPRETER}-{os.getpid()}"


def open_context(key: ContextKey, workers: int, budget: Budget, outside: int, work_dir: str | None) -> None:
    clear_abandoned()
    folder = WorkFolder(Path(work_dir) if work_dir else None)
    context = Context(budget, folder, place=(key.number, workers))
    context.profile.outside, context.profile.is_logged = outside, False
    _STATES[key] = _State(context, folder)


def hold_context(key: ContextKey) -> None:
    """A task that lasts as long as the context, so that its scratch files go when the client does."""
    try:
        if state := _STATES.get(key):
            keep_worker(state.context.cancelled.wait)
    finally:
        _close(key)


def close_contexts(attempt: str) -> None:
    for key in list(_STATES):
        if key.attempt == attempt:
            _close(key)


def run_call(key: ContextKey, address: str, serial: int, pickled_call: bytes, *messages: Message) -> Any:
    """The call comes pickled, so that workers in one process share none of its arguments."""
    state, lost = _STATES.get(key), WorkerLost(f"The worker {address} was restarted or retired.")
    # Dask runs a task again if it loses the result, but a call changes its context and cannot be repeated.
    if state is None or serial in state.calls_made:
        raise lost
    state.calls_made.add(serial)
    try:
        return state.run(pickle.loads(pickled_call), messages)
    except Exception:
        if key not in _STATES:
            raise lost from None
        raise


def _close(key: ContextKey) -> None:
    if state := _STATES.pop(key, None):
        state.context.cancelled.set()
        state.values.clear()
        state.folder.close()
        # A pass that was cut short still has its sampling thread.
        state.recording.close()


def last_pass(context: Context) -> Pass:
    return context.profile.current


def passes(context: Context) -> dict[str, Any]:
    records = [dataclasses.asdict(record) for record in context.profile.passes]
    peak = max((record["peak_rss_bytes"] for record in records), default=0)
    return {"peak_rss_bytes": peak, "outside_budget_bytes": context.profile.outside, "passes": records}
