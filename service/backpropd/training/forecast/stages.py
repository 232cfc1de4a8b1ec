"""The stages that turn a job's model into a forecaster."""

from backpropd.model import Model
from backpropd.training.forecast.backtest import Forecast
from backpropd.training.forecast.calendar import CalendarTraining
from backpropd.training.forecast.events import event_stages
from backpropd.training.forecast.series_stages import SeriesTraining
from backpropd.training.stage import Stages


def forecast_stages(calendar: CalendarTraining, in_period: Model) -> Stages[Forecast | None]:
    """`in_period` goes on answering the dates that training had. Returns None if time runs out."""
    if calendar.plan.series:
        return SeriesTraining(calendar, calendar.plan.series, in_period).stages()
    return event_stages(calendar, in_period)
