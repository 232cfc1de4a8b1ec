"""Forecasts beyond a table's last date, by a blend of recipes that a backtest has weighed.

No recipe wins everywhere, and one backtest is too noisy to pick a single winner.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.encoders.cycles import PERIODS
from backpropd.model.parts import Horizon, Part, Parts, Trend
from backpropd.model.training_rows import Steps
from backpropd.tables.frame import has_numbers
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan, Judge, row_losses
from backpropd.training.holdout.dates import Timeline
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.holdout.splits import Split, some
from backpropd.training.spec.presets import changed
from backpropd.training.stage import Fitted, StagePlan

_BACKTEST_SHARE = 0.25
_MOST_BACKTEST_ROWS = 100_000
_SHARPNESS = 2.5  # a recipe's weight is its loss to this negative power
_LEAST_WEIGHT = 0.1  # beside the best recipe's
_MEMBERS = 4  # of all forecasters together, shared out by weight
_MOST_KNOWN = 0.02  # of a backtest's rows, by the starting model: its record errs now and then
_NEWEST_SHARE = 0.01
_FEWEST_NEWEST_ROWS = 5
_OUTDATED = 25  # times the least loss on the newest rows: five times the error
_TREND_STEPS = 5  # the trend is that of the latest so many


class Recipe(NamedTuple):
    levels: int  # that a step has: 0 learns the seasons alone, and more start from a more recent level
    trend: bool
    thorough: bool  # else brief and smooth, for noisy series
    continued: bool = False  # from a retrain's starting model, which knows rows that the table lacks


_RECIPES = (
    Recipe(0, trend=False, thorough=False),
    Recipe(12, trend=False, thorough=False),
    Recipe(1, trend=True, thorough=False),
    Recipe(52, trend=False, thorough=True),
    Recipe(52, trend=True, thorough=True),
)
_CONTINUED = Recipe(0, trend=False, thorough=True, continued=True)


class Start(NamedTuple):
    """A retrain's starting model, and how long it is best trained on."""

    model: Model
    epochs: int


class Forecast(NamedTuple):
    model: Model
    backtests: list[Judge]  # in order of time


def forecast(
    inside: Model, hold_out: HoldOut, spec: pb.TrainingSpec, best_epoch: int, start: Start | None = None
) -> Generator[StagePlan, Fitted | None, Forecast | None]:
    """`inside` goes on answering the dates that training had. None without a timeline, or without time.

    `best_epoch` is that of new networks on this table, or 0 if it is not known.
    """
    if not (timeline := hold_out.timeline):
        return None
    examples = hold_out.examples
    teacher = _Teacher(examples, timeline, spec, best_epoch, start)
    recipes = [recipe for recipe in _RECIPES if not recipe.trend or spec.task == pb.TASK_REGRESSION]
    *earlier, latest = _backtest_splits(timeline, hold_out)
    known = hold_out.ancestry.seen[np.concatenate([split.held_out for split in (*earlier, latest)])]
    recipes += [_CONTINUED] * bool(start and known.mean() <= _MOST_KNOWN)
    teacher.expect(len(recipes) * (2 + len(earlier)))
    tried = yield from teacher.teach(dict.fromkeys(recipes, 1 / _MEMBERS), latest.training, "backtest")
    if tried is None:
        return None
    rows = some(np.random.default_rng(0), latest.held_out, 20_000)
    alone = [teacher.joined(inside, [part._replace(weight=1)], latest.training) for part in tried]
    losses = np.array([row_losses(model, examples, rows).mean() for model in alone])
    weights = _weights(losses, _baseline_loss(alone[0], examples, rows))
    if _CONTINUED in recipes:  # the others all lack the same rows, so together they count as one
        weights[-1] *= len(recipes) - 1
    blend = {r: float(w) for r, w in zip(recipes, weights / weights.sum(), strict=True) if w}
    chosen = [part._replace(weight=blend[r]) for r, part in zip(recipes, tried, strict=True) if r in blend]

    backtests = []
    teacher.expect(len(blend) * (1 + len(earlier)))
    for split in earlier:
        if (parts := (yield from teacher.teach(blend, split.training, "earlier backtest"))) is None:
            return None
        backtests.append(Judge(teacher.joined(inside, parts, split.training), split.held_out))
    backtests.append(Judge(teacher.joined(inside, chosen, latest.training), latest.held_out))
    parts = yield from teacher.teach(blend, timeline.rows, "forecaster")
    if parts is None:
        return None
    newest = _newest_rows(timeline)
    newest_losses = np.array([row_losses(p.model, examples, newest, alone[0].head).mean() for p in parts])
    parts = _without_outdated(parts, newest_losses, losses.min())
    return Forecast(teacher.joined(inside, parts, timeline.rows, inside.head.prior), backtests)


def _newest_rows(timeline: Timeline) -> Array:
    times = timeline.times[timeline.rows]
    count = max(_FEWEST_NEWEST_ROWS, round(_NEWEST_SHARE * len(times)))
    return np.asarray(timeline.rows[times >= np.sort(times)[-count:][0]])


