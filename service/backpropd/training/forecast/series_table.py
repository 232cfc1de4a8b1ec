"""A table's rows as series: its panel, and the inputs that the history network takes."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.predictors.series_index import SeriesIndex, key_values
from backpropd.model.training_data.chunks import gather
from backpropd.tables.frame import Fields, Frame
from backpropd.training.examples import Examples
from backpropd.training.plan.plan import ForecastPlan, SeriesPlan
from backpropd.training.series.detection import group_numbers
from backpropd.training.series.panel import Panel

_MAX_COVARIATES = 16


class Reached(NamedTuple):
    """The rows that lie at given distances from some origins."""

    rows: Array
    origins: Array  # places among the origins
    distances: Array  # places among each origin's distances


class SeriesTable:
    def __init__(self, examples: Examples, plan: ForecastPlan, series: SeriesPlan) -> None:
        self.examples = examples
        self.plan = series
        self.time = plan.column
        self.rows = rows = plan.final.split.training if examples.history is None else examples.history
        keys = [key_values(examples.column(name)[rows]) for name in series.keys]
        numbers = group_numbers(keys, len(rows))
        self.panel = Panel(
            numbers, series.period.numbers(examples.column(plan.column)[rows]).astype(np.int64)
        )
        self.cell_rows = np.full(len(self.panel.series), -1, np.int32)  # one row of each cell
        self.cell_rows[self.panel.cells] = rows
        firsts = np.unique(numbers, return_index=True)[1]
        distinct_keys = (
            np.array([each[firsts] for each in keys], np.int64).reshape(len(keys), len(firsts)).T.copy()
        )
        self.index = SeriesIndex.of(
            examples.fields, plan.column, series.period, series.keys, distinct_keys, self.panel.last_periods
        )

        # With its keys, the history network would learn each series by heart.
        self.history_signature = examples.without(
            [*series.keys, *plan.time_proxies, *examples.fields.worded]
        ).signature
        self.history_fields = Fields(self.history_signature.inputs)
        self.covariate_slots: list[int] = []
        self.covariates: list[Array] = []
        for name, slot in self.history_fields.number_slots.items():
            if examples.field(name).kind == pb.COLUMN_KIND_NUMBER and len(self.covariates) < _MAX_COVARIATES:
                values = examples.column(name)[rows]
                if len(np.unique(values)) > 2:
                    self.covariate_slots.append(slot)
                    self.covariates.append(self.panel.spread(values))

    def inputs(self, rows: Array, fields: Fields | None = None) -> Frame:
        """As forecasting networks take them."""
        fields = fields or self.examples.fields
        frame = gather(self.examples.frames[0], fields, rows)
        return self.plan.period.centred(frame, fields.number_slots[self.time])

    def reached(self, origins: Array, distances: Array, last_period: Array | int) -> Reached:
        """Of each origin's own series, and no later than `last_period`."""
        panel = self.panel
        ends = np.minimum(panel.last_periods[panel.series[origins]], last_period)
        exists = distances <= (ends - panel.periods[origins])[:, None]
        rows = np.where(exists, self.cell_rows[(origins[:, None] + distances) * exists], -1)
        return Reached(rows[rows >= 0], *np.nonzero(rows >= 0))
