"""Small fits that measure how much a random hold-out would flatter a model.

Two networks are scored on the same rows. One has learnt from other rows of the same entities, or of the same
period, as under a random hold-out. The other has learnt from as many rows, but from none of those.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.evaluation.importance import Sample, importances
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan, FoldModel, row_losses
from backpropd.training.holdout.order import Timeline
from backpropd.training.holdout.splits import Split, subsample
from backpropd.training.scoring import score
from backpropd.training.spec.presets import changed, small_spec
from backpropd.training.stage import Stage, StagePlan

_MAX_ROWS = 6000
_MAX_RARE_CLASS_ROWS = 24_000
_ENOUGH_RARE_ROWS = 1000
_FEWEST_SCORED = 10
_CLEAR_RATIO = 1.08  # two small fits of the same rows differ by less
_HARMFUL = 0.02  # the share of the loss that shuffling an input must remove
_SIGNIFICANT = 2  # standard errors
_STEPS = 600
_BATCH_SIZE = 64


class Gap(NamedTuple):
    """A clear difference between the two small fits."""

    examples: Examples  # the sample
    hopeful: FoldModel
    cautious: FoldModel
    cautious_plan: FitPlan
    ratio: float  # of their RMSEs, or their log losses
    standard_errors: float  # by which they differ

    def evaluation(self, scored_on: pb.ScoredOn, rows: str) -> pb.Evaluation:
        fold_model = self.hopeful if scored_on == pb.SCORED_ON_VALIDATION_ROWS else self.cautious
        evaluation = score(fold_model.model, [fold_model], self.examples, scored_on, rows)
        evaluation.method = "Scored with one small network, on a sample of the table."
        del evaluation.findings[:]
        return evaluation

    def is_helped_by(self, column: str) -> bool:
        """Whether that input is of use on the rows that were held out cautiously."""
        return self._loss_ratio_without([column]) > _CLEAR_RATIO

    def harmful_inputs(self) -> list[str]:
        """Those that mislead on the cautiously held-out rows, as a month does whose effect flips."""
        model, rows = self.cautious
        sample = Sample(model, self.examples.inputs(rows), self.examples.targets_of(rows))
        limit = -_HARMFUL * row_losses(model, self.examples, rows).mean()
        names = [each.column for each in importances([sample]) if each.importance < limit]
        if 0 < len(names) < len(model.fields) and self._loss_ratio_without(names) < 1 / _CLEAR_RATIO:
            return sorted(names)
        return []

    def _loss_ratio_without(self, columns: list[str]) -> float:
        fewer = self.examples.without(columns)
        model, rows = self.cautious
        loss_without = row_losses(fitted(fewer, self.cautious_plan).model, fewer, rows, model.head).mean()
        return float(loss_without / max(row_losses(model, self.examples, rows).mean(), 1e-300))


def gap_between_groups(spec: pb.TrainingSpec, examples: Examples, groups: Array) -> Gap | None:
    """Half of the groups are scored, each on a fifth of its rows, as a fold would hold out."""
    random = np.random.default_rng(0)
    rows = examples.usable
    draws = random.random(groups.max() + 1)[groups[rows]] * max(1, len(rows) / _sample_size(examples))
    own = random.permutation(rows[draws < 0.5])
    own = own[np.argsort(groups[own], kind="stable")]
    is_scored = np.arange(len(own)) % 5 == 0
    others = rows[(draws >= 0.5) & (draws < 1)]
    # Whole groups make room for those of the scored rows, so that both fits have groups of like sizes.
    kept = rows[(draws >= 0.9) & (draws < 1)]
    return _gap(spec, examples, np.sort(own[is_scored]), np.union1d(own[~is_scored], kept), others, groups)


def gap_between_periods(spec: pb.TrainingSpec, examples: Examples, timeline: Timeline) -> Gap | None:
    """Half of the latest period is scored. Any groups stay whole, so that only time makes the difference."""
    random = np.random.default_rng(0)
    earlier, latest = timeline.latest_quarter()
    size = _sample_size(examples)
    earlier = subsample(random, earlier, size // 2)
    latest = subsample(random, latest, size // 2)
    groups = np.arange(len(timeline.times)) if examples.groups is None else examples.groups
    is_scored = random.random(groups.max() + 1)[groups[latest]] < 0.5
    earlier = earlier[~np.isin(groups[earlier], groups[latest[is_scored]])]
    own = subsample(random, latest[~is_scored], len(earlier) // 2)
    mixed = np.union1d(own, subsample(random, earlier, len(earlier) - len(own)))
    return _gap(spec, examples, latest[is_scored], mixed, earlier, groups)


def _sample_size(examples: Examples) -> int:
    if not examples.has_classes:
        return _MAX_ROWS
    rare_share = 1 - np.bincount(examples.targets[0][examples.usable]).max() / len(examples.usable)
    return int(np.clip(_ENOUGH_RARE_ROWS / rare_share, _MAX_ROWS, _MAX_RARE_CLASS_ROWS))


def _gap(
    spec: pb.TrainingSpec, examples: Examples, scored: Array, hopeful: Array, cautious: Array, groups: Array
) -> Gap | None:
    """`hopeful` and `cautious` are the rows that each fit learns from."""
    if min(len(scored), len(hopeful), len(cautious)) < _FEWEST_SCORED:
        return None
    rows = np.unique(np.concatenate([scored, hopeful, cautious]))
    sample = _with_inputs_sorted(examples, rows[:64]).take(rows)
    small = probe_spec(spec, len(cautious))

    def plan(training: Array) -> FitPlan:
        return FitPlan(small, Split(*(rows.searchsorted(own).astype(np.int32) for own in (training, scored))))

    cautious_fit = fitted(replace(sample, groups=groups[rows]), plan(cautious))
    hopeful_fit = fitted(sample, plan(hopeful))
    head = cautious_fit.model.head
    hopeful_losses, cautious_losses = (
        row_losses(model, sample, own, head) for model, own in (hopeful_fit, cautious_fit)
    )
    gains = np.sqrt(cautious_losses) - np.sqrt(hopeful_losses)  # or a few wild rows would hide all others
    clusters = np.unique(groups[scored], return_inverse=True)[1]
    standard_error = np.linalg.norm(np.bincount(clusters, gains - gains.mean())) / len(gains)
    ratio = cautious_losses.mean() / max(hopeful_losses.mean(), 1e-12)
    ratio = float(np.sqrt(ratio) if head.is_regression else ratio)
    if ratio < _CLEAR_RATIO or gains.mean() < _SIGNIFICANT * standard_error:
        return None
    standard_errors = float(gains.mean() / max(standard_error, 1e-300))
    return Gap(sample, hopeful_fit, cautious_fit, plan(cautious), ratio, standard_errors)


def _with_inputs_sorted(examples: Examples, rows: Array) -> Examples:
    """By their values, so that the order of the columns cannot tip a gap over a threshold."""
    frame = examples.inputs(rows)

    def values(field: pb.Field) -> bytes:
        column = frame.values(field.name) if field.name in frame.slots else frame.texts[field.name].codes
        return column.astype(np.float64).tobytes()

    old = examples.signature
    inputs = sorted(old.inputs, key=values)
    return replace(examples, signature=pb.Signature(task=old.task, inputs=inputs, targets=old.targets))


def fitted(examples: Examples, plan: FitPlan) -> FoldModel:
    stage = Stage(StagePlan("probe", examples, [plan]), None)
    while not stage.done:
        stage.train(1)
    return stage.result().fold_models[0]


def probe_spec(spec: pb.TrainingSpec, rows: int) -> pb.TrainingSpec:
    batch_size = min(_BATCH_SIZE, max(16, rows // 16))
    epochs = int(np.clip(_STEPS * batch_size // rows, 4, 30))
    return changed(small_spec(spec), batch_size=batch_size, epochs=epochs, patience=max(3, epochs // 4))
