"""Chooses where a number's curve may bend."""

from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from backprop.wire import Array

_SIGNIFICANT = 30  # a χ² that noise does not reach, even at the best of many places
_ROUNDING = 1e-14
STEP_KNOTS = 8  # the most knots that a curve has beside those between its bins


def choose_knots(values: Array, weights: Array, signal: Array, bins: int) -> Array:
    """Knots for ascending `values`. `signal` is [rows, any], and says what each row's target is."""
    if not len(values):
        return values
    ends = np.append(values[1:] != values[:-1], True).nonzero()[0]
    distinct = values[ends]
    if len(distinct) <= bins:
        return distinct
    mass = weights.cumsum()[ends]
    mass[1:] -= mass[:-1]
    return np.concatenate([distinct[_quantiles(mass, bins)], _steps(values, weights, signal, depth=2)])


def apart(values: ArrayLike) -> Array:
    """Sorted, with one knot for values that only rounding tells apart, such as two weekdays' cosines.

    A curve would jump between them, and answer differently wherever they are computed another way.
    """
    knots = np.unique(values)
    sizes = np.maximum(np.abs(knots[1:]), median(np.abs(knots).tolist()))
    return np.compress(np.append(True, knots[1:] - knots[:-1] > _ROUNDING * sizes), knots)


def capped(mass: Array, bins: int) -> Array:
    """So that no value takes more than one bin, even if most rows have it."""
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


def _steps(values: Array, weights: Array, signal: Array, depth: int) -> list[float]:
    """The values on both sides of where the target changes most, so that the curve can jump there."""
    if not depth or values[0] == values[-1]:
        return []
    total = weights.sum()
    centered = signal - np.einsum("i,ij->j", weights, signal) / total
    weighted = centered * weights[:, None]
    below, sums = weights.cumsum()[:-1], weighted.cumsum(axis=0)[:-1]
    explained = np.einsum("ij,ij->i", sums, sums) * total / np.maximum(below * (total - below), 1e-9)
    split = int(np.argmax(explained * (values[1:] > values[:-1]))) + 1
    if explained[split - 1] <= _SIGNIFICANT * np.einsum("ij,ij->", weighted, centered) / total:
        return []
    sides = (_steps(values[side], weights[side], signal[side], depth - 1) for side in np.s_[:split, split:])
    return [*next(sides), values[split - 1], values[split], *next(sides)]
