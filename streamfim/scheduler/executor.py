"""The executor of a plan. A plan is written once, against this class; `Cluster` overrides it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from streamfim.runtime.context import Site
from streamfim.runtime.profile import Pass
from streamfim.scheduler.checkpoint import Checkpoint
from streamfim.scratch.partitions import Partitions
from streamfim.scratch.spool import Spool
from streamfim.stores import Tally

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
OnSite = Callable[Concatenate[Site, Arguments], Value]


class Team:
    """The sites that hold the baskets: here, one.

    What `each` returns stays on the sites. A plan may only pass it to further calls, where each
    site gets its own.
    """

    size = 1
    is_local = True

    def __init__(self, site: Site, checkpoint: Checkpoint | None = None) -> None:
        self.site = site
        self.facts: dict[str, Any] = {}
        """For the report."""
        self._checkpoint = checkpoint
        self._scope = ""
        self._unnamed = 0

    def each(
        self, function: OnSite[Arguments, Value], /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> Value:
        return function(self.site, *arguments, **named)

    def remembered(self, compute: Callable[[], Value]) -> Value:
        self._unnamed += 1
        return self.checkpointed(str(self._unnamed), compute)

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
        with self.site.recording(name, **facts) as record:
            yield record

    def gather(
        self, function: OnSite[Arguments, Value], /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> list[Value]:
        """Small values, brought from each site to the plan."""
        return [self.each(function, *arguments, **named)]

    def shuffle(self, partitions: Partitions) -> Partitions:
        """Moves partition i, from every site, to site i modulo their number."""
        return partitions

    def collect(self, spool: Spool) -> Spool:
        """The sites' blocks, in one spool on the plan's own site."""
        return spool

    def spread(self, spool: Spool) -> Spool:
        """A copy for every site of the blocks that any site has."""
        return spool

    def combine(self, tally: Tally) -> None:
        """Merges the other sites' tallies into that of site 0."""

    def dismiss(self) -> None:
        """The plan needs the baskets no more."""
