"""Dates and times repeat: beside its trend, such a column gets a sine and a cosine for each cycle."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array

DAY = 86_400
PERIODS = {"day": DAY, "week": 7 * DAY, "month": 2_629_746, "year": 31_556_952}  # Gregorian means, in seconds
CYCLES = {pb.COLUMN_KIND_TIME: ("day",), pb.COLUMN_KIND_DATE: tuple(PERIODS)}


def choose_cycles(fields: Sequence[pb.Field], spans: Array) -> Array:
    """int64 [cycles, 2]: a number column and a period. A date must have gone round to show a cycle."""
    cycles = [
        (column, PERIODS[name])
        for column, field in enumerate(fields)
        for name in CYCLES.get(field.kind, ())
        if field.kind == pb.COLUMN_KIND_TIME or spans[column] >= 0.95 * PERIODS[name]
    ]
    return np.array(cycles, np.int64).reshape(-1, 2)


def with_cycles(numbers: Array, cycles: Array) -> Array:
    """A float64 copy of `numbers`, then each cycle's sin(2π x / period), then each one's cosine."""
    if not len(cycles):
        return numbers.astype(np.float64, order="C")
    periods = cycles[:, 1].astype(np.float64)
    angles = numbers[:, cycles[:, 0]] % periods * (2 * np.pi / periods)
    return np.ascontiguousarray(np.hstack([numbers, np.sin(angles), np.cos(angles)]))


def cycle_names(names: Sequence[str], cycles: Array) -> list[str]:
    words = {period: word for word, period in PERIODS.items()}
    pairs = cycles.tolist()
    return [
        f"{wave}({names[column]}, {words.get(period, period)})"
        for wave in ("sin", "cos")
        for column, period in pairs
    ]
