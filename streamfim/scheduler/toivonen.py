"""Toivonen: mine a sample at a lowered threshold, then count its itemsets and their negative border at once.

The candidates that Apriori counts on the sample are exactly those two sets. The levels are then climbed
again with the true counts; only where the sample missed is a candidate new, and in need of another sweep.
"""

import contextlib
import dataclasses
import math

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.dataset.dataset import Dataset, Shard
from streamfim.jit.types import I64, U32Matrix
from streamfim.memory import shares
from streamfim.mining.candidates import places_in
from streamfim.mining.counting import counter_bytes, most_candidates
from streamfim.mining.database import NO_LIMIT, ConditionalDatabase, Goal, Prefix
from streamfim.mining.reporter import Found, Wanted
from streamfim.scheduler.level_wise import CandidateSweeps, Levels, apriori, longest_needed, needs_pairs, report_levels
from streamfim.scheduler.pairs import PairCounting
from streamfim.scheduler.plan import Loop, Plan, Step
from streamfim.scheduler.sampling import draw
from streamfim.scheduler.task import Task

COUNT_IN_SAMPLE = 200
"""The sample is sized so that an itemset on the threshold occurs this often in it."""
MARGIN = 4
"""The threshold is lowered by this many standard deviations."""


class _Enough(Exception):
    """The sample has given as many candidates as one sweep can count."""


def toivonen(task: Task) -> Plan[Found]:
    """The store counts every pair in any case, so the sample only serves itemsets of three items and more."""
    executor, database, min_count = task.executor, task.database, task.wanted.goal.min_count
    if not needs_pairs(task) or longest_needed(database, task.wanted.goal) < 3:
        return apriori(task)
    sample_bytes = executor.size * executor.context.total(shares.SAMPLE)
    share = min(0.5, COUNT_IN_SAMPLE / min_count, sample_bytes / (4 * database.entries))
    lowered = max(2, math.ceil(max(share * min_count - MARGIN * math.sqrt(share * min_count), share * min_count / 2)))
    counting = PairCounting(task)
    missed = CandidateSweeps(task, counting, "missed: count sets")

    def mine_sample() -> list[U32Matrix]:
        guesses = _candidates_in(_sample_task(task, sample.result, share, lowered), task)
        counting.also_counted = Sets.joined(list(map(Sets.from_matrix, guesses))) if guesses else None
        return guesses

    def count(batch: U32Matrix) -> I64:
        counts, start = np.full(len(batch), -1), 0
        for tuples in guess.result:
            if tuples.shape[1] == batch.shape[1]:
                places = places_in(tuples, batch)
                counts[places >= 0] = counting.also_counts[start + places[places >= 0]]
            start += len(tuples)
        if (is_missed := counts < 0).any():
            counts[is_missed] = missed.count(batch[is_missed])
        return counts

    sample = Step(
        "draw a sample",
        lambda _: executor.each(draw, task.dataset.shard, database, share, shortest=2),
        why=f"{share:.2%} of the baskets, mined at count {lowered:,}.",
        memory=int(4 * share * database.entries),
    )
    guess = Loop("sample", mine_sample, "Apriori's passes, on the sample", memory=counter_bytes(executor.context))
    check = Loop(
        missed.name, lambda: report_levels(task, Levels(task, counting, count)), "only if the sample missed some"
    )
    return Plan([sample, guess, *counting.steps, check], lambda: check.result)


def _sample_task(task: Task, sample: Shard, share: float, min_count: int) -> Task:
    whole = task.database
    counts, baskets = np.ceil(whole.counts * share).astype(np.int64), math.ceil(whole.prefix.support * share)
    database = ConditionalDatabase(whole.ids, counts, whole.leading, Prefix(baskets))
    wanted = Wanted(Goal(min_count), NO_LIMIT)
    dataset = Dataset(sample, task.dataset.dictionary)
    return dataclasses.replace(task, dataset=dataset, database=database, wanted=wanted, early_bitset=None)


def _candidates_in(sample: Task, whole: Task) -> list[U32Matrix]:
    """Batches of the sample's candidates of three items and more."""
    counting, guesses = PairCounting(sample, "sample: "), list[U32Matrix]()
    sweeps = CandidateSweeps(sample, counting, "sample: count sets")
    for step in counting.steps:
        step.execute(sample.executor)

    def count(batch: U32Matrix) -> I64:
        if sum(map(len, guesses)) + len(batch) > most_candidates(sample.executor.context, batch.shape[1]) // 2:
            raise _Enough
        guesses.append(batch)
        return sweeps.count(batch)

    with contextlib.suppress(_Enough):
        for length, _ in enumerate(Levels(sample, counting, count).climb(lambda: sample.wanted.goal.min_count), 2):
            if length >= longest_needed(whole.database, whole.wanted.goal):
                break
    return guesses
