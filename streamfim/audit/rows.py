"""Checks on rows that were read as baskets only because nothing else was said.

An item may stand anywhere in a basket, does so once, and recurs in other baskets. Each check looks for cells that
do otherwise. A few rows can show any pattern by chance, so each has a least number of rows.
"""

import re

from streamfim.audit.columns import differ_in_length, share_repeating, why_columns
from streamfim.audit.evidence import FEW_ROWS, MANY_ROWS, NEARLY_ALL, SOME_ROWS, Evidence
from streamfim.sources import proposals, shape
from streamfim.sources.guard import AS_BASKETS
from streamfim.sources.layout import listed
from streamfim.sources.misreading import Misreading, Proposal
from streamfim.sources.row_sample import MOST_CELLS
from streamfim.sources.shape import CODE, Column, Grid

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
    head = evidence.head
    others = {cell for row in evidence.rows if row != head for cell in row}
    if not head or not others or not set(map(shape.form_of, head)).isdisjoint(map(shape.form_of, others)):
        return None
    words = " ".join(head).split()
    is_header = all(set(shape.words_of(cell) or [""]) <= {*_HEADER_WORDS} for cell in head) or shape.is_numbered(head)
    is_title = any(shape.says(word, _TITLE_WORDS) for word in words)
    is_text = evidence.facts.separator is not None
    if is_text and evidence.baskets >= FEW_ROWS:
        is_longest = len(head) == 1 and len(words) > max(2, 1 + max(len(cell.split()) for cell in others))
        is_title |= is_longest or (Column(list(others)).has_codes and Column(head).has_words)
        is_title |= len(head) == 1 and evidence.facts.is_first_row_apart
        # A spreadsheet pads a title to the width of the sheet.
        is_padded = [not row[-1] for row in evidence.facts.first_rows if row]
        is_title |= len(head) == 1 and is_padded[0] and not any(is_padded[1:])
    is_unlikely = len(words) > 1 and is_text and evidence.histogram[1] - len(head) < _RARE * evidence.entries
    is_unlikely &= evidence.baskets >= MANY_ROWS and len(head) > 1
    if not (is_header or is_title or is_unlikely):
        return None
    if not all(times in (1, evidence.files) for times in evidence.counts_of(head)):
        return None
    if is_title and not is_header:
        ways = [Proposal("baskets under a title", {"skip_rows": evidence.facts.first_row_line})]
    else:
        ways = _for_columns(evidence, has_header=True) if why_columns(evidence) else []
        ways = ways or [Proposal("baskets under a header", {"header": True})]
    what = "title" if is_title and not is_header else "header"
    return _refusal(f"The first row of {evidence.origin} ({listed(head)}) looks like a {what}, and never recurs.", ways)


def flags(evidence: Evidence) -> Misreading | None:
    rows, columns = evidence.usual_rows, evidence.columns
    if not evidence.is_one_width or len(rows) < 2 or len(columns) < (3 if evidence.baskets < MANY_ROWS else 2):
        return None
    values = set().union(*(column.values for column in columns))
    is_plain = values <= shape.TRUE | shape.FALSE and bool(values & shape.TRUE) and bool(values & shape.FALSE)
    is_sparse = 2 * sum(cell.lower() in shape.FALSE for row in rows for cell in row) > len(rows) * len(columns)
    if not is_plain and not (len(rows) >= MANY_ROWS and is_sparse and Grid(rows[0], rows).is_onehot):
        return None
    return _refusal(
        f"The rows of {evidence.origin}, such as {listed(rows[0])}, hold flags or counts, not items.",
        _for_columns(evidence),
    )


def row_ids(evidence: Evidence) -> Misreading | None:
    """A first cell that no other row starts with, while the other items do recur."""
    firsts, baskets = evidence.firsts, evidence.baskets
    unique = [cell for cell, times in firsts.items() if times == 1]
    if baskets < FEW_ROWS or not unique or len(unique) < NEARLY_ALL * len(firsts):
        return None
    # Where items have a long tail most first cells are rare too, but a few common ones start most rows.
    if evidence.sample.distinct_firsts < _LEAST_DISTINCT * baskets:
        return None
    if sum(map(bool, map(_LABELLED.fullmatch, unique))) >= NEARLY_ALL * len(firsts) and not Column(unique).has_codes:
        return _refusal(
            f"Each row of {evidence.origin} starts with a label, as in {unique[0]!r}, which would be part of an item. "
            "Put the separator between the label and the first item, and leave the labels out as the first column.",
            [],
        )
    ids = [cell for cell in unique if CODE.fullmatch(cell)]
    others = Column([cell for row in evidence.rows for cell in row[1:]])
    if len(ids) < NEARLY_ALL * len(firsts) or not others.cells:
        return None
    is_unlike_items = set(map(shape.form_of, ids)).isdisjoint(map(shape.form_of, others.distinct)) or others.has_words
    numbers = [int(cell) for cell in ids if cell.isdecimal()]
    is_run = len(numbers) == len(ids) and (max(numbers) - min(numbers) < baskets or differ_in_length(ids, others))
    is_unlikely = baskets >= 2 * MANY_ROWS or (is_run and baskets >= SOME_ROWS)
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
    if len(rows) < FEW_ROWS or len(set(map(len, rows))) < _MOST_LEADING_COLUMNS:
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
        is_usual_gap = is_gap and (repeating or (len(rows) >= FEW_ROWS and sum(runs) > 1 and len(rows[0]) > 2))
        is_other = repeating >= FEW_ROWS and not share_repeating(
            [row[: row.index(word)] for row in rows if word in row]
        )
        if is_usual_gap or is_other:
            return _refusal(
                f"{word!r} only fills the ends of the rows of {evidence.origin}, and so is not an item.",
                [Proposal("baskets with padding", {"missing": [word]})],
            )
    return None


def columns(evidence: Evidence) -> Misreading | None:
    """Rows whose places have meanings, as in order lines and tables."""
    if not (why := why_columns(evidence)):
        return None
    example = listed(evidence.usual_rows[0])
    return _refusal(
        f"The rows of {evidence.origin}, such as {example}, look like columns, not baskets: {why}.",
        _for_columns(evidence),
    )


def _others_recur(evidence: Evidence) -> bool:
    """Whether many entries besides the first of each row are in more baskets than a basket has items."""
    recurring = sum(
        times * names for times, names in evidence.histogram.items() if times * evidence.baskets > evidence.entries
    )
    return 2 * recurring >= evidence.entries - evidence.baskets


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


CHECKS = (other_formats, code_fence, heading, padding, flags, lengths, row_ids, columns)
