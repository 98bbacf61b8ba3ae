"""The commands. Their options come from the one definition of a job."""

import atexit
import contextlib
import errno
import gc
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from streamfim import launch, system
from streamfim.cli import streams
from streamfim.cli.terminal import Terminal
from streamfim.commands.extras import Extras
from streamfim.config.commands import COMMANDS, options_of
from streamfim.config.job import Job
from streamfim.errors import InputError, OutputClosed, StreamfimError
from streamfim.escapes import printable_lines
from streamfim.memory.process import keep_lean
from streamfim.options.options import OPTIONS, SECTIONS, Option, flag_of, help_of
from streamfim.options.values import Flag
from streamfim.version import VERSION

INTERRUPTED = 130
_ADDRESS_SPACE = "If `ulimit -v` sets a limit, raise it to 1 GiB more than --memory: libraries map more than they use."


class _SectionedCommand(click.Command):
    """A command whose help groups its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, title in SECTIONS.items():
            options = [one for one in self.params if one.name in OPTIONS and OPTIONS[one.name].section == section]
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=28)


def _only_one(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """For an option that takes one value. Click would keep the last, and drop the others in silence."""
    if len(values) > 1:
        raise InputError(f"{option.opts[0]} takes one value, but is given {len(values)}: {', '.join(values)}.")
    return values[0] if values else None


_ONCE: dict[str, Any] = {"multiple": True, "callback": _only_one}


def _options(options: dict[str, Option]) -> list[click.Parameter]:
    """Values stay text here, for `Job.of` to convert as it does for every interface."""
    parameters: list[click.Parameter] = []
    for name, option in options.items():
        if isinstance(option.value, Flag):
            parameters.append(click.Option([flag_of(name)], is_flag=True, default=None, help=help_of(name)))
        elif not option.is_argument:
            flags = [flag_of(name), *(["-o"] if name == "output" else [])]
            repeats: dict[str, Any] = {"multiple": True} if option.repeats else _ONCE
            parameters.append(click.Option(flags, metavar=option.value.metavar, help=help_of(name), **repeats))
    return parameters


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="streamfim")
def cli() -> None:
    """Exact frequent itemsets and association rules from files larger than memory.

    INPUT is a file, a folder, a glob, or - for standard input.
    """


def _add_command(command: str) -> None:
    options = options_of(command)
    saved = [click.Argument([name]) for name in filter(None, [COMMANDS[command].applies])]
    parameters = [*saved, click.Argument(["input"], nargs=-1, metavar="INPUT..."), *_options(options)]
    callback = lambda **given: _execute(command, given)  # noqa: E731
    cli.add_command(_SectionedCommand(command, params=parameters, callback=callback, help=COMMANDS[command].help))


for _command in COMMANDS:
    _add_command(_command)


@cli.command(cls=_SectionedCommand, params=_options(OPTIONS))
@click.argument("job")
def run(job: str, **overrides: Any) -> None:
    """Run the job that a YAML file describes. Options override it."""
    from streamfim.config.yaml_job import read_job

    _execute(*read_job(job, overrides))


@cli.command(params=_options({name: option for name, option in OPTIONS.items() if option.section == "input"}))
@click.argument("input", nargs=-1, metavar="INPUT...")
@click.option("--command", type=click.Choice(["mine", "rules"]), help="The job's command. Default: rules.", **_ONCE)
def init(command: str | None, **given: Any) -> None:
    """Print a commented YAML job for this input."""
    from streamfim.cli.init import job_for

    streams.print_output(job_for(command or "rules", {name: value for name, value in given.items() if value}))


@cli.command()
@click.argument("report")
@click.option("-o", "--output", metavar="PAGE.html", help="Default: the report's name, ending in .html.", **_ONCE)
def report(report: str, output: str | None) -> None:
    """Draw a run's JSON report as one HTML page."""
    from streamfim.report.page import redraw

    redraw(report, output or str(Path(report).with_suffix(".html")))


@cli.command()
def schema() -> None:
    """Print the JSON Schema of YAML jobs, for editors."""
    from streamfim.config.documents import json_schema

    streams.print_output(json.dumps(json_schema(), indent=1) + "\n")


def _execute(command: str, given: dict[str, Any]) -> None:
    given = {name: value for name, value in given.items() if value is not None and value != ()}
    if COMMANDS[command].is_for_saving and "output" not in given:
        raise InputError(f"{command} needs a file for the model: -o MODEL.parquet.")
    if COMMANDS[command].formats and not streams.is_terminal():
        given.setdefault("output", "-")
    job = Job.of(command, given)
    with Terminal(job.quiet) as terminal:
        outcome = launch.execute(job, Extras(progress=terminal.progress, owns_process=True))
    if isinstance(outcome, dict):
        streams.print_output(f"{outcome!r}\n")
        return
    with contextlib.closing(outcome):
        if not (job.output or job.format):
            terminal.show_table(outcome)
        terminal.say(outcome.summary)


def main() -> NoReturn:
    streams.prepare()
    keep_lean()
    # Collections during the imports take a tenth of a short run, and find nothing.
    gc.set_threshold(200_000)
    for number in system.STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    status, message = 0, ""
    try:
        with cli.make_context("streamfim", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as end:
        status = end.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        status = error.exit_code
        print(error.format_message(), file=sys.stderr)
    except click.ClickException as error:
        status, message = error.exit_code, error.format_message()
    except StreamfimError as error:
        status, message = error.exit_status, str(error)
    except KeyboardInterrupt:
        status, message = INTERRUPTED, "interrupted."
    except OutputClosed:
        pass
    except MemoryError:
        status, message = 1, f"the machine is out of memory. Lower --memory. {_ADDRESS_SPACE}"
    except OSError as error:
        is_short = error.errno == errno.ENOMEM or "shared object" in str(error)
        status, message = 1, f"{error} {_ADDRESS_SPACE}" if is_short else str(error)
    except ImportError as error:
        status, message = 1, f"cannot load a library: {error}." + f" {_ADDRESS_SPACE}" * (error.path is not None)
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        status, message = 1, f"the system allows no more threads. Lower --threads. {_ADDRESS_SPACE}"
    _leave(status, message)


def _leave(status: int, message: str) -> NoReturn:
    """Without waiting for threads, one of which may be blocked on a pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if message:
        print(f"streamfim: {printable_lines(message)}", file=sys.stderr)
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)
