"""Draw the chart from the tables on the page of figures: python -m bench.chart"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
PEERS = ("pyfim", "DuckDB")


def compared(page: str) -> list[tuple[str, float, float]]:
    """The workload, ratio and target of each row that has a peer and a target, with the real data as one."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines() if line.startswith("| ")]
    timed = (row for row in rows if len(row) == 8 and row[3].startswith(PEERS) and row[7])
    kept = (row for row in timed if row[7] != "2" or row[3] == "DuckDB")
    return [
        (f"{row[0].replace('`', '')}  (vs {row[3].split()[0]})", float(row[6]), float(row[7].split(",")[0]))
        for row in kept
    ]


def main() -> None:
    labels, ratios, targets = zip(*compared((DOCS / "benchmarks.md").read_text()), strict=True)
    figure = Figure((9, 1 + 0.32 * len(labels)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(labels))
    axes.barh(
        places, ratios, color=["#3465a4" if one >= aim else "#d9776b" for one, aim in zip(ratios, targets, strict=True)]
    )
    for place, ratio in enumerate(ratios):
        axes.text(0.1, place, f"{ratio:.1f}", color="white", va="center")
    axes.scatter(targets, places, marker="|", s=260, color="black", label="target", zorder=3)
    axes.set_yticks(places, labels)
    axes.set(xlabel="times as fast as the peer", ylim=(len(labels) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(DOCS / "benchmarks.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
