"""Timing a process, with the peak memory that the operating system reports.

A child inherits its parent's peak, so the runner imports nothing large and leaves all work to children.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Measured:
    name: str
    seconds: float
    peak_mib: int
    answer: Any = None
    """A fingerprint of the result: its rows, the sum of their counts, and that of count times length."""
    details: dict[str, Any] = field(default_factory=dict)


def timed(name: str, command: Sequence[object], feed: Sequence[Path] = (), **options: Any) -> tuple[Measured, str]:
    """Also returns the standard output. The `feed` files go through a pipe to the standard input."""
    source = subprocess.Popen(["cat", *feed], stdout=subprocess.PIPE) if feed else None
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdin=source.stdout if source else None, stdout=subprocess.PIPE, text=True, **options
    )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return Measured(name, time.perf_counter() - start, usage.ru_maxrss >> 10), output


def in_child(module: str, function: str, *arguments: Any) -> Measured:
    """Calls a function that times itself, and returns its seconds and its answer."""
    call = f"import json, sys, {module} as m; print(json.dumps(m.{function}(*json.loads(sys.argv[1]))))"
    measured, output = timed(function, [sys.executable, "-c", call, json.dumps(arguments, default=str)])
    measured.seconds, measured.answer = json.loads(output.splitlines()[-1]) or (measured.seconds, None)
    return measured
