"""What is offered can be pasted, and means the same in a shell as in Python."""

import subprocess

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.cli import flags
from backprop.errors import from_status
from backprop.options import read_options
from backprop.remedies import as_flag, as_keyword, with_remedies

TEXTS = st.text("a=-' \"$!`\t\x1b;é", min_size=1, max_size=5)


@click.command()
@flags.file_options
def reading(**options):
    return options


def pasted_as_flag(remedy):
    assert as_flag(remedy).isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {as_flag(remedy)}"]).decode()
    return read_options(reading.main(words.split("\0")[:-1], standalone_mode=False))


def pasted_as_keyword(remedy):
    return read_options(eval(f"dict({as_keyword(remedy)})"))


@settings(max_examples=60)
@given(TEXTS | st.just(""), st.lists(TEXTS, min_size=1, max_size=2))
def test_any_missing_word_of_any_column_survives_pasting(column, words):
    remedy = pb.Remedy(option="missing", column=column, values=words)
    given = {"missing_in": {column: pb.Words(words=words)}} if column else {"missing": words}
    assert pasted_as_flag(remedy) == pasted_as_keyword(remedy) == pb.ReadOptions(**given)


@pytest.mark.parametrize(
    ("remedy", "meaning"),
    [
        (
            {"option": "kinds", "column": "a=b c", "values": ["date"]},
            {"kinds": {"a=b c": "COLUMN_KIND_DATE"}},
        ),
        ({"option": "drop", "column": "it's"}, {"kinds": {"it's": "COLUMN_KIND_DROPPED"}}),
        ({"option": "day_first", "values": ["false"]}, {"day_first": False}),
        ({"option": "header", "values": ["true"]}, {"header": True}),
        ({"option": "separator", "values": ["\t"]}, {"separator": "\t"}),
        ({"option": "separator", "values": [";"]}, {"separator": ";"}),
        ({"option": "skip_rows", "values": ["-1", "2"]}, {"skip_rows": [-1, 2]}),
    ],
)
def test_each_kind_of_option_survives_pasting(remedy, meaning):
    remedy = pb.Remedy(**remedy)
    assert pasted_as_flag(remedy) == pasted_as_keyword(remedy) == pb.ReadOptions(**meaning)


def test_the_sdk_and_the_command_show_remedies_as_keywords_and_flags():
    remedies = [
        pb.Remedy(option="missing", column="age", values=["?"], condition="if it means no value"),
        pb.Remedy(option="sheet"),
    ]
    error = from_status(3, "'?' is no number\nworded for anyone", "", remedies)
    assert str(error) == "'?' is no number; pass missing={'age': ['?']} if it means no value, or sheet=..."
    assert with_remedies(error.message, error.remedies, as_flag) == (
        "'?' is no number; pass --missing 'age=?' if it means no value, or --sheet NAME"
    )
