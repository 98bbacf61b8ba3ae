"""The pairs of items in baskets, in flat batches, for count stores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.sets import Sets, members
from streamfim.jit.intrinsics import part
from streamfim.jit.kernel import kernel
from streamfim.jit.types import I64, U32, signed

BATCH_PAIRS = 1 << 17

_SHORT = 32
_LATER, _EARLIER = (positions.astype(np.uint8) for positions in np.tril_indices(_SHORT, -1))


class Pairs(NamedTuple):
    """Counted pairs of ranks, in order of `rarer` and then of `commoner`, which is the lower rank."""

    rarer: U32
    commoner: U32
    counts: I64


def pair_batches(baskets: Sets) -> Iterator[I64]:
    """Every pair, as `higher << 32 | lower`. The batches share one buffer."""
    pairs = np.empty(BATCH_PAIRS + max(int(baskets.lengths.max(initial=0)), len(_LATER)), np.int64)
    basket = position = 0
    while basket < baskets.size:
        count, basket, position = _list_pairs(baskets, basket, position, pairs)
        yield pairs[:count]


@kernel
def _list_pairs(baskets: Sets, basket: int, position: int, pairs: I64) -> tuple[int, int, int]:
    """Returns the number of pairs, and the basket and the position in it to go on from."""
    count = 0
    while basket < len(baskets.offsets) - 1 and count < BATCH_PAIRS:
        items = members(baskets, basket)
        if len(items) <= _SHORT:
            # One flat loop, since the ends of two short nested ones are mispredicted again and again.
            listed = part(pairs, count, len(items) * (len(items) - 1) >> 1)
            for pair in range(len(listed)):
                one, other = signed(items[_LATER[pair]]), signed(items[_EARLIER[pair]])
                listed[pair] = max(one, other) << 32 | min(one, other)
            count += len(listed)
        else:
            while position < len(items):
                if count >= BATCH_PAIRS:
                    return count, basket, position
                one, listed = signed(items[position]), part(pairs, count, position)
                for earlier in range(position):
                    listed[earlier] = max(one, signed(items[earlier])) << 32 | min(one, signed(items[earlier]))
                count, position = count + position, position + 1
        basket, position = basket + 1, 0
    return count, basket, position
