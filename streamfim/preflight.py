"""What can be refused from the options and the files' names alone, before numba and Arrow are loaded."""

from streamfim.config.commands import BASKET_OPTIONS
from streamfim.config.job import Job
from streamfim.errors import InputError
from streamfim.options.options import flag_of
from streamfim.results.destination import REPORT_FORMATS, STANDARD_OUTPUT, check_writable, format_of
from streamfim.sources import files


def reads_baskets(job: Job, has_basis: bool) -> bool:
    return bool(job.spec.applies) or not (job.itemsets or has_basis)


def check(job: Job, inputs: list[str], has_basis: bool) -> None:
    """`has_basis` says whether a result stands in for the file of itemsets, of rules or of a model."""
    read = [*inputs, *filter(None, (job.itemsets, job.rules, job.model, job.item_map))]
    pipes = [file for file in read if files.stamp(file) is None]
    if job.spec.applies and not (job.sets(job.spec.applies) or has_basis):
        raise InputError(f"{job.command} needs a file of rules or a model.")
    if pipes.count(files.STANDARD_INPUT) > 1:
        raise InputError("Standard input can be read only once. Give - to one option or argument.")
    if not reads_baskets(job, has_basis):
        _check_needs_no_baskets(job, has_basis)
    else:
        _check_text_options(job, inputs)
    _check_outputs(job, read)
    if job.cluster and job.resume:
        raise InputError(
            "--cluster cannot be combined with --resume: "
            "the scratch files are spread over workers that may have changed."
        )
    for name, why in (("cluster", "every worker must open the files"), ("resume", "they have no checkpoints")):
        if job.sets(name) and (pipes or not inputs):
            raise InputError(
                f"{flag_of(name)} cannot be combined with standard input, a pipe or a Python object: {why}."
            )


def _check_needs_no_baskets(job: Job, has_basis: bool) -> None:
    if job.itemsets and has_basis:
        raise InputError("These itemsets make the rules, so `itemsets` cannot name others.")
    for name in filter(job.sets, BASKET_OPTIONS):
        raise InputError(
            f"{flag_of(name)} cannot be combined with --itemsets: it needs the baskets, which saved itemsets lack. "
            "Leave it out, or make the rules from the baskets."
        )


def _check_text_options(job: Job, inputs: list[str]) -> None:
    if any(not file.lower().endswith((".parquet", ".pq")) for file in inputs):
        return
    names = ["separator", "quoting", "header", "skip_rows", "sheet"]
    # An item map is read in the job's encoding too.
    files.refuse_options(
        job, names if job.item_map else [*names, "encoding"], "Parquet" if inputs else "a Python object"
    )


def _check_outputs(job: Job, read: list[str]) -> None:
    outputs = [job.output or STANDARD_OUTPUT] if job.output or job.format else []
    for output in outputs:
        if format_of(output, job.format) not in job.spec.formats:
            raise InputError(f"{job.command} writes Parquet, CSV or JSON Lines, not FIMI text.")
        check_writable(output, read)
    if job.report:
        format_of(job.report, None, REPORT_FORMATS)
        check_writable(job.report, read, outputs if job.spec.formats else [STANDARD_OUTPUT])
