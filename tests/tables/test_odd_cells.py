"""A number column keeps its odd cells, and what is still refused comes with advice that works."""

import pytest

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells
from backpropd.tables import Conformer, read_cells
from tests.tables.helpers import (
    LIMITS,
    cells_of,
    codes_of,
    column_of,
    conform,
    conformer_of,
    following,
    kinds_of,
    options_of,
    read,
    remainders_of,
    table_of,
)

AGES = [(number * 37) % 101 for number in range(1, 31)]
DAYS = [f"2024-01-{day:02}" for day in range(1, 31)]


@pytest.mark.parametrize(
    ("usual", "cell", "value", "remainder"),
    [
        ("{}", "Unknown", None, "Unknown"),
        ("{}", "<0.5", 0.5, "<"),
        ("{}", "100+", 100, "+"),
        ("{}", "approx. 12.5", 12.5, "approx."),
        ("{}", "45*", 45, "*"),
        ("{}", "20 - 30", 25, "(range)"),
        ("{}", "1.5k", 1500, None),
        ("{} kmpl", "12.5 km/kg", 12.5, "km/kg"),
        ("{} kg", "500 g", 0.5, None),
        ("{} bhp", "null bhp", None, None),
        ("{} years", "< 1 year", 1, "<"),
        ("${}", "€7", 7, "€"),
        ("${}", "$-", 0, None),
    ],
)
def test_a_cell_is_a_number_and_a_remainder_in_training_and_later(usual, cell, value, remainder):
    reading = column_of([*map(usual.format, AGES), cell])
    assert cells_of(reading.frame)["x"] == [*AGES, value]
    assert remainders_of(reading.frame, "x") == [None] * len(AGES) + [remainder]
    assert ("remainders" in codes_of(reading)) == bool(remainder)
    batch = conformer_of(reading, "y").cells(Cells(records=[{"x": cell, "a": 1}]))
    assert (cells_of(batch.inputs)["x"], remainders_of(batch.inputs, "x")) == ([value], [remainder])


def test_a_word_is_known_in_any_case_and_a_new_one_is_an_error():
    reading = column_of([*AGES, "NEW", "new", "NEW", "Soon"])
    assert "'x' ('NEW', 'Soon' in 4 rows)" in reading.findings[0].message
    conformer = conformer_of(reading, "y")
    assert remainders_of(conformer.cells(Cells(records=[{"x": "soon", "a": 1}])).inputs, "x") == ["Soon"]
    for cell in ("Closed", "5 kg", "5K", "<5"):
        with pytest.raises(InvalidArgument, match=f"row 1, column 'x': '{cell}' is not a number"):
            conformer.cells(Cells(records=[{"x": cell, "a": 1}]))


@pytest.mark.parametrize(
    ("usual", "cell"), [([f"{age}.5" for age in AGES], "5,3"), (DAYS, "2024-02-30"), (["9:30"] * 30, "9.12")]
)
def test_a_garbled_cell_is_a_word_only_among_many_good_ones(usual, cell):
    reading = column_of([*usual * 2, cell])
    assert (cells_of(reading.frame)["x"][-1], remainders_of(reading.frame, "x")[-1]) == (None, cell)
    assert repr(cell) in reading.findings[0].message
    batch = conformer_of(reading, "y").cells(Cells(records=[{"x": cell, "a": 1}]))
    assert remainders_of(batch.inputs, "x") == [cell]
    with pytest.raises(InvalidArgument, match=f"row 31 .*{cell}"):
        column_of([*usual, cell])


def test_words_may_stand_among_dates():
    reading = column_of([*DAYS, *["Ongoing"] * 30, "0000-00-00"])
    assert (kinds_of(reading)["x"], reading.columns[0].missing) == ("date", 31)
    assert remainders_of(reading.frame, "x")[-2:] == ["Ongoing", None]


