"""Which rows a fit learns from, and which it is scored on. Splits are stratified, and keep groups whole."""

import math
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted
from backprop.wire import Array
from backpropd.training.examples import Examples
from backpropd.training.spec.presets import MAX_FOLDS, changed

# So many held-out rows give a steady score, if enough of them are outside the commonest class.
_ENOUGH_ROWS = 5000
_ENOUGH_MINORITY_ROWS = 500
_MAX_SHARE_OF_SAMPLE = 0.2


class Split(NamedTuple):
    """Both are ascending int32 row numbers."""

    training: Array
    held_out: Array


def all_rows(examples: Examples) -> Split:
    """Every row is learnt from, and any validation table is held out."""
    return Split(examples.usable, examples.usable[:0] if examples.validation is None else examples.validation)


def subsample(random: np.random.Generator, rows: Array, count: int) -> Array:
    return rows if count >= len(rows) else np.sort(random.choice(rows, count, replace=False, shuffle=False))


def folds_of(examples: Examples, spec: pb.TrainingSpec, candidates: Array) -> list[Split]:
    """The folds that the spec asks for, whose held-out rows are among `candidates`. There may be none.

    Raises InvalidArgument.
    """
    if examples.validation is not None:
        return []
    if spec.folds:
        return _k_folds(examples, spec, candidates)
    if not spec.validation_fraction:
        return []
    if examples.rest:  # as many rows as the whole table would hold out, if the sample can spare them
        most = max(spec.validation_fraction, _MAX_SHARE_OF_SAMPLE)
        spec = changed(spec, validation_fraction=min(spec.validation_fraction * examples.scale, most))
    count = _folds_needed(examples, spec, candidates) if spec.refit else 1
    return _partial_folds(examples, spec, candidates, count)


def _folds_needed(examples: Examples, spec: pb.TrainingSpec, candidates: Array) -> int:
    rows = len(candidates)
    wanted = float(_ENOUGH_ROWS)
    if examples.has_classes:
        for labels in examples.targets:
            minority = rows - np.bincount(labels[candidates]).max()
            wanted = max(wanted, _ENOUGH_MINORITY_ROWS * rows / max(minority, 1))
    return min(MAX_FOLDS, math.ceil(wanted / max(1, rows * spec.validation_fraction)))


def _partial_folds(examples: Examples, spec: pb.TrainingSpec, candidates: Array, most: int) -> list[Split]:
    """Each holds out `validation_fraction` of the groups. No two share a row, and some rows are in none."""
    representatives = _stratified_order(examples, spec, candidates)
    size = max(1, round(len(representatives) * spec.validation_fraction))
    # The first group of each class is always trained on.
    if examples.has_classes:
        representatives = representatives[1:][np.diff(examples.targets[0][representatives]) == 0]
    else:
        representatives = representatives[1:]
    size = min(size, len(representatives))
    if spec.refit and most * spec.validation_fraction <= 1:  # rounding up must not cost the last fold
        size = min(size, max(1, len(representatives) // most))
    if not size:
        return []
    evenly = np.arange(size) * len(representatives) // size
    count = min(most, len(representatives) // size)
    return [_holding_out(examples, representatives[evenly + fold]) for fold in range(count)]


def _k_folds(examples: Examples, spec: pb.TrainingSpec, candidates: Array) -> list[Split]:
    """Each candidate is held out once."""
    representatives = _stratified_order(examples, spec, candidates)
    if len(representatives) < spec.folds:
        what = counted(len(representatives), "row" if examples.groups is None else "group")
        raise InvalidArgument(f"{what} cannot be cut into {spec.folds:,} folds", "folds")
    return [_holding_out(examples, representatives[fold :: spec.folds]) for fold in range(spec.folds)]


def _stratified_order(examples: Examples, spec: pb.TrainingSpec, rows: Array) -> Array:
    """One row of each group, shuffled and sorted by class, so that evenly spaced picks are stratified."""
    if examples.groups is not None:
        rows = rows[np.sort(np.unique(examples.groups[rows], return_index=True)[1])]
    rows = np.random.default_rng(spec.seed).permutation(rows)
    if examples.has_classes:
        rows = rows[np.argsort(examples.targets[0][rows], kind="stable")]
    return rows


def _holding_out(examples: Examples, representatives: Array) -> Split:
    rows = examples.usable
    if examples.groups is None:
        is_held_out = np.isin(rows, representatives)
    else:
        is_held_out = np.isin(examples.groups[rows], examples.groups[representatives])
    return Split(rows[~is_held_out], rows[is_held_out])
