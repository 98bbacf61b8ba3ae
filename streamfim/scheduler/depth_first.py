"""The default plan: count pairs, project, and search each projection depth first.

Baskets that fit in memory are searched as they are, and dense ones are packed into bits. So the spool is
swept once or twice, whatever the length of the itemsets.
"""

from collections.abc import Callable

import numpy as np

from streamfim.arrays.sets import Sets
from streamfim.dataset.dataset import Dataset, Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.jit.types import F64, I64
from streamfim.memory.budget import MIB
from streamfim.mining import dense, projection
from streamfim.mining.batched import search_in_batches
from streamfim.mining.database import ALL, ConditionalDatabase
from streamfim.mining.reporter import Found, Reporter, Wanted, best
from streamfim.mining.searches import Searches, fits_unprojected, unprojected_bytes
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.pairs import PairCounting
from streamfim.scheduler.plan import Plan, Step
from streamfim.scheduler.task import Task
from streamfim.scratch.partitions import Partitions
from streamfim.scratch.spool import Spool

_DISK_BEFORE_COUNTING = 128 * MIB
"""A search in memory that has spilled this many results counts the rest before it stores any more."""


def plan(task: Task) -> Plan[Found]:
    executor = task.executor
    on_workers = _plan_on_workers(task, executor.each(_new_reporter, task.wanted))
    return Plan(on_workers.steps, lambda: _joined(executor, on_workers.outcome(), task.wanted))


def _plan_on_workers(task: Task, reporter: Reporter) -> Plan[Found]:
    """The last step reports every itemset, so that a checkpoint has all of them or none."""
    executor, database, goal = task.executor, task.database, task.wanted.goal
    if not database.leading or database.room(goal) < 1 + (goal.kind == ALL):
        return Plan([], lambda: executor.each(_report_counted, database, None, reporter))
    if executor.is_local and task.store == "auto":
        if fits_unprojected(executor.context, database):
            return _unprojected(task, reporter)
        if dense.is_dense(database):
            return _packed(task, reporter)
    counting = PairCounting(task)
    if goal.kind == ALL and database.room(goal) == 2:
        return Plan([*counting.steps], lambda: executor.each(_report_counted, database, counting.pairs(), reporter))
    return _projected(task, counting, reporter)


def _unprojected(task: Task, reporter: Reporter) -> Plan[Found]:
    database = task.database
    search = Step(
        "search",
        lambda _: _search_in_memory(task, reporter, lambda searches: searches.of_baskets(task.dataset.shard)),
        why=f"The baskets' {database.items:,} frequent items occur {database.entries:,} times, which fits in memory.",
        memory=unprojected_bytes(database),
    )
    return Plan([search], lambda: search.result)


def _packed(task: Task, reporter: Reporter) -> Plan[Found]:
    context, database = task.executor.context, task.database

    def search_bits(record: Pass) -> Found:
        packed = pack.result
        if packed.fits:
            return _search_in_memory(task, reporter, lambda searches: searches.of_bits(packed.whole()))
        record.why = "The bits do not fit in memory, so each sweep counts a batch of itemsets."
        return _search(
            context,
            database,
            task.dataset.dictionary,
            reporter,
            lambda _: search_in_batches(context, packed.blocks, database, reporter),
        )

    why = f"{database.items:,} frequent items fill the baskets densely, so bits are smaller than projections."
    size = database.items * database.prefix.support // 8
    pack = Step("pack baskets", lambda _: dense.pack(context, task.dataset.shard, database), why=why, memory=size)
    search = Step("search", search_bits, memory=size)
    return Plan([pack, search], lambda: search.result)


