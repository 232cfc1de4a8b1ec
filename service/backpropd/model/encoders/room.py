"""The memory that encoders may take beyond a table's own columns, as far as its summary tells."""

from collections.abc import Sequence
from typing import NamedTuple

from backprop import v1 as pb
from backpropd.model.encoders import identifiers, study, tallies
from backpropd.model.signal import MOST_SIGNALS

_STUDY_BYTES = 250  # for each row and statistic: those of every combination, while the best are chosen


class Room(NamedTuple):
    numbers: int = 0  # channels
    codes: int = 0
    study_bytes: int = 0


def learnt_room(spec: pb.TrainingSpec, columns: Sequence[pb.Column], rows: int, signals: int) -> Room:
    """For identifiers and tallies, which only training decides on. `signals` are classes or targets."""
    if not (spec.bins and spec.embedding):
        return Room()
    ids = sum(each.whole and each.distinct > spec.bins for each in columns)
    levelled = sum(bool(each.levels) and each.distinct + 2 >= tallies.FEWEST_LEVELS for each in columns)
    if not ids + levelled:
        return Room()
    statistics = 1 + min(signals, MOST_SIGNALS)
    numbers = min(tallies.MOST_CHANNELS, (2 ** (ids + levelled) - 1) * statistics)
    return Room(numbers, min(ids, identifiers.MOST), _STUDY_BYTES * statistics * min(rows, study.MOST_ROWS))
