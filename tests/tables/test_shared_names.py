"""Columns that share a name are told apart in the same way in training and in prediction."""

import io

import numpy as np
import pandas as pd
import pytest

from backprop.errors import InvalidArgument
from backprop.wire import Cells
from tests.tables.helpers import cells_of, codes_of, conform, conformer_of, following, read

TWICE = "y,a,b,a\np,1.5,2.5,3.5\nq,4.5,5.5,6.5\n"


def answered(reading, content):
    (batch,) = conform(conformer_of(reading, "y"), content, header=True)
    return cells_of(batch.inputs)


def inputs_of(reading):
    return {name: cells for name, cells in cells_of(reading.frame).items() if name != "y"}


@pytest.mark.parametrize("seed", range(20))
def test_names_are_those_of_pandas_and_prediction_finds_the_same_columns(seed):
    names = np.random.default_rng(seed).choice(["a", "a", "b", "a.1", "a.2"], 6).tolist()
    header = ",".join(names)
    row = ",".join(f"{position}.5" for position in range(6))
    reading = read(f"y,{header}\np,{row}\n", targets=["y"])
    assert inputs_of(reading) == pd.read_csv(io.StringIO(f"{header}\n{row}")).to_dict("list")
    assert codes_of(reading) == ["duplicate_names"]
    assert answered(reading, f"{header}\n{row}\n") == inputs_of(reading)


def test_typed_rows_may_have_the_shared_name_or_the_numbered_ones():
    conformer = conformer_of(read(TWICE), "y")
    for names in (["a", "a", "b"], ["a", "a.1", "b"]):
        cells = Cells(columns=[(name, np.array([float(index)])) for index, name in enumerate(names)])
        assert cells_of(conformer.cells(cells).inputs) == {"a": [0], "a.1": [1], "b": [2]}


def test_a_target_that_two_columns_could_be_is_refused():
    with pytest.raises(InvalidArgument, match="positions 1 and 3 are both named 'a'") as refusal:
        read(TWICE, targets=["A"])
    assert cells_of(read(TWICE, targets=["A"], **following(refusal.value.remedies)).frame)["a"] == [1.5, 4.5]
    assert cells_of(read(TWICE, targets=["a.1"]).frame)["a.1"] == [3.5, 6.5]


def test_the_one_that_is_not_dropped_keeps_the_name_in_every_later_table():
    reading = read(TWICE, kinds={"1": "dropped"})
    assert inputs_of(reading) == {"b": [2.5, 5.5], "a": [3.5, 6.5]} and not reading.findings
    assert answered(reading, "a,a,b\n1,2,3\n") == answered(reading, "a,b\n2,3\n") == {"a": [2], "b": [3]}
    assert inputs_of(read(TWICE, like=reading.frame.fields)) == inputs_of(reading)


def test_more_columns_of_a_name_than_training_had_are_refused():
    reading = read(TWICE)
    content = "a,a,a,b\n1,2,3,4\n"
    with pytest.raises(InvalidArgument, match="both named 'a'"):
        read(content, like=reading.frame.fields)
    with pytest.raises(InvalidArgument, match="both named 'a'"):
        answered(reading, content)


@pytest.mark.parametrize("first", ["", "7.5"])
def test_a_nameless_column_yields_its_position_to_a_column_of_that_name(first):
    content = f",y,a,0\n{first},p,1.5,2.5\n{first},q,3.5,4.5\n"
    reading = read(content, header=True)
    assert answered(reading, content) == inputs_of(reading) and inputs_of(reading)["0"] == [2.5, 4.5]
