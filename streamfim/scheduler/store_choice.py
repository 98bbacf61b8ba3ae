"""Chooses the count store from measured figures, and says why."""

from dataclasses import dataclass

import numpy as np

from streamfim.memory.budget import format_bytes
from streamfim.mining.database import Problem
from streamfim.mining.sweep import Recoder, Stored
from streamfim.runtime.context import Site
from streamfim.scheduler.executor import Team
from streamfim.stores import Cost, Workload, store_named

BUILT_IN = ("triangular", "pcy", "multihash", "multistage", "lmdb")
_STORE_SHARE = 0.5
_SAMPLED_BLOCKS = 8


@dataclass
class Choice:
    """A count store, with what it expects to cost and why it was chosen."""

    store: str
    cost: Cost
    why: str
    workload: Workload


def choose_store(team: Team, stored: Stored, problem: Problem, min_count: int, wanted: str) -> Choice:
    pairs = sum(team.gather(_estimate_pairs, stored, problem))
    memory = max(1, int(_STORE_SHARE * team.site.working))
    workload = Workload(problem.counts, problem.prefix.support, pairs, min_count, memory, team.site.threads)
    figures = (
        f"{problem.items:,} frequent items, about {pairs:,.0f} pair occurrences, {format_bytes(memory)} to count in"
    )
    if wanted != "auto":
        cost = store_named(wanted).cost(workload)
        return Choice(wanted, cost, f"{wanted} was asked for. {figures}: {cost.reason}.", workload)
    costs = {name: store_named(name).cost(workload) for name in BUILT_IN}
    best, second = sorted(costs, key=lambda name: costs[name].seconds)[:2]
    why = (
        f"{figures}. With {best}, {costs[best].reason}: an estimated {costs[best].seconds:.2f} s of "
        f"processor time, against {costs[second].seconds:.2f} s for {second}."
    )
    return Choice(best, costs[best], why, workload)


def _estimate_pairs(site: Site, stored: Stored, problem: Problem) -> float:
    """From blocks all along the spool, since a sorted file's start is unlike its end."""
    directory, recoder = stored.baskets.directory, Recoder(site, stored, problem, shortest=2)
    sample = directory[:: max(1, len(directory) // _SAMPLED_BLOCKS)]
    lengths = (recoder.read(entry[None]).lengths.astype(float) for entry in sample)
    pairs = sum(float(np.dot(length, length - 1)) / 2 for length in lengths)
    return pairs * int(directory[:, 4].sum()) / max(1, int(sample[:, 4].sum()))
