"""Finding each basket's best rules, through a trie of antecedents.

Rules come best first, a batch at a time, so any number of them can be matched: a later batch only fills
the places that earlier ones left open.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members
from streamfim.dataset.dataset import Dataset
from streamfim.jit.intrinsics import MIXER, part, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U8, U32, Bools, I64Matrix, U32Matrix, unsigned
from streamfim.memory import shares
from streamfim.memory.ledger import RULES
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.sweep import Recoder
from streamfim.results.rows import ResultRows, piece_items
from streamfim.runtime.context import Context
from streamfim.scratch.spool import Spool, batches

IF_ABSENT, IF_PRESENT, ALWAYS = 1, 2, 3
"""When a rule may offer its item, by whether the basket has it."""

_BYTES_PER_ITEM_ID = 136
_BASKETS_PER_CALL = 2048
_NO_OFFER = _OTHERS = 1 << 62
_KEY, _CHILD = range(2)
_FIRST_OFFER, _BEST_BELOW, _ITEMS_BELOW = range(3)
"""The columns of a trie's edges and of its nodes."""


class _Trie(NamedTuple):
    """An *offer* is one item of a rule's consequent. Offers are numbered in the rules' order."""

    edges: I64Matrix
    """A hash table from `parent << 32 | item_id`, plus one, to the child."""
    nodes: I64Matrix
    """For each node, its first offer, the first offer of any node under it, and the bits of all their items."""
    next_offer: I64
    items: U32
    conditions: U8
    bits: I64
    """A bit for each of the most offered items. The others have none, and their offers set `_OTHERS`."""


