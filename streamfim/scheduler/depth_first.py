"""The default plan: count pairs, project, and search each projection depth first.

Baskets that fit in memory are searched as they are, and dense ones are packed into bits. So the spool is
swept once or twice, whatever the length of the itemsets.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamfim.arrays.sets import Sets
from streamfim.jit.types import F64, I64
from streamfim.memory.budget import MIB
from streamfim.mining import dense, projection
from streamfim.mining.batched import search_in_batches
from streamfim.mining.database import ALL, Problem
from streamfim.mining.reporter import Findings, Found, Wanted, best
from streamfim.mining.searches import Searches, fits_unprojected, unprojected_bytes
from streamfim.mining.sweep import Stored
from streamfim.runtime.context import Site
from streamfim.runtime.profile import Pass
from streamfim.scheduler.executor import Team
from streamfim.scheduler.pairs import PairCounting
from streamfim.scheduler.plan import Plan, Step
from streamfim.scheduler.task import Task
from streamfim.scratch.partitions import Partitions
from streamfim.scratch.spool import Spool

_DISK_BEFORE_COUNTING = 128 * MIB
"""A search in memory that has spilled this many results counts the rest before it stores any more."""


def plan(task: Task) -> Plan[Found]:
    team = task.team
    on_sites = _plan_on_sites(task, team.each(_new_findings, task.wanted))
    return Plan(on_sites.steps, lambda: _joined(team, on_sites.outcome(), task.wanted))


def _plan_on_sites(task: Task, findings: Findings) -> Plan[Found]:
    """The last step reports every itemset, so that a checkpoint has all of them or none."""
    team, problem, goal = task.team, task.problem, task.wanted.goal
    if not problem.leading or problem.room(goal) < 1 + (goal.kind == ALL):
        return Plan([], lambda: team.each(_report_counted, problem, None, findings))
    if team.is_local and task.store == "auto":
        if fits_unprojected(team.site, problem):
            return _unprojected(task, findings)
        if dense.is_dense(problem):
            return _packed(task, findings)
    counting = PairCounting(task)
    if goal.kind == ALL and problem.room(goal) == 2:
        return Plan([*counting.steps], lambda: team.each(_report_counted, problem, counting.pairs(), findings))
    return _projected(task, counting, findings)


def _unprojected(task: Task, findings: Findings) -> Plan[Found]:
    problem = task.problem
    search = Step(
        "search",
        lambda _: _search_in_memory(task, findings, lambda searches: searches.of_baskets(task.stored)),
        why=f"The baskets' {problem.items:,} frequent items occur {problem.entries:,} times, which fits in memory.",
        memory=unprojected_bytes(problem),
    )
    return Plan([search], lambda: search.result)


def _packed(task: Task, findings: Findings) -> Plan[Found]:
    site, problem = task.team.site, task.problem

    def search_bits(record: Pass) -> Found:
        packed = pack.result
        if packed.fits:
            return _search_in_memory(task, findings, lambda searches: searches.of_bits(packed.whole()))
        record.why = "The bits do not fit in memory, so each sweep counts a batch of itemsets."
        return _search(
            site, problem, task.keys, findings, lambda _: search_in_batches(site, packed.blocks, problem, findings)
        )

    why = f"{problem.items:,} frequent items fill the baskets densely, so bits are smaller than projections."
    size = problem.items * problem.prefix.support // 8
    pack = Step("pack baskets", lambda _: dense.pack(site, task.stored, problem), why=why, memory=size)
    search = Step("search", search_bits, memory=size)
    return Plan([pack, search], lambda: search.result)


def _projected(task: Task, counting: PairCounting, findings: Findings) -> Plan[Found]:
    team, stored, problem = task.team, task.stored, task.problem

    def project_baskets(record: Pass) -> tuple[Partitions, projection.Grouping]:
        partners = team.each(projection.find_partners, problem, team.spread(counting.pairs()), task.wanted.goal.kind)
        grouping = team.gather(projection.group_ranks, problem, partners)[0]
        return team.shuffle(team.each(projection.project, stored, problem, partners, grouping)), grouping

    def search_projections(record: Pass) -> Found:
        if task.is_last_use:
            team.each(_discard, stored)
            task.are_baskets_gone = True
        partitions, grouping = project.result
        found = team.each(_search_projections, partitions, grouping, problem, task.keys, findings)
        record.survivors = sum(team.gather(_size, found))
        return found

    size = int(counting.choice.workload.pairs * projection.entry_bytes(problem))
    project, search = Step("project", project_baskets, memory=size), Step("search", search_projections, memory=size)
    return Plan([*counting.steps, project, search], lambda: search.result)


def _discard(site: Site, stored: Stored) -> None:
    stored.baskets.tape.discard()


def _new_findings(site: Site, wanted: Wanted) -> Findings:
    return Findings(site.spool(), wanted)


def _report_counted(site: Site, problem: Problem, pairs: Spool | None, findings: Findings) -> Found:
    """For itemsets so short that the counts of items, or of items and pairs, are the answer."""
    if site.index == 0:
        findings.add_prefix(problem)
        if problem.room(findings.goal) >= 1:
            items = np.arange(problem.leading, dtype=np.uint32)
            findings.add_sets(problem, Sets.from_matrix(items[:, None]), problem.counts[items])
    for rarer, commoner, counts in pairs or ():
        findings.add_sets(problem, Sets.from_matrix(np.column_stack([rarer, commoner])), counts)
    return findings.found


def _search_in_memory(task: Task, findings: Findings, run: Callable[[Searches], None]) -> Found:
    """Such a search is quick beside writing, so an explosion is counted, and refused, before it fills the disk."""
    site = task.team.site
    if findings.is_fresh and task.wanted.top is None and not task.wanted.count_only:
        findings.most_bytes = site.working + _DISK_BEFORE_COUNTING
        found = _search(site, task.problem, task.keys, findings, run)
        if findings.has_stored_all:
            return found
        findings = _new_findings(site, task.wanted)
    return _search(site, task.problem, task.keys, findings, run)


def _search_projections(
    site: Site,
    partitions: Partitions,
    grouping: projection.Grouping,
    problem: Problem,
    keys: pa.Array,
    findings: Findings,
) -> Found:
    site.profile.begin_stage(sum(partition.tape.size for partition in partitions), "bytes")
    return _search(site, problem, keys, findings, lambda searches: searches.of_projections(partitions, grouping))


def _search(site: Site, problem: Problem, keys: pa.Array, findings: Findings, run: Callable[[Searches], None]) -> Found:
    """What is too large for memory becomes a problem of its own, with a longer prefix."""
    if site.index == 0:
        findings.add_prefix(problem)
    searches = Searches(site, problem, findings)
    run(searches)
    deferred = searches.take_deferred()
    while deferred:
        node = deferred.pop(0)
        team = Team(site)
        with site.alone():
            _plan_on_sites(Task(team, node.stored, node.problem, findings.wanted, keys), findings).execute(team)
    site.profile.current.survivors = _size(site, findings.found)
    return findings.found


def _size(site: Site, found: Found) -> int:
    return int(min(found.itemsets.sum(), 1 << 62))


def _joined(team: Team, found: Found, wanted: Wanted) -> Found:
    counts, itemsets = map(np.concatenate, zip(*team.gather(_tally, found), strict=True))
    return Found(team.collect(team.each(_families, found)), *best(counts, itemsets, wanted.top))


def _tally(site: Site, found: Found) -> tuple[I64, F64]:
    return found.counts, found.itemsets


def _families(site: Site, found: Found) -> Spool:
    return found.families
