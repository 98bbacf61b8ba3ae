"""What can be refused from the options and the files' names alone, before numba and Arrow are loaded."""

from streamfim.config.job import Job
from streamfim.errors import InputError
from streamfim.results.destination import REPORT_FORMATS, STANDARD_OUTPUT, check_writable, format_of
from streamfim.sources import files


def check(job: Job, inputs: list[str], has_basis: bool) -> None:
    read = [*inputs, *filter(None, (job.itemsets, job.rules, job.model, job.item_map))]
    are_regular = [files.stamp(file) is not None for file in read]
    if job.command in ("recommend", "predict") and not (job.rules or job.model or has_basis):
        raise InputError(f"{job.command} needs a file of rules or a model.")
    if job.output or job.format:
        form = format_of(job.output or STANDARD_OUTPUT, job.format)
        check_writable(job.output or STANDARD_OUTPUT, read)
        if form == "txt" and job.command in ("recommend", "predict"):
            raise InputError(f"{job.command} writes Parquet, CSV or JSON Lines, not FIMI text.")
    if job.report:
        format_of(job.report, None, REPORT_FORMATS)
        check_writable(job.report, read, [job.output or STANDARD_OUTPUT])
    for is_refused, what in (
        (job.itemsets or has_basis, "--itemsets: rules from saved itemsets are made on one machine"),
        (not (inputs and all(are_regular)), "standard input, a pipe or a Python object: workers must open the files"),
        (job.resume, "--resume: the scratch files are spread over workers that may have changed"),
    ):
        if job.cluster and is_refused:
            raise InputError(f"--cluster cannot be combined with {what}.")