def _without_outdated(
    parts: list[Part[Model]], newest_losses: Array, backtest_loss: float
) -> list[Part[Model]]:
    """Drops the forecasters that miss the newest rows, though they learnt from them and others fit them.

    That shows a level shift at the very end of the table, too late for the backtest to weigh the recipes by.
    """
    limit = max(backtest_loss, _OUTDATED * newest_losses.min())
    kept = [part for part, loss in zip(parts, newest_losses, strict=True) if loss <= limit]
    if len(kept) in (0, len(parts)):
        return parts
    total = sum(part.weight for part in kept)
    return [part._replace(weight=part.weight / total) for part in kept]


def _weights(losses: Array, baseline: float) -> Array:
    best = losses.min()
    weights: Array = (max(best, 1e-300) / np.maximum(losses, 1e-300)) ** _SHARPNESS
    if best < baseline:  # where noise is most of every loss, what each gains on the baseline tells them apart
        weights *= ((baseline - losses) / (baseline - best)).clip(0) ** 2
    weights[weights < _LEAST_WEIGHT] = 0
    return weights


def _baseline_loss(model: Model, examples: Examples, rows: Array) -> float:
    head, total = model.head, 0.0
    for target, truth in enumerate(examples.truths_of(rows)):
        trivial = np.broadcast_to(head.baseline(target), (len(rows), *head.baseline(target).shape[1:]))
        total += head.row_losses(target, truth, trivial).mean()
    return total


def first_look(
    hold_out: HoldOut, timeline: Timeline, spec: pb.TrainingSpec
) -> Generator[StagePlan, Fitted | None, Judge | None]:
    """One recipe's backtest, to compare settings by."""
    teacher, latest = _Teacher(hold_out.examples, timeline, spec), _backtest_splits(timeline, hold_out)[-1]
    parts = yield from teacher.teach(
        {Recipe(1, trend=False, thorough=True): 1 / _MEMBERS}, latest.training, "backtest"
    )
    return None if parts is None else Judge(parts[0].model, latest.held_out)


