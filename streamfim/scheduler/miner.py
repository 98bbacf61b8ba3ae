"""From the input to its frequent itemsets, by whichever plan the job names."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamfim.config.job import Job
from streamfim.dataset.item_dictionary import Catalog
from streamfim.errors import LimitError
from streamfim.mining.database import KINDS, MAXIMAL, NO_LIMIT, Goal, Prefix, Problem
from streamfim.mining.nodes import MOST_BASKETS
from streamfim.mining.reporter import Found, TooManyItemsets, Wanted
from streamfim.mining.sweep import Stored, count_items
from streamfim.runtime.profile import Pass
from streamfim.scheduler import depth_first, explosion
from streamfim.scheduler.executor import Team
from streamfim.scheduler.frequent_items import Items, check_names, frequent_items, labels_of, named_items, total_items
from streamfim.scheduler.level_wise import apriori
from streamfim.scheduler.plan import Plan, Step
from streamfim.scheduler.read import Input, read_input
from streamfim.scheduler.task import Task
from streamfim.scheduler.toivonen import toivonen
from streamfim.sources.source import Source

_PLANS = {"auto": depth_first.plan, "apriori": apriori, "toivonen": toivonen}
_TOP_STEP = 4
_FEW_ITEMS = 10_000


@dataclass
class Mined:
    """Itemsets in short form, of which those that meet `goal` are meant."""

    catalog: Catalog
    found: Found
    goal: Goal

    @property
    def size(self) -> float:
        return float(self.found.itemsets.sum())


class Miner:
    """The input, read and counted, and ready for any number of searches."""

    def __init__(self, team: Team, job: Job, origin: Source) -> None:
        self.team, self.job = team, job
        self.input: Input = team.checkpointed("read", lambda: read_input(team, job, origin))
        if self.input.baskets > MOST_BASKETS:
            raise LimitError(f"The input has {self.input.baskets:,} baskets. The limit is {MOST_BASKETS:,}.")
        self.items: Items = team.checkpointed("count items", lambda: total_items(team, job, self.input))
        check_names(team, job, self.input, self.items)

    @property
    def goal(self) -> Goal:
        job = self.job
        return Goal(
            job.threshold(self.input.baskets), KINDS.index(job.kind), job.min_length, job.max_length or NO_LIMIT
        )

    def frequent(self, min_count: int) -> tuple[Catalog, Stored]:
        return frequent_items(self.team, self.job, self.input, self.items, min_count)

    def itemsets(self) -> Mined:
        """For `--top`, the threshold starts high, and is lowered until enough itemsets reach it."""
        job, goal = self.job, self.goal
        descends = job.top is not None and goal.kind != MAXIMAL
        min_count = max(goal.min_count, self.items.count_of_nth(job.top or 1) if descends else 0)
        while True:
            catalog, stored = self.frequent(min_count)
            wanted = Wanted(goal._replace(min_count=min_count), job.max_results, job.top)
            required = labels_of(catalog, named_items(job, "include"))
            mined = self.search(catalog, stored, required, wanted, is_last_use=job.top is None)
            if min_count == goal.min_count or mined.size >= (job.top or 0):
                return mined
            # Neither the threshold nor the number of items changes by more than a step at a time.
            most_items = _TOP_STEP * self.items.frequent(min_count) + _FEW_ITEMS
            floor = self.items.count_of_nth(most_items) + 1 if self.items.distinct > most_items else 0
            min_count = max(goal.min_count, min_count // _TOP_STEP, min(floor, min_count - 1))
            del catalog, stored, mined

    def search(
        self,
        catalog: Catalog,
        stored: Stored,
        required: Sequence[int] | None,
        wanted: Wanted,
        is_last_use: bool = False,
        for_rules: bool = False,
    ) -> Mined:
        """The itemsets that hold every `required` id (None if there can be none), and no class besides."""
        with self.team.scope(f"count {wanted.goal.min_count} with {required}"):
            task = dataclasses.replace(self.task(catalog, stored, required, wanted), is_last_use=is_last_use)
            try:
                found = self.plan(task).execute(self.team)
                wanted.check(found.itemsets.sum())
            except TooManyItemsets:
                raise explosion.refusal(self.job, task, catalog.baskets, for_rules) from None
        is_cut = wanted.top is not None and len(found.counts) and found.itemsets.sum() >= wanted.top
        return Mined(catalog, found, wanted.goal._replace(min_count=int(found.counts[-1])) if is_cut else wanted.goal)

    def plan(self, task: Task) -> Plan[Found]:
        search = _PLANS[self.job.algorithm](task)
        trial = explosion.trial_steps(task, is_level_wise=self.job.algorithm != "auto")
        return Plan([*trial, *search.steps], search.outcome)

    def task(self, catalog: Catalog, stored: Stored, required: Sequence[int] | None, wanted: Wanted) -> Task:
        fixed = np.array(sorted(set(required or ())), np.uint32)
        labels = np.setdiff1d(np.arange(catalog.classes, len(catalog), dtype=np.uint32), fixed, assume_unique=True)
        counts, support = catalog.counts[labels] * (required is not None), catalog.baskets
        if required:
            counts, support = self._select(stored, Problem(labels, counts, len(labels), Prefix(support), fixed))
        problem = Problem.ranked(labels, counts, np.ones(len(labels), np.bool_), Prefix(support, fixed), wanted.goal)
        problem = dataclasses.replace(problem, required=fixed)
        return Task(self.team, stored, problem, wanted, catalog.keys, self.job.store, self.input.bitset)

    def _select(self, stored: Stored, problem: Problem) -> tuple[np.ndarray, int]:
        """The items' counts in the baskets that hold the required ones, and the number of those baskets."""

        def count(record: Pass) -> tuple[np.ndarray, int]:
            counts, baskets = zip(*self.team.gather(count_items, stored, problem), strict=True)
            return np.sum(counts, axis=0), sum(baskets)

        why = "Only the baskets that hold the wanted items are searched."
        return Step("select baskets", count, why=why).execute(self.team)
