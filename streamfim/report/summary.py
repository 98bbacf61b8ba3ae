"""The run report, and the few sentences that sum it up."""

import dataclasses
import json
import math
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from streamfim.escapes import printable
from streamfim.job_run import Run
from streamfim.memory.budget import format_bytes
from streamfim.options.options import flag_of
from streamfim.report.tables import Row, html_table, pass_rows
from streamfim.results.destination import REPORT_FORMATS, check_writable, format_of, replacing
from streamfim.results.measures import Measures
from streamfim.results.result_set import ResultSet
from streamfim.results.rows import all_rows
from streamfim.scheduler.name_counts import NameCounts
from streamfim.scheduler.read import Input
from streamfim.sources.first_baskets import SHOWN_ITEMS
from streamfim.system import high_water_bytes, resident_bytes
from streamfim.version import VERSION

REPORT_FORMAT = 1
LISTED_ROWS = 300
_GRID = 60


class Report(dict[str, Any]):
    """The JSON report. Its keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the report as data, to a .json file, or as a page with charts, to an .html file."""
        check_writable(os.fspath(path))
        write_report(lambda: self, os.fspath(path))

    def _repr_html_(self) -> str:
        caption = f"Peak memory {format_bytes(self['peak_rss_bytes'])}, budget {format_bytes(self['budget_bytes'])}"
        return html_table(pass_rows(self["passes"]), caption)


def input_facts(read: Input, items: NameCounts, commonest: dict[str, int]) -> dict[str, Any]:
    described = {
        "read_as": read.facts.descriptions,
        "skipped": dict(read.facts.skipped),
        "item_occurrences": read.entries,
        "longest_basket": read.longest,
        "distinct_items": items.distinct,
        "layout": read.facts.layout,
        "first_basket": next(iter(read.first_baskets), []),
        "commonest_items": commonest,
        "item_map": read.facts.item_map and read.facts.item_map._asdict(),
    }
    return {"baskets": read.baskets, "input": described}


def report_of(run: Run, results: int | None, digest: dict[str, Any]) -> Report:
    profile, budget = run.context.profile, run.context.budget
    passes = [Report(dataclasses.asdict(record)) for record in profile.passes]
    job = dataclasses.replace(run.job, memory=budget.total, threads=budget.threads)
    return Report(
        {"format": REPORT_FORMAT, "streamfim": VERSION, "job": job.as_document(), "min_count": None}
        | run.facts
        | {
            "results": results,
            "seconds": max((record["started"] + record["seconds"] for record in passes), default=0),
            "profiling_seconds": profile.sampling_seconds,
            "budget_bytes": budget.total,
            "outside_budget_bytes": run.outside,
            "peak_rss_bytes": peak_bytes(run),
            "source_reads": sum(one["name"] == "read" and not one["resumed"] for one in passes),
            "passes": passes,
            "timeline": [list(sample) for sample in profile.timeline],
        }
        | digest
        | run.executor.facts
    )


def peak_bytes(run: Run) -> int:
    """In a caller's process the high-water mark may be from before the call."""
    sampled = max((record.peak_rss_bytes for record in run.context.profile.passes), default=0)
    return max(sampled, 0 if run.outside else high_water_bytes() or resident_bytes())


