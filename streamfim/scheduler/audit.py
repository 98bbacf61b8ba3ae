"""After the read: the evidence of all workers is gathered, and the reading is judged by it."""

import functools

from streamfim.audit import marks, names, rows
from streamfim.audit.evidence import Evidence
from streamfim.dataset.item_counts import counted_names
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.read import Input
from streamfim.scratch.spool import Spool


def audit_reading(executor: Executor, options: Options, read: Input, items: NameCounts) -> None:
    """Raises `Misreading`. A stated layout settles what the rows are, and with a stated separator, everything."""
    facts, found = read.facts, marks.Marks()
    checks_names = facts.separator is not None and not facts.is_stated_by(options)
    if checks_names:
        separators = names.separators_to_count(str(facts.separator), read.baskets, read.single_baskets)
        found = marks.joined(executor.gather(_marks, items.totals, separators * (facts.layout == "baskets")))
    evidence = Evidence(
        origin=facts.origin if read.files == 1 else "the input",
        files=read.files,
        options=options,
        facts=facts,
        baskets=read.baskets,
        entries=read.entries,
        single_baskets=read.single_baskets,
        histogram=items.histogram,
        marks=found,
        sample=read.sample,
        look_up=functools.partial(items.counts_of, executor),
    )
    for check in (*(names.CHECKS if checks_names else ()), *(rows.CHECKS if facts.is_layout_assumed else ())):
        if misreading := check(evidence):
            misreading.start = facts.start
            raise misreading


def _marks(context: Context, totals: Spool, separators: str) -> marks.Marks:
    found = marks.Marks()
    for entry in totals.index:
        if marks.has_any(totals.read(entry, widen=False)[1].tobytes(), separators):
            found = marks.joined([found, marks.marks_of(*counted_names(totals.read(entry)), separators)])
    return found
