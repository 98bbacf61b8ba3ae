import numpy as np
import pytest

from streamfim.memory.budget import MIB, Budget
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from streamfim.scratch.partitions import PartitionWriter, new_partitions


@pytest.mark.parametrize("memory", [0, 7, 100, 1000, MIB])
def test_each_partition_gets_its_shares_whole(memory, tmp_path):
    context, rng = Context(Budget.divide(256 * MIB, 1, 20_000), WorkFolder(tmp_path)), np.random.default_rng(memory)
    partitions, expected = new_partitions(context.scratch, 5, 300), [[] for _ in range(5)]
    with PartitionWriter(partitions, memory) as writer:
        for _ in range(200):
            shares = [bytes(rng.integers(1, 256, size, np.uint8)) + b"\0" for size in rng.geometric(0.03, 5)]
            cuts = np.cumsum([0, *map(len, shares)])
            writer.write(np.frombuffer(bytearray().join(shares), np.uint8), cuts[:-1], cuts[1:])
            for wanted, share in zip(expected, shares, strict=True):
                wanted.append(share[:-1])
    assert context.ledger.held[BUFFERS] == 0
    for partition, wanted in zip(partitions, expected, strict=True):
        pieces = [piece.tobytes().split(b"\0") for piece in partition.pieces()]
        assert all(piece[-1] == b"" for piece in pieces)
        assert sorted(share for piece in pieces for share in piece[:-1]) == sorted(wanted)
