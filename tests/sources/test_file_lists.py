"""Which files a folder or a glob stands for."""

import dataclasses
import glob
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim.memory.budget import Budget
from streamfim.sources import files
from tests.runtime.test_budget import peak_of
from tests.support import COMMAND, MIB, spelt

BUDGET = Budget.divide(240 * MIB, 1)
DATA = ["a.csv", "b.txt", "year=1/c.csv", "year=1/deep/d.csv", "_year=2/e.csv"]
NOT_DATA = ["_SUCCESS", "_old.csv", ".a.csv", "README.csv", "_temporary/0/f.csv", "year=1/_temporary/g.csv"]


@pytest.mark.parametrize(
    "pattern", ["*", "*.csv", "*/*.csv", "**/*.csv", "**", "*/**/*.csv", "*/", "[ab].*", "y*/c.csv"]
)
def test_a_glob_skips_what_a_folder_skips(write, tmp_path, monkeypatch, pattern):
    for name in DATA + NOT_DATA:
        write(name, "tea\n")
    monkeypatch.chdir(tmp_path)
    matches = set(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    expected = [path for path in map(Path, DATA) if matches & {path, *path.parents}]
    assert sorted(map(Path, files.expand([pattern], BUDGET))) == sorted(expected)
    assert sorted(map(Path, files.expand([f"{tmp_path}/{pattern}"], BUDGET))) == sorted(
        tmp_path / path for path in expected
    )


@pytest.mark.parametrize("pattern", ["_temporary/*/*.csv", "_*.csv", "_old.csv", "_temporary"])
def test_a_hidden_name_that_is_typed_is_meant(write, tmp_path, pattern):
    for name in DATA + NOT_DATA:
        write(name, "tea\n")
    assert len(files.expand([f"{tmp_path}/{pattern}"], BUDGET)) == 1


@pytest.mark.parametrize("pattern", ["", "**", "**/*.csv", "*"])
def test_links_that_loop_give_each_file_once(write, tmp_path, pattern):
    write("in.csv", "tea\n")
    for name in ("one", "two"):
        (tmp_path / name).symlink_to(tmp_path, target_is_directory=True)
    assert spelt(streamfim.mine(tmp_path / pattern)) == {"tea": 1}


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-a.metadata.json", "Iceberg"),
    ],
)
def test_a_table_format_is_refused_however_its_files_are_named(write, tmp_path, mark, name):
    write(f"table/{mark}", "{}")
    parts = [write(f"table/data/{part}.parquet", "") for part in ("dead", "live")]
    for part in parts:
        pq.write_table(pa.table({"items": [[part.stem]]}), part)
    for source in (tmp_path, tmp_path / "table", tmp_path / "table/data", tmp_path / "table/*/*.parquet", parts):
        with pytest.raises(streamfim.InputError, match=f"table is an? {name} table.*Export"):
            streamfim.mine(source)
    assert spelt(streamfim.mine(parts[1])) == {"live": 1}


@pytest.fixture(scope="module")
def many_files(tmp_path_factory):
    """Long paths make a large list from few files."""
    folder = tmp_path_factory.mktemp("many").joinpath(*["f" * 200] * 3)
    folder.mkdir(parents=True)
    for number in range(8_000):
        (folder / f"{'é' * 100}{number}.csv").write_bytes(b"tea,jam\n")
    return folder


@pytest.mark.budget
def test_the_list_of_files_is_paid_for_from_the_budget(many_files, tmp_path):
    peak, messages = peak_of([*COMMAND, "mine", many_files, "--memory", "240MiB", "-o", tmp_path / "out.csv"])
    assert peak <= 240 * MIB
    assert "3 itemsets from 8,000 baskets" in messages


def test_a_list_that_the_budget_cannot_hold_is_refused(many_files):
    with pytest.raises(streamfim.LimitError, match=r"list of (over )?[\d,]+ input files. Use --memory"):
        streamfim.mine(many_files.joinpath(*["..", many_files.name] * 7), memory="240MiB")


@pytest.mark.parametrize("ending", ["", "/*.csv", "/**"])
def test_listing_stops_as_soon_as_the_budget_is_spent(many_files, ending):
    with pytest.raises(streamfim.LimitError, match=r"list of over \d{3} input files"):
        files.expand([f"{many_files}{ending}"], dataclasses.replace(BUDGET, capacity=MIB))
