"""PCY's bucket counters, and the bitsets that they shrink to.

A bitset's first byte says into how many equal tables it is divided, and its second gives the first one's seed.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamfim.stores import (
    BITSET,
    COUNT_STORE,
    I64,
    U8,
    U32,
    Block,
    Filter,
    Sets,
    Site,
    atomic_add,
    helper,
    kernel,
    pair_batches,
    prefetch,
    signed,
    unsigned,
)

_PREAMBLE = 2
"""The bytes before a bitset's bits."""
_PREFETCH_PAIRS = 48
"""How far ahead to ask for a bucket, so that it has come from main memory when its turn comes."""
_BUCKETS_AT_ONCE = 1 << 20
"""Keeps exported blocks and numpy's temporary arrays to a few MiB."""
_MOST_BUCKETS = (1 << 32) - 1
"""A bucket's number has 32 bits."""


def counter_bytes(min_count: int | None) -> int:
    """A counter stops at half of its range, which leaves room for the threads that race past it."""
    return 1 if min_count is not None and min_count <= 127 else 2


class Buckets(Filter):
    """Tables of saturating counters. All threads share them, so their number does not shrink as threads are added."""

    def __init__(self, site: Site, memory: int, min_count: int | None, tables: int, earlier: Sequence[U8]) -> None:
        self._site, self._earlier = site, earlier
        self._seed = sum(int(bitset[0]) for bitset in earlier)
        width = counter_bytes(min_count)
        per_table = max(8, min(memory // width // tables, _MOST_BUCKETS) // 8 * 8)
        self._counters = site.ledger.zeros(COUNT_STORE, (tables, per_table), f"u{width}")
        self._full = 1 << 8 * width - 1

    def add(self, baskets: Sets, thread: int) -> None:
        for pairs in pair_batches(baskets):
            self._site.check()
            pairs = sifted(pairs, self._earlier)
            for seed, counters in enumerate(self._counters, self._seed):
                buckets = buckets_of(pairs, seed, len(counters))
                _increment(buckets, counters.itemsize.bit_length() + 2, counters.view(np.uint32))

    def export(self) -> Iterator[Block]:
        counters = self._counters.reshape(-1)
        for start in range(0, len(counters), _BUCKETS_AT_ONCE):
            yield [np.array([start]), counters[start : start + _BUCKETS_AT_ONCE]]

    def merge(self, block: Block) -> None:
        counters = self._counters.reshape(-1)[block[0][0] :][: len(block[1])]
        counters[:] = np.minimum(counters.astype(np.uint32) + block[1], self._full)

    def bitset(self, min_count: int) -> U8:
        counters = self._counters.reshape(-1)
        bitset = self._site.ledger.zeros(BITSET, _PREAMBLE + len(counters) // 8, np.uint8)
        bitset[:_PREAMBLE] = len(self._counters), self._seed
        for start in range(0, len(counters), _BUCKETS_AT_ONCE):
            is_frequent = counters[start : start + _BUCKETS_AT_ONCE] >= min(min_count, self._full)
            bitset[_PREAMBLE + start // 8 :][: len(is_frequent) // 8] = np.packbits(is_frequent, bitorder="little")
        return bitset


def sifted(pairs: I64, bitsets: Sequence[U8], hashes: U32 | None = None) -> I64:
    """The pairs whose buckets are all frequent. They are pairs of hashes, or of ranks that have these."""
    for bitset in bitsets:
        for seed, bits in enumerate(bitset[_PREAMBLE:].reshape(int(bitset[0]), -1), int(bitset[1])):
            pairs = pairs[: _sift(pairs, buckets_of(pairs, seed, 8 * len(bits), hashes), bits)]
    return pairs


def buckets_of(pairs: I64, seed: int, count: int, hashes: U32 | None = None) -> U32:
    if hashes is not None:
        # Apart from the hashing, so that that loop can use vector instructions.
        _look_up_hashes(pairs, hashes, pairs := np.empty_like(pairs))
    _hash_pairs(pairs, seed, count, buckets := np.empty(len(pairs), np.uint32))
    return buckets


@helper
def _times(value: np.uint32, factor: int) -> np.uint32:
    return np.uint32(np.uint32(value) * np.uint32(factor))


@helper
def _rotated(value: np.uint32, distance: int) -> np.uint32:
    return np.uint32(value << distance | value >> 32 - distance)


@helper
def _absorbed(state: np.uint32, word: np.uint32) -> np.uint32:
    """One round of MurmurHash3_x86_32. The constants here and in `_bucket` are that algorithm's."""
    state = np.uint32(state ^ _times(_rotated(_times(word, 0xCC9E_2D51), 15), 0x1B87_3593))
    return np.uint32(_times(_rotated(state, 13), 5) + np.uint32(0xE654_6B64))


@helper
def _bucket(one: np.uint32, other: np.uint32, seed: int, count: int) -> np.uint32:
    """MurmurHash3_x86_32 of the two hashes, the lower first, scaled to `count`."""
    state = _absorbed(_absorbed(np.uint32(seed), min(one, other)), max(one, other))
    state = np.uint32(state ^ 8)
    state = _times(state ^ state >> 16, 0x85EB_CA6B)
    state = _times(state ^ state >> 13, 0xC2B2_AE35)
    return np.uint32(unsigned(np.uint32(state ^ state >> 16)) * unsigned(count) >> unsigned(32))


@kernel
def _look_up_hashes(ranks: I64, hashes: U32, pairs: I64) -> None:
    for index in range(len(pairs)):
        pairs[index] = signed(hashes[np.uint32(ranks[index] >> 32)]) << 32 | hashes[np.uint32(ranks[index])]


@kernel
def _hash_pairs(pairs: I64, seed: int, count: int, buckets: U32) -> None:
    for index in range(len(pairs)):
        buckets[index] = _bucket(np.uint32(pairs[index] >> 32), np.uint32(pairs[index]), seed, count)


@kernel
def _increment(buckets: U32, bits_log2: int, words: U32) -> None:
    """The counters have `1 << bits_log2` bits, and lie side by side in `words`."""
    top_bit = (1 << bits_log2) - 1
    for index in range(len(buckets)):
        ahead = signed(buckets[unsigned(min(index + _PREFETCH_PAIRS, len(buckets) - 1))])
        prefetch(words, ahead << bits_log2 >> 5)
        bit = signed(buckets[index]) << bits_log2
        if not words[unsigned(bit >> 5)] >> (bit & 31) + top_bit & 1:
            atomic_add(words, bit >> 5, np.uint32(1 << (bit & 31)))


@kernel
def _sift(pairs: I64, buckets: U32, bits: U8) -> int:
    kept = 0
    for index in range(len(pairs)):
        prefetch(bits, buckets[unsigned(min(index + _PREFETCH_PAIRS, len(buckets) - 1))] >> 3)
        pairs[unsigned(kept)] = pairs[index]
        kept += bits[unsigned(buckets[index] >> 3)] >> (buckets[index] & 7) & 1
    return kept
