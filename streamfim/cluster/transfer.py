"""Moving blocks between workers, in messages of a bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamfim.memory import shares
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.scratch.partitions import Partition, Partitions
from streamfim.scratch.spool import Block, Spool
from streamfim.stores import Tally

Message = list[tuple[Any, Block]]
"""Blocks, each with what its receiver needs to know about it."""

_COPIES = 3
"""Of a round's messages: those to send, those received, and Dask's serialised copy."""
_LARGEST_MESSAGE = 32 * MIB


class Sender:
    """For each receiver, the blocks that are still to be sent."""

    def __init__(self, context: Context, queues: dict[int, Iterator[tuple[Any, Block]]]) -> None:
        self._queues = queues
        receivers = max(1, context.workers - 1)
        self._message_bytes = max(1, min(context.total(shares.TRANSFER) // _COPIES // receivers, _LARGEST_MESSAGE))
        self.bytes_sent = 0
        context.ledger.charge(BUFFERS, _COPIES * self._message_bytes * receivers, self)

    def take(self, receiver: int) -> Message:
        message, size = [], 0
        for tag, block in self._queues.get(receiver, ()):
            message.append((tag, block))
            size += sum(array.nbytes for array in block)
            if size >= self._message_bytes:
                break
        else:
            self._queues.pop(receiver, None)
        self.bytes_sent += size
        return message

    @property
    def is_empty(self) -> bool:
        return not self._queues


def take(context: Context, sender: Sender, receiver: int) -> Message:
    return sender.take(receiver)


def receive(
    context: Context, sender: Sender, deliver: Callable[[Any, Any, Block], None], target: Any, *messages: Message
) -> tuple[bool, int]:
    """Returns whether this context has sent everything, and how many bytes that was."""
    for message in messages:
        for tag, block in message:
            deliver(target, tag, block)
    return sender.is_empty, sender.bytes_sent


def send_partitions(context: Context, partitions: Partitions) -> Sender:
    def pieces(receiver: int) -> Iterator[tuple[int, Block]]:
        for index in range(receiver, len(partitions), context.workers):
            leaving = partitions[index]
            partitions[index] = Partition(context.scratch.spill_buffer(), [0], leaving.piece_bytes)
            yield from ((index, [piece]) for piece in leaving.pieces())

    return Sender(context, {receiver: pieces(receiver) for receiver in _others(context)})


def send_blocks(context: Context, spool: Spool, receivers: Sequence[int] | None = None) -> Sender:
    index = spool.index
    return Sender(
        context,
        {receiver: ((None, spool.read(entry)) for entry in index) for receiver in receivers or _others(context)},
    )


def send_tally(context: Context, tally: Tally) -> Sender:
    return Sender(context, {0: ((None, block) for block in tally.export())} if context.worker else {})


def into_partitions(partitions: Partitions, index: int, block: Block) -> None:
    partitions[index].append(block[0])


def into_spool(spool: Spool, tag: None, block: Block) -> None:
    spool.append(*block)


def into_tally(tally: Tally, tag: None, block: Block) -> None:
    tally.merge([array.copy() if not array.flags.writeable else array for array in block])


def _others(context: Context) -> list[int]:
    return [index for index in range(context.workers) if index != context.worker]
