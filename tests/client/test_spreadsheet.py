import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backprop.spreadsheet import cell


def read(text):
    return next(csv.reader(io.StringIO(cell(text) + ",end", newline="")))[0]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_a_formula_stays_text(text):
    assert read(text) == "'" + text


@pytest.mark.parametrize(
    "text", ["-1", "+1", "-1.5e-3", "-1,234.5", "-5%", "+", "a;=b", 'say "hi"', "two\nlines"]
)
def test_numbers_and_labels_are_never_altered(text):
    assert read(text) == text


@given(st.text(st.characters(max_codepoint=0xA0)))
def test_no_cell_holds_an_escape_code(text):
    assert not {"\x1b", "\x9b", "\x07"} & set(read(text))
