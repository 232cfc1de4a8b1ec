"""A cell has one meaning, whatever carries it and whatever is sent beside it."""

import json

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells, Texts
from backpropd.tables import Conformer
from backpropd.tables.parse.arrow_strings import ArrowStrings
from tests.tables.helpers import conform

NUMBER, DATE = pb.COLUMN_KIND_NUMBER, pb.COLUMN_KIND_DATE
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
def test_every_route_and_batch_size_agrees_on_any_cell(case, cell):
    conformer, neighbour = case
    first, *others = map(outcome, routes(conformer, cell, neighbour))
    assert others == [first] * len(others)
