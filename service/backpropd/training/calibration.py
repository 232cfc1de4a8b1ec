"""Learns what `model.decisions` needs of a trained model: a threshold, intervals, background and profile."""

from collections.abc import Iterator, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.text import percent, quoted
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.decisions import intervals, thresholds
from backpropd.model.decisions.far_dates import FarDates
from backpropd.model.decisions.intervals import AnsweredRows, Period
from backpropd.model.decisions.profile import ProfiledInputs
from backpropd.model.decisions.profiling import learn_profile
from backpropd.model.decisions.shapley import learn_background
from backpropd.model.heads.rule import Rescaling
from backpropd.model.stored import prefixed
from backpropd.model.training_data.chunks import chunks
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame, stacked
from backpropd.training.examples import Examples
from backpropd.training.fit import Fold, FoldModel
from backpropd.training.forecast.backtest import Backtest
from backpropd.training.forecast.report import ForecastReport
from backpropd.training.holdout.splits import subsample
from backpropd.training.periods import sample_periods
from backpropd.training.rest import TrainingBlocks

# Of a sample.
_MAX_ROWS = 10_000
_FEWEST_ROWS = 500
_MAX_CELLS = 2**20
_PREDICTED_ROWS = 2048
_MORE_FOR_THRESHOLD = 20  # times as many rows, since few of them may be positive