def test_a_target_gives_its_number():
    reading = column_of([*AGES, "<0.5", "lost"], targets=["x"])
    assert codes_of(reading) == ["target_remainders"]
    records = [{"x": cell, "a": 1, "y": "a"} for cell in ("<0.5", "lost")]
    assert (
        str(conformer_of(reading, "x").cells(Cells(records=records), labelled=True).targets[0]) == "[0.5 nan]"
    )


def test_a_missing_word_may_hold_for_one_column_and_is_counted_if_for_all():
    content = table_of(age=[*AGES, "Unknown"], origin=["Unknown", "North"] * 15 + ["South"])
    assert [column.missing for column in read(content, missing_in={"AGE": ["unknown"]}).columns] == [1, 0]
    (finding,) = read(content, missing=["Unknown"]).findings
    assert "'age' (1 cell), 'origin' (15 cells)" in finding.message
    assert [(remedy.option, remedy.column) for remedy in finding.remedies] == [("missing", "age")]
    with pytest.raises(InvalidArgument, match="no column named 'aeg'"):
        read(content, missing_in={"aeg": ["Unknown"]})


@pytest.mark.parametrize("cell", ["-nan", "-nan(ind)"])
def test_a_signed_nan_is_missing_in_a_record_as_it_is_in_a_file(cell):
    reading = column_of([1.5, 2.5, cell])
    batch = conformer_of(reading, "y").cells(Cells(records=[{"x": cell, "a": 3}]))
    assert cells_of(reading.frame)["x"][2:] == cells_of(batch.inputs)["x"] == [None]


def test_inf_stands_for_both_signs():
    cells = ["1.5", "inf", "-Infinity"]
    assert cells_of(column_of(cells, missing=["inf"]).frame)["x"] == [1.5, None, None]
    with pytest.raises(InvalidArgument, match="'inf' is not a finite number"):
        column_of(cells, missing=["-inf"])


def test_a_class_that_looks_missing_is_reported():
    (finding,) = column_of(["Mild", "N/A", "Bad"] * 2, targets=["x"]).findings
    assert "'N/A' in 2 rows" in finding.message
    kept = column_of(["Mild", "N/A", "Bad"] * 2, **following(finding.remedies))
    assert kept.frame.fields[0].levels == ["Bad", "Mild", "N/A"]


TROUBLES = {
    "marks": (
        [f"{age}.5" for age in AGES[:-2]] + ["3,5", "4,5"],
        "'3,5' is not a number with a decimal point",
    ),
    "share": ([0.5] * 29 + ["30%"], "'30%' has a percent sign"),
    "rate": (["30%"] * 29 + [0.5], "'0.5' has no percent sign"),
    "ratio": (["inf", *AGES[2:], "-inf"], "'inf' is not a finite number"),
    "born": ([*DAYS[:-1], "2024-02-30"], "'2024-02-30' is not a date"),
    "sold": (["01/02/2024"] * 30, "may have its day or its month first"),
    "price": (["1,234"] * 30, "may be 1234 or 1.234"),
}


@pytest.mark.parametrize("names", [*([name] for name in TROUBLES), list(TROUBLES)[1:]])
def test_one_error_names_every_problem_and_its_advice_works(names):
    content = table_of(**{name: TROUBLES[name][0] for name in names}, y="ab" * 15)
    if "price" in names and len(names) > 1:  # the other columns would settle it
        names = names[:-1]
    with pytest.raises(InvalidArgument) as refusal:
        read(content)
    for name in names:
        assert f"column {name!r}: " in refusal.value.message and TROUBLES[name][1] in refusal.value.message
    assert read(content, **following(refusal.value.remedies)).frame.row_count == 30


def test_the_same_trouble_in_many_columns_takes_one_option():
    content = table_of(**{f"r{index}": [1.5, "inf", 2] for index in range(100)})
    with pytest.raises(InvalidArgument, match=r"100 things.*others in 'r10'") as refusal:
        read(content)
    assert len(refusal.value.remedies) == 1
    assert read(content, **following(refusal.value.remedies)).columns[99].missing == 1


