"""Advice on a refused input: each proposal is run on the input's start, and those that fit are shown."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from streamfim.config.commands import options_of
from streamfim.config.job import Job, parse
from streamfim.errors import InputError
from streamfim.memory.budget import Budget
from streamfim.options.options import OPTIONS, Options, flag_of
from streamfim.options.values import Flag
from streamfim.report.summary import braced
from streamfim.runtime.context import Context
from streamfim.scheduler.audit import audit_reading
from streamfim.scheduler.executor import Executor
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.read import Input, column_of, read_input
from streamfim.scratch.folder import WorkFolder
from streamfim.sources.files import stamp
from streamfim.sources.misreading import Changes, Misreading, Proposal
from streamfim.sources.reading import Purpose
from streamfim.sources.source import PythonObject, Source
from streamfim.system import shell_command

_MOST_STEPS = 4
"""One fix may uncover the next, as in R's export: a header, then row names, then padding."""
_MOST_TRIALS = 24
"""Keeps a refusal to about a second."""
_TRIAL_BYTES = 8 << 20
"""The working memory in which a reading is tried, after a run has given up its own. It makes chunks of 150 KB."""
_FOR_TEXT = ("header", "skip_rows")
_MOST_INPUTS_SHOWN = 20
"""More come from a shell's glob, and would bury the options."""


class Fit(NamedTuple):
    """A reading that passed the audit on the start of the input."""

    what: str
    changes: Changes
    first_baskets: list[list[str]]


@dataclass
class Advice:
    """What the trials gave."""

    fits: list[Fit] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def read_start(options: Options, origin: Source, budget: Budget) -> Input:
    """Reads and audits the start of the input as a run does the whole."""
    folder = WorkFolder(None)
    try:
        small = dataclasses.replace(budget, threads=1, working=min(budget.capacity, _TRIAL_BYTES))
        executor = Executor(Context(small, folder))
        executor.context.profile.is_logged = False
        options = dataclasses.replace(options, item_map=None, store="auto")
        read = read_input(executor, options, origin, Purpose(is_trial=True))
        items = NameCounts.of(executor, column_of(executor.context, read.shard), read.facts.kind)
        audit_reading(executor, options, read, items)
        return read
    finally:
        folder.close()


def tried(job: Job, origin: Source, budget: Budget, misreading: Misreading) -> Advice:
    advice, seen = Advice(), list[Changes]([{}])
    waiting = [(proposal, 1) for proposal in misreading.proposals]
    with _readable_again(job, origin, misreading.start) as (base, start, name):
        while waiting and len(seen) <= _MOST_TRIALS:
            (what, changes), steps = waiting.pop(0)
            if changes in seen:
                continue
            seen.append(changes)
            if isinstance(origin, PythonObject) and not changes.keys().isdisjoint(_FOR_TEXT):
                continue
            try:
                read = read_start(changed(base, changes), start, budget)
            except Misreading as further:
                ways = further.proposals if steps < _MOST_STEPS else []
                waiting += [(Proposal(way.what, _merged(changes, way.changes)), steps + 1) for way in ways]
                advice.failures += [] if ways else [f"Read as {what}: {further}".replace(*name)]
            except InputError as error:
                advice.failures.append(f"Read as {what}: {error}".replace(*name))
            else:
                if read.baskets and not read.entries:
                    advice.failures.append(f"Read as {what}, its baskets have no items.")
                    continue
                advice.fits.append(Fit(what, changes, read.first_baskets))
    return advice


def changed(job: Job, changes: Changes) -> Job:
    values = {name: getattr(Job, name) if value is None else value for name, value in changes.items()}
    for name, value in changes.items():
        if value is not None:
            parsed = parse(job.command, name, value)
            values[name] = (*getattr(job, name), *parsed) if OPTIONS[name].repeats else parsed
    return dataclasses.replace(job, **values)


def explained(job: Job, misreading: Misreading, advice: Advice, is_python: bool) -> str:
    """The evidence, each reading that fits with its whole command, and how to insist on the refused one."""
    lines = [str(misreading)]
    if len(advice.fits) > 1:
        lines.append(f"{len(advice.fits)} readings fit the start of the input. Choose by their first baskets.")
    for fit in advice.fits:
        lines.append(f"Read as {fit.what}, it starts {' '.join(map(braced, fit.first_baskets))}:")
        lines.append(f"  {(_call if is_python else _command)(changed(job, fit.changes))}")
    lines += [] if advice.fits else advice.failures[:1]
    if insisting := {name: value for name, value in misreading.to_insist.items() if not job.sets(name)}:
        words = ", ".join(_keywords(insisting)) if is_python else shell_command(_words(insisting))
        lines.append(f"If it was read as you meant, add {words}.")
    return "\n".join(lines)


@contextlib.contextmanager
def _readable_again(job: Job, origin: Source, start: Any) -> Iterator[tuple[Job, Source, tuple[str, str]]]:
    """The job and the source for trials, and a name in their messages with what the user calls it."""
    if isinstance(origin, list) and all(map(stamp, origin)):
        start = None
    if not isinstance(start, str):
        yield job, origin if start is None else PythonObject(start), ("", "")
        return
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "start")).write_bytes(start.encode())
        yield dataclasses.replace(job, encoding="utf-8"), [str(copy)], (str(copy), "the input")


def _merged(first: Changes, then: Changes) -> Changes:
    both = {
        name: [*first[name], *then[name]] for name in then if OPTIONS[name].repeats and first.get(name) and then[name]
    }
    return first | then | both


def _given(job: Job) -> dict[str, Any]:
    """The options that differ from their defaults. Rows go to a pipe unasked."""
    return {
        name: getattr(job, name)
        for name, option in options_of(job.command).items()
        if job.sets(name) and not option.is_argument and (name, job.output) != ("output", "-")
    }


def plain_values(name: str, value: Any) -> list[Any]:
    option = OPTIONS[name]
    return list(map(option.value.plain, value if option.repeats else [value]))


def _words(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        for each in plain_values(name, value):
            words += [flag_of(name)] if isinstance(OPTIONS[name].value, Flag) else [flag_of(name), str(each)]
    return words


def _keywords(options: dict[str, Any]) -> list[str]:
    plain = {name: plain_values(name, value) for name, value in options.items()}
    return [f"{name}={values[0] if len(values) == 1 else values!r}" for name, values in plain.items()]


def _command(job: Job) -> str:
    saved = [getattr(job, job.spec.applies)] if job.spec.applies else []
    inputs = job.input if len(job.input) <= _MOST_INPUTS_SHOWN else ["INPUT..."]
    return shell_command(["streamfim", job.command, *saved, *inputs, *_words(_given(job))])


def _call(job: Job) -> str:
    """An object is named as the function's own parameter is."""
    applies = job.spec.applies
    saved = [repr(getattr(job, applies)) if job.sets(applies) else applies] if applies else []
    source = repr(job.input[0] if len(job.input) == 1 else list(job.input)) if job.input else "source"
    source = source if len(job.input) <= _MOST_INPUTS_SHOWN else "source"
    return f"streamfim.{job.command}({', '.join([*saved, source, *_keywords(_given(job))])})"
