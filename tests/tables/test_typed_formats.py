"""Formats whose cells have types: each gives what the same table gives as CSV, or in memory."""

import contextvars
import datetime
import decimal
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import scipy.sparse
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.data.sources import MemoryTable, source_of
from backprop.errors import DeadlineExceeded, InvalidArgument, ResourceExhausted
from backprop.wire import Cells, decode_rows
from backpropd.config.cancellation import cancellation_check
from backpropd.tables import read_cells
from backpropd.tables.formats.arrow_columns import typed_piece
from backpropd.tables.formats.detect import open_file
from backpropd.tables.formats.periods import period_texts
from backpropd.tables.formats.wire_rows import join_cells
from backpropd.tables.parse.pieces import as_texts, cell_texts
from tests.tables.helpers import LIMITS, assert_same, cells_of, conformer_of, read, save

FRAME = pd.DataFrame(
    {"town": ["Bern", "Chur", "Bern", "Sion"], "price": [1.5, None, 3.25, 9.0], "rooms": [3.0, 1.0, 4.0, 3.0]}
)
ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]


def written(write, *before, **options):
    write(*before, out := io.BytesIO(), **options)
    return out.getvalue()


def through_path(write, path):
    write(FRAME, str(path))
    return path.read_bytes()


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def in_memory(data):
    return read_cells(
        (decode_rows(part["rows"]) for part, _ in MemoryTable(data).parts()), pb.ReadOptions(), LIMITS
    )


def sent(path):
    return b"".join(part["chunk"] for part, _ in source_of(path).parts())


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for line, row in enumerate(ROWS):
        for column, cell in enumerate(row):
            sheet.write(line, column, cell)
    return written(book.save)


def ods(rows=ROWS, repeated=1):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        typed = "" if value is None else f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {typed}/>"

    start = f'<table:table-row table:number-rows-repeated="{repeated}">'
    body = "".join(f"{start}{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:body><table:table table:name="Data">{body}</table:table></office:body>',
        }
    )


def xlsx(change=lambda book: None):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    change(book)
    return written(book.save)


def hide_a_sheet_first(book):
    sheet = book.create_sheet("Lists", 0)
    for row in [["town", "code"], ["Bern", 1.5], ["Chur", 2.5]]:
        sheet.append(row)
    sheet.sheet_state = "hidden"


def style_the_far_corner(book):
    book.active["XFD1048576"].number_format = "0.0"


