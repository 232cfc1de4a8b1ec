"""Finds the column that says when each row happened."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.model.training_data.chunks import read_column
from backpropd.model.wording import finding
from backpropd.tables.column_names import name_words
from backpropd.training.examples import Examples
from backpropd.training.holdout.strays import find_strays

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
_FEWEST_ROWS = 60
_FEWEST_TIMES = 12
_FEWEST_IF_ASKED = 4
_YEAR_1 = -62_135_596_800  # in seconds since 1970
_YEAR_10000 = 253_402_300_799
_LISTED_ROWS = 5


class Timeline(NamedTuple):
    field: pb.Field
    times: Array  # of every row of the training table
    rows: Array  # the usable ones that have a real time
    certain: bool  # whether new rows will surely be later ones
    mistyped: Array  # usable rows whose time is far from all others. No model learns from them.
    undated: Array  # usable rows with no time, or a placeholder. No forecaster learns from them.

    def findings(self) -> list[pb.Finding]:
        """They report every row that is left out."""
        name = self.field.name
        found = []
        if len(self.mistyped):
            message = (
                f"Left out {counted(len(self.mistyped), 'row')} whose {quoted(name)} looks mistyped: "
                f"{self._listed(self.mistyped)}. The other rows run from "
                f"{time_text(self.field, self.times[self.rows].min())} to "
                f"{time_text(self.field, self.times[self.rows].max())}."
            )
            remedy = pb.Remedy(
                condition="to learn from every row, with no forecast", option="split", values=["random"]
            )
            found.append(finding("stray_date", message, [name], remedy))
        if len(self.undated):
            message = (
                f"Forecasts do not learn from {counted(len(self.undated), 'row')} whose {quoted(name)} is "
                f"blank or a placeholder: {self._listed(self.undated)}."
            )
            found.append(finding("undated_rows", message, [name]))
        return found

    def _listed(self, rows: Array) -> str:
        entries = []
        for row in rows[:_LISTED_ROWS].tolist():
            value = "blank" if np.isnan(self.times[row]) else time_text(self.field, self.times[row])
            entries.append(f"row {row + 1:,} ({value})")
        if len(rows) > _LISTED_ROWS:
            entries.append(f"and {len(rows) - _LISTED_ROWS:,} more")
        return ", ".join(entries)


def time_text(field: pb.Field, time: float) -> str:
    if field.kind == pb.COLUMN_KIND_DATE and _YEAR_1 < time < _YEAR_10000:
        return str(np.datetime64(int(time), "s").astype("M8[D]"))
    return f"{time:.12g}"


def find_timeline(examples: Examples, spec: pb.TrainingSpec) -> Timeline | None:
    """Raises InvalidArgument if the spec asks for one that cannot be had."""
    asked = spec.split == pb.SPLIT_TIME or bool(spec.time)
    if not asked and (spec.split or spec.layers):
        return None
    ranked = []
    for field in _candidates(examples.signature.inputs, spec):
        timeline = timeline_of(examples, field)
        times = timeline.times[timeline.rows]
        distinct = len(np.unique(times))
        signs = _is_in_order(times) + _is_named_as_event_time(field)
        timeline = timeline._replace(certain=asked or signs > 0)
        if distinct >= _FEWEST_IF_ASKED if asked else _can_be_event_time(timeline, examples, distinct):
            ranked.append(((signs, distinct), timeline))
    if asked and not ranked:
        which = f"{quoted(spec.time)} is not an input" if spec.time else "no input is a date"
        problem = f"{which} with at least {_FEWEST_IF_ASKED} different values, so no period can be held out"
        raise InvalidArgument(problem, "time", [] if spec.time else [pb.Remedy(option="time")])
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def timeline_of(examples: Examples, field: pb.Field, *, certain: bool = False) -> Timeline:
    times = read_column(examples.frames[0], field)
    is_blank = np.isnan(times[examples.usable])
    dated = examples.usable[~is_blank]
    strays = find_strays(times[dated])
    undated = np.union1d(examples.usable[is_blank], dated[strays.placeholders])
    rows = dated[~strays.mistyped & ~strays.placeholders]
    return Timeline(field, times, rows, certain, dated[strays.mistyped], undated)


def _candidates(fields: Sequence[pb.Field], spec: pb.TrainingSpec) -> list[pb.Field]:
    if spec.time:
        return [field for field in fields if field.name == spec.time]
    dates = [
        field
        for field in fields
        if field.kind == pb.COLUMN_KIND_DATE and not any(map(_ATTRIBUTE.fullmatch, name_words(field.name)))
    ]
    numbers = [field for field in fields if field.kind == pb.COLUMN_KIND_NUMBER]
    return dates or [field for field in numbers if name_words(field.name) == ["year"]]


def _can_be_event_time(timeline: Timeline, examples: Examples, distinct: int) -> bool:
    if len(timeline.rows) < max(_FEWEST_ROWS, 0.8 * len(examples.usable)) or distinct < _FEWEST_TIMES:
        return False
    # A placeholder in the far future means "never", so the column is more likely an end date.
    has_never = (timeline.times[timeline.undated] > timeline.times[timeline.rows].max()).any()
    return timeline.certain or not has_never


def _is_in_order(times: Array) -> bool:
    """Ascending or descending, but for a tenth of the changes: each series of a panel starts again."""
    changes = np.diff(times)
    against = min(np.count_nonzero(changes > 0), np.count_nonzero(changes < 0))
    return bool(against <= 0.1 * np.count_nonzero(changes))


def _is_named_as_event_time(field: pb.Field) -> bool:
    return field.kind == pb.COLUMN_KIND_DATE and all(map(_MOMENT.fullmatch, name_words(field.name)))
