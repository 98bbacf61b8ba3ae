"""The kernel against a plain Python reader, on random bytes and at every chunk boundary."""

import contextlib
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamfim import InputError
from streamfim.config.job import Job
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from streamfim.sources.reading import Reading
from streamfim.sources.stream import Stream
from streamfim.sources.text import TextFile

PIECES = ["a", "b7", " ", "\t", ",", ",", '"', '""', '",', ',"', "\n", "\r", "\r\n", "é", "!", "x" * 61]
texts = st.lists(st.sampled_from(PIECES) | st.characters(min_codepoint=1, max_codepoint=0x2FF), max_size=40).map(
    "".join
)


def plain_reader(text, separator):
    """Rows of cells, or None if a quote is left open."""
    text += "" if text.endswith(("\n", "\r")) or not text else "\n"
    if separator == " ":
        lines = re.split("\r\n|\r|\n", text)[:-1]
        words = [re.findall('"((?:[^"]|"")*+)"(?![^ \t])|([^ \t]+)', line) for line in lines]
        return [[bare or quoted.replace('""', '"') for quoted, bare in row] for row in words]
    blanks = " " if separator == "\t" else " \t"
    end = f"(?P<end>{separator}|\r\n|\r|\n)"
    quoted = re.compile(f'[{blanks}]*"(?P<cell>(?:[^"]|"")*+)"[{blanks}]*{end}')
    closed_early = re.compile(f'[{blanks}]*"(?:[^"{separator}\r\n]|"")*+"')
    bare = re.compile(f"(?P<cell>[^{separator}\r\n]*){end}")
    rows, position = [[]], 0
    while position < len(text):
        if found := quoted.match(text, position):
            cell = found["cell"].replace('""', '"')
        elif text[position:].lstrip(blanks).startswith('"') and not closed_early.match(text, position):
            return None
        else:
            found = bare.match(text, position)
            cell = found["cell"]
        rows[-1].append(cell.strip(" \t"))
        rows += [] if found["end"] == separator else [[]]
        position = found.end()
    return rows[:-1]


def kernel_reader(path, separator, chunk_bytes):
    reading = Reading(Context(Budget.divide(None, 1), WorkFolder(None)), Job())
    reading.cells_per_chunk = -(-chunk_bytes // 2)
    found = []
    with contextlib.closing(Stream(reading.context, str(path))) as stream:
        text = TextFile(reading, stream)
        text.separator, text.chunk_bytes = separator, chunk_bytes
        for chunk in text.chunks(may_grow=True):
            with chunk.rows() as rows:
                found += map(rows.row, range(rows.size))
    return found


@settings(max_examples=400)
@given(texts, st.sampled_from([",", "\t", " "]))
@example('"a\r\nb",' + "x" * 55 + '\r\n"' + "y" * 70 + '""",z', ",")
def test_the_kernel_equals_a_plain_reader_at_every_chunk_size(tmp_path, text, separator):
    (tmp_path / "text").write_bytes(text.encode())
    expected = plain_reader(text, separator)
    for chunk_bytes in range(1, min(len(text.encode()), 140) + 2):
        if expected is None:
            with pytest.raises(InputError, match="quote"):
                kernel_reader(tmp_path / "text", separator, chunk_bytes)
        else:
            assert kernel_reader(tmp_path / "text", separator, chunk_bytes) == expected