def digest(result_set: ResultSet, strongest: list[Row]) -> dict[str, Any]:
    """What the page draws. Its size does not grow with the result."""
    content, search = result_set.metadata.content, result_set.metadata.search
    # JSON has no infinity.
    listed = [{name: "inf" if value == math.inf else value for name, value in row.items()} for row in strongest]
    found: dict[str, Any] = {"content": content, "strongest": listed}
    if search is None:
        return found
    sizes: Counter[int] = Counter()
    rules, lifts = np.zeros((2, (_GRID + 1) ** 2))
    least = math.log(min(0.5, search.min_count / result_set.dictionary.baskets))
    for rows in all_rows(result_set.parts):
        lengths, counts = np.unique(rows.lengths, return_counts=True)
        sizes.update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
        if content != "itemsets":
            measures = Measures(rows.statistics, result_set.dictionary.baskets)
            column = np.rint(_GRID * np.log(measures["support"]) / least).clip(0, _GRID).astype(int)
            cells = column * (_GRID + 1) + np.rint(_GRID * measures["confidence"]).astype(int)
            rules += np.bincount(cells, minlength=len(rules))
            np.maximum.at(lifts, cells, measures["lift"])
    found["by_size"] = {str(size): count for size, count in sorted(sizes.items())}
    found["rule_grid"] = [
        {
            "support": round(math.exp(least * (cell // (_GRID + 1)) / _GRID), 9),
            "confidence": round(cell % (_GRID + 1) / _GRID, 3),
            "rules": int(rules[cell]),
            "best_lift": round(float(lifts[cell]), 3),
        }
        for cell in np.flatnonzero(rules).tolist()
    ]
    return found


def write_report(report: Callable[[], Report], path: str) -> None:
    if format_of(path, None, REPORT_FORMATS) == "html":
        # Loaded first, so that the peak in the report includes the plotting library.
        from streamfim.report.page import render

        text = render(report())
    else:
        text = json.dumps(report(), indent=1, allow_nan=False) + "\n"
    with replacing(path) as file:
        file.write(text.encode())


def headline(result_set: ResultSet) -> str:
    content, baskets, search = result_set.metadata.content, result_set.metadata.baskets, result_set.metadata.search
    kind = search.kind if search else "all"
    what = "rules" if content == "model" else content if kind == "all" else f"{kind} {content}"
    what = what[:-1] if result_set.size == 1 else what
    text = f"{result_set.size:,} {what} from {baskets:,} basket{'s' * (baskets != 1)}"
    if search:
        text += f", at count {search.min_count:,} or more ({100 * search.min_count / baskets:.3g}%)"
    return text + "."


def braced(items: list[str]) -> str:
    """A basket, with each item in quotes, so that a reader sees where it was cut."""
    return "{" + ", ".join([*map(repr, items[:SHOWN_ITEMS]), *["..."] * (len(items) > SHOWN_ITEMS)]) + "}"


def _what_was_read(read: dict[str, Any]) -> list[str]:
    lines = []
    if first := read.get("first_basket"):
        # The rest of its order lines may come anywhere.
        lines.append(f"First basket{', from the first lines' * (read.get('layout') == 'long')}: {braced(first)}.")
    if commonest := read.get("commonest_items"):
        lines.append(f"Commonest items: {', '.join(f'{name!r} {count:,}' for name, count in commonest.items())}.")
    if unknown := read.get("unknown_items"):
        lines.append(
            f"Unknown to the rules: {unknown:,} of the {read['distinct_items']:,} distinct items, "
            f"and {read['unknown_occurrences']:,} of the {read['item_occurrences']:,} in all baskets."
        )
    return lines


def how_read(facts: dict[str, Any]) -> list[str]:
    if not (read := facts.get("input")):
        return []
    skipped = "; ".join(f"{what}: {count:,}" for what, count in read["skipped"].items())
    lines = [printable(f"Read as {'; and '.join(read['read_as'][:3])}.") + (f" Skipped {skipped}." if skipped else "")]
    lines += map(printable, _what_was_read(read))
    if effect := read.get("item_map"):
        lines.append(
            f"The item map renamed {effect['renamed']:,} items and left {effect['left']:,} as they were. "
            f"Merging made {effect['merged']:,} fewer."
        )
    return lines


def sentences(run: Run, result_set: ResultSet) -> str:
    budget, peak = run.context.budget, peak_bytes(run) - run.outside
    lines = [*how_read(run.facts), *filter(None, [run.facts.get("note")]), headline(result_set)]
    lines[-1] += f" Peak memory {format_bytes(peak)} of {format_bytes(budget.total)}."
    if not result_set.size and result_set.metadata.content in ("itemsets", "rules"):
        lines.append(f"Nothing passed the thresholds. {_looser(run, result_set)}".strip())
    return "\n".join(lines)


def _looser(run: Run, result_set: ResultSet) -> str:
    """Advice that names only what this job can loosen."""
    job, search = run.job, result_set.metadata.search
    has_baskets = "input" in run.facts
    support = "--min-support" if job.support else "--min-count"
    can_lower = search is not None and search.min_count > 1
    lower = [support] * (can_lower and has_baskets) + ["--min-confidence"] * (
        result_set.metadata.content == "rules" and job.min_confidence > 0
    )
    limits = ["min_lift", "min_interest", "max_p_value", "min_length", "include", "antecedent", "consequent"]
    ways = [f"a lower {' or '.join(lower)}"] if lower else []
    ways += [f"without {' or '.join(given)}"] if (given := list(map(flag_of, filter(job.sets, limits)))) else []
    ways += ["itemsets that were mined at a lower support"] * (can_lower and not has_baskets)
    plan = " `streamfim plan` shows how many itemsets each support gives." * (can_lower and has_baskets)
    return f"Try {', or '.join(ways)}.{plan}" if ways else ""
