"""Progress and messages on standard error: bars on a terminal, plain lines elsewhere."""

import logging
import sys
import time
from typing import TYPE_CHECKING, Any, Self

from streamfim.escapes import printable_lines
from streamfim.memory.budget import format_bytes

if TYPE_CHECKING:
    from streamfim.commands.outcome import Outcome
    from streamfim.runtime.profile import Progress

_SECONDS_BEFORE_BAR = 0.3
_SECONDS_BETWEEN_LINES = 15


class Terminal(logging.Handler):
    """Shows the log, the progress of passes and the summary."""

    def __init__(self, quiet: bool) -> None:
        super().__init__(logging.WARNING if quiet else logging.INFO)
        self._quiet = quiet
        self._is_live = sys.stderr.isatty()
        self._bar: Any = None
        self._stage: tuple[str, int | None] | None = None
        self._began = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        logging.getLogger("streamfim").setLevel(logging.INFO)
        logging.getLogger("streamfim").addHandler(self)
        return self

    def __exit__(self, *error: object) -> None:
        logging.getLogger("streamfim").removeHandler(self)
        self._quiet, was_quiet = True, self._quiet
        self._remove_bar()
        self._quiet = was_quiet or error[0] is not None

    def emit(self, record: logging.LogRecord) -> None:
        self._remove_bar()
        print(printable_lines(record.getMessage()), file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        if not self._quiet:
            print(printable_lines(text), file=sys.stderr)

    def show_table(self, outcome: "Outcome") -> None:
        from rich.console import Console

        from streamfim.report.tables import rich_table

        if rows := outcome.preview():
            more = outcome.size - len(rows)
            rest = [f"… and {more:,} more. Write them all with -o FILE."] if more else []
            Console(highlight=False).print("", rich_table(rows), *rest, "", sep="\n")

    def progress(self, now: "Progress") -> None:
        if self._quiet:
            return
        if now.finished or self._stage != (now.name, now.total):
            self._stage, self._began = (now.name, now.total), time.monotonic()
            return
        seconds = time.monotonic() - self._began
        if self._is_live and seconds > _SECONDS_BEFORE_BAR:
            self._draw_bar(now, _figures(now, seconds))
        elif time.monotonic() - max(self._began, self._last_line) > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"{now.name}: {_figures(now, seconds)}")

    def _draw_bar(self, now: "Progress", figures: str) -> None:
        from rich import console, progress

        assert self.lock
        with self.lock:
            if self._bar is None:
                columns = ("{task.description}", progress.BarColumn(), "{task.fields[figures]}")
                screen = console.Console(stderr=True)
                self._bar = progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False)
                self._bar.add_task(now.name, total=now.total, figures=figures)
                self._bar.start()
            self._bar.update(0, description=now.name, completed=now.done, total=now.total, figures=figures)

    def _remove_bar(self) -> None:
        assert self.lock
        with self.lock:
            if self._bar is not None:
                self._bar.stop()
                self._bar = None


def _figures(now: "Progress", seconds: float) -> str:
    def amount(count: float) -> str:
        return format_bytes(count) if now.unit == "bytes" else f"{count:,.0f} {now.unit}"

    if not now.total or not now.done:
        return f"{amount(now.done)}, {amount(now.done / seconds)}/s"
    minutes, rest = divmod(round(seconds * max(0, now.total - now.done) / now.done), 60)
    share = f"{min(1, now.done / now.total):.0%} of {amount(now.total)}"
    return f"{share}, {amount(now.done / seconds)}/s, {minutes}:{rest:02} left"
