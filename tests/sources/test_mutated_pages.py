"""A damaged Parquet page gives its rows or a message, and never a traceback."""

import contextlib
import io
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfim import InputError
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from streamfim.sources import footer, pages
from streamfim.sources.page_headers import pages_of
from streamfim.sources.parquet import ParquetFile
from tests.sources.mutation import mutants

PIECES = [
    b"\0",
    b"\x1c" * 20,
    b"\xff" * 12,
    b"\xfe\xff\xff\xff\x07",
    b"\x18\xff\xff\x03",
    b"\x15\x01",
    b"\x11",
    b"\x19",
]
TABLE = pa.table({"items": [[f"item {at % 70}", None, "tea"][: at % 4] for at in range(200)]})
ENCODINGS = [{"dictionary_pagesize_limit": 200}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}]


def originals(in_headers, **options):
    found = []
    for version, codec, encoding in itertools.product(["1.0", "2.0"], ["none", "lz4"], ENCODINGS):
        file = io.BytesIO()
        small = {"data_page_size": 100, "write_batch_size": 40, "write_statistics": False}
        pq.write_table(TABLE, file, data_page_version=version, compression=codec, **small, **encoding, **options)
        positions, end = [], 4
        for page in pages_of(file, pq.read_metadata(file).row_group(0).column(0)):
            positions += range(end, page.start) if in_headers else range(page.start, page.start + page.stored)
            end = page.start + page.stored
        found.append((file.getvalue(), positions))
    return found


def rows_of(path, rng):
    """With very many threads no chunk counts as small, so that every header is read."""
    context = Context(Budget(1 << 30, rng.choice([1, 1 << 20]), 1 << 26, 1 << 26), WorkFolder(None))
    try:
        batches = ParquetFile(context, str(path)).batches(["items"], cells=rng.choice([20, 10_000]))
        return [row for batch in batches for row in batch["items"].to_pylist()]
    except InputError as error:
        assert str(error).isprintable()
        return None


def test_damaged_headers(write):
    found = [rows_of(write("in.parquet", content), rng) for content, rng in mutants(originals(True), 10, PIECES)]
    assert None in found
    assert all(rows is None or len(rows) == len(TABLE) for rows in found)


def test_damaged_pages_with_checksums_are_never_misread(write):
    for content, rng in mutants(originals(False, write_page_checksum=True), 5, PIECES):
        assert rows_of(write("in.parquet", content), rng) in (None, TABLE["items"].to_pylist())


def test_damaged_footers_are_sized_or_refused():
    files = [content for content, _ in originals(True)]
    footers = [(file, range(len(file) - 8 - int.from_bytes(file[-8:-4], "little"), len(file))[:100]) for file in files]
    for content, _ in mutants(footers, 10, PIECES):
        with contextlib.suppress(ValueError):
            assert 0 <= footer.parsed_bytes(io.BytesIO(content)) <= 4000 * len(content)


def test_the_kernels_stay_within_any_bytes():
    for content, rng in mutants(originals(False), 10, PIECES):
        start = rng.randrange(len(content))
        data, values = (
            np.frombuffer(bytearray(content[start : start + rng.randrange(200)]), np.uint8),
            rng.randrange(999),
        )
        assert 0 <= pages.count_rows(data, values) <= values
        assert 0 <= pages.longest_plain(data) <= len(data)
        assert 0 <= pages.longest_prefixed(data, values) <= len(data)
