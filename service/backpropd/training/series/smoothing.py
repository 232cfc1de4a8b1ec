"""Simple forecasts of many series at once: the last season, and exponential smoothing.

`tails` is [series, periods], with NaN for gaps. Its last column is the origin, and has no gap.
"""

from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.training.series.seasons import seasonal_adjustment

SMOOTHED_PERIODS = 160
# Every level gain is tried with no trend, with a steady trend, and with one that changes quickly.
_LEVEL_GAINS = np.tile([0.02, 0.07, 0.18, 0.4, 0.7, 1], 3)[:, None].astype(np.float32)
_SLOPE_GAINS = np.repeat([0, 0.03, 0.2], 6)[:, None].astype(np.float32) * _LEVEL_GAINS
_DAMPING = np.repeat([0, 0.999, 0.95], 6)[:, None].astype(np.float32)
_HAS_TREND = _DAMPING > 0
_TREND_PENALTY = 2  # Akaike's, for two more parameters
_MAX_EVIDENCE = 60  # periods. Series change, so no more than these may settle a setting.
_MAX_LEAD = 24


class Smoothed(NamedTuple):
    forecasts: Array  # [series, distances]
    seasonal: Array  # the part of them that the season adds
    trend: Array  # and the trend, which stops at the horizon
    level: Array  # [series]
    adjusted: Array  # the tails without their season


class _Holt(NamedTuple):
    """The state after the last period. Each is [settings, series]."""

    levels: Array
    slopes: Array
    near_errors: Array  # the sums of squares of forecasts one period ahead
    far_errors: Array  # and of those about half a horizon ahead


def last_season(
    tails: Array, distances: Array, season: int, cycles_back: int = 0, earlier_by: Array | int = 0
) -> Array:
    """The latest known value at each distance's place in the season, or an earlier one."""
    lags = -distances % season + cycles_back * season + earlier_by
    values = np.take_along_axis(tails, (tails.shape[1] - 1 - lags).clip(0), axis=1)
    return np.where(lags < tails.shape[1], values, np.nan)


def mean(values: Array, weights: Array | float = 1.0) -> Array:
    """Of each row's values that are not NaN, or NaN if there are none."""
    is_known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(
            (np.where(is_known, values, 0) * weights).sum(axis=1) / (is_known * weights).sum(axis=1)
        )


def smooth(tails: Array, distances: Array, season: int, horizon: int, is_never_negative: bool) -> Smoothed:
    """Holt's damped trend on the seasonally adjusted series, averaged over settings by their Akaike weights.

    Settings that suit the next period can be poor for later ones, so each distance leans on its own errors.
    """
    indexes, adjusted = seasonal_adjustment(tails, season, multiplies=is_never_negative)
    recent = adjusted[:, -SMOOTHED_PERIODS:]
    centre = recent[:, -1:]
    unit = np.nanmax(abs(recent - centre), axis=1, keepdims=True) + 1e-300  # so that float32 will do
    lead = min((horizon + 1) // 2, _MAX_LEAD)
    holt = _holt(((recent - centre) / unit).astype(np.float32), lead)

    count = np.count_nonzero(~np.isnan(recent), axis=1)
    near = _akaike_weights(holt.near_errors, count)
    far = _akaike_weights(holt.far_errors, count / lead**0.5)  # those errors overlap
    within_horizon = np.minimum(distances, horizon)
    far_share = np.log(within_horizon) / np.log(max(horizon, 2))
    levels = np.zeros(distances.shape)
    trend = np.zeros(distances.shape)
    for weights, share in ((near, 1 - far_share), (far, far_share)):
        levels += share * (weights * holt.levels).sum(axis=0)[:, None]
        for damping in np.unique(_DAMPING[_HAS_TREND]):
            slopes = (weights * holt.slopes * (damping == _DAMPING)).sum(axis=0)
            trend += share * slopes[:, None] * _damped(damping, within_horizon)

    forecasts = centre + unit * (levels + trend)
    seasonal = np.take_along_axis(indexes, (distances - 1) % season, axis=1)
    if is_never_negative:
        forecasts = forecasts.clip(0)
        seasonal = seasonal.clip(-1) * forecasts
    level = centre[:, 0] + unit[:, 0] * (near * holt.levels).sum(axis=0)
    return Smoothed(forecasts + seasonal, seasonal, unit * trend, level, adjusted)


def _akaike_weights(errors: Array, count: Array) -> Array:
    ratios = (errors + 1e-20) / (errors.min(axis=0) + 1e-20)
    weights = np.exp(-0.5 * np.minimum(count, _MAX_EVIDENCE) * np.log(ratios) - _TREND_PENALTY * _HAS_TREND)
    return np.asarray(weights / weights.sum(axis=0))


def _damped(damping: Array, distances: Array | int) -> Array:
    """How many slopes a damped trend adds up to."""
    return np.asarray(damping * (1 - damping**distances) / (1 - damping))


def _holt(tails: Array, lead: int) -> _Holt:
    is_known = ~np.isnan(tails.T)
    values = np.nan_to_num(tails.T).copy()
    counts = is_known.cumsum(axis=0, dtype=np.float32)
    # Until the fixed gains take over, these give the mean, or the least-squares line, of all values so far.
    seen = counts.clip(1)
    mean_gains = 1 / seen
    line_gains = (4 * seen - 2) / (seen * (seen + 1))
    slope_gains = (counts > 2) * (6 / (seen * (seen + 1)))

    reach = _damped(_DAMPING, lead)
    levels, slopes, near_errors, far_errors = np.zeros((4, len(_DAMPING), len(tails)), np.float32)
    for period in range(len(values)):
        slopes *= _DAMPING
        levels += slopes
        errors = (values[period] - levels) * is_known[period]
        near_errors += errors * errors * (counts[period] > 1)
        levels += errors * np.maximum(
            _LEVEL_GAINS, np.where(_HAS_TREND, line_gains[period], mean_gains[period])
        )
        slopes += errors * np.maximum(_SLOPE_GAINS, _HAS_TREND * slope_gains[period])
        if period + lead < len(values):
            is_scored = is_known[period + lead] & (counts[period] > 4)
            errors = (values[period + lead] - levels - reach * slopes) * is_scored
            far_errors += errors * errors
    return _Holt(levels, slopes, near_errors, far_errors)
