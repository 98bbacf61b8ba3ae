"""A forecast of a run, and how it is shown."""

import html

from streamfim.memory.budget import format_bytes
from streamfim.report import summary
from streamfim.report.tables import Row, html_table, text_table


class Forecast(summary.Report):
    """The run report's keys, and `ladder`, `expected_passes`, `store`, `why`, `memory_bytes` and `scratch_bytes`."""

    def __repr__(self) -> str:
        data, lines = self["input"], summary.how_read(self)
        lines.append(
            f"{self['baskets']:,} baskets over {data['distinct_items']:,} items; "
            f"{data['item_occurrences'] / self['baskets']:.1f} items a basket, and {data['longest_basket']:,} at most."
        )
        lines += ["", text_table(self._ladder_rows()), f"A run at count {self['min_count']:,} would take:", ""]
        lines += [text_table(self._pass_rows()), *filter(None, [self["why"]])]
        scratch = f"about {format_bytes(self['scratch_bytes'])}" if self["scratch_bytes"] else "none"
        lines.append(
            f"Memory: about {format_bytes(self['memory_bytes'])} of {format_bytes(self['budget_bytes'])}. "
            f"Scratch space: {scratch}, besides a result too large for memory."
        )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        passes = html_table(self._pass_rows(), f"A run at count {self['min_count']:,}")
        read = "".join(f"<p>{html.escape(line)}</p>" for line in summary.how_read(self))
        return read + html_table(self._ladder_rows(), f"{self['baskets']:,} baskets") + passes

    def _pass_rows(self) -> list[Row]:
        """Without the columns that no pass fills."""
        rows = self["expected_passes"]
        return [{name: row[name] for name in row if any(other[name] for other in rows)} for row in rows]

    def _ladder_rows(self) -> list[Row]:
        signs = {"exact": "", "estimate": "about ", "least": "over "}
        return [
            {
                "support": rung["support"],
                "count": rung["min_count"],
                "frequent items": rung["frequent_items"],
                "itemsets": "unknown" if rung["basis"] is None else f"{signs[rung['basis']]}{rung['itemsets']:,}",
            }
            for rung in self["ladder"]
        ]
