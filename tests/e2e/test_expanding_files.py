"""Small files that stand for gigabytes are refused or read by a server that has no gigabytes to spare."""

import gzip
import io
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.ipc
import pyarrow.parquet as pq
import pytest

from backprop import InvalidArgument, ResourceExhausted
from tests.harness import Server

MIB = 2**20
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def written(write, *before, **options):
    write(*before, out := io.BytesIO(), **options)
    return out.getvalue()


def packed(*runs):
    """Gzip's members follow one another, so a long run is made by repeating a short one."""
    return b"".join(gzip.compress(text, 1) * times for text, times in runs)


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def xlsx(rows, strings=""):
    with zipfile.ZipFile(io.BytesIO(written(openpyxl.Workbook().save))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return zipped(members | {"xl/sharedStrings.xml": f"<sst><si><t>{strings}</t></si></sst>"})


def ods(cell, columns, rows):
    cells = f'<table:table-cell table:number-columns-repeated="{columns}" {cell}/>'
    row = f'<table:table-row table:number-rows-repeated="{rows}">{cells}</table:table-row>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:body><table:table table:name="Data">{row}</table:table></office:body>',
        }
    )


def repeated_text(rows, size):
    return pa.table({"t": pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * size])})


def feather(table):
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(out := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return out.getvalue()


def delta_parquet():
    table = pa.table({"t": pa.chunked_array([["x" * MIB] * 8] * 64)})
    return written(pq.write_table, table, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


def stata_that_claims_more_rows():
    content = written(pd.DataFrame({"x": [1.5], "y": [2.5]}).to_stata, version=114)
    return content[:6] + (2**31 - 1).to_bytes(4, "little") + content[10:]


ZEROS = np.zeros(2**18, np.int32)
LIMIT = "max-upload-bytes"
MEMORY = "MiB of memory"
LONG = "has over 4,194,304"
FILES = {
    "one string that a sheet shares": (
        lambda: xlsx('<row><c t="s"><v>0</v></c></row>' * 120_000, "x" * 32_000),
        MEMORY,
    ),
    "a stray cell": (
        lambda: xlsx('<row><c r="A1"><v>1</v></c></row><row r="1048576"><c r="Z1048576"><v>1</v></c></row>'),
        "stray cell",
    ),
    "repeated cells in ods": (lambda: ods('office:value-type="float" office:value="1"', 90, 10**6), MEMORY),
    "parquet of zeros": (lambda: written(pq.write_table, pa.table([ZEROS] * 200, ["c"] * 200)), LIMIT),
    "one string that parquet repeats": (
        lambda: written(pq.write_table, repeated_text(10**5, 32_000), store_schema=False),
        LIMIT,
    ),
    "delta-encoded parquet": (delta_parquet, LIMIT),
    "a huge cell in parquet": (lambda: written(pq.write_table, repeated_text(1, 50 * MIB)), f"row 1.*{LONG}"),
    "feather of zeros": (lambda: feather(pa.table([np.zeros(2**22)] * 16, ["c"] * 16)), LIMIT),
    "one string that feather repeats": (lambda: feather(repeated_text(10**5, 32_000)), LIMIT),
    "stata that claims more rows": (stata_that_claims_more_rows, "Stata|" + MEMORY),
    "empty objects in a row": (lambda: packed((b'[{"a":[', 1), (b"{}," * 10**6, 22), (b"{}]}]", 1)), MEMORY),
    "empty objects in a line": (
        lambda: packed((b'{"a":1}\n{"a":[', 1), (b"{}," * 10**6, 22), (b"{}]}", 1)),
        f"line 2 {LONG}",
    ),
    "a new key on each line": (lambda: "".join(f'{{"k{n}":1}}\n' for n in range(19_000)).encode(), LIMIT),
    "a huge cell": (
        lambda: packed((b"a,b\n" + b"1,x\n" * 200 + b"2,", 1), (b"x" * MIB, 50), (b"\n3,y\n", 1)),
        f"line 202 {LONG}",
    ),
    "one digit a line": (lambda: packed((b"0\n" * MIB, 40)), LIMIT),
    "empty lines in a wide table": (
        lambda: packed(((b"1," * 999 + b"1\n") * 200, 1), (b"\n" * 2**19, 1), (b"1," * 1001 + b"\n", 1)),
        "line 524489 has 1,002 cells",
    ),
}


@pytest.fixture(scope="module")
def bp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expanding")
    with Server(folder, workers=1, max_upload_bytes=128 * MIB) as server, server.client() as client:
        for content in (b"a,b\n1,2\n3,4\n", written(pq.write_table, repeated_text(3, 3))):
            client.datasets.upload(io.BytesIO(content))  # so that the parsers are loaded
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 512 * MIB, psutil.RLIM_INFINITY))
        yield client
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        assert int(peak[1]) * 1024 < 700 * MIB


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_that_expands_is_refused_with_the_cause(bp, name):
    make, cause = FILES[name]
    content = make()
    assert len(content) < 4 * MIB
    with pytest.raises((ResourceExhausted, InvalidArgument), match=cause):
        bp.datasets.upload(io.BytesIO(content))
    assert bp.datasets.upload(io.BytesIO(b"a,b\n1.5,2\n3.5,4\n")).row_count == 2
