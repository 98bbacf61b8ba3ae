"""A report as one HTML page that needs no network."""

import json
from pathlib import Path
from typing import Any

import jinja2
import yaml

from streamfim.errors import InputError, unreadable
from streamfim.escapes import printable
from streamfim.memory.budget import format_bytes
from streamfim.report import charts, tables
from streamfim.results.destination import check_writable, replacing

_MOST_PASSES_LISTED = 200


def render(report: dict[str, Any]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters |= {"bytes": format_bytes, "number": "{:,}".format, "printable": printable}
    environment.globals |= {"cell": tables.cell, "columns": tables.shown_columns, "is_numeric": tables.is_numeric}
    environment.globals["pass_rows"] = tables.pass_rows
    bars = len(charts.largest_passes(report))
    drawn = {
        "timeline": charts.svg(charts.memory_over_time, report),
        "components": charts.svg(charts.memory_by_component, report, height=1.4 + 0.3 * bars),
    }
    if report.get("by_size"):
        drawn["sizes"] = charts.svg(charts.by_size, report["by_size"], height=2.4)
    if report.get("rule_grid"):
        drawn["grid"] = charts.svg(charts.support_and_confidence, report["rule_grid"], height=3.8)
        drawn["graph"] = charts.svg(charts.rule_graph, report["strongest"], height=4.8)
    return environment.get_template("page.html.jinja").render(
        report=report,
        charts=drawn,
        passes=tables.pass_rows(report["passes"][:_MOST_PASSES_LISTED]),
        job=yaml.safe_dump(dict(report["job"]), sort_keys=False, allow_unicode=True),
    )


def redraw(report_path: str, page_path: str) -> None:
    check_writable(page_path, [report_path])
    try:
        page = render(json.loads(Path(report_path).read_bytes()))
    except OSError as error:
        raise unreadable(report_path, error) from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, jinja2.UndefinedError):
        raise InputError(f"{report_path} is not a report that --report wrote as JSON.") from None
    with replacing(page_path) as file:
        file.write(page.encode())
