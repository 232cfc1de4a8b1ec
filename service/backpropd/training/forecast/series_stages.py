"""Trains a forecaster of series: once on the rows before the backtests, and once on all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.linear_path import LinearPath
from backpropd.model.predictors.forecaster import ForecastMember
from backpropd.model.predictors.predictor import weighted_sum
from backpropd.model.predictors.series_forecaster import SeriesForecaster, SeriesMember
from backpropd.model.predictors.series_terms import HUGE
from backpropd.training.fit import row_chunks
from backpropd.training.forecast.backtest import Backtest, Forecast
from backpropd.training.forecast.calendar import CalendarTraining
from backpropd.training.forecast.combination import combination_weights
from backpropd.training.forecast.history import SIMPLE_FORECASTS
from backpropd.training.forecast.history_fit import history_fit
from backpropd.training.forecast.members import Networks
from backpropd.training.forecast.origins import far_origins, near_origins, rows_of_new_series
from backpropd.training.forecast.series_table import SeriesTable
from backpropd.training.forecast.series_target import TargetForecasts, Weights
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import SeriesPlan, Window
from backpropd.training.stage import Stages

_MAX_WEIGHING_ROWS = 20_000
_RECIPE_SHARPNESS = 1.5
_LEAST_RECIPE_WEIGHT = 0.1


class _Trained(NamedTuple):
    """All that was learnt from the rows of one window."""

    calendar: list[ForecastMember]
    path: LinearPath | None
    targets: list[TargetForecasts]  # of what the path leaves
    networks: list[Networks]
    step: float  # of the long-run trend, in periods


class SeriesTraining:
    def __init__(self, calendar: CalendarTraining, plan: SeriesPlan, in_period: Model) -> None:
        """`in_period` goes on answering the dates that training had."""
        self._calendar = calendar
        self._plan = plan
        self._in_period = in_period
        self._examples = calendar.examples
        self._table = SeriesTable(self._examples, calendar.plan, plan)
        rows = self._table.rows
        times = calendar.times[rows]
        self._head = in_period.head.for_forecasts(self._examples.targets_of(rows), times <= np.median(times))

    def stages(self) -> Stages[Forecast | None]:
        """None if time runs out."""
        plan = self._calendar.plan
        self._calendar.stages_left = 2 * (len(plan.recipes) + len(self._examples.targets))
        [window] = plan.backtests
        tried = yield from self._calendar.train(
            dict.fromkeys(plan.recipes, 1 / len(plan.recipes)), window, "backtest"
        )
        if tried is None:
            return None
        shares = self._recipe_weights(tried, window)
        chosen = [replace(member, weight=share) for member, share in zip(tried, shares, strict=True) if share]
        early = yield from self._with_histories(chosen, window, self._plan.cut, "backtest")
        if early is None:
            return None
        prior = (
            type(self._head)
            .learn(self._examples.training_rows(window.split.training, self._calendar.spec))
            .prior
        )
        backtests, near_weights, baseline_method = self._backtest(early, prior)
        far, weights = self._far_backtest(early, prior, near_weights)

        blend = {recipe: share for recipe, share in zip(plan.recipes, shares, strict=True) if share}
        calendar = yield from self._calendar.train(blend, plan.final, "forecaster")
        if calendar is None:
            return None
        final = yield from self._with_histories(calendar, plan.final, 0, "forecaster")
        if final is None:
            return None
        terms = []
        scales = []
        for target, networks, own_weights in zip(final.targets, final.networks, weights, strict=True):
            own_terms, own_scales = target.terms(networks, own_weights, final.step)
            terms.append(own_terms)
            scales.append(own_scales)
        member = SeriesMember(1, final.calendar, final.path, terms)
        forecaster = SeriesForecaster(
            self._in_period.predictor.with_head(self._head), self._table.index, [member]
        )
        return Forecast(Model(forecaster, self._in_period.extras), backtests, far, scales, baseline_method)

    def _recipe_weights(self, tried: Sequence[ForecastMember], window: Window) -> list[float]:
        """By how well each follows the series' shapes. Their levels are set apart from the networks."""
        rows = subsample(np.random.default_rng(0), window.split.held_out, _MAX_WEIGHING_ROWS)
        series = self._table.panel.series[self._table.panel.cells[self._table.rows.searchsorted(rows)]]
        counts = np.bincount(series)[series]
        frame = self._table.inputs(rows)
        errors = []
        for member in tried:
            own = []
            for answers, values, scale in zip(
                member.level(frame), self._examples.targets, self._head.scale, strict=True
            ):
                residuals = ((answers - values[rows]) / scale).clip(-HUGE, HUGE)
                own.append(residuals - np.bincount(series, residuals)[series] / counts)
            errors.append(np.concatenate(own))
        weights = combination_weights(np.column_stack(errors), np.ones(len(tried)), _RECIPE_SHARPNESS)
        weights[weights < _LEAST_RECIPE_WEIGHT] = 0
        return [float(weight) for weight in weights / weights.sum()]

    def _with_histories(
        self, calendar: list[ForecastMember], window: Window, end: int, label: str
    ) -> Stages[_Trained | None]:
        examples = self._examples
        path = calendar[0].network.path
        values = examples.targets
        if path:
            path = LinearPath(examples.fields, path.tensors)
            values = path.residuals(examples.frames, examples.fields, values)

        targets = [TargetForecasts(self._table, each) for each in values]
        networks = []
        for index, target in enumerate(targets):
            answers = partial(self._calendar_answers, calendar, path, index)
            fit = history_fit(self._table, target.history, target.values, end, self._calendar.spec.seed)
            if fit is None:
                networks.append(Networks(answers, None, np.zeros(self._plan.horizon)))
                continue
            name = f"{window.name}/history{index}"
            model = yield from self._calendar.stage(name, fit.examples, fit.plan, f"{label} of histories")
            if model is None:
                return None
            networks.append(Networks(answers, model.main, fit.residual_scales))
        return _Trained(calendar, path, targets, networks, window.step / self._plan.period.duration)

    def _calendar_answers(
        self, calendar: Sequence[ForecastMember], path: LinearPath | None, target: int, rows: Array
    ) -> Array:
        """Without the linear path's part."""
        answers = [np.zeros(0)]
        for chunk in row_chunks(rows, self._head):
            frame = self._table.inputs(chunk)
            own = weighted_sum([(member.weight, member.level(frame)) for member in calendar])[target]
            answers.append(own - path.of(frame)[:, target] if path else own)
        return np.concatenate(answers)

    def _backtest(self, trained: _Trained, prior: Array) -> tuple[list[Backtest], list[Array], str]:
        """Also each target's weights, and the name of the best simple forecast."""
        near = near_origins(self._table)
        new_rows, new_periods = rows_of_new_series(self._table)
        rows = np.concatenate([near.reached.rows, new_rows])
        weights = []
        answers = []
        simple = []
        scales = []
        for index, (target, networks) in enumerate(zip(trained.targets, trained.networks, strict=True)):
            own_weights, combined, members = target.backtest(networks, near)
            weights.append(own_weights)
            answers.append(np.concatenate([combined, networks.calendar(new_rows)]))
            scales.append(
                np.concatenate([members.outlook.scales[near.reached.origins], np.full(len(new_rows), -1)])
            )
            outlook = members.outlook
            if trained.path:  # the baselines are forecasts of the target itself
                history = TargetForecasts(self._table, self._examples.targets[index]).history
                outlook = history.outlook(near.cells, np.arange(1, self._plan.horizon + 1))
            trivial = np.full((len(new_rows), len(SIMPLE_FORECASTS)), prior[index])
            simple.append(
                np.concatenate([outlook.simple[near.reached.origins, near.reached.distances], trivial])
            )

        pairs = enumerate(zip(self._examples.targets_of(rows), simple, strict=True))
        losses = sum(self._head.row_losses(index, y[:, None], own).sum(axis=0) for index, (y, own) in pairs)
        best = int(np.argmin(losses))
        origins = np.concatenate([near.periods[near.reached.origins], new_periods])
        baselines = [own[:, best].copy() for own in simple]
        whole = Backtest(rows, 0, self._whole(trained, rows, answers), prior, baselines, scales)
        backtests = [whole.take(origins == origin, origin) for origin in np.unique(origins).tolist()]
        return backtests, weights, SIMPLE_FORECASTS[best]

    def _far_backtest(
        self, trained: _Trained, prior: Array, near_weights: Sequence[Array]
    ) -> tuple[Backtest | None, list[Weights]]:
        far = far_origins(self._table)
        weights = []
        answers = []
        scales = []
        for target, networks, near in zip(trained.targets, trained.networks, near_weights, strict=True):
            far_weights, trend, own_answers, own_scales = target.far_backtest(networks, far, trained.step)
            weights.append(Weights(near, far_weights, trend))
            answers.append(own_answers)
            scales.append(own_scales)
        rows = far.reached.rows
        if not len(rows):
            return None, weights
        return Backtest(rows, self._plan.cut, self._whole(trained, rows, answers), prior, [], scales), weights

    def _whole(self, trained: _Trained, rows: Array, answers: list[Array]) -> list[Array]:
        """With the linear path's part, and within the head's bounds."""
        if trained.path:
            answers = list(answers + trained.path.of(self._examples.inputs(rows)).T)
        return self._head.bounded(answers)
