"""The part of a training plan that is about later dates: the recipes, the backtests and their trends."""

from itertools import pairwise

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.model.months import DAY
from backpropd.model.predictors.forecaster import Trend
from backpropd.model.wording import finding
from backpropd.training.examples import Examples
from backpropd.training.holdout.order import BACKTEST_SHARE, Timeline, history_of, time_proxies, time_text
from backpropd.training.holdout.splits import Split, subsample
from backpropd.training.plan.hold_out import HoldOut
from backpropd.training.plan.plan import ForecastPlan, Recipe, SeriesPlan, Window
from backpropd.training.plan.series import check_dated, resolve_series
from backpropd.training.series.trend import step_length, trend_lines
from backpropd.training.spec.horizon import read_horizon

MAX_BACKTEST_ROWS = 100_000
_FEWEST_NEW_ENTITY_ROWS = 20
_MAX_SEEN = 0.02  # of a backtest's rows, by the starting model: its Bloom filter has false positives
_ENOUGH_EVENTS = 2000  # in all backtests together
_FEWEST_ORIGINS = 3
_MAX_ORIGINS = 6

_SEASONS = Recipe("seasons", levels=0, trend=False, thorough=False)
_TREND = Recipe("trend", levels=1, trend=True, thorough=False)
_LATEST = Recipe("latest", levels=52, trend=False, thorough=True)
_RECENT = Recipe("recent", levels=12, trend=False, thorough=False)
_WARM_START = Recipe("warm_start", levels=0, trend=False, thorough=True, warm_start=True)


def resolve_forecast(spec: pb.TrainingSpec, hold_out: HoldOut, is_seen: Array | None) -> ForecastPlan | None:
    """`is_seen` marks the rows that the starting model learnt from, if a warm start may join the blend.

    Raises InvalidArgument.
    """
    examples = hold_out.examples
    timeline = hold_out.timeline
    if not timeline or not timeline.can_forecast:
        if timeline and spec.horizon:
            problem = f"{quoted(timeline.field.name)} has too few different times to forecast at a horizon"
            raise InvalidArgument(problem, "horizon")
        return None
    series = None
    findings: list[pb.Finding] = []
    if hold_out.series:
        history = history_of(examples, timeline)
        series, findings = resolve_series(spec, examples, history, hold_out.series)
        horizon = series.horizon * series.period.duration
        is_early = series.period.numbers(timeline.times[timeline.rows]) <= series.cut
        is_late = series.period.numbers(history.times[history.rows]) > series.cut
        splits = [_split(spec, examples, timeline.rows[is_early], history.rows[is_late])]
        recipes = [_SEASONS, _LATEST]
    else:
        splits, horizon = _event_splits(spec, examples, timeline, findings)
        recipes = [_SEASONS, _RECENT if examples.has_classes else _TREND, _LATEST]
    held_out = np.concatenate([split.held_out for split in splits])
    if is_seen is not None and is_seen[held_out].mean() <= _MAX_SEEN:
        recipes.append(_WARM_START)
    return ForecastPlan(
        column=timeline.field.name,
        horizon=horizon,
        series=series,
        time_proxies=[
            name for name in time_proxies(examples, timeline) if not series or name not in series.keys
        ],
        recipes=recipes,
        backtests=[_window(f"backtest{i}", split, examples, timeline) for i, split in enumerate(splits)],
        final=_window("final", Split(timeline.rows, timeline.rows[:0]), examples, timeline),
        findings=[_explanation(spec, timeline, series, horizon), *findings],
    )


