"""PCY and its variations: only pairs whose hash buckets are frequent get counted."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from streamfim.stores import U8, Cost, Filter, PairTally, Site, Workload

from .buckets import Buckets, counter_bytes, sifted
from .triples import SECONDS_PER_TRIPLE, LmdbStore, Triples

_SECONDS_PER_INCREMENT, _SECONDS_PER_TEST, _SECONDS_PER_BYTE = 5e-9, 3e-9, 0.3e-9
"""About what it takes to add a pair to a bucket, to test it in a bitset, and to clear and scan a byte."""
_FEWEST_BYTES = 4096
"""One page, so that a tiny input does not crowd into a few buckets."""
_LARGEST_COUNT = 1 << 15
"""Where a two-byte counter stops."""
_BUCKET_SHARE = 0.85
"""The rest is for the bitset, which is made while the counters are still there."""


class PcyStore(LmdbStore):
    """One sweep hashes pairs into buckets, and the next counts the pairs of frequent buckets as triples."""

    stages = 1
    tables = 1

    @classmethod
    def cost(cls, workload: Workload) -> Cost:
        size, heavy = cls._bucket_bytes(workload), _share_in_frequent_pairs(workload)
        buckets = max(1, size // counter_bytes(workload.min_count) // cls.tables)
        seconds, light = 0.0, 1 - heavy
        for stage in range(cls.stages):
            hashed = workload.pairs * (heavy + light)
            tests = workload.pairs * _SECONDS_PER_TEST * (stage > 0)
            seconds += workload.sweep_seconds + tests + cls.tables * hashed * _SECONDS_PER_INCREMENT
            seconds += size * _SECONDS_PER_BYTE
            light *= _chance_of_passing(workload, light, heavy, buckets) ** cls.tables
        survivors = workload.pairs * (heavy + light)
        seconds += workload.sweep_seconds + workload.pairs * _SECONDS_PER_TEST + survivors * SECONDS_PER_TRIPLE
        reason = (
            f"the mean bucket load is {workload.pairs / buckets:,.1f} against a threshold of "
            f"{workload.min_count:,}, so about {heavy + light:.0%} of the occurrences pass"
        )
        scratch = LmdbStore.cost(dataclasses.replace(workload, pairs=survivors)).scratch
        return Cost(seconds, size, reason, cls.stages, scratch=scratch if scratch > workload.memory else 0)

    @classmethod
    def early_filter(cls, site: Site, memory: int, min_count: int | None) -> Filter:
        return Buckets(site, int(memory * _BUCKET_SHARE), min_count, cls.tables, ())

    def filter(self, bitsets: Sequence[U8]) -> Filter:
        size = self._bucket_bytes(self.workload)
        return Buckets(self.site, size, self.workload.min_count, self.tables, bitsets)

    def counter(self, sweep: int, bitsets: Sequence[U8]) -> PairTally:
        memory = max(0, self.workload.memory - sum(bitset.nbytes for bitset in bitsets))
        sift = functools.partial(sifted, bitsets=bitsets, hashes=self.hashes())
        return Triples(self.site, self.workload, memory, always_write=False, sift=sift)

    @classmethod
    def _bucket_bytes(cls, workload: Workload) -> int:
        """Once the mean load is an eighth of the threshold, more buckets only cost cache misses."""
        enough = cls.tables * min(8 * workload.pairs / workload.min_count, 8 * workload.possible_pairs)
        # Each earlier stage has left a bitset, of up to an eighth of its counters' size.
        most = workload.memory * _BUCKET_SHARE * (1 - (cls.stages - 1) / 8)
        return int(min(most, _FEWEST_BYTES + enough * counter_bytes(workload.min_count)))


class MultistageStore(PcyStore):
    """A second sweep hashes only the pairs that passed the first."""

    stages = 2


class MultihashStore(PcyStore):
    """Two tables of half the size, filled in one sweep."""

    tables = 2


def _share_in_frequent_pairs(workload: Workload) -> float:
    """Of all occurrences, those of pairs that would be frequent even if items were independent."""
    counts = workload.counts.astype(float)
    partners = (-counts).searchsorted(-workload.min_count * workload.baskets / counts, "right")
    return float((counts * np.append(0, counts.cumsum())[partners]).sum() / max(1, counts.sum() ** 2))


def _chance_of_passing(workload: Workload, light: float, heavy: float, buckets: int) -> float:
    """That a rare pair's bucket fills up: by the crowd of rare pairs, or through one frequent pair."""
    load, threshold = workload.pairs * light / buckets, min(workload.min_count, _LARGEST_COUNT)
    repeats = max(1, min(threshold / 2, workload.pairs / max(1, workload.possible_pairs)))
    # The other pairs in its bucket are Poisson in number, and each brings `repeats` occurrences.
    others, needed = max(1e-9, load / repeats), np.arange(max(0, math.ceil(threshold / repeats) - 1))
    crowded = 1 - float(np.exp(needed * math.log(others) - others - np.log(needed.clip(1)).cumsum()).sum())
    return min(1.0, crowded + workload.pairs * heavy / workload.min_count / buckets / 4)
