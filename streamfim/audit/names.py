"""Checks on the names of items, which show whether text was cut in the right places."""

from streamfim.audit.evidence import FEW_ROWS, MANY_ROWS, Evidence
from streamfim.audit.marks import ESCAPED_QUOTE, PAIRS, ROW_COUNT, SEPARATORS, Marked
from streamfim.options.values import WHITESPACE
from streamfim.sources.dialect import NAMES
from streamfim.sources.misreading import Changes, Misreading, Proposal
from streamfim.sources.shape import CODE, TextRows

_UNUSUAL_SEPARATORS = ":+/&>-*"
_CUT_SHARE = 0.25
"""Of the baskets. Honest names have the odd apostrophe or lone bracket, but a cut list leaves them in most rows."""
_SPACED_PER_PARTED = 20
"""Names hold spaces, so it takes this many such lines for each that has the separator to put that in doubt."""


def separators_to_count(separator: str, baskets: int, single_baskets: int) -> str:
    """Spaces are in most names and slow to count, so they are left out where they could prove nothing."""
    counts_spaces = separator != WHITESPACE and single_baskets > _SPACED_PER_PARTED * (baskets - single_baskets)
    return SEPARATORS + WHITESPACE * counts_spaces


def escaped_quotes(evidence: Evidence) -> Misreading | None:
    marked = evidence.marks.get(ESCAPED_QUOTE)
    if not marked or evidence.options.sets("quoting"):
        return None
    return Misreading(
        f"The item {marked.example!r} of {evidence.origin} has a backslash before a quote, as Spark and MySQL write.",
        [Proposal("text with backslashes before quotes", {"quoting": "backslash"})],
        evidence.facts.as_options(),
    )


def row_count(evidence: Evidence) -> Misreading | None:
    marked = evidence.marks.get(ROW_COUNT)
    if not marked or evidence.facts.layout != "baskets":
        return None
    return Misreading(
        f"{marked.example!r} in {evidence.origin} is a database's count of the rows, not an item. Delete that line.",
        [],
        evidence.facts.as_options(),
    )


def cut_pairs(evidence: Evidence) -> Misreading | None:
    """Some names open a quote or a bracket, and others close it."""
    for pair in PAIRS if evidence.facts.layout == "baskets" else ():
        opened, closed = (evidence.marks.get(f"{side} {pair}", Marked()) for side in ("opens", "closes"))
        # An inch mark ends a name, but nothing honest starts with a lone double quote.
        least = 1 if pair == '""' else max(2, _CUT_SHARE * evidence.baskets)
        if min(opened.entries, closed.entries) >= least:
            is_quote = pair[0] == pair[1]
            others = [mark for mark in NAMES if mark != evidence.facts.separator]
            separators = [mark for mark in others if mark in evidence.marks or (is_quote and mark == WHITESPACE)]
            return Misreading(
                f"{evidence.origin} was cut inside {'quotes' if is_quote else 'a list in brackets'}, "
                f"which gave items such as {opened.example!r} and {closed.example!r}."
                + " If each line is such a list, write it as JSON, or take the brackets away."
                * (not is_quote),
                list(map(_parted_by, separators)),
                evidence.facts.as_options(),
            )
    return None


def other_separators(evidence: Evidence) -> Misreading | None:
    """The separator is detected from the start of a file. This holds the same vote over all of it."""
    facts = evidence.facts
    if facts.layout != "baskets" or facts.has_lists or facts.is_separator_remembered:
        return None
    for mark in filter(evidence.marks.__contains__, NAMES):
        is_list = mark != WHITESPACE and _fills_rows(evidence, mark)
        if is_list or _outvotes(evidence, mark):
            holding, used = evidence.marks[mark], NAMES.get(str(facts.separator), repr(facts.separator))
            return Misreading(
                f"{evidence.origin} was cut at {used}, but its items still hold {NAMES[mark]}: "
                f"{holding.entries:,} in its {evidence.baskets:,} baskets do, such as {holding.example!r}.",
                _with_mark(evidence, mark, is_list),
                facts.as_options(),
            )
    return None


