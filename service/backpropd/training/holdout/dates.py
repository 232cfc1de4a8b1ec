"""Finds the column that says when each row happened."""

import re
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.model.chunks import read_column
from backpropd.tables.column_names import name_words
from backpropd.training.examples import Examples

# These describe someone or something, and new rows bring old ones.
_ATTRIBUTE = re.compile(
    r".*birth.*|.*geburt.*|naissance|nacimiento|dob|born|hired?|join(ed|ing)?|since|founded|built|expir.*|maturity"
)
_MOMENT = re.compile(
    r"date(time)?|time(stamp)?|day|week|month|quarter|period|hour|dt|ds|ts|dteday|datum|fecha|data|at|on|of|utc|local"
    r"|order(ed)?|sales?|sold|trans(action)?|invoice|created?|purchased?|visit|event|arrival|departure|flight|fl"
    r"|observ(ed|ation)|measured|record(ed)?|report(ed)?|book(ed|ing)|pickup|claim|incident|trade|posted"
    r"|(order|sale|invoice|transaction)(date|time)"
)
_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_IF_ASKED = 60, 12, 4


class Timeline(NamedTuple):
    field: pb.Field
    times: Array  # of every row of the training table
    rows: Array  # the usable ones that have a time, and not a stray one
    certain: bool  # whether new rows will surely be later ones

    def shown(self, time: float) -> str:
        if self.field.kind == pb.COLUMN_KIND_DATE and 0 < time + 62_135_596_800 < 315_537_897_599:
            return (np.datetime64(int(time), "s").astype("M8[D]")).astype(str).item()  # type: ignore[no-any-return]
        return f"{time:.12g}"


def find_timeline(examples: Examples, spec: pb.TrainingSpec) -> Timeline | None:
    """Raises InvalidArgument if the spec asks for one that cannot be had."""
    asked, fields = spec.split == pb.SPLIT_TIME or bool(spec.time), examples.signature.inputs
    if not asked and (spec.split or spec.layers):
        return None
    if spec.time:
        candidates = [field for field in fields if field.name == spec.time]
    else:
        dates = [field for field in fields if field.kind == pb.COLUMN_KIND_DATE]
        candidates = [field for field in dates if not any(map(_ATTRIBUTE.fullmatch, name_words(field.name)))]
        candidates = candidates or [
            f for f in fields if f.kind == pb.COLUMN_KIND_NUMBER and name_words(f.name) == ["year"]
        ]
    found = []
    for field in candidates:
        times = read_column(examples.frames[0], field)
        rows = _without_strays(examples.usable[~np.isnan(times[examples.usable])], times)
        distinct = len(np.unique(times[rows]))
        full = len(rows) >= max(_FEWEST_ROWS, 0.8 * len(examples.usable)) and distinct >= _FEWEST_TIMES
        if full or (asked and distinct >= _FEWEST_IF_ASKED):
            rises = np.diff(times[rows])
            in_order = min(
                np.count_nonzero(rises > 0), np.count_nonzero(rises < 0)
            ) <= 0.1 * np.count_nonzero(rises)
            named = field.kind == pb.COLUMN_KIND_DATE and all(map(_MOMENT.fullmatch, name_words(field.name)))
            found.append(
                ((in_order + named, distinct), Timeline(field, times, rows, bool(asked or in_order or named)))
            )
    if asked and not found:
        which = f"{quoted(spec.time)} is not an input" if spec.time else "no input is a date"
        problem = f"{which} with at least {_FEWEST_IF_ASKED} different values, so no period can be held out"
        raise InvalidArgument(problem, "time", [] if spec.time else [pb.Remedy(option="time")])
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _without_strays(rows: Array, times: Array) -> Array:
    """A mistyped year, or 9999-12-31 for "never", would stretch the period."""
    if not len(rows):
        return rows
    low, high = np.quantile(times[rows], [0.02, 0.98], method="nearest")
    kept: Array = rows[(times[rows] >= low - (high - low)) & (times[rows] <= high + (high - low) / 4)]
    return kept
