"""Numbers that kernels read at the width at which they were stored, which spares widening them first."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfim.jit.intrinsics import load_word, store_word
from streamfim.jit.kernel import helper
from streamfim.jit.types import U8, padded_bytes


class Narrow(NamedTuple):
    """Unsigned numbers of up to four bytes. Kernels touch a word at a time, so more memory must follow."""

    data: U8
    width: int

    @classmethod
    def empty(cls, count: int, width: int) -> "Narrow":
        return cls(padded_bytes(count * width), width)

    @classmethod
    def of(cls, numbers: NDArray[Any]) -> "Narrow":
        return cls(numbers.view(np.uint8), numbers.itemsize)


@helper
def number_at(numbers: Narrow, index: int) -> int:
    return load_word(numbers.data, index * numbers.width) & (1 << 8 * numbers.width) - 1


@helper
def put_number(numbers: Narrow, index: int, value: int) -> None:
    position, mask = index * numbers.width, (1 << 8 * numbers.width) - 1
    store_word(numbers.data, position, load_word(numbers.data, position) & ~mask | value)
