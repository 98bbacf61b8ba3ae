"""`streamfim plan`: what the data is like, what each support would give, and what a run would take."""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from streamfim.errors import LimitError
from streamfim.memory.budget import INTERPRETER_BYTES, format_bytes
from streamfim.mining.findings import Wanted
from streamfim.mining.problem import Goal, Prefix, Problem
from streamfim.mining.searches import most_unprojected
from streamfim.mining.sweep import count_items
from streamfim.report import summary
from streamfim.report.tables import Row, html_table, text_table
from streamfim.runtime.run import Run
from streamfim.runtime.team import Team
from streamfim.scheduler import depth_first
from streamfim.scheduler.items import labels_of, named_items
from streamfim.scheduler.itemsets import Miner
from streamfim.scheduler.pairs import Counting
from streamfim.scheduler.planner import choose_store
from streamfim.scheduler.toivonen import draw

_LADDER = [
    Fraction(share) / 100
    for share in [
        "90",
        "70",
        "50",
        "20",
        "10",
        "5",
        "2",
        "1",
        "0.5",
        "0.2",
        "0.1",
        "0.05",
        "0.02",
        "0.01",
        "0.005",
        "0.002",
        "0.001",
    ]
]
_MOST_ESTIMATED = 2_000_000
_LEAST_IN_SAMPLE = 8


class Forecast(summary.Report):
    """The run report's keys, and `ladder`, `expected_passes`, `store`, `why`, `memory_bytes` and `scratch_bytes`."""

    def __repr__(self) -> str:
        data, lines = self["input"], summary.how_read(self)
        lines.append(
            f"{self['baskets']:,} baskets over {data['distinct_items']:,} items; "
            f"{data['item_occurrences'] / self['baskets']:.1f} items a basket, and {data['longest_basket']:,} at most."
        )
        lines += ["", text_table(self._ladder_rows()), f"A run at count {self['min_count']:,} would take:", ""]
        lines += [text_table(self["expected_passes"]), *filter(None, [self["why"]])]
        scratch = f"about {format_bytes(self['scratch_bytes'])}" if self["scratch_bytes"] else "none"
        lines.append(
            f"Memory: about {format_bytes(self['memory_bytes'])} of {format_bytes(self['budget_bytes'])}. "
            f"Scratch space: {scratch}, besides a result too large for memory."
        )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        passes = html_table(self["expected_passes"], f"A run at count {self['min_count']:,}")
        return html_table(self._ladder_rows(), f"{self['baskets']:,} baskets") + passes

    def _ladder_rows(self) -> list[Row]:
        signs = {"exact": "", "estimate": "about ", "least": "over "}
        return [
            {
                "support": rung["support"],
                "count": rung["min_count"],
                "frequent items": rung["frequent_items"],
                "itemsets": "unknown" if rung["basis"] is None else f"{signs[rung['basis']]}{rung['itemsets']:,}",
            }
            for rung in self["ladder"]
        ]


def forecast(run: Run, miner: Miner) -> Forecast:
    goal = miner.goal
    run.facts["min_count"] = goal.min_count
    run.facts |= _expected_run(miner)
    with run.site.recording("estimate itemsets"):
        run.facts["ladder"] = list(_ladder(miner))
    found = Forecast(summary.report_of(run, None, {"content": "plan"}))
    if run.job.report:
        found.write(run.job.report)
    run.close()
    return found


