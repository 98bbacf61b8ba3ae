"""What the pages of a column say that its rows will take, against what they do take."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim import InputError, LimitError
from streamfim.memory.budget import Budget
from streamfim.runtime.context import Context
from streamfim.scratch.folder import WorkFolder
from streamfim.sources import pages
from streamfim.sources.column_chunks import BYTES_PER_CELL, ColumnChunk
from streamfim.sources.page_headers import pages_of
from streamfim.sources.parquet import ParquetFile
from tests.support import spelt

PREFIXES = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


def load_of(path, few_cells):
    metadata = pq.read_metadata(path)
    with path.open("rb") as file:
        chunk = ColumnChunk(file, metadata.row_group(0).column(0), metadata.schema.column(0), small=0)
        return chunk.load(file, metadata.num_rows, few_cells)


def batches_of(path, cells):
    file = ParquetFile(Context(Budget.divide(None, 1), WorkFolder(None)), str(path))
    return list(file.batches(file.schema.names, cells))


def skewed_lists():
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *[1] * 3000, *rng.integers(1, 12, 3000), *rng.integers(1, 900, 200)])
    return pa.table({"items": pa.ListArray.from_arrays(offsets, rng.integers(100, size=offsets[-1]))}), offsets


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_each_pages_rows_and_values_are_counted(tmp_path, version, compression):
    (table, offsets), path = skewed_lists(), tmp_path / "in.parquet"
    pq.write_table(table, path, data_page_size=2000, data_page_version=version, compression=compression)
    load = load_of(path, few_cells=50_000)
    assert len(load.rows) > 20
    assert load.rows[-1] == len(table)
    assert (offsets[load.rows - 1][1:] < load.cells[1:]).all()
    assert (load.cells <= offsets[load.rows]).all()


def test_rows_are_weighed_within_a_page_too(tmp_path):
    table, _ = skewed_lists()
    pq.write_table(table, tmp_path / "in.parquet", data_page_size=1 << 30)
    batches = batches_of(tmp_path / "in.parquet", cells=2000)
    assert pa.Table.from_batches(batches).to_pydict() == table.to_pydict()
    assert max(len(batch["items"].flatten()) for batch in batches) < 3 * 2000


@pytest.mark.parametrize("framed", [True, False])
def test_hadoops_lz4_blocks(framed):
    parts = [b"tea jam " * 500, b"oat " * 77][: 1 + framed]
    blocks = [pa.compress(part, "lz4_raw", asbytes=True) for part in parts]
    frames = [len(part).to_bytes(4) + len(block).to_bytes(4) + block for part, block in zip(parts, blocks, strict=True)]
    stored = b"".join(frames if framed else blocks)
    assert pages.decompressed(stored, sum(map(len, parts)), "UNKNOWN").tobytes() == b"".join(parts)


def test_a_skewed_row_group_under_hadoops_codec_is_cut_evenly(tmp_path):
    """Arrow cannot write this codec, so its number is put in the footer, after the column's path."""
    (table, _), path = skewed_lists(), tmp_path / "in.parquet"
    pq.write_table(table, path, compression="lz4", data_page_size=2000)
    content = path.read_bytes()
    assert content.count(b"element\x15\x0e") == 1
    path.write_bytes(content.replace(b"element\x15\x0e", b"element\x15\x0a"))
    batches = batches_of(path, cells=2000)
    assert pa.Table.from_batches(batches).to_pydict() == table.to_pydict()
    assert max(len(batch["items"].flatten()) for batch in batches) < 3 * 2000


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize("options", [PREFIXES, {"dictionary_pagesize_limit": 20_000}])
def test_batches_of_text_are_cut_by_their_expanded_bytes(tmp_path, version, as_lists, options):
    texts = [*(["a", None, "b"] * 3000), *["x" * 900] * 6000, *(f"{at:y>300}" for at in range(3000))]
    column = [texts[at : at + 3] for at in range(0, len(texts), 3)] if as_lists else texts
    path, cells = tmp_path / "in.parquet", 4000
    pq.write_table(pa.table({"c": column}), path, data_page_version=version, data_page_size=50_000, **options)
    if options is not PREFIXES:
        with path.open("rb") as file:
            found = pages_of(file, pq.read_metadata(path).row_group(0).column(0))
            assert len({page.encoding for page in found if not page.is_dictionary}) == 2
    # Small chunks are read as dictionaries whole, which a small budget prevents here.
    context = Context(Budget(1 << 30, 64, 1 << 26, 1 << 26), WorkFolder(None))
    batches = list(ParquetFile(context, str(path)).batches(["c"], cells))
    assert [value for batch in batches for value in batch["c"].to_pylist()] == column
    sizes = [pc.sum(pc.binary_length(batch["c"].flatten() if as_lists else batch["c"])).as_py() for batch in batches]
    assert max(filter(None, sizes)) <= 3 * cells * BYTES_PER_CELL


