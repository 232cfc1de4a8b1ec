"""Tables near the thresholds of the reader's rules. Each case is misread if one rule is taken away."""

import itertools
import random
import string

import pytest

from backprop.errors import InvalidArgument
from tests.tables.helpers import cells_of, column_of, kinds_of, read
from tests.tables.test_shapes import lines

ROWS = [f"{row}.5,{row % 3},{'ab'[row % 2]},7.5" for row in range(120)]
WORDS = ["".join(letters) for letters in itertools.product("bdklm", "aeiou", "nrst")]
DATES = [f"2024-{month:02}-{day:02}" for month in (1, 2, 3, 4) for day in range(1, 26)]
RANDOM = random.Random(0)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        pytest.param(lines("a,tbd,1.5,2", "a,3,2.5,4", "b,5,3.5,6"), "0123", 3, id="a word in a first row"),
        pytest.param(
            lines("w,x,y,z", "tbd,,rare,", *ROWS, "1.5,1,rare,7.5"), "wxyz", 122, id="one word is no unit"
        ),
        pytest.param(lines("w,x,y,z", "tbd,tbd,a,tbd", *ROWS), "wxyz", 121, id="a category is no unit"),
        pytest.param(lines(*WORDS[:5], "x,y", "1.5,2", "2.5,3", "3.5,4"), "xy", 3, id="a long title"),
        pytest.param(lines("w,x,y,z", "####,1,a,7.5", *ROWS), "wxyz", 121, id="a cell too narrow to show"),
        pytest.param(
            lines("w,x,y,z", "1.5,1,a", "2.5,2,b", *ROWS[:6], "tbd,2,b", *ROWS[:3]),
            "wxyz",
            12,
            id="a word in one of many short rows",
        ),
        pytest.param(
            lines("w,x,y,z", "1.5,1,'a',7.5", *ROWS, '2.5,1,"a, b",7.5'), "wxyz", 122, id="one quoted word"
        ),
        pytest.param(lines("v,w,x,y", *["1.5,1,a,b"] * 5, "1.5,1,a,Total"), "vwxy", 6, id="Total far right"),
        pytest.param(lines("x,y", "1,a", '2,"Mill\nLeeds,UK"', "3,b"), "xy", 3, id="an address"),
        pytest.param(
            lines("w,x,y,z", *ROWS[:9], "tbd,,rare,", *ROWS[:9]), "wxyz", 19, id="an empty row within"
        ),
        pytest.param(
            lines("w,x,y,z", *ROWS, *(f"{word},1,a,7.5" for word in WORDS[:8]), "tbd,,rare,"),
            "wxyz",
            129,
            id="an empty last row where words are common",
        ),
        pytest.param(lines("x,y", *(f"{n},a" for n in (1, 2, 3, 4, 5, 15))), "xy", 6, id="a sum by chance"),
    ],
)
def test_rows_of_data_are_not_taken_for_headers_notes_or_totals(content, names, rows):
    reading = read(content)
    assert ([column.name for column in reading.columns], reading.frame.row_count) == (list(names), rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("x,y", "1.5,2,3", "2.5,3,4", "3.5,4,5"), "has 2 names, but the rows below it have 3"),
        (lines("w,x,y,z", *ROWS, *WORDS[:51]), "line 122 has 1 cell"),
        (lines("w,x,y,z", *ROWS, "one,two,three"), "line 122 has 3 cells"),
    ],
    ids=["measurements are no row names", "over 50 notes", "a wide note"],
)
def test_lines_that_may_be_broken_rows_are_refused(content, message):
    with pytest.raises(InvalidArgument, match=message):
        read(content)


KINDS = {
    "random letters": (["".join(RANDOM.choices(string.ascii_lowercase, k=8)) for _ in range(200)], "id"),
    "sentences that often repeat": ([f"it was a {word} day out" for word in WORDS[:40] + WORDS[:20]], "text"),
    "sentences without spaces": ([f"今天第{n}次来这家店吃饭" for n in range(40)], "text"),
    "many rare words among numbers": ([*range(20)] * 30 + WORDS[:30], "number"),
    "a few common words among many numbers": ([*range(100)] + WORDS[:8] * 5, "number"),
    "two words among many ratings": ([1, 2, 3, 4, 5] * 50 + WORDS[:2], "number"),
    "a few dates among many words": (DATES[:12] + WORDS[:12] * 4, "category"),
    "mistyped dates": ([*DATES, "2024-02-30", "2024-13-01"], "date"),
    "one time past midnight": ([f"{hour}:10:00" for hour in range(1, 26)], "number"),
    "seats": ([f"{row}{seat}" for row in range(1, 16) for seat in "ACK"] * 3, "category"),
    "addresses": ([f"{n + 1} {WORDS[n % 12].title()}" for n in range(24)] * 3, "category"),
    "codes that end in letters": ([f"{n}{'AC'[n % 2]}" for n in range(1, 25)] * 3, "category"),
}


@pytest.mark.parametrize("case", KINDS)
def test_a_column_gets_the_kind_that_a_person_would_give_it(case):
    cells, kind = KINDS[case]
    assert kinds_of(column_of(cells))["x"] == kind


def test_na_is_a_region_among_regions():
    assert cells_of(column_of(["EMEA", "NA", "APAC"]).frame)["x"] == ["EMEA", "NA", "APAC"]


@pytest.mark.parametrize("name", ["McCain", "Le mAns"])
def test_names_in_mixed_case_are_not_codes_whose_case_counts(name):
    assert cells_of(column_of([name, name, name.upper(), "DeWitt"]).frame)["x"][:3] == [name] * 3


def test_a_total_among_many_labels_is_a_label():
    labels = ["Total", "1", "low", "high"] * 5
    assert cells_of(column_of(labels).frame)["x"] == labels


def test_small_numbers_in_a_column_named_like_a_date_stay_numbers():
    assert kinds_of(column_of([5000, 7200, 9100], name="date"))["date"] == "number"
