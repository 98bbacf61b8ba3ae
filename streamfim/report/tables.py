"""Short tables for people: in a terminal, in a notebook and on the page. Names are only ever text."""

import html
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamfim.escapes import printable
from streamfim.memory.budget import format_bytes

if TYPE_CHECKING:
    from rich.table import Table

Row = dict[str, Any]
_LEFT_OUT_OF_TERMINALS = ("antecedent_count", "consequent_count", "interest", "leverage", "conviction")


def cell(name: str, value: Any) -> str:
    if isinstance(value, list):
        return "{" + ", ".join(printable(str(item)) for item in value) + "}"
    if isinstance(value, float):
        if name.endswith(("support", "confidence")):
            return f"{100 * value:.3g}%"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    is_count = isinstance(value, int) and name not in ("basket", "item")
    return f"{value:,}" if is_count else "" if value is None else printable(str(value))


def shown_columns(rows: Sequence[Row]) -> list[str]:
    names = list(rows[0]) if rows else []
    return [name for name in names if name != "antecedent" or "rule" not in names]


def is_numeric(rows: Sequence[Row], name: str) -> bool:
    values = [row[name] for row in rows if row[name] is not None]
    return any(isinstance(value, int | float) or str(value)[:1].isdigit() for value in values[:1])


def rich_table(rows: Sequence[Row]) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    names = [name for name in shown_columns(rows) if name not in _LEFT_OUT_OF_TERMINALS]
    for name in names:
        is_number = is_numeric(rows, name)
        table.add_column(name, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        texts = (cell(name, row[name]) for name in names)
        table.add_row(*(Text(text if len(text) < 200 else text[:200] + "…") for text in texts))
    return table


def text_table(rows: Sequence[Row]) -> str:
    from rich.console import Console

    text = io.StringIO()
    Console(file=text, width=110, force_jupyter=False, color_system=None).print(
        rich_table(rows) if rows else "", end=""
    )
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def html_table(rows: Sequence[Row], caption: str) -> str:
    names = shown_columns(rows)
    head = "".join(f"<th>{html.escape(name)}</th>" for name in names)
    body = "".join(
        "<tr>" + "".join(f"<td>{html.escape(cell(name, row[name]))}</td>" for name in names) + "</tr>" for row in rows
    )
    # The classes stop a notebook from reading two dollar signs as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return (
        f"{opening}<caption>{html.escape(caption)}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def pass_rows(passes: Sequence[Row]) -> list[Row]:
    return [
        {
            "pass": record["name"] + " (resumed)" * record["resumed"],
            "store": record["store"],
            "reads": record["reads"],
            "seconds": f"{record['seconds']:.2f}",
            "read": format_bytes(record["bytes_read"]),
            "written": format_bytes(record["bytes_written"]),
            "planned": format_bytes(record["planned_bytes"]),
            "peak": format_bytes(record["peak_rss_bytes"]),
            "candidates": record["candidates"],
            "survivors": record["survivors"],
            "buckets full": None if record["bucket_fill"] is None else f"{record['bucket_fill']:.2%}",
        }
        for record in passes
    ]
