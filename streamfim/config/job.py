"""A job: a command and its options, converted and checked, whichever interface they came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import click

from streamfim.config.commands import COMMANDS, Command, commands_with, options_of
from streamfim.errors import InputError, did_you_mean
from streamfim.options.options import DEFAULT_SUPPORT, OPTIONS, Options, flag_of


@dataclass(frozen=True)
class Job(Options):
    """Options, and the name of the command that they are for."""

    command: str = "mine"

    @classmethod
    def of(cls, command: str, given: Mapping[str, Any]) -> "Job":
        """Convert and check options, whichever interface they came from. None means not given."""
        job = cls(
            command=command, **{name: parse(command, name, value) for name, value in given.items() if value is not None}
        )
        job._check()
        return job

    @property
    def spec(self) -> Command:
        return COMMANDS[self.command]

    @property
    def default_support(self) -> Fraction | None:
        return None if self.top is not None and self.spec.top_needs_no_support else DEFAULT_SUPPORT

    def as_document(self) -> dict[str, Any]:
        """The job in its YAML form, with every option that has a value."""
        document: dict[str, Any] = {"command": self.command}
        for name, option in options_of(self.command).items():
            value: Any = self.support if name == "min_support" else getattr(self, name)
            if value is not None and value != ():
                plain = list(map(option.value.plain, value)) if option.repeats else option.value.plain(value)
                document.setdefault(option.section, {})[option.key or name] = plain
        return document

    def _check(self) -> None:
        roles = [
            *dict.fromkeys(self.basket_column),
            self.item_column,
            self.class_column,
            *dict.fromkeys(self.ignore_column),
        ]
        repeated = [column for column in roles if column is not None and roles.count(column) > 1]
        is_adjusted = self.max_p_value is not None or {"adjusted_p_value", "all"} & {*self.measure, self.sort}
        for conflict, message in (
            (self.min_support and self.min_count, "Give --min-support or --min-count, not both."),
            (self.header and self.no_header, "Give --header or --no-header, not both."),
            (self.input and self.itemsets, "Give the input or --itemsets, not both."),
            (self.max_length and self.max_length < self.min_length, "--max-length is less than --min-length."),
            (self.resume and not self.work_dir, "--resume needs the --work-dir of the run to go on with."),
            *((not self.sets(name), f"{self.command} needs {flag_of(name)}.") for name in self.spec.required),
            (self.per_class_support and not self.class_column, "--per-class-support needs --class-column."),
            (self.per_class_support and self.min_count, "--per-class-support needs a share, not --min-count."),
            (self.basket_column and self.layout not in (None, "long"), "--basket-column is for the long layout."),
            (self.item_column and self.layout in ("onehot", "table"), f"{self.layout} has no --item-column."),
            (repeated, f"The column {''.join(repeated[:1])!r} is given to two options, but can play only one part."),
            (
                self.bins and (self.is_long or self.item_column or self.layout not in (None, "table")),
                "--bins is for --layout table.",
            ),
            (
                self.sets("correction") and not is_adjusted,
                "--correction needs --max-p-value, or --measure adjusted_p_value.",
            ),
        ):
            if conflict:
                raise InputError(message)


def parse(command: str, name: str, value: Any, spelling: str | None = None) -> Any:
    """`spelling` is the option's name in messages, where that is not its flag."""
    spelling = spelling or flag_of(name)
    if name not in OPTIONS:
        raise InputError(f"There is no option {name!r}.{did_you_mean(name, options_of(command), 1)}")
    option = OPTIONS[name]
    if name not in COMMANDS[command].options:
        raise InputError(f"{spelling} is for {' and '.join(commands_with(name))}, not for {command}.")
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_list and not option.repeats:
        raise InputError(f"{spelling} takes one {option.value.name}, not a {type(value).__name__}.")
    try:
        parsed = [option.value.convert(each, None, None) for each in (value if is_list else [value])]
    except click.BadParameter as error:
        raise InputError(f"{spelling}: {error.message}") from None
    return tuple(parsed) if option.repeats else parsed[0]