def calibrate(
    model: Model, examples: Examples, held_out: Sequence[FoldModel], forecast: ForecastReport | None = None
) -> tuple[Model, list[pb.Finding]]:
    """`held_out` has the fold models of rows within the training period, if there are any."""
    width = len(model.signature.inputs) + len(model.head.scale)
    most = min(max(_MAX_CELLS // width, _FEWEST_ROWS), _MAX_ROWS)
    random = np.random.default_rng(model.spec.seed)
    later = forecast.forecast.backtests if forecast else ()
    answered = _answered(held_out or later, examples, most, random) if held_out or later else None

    rows = subsample(random, examples.usable, most)
    sample = examples.inputs(rows)
    picked = random.permutation(len(rows))[:_PREDICTED_ROWS]
    shuffled = sample.take(picked)
    answers = model.predict(shuffled)
    rules = thresholds.rules_of(model)
    new_answers = answered.answers if answered else answers
    # A generator of its own, so that the periods change no other sample.
    periods = sample_periods(
        model, examples, forecast.plan.column if forecast else "", most, random.spawn(1)[0]
    )
    profile = learn_profile(
        ProfiledInputs.of(model),
        _learnt_rows(examples),
        sample,
        rules,
        answers,
        new_answers,
        model.predictor.time_columns,
        periods,
    )
    if forecast:
        column = sample.number_slots[forecast.plan.column]
        profile |= FarDates.beyond(column, forecast.end, forecast.plan.horizon).tensors()
    background = learn_background(shuffled, _ranking(answers[0]))
    extras = prefixed("profile.", profile) | prefixed("reasons.", background)

    found: list[pb.Finding] = []
    if rules[0].positive is not None and held_out and not later:
        model = model.with_extras(_rescalings(held_out, shuffled, rows[picked], answers))
    if model.spec.optimize:
        deciding = _threshold_choosers(model, examples, held_out, later, found)
        extras |= _thresholds(model, _answered(deciding, examples, most * _MORE_FOR_THRESHOLD, random), found)
    if model.head.is_regression and answered and answered.inputs.row_count >= intervals.FEWEST_ROWS:
        extras |= prefixed("intervals.", _intervals(answered, examples, forecast, most, random))
    return model.with_extras(extras), found


def _ranking(answers: Array) -> Array:
    """One number for each row, by which rows with like answers sort together."""
    if answers.ndim == 1:
        return answers
    return answers[:, 0] if answers.shape[1] == 2 else answers.argmax(axis=1)


def _rescalings(
    fold_models: Sequence[FoldModel], sample: Frame, rows: Array, answers: Sequence[Array]
) -> Tensors:
    """`answers` are the published model's for the sample, which holds these rows."""
    learnt = [np.flatnonzero(~np.isin(rows, held_out)) for _, held_out in fold_models]
    if not all(map(len, learnt)):
        return {}
    by_fold = [model.predict(sample.take(own)) for (model, _), own in zip(fold_models, learnt, strict=True)]
    rescalings = [
        Rescaling.learn(theirs, own[np.concatenate(learnt)])
        for theirs, own in zip(_joined(by_fold), answers, strict=True)
    ]
    return {thresholds.RESCALINGS: np.array(rescalings)}


def _threshold_choosers(
    model: Model,
    examples: Examples,
    held_out: Sequence[FoldModel],
    later: Sequence[Backtest],
    found: list[pb.Finding],
) -> Sequence[Fold]:
    if examples.validation is not None:
        return held_out
    if able := [backtest for backtest in later if _knew_every_class(backtest, model, examples)]:
        return able
    if later and held_out:
        message = (
            "A class is rare or absent before the backtest's period or in it, so the threshold was "
            "chosen on held-out rows of all dates. The backtest's scores say little about later rows."
        )
        found.append(finding("threshold_without_backtest", message, model.spec.targets))
    return held_out or later or [FoldModel(model, examples.usable)]


def _knew_every_class(backtest: Backtest, model: Model, examples: Examples) -> bool:
    """If a class came late, the backtest's probabilities for it are far too low."""
    for index, labels in enumerate(examples.targets_of(backtest.rows)):
        shares_learnt = backtest.head(model).baseline(index)
        if len(np.unique(labels)) < 2 or (shares_learnt < model.head.baseline(index) / 2).any():
            return False
    return True


def _thresholds(model: Model, rows: AnsweredRows, found: list[pb.Finding]) -> Tensors:
    goal = thresholds.goal_of(model.spec.optimize)
    rules = thresholds.rules_of(model)
    rescalings = thresholds.rescalings_of(model)
    chosen = []
    for field, rule, rescaling, labels, answers in zip(
        model.signature.targets, rules, rescalings, rows.targets, rows.answers, strict=True
    ):
        probabilities = (rescaling.apply(answers) if rescaling else answers)[:, rule.positive]
        threshold, problem = _threshold(goal, quoted(field.name), probabilities, labels == rule.positive)
        if problem:
            found.append(finding("threshold_goal_missed", problem, [field.name], serious=True))
        chosen.append(threshold)
    return {thresholds.NAME: np.array(chosen)}


def _threshold(
    goal: thresholds.Goal, name: str, probabilities: Array, is_positive: Array
) -> tuple[float, str]:
    """The threshold of one target, and what is wrong with it, if anything is."""
    if goal.name == "threshold":
        return goal.value, ""
    if is_positive.all() or not is_positive.any():
        return 0.5, f"The held-out rows have one class of {name}, so its threshold is 0.5."
    threshold, met = thresholds.choose_threshold(goal, probabilities, is_positive)
    is_flagged = probabilities >= threshold
    if not met:
        return threshold, (
            f"No threshold gives {name} a precision of {percent(goal.value)}. "
            f"The version has the one that comes nearest, with {percent(is_positive[is_flagged].mean())}."
        )
    if is_flagged.all() and goal.name == "f1":
        return 0.5, f"No threshold gives {name} a better F1 than flagging every row, so its threshold is 0.5."
    if is_flagged.all():
        return threshold, f"The threshold that meets the goal for {name} flags every held-out row."
    return threshold, ""


def _answered(
    folds: Sequence[Fold], examples: Examples, most: int, random: np.random.Generator
) -> AnsweredRows:
    """About `most` of their rows, with the answers that each gives to its own."""
    total = sum(len(fold.rows) for fold in folds)
    picks = [
        subsample(random, np.arange(len(fold.rows)), -(-most * len(fold.rows) // total)) for fold in folds
    ]
    rows = [fold.rows[places] for fold, places in zip(folds, picks, strict=True)]
    by_fold = [fold.answers_at(places, examples) for fold, places in zip(folds, picks, strict=True)]
    frame = stacked([examples.inputs(own) for own in rows])
    return AnsweredRows(frame, examples.targets_of(np.concatenate(rows)), _joined(by_fold))


def _joined(by_fold: Sequence[list[Array]]) -> list[Array]:
    """Each target's answers, from all folds in turn."""
    return [np.concatenate(answers) for answers in zip(*by_fold, strict=True)]


def _learnt_rows(examples: Examples) -> Iterator[Frame]:
    """A chunk at a time."""
    for rows, chunk in chunks(examples.frames[0], examples.fields):
        start, end = examples.usable.searchsorted([rows.start, rows.stop])
        if end - start == chunk.row_count:
            yield chunk
        elif end > start:
            yield chunk.take(examples.usable[start:end] - rows.start)
    for block in TrainingBlocks(examples.rest, examples.usable) if examples.rest else ():
        yield from (chunk for _, chunk in chunks(block.frame, examples.fields))


def _intervals(
    in_period: AnsweredRows,
    examples: Examples,
    forecast: ForecastReport | None,
    most: int,
    random: np.random.Generator,
) -> Tensors:
    if not forecast:
        return intervals.learn_intervals(in_period, None, None)
    plan = forecast.plan
    if plan.series and (of_series := forecast.series_intervals(plan.series)):
        return intervals.learn_intervals(in_period, None, None) | prefixed("series.", of_series)
    later = _answered(forecast.forecast.backtests, examples, most, random)
    period = Period(examples.fields.number_slots[plan.column], forecast.end, plan.horizon)
    return intervals.learn_intervals(in_period, later, period)
