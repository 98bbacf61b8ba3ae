"""Seeded synthetic baskets: python -m tools.generate sparse 5_000_000 baskets.txt"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

BASKETS_PER_BATCH = 250_000


@dataclass(frozen=True)
class Quest:
    """Baskets filled by draws, each of which is one item or a planted pattern with some items dropped."""

    items: int = 50_000
    patterns: int = 2_000
    mean_length: float = 10
    mean_pattern_length: float = 4
    drop_chance: float = 0.25

    def batches(self, baskets: int, rng: np.random.Generator) -> Iterator[pa.ListArray]:
        by_popularity = rng.permutation(self.items).astype(np.int32)
        zipf = 1 / np.arange(1, self.items + 1)
        lengths = 1 + rng.poisson(self.mean_pattern_length - 1, self.patterns)
        pattern_offsets = np.concatenate([[0], lengths.cumsum()])
        pattern_items = rng.choice(by_popularity, lengths.sum(), p=zipf / zipf.sum())
        weights = rng.exponential(size=self.patterns)
        for size in _batch_sizes(baskets):
            # The last draw overshoots the wanted length by about one item.
            wanted = np.maximum(1, rng.poisson(self.mean_length - 1, size))
            draws = int(wanted.sum())
            singles = rng.choice(by_popularity, draws, p=zipf / zipf.sum())
            patterns = rng.choice(self.patterns, draws, p=weights / weights.sum())
            filled = _fill(wanted, singles, patterns, pattern_offsets, pattern_items, self.drop_chance, rng)
            yield pa.ListArray.from_arrays(*filled)


@dataclass(frozen=True)
class Even:
    """Ten items drawn evenly; in a tenth of the baskets three of them are a planted triple."""

    items: int = 100_000
    patterns: int = 20_000

    def batches(self, baskets: int, rng: np.random.Generator) -> Iterator[pa.ListArray]:
        triples = rng.integers(self.items, size=(self.patterns, 3))
        for size in _batch_sizes(baskets):
            rows = rng.integers(self.items, size=(size, 10), dtype=np.int32)
            planted = rng.random(size) < 0.1
            rows[planted, :3] = triples[rng.integers(self.patterns, size=planted.sum())]
            yield pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32) * 10, rows.ravel())


SHAPES: dict[str, Quest | Even] = {"sparse": Quest(), "wide": Even()}


def _batch_sizes(baskets: int) -> Iterator[int]:
    for start in range(0, baskets, BASKETS_PER_BATCH):
        yield min(BASKETS_PER_BATCH, baskets - start)


@numba.njit
def _fill(
    wanted: np.ndarray,
    singles: np.ndarray,
    patterns: np.ndarray,
    pattern_offsets: np.ndarray,
    pattern_items: np.ndarray,
    drop_chance: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(wanted) + 1, np.int32)
    items = np.empty(wanted.sum() + len(wanted) * np.diff(pattern_offsets).max(), np.int32)
    size = draw = 0
    for basket, length in enumerate(wanted):
        start = size
        while size - start < length:
            draw = (draw + 1) % len(singles)
            is_single = rng.random() < 0.5
            pattern = patterns[draw]
            planted = pattern_items[pattern_offsets[pattern] : pattern_offsets[pattern + 1]]
            for item in singles[draw : draw + 1] if is_single else planted:
                if (is_single or rng.random() >= drop_chance) and item not in items[start:size]:
                    items[size] = item
                    size += 1
        offsets[basket + 1] = size
    return offsets, items[:size]


def named(batch: pa.ListArray, names: str) -> pa.ListArray:
    values = batch.values if names == "integers" else batch.values.cast(pa.string())
    if names == "products":
        values = pc.binary_join_element_wise("Organic product", values, "family pack", " ")
    return pa.ListArray.from_arrays(batch.offsets, values)


def write_baskets(batches: Iterator[pa.ListArray], path: Path) -> None:
    if path.suffix == ".parquet":
        first = pa.table({"items": next(batches)})
        with pq.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for batch in batches:
                writer.write_table(pa.table({"items": batch}))
        return
    with path.open("wb") as file:
        for batch in batches:
            lines = pc.binary_join(batch.cast(pa.list_(pa.string())), "," if path.suffix == ".csv" else " ")
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())


def write_order_lines(
    batches: Iterator[pa.ListArray], path: Path, order: str, text_keys: bool, rng: np.random.Generator
) -> None:
    baskets = pa.chunked_array(batches).cast(pa.large_list(pa.large_string())).combine_chunks()
    keys = pc.list_parent_indices(baskets)
    if text_keys:
        keys = pc.binary_join_element_wise("ORDER", keys.cast(pa.string()), "-")
    lines = pa.table({"order": keys, "item": baskets.values})
    if order == "shuffled":
        lines = lines.take(rng.permutation(len(lines)))
    if path.suffix == ".parquet":
        pq.write_table(lines, path)
    else:
        pyarrow.csv.write_csv(lines, path, pyarrow.csv.WriteOptions(quoting_style="none"))


@click.command()
@click.argument("shape", type=click.Choice(list(SHAPES)))
@click.argument("baskets", type=int)
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--seed", default=0)
@click.option("--items", type=int, help="How many distinct items to draw from.")
@click.option("--patterns", type=int, help="How many patterns to plant.")
@click.option("--names", type=click.Choice(["digits", "integers", "products"]), default="digits")
@click.option("--lines", type=click.Choice(["grouped", "shuffled"]), help="Write order lines (held in memory).")
@click.option("--text-keys", is_flag=True, help="Give order lines keys such as ORDER-17.")
def main(
    shape: str, baskets: int, path: Path, seed: int, names: str, lines: str | None, text_keys: bool, **sizes: Any
) -> None:
    """Write BASKETS baskets to PATH: .parquet, .csv, or text with spaces between items."""
    rng = np.random.default_rng(seed)
    model = replace(SHAPES[shape], **{name: size for name, size in sizes.items() if size})
    batches = (named(batch, names) for batch in model.batches(baskets, rng))
    if lines:
        write_order_lines(batches, path, lines, text_keys, rng)
    else:
        write_baskets(batches, path)


if __name__ == "__main__":
    main()
