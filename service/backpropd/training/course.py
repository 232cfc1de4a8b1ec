"""Which stages a job has, and which of their models and scores it ends with."""

import math
from collections.abc import Generator
from dataclasses import replace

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
from backpropd.training.text_trial import text_helps, without_text


def course(
    spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None
) -> Generator[StagePlan, Fitted | None, Outcome]:
    """Yields each stage, and is sent its result: after the first stage None, if time has run out."""
    hold_out = HoldOut.choose(spec, prepare(spec, frame, validation, source), frame, source)
    # Networks that have met most of a table before overfit it, and often lose to a fresh start.
    may_restart = bool(source and spec.refit and hold_out.ancestry.covered and not hold_out.stale)
    # Most forecasters start afresh, and only a fresh start shows how long they should train.
    tries_anew = may_restart or bool(source and hold_out.timeline)
    later = 1.0 * bool(hold_out.timeline)
    rival = None if source else without_text(spec, hold_out.examples)
    share = 1 / (1 + tries_anew + bool(rival) + later)
    fitted = yield StagePlan(hold_out.examples, fits(spec, hold_out, source), share=share)
    assert fitted
    if rival:
        wordless = replace(hold_out, examples=rival[1], ancestry=Ancestry(rival[1], None))
        other = yield StagePlan(rival[1], fits(rival[0], wordless, None), "without text", 1 / (1 + later))
        if other and not text_helps(fitted, hold_out.examples, other, rival[1]):
            spec, fitted, hold_out = rival[0], other, wordless
    findings, best_epoch = [], 0 if source else fitted.best_epoch
    start = Start(source, fitted.best_epoch or len(fitted.history)) if source and not may_restart else None
    if tries_anew:
        anew = replace(hold_out, new_rows=None)
        fresh = yield StagePlan(anew.examples, fits(spec, anew, None), "a fresh start", 1 / (1 + later))
        best_epoch = fresh.best_epoch if fresh else 0
        if may_restart and fresh and not _clearly_better(fitted, fresh, hold_out):
            message = (
                "The table has the starting model's rows too. A fresh start did as well on the new ones, "
                "and is the model that was published."
            )
            fitted, hold_out, findings = fresh, anew, [finding("fresh_start", message)]
    ahead = yield from forecast(fitted.model, hold_out, spec, best_epoch, start)
    if ahead and source and hold_out.ancestry.known and not hold_out.ancestry.covered:
        message = (
            "Seasons and trend are learnt from this table alone, which lacks the starting model's rows. "
            "Old and new rows together usually forecast better: compare the versions before you promote."
        )
        findings.append(finding("short_history", message))
    outcome = review(fitted, hold_out, ahead)
    return outcome._replace(findings=outcome.findings + findings)


def fits(spec: pb.TrainingSpec, hold_out: HoldOut, source: Model | None) -> list[FitPlan]:
    """The fit to publish, and then any that only score it. Each has an encoding of its own."""
    held_out, everything = hold_out.splits, [whole(hold_out.examples)]
    own = everything if spec.refit else held_out or everything
    learnt, groups = own[0].training if len(own) == 1 else hold_out.examples.usable, hold_out.examples.groups
    learnt = learnt if groups is None else np.flatnonzero(np.isin(groups, groups[learnt]))
    published = FitPlan(spec, own, source, hold_out.ancestry.record(learnt, inherited=bool(source)))
    if not spec.refit:
        return [published]
    members = spec.members if spec.folds else math.ceil(spec.members / (2 * len(held_out) or 1))
    judges = (changed(spec, members=members, seed=spec.seed ^ turn) for turn in range(1, len(held_out) + 1))
    return [
        published,
        *(FitPlan(judge, [split], source) for judge, split in zip(judges, held_out, strict=True)),
    ]


def _clearly_better(continued: Fitted, fresh: Fitted, hold_out: HoldOut) -> bool:
    """By more than a standard error, on the rows that both held out."""
    losses = np.full((2, hold_out.examples.frames[0].row_count), np.nan)
    for own, fitted in zip(losses, (continued, fresh), strict=True):
        for model, rows in fitted.judges:
            own[rows] = row_losses(model, hold_out.examples, rows, fresh.model.head)
    gains = losses[1] - losses[0]
    gains = gains[~np.isnan(gains)]
    return len(gains) > 1 and bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
