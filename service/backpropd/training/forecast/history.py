"""What was known of a series at an origin: its simple forecasts, and the history network's features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.training.series.panel import Panel
from backpropd.training.series.smoothing import SMOOTHED_PERIODS, Smoothed, last_season, mean, smooth

SIMPLE_FORECASTS = ("the last value", "the value one season earlier", "exponential smoothing")
SMOOTHED = 2
_CYCLES = 6  # of the main season that a tail holds
_LAST_VALUES = 4
_WINDOWS = (4, 12, 36, SMOOTHED_PERIODS)
_EARLIER_CYCLES = 3
_SCALE_DECAY = 0.985  # the weight of each period's change, beside that of the next one
_LEAST_SCALE = 0.01  # of the level
_COVARIATE_PERIODS = 13
_DECIMALS = 3  # or a feature that only rounding moves in training would be scaled up
_CELLS_AT_ONCE = 2**19


class Outlook(NamedTuple):
    """Each array has one row for each origin."""

    simple: Array  # [origins, distances, len(SIMPLE_FORECASTS)]
    features: (
        Array  # float32 [origins, distances, features], in units of `scales`. The first is the distance.
    )
    scales: Array  # how far the series has lately moved in half a horizon
    covariate_means: Array


class History:
    def __init__(
        self, panel: Panel, values: Array, covariates: Sequence[Array], seasons: Sequence[int], horizon: int
    ) -> None:
        """`values` and each covariate have one entry for each cell. The main season is first."""
        self.values = values
        self.is_never_negative = not (values < 0).any()
        self._panel = panel
        self._covariates = covariates
        self._seasons = seasons
        self._horizon = horizon
        self._smoothed_length = max(SMOOTHED_PERIODS, _CYCLES * seasons[0])
        longest_series = int((panel.last_periods - panel.first_periods).max()) + 1
        self.tail_length = min(max(self._smoothed_length, max(seasons) + horizon), longest_series)

    def outlook(self, origins: Array, distances: Array) -> Outlook:
        """`distances` is [origins, any number], or one such row for all."""
        distances = np.broadcast_to(distances, (len(origins), distances.shape[-1]))
        step = max(1, _CELLS_AT_ONCE // max(self.tail_length, distances.shape[1]))
        parts = [
            self._outlook(origins[first : first + step], distances[first : first + step])
            for first in range(0, len(origins), step)
        ]
        return Outlook(*map(np.concatenate, zip(*parts, strict=True)))

    def _outlook(self, origins: Array, distances: Array) -> Outlook:
        season = self._seasons[0]
        tails = self._panel.tails(self.values, origins, self.tail_length)
        smoothed = smooth(
            tails[:, -self._smoothed_length :], distances, season, self._horizon, self.is_never_negative
        )
        seasonal = last_season(tails, distances, season)
        simple = [tails[:, -1:], np.where(np.isnan(seasonal), tails[:, -1:], seasonal), smoothed.forecasts]

        scales = self._scales(smoothed)
        differences = _level_features(smoothed) + self._season_features(tails, distances, smoothed)
        divisors = np.where(scales > 0, scales, np.inf)[:, None]
        steadiness = np.log1p(abs(smoothed.level[:, None]) / divisors)
        features = [
            distances,
            steadiness,
            *(np.nan_to_num(each / divisors).clip(-1e6, 1e6).round(_DECIMALS) for each in differences),
        ]
        means = [mean(self._panel.tails(each, origins, _COVARIATE_PERIODS)) for each in self._covariates]
        return Outlook(
            np.stack(np.broadcast_arrays(*simple), axis=-1),
            np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32),
            scales,
            np.nan_to_num(np.reshape(means, (len(means), len(origins))).T),
        )

    def _scales(self, smoothed: Smoothed) -> Array:
        values = smoothed.adjusted[:, -SMOOTHED_PERIODS:]
        lead = max(1, min((self._horizon + 1) // 2, 24, values.shape[1] // 4))
        changes = values[:, lead:] - values[:, :-lead]
        recency = _SCALE_DECAY ** np.arange(changes.shape[1])[::-1]
        return np.asarray(
            np.sqrt(np.nan_to_num(mean(changes**2, recency))) + _LEAST_SCALE * abs(smoothed.level)
        )

    def _season_features(self, tails: Array, distances: Array, smoothed: Smoothed) -> list[Array]:
        """Other forecasts, as differences from the smoothed one."""
        last = tails[:, -1:]
        forecasts = [last]
        for season in self._seasons:
            if season > 1:
                cycles = _EARLIER_CYCLES if season == self._seasons[0] else 1
                forecasts += [last_season(tails, distances, season, back) for back in range(cycles)]
                # The last value, and then the same step as in the latest season that is known.
                at_origin = last_season(tails, distances, season, earlier_by=distances)
                forecasts.append(last + last_season(tails, distances, season) - at_origin)
        return [smoothed.seasonal, smoothed.trend, *(each - smoothed.forecasts for each in forecasts)]


def _level_features(smoothed: Smoothed) -> list[Array]:
    """The adjusted series' last values and its means over longer windows, as differences from the level."""
    values = smoothed.adjusted
    last_values = [values[:, -count:][:, 0] for count in range(1, _LAST_VALUES + 1)]
    means = [mean(values[:, -window:]) for window in _WINDOWS]
    return [(each - smoothed.level)[:, None] for each in last_values + means]