@pytest.mark.parametrize("seed", range(20))
def test_the_longest_prefixed_value_is_never_understated(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "in.parquet"
    texts = ["x" * rng.integers(1 << seed % 12) + str(at) for at in range(rng.integers(1, 700))]
    pq.write_table(pa.table({"c": texts}), path, **PREFIXES)
    metadata = pq.read_metadata(path)
    with path.open("rb") as file:
        (page,) = pages_of(file, metadata.row_group(0).column(0))
        content = pages.read(file, page, "SNAPPY", metadata.schema.column(0), with_values=True)
    longest = max(map(len, texts))
    assert longest <= pages.longest_prefixed(content.values, page.values) <= 2 * longest


def test_a_row_that_expands_past_the_budget_is_refused(tmp_path):
    options = {"memory": "256MiB", "threads": 2}
    table = pa.table({"items": [["a"], ["x" * 2000] * 30_000]})
    pq.write_table(table, tmp_path / "prefixes.parquet", **PREFIXES)
    with pytest.raises(LimitError, match=r"--memory \d+MiB"):
        streamfim.mine(tmp_path / "prefixes.parquet", **options)
    with pytest.raises(LimitError, match="A row of the frame takes more than the limit of 10 MiB"):
        streamfim.mine(table, **options)


def test_a_footer_too_large_for_the_budget_is_refused_with_one_that_will_do(tmp_path):
    path, table = tmp_path / "in.parquet", pa.table([[1] * 700] * 100, list(map(str, range(1, 101))))
    pq.write_table(table, path, row_group_size=1, write_statistics=False)
    with pytest.raises(LimitError, match=r"cannot hold the footer.*--memory 320MiB, or write .* fewer row groups"):
        streamfim.mine(path, layout="onehot", memory="256MiB", ignore_column=list(range(2, 101)))
    assert spelt(streamfim.mine(path, layout="onehot", memory="320MiB", ignore_column=list(range(2, 101))))


@pytest.fixture
def milk(tmp_path):
    def saved(before, after, **options):
        path = tmp_path / "in.parquet"
        table = pa.table({"items": [["milk", "tea"]] * 5})
        pq.write_table(table, path, compression="none", write_statistics=False, **options)
        path.write_bytes(path.read_bytes().replace(before, after, 1))
        return path

    return saved


def test_page_checksums_are_verified(milk):
    assert spelt(streamfim.mine(milk(b"", b"", write_page_checksum=True)))["milk tea"] == 5
    with pytest.raises(InputError, match=r"damaged Parquet file in row group 1.*CRC"):
        streamfim.mine(milk(b"milk", b"silk", write_page_checksum=True))


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_text_that_is_not_utf8(milk, use_dictionary):
    with pytest.raises(InputError, match=r"column 'items' of .*in\.parquet has text that is not UTF-8 in row group 1"):
        streamfim.mine(milk(b"milk", b"m\xe8lk", use_dictionary=use_dictionary))


@pytest.mark.parametrize("header", [b"\x15\x04\x1c", b"\x15\x04\x1f", b"\x15\x04\x11", b"\x15\x08\x15"])
def test_a_damaged_page_header(milk, header):
    with pytest.raises(InputError, match="damaged Parquet file in row group 1"):
        streamfim.mine(milk(b"\x15\x04\x15", header))


def test_a_code_beyond_the_dictionary(milk):
    """The dictionary's header is made to say that it has one value, not two."""
    with pytest.raises(InputError, match="a value is not in its dictionary"):
        streamfim.mine(milk(b"\x4c\x15\x04", b"\x4c\x15\x02"))


def test_a_name_that_looks_like_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "sales%2010;30#1.parquet" if os.name == "nt" else "sales:10%2030.parquet"
    with (tmp_path / name).open("wb") as file:
        pq.write_table(pa.table({"items": [["tea"]]}), file)
    assert spelt(streamfim.mine(name)) == {"tea": 1}


def test_empty_row_groups(tmp_path):
    table = pa.table({"a": ["x", "y"], "b": ["x", None]})
    with pq.ParquetWriter(tmp_path / "in.parquet", table.schema) as writer:
        for part in (table[:0], table, table[:0]):
            writer.write_table(part)
    assert spelt(streamfim.mine(tmp_path / "in.parquet", layout="table", max_length=1)) == {
        "a=x": 1,
        "a=y": 1,
        "b=x": 1,
    }
