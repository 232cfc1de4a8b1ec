"""Columns that may say when each row happened: dates, and numbers in whose order the table is."""

import re
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.model.training_data.chunks import gather
from backpropd.model.wording import finding
from backpropd.tables.column_names import name_words
from backpropd.tables.frame import has_numbers
from backpropd.training.examples import Examples
from backpropd.training.holdout.splits import Split
from backpropd.training.holdout.strays import find_strays

BACKTEST_SHARE = 0.25
FEWEST_ROWS = 60
# The only names that a hold-out heeds. No values tell such a date from an order's in a shuffled table.
_ATTRIBUTE = re.compile(r".*birth.*|.*geburt.*|naissance|nacimiento|dob|born|hired?|founded|built|expir.*")
_FEWEST_DATES = 4
_SAMPLED_ROWS = 512
_YEAR_1 = -62_135_596_800  # in seconds since 1970
_YEAR_10000 = 253_402_300_799
_LISTED_ROWS = 5


class Timeline(NamedTuple):
    field: pb.Field
    times: Array  # of every row of the training table
    rows: Array  # the usable ones that have a real time
    mistyped: Array  # usable rows whose time is far from all others. No model learns from them.
    undated: Array  # usable rows with no time, or a placeholder. No forecaster learns from them.
    table_rows: Array | None = None  # each row's number in the job's table, where these are a sample

    @property
    def can_forecast(self) -> bool:
        """A forecaster needs several times to see a trend. Those of an id or a category are only places."""
        return has_numbers(self.field) and _distinct(self) >= _FEWEST_DATES

    def latest_quarter(self) -> Split:
        """The split of a single backtest."""
        times = self.times[self.rows]
        cut = max(np.quantile(times, 1 - BACKTEST_SHARE, method="higher"), np.unique(times)[1])
        return Split(self.rows[times < cut], self.rows[times >= cut])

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
            number = row if self.table_rows is None else self.table_rows[row]
            entries.append(f"row {number + 1:,} ({value})")
        if len(rows) > _LISTED_ROWS:
            entries.append(f"and {len(rows) - _LISTED_ROWS:,} more")
        return ", ".join(entries)


def time_text(field: pb.Field, time: float) -> str:
    if field.kind == pb.COLUMN_KIND_DATE and _YEAR_1 < time < _YEAR_10000:
        return str(np.datetime64(int(time), "s").astype("M8[D]"))
    return f"{time:.12g}"


def named_timeline(examples: Examples, name: str) -> Timeline:
    """Raises InvalidArgument."""
    fields = {field.name: field for field in (*examples.signature.inputs, *_running_numbers(examples))}
    field = fields.get(name)
    if field is None or (field.levels and not _comes_in_runs(examples.column(name))):
        problem = f"{quoted(name)} holds neither dates nor numbers, and the table is not in its order"
        remedy = pb.Remedy(condition="when you upload it", option="kinds", column=name, values=["number"])
        raise InvalidArgument(problem, "time", [remedy])
    timeline = _timeline_of(examples, field)
    if _distinct(timeline) < 2:
        raise InvalidArgument(f"{quoted(name)} has only one value, so no period can be held out", "time")
    return timeline


def possible_timelines(examples: Examples) -> list[Timeline]:
    """Every date, and then one of the numbers in whose order the table is: they all give the same split."""
    dates = [field for field in examples.signature.inputs if field.kind == pb.COLUMN_KIND_DATE]
    timelines = [_timeline_of(examples, field) for field in dates]
    if not _is_sorted_by_target(examples):
        numbers = [_timeline_of(examples, field) for field in _sorted_numbers(examples)]
        numbers = numbers or [_timeline_of(examples, field) for field in _running_numbers(examples)]
        timelines += sorted(numbers, key=_distinct)[:1]
    return [
        each for each in timelines if len(each.rows) >= 0.8 * len(examples.usable) and _distinct(each) > 1
    ]


def history_of(examples: Examples, timeline: Timeline) -> Timeline:
    """With just the rows in which series are whole."""
    return timeline if examples.history is None else timeline._replace(rows=examples.history)


def is_dated_in_order(timeline: Timeline) -> bool:
    """Rising or falling, but for up to a third of the changes: each series of a panel starts again."""
    if timeline.field.kind != pb.COLUMN_KIND_DATE or _distinct(timeline) < _FEWEST_DATES:
        return False
    return _share_against(np.diff(timeline.times[timeline.rows])) <= 1 / 3


def is_named_attribute(timeline: Timeline) -> bool:
    """Attribute dates, such as birth, describe someone or something, and new rows bring old ones."""
    return any(map(_ATTRIBUTE.fullmatch, name_words(timeline.field.name)))


