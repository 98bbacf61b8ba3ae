"""Suites that time streamfim beside a peer."""

import dataclasses
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence

from bench.bench import STREAMFIM, Bench, Row, agreeing
from bench.measure import Measured, in_child, timed

REAL_DATA = {
    "retail.dat": (5, 3, 3, 8),
    "T10I4D100K.dat": (5, 3, 3, 10),
    "BMS-WebView-2.dat": (10, 4, 4),
    "chess.dat": (1300, 1000, 800, 1800),
    "connect.dat.gz": (45000, 15000, 8000),
    "accidents_part.dat": (1800, 1500, 1000),
}
LINES = ["--basket-column", "order", "--item-column", "item"]


def huge(bench: Bench) -> Iterator[Row]:
    """The whole command at 512MiB, against pyfim's mining call on baskets that are already loaded."""
    forms = [("text", "txt"), ("product names", "csv", "--names=products"), ("Parquet", "parquet")]
    for baskets, percents, chosen in ((10_000_000, (0.05, 0.01), forms), (5_000_000, (0.05,), forms[::2])):
        size = bench.size(baskets)
        text = bench.generated("sparse", size)
        for percent in percents:
            min_count = math.ceil(size / round(100 / percent))
            for label, *form in chosen:
                ours = bench.streamfim(["mine", bench.generated("sparse", size, *form), "--min-count", min_count])
                yield agreeing(f"sparse, {size:,}, {percent}%, {label}", ours, bench.pyfim(text, min_count))
    wide = bench.generated("wide", bench.size(10_000_000))
    yield agreeing("wide", bench.streamfim(["mine", wide, "--min-count", 20]), bench.pyfim(wide, 20))
    sparse = bench.generated("sparse", size := bench.size(10_000_000))
    with bench.limited_to_avx2():
        for label, path, min_count in [
            ("sparse, 0.05%", sparse, math.ceil(size / 2000)),
            ("sparse, 0.01%", sparse, math.ceil(size / 10_000)),
            ("wide", wide, 20),
        ]:
            ours = bench.streamfim(["mine", path, "--min-count", min_count])
            yield agreeing(f"AVX2 only: {label}", ours, bench.pyfim(path, min_count))


def pairs(bench: Bench) -> Iterator[Row]:
    """All itemsets, against DuckDB counting only the pairs under the same limit."""
    size = bench.size(5_500_000)
    lines, min_count = bench.generated("sparse", size, "parquet", "--lines=shuffled"), size // 2000
    duckdb = dataclasses.replace(in_child("bench.peers", "duckdb_pairs", lines, min_count, "512MiB"), name="DuckDB")
    mine = [*LINES, "--min-count", min_count]
    yield agreeing("shuffled order lines, Parquet", bench.streamfim(["mine", lines, *mine], length=2), duckdb)
    for label, path in [
        ("Parquet", lines),
        ("Parquet, text keys", bench.generated("sparse", size, "parquet", "--lines=shuffled", "--text-keys")),
        ("CSV, text keys", bench.generated("sparse", size, "csv", "--lines=shuffled", "--text-keys")),
    ]:
        yield agreeing(
            f"the same at 256MiB, {label}", bench.streamfim(["mine", path, *mine], 256, length=2, runs=1), duckdb
        )
    wide = bench.generated("wide", bench.size(10_000_000))
    lines = bench.made("wide-lines.parquet", "wide_lines", wide)
    duckdb = dataclasses.replace(in_child("bench.peers", "duckdb_pairs", lines, 20, "512MiB"), name="DuckDB")
    ours = bench.streamfim(["mine", wide, "--min-count", 20, "--store", "lmdb"], length=2, runs=1)
    yield agreeing("wide, `--store lmdb`", ours, duckdb)


def real(bench: Bench) -> Iterator[Row]:
    """A warm Python call from the file to an Arrow table, against pyfim's mining call."""
    rows = list(_real_rows(bench))
    yield from rows
    yield _mean("real data, geometric mean", rows)
    with bench.limited_to_avx2():
        rows = list(_real_rows(bench))
    yield _mean("AVX2 only: geometric mean", rows)
    worst = min(rows, key=lambda row: row.ratio or 0)
    yield Row(f"AVX2 only, its worst: {worst.workload}", worst.ours, worst.other)


def _real_rows(bench: Bench) -> Iterator[Row]:
    for name, counts in REAL_DATA.items():
        for kind, min_count in zip(("all", "closed", "maximal", "rules"), counts, strict=False):
            ours = in_child("bench.peers", "streamfim_call", bench.public(name), min_count, kind)
            theirs = bench.pyfim(bench.public(name), min_count, kind)
            yield agreeing(f"{name.split('.')[0]}, {kind}, {min_count}", ours, theirs)


def _mean(workload: str, rows: list[Row]) -> Row:
    def mean(name: str, sides: list[Measured]) -> Measured:
        seconds = statistics.geometric_mean(one.seconds for one in sides)
        return Measured(name, seconds, max(one.peak_mib for one in sides))

    ours, theirs = [row.ours for row in rows], [row.other for row in rows if row.other]
    return Row(workload, mean("", ours), mean("pyfim", theirs))


def others(bench: Bench) -> Iterator[Row]:
    """Python's other miners, on a size that they finish: their mining call against a warm call from the file."""
    path = bench.generated("sparse", 50_000)
    ours = in_child("bench.peers", "streamfim_call", path, 100, "all")
    for name, *call in [
        ("mlxtend", "frame_miner", path, 100, "mlxtend.frequent_patterns"),
        ("rusket", "frame_miner", path, 100, "rusket"),
        ("efficient-apriori", "efficient_apriori", path, 100),
    ]:
        yield agreeing("sparse, 50,000, 0.2%", ours, dataclasses.replace(in_child("bench.peers", *call), name=name))  # type: ignore[arg-type]


def spark(bench: Bench) -> Iterator[Row]:
    """The whole command, against Spark's FPGrowth on the same cores."""
    path = bench.generated("sparse", 100_000)
    theirs = dataclasses.replace(in_child("bench.peers", "spark", path, 50), name="Spark FPGrowth", peak_mib=0)
    yield agreeing("sparse, 100,000, 0.05%", bench.streamfim(["mine", path, "--min-count", 50]), theirs)


def start(bench: Bench) -> Iterator[Row]:
    """Start-up, and the first run's compilation."""
    mine = [*STREAMFIM, "mine", bench.public("groceries.csv"), "--quiet", "-o", bench.work / "result.parquet"]
    commands: dict[str, Sequence[object]] = {
        "streamfim": mine,
        "importing numba and Parquet": [sys.executable, "-c", "import numba, pyarrow.parquet"],
    }
    commands["`--help`"] = [*STREAMFIM, "--help"]
    rounds = [[timed(name, command)[0] for name, command in commands.items()] for _ in range(15)]
    ours, imports, usage = (sorted(runs, key=lambda one: one.seconds)[7] for runs in zip(*rounds, strict=True))
    yield Row("groceries.csv, the whole command", ours, imports)
    yield Row("`--help`", usage)
    for memory in ("1GiB", "512MiB", "256MiB"):
        with tempfile.TemporaryDirectory() as empty:
            cold, _ = timed("", [*mine, "--memory", memory], env=os.environ | {"NUMBA_CACHE_DIR": empty})
        yield Row(f"the first run, at {memory}", cold)
