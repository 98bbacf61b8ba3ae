"""What the Python functions return. A result streams from memory or from scratch files, as often as asked."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import pyarrow as pa

from streamfim import api
from streamfim.association.generation import RuleListing
from streamfim.config.keywords import PredictOptions, RecommendOptions, RulesFromItemsetsOptions
from streamfim.config.signatures import takes_options
from streamfim.errors import InputError, OutputClosed, StreamfimError
from streamfim.job_run import Run
from streamfim.memory.ledger import BUFFERS
from streamfim.report import summary
from streamfim.report.preview import leading_rows, preview
from streamfim.report.summary import Report
from streamfim.report.tables import Row, html_table, text_table
from streamfim.results import writers
from streamfim.results.destination import STANDARD_OUTPUT, check_writable, format_of, replacing
from streamfim.results.result_set import Listing

if TYPE_CHECKING:
    import pandas

SHOWN_ROWS = 15
_PLOTTING_BYTES = 80 << 20
_MLXTEND_MEASURES = [
    "antecedent_support",
    "consequent_support",
    "support",
    "confidence",
    "lift",
    "representativity",
    "leverage",
    "conviction",
    "zhangs_metric",
    "jaccard",
    "certainty",
    "kulczynski",
]


class Result:
    """The rows that a job gave. They stay in memory or in scratch files until the result is closed or collected."""

    def __init__(self, run: Run, listing: Listing) -> None:
        self._run = run
        self._open_listing: Listing | None = listing
        self._size = listing.size

    def __len__(self) -> int:
        """The number of rows."""
        return self._size

    @property
    def schema(self) -> pa.Schema:
        """The names and Arrow types of the columns."""
        return self._listing.schema

    @property
    def about(self) -> dict[str, Any]:
        """The number of baskets, the kind and the thresholds, as a Parquet file of this result carries them."""
        return self._listing.metadata.as_dict()

    @property
    def summary(self) -> str:
        """The sentences that the command prints at its end: how the input was read, and what was found."""
        return summary.sentences(self._run, self._listing)

    @property
    def report(self) -> Report:
        """The time and memory that the run took, pass by pass."""
        return summary.report_of(self._run, self._size, self._digest)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as Arrow batches of a few MiB, inside the memory budget. Each call starts from the first row."""
        yield from self._listing.batches()

    def head(self, rows: int = SHOWN_ROWS) -> pa.Table:
        """The strongest rows: itemsets by count and rules by lift, unless they have an order of their own."""
        if rows < 0:
            raise InputError(f"head takes a number of rows of 0 or more, not {rows}.")
        listing = self._listing
        leading = leading_rows(listing, rows, is_ordered=bool(self._run.job.sort))
        return pa.Table.from_batches(map(listing.batch, leading), listing.schema)

    def to_arrow(self) -> pa.Table:
        """Every row at once. The table lies outside the memory budget."""
        return self._listing.table()

    def to_pandas(self) -> "pandas.DataFrame":
        """Every row at once. The frame lies outside the memory budget."""
        return self.to_arrow().to_pandas()

    def write(
        self, path: str | os.PathLike[str], format: Literal["parquet", "csv", "jsonl", "txt"] | str | None = None
    ) -> None:
        """Write every row to a file, which appears whole or not at all.

        The name's ending gives the format, unless `format` does. Only Parquet can be loaded again.
        """
        path = os.fspath(path)
        form, listing = format_of(path, format), self._listing
        check_writable(path)
        with listing.site.recording("write", listing.size, "rows") as record, replacing(path) as file:
            record.bytes_written = writers.write(listing, file, form)

    def close(self) -> None:
        """Free the memory and the scratch files now, and not when the result is collected."""
        self._open_listing = None
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        if self._open_listing is None:
            return f"<closed {type(self).__name__}>"
        return f"{text_table(self._preview())}{summary.headline(self._listing)}"

    def _repr_html_(self) -> str:
        return html_table(self._preview(), summary.headline(self._listing))

    @property
    def _listing(self) -> Listing:
        if self._open_listing is None:
            raise StreamfimError("This result has been closed.")
        return self._open_listing

    @cached_property
    def _digest(self) -> dict[str, Any]:
        return summary.digest(self._listing, self._preview(summary.LISTED_ROWS))

    def _preview(self, rows: int = SHOWN_ROWS) -> list[Row]:
        return preview(self._listing, rows, is_ordered=bool(self._run.job.sort))

    def _deliver(self) -> None:
        """Write the output and the report that the job names."""
        job = self._run.job
        try:
            if job.output or job.format:
                self.write(job.output or STANDARD_OUTPUT, job.format)
        except OutputClosed:
            self._write_report()
            raise
        self._write_report()

    def _write_report(self) -> None:
        if path := self._run.job.report:
            ledger, is_page = self._run.site.ledger, not path.lower().endswith(".json")
            _ = self._digest
            with ledger.reserve(BUFFERS, min(_PLOTTING_BYTES * is_page, ledger.ungranted)):
                summary.write_report(lambda: self.report, path)

    def _listing_of(self, *contents: str) -> Listing:
        if (content := self._listing.metadata.content) not in contents:
            raise InputError(f"This result holds {content}, not {contents[0]}.")
        return self._listing

    def _inheriting(self, options: Mapping[str, Any]) -> Any:
        return {name: getattr(self._run.job, name) for name in ("memory", "threads", "work_dir")} | dict(options)


class Itemsets(Result):
    """Frequent itemsets, with the columns `items`, `count` and `support`."""

    @takes_options("RulesFromItemsetsOptions")
    def rules(self, **options: Unpack[RulesFromItemsetsOptions]) -> "Rules":
        """Rules from these itemsets, without reading the baskets again. The support defaults to the itemsets' own."""
        return api.call("rules", None, self._inheriting(options), basis=self)

    def to_mlxtend(self) -> "pandas.DataFrame":
        """As mlxtend's `fpgrowth(..., use_colnames=True)` gives them."""
        table = self.to_arrow()
        return table.select(["support"]).to_pandas().assign(itemsets=_frozen(table["items"]))


class Rules(Result):
    """Association rules, with the columns `antecedent`, `consequent`, their counts and the rule's measures."""

    @takes_options("RecommendOptions")
    def recommend(self, source: api.Source, **options: Unpack[RecommendOptions]) -> Result:
        """The best next items for one basket, or for each basket of a source."""
        return api.recommend(self, source, **self._inheriting(options))

    def to_mlxtend(self) -> "pandas.DataFrame":
        """As mlxtend's `association_rules` gives them."""
        listing = self._listing
        assert isinstance(listing, RuleListing)
        table = dataclasses.replace(listing, extra=tuple(_MLXTEND_MEASURES)).table()
        frame = table.select(_MLXTEND_MEASURES).to_pandas().rename(columns=lambda name: name.replace("_sup", " sup"))
        frame.insert(0, "antecedents", _frozen(table["antecedent"]))
        frame.insert(1, "consequents", _frozen(table["consequent"]))
        return frame


class Model(Rules):
    """Class rules in the order in which they are tried, and a default class."""

    @property
    def default_class(self) -> str:
        """The class of a row that no rule matches."""
        classes = self._listing.metadata.classes
        assert classes
        return classes.default_class[len(classes.class_tag) :]

    @takes_options("PredictOptions")
    def predict(self, source: api.Source, **options: Unpack[PredictOptions]) -> Result:
        """A class for each row of the source, in order, with the rule behind it."""
        return api.predict(self, source, **self._inheriting(options))


def _frozen(sets: pa.ChunkedArray) -> list[frozenset[Any]]:
    return list(map(frozenset, sets.to_pylist()))
