"""Apriori: the candidates of each length come from the frequent itemsets of the length before."""

from collections.abc import Callable, Iterator

import numpy as np

from streamfim.errors import LimitError
from streamfim.items.sets import Sets
from streamfim.jit.types import I64, U32Matrix
from streamfim.mining import candidates
from streamfim.mining.counting import count_sets, most_candidates
from streamfim.mining.findings import Findings, Found, Wanted
from streamfim.mining.problem import ALL, CLOSED, Goal, Problem
from streamfim.scheduler.pairs import Counting, FrequentPairs, count_pairs, open_store
from streamfim.stores import Shelf

Count = Callable[[U32Matrix], I64]
_MOST_UNREPORTED = 100_000_000


class Levels:
    def __init__(self, counting: Counting, pairs: FrequentPairs, count: Count) -> None:
        self._site = counting.team.site
        self._problem = counting.problem
        self._pairs = counting.team.collect(pairs.pairs)
        self._store = open_store(self._site, pairs.choice, counting.keys, counting.problem)
        self._count = count

    def climb(self, min_count: Callable[[], int]) -> Iterator[Shelf]:
        """The frequent itemsets of two items, of three, and so on. The last level is empty."""
        level, length = self._store.shelf(), 2
        for rarer, commoner, counts in self._pairs:
            level.append(np.column_stack([rarer, commoner]), counts)
        while level.size:
            yield level
            length += 1
            above = self._store.shelf()
            for batch, _ in candidates.rebatched(self._candidates(level, length), self.batch(length)):
                counts = self._count(batch)
                above.append(batch[counts >= min_count()], counts[counts >= min_count()])
                if above.size > _MOST_UNREPORTED:
                    raise LimitError(
                        f"More than {_MOST_UNREPORTED:,} itemsets of {length} items are frequent. "
                        "Raise the support, or use --algorithm auto with --kind closed or --kind maximal."
                    )
            level = above
        yield level

    def batch(self, length: int) -> int:
        return most_candidates(self._site, length)

    def _candidates(self, level: Shelf, length: int) -> Iterator[candidates.Counted]:
        rows = self.batch(length) // 2
        resident = list(candidates.rebatched(level, rows)) if level.size <= rows else None
        for merged in candidates.merged(resident or level, rows):
            self._site.check()
            kept = candidates.pruned(merged, resident or candidates.rebatched(level, rows))
            yield kept, np.empty(len(kept), np.bool_)


def apriori(counting: Counting, wanted: Wanted) -> Found:
    def climb() -> Levels:
        pairs = count_pairs(counting, wanted)
        return Levels(counting, pairs, lambda batch: count_in_sweep(counting, Sets.from_matrix(batch), pairs))

    return report_levels(counting, wanted, climb)


def count_in_sweep(counting: Counting, itemsets: Sets, pairs: FrequentPairs, label: str = "") -> I64:
    team = counting.team

    def sweep() -> I64:
        name = f"{label}count sets of {itemsets.lengths[0]}"
        with team.recording(name, store=pairs.choice.store, candidates=itemsets.size) as record:
            counts = np.sum(team.gather(count_sets, counting.stored, counting.problem, itemsets), axis=0)
            record.survivors = int((counts >= pairs.choice.workload.min_count).sum())
        return counts

    return team.remembered(sweep)


def longest_needed(problem: Problem, goal: Goal) -> int:
    """Whether a set is closed or maximal shows on the level above it."""
    return problem.room(goal) + (goal.kind != ALL)


def report_levels(counting: Counting, wanted: Wanted, climb: Callable[[], Levels]) -> Found:
    site, problem = counting.team.site, counting.problem
    findings, longest = Findings(site.spool(), wanted), longest_needed(problem, wanted.goal)
    findings.add_prefix(problem)
    level, length = Shelf(site), 1
    level.append(np.arange(problem.items, dtype=np.uint32)[:, None], problem.counts)
    levels = climb().climb(lambda: findings.goal.min_count) if longest > 1 and problem.items > 1 else iter(())
    while level.size and length <= problem.room(wanted.goal):
        if wanted.goal.kind == ALL:
            _report(problem, findings, level, None, most_candidates(site, length))
        above = next(levels, Shelf(site)) if length < longest else Shelf(site)
        if wanted.goal.kind != ALL:
            _report(problem, findings, level, above, most_candidates(site, length))
        level, length = above, length + 1
    return findings.found


def _report(problem: Problem, findings: Findings, level: Shelf, above: Shelf | None, rows: int) -> None:
    for tuples, counts in candidates.rebatched(level, max(1, rows // 2)):
        if above is not None:
            best = candidates.best_supersets(tuples, above)
            kept = best < counts if findings.goal.kind == CLOSED else best == 0
            tuples, counts = tuples[kept], counts[kept]
        findings.add_sets(problem, Sets.from_matrix(tuples), counts)
