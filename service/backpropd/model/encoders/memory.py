"""The memory that encoders may take beyond a table's own columns, as far as its summary tells."""

from collections.abc import Sequence
from typing import NamedTuple

from backprop import v1 as pb
from backpropd.model.encoders import identifiers, out_of_fold, target_encoding
from backpropd.model.training_data.encoded_target import MOST_ENCODED_COLUMNS

_STUDY_BYTES = 250  # for each row and statistic: those of every combination, while the best are chosen


class EncoderMemory(NamedTuple):
    numbers: int = 0  # channels
    codes: int = 0
    study_bytes: int = 0


def encoder_memory(
    spec: pb.TrainingSpec, columns: Sequence[pb.Column], rows: int, signals: int
) -> EncoderMemory:
    """For identifiers and tallies, which only training decides on. `signals` are classes or targets."""
    if not (spec.bins and spec.embedding):
        return EncoderMemory()
    ids = sum(each.whole and each.distinct > spec.bins for each in columns)
    bias_corrected = sum(
        bool(each.levels) and each.distinct + 2 >= target_encoding.FEWEST_LEVELS for each in columns
    )
    if not ids + bias_corrected:
        return EncoderMemory()
    statistics = 1 + min(signals, MOST_ENCODED_COLUMNS)
    numbers = min(target_encoding.MOST_CHANNELS, (2 ** (ids + bias_corrected) - 1) * statistics)
    return EncoderMemory(
        numbers, min(ids, identifiers.MOST), _STUDY_BYTES * statistics * min(rows, out_of_fold.MOST_ROWS)
    )
