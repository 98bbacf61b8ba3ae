"""Signs that the places in a row have meanings, as in order lines and tables, and unlike in baskets."""

from streamfim.audit.evidence import FEW_ROWS, MANY_ROWS, NEARLY_ALL, Evidence
from streamfim.sources import proposals, shape
from streamfim.sources.shape import CODE, Column, TextRows


def why_columns(evidence: Evidence) -> str | None:
    """The first sign that is found, in words."""
    head = evidence.head
    is_head_apart = bool(head) and all(set(head).isdisjoint(row) for row in evidence.rows if row != head)
    rows = [row for row in evidence.usual_rows if not (is_head_apart and row == head)]
    columns = [Column(list(cells)) for cells in zip(*rows, strict=True)]
    if _has_code_then_words(evidence, len(rows)):
        return "each starts with a number or a code, and goes on with words"
    if not evidence.is_one_width or len(columns) < 2 or evidence.baskets < FEW_ROWS:
        return None
    if len(rows) >= FEW_ROWS and _has_types(columns):
        return "one place has only numbers or codes, and another only words"
    if len(columns) <= proposals.WIDEST_UNNAMED_LINES and _starts_with_keys(evidence, columns):
        return "the first cells recur, but hardly ever in another place"
    if is_head_apart and len(rows) > 1 and _has_categories_under_names(evidence, columns):
        return "each value keeps to its place, under a first row that never recurs"
    if evidence.baskets >= MANY_ROWS and len(columns) > 2 and len(rows) > 2 and _repeats_values(rows, columns):
        return "they are of one width, and have the same value in several places"
    return None


def share_repeating(rows: TextRows) -> float:
    """The share of rows that have a value twice."""
    return sum(len(set(row)) < len(row) for row in rows) / max(1, len(rows))


def _has_code_then_words(evidence: Evidence, usual_rows: int) -> bool:
    """The rows may be ragged. Fewer of them will do if they are of one width and start with plain numbers."""
    firsts, seconds = Column([row[0] for row in evidence.rows]), [row[1] for row in evidence.rows if row[1:]]
    if len(seconds) < NEARLY_ALL * len(firsts.cells) or len(firsts.distinct) < 2:
        return False
    is_numbered = evidence.is_one_width and usual_rows > 2 and all(map(str.isdecimal, firsts.cells))
    is_enough = is_numbered or len(firsts.cells) >= FEW_ROWS
    return is_enough and firsts.has_codes and not any(map(CODE.fullmatch, seconds))


def _has_types(columns: list[Column]) -> bool:
    has_codes = any(column.has_codes and len(column.distinct) > 1 for column in columns)
    return has_codes and any(not any(map(CODE.fullmatch, column.cells)) for column in columns)


def _has_categories_under_names(evidence: Evidence, columns: list[Column]) -> bool:
    """For text only. Python's rows seldom have a header, and small ones often look like this by chance."""
    if not evidence.facts.separator or len(evidence.head) != len(columns) or _places_per_value(columns) > 1:
        return False
    values_recur = 2 * sum(len(column.distinct) for column in columns) <= (evidence.baskets - 1) * len(columns)
    return values_recur and all(one.has_words for one in columns) and set(evidence.counts_of(evidence.head)) == {1}


def _repeats_values(rows: TextRows, columns: list[Column]) -> bool:
    """Nearly every row does; or some do, and most values still keep to one place."""
    if share_repeating(rows) > NEARLY_ALL:
        return any(column.distinct != columns[0].distinct for column in columns)
    return share_repeating(rows) > 0 and _places_per_value(columns) < 2 and all(one.has_words for one in columns)


def _places_per_value(columns: list[Column]) -> float:
    return sum(len(column.distinct) for column in columns) / len(set().union(*(one.distinct for one in columns)))


def _starts_with_keys(evidence: Evidence, columns: list[Column]) -> bool:
    """As order lines do, whose rows are seldom repeated."""
    keys = [cell for cell, times in evidence.firsts.items() if times > 1]
    sampled = evidence.sample.rows.values()
    if (
        len(keys) < 2
        or 2 * len(keys) < len(evidence.firsts)
        or 2 * sum(one.times > 1 for one in sampled) > len(sampled)
    ):
        return False
    is_unlike_items = columns[0].has_codes and (
        differ_in_length(columns[0].cells, columns[1])
        or set(map(shape.form_of, columns[0].cells)).isdisjoint(map(shape.form_of, columns[1].cells))
    )
    is_many = evidence.baskets >= MANY_ROWS and len(keys) >= FEW_ROWS and (len(columns) == 2 or columns[0].has_codes)
    if not (is_unlike_items or is_many):
        return False
    confined = sum(total == evidence.firsts[key] for key, total in zip(keys, evidence.counts_of(keys), strict=True))
    return 2 * confined > len(keys)


def differ_in_length(cells: list[str], others: Column) -> bool:
    """As 1001 and 7 do. A difference of one digit is common among numbered items."""
    return min(map(len, cells)) > max(map(len, others.cells)) + 1
