"""Toivonen: mine a sample at a lowered threshold, then count its itemsets and their negative border at once.

The candidates that Apriori counts on the sample are exactly those two sets. The levels are then climbed
again with the true counts; only where the sample missed is a candidate new, and in need of another sweep.
"""

import dataclasses
import math

import numpy as np

from streamfim.items.sets import Sets
from streamfim.jit.types import I64, U32Matrix
from streamfim.mining.candidates import places_in
from streamfim.mining.counting import most_candidates
from streamfim.mining.findings import Found, Wanted
from streamfim.mining.problem import NO_LIMIT, Goal, Prefix, Problem
from streamfim.mining.sweep import Stored, sweep
from streamfim.runtime.site import Site
from streamfim.scheduler.level_wise import Levels, count_in_sweep, longest_needed, report_levels
from streamfim.scheduler.pairs import Counting, count_pairs

SEED = 20_060_611
COUNT_IN_SAMPLE = 200
"""The sample is sized so that an itemset on the threshold occurs this often in it."""
MARGIN = 4
"""The threshold is lowered by this many standard deviations."""


class _Enough(Exception):
    """The sample has given as many candidates as one sweep can count."""


def toivonen(counting: Counting, wanted: Wanted) -> Found:
    min_count = wanted.goal.min_count

    def climb() -> Levels:
        guesses = _guess(counting, min_count, longest_needed(counting.problem, wanted.goal))
        listed = Sets.joined(list(map(Sets.from_matrix, guesses))) if guesses else None
        pairs = count_pairs(counting, wanted, also=listed)
        sizes = np.cumsum([len(tuples) for tuples in guesses])
        known = (
            list(zip(guesses, np.split(pairs.also, sizes), strict=False)) if guesses and pairs.also is not None else []
        )

        def count(batch: U32Matrix) -> I64:
            counts = np.full(len(batch), -1)
            for tuples, true_counts in known:
                if tuples.shape[1] == batch.shape[1]:
                    places = places_in(tuples, batch)
                    counts[places >= 0] = true_counts[places[places >= 0]]
            if (missed := counts < 0).any():
                counts[missed] = count_in_sweep(counting, Sets.from_matrix(batch[missed]), pairs, "missed: ")
            return counts

        return Levels(counting, pairs, count)

    return report_levels(counting, wanted, climb)


def _guess(counting: Counting, min_count: int, longest: int) -> list[U32Matrix]:
    """The sample's candidates of three items and more. The store counts every pair in any case."""
    if longest < 3:
        return []
    team, problem = counting.team, counting.problem
    room = team.size * team.site.working / 4 / (4 * problem.entries)
    share = min(0.5, COUNT_IN_SAMPLE / min_count, room)
    lowered = max(2, math.ceil(max(share * min_count - MARGIN * math.sqrt(share * min_count), share * min_count / 2)))

    def sweep_for_sample() -> Stored:
        why = f"{share:.2%} of the baskets, mined at count {lowered:,}."
        with team.recording("draw a sample", why=why):
            return team.each(draw, counting.stored, problem, share, shortest=2)

    scaled = np.ceil(problem.counts * share).astype(np.int64)
    smaller = Problem(problem.labels, scaled, problem.leading, Prefix(math.ceil(problem.prefix.support * share)))
    sample = dataclasses.replace(counting, stored=team.remembered(sweep_for_sample), problem=smaller, early_bitset=None)
    pairs, guesses = count_pairs(sample, Wanted(Goal(lowered), NO_LIMIT), label="sample: "), list[U32Matrix]()

    def count(batch: U32Matrix) -> I64:
        if sum(map(len, guesses)) + len(batch) > most_candidates(team.site, batch.shape[1]) // 2:
            raise _Enough
        guesses.append(batch)
        return count_in_sweep(sample, Sets.from_matrix(batch), pairs, "sample: ")

    try:
        for length, _ in enumerate(Levels(sample, pairs, count).climb(lambda: lowered), 2):
            if length >= longest:
                break
    except _Enough:
        pass
    return guesses


def draw(site: Site, stored: Stored, problem: Problem, share: float, shortest: int) -> Stored:
    sample = Stored(site.spool())

    def visit(baskets: Sets, thread: int, chunk: int) -> None:
        drawn = baskets.select(np.random.default_rng([SEED, site.index, chunk]).random(baskets.size) < share)
        sample.add((chunk, 0), Sets(problem.labels[drawn.items], drawn.offsets))

    sweep(site, stored, problem, visit, shortest)
    return sample
