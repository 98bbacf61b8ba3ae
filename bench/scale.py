"""Suites that compare streamfim with itself: budgets, threads, stores, sizes and shapes."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.bench import Bench, Row, agreeing
from bench.measure import Measured, in_child, timed
from bench.speed import LINES

_ROOMY = 8192


def _named(name: str, measured: Measured) -> Measured:
    return dataclasses.replace(measured, name=name)


def _times(measured: Measured, copies: int) -> Measured:
    """The answer for that many copies of the input."""
    rows, counts, weighted = measured.answer
    return dataclasses.replace(measured, answer=[rows, copies * counts, copies * weighted])


def resources(bench: Bench) -> Iterator[Row]:
    """Less memory, more threads, other interfaces, more data."""
    mine = ["mine", bench.generated("sparse", bench.size(10_000_000)), "--min-support", "0.05%"]
    yield agreeing("sparse at 256MiB", bench.streamfim(mine, 256), _named("at 8GiB", bench.streamfim(mine, _ROOMY)))
    for label, job in [
        ("sparse, 20 million", ["mine", bench.generated("sparse", bench.size(20_000_000)), *mine[2:]]),
        ("wide", ["mine", bench.generated("wide", bench.size(10_000_000)), "--min-count", 20]),
    ]:
        one = _named("one thread", bench.streamfim([*job, "--threads", 1]))
        yield agreeing(f"{label}, two threads", bench.streamfim([*job, "--threads", 2]), one)
    profiled = bench.streamfim(mine)
    sampling = Measured("the run", profiled.details["profiling_seconds"], 0)
    yield Row("processor time spent on the profile", sampling, _named("the run", profiled))
    (job_file := bench.work / "job.yaml").write_text(
        f"input: {Path(str(mine[1])).name}\nmine: {{min_support: 0.05%}}\n"
    )
    call = in_child("bench.peers", "streamfim_call", mine[1], profiled.details["min_count"], "all")
    for label, ours in [("as a YAML job", bench.streamfim(["run", job_file])), ("as a warm Python call", call)]:
        yield agreeing(f"sparse {label}", ours, _named("the command", profiled))
    feed, piped = [bench.generated("sparse", bench.size(5_000_000))], ["mine", "-", "--min-support", "0.05%"]
    once = _named("5 million", _times(bench.streamfim(piped, 256, feed), 10))
    yield agreeing("50 million through a pipe, 256MiB", bench.streamfim(piped, 256, feed * 10, runs=1), once)


def stores(bench: Bench) -> Iterator[Row]:
    """Each store forced at 512MiB (`triangular` only where it has a chance), and `auto` against the best."""
    size = bench.size(10_000_000)
    workloads: dict[str, list[Any]] = {
        "sparse": [bench.generated("sparse", size), "--min-support", "0.05%"],
        "wide": [bench.generated("wide", size), "--min-count", 20],
        "wide at count 5": [bench.generated("wide", size), "--min-count", 5],
        "100,000 wide baskets, 400,000 items, every pair": [
            bench.generated("wide", size // 100, "txt", "--items=400000"),
            "--min-count",
            1,
            "--max-length",
            2,
        ],
    }
    for label, job in workloads.items():
        forced = []
        for store in ("triangular", "pcy", "multistage", "multihash", "lmdb"):
            if store != "triangular" or label in ("sparse", "wide"):
                forced.append(_named(store, bench.streamfim(["mine", *job, "--store", store], runs=1)))
                yield Row(f"{label}: {store}", forced[-1])
        auto = bench.streamfim(["mine", *job], runs=1)
        chosen = next((one["store"] for one in auto.details["passes"] if one["store"]), "none")
        for other in sorted(forced, key=lambda one: -one.seconds):
            row = agreeing(f"{label}: auto ({chosen})", auto, other)
        yield row


def shapes(bench: Bench) -> Iterator[Row]:
    """Awkward inputs at 256MiB, against half the job. The answers must equal those at 8GiB."""
    connect, size = bench.public("connect.dat.gz"), bench.size(5_000_000)

    def jobs(part: int) -> dict[str, list[Any]]:
        def made(name: str, recipe: str, *arguments: Any) -> Path:
            return bench.made(f"{part}-{name}", recipe, *arguments)

        usual = ["--min-support", "0.05%"]
        return {
            "patterns that drift": [made("drift.txt", "drifting", size // part), "--min-support", "0.02%"],
            "connect 100 times, 80%": [made("tall.txt", "tall", connect, 100 // part, 0), "--min-support", "80%"],
            "the same with 1% noise": [made("noisy.txt", "tall", connect, 100 // part, 0.01), "--min-support", "80%"],
            "20 million distinct items": [made("rare.txt", "rare_items", size // part), *usual],
            "a basket of 100,000 items": [made("long.txt", "long_basket", size // part), *usual],
            "one row group of 1.8 GB": [made("group.parquet", "one_row_group", size // part), *usual],
            "40 million itemsets": [bench.public("chess.dat"), "--min-count", 945 if part == 1 else 1067],
        }

    for (label, whole), half in zip(jobs(1).items(), jobs(2).values(), strict=True):
        ours = bench.streamfim(["mine", *whole], 256, runs=1)
        agreeing(label, ours, _named("8GiB", bench.streamfim(["mine", *whole], _ROOMY, runs=1)))
        yield Row(label, ours, _named("half", bench.streamfim(["mine", *half], 256, runs=1)))


def layouts(bench: Bench) -> Iterator[Row]:
    """Other inputs, against plain text scaled to as many bytes or items, whichever is more."""
    size = bench.size(2_000_000)
    text, table = bench.generated("sparse", size), bench.generated("sparse", size, "parquet")
    usual, high = ["--min-support", "0.05%"], ["--min-support", "5%"]
    plain = bench.streamfim(["mine", text, *usual])
    items, text_bytes = plain.details["input"]["item_occurrences"], text.stat().st_size

    def converted(name: str) -> Path:
        return bench.made(name, "reformatted", text)

    jobs: dict[str, list[Any]] = {
        "quoted CSV": [converted("quoted.csv"), *usual],
        "padded CSV": [converted("padded.csv"), "--ignore-column", 1, *usual],
        "JSON Lines": [converted("lists.jsonl"), *usual],
        "SPMF": [converted("spmf.txt"), *usual],
        **{name: [converted(f"text.{name}"), *usual] for name in ("gz", "zst", "xz", "bz2")},
        "`--fold-case`": [text, "--fold-case", *usual],
        "Parquet": [table, *usual],
        **{
            f"{order} order lines, {suffix}": [
                bench.generated("sparse", size, suffix, f"--lines={order}"),
                *LINES,
                *usual,
            ]
            for order in ("grouped", "shuffled")
            for suffix in ("csv", "parquet")
        },
        **{
            f"{layout}, {suffix}": [
                bench.made(f"{layout}.{suffix}", "grid", layout, size // 2),
                "--layout",
                layout,
                *high,
            ]
            for layout in ("onehot", "table")
            for suffix in ("csv", "parquet")
        },
    }
    for label, job in jobs.items():
        ours = bench.streamfim(["mine", *job], 1024, runs=3 if label not in ("xz", "bz2") else 1)
        factor = max(ours.details["input"]["item_occurrences"] / items, job[0].stat().st_size / text_bytes)
        scaled = dataclasses.replace(plain, name="text", seconds=plain.seconds * factor)
        yield Row(label, ours, scaled) if "--layout" in job else agreeing(label, ours, scaled)
    call = _named("text, in Python", in_child("bench.peers", "streamfim_object", text, "path", size // 2000))
    for form in ("Arrow", "pandas", "Polars", "DuckDB", "lists"):
        yield agreeing(form, in_child("bench.peers", "streamfim_object", table, form, size // 2000), call)


def rules(bench: Bench) -> Iterator[Row]:
    """Many rules, and applying them to a million rows."""
    many = bench.streamfim(["rules", bench.public("chess.dat"), "--min-count", 1960], 256, runs=1)
    yield Row(f"{many.details['results']:,} rules at 256MiB", many)
    baskets, table = bench.generated("sparse", 1_000_000), bench.made("table.csv", "grid", "table", 1_000_000)
    saved = bench.work / "saved.parquet"
    for make, use, source, supports in (
        (["rules", baskets], "recommend", baskets, ("0.3%", "0.05%", "0.01%")),
        (["train", table, "--class-column", "class"], "predict", table, ("5%", "0.2%")),
    ):
        for support in supports:
            made = bench.streamfim([*make, "--min-support", support], runs=1)
            (bench.work / "result.parquet").replace(saved)
            yield Row(f"{make[0]} at {support}, a million rows", made)
            yield Row(f"{use} with {made.details['results']:,} rules", bench.streamfim([use, saved, source], runs=1))


def cluster(bench: Bench) -> Iterator[Row]:
    """Two single-threaded Dask workers on loopback, against two local threads. The peak is what a worker adds."""
    mine = ["mine", bench.generated("sparse", bench.size(20_000_000)), "--min-support", "0.05%"]
    local, address = _named("two threads", bench.streamfim([*mine, "--threads", 2])), "tcp://127.0.0.1:8786"
    with contextlib.ExitStack() as stack:
        for role in (["scheduler"], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2):
            private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([sys.executable, "-m", "dask", *role, *private], stderr=subprocess.DEVNULL)
            stack.callback(process.terminate)
        time.sleep(8)
        ours = bench.streamfim([*mine, "--cluster", address])
    workers = ours.details["workers"]
    ours.peak_mib = max(worker["peak_rss_bytes"] - worker["outside_budget_bytes"] for worker in workers) >> 20
    assert len(workers) == 2 and ours.peak_mib <= 512
    yield agreeing(
        f"sparse, 20 million; {ours.details['bytes_between_workers'] >> 20} MiB between workers", ours, local
    )


def billion(bench: Bench) -> Iterator[Row]:
    """One file through a pipe a hundred times, against `wc -w` on that stream plus the scratch files' disk traffic."""
    path = bench.generated("sparse", bench.size(10_000_000), "txt", "--items=1000000", "--patterns=200")
    piped = ["mine", "-", "--min-support", "1%"]
    once = bench.streamfim(piped, feed=[path], runs=1)
    scratch = sum(one["bytes_read"] for one in once.details["passes"] if one["name"] in ("project", "search"))
    copies = min(100, int(0.9 * shutil.disk_usage(bench.work).free / scratch))
    expected = _times(once, copies)
    ours = bench.streamfim(piped, feed=[path] * copies, runs=1)
    written = sum(one["bytes_written"] for one in ours.details["passes"])
    read = sum(one["bytes_read"] for one in ours.details["passes"] if one["reads"] == "scratch")
    disk, (words, _) = (
        in_child("bench.peers", "disk_traffic", bench.work, written, read),
        timed("", ["wc", "-w"], [path] * copies),
    )
    name = f"`wc -w` ({words.seconds:.0f} s), writing {written >> 30} GiB and reading {read >> 30} GiB"
    other = Measured(name, words.seconds + disk.seconds, words.peak_mib, expected.answer)
    yield agreeing(f"{ours.details['baskets']:,} baskets, {ours.answer[0]:,} itemsets", ours, other)
