"""What the Python functions return. A result streams from memory or from scratch files, as often as asked."""

import dataclasses
import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from streamfim import api
from streamfim.association.generation import RuleListing
from streamfim.errors import InputError, StreamfimError
from streamfim.memory.ledger import BUFFERS
from streamfim.report import summary
from streamfim.report.summary import Report
from streamfim.report.tables import html_table, text_table
from streamfim.results import writers
from streamfim.results.destination import STANDARD_OUTPUT, check_writable, format_of, replacing
from streamfim.results.listing import Listing
from streamfim.results.ordering import Order, first_rows
from streamfim.results.rows import all_rows
from streamfim.runtime.run import Run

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
    def __init__(self, run: Run, listing: Listing) -> None:
        self._run = run
        self._open_listing: Listing | None = listing
        self._size = listing.size

    def __len__(self) -> int:
        return self._size

    @property
    def schema(self) -> pa.Schema:
        return self._listing.schema

    @property
    def about(self) -> dict[str, Any]:
        """The number of baskets, the kind and the thresholds, as a Parquet file of this result carries them."""
        return dict(self._listing.about)

    @property
    def summary(self) -> str:
        return summary.sentences(self._run, self._listing)

    @property
    def report(self) -> Report:
        """The run's profile, pass by pass."""
        return summary.report_of(self._run, self._size, self._digest)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, a few MiB at a time."""
        yield from self._listing.mapped(lambda batch: batch)

    def head(self, rows: int = SHOWN_ROWS) -> pa.Table:
        """The strongest rows: itemsets by count and rules by lift, unless they have an order of their own."""
        listing, found = self._listing, []
        if listing.about["content"] in ("itemsets", "rules") and not self._run.job.sort:
            found = [listing.batch(first_rows(listing, Order.by_column(listing, listing.strength), rows))]
        for piece in () if found else all_rows(listing.parts):
            found.append(listing.batch(piece.slice(0, min(rows, piece.size))))
            if not (rows := rows - found[-1].num_rows):
                break
        return pa.Table.from_batches(found, listing.schema)

    def to_arrow(self) -> pa.Table:
        """Every row at once. The table lies outside the memory budget."""
        return self._listing.table()

    def to_pandas(self) -> "pandas.DataFrame":
        return self.to_arrow().to_pandas()

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """As .parquet, .csv, .jsonl or .txt. The file appears whole or not at all."""
        path = os.fspath(path)
        form, listing = format_of(path, format), self._listing
        check_writable(path)
        with listing.site.recording("write", listing.size, "rows") as record, replacing(path) as file:
            record.bytes_written = writers.write(listing, file, form)

    def deliver(self) -> None:
        """Write the output and the report that the job names."""
        job = self._run.job
        if job.output or job.format:
            self.write(job.output or STANDARD_OUTPUT, job.format)
        if job.report:
            ledger, is_page = self._run.site.ledger, not job.report.lower().endswith(".json")
            _ = self._digest
            with ledger.reserve(BUFFERS, min(_PLOTTING_BYTES * is_page, ledger.ungranted)):
                summary.write_report(lambda: self.report, job.report)

    def listing_of(self, *contents: str) -> Listing:
        if (content := self._listing.about["content"]) not in contents:
            raise InputError(f"This result holds {content}, not {contents[0]}.")
        return self._listing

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
        return f"{text_table(self.head().to_pylist())}{summary.headline(self._run, self._listing)}"

    def _repr_html_(self) -> str:
        return html_table(self.head().to_pylist(), summary.headline(self._run, self._listing))

    @property
    def _listing(self) -> Listing:
        if self._open_listing is None:
            raise StreamfimError("This result has been closed.")
        return self._open_listing

    @cached_property
    def _digest(self) -> dict[str, Any]:
        return summary.digest(self._listing, self.head(summary.LISTED_ROWS))

    def _inheriting(self, options: dict[str, Any]) -> dict[str, Any]:
        return {name: getattr(self._run.job, name) for name in ("memory", "threads", "work_dir")} | options


class Itemsets(Result):
    def rules(self, **options: Any) -> "Rules":
        """Rules from these itemsets, without reading the baskets again."""
        return api.call("rules", None, self._inheriting(options), basis=self)

    def to_mlxtend(self) -> "pandas.DataFrame":
        """As mlxtend's `fpgrowth(..., use_colnames=True)` gives them."""
        table = self.to_arrow()
        return table.select(["support"]).to_pandas().assign(itemsets=_frozen(table["items"]))


class Rules(Result):
    def recommend(self, source: Any, **options: Any) -> Result:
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
        return self.about["default_class"][len(self.about["class_tag"]) :]

    def predict(self, source: Any, **options: Any) -> Result:
        return api.predict(self, source, **self._inheriting(options))


def _frozen(sets: pa.ChunkedArray) -> list[frozenset[Any]]:
    return list(map(frozenset, sets.to_pylist()))
