"""What the Python functions return. A result streams from memory or from scratch files, as often as asked."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import pyarrow as pa

from streamfim import calls
from streamfim.commands.outcome import SHOWN_ROWS, Outcome
from streamfim.config.keywords import PredictOptions, RecommendOptions, RulesFromItemsetsOptions
from streamfim.config.signatures import takes_options
from streamfim.errors import InputError
from streamfim.report import summary
from streamfim.report.preview import leading_rows
from streamfim.report.summary import Report
from streamfim.report.tables import html_table, text_table
from streamfim.results.result_set import ResultSet, RuleSet

if TYPE_CHECKING:
    import pandas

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

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def __len__(self) -> int:
        """The number of rows."""
        return self._outcome.size

    @property
    def schema(self) -> pa.Schema:
        """The names and Arrow types of the columns."""
        return self._result_set.schema

    @property
    def about(self) -> dict[str, Any]:
        """The number of baskets, the kind and the thresholds, as a Parquet file of this result carries them."""
        return self._result_set.metadata.as_dict()

    @property
    def summary(self) -> str:
        """The sentences that the command prints at its end: how the input was read, and what was found."""
        return self._outcome.summary

    @property
    def report(self) -> Report:
        """The time and memory that the run took, pass by pass."""
        return self._outcome.report()

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as Arrow batches of a few MiB, inside the memory budget. Each call starts from the first row."""
        yield from self._result_set.batches()

    def head(self, rows: int = SHOWN_ROWS) -> pa.Table:
        """The strongest rows: itemsets by count and rules by lift, unless they have an order of their own."""
        if rows < 0:
            raise InputError(f"head takes a number of rows of 0 or more, not {rows}.")
        result_set = self._result_set
        leading = leading_rows(result_set, rows, is_ordered=bool(self._outcome.run.job.sort))
        return pa.Table.from_batches(map(result_set.batch, leading), result_set.schema)

    def to_arrow(self) -> pa.Table:
        """Every row at once. The table lies outside the memory budget."""
        return self._result_set.table()

    def to_pandas(self) -> "pandas.DataFrame":
        """Every row at once. The frame lies outside the memory budget."""
        return self.to_arrow().to_pandas()

    def write(
        self, path: str | os.PathLike[str], format: Literal["parquet", "csv", "jsonl", "txt"] | str | None = None
    ) -> None:
        """Write every row to a file, which appears whole or not at all.

        The name's ending gives the format, unless `format` does. Only Parquet can be loaded again.
        """
        self._outcome.write(os.fspath(path), format)

    def close(self) -> None:
        """Free the memory and the scratch files now, and not when the result is collected."""
        self._outcome.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        if self._outcome.is_closed:
            return f"<closed {type(self).__name__}>"
        return f"{text_table(self._outcome.preview())}{summary.headline(self._result_set)}"

    def _repr_html_(self) -> str:
        return html_table(self._outcome.preview(), summary.headline(self._result_set))

    @property
    def _result_set(self) -> ResultSet:
        return self._outcome.result_set

    def _inheriting(self, options: Mapping[str, Any]) -> Any:
        return {name: getattr(self._outcome.run.job, name) for name in ("memory", "threads", "work_dir")} | dict(
            options
        )


class Itemsets(Result):
    """Frequent itemsets, with the columns `items`, `count` and `support`."""

    @takes_options("RulesFromItemsetsOptions")
    def rules(self, **options: Unpack[RulesFromItemsetsOptions]) -> "Rules":
        """Rules from these itemsets, without reading the baskets again. The support defaults to the itemsets' own."""
        return result_of(calls.call("rules", None, self._inheriting(options), basis=self._outcome))

    def to_mlxtend(self) -> "pandas.DataFrame":
        """As mlxtend's `fpgrowth(..., use_colnames=True)` gives them."""
        table = self.to_arrow()
        return table.select(["support"]).to_pandas().assign(itemsets=_frozen(table["items"]))


class Rules(Result):
    """Association rules, with the columns `antecedent`, `consequent`, their counts and the rule's measures."""

    @takes_options("RecommendOptions")
    def recommend(self, source: calls.Source, **options: Unpack[RecommendOptions]) -> Result:
        """The best next items for one basket, or for each basket of a source."""
        return result_of(calls.apply("recommend", self._outcome, calls.as_baskets(source), self._inheriting(options)))

    def to_mlxtend(self) -> "pandas.DataFrame":
        """As mlxtend's `association_rules` gives them."""
        result_set = self._result_set
        assert isinstance(result_set, RuleSet)
        table = dataclasses.replace(result_set, extra=tuple(_MLXTEND_MEASURES)).table()
        frame = table.select(_MLXTEND_MEASURES).to_pandas().rename(columns=lambda name: name.replace("_sup", " sup"))
        frame.insert(0, "antecedents", _frozen(table["antecedent"]))
        frame.insert(1, "consequents", _frozen(table["consequent"]))
        return frame


class Model(Rules):
    """Class rules in the order in which they are tried, and a default class."""

    @property
    def default_class(self) -> str:
        """The class of a row that no rule matches."""
        classes = self._result_set.metadata.classes
        assert classes
        return classes.default_class[len(classes.class_tag) :]

    @takes_options("PredictOptions")
    def predict(self, source: calls.Source, **options: Unpack[PredictOptions]) -> Result:
        """A class for each row of the source, in order, with the rule behind it."""
        return result_of(calls.apply("predict", self._outcome, source, self._inheriting(options)))


def result_of(outcome: Any) -> Any:
    """A command's outcome as the class that users hold. A forecast is such a class already."""
    if not isinstance(outcome, Outcome):
        return outcome
    classes = {"itemsets": Itemsets, "rules": Rules, "model": Model}
    return classes.get(outcome.result_set.metadata.content, Result)(outcome)


def _frozen(sets: pa.ChunkedArray) -> list[frozenset[Any]]:
    return list(map(frozenset, sets.to_pylist()))
