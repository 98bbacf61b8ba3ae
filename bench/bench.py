"""What the suites share: inputs made on demand, the two sides of a comparison, and its row in the results."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from bench.measure import Measured, in_child, timed

STREAMFIM = [sys.executable, "-m", "streamfim"]


@dataclass
class Row:
    workload: str
    ours: Measured
    other: Measured | None = None

    @property
    def ratio(self) -> float | None:
        return self.other.seconds / self.ours.seconds if self.other else None

    def markdown(self) -> str:
        def side(one: Measured) -> str:
            return f"{one.seconds:.2f} | {one.peak_mib:,}"

        other = f"{self.other.name} | {side(self.other)} | {self.ratio:.2f}" if self.other else "| | |"
        return f"| {self.workload} | {side(self.ours)} | {other} |"


HEADER = """| Workload | Seconds | Peak MiB | Against | Seconds | Peak MiB | Ratio |
|---|--:|--:|---|--:|--:|--:|"""


def agreeing(workload: str, ours: Measured, other: Measured) -> Row:
    if ours.answer != other.answer:
        raise SystemExit(f"{workload}: streamfim gives {ours.answer}, but {other.name} gives {other.answer}")
    return Row(workload, ours, other)


class Bench:
    def __init__(self, work: Path, data: Path | None, seed: int, scale: float) -> None:
        self.work, self.seed, self._data, self._scale = work, seed, data, scale
        self.pyfim = functools.cache(self._pyfim)

    def size(self, baskets: int) -> int:
        return int(baskets * self._scale)

    def public(self, name: str) -> Path:
        if not self._data:
            raise SystemExit("This suite needs --data, a folder with the public data sets.")
        return self._data / name

    def generated(self, shape: str, baskets: int, suffix: str = "txt", *options: str) -> Path:
        path = self.work / f"{shape}-{baskets}-{self.seed}{''.join(options)}.{suffix}"
        if not path.exists():
            timed("", [sys.executable, "-m", "tools.generate", shape, baskets, path, "--seed", self.seed, *options])
        return path

    def made(self, name: str, recipe: str, *arguments: Any) -> Path:
        path = self.work / name
        if not path.exists():
            in_child("bench.inputs", recipe, path, *arguments)
        return path

    def streamfim(
        self,
        arguments: Sequence[object],
        memory: int = 512,
        feed: Sequence[Path] = (),
        length: int | None = None,
        runs: int = 3,
    ) -> Measured:
        """The whole command: the median of several runs. It must stay in its budget, and report its peak truly."""
        output, report = self.work / "result.parquet", self.work / "report.json"
        command = [*STREAMFIM, *arguments, "--memory", f"{memory}MiB", "--quiet", "-o", output]
        every = [timed("streamfim", command, feed)[0] for _ in range(runs - 1)]
        reporting = timed("streamfim", [*command, "--report", report], feed)[0]
        measured = sorted([*every, reporting], key=lambda one: one.seconds)[runs // 2]
        measured.details = json.loads(report.read_text())
        measured.peak_mib = max(one.peak_mib for one in [*every, reporting])
        if measured.peak_mib > memory or abs(measured.details["peak_rss_bytes"] / 2**20 / reporting.peak_mib - 1) > 0.1:
            raise SystemExit(f"{arguments}: the peak is {measured.peak_mib} MiB; see {report}")
        if arguments[0] in ("mine", "rules", "run"):
            measured.answer = in_child("bench.peers", "saved", output, length).answer
        return measured

    def warm_up(self) -> None:
        """Compiles every kernel, so that no run's time or peak includes the compiler."""
        (rows := self.work / "rows.csv").write_text("order,item,class\n1,a,x\n1,b,x\n")
        options = ["--basket-column", "order", "--class-column", "class", "--algorithm", "apriori", "--quiet"]
        timed("", [*STREAMFIM, "train", rows, *options, "--memory", "512MiB", "-o", self.work / "result.parquet"])

    @contextlib.contextmanager
    def limited_to_avx2(self) -> Iterator[None]:
        """For numba's kernels. numpy and Arrow still use what the processor has."""
        with mock.patch.dict(os.environ, NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES=""):
            self.warm_up()
            yield

    def _pyfim(self, path: Path, min_count: int, kind: str = "all") -> Measured:
        calls = {
            miner: in_child("bench.peers", "pyfim", path, min_count, kind, miner) for miner in ("eclat", "fpgrowth")
        }
        quicker = min(calls, key=lambda miner: calls[miner].seconds)
        calls[quicker].name = f"pyfim {quicker}"
        return calls[quicker]
