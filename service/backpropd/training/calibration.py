"""Learns what `model.decisions` needs of a trained model: a threshold, intervals, background and profile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import percent, quoted
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.decisions import intervals, thresholds
from backpropd.model.decisions.intervals import AnsweredRows, Period
from backpropd.model.decisions.profiling import learn_profile
from backpropd.model.decisions.shapley import learn_background
from backpropd.model.heads.rule import Rescaling
from backpropd.model.stored import prefixed
from backpropd.model.training_data.chunks import chunks
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame, stacked
from backpropd.training.examples import Examples
from backpropd.training.fit import FoldModel
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import ForecastPlan

# Of a sample.
_MAX_ROWS = 10_000
_FEWEST_ROWS = 500
_MAX_CELLS = 2**20
_PREDICTED_ROWS = 2048
_MORE_FOR_THRESHOLD = 20  # times as many rows, since few of them may be positive


class Backtests(NamedTuple):
    fold_models: Sequence[FoldModel]  # each answers rows that are later than all that it learnt from
    plan: ForecastPlan
    times: Array  # of every row of the training table

    @property
    def end(self) -> float:
        """The last date that the published model learnt from."""
        return float(self.times[self.plan.final.split.training].max())


def calibrate(
    model: Model, examples: Examples, held_out: Sequence[FoldModel], backtests: Backtests | None = None
) -> tuple[Model, list[pb.Finding]]:
    """`held_out` has the fold models of rows within the training period, if there are any."""
    width = len(model.signature.inputs) + len(model.head.scale)
    most = min(max(_MAX_CELLS // width, _FEWEST_ROWS), _MAX_ROWS)
    random = np.random.default_rng(model.spec.seed)
    later = backtests.fold_models if backtests else ()
    answered = _answered(held_out or later, examples, most, random) if held_out or later else None

    rows = subsample(random, examples.usable, most)
    sample = examples.inputs(rows)
    picked = random.permutation(len(rows))[:_PREDICTED_ROWS]
    shuffled = sample.take(picked)
    answers = model.predict(shuffled)
    rules = thresholds.rules_of(model)
    new_answers = answered.answers if answered else answers
    time_columns = model.predictor.time_columns
    profile = learn_profile(_learnt_rows(examples), sample, rules, answers, new_answers, time_columns)
    background = learn_background(shuffled, _ranking(answers[0]))
    extras = prefixed("profile.", profile) | prefixed("reasons.", background)

    found: list[pb.Finding] = []
    if rules[0].positive is not None and held_out and not later:
        model = model.with_extras(_rescalings(held_out, shuffled, rows[picked], answers))
    if model.spec.optimize:
        deciding = _threshold_choosers(model, examples, held_out, later, found)
        extras |= _thresholds(model, _answered(deciding, examples, most * _MORE_FOR_THRESHOLD, random), found)
    if model.head.is_regression and answered and answered.inputs.row_count >= intervals.FEWEST_ROWS:
        forecasts = _answered(later, examples, most, random) if later else None
        period = _period(backtests, sample) if backtests else None
        extras |= prefixed("intervals.", intervals.learn_intervals(answered, forecasts, period))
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
    later: Sequence[FoldModel],
    found: list[pb.Finding],
) -> Sequence[FoldModel]:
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


def _knew_every_class(backtest: FoldModel, model: Model, examples: Examples) -> bool:
    """If a class came late, the backtest's probabilities for it are far too low."""
    for index, labels in enumerate(examples.targets_of(backtest.rows)):
        shares_learnt = backtest.model.head.baseline(index)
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
    fold_models: Sequence[FoldModel], examples: Examples, most: int, random: np.random.Generator
) -> AnsweredRows:
    """About `most` of their rows, with the answers that each gives to its own."""
    total = sum(len(rows) for _, rows in fold_models)
    picks = [subsample(random, rows, -(-most * len(rows) // total)) for _, rows in fold_models]
    frames = [examples.inputs(rows) for rows in picks]
    by_fold = [model.predict(frame) for (model, _), frame in zip(fold_models, frames, strict=True)]
    return AnsweredRows(stacked(frames), examples.targets_of(np.concatenate(picks)), _joined(by_fold))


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


def _period(backtests: Backtests, sample: Frame) -> Period:
    known = backtests.times[backtests.plan.final.split.training]
    length = 0.0
    for _, rows in backtests.fold_models:
        held_out = backtests.times[rows]
        learnt_until = known[known < held_out.min()].max()
        length = max(length, held_out.max() - learnt_until)
    return Period(sample.number_slots[backtests.plan.column], backtests.end, length)
