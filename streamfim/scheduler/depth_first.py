"""The default plan: count pairs, project, and search each projection depth first.

Baskets that fit in memory are searched as they are, and dense ones are packed into bits. So the spool is
swept once or twice, whatever the length of the itemsets.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamfim.items.sets import Sets
from streamfim.jit.types import F64, I64
from streamfim.mining import dense, projection
from streamfim.mining.batched import search_in_batches
from streamfim.mining.findings import Findings, Found, Wanted, best
from streamfim.mining.problem import ALL, Problem
from streamfim.mining.searches import Searches, fits_unprojected
from streamfim.mining.sweep import Stored
from streamfim.runtime.site import Site
from streamfim.runtime.team import Team
from streamfim.scheduler.pairs import Counting, count_pairs
from streamfim.scratch.partitions import Partitions
from streamfim.scratch.spool import Spool

NO_SWEEP, UNPROJECTED, PACKED, PAIRS_ONLY, PROJECTED = range(5)


def route(counting: Counting, wanted: Wanted) -> int:
    problem, goal, team = counting.problem, wanted.goal, counting.team
    if not problem.leading or problem.room(goal) < 1 + (goal.kind == ALL):
        return NO_SWEEP
    if team.is_local and counting.store == "auto":
        if fits_unprojected(team.site, problem):
            return UNPROJECTED
        if dense.is_dense(problem):
            return PACKED
    return PAIRS_ONLY if goal.kind == ALL and problem.room(goal) == 2 else PROJECTED


def mine(counting: Counting, wanted: Wanted) -> Found:
    findings = counting.team.each(_new_findings, wanted)
    return _joined(counting.team, _mine(counting, wanted, findings), wanted)


def _mine(counting: Counting, wanted: Wanted, findings: Findings) -> Found:
    """The last step takes everything that is reported, so that a checkpoint has all of it or none."""
    team, stored, problem, keys = counting.team, counting.stored, counting.problem, counting.keys
    way = route(counting, wanted)
    if way == NO_SWEEP:
        return team.each(_report_counted, problem, None, findings)
    if way == UNPROJECTED:
        return team.step(_search_unprojected, stored, problem, keys, findings)
    if way == PACKED:
        return team.step(_search_packed, team.step(dense.pack, stored, problem), problem, keys, findings)
    pairs = count_pairs(counting, wanted).pairs
    if way == PAIRS_ONLY:
        return team.each(_report_counted, problem, pairs, findings)

    def project() -> tuple[Partitions, projection.Grouping]:
        with team.recording("project"):
            partners = team.each(projection.find_partners, problem, team.spread(pairs), wanted.goal.kind)
            grouping = team.gather(projection.group_ranks, problem, partners)[0]
            return team.shuffle(team.each(projection.project, stored, problem, partners, grouping)), grouping

    def search() -> Found:
        with team.recording("search") as record:
            found = team.each(_search_projections, partitions, grouping, problem, keys, findings)
            record.survivors = sum(team.gather(_size, found))
        return found

    partitions, grouping = team.remembered(project)
    if counting.is_last_use:
        team.each(_discard, stored)
    return team.remembered(search)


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


def _search_unprojected(site: Site, stored: Stored, problem: Problem, keys: pa.Array, findings: Findings) -> Found:
    why = f"The baskets' {problem.items:,} frequent items occur {problem.entries:,} times, which fits in memory."
    with site.recording("search", why=why):
        return _search(site, problem, keys, findings, lambda searches: searches.of_baskets(stored))


def _search_packed(site: Site, packed: dense.Packed, problem: Problem, keys: pa.Array, findings: Findings) -> Found:
    why = None if packed.fits else "The bits do not fit in memory, so each sweep counts a batch of itemsets."
    with site.recording("search", why=why):
        if packed.fits:
            return _search(site, problem, keys, findings, lambda searches: searches.of_bits(packed.whole()))
        return _search(
            site, problem, keys, findings, lambda _: search_in_batches(site, packed.blocks, problem, findings)
        )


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
        with site.alone():
            _mine(Counting(Team(site), node.stored, node.problem, keys), findings.wanted, findings)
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
