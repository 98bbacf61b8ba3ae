import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfim.sources import pages


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_each_pages_rows_and_values_are_counted(tmp_path, version, compression):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *[1] * 3000, *rng.integers(1, 12, 3000), *rng.integers(1, 900, 200)])
    table = pa.table({"items": pa.ListArray.from_arrays(offsets, rng.integers(100, size=offsets[-1]))})
    path = tmp_path / "in.parquet"
    pq.write_table(table, path, data_page_size=2000, data_page_version=version, compression=compression)
    with path.open("rb") as file:
        load = pages.load_by_row(file, pq.read_metadata(path).row_group(0).column(0), len(table), few_cells=0)
    assert len(load.rows) > 20
    assert load.rows[-1] == len(table)
    assert (offsets[load.rows - 1][1:] < load.cells[1:]).all()
    assert (load.cells <= offsets[load.rows]).all()