def says_never(timeline: Timeline) -> bool:
    """A placeholder in the far future marks an end date."""
    return bool((timeline.times[timeline.undated] > timeline.times[timeline.rows].max()).any())


def has_one_class(timeline: Timeline, examples: Examples) -> bool:
    """Whether the latest period has, or all that comes before it."""
    if not examples.has_classes:
        return False
    return any(np.ptp(examples.targets[0][rows]) == 0 for rows in timeline.latest_quarter())


def time_proxies(examples: Examples, timeline: Timeline) -> list[str]:
    """Other inputs that only tell the time, such as a year or a running number."""
    rows = timeline.rows[:: max(1, len(timeline.rows) // 20_000)]
    rows = rows[np.argsort(timeline.times[rows], kind="stable")]
    date_starts = np.flatnonzero(np.diff(timeline.times[rows], prepend=-np.inf))
    frame = examples.inputs(rows)
    names = []
    for field in frame.fields:
        if field.name == timeline.field.name or field.name not in frame.number_slots:
            continue
        values = frame.numbers[:, frame.number_slots[field.name]]
        if np.isnan(values).all():
            continue
        is_date = field.kind == pb.COLUMN_KIND_DATE
        if _never_falls(values, date_starts) or (is_date and _is_nearly_sorted(values)):
            names.append(field.name)
    return names


def _never_falls(values: Array, date_starts: Array) -> bool:
    """From one date to the next. `values` are in order of time."""
    lows = np.fmin.reduceat(values, date_starts)
    highs = np.fmax.reduceat(values, date_starts)
    return bool(not (lows[1:] < highs[:-1]).any() and np.isnan(lows).mean() < 0.5)


def _is_nearly_sorted(values: Array) -> bool:
    ranks = np.argsort(np.argsort(values[~np.isnan(values)], kind="stable"))
    return bool(abs(ranks - np.arange(len(ranks))).mean() < 0.1 * len(ranks))


def _timeline_of(examples: Examples, field: pb.Field) -> Timeline:
    if has_numbers(field):
        times = examples.column(field.name)
    elif field.levels:
        codes = examples.column(field.name)
        times = np.cumsum(np.diff(codes, prepend=codes[0]) != 0, dtype=np.float64)
    else:
        times = np.arange(1.0, examples.frames[0].row_count + 1) * field.order
    is_blank = np.isnan(times[examples.usable])
    dated = examples.usable[~is_blank]
    strays = find_strays(times[dated])
    undated = np.union1d(examples.usable[is_blank], dated[strays.placeholders])
    rows = dated[~strays.mistyped & ~strays.placeholders]
    table_rows = examples.rest.in_memory.numbers if examples.rest else None
    return Timeline(field, times, rows, dated[strays.mistyped], undated, table_rows)


def _distinct(timeline: Timeline) -> int:
    return len(np.unique(timeline.times[timeline.rows]))


def _running_numbers(examples: Examples) -> list[pb.Field]:
    return [field for field in examples.signature.unused if field.order]


def _sorted_numbers(examples: Examples) -> list[pb.Field]:
    """An hour or a month also rises from row to row, but not between rows that lie far apart."""
    fields = [field for field in examples.signature.inputs if field.kind == pb.COLUMN_KIND_NUMBER]
    if not fields:
        return []
    numbers = gather(examples.frames[0], fields, _evenly_spaced(examples.usable)).numbers
    return [field for field, values in zip(fields, numbers.T, strict=True) if _is_sorted(values)]


def _is_sorted_by_target(examples: Examples) -> bool:
    values = examples.targets[0][_evenly_spaced(examples.usable)]
    return _comes_in_runs(values) if examples.has_classes else _is_sorted(values)


def _comes_in_runs(codes: Array) -> bool:
    """Whether each code's rows follow one another."""
    return bool(np.count_nonzero(np.diff(codes)) < len(np.unique(codes)))


def _evenly_spaced(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _SAMPLED_ROWS)]


def _is_sorted(values: Array) -> bool:
    lags = [max(1, len(values) // parts) for parts in (50, 7, 3)]
    changes = np.concatenate([values[lag:] - values[:-lag] for lag in lags])
    # A column that is nearly constant is in order by chance.
    return bool(np.mean(abs(changes) > 0) > 0.1) and _share_against(changes) <= 0.02


def _share_against(changes: Array) -> float:
    rises = int(np.count_nonzero(changes > 0))
    falls = int(np.count_nonzero(changes < 0))
    return min(rises, falls) / max(rises + falls, 1)
