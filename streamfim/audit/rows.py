"""Checks on rows that were read as baskets only because nothing else was said.

An item may stand anywhere in a basket, does so once, and recurs in other baskets. Each check looks for cells that
do otherwise. A few rows can show any pattern by chance, so each has a least number of rows.
"""

import re

from streamfim.audit.evidence import Evidence
from streamfim.sources import proposals, shape
from streamfim.sources.guard import AS_BASKETS
from streamfim.sources.layout import listed
from streamfim.sources.misreading import Misreading, Proposal
from streamfim.sources.row_sample import MOST_CELLS
from streamfim.sources.shape import CODE, Column, Grid

_FEW_ROWS = 5
"""Enough for a pattern in cells that also look different from items."""
_SOME_ROWS = 8
"""Enough for row numbers among numbered items: so many random cells are seldom all different and consecutive."""
_MANY_ROWS = 20
"""Enough for a pattern in cells that look like items."""
_NEARLY_ALL = 0.9
"""Leaves room for a header, totals and the odd faulty row."""
_LEAST_DISTINCT = 0.75
"""Of first cells for each row. It leaves room for four times the error of their estimate."""
_MOST_LEADING_COLUMNS = 3
"""IBM's generator writes two ids and then the length."""
_RARE = 0.01
"""The share of entries, in names that are seen once, below which a whole row of them is no accident."""
_TITLE_WORDS = ("export", "exported", "report", "generated")
_HEADER_WORDS = (*shape.KEY_WORDS, *shape.ID_WORDS, "item", "product", "sku", "article", "list", "name", "itemset")
_SPMF_UTILITIES = re.compile(r"[\d ]+:[\d.-]+:[\d. -]+")
_SPMF_SEQUENCE = re.compile(r".* -1 -2")
_LABELLED = re.compile(r"[A-Za-z_# ]{0,12}\d+ ?[:=] ?\S.*")


def other_formats(evidence: Evidence) -> Misreading | None:
    lines = [" ".join(row) for row in evidence.rows]
    for pattern, what in (
        (_SPMF_UTILITIES, "SPMF's items with utilities. Keep only what is before the first colon of each line"),
        (_SPMF_SEQUENCE, "SPMF's sequences, which are not baskets. Take away each -1 and -2 to mine their items"),
    ):
        if lines and all(map(pattern.fullmatch, lines)) and any(len(row) > 2 for row in evidence.rows):
            return _refusal(f"Lines of {evidence.origin} such as {lines[0]!r} are {what}.", [])
    return None


def code_fence(evidence: Evidence) -> Misreading | None:
    if not any(row[0].startswith("```") for row in evidence.facts.first_rows[:1] if row):
        return None
    return _refusal(f"{evidence.origin} starts with Markdown's ```. Take away that line, and the one at the end.", [])


def heading(evidence: Evidence) -> Misreading | None:
    """A first row that is seen once, and is worded as a title or a header or is unlikely to be a basket."""
    head = evidence.filled(evidence.facts.first_rows[0]) if evidence.facts.first_rows else []
    others = {cell for row in evidence.rows if row != head for cell in row}
    if not head or not others or not set(map(shape.form_of, head)).isdisjoint(map(shape.form_of, others)):
        return None
    words = " ".join(head).split()
    is_header = all(set(shape.words_of(cell) or [""]) <= {*_HEADER_WORDS} for cell in head) or shape.is_numbered(head)
    is_title = any(shape.says(word, _TITLE_WORDS) for word in words)
    is_text = evidence.facts.separator is not None
    if is_text and evidence.baskets >= _FEW_ROWS:
        is_longest = len(head) == 1 and len(words) > max(2, 1 + max(len(cell.split()) for cell in others))
        is_title |= is_longest or (Column(list(others)).has_codes and Column(head).has_words)
        is_title |= len(head) == 1 and evidence.facts.is_first_row_apart
    is_unlikely = len(words) > 1 and is_text and evidence.histogram[1] - len(head) < _RARE * evidence.entries
    is_unlikely &= evidence.baskets >= _MANY_ROWS and len(head) > 1
    if not (is_header or is_title or is_unlikely):
        return None
    if not all(times in (1, evidence.files) for times in evidence.counts_of(head)):
        return None
    if is_title and not is_header:
        ways = [Proposal("baskets under a title", {"skip_rows": evidence.facts.first_row_line})]
    else:
        ways = _for_columns(evidence, has_header=True) if _has_columns(evidence) else []
        ways = ways or [Proposal("baskets under a header", {"header": True})]
    what = "title" if is_title and not is_header else "header"
    return _refusal(f"The first row of {evidence.origin} ({listed(head)}) never recurs, as a {what} would not.", ways)


