"""Series laid out period by period, with their gaps."""

import numpy as np

from backprop.wire import Array


class Panel:
    """Each series has one cell for every period from its first row to its last, and they lie end to end."""

    def __init__(self, series: Array, periods: Array) -> None:
        """For each row: its series, of which none is without rows, and the number of its period."""
        count = int(series.max()) + 1
        self.first_periods = np.full(count, periods.max())
        self.last_periods = np.full(count, periods.min())
        np.minimum.at(self.first_periods, series, periods)
        np.maximum.at(self.last_periods, series, periods)
        lengths = self.last_periods - self.first_periods + 1
        self._starts = lengths.cumsum() - lengths
        self.series = np.repeat(np.arange(count), lengths)  # of each cell
        self.periods = np.arange(len(self.series)) - (self._starts - self.first_periods)[self.series]
        self.cells = (self._starts - self.first_periods)[series] + periods  # of each row
        self._row_counts = np.bincount(self.cells, minlength=len(self.series))
        self._latest_filled = np.maximum.accumulate(np.arange(len(self.series)) * (self._row_counts > 0))

    def spread(self, values: Array) -> Array:
        """Each cell's mean of its rows' values. A gap is NaN."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.bincount(self.cells, values, len(self.series)) / self._row_counts)

    def followed_cells(self) -> Array:
        """Those that have a row, as the next one of their series has."""
        is_filled = self._row_counts > 0
        return np.flatnonzero(is_filled[:-1] & is_filled[1:] & (np.diff(self.series) == 0))

    def origins(self, series: Array, periods: Array | int) -> Array:
        """Each series' last cell that has a row, up to that period. -1 where it had not begun."""
        offsets = np.minimum(periods, self.last_periods[series]) - self.first_periods[series]
        return np.where(offsets < 0, -1, self._latest_filled[self._starts[series] + offsets.clip(0)])

    def tails(self, values: Array, origins: Array, length: int) -> Array:
        """[origins, length]: the cells' values up to each origin, which comes last. NaN before the series."""
        cells = origins[:, None] + np.arange(1 - length, 1)
        return np.where(cells < self._starts[self.series[origins], None], np.nan, values[cells.clip(0)])
