"""A result's rows, and how they become Arrow batches."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamfim.arrays.arrow import arrow_of
from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.jit.types import I64Matrix
from streamfim.memory.ledger import BUFFERS
from streamfim.results.measures import USUAL, Measures
from streamfim.results.metadata import Metadata
from streamfim.results.rows import (
    BYTES_PER_ITEM_ID,
    COUNT,
    IMPROVEMENT,
    Parts,
    ResultRows,
    all_rows,
    for_each_piece,
    piece_items,
)
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Key
from streamfim.sources.parquet import METADATA_KEY

Value = TypeVar("Value")
Numbers = dict[str, NDArray[Any]]

_TEXT_BYTES_PER_ITEM = 6
_HELD_BETWEEN_BATCHES = 8
"""A stream that waits for its reader holds one part in this many of what it takes to make a batch."""


@dataclass
class ResultSet:
    """The rows of a result as item numbers and counts, with all that it takes to name them."""

    context: Context
    dictionary: ItemDictionary
    parts: Parts
    size: int
    metadata: Metadata

    set_columns: ClassVar[tuple[str, ...]] = ("items",)
    statistic_count = 1
    strength = "count"
    """The column by which the best rows are chosen."""

    def numbers(self, statistics: I64Matrix) -> Numbers:
        return {"count": statistics[:, COUNT], "support": statistics[:, COUNT] / self.dictionary.baskets}

    def columns(self, rows: ResultRows) -> dict[str, pa.Array]:
        sets = {name: self.dictionary.named(rows.side(side)) for side, name in enumerate(self.set_columns)}
        return sets | {name: arrow_of(values) for name, values in self.numbers(rows.statistics).items()}

    def batch(self, rows: ResultRows) -> pa.RecordBatch:
        return pa.RecordBatch.from_pydict(self.columns(rows))

    @property
    def no_rows(self) -> ResultRows:
        return ResultRows.none(self.statistic_count)

    @cached_property
    def schema(self) -> pa.Schema:
        return self.batch(self.no_rows).schema.with_metadata({METADATA_KEY: self.metadata.to_json()})

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_parts(self, parts: Parts, size: int) -> "ResultSet":
        return dataclasses.replace(self, parts=parts, size=size)

    def mapped(self, convert: Callable[[pa.RecordBatch], Value]) -> Iterator[Value]:
        """Each batch in order, named and converted on all threads."""
        with self.context.buffers(self._bytes_per_thread):
            yield from self.context.ordered(self._all_pieces(), lambda rows: convert(self.batch(rows)))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """For a reader who may keep several streams open. Once memory is short, a new one does not work ahead."""
        ledger, size = self.context.ledger, self._bytes_per_thread
        if ledger.ungranted > 3 * size * self.context.threads:
            yield from self.mapped(lambda batch: batch)
            return
        with ledger.reserve(BUFFERS, size // _HELD_BETWEEN_BATCHES):
            for rows in self._all_pieces():
                with ledger.reserve(BUFFERS, size):
                    batch = self.batch(rows)
                yield batch

    def table(self) -> pa.Table:
        batches: dict[Key, list[pa.RecordBatch]] = {}

        def name(rows: ResultRows, key: Key) -> None:
            batches[key] = [self.batch(piece) for piece in self.pieces(rows, slack=32)]

        for_each_piece(self.context, self.parts, name)
        return pa.Table.from_batches([batch for key in sorted(batches) for batch in batches[key]], self.schema)

    def pieces(self, rows: ResultRows, slack: int = 1) -> Iterator[ResultRows]:
        """Long names make for shorter pieces."""
        most, lengths = slack * _TEXT_BYTES_PER_ITEM * piece_items(self.context), self._name_lengths
        if len(rows.sets.items) * self._longest_name + 32 * rows.statistics.size <= most:
            yield rows
            return
        weights = offsets_of(lengths[rows.sets.items])[rows.sets.offsets[:: rows.sides]]
        for start, stop in ranges_within(weights + 8 * len(self.schema) * np.arange(len(weights)), most):
            yield rows.slice(start, stop)

    def _all_pieces(self) -> Iterator[ResultRows]:
        return (piece for rows in all_rows(self.parts) for piece in self.pieces(rows))

    @property
    def _bytes_per_thread(self) -> int:
        return BYTES_PER_ITEM_ID * min(piece_items(self.context), 64 * self.size)

    @cached_property
    def _name_lengths(self) -> NDArray[np.uint32]:
        return self.dictionary.spans.lengths

    @cached_property
    def _longest_name(self) -> int:
        return int(self._name_lengths.max(initial=0))


@dataclass
class RuleSet(ResultSet):
    """A result set of rules, with the usual measures and some `extra` ones."""

    extra: tuple[str, ...] = ()
    has_improvement: bool = False

    set_columns = ("antecedent", "consequent")
    strength = "lift"

    @property
    def statistic_count(self) -> int:  # type: ignore[override]
        return IMPROVEMENT + self.has_improvement

    def measures(self, statistics: I64Matrix) -> Measures:
        return Measures(statistics, self.dictionary.baskets, self.metadata.tests)

    def numbers(self, statistics: I64Matrix) -> Numbers:
        measures = self.measures(statistics)
        return {name: measures[name] for name in (*USUAL, *self.extra)}
