"""Which stages a job has, and which of their models and scores it ends with."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from backprop import v1 as pb
from backpropd.model import Model
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import prepare
from backpropd.training.fit import FitPlan, row_losses
from backpropd.training.forecasting import Start, forecast
from backpropd.training.holdout.ancestry import Ancestry
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.holdout.splits import whole
from backpropd.training.review import Outcome, review
from backpropd.training.spec.presets import changed
from backpropd.training.stage import Fitted, StagePlan
from backpropd.training.text_trial import without_text

R = TypeVar("R")
Course = Generator[StagePlan, Fitted | None, R]


class _Candidate(NamedTuple):
    """A model that may be published, and what it was fitted with."""

    spec: pb.TrainingSpec
    hold_out: HoldOut
    fitted: Fitted


def course(
    spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None
) -> Course[Outcome]:
    """Yields each stage, and is sent its result: after the first stage None, if time has run out."""
    hold_out = HoldOut.choose(spec, prepare(spec, frame, validation, source), frame, source)
    return (yield from _retraining(spec, hold_out, source) if source else _first_training(spec, hold_out))


def _first_training(spec: pb.TrainingSpec, hold_out: HoldOut) -> Course[Outcome]:
    rival, later = without_text(spec, hold_out.examples), bool(hold_out.timeline)
    best = yield from _candidate(spec, hold_out, None, "", bool(rival) + later)
    assert best
    if rival:
        wordless = replace(hold_out, examples=rival[1], ancestry=Ancestry(rival[1], None))
        other = yield from _candidate(rival[0], wordless, None, "without text", later)
        if other and _is_clearly_better(best, other) is False:
            best = other
    ahead = yield from forecast(best.fitted.model, best.hold_out, best.spec, best.fitted.best_epoch)
    return review(best.fitted, best.hold_out, ahead)


def _retraining(spec: pb.TrainingSpec, hold_out: HoldOut, source: Model) -> Course[Outcome]:
    # Networks that have met most of a table before overfit it, and often lose to a fresh start.
    may_restart = bool(spec.refit and hold_out.ancestry.covered and not hold_out.stale)
    # Most forecasters start afresh, and only a fresh start shows how long they should train.
    later = bool(hold_out.timeline)
    tries_anew, fresh, findings = may_restart or later, None, []
    best = yield from _candidate(spec, hold_out, source, "", tries_anew + later)
    assert best
    start = None if may_restart else Start(source, best.fitted.best_epoch or len(best.fitted.history))
    if tries_anew:
        fresh = yield from _candidate(spec, replace(hold_out, new_rows=None), None, "a fresh start", later)
    if may_restart and fresh and not _is_clearly_better(best, fresh):
        message = (
            "The table has the starting model's rows too. A fresh start did as well on the new ones, "
            "and is the model that was published."
        )
        best, findings = fresh, [finding("fresh_start", message)]
    best_epoch = fresh.fitted.best_epoch if fresh else 0
    ahead = yield from forecast(best.fitted.model, best.hold_out, spec, best_epoch, start)
    if ahead and hold_out.ancestry.known and not hold_out.ancestry.covered:
        message = (
            "Seasons and trend are learnt from this table alone, which lacks the starting model's rows. "
            "Old and new rows together usually forecast better: compare the versions before you promote."
        )
        findings.append(finding("short_history", message))
    outcome = review(best.fitted, best.hold_out, ahead)
    return outcome._replace(findings=outcome.findings + findings)


def _candidate(
    spec: pb.TrainingSpec, hold_out: HoldOut, source: Model | None, name: str, stages_after: int
) -> Course[_Candidate | None]:
    fitted = yield StagePlan(hold_out.examples, fits(spec, hold_out, source), name, 1 / (1 + stages_after))
    return _Candidate(spec, hold_out, fitted) if fitted else None


def fits(spec: pb.TrainingSpec, hold_out: HoldOut, source: Model | None) -> list[FitPlan]:
    """The fit to publish, and then any that only score it. Each has an encoding of its own."""
    held_out, everything = hold_out.splits, [whole(hold_out.examples)]
    own = everything if spec.refit else held_out or everything
    learnt, groups = own[0].training if len(own) == 1 else hold_out.examples.usable, hold_out.examples.groups
    learnt = learnt if groups is None else np.flatnonzero(np.isin(groups, groups[learnt]))
    if hold_out.timeline:  # forecasters learn from the held-out rows too
        learnt = np.union1d(learnt, hold_out.timeline.rows)
    published = FitPlan(spec, own, source, hold_out.ancestry.record(learnt, inherited=bool(source)))
    if not spec.refit:
        return [published]
    members = spec.members if spec.folds else math.ceil(spec.members / (2 * len(held_out) or 1))
    judges = (changed(spec, members=members, seed=spec.seed ^ turn) for turn in range(1, len(held_out) + 1))
    return [
        published,
        *(FitPlan(judge, [split], source) for judge, split in zip(judges, held_out, strict=True)),
    ]


def _is_clearly_better(first: _Candidate, rival: _Candidate) -> bool | None:
    """By more than a standard error, on the rows that both held out. None if there are not two such."""
    losses = np.full((2, len(first.hold_out.examples.weights)), np.nan)
    for own, (_, hold_out, fitted) in zip(losses, (first, rival), strict=True):
        for model, rows in fitted.judges:
            own[rows] = row_losses(model, hold_out.examples, rows, rival.fitted.model.head)
    gains = losses[1] - losses[0]
    gains = gains[~np.isnan(gains)]
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains))) if len(gains) > 1 else None
