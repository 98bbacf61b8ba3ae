"""Reading back the itemsets, rules and models that were written as Parquet.

Other programs may have filtered or rewritten the file, so nothing in it is taken on trust.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.arrays.arrow import is_list, view
from streamfim.arrays.name_table import NameTable
from streamfim.arrays.sets import Sets
from streamfim.arrays.spans import Spans, check_lengths
from streamfim.dataset import item_counts
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.errors import InputError, unreadable
from streamfim.jit.types import I64, U32, I64Matrix
from streamfim.memory.ledger import BUFFERS
from streamfim.options.options import MEASURES
from streamfim.results import checksum
from streamfim.results.metadata import LaterFormat, Metadata
from streamfim.results.rows import BYTES_PER_ITEM_ID, ResultRows, piece_items, sort_sets, take_sets
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool
from streamfim.sources.files import stamp
from streamfim.sources.parquet import MAGIC, METADATA_KEY, TEXT_TYPES, ParquetFile


class Saved:
    """A Parquet file of results, open and with its metadata checked."""

    def __init__(self, context: Context, path: str, contents: Sequence[str], advice: str) -> None:
        """The file must hold one of `contents`. `advice` says how to make one that does."""
        self._context, self.path = context, path
        not_ours = InputError(f"{path} is not a Parquet file of {contents[0]} that streamfim wrote. {advice}")
        try:
            if not stamp(path) or not _starts_as_parquet(path):
                raise not_ours
            self.is_as_written = self._has_checksum()
        except OSError as error:
            raise unreadable(path, error) from None
        self._file = ParquetFile(context, path)
        with self._file.translating_errors():
            described, self._column_names = self._file.schema.metadata or {}, self._file.schema.names
        if METADATA_KEY.encode() not in described:
            raise not_ours
        try:
            self.metadata = Metadata.from_json(described[METADATA_KEY.encode()])
        except LaterFormat:
            raise InputError(f"{path} was written by a later streamfim. Upgrade to read it.") from None
        except ValueError as error:
            raise InputError(f"The metadata of {path} is damaged: {error}.") from None
        if self.metadata.content not in contents:
            raise InputError(f"{path} holds {self.metadata.content}, not {contents[0]}. {advice}")
        is_itemsets = self.metadata.content == "itemsets"
        self._set_columns = ["items"] if is_itemsets else ["antecedent", "consequent"]
        self._count_columns = ["count"] if is_itemsets else ["count", "antecedent_count", "consequent_count"]
        self.extra = () if is_itemsets else tuple(name for name in MEASURES if name in self._column_names)
        """The extra measures. All but `improvement` are worked out again from the counts."""

    def load(self) -> tuple[ItemDictionary, Spool, int]:
        """The items, the rows, and their number."""
        context, content, size = self._context, self.metadata.content, 0
        names, classes, numbered = NameTable(context.ledger), NameTable(context.ledger), context.spool()
        columns = [*self._set_columns, *self._count_columns, *(name for name in self.extra if name == "improvement")]
        for column in columns:
            if self._column_names.count(column) != 1:
                raise self.refusal(f"it must have one column named {column}")
        with context.recording(f"read {content}", reads="source") as record, self._file.translating_errors():
            context.profile.begin_sweep(Path(self.path).stat().st_size)
            kind = self._item_type()
            with context.ledger.reserve(BUFFERS, BYTES_PER_ITEM_ID * piece_items(context)):
                for batch in self._file.batches(columns, piece_items(context) // 2):
                    if batch.num_rows:
                        self._rows(batch, names, classes, kind).store(numbered)
                    size += batch.num_rows
                if size != self._file.metadata.num_rows:
                    raise self.refusal(f"it has {size:,} rows, but its footer says {self._file.metadata.num_rows:,}")
                dictionary, ids = self._dictionary(names, classes, kind)
                del names, classes
                item_counts.hold_item_table(context, dictionary.names, dictionary)
                spool = context.spool()
                for stored in map(ResultRows.of_block, numbered):
                    rows = ResultRows(Sets(ids[stored.sets.items], stored.sets.offsets), stored.statistics)
                    sort_sets(rows.sets)
                    if not self.is_as_written and _repeats_an_item(rows):
                        raise self.refusal("a row has the same item twice")
                    rows.store(spool)
            record.bytes_read = context.profile.progress.done
        return dictionary, spool, size

    def refusal(self, fault: str) -> InputError:
        return InputError(f"{self.path} is damaged or has been edited: {fault}.")

    def _has_checksum(self) -> bool:
        try:
            return checksum.verify(self.path)
        except ValueError as error:
            raise InputError(f"{self.path} is a truncated or damaged Parquet file: {error}.") from None

    def _item_type(self) -> pa.DataType:
        kinds = set()
        for column in self._set_columns:
            declared = self._file.schema.field(column).type
            kind = declared.value_type if is_list(declared) else pa.null()
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            if not pa.types.is_integer(kind) and kind not in TEXT_TYPES:
                raise self.refusal(f"its column {column} is {declared}, not a list of text or integers")
            kinds.add(pa.int64() if pa.types.is_integer(kind) else pa.string())
        return kinds.pop() if len(kinds) == 1 and self.metadata.content != "model" else pa.string()

    def _dictionary(self, names: NameTable, classes: NameTable, kind: pa.DataType) -> tuple[ItemDictionary, U32]:
        """Also the id of each number that `_rows` gave."""
        ids, parts = np.empty(2 * max(len(names), len(classes)), np.uint32), []
        for parity, (table, first_id) in enumerate([(names, len(classes)), (classes, 0)]):
            values = table.spans.to_arrow(kind)
            values.validate(full=True)
            ids[parity::2][: len(values)] = first_id + view(pc.sort_indices(values)).argsort()
            parts.append(ItemDictionary.in_order(values, np.zeros(len(values), np.int64), self.metadata.baskets))
        return parts[0].after_classes(parts[1]), ids

    def _rows(self, batch: pa.RecordBatch, names: NameTable, classes: NameTable, kind: pa.DataType) -> ResultRows:
        """Items get even numbers and a model's classes odd ones, since an item may have the name of a class."""
        columns = []
        for column in self._set_columns:
            is_class = column == "consequent" and self.metadata.content == "model"
            sets = self._numbered(batch, column, classes if is_class else names, kind)
            if is_class and sets.lengths.max() > 1:
                raise self.refusal("a rule has more than one class")
            columns.append(Sets(2 * sets.items + is_class, sets.offsets))
        sides = Sets.joined(columns)
        by_row = np.arange(sides.size).reshape(len(self._set_columns), -1).T.ravel()
        statistics = [self._numbers(batch, column, pa.int64()) for column in self._count_columns]
        if not are_possible(np.column_stack(statistics), self.metadata.baskets):
            raise self.refusal(f"it has counts that {self.metadata.baskets:,} baskets cannot give")
        if "improvement" in self.extra:
            statistics.append(self._numbers(batch, "improvement", pa.float64()))
        return ResultRows(take_sets(sides, by_row), np.column_stack(statistics))

    def _numbers(self, batch: pa.RecordBatch, column: str, kind: pa.DataType) -> I64:
        """The bits of the column as `kind`, to which it must convert without loss."""
        values = batch.column(column)
        is_numeric = any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        if not is_numeric or values.null_count:
            raise self.refusal(f"its column {column} has values that are not numbers")
        # A narrow float has rounded the larger counts already.
        if kind == pa.int64() and pa.types.is_floating(values.type):
            exact_up_to = 2 << np.finfo(f"f{values.type.byte_width}").nmant
            if view(values).max() >= exact_up_to:
                raise self.refusal(f"its column {column} is {values.type}, which cannot hold such counts exactly")
        try:
            return view(values.cast(kind)).view(np.int64)
        except pa.ArrowInvalid:
            raise self.refusal(f"its column {column} has values that are not whole numbers") from None

    def _numbered(self, batch: pa.RecordBatch, column: str, names: NameTable, kind: pa.DataType) -> Sets:
        lists = batch.column(column)
        lengths, values = view(pc.list_value_length(lists)), lists.flatten()
        if values.type != kind and getattr(values.type, "value_type", None) != kind:
            values = values.cast(kind)
        if lists.null_count or not lengths.all() or not Spans.of_arrow(values).lengths.all():
            raise self.refusal(f"its column {column} has an empty set or an empty name")
        spans = Spans.of_arrow(values)
        check_lengths(spans)
        return Sets.from_lengths(names.add(spans), lengths)


def are_possible(counts: I64Matrix, baskets: int) -> bool:
    """Whether so many baskets can give these counts: one column for itemsets, three for rules."""
    if counts.min() < 1 or counts.max() > baskets:
        return False
    if counts.shape[1] == 1:
        return True
    both, left, right = counts.T
    return bool(((both <= np.minimum(left, right)) & (left - both <= baskets - right)).all())


def _repeats_an_item(rows: ResultRows) -> bool:
    """On one side, or on both sides of a rule."""
    whole = Sets(rows.sets.items.copy(), np.ascontiguousarray(rows.sets.offsets[:: rows.sides]))
    sort_sets(whole)
    is_repeat = whole.items[1:] == whole.items[:-1]
    is_repeat[whole.offsets[1:-1] - 1] = False
    return bool(is_repeat.any())


def _starts_as_parquet(path: str) -> bool:
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
