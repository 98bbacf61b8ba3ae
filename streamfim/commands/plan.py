"""`streamfim plan`: what the data is like, what each support would give, and what a run would take."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from streamfim.commands.common import read_and_count
from streamfim.errors import LimitError
from streamfim.job_run import Run
from streamfim.memory import shares
from streamfim.memory.budget import INTERPRETER_BYTES, format_bytes
from streamfim.mining.database import Goal
from streamfim.mining.reporter import Wanted
from streamfim.report import summary
from streamfim.report.forecast import Forecast
from streamfim.report.tables import Row
from streamfim.scheduler.frequent_items import ids_of, named_items
from streamfim.scheduler.miner import Miner
from streamfim.scheduler.plan import Loop, Step
from streamfim.scheduler.sampling import ROUND_SUPPORTS, Sample, can_estimate, share_that_fits
from streamfim.scheduler.task import Task
from streamfim.sources.source import Source

_MOST_ESTIMATED = 2_000_000
_MOST_ITEMS_IN_SAMPLE = 100_000


def execute(run: Run, origin: Source) -> Forecast:
    miner = read_and_count(run, origin)
    goal = miner.goal
    run.facts["min_count"] = goal.min_count
    run.facts |= _expected_run(miner)
    with run.context.recording("estimate itemsets"):
        run.facts["ladder"] = list(_ladder(miner))
    found = Forecast(summary.report_of(run, None, {"content": "plan"}))
    if run.job.report:
        found.write(run.job.report)
    run.close()
    return found


def _expected_run(miner: Miner) -> dict[str, Any]:
    """The passes that were taken to get here, and then the steps that a run would execute."""
    context, task = miner.executor.context, _task(miner, miner.goal)
    steps, baskets = miner.plan(task).steps, task.dataset.shard.nbytes

    def row(name: str, store: str | None = None, memory: int = 0, repeats: str | None = None) -> Row:
        holds = format_bytes(min(context.budget.working, baskets + memory))
        return {"pass": name, "store": store, "holds": holds, "repeats": repeats}

    passes = [row(record.name, record.store) for record in context.profile.passes]
    passes += [row(one.name, one.store, one.memory, one.repeats if isinstance(one, Loop) else None) for one in steps]
    chosen = next((step for step in steps if isinstance(step, Step) and step.store), None)
    held = baskets + max((step.memory for step in steps), default=0)
    return {
        "store": chosen and chosen.store,
        "why": chosen and chosen.why,
        "expected_passes": passes,
        "memory_bytes": INTERPRETER_BYTES + min(context.budget.working, held),
        "scratch_bytes": sum(step.scratch for step in steps) + (held if held > context.total(1 - shares.CHUNKS) else 0),
    }


def _ladder(miner: Miner) -> Iterator[Row]:
    """Mines a sample at each support. It is the whole input, and the figures are exact, if that fits."""
    baskets, items, own = miner.input.baskets, miner.items, miner.goal.min_count
    supports = {own: Fraction(own, baskets)} | {math.ceil(share * baskets): share for share in ROUND_SUPPORTS[::-1]}
    counts = [count for count in sorted(supports)[::-1] if count == own or (count > 1 and items.frequent(count))]
    share = share_that_fits(miner.executor.context, miner.input.entries)
    usable = [
        count for count in counts if can_estimate(share, count) and items.frequent(count) <= _MOST_ITEMS_IN_SAMPLE
    ]
    sample = None
    while usable and not sample:
        try:
            task = _task(miner, Goal(usable[-1]), scope="ladder")
            sample = Sample(miner.executor.context, task.dataset.shard, task.database, task.dataset.dictionary, share)
        except LimitError:
            usable.pop()
    itemsets, basis = None, None
    for count in counts:
        if basis != "least":
            itemsets, basis = _estimate(sample, miner.goal, count) if sample and count in usable else (None, None)
        yield {
            "support": float(supports[count]),
            "min_count": count,
            "frequent_items": items.frequent(count),
            "itemsets": itemsets,
            "basis": basis,
        }


def _estimate(sample: Sample, goal: Goal, min_count: int) -> tuple[int, str]:
    itemsets = sample.estimate_itemsets(goal._replace(min_count=min_count), _MOST_ESTIMATED)
    if itemsets is None:
        return _MOST_ESTIMATED, "least"
    return (itemsets, "exact") if sample.share == 1 else (int(float(f"{itemsets:.2g}")), "estimate")


def _task(miner: Miner, goal: Goal, scope: str = "plan") -> Task:
    dataset = miner.dataset(goal.min_count)
    required = ids_of(dataset.dictionary, named_items(miner.options, "include"))
    with miner.executor.scope(scope):
        return miner.task(dataset, required, Wanted(goal, miner.options.max_results))
