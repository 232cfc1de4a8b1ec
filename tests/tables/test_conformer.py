"""New rows are read by the training schema, and every route agrees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.wire import Cells, Texts
from backpropd.tables import Conformer, read_cells
from backpropd.tables.frame import MISSING, UNSEEN
from backpropd.tables.parse.spelling import cell_text
from tests.tables.helpers import (
    LIMITS,
    cells_of,
    codes_of,
    conform,
    conformer_of,
    following,
    options_of,
    read,
    table_of,
)

TRAINING = """id,size,plan,zip,since,paid,y
a1,1.5,Monthly,02134,25/01/2024,Yes,cat
a2,2,Yearly,2134,01/02/2024,No,dog
a3,3,Monthly,00501,02/02/2024,No,cat
"""
ROW = {"size": 2, "plan": "Yearly", "zip": "2134", "since": "01/02/2024", "paid": "No"}
READ = {"size": [2], "plan": ["Yearly"], "zip": ["2134"], "since": [1706745600], "paid": ["No"]}


@pytest.fixture(scope="module")
def conformer():
    return conformer_of(read(TRAINING), "y")


def by_file(conformer, row):
    return conform(conformer, table_of(**{name: [cell_text(cell)] for name, cell in row.items()}))[0]


def by_record(conformer, row):
    return conformer.cells(Cells(records=[row]))


def by_many_records(conformer, row):
    batch = conformer.cells(Cells(records=[row] * 100))
    inputs = type(batch.inputs)(batch.inputs.fields, batch.inputs.numbers[:1], batch.inputs.codes[:1])
    return batch._replace(inputs=inputs)


def by_columns(conformer, row):
    def column(cell):
        if isinstance(cell, str):
            return Texts(np.zeros(1, np.int32), [cell])
        return np.array([np.nan if cell is None else cell])

    return conformer.cells(Cells(columns=[(name, column(cell)) for name, cell in row.items()]))


ROUTES = [by_file, by_record, by_many_records, by_columns]


@pytest.mark.parametrize("route", ROUTES)
class TestEveryRoute:
    def test_columns_match_in_any_order_and_case_among_others(self, conformer, route):
        row = {"y": "cat", "other": 1} | {f" {name.upper()}": cell for name, cell in reversed(ROW.items())}
        assert cells_of(route(conformer, row).inputs) == READ

    @pytest.mark.parametrize(
        ("name", "cell", "value"),
        [
            *[("size", cell, 3) for cell in (3, 3.0, "3", " 3.0", "$3")],
            *[("size", cell, None) for cell in (None, float("nan"), "", "n/a")],
            *[("zip", cell, "2134") for cell in (2134, 2134.0, "2134.0")],
            ("zip", "02134", "02134"),
            ("zip", 501, "00501"),
            ("plan", "monthly ", "Monthly"),
            ("plan", None, None),
            ("paid", True, "Yes"),
            ("since", "2024-02-01", 1706745600),
        ],
    )
    def test_a_cell_has_one_value(self, conformer, route, name, cell, value):
        batch = route(conformer, ROW | {name: cell})
        assert cells_of(batch.inputs) == READ | {name: [value]}
        assert not batch.findings

    def test_an_unseen_category_is_reported(self, conformer, route):
        batch = route(conformer, ROW | {"plan": "Weekly"})
        assert batch.inputs.values("plan") == [UNSEEN]
        assert (codes_of(batch), batch.findings[0].columns) == (["unseen_category"], ["plan"])

    @pytest.mark.parametrize("cell", ["abc", float("inf"), "12%"])
    def test_a_bad_cell_is_named(self, conformer, route, cell):
        with pytest.raises(InvalidArgument, match=r"row 1\b.*column 'size'"):
            route(conformer, ROW | {"size": cell})

    def test_a_missing_column_is_named(self, conformer, route):
        with pytest.raises(InvalidArgument, match=r"'plan'.*did you mean 'plans'"):
            route(conformer, {"plans" if name == "plan" else name: cell for name, cell in ROW.items()})


def test_records_may_leave_out_or_respell_a_key(conformer):
    rest = {name: cell for name, cell in ROW.items() if name != "size"}
    batch = conformer.cells(Cells(records=[ROW, rest, rest | {"SIZE": 5}]))
    assert cells_of(batch.inputs)["size"] == [2, None, 5]
    with pytest.raises(InvalidArgument, match="row 12,"):
        conformer.cells(Cells(records=[ROW, ROW | {"size": "x"}]), first_row=11)


def test_what_training_told_apart_stays_apart():
    conformer = conformer_of(read("g,G,y\na,1,0\nA,2,1\n"), "y")
    batch = conformer.cells(Cells(records=[{"G": 5, "g": "a"}, {"G": 6, "g": "A"}]))
    assert cells_of(batch.inputs) == {"g": ["a", "A"], "G": [5, 6]}
    with pytest.raises(InvalidArgument, match="'G'"):
        conformer.cells(Cells(records=[{"g": "a"}]))


@pytest.mark.parametrize("line", ["{}", "a9,{}", "a9,{},cat", "a9,{},cat,"])
def test_a_file_without_a_header_matches_by_position(conformer, line):
    (batch,) = conform(conformer, line.format(",".join(map(str, ROW.values()))))
    assert cells_of(batch.inputs) == READ


def test_a_matrix_matches_by_position_without_a_copy():
    conformer = conformer_of(read("y,a,b\n1,2,3\n4,5,6.5\n"), "y")
    matrix = np.array([[7, 8]], np.float32)
    assert conformer.cells(Cells(matrix)).inputs.numbers is matrix
    for cells in (Cells(np.array([[9.0, 7, 8]])), Cells(matrix, [("target", np.array([9]))])):
        batch = conformer.cells(cells, labelled=True)
        assert (batch.inputs.numbers.tolist(), batch.targets[0].tolist()) == ([[7, 8]], [9])
    with pytest.raises(InvalidArgument, match="4 columns without names, but the model takes 2 or 3"):
        conformer.cells(Cells(np.zeros((1, 4))))
    with pytest.raises(InvalidArgument, match="row 2, column 'b'"):
        conformer.cells(Cells(np.array([[1, 2], [3, np.inf]])))


def test_rows_of_mixed_values_match_by_position(conformer):
    cells = [np.array([2.0]), *(Texts(np.zeros(1, np.int32), [text]) for text in list(ROW.values())[1:])]
    batch = conformer.cells(Cells(columns=[(str(place), cell) for place, cell in enumerate(cells)]))
    np.testing.assert_equal(batch.inputs.codes, by_record(conformer, ROW).inputs.codes)


def test_labels_that_are_numbers_match_by_value():
    number = pb.COLUMN_KIND_NUMBER
    target = pb.Field(name="y", kind=number, position=1, levels=["-1", "+1"])
    conformer = Conformer(pb.Signature(inputs=[pb.Field(name="x", kind=number)], targets=[target]))
    (batch,) = conform(conformer, "x,y\n0,1.0\n0,-1\n0,\n0,2\n", labelled=True)
    assert batch.targets[0].tolist() == [1, 0, MISSING, UNSEEN]


def test_no_row_of_data_is_taken_for_a_blank_line_or_for_totals():
    conformer = conformer_of(read("x,y\nTotal,1\nPart,2\n"), "y")
    (batch,) = conform(conformer, 'x\nPart\n""\n\nPart\nTotal\n')
    assert cells_of(batch.inputs) == {"x": ["Part", None, "Part", "Total"]}


def test_kept_columns_are_unaltered(conformer):
    (batch,) = conform(conformer, TRAINING.replace("a2", " 1.50"), keep=["ID", "zip"])
    assert [(kept.name, kept.texts) for kept in batch.kept] == [
        ("id", ["a1", " 1.50", "a3"]),
        ("zip", ["02134", "2134", "00501"]),
    ]


def test_what_was_declared_missing_in_training_is_missing_later():
    conformer = conformer_of(read("x,y\n-200,1\n3,2\n", missing=["-200"]), "y")
    for cells in (Cells(np.array([[-200.0]])), Cells(records=[{"x": -200}])):
        assert cells_of(conformer.cells(cells).inputs) == {"x": [None]}


def test_an_unclear_cell_is_refused_if_training_does_not_settle_it():
    conformer = conformer_of(read("x,day,y\n1.5,2024-01-31,1\n2,2024-02-01,2\n"), "y")
    for row, option in (("1;01/02/2024", "day_first"), ("1,234;2024-02-01", "decimal")):
        with pytest.raises(InvalidArgument) as refusal:
            conform(conformer, f"x;day\n{row}\n")
        assert {remedy.option for remedy in refusal.value.remedies} == {option}
        assert conform(conformer, f"x;day\n{row}\n", **following(refusal.value.remedies))


def test_one_error_names_every_bad_column_of_new_rows(conformer):
    content = table_of(
        **{name: [cell] * 3 for name, cell in ROW.items()}
        | {"size": [1, "big", "huge"], "since": ["", "", "soon"]}
    )
    with pytest.raises(InvalidArgument, match=r"'size': 'big'.*'huge'.*'since': 'soon'") as refusal:
        conform(conformer, content)
    (batch,) = conform(conformer, content, **following(refusal.value.remedies))
    assert cells_of(batch.inputs)["size"] == [1, None, None]


@pytest.mark.parametrize(
    "number", [1706745600, 1706745600_000, 1706745600_000_000, 1706745600 * 10**9, 20240201]
)
@pytest.mark.parametrize("count", [1, 100])
def test_a_number_among_written_dates_is_a_date_in_a_batch_of_any_size(conformer, number, count):
    batch = conformer.cells(Cells(records=[ROW | {"since": number}, *[ROW] * count]))
    assert set(cells_of(batch.inputs)["since"]) == {1706745600}


def test_milliseconds_are_told_from_seconds_long_before_2001(conformer):
    records = [ROW | {"since": number} for number in (31_536_000_000, -315_619_200_000, 31_536_000)]
    assert cells_of(conformer.cells(Cells(records=records)).inputs)["since"] == [
        31_536_000,
        -315_619_200,
        31_536_000,
    ]


def test_a_field_of_the_first_release_reads_cells_as_it_did():
    fields = [
        pb.Field(name="city", kind=pb.COLUMN_KIND_CATEGORY, levels=["LEEDS", "Leeds", "York"]),
        pb.Field(name="size", kind=pb.COLUMN_KIND_NUMBER, unit="M", position=1),
        pb.Field(name="until", kind=pb.COLUMN_KIND_DATE, position=2),
    ]
    cities = ["LEEDS", "Leeds", "leeds", "york", "York."]
    records = [{"city": city, "size": "19M", "until": 253_402_214_400} for city in cities]
    assert cells_of(Conformer(pb.Signature(inputs=fields)).cells(Cells(records=records)).inputs) == {
        "city": ["LEEDS", "Leeds", "unseen", "York", "unseen"],
        "size": [19] * 5,
        "until": [253_402_214_400] * 5,
    }


def test_rows_without_names_may_have_the_empty_column_that_training_had():
    conformer = conformer_of(read(",x,,g,y\n,1,,a,5\n,2,,b,6\n"), "y")
    for line in (",2,,b,6", ",2,,b", "2,b,6", "2,b"):
        (batch,) = conform(conformer, line, header=False)
        assert cells_of(batch.inputs) == {"x": [2], "g": ["b"]}
    stored = read(",2,,b,6\n,1,,a,5\n").frame
    assert conformer.frame(stored).targets[0].tolist() == [6, 5]


def test_a_stored_table_is_conformed_whatever_its_own_kinds(conformer):
    stored = read("y,paid,since,zip,plan,size\ndog,No,2024-02-01,2134,Yearly,2\n")
    batch = conformer.frame(stored.frame)
    assert (cells_of(batch.inputs), batch.targets[0].tolist()) == (READ, [1])
    frame = read(TRAINING).frame
    assert np.shares_memory(conformer.frame(frame).inputs.numbers, frame.numbers)


CELLS = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=8)
    | st.text("0123456789.,-+e%$() /:T", max_size=12)
    | st.lists(st.integers(), max_size=1)
)


@settings(max_examples=200)
@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "A", "", "0", "id"]), CELLS), max_size=5),
    st.dictionaries(
        st.sampled_from("a0"),
        st.sampled_from(["number", "category", "boolean", "date", "time", "id"]),
        max_size=1,
    ),
)
def test_any_records_are_refused_or_read_back_as_they_were_stored(records, kinds):
    try:
        frame = read_cells([Cells(records=records)], options_of(kinds), LIMITS).frame
    except (InvalidArgument, ResourceExhausted):
        return
    assert frame.row_count == len(records) and not np.isinf(frame.numbers).any()
    inputs = [field for field in frame.fields if field.name in frame.slots]
    if inputs and not any("" in record for record in records):
        unused = [field for field in frame.fields if field.name not in frame.slots]
        batch = Conformer(pb.Signature(inputs=inputs, unused=unused)).cells(Cells(records=records))
        assert cells_of(batch.inputs) == cells_of(frame)
