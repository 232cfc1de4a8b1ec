"""Makes a job's training plan from its rows. No heuristic about a table's rows runs after this."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.row_hashes import hashed_fields
from backpropd.model import Model
from backpropd.model.wording import finding
from backpropd.tables.frame import has_texts
from backpropd.training.examples import Examples
from backpropd.training.holdout.ancestry import Ancestry
from backpropd.training.holdout.splits import Split, folds_of
from backpropd.training.plan.forecast import resolve_forecast
from backpropd.training.plan.hold_out import HoldOut
from backpropd.training.plan.linear_path import path_options
from backpropd.training.plan.plan import MAIN, Candidate, ForecastPlan, Scoring, TrainingPlan
from backpropd.training.rest import Sample
from backpropd.training.spec.presets import epochs_without_text, steps_per_epoch

_FEWEST_NEW_ROWS = 20  # to score a retrain on
_SERIES_EPOCH_DIVISOR = 5
_FEWEST_SERIES_STEPS = 1000
_ENOUGH_FOR_ONE_FOLD = 1000  # rows


def plan_for(spec: pb.TrainingSpec, table: Examples, hold_out: HoldOut, source: Model | None) -> TrainingPlan:
    """Raises InvalidArgument."""
    if source:
        hold_out, candidates, forecast = _retraining(spec, hold_out, source)
    else:
        candidates, forecast = _first_training(spec, hold_out)
    examples = hold_out.examples
    weights = None if examples.weights is table.weights else examples.weights
    findings = table.findings + hold_out.findings
    sample = _with_ties(table.rest.sample, hold_out) if table.rest else None
    return TrainingPlan(examples.usable, weights, examples.groups, findings, candidates, forecast, sample)


def _with_ties(sample: Sample, hold_out: HoldOut) -> Sample:
    """With the columns that put other rows on the side of a split that rows of the sample are on."""
    if hold_out.timeline:
        sample = sample._replace(time=hold_out.timeline.field.name)
    if groups := hold_out.groups:
        copied = [field.name for field in hashed_fields(hold_out.examples.signature.inputs)]
        sample = sample._replace(group=copied if groups.copies else list(groups.columns))
    return sample


def _first_training(spec: pb.TrainingSpec, hold_out: HoldOut) -> tuple[list[Candidate], ForecastPlan | None]:
    main = _from_scratch(spec, hold_out)
    main.options.update(path_options(spec, hold_out, main.folds))
    candidates = [main]
    if rival := _without_text(spec, hold_out.examples, main):
        candidates.append(rival)
    return candidates, resolve_forecast(spec, hold_out, None)


def _length_for_series(spec: pb.TrainingSpec, hold_out: HoldOut) -> dict[str, Any]:
    """Forecasts of series rest mostly on their histories, and gain little from long training."""
    if not hold_out.series or not _has_own_length(spec):
        return {}
    rows = round(len(hold_out.examples.usable) * hold_out.examples.scale)
    enough = math.ceil(_FEWEST_SERIES_STEPS / steps_per_epoch(spec, rows))
    return {"epochs": min(spec.epochs, max(spec.epochs // _SERIES_EPOCH_DIVISOR, enough))}


def _has_own_length(spec: pb.TrainingSpec) -> bool:
    """Whether the preset chose it. A length that the user gave is trained in full, with no patience."""
    return bool(spec.preset == pb.PRESET_AUTO and spec.patience and spec.epochs)


def _retraining(
    spec: pb.TrainingSpec, hold_out: HoldOut, source: Model
) -> tuple[HoldOut, list[Candidate], ForecastPlan | None]:
    ancestry = Ancestry(hold_out.examples, source)
    if hold_out.groups and not hold_out.groups.copies and ancestry.ambiguous:
        # These inputs cannot tell entities apart, so whole groups of new rows would be a biased sample.
        hold_out = replace(hold_out, groups=None, examples=replace(hold_out.examples, groups=None))
    warm = _warm_start(spec, hold_out, ancestry)
    candidates = [warm]

    # Networks that have met most of a table before overfit it, and often lose to a fresh start.
    is_scored = warm.scoring.scored_on != pb.SCORED_ON_TRAINING_ROWS
    may_restart = spec.refit and ancestry.covered and is_scored
    # Most forecasting networks start afresh, and only a fresh start shows how long they should train.
    if may_restart or (hold_out.timeline and hold_out.timeline.can_forecast):
        message = (
            "The table has the starting model's rows too. A fresh start did as well on the new ones, "
            "and is the model that was published."
        )
        fresh = _from_scratch(spec, hold_out)._replace(
            name="fresh_start",
            label="a fresh start",
            publishable=may_restart,
            findings=[finding("fresh_start", message)],
        )
        candidates.append(fresh)

    forecast = resolve_forecast(spec, hold_out, None if may_restart else ancestry.seen)
    if forecast and ancestry.known and not ancestry.covered:
        message = (
            "Seasons and trend are learnt from this table alone, which lacks the starting model's rows. "
            "Old and new rows together usually forecast better: compare the versions before you promote."
        )
        forecast = forecast._replace(findings=[finding("short_history", message)])
    return hold_out, candidates, forecast


def _from_scratch(spec: pb.TrainingSpec, hold_out: HoldOut) -> Candidate:
    examples = hold_out.examples
    folds = _folds(spec, hold_out, examples.usable)
    return Candidate(
        name=MAIN,
        label="",
        options=_length_for_series(spec, hold_out),
        signature=examples.signature,
        warm_start=False,
        publishable=True,
        folds=folds,
        scoring=_scoring(spec, hold_out, folds, "rows"),
        findings=[],
    )


def _warm_start(spec: pb.TrainingSpec, hold_out: HoldOut, ancestry: Ancestry) -> Candidate:
    """It is scored on rows whose groups no ancestor learnt from."""
    examples = hold_out.examples
    new_rows = _new_rows(examples, ancestry.seen)
    if len(new_rows) >= _FEWEST_NEW_ROWS or examples.validation is not None:
        folds = _folds(spec, hold_out, new_rows)
        scoring = _scoring(spec, hold_out, folds, "rows that no earlier version learnt from,")
    else:
        folds = folds_of(examples, spec, examples.usable)  # they still choose the epoch
        if ancestry.known:
            scoring = _on_training_rows("The starting model learnt from nearly all of these rows")
        else:
            scoring = _on_training_rows("The starting model has no record of the rows that it learnt from")
    return Candidate(
        name=MAIN,
        label="",
        options=_length_for_series(spec, hold_out),
        signature=examples.signature,
        warm_start=True,
        publishable=True,
        folds=folds,
        scoring=scoring,
        findings=[],
    )


def _folds(spec: pb.TrainingSpec, hold_out: HoldOut, candidates: Array) -> list[Split]:
    """Where no forecaster can go by the time, the latest rows are the only fold."""
    timeline = hold_out.timeline
    # Of series, the score inside the period is only a side note, and one fold gives it.
    if hold_out.series and not spec.folds and len(candidates) >= _ENOUGH_FOR_ONE_FOLD:
        return folds_of(hold_out.examples, spec, candidates)[:1]
    if not timeline or timeline.can_forecast or hold_out.examples.validation is not None:
        return folds_of(hold_out.examples, spec, candidates)
    latest = np.intersect1d(timeline.latest_quarter().held_out, candidates)
    if not len(latest):
        return folds_of(hold_out.examples, spec, candidates)
    return [Split(np.setdiff1d(hold_out.examples.usable, latest), latest)]


def _new_rows(examples: Examples, is_seen: Array) -> Array:
    groups = np.arange(len(is_seen)) if examples.groups is None else examples.groups
    return np.asarray(examples.usable[~np.isin(groups[examples.usable], groups[is_seen])])


def _without_text(spec: pb.TrainingSpec, examples: Examples, main: Candidate) -> Candidate | None:
    """Networks memorise a text within an epoch or two, and training stops there. If the text tells nothing,
    the other columns have lost their epochs for no gain. So a model without it is trained too."""
    inputs = examples.signature.inputs
    with_words = [field.name for field in inputs if has_texts(field)]
    free_texts = [field.name for field in inputs if field.kind == pb.COLUMN_KIND_TEXT]
    if not with_words or len(free_texts) == len(inputs) or not _has_own_length(spec):
        return None
    signature = examples.without(free_texts).signature
    for field in signature.inputs:
        field.spelled = False
    epochs = epochs_without_text(spec, round(len(examples.usable) * examples.scale))
    patience = max(spec.patience, epochs // 2)
    names = quoted(*with_words)
    message = f"Left out the words of {names}: on held-out rows, a model without them did as well."
    return main._replace(
        name="without_text",
        label="without text",
        options=main.options | {"text_embedding": 0, "spelled": [], "epochs": epochs, "patience": patience},
        signature=signature,
        findings=[finding("unhelpful_text", message, with_words)],
    )


def _scoring(spec: pb.TrainingSpec, hold_out: HoldOut, folds: list[Split], which_rows: str) -> Scoring:
    if hold_out.examples.validation is not None:
        method = "Scored on the validation table, which also chose the epoch."
        return Scoring(pb.SCORED_ON_VALIDATION_TABLE, "validation table", method, [])
    if not folds:
        return _on_training_rows("No rows were held out")

    groups = hold_out.groups
    timeline = hold_out.timeline
    how_often = f"in {len(folds)} folds" if len(folds) > 1 else "once"
    sentences = [f"Scored on {which_rows} held out at random {how_often}."]
    scored_on, rows = pb.SCORED_ON_VALIDATION_ROWS, "validation rows"
    if timeline and not timeline.can_forecast:
        sentences = [f"Scored on the latest rows by {quoted(timeline.field.name)}."]
        scored_on, rows = pb.SCORED_ON_LATER_ROWS, "the latest period"
    elif groups and groups.copies:
        sentences.append(f"{groups.rows} stay together, as its weight.")
    elif groups:
        sentences.append(f"{groups.rows} stay together.")
        scored_on, rows = pb.SCORED_ON_NEW_ENTITIES, "rows of new entities"
    if spec.refit:
        sentences.append("The published model learnt from all rows.")
        if not spec.folds and spec.members > 1:
            sentences.append("It has more networks than those that were scored.")
    return Scoring(scored_on, rows, " ".join(sentences), hold_out.others)


def _on_training_rows(why: str) -> Scoring:
    method = f"{why}, so this score flatters the model. Evaluate it on rows that it has not met."
    return Scoring(pb.SCORED_ON_TRAINING_ROWS, "training rows", method, [])
