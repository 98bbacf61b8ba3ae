"""Jobs as YAML. Values are taken as they were typed, so `no`, `007` and `1e-3` mean what the option says."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from streamfim.config.commands import BASKET_OPTIONS, COMMANDS
from streamfim.config.job import parse
from streamfim.errors import InputError, did_you_mean, unreadable
from streamfim.options.options import OPTIONS, SECTIONS
from streamfim.options.values import File, OneOf, Text
from streamfim.results.destination import check_writable

_RIVALS = ({"min_support", "min_count"}, {"input", "itemsets"}, {"header", "no_header"})


def read_job(path: str, overrides: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The command and its options. An override also cancels an option that it cannot be given with."""
    try:
        with Path(path).open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
    except OSError as error:
        raise unreadable(path, error) from None
    except yaml.YAMLError as error:
        mark, problem = (getattr(error, "problem_mark", None), getattr(error, "problem", "it is not UTF-8 text"))
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a job.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not valid YAML: {error}.") from None
    if root is None:
        raise InputError(f"{path} is empty. `streamfim init INPUT` prints a job to start from.")
    command, given = _Reader(path).read(root)
    overrides = {name: value for name, value in overrides.items() if value is not None and value != ()}
    cancelled = {name for rivals in _RIVALS if rivals & overrides.keys() for name in rivals}
    cancelled |= {"format"} if "output" in overrides else set()
    # Without its class column a job would give other rules, so that one is left to be refused.
    cancelled |= set(BASKET_OPTIONS) - {"class_column"} if "itemsets" in overrides else set()
    options = {name: value for name, value in given.items() if name not in cancelled} | overrides
    for written in (options.get("output"), options.get("report")):
        if isinstance(written, str | os.PathLike):
            check_writable(os.fspath(written), [path])
    return command, options


class _Reader:
    """Walks the nodes of one file, which know their lines."""

    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, root: yaml.Node) -> tuple[str, dict[str, Any]]:
        sections = {key.value: (key, node) for key, node in self._pairs(root)}
        command = "mine"
        if "command" in sections:
            _, node = sections.pop("command")
            try:
                command = OneOf(*COMMANDS).parse(node.value if isinstance(node, yaml.ScalarNode) else "a list")
            except ValueError as error:
                raise self._error(node, f"command: {error}") from None
        given = {}
        for section, (key, node) in sections.items():
            if section not in SECTIONS:
                raise self._unknown(key, None, ["command", *SECTIONS])
            names = {option.key or name: name for name, option in OPTIONS.items() if option.section == section}
            is_just_a_path = section in ("input", "output") and not isinstance(node, yaml.MappingNode)
            for option_key, value in (
                [(yaml.ScalarNode("", "path", key.start_mark), node)] if is_just_a_path else self._pairs(node)
            ):
                if option_key.value not in names:
                    raise self._unknown(option_key, section, list(names))
                given[names[option_key.value]] = self._value(command, names[option_key.value], option_key, value)
        return command, given

    def _pairs(self, node: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode) and node.value != "":
            raise self._error(node, "expected names with values, such as `min_support: 1%`.")
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                raise self._error(
                    key, f"{key.value!r} is given twice." if isinstance(key.value, str) else "expected a name."
                )
            seen.add(key.value)
            yield key, value

    def _value(self, command: str, name: str, key: yaml.Node, node: yaml.Node) -> Any:
        option, nodes = OPTIONS[name], node.value if isinstance(node, yaml.SequenceNode) else [node]
        if not all(isinstance(each, yaml.ScalarNode) for each in nodes):
            raise self._error(key, f"{key.value} takes a value or a list of values.")
        may_be_the_word_null = option.repeats and type(option.value) is Text
        if node.tag.endswith(":null") and not (node.value and may_be_the_word_null):
            return None
        texts = [self._located(each.value) if isinstance(option.value, File) else each.value for each in nodes]
        value = texts if isinstance(node, yaml.SequenceNode) else texts[0]
        try:
            parse(command, name, value, spelling=key.value)
        except InputError as error:
            raise self._error(key, str(error)) from None
        return value

    def _located(self, path: str) -> str:
        return path if path in ("-", "") or "\0" in path else str(Path(self._path).parent / os.path.expanduser(path))  # noqa: PTH111

    def _unknown(self, key: yaml.Node, section: str | None, choices: list[str]) -> InputError:
        spelt = key.value.lstrip("-").replace("-", "_")
        home = OPTIONS[spelt].section if spelt in OPTIONS else section
        hint = f" It belongs under {home}." if home != section else did_you_mean(spelt, choices, 1)
        where = f"option {key.value!r} under {section}" if section else f"section {key.value!r}"
        return self._error(key, f"there is no {where}.{hint or ' The choices are: ' + ', '.join(choices) + '.'}")

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._path}, line {node.start_mark.line + 1}: {message}")
