"""Learns what `model.decisions` needs of a trained model: a threshold, intervals, background and profile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import percent, quoted
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.chunks import chunks
from backpropd.model.decisions import intervals, thresholds
from backpropd.model.decisions.intervals import Answered, Period
from backpropd.model.decisions.profiling import learn_profile
from backpropd.model.decisions.reasons import learn_background
from backpropd.model.heads.rule import Rescaling
from backpropd.model.stored import prefixed
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame, has_numbers, stacked
from backpropd.training.examples import Examples
from backpropd.training.fit import Judge
from backpropd.training.holdout.dates import Timeline
from backpropd.training.holdout.splits import some

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 500, 2**20
_PREDICTED_ROWS = 2048
_MOST_FOR_THRESHOLD = 200_000  # few of them may be positive


class Backtest(NamedTuple):
    judges: Sequence[Judge]  # each answers rows that are later than all it learnt from
    timeline: Timeline


def calibrate(
    model: Model, examples: Examples, held_out: Sequence[Judge], later: Backtest | None = None
) -> tuple[Model, list[pb.Finding]]:
    """`held_out` has the judges of rows within the training period, if there are any."""
    width = len(model.signature.inputs) + len(model.head.scale)
    most = min(max(_MOST_CELLS // width, _FEWEST_ROWS), _MOST_ROWS)
    random, forecasters = np.random.default_rng(model.spec.seed), later.judges if later else ()
    judges = held_out or forecasters or [Judge(model, examples.usable)]
    answered = _answered(judges, examples, most, random) if held_out or forecasters else None
    found: list[pb.Finding] = []

    rows = some(random, examples.usable, most)
    sample = examples.inputs(rows)
    picked = random.permutation(len(rows))[:_PREDICTED_ROWS]
    shuffled = sample.take(picked)
    own = model.predict(shuffled)
    first = own[0]
    ranking = first if first.ndim == 1 else first[:, 0] if first.shape[1] == 2 else first.argmax(axis=1)
    rules = thresholds.rules_of(model)
    unseen = answered.answers if answered else own
    profile = learn_profile(_table(examples), sample, rules, own, unseen, _clocks(model))
    extras = prefixed("profile.", profile) | prefixed("reasons.", learn_background(shuffled, ranking))

    if rules[0].positive is not None and held_out and not forecasters:
        model = model.with_extras(_rescalings(held_out, shuffled, rows[picked], own))
    if model.spec.optimize:
        most_rows = most * _MOST_FOR_THRESHOLD // _MOST_ROWS
        backtests = [judge for judge in forecasters if _knew_every_class(judge, model, examples)]
        if forecasters and not backtests and held_out:
            message = (
                "A class is rare or absent before the backtest's period or in it, so the threshold was "
                "chosen on held-out rows of all dates. The backtest's scores say little about later rows."
            )
            found.append(
                finding("threshold_without_backtest", message, [f.name for f in model.signature.targets])
            )
        extras |= _thresholds(model, _answered(backtests or judges, examples, most_rows, random), found)
    if model.signature.task == pb.TASK_REGRESSION and answered:
        forecasts = _answered(forecasters, examples, most, random) if forecasters else None
        period = _period(later, sample) if later and forecasts else None
        if answered.inputs.row_count >= intervals.FEWEST_ROWS:
            extras |= prefixed("intervals.", intervals.learn_intervals(answered, forecasts, period))
    return model.with_extras(extras), found


def _clocks(model: Model) -> set[str]:
    """The number that forecasts go by, and those that forecasters ignore since they only tell the time."""
    if not (model.parts and model.parts.horizon):
        return set()
    numbers = [field.name for field in model.signature.inputs if has_numbers(field)]
    taken = ({field.name for field in part.model.signature.inputs} for part in model.parts.forecasters)
    return {numbers[model.parts.horizon.column], *set(numbers) - set.intersection(*taken)}


def _rescalings(judges: Sequence[Judge], sample: Frame, rows: Array, own: Sequence[Array]) -> Tensors:
    """`own` has the model's answers to the sample, which holds these rows."""
    learnt = [np.flatnonzero(~np.isin(rows, judge.rows)) for judge in judges]
    if not all(map(len, learnt)):
        return {}
    theirs = zip(
        *(j.model.predict(sample.take(part)) for j, part in zip(judges, learnt, strict=True)), strict=True
    )
    pairs = zip(theirs, own, strict=True)
    found = [Rescaling.learn(np.concatenate(parts), ours[np.concatenate(learnt)]) for parts, ours in pairs]
    return {thresholds.RESCALINGS: np.array(found)}


def _knew_every_class(backtest: Judge, model: Model, examples: Examples) -> bool:
    """Whether a backtest can choose a threshold. If a class came late, its probabilities are far too low."""
    for target, truths in enumerate(examples.truths_of(backtest.rows)):
        shares_learnt = backtest.model.head.baseline(target)
        if len(np.unique(truths)) < 2 or (shares_learnt < model.head.baseline(target) / 2).any():
            return False
    return True


def _thresholds(model: Model, rows: Answered, found: list[pb.Finding]) -> Tensors:
    goal = thresholds.goal_of(model.spec.optimize)
    rules = thresholds.rules_of(model)
    rescalings = thresholds.rescalings_of(model)
    chosen = []
    for field, rule, rescaling, truths, answers in zip(
        model.signature.targets, rules, rescalings, rows.truths, rows.answers, strict=True
    ):
        probabilities = (rescaling.apply(answers) if rescaling else answers)[:, rule.positive]
        threshold, problem = _threshold(goal, quoted(field.name), probabilities, truths == rule.positive)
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
    judges: Sequence[Judge], examples: Examples, most: int, random: np.random.Generator
) -> Answered:
    total = sum(len(judge.rows) for judge in judges)
    picks = [some(random, judge.rows, -(-most * len(judge.rows) // total)) for judge in judges]
    frames = [examples.inputs(rows) for rows in picks]
    answers = zip(
        *(judge.model.predict(frame) for judge, frame in zip(judges, frames, strict=True)), strict=True
    )
    return Answered(
        stacked(frames), examples.truths_of(np.concatenate(picks)), list(map(np.concatenate, answers))
    )


def _table(examples: Examples) -> Iterator[Frame]:
    """The rows that were learnt from, a few at a time."""
    for run, chunk in chunks(examples.frames[0], examples.fields):
        start, end = examples.usable.searchsorted([run.start, run.stop])
        if end - start == chunk.row_count:
            yield chunk
        elif end > start:
            yield chunk.take(examples.usable[start:end] - run.start)


def _period(later: Backtest, sample: Frame) -> Period | None:
    """None if the model does not take the time column, so that no row could say how late it is."""
    timeline = later.timeline
    if timeline.field.name not in sample.number_slots:
        return None
    known = timeline.times[timeline.rows]
    length = 0.0
    for judge in later.judges:
        held_out = timeline.times[judge.rows]
        learnt_until = known[known < held_out.min()].max()
        length = max(length, held_out.max() - learnt_until)
    return Period(sample.number_slots[timeline.field.name], known.max(), length)
