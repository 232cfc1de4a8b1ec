"""A table to validate on is read as the model would read its file, or else it is refused."""

import numpy as np
import pytest

from backprop.errors import InvalidArgument
from tests.tables.helpers import cells_of, codes_of, column_of, conform, conformer_of, read, remainders_of

MANY = range(20, 50)


def content_of(cells):
    return "x\ta\ty\n" + "".join(f"{cell}\t{row}\tb\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("training", "validation", "alone"),
    [
        (["8.905,50", "7,25"], ["8.906", "6.051"], "refused"),
        (["25/01/2024", "01/02/2024"], ["01/02/2024", "03/04/2024"], "unreadable"),
        ([f"{n} min" for n in MANY], [f"{n} h" for n in MANY], "refused"),
        ([f"{n} K" for n in MANY], [f"{n}K" for n in MANY], "refused"),
        (["1", "2", "3+", "3+"], ["1", "2", "3+"], "refused"),
        (["K-1", "K-2"] * 20, [f"K-{n}" for n in range(30)], "refused"),
        ([f"{n} kg" for n in MANY], ["5 kg", "500 g"], "same"),
        ([*MANY, "lost", "<5"], ["LOST", 7], "same"),
        ([*MANY, "lost", "<5"], [*MANY, "lost"], "same"),
        ([*MANY, "true"], [*MANY, "true"], "same"),
        (["Leeds", "York"], ["LEEDS", "york.", "N/A"], "same"),
        (["02134", "00501"], ["501", "2134"], "same"),
    ],
)
def test_a_second_table_has_the_values_that_its_file_would(training, validation, alone):
    trained = column_of(training)
    content = content_of(validation)
    conformer = conformer_of(trained, "y")
    (expected,) = conform(conformer, content, labelled=True)

    def check(reading):
        inputs = conformer.frame(reading.frame).inputs
        np.testing.assert_array_equal(inputs.numbers, expected.inputs.numbers)
        np.testing.assert_array_equal(inputs.codes, expected.inputs.codes)

    check(read(content, like=trained.frame.fields))
    if alone == "same":
        check(read(content))
    elif alone == "refused":
        with pytest.raises(InvalidArgument, match="the dataset's column 'x'") as refusal:
            check(read(content))
        assert [remedy.option for remedy in refusal.value.remedies] == ["read_like"]
    else:
        with pytest.raises(InvalidArgument, match="its day or its month first"):
            read(content)


def test_a_word_that_only_the_validation_table_has_is_reported():
    trained = column_of([*MANY, "lost"])
    batch = conformer_of(trained, "y").frame(read(content_of([5, "broken"]), like=trained.frame.fields).frame)
    assert (cells_of(batch.inputs)["x"], remainders_of(batch.inputs, "x")) == ([5, None], [None, "unseen"])
    assert codes_of(batch) == ["unseen_category"]


def test_columns_without_names_are_matched_only_if_they_are_as_many():
    like = read("zip,x\n02134,1\n").frame.fields
    assert cells_of(read("2134,1\n", like=like, header=False).frame)["0"] == ["2134"]
    assert cells_of(read("2134,1,1\n", like=like, header=False).frame)["0"] == [2134]
