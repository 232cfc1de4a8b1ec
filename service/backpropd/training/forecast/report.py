"""What a forecaster is published with: the backtests' scores and findings, its intervals and its charts."""

import numpy as np

from backprop import v1 as pb
from backprop.text import number, percent, quoted
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.decisions.series_intervals import Residuals, learn_series_intervals
from backpropd.model.stored import prefixed
from backpropd.model.wording import finding
from backpropd.training.examples import Examples
from backpropd.training.forecast.backtest import Backtest, Forecast
from backpropd.training.forecast.charts import series_charts
from backpropd.training.forecast.series_table import SeriesTable
from backpropd.training.holdout.order import time_text
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import ForecastPlan, SeriesPlan
from backpropd.training.scoring import margin_sentence, score

_MAX_INTERVAL_ROWS = 20_000
_CLEARLY_WORSE = 1.1  # times the simple forecast's RMSE
_NOTABLE_SHARE = 0.05  # of the squared error


class ForecastReport:
    def __init__(self, forecast: Forecast, plan: ForecastPlan, examples: Examples) -> None:
        self.forecast = forecast
        self.plan = plan
        self.times = examples.column(plan.column)
        self.end = float(self.times[plan.final.split.training].max())  # of the published model's rows
        self._examples = examples

    def evaluation(self, model: Model) -> pb.Evaluation:
        """`model` has its threshold, if it is to have one."""
        backtests = self.forecast.backtests
        series = self.plan.series
        rows = "later periods" if len(backtests) > 1 else "the latest period"
        evaluation = self._score(model, backtests, rows)
        field = self._examples.field(self.plan.column)
        first = time_text(field, self.times[backtests[0].rows].min())
        origins = f", made at {len(backtests)} origins" if len(backtests) > 1 else ""
        reach = f" up to {series.horizon_words} ahead" if series else ""
        evaluation.method = (
            f"Scored by {quoted(field.name)} from {first} to {time_text(field, self.end)}, on forecasts"
            f"{reach} from earlier rows alone{origins}. The published model learnt from all rows."
            f"{margin_sentence(evaluation)}"
        )
        if series:
            evaluation.baseline_method = self.forecast.baseline_method
            evaluation.method += f" The baseline is the best simple forecast: {evaluation.baseline_method}."
        if far := self.forecast.far:
            beyond = evaluation.others.add()
            beyond.CopyFrom(self._score(model, [far], "periods beyond the horizon"))
            since = time_text(field, self.times[far.rows].min())
            beyond.method = f"Scored on forecasts of all dates since {since}, from one origin."
            del beyond.findings[:]
        return evaluation

    def findings(self, evaluation: pb.Evaluation) -> list[pb.Finding]:
        """`evaluation` is the backtests'."""
        found = list(self.plan.findings)
        if self.plan.series:
            found += self._against_simple_forecast(evaluation)
            found += self._about_new_series()
        return found

    def series_intervals(self, series: SeriesPlan) -> Tensors:
        """Empty unless every target has enough rows in the backtests."""
        tensors: Tensors = {}
        for target, scales in enumerate(self.forecast.scales):
            near = self._residuals(series, self.forecast.backtests, target)
            far = self._residuals(series, [self.forecast.far], target) if self.forecast.far else None
            own = learn_series_intervals(near, far, scales, self._new_series_error(target), series.horizon)
            if not own:
                return {}
            tensors |= prefixed(f"{target}.", own)
        return tensors

    def charts(self, model: Model) -> Tensors:
        """Empty unless series are forecast. `model` has its intervals."""
        if not self.plan.series:
            return {}
        table = SeriesTable(self._examples, self.plan, self.plan.series)
        return series_charts(table, self.forecast.backtests, model).extras()

    def _score(self, model: Model, backtests: list[Backtest], rows: str) -> pb.Evaluation:
        # The baseline must know none of the rows that it is scored on.
        scoring_model = model.with_head(backtests[0].head(model))
        return score(scoring_model, backtests, self._examples, pb.SCORED_ON_LATER_ROWS, rows, self.times)

    def _against_simple_forecast(self, evaluation: pb.Evaluation) -> list[pb.Finding]:
        found = []
        for target in evaluation.targets:
            own = target.metrics.rmse
            simple = target.baseline.rmse
            if own >= simple and own > 0:
                message = (
                    f"The forecasts of {quoted(target.name)} are no better than "
                    f"{evaluation.baseline_method}, with an RMSE of {number(own, 3)} against "
                    f"{number(simple, 3)}. The table may hold nothing more to learn."
                )
                is_serious = own > _CLEARLY_WORSE * simple
                found.append(
                    finding("no_better_than_simple_forecast", message, [target.name], serious=is_serious)
                )
        return found

    def _about_new_series(self) -> list[pb.Finding]:
        errors, is_new = self._errors(0)
        squares = np.square(errors / (abs(errors).max() + 1e-300))
        if is_new.all() or squares[is_new].sum() <= max(_NOTABLE_SHARE, is_new.mean()) * squares.sum():
            return []
        known_error = np.sqrt(np.mean(np.square(errors[~is_new])))
        message = (
            f"Series that had not begun at a backtest's origin have {percent(is_new.mean())} of its rows, "
            f"and {percent(squares[is_new].sum() / squares.sum())} of its squared error. On the others, the "
            f"RMSE is {number(known_error, 3)}."
        )
        return [finding("new_series", message, self.plan.series.keys if self.plan.series else [])]

    def _errors(self, target: int) -> tuple[Array, Array]:
        """Those of all backtests' rows, and whether each one's series was new."""
        backtests = self.forecast.backtests
        errors = [each.answers[target] - self._examples.targets[target][each.rows] for each in backtests]
        return np.concatenate(errors).clip(-1e150, 1e150), np.concatenate(
            [each.scales[target] < 0 for each in backtests]
        )

    def _new_series_error(self, target: int) -> float:
        """An RMSE. Backtests have few new series, so it is at least the spread of all values."""
        errors, is_new = self._errors(target)
        spread = self._examples.targets[target][self.plan.final.split.training].clip(-1e150, 1e150).std()
        return float(max(spread, np.sqrt(np.mean(np.square(errors[is_new]))) if is_new.any() else 0))

    def _residuals(self, series: SeriesPlan, backtests: list[Backtest], target: int) -> Residuals:
        rows = np.concatenate([each.rows for each in backtests])
        origins = np.concatenate([np.full(len(each.rows), each.origin) for each in backtests])
        answers = np.concatenate([each.answers[target] for each in backtests])
        scales = np.concatenate([each.scales[target] for each in backtests])
        # Each row counts once, or its noise would pass for a pattern.
        random = np.random.default_rng(0)
        shuffled = random.permutation(np.flatnonzero(scales >= 0))
        kept = subsample(
            random, shuffled[np.unique(rows[shuffled], return_index=True)[1]], _MAX_INTERVAL_ROWS
        )
        distances = series.period.numbers(self.times[rows[kept]]) - origins[kept]
        return Residuals(self._examples.targets[target][rows[kept]], answers[kept], distances, scales[kept])
