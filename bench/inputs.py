"""Inputs that the generator does not make: awkward shapes, and the same baskets in other layouts."""

import bz2
import gzip
import lzma
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tools.generate import Quest, named, write_baskets


def _write(batches: Iterable[pa.ListArray], path: str) -> None:
    write_baskets((named(batch, "digits") for batch in batches), Path(path))


def _rows(matrix: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def drifting(path: str, baskets: int) -> None:
    """Ten stretches, each with its own popular items and patterns."""
    _write((batch for seed in range(10) for batch in Quest().batches(baskets // 10, np.random.default_rng(seed))), path)


def tall(path: str, connect: str, times: int, noise: float) -> None:
    """With this chance, each item is replaced by a random one."""
    rows, rng = np.loadtxt(connect, np.int32), np.random.default_rng(0)
    noisy = (np.where(rng.random(rows.shape) < noise, rng.integers(1, 130, rows.shape), rows) for _ in range(times))
    _write(map(_rows, noisy), path)


def rare_items(path: str, baskets: int) -> None:
    """Ordinary baskets, each with four more items that occur nowhere else."""

    def batches() -> Iterator[pa.ListArray]:
        first = 10**8
        for batch in Quest().batches(baskets, np.random.default_rng(0)):
            offsets, rare = batch.offsets.to_numpy(), first + np.arange(4 * len(batch))
            values = np.insert(batch.values.to_numpy(), np.repeat(offsets[1:], 4), rare)
            first += len(rare)
            yield pa.ListArray.from_arrays(offsets + 4 * np.arange(len(offsets)), values)

    _write(batches(), path)


def long_basket(path: str, baskets: int) -> None:
    _write([*Quest().batches(baskets, np.random.default_rng(0)), _rows(np.arange(100_000)[None])], path)


def one_row_group(path: str, baskets: int) -> None:
    batches = (named(batch, "products") for batch in Quest().batches(baskets, np.random.default_rng(0)))
    table = pa.table({"items": pa.chunked_array(batches)})
    pq.write_table(table, path, row_group_size=baskets, use_dictionary=False, compression=None)


def wide_lines(path: str, text: str) -> None:
    """Order lines without repeats, as integers, for DuckDB."""
    options = pyarrow.csv.ReadOptions(autogenerate_column_names=True), pyarrow.csv.ParseOptions(delimiter=" ")
    rows = np.sort(np.column_stack([column.to_numpy() for column in pyarrow.csv.read_csv(text, *options).columns]))
    orders, places = np.nonzero(np.diff(rows, prepend=-1))
    pq.write_table(pa.table({"order": orders, "item": rows[orders, places]}), path)


def reformatted(path: str, text: str) -> None:
    """The name of `path` says how."""
    content, name = Path(text).read_bytes(), Path(path).name
    if name.endswith((".gz", ".bz2", ".xz", ".zst")):
        packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lambda data: lzma.compress(data, preset=1)}
        content = packers.get(name.rpartition(".")[2], lambda data: pa.compress(data, "zstd", asbytes=True))(content)  # type: ignore[operator]
    elif name.endswith(".jsonl"):
        content = b'["' + content[:-1].replace(b" ", b'", "').replace(b"\n", b'"]\n["') + b'"]\n'
    elif "spmf" in name:
        content = b"".join(b"@ITEM=%d=item %d\n" % (item, item) for item in range(Quest.items)) + content
    elif "quoted" in name:
        content = b'"' + content[:-1].replace(b" ", b'","').replace(b"\n", b'"\r\n"') + b'"\r\n'
    else:
        rows = [line.split() for line in content.splitlines()]
        width = max(map(len, rows))
        content = b"".join(
            b"%d,%b%b\n" % (at, b",".join(row), b"," * (width - len(row))) for at, row in enumerate(rows)
        )
    Path(path).write_bytes(content)


def grid(path: str, layout: str, rows: int) -> None:
    """One-hot over 200 items; or a table of 20 columns and a class that depends on three of them."""
    rng = np.random.default_rng(0)
    if layout == "onehot":
        columns = {f"item {at}": (rng.random(rows) < 1 / (at + 2) ** 0.8).astype(np.int8) for at in range(200)}
    else:
        codes = rng.geometric(0.35, (20, rows)).clip(max=9)
        codes[19] = (codes[0] + codes[1] > 5) ^ (codes[2] == 1) ^ (rng.random(rows) < 0.05)
        words = pa.array([f"v{code}" for code in range(10)])
        columns = {"class" if at == 19 else f"c{at}": pc.take(words, values) for at, values in enumerate(codes)}
    if path.endswith(".parquet"):
        pq.write_table(pa.table(columns), path)
    else:
        pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
