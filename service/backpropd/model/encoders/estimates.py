"""What encoders expect to make of a table, from its summary alone. A job is planned and admitted by these."""

from collections.abc import Sequence
from typing import NamedTuple

from backprop import v1 as pb


class InputCounts(NamedTuple):
    """The channels that a table is sure to get."""

    numbers: int = 0
    flags: int = 0  # numbers that have missing values, and so an indicator
    categories: int = 0
    levels: int = 0  # of all categories together
    texts: int = 0


class TableSize(NamedTuple):
    columns: Sequence[pb.Column]  # the inputs
    texts: int  # how many of them are read as text
    labelled_rows: int
    all_rows: int  # with those of a validation table
    stored_bytes: int
    encoded_targets: int  # the classes of a multiclass target, or else the targets


class EncoderMemory(NamedTuple):
    """The most that encoders may add to `InputCounts` once they see the rows."""

    numbers: int = 0  # channels
    codes: int = 0
    fit_bytes: int = 0  # for each fit that is in memory
    job_bytes: int = 0  # once
