"""What a fitted model is published with, for a small share of what its training cost."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation import findings
from backpropd.evaluation.importance import Sample, importances
from backpropd.model import Model
from backpropd.model.architecture import multiplications
from backpropd.model.wording import finding
from backpropd.training.calibration import Backtest, calibrate
from backpropd.training.examples import Examples
from backpropd.training.fit import Judge
from backpropd.training.forecasting import Forecast
from backpropd.training.holdout.dates import Timeline
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.holdout.splits import some
from backpropd.training.scoring import score, sureness
from backpropd.training.stage import Fitted

_SMALL_TABLE = 100  # so few rows are meant to be fitted exactly


class Outcome(NamedTuple):
    model: Model
    evaluation: pb.Evaluation
    findings: list[pb.Finding]


def review(fitted: Fitted, hold_out: HoldOut, ahead: Forecast | None) -> Outcome:
    model, examples = ahead.model if ahead else fitted.model, hold_out.examples
    random = np.random.default_rng(model.spec.seed)
    judges, found = [] if hold_out.stale else fitted.judges, list(examples.findings)
    if examples.validation is not None:
        judges = [Judge(model, examples.validation)]
    later = Backtest(ahead.backtests, hold_out.timeline) if ahead and hold_out.timeline else None
    model, decided = calibrate(model, examples, judges, later)
    # In rows through the whole model. Each costs a third of a row of training, or a whole one in bfloat16.
    share = 120 if model.spec.dtype == pb.DTYPE_BFLOAT16 else 40
    budget = max(fitted.rows_seen // share, 10**8 // (len(model.members) * multiplications(model.network)))

    if held_out := bool(judges):
        evaluation = score(model, judges, examples, hold_out.rows)
        evaluation.method = hold_out.method + sureness(evaluation)
    else:
        rows = some(random, examples.usable, min(max(budget, 1000), 20_000, 2**24 // len(model.head.scale)))
        judges, evaluation = [Judge(model, rows)], _on_training_rows(model, rows, hold_out)
    each = min(max(budget // len(model.signature.inputs), 8), 2000 // len(judges))
    ranked = importances([_sample(j.model, examples, some(random, j.rows, each)) for j in judges])
    if not held_out and len(examples.usable) <= _SMALL_TABLE:
        found += findings.misfit(evaluation, _sample(model, examples, examples.usable))
    if ahead and hold_out.timeline:
        evaluation, said = _with_backtest(
            evaluation, ahead._replace(model=model), hold_out.timeline, examples, held_out
        )
        found.append(said)
    elif hold_out.timeline and examples.validation is None:
        evaluation.rows += " inside the period" * held_out
        message = "Time ran out before the backtest, so nothing is forecast, and later rows will score worse."
        found.append(finding("no_backtest", message, [hold_out.timeline.field.name], serious=True))
    evaluation.importances.extend(ranked)

    rows = some(random, examples.usable, min(20_000, max(2000, 2**21 // len(model.signature.inputs))))
    found += (weak := list(findings.weakness(evaluation, model)))
    if held_out and fitted.best_epoch:
        found += findings.overfitting(fitted.history[:, :2], fitted.best_epoch, weak=bool(weak))
    found += findings.leaks(_sample(model, examples, random.permutation(rows)), evaluation)
    found += [] if weak else findings.overconfidence(evaluation, model.spec)
    notes = list(evaluation.findings)
    if any(each.code == "threshold_without_backtest" for each in decided):
        # That would be true of the backtest's model, and not of the published one.
        notes = [each for each in notes if each.code != "never_predicted"]
    del evaluation.findings[:]
    return Outcome(model, evaluation, found + decided + notes)


def _on_training_rows(model: Model, rows: Array, hold_out: HoldOut) -> pb.Evaluation:
    name = "training rows" if len(rows) == len(hold_out.examples.usable) else "a sample of the training rows"
    evaluation = score(model, [Judge(model, rows)], hold_out.examples, name, held_out=False)
    why = "No rows were held out"
    if hold_out.stale:
        why = "The starting model learnt from nearly all of these rows"
        why = (
            why
            if hold_out.ancestry.known
            else "The starting model has no record of the rows that it learnt from"
        )
    evaluation.method = f"{why}, so this score flatters the model. Evaluate it on rows that it has not met."
    return evaluation


def _with_backtest(
    inside: pb.Evaluation, ahead: Forecast, timeline: Timeline, examples: Examples, held_out: bool
) -> tuple[pb.Evaluation, pb.Finding]:
    """Both scores, led by the one that is true of new rows or, where that is in doubt, by the worse."""
    backtests, name = ahead.backtests, quoted(timeline.field.name)
    label = "later periods" if ahead.model.spec.folds else "the latest period"
    later = score(
        replace(ahead.model, head=backtests[-1].model.head), backtests, examples, label, timeline.times
    )
    first, last = timeline.times[backtests[0].rows].min(), timeline.times[timeline.rows].max()
    later.method = (
        f"Scored by {name} from {timeline.shown(first)} to {timeline.shown(last)}, on forecasts from "
        f"earlier rows alone. The published model learnt from all rows.{sureness(later)}"
    )
    message = (
        f"{name} is taken for when each row happened, so rows after {timeline.shown(last)} are forecast."
    )
    remedy = pb.Remedy(condition="if new rows will not be later ones", option="split", values=["random"])
    if examples.validation is None and held_out:
        inside.rows += " inside the period"
    worse = later.metrics.rmse + later.metrics.log_loss > inside.metrics.rmse + inside.metrics.log_loss
    leads = examples.validation is None and (timeline.certain or worse)
    lead, other = (later, inside) if leads else (inside, later)
    lead.others.append(other)
    return lead, finding("forecast", message, [timeline.field.name], remedy)


def _sample(model: Model, examples: Examples, rows: Array) -> Sample:
    return Sample(model, examples.inputs(rows), examples.truths_of(rows))
