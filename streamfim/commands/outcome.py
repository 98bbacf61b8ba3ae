"""What a finished job leaves: its rows and its run, and the writing of both."""

from functools import cached_property
from typing import Any

from streamfim.errors import OutputClosed, StreamfimError
from streamfim.job_run import Run
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.report import summary
from streamfim.report.preview import preview
from streamfim.report.summary import Report
from streamfim.report.tables import Row
from streamfim.results import writers
from streamfim.results.destination import STANDARD_OUTPUT, check_writable, format_of, replacing
from streamfim.results.result_set import ResultSet

SHOWN_ROWS = 15
_PLOTTING_BYTES = 80 * MIB


class Outcome:
    """It holds its memory and scratch files until it is closed or collected."""

    def __init__(self, run: Run, result_set: ResultSet) -> None:
        self.run, self.size = run, result_set.size
        self._result_set: ResultSet | None = result_set

    @property
    def result_set(self) -> ResultSet:
        if self._result_set is None:
            raise StreamfimError("This result has been closed.")
        return self._result_set

    @property
    def is_closed(self) -> bool:
        return self._result_set is None

    @property
    def summary(self) -> str:
        return summary.sentences(self.run, self.result_set)

    def report(self) -> Report:
        return summary.report_of(self.run, self.size, self._digest)

    def preview(self, rows: int = SHOWN_ROWS) -> list[Row]:
        return preview(self.result_set, rows, is_ordered=bool(self.run.job.sort))

    def write(self, path: str, given_format: str | None) -> None:
        form, result_set = format_of(path, given_format), self.result_set
        check_writable(path)
        with result_set.context.recording("write", self.size, "rows") as record, replacing(path) as file:
            record.bytes_written = writers.write(result_set, file, form)

    def deliver(self) -> None:
        """Write the output and the report that the job names."""
        job = self.run.job
        try:
            if job.output or job.format:
                self.write(job.output or STANDARD_OUTPUT, job.format)
        except OutputClosed:
            self._write_report()
            raise
        self._write_report()

    def close(self) -> None:
        self._result_set = None
        self.run.close()

    @cached_property
    def _digest(self) -> dict[str, Any]:
        return summary.digest(self.result_set, self.preview(summary.LISTED_ROWS))

    def _write_report(self) -> None:
        if path := self.run.job.report:
            ledger, is_page = self.run.context.ledger, not path.lower().endswith(".json")
            # Its pass over the rows needs the memory that is about to be set aside.
            _ = self._digest
            with ledger.reserve(BUFFERS, min(_PLOTTING_BYTES * is_page, ledger.ungranted)):
                summary.write_report(self.report, path)
