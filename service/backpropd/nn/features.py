"""From a table's values to a network's inputs, by arrays that were learnt from the training rows."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.fast.jit import Matrix, Vector, entry, inlined, view
from backpropd.nn.network import Inputs

SOFT_LIMIT = 3.0
HARD_LIMIT = 1e18  # its square still fits in float32


class Features(NamedTuple):
    """The dense inputs are the scaled columns, (x - center) · scale, and then the flags."""

    soft: Vector  # bool [1]: whether scaled columns are softly clipped
    scaled: Vector  # int32: the number columns that are scaled, ascending
    fill: Vector  # float64, for each of `scaled`: the x that stands for a missing one
    center: Vector  # the same
    scale: Vector  # the same
    flagged: Vector  # int32: the number columns that get an input which is 1 where they are missing
    curved: Vector  # int32: the number columns that have a piecewise-linear embedding
    knots: Vector  # float64: two or more ascending knots for each of `curved`, one column after another
    knot_starts: Vector  # int32: where each column's knots start, and the end
    lookup: Vector  # int32: each category column's table rows, or -1, for: unseen, missing, level 0, 1, ...
    lookup_starts: Vector  # int32: where each column's part of `lookup` starts, and the end


@inlined
def _standardised(features: Features, j: int, x: float) -> float:
    fill = features.fill[j]
    z = ((fill if np.isnan(x) else x) - features.center[j]) * features.scale[j]
    return -HARD_LIMIT if z < -HARD_LIMIT else HARD_LIMIT if z > HARD_LIMIT else z


@inlined
def _knot_position(features: Features, j: int, x: float) -> float:
    """k + f for an x that lies a fraction f of the way from knot k to the next, or -1 if it is missing."""
    first = features.knot_starts[j]
    inner = view(features.knots, first + 1, (features.knot_starts[j + 1] - first - 2,))
    knot = first
    for k in range(len(inner)):  # quicker than bisecting, whose branches cannot be predicted
        knot += inner[k] <= x
    share = (x - features.knots[knot]) / (features.knots[knot + 1] - features.knots[knot])
    return -1.0 if np.isnan(share) else float(knot - first + min(max(share, 0), 1))


@entry
def encode(features: Features, numbers: Matrix, codes: Matrix, out: Inputs) -> None:
    """Fill `out` from float64 `numbers`, where NaN is missing, and int32 `codes`, which start at -2."""
    scaled = len(features.scaled)
    for row in range(len(numbers)):
        if scaled == numbers.shape[1]:  # without the indirect index, this loop vectorises
            for j in range(scaled):
                out.dense[row, j] = _standardised(features, j, numbers[row, j])
        else:
            for j in range(scaled):
                out.dense[row, j] = _standardised(features, j, numbers[row, features.scaled[j]])
        if features.soft[0]:
            one = out.dense.dtype.type(1)
            bend = out.dense.dtype.type(SOFT_LIMIT**-2)
            for j in range(scaled):  # z / √(1 + (z/3)²) is z near 0, and never passes 3
                out.dense[row, j] /= np.sqrt(one + bend * out.dense[row, j] * out.dense[row, j])
        for j in range(len(features.flagged)):
            out.dense[row, scaled + j] = np.isnan(numbers[row, features.flagged[j]])

        for j in range(len(features.curved)):
            out.positions[row, j] = _knot_position(features, j, numbers[row, features.curved[j]])

        for j in range(codes.shape[1]):
            place = features.lookup_starts[j] + codes[row, j] + 2
            known = features.lookup_starts[j] <= place < features.lookup_starts[j + 1]
            out.codes[row, j] = features.lookup[place if known else features.lookup_starts[j]]
