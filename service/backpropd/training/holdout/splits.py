"""Which rows a fit learns from, and which it is scored on."""

import math
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted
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


def some(random: np.random.Generator, rows: Array, count: int) -> Array:
    return rows if count >= len(rows) else np.sort(random.choice(rows, count, replace=False, shuffle=False))


def turns_needed(examples: Examples, spec: pb.TrainingSpec, candidates: Array) -> int:
    """How many hold-outs give a steady score."""
    rows, wanted = len(candidates), float(_ENOUGH_ROWS)
    for field, labels in zip(examples.signature.targets, examples.truths, strict=True):
        if field.levels:
            rare = rows - np.bincount(labels[candidates]).max()
            wanted = max(wanted, _ENOUGH_RARE_ROWS * rows / max(rare, 1))
    return min(MOST_TURNS, math.ceil(wanted / max(1, rows * spec.validation_fraction)))


def in_turns(examples: Examples, spec: pb.TrainingSpec, candidates: Array, most: int) -> list[Split]:
    """Hold-outs of like size that share no row. There may be none."""
    leaders = _leaders(examples, spec, candidates)
    count = max(1, round(len(leaders) * spec.validation_fraction))
    if examples.signature.targets[0].levels:  # one group of each class is always trained on
        leaders = leaders[1:][np.diff(examples.truths[0][leaders]) == 0]
    else:
        leaders = leaders[1:]
    count = min(count, len(leaders))
    if spec.refit and most * spec.validation_fraction <= 1:  # the last turn is not lost for want of a row
        count = min(count, max(1, len(leaders) // most))
    if not count or not spec.validation_fraction:
        return []
    evenly = np.arange(count) * len(leaders) // count
    return [_split(examples, leaders[evenly + turn]) for turn in range(min(most, len(leaders) // count))]


def in_folds(examples: Examples, spec: pb.TrainingSpec, candidates: Array) -> list[Split]:
    """Each candidate is held out once. Raises InvalidArgument."""
    leaders = _leaders(examples, spec, candidates)
    if len(leaders) < spec.folds:
        what = counted(len(leaders), "row" if examples.groups is None else "group")
        raise InvalidArgument(f"{what} cannot be cut into {spec.folds:,} folds", "folds")
    return [_split(examples, leaders[fold :: spec.folds]) for fold in range(spec.folds)]


def _leaders(examples: Examples, spec: pb.TrainingSpec, rows: Array) -> Array:
    """A row of each group, shuffled and then put in order of class, so that even picks are fair."""
    if examples.groups is not None:
        rows = rows[np.sort(np.unique(examples.groups[rows], return_index=True)[1])]
    rows = np.random.default_rng(spec.seed).permutation(rows)
    if examples.signature.targets[0].levels:
        rows = rows[np.argsort(examples.truths[0][rows], kind="stable")]
    return rows


def _split(examples: Examples, leaders: Array) -> Split:
    rows, groups = examples.usable, examples.groups
    held = np.isin(rows, leaders) if groups is None else np.isin(groups[rows], groups[leaders])
    return Split(rows[~held], rows[held])
