"""Comparing each rule with those that have the same consequent and a smaller antecedent."""

from collections.abc import Iterator

import numpy as np

from streamfim.arrays.sets import Sets, offsets_of, ranges_within
from streamfim.association.subsets import SubsetCounts
from streamfim.jit.intrinsics import lowest_bit, part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, Bools
from streamfim.memory.ledger import RULES
from streamfim.results.measures import Measures
from streamfim.results.rows import ANTECEDENT_COUNT, COUNT, ResultRows, piece_items, stored_parts
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Key, Spool

_BYTES_PER_SUBSET = 128


def compared(context: Context, rules: Spool, counts: SubsetCounts, baskets: int, drop: bool, nearest: bool) -> Spool:
    """The rules, without the redundant ones if `drop`.

    With `nearest`, only antecedents of one item less are looked at, which is cheap and catches most.
    Without it all are, and each rule gains its improvement on the best of them, or on no antecedent.
    """
    kept = context.spool()

    def requests(part: Iterator[ResultRows]) -> Iterator[tuple[tuple[ResultRows, I64], I64]]:
        for rows in part:
            lengths = rows.sets.lengths[::2]
            offsets = offsets_of(np.where(lengths > 1, lengths, 0) if nearest else (1 << lengths) - 2)
            for start, stop in ranges_within(offsets, piece_items(context) // 2):
                piece, within = rows.slice(start, stop), offsets[start : stop + 1] - offsets[start]
                # One rule with a long antecedent can have more subsets than a piece should.
                with context.ledger.reserve(
                    RULES, _BYTES_PER_SUBSET * max(0, int(within[-1]) - piece_items(context) // 2)
                ):
                    keys = np.empty(2 * within[-1], np.int64)
                    _smaller_antecedents(piece.sets, counts.words, within, nearest, keys)
                    yield (piece, within), keys

    def use(batch: tuple[ResultRows, I64], found: I64, key: Key) -> None:
        (rows, offsets), alone, together = batch, found[::2], found[1::2]
        rule = np.repeat(np.arange(rows.size), np.diff(offsets))
        measures = Measures(rows.statistics, baskets)
        best = measures["consequent_support"]
        np.maximum.at(best, rule, together / alone)
        improvement = measures["confidence"] - best
        statistics = rows.statistics if nearest else np.column_stack([rows.statistics, improvement.view(np.int64)])
        is_redundant = np.zeros(rows.size, np.bool_)
        if drop:
            own = rows.statistics[rule]
            is_redundant[rule[_is_as_confident(together, alone, own[:, COUNT], own[:, ANTECEDENT_COUNT])]] = True
        ResultRows(rows.sets, statistics).select(~is_redundant).store(kept, key)

    counts.look_up(lambda: map(requests, stored_parts(context, rules)()), use)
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
        for item_id in antecedent:
            whole += words[item_id]
        for item_id in part(sides.items, middle, end - middle):
            consequent += words[item_id]
        pairs = part(keys, 2 * offsets[rule], 2 * (offsets[rule + 1] - offsets[rule]))
        for index in range(len(pairs) // 2):
            if nearest:
                key = whole - words[antecedent[index]]
            else:
                # Subset number `index + 1` is an earlier one, or the empty one, plus its lowest item.
                earlier = (index + 1) & index
                key = words[antecedent[lowest_bit(index + 1)]] + (pairs[2 * earlier - 2] if earlier else 0)
            pairs[2 * index], pairs[2 * index + 1] = key, key + consequent
