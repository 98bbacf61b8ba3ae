"""Sorting small arrays inside kernels."""

from streamfim.jit.kernel import helper
from streamfim.jit.types import I64, U32, unsigned

_SHORT = 48


@helper
def sort_descending(values: I64 | U32) -> None:
    gap = 1
    while gap < len(values) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(values)):
            value, place = values[index], index
            while place >= gap and values[unsigned(place - gap)] < value:
                values[unsigned(place)] = values[unsigned(place - gap)]
                place -= gap
            values[unsigned(place)] = value
        gap //= 3


@helper
def sort_ascending(ids: U32) -> None:
    if len(ids) <= _SHORT:
        # Insertion with min and max has no branch to mispredict.
        for index in range(1, len(ids)):
            carried = ids[index]
            for earlier in range(index):
                ids[earlier], carried = min(ids[earlier], carried), max(ids[earlier], carried)
            ids[index] = carried
        return
    sort_descending(ids)
    for index in range(len(ids) // 2):
        ids[index], ids[-1 - index] = ids[-1 - index], ids[index]
