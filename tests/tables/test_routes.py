"""A cell has one meaning, whatever carries it and whatever is sent beside it."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.data.few_rows import fill_few_rows
from backprop.data.sources import MemoryTable
from backprop.errors import InvalidArgument
from backprop.wire import Cells, Texts, decode_rows
from backpropd.tables import Conformer
from backpropd.tables.parse.arrow_strings import ArrowStrings
from tests.tables.helpers import conform

NUMBER = pb.COLUMN_KIND_NUMBER
DATE = pb.COLUMN_KIND_DATE
# Each field, with a cell that it surely takes.
FIELDS = [
    ({"kind": NUMBER}, "2"),
    ({"kind": NUMBER, "decimal_comma": True, "missing": ["-999", "inf"]}, "2,5"),
    ({"kind": NUMBER, "unit": "kg", "scaled": True, "remainders": ["<", "lost", "1,5"]}, "lost"),
    ({"kind": NUMBER, "unit": "%"}, "5%"),
    ({"kind": DATE}, "2024-01-31"),
    ({"kind": DATE, "day_first": True, "farthest": 2e9, "remainders": ["lost"]}, "31/01/2024 9:30"),
    ({"kind": DATE, "numbered": True, "farthest": 2e9, "missing": ["-999"]}, "45322"),
    ({"kind": pb.COLUMN_KIND_TIME}, "9:30"),
    ({"kind": pb.COLUMN_KIND_CATEGORY, "levels": ["1", "1.5", "lost"], "folded": True}, "LOST."),
    ({"kind": pb.COLUMN_KIND_BOOLEAN, "levels": ["False", "True"]}, "true"),
]
CONFORMERS = [(Conformer(pb.Signature(inputs=[pb.Field(name="x", **field)])), cell) for field, cell in FIELDS]
PARTS = [
    *"0159.,-+e%$< K:",
    "kg",
    "g",
    "000",
    "lost",
    "NA",
    "inf",
    "true",
    "2024-01-31",
    "01/02/2024",
    " 9:30",
    "45322",
]
NUMBERS = (
    st.floats()
    | st.integers()
    | st.sampled_from([1, 0.5, 1.234, -999, 45322, 86_400, 20240131, 1706745600, 1706745600000, 2**60 + 1])
)
CELLS = st.none() | st.booleans() | NUMBERS | st.lists(st.sampled_from(PARTS), max_size=4).map("".join)


def outcome(read):
    try:
        inputs = read().inputs
    except InvalidArgument as error:
        return "refused", "row 1" in error.message
    return repr(inputs.numbers[0].tolist()), inputs.codes[0].tolist()


def routes(conformer, cell, neighbour):
    def records(*cells):
        return lambda: conformer.cells(Cells(records=[{"x": each} for each in cells]))

    def column(piece):
        return lambda: conformer.cells(Cells(columns=[("x", piece)]))

    yield from (
        records(cell),
        records(cell, neighbour),
        records(*[cell] * 65),
        records(cell, *[neighbour] * 64),
    )
    if isinstance(cell, str):
        yield column(Texts(np.arange(2), [cell, neighbour]))
        yield column(ArrowStrings(pa.array([cell] * 600)))
        yield column(ArrowStrings(pa.array([cell] + [neighbour] * 600)))
    elif cell is not None:
        if isinstance(cell, float) or abs(cell) < 2**63:
            yield column(np.array([cell]))
        if type(cell) is float:
            yield lambda: conformer.cells(Cells(np.array([[cell]])))
        if "," not in neighbour:  # a file's own decimal marks may overrule training's
            lines = "".join(json.dumps({"x": each}) + "\n" for each in (cell, neighbour))
            yield lambda: conform(conformer, lines)[0]


@settings(max_examples=700)
@given(st.sampled_from(CONFORMERS), CELLS)
@example(CONFORMERS[1], ",")
@example(CONFORMERS[1], "0,")
def test_every_route_and_batch_size_agrees_on_any_cell(case, cell):
    conformer, neighbour = case
    first, *others = map(outcome, routes(conformer, cell, neighbour))
    assert others == [first] * len(others)


LIBRARIES = [
    dict,
    lambda columns: {name: np.array(cells) for name, cells in columns.items()},
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    lambda columns: pd.DataFrame(columns).astype("category"),
    lambda columns: pd.DataFrame(columns).astype("float32"),
    pl.DataFrame,
    lambda columns: pl.DataFrame(columns).cast(pl.Float32),
    pa.table,
    lambda columns: pa.table({name: pa.array(cells, pa.float32()) for name, cells in columns.items()}),
]
MOMENTS = st.datetimes(timezones=st.sampled_from([None, UTC])) | st.dates()
TENTHS = Conformer(pb.Signature(inputs=[pb.Field(name="x", kind=pb.COLUMN_KIND_CATEGORY, levels=["0.1"])]))


def unrounded(message):
    """A record quotes a float32 with the digits of a float64, and a zoned time with its offset."""
    message = message.replace("+00:00'", "'")
    return re.sub(r"'(-?\d+\.?\d*(e[-+]\d+)?)'", lambda number: str(np.float32(number[1])), message)


def all_that_is_told(conformer, rows):
    try:
        batch = conformer.cells(decode_rows(rows))
    except InvalidArgument as error:
        return unrounded(error.message)
    findings = [unrounded(finding.message) for finding in batch.findings]
    return repr((batch.inputs.numbers + 0.0).tolist()), batch.inputs.codes.tolist(), findings


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=600)
@given(
    st.sampled_from([TENTHS, *(conformer for conformer, _ in CONFORMERS)]),
    st.sampled_from(LIBRARIES),
    st.sampled_from(["x", "x", "X ", "0", "other"]),
    st.lists(CELLS | MOMENTS | st.just(0.1), min_size=1, max_size=2),
)
def test_few_rows_are_read_as_their_columns_would_be(conformer, library, name, cells):
    table = {name: cells}
    with suppress(Exception):  # each library refuses some mixtures
        table = library(table)
    if fill_few_rows(rows := pb.Rows(), table):
        assert all_that_is_told(conformer, rows) == all_that_is_told(conformer, MemoryTable(table).whole())


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_model_of_nameless_columns_takes_few_rows_by_position(library):
    kinds = [NUMBER, DATE, pb.COLUMN_KIND_CATEGORY]
    fields = [pb.Field(name=str(at), position=at, kind=kind) for at, kind in enumerate(kinds)]
    fields[2].levels[:] = ["u", "v"]
    table = library({"c": [1.5, None], "b": [datetime(1970, 1, 3), None], "a": [None, "v"]})
    rows = pb.Rows()
    assert fill_few_rows(rows, table)
    told = all_that_is_told(Conformer(pb.Signature(inputs=fields)), rows)
    assert told == ("[[1.5, 172800.0], [nan, nan]]", [[-1], [1]], [])


@pytest.mark.parametrize(
    "odd", [None, "", "NA", " 2024-03-01", "2024-03-01T10:00:00+02:00", "2024-02-30", 45322]
)
def test_many_dates_among_texts_are_read_as_a_few_are(odd):
    conformer = next(each for each, cell in CONFORMERS if cell == "2024-01-31")
    cells = [str(datetime(2024, 1, 1) + timedelta(hours=7.5 * n)) for n in range(700)]
    records = [{"x": cell} for cell in [*cells, odd]]

    def last_two(rows):
        try:
            return repr(conformer.cells(Cells(records=rows)).inputs.numbers[-2:].tolist())
        except InvalidArgument as error:
            return error.message.partition(":")[2]

    assert last_two(records) == last_two(records[-2:])
