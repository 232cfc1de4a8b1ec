"""Forecasts dated rows that are no regular series, and any classes: a blend of calendar networks.

No recipe wins everywhere, and a backtest is too noisy to pick a single winner.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.heads.head import Head
from backpropd.model.predictors.forecaster import Forecaster, ForecastMember, Horizon
from backpropd.model.predictors.predictor import weighted_sum
from backpropd.training.fit import FoldModel
from backpropd.training.forecast.backtest import Backtest, Forecast
from backpropd.training.forecast.calendar import CalendarTraining
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import Window
from backpropd.training.stage import Stages

_SHARPNESS = 2.5  # a recipe's weight is its loss to this negative power
_LEAST_WEIGHT = 0.1  # beside the best recipe's
_MAX_ANSWERS = 2**21  # that a backtest keeps, of all rows and classes
_NEWEST_SHARE = 0.01
_FEWEST_NEWEST_ROWS = 5
_MAX_NEWEST_ROWS = 20_000
_OUTDATED = 25  # times the least loss on the newest rows, which is five times the error


def event_stages(calendar: CalendarTraining, in_period: Model) -> Stages[Forecast | None]:
    """`in_period` goes on answering the dates that training had. Returns None if time runs out."""
    plan = calendar.plan
    calendar.stages_left = len(plan.recipes) * (len(plan.backtests) + 1)
    by_window = []
    for window in plan.backtests:
        tried = yield from calendar.train(dict.fromkeys(plan.recipes, 0), window, "backtest")
        if tried is None:
            return None
        by_window.append([_backtest(calendar, in_period, member, window) for member in tried])
    weights, least_loss = _weigh(calendar, in_period.head, by_window)
    backtests = [
        own[0]._replace(
            answers=weighted_sum([(w, each.answers) for w, each in zip(weights, own, strict=True)])
        )
        for own in by_window
    ]

    blend = {recipe: weight for recipe, weight in zip(plan.recipes, weights, strict=True) if weight}
    calendar.stages_left = len(blend)
    members = yield from calendar.train(blend, plan.final, "forecaster")
    if members is None:
        return None
    members = _without_outdated(calendar, members, in_period.head, least_loss)
    forecaster = _forecaster(calendar, in_period, members, plan.final)
    return Forecast(Model(forecaster, in_period.extras), backtests, None, [], "")


def _backtest(
    calendar: CalendarTraining, in_period: Model, member: ForecastMember, window: Window
) -> Backtest:
    examples = calendar.examples
    known = window.split.training
    rows = subsample(
        np.random.default_rng(0), window.split.held_out, _MAX_ANSWERS // len(in_period.head.scale)
    )
    model = Model(_forecaster(calendar, in_period, [replace(member, weight=1)], window))
    answers = FoldModel(model, rows).answers_at(np.arange(len(rows)), examples)
    prior = type(in_period.head).learn(examples.training_rows(known, in_period.spec)).prior
    return Backtest(rows, float(calendar.times[known].max()), answers, prior, [], [])


def _weigh(
    calendar: CalendarTraining, head: Head, by_window: list[list[Backtest]]
) -> tuple[list[float], float]:
    """Each recipe's weight, and the least loss."""
    totals = np.zeros(len(calendar.plan.recipes) + 1)
    for own in by_window:
        targets = calendar.examples.targets_of(own[0].rows)
        trivial = replace(head, prior=own[0].prior)
        baselines = [
            np.broadcast_to(trivial.baseline(i), each.shape) for i, each in enumerate(own[0].answers)
        ]
        totals += [_loss(head, targets, answers) for answers in (*(each.answers for each in own), baselines)]
    losses = totals / sum(len(own[0].rows) for own in by_window)
    weights = _weights(losses[:-1], losses[-1])
    # The recipes that start afresh all lack the same rows, so together they count as one.
    if calendar.plan.recipes[-1].warm_start:
        weights[-1] *= len(weights) - 1
    return (weights / weights.sum()).tolist(), losses[:-1].min()


def _weights(losses: Array, baseline: float) -> Array:
    best = losses.min()
    weights: Array = (max(best, 1e-300) / np.maximum(losses, 1e-300)) ** _SHARPNESS
    if best < baseline:  # where noise is most of every loss, what each gains on the baseline tells them apart
        weights *= ((baseline - losses) / (baseline - best)).clip(0) ** 2
    weights[weights < _LEAST_WEIGHT] = 0
    return weights


def _without_outdated(
    calendar: CalendarTraining, members: list[ForecastMember], head: Head, backtest_loss: float
) -> list[ForecastMember]:
    """Drops the networks that miss the newest rows, though they learnt from them and others fit them.

    That shows a level shift at the very end of the table, too late for the backtest to weigh recipes by.
    """
    rows = calendar.plan.final.split.training
    times = calendar.times[rows]
    count = max(_FEWEST_NEWEST_ROWS, round(_NEWEST_SHARE * len(times)))
    newest = rows[times >= np.sort(times)[-count:][0]][-_MAX_NEWEST_ROWS:]
    frame = calendar.examples.inputs(newest)
    targets = calendar.examples.targets_of(newest)
    losses = [_loss(head, targets, member.level(frame)) / len(newest) for member in members]
    limit = max(backtest_loss, _OUTDATED * min(losses))
    kept = [member for member, loss in zip(members, losses, strict=True) if loss <= limit]
    if len(kept) in (0, len(members)):
        return members
    total = sum(member.weight for member in kept)
    return [replace(member, weight=member.weight / total) for member in kept]


def _forecaster(
    calendar: CalendarTraining, in_period: Model, members: Sequence[ForecastMember], window: Window
) -> Forecaster:
    rows = window.split.training
    times = calendar.times[rows]
    column = in_period.fields.number_slots[calendar.plan.column]
    horizon = Horizon(column, float(times.max()), float(np.ptp(times)) or 1.0)
    head = in_period.head.for_forecasts(calendar.examples.targets_of(rows), times <= np.median(times))
    return Forecaster(in_period.predictor.with_head(head), horizon, members)


def _loss(head: Head, targets: Sequence[Array], answers: Sequence[Array]) -> float:
    pairs = zip(targets, answers, strict=True)
    return float(sum(head.row_losses(index, *pair).sum() for index, pair in enumerate(pairs)))
