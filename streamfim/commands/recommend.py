"""`streamfim recommend`: the best next items for each basket."""

import dataclasses
from typing import Any

from streamfim.association.applying import Recommendations, apply_rules
from streamfim.commands.common import as_mined, basis, read_for_rules
from streamfim.job_run import Run
from streamfim.results.metadata import Metadata
from streamfim.results.ordering import Order
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.results.rows import ResultRows
from streamfim.sources.source import Source

USUAL_TOP = 5


def execute(run: Run, origin: Source) -> ResultSet:
    rules = basis(run, run.job.rules, "rules", "model")
    assert isinstance(rules, RuleSet) and rules.metadata.preparation
    job = as_mined(run.job, rules.metadata.preparation)
    is_layout_given = job.layout or job.is_long or job.item_column
    if rules.metadata.preparation.layout == "table" and not is_layout_given and isinstance(origin, list):
        job = dataclasses.replace(job, layout="table")
    read = read_for_rules(run, job, origin, rules)

    def strength(rows: ResultRows) -> list[Any]:
        measures = rules.measures(rows.statistics)
        return [measures["confidence"], measures["lift"], rows.counts, -rows.lengths]

    top = max(1, min(job.top or USUAL_TOP, len(rules.dictionary)))
    return apply_rules(Recommendations, Metadata("recommendations", read.baskets), read, rules, Order(strength), top)
