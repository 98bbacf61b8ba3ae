"""Draw the chart from the tables on the page of figures: python -m bench.chart"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
PEERS = ("pyfim", "DuckDB")


def compared(page: str) -> list[tuple[str, float]]:
    """The workload and ratio of each row on huge files, and of the mean on real data."""
    huge = page.partition("## Huge files")[2].partition("\n## ")[0].splitlines()
    lines = huge + [line for line in page.splitlines() if line.startswith("| real data")]
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| "))
    return [
        (f"{row[0].replace('`', '')}  (vs {row[3].split()[0]})", float(row[6]))
        for row in rows
        if row[3].startswith(PEERS) and not row[0].startswith("AVX2")
    ]


def main() -> None:
    labels, ratios = zip(*compared((DOCS / "benchmarks.md").read_text()), strict=True)
    figure = Figure((9, 1 + 0.32 * len(labels)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(labels))
    axes.barh(places, ratios, color="#3465a4")
    for place, ratio in enumerate(ratios):
        axes.text(0.1, place, f"{ratio:.1f}", color="white", va="center")
    axes.set_yticks(places, labels)
    axes.set(xlabel="times as fast as the peer", ylim=(len(labels) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(DOCS / "benchmarks.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
