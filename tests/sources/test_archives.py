"""Zip archives and Excel workbooks."""

import datetime
import io
import json
import subprocess
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim import InputError, LimitError
from tests.runtime.test_budget import BUDGET, peak_of
from tests.sources.answer import BASKETS, BY_ORDER, FORMS, LINES, assert_read_as, csv_of, renamed
from tests.support import COMMAND, assert_refused, command

HEADER = ["order", "item"]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook_of_xml(rows, texts):
    """As Excel and LibreOffice write it: with shared texts, and with attributes on each row."""
    parts, space = parts_of(workbook()), 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"</Types>", override.encode())
    parts["xl/sharedStrings.xml"] = f"<sst {space}>{''.join(f'<si><t>{text}</t></si>' for text in texts)}</sst>"
    cells = ("".join(f'<c t="s"><v>{at}</v></c>' for at in row) for row in rows)
    table = "".join(f'<row ht="12.8" hidden="false" outlineLevel="0">{row}</row>' for row in cells)
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet {space}><sheetData>{table}</sheetData></worksheet>"
    return zipped(parts)


def test_a_zip_is_read_as_a_folder(write):
    members = {"d/": "", "d/a.csv": csv_of([HEADER, *LINES[:4]]), "d/b.csv": csv_of([HEADER, *LINES[4:]])}
    clutter = dict.fromkeys(["__MACOSX/d/._a.csv", "d/.DS_Store", "README.txt", "d/Thumbs.db"], b"\xff\0")
    assert_read_as(BASKETS, write("in.zip", zipped(members | clutter)), **BY_ORDER)
    assert_read_as(BASKETS, write("arff.zip", zipped({"a.arff": (FORMS / "binary.arff").read_text()})))


def encrypted():
    content = bytearray(zipped({"a.csv": "tea"}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encrypted, "is encrypted"),
        (lambda: zipped({"a.csv": "tea"}, zipfile.ZIP_BZIP2), "Deflate"),
        (lambda: zipped({"a.zip": zipped({"a.csv": "tea"})}), "a.zip is not text"),
        (lambda: zipped({}), "no data files"),
        (lambda: zipped({"a.csv": "tea"})[:-10], "damaged"),
        (lambda: zipped({"a.csv": "tea,jam"}, zipfile.ZIP_STORED).replace(b"jam", b"ham"), "CRC"),
        (lambda: zipped({"mimetype": "x"}), r"\.ods"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(60), r"\.xls"),
        (lambda: workbook(a=BASKETS, b=BASKETS), "several sheets: a, b. Choose one with --sheet"),
        (lambda: workbook(a=[["tea", "=A1"]]), "row 1 has a formula"),
    ],
)
def test_refusals(write, content, cause):
    with pytest.raises(InputError, match=cause):
        streamfim.mine(write("in", content()))


def test_a_pipe_is_refused(write):
    with write("in.zip", zipped({"a.csv": "tea"})).open("rb") as file:
        assert_refused(command("mine", "-", stdin=file), "from a pipe")


def test_sheets_in_every_layout(write):
    items = ["jam", "oat milk", "rye", "tea"]
    onehot = [items, *([True if item in basket else None for item in items] for basket in BASKETS)]
    lists = [["items"], *([repr(basket)] for basket in BASKETS)]
    path = write("in.xlsx", workbook(Lines=[["Sales"], [], HEADER, *LINES], b=[["x"], [], *BASKETS], c=onehot, d=lists))
    assert_read_as(BASKETS, path, sheet="lines", **BY_ORDER)
    assert_read_as(BASKETS, path, sheet=3, skip_rows=2)
    assert_read_as(BASKETS, path, sheet="c", layout="onehot")
    assert_read_as(BASKETS, path, sheet="d", item_column="items")
    with pytest.raises(InputError, match="Its sheets are: Sheet, Lines, b"):
        streamfim.mine(path, sheet="other")


def test_empty_and_hidden_sheets_need_no_choice(write):
    assert_read_as(BASKETS, write("in.xlsx", workbook(hidden=[["x"]], shop=BASKETS)))