def unusual_separators(evidence: Evidence) -> Misreading | None:
    """For text that was cut at whitespace only because it has none of the usual separators."""
    facts, rows = evidence.facts, [row for row in evidence.rows if row != evidence.head]
    if facts.separator != WHITESPACE or evidence.options.separator or not facts.is_layout_assumed:
        return None
    for mark in _UNUSUAL_SEPARATORS if len(rows) >= FEW_ROWS else ():
        if _stands_between_items(mark, rows) or (mark == ":" and _joins_items(mark, rows)):
            example = next(" ".join(row) for row in rows if mark in "".join(row))
            return Misreading(
                f"{evidence.origin} was cut at whitespace, but {mark!r} parts the items of lines such as {example!r}.",
                [Proposal(f"text with {mark!r} between items", {"separator": mark})],
                facts.as_options(),
            )
    return None


def _stands_between_items(mark: str, rows: TextRows) -> bool:
    """As in `tea + jam + rye`. An item would stand at an end now and then, and would not repeat."""
    times = [row.count(mark) for row in rows]
    return 2 * times.count(0) < len(rows) and max(times) > 1 and all(mark not in (row[0], row[-1]) for row in rows)


def _joins_items(mark: str, rows: TextRows) -> bool:
    """As in `tea:jam:rye`, whose parts turn up in any place. Those of `size:large` and `10:30:00` do not."""
    parted = [parts for row in rows if len(parts := " ".join(row).split(mark)) > 1]
    middles = {part for parts in parted for part in parts[1:-1] if part and not CODE.fullmatch(part)}
    are_at_ends = (not middles.isdisjoint(parts[end] for parts in parted) for end in (0, -1))
    return 2 * len(parted) > len(rows) and (all if len(rows) >= MANY_ROWS else any)(are_at_ends)


def _with_mark(evidence: Evidence, mark: str, is_list: bool) -> list[Proposal]:
    facts = evidence.facts
    # Another separator would move the columns that are left out, and take items with them.
    may_change = facts.is_separator_chosen and not facts.ignored
    lists: Changes = {"item_column": evidence.kept_columns(1)[0]}
    lists |= {"separator": mark} if may_change else {}
    # Above lists in brackets, a row without any is their name.
    if evidence.marks[mark].example[0] in "[{(" and not set("".join(evidence.head)) & set("[{("):
        lists["header"] = True
    return [_parted_by(mark)] * may_change + [Proposal("a list in each row", lists)] * is_list


def _fills_rows(evidence: Evidence, mark: str) -> bool:
    """Whether the names that hold the mark are whole rows, as when a column of lists is saved with quotes."""
    if evidence.single_baskets == evidence.baskets:
        return evidence.baskets > 1
    widths = [len(row) for row in evidence.rows if mark in "".join(row)]
    return evidence.facts.separator == WHITESPACE and not evidence.options.separator and set(widths) == {1}


def _outvotes(evidence: Evidence, mark: str) -> bool:
    holding, bare = (evidence.marks.get(kind, Marked()).entries for kind in (mark, f"bare {mark}"))
    parted = evidence.baskets - evidence.single_baskets
    if evidence.options.separator or not evidence.facts.is_separator_chosen:
        return False
    if evidence.facts.separator == WHITESPACE:
        # It was only taken for want of any other. A name that has a space too was quoted.
        return mark != WHITESPACE and bare > 0
    if mark == WHITESPACE:
        return holding > max(_SPACED_PER_PARTED * parted, evidence.baskets // 2, 1)
    # Names often hold a comma and a space, and seldom one of the others.
    return bare > parted if mark == "," else 2 * holding > parted


def _parted_by(mark: str) -> Proposal:
    return Proposal(f"text with {NAMES[mark]}", {"separator": mark})


CHECKS = (escaped_quotes, row_count, cut_pairs, other_separators, unusual_separators)
