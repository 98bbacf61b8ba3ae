"""Comparing each rule with those that have the same consequent and a smaller antecedent."""

from collections.abc import Iterator

import numpy as np

from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.association.subsets import SubsetCounts
from streamfim.jit.intrinsics import lowest_bit, part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, Bools
from streamfim.memory.ledger import RULES
from streamfim.results.rows import Rows, piece_labels, stored_parts
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Key, Spool

_BYTES_PER_SUBSET = 128


def compared(site: Site, rules: Spool, counts: SubsetCounts, baskets: int, drop: bool, nearest: bool) -> Spool:
    """The rules, without the redundant ones if `drop`.

    With `nearest`, only antecedents of one item less are looked at, which is cheap and catches most.
    Without it all are, and each rule's improvement on the best of them, or on no antecedent, becomes its fourth figure.
    """
    kept = site.spool()

    def requests(part: Iterator[Rows]) -> Iterator[tuple[tuple[Rows, I64], I64]]:
        for rows in part:
            lengths = rows.sets.lengths[::2]
            offsets = offsets_of(np.where(lengths > 1, lengths, 0) if nearest else (1 << lengths) - 2)
            for start, stop in ranges_within(offsets, piece_labels(site) // 2):
                piece, within = rows.slice(start, stop), offsets[start : stop + 1] - offsets[start]
                # One rule with a long antecedent can have more subsets than a piece should.
                with site.ledger.reserve(RULES, _BYTES_PER_SUBSET * max(0, int(within[-1]) - piece_labels(site) // 2)):
                    keys = np.empty(2 * within[-1], np.int64)
                    _smaller_antecedents(piece.sets, counts.words, within, nearest, keys)
                    yield (piece, within), keys

    def use(context: tuple[Rows, I64], found: I64, key: Key) -> None:
        (rows, offsets), alone, together = context, found[::2], found[1::2]
        rule = np.repeat(np.arange(rows.size), np.diff(offsets))
        best = rows.figures[:, 2] / baskets
        np.maximum.at(best, rule, together / alone)
        improvement = rows.figures[:, 0] / rows.figures[:, 1] - best
        figures = rows.figures if nearest else np.column_stack([rows.figures, improvement.view(np.int64)])
        is_redundant = np.zeros(rows.size, np.bool_)
        if drop:
            own = rows.figures[rule]
            is_redundant[rule[_is_as_confident(together, alone, own[:, 0], own[:, 1])]] = True
        Rows(rows.sets, figures).select(~is_redundant).store(kept, key)

    counts.look_up(lambda: map(requests, stored_parts(site, rules)()), use)
    return kept


def _is_as_confident(count: I64, antecedent: I64, own_count: I64, own_antecedent: I64) -> Bools:
    """Where the doubles are equal, the cross products are so close that their difference survives wrapping."""
    confidence, own = count / antecedent, own_count / own_antecedent
    return (confidence > own) | ((confidence == own) & (count * own_antecedent - antecedent * own_count >= 0))


@kernel
def _smaller_antecedents(sides: Sets, words: I64, offsets: I64, nearest: bool, keys: I64) -> None:
    """For each, its key alone and with the consequent."""
    for rule in range(len(offsets) - 1):
        start, middle, end = sides.offsets[2 * rule], sides.offsets[2 * rule + 1], sides.offsets[2 * rule + 2]
        antecedent, whole, consequent = part(sides.items, start, middle - start), 0, 0
        for label in antecedent:
            whole += words[label]
        for label in part(sides.items, middle, end - middle):
            consequent += words[label]
        pairs = part(keys, 2 * offsets[rule], 2 * (offsets[rule + 1] - offsets[rule]))
        for index in range(len(pairs) // 2):
            if nearest:
                key = whole - words[antecedent[index]]
            else:
                # Subset number `index + 1` is an earlier one, or the empty one, plus its lowest item.
                earlier = (index + 1) & index
                key = words[antecedent[lowest_bit(index + 1)]] + (pairs[2 * earlier - 2] if earlier else 0)
            pairs[2 * index], pairs[2 * index + 1] = key, key + consequent
