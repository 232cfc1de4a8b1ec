"""Decides whether a regression gets a linear path, by two small fits on held-out rows."""

from typing import Any

import numpy as np

from backprop import v1 as pb
from backpropd.model.linear_path import LinearPath
from backpropd.training.fit import FitPlan, row_losses
from backpropd.training.holdout.splits import Split, subsample
from backpropd.training.plan.hold_out import HoldOut
from backpropd.training.plan.probes import fitted, probe_spec
from backpropd.training.spec.presets import changed

_WITH_PATH = {"linear_path": True, "loss": pb.LOSS_SQUARED_ERROR, "output_activation": pb.ACTIVATION_LINEAR}
_WITHOUT_PATH = {"linear_path": False}
_MAX_ROWS = 3000  # to learn from, and to score
_FEWEST_ROWS = 10
_LEAST_EXPLAINED = 0.8  # of the variance. A path that explains less changes too little to repay two fits.
_CLEAR_GAIN = 0.9  # times the squared error


def path_options(spec: pb.TrainingSpec, hold_out: HoldOut, folds: list[Split]) -> dict[str, Any]:
    """What changes in the job's spec."""
    if not spec.linear_path:
        return {}
    if hold_out.timeline:
        split = hold_out.timeline.latest_quarter()
    elif folds:
        split = folds[0]
    else:
        is_held_out = np.arange(len(hold_out.examples.usable)) % 4 == 0
        split = Split(hold_out.examples.usable[~is_held_out], hold_out.examples.usable[is_held_out])
    return (
        _WITH_PATH
        if min(map(len, split)) >= _FEWEST_ROWS and _helps(spec, hold_out, split)
        else _WITHOUT_PATH
    )


def _helps(spec: pb.TrainingSpec, hold_out: HoldOut, split: Split) -> bool:
    random = np.random.default_rng(0)
    parts = [subsample(random, rows, _MAX_ROWS) for rows in split]
    rows = np.union1d(*parts)
    sample = hold_out.examples.take(rows)
    split = Split(*(rows.searchsorted(own).astype(np.int32) for own in parts))
    path = LinearPath.learn(sample.training_rows(split.training, spec))
    if path is None:
        return False
    residuals = path.residuals(sample.frames, sample.fields, sample.targets)
    with np.errstate(over="ignore", invalid="ignore"):
        for left, values in zip(residuals, sample.targets, strict=True):
            if not left.var() < (1 - _LEAST_EXPLAINED) * values.var():
                return False

    small = probe_spec(spec, len(split.training))
    plain = fitted(sample, FitPlan(small, split)).model
    with_path = fitted(sample, FitPlan(changed(small, **_WITH_PATH), split)).model
    losses = [row_losses(model, sample, split.held_out, plain.head).mean() for model in (with_path, plain)]
    return bool(losses[0] < _CLEAR_GAIN * losses[1])
