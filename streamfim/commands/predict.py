"""`streamfim predict`: a class for each row."""

import dataclasses

from streamfim.association.applying import Predictions, apply_rules
from streamfim.association.classifier import precedence
from streamfim.commands.common import as_mined, basis, read_for_rules
from streamfim.config.job import Job
from streamfim.job_run import Run
from streamfim.results.metadata import Metadata, TrainingInput
from streamfim.results.result_set import ResultSet, RuleSet
from streamfim.sources.reading import Facts
from streamfim.sources.source import Source


def execute(run: Run, origin: Source) -> ResultSet:
    model = basis(run, run.job.model, "model")
    preparation, trained = model.metadata.preparation, model.metadata.training_input
    assert isinstance(model, RuleSet) and preparation and trained
    job = _as_trained(as_mined(run.job, preparation), preparation.layout, trained)
    facts = Facts(columns=trained.columns, class_column=trained.class_column)
    read = read_for_rules(run, job, origin, model, facts)
    metadata = Metadata("predictions", read.baskets, classes=model.metadata.classes)
    return apply_rules(Predictions, metadata, read, model, precedence(model), top=1)


def _as_trained(job: Job, layout: str, trained: TrainingInput) -> Job:
    """What the job does not say about its input is as it was in training."""
    job = dataclasses.replace(
        job,
        no_header=job.no_header or (trained.no_header and not job.header),
        header=job.header or (trained.header and not job.no_header and not trained.no_header),
        missing=job.missing or tuple(trained.missing),
    )
    if job.basket_column or job.layout not in (None, "long"):
        return job
    if layout == "long":
        item_column = job.item_column or trained.item_column
        return dataclasses.replace(
            job, layout="long", basket_column=tuple(trained.basket_column), item_column=item_column
        )
    return job if job.layout or job.item_column or layout == "baskets" else dataclasses.replace(job, layout=layout)
