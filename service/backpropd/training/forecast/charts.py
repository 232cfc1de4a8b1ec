"""Lays out the first target of the largest series for drawing: history, backtests, and the next horizon."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from backprop.errors import FailedPrecondition
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.decisions import Decisions
from backpropd.model.inspection import series_charts as stored
from backpropd.model.inspection.series_charts import SeriesCharts
from backpropd.tables.frame import Frame, has_codes
from backpropd.training.forecast.backtest import Backtest
from backpropd.training.forecast.series_table import SeriesTable

_MAX_POINTS = 30_000  # in one line of all series together
_HORIZONS_OF_HISTORY = 5
_LEAST_HISTORY = 60
_MOST_HISTORY = 600


@np.errstate(over="ignore")
def series_charts(table: SeriesTable, backtests: Sequence[Backtest], model: Model) -> SeriesCharts:
    """`model` has its intervals."""
    layout = _Layout(table)
    lines = np.full((len(layout.series), len(stored.LINES), len(layout.periods)), np.nan, np.float32)

    def draw(line: int, cells: Array, values: Array) -> None:
        is_drawn, series, periods = layout.places(cells)
        lines[series, line, periods] = values[is_drawn]

    draw(stored.ACTUAL, np.arange(len(layout.values)), layout.values)
    drawn = _end_to_end(backtests, table.plan.horizon)
    for backtest in drawn:
        cells = table.panel.cells[table.rows.searchsorted(backtest.rows)]
        draw(stored.BACKTEST, cells, backtest.answers[0])
        draw(stored.BASELINE, cells, backtest.baselines[0])

    series, periods, rows = layout.next_horizon()
    frame = _at_times(table.examples.inputs(rows, model), model, table.time, layout.times[periods])
    answers = model.predict(frame)
    lines[series, stored.FORECAST, periods] = answers[0]
    with suppress(FailedPrecondition):  # too few rows were held out
        lower, upper = Decisions(model).intervals(frame, answers, stored.LEVEL)[0]
        lines[series, stored.LOWER, periods] = lower
        lines[series, stored.UPPER, periods] = upper

    is_origin = np.isin(layout.periods, [backtest.origin for backtest in drawn])
    return SeriesCharts(layout.names(), layout.times, layout.times[is_origin], lines)


class _Layout:
    """The series that are drawn, largest first, on one axis of periods."""

    def __init__(self, table: SeriesTable) -> None:
        self._table = table
        panel = table.panel
        horizon = table.plan.horizon
        self.values = panel.spread(table.examples.targets[0][table.rows])
        history = np.clip(_HORIZONS_OF_HISTORY * horizon, _LEAST_HISTORY, _MOST_HISTORY)
        self.periods = np.arange(max(1 - history, panel.periods.min()), horizon + 1)
        self.times = table.plan.period.times(
            self.periods, table.examples.column(table.time)[table.rows].max()
        )

        is_recent = panel.periods >= self.periods[0]
        sizes = np.bincount(panel.series, np.nan_to_num(abs(self.values)) * is_recent)
        ranked = np.argsort(-sizes, kind="stable")
        ranked = ranked[panel.last_periods[ranked] >= self.periods[0]]
        self.series = ranked[: max(1, _MAX_POINTS // len(self.periods))]
        self._places = np.full(len(sizes), -1)
        self._places[self.series] = np.arange(len(self.series))

    def places(self, cells: Array) -> tuple[Array, Array, Array]:
        """Which of the cells are drawn, and the places of their series and their periods."""
        series = self._places[self._table.panel.series[cells]]
        periods = self._table.panel.periods[cells] - self.periods[0]
        is_drawn = (series >= 0) & (periods >= 0)
        return is_drawn, series[is_drawn], periods[is_drawn]

    def next_horizon(self) -> tuple[Array, Array, Array]:
        """The places of the periods after each series' end, and a row to take other columns from.

        That is its latest row at the same point of the season. A weekday that never had one is left out.
        """
        table = self._table
        season = table.plan.seasons[0] if table.plan.seasons else 1
        filled = np.flatnonzero(table.cell_rows >= 0)
        is_drawn, series, periods = self.places(filled)
        latest = np.full((len(self.series), season), -1)
        np.maximum.at(latest, (series, periods % season), filled[is_drawn])

        ends = table.panel.last_periods[self.series] - self.periods[0]
        ahead = ends[:, None] + np.arange(1, table.plan.horizon + 1)
        cells = np.take_along_axis(latest, ahead % season, axis=1)
        return np.nonzero(cells >= 0)[0], ahead[cells >= 0], table.cell_rows[cells[cells >= 0]]

    def names(self) -> list[str]:
        table = self._table
        rows = table.cell_rows[table.panel.origins(self.series, 0)]
        parts = []
        for key in table.plan.keys:
            field = table.examples.field(key)
            values = table.examples.column(key)[rows].tolist()
            if has_codes(field):
                parts.append([field.levels[code] if code >= 0 else "blank" for code in values])
            else:
                parts.append([f"{key} {value:.15g}" for value in values])
        return [", ".join(own[place] for own in parts) for place in range(len(rows))]


def _end_to_end(backtests: Sequence[Backtest], horizon: int) -> list[Backtest]:
    """Those that do not overlap. Taking each date's latest forecast would show only the easiest ones."""
    kept = [backtests[-1]]
    for backtest in reversed(backtests):
        if backtest.origin + horizon <= kept[-1].origin:
            kept.append(backtest)
    return kept


def _at_times(frame: Frame, model: Model, column: str, times: Array) -> Frame:
    numbers = frame.numbers.astype(np.float64)
    numbers[:, model.fields.number_slots[column]] = times
    return Frame(frame.layout, numbers, frame.codes, frame.texts)
