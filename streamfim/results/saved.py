"""Reading back the itemsets, rules and models that were written as Parquet."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfim.config.job import MEASURES
from streamfim.errors import InputError
from streamfim.items import census
from streamfim.items.arrow import view
from streamfim.items.catalog import Catalog
from streamfim.items.cleaning import CLASS_MARK
from streamfim.items.names import Names
from streamfim.items.sets import Sets
from streamfim.items.spans import Spans
from streamfim.memory.ledger import BUFFERS
from streamfim.results.listing import FORMAT_VERSION
from streamfim.results.rows import BYTES_PER_LABEL, Rows, piece_labels, sort_sets, take_sets
from streamfim.results.writers import concatenated
from streamfim.runtime.site import Site
from streamfim.scratch.spool import Spool
from streamfim.sources.files import stamp
from streamfim.sources.parquet import MAGIC, METADATA_KEY, ParquetFile

_COLUMNS = {
    "itemsets": (("items",), ("count",)),
    "rules": (("antecedent", "consequent"), ("count", "antecedent_count", "consequent_count")),
}
_COMMANDS = {"itemsets": "mine", "rules": "rules", "model": "train"}


class Saved:
    def __init__(self, site: Site, path: str, *contents: str) -> None:
        """The file must hold one of `contents`."""
        self._site, self.path = site, path
        advice = f"Make one with: streamfim {_COMMANDS[contents[0]]} INPUT -o FILE.parquet"
        self._file = ParquetFile(site, path) if stamp(path) and _starts_as_parquet(path) else None
        described = ((self._file and self._file.schema.metadata) or {}).get(METADATA_KEY.encode())
        if not described:
            raise InputError(f"{path} is not a Parquet file of {contents[0]} that streamfim wrote. {advice}")
        self.about: dict[str, Any] = json.loads(described)
        if self.about.pop("format") > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later streamfim. Upgrade to read it.")
        if self.about["content"] not in contents:
            raise InputError(f"{path} holds {self.about['content']}, not {contents[0]}. {advice}")

    @property
    def extra(self) -> tuple[str, ...]:
        assert self._file
        return tuple(name for name in MEASURES if name in self._file.schema.names)

    def load(self) -> tuple[Catalog, Spool, int]:
        """The items, the rows, and their number."""
        assert self._file
        site, names, numbered = self._site, Names(self._site.ledger), self._site.spool()
        set_columns, figure_columns = _COLUMNS.get(self.about["content"], _COLUMNS["rules"])
        kept_floats = [name for name in self.extra if name == "improvement"]
        size = self._file.metadata.num_rows
        with site.recording(f"read {self.about['content']}", reads="source") as record, self._file.translating_errors():
            site.profile.begin_sweep((stamp(self.path) or [0])[0])
            kind = self._file.schema.field(set_columns[0]).type.value_type
            with site.ledger.reserve(BUFFERS, BYTES_PER_LABEL * piece_labels(site)):
                for batch in self._file.batches([*set_columns, *figure_columns, *kept_floats], piece_labels(site) // 2):
                    sides = Sets.joined([self._numbered(batch, column, names) for column in set_columns])
                    rows = np.arange(sides.size).reshape(len(set_columns), -1).T.ravel()
                    figures = np.column_stack(
                        [view(batch.column(name)).view(np.int64) for name in (*figure_columns, *kept_floats)]
                    )
                    Rows(take_sets(sides, rows), figures).store(numbered)
                keys = names.spans.to_arrow(kind)
                del names
                catalog = Catalog.in_order(keys, np.zeros(len(keys), np.int64), self.about["baskets"])
                census.hold_item_table(site, catalog.keys, catalog)
                labels, spool = view(pc.sort_indices(keys)).argsort().astype(np.uint32), site.spool()
                for stored in map(Rows.of_block, numbered):
                    sets = Sets(labels[stored.sets.items], stored.sets.offsets)
                    sort_sets(sets)
                    Rows(sets, stored.figures).store(spool)
            record.bytes_read = site.profile.progress.done
        return catalog, spool, size

    def _numbered(self, batch: pa.RecordBatch, column: str, names: Names) -> Sets:
        lists = batch.column(column)
        values, offsets = lists.flatten(), view(lists.offsets).astype(np.int64)
        if column == "consequent" and self.about["content"] == "model":
            values = concatenated(CLASS_MARK, values.cast(pa.string()))
        return Sets(names.add(Spans.of_arrow(values)), offsets - offsets[0])


def _starts_as_parquet(path: str) -> bool:
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(len(MAGIC)) == MAGIC