def _expected_run(miner: Miner) -> dict[str, Any]:
    job, goal, budget = miner.job, miner.goal, miner.team.site.budget
    catalog, stored = miner.frequent(goal.min_count)
    counting = miner.counting(catalog, stored, labels_of(catalog, named_items(job, "include")), goal)
    way = depth_first.route(counting, Wanted(goal, job.max_results))
    problem, spool = counting.problem, stored.baskets.tape.size
    later = {
        depth_first.NO_SWEEP: [],
        depth_first.UNPROJECTED: [("search", 36 * problem.entries)],
        depth_first.PACKED: [("pack baskets", 0), ("search", problem.items * problem.prefix.support // 8)],
    }.get(way if job.algorithm == "auto" else -1)
    store, why, scratch = None, None, 0
    if later is None:
        choice = choose_store(miner.team, stored, problem, goal.min_count, job.store)
        store, why, cost = choice.store, choice.why, choice.cost
        filters = cost.filter_sweeps - (miner.input.bitset is not None)
        later = [("draw a sample", 0)] * (job.algorithm == "toivonen") + [("hash pairs", cost.memory)] * filters
        later.append(("count pairs" + f" in {cost.counting_sweeps:,} bands" * (cost.counting_sweeps > 1), cost.memory))
        scratch = cost.scratch
        if job.algorithm == "apriori":
            later.append(("count sets, once for each length", budget.working // 4))
        elif job.algorithm == "auto" and way == depth_first.PROJECTED:
            projections = int(choice.workload.pairs * (2 if problem.items < 1 << 15 else 4))
            later += [("project", projections), ("search", projections)]
    held = spool + max((size for _, size in later), default=0)
    passes = [
        {
            "pass": name,
            "store": store if "pairs" in name else None,
            "holds": format_bytes(min(budget.working, spool + size)),
        }
        for name, size in [("read", 0), *[("group order lines", spool)] * job.is_long, ("count items", 0), *later]
    ]
    return {
        "store": store,
        "why": why,
        "expected_passes": passes,
        "memory_bytes": INTERPRETER_BYTES + min(budget.working, held),
        "scratch_bytes": scratch + (held if held > budget.working * 0.75 else 0),
    }


def _ladder(miner: Miner) -> Iterator[Row]:
    """Mines a sample at each support. It is the whole input, and the figures are exact, if that fits."""
    site, baskets, items = miner.team.site, miner.input.baskets, miner.items
    counts = {max(1, math.ceil(share * baskets)): share for share in _LADDER[::-1]}
    counts = {miner.goal.min_count: Fraction(miner.goal.min_count, baskets)} | counts
    counts = {
        count: counts[count] for count in sorted(counts, reverse=True) if count > 1 or count == miner.goal.min_count
    }
    share = min(1, most_unprojected(site) / 2 / max(1, miner.input.entries))
    usable = [
        count
        for count in counts
        if (share == 1 or count * share >= _LEAST_IN_SAMPLE) and items.frequent(count) <= 100_000
    ]
    sample = None
    while usable and not sample:
        try:
            sample = _sample(miner, usable[-1], share)
        except LimitError:
            usable.pop()
    is_over = False
    for count, support in counts.items():
        if not items.frequent(count) and count != miner.goal.min_count:
            continue
        itemsets, basis = _MOST_ESTIMATED, "least"
        if sample and count in usable and not is_over:
            try:
                itemsets, basis = (
                    _itemsets_in(sample, miner.goal._replace(min_count=count), share),
                    "exact" if share == 1 else "estimate",
                )
            except LimitError:
                is_over = True
        known = count in usable or is_over
        yield {
            "support": float(support),
            "min_count": count,
            "frequent_items": items.frequent(count),
            "itemsets": itemsets if known else None,
            "basis": basis if known else None,
        }


def _sample(miner: Miner, min_count: int, share: float) -> Counting:
    site = miner.team.site
    catalog, stored = miner.frequent(min_count)
    whole = miner.counting(catalog, stored, labels_of(catalog, named_items(miner.job, "include")), Goal(min_count))
    drawn = draw(site, stored, whole.problem, share, shortest=0)
    problem = Problem(whole.problem.labels, whole.problem.counts, whole.problem.leading, whole.problem.prefix)
    counts, baskets = count_items(site, drawn, problem)
    problem = dataclasses.replace(problem, counts=counts, prefix=Prefix(baskets, problem.prefix.fixed))
    return Counting(Team(site), drawn, problem, catalog.keys)


def _itemsets_in(sample: Counting, goal: Goal, share: float) -> int:
    goal, whole = goal._replace(min_count=math.ceil(goal.min_count * share)), sample.problem
    problem = Problem.ranked(whole.labels, whole.counts, np.ones(whole.items, np.bool_), whole.prefix, goal)
    found = depth_first.mine(dataclasses.replace(sample, problem=problem), Wanted(goal, _MOST_ESTIMATED))
    size = int(found.itemsets.sum())
    return size if share == 1 else int(float(f"{size:.2g}"))