def flags(evidence: Evidence) -> Misreading | None:
    rows, columns = evidence.usual_rows, evidence.columns
    if not _is_one_width(evidence) or len(rows) < 2 or len(columns) < (3 if evidence.baskets < _MANY_ROWS else 2):
        return None
    values = set().union(*(column.values for column in columns))
    is_plain = values <= shape.TRUE | shape.FALSE and bool(values & shape.TRUE) and bool(values & shape.FALSE)
    is_sparse = 2 * sum(cell.lower() in shape.FALSE for row in rows for cell in row) > len(rows) * len(columns)
    if not is_plain and not (len(rows) >= _MANY_ROWS and is_sparse and Grid(rows[0], rows).is_onehot):
        return None
    return _refusal(
        f"The rows of {evidence.origin}, such as {listed(rows[0])}, hold flags or counts, not items.",
        _for_columns(evidence),
    )


def row_ids(evidence: Evidence) -> Misreading | None:
    """A first cell that no other row starts with, while the other items do recur."""
    firsts, baskets = evidence.firsts, evidence.baskets
    unique = [cell for cell, times in firsts.items() if times == 1]
    if baskets < _FEW_ROWS or not unique or len(unique) < _NEARLY_ALL * len(firsts):
        return None
    # Where items have a long tail most first cells are rare too, but a few common ones start most rows.
    if evidence.sample.distinct_firsts < _LEAST_DISTINCT * baskets:
        return None
    if sum(map(bool, map(_LABELLED.fullmatch, unique))) >= _NEARLY_ALL * len(firsts) and not Column(unique).has_codes:
        return _refusal(
            f"Each row of {evidence.origin} starts with a label, as in {unique[0]!r}, which would be part of an item. "
            "Put the separator between the label and the first item, and leave the labels out as the first column.",
            [],
        )
    ids = [cell for cell in unique if CODE.fullmatch(cell)]
    others = Column([cell for row in evidence.rows for cell in row[1:]])
    if len(ids) < _NEARLY_ALL * len(firsts) or not others.cells:
        return None
    is_unlike_items = set(map(shape.form_of, ids)).isdisjoint(map(shape.form_of, others.distinct)) or others.has_words
    numbers = [int(cell) for cell in ids if cell.isdecimal()]
    is_run = len(numbers) == len(ids) and (max(numbers) - min(numbers) < baskets or _differ_in_length(ids, others))
    is_unlikely = baskets >= 2 * _MANY_ROWS or (is_run and baskets >= _SOME_ROWS)
    if not (is_unlike_items or (is_unlikely and _others_recur(evidence))):
        return None
    examples = listed(sorted(ids, key=lambda cell: (len(cell), cell))[:3])
    return _refusal(
        f"The rows of {evidence.origin} start with ids, not items: first cells such as {examples} never recur.",
        _without_first(evidence),
    )


def lengths(evidence: Evidence) -> Misreading | None:
    """A leading cell that counts the cells after it."""
    rows = [row for row in evidence.rows if len(row) < MOST_CELLS]
    if len(rows) < _FEW_ROWS or len(set(map(len, rows))) < _MOST_LEADING_COLUMNS:
        return None
    for at in range(min(_MOST_LEADING_COLUMNS, *map(len, rows))):
        if all(row[at] == str(len(row) - at - 1) for row in rows):
            return _refusal(
                f"Cell {at + 1} of each row of {evidence.origin} is the number of items that follow, not an item.",
                _without_first(evidence, at + 1),
            )
    return None


def padding(evidence: Evidence) -> Misreading | None:
    """A word that only ever trails, and so fills the rows to one width."""
    rows = evidence.usual_rows
    if len(rows) < len(evidence.rows) - 1 or len(rows) < 2:
        return None
    for word in sorted({row[-1] for row in rows}):
        runs = [row.count(word) for row in rows]
        if any(word in row[: len(row) - run] for row, run in zip(rows, runs, strict=True)):
            continue
        repeating, is_gap = sum(run > 1 for run in runs), word.lower() in shape.GAPS
        is_usual_gap = is_gap and (repeating or (len(rows) >= _FEW_ROWS and sum(runs) > 1 and len(rows[0]) > 2))
        is_other = repeating >= _FEW_ROWS and not _repeating([row[: row.index(word)] for row in rows if word in row])
        if is_usual_gap or is_other:
            return _refusal(
                f"{word!r} only fills the ends of the rows of {evidence.origin}, and so is not an item.",
                [Proposal("baskets with padding", {"missing": [word]})],
            )
    return None


def columns(evidence: Evidence) -> Misreading | None:
    """Rows whose places have meanings, as in order lines and tables."""
    if not (why := _has_columns(evidence)):
        return None
    example = listed(evidence.usual_rows[0])
    return _refusal(
        f"The rows of {evidence.origin}, such as {example}, look like columns, not baskets: {why}.",
        _for_columns(evidence),
    )


