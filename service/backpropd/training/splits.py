"""Which rows a fit learns from, and which it is scored on."""

import math
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.training.examples import Examples
from backpropd.training.spec.presets import MOST_TURNS

_ENOUGH_ROWS, _ENOUGH_RARE_ROWS = 5000, 500


class Split(NamedTuple):
    """Both are ascending int32 row numbers."""

    training: Array
    held_out: Array


def whole(examples: Examples) -> Split:
    """Every row is learnt from, and any validation table is held out."""
    return Split(examples.usable, examples.usable[:0] if examples.validation is None else examples.validation)


def turns_needed(examples: Examples, spec: pb.TrainingSpec) -> int:
    """How many hold-outs give a steady score."""
    rows, wanted = len(examples.usable), float(_ENOUGH_ROWS)
    for field, labels in zip(examples.signature.targets, examples.truths, strict=True):
        if field.levels:
            rare = rows - np.bincount(labels[examples.usable]).max()
            wanted = max(wanted, _ENOUGH_RARE_ROWS * rows / max(rare, 1))
    return min(MOST_TURNS, math.ceil(wanted / max(1, rows * spec.validation_fraction)))


def in_turns(examples: Examples, spec: pb.TrainingSpec, most: int) -> list[Split]:
    """Hold-outs of one size that share no row, with classes in their usual shares. There may be none."""
    rows = examples.usable
    candidates = np.random.default_rng(spec.seed).permutation(rows)
    if examples.signature.targets[0].levels:  # one row of each class is always trained on
        labels = examples.truths[0]
        candidates = candidates[np.argsort(labels[candidates], kind="stable")]
        candidates = candidates[1:][np.diff(labels[candidates]) == 0]
    else:
        candidates = candidates[1:]
    count = min(max(1, round(len(rows) * spec.validation_fraction)), len(candidates))
    if spec.refit and most * spec.validation_fraction <= 1:  # the last turn is not lost for want of a row
        count = min(count, max(1, len(candidates) // most))
    if not count or not spec.validation_fraction:
        return []
    evenly = np.arange(count) * len(candidates) // count
    held_out = [np.sort(candidates[evenly + turn]) for turn in range(min(most, len(candidates) // count))]
    return [Split(np.delete(rows, rows.searchsorted(held)), held) for held in held_out]
