"""Apriori: the candidates of each length come from the frequent itemsets of the length before."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.errors import LimitError
from streamfim.jit.types import I64, U32Matrix
from streamfim.mining import candidates
from streamfim.mining.counting import count_sets, counter_bytes, most_candidates
from streamfim.mining.database import ALL, CLOSED, ConditionalDatabase, Goal
from streamfim.mining.reporter import Found, Reporter
from streamfim.runtime.profile import Pass
from streamfim.scheduler.pairs import PairCounting, open_store
from streamfim.scheduler.plan import Loop, Plan, Step
from streamfim.scheduler.task import Task
from streamfim.stores import Shelf

Count = Callable[[U32Matrix], I64]
MOST_UNREPORTED = 100_000_000
"""The frequent itemsets that may be listed on the way to the closed or maximal ones."""


def apriori(task: Task) -> Plan[Found]:
    if not needs_pairs(task):
        return Plan([], lambda: report_levels(task, None))
    counting = PairCounting(task)
    counter = CandidateSweeps(task, counting, "count sets")
    longer = Loop(
        counter.name,
        lambda: report_levels(task, Levels(task, counting, counter.count)),
        "once or more for each length",
        memory=counter_bytes(task.executor.context),
    )
    return Plan([*counting.steps, longer], lambda: longer.result)


class Levels:
    """The frequent itemsets of each length, from the pairs up."""

    def __init__(self, task: Task, counting: PairCounting, count: Count) -> None:
        self._context = task.executor.context
        self._pairs = task.executor.collect(counting.pairs())
        self._store = open_store(self._context, counting.choice, task.dataset.dictionary, task.database)
        self._count = count

    def climb(self, min_count: Callable[[], int]) -> Iterator[Shelf]:
        """The frequent itemsets of two items, of three, and so on. The last level is empty."""
        level, length, listed = self._store.shelf(), 2, 0
        for rarer, commoner, counts in self._pairs:
            level.append(np.column_stack([rarer, commoner]), counts)
        while level.size:
            yield level
            length, listed = length + 1, listed + level.size
            above, rows = self._store.shelf(), most_candidates(self._context, length)
            for batch, _ in candidates.in_batches(self._candidates(level, rows // 2), rows):
                counts = self._count(batch)
                above.append(batch[counts >= min_count()], counts[counts >= min_count()])
                if listed + above.size > MOST_UNREPORTED:
                    raise too_many_to_list()
            level = above
        yield level

    def _candidates(self, level: Shelf, rows: int) -> Iterator[candidates.Counted]:
        resident = list(candidates.in_batches(level, rows)) if level.size <= rows else None
        for merged in candidates.merged(resident or level, rows):
            self._context.check()
            kept = candidates.pruned(merged, resident or candidates.in_batches(level, rows))
            yield kept, np.empty(len(kept), np.bool_)


class CandidateSweeps:
    """Counts each batch of candidates in a step of its own."""

    def __init__(self, task: Task, counting: PairCounting, name: str) -> None:
        self._task, self._store, self.name = task, counting.choice.store, name
        self._batches: Counter[int] = Counter()

    def count(self, batch: U32Matrix) -> I64:
        task, length = self._task, batch.shape[1]

        def sweep(record: Pass) -> I64:
            counts = np.sum(
                task.executor.gather(count_sets, task.dataset.shard, task.database, Sets.from_matrix(batch)), axis=0
            )
            record.candidates, record.survivors = len(batch), int((counts >= task.wanted.goal.min_count).sum())
            return counts

        self._batches[length] += 1
        with task.executor.scope(f"batch {self._batches[length]}"):
            return Step(f"{self.name} of {length}", sweep, self._store).execute(task.executor)


def too_many_to_list() -> LimitError:
    return LimitError(
        f"More than {MOST_UNREPORTED:,} itemsets are frequent, and this algorithm lists them all. Use --algorithm auto."
    )


def needs_pairs(task: Task) -> bool:
    return longest_needed(task.database, task.wanted.goal) > 1 and task.database.items > 1


def longest_needed(database: ConditionalDatabase, goal: Goal) -> int:
    """Whether a set is closed or maximal shows on the level above it."""
    return database.room(goal) + (goal.kind != ALL)


def report_levels(task: Task, longer: Levels | None) -> Found:
    context, database, wanted = task.executor.context, task.database, task.wanted
    reporter, longest = Reporter(context.spool(), wanted), longest_needed(database, wanted.goal)
    reporter.add_prefix(database)
    level, length = Shelf(context), 1
    level.append(np.arange(database.items, dtype=np.uint32)[:, None], database.counts)
    levels = longer.climb(lambda: reporter.goal.min_count) if longer else iter(())
    while level.size and length <= database.room(wanted.goal):
        if wanted.goal.kind == ALL:
            _report(database, reporter, level, None, most_candidates(context, length))
        above = next(levels, Shelf(context)) if length < longest else Shelf(context)
        if wanted.goal.kind != ALL:
            _report(database, reporter, level, above, most_candidates(context, length))
        level, length = above, length + 1
    return reporter.found


def _report(database: ConditionalDatabase, reporter: Reporter, level: Shelf, above: Shelf | None, rows: int) -> None:
    for tuples, counts in candidates.in_batches(level, max(1, rows // 2)):
        if above is not None:
            best = candidates.best_supersets(tuples, above)
            kept = best < counts if reporter.goal.kind == CLOSED else best == 0
            tuples, counts = tuples[kept], counts[kept]
        reporter.add_sets(database, Sets.from_matrix(tuples), counts)
