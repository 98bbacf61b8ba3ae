"""Arrow columns, from Parquet, JSON Lines or Python, read by their layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import is_list, is_null
from streamfim.arrays.sets import offsets_of, ranges_within
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset import spelling
from streamfim.errors import InputError, LimitError
from streamfim.options.options import Options
from streamfim.sources import cells, expansion, guard, records, wide
from streamfim.sources.expansion import Columns
from streamfim.sources.layout import columns_given, folded, kind_of, listed, resolve
from streamfim.sources.reading import NULL_LISTS, BasketColumns, Baskets, Chunks, Lines, Reading
from streamfim.sources.shape import TextRows
from streamfim.sources.typed_cells import TypedCells

_SAMPLE_CHARACTERS = 200


class BatchReader:
    """Settles the layout of one schema, and turns batches of its columns into chunks."""

    def __init__(
        self, reading: Reading, origin: str, form: str, schema: pa.Schema, first: Callable[[], Iterable[pa.Array]]
    ) -> None:
        """`first` gives the start of every column. It is only called to explain or check a layout."""
        self._reading, self._origin, options = reading, origin, reading.options
        self._width = len(schema)
        self._fields = records.paths_of(schema)
        paths = self._fields if names_a_path(options, schema.names) else []
        names, types = schema.names + [path.name for path in paths], schema.types + [path.kind for path in paths]
        lists = [column for column, kind in enumerate(types) if is_list(kind)]
        layout = self._layout = resolve(reading, origin, kind_of(options, is_grid=not lists), names, lists)
        if layout.kind == "baskets" and layout.item is None and not options.layout:
            raise guard.refuse_frame(origin, layout.names, _sample(first(), len(names)))
        if layout.kind == "onehot":
            guard.check_onehot(origin, layout, _sample(first(), len(names)))
        chosen = [*layout.keys, *([] if layout.label is None else [layout.label]), *layout.values]
        places = [(at, ()) if at < len(schema) else paths[at - len(schema)][:2] for at in chosen]
        self.used = [column for column, _ in places]
        """The columns that `read` takes, in its order."""
        self._steps = [steps for _, steps in places]
        self.paths: dict[int, list[tuple[str, ...]]] = {}
        """For each of those, the ways to the fields that are wanted of its records. An empty way is all of it."""
        for column, steps in places:
            self.paths.setdefault(column, []).append(steps)
        if not self.used:
            raise InputError(f"{origin} has no column left to read.")
        self.names = [names[column] for column in self.used]
        self._is_text = not self._settle_types(types)
        reading.describe(f"{form}, {layout.describe()}")
        groups = wide.groups_of(self.used) if layout.item is None else []
        self._groups = [TypedCells(reading, origin, layout, group, self._is_text) for group in groups]
        self.is_wide = len(groups) > 1
        """Whether `read_by_groups` takes less memory than `read`."""
        self.cells_per_batch = reading.cells_per_chunk * (4 if layout.kind == "onehot" else 1) // 2
        self.rows_per_batch = max(1, self.cells_per_batch // min(len(self.used), wide.COLUMNS_AT_ONCE))

    def read(self, columns: Columns) -> Chunks:
        with expansion.translating_errors(self._origin, self.names):
            if self.is_wide:
                by_position = dict(zip(self.used, columns, strict=True))
                yield from self.read_by_groups(len(columns[0]), lambda group: [[by_position[at] for at in group]])
            elif self._groups:
                yield from self._groups[0].read(columns, self._reading.keeps_rows)
            else:
                columns = list(map(records.values_at, columns, self._steps))
                read = self._lines if self._layout.kind == "long" else self._lists
                for piece in expansion.pieces(self._reading, self._origin, columns, keeps_codes=len(columns) == 1):
                    yield from read(piece)

    def read_by_groups(self, rows: int, batches_of: Callable[[Sequence[int]], Iterable[Columns]]) -> Chunks:
        """`batches_of` gives the same `rows` of any columns."""
        joiner = wide.RowJoiner(self._reading, self._origin, rows)
        with expansion.translating_errors(self._origin, self.names):
            for group in self._groups:
                batches = batches_of(group.columns)
                joiner.add_group(chunk for batch in batches for chunk in group.read(batch, keep_empty=True))
        layout = self._layout
        yield from joiner.baskets(layout.kind == "onehot" or self._reading.keeps_rows or layout.label is not None)

    def _settle_types(self, types: list[pa.DataType]) -> bool:
        """Checks them against those of the other files, and returns whether the items stay integers."""
        reading, layout, origin = self._reading, self._layout, self._origin
        for column in layout.used:
            kind = types[column]
            if pa.types.is_nested(spelling.element_type(kind) if column == layout.item else kind):
                what = f"The column {layout.names[column]!r} of {origin}"
                if inside := [path.name for path in self._fields if path.column == column]:
                    way_out = "Choose the item with --item-column from" if column == layout.item else "Its fields are"
                    raise InputError(f"{what} holds records. {way_out}: {listed(inside)}.")
                raise InputError(f"{what} has the unusable type {kind}.")
        if layout.kind != "baskets":
            reading.agree(origin, "columns", sorted(map(folded, layout.names[: self._width])))
        reading.set_key_types(origin, [types[key] for key in layout.keys])
        filled = {types[column] for column in layout.values if spelling.element_type(types[column]) != pa.null()}
        integers = set(map(spelling.integer_type, filled))
        may_be_numbers = layout.kind in ("baskets", "long") and layout.label is None
        are_numbers = may_be_numbers and None not in integers and not (reading.options.item_map or reading.keeps_rows)
        for kind in sorted(integers, key=str) if are_numbers else [pa.string()] * bool(filled or not may_be_numbers):
            reading.set_item_type(origin, kind)
        return are_numbers

    def _items(self, values: pa.Array) -> Spans:
        if not self._is_text:
            return Spans.of_arrow(self._reading.item_types.integers(self._origin, values))
        is_coded_text = pa.types.is_dictionary(values.type) and values.type.value_type == pa.string()
        return Spans.of_arrow(values if is_coded_text else spelling.as_text(values))

    def _keys(self, values: pa.Array) -> Spans:
        reading = self._reading
        is_text = reading.key_type == pa.string()
        values = spelling.key_text(values) if is_text else reading.key_types.integers(self._origin, values)
        return reading.cleaner.values(Spans.of_arrow(values), values.type)

    def _lines(self, columns: Columns) -> Iterator[Lines]:
        keys, items = cells.composite(list(map(self._keys, columns[: len(self._layout.keys)]))), columns[-1]
        of_baskets = {} if self._layout.label is None else self._basket_columns(spelling.as_text(columns[-2]))
        if is_list(items.type):
            lines, items = np.repeat(np.arange(len(items)), records.list_lengths(items)), items.flatten()
            keys, of_baskets = keys.take(lines), {name: values.take(lines) for name, values in of_baskets.items()}
        yield Lines(keys, self._items(items), of_baskets)

    def _basket_columns(self, labels: pa.Array) -> BasketColumns:
        return cells.basket_columns(self._reading, self._layout, Spans.of_arrow(labels))

    def _lists(self, columns: Columns) -> Iterator[Baskets]:
        reading, lists = self._reading, columns[-1]
        labels = None if self._layout.label is None else spelling.as_text(columns[0])
        # Rows are dropped once they are spans, since Arrow cannot filter lists of string views.
        is_kept = ~is_null(lists) if lists.null_count and not reading.keeps_rows else None
        reading.skip(NULL_LISTS, 0 if is_kept is None else lists.null_count)
        lengths = records.list_lengths(lists)
        if lengths.max(initial=0) > reading.most_cells:
            raise LimitError(
                f"A basket in {self._origin} has more than the limit of {reading.most_cells:,} items. "
                "Raise --memory, or lower --threads."
            )
        for start, stop in ranges_within(offsets_of(lengths + 1), reading.cells_per_chunk):
            rows = Tokens(self._items(lists.slice(start, stop - start).flatten()), offsets_of(lengths[start:stop]))
            baskets = Baskets(rows, True, {} if labels is None else self._basket_columns(labels[start:stop]))
            if is_kept is None or is_kept[start:stop].any():
                yield baskets if is_kept is None else baskets.select(is_kept[start:stop])


def names_a_path(options: Options, names: list[str]) -> bool:
    """Paths into records count as columns only if one is wanted, so that they change no other reading."""
    known = set(map(folded, names))
    is_unknown = any(folded(name) not in known and not name.isdecimal() for name in columns_given(options))
    return is_unknown and options.item_column is not None


def sample_rows(columns: int) -> int:
    """How many rows it takes to judge a layout."""
    return max(12, min(200, 50_000 // max(1, columns)))


def _sample(columns: Iterable[pa.Array], width: int) -> TextRows:
    texts = []
    for column in columns:
        values = column.slice(0, sample_rows(width))
        try:
            texts.append([(cell or "")[:_SAMPLE_CHARACTERS] for cell in spelling.key_text(values).to_pylist()])
        except (pa.ArrowException, UnicodeDecodeError):
            texts.append([""] * len(values))
    return list(map(list, zip(*texts, strict=False)))