class Matcher:
    """A trie of some rules' antecedents. `condition` says when a rule may offer its item."""

    def __init__(self, context: Context, rules: ResultRows, items: int, condition: int) -> None:
        self.rules = rules
        antecedents, consequents = rules.side(0), rules.side(1)
        self.rule_of = np.repeat(np.arange(rules.size), consequents.lengths)
        self.conditions = np.full(len(self.rule_of), condition, np.uint8)
        self._context = context
        context.ledger.charge(RULES, 24 * len(rules.sets.items) + 2 * rules.statistics.nbytes, self)
        offered = np.bincount(consequents.items, minlength=items)
        bits, most_offered = np.zeros(items, np.int64), np.argsort(-offered)[: 62 if condition == IF_ABSENT else 0]
        bits[most_offered] = 1 << np.arange(len(most_offered))
        self._trie = _Trie(
            context.ledger.zeros(RULES, (1 << (3 * len(antecedents.items) // 2).bit_length(), 2), np.int64),
            context.ledger.zeros(RULES, (len(antecedents.items) + 1, 3), np.int64),
            np.empty(len(self.rule_of), np.int64),
            consequents.items,
            self.conditions,
            bits,
        )
        _build(self._trie, antecedents, self.rule_of)

    @property
    def items(self) -> U32:
        return self._trie.items

    def match(self, baskets: Sets, taken: U32Matrix) -> tuple[I64, I64, I64]:
        """Fills the open places in `taken` with items. Returns the basket, place and offer of each."""
        offers = np.full(taken.shape, _NO_OFFER)
        stack = np.empty((int(baskets.lengths.max(initial=0)) + 2, 2), np.int64)
        is_held = np.zeros(len(self._trie.bits), np.bool_)
        for start in range(0, baskets.size, _BASKETS_PER_CALL):
            self._context.check()
            rows = slice(start, start + _BASKETS_PER_CALL)
            _match(self._trie, baskets.slice(rows.start, rows.stop), taken[rows], offers[rows], is_held, stack)
        rows_found, places = np.nonzero(offers != _NO_OFFER)
        return rows_found, places, offers[rows_found, places]


class Places:
    """The baskets, with the items that each has been given so far."""

    def __init__(self, context: Context, dataset: Dataset, top: int) -> None:
        self.context, self._shard, self._top, self.items = context, dataset.shard, top, len(dataset.dictionary)
        everything = ConditionalDatabase.of_all(dataset.dictionary.counts, dataset.dictionary.baskets)
        self._recoder = Recoder(context, dataset.shard, everything, shortest=0)
        self._taken: Spool | None = None

    def sweep(self, matcher: Matcher, use: Callable[["Matches"], None], keep: bool) -> None:
        """With `keep`, the places that are filled stay so for later sweeps."""
        context, earlier, now = self.context, self._taken, self.context.spool()
        step = max(1, piece_items(context) // (16 * self._top))
        entries = {} if earlier is None else earlier.by_key()

        def work(block: int, thread: int) -> None:
            baskets = self._recoder.read(range(block, block + 1))
            for start in range(0, baskets.size, step):
                piece = baskets.slice(start, start + step)
                fresh = np.full((piece.size, self._top), NONE, np.uint32)
                taken = fresh if earlier is None else earlier.read(entries[block, start])[0]
                use(Matches(block, start, piece, *matcher.match(piece, taken)))
                if keep:
                    now.put((block, start), taken)
            context.profile.advance(int(self._recoder.index["nbytes"][block]))

        context.profile.begin_sweep(self._shard.nbytes)
        with context.buffers(context.share(shares.MATCHING, 64 << 20)):
            context.each(range(len(self._recoder.index)), work)
        self._taken = now if keep else earlier


class Matches(NamedTuple):
    """The places that were filled in some baskets: for each its basket's row, its place and its offer."""

    block: int
    start: int
    """The first basket's place in the block."""
    baskets: Sets
    rows: I64
    places: I64
    offers: I64


def rule_batches(context: Context, ordered: Spool) -> Iterator[tuple[ResultRows, bool]]:
    """As many rules at a time as fit, and whether more follow."""
    remaining = len(ordered)
    for entries in batches(ordered.index, context.total(shares.RULE_TRIE) // _BYTES_PER_ITEM_ID):
        remaining -= len(entries)
        yield ResultRows.read(ordered, entries), remaining > 0


@helper
def _edge(edges: I64Matrix, node: int, item_id: int) -> I64:
    key = (node << 32 | item_id) + 1
    slot = shift_right(key * MIXER, 32)
    while True:
        edge = edges[unsigned(slot & len(edges) - 1)]
        if edge[_KEY] == key or edge[_KEY] == 0:
            return edge
        slot += 1


@kernel
def _build(trie: _Trie, antecedents: Sets, rule_of: I64) -> None:
    """From the last offer to the first, so that each node's list ends up in order."""
    nodes = 1
    trie.nodes[0, _FIRST_OFFER] = _NO_OFFER
    for offer in range(len(rule_of) - 1, -1, -1):
        start, node = antecedents.offsets[rule_of[offer]], 0
        for item_id in part(antecedents.items, start, antecedents.offsets[rule_of[offer] + 1] - start):
            edge = _edge(trie.edges, node, item_id)
            if edge[_KEY] == 0:
                edge[_KEY], edge[_CHILD], trie.nodes[nodes, _FIRST_OFFER] = (node << 32 | item_id) + 1, nodes, _NO_OFFER
                nodes += 1
            node = edge[_CHILD]
            trie.nodes[node, _BEST_BELOW] = offer
            trie.nodes[node, _ITEMS_BELOW] |= trie.bits[trie.items[offer]] or _OTHERS
        trie.next_offer[offer], trie.nodes[node, _FIRST_OFFER] = trie.nodes[node, _FIRST_OFFER], offer


@helper
def _admit(taken: U32, offers: I64, first_open: int, item: int, offer: int) -> None:
    """Keeps the places in order of their offers, with each item once."""
    place = len(taken) - 1
    for index in range(len(taken)):
        if taken[index] == item:
            if index < first_open or offers[index] < offer:
                return
            place = index
    while place > first_open and offers[place - 1] > offer:
        taken[place], offers[place] = taken[place - 1], offers[place - 1]
        place -= 1
    taken[place], offers[place] = item, offer


@helper
def _has_better(trie: _Trie, node: int, held: int, taken: U32, offers: I64, first_open: int) -> bool:
    """Whether an offer under the node might beat the last place, with an item that is not settled already."""
    best = trie.nodes[node, _BEST_BELOW]
    if best >= offers[-1]:
        return False
    for place in range(len(taken)):
        if place < first_open or offers[place] < best:
            held |= trie.bits[taken[place]]
    return trie.nodes[node, _ITEMS_BELOW] & ~held != 0


@kernel
def _match(trie: _Trie, baskets: Sets, taken: U32Matrix, offers: I64Matrix, is_held: Bools, stack: I64Matrix) -> None:
    """Walks each basket's subsets that are in the trie, skipping branches with nothing better to offer."""
    for row in range(len(taken)):
        items = members(baskets, row)
        first_open = 0
        while first_open < taken.shape[1] and taken[row, first_open] != NONE:
            first_open += 1
        if first_open == taken.shape[1]:
            continue
        held = 0
        for item in items:
            is_held[item] = True
            held |= trie.bits[item]
        depth = node = position = 0
        while position < len(items) or depth:
            if position == len(items):
                depth -= 1
                node, position = stack[depth, 0], stack[depth, 1]
                continue
            child = _edge(trie.edges, node, items[unsigned(position)])[_CHILD]
            position += 1
            if child and _has_better(trie, child, held, taken[row], offers[row], first_open):
                offer = trie.nodes[child, _FIRST_OFFER]
                while offer < offers[row, -1]:
                    if trie.conditions[offer] & (IF_PRESENT if is_held[trie.items[offer]] else IF_ABSENT):
                        _admit(taken[row], offers[row], first_open, trie.items[offer], offer)
                    offer = trie.next_offer[offer]
                stack[depth, 0], stack[depth, 1] = node, position
                depth, node = depth + 1, child
        for item in items:
            is_held[item] = False
