"""The standard streams, which may be closed, full, or pipes whose reader has gone."""

import contextlib
import io
import os
import sys
from typing import Any, TextIO

from streamfim.results.destination import STANDARD_OUTPUT, replacing


class _Messages:
    """Standard error, such that a message that cannot be shown does not stop the run."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def prepare() -> None:
    # A closed stream's number would go to the next file that is opened, and a library's message into that file.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = _Messages(sys.stderr)
    # Redirected output would otherwise be in Windows' legacy code page, which lacks most names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def print_output(text: str) -> None:
    """For text that is a command's whole result, so that failing to write it is an error."""
    with replacing(STANDARD_OUTPUT) as file:
        file.write(text.encode(errors="backslashreplace"))
