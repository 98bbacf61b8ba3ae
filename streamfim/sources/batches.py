"""Arrow record batches, from Parquet, JSON Lines or Python, read by their layout."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.errors import InputError, LimitError
from streamfim.items.arrow import arrow_of, flags, is_list, is_null, lists_of, view
from streamfim.items.sets import offsets_of, ranges_within
from streamfim.items.spans import Spans, Tokens
from streamfim.jit.types import I64, Bools
from streamfim.sources import cells, guard
from streamfim.sources.layout import folded, kind_of, listed, resolve
from streamfim.sources.reading import NULL_LISTS, Baskets, Chunks, Lines, Reading
from streamfim.sources.shape import Rows


class BatchReader:
    def __init__(
        self, reading: Reading, origin: str, form: str, schema: pa.Schema, first: Callable[[], pa.RecordBatch | None]
    ) -> None:
        """`first` gives some rows with every column. It is only called to explain or check a layout."""
        self._reading, self._origin, job = reading, origin, reading.job
        lists = [column for column, kind in enumerate(schema.types) if is_list(kind)]
        layout = resolve(reading, origin, kind_of(job, is_grid=not lists), schema.names, lists)
        if layout.kind == "baskets" and layout.item is None and not job.layout:
            raise guard.refuse_frame(job, origin, layout.names, _sample(first()))
        if layout.kind == "onehot":
            guard.check_onehot(origin, layout, _sample(first()))
        self._layout = layout
        self._names = schema.names
        self.columns = [schema.names[column] for column in layout.used]
        """The only ones that a batch need have."""
        self.cells_per_batch = reading.cells_per_chunk * (4 if layout.kind == "onehot" else 1) // 2
        types = [_element_type(schema.types[column]) for column in layout.values]
        is_numbered = all(pa.types.is_integer(kind) for kind in types) and len(set(types)) == 1
        is_numbered &= layout.item is not None or (layout.kind == "baskets" and layout.label is None)
        self._item_type = (
            types[0]
            if is_numbered and not (job.item_map or reading.keeps_rows) and layout.label is None
            else pa.string()
        )
        self._check_types(schema)
        reading.describe(f"{form}, {layout.describe()}")
        first_columns = [] if layout.label is None else [layout.label]
        self._cell_columns = first_columns + (layout.values if layout.item is None else [])
        self._cells = cells.CellReader(reading, layout, self._cell_columns)
        self._labelled_lists = cells.CellReader(reading, dataclasses.replace(layout, kind="baskets"), first_columns)

    def read(self, batch: pa.RecordBatch) -> Chunks:
        is_whole = batch.schema.names == self._names
        try:
            yield from self._read(lambda at: batch.column(at if is_whole else self._names[at]), batch.num_rows)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            used = listed(self.columns)
            raise InputError(f"{self._origin} has values in {used} that cannot be items or keys: {error}") from None

    def _check_types(self, schema: pa.Schema) -> None:
        reading, layout = self._reading, self._layout
        for column in layout.used:
            kind = schema.types[column]
            if pa.types.is_nested(_element_type(kind) if column == layout.item else kind):
                raise InputError(f"The column {layout.names[column]!r} of {self._origin} has the unusable type {kind}.")
        if layout.kind != "baskets":
            reading.agree(self._origin, "columns", sorted(map(folded, layout.names)))
        key_types = [_element_type(schema.types[key]) for key in layout.keys]
        is_number = len(key_types) == 1 and pa.types.is_integer(key_types[0])
        reading.facts.key_type = pa.int64() if is_number else pa.string()
        reading.agree(self._origin, "type of key", reading.facts.key_type)
        if not all(pa.types.is_null(_element_type(schema.types[column])) for column in layout.values):
            reading.set_item_type(self._origin, self._item_type)

    def _read(self, column: Callable[[int], pa.Array], rows: int) -> Chunks:
        layout = self._layout
        labels = None if layout.label is None else _as_text(column(layout.label))
        if layout.kind == "long":
            assert layout.item is not None
            yield from self._lines([column(key) for key in layout.keys], column(layout.item), labels)
        elif layout.item is not None:
            yield from self._lists(column(layout.item), labels)
        elif layout.kind == "onehot" and all(_is_countable(column(at).type) for at in layout.values):
            present = np.stack([self._present(column(at), at) for at in layout.values])
            items, owners = np.divmod(np.flatnonzero(present), rows)
            by_row = items[owners.astype(np.min_scalar_type(rows)).argsort(kind="stable")]
            names = Spans.of_texts([layout.names[at] for at in layout.values])
            values = names.to_arrow(pa.string(), by_row.astype(np.uint32))
            yield from self._lists(lists_of(offsets_of(np.bincount(owners, minlength=rows)), values), labels)
        else:
            values = pa.concat_arrays([self._as_items(column(at), plain=True) for at in self._cell_columns])
            width = len(self._cell_columns)
            order = np.arange(rows * width).reshape(width, rows).T.ravel()
            tokens = Tokens(Spans.of_arrow(values).take(order), np.arange(rows + 1) * width)
            if self._item_type == pa.string():
                yield from self._cells.baskets(tokens, lambda position: self._origin, self._reading.keeps_rows)
            else:
                yield Baskets(tokens, self._reading.keeps_rows)

    def _as_items(self, values: pa.Array, plain: bool = False) -> pa.Array:
        if self._item_type != pa.string():
            return _as_integers(values)
        is_coded_text = pa.types.is_dictionary(values.type) and values.type.value_type == pa.string()
        return values if is_coded_text and not plain else _as_text(values)

    def _lines(self, keys: list[pa.Array], items: pa.Array, labels: pa.Array | None) -> Iterator[Lines]:
        is_number = self._reading.facts.key_type == pa.int64()
        parts = (Spans.of_arrow(_as_integers(key) if is_number else _key_text(key)) for key in keys)
        spans = cells.composite([self._reading.known_keys(part, is_number) for part in parts])
        if labels is not None:
            yield Lines(spans, cells.as_classes(Spans.of_arrow(labels)))
        if is_list(items.type):
            spans, items = spans.take(np.repeat(np.arange(len(items)), _lengths(items))), items.flatten()
        yield Lines(spans, Spans.of_arrow(self._as_items(items)))

    def _lists(self, lists: pa.Array, labels: pa.Array | None) -> Iterator[Baskets]:
        if lists.null_count and not self._reading.keeps_rows:
            self._reading.skip(NULL_LISTS, lists.null_count)
            labels = None if labels is None else labels.filter(lists.is_valid())
            lists = lists.drop_null()
        lengths = _lengths(lists)
        if lengths.max(initial=0) > self._reading.most_cells:
            raise LimitError(
                f"A basket in {self._origin} has more than the limit of {self._reading.most_cells:,} items. "
                "Raise --memory, or lower --threads."
            )
        for start, stop in ranges_within(offsets_of(lengths + 1), self._reading.cells_per_chunk):
            values = self._as_items(lists.slice(start, stop - start).flatten(), plain=labels is not None)
            offsets = offsets_of(lengths[start:stop])
            if labels is None:
                yield Baskets(Tokens(Spans.of_arrow(values), offsets), keep_empty=True)
                continue
            names = Spans.of_arrow(pa.concat_arrays([values, labels.slice(start, stop - start)]))
            order = np.insert(np.arange(len(values)), offsets[:-1], len(values) + np.arange(stop - start))
            tokens = Tokens(names.take(order), offsets + np.arange(len(offsets)))
            yield from self._labelled_lists.baskets(tokens, lambda position: self._origin, keep_empty=True)

    def _present(self, values: pa.Array, column: int) -> Bools:
        if pa.types.is_boolean(values.type):
            return flags(values)
        counts = np.where(is_null(values), 0, view(values)) if values.null_count else view(values)
        if (counts < 0).any():
            raise InputError(f"The column {self._layout.names[column]!r} of {self._origin} has a negative count.")
        return counts > 0


def _element_type(kind: pa.DataType) -> pa.DataType:
    """pandas stores integers with gaps as floats, so a column of floats is taken for one of integers."""
    kind = kind.value_type if is_list(kind) else kind
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.int64() if pa.types.is_floating(kind) else kind


def _is_countable(kind: pa.DataType) -> bool:
    return pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _lengths(lists: pa.Array) -> I64:
    lengths = pc.list_value_length(lists)
    return np.where(is_null(lengths), 0, view(lengths)) if lists.null_count else view(lengths).astype(np.int64)


def _plain(values: pa.Array) -> pa.Array:
    """Without a dictionary, and with null for NaN."""
    if pa.types.is_dictionary(values.type):
        dictionary = values.dictionary
        # Polars' categories are string views, which Arrow cannot take from.
        values = (dictionary.cast(pa.string()) if dictionary.type == pa.string_view() else dictionary).take(
            values.indices
        )
    if pa.types.is_floating(values.type):
        values = pc.if_else(arrow_of(np.isnan(view(values))), pa.nulls(len(values), values.type), values)
    return values


def _as_integers(values: pa.Array) -> pa.Array:
    values = _plain(values)
    return values if pa.types.is_integer(values.type) else values.cast(pa.int64())


def _as_text(values: pa.Array) -> pa.Array:
    return _plain(values).cast(pa.string())


def _key_text(values: pa.Array) -> pa.Array:
    """A key of raw bytes, such as a UUID, is spelt in hexadecimal."""
    values = _plain(values.storage if isinstance(values, pa.ExtensionArray) else values)
    if "binary" not in str(values.type):
        return _as_text(values)
    data, offsets = Spans.of_arrow(values.cast(pa.binary()).view(pa.string())).gather()
    return Spans.packed(np.frombuffer(bytearray(data.data.hex(), "ascii"), np.uint8), 2 * offsets).to_arrow(pa.string())


def _sample(batch: pa.RecordBatch | None) -> Rows:
    if batch is None:
        return []
    columns = []
    for values in batch.slice(0, 200).columns:
        try:
            columns.append(_key_text(values).to_pylist())
        except pa.ArrowException:
            columns.append([""] * len(values))
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