def with_backslashes(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return zipped({name.replace("/", "\\"): archive.read(name) for name in archive.namelist()})


ARFF = (
    "% houses\n@relation h\n@attribute town {Bern,Chur,Sion}\n@attribute price real\n@attribute rooms real\n"
)
FORMS = {
    "xls": lambda _: xls(),
    "ods": lambda _: ods(),
    "xlsx after a hidden sheet": lambda _: xlsx(hide_a_sheet_first),
    "xlsx with a far empty cell": lambda _: xlsx(style_the_far_corner),
    "xlsx with backslashes": lambda _: with_backslashes(xlsx()),
    "xlsx in a zip": lambda _: zipped({"book.xlsx": xlsx()}),
    "feather": lambda _: written(FRAME.astype({"town": "category"}).to_feather),
    "polars' arrow": lambda _: written(pl.from_pandas(FRAME).cast({"town": pl.Categorical}).write_ipc),
    "arrow stream": lambda _: written(pl.from_pandas(FRAME).write_ipc_stream),
    "delta-encoded parquet": lambda _: written(
        FRAME.to_parquet, use_dictionary=False, column_encoding={"town": "DELTA_BYTE_ARRAY"}
    ),
    "parquet with an index": lambda _: written(FRAME.set_axis([7, 2, 9, 4]).to_parquet),
    "stata": lambda _: written(FRAME.astype({"town": "category"}).to_stata, write_index=False),
    "spss": lambda folder: through_path(pyreadstat.write_sav, folder / "t"),
    "sas transport": lambda folder: through_path(pyreadstat.write_xport, folder / "t"),
    "arff": lambda _: f"{ARFF}@data\n{FRAME.to_csv(index=False, header=False, na_rep='?')}",
    "json of lists": lambda _: json.dumps(FRAME.to_dict("list")),
    "json around its rows": lambda _: json.dumps({"count": 4, "houses": FRAME.to_dict("records")}, indent=1),
    "json with named rows": lambda _: FRAME.set_axis(list("abcd")).to_json(orient="index"),
} | {
    f"to_json by {orient}": lambda _, orient=orient: FRAME.to_json(orient=orient)
    for orient in ("columns", "index", "split", "records")
}


@pytest.mark.parametrize("form", FORMS)
def test_a_format_gives_the_table_that_csv_does(form, tmp_path):
    assert_same(
        read(FORMS[form](tmp_path), targets=["town"]), read(FRAME.to_csv(index=False), targets=["town"])
    )


def test_a_hidden_sheet_or_one_of_several_files_is_read_on_request():
    assert cells_of(read(xlsx(hide_a_sheet_first), sheet="lists").frame)["code"] == [1.5, 2.5]
    archive = zipped(
        {"d/train.parquet": written(FRAME.to_parquet), "d/test.parquet": written(FRAME[:2].to_parquet)}
    )
    with pytest.raises(InvalidArgument, match="not one table") as raised:
        read(archive)
    assert read(archive, **{raised.value.remedies[0].option: "test.parquet"}).frame.row_count == 2


def test_spark_dates_keep_their_year():
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1), datetime.datetime(2024, 1, 1)]
    content = written(pq.write_table, pa.table({"until": days}), use_deprecated_int96_timestamps=True)
    assert cells_of(read(content).frame)["until"] == [
        day.replace(tzinfo=datetime.UTC).timestamp() for day in days
    ]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-TUE", "D", "h", "min", "s"]
)
def test_periods_are_spelled_as_pandas_spells_them(frequency):
    periods = pd.PeriodIndex(pd.to_datetime(["1969-03-05", "2024-12-31"]), freq=frequency)
    assert period_texts(periods.asi8, periods.freqstr) == list(map(str, periods))


def test_a_period_is_one_date_in_parquet_and_in_memory(tmp_path):
    frame = FRAME.assign(month=pd.PeriodIndex(["2024-01", None, "2023-11", "2024-02"], freq="M"))
    reading = read(content := written(frame.to_parquet))
    assert_same(reading, in_memory(frame))
    january = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC).timestamp()
    assert cells_of(reading.frame)["month"][:2] == [january, None]
    # A server has not imported pandas, and so sees the type in another way.
    code = (
        "import sys; from tests.tables.helpers import *; print(cells_of(read(sys.stdin.buffer.read()).frame))"
    )
    assert str(january) in subprocess.check_output([sys.executable, "-c", code], input=content).decode()


LONG = [2**60 + 1, 2**60 + 3, 7]
LONG_FILES = {
    "parquet": lambda: written(pq.write_table, pa.table({"y": LONG})),
    "parquet decimals": lambda: written(pq.write_table, pa.table({"y": list(map(decimal.Decimal, LONG))})),
    "json": lambda: json.dumps([{"y": label} for label in LONG]),
    "npy": lambda: written(lambda out: np.save(out, np.array(LONG))),
    "npz": lambda: written(np.savez, X=np.ones((3, 2)), y=np.array(LONG, np.uint64)),
}
LONG_TABLES = {
    "array": lambda: {"y": np.array(LONG)},
    "unsigned": lambda: {"y": np.array(LONG, np.uint64)},
    "matrix": lambda: np.array(LONG)[:, None],
    "decimals": lambda: {"y": list(map(decimal.Decimal, LONG))},
    "beside a float": lambda: {"y": [*LONG, 0.5]},
    "records": lambda: [{"y": label} for label in LONG],
    "pandas with a gap": lambda: pd.DataFrame({"y": pd.array([*LONG, None], "Int64")}),
    "polars with a gap": lambda: pl.DataFrame({"y": [*LONG, None]}),
    "arrow with a gap": lambda: pa.table({"y": [*LONG, None]}),
}