class _Teacher:
    def __init__(
        self,
        examples: Examples,
        timeline: Timeline,
        spec: pb.TrainingSpec,
        best_epoch: int = 0,
        start: Start | None = None,
    ) -> None:
        self._timeline, self._spec, self._best_epoch, self._stages_left = timeline, spec, best_epoch, 1
        count = examples.frames[0].row_count
        self._start = start
        self._with_stand_ins = replace(
            examples, frames=examples.frames[:1], truths=[t[:count] for t in examples.truths], validation=None
        )
        self._examples = self._with_stand_ins.without(_stand_ins(examples, timeline))

    def expect(self, stages: int) -> None:
        self._stages_left = stages

    def teach(
        self, blend: dict[Recipe, float], rows: Array, name: str
    ) -> Generator[StagePlan, Fitted | None, list[Part[Model]] | None]:
        parts = []
        for index, (recipe, weight) in enumerate(blend.items(), 1):
            splits = [Split(rows, rows[:0])]
            if recipe.continued and self._start:
                examples, trend = replace(self._with_stand_ins, usable=rows), None
                spec = changed(self._spec, patience=0, epochs=self._start.epochs, steps=None)
                fit = FitPlan(spec, splits, self._start.model)
            else:
                examples, trend = self._examples_for(recipe, rows)
                fit = FitPlan(self._spec_for(recipe, len(rows), weight), splits)
            fitted = yield StagePlan(
                examples, [fit], f"{name} {index} of {len(blend)}", 1 / self._stages_left
            )
            if fitted is None:
                return None
            self._stages_left -= 1
            parts.append(Part(weight, fitted.model, trend))
        return parts

    def joined(
        self, inside: Model, parts: Sequence[Part[Model]], rows: Array, prior: Array | None = None
    ) -> Model:
        """A model that forecasts beyond these rows, and whose baseline knows no later ones."""
        times = self._timeline.times[rows]
        column = [field.name for field in inside.signature.inputs if has_numbers(field)].index(
            self._timeline.field.name
        )
        horizon = Horizon(column, float(times.max()), float(np.ptp(times)) or 1.0)
        if prior is None:
            prior = type(inside.head).learn(self._examples.only(rows, inside.spec)).prior
        joined = replace(inside.parts or Parts(), forecasters=parts, horizon=horizon)
        head = inside.head.for_forecasts(self._examples.truths_of(rows), times <= np.median(times))
        return replace(inside, head=replace(head, prior=prior), parts=joined)

    def _spec_for(self, recipe: Recipe, rows: int, weight: float) -> pb.TrainingSpec:
        spec = self._spec
        epoch_steps = -(-rows // (spec.batch_size or rows))
        epochs = spec.epochs or -(-spec.steps // epoch_steps)
        steps = (
            max(epochs * epoch_steps, 1000)
            if recipe.thorough
            else max(epochs * epoch_steps // 4, 2 * epoch_steps, 300)
        )
        if 0 < self._best_epoch <= epochs / 2:  # the table is soon overfitted, and nothing stops a forecaster
            steps = min(steps, (2 if recipe.thorough else 1) * self._best_epoch * epoch_steps)
        bins = spec.bins if recipe.thorough else min(spec.bins, 8)
        members = min(spec.members, max(1, round(weight * _MEMBERS)))
        return changed(spec, members=members, patience=0, epochs=None, steps=steps, bins=bins)

    def _examples_for(self, recipe: Recipe, rows: Array) -> tuple[Examples, Trend | None]:
        examples, known = self._examples, self._timeline.times[rows]
        end, span = known.max(), np.ptp(known) or 1.0
        step, ago = (
            _step(self._timeline.field, known),
            np.nan_to_num(end - self._timeline.times).clip(0, span),
        )
        weights, truths, trend = examples.weights[: len(ago)], examples.truths, None
        if recipe.levels > 1:
            weights = weights * 0.5 ** (4 * ago / span)
        if recipe.trend:
            lines = np.array([_trend(truth[rows], ago[rows], step) for truth in truths], np.float64)
            trend = Trend(*lines.T.copy())
            recent = np.minimum(ago, _TREND_STEPS * step)
            truths = [
                truth / np.maximum(1 - rate * recent, 0.2) + slope * recent
                for truth, rate, slope in zip(truths, *trend, strict=True)
            ]
        steps = Steps(
            self._timeline.field.name, end, step / recipe.levels if recipe.levels else 0, recipe.thorough
        )
        periods = (ago * (20 / span)).astype(np.int64)
        return replace(
            examples, truths=truths, weights=weights, usable=rows, steps=steps, groups=periods
        ), trend


def _step(field: pb.Field, times: Array) -> float:
    """A stretch whose mean no cycle moves: a year, or whole weeks or days where there are not two years."""
    span = float(np.ptp(times)) or 1.0
    if field.kind == pb.COLUMN_KIND_DATE:
        if span >= 1.95 * PERIODS["year"]:
            return PERIODS["year"]
        for period in (PERIODS["week"], PERIODS["day"]):
            if span >= 2 * period:
                return max(1, span / 6 // period) * period
    return span / 6


def _trend(values: Array, ago: Array, step: float) -> tuple[float, float]:
    """A rate, or a slope for values that may be negative: of a line through the latest steps' means."""
    steps = (ago // step).astype(np.int64)
    recent = steps < min(_TREND_STEPS, max(2, int(ago.max() / step + 0.05)))
    counts = np.bincount(steps[recent])
    means, times = (
        np.bincount(steps[recent], x[recent])[counts > 0] / counts[counts > 0] for x in (values, -ago)
    )
    if len(means) < 2 or not np.isfinite(means).all():
        return 0, 0
    slope, level = np.polyfit(times / step, means, 1, w=np.sqrt(0.7 ** np.arange(len(means))))
    if values.min() < 0:
        return 0, slope / step
    return slope / step / (max(level, means[0] / 2) or 1), 0


def _stand_ins(examples: Examples, timeline: Timeline) -> list[str]:
    """Other inputs that only tell the time, such as a year or a running number."""
    rows = timeline.rows[:: max(1, len(timeline.rows) // 20_000)]
    rows = rows[np.argsort(timeline.times[rows], kind="stable")]
    firsts = np.flatnonzero(np.diff(timeline.times[rows], prepend=-np.inf))
    frame, names = examples.inputs(rows), []
    for field, values in zip(filter(has_numbers, frame.fields), frame.numbers.T, strict=True):
        if field.name != timeline.field.name and not np.isnan(values).all():
            lows, highs = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
            rising = not (lows[1:] < highs[:-1]).any() and np.isnan(lows).mean() < 0.5
            ranks = np.argsort(np.argsort(values[~np.isnan(values)], kind="stable"))
            alike = field.kind == pb.COLUMN_KIND_DATE and abs(
                ranks - np.arange(len(ranks))
            ).mean() < 0.1 * len(ranks)
            names += [field.name] * bool(rising or alike)
    return names


def _backtest_splits(timeline: Timeline, hold_out: HoldOut) -> list[Split]:
    """The latest period, or for folds so many periods, each with the rows before it."""
    spec = hold_out.spec
    groups = hold_out.examples.groups if spec.group else None  # the user wants the score of new ones
    rows, times, random = timeline.rows, timeline.times[timeline.rows], np.random.default_rng(spec.seed)
    shares = np.arange(1, spec.folds + 1) / (spec.folds + 1) if spec.folds else [1 - _BACKTEST_SHARE]
    cuts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), np.unique(times)[2]))
    splits = []
    for start, end in zip(cuts, [*cuts[1:], np.inf], strict=True):
        before, held_out = rows[times < start], rows[(times >= start) & (times < end)]
        if groups is not None and len(new := held_out[~np.isin(groups[held_out], groups[before])]) >= 20:
            held_out = new
        splits.append(
            Split(some(random, before, _MOST_BACKTEST_ROWS), some(random, held_out, _MOST_BACKTEST_ROWS))
        )
    return splits
