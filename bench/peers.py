"""The other miners, and streamfim as a Python call. Each returns its seconds and its answer's fingerprint."""

import gzip
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

Outcome = tuple[float, list[int]]


def fingerprint(rows: Iterable[tuple[int, int]]) -> list[int]:
    """From each row's length and count."""
    size = counts = weighted = 0
    for length, count in rows:
        size, counts, weighted = size + 1, counts + count, weighted + length * count
    return [size, counts, weighted]


def fingerprint_of_batches(batches: Iterable[Any], length: int | None = None) -> list[int]:
    import numpy as np
    import pyarrow.compute as pc

    totals = np.zeros(3, np.int64)
    for batch in batches:
        sides = [name for name in ("items", "antecedent", "consequent") if name in batch.schema.names]
        lengths, counts = sum(pc.list_value_length(batch[name]).to_numpy() for name in sides), batch["count"].to_numpy()
        counts = counts * (lengths == (length or lengths))
        totals += [np.count_nonzero(counts), counts.sum(), (counts * lengths).sum()]
    return totals.tolist()


def saved(path: str, length: int | None = None) -> Outcome:
    import pyarrow.parquet as pq

    return 0, fingerprint_of_batches(pq.ParquetFile(path).iter_batches(), length)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _integers(path: str) -> list[list[int]]:
    numbers: dict[str, int] = {}
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as lines:
        return [[numbers.setdefault(item, len(numbers)) for item in line.split()] for line in lines]


def pyfim(path: str, min_count: int, kind: str, miner: str) -> Outcome:
    """The mining call alone. An empty basket makes it report the items that are in all the others."""
    import fim

    baskets, target = [*_integers(path), []], {"all": "s", "closed": "c", "maximal": "m", "rules": "r"}[kind]
    options = {"conf": 50, "mode": "o", "zmin": 2} if kind == "rules" else {}
    seconds, found = _timed(lambda: getattr(fim, miner)(baskets, target=target, supp=-min_count, report="a", **options))
    return seconds, fingerprint((len(row[-2]) + (kind == "rules"), row[-1]) for row in found)


def streamfim_call(path: str, min_count: int, kind: str) -> Outcome:
    """The second of two calls, from the file to a whole Arrow table."""
    import streamfim

    def call() -> Any:
        if kind == "rules":
            return streamfim.rules(path, min_count=min_count, max_consequent=1).to_arrow()
        return streamfim.mine(path, min_count=min_count, kind=cast(Any, kind)).to_arrow()

    call()
    seconds, table = _timed(call)
    return seconds, fingerprint_of_batches(table.to_batches())


def streamfim_object(path: str, form: str, min_count: int) -> Outcome:
    import duckdb
    import polars
    import pyarrow.parquet as pq

    import streamfim

    sources: dict[str, Callable[[], Any]] = {
        "path": lambda: path,
        "Arrow": lambda: pq.read_table(path),
        "pandas": lambda: pq.read_table(path).to_pandas(),
        "Polars": lambda: polars.read_parquet(path),
        "DuckDB": lambda: duckdb.read_parquet(path),
        "lists": lambda: pq.read_table(path)["items"].to_pylist(),
    }
    streamfim.mine(sources[form](), min_count=min_count)
    source = sources[form]()
    seconds, table = _timed(lambda: streamfim.mine(source, min_count=min_count).to_arrow())
    return seconds, fingerprint_of_batches(table.to_batches())


def duckdb_pairs(path: str, min_count: int, memory: str) -> Outcome:
    """A self-join of order lines, over the frequent items only. No basket may hold an item twice."""
    import duckdb

    lines = f"read_parquet('{path}')"
    script = f"""
        create temp table frequent as select item, (row_number() over ())::int as number
            from {lines} group by item having count(*) >= {min_count};
        create temp table kept as select "order", number from {lines} join frequent using (item);
        select count(*) from kept a join kept b on a."order" = b."order" and a.number < b.number
            group by a.number, b.number having count(*) >= {min_count}"""
    with tempfile.TemporaryDirectory() as spill:
        connection = duckdb.connect(config={"memory_limit": memory, "temp_directory": spill})
        connection.execute("set preserve_insertion_order = false; set enable_progress_bar = false")
        seconds, rows = _timed(lambda: connection.execute(script).fetchall())
    return seconds, fingerprint((2, count) for (count,) in rows)


def _one_hot(baskets: list[list[int]]) -> Any:
    import pandas
    from mlxtend.preprocessing import TransactionEncoder

    return pandas.DataFrame(TransactionEncoder().fit_transform(baskets)).rename(columns=str)


def frame_miner(path: str, min_count: int, package: str) -> Outcome:
    """The mining call alone, on a one-hot frame. Half a basket less keeps the sets that lie on the threshold."""
    import importlib

    frame, fpgrowth = _one_hot(_integers(path)), importlib.import_module(package).fpgrowth
    seconds, found = _timed(lambda: fpgrowth(frame, min_support=(min_count - 0.5) / len(frame)))
    return seconds, fingerprint(
        zip(map(len, found["itemsets"]), (round(share * len(frame)) for share in found["support"]), strict=True)
    )


def efficient_apriori(path: str, min_count: int) -> Outcome:
    from efficient_apriori import itemsets_from_transactions

    baskets = _integers(path)
    seconds, (levels, _) = _timed(lambda: itemsets_from_transactions(baskets, (min_count - 0.5) / len(baskets), 99))
    return seconds, fingerprint((length, count) for length, level in levels.items() for count in level.values())


def spark(path: str, min_count: int) -> Outcome:
    """Without the session's start. The JVM is another process, so its memory is not measured."""
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master(f"local[{os.cpu_count()}]").config("spark.driver.memory", "12g")
    session = builder.config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1").getOrCreate()
    baskets = session.read.text(path).selectExpr("split(value, ' ') as items").repartition(os.cpu_count() or 1).cache()
    miner = FPGrowth(minSupport=(min_count - 0.5) / baskets.count())
    seconds, rows = _timed(lambda: miner.fit(baskets).freqItemsets.collect())
    return seconds, fingerprint((len(items), count) for items, count in rows)


def disk_traffic(folder: str, written: int, read: int) -> Outcome:
    """Writes this many bytes, and reads that many back, through the page cache as a spool does."""
    block = os.urandom(1 << 22)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start, target = time.perf_counter(), bytearray(len(block))
        for _ in range(written // len(block)):
            file.write(block)
        for index in range(read // len(block)):
            os.preadv(file.fileno(), [target], index % (written // len(block)) * len(block))
        return time.perf_counter() - start, []