def _projected(task: Task, counting: PairCounting, reporter: Reporter) -> Plan[Found]:
    executor, shard, database = task.executor, task.dataset.shard, task.database

    def project_baskets(record: Pass) -> tuple[Partitions, projection.Grouping]:
        partners = executor.each(
            projection.find_partners, database, executor.spread(counting.pairs()), task.wanted.goal.kind
        )
        grouping = executor.gather(projection.group_ranks, database, partners)[0]
        return executor.shuffle(executor.each(projection.project, shard, database, partners, grouping)), grouping

    def search_projections(record: Pass) -> Found:
        if task.is_last_use:
            executor.each(_discard, shard)
            task.are_baskets_gone = True
        partitions, grouping = project.result
        found = executor.each(_search_projections, partitions, grouping, database, task.dataset.dictionary, reporter)
        record.survivors = sum(executor.gather(_size, found))
        return found

    size = int(counting.choice.workload.pairs * projection.entry_bytes(database))
    project, search = Step("project", project_baskets, memory=size), Step("search", search_projections, memory=size)
    return Plan([*counting.steps, project, search], lambda: search.result)


def _discard(context: Context, shard: Shard) -> None:
    shard.items.blocks.spill_buffer.discard()


def _new_reporter(context: Context, wanted: Wanted) -> Reporter:
    return Reporter(context.spool(), wanted)


def _report_counted(context: Context, database: ConditionalDatabase, pairs: Spool | None, reporter: Reporter) -> Found:
    """For itemsets so short that the counts of items, or of items and pairs, are the answer."""
    if context.worker == 0:
        reporter.add_prefix(database)
        if database.room(reporter.goal) >= 1:
            items = np.arange(database.leading, dtype=np.uint32)
            reporter.add_sets(database, Sets.from_matrix(items[:, None]), database.counts[items])
    for rarer, commoner, counts in pairs or ():
        reporter.add_sets(database, Sets.from_matrix(np.column_stack([rarer, commoner])), counts)
    return reporter.found


def _search_in_memory(task: Task, reporter: Reporter, run: Callable[[Searches], None]) -> Found:
    """Such a search is quick beside writing, so an explosion is counted, and refused, before it fills the disk."""
    context = task.executor.context
    if reporter.is_fresh and task.wanted.top is None and not task.wanted.count_only:
        reporter.most_bytes = context.working + _DISK_BEFORE_COUNTING
        found = _search(context, task.database, task.dataset.dictionary, reporter, run)
        if reporter.has_stored_all:
            return found
        reporter = _new_reporter(context, task.wanted)
    return _search(context, task.database, task.dataset.dictionary, reporter, run)


def _search_projections(
    context: Context,
    partitions: Partitions,
    grouping: projection.Grouping,
    database: ConditionalDatabase,
    dictionary: ItemDictionary,
    reporter: Reporter,
) -> Found:
    context.profile.begin_stage(sum(partition.nbytes for partition in partitions), "bytes")
    return _search(
        context, database, dictionary, reporter, lambda searches: searches.of_projections(partitions, grouping)
    )


def _search(
    context: Context,
    database: ConditionalDatabase,
    dictionary: ItemDictionary,
    reporter: Reporter,
    run: Callable[[Searches], None],
) -> Found:
    """What is too large for memory becomes a database of its own, with a longer prefix."""
    if context.worker == 0:
        reporter.add_prefix(database)
    searches = Searches(context, database, reporter)
    run(searches)
    deferred = searches.take_deferred()
    while deferred:
        node = deferred.pop(0)
        executor = Executor(context)
        with context.alone():
            _plan_on_workers(
                Task(executor, Dataset(node.shard, dictionary), node.database, reporter.wanted), reporter
            ).execute(executor)
    context.profile.current.survivors = _size(context, reporter.found)
    return reporter.found


def _size(context: Context, found: Found) -> int:
    return int(min(found.itemsets.sum(), 1 << 62))


def _joined(executor: Executor, found: Found, wanted: Wanted) -> Found:
    counts, itemsets = map(np.concatenate, zip(*executor.gather(_tally, found), strict=True))
    return Found(executor.collect(executor.each(_compact, found)), *best(counts, itemsets, wanted.top))


def _tally(context: Context, found: Found) -> tuple[I64, F64]:
    return found.counts, found.itemsets


def _compact(context: Context, found: Found) -> Spool:
    return found.compact