def _event_splits(
    spec: pb.TrainingSpec, examples: Examples, timeline: Timeline, findings: list[pb.Finding]
) -> tuple[list[Split], float]:
    """Consecutive periods, each with the rows before it, and the length of the longest."""
    rows = timeline.rows
    times = timeline.times[rows]
    if spec.horizon:
        ends = _ends_at_horizon(spec, timeline, findings)
    else:
        shares = np.arange(1, spec.folds + 1) / (spec.folds + 1) if spec.folds else [1 - BACKTEST_SHARE]
        distinct = np.unique(times)
        starts = distinct.searchsorted(np.quantile(times, shares, method="higher"))
        ends = np.unique(np.append(distinct[starts.clip(1) - 1], distinct[-1]))
    splits = [
        _split(spec, examples, rows[times <= origin], rows[(origin < times) & (times <= end)])
        for origin, end in pairwise(ends)
    ]
    return [split for split in splits if len(split.held_out)], float(np.diff(ends).max())


def _ends_at_horizon(spec: pb.TrainingSpec, timeline: Timeline, findings: list[pb.Finding]) -> Array:
    """The origins, a horizon apart, and then the last time."""
    times = timeline.times[timeline.rows]
    distinct = np.unique(times)
    count, unit = read_horizon(spec.horizon)
    if unit:
        check_dated(timeline)
    else:  # events have no period, so the usual step between their times stands for one
        least = DAY if timeline.field.kind == pb.COLUMN_KIND_DATE else 0
        unit = max(float(np.median(np.diff(distinct))), least)
    horizon = count * unit
    room = (distinct[-1] - distinct[0]) / 2
    if horizon > room:
        message = "The table is too short to backtest that horizon. The score is for its later half alone."
        findings.append(finding("short_backtest", message, [timeline.field.name], serious=True))
        horizon = room
    rows_each = np.count_nonzero(times > distinct[-1] - horizon)
    wanted = spec.folds or np.clip(_ENOUGH_EVENTS // rows_each, _FEWEST_ORIGINS, _MAX_ORIGINS)
    return np.asarray(distinct[-1] - horizon * np.arange(min(wanted, room // horizon), -1, -1))


def _split(spec: pb.TrainingSpec, examples: Examples, before: Array, held_out: Array) -> Split:
    random = np.random.default_rng(spec.seed)
    if spec.group and examples.groups is not None:  # the user wants the score of new entities
        new = held_out[~np.isin(examples.groups[held_out], examples.groups[before])]
        if len(new) >= _FEWEST_NEW_ENTITY_ROWS:
            held_out = new
    return Split(subsample(random, before, MAX_BACKTEST_ROWS), subsample(random, held_out, MAX_BACKTEST_ROWS))


def _window(name: str, split: Split, examples: Examples, timeline: Timeline) -> Window:
    times = timeline.times[split.training]
    step = step_length(timeline.field, times)
    if examples.has_classes:
        return Window(name, split, step, None)
    one_series = np.zeros(len(times), np.int64)
    lines = [
        trend_lines(values.clip(-1e100, 1e100), times.max() - times, step, one_series, 1)[0]
        for values in examples.targets_of(split.training)
    ]
    return Window(name, split, step, Trend(*np.array(lines).T.copy()))


def _explanation(
    spec: pb.TrainingSpec, timeline: Timeline, series: SeriesPlan | None, horizon: float
) -> pb.Finding:
    name = timeline.field.name
    end = time_text(timeline.field, timeline.times[timeline.rows].max())
    message = f"{quoted(name)} is taken for when each row happened, so rows after {end} are forecast"
    if series:
        keys = f", named by {quoted(*series.keys)}" if series.keys else ""
        message += f", from the history of {series.series_count:,} series{keys}"
        length = series.horizon_words
    elif timeline.field.kind == pb.COLUMN_KIND_DATE and horizon >= DAY:
        length = counted(round(horizon / DAY), "day")
    else:
        length = f"{horizon:.3g}" + (" seconds" if timeline.field.kind == pb.COLUMN_KIND_DATE else "")
    message += f". The score is for up to {length} ahead."
    remedies = [pb.Remedy(condition="if new rows will not be later ones", option="split", values=["random"])]
    if not spec.horizon:
        remedies.insert(
            0, pb.Remedy(condition="if you will ask further ahead, or less far", option="horizon")
        )
    return finding("forecast", message, [name], *remedies)