@pytest.mark.parametrize("route", [*LONG_FILES, *LONG_TABLES])
def test_integers_that_a_float_would_round_keep_their_digits(route, tmp_path):
    if route in LONG_FILES:
        path, scratch = save(LONG_FILES[route](), tmp_path)
        table = open_file(path, pb.ReadOptions(), LIMITS, scratch, [])
    else:
        table = join_cells(
            (decode_rows(part["rows"]) for part, _ in MemoryTable(LONG_TABLES[route]()).parts()), LIMITS
        )
    piece = table.columns[-1][1] if isinstance(table, Cells) else next(table.blocks)[-1]
    assert not isinstance(piece, np.ndarray)
    codes, levels = as_texts(piece)
    assert [levels[code] for code in codes[:3]] == list(map(str, LONG))


VECTORS = {"v": [[0.5, 1.5], None, [2.5, -1.0], [0.25, 4.0]], "y": [1.5, 2.5, 4.0, 0.5]}
VECTOR_RECORDS = [dict(zip(VECTORS, row, strict=True)) for row in zip(*VECTORS.values(), strict=True)]
ARRAYS = pd.DataFrame(VECTORS | {"v": [cell and np.array(cell) for cell in VECTORS["v"]]})
VECTOR_ROUTES = {
    "parquet": lambda: read(written(pq.write_table, pa.table(VECTORS))),
    "feather": lambda: read(written(pl.DataFrame(VECTORS).cast({"v": pl.Array(pl.Float32, 2)}).write_ipc)),
    "json lines": lambda: read("".join(json.dumps(record) + "\n" for record in VECTOR_RECORDS)),
    "pandas": lambda: in_memory(ARRAYS),
    "polars": lambda: in_memory(pl.DataFrame(VECTORS)),
    "arrow": lambda: in_memory(pa.table(VECTORS)),
    "lists": lambda: in_memory(VECTORS),
    "records": lambda: in_memory(ARRAYS.to_dict("records")),
}


@pytest.mark.parametrize("route", VECTOR_ROUTES)
def test_a_column_of_vectors_becomes_a_column_for_each_place(route):
    assert cells_of(VECTOR_ROUTES[route]().frame) == {
        "v[0]": [0.5, None, 2.5, 0.25],
        "v[1]": [1.5, None, -1.0, 4.0],
        "y": VECTORS["y"],
    }


def test_a_record_to_predict_may_hold_a_vector():
    conformer = conformer_of(in_memory(VECTORS), "y")
    batch = conformer.cells(decode_rows(MemoryTable({"v": np.array([3.0, 4.0]), "y": 1}).whole()))
    assert batch.inputs.numbers.tolist() == [[3, 4]]
    with pytest.raises(InvalidArgument, match=r"'v'.*list of 2 numbers"):
        conformer.cells(Cells(records=[{"v": [1, 2, 3]}]))


def test_lists_of_several_lengths_stay_one_column():
    table = pa.table({"tags": [[1, 2], [3], [1, 2], [3]], "y": VECTORS["y"]})
    for reading in (read(written(pq.write_table, table)), in_memory(table.to_pylist())):
        assert cells_of(reading.frame)["tags"] == ["[1, 2]", "[3]"] * 2


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, scipy.sparse.dok_array])
def test_a_sparse_matrix_gives_what_the_dense_one_does(kind):
    dense = np.array([[0, 1.5, 0], [2.5, 0, 0], [0, 0, 4.0]])
    assert_same(in_memory(kind(dense)), in_memory(dense))


