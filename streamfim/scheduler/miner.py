"""From the input to its frequent itemsets, by whichever plan the job names."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamfim.dataset.dataset import Dataset, Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.mining.database import KINDS, MAXIMAL, NO_LIMIT, ConditionalDatabase, Goal, Prefix
from streamfim.mining.reporter import Found, TooManyItemsets, Wanted
from streamfim.mining.sweep import count_ranks
from streamfim.options.options import Options
from streamfim.runtime.profile import Pass
from streamfim.scheduler import depth_first, explosion
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.frequent_items import Counted, check_names, count_items, frequent_dataset, ids_of, named_items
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

    dictionary: ItemDictionary
    found: Found
    goal: Goal

    @property
    def size(self) -> float:
        return float(self.found.itemsets.sum())


class Miner:
    """The input, read and counted, and ready for any number of searches."""

    def __init__(self, executor: Executor, options: Options, origin: Source) -> None:
        self.executor, self.options = executor, options
        self.input: Input = executor.checkpointed("read", lambda: read_input(executor, options, origin))
        self.counted: Counted = executor.checkpointed("count items", lambda: count_items(executor, options, self.input))
        self.items = self.counted.items
        check_names(executor, options, self.counted)

    @property
    def goal(self) -> Goal:
        options = self.options
        return Goal(
            options.threshold(self.input.baskets),
            KINDS.index(options.kind),
            options.min_length,
            options.max_length or NO_LIMIT,
        )

    def dataset(self, min_count: int, all_classes: bool = False) -> Dataset:
        return frequent_dataset(self.executor, self.options, self.counted, self.input.baskets, min_count, all_classes)

    def itemsets(self) -> Mined:
        """For `--top`, the threshold starts high, and is lowered until enough itemsets reach it."""
        options, goal = self.options, self.goal
        descends = options.top is not None and goal.kind != MAXIMAL
        min_count = max(goal.min_count, self.items.count_of_nth(options.top or 1) if descends else 0)
        while True:
            dataset = self.dataset(min_count)
            wanted = Wanted(goal._replace(min_count=min_count), options.max_results, options.top)
            required = ids_of(dataset.dictionary, named_items(options, "include"))
            mined = self.search(dataset, required, wanted, is_last_use=options.top is None)
            if min_count == goal.min_count or mined.size >= (options.top or 0):
                return mined
            # Neither the threshold nor the number of items changes by more than a step at a time.
            most_items = _TOP_STEP * self.items.frequent(min_count) + _FEW_ITEMS
            floor = self.items.count_of_nth(most_items) + 1 if self.items.distinct > most_items else 0
            min_count = max(goal.min_count, min_count // _TOP_STEP, min(floor, min_count - 1))
            del dataset, mined

    def search(
        self,
        dataset: Dataset,
        required: Sequence[int] | None,
        wanted: Wanted,
        is_last_use: bool = False,
        for_rules: bool = False,
    ) -> Mined:
        """The itemsets that hold every `required` id (None if there can be none), and no class besides."""
        with self.executor.scope(f"count {wanted.goal.min_count} with {required}"):
            task = dataclasses.replace(self.task(dataset, required, wanted), is_last_use=is_last_use)
            try:
                found = self.plan(task).execute(self.executor)
                wanted.check(found.itemsets.sum())
            except TooManyItemsets:
                raise explosion.refusal(self.options, task, self.input.baskets, for_rules) from None
        is_cut = wanted.top is not None and len(found.counts) and found.itemsets.sum() >= wanted.top
        goal = wanted.goal._replace(min_count=int(found.counts[-1])) if is_cut else wanted.goal
        return Mined(dataset.dictionary, found, goal)

    def plan(self, task: Task) -> Plan[Found]:
        search = _PLANS[self.options.algorithm](task)
        trial = explosion.trial_steps(task, is_level_wise=self.options.algorithm != "auto")
        return Plan([*trial, *search.steps], search.outcome)

    def task(self, dataset: Dataset, required: Sequence[int] | None, wanted: Wanted) -> Task:
        dictionary, fixed = dataset.dictionary, np.array(sorted(set(required or ())), np.uint32)
        ids = np.setdiff1d(np.arange(dictionary.classes, len(dictionary), dtype=np.uint32), fixed, assume_unique=True)
        counts, support = dictionary.counts[ids] * (required is not None), dictionary.baskets
        if required:
            counts, support = self._select(
                dataset.shard, ConditionalDatabase(ids, counts, len(ids), Prefix(support), fixed)
            )
        database = ConditionalDatabase.ranked(
            ids, counts, np.ones(len(ids), np.bool_), Prefix(support, fixed), wanted.goal
        )
        database = dataclasses.replace(database, required=fixed)
        return Task(self.executor, dataset, database, wanted, self.options.store, self.input.bitset)

    def _select(self, shard: Shard, database: ConditionalDatabase) -> tuple[np.ndarray, int]:
        """The items' counts in the baskets that hold the required ones, and the number of those baskets."""

        def count(record: Pass) -> tuple[np.ndarray, int]:
            counts, baskets = zip(*self.executor.gather(count_ranks, shard, database), strict=True)
            return np.sum(counts, axis=0), sum(baskets)

        why = "Only the baskets that hold the wanted items are searched."
        return Step("select baskets", count, why=why).execute(self.executor)
