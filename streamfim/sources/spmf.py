"""SPMF's text form: numbers for items, `@ITEM=7=milk` lines that name them, and comments."""

import re

import numpy as np
import pyarrow as pa

from streamfim.arrays.name_table import NameTable
from streamfim.arrays.spans import Spans, Tokens
from streamfim.dataset.renaming import Renaming
from streamfim.errors import InputError
from streamfim.jit.types import NONE
from streamfim.sources.dialect import SAMPLE_BYTES
from streamfim.sources.reading import Baskets, Reading, Tasks
from streamfim.sources.text import Chunk, TextFile
from streamfim.sources.tokenise import PADDING

_SIGN = re.compile(rb"(?:\s|[#%][^\r\n]*)*+@(CONVERTED_FROM_|ITEM=)")
_NOT_A_BASKET = re.compile(rb"(?<![^\r\n])(?:@ITEM=([^=\r\n]+)=([^\r\n]*)|[@#%][^\r\n]*)(?:\r\n|\r|\n)")


def is_spmf(text: TextFile) -> bool:
    return bool(_SIGN.match(text.peek(SAMPLE_BYTES)))


def tasks(reading: Reading, text: TextFile) -> Tasks:
    """A name may be given just before its first use, so the chunks are cut into items in order."""
    reading.set_item_type(text.name, pa.string())
    reading.describe("SPMF text, one basket a row")
    renaming, used = Renaming(reading.context.ledger, text.name), NameTable(reading.context.ledger)
    for chunk in text.chunks():
        content = chunk.checked_text().tobytes()
        if re.search(rb"[@#%]", content):
            named = [(number.decode(), name.decode()) for number, name in _NOT_A_BASKET.findall(content) if number]
            numbers, names = (Spans.of_texts([pair[side].strip() for pair in named]) for side in (0, 1))
            for late in np.flatnonzero(used.find(numbers) != NONE)[:1].tolist():
                raise InputError(f"{text.name} names item {numbers.text(late)} after using it. Move @ITEM lines up.")
            renaming.extend(numbers, names)
            chunk = Chunk(text, np.frombuffer(bytearray(_NOT_A_BASKET.sub(b"", content) + bytes(PADDING)), np.uint8), 1)
        if chunk.size:
            with chunk.rows() as rows:
                used.add(rows.names)
                items = renaming.apply(rows.names)
            yield iter([Baskets(Tokens(items, rows.offsets), keep_empty=False)])
