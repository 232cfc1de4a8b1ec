"""What columns and their cells are taken to mean."""

import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells, Texts
from backpropd.tables import find_column, read_cells
from backpropd.tables.parse.dates import parse_date
from backpropd.tables.parse.numerals import parse_numeral
from tests.tables.helpers import (
    LIMITS,
    assert_same,
    cells_of,
    codes_of,
    column_of,
    conform,
    conformer_of,
    kinds_of,
    options_of,
    read,
    table_of,
)

COUNTING = list(range(1, 31))
SCATTERED = [(number * 37) % 101 for number in COUNTING]
SEATS = [f"{row}{letter}" for row in range(1, 6) for letter in "ABCKM"] * 3
STAMPS = [
    "13Oct2021:15:00:40",
    "Wed Oct 13 15:00:40 UTC 2021",
    "Wed Oct 13 17:00:40 +0200 2021",
    "2021/10/13 04:00:40 PM GMT+1",
    "13-Oct-21 03.00.40.000000 PM",
    "2021-10-13 07:00:40 PST",
    "Wed Oct 13 2021 17:00:40 GMT+0200 (Central European Summer Time)",
    "October 13, 2021 at 3:00:40 PM",
]


def seconds(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12%", "7.5 %", "-1%"], [12, 7.5, -1]),
        (["$1,200.50", "-$3", "$(4.00)", "5-"], [1200.5, -3, -4, -5]),
        (["1'234.5", "12,34,567", "１２"], [1234.5, 1234567, 12]),
        (["1.234", "1,5", "12"], [1234, 1.5, 12]),
        (["1,234", "1.5", "12"], [1234, 1.5, 12]),
        (["None", "2", "#N/A", "4"], [None, 2, None, 4]),
        ([f"{number} kg" for number in SCATTERED], SCATTERED),
        (["3G", "4G", "5G"], ["3G", "4G", "5G"]),
        (["02134", "2134", "00501"], ["02134", "2134", "00501"]),
        (["1", "2", "3+", "3+", "1"], ["1", "2", "3+", "3+", "1"]),
        (["None", "Some", "NA", "?"], ["None", "Some", None, None]),
        (["EU", "NA", "AS", "N/A"], ["EU", "NA", "AS", None]),
        (["Leeds", "LEEDS", "Leeds.", "leeds ", "Leeds"], ["Leeds"] * 5),
        (["<=50K", ">50K", "<=50K.", "no", "No"], ["<=50K", ">50K", "<=50K", "No", "No"]),
        (["m", "M", "M.", "AA", "Aa", "x1", "X1"], ["m", "M", "M", "AA", "Aa", "x1", "X1"]),
        (["aBc", "AbC", "xyz", "XYZ"], ["aBc", "AbC", "xyz", "XYZ"]),
        (["€565K", "€1.1M", "€0", " €-  "], [565_000, 1_100_000, 0, 0]),
        (["19M", "8.5M", "201k", "1.1k", "14M"], [19e6, 8.5e6, 201e3, 1100, 14e6]),
        (["5 Lakh", "1.2 Crore", "7 lakhs", "85,000", "3 Lakh"], [5e5, 1.2e7, 7e5, 85e3, 3e5]),
        (["10+", "100+", "1,000+", "5,000,000+", "500+"], [10, 100, 1000, 5e6, 500]),
        (["2h 50m", "19h", "5m", "1 day, 2:00:00", "1 min 5 s"], [10_200, 68_400, 300, 93_600, 65]),
        (["59:30", "1:02:10", "25:10:00", "1:23.5", "9:00"], [3570, 3730, 90_600, 83.5, 540]),
        (["8 GB", "512 MB", "1 TB", "4GB", "16 gb"], [8, 0.5, 1024, 4, 16]),
        (["5'10\"", "6'0", "5 ft 2 in", "5'7", "6'1"], [70, 72, 62, 67, 73]),
        ([f"{number} K" for number in SCATTERED], SCATTERED),
        ([f"{number}m" for number in SCATTERED], SCATTERED),
        (SEATS, SEATS),
        (["0"] * 200 + ["a"], ["0"] * 200 + ["a"]),
        (["10115", "10117-2200", "10119"] * 2, ["10115", "10117-2200", "10119"] * 2),
        ([7, 2**60 + 1, 2**60 + 3], ["7", str(2**60 + 1), str(2**60 + 3)]),
        (["10:15 22 Mar", "11:15"], [36_900, 40_500]),
        (["Dec-11", "08/2021", "1991 Jul"], [seconds(2011, 12, 1), seconds(2021, 8, 1), seconds(1991, 7, 1)]),
        (["2024Q2", "Q4 2024", "2024M03"], [seconds(2024, 4, 1), seconds(2024, 10, 1), seconds(2024, 3, 1)]),
        (["2024-W01", "2020 W53"], [seconds(2024, 1, 1), seconds(2020, 12, 28)]),
        (["01/02/1980", "01/03/1981", "01/04/1982"], [seconds(1978 + n, n, 1) for n in (2, 3, 4)]),
        (["Jan-01", "Jan-31", "Feb-14"], ["Jan-01", "Jan-31", "Feb-14"]),
        (STAMPS, [seconds(2021, 10, 13, hour, 0, 40) for hour in (15, 15, 17, 16, 15, 7, 17, 15)]),
        (
            ["2024-01-31", "45323", "2024-02-02"],
            [seconds(2024, 1, 31), seconds(2024, 2, 1), seconds(2024, 2, 2)],
        ),
        (["1.2.10", "1.3.11", "2.1.12"], ["1.2.10", "1.3.11", "2.1.12"]),
        (["TRUE", "FALSE", "true", "TRUE", ""], ["TRUE", "FALSE", "TRUE", "TRUE", None]),
        (["18:00", "6:30 am", "12:00:01.5 AM"], [64800, 23400, 1.5]),
        (["18.00.00", "09.30.00"], [64800, 34200]),
        (["01/02/2024", "13/02/2024 9:30"], [seconds(2024, 2, 1), seconds(2024, 2, 13, 9, 30)]),
        (["01/02/2024", "02/13/2024"], [seconds(2024, 1, 2), seconds(2024, 2, 13)]),
        (["01.02.2024", "5 March 2024"], [seconds(2024, 2, 1), seconds(2024, 3, 5)]),
        (
            ["2024-02-01T10:00:00+02:00", "2024-02-01 08:00Z"],
            [seconds(2024, 2, 1, 10), seconds(2024, 2, 1, 8)],
        ),
    ],
)
def test_cells_have_the_value_that_a_person_reads(cells, values):
    assert cells_of(column_of(cells).frame)["x"] == values


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("Order Date", [45322.5, 45000, 44000], seconds(2024, 1, 31, 12)),
        ("date", [20240131, 20231201, 20220505], seconds(2024, 1, 31)),
        ("timestamp", [1706659200, 1.6e9, 1.5e9], seconds(2024, 1, 31)),
        ("created_at", [1706659200000, 1.6e12, 1.5e12], seconds(2024, 1, 31)),
        ("date", [20241399, 20231201, 20220505], None),
        ("sales to date", [45322, 45000, 44000], None),
        ("salary", [45322, 45000, 44000], None),
        ("date", [1, 5, 31], None),
    ],
)
def test_numbers_are_dates_where_their_name_and_their_size_say_so(name, cells, first):
    reading = column_of(cells, name)
    assert kinds_of(reading)[name] == ("date" if first else "number")
    assert cells_of(reading.frame)[name][0] == (first or cells[0])
    (batch,) = conform(conformer_of(reading, "y"), f"{name},a\n{cells[0]},1\n")
    assert cells_of(batch.inputs)[name] == [first or cells[0]]


