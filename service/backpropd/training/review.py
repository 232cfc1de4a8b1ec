"""What a fitted model is published with: its score, its importances and its findings."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.evaluation import findings
from backpropd.evaluation.importance import Sample, importances
from backpropd.model import Model
from backpropd.model.decisions.profiling import learn_reliance
from backpropd.model.networks.architecture import multiplications
from backpropd.model.stored import prefixed
from backpropd.model.training_data.disclosure import SMALL_TABLE
from backpropd.model.wording import finding
from backpropd.training.calibration import calibrate
from backpropd.training.examples import Examples
from backpropd.training.fit import FoldModel
from backpropd.training.forecast.backtest import Forecast
from backpropd.training.forecast.leaks import among_series
from backpropd.training.forecast.report import ForecastReport
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import ForecastPlan, Setup
from backpropd.training.scoring import margin_sentence, score
from backpropd.training.stage import StageResult

_INSIDE = " inside the period"


class Outcome(NamedTuple):
    model: Model
    evaluation: pb.Evaluation
    findings: list[pb.Finding]


def review(setup: Setup, result: StageResult, forecast: Forecast | None) -> Outcome:
    """It takes a small share of what training cost."""
    examples = setup.examples
    forecast_plan = setup.plan.forecast
    model = forecast.model if forecast else result.model
    random = np.random.default_rng(model.spec.seed)
    held_out = _held_out(setup, result, model)
    report = ForecastReport(forecast, forecast_plan, examples) if forecast and forecast_plan else None
    model, calibration_findings = calibrate(model, examples, held_out, report)

    budget = _row_budget(model, result)
    scored = held_out or [FoldModel(model, _training_sample(model, examples, budget, random))]
    evaluation = _evaluation(setup, model, scored)
    found = [*setup.plan.findings, *setup.candidate.findings]
    if not held_out and len(examples.usable) <= SMALL_TABLE:
        found += findings.underfitting(evaluation, _sample(model, examples, examples.usable))
    if forecast_plan and held_out and examples.validation is None:
        evaluation.rows += _INSIDE
    if report:
        later = report.evaluation(model)
        found += report.findings(later)
        evaluation = _with_backtests(evaluation, later, examples)
        model = model.with_extras(report.charts(model))
    elif forecast_plan and examples.validation is None:
        found.append(_no_backtest(forecast_plan))
    evaluation.others.extend(setup.candidate.scoring.others)

    rows_each = min(max(budget // len(model.signature.inputs), 8), 2000 // len(scored))
    samples = [_sample(own, examples, subsample(random, rows, rows_each)) for own, rows in scored]
    evaluation.importances.extend(importances(samples))
    model = model.with_extras(prefixed("profile.", learn_reliance(model.fields, evaluation.importances)))
    found += _diagnoses(model, evaluation, examples, forecast_plan, result if held_out else None, random)
    found += calibration_findings + _take_findings(evaluation, calibration_findings)
    return Outcome(model, evaluation, found)


def _held_out(setup: Setup, result: StageResult, model: Model) -> list[FoldModel]:
    """The models that give an honest score within the training period, each with its rows."""
    if setup.examples.validation is not None:
        return [FoldModel(model, setup.examples.validation)]
    if setup.candidate.scoring.scored_on == pb.SCORED_ON_TRAINING_ROWS:
        return []
    return result.fold_models


def _row_budget(model: Model, result: StageResult) -> int:
    """In rows to predict. Each costs a third of a row of training, or a whole one in bfloat16."""
    share = 120 if model.spec.dtype == pb.DTYPE_BFLOAT16 else 40
    each_row = len(model.main.members) * multiplications(model.main.network)
    return max(result.rows_seen // share, 10**8 // each_row)


def _training_sample(model: Model, examples: Examples, budget: int, random: np.random.Generator) -> Array:
    count = min(max(budget, 1000), 20_000, 2**24 // len(model.head.scale))
    return subsample(random, examples.usable, count)


def _evaluation(setup: Setup, model: Model, scored: list[FoldModel]) -> pb.Evaluation:
    scored_on, rows, method, _ = setup.candidate.scoring
    if scored_on == pb.SCORED_ON_TRAINING_ROWS and len(scored[0].rows) < len(setup.examples.usable):
        rows = "a sample of the training rows"
    evaluation = score(model, scored, setup.examples, scored_on, rows)
    evaluation.method = method + margin_sentence(evaluation)
    return evaluation


def _with_backtests(in_period: pb.Evaluation, later: pb.Evaluation, examples: Examples) -> pb.Evaluation:
    """All scores. The backtests' leads, unless the user gave a validation table."""
    if examples.validation is None:
        later.others.insert(0, in_period)
        return later
    beyond_horizon = list(later.others)
    del later.others[:]
    in_period.others.extend([later, *beyond_horizon])
    return in_period


def _no_backtest(plan: ForecastPlan) -> pb.Finding:
    message = "Time ran out before the backtest, so nothing is forecast, and later rows will score worse."
    return finding("no_backtest", message, [plan.column], serious=True)


def _diagnoses(
    model: Model,
    evaluation: pb.Evaluation,
    examples: Examples,
    plan: ForecastPlan | None,
    validated: StageResult | None,
    random: np.random.Generator,
) -> list[pb.Finding]:
    """Weakness, overfitting, leaks and overconfidence."""
    # A forecast of series has its own finding, against the best simple forecast.
    weakness = [] if evaluation.baseline_method else list(findings.weakness(evaluation, model))
    found = list(weakness)
    if validated and validated.best_epoch:
        found += findings.overfitting(validated.history[:, :2], validated.best_epoch, weak=bool(weakness))
    count = min(20_000, max(2000, 2**21 // len(model.signature.inputs)))
    rows = random.permutation(subsample(random, examples.usable, count))
    leaks = list(findings.leaks(_sample(model, examples, rows), evaluation))
    found += among_series(leaks, examples, plan) if plan and plan.series else leaks
    if not weakness:
        found += findings.overconfidence(evaluation, model.spec)
    return found


def _take_findings(evaluation: pb.Evaluation, calibration_findings: list[pb.Finding]) -> list[pb.Finding]:
    """A job's findings are listed together, and not under its evaluation."""
    found = list(evaluation.findings)
    del evaluation.findings[:]
    if any(each.code == "threshold_without_backtest" for each in calibration_findings):
        # That would be true of the backtest's model, and not of the published one.
        return [each for each in found if each.code != "never_predicted"]
    return found


def _sample(model: Model, examples: Examples, rows: Array) -> Sample:
    return Sample(model, examples.inputs(rows), examples.targets_of(rows))
