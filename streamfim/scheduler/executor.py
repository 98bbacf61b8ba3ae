"""The executor of a plan. A plan is written once, against this class; `DaskExecutor` overrides it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.checkpoint import Checkpoint
from streamfim.scratch.partitions import Partitions
from streamfim.scratch.spool import Spool
from streamfim.stores import Tally

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
OnWorker = Callable[Concatenate[Context, Arguments], Value]


class Executor:
    """The workers that hold the baskets: here, one.

    What `each` returns stays on the workers. A plan may only pass it to further calls, where each
    worker gets its own.
    """

    size = 1
    is_local = True

    def __init__(self, context: Context, checkpoint: Checkpoint | None = None) -> None:
        self.context = context
        self.facts: dict[str, Any] = {}
        """For the report."""
        self._checkpoint = checkpoint
        self._scope = ""

    def each(
        self, function: OnWorker[Arguments, Value], /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> Value:
        return function(self.context, *arguments, **named)

    def checkpointed(self, name: str, compute: Callable[[], Value]) -> Value:
        """For work that a resumed run does not do again. The name is unique within its scope."""
        return self._checkpoint.step(self._scope + name, compute) if self._checkpoint else compute()

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Keeps apart the checkpoints of a plan that a job executes more than once."""
        outer, self._scope = self._scope, f"{self._scope}{name}/"
        try:
            yield
        finally:
            self._scope = outer

    @contextlib.contextmanager
    def recording(self, name: str, **facts: Any) -> Iterator[Pass]:
        """A pass that spans several calls."""
        with self.context.recording(name, **facts) as record:
            yield record

    def gather(
        self, function: OnWorker[Arguments, Value], /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> list[Value]:
        """Small values, brought from each worker to the plan."""
        return [self.each(function, *arguments, **named)]

    def shuffle(self, partitions: Partitions) -> Partitions:
        """Moves partition i, from every worker, to worker i modulo their number."""
        return partitions

    def collect(self, spool: Spool) -> Spool:
        """The workers' blocks, in one spool on the plan's own worker."""
        return spool

    def spread(self, spool: Spool) -> Spool:
        """A copy for every worker of the blocks that any worker has."""
        return spool

    def combine(self, tally: Tally) -> None:
        """Merges the other workers' tallies into that of worker 0."""

    def dismiss(self) -> None:
        """The plan needs the baskets no more."""