def test_other_columns_settle_an_unclear_one():
    content = table_of(a=["1.200", "3"], b=["0,5", "1"], c=["01/02/2024"] * 2, d=["25/02/2024"] * 2)
    cells = cells_of(read(content).frame)
    assert (cells["a"][0], cells["c"][0]) == (1200, seconds(2024, 2, 1))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("PassengerId", SCATTERED, "id"),
        ("", COUNTING, "id"),
        ("instant", COUNTING, "id"),
        ("Sample Number", COUNTING[:15] * 2, "id"),
        ("key", [f"K-{number}" for number in SCATTERED], "id"),
        ("remark", [f"seen on day {number}" for number in SCATTERED], "text"),
        ("day", COUNTING, "number"),
        ("paid", SCATTERED, "number"),
        ("EmployeeNumber", SCATTERED, "id"),
        ("Reynolds number", SCATTERED, "number"),
        ("remark", [f"seen on day {number}" for number in SCATTERED] + [""] * 60, "text"),
        ("store_id", [1, 2, 3] * 10, "number"),
        ("cabin", [f"C{number}" for number in COUNTING] + [""] * 60, "category"),
    ],
)
def test_ids_and_free_text_are_told_from_features_and_targets(name, cells, kind):
    reading = column_of(cells, name)
    assert kinds_of(reading)[name] == kind
    assert codes_of(reading) == ([f"{kind}_column"] if kind in ("id", "text") else [])
    assert len(column_of(cells, name, targets=["0"]).frame.slots) == 3


