"""Chooses short periods of a table, which show how much its columns move in the ordinary course of time."""

import numpy as np

from backpropd.model import Model
from backpropd.model.decisions.profiling import PERIOD_ROWS, Periods
from backpropd.training.examples import Examples
from backpropd.training.holdout import order

_MAX_PERIODS = 100
_FEWEST_PERIODS = 3
_LATE_SHARE = 0.25


def sample_periods(
    model: Model, examples: Examples, time: str, most_rows: int, random: np.random.Generator
) -> Periods | None:
    """`time` is a forecast's column. Without one, a date in whose order the table is will do."""
    if time:
        timeline: order.Timeline | None = order.named_timeline(examples, time)
    else:
        timeline = next(filter(order.is_dated_in_order, order.possible_timelines(examples)), None)
    if timeline is None or len(timeline.rows) < _FEWEST_PERIODS * PERIOD_ROWS:
        return None
    # Rows of one date are shuffled, or a period would hold only the first few series of a panel.
    rows = random.permutation(timeline.rows)
    rows = rows[np.argsort(timeline.times[rows], kind="stable")]
    count = min(_MAX_PERIODS, most_rows // PERIOD_ROWS, 2 * len(rows) // PERIOD_ROWS)
    starts = np.linspace(0, len(rows) - PERIOD_ROWS, count).astype(np.int64)
    frame = examples.inputs(rows[(starts[:, None] + np.arange(PERIOD_ROWS)).ravel()])
    last_early = timeline.times[rows[int((1 - _LATE_SHARE) * len(rows))]]
    name = timeline.field.name
    return Periods(frame, model.predict(frame), lambda part: part.values(name) > last_early)
