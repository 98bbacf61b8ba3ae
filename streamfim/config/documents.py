"""What is generated from the options: the JSON Schema, the reference page and the commented job."""

import textwrap
from collections.abc import Mapping
from typing import Any

import yaml

from streamfim.config.job import COMMANDS, OPTIONS, SECTIONS, Option, default_of, flag_of, help_of, options_of
from streamfim.config.values import OneOf

_EXAMPLES = {"min_support": "1%", "memory": "1GiB"}


def json_schema() -> dict[str, Any]:
    def of_option(name: str, option: Option) -> dict[str, Any]:
        one = {"enum": list(option.value.choices)} if isinstance(option.value, OneOf) else dict(option.value.schema)
        return {"description": help_of(name)} | (
            {"anyOf": [one, {"type": "array", "items": one}]} if option.repeats else one
        )

    def of_section(section: str) -> dict[str, Any]:
        options = {
            option.key or name: of_option(name, option) for name, option in OPTIONS.items() if option.section == section
        }
        types = ["object", "null", *(["string", "array"] if section in ("input", "output") else [])]
        return {"description": SECTIONS[section], "type": types, "properties": options, "additionalProperties": False}

    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A streamfim job",
        "type": "object",
        "properties": {"command": {"enum": list(COMMANDS)}} | {section: of_section(section) for section in SECTIONS},
        "additionalProperties": False,
    }


def reference_page() -> str:
    lines = [
        "# Options",
        "",
        "An option has one name: `--min-support` on the command line is `min_support` in Python and in",
        "[YAML jobs](jobs.md). One marked … can be repeated, or given a list.",
        "`python -m tools.reference` generates this page and [job.schema.json](job.schema.json).",
    ]
    for section, title in SECTIONS.items():
        lines += ["", f"## {title}", "", "| Command line | YAML | Meaning | Commands |", "|---|---|---|---|"]
        for name, option in OPTIONS.items():
            if option.section == section:
                value = "" if option.value.name == "flag" else " " + option.value.metavar.replace("|", "\\|")
                usage = name.upper() if option.is_argument else flag_of(name) + value
                commands = "all" if len(option.commands) == len(COMMANDS) else ", ".join(option.commands)
                key = f"{section}.{option.key or name}"
                lines.append(f"| `{usage}`{' …' * option.repeats} | `{key}` | {help_of(name)} | {commands} |")
    return "\n".join(lines) + "\n"


def commented_job(command: str, given: Mapping[str, Any], remark: str) -> str:
    """The given options are set, and the others are shown in comments."""
    lines = [f"# {line}" for line in textwrap.wrap(remark, 100)]
    lines += ["# Paths are relative to this file. Run it with: streamfim run JOB.yaml", f"command: {command}"]
    for section in SECTIONS:
        options = {name: option for name, option in options_of(command).items() if option.section == section}
        lines += ["", f"{section}:"] if options else []
        for name, option in options.items():
            lines += [f"  # {line}" for line in textwrap.wrap(help_of(name), 100)]
            example = _EXAMPLES.get(name) or default_of(name) or ("true" if option.value.name == "flag" else None)
            value = yaml.safe_dump(
                [given.get(name)], default_flow_style=True, allow_unicode=True, width=1 << 20
            ).strip()[1:-1]
            key = option.key or name
            lines.append(f"  {key}: {value}" if name in given else f"  # {key}: {example or option.value.metavar}")
    return "\n".join(lines) + "\n"