def test_a_counter_is_a_feature_if_it_is_the_only_input_or_in_a_matrix():
    assert kinds_of(read(table_of(n=COUNTING, y=SCATTERED)))["n"] == "number"
    matrix = np.column_stack([COUNTING, SCATTERED, SCATTERED])
    for options in (options_of(), options_of(kinds={"1": "category"})):
        assert kinds_of(read_cells([Cells(matrix)], options, LIMITS))["0"] == "number"


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["007", "12"], "number", [7, 12]),
        (["10", "9"], "category", ["10", "9"]),
        (["Mild", "N/A", "mild", ""], "category", ["Mild", "N/A", "mild", None]),
        (["1", "NA", "2"], "category", ["1", None, "2"]),
        (["45322", ""], "date", [seconds(2024, 1, 31), None]),
        (["1", "0"], "boolean", ["True", "False"]),
        (["20240131", ""], "date", [seconds(2024, 1, 31), None]),
        (["1", "abc"], "dropped", None),
    ],
)
def test_a_kind_can_be_asked_for(cells, kind, values):
    reading = column_of(cells, kinds={"X": kind})
    assert (kinds_of(reading)["x"], cells_of(reading.frame).get("x")) == (kind, values)


def test_a_number_can_be_declared_missing():
    assert cells_of(column_of(["-200", "1.5", "-200.0"], missing=["-200"]).frame)["x"] == [None, 1.5, None]


def test_signed_labels_keep_their_spelling():
    assert column_of(["+1", "-1", "+1"]).frame.fields[0].spellings == ["+1"]


def test_columns_are_summed_up():
    number, word = read(table_of(n=[0, 20, "", 1, 1], w="babc?")).columns
    assert (number.missing, number.distinct, number.minimum, number.maximum, number.mean) == (
        1,
        3,
        0,
        20,
        5.5,
    )
    assert number.whole and number.counts == [1, 2, *[0] * 17, 1]
    assert (word.missing, word.distinct, word.levels, word.counts) == (1, 3, ["b", "a", "c"], [2, 1, 1])


def test_typed_rows_read_as_their_file():
    expected = read("x,word,flag\n1.1,b,True\n,a,False\n3,,True\n")
    columns = [
        ("x", np.array([1.1, np.nan, 3])),
        ("word", Texts(np.array([0, 2, -1]), ["b", "unused", " a"])),
        ("flag", np.array([True, False, True])),
    ]
    records = [{"x": "1.1", "word": "b", "flag": True}, {"word": "a", "flag": False}, {"x": 3, "flag": True}]
    for batches in ([Cells(columns=columns)], [Cells(records=records[:1]), Cells(records=records[1:])]):
        assert_same(read_cells(batches, pb.ReadOptions(), LIMITS), expected)


def test_a_matrix_keeps_its_type_and_refuses_infinity():
    matrix = np.random.default_rng(0).random((5, 3), np.float32)
    frame = read_cells([Cells(matrix[:2]), Cells(matrix[2:])], pb.ReadOptions(), LIMITS).frame
    np.testing.assert_array_equal(frame.numbers, matrix, strict=True)
    matrix[3, 1] = np.inf
    with pytest.raises(InvalidArgument, match="row 4, column '1'"):
        read_cells([Cells(matrix)], pb.ReadOptions(), LIMITS)


def test_a_stamp_names_one_instant_in_any_zone():
    assert {parse_date(text).day_first for text in STAMPS} == {seconds(2021, 10, 13, 15, 0, 40)}


def test_a_column_is_found_exactly_then_loosely_then_by_position():
    names = ["Size", "size", "Café", "0"]
    assert [find_column(names, wanted, "f") for wanted in ("size", " CAFE\u0301", "0", "2")] == [1, 2, 3, 2]
    with pytest.raises(InvalidArgument, match="did you mean 'Café'"):
        find_column(names, "cafe", "f")
    with pytest.raises(InvalidArgument, match="could be"):
        find_column(names, "SIZE", "f")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_survives_being_written_in_either_style(number):
    assert parse_numeral(f"{number:,}").with_point == number
    assert parse_numeral(f"{number:,}".translate(str.maketrans(".,", ",."))).with_comma == number


@given(st.datetimes(datetime.datetime(1000, 1, 1)))
def test_any_moment_survives_being_written_in_any_order(moment):
    expected = moment.replace(tzinfo=datetime.UTC).timestamp()
    assert parse_date(moment.isoformat()) == (expected, expected, None)
    assert parse_date(f"{moment:%d/%m/%Y %H:%M:%S.%f}").day_first == expected
    assert parse_date(f"{moment:%m/%d/%Y %I:%M:%S.%f %p}").month_first == expected