def test_values_have_the_one_spelling(write):
    day = datetime.datetime(2026, 1, 31)
    spelt = {
        4006381333931.0: "4006381333931",
        1e-7: "0.0000001",
        True: "true",
        day: "2026-01-31",
        day.replace(hour=10, microsecond=500_000): "2026-01-31 10:00:00.5",
        datetime.time(9, 30): "09:30:00",
        datetime.timedelta(seconds=90): "90",
        "007": "007",
        '6", "pot"\nblue': '6", "pot"\nblue',
    }
    assert_read_as([spelt.values()], write("in.xlsx", workbook(a=[list(spelt)])), layout="baskets")


def test_a_workbook_as_the_item_map(write):
    item_map = write("map.xlsx", workbook(a=[["tea", "drink"], ["oat milk", "drink"]]))
    assert_read_as(renamed({"tea": "drink", "oat milk": "drink"}), BASKETS, item_map=item_map)


def test_what_is_past_a_limit_is_refused_from_the_directory(write):
    # Neither would parse, so the refusal comes before they are read.
    parts = parts_of(workbook(a=BASKETS)) | {"xl/sharedStrings.xml": bytes(30 << 20)}
    with pytest.raises(LimitError, match=r"shared texts.*--memory"):
        streamfim.mine(write("in.xlsx", zipped(parts)), memory="1GiB")
    many = zipped({f"{at}{'x' * 60_000}": b"\xff" for at in range(330)}, zipfile.ZIP_STORED)
    with pytest.raises(LimitError, match=r"directory.*--memory"):
        streamfim.mine(write("in.zip", many), memory="1GiB")


def records_with_a_large_field():
    """The pages of `note` alone would be refused."""
    notes = pa.array([f"{at}{LONG * 25}" for at in range(2000)])
    items = pa.StructArray.from_arrays([pa.array([1, 2] * 1000), notes], ["sku", "note"])
    table = pa.table({"items": pa.ListArray.from_arrays(list(range(0, 2001, 2)), items)})
    pq.write_table(table, content := io.BytesIO(), compression="zstd", use_dictionary=False, data_page_size=1 << 27)
    return content.getvalue()


LONG = "x" * 999
LARGE = {
    "in.xlsx": (lambda: workbook_of_xml(([at % 60_000, 0] for at in range(60_000)), range(60_000)), 60_000),
    "in.zip": (lambda: zipped({"a.csv": f"{LONG},y\n" * 90_000, "b.json": json.dumps([[LONG]] * 80_000)}), 170_000),
    "in.parquet": (records_with_a_large_field, 1000),
    "in.arff": (
        lambda: (
            "@relation a\n"
            + "".join(f"@attribute a{at} {{0,1}}\n" for at in range(5000))
            + "@data\n"
            + "{7 1}\n" * 5000
        ),
        5000,
    ),
    "in.csv": (lambda: "id,items\n" + f'1,"{[1] * 300}"\n' * 30_000, 30_000),
}


@pytest.mark.budget
@pytest.mark.parametrize("name", LARGE)
def test_the_budget(write, tmp_path, name):
    content, baskets = LARGE[name]
    options = {"in.csv": ["--item-column", "items"], "in.parquet": ["--item-column", "items.sku"], "in.arff": []}.get(
        name, ["--layout", "baskets"]
    )
    arguments = ["mine", write(name, content()), *options, "--memory", "256MiB", "--threads", 2]
    peak, messages = peak_of([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    assert peak <= BUDGET
    assert f"{baskets:,} baskets" in messages


def test_on_a_cluster_every_form_is_read_once(write):
    distributed = pytest.importorskip("distributed")
    inputs = [
        write("a.zip", zipped({f"{at}.csv": "# note\n" + csv_of(BASKETS) for at in range(3)})),
        write("b.xlsx", workbook(a=BASKETS)),
        write("c.csv", "# note\n" + csv_of(BASKETS)),
        FORMS / "array.json",
        FORMS / "arules_basket_write.txt",
    ]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster:
        assert "comment lines: 4" in assert_read_as(BASKETS * 7, inputs, cluster=cluster).summary
        assert_read_as(BASKETS, FORMS / "binary.arff", cluster=cluster)
