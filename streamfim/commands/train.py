"""`streamfim train`: a classifier made of class association rules."""

import dataclasses
import math

from streamfim.association import classifier, gathering
from streamfim.association.generation import generate, rule_set
from streamfim.commands.common import metadata_of, preparation_of, read_and_count
from streamfim.dataset.cleaning import normalised_texts
from streamfim.job_run import Run
from streamfim.results.metadata import Classes, TrainingInput
from streamfim.results.result_set import ResultSet
from streamfim.results.rows import stored_parts
from streamfim.sources.layout import columns_given
from streamfim.sources.source import Source

TRAINING_LENGTH = 5


def execute(run: Run, origin: Source) -> ResultSet:
    run.job = job = dataclasses.replace(run.job, max_length=run.job.max_length or TRAINING_LENGTH)
    context, miner = run.context, read_and_count(run, origin)
    min_count, facts = gathering.least_count(miner), miner.input.facts
    dataset = miner.dataset(min_count, all_classes=True)
    gathered = gathering.from_baskets(miner, dataset)
    generated = run.executor.checkpointed("rules", lambda: generate(context, job, gathered))
    metadata = metadata_of(run, "model", min_count, preparation_of(miner))
    rules = rule_set(context, job, dataset.dictionary, generated, metadata)
    built = run.executor.checkpointed("choose rules", lambda: classifier.build(context, rules, dataset))
    assert job.max_length and facts.class_column
    run.facts["note"] = (
        f"Searched class rules with up to {job.max_length - 1} items in the antecedent (--max-length counts the "
        f"class too), and kept {built.size:,} of {rules.size:,}. The default class is {built.default_class}. "
        f"Accuracy on the training rows: {math.floor(1e4 * (1 - built.errors / miner.input.baskets)) / 100}%."
    )
    (class_name,) = normalised_texts([facts.class_column], job.fold_case)
    training_input = TrainingInput(
        class_column=facts.class_column,
        columns=facts.columns,
        header=job.header or not all(map(str.isdecimal, columns_given(job))),
        no_header=job.no_header,
        missing=list(job.missing),
        basket_column=list(job.basket_column),
        item_column=job.item_column,
    )
    named = Classes(built.default_class, class_tag=f"{class_name}=" if facts.layout == "table" else "")
    metadata = dataclasses.replace(rules.metadata, classes=named, training_input=training_input)
    return dataclasses.replace(rules, parts=stored_parts(context, built.rules), size=built.size, metadata=metadata)
