"""The part of a forecast's plan that is about series: the horizon, the seasons and the backtests' origins."""

import math

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.model.months import DAY, MONTH
from backpropd.model.predictors.period import Period
from backpropd.model.wording import finding
from backpropd.training.examples import Examples
from backpropd.training.holdout.order import BACKTEST_SHARE, Timeline
from backpropd.training.plan.plan import SeriesPlan
from backpropd.training.series.detection import Series, group_numbers
from backpropd.training.series.panel import Panel
from backpropd.training.spec.horizon import duration_text, read_horizon

_WEEK = 7 * DAY
_YEAR = 12 * MONTH
# For periods up to each length, in seconds.
_USUAL_HORIZONS = {
    1800: DAY,
    DAY / 2: _WEEK,
    DAY: 4 * _WEEK,
    2 * _WEEK: 13 * _WEEK,
    MONTH: _YEAR,
    6 * MONTH: 2 * _YEAR,
}
_USUAL_LONG_PERIODS = 3
_USUAL_NUMBERED_PERIODS = 12
_MAX_SEASON = 400  # periods
_LEAST_AUTOCORRELATION = 0.2
_ENOUGH_BACKTEST_ROWS = 30_000
_FEWEST_ORIGINS = 4
_MAX_ORIGINS = 24


def resolve_series(
    spec: pb.TrainingSpec, examples: Examples, timeline: Timeline, series: Series
) -> tuple[SeriesPlan, list[pb.Finding]]:
    """Raises InvalidArgument."""
    period = series.period
    is_dated = timeline.field.kind == pb.COLUMN_KIND_DATE
    periods = period.numbers(timeline.times[timeline.rows]).astype(np.int64)
    numbers = group_numbers([examples.column(name)[timeline.rows] for name in series.keys], len(periods))
    count = int(numbers.max()) + 1
    distinct = np.unique(periods)

    wanted = _asked_horizon(spec, timeline, period, periods) or _usual_horizon(period, is_dated)
    horizon = min(wanted, len(distinct) // (2 if spec.horizon else 3))
    panel = Panel(numbers, periods)
    origins, cut = _origins(panel, distinct, horizon, spec.folds or _origin_count(count, horizon))
    if is_dated:
        seasons = _calendar_seasons(period)
    else:
        seasons = [_measured_season(panel, panel.spread(examples.targets[0][timeline.rows]), cut)]
    seasons = [each for each in seasons if 1 < each < cut - distinct[0]] or [1]

    def words(length: int) -> str:
        return (
            duration_text(length * period.duration, period.duration)
            if is_dated
            else counted(length, "period")
        )

    findings = []
    if spec.horizon and horizon < wanted:
        message = (
            f"The table is too short to backtest a horizon of {words(wanted)}. The score is for up to "
            f"{words(horizon)} ahead, and later rows will score worse."
        )
        findings.append(finding("short_backtest", message, [timeline.field.name], serious=True))
    return SeriesPlan(series.keys, count, period, horizon, words(horizon), seasons, origins, cut), findings


def _asked_horizon(spec: pb.TrainingSpec, timeline: Timeline, period: Period, periods: Array) -> int:
    """In periods of the calendar, or 0. Users count only the periods that occur, such as business days."""
    if not spec.horizon:
        return 0
    count, unit = read_horizon(spec.horizon)
    if unit:
        check_dated(timeline)
        return math.ceil(count * unit / period.duration - 0.05)
    week = _WEEK / period.duration
    if timeline.field.kind != pb.COLUMN_KIND_DATE or week % 1 or np.ptp(periods) < 2 * week:
        return count
    return math.ceil(count * week / len(np.unique(periods % week)))


def check_dated(timeline: Timeline) -> None:
    if timeline.field.kind != pb.COLUMN_KIND_DATE:
        problem = f"{quoted(timeline.field.name)} holds numbers and not dates, so the horizon takes no unit"
        raise InvalidArgument(problem, "horizon")


def _usual_horizon(period: Period, is_dated: bool) -> int:
    if not is_dated:
        return _USUAL_NUMBERED_PERIODS
    lengths = [length for longest, length in _USUAL_HORIZONS.items() if period.duration <= longest]
    return min(round(lengths[0] / period.duration), _MAX_SEASON) if lengths else _USUAL_LONG_PERIODS


def _origin_count(series: int, horizon: int) -> int:
    return int(np.clip(_ENOUGH_BACKTEST_ROWS // (series * horizon), _FEWEST_ORIGINS, _MAX_ORIGINS))


def _origins(panel: Panel, periods: Array, horizon: int, count: int) -> tuple[list[int], int]:
    """The last period that each backtest knows, and the last that their networks learn from.

    `periods` are those that have rows. The last origin is a horizon before the end.
    """
    wanted = max(horizon + _FEWEST_ORIGINS - 1, min(horizon + count - 1, len(periods) // 3))
    held_out = min(max(round(BACKTEST_SHARE * len(periods)), wanted), len(periods) * 3 // 5)
    first = len(periods) - 1 - held_out
    last = len(periods) - 1 - horizon
    places = np.linspace(max(first, last - (count - 1) * (horizon + 0.5)), last, count)
    # No backtest may fall into a pause.
    followed = np.unique(panel.periods[panel.followed_cells()])
    origins = np.unique(
        followed[followed.searchsorted(periods[places.round().astype(np.int64)]).clip(max=len(followed) - 1)]
    )
    return origins.tolist(), int(min(periods[first], origins[0]))


def _calendar_seasons(period: Period) -> list[int]:
    """The main one first. A week holds the cycle of its days too, and 52 weeks keep the weekday."""
    lengths = [_YEAR] if period.in_months else [_WEEK, DAY, 52 * _WEEK]
    seasons = [length / period.duration for length in lengths]
    return [int(season) for season in seasons if season % 1 == 0 and season <= _MAX_SEASON]


def _measured_season(panel: Panel, values: Array, cut: int) -> int:
    """The shortest lag at which the changes from period to period repeat about as well as at any."""
    longest = min(int(cut - panel.first_periods.min()) // 2, _MAX_SEASON)
    origins = panel.origins(np.arange(min(len(panel.last_periods), 200)), cut)
    changes = np.nan_to_num(
        np.diff(panel.tails(values.clip(-1e100, 1e100), origins[origins >= 0], 4 * longest + 2))
    )
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-300
    correlations = np.array([(changes[:, lag:] * changes[:, :-lag]).sum() for lag in range(2, longest + 1)])
    best = correlations.max(initial=0)
    if best <= _LEAST_AUTOCORRELATION * len(changes):
        return 1
    return 2 + int(np.argmax(correlations >= 0.9 * best))
