"""The stages that follow from a training plan, and which of their models is published."""

import math
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backpropd.model import Model, Tensors
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan, row_losses
from backpropd.training.forecast.calendar import CalendarTraining, WarmStart
from backpropd.training.forecast.stages import forecast_stages
from backpropd.training.holdout.ancestry import Ancestry
from backpropd.training.holdout.splits import Split, all_rows
from backpropd.training.plan.plan import Setup, TrainingPlan
from backpropd.training.review import Outcome, review
from backpropd.training.spec.presets import changed
from backpropd.training.stage import StagePlan, StageResult, Stages


class _Trained(NamedTuple):
    setup: Setup
    result: StageResult


def job_stages(
    plan: TrainingPlan, spec: pb.TrainingSpec, table: Examples, source: Model | None
) -> Stages[Outcome]:
    trained = []
    for index, candidate in enumerate(plan.candidates):
        setup = plan.setup(candidate, spec, table)
        start = source if candidate.warm_start else None
        fits = fit_plans(setup, start, row_record(setup, start))
        stages_left = len(plan.candidates) - index + (plan.forecast is not None)
        result = yield StagePlan(candidate.name, setup.examples, fits, candidate.label, 1 / stages_left)
        if result:
            trained.append(_Trained(setup, result))

    first, *rivals = trained
    best = next((rival for rival in rivals if _replaces(rival, first)), first)
    forecast = None
    if plan.forecast:
        # Only networks that started from scratch show how long new ones should train.
        from_scratch = [each for each in (best, *rivals) if not each.setup.candidate.warm_start]
        best_epoch = from_scratch[0].result.best_epoch if from_scratch else 0
        warm_start = None
        if source:
            warm_start = WarmStart(source, first.result.best_epoch or len(first.result.history))
        calendar = CalendarTraining(best.setup, plan.forecast, best_epoch, warm_start)
        forecast = yield from forecast_stages(calendar, best.result.model)
    return review(best.setup, best.result, forecast)


def fit_plans(setup: Setup, source: Model | None, extras: Tensors) -> list[FitPlan]:
    """The fit to publish, and then any fold models, which only score it. Each has an encoding of its own."""
    spec = setup.spec
    fits = [FitPlan(spec, _published_split(setup), source, extras)]
    if spec.refit:
        folds = setup.candidate.folds
        for number, fold in enumerate(folds, 1):
            # Unless the user asked for folds, their models together have half as many networks.
            members = spec.members if spec.folds else math.ceil(spec.members / (2 * len(folds)))
            fits.append(FitPlan(changed(spec, members=members, seed=spec.seed ^ number), fold, source))
    return fits


def row_record(setup: Setup, source: Model | None) -> Tensors:
    """The extras that say which rows the published model and its ancestors learnt from."""
    rows = _published_split(setup).training
    groups = setup.examples.groups
    if groups is not None:
        rows = np.flatnonzero(np.isin(groups, groups[rows]))
    if setup.plan.forecast:  # forecasting networks learn from the held-out rows too
        rows = np.union1d(rows, setup.plan.forecast.final.split.training)
    return Ancestry(setup.examples, source).record(rows)


def _published_split(setup: Setup) -> Split:
    folds = setup.candidate.folds
    return folds[0] if folds and not setup.spec.refit else all_rows(setup.examples)


def _replaces(rival: _Trained, first: _Trained) -> bool:
    """It does, unless the first is better by more than a standard error on the rows that both held out."""
    if not rival.setup.candidate.publishable:
        return False
    losses = np.full((2, len(first.setup.examples.weights)), np.nan)
    for own, (setup, result) in zip(losses, (first, rival), strict=True):
        for model, rows in result.fold_models:
            own[rows] = row_losses(model, setup.examples, rows, rival.result.model.head)
    gains = losses[1] - losses[0]
    gains = gains[~np.isnan(gains)]
    if len(gains) < 2:  # with no evidence, a fresh start is safer than a warm one, and text is kept
        return first.setup.candidate.warm_start
    return not gains.mean() > gains.std() / np.sqrt(len(gains))
