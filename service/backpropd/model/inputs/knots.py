"""Chooses the knots of a number's piecewise-linear embedding."""

from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from backprop.wire import Array

_SIGNIFICANT = 30  # a χ² that noise does not reach, even at the best of many places
_ROUNDING = 1e-14
STEP_KNOTS = 8  # the most knots that an embedding has beside those at quantiles


def choose_knots(values: Array, weights: Array, encoded_targets: Array, bins: int) -> Array:
    """Knots for ascending `values`. `encoded_targets` is their rows' targets, from `encode_targets`."""
    if not len(values):
        return values
    ends = np.append(values[1:] != values[:-1], True).nonzero()[0]
    distinct = values[ends]
    if len(distinct) <= bins:
        return distinct
    mass = weights.cumsum()[ends]
    mass[1:] -= mass[:-1]
    return np.concatenate(
        [distinct[_quantiles(mass, bins)], _steps(values, weights, encoded_targets, depth=2)]
    )


def distinct_knots(values: ArrayLike) -> Array:
    """Sorted, with one knot for values that only rounding tells apart, such as two weekdays' cosines.

    The embedding would jump between them, and so give other answers wherever they are computed another way.
    """
    knots = np.unique(values)
    sizes = np.maximum(np.abs(knots[1:]), median(np.abs(knots).tolist()))
    return np.compress(np.append(True, knots[1:] - knots[:-1] > _ROUNDING * sizes), knots)


def capped(mass: Array, bins: int) -> Array:
    """Caps the weight of each value, so that none takes more than one bin even if most rows have it."""
    for _ in range(8):
        if mass.max() <= (most := mass.sum() / bins):
            break
        mass = np.minimum(mass, most)
    return mass


def _quantiles(mass: Array, bins: int) -> Array:
    """Equal shares, and a knot in each tail."""
    running = capped(mass, bins).cumsum()
    shares = np.array([0.25, *range(1, bins), bins - 0.25]) / bins
    return np.asarray(running.searchsorted(shares * running[-1] * (1 - 1e-12)))


def _steps(values: Array, weights: Array, encoded_targets: Array, depth: int) -> list[float]:
    """The values on both sides of where the target changes most, so that the embedding can jump there."""
    if not depth or values[0] == values[-1]:
        return []
    total = weights.sum()
    centered = encoded_targets - np.einsum("i,ij->j", weights, encoded_targets) / total
    weighted = centered * weights[:, None]
    below = weights.cumsum()[:-1]
    sums = weighted.cumsum(axis=0)[:-1]
    explained = np.einsum("ij,ij->i", sums, sums) * total / np.maximum(below * (total - below), 1e-9)
    split = int(np.argmax(explained * (values[1:] > values[:-1]))) + 1
    if explained[split - 1] <= _SIGNIFICANT * np.einsum("ij,ij->", weighted, centered) / total:
        return []
    sides = (
        _steps(values[side], weights[side], encoded_targets[side], depth - 1)
        for side in np.s_[:split, split:]
    )
    return [*next(sides), values[split - 1], values[split], *next(sides)]