def _has_columns(evidence: Evidence) -> str | None:
    """The reason to think so."""
    head = evidence.filled(evidence.facts.first_rows[0]) if evidence.facts.first_rows else []
    is_head_apart = bool(head) and all(set(head).isdisjoint(row) for row in evidence.rows if row != head)
    rows = [row for row in evidence.usual_rows if not (is_head_apart and row == head)]
    columns = [Column(list(cells)) for cells in zip(*rows, strict=True)]
    firsts, seconds = Column([row[0] for row in evidence.rows]), Column([row[1] for row in evidence.rows if row[1:]])
    is_one_width = _is_one_width(evidence)
    if len(seconds.cells) >= _NEARLY_ALL * len(firsts.cells) and len(firsts.distinct) > 1:
        is_numbered = is_one_width and len(rows) > 2 and all(map(str.isdecimal, firsts.cells))
        has_no_codes = not any(map(CODE.fullmatch, seconds.cells))
        if firsts.has_codes and has_no_codes and (len(firsts.cells) >= _FEW_ROWS or is_numbered):
            return "each starts with a number or a code, and goes on with words"
    if not is_one_width or len(columns) < 2 or evidence.baskets < _FEW_ROWS:
        return None
    has_codes = any(column.has_codes and len(column.distinct) > 1 for column in columns)
    if has_codes and len(rows) >= _FEW_ROWS and any(not any(map(CODE.fullmatch, one.cells)) for one in columns):
        return "one place has only numbers or codes, and another only words"
    if len(columns) <= proposals.WIDEST_UNNAMED_LINES and _starts_with_keys(evidence, columns):
        return "the first cells recur, but hardly ever in another place"
    is_varied = len(rows) > 1 and all(column.has_words for column in columns)
    keep_apart = sum(len(column.distinct) for column in columns) == len({cell for row in rows for cell in row})
    if is_varied and keep_apart and is_head_apart and head == evidence.facts.first_rows[0] and evidence.facts.separator:
        recur = 2 * sum(len(column.distinct) for column in columns) <= (evidence.baskets - 1) * len(columns)
        if recur and len(head) == len(columns) and set(evidence.counts_of(head)) == {1}:
            return "each value keeps to its place, under a first row that never recurs"
    if evidence.baskets >= _MANY_ROWS and len(columns) > 2 and len(rows) > 2:
        is_confined = 2 * len(set().union(*(one.distinct for one in columns))) > sum(
            len(one.distinct) for one in columns
        )
        differ = any(column.distinct != columns[0].distinct for column in columns)
        if (differ and _repeating(rows) > _NEARLY_ALL) or (is_varied and is_confined and _repeating(rows)):
            return "they are of one width, and have the same value in several places"
    return None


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
        _differ_in_length(columns[0].cells, columns[1])
        or set(map(shape.form_of, columns[0].cells)).isdisjoint(map(shape.form_of, columns[1].cells))
    )
    is_many = evidence.baskets >= _MANY_ROWS and len(keys) >= _FEW_ROWS and (len(columns) == 2 or columns[0].has_codes)
    if not (is_unlike_items or is_many):
        return False
    confined = sum(total == evidence.firsts[key] for key, total in zip(keys, evidence.counts_of(keys), strict=True))
    return 2 * confined > len(keys)


def _differ_in_length(cells: list[str], others: Column) -> bool:
    """As 1001 and 7 do. A difference of one digit is common among numbered items."""
    return min(map(len, cells)) > max(map(len, others.cells)) + 1


def _others_recur(evidence: Evidence) -> bool:
    """Whether many entries besides the first of each row are in more baskets than a basket has items."""
    recurring = sum(
        times * names for times, names in evidence.histogram.items() if times * evidence.baskets > evidence.entries
    )
    return 2 * recurring >= evidence.entries - evidence.baskets


def _is_one_width(evidence: Evidence) -> bool:
    return bool(evidence.rows) and len(evidence.usual_rows) >= _NEARLY_ALL * len(evidence.rows)


def _repeating(rows: shape.TextRows) -> float:
    """The share of rows that have a value twice."""
    return sum(len(set(row)) < len(row) for row in rows) / max(1, len(rows))


def _for_columns(evidence: Evidence, has_header: bool = False) -> list[Proposal]:
    grid = Grid.within(evidence.facts.first_rows) if not (evidence.facts.ignored or evidence.facts.names) else None
    if grid is None:
        return []
    head_is_apart = grid.values.isdisjoint(grid.head) and all(column.recurs for column in grid.columns)
    if has_header or (head_is_apart and evidence.counts_of(grid.head) == [1] * len(grid.head)):
        grid.has_header = True
    return proposals.for_columns(grid)


def _without_first(evidence: Evidence, cells: int = 1) -> list[Proposal]:
    # Python's rows become a frame once they have columns, and a frame's layout is never assumed.
    stated = {} if evidence.facts.separator else AS_BASKETS
    return [Proposal("baskets after leading columns", {"ignore_column": evidence.kept_columns(cells)} | stated)]


def _refusal(evidence: str, ways: list[Proposal]) -> Misreading:
    return Misreading(evidence, ways, AS_BASKETS)


CHECKS = (other_formats, code_fence, heading, flags, lengths, row_ids, padding, columns)
