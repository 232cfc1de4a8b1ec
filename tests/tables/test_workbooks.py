"""What a workbook holds beside its cells' values: the day that it counts from, and formulas."""

import io
import zipfile
from datetime import UTC, datetime

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.tables.helpers import cells_of, codes_of, conform, conformer_of, read
from tests.tables.test_typed_formats import written, zipped

NEW_YEAR = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
DAYS = [NEW_YEAR + 86_400 * day for day in range(6)]
NUMBERED = [["date", "price", "y"], *([42_369 + day, 42_000 + 7 * day, day % 2] for day in range(6))]


def xlsx(rows, from_1904=False):
    book = openpyxl.Workbook()
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for row in rows:
        book.active.append(row)
    return written(book.save)


def xls(rows, from_1904):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    sheet = book.add_sheet("Data")
    for line, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(line, column, cell)
    return written(book.save)


def replaced(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return zipped({name: archive.read(name).replace(old, new) for name in archive.namelist()})


@pytest.mark.parametrize("save", [xlsx, xls])
@pytest.mark.parametrize("options", [{}, {"kinds": {"date": "date"}}])
def test_day_numbers_count_from_the_workbooks_own_first_day(save, options):
    cells = cells_of(read(save(NUMBERED, True), **options).frame)
    assert (cells["date"], cells["price"][0]) == (DAYS, 42_000)
    assert cells_of(read(save(NUMBERED, False), **options).frame)["date"][0] == NEW_YEAR - 1462 * 86_400


def test_new_rows_count_from_1904_as_training_did():
    content = xlsx(NUMBERED, True)
    reading = read(content)
    assert "numbered_dates" in codes_of(reading)
    (batch,) = conform(conformer_of(reading, "y"), content)
    assert cells_of(batch.inputs)["date"] == DAYS
    assert cells_of(read(content, like=reading.frame.fields).frame)["date"] == DAYS


def test_a_model_that_was_trained_on_day_numbers_reads_them_as_it_did_and_says_so():
    trained = read(xlsx(NUMBERED))
    (batch,) = conform(conformer_of(trained, "y"), xlsx(NUMBERED, True))
    assert cells_of(batch.inputs)["date"] == cells_of(trained.frame)["date"]
    assert "counts days from 1904" in batch.findings[0].message


@pytest.mark.parametrize(
    ("stored", "is_reported"), [(b"<v />", True), (b"", True), (b"<v>0</v>", True), (b"<v>4</v>", False)]
)
def test_formulas_without_stored_values_are_reported(stored, is_reported):
    content = replaced(xlsx([["x", "twice"], [1.5, 3], [2, "=A3*2"], [3.5, 7]]), b"<v />", stored)
    messages = [each.message for each in read(content).findings if each.code == "uncalculated_formulas"]
    assert ["B3" in message for message in messages] == ([True] if is_reported else [])


def test_a_formula_whose_value_is_an_empty_text_is_not_reported():
    content = xlsx([["x", "note"], [1.5, "a"], [2, '=""'], [3.5, "b"]])
    assert codes_of(read(replaced(content, b'<c r="B3">', b'<c r="B3" t="str">'))) == []
