"""A plan is a list of named steps. `streamfim plan` prints it, and a run executes it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from streamfim.runtime.profile import Pass
from streamfim.scheduler.executor import Executor

Value = TypeVar("Value")


@dataclass
class Step(Generic[Value]):
    """One pass. Its name stands in the profile, and is the key of its checkpoint."""

    name: str
    action: Callable[[Pass], Value]
    """It may use the results of earlier steps, and note its figures in the pass's record."""
    store: str | None = None
    why: str | None = None
    memory: int = 0
    """An estimate of the bytes that it holds besides the baskets, were memory unlimited."""
    scratch: int = 0
    """An estimate of the bytes that it writes to disk however much memory there is."""
    result: Value = field(init=False)

    def execute(self, executor: Executor) -> Value:
        def recorded() -> Value:
            with executor.recording(self.name, store=self.store, why=self.why) as record:
                return self.action(record)

        self.result = executor.checkpointed(self.name, recorded)
        return self.result


@dataclass
class Loop(Generic[Value]):
    """Steps whose number depends on what they find. Its action executes them, under names that start with its own."""

    name: str
    action: Callable[[], Value]
    repeats: str
    """In words, such as "once for each length"."""
    store: str | None = None
    memory: int = 0
    scratch: int = 0
    result: Value = field(init=False)

    def execute(self, executor: Executor) -> Value:
        self.result = self.action()
        return self.result


@dataclass
class Plan(Generic[Value]):
    """The steps, and what makes the outcome of their results."""

    steps: list[Step | Loop]
    outcome: Callable[[], Value]

    def execute(self, executor: Executor) -> Value:
        for step in self.steps:
            step.execute(executor)
        return self.outcome()
