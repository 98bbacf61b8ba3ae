"""Finding each basket's best rules, through a trie of antecedents.

Rules come best first, a shard at a time, so any number of them can be matched: a later shard only fills
the places that earlier ones left open.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members, offsets_of, ranges_within
from streamfim.dataset.item_dictionary import Catalog
from streamfim.jit.intrinsics import MIXER, part, shift_right
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, NONE, U8, U32, Bools, I64Matrix, U32Matrix, unsigned
from streamfim.memory.ledger import RULES
from streamfim.mining.database import Prefix, Problem
from streamfim.mining.sweep import Recoder, Stored
from streamfim.results.rows import Rows, piece_labels
from streamfim.runtime.context import Site
from streamfim.scratch.spool import Spool

IF_ABSENT, IF_PRESENT, ALWAYS = 1, 2, 3
"""When a rule may offer its item, by whether the basket has it."""

_BYTES_PER_LABEL = 136
_BASKETS_PER_CALL = 2048
_NO_OFFER = _OTHERS = 1 << 62


class _Trie(NamedTuple):
    """An *offer* is one item of a rule's consequent. Offers are numbered in the rules' order."""

    edges: I64Matrix
    """A hash table from `parent << 32 | label`, plus one, to the child."""
    nodes: I64Matrix
    """For each node, its first offer, the first offer of any node under it, and the bits of all their items."""
    next_offer: I64
    items: U32
    conditions: U8
    bits: I64
    """A bit for each of the most offered items. The others have none, and their offers set `_OTHERS`."""


class Matcher:
    def __init__(self, site: Site, rules: Rows, items: int, condition: int) -> None:
        self.rules = rules
        antecedents, consequents = rules.side(0), rules.side(1)
        self.rule_of = np.repeat(np.arange(rules.size), consequents.lengths)
        self.conditions = np.full(len(self.rule_of), condition, np.uint8)
        self._site = site
        site.ledger.charge(RULES, 24 * len(rules.sets.items) + 2 * rules.figures.nbytes, self)
        offered = np.bincount(consequents.items, minlength=items)
        bits, most_offered = np.zeros(items, np.int64), np.argsort(-offered)[: 62 if condition == IF_ABSENT else 0]
        bits[most_offered] = 1 << np.arange(len(most_offered))
        self._trie = _Trie(
            site.ledger.zeros(RULES, (1 << (3 * len(antecedents.items) // 2).bit_length(), 2), np.int64),
            site.ledger.zeros(RULES, (len(antecedents.items) + 1, 3), np.int64),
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
            self._site.check()
            rows = slice(start, start + _BASKETS_PER_CALL)
            _match(self._trie, baskets.slice(rows.start, rows.stop), taken[rows], offers[rows], is_held, stack)
        rows_found, places = np.nonzero(offers != _NO_OFFER)
        return rows_found, places, offers[rows_found, places]


class Places:
    """The baskets, with the items that each has been given so far."""

    def __init__(self, site: Site, stored: Stored, catalog: Catalog, top: int) -> None:
        self.site, self._stored, self._top, self.items = site, stored, top, len(catalog)
        labels = np.arange(len(catalog), dtype=np.uint32)
        self._recoder = Recoder(site, stored, Problem(labels, catalog.counts, len(labels), Prefix(0)), shortest=0)
        self._taken: Spool | None = None

    def sweep(self, matcher: Matcher, use: Callable[["Matches"], None], keep: bool) -> None:
        """With `keep`, the places that are filled stay so for later sweeps."""
        site, earlier, now = self.site, self._taken, self.site.spool()
        step = max(1, piece_labels(site) // (16 * self._top))
        entries = {} if earlier is None else {(int(row[0]), int(row[1])): row for row in earlier.directory}

        def work(task: tuple[int, I64], thread: int) -> None:
            block, entry = task
            baskets = self._recoder.read(entry[None])
            for start in range(0, baskets.size, step):
                piece = baskets.slice(start, start + step)
                fresh = np.full((piece.size, self._top), NONE, np.uint32)
                taken = fresh if earlier is None else earlier.read(entries[block, start])[0]
                use(Matches(block, start, piece, *matcher.match(piece, taken)))
                if keep:
                    now.put((block, start), taken)
            site.profile.advance(int(entry[3]))

        site.profile.begin_sweep(self._stored.baskets.tape.size)
        with site.buffers(site.share(0.3, 64 << 20)):
            site.each(enumerate(self._stored.baskets.directory), work)
        self._taken = now if keep else earlier


class Matches(NamedTuple):
    block: int
    start: int
    """The first basket's place in the block."""
    baskets: Sets
    rows: I64
    places: I64
    offers: I64


def shards(site: Site, ordered: Spool) -> Iterator[tuple[Rows, bool]]:
    """As many rules at a time as fit, and whether more follow."""
    directory = ordered.directory
    for start, stop in ranges_within(offsets_of(directory[:, 4]), int(0.45 * site.working) // _BYTES_PER_LABEL):
        yield (
            Rows.joined([Rows.of_block(ordered.read(entry)) for entry in directory[start:stop]]),
            stop < len(directory),
        )


@helper
def _edge(edges: I64Matrix, node: int, label: int) -> I64:
    key = (node << 32 | label) + 1
    slot = shift_right(key * MIXER, 32)
    while True:
        edge = edges[unsigned(slot & len(edges) - 1)]
        if edge[0] == key or edge[0] == 0:
            return edge
        slot += 1


@kernel
def _build(trie: _Trie, antecedents: Sets, rule_of: I64) -> None:
    """From the last offer to the first, so that each node's list ends up in order."""
    nodes = 1
    trie.nodes[0, 0] = _NO_OFFER
    for offer in range(len(rule_of) - 1, -1, -1):
        start, node = antecedents.offsets[rule_of[offer]], 0
        for label in part(antecedents.items, start, antecedents.offsets[rule_of[offer] + 1] - start):
            edge = _edge(trie.edges, node, label)
            if edge[0] == 0:
                edge[0], edge[1], trie.nodes[nodes, 0] = (node << 32 | label) + 1, nodes, _NO_OFFER
                nodes += 1
            node = edge[1]
            trie.nodes[node, 1] = offer
            trie.nodes[node, 2] |= trie.bits[trie.items[offer]] or _OTHERS
        trie.next_offer[offer], trie.nodes[node, 0] = trie.nodes[node, 0], offer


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
    best = trie.nodes[node, 1]
    if best >= offers[-1]:
        return False
    for place in range(len(taken)):
        if place < first_open or offers[place] < best:
            held |= trie.bits[taken[place]]
    return trie.nodes[node, 2] & ~held != 0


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
            child = _edge(trie.edges, node, items[unsigned(position)])[1]
            position += 1
            if child and _has_better(trie, child, held, taken[row], offers[row], first_open):
                offer = trie.nodes[child, 0]
                while offer < offers[row, -1]:
                    if trie.conditions[offer] & (IF_PRESENT if is_held[trie.items[offer]] else IF_ABSENT):
                        _admit(taken[row], offers[row], first_open, trie.items[offer], offer)
                    offer = trie.next_offer[offer]
                stack[depth, 0], stack[depth, 1] = node, position
                depth, node = depth + 1, child
        for item in items:
            is_held[item] = False
