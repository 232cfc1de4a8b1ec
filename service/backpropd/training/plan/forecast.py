"""The part of a training plan that is about later dates: the recipes, the backtests and their trends."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.cycles import PERIODS
from backpropd.model.predictors.forecaster import Trend
from backpropd.training.examples import Examples
from backpropd.training.holdout.order import BACKTEST_SHARE, Timeline, time_proxies
from backpropd.training.holdout.splits import Split, subsample
from backpropd.training.plan.hold_out import HoldOut
from backpropd.training.plan.plan import ForecastPlan, Recipe, Window

TREND_STEPS = 5  # the trend is that of the latest so many
_MAX_BACKTEST_ROWS = 100_000
_FEWEST_NEW_ENTITY_ROWS = 20
_MAX_SEEN = 0.02  # of a backtest's rows, by the starting model: its Bloom filter has false positives

_RECIPES = (
    Recipe("seasons", levels=0, trend=False, thorough=False),
    Recipe("recent", levels=12, trend=False, thorough=False),
    Recipe("trend", levels=1, trend=True, thorough=False),
    Recipe("latest", levels=52, trend=False, thorough=True),
    Recipe("latest_with_trend", levels=52, trend=True, thorough=True),
)
_WARM_START = Recipe("warm_start", levels=0, trend=False, thorough=True, warm_start=True)


def resolve_forecast(spec: pb.TrainingSpec, hold_out: HoldOut, is_seen: Array | None) -> ForecastPlan | None:
    """`is_seen` marks the rows that the starting model learnt from, if a warm start may join the blend."""
    examples = hold_out.examples
    timeline = hold_out.timeline
    if not timeline or not timeline.can_forecast:
        return None
    splits = _backtest_splits(spec, examples, timeline)
    recipes = [recipe for recipe in _RECIPES if not (recipe.trend and examples.has_classes)]
    held_out = np.concatenate([split.held_out for split in splits])
    if is_seen is not None and is_seen[held_out].mean() <= _MAX_SEEN:
        recipes.append(_WARM_START)
    return ForecastPlan(
        column=timeline.field.name,
        time_proxies=time_proxies(examples, timeline),
        recipes=recipes,
        backtests=[_window(f"backtest{i}", split, examples, timeline) for i, split in enumerate(splits)],
        final=_window("final", Split(timeline.rows, timeline.rows[:0]), examples, timeline),
        findings=[],
    )


def _backtest_splits(spec: pb.TrainingSpec, examples: Examples, timeline: Timeline) -> list[Split]:
    """The latest period, or with `folds` so many periods, each with the rows before it."""
    rows = timeline.rows
    times = timeline.times[rows]
    random = np.random.default_rng(spec.seed)
    shares = np.arange(1, spec.folds + 1) / (spec.folds + 1) if spec.folds else [1 - BACKTEST_SHARE]
    earliest_cut = np.unique(times)[1]
    cuts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), earliest_cut))
    splits = []
    for start, end in zip(cuts, [*cuts[1:], np.inf], strict=True):
        before = rows[times < start]
        held_out = rows[(times >= start) & (times < end)]
        if spec.group and examples.groups is not None:  # the user wants the score of new entities
            new = held_out[~np.isin(examples.groups[held_out], examples.groups[before])]
            if len(new) >= _FEWEST_NEW_ENTITY_ROWS:
                held_out = new
        before = subsample(random, before, _MAX_BACKTEST_ROWS)
        splits.append(Split(before, subsample(random, held_out, _MAX_BACKTEST_ROWS)))
    return splits


def _window(name: str, split: Split, examples: Examples, timeline: Timeline) -> Window:
    times = timeline.times[split.training]
    step = _step_length(timeline.field, times)
    if examples.has_classes:
        return Window(name, split, step, None)
    ages = times.max() - times
    lines = [_trend_line(values, ages, step) for values in examples.targets_of(split.training)]
    return Window(name, split, step, Trend(*np.array(lines, np.float64).T.copy()))


def _step_length(field: pb.Field, times: Array) -> float:
    """A year, or where there are not two of those, about a sixth of the period in whole weeks or days."""
    span = float(np.ptp(times)) or 1.0
    if field.kind == pb.COLUMN_KIND_DATE:
        if span >= 1.95 * PERIODS["year"]:
            return PERIODS["year"]
        for period in (PERIODS["week"], PERIODS["day"]):
            if span >= 2 * period:
                return max(1, span / 6 // period) * period
    return span / 6


def _trend_line(values: Array, ages: Array, step: float) -> tuple[float, float]:
    """A rate, or a slope for values that may be negative: of a line through the latest steps' means."""
    steps = (ages // step).astype(np.int64)
    whole_steps = int(ages.max() / step + 0.05)  # a step that is nearly whole counts
    is_recent = steps < min(TREND_STEPS, max(2, whole_steps))
    counts = np.bincount(steps[is_recent])

    def step_means(column: Array) -> Array:
        return np.asarray(np.bincount(steps[is_recent], column[is_recent])[counts > 0] / counts[counts > 0])

    means = step_means(values)
    if len(means) < 2 or not np.isfinite(means).all():
        return 0, 0
    recency = np.sqrt(0.7 ** np.arange(len(means)))
    slope, level = np.polyfit(step_means(-ages) / step, means, 1, w=recency)
    if values.min() < 0:
        return 0, slope / step
    return slope / step / (max(level, means[0] / 2) or 1), 0