def test_a_parquet_folder_is_one_table_with_its_partitions_as_columns(tmp_path):
    frame = FRAME.assign(town=["St. Gallen/SG", "Chur", None, "Chur"])
    frame.to_parquet(tmp_path, partition_cols=["town"])
    (tmp_path / "_SUCCESS").write_text("done")
    found = cells_of(read(sent(tmp_path), targets=["town"]).frame)
    assert sorted(zip(found["rooms"], map(str, found["town"]), found["price"], strict=True)) == [
        (1, "Chur", None),
        (3, "Chur", 9),
        (3, "St. Gallen/SG", 1.5),
        (4, "None", 3.25),
    ]


def test_the_files_of_a_folder_are_matched_by_name_and_must_all_be_parquet(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "early.parquet")
    FRAME[2:][["rooms", "town"]].to_parquet(tmp_path / "late.parquet")
    found = cells_of(read(sent(tmp_path)).frame)
    assert (found["rooms"], found["price"]) == ([3, 1, 4, 3], [1.5, None, None, None])
    (tmp_path / "secrets.txt").write_text("not for the server")
    with pytest.raises(InvalidArgument, match=r"only Parquet files.*secrets\.txt"):
        source_of(tmp_path)


def test_a_converter_is_ended_when_its_caller_has_gone():
    def watch(_):
        started.extend(child for child in psutil.Process().children() if child not in before)
        if started:
            raise DeadlineExceeded("gone")

    before = psutil.Process().children()
    started = []
    context = contextvars.copy_context()
    context.run(cancellation_check.set, watch)
    with pytest.raises(DeadlineExceeded):
        context.run(read, ods(repeated=200_000))
    assert not any(child.is_running() for child in started)


def test_values_become_their_labels_only_if_all_have_one(tmp_path):
    labels = {"rooms": {1: "one", 3: "three", 4: "four"}, "price": {9: "top"}}
    pyreadstat.write_sav(FRAME, str(path := tmp_path / "t"), variable_value_labels=labels)
    found = cells_of(read(path.read_bytes()).frame)
    assert (found["rooms"], found["price"]) == (["three", "one", "four", "three"], [1.5, None, 3.25, 9])


def test_an_arrow_stream_may_have_a_large_schema():
    frame = pl.DataFrame({f"{'long name ' * 15}{column}": [1.5, 2.5] for column in range(500)})
    assert len(read(written(frame.write_ipc_stream)).columns) == 500


@given(
    st.lists(st.integers(-(10**19), 10**19) | st.integers(-(10**9), 10**9), min_size=1), st.integers(0, 25)
)
def test_a_decimal_has_the_value_of_its_text(digits, scale):
    values = [decimal.Decimal(each).scaleb(-scale) for each in digits]
    array = pa.array([None, None, *values], pa.decimal128(38, scale))[1:]
    piece = typed_piece(array, pa.field("x", array.type))
    if isinstance(piece, np.ndarray):
        assert np.array_equal(piece, [np.nan, *map(float, values)], equal_nan=True)
    else:
        assert list(map(decimal.Decimal, cell_texts(piece)[1:])) == values


@given(st.lists(st.none() | st.times()) | st.lists(st.none() | st.booleans()))
def test_times_and_booleans_are_as_python_prints_them(cells):
    array = pa.array(cells)
    texts = cell_texts(typed_piece(array, pa.field("x", array.type)))
    assert texts == ["" if cell is None else str(cell) for cell in cells]


def test_varied_texts_in_parquet_are_bounded_too():
    ids = [f"customer {number:020}" for number in range(50_000)]
    table = pa.table({"id": ids * 2, "x": np.arange(100_000) % 7})
    assert_same(read(written(pq.write_table, table)), read(table.to_pandas().to_csv(index=False)))
    texts = pa.DictionaryArray.from_arrays([0] * 50_000 + list(range(1, 50_001)), ["x" * 2**21, *ids])
    packed = written(pq.write_table, pa.table({"id": texts}), store_schema=False)
    with pytest.raises(ResourceExhausted, match="once unpacked"):  # and not after 100 GB have been
        read(packed)
