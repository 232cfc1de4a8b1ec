"""Classical seasonal decomposition of many series at once. `tails` is as in `smoothing`."""

import numpy as np

from backprop.wire import Array

_RECENCY = 0.75  # the weight of each cycle, beside that of the next one
_TINY = 1e-300


def seasonal_adjustment(tails: Array, season: int, *, multiplies: bool) -> tuple[Array, Array]:
    """[series, season] indexes for the next cycle, and the tails without them.

    An index is added to the level or, if it `multiplies`, is that share of the level.
    """
    if season == 1:
        return np.zeros((len(tails), 1)), tails
    padded = np.pad(tails, ((0, 0), (-tails.shape[1] % season, 0)), constant_values=np.nan)
    by_cycle = len(tails), -1, season
    trend = _centred_mean(padded, season)
    amplitudes = (abs(trend) if multiplies else np.ones_like(trend)).reshape(by_cycle)
    deviations = (padded - trend).reshape(by_cycle)
    indexes = _shrunk_indexes(np.nan_to_num(deviations), np.where(np.isnan(deviations), 0, amplitudes))
    adjusted = padded - (amplitudes * indexes[:, None]).reshape(padded.shape)
    return indexes, adjusted[:, -tails.shape[1] :]


def _shrunk_indexes(deviations: Array, amplitudes: Array) -> Array:
    """Each cycle is predicted from the others. The slope of that regression shrinks a noisy season away."""
    recency = _RECENCY ** np.arange(deviations.shape[1])[::-1, None]
    deviations = deviations * recency
    weights = amplitudes * recency
    sums = deviations.sum(axis=1, keepdims=True)
    totals = weights.sum(axis=1, keepdims=True)
    others = totals - weights
    predicted = amplitudes * (sums - deviations) / np.where(others > 1e-3 * totals, others, np.inf)
    covariance = np.einsum("ijk,ijk->i", predicted, deviations)
    variance = np.einsum("ijk,ijk,j->i", predicted, predicted, recency[:, 0])
    slopes = (covariance / (variance + _TINY)).clip(0, 1)
    cycles = (amplitudes > 0).sum(axis=1).mean(axis=1).clip(1.5, 5)
    shrinkage = cycles * slopes / (cycles - 1 + slopes)  # all cycles together tell more than the others did
    return np.asarray(sums[:, 0] / (totals[:, 0] + _TINY) * shrinkage[:, None])


def _centred_mean(tails: Array, width: int) -> Array:
    """A moving average. At a series' ends the window stops, and the change over the nearest cycle goes on."""
    is_known = ~np.isnan(tails)
    sums = np.pad(np.nan_to_num(tails).cumsum(axis=1), ((0, 0), (1, 0)))
    counts = np.pad(is_known.cumsum(axis=1), ((0, 0), (1, 0)))
    means = (sums[:, width:] - sums[:, :-width]) / (counts[:, width:] - counts[:, :-width]).clip(1)

    def mean_from(starts: Array) -> Array:
        return np.take_along_axis(means, starts, axis=1)

    last = np.full((len(tails), 1), means.shape[1] - 1)
    first = np.minimum(is_known.argmax(axis=1)[:, None], last)
    span = np.minimum(width, last - first)
    early_slopes = (mean_from(first + span) - mean_from(first)) / span.clip(1)
    late_slopes = (mean_from(last) - mean_from(last - span)) / span.clip(1)
    wanted = np.arange(tails.shape[1]) - width // 2
    centred = mean_from(wanted.clip(first, last))
    changes = early_slopes * np.minimum(wanted - first, 0) + late_slopes * np.maximum(wanted - last, 0)
    return np.asarray(centred + changes.clip(-abs(centred) / 2, abs(centred) / 2))
