"""A damaged compressed file gives a message, or else what the undamaged one gives."""

import bz2
import gzip
import lzma
import re

import pytest

import streamfim
from streamfim.sources.compression import MAGIC, zstd
from tests.mutation import mutants
from tests.support import spelt

PACKERS = {
    "gzip": lambda text: gzip.compress(text, mtime=0),
    "bzip2": bz2.compress,
    "xz": lambda text: lzma.compress(text, preset=1),
    "zstd": lambda text: zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1}),
}
FIRST, SECOND = b"tea,jam\n" * 30, b"oat,jam\n" * 20


@pytest.mark.parametrize("within", [24, None], ids=["header", "anywhere"])
@pytest.mark.parametrize("damaged", [0, 1], ids=["first frame", "second frame"])
@pytest.mark.parametrize("form", PACKERS)
def test_damage_is_noticed(write, form, damaged, within):
    frames, refused = [PACKERS[form](FIRST), PACKERS[form](SECOND)], 0
    expected = spelt(streamfim.mine(write("whole", FIRST + SECOND)))
    for mutant in mutants(frames[damaged], 40, within=within):
        data = mutant + frames[1] if damaged == 0 else frames[0] + mutant
        try:
            found = spelt(streamfim.mine(write("damaged", data)))
        except streamfim.InputError:
            refused += 1
            continue
        # Without its first bytes it is no compressed file, and with a whole frame gone it is another good one.
        assert found == expected or not re.match(MAGIC[form], data) or not mutant.strip(b"\0"), data
    assert refused
