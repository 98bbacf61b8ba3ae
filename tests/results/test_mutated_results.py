"""A damaged saved result gives a message, or else the very same rows."""

import contextlib
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import streamfim
from tests.mutation import mutants

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
RELEASED = Path(__file__).parents[1] / "released/format1"
MAKERS = {
    "itemsets": lambda: streamfim.mine(EXAMPLES / "baskets.csv", min_count=2),
    "rules": lambda: streamfim.rules(EXAMPLES / "baskets.csv", min_count=2, measure="all"),
    "model": lambda: streamfim.train(EXAMPLES / "customers.csv", class_column="churned"),
}


def use(path):
    with streamfim.load(path) as loaded:
        repr(loaded), loaded.report, loaded.summary, loaded.to_arrow().validate(full=True)
        if isinstance(loaded, streamfim.Model):
            return loaded.predict(EXAMPLES / "customers.csv").to_arrow()
        if isinstance(loaded, streamfim.Rules):
            return loaded.recommend(EXAMPLES / "baskets.csv").to_arrow()
        return loaded.rules().to_arrow()


@pytest.mark.parametrize("content", MAKERS)
def test_no_damage_gives_other_rows(write, tmp_path, content):
    result, refused = MAKERS[content](), 0
    result.write(tmp_path / "whole.parquet")
    whole = (tmp_path / "whole.parquet").read_bytes()
    one_bit_of_each_byte = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for mutant in [*mutants(whole, 150), *(one_bit_of_each_byte if content == "itemsets" else ())]:
        try:
            with streamfim.load(write("damaged.parquet", mutant)) as loaded:
                assert (loaded.to_arrow().to_pylist(), loaded.about) == (result.to_arrow().to_pylist(), result.about)
        except streamfim.InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("mark", [b"streamfim crc33:", b"Streamfim crc32:", b"streamfi\0m crc32:", b"streamfim rc32:"])
def test_damage_to_the_checksum_does_not_hide_other_damage(write, tmp_path, mark):
    MAKERS["model"]().write(tmp_path / "whole.parquet")
    damaged = (tmp_path / "whole.parquet").read_bytes().replace(b"streamfim crc32:", mark)
    with pytest.raises(streamfim.InputError, match="checksum"):
        streamfim.load(write("damaged.parquet", damaged.replace(b"support_calls", b"suppozt_calls")))


@pytest.mark.parametrize("content", MAKERS)
def test_damage_to_a_file_without_checksums_gives_no_traceback(write, content):
    refused = 0
    for mutant in mutants((RELEASED / f"{content}.parquet").read_bytes(), 150):
        try:
            use(write("damaged.parquet", mutant))
        except streamfim.InputError:
            refused += 1
    assert refused


def test_a_footer_that_contradicts_its_schema_does_not_abort_the_process(write):
    whole = (RELEASED / "itemsets.parquet").read_bytes()
    # The field `count`, made required though its columns were written as optional.
    damaged = whole.replace(b"\x25\x02\x18\x05count", b"\x25\x00\x18\x05count")
    with pytest.raises(streamfim.InputError, match=r"damaged Parquet file.*histogram"):
        streamfim.load(write("damaged.parquet", damaged))


@pytest.mark.parametrize("content", MAKERS)
def test_any_value_in_the_metadata_gives_no_traceback(tmp_path, content):
    table = pq.read_table(RELEASED / f"{content}.parquet")
    whole = json.loads(table.schema.metadata[b"streamfim"])
    odd = [None, -1, 10**30, "\ud800", [], ["\ud800"], {"months": ["a"]}, {"months": []}]
    texts = [json.dumps(whole | {name: value}) for name in whole for value in odd]
    texts += [json.dumps({name: value for name, value in whole.items() if name != gone}) for gone in whole]
    for text in [*texts, "[" * 100_000, "[]", "{"]:
        pq.write_table(table.replace_schema_metadata({"streamfim": text}), tmp_path / "odd.parquet")
        with contextlib.suppress(streamfim.InputError):
            assert use(tmp_path / "odd.parquet").num_columns >= 4
