"""The page's charts, as SVG in which names stay text."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from streamfim.escapes import printable
from streamfim.memory.budget import MIB
from streamfim.report.tables import Row

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "streamfim",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_BLUE, _RED, _GREY = "#3465a4", "#c0392b", "#8a9099"
_COMPONENT_COLOURS = {
    "interpreter": "#c5c9cf",
    "spool": "#7fb2d6",
    "buffers": "#f2c879",
    "item table": "#8cc084",
    "count store": "#d9776b",
    "bitset": "#6b4c9a",
    "search": "#3465a4",
    "rules": "#b58ac4",
}
_MOST_BARS = 24
_MOST_SIZE_BARS = 100
_RULES_IN_GRAPH = 12


def svg(draw: Callable[[Axes, Any], None], data: Any, width: float = 9.5, height: float = 3.2) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently|constrained_layout")
        figure, text = Figure((width, height), layout="constrained"), io.StringIO()
        draw(figure.add_subplot(), data)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]


def memory_over_time(axes: Axes, report: Row) -> None:
    outside, budget = report["outside_budget_bytes"], report["budget_bytes"] / MIB
    seconds = [second for second, _ in report["timeline"]]
    resident = [max(0, size - outside) / MIB for _, size in report["timeline"]]
    for index, record in enumerate(report["passes"]):
        start, length = record["started"], record["seconds"]
        axes.axvspan(start, start + length, color=_GREY, alpha=0.16 if index % 2 else 0.06, linewidth=0)
        if length > report["seconds"] / 60:
            axes.text(start + length / 2, 0.02 * budget, record["name"], rotation=90, ha="center", va="bottom")
    axes.fill_between(seconds, resident, color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(seconds, resident, color=_BLUE)
    axes.axhline(budget, color=_RED, linestyle="--")
    axes.text(0.005, budget * 1.015, "budget", color=_RED, va="bottom", transform=axes.get_yaxis_transform())
    axes.set(
        xlabel="seconds", ylabel="MiB added" if outside else "resident MiB", ylim=(0, 1.1 * max(budget, *resident, 0))
    )
    axes.set_xlim(left=0)


def memory_by_component(axes: Axes, report: Row) -> None:
    outside, passes = report["outside_budget_bytes"], largest_passes(report)
    places, left = range(len(passes)), [0.0] * len(passes)
    for component in dict.fromkeys([*_COMPONENT_COLOURS, *(name for record in passes for name in record["memory"])]):
        held = [record["memory"].get(component, 0) - outside * (component == "interpreter") for record in passes]
        sizes = [max(0, size) / MIB for size in held]
        if any(sizes):
            axes.barh(places, sizes, left=left, label=component, color=_COMPONENT_COLOURS.get(component, _GREY))
            left = [before + size for before, size in zip(left, sizes, strict=True)]
    peaks = [max(0, record["peak_rss_bytes"] - outside) / MIB for record in passes]
    axes.scatter(peaks, places, marker="D", s=22, color="black", label="measured peak", zorder=3)
    axes.axvline(report["budget_bytes"] / MIB, color=_RED, linestyle="--", label="budget")
    axes.set_yticks(places, [record["name"] for record in passes])
    axes.invert_yaxis()
    axes.set_xlabel("MiB granted")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def largest_passes(report: Row) -> list[Row]:
    """In their own order."""
    passes = [record for record in report["passes"] if not record["resumed"]]
    kept = sorted(range(len(passes)), key=lambda index: -passes[index]["seconds"])[:_MOST_BARS]
    return [passes[index] for index in sorted(kept)]


def by_size(axes: Axes, sizes: dict[str, int]) -> None:
    if len(sizes) > _MOST_SIZE_BARS:
        # One object for all of them: each bar takes kilobytes.
        axes.vlines(list(map(int, sizes)), 0, list(sizes.values()), color=_BLUE)
    else:
        bars = axes.bar(list(map(int, sizes)), list(sizes.values()), color=_BLUE)
        if len(sizes) <= 12:
            axes.bar_label(bars, fmt="{:,.0f}")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("items")


def support_and_confidence(axes: Axes, grid: Sequence[Row]) -> None:
    support, confidence, rules, lift = (
        [cell[name] for cell in grid] for name in ("support", "confidence", "rules", "best_lift")
    )
    sizes, shades = [10 + 14 * math.log10(count) for count in rules], LogNorm(max(1e-3, min(lift)), max(lift) + 0.01)
    points = axes.scatter(support, confidence, s=sizes, c=lift, norm=shades, cmap="viridis", linewidths=0)
    axes.set(xscale="log", xlabel="support", ylabel="confidence")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    scale = axes.figure.colorbar(points, label="highest lift", format="{x:g}", ticks=ticker.LogLocator(subs=(1, 2, 5)))
    scale.minorticks_off()


def rule_graph(axes: Axes, rules: Sequence[Row]) -> None:
    """Antecedents' items on the left lead, through each rule, to consequents' items on the right."""
    rules = rules[:_RULES_IN_GRAPH]
    heights = [(index + 0.5) / len(rules) for index in range(len(rules))]
    for side, edge, align in (("antecedent", 0, "right"), ("consequent", 1, "left")):
        linked: dict[str, list[float]] = {}
        for rule, height in zip(rules, heights, strict=True):
            for item in rule[side][:8]:
                linked.setdefault(str(item), []).append(height)
        for place, item in enumerate(sorted(linked, key=lambda item: sum(linked[item]) / len(linked[item]))):
            own = (edge, (place + 0.5) / len(linked))
            label = textwrap.shorten(printable(item), 34, placeholder="…")
            axes.text(
                edge * 1.02 - 0.01, own[1], label if label != "…" else printable(item)[:33] + "…", ha=align, va="center"
            )
            for height in linked[item]:
                start, end = (own, (0.44, height)) if edge == 0 else ((0.56, height), own)
                axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": _GREY, "linewidth": 0.8})
    for rule, height in zip(rules, heights, strict=True):
        box = {"boxstyle": "round", "facecolor": _BLUE, "linewidth": 0}
        axes.text(0.5, height, f"lift {rule['lift']:.3g}", ha="center", va="center", color="white", bbox=box)
    axes.set(xlim=(-0.05, 1.05), ylim=(1, 0))
    axes.set_axis_off()