ROWS = [f"g{row % 2},{row % 3},{age},{age + row}" for row, age in enumerate(AGES)]
SUMS = f"{sum(AGES)},{sum(AGES) + sum(range(30))}"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([*ROWS[:9], "g0,1,Subtotal,99", *ROWS[9:], "g1,1,Subtotal,98"], "looks like a row of totals"),
        ([*ROWS[:9], "g0,Total,5,99", *ROWS[9:]], "looks like a row of totals"),
        ([*ROWS, "g0,1,Average of all,50"], "looks like a row of totals"),
        ([*ROWS, f",,{SUMS}"], "holds the totals"),
        ([*ROWS, f",All,{sum(AGES)},"], "holds the totals"),
        ([*ROWS, "Source,,in years,estimated"], "units or notes"),
    ],
)
def test_a_row_that_is_no_data_is_never_learnt_from(lines, reason):
    content = "\n".join(["group,rank,age,y", *lines])
    with pytest.raises(InvalidArgument, match=reason) as refusal:
        read(content)
    reading = read(content, skip_rows=following(refusal.value.remedies)["skip_rows"])
    assert cells_of(reading.frame)["age"] == AGES


def test_a_header_among_typed_rows_is_refused():
    records = [{"age": age, "y": 1} for age in [*AGES, "age", *AGES]]
    with pytest.raises(InvalidArgument, match="row 31, column 'age': 'age' repeats the header"):
        read_cells([Cells(records=records)], options_of(), LIMITS)


def test_one_stray_comma_does_not_turn_thousands_into_decimals():
    content = "km,y\n" + "".join(f'"{age + 1},000",a\n' for age in AGES * 2) + '"0,000",a\n'
    reading = read(content)
    assert cells_of(reading.frame)["km"] == [1000 * (age + 1) for age in AGES * 2] + [None]
    (batch,) = conform(conformer_of(reading, "y"), content)
    assert cells_of(batch.inputs)["km"] == cells_of(reading.frame)["km"]


@pytest.mark.parametrize("rows", [30, 6000])
@pytest.mark.parametrize("unit", ["㎡", " ℃", "元/㎡", "- 元/㎡(均价)"])
def test_a_suffix_outside_ascii_that_the_column_shares_is_its_unit(unit, rows):
    numbers = [100 + 3 * row for row in range(rows)]
    reading = column_of([*(f"{number}{unit}" for number in numbers), "暂无"], targets=["x"])
    assert cells_of(reading.frame)["x"] == [*numbers, None]
    batch = conformer_of(reading, "y").cells(Cells(records=[{"x": f"77{unit}", "a": 3}]))
    assert cells_of(batch.inputs)["x"] == [77]


def test_numbers_before_many_different_suffixes_are_no_quantities():
    assert (
        kinds_of(column_of([f"{row % 20}号({'东西南北'[row % 4]})" for row in range(60)]))["x"] == "category"
    )


@pytest.mark.parametrize("style", ["2024年11月{}日", "2024년 11월 {}일", "2024年11月{:02}日 00:00"])
def test_east_asian_dates_are_dates(style):
    written = column_of([style.format(day) for day in range(1, 20)])
    plain = column_of([f"2024-11-{day:02}" for day in range(1, 20)])
    assert cells_of(written.frame)["x"] == cells_of(plain.frame)["x"]


@pytest.mark.parametrize(
    ("kind", "cell"), [(pb.COLUMN_KIND_NUMBER, "197㎡"), (pb.COLUMN_KIND_DATE, "2024年11月17日")]
)
def test_a_cell_that_a_stored_model_learnt_as_a_remainder_stays_one(kind, cell):
    conformer = Conformer(pb.Signature(inputs=[pb.Field(name="x", kind=kind, remainders=[cell])]))
    inputs = conformer.cells(Cells(records=[{"x": cell}])).inputs
    assert (cells_of(inputs)["x"], remainders_of(inputs, "x")) == ([None], [cell])
