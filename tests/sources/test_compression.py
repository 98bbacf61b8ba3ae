"""Compressed files of several frames."""

import bz2
import lzma
import re

import pytest

import streamfim
from streamfim.sources.compression import zstd
from tests.runtime.test_budget import peak_of
from tests.support import COMMAND, MIB, assert_refused, command, spelt


def long_frame(text, window_log, times=1):
    """As `zstd --long` makes from a pipe: it does not state its content's size."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    return b"".join(packer.compress(text) for _ in range(times)) + packer.flush()


@pytest.mark.parametrize("padding", [0, 4, 400_000])
def test_padding_between_xz_streams(write, padding):
    data = lzma.compress(b"tea\n") + bytes(padding) + lzma.compress(b"jam\n") + bytes(padding)
    assert spelt(streamfim.mine(write("in.xz", data))) == {"tea": 1, "jam": 1}


@pytest.mark.parametrize("pack", [lzma.compress, bz2.compress, zstd.compress])
def test_a_later_frame_must_be_whole(write, pack):
    good = pack(b"tea\n")
    assert spelt(streamfim.mine(write("in", good * 3000 + pack(b"")))) == {"tea": 3000}
    for later in (b"?" + good[1:], good[:4] + b"\xff" + good[5:], good[:-1], good[:2], b"tea\n"):
        with pytest.raises(streamfim.InputError, match="truncated or damaged"):
            streamfim.mine(write("in", good + later))


def test_skippable_zstd_frames(write):
    skipped = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    assert spelt(streamfim.mine(write("in", (skipped + zstd.compress(b"tea\n")) * 2 + skipped))) == {"tea": 2}


def test_a_long_window_is_read_if_the_budget_allows(write):
    assert spelt(streamfim.mine(write("in.zst", long_frame(b"tea\n", 28)), memory="1GiB")) == {"tea": 1}


@pytest.mark.budget
def test_a_later_frames_window_is_refused_with_a_budget_that_holds_it(write, tmp_path):
    line = b"tea" * 300 + b"\n"
    path = write("in.zst", zstd.compress(line) + long_frame(line * 1000, 27, times=160))
    refused = command("mine", path, "--memory", "256MiB", "--quiet")
    assert_refused(refused, "128 MiB window", "in.zst")
    advised = int(re.search(r"--memory (\d+)MiB", refused.stderr)[1])
    peak, messages = peak_of([*COMMAND, "mine", path, "--memory", f"{advised}MiB", "-o", tmp_path / "out.csv"])
    assert peak <= advised * MIB
    assert "160,001 baskets" in messages


def test_a_later_xz_streams_window_is_granted_too(write):
    large = lzma.compress(b"jam\n", filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 96 * MIB, "mf": lzma.MF_HC3}])
    path = write("in.xz", lzma.compress(b"tea\n") + large)
    assert spelt(streamfim.mine(path, memory="1GiB")) == {"tea": 1, "jam": 1}
    with pytest.raises(streamfim.LimitError, match="96 MiB window"):
        streamfim.mine(path, memory="256MiB")


def test_an_xz_block_cannot_outgrow_the_grant_of_the_first(write):
    small, large = (lzma.compress(b"tea\n", preset=preset) for preset in (0, 6))
    header, index_and_footer = 12, 8 + 12
    with pytest.raises(streamfim.LimitError, match="larger window than its first"):
        streamfim.mine(write("in.xz", small[:-index_and_footer] + large[header:]))
