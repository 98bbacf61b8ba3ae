"""Cutting a stream of pieces into batches of an even size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from streamfim.jit.types import I64

Piece = TypeVar("Piece")


def rebatched(
    pieces: Iterable[tuple[Piece, I64]],
    size: int,
    cut: Callable[[Piece, int, int], Piece],
    join: Callable[[list[Piece]], Piece],
) -> Iterator[Piece]:
    """Each piece comes with its rows' offsets, in any unit. A batch ends with the row that brings it to `size`.

    So the batches depend on the rows alone, and not on how threads happened to divide them into pieces.
    """
    held, room = list[Piece](), size
    for piece, offsets in pieces:
        start, rows = 0, len(offsets) - 1
        while offsets[-1] - offsets[start] >= room:
            stop = int(offsets.searchsorted(offsets[start] + room))
            yield join([*held, cut(piece, start, stop)])
            held, room, start = [], size, stop
        held += [cut(piece, start, rows)] if start < rows else []
        room -= offsets[-1] - offsets[start]
    if held:
        yield join(held)
