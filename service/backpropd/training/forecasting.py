"""Trains a forecaster: a blend of recipes, weighted by their losses in a backtest.

No recipe wins everywhere, and one backtest is too noisy to pick a single winner.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.heads.head import Head
from backpropd.model.predictors.forecaster import Forecaster, ForecastMember, Horizon
from backpropd.model.predictors.time_steps import TimeSteps, with_steps_column
from backpropd.model.training_data.chunks import selector
from backpropd.model.training_data.rows import EncoderOptions
from backpropd.tables.frame import Fields
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan, FoldModel, row_losses
from backpropd.training.holdout.splits import Split, subsample
from backpropd.training.plan.forecast import TREND_STEPS
from backpropd.training.plan.plan import ForecastPlan, Recipe, Setup, Window
from backpropd.training.spec.presets import changed
from backpropd.training.stage import StagePlan, Stages

_SHARPNESS = 2.5  # a recipe's weight is its loss to this negative power
_LEAST_WEIGHT = 0.1  # beside the best recipe's
_MEMBERS = 4  # networks of all recipes together, shared out by weight
_MAX_WEIGHING_ROWS = 20_000
_NEWEST_SHARE = 0.01
_FEWEST_NEWEST_ROWS = 5
_OUTDATED = 25  # times the least loss on the newest rows, which is five times the error
# Of the variance. No early stop keeps a forecasting network from memorising a weak identifier.
_LEAST_IDENTIFIER_GAIN = 0.05
_LOW_FIDELITY = Recipe("low_fidelity", levels=1, trend=False, thorough=True)


class WarmStart(NamedTuple):
    """A retrain's starting model, and how long it is best trained on."""

    model: Model
    epochs: int


class Forecast(NamedTuple):
    model: Model
    backtests: list[FoldModel]  # in order of time


class ForecastTraining:
    def __init__(
        self, setup: Setup, plan: ForecastPlan, best_epoch: int = 0, warm_start: WarmStart | None = None
    ) -> None:
        """`best_epoch` is that of new networks on this table, or 0 if it is not known."""
        self._plan = plan
        self._spec = setup.spec
        self._candidate = setup.candidate.name
        self._best_epoch = best_epoch
        self._warm_start = warm_start
        self._examples = setup.examples.without_validation()
        self._times = self._examples.column(plan.column)
        self._stages_left = 1

    def stages(self, in_period: Model) -> Stages[Forecast | None]:
        """`in_period` goes on answering the dates that training had. Returns None if time runs out."""
        recipes = self._plan.recipes
        *earlier, latest = self._plan.backtests
        self._stages_left = len(recipes) * (2 + len(earlier))
        tried = yield from self._train(dict.fromkeys(recipes, 1 / _MEMBERS), latest, "backtest")
        if tried is None:
            return None
        weights, least_loss, head = self._weigh(in_period, tried, latest)
        blend = {recipe: weight for recipe, weight in zip(recipes, weights, strict=True) if weight}
        chosen = [replace(m, weight=weight) for m, weight in zip(tried, weights, strict=True) if weight]

        self._stages_left = len(blend) * (1 + len(earlier))
        backtests = []
        for window in earlier:
            members = yield from self._train(blend, window, "earlier backtest")
            if members is None:
                return None
            backtests.append(self._backtest(in_period, members, window))
        backtests.append(self._backtest(in_period, chosen, latest))

        members = yield from self._train(blend, self._plan.final, "forecaster")
        if members is None:
            return None
        members = self._without_outdated(members, head, least_loss)
        forecaster = self._forecaster(in_period, members, self._plan.final, in_period.head.prior)
        return Forecast(Model(forecaster, in_period.extras), backtests)

    def low_fidelity_stages(self) -> Stages[tuple[FoldModel, Examples] | None]:
        """One recipe's backtest, for a search to compare settings by, and the rows as it takes them."""
        window = self._plan.backtests[-1]
        examples, fit, _ = self._new_fit(_LOW_FIDELITY, window, 1 / _MEMBERS)
        result = yield StagePlan(_LOW_FIDELITY.name, examples, [fit], "backtest")
        if result is None:
            return None
        return FoldModel(result.model, window.split.held_out), replace(examples, usable=self._examples.usable)

    def _train(
        self, blend: dict[Recipe, float], window: Window, label: str
    ) -> Stages[list[ForecastMember] | None]:
        members = []
        for number, (recipe, weight) in enumerate(blend.items(), 1):
            if recipe.warm_start:
                examples, fit = self._warm_fit(window)
                steps = None
            else:
                examples, fit, steps = self._new_fit(recipe, window, weight)
            name = f"{self._candidate}/{window.name}/{recipe.name}"
            progress = f"{label} {number} of {len(blend)}"
            result = yield StagePlan(name, examples, [fit], progress, 1 / self._stages_left)
            if result is None:
                return None
            self._stages_left -= 1
            members.append(
                ForecastMember(weight, result.model.main, steps, window.trend if recipe.trend else None)
            )
        return members

    def _warm_fit(self, window: Window) -> tuple[Examples, FitPlan]:
        assert self._warm_start
        rows = window.split.training
        spec = changed(self._spec, patience=0, epochs=self._warm_start.epochs, steps=None)
        return replace(self._examples, usable=rows), FitPlan(
            spec, Split(rows, rows[:0]), self._warm_start.model
        )

    def _new_fit(self, recipe: Recipe, window: Window, weight: float) -> tuple[Examples, FitPlan, TimeSteps]:
        rows = window.split.training
        examples = self._examples.without(self._plan.time_proxies)
        end = self._times[rows].max()
        span = np.ptp(self._times[rows]) or 1.0
        ages = np.nan_to_num(end - self._times).clip(0, span)

        weights = examples.weights
        if recipe.levels > 1:  # the weight of a row halves with each quarter of the period
            weights = weights * 0.5 ** (4 * ages / span)
        targets = examples.targets
        if recipe.trend and window.trend:
            recent = np.minimum(ages, TREND_STEPS * window.step)
            targets = [
                values / np.maximum(1 - rate * recent, 0.2) + slope * recent
                for values, rate, slope in zip(targets, *window.trend, strict=True)
            ]

        length = window.step / recipe.levels if recipe.levels else 0
        steps = TimeSteps(examples.fields.number_slots[self._plan.column], end, length)
        signature = with_steps_column(examples.signature)
        table = examples.frames[0]
        frame = steps.apply(selector(table, examples.fields)(table), Fields(signature.inputs))
        options = EncoderOptions(
            stand_ins={self._plan.column: signature.inputs[-1].name},
            skipped_cycles=() if recipe.thorough else ("month",),
            target_encoding=False,  # its statistics would be those of past periods
            least_identifier_gain=_LEAST_IDENTIFIER_GAIN,
        )
        examples = replace(
            examples,
            signature=signature,
            frames=[frame],
            targets=targets,
            weights=weights,
            usable=rows,
            groups=(ages * (20 / span)).astype(np.int64),  # rows of one period would give each other away
            encoder_options=options,
        )
        return examples, FitPlan(self._spec_for(recipe, len(rows), weight), Split(rows, rows[:0])), steps

    def _spec_for(self, recipe: Recipe, rows: int, weight: float) -> pb.TrainingSpec:
        spec = self._spec
        epoch_steps = -(-rows // (spec.batch_size or rows))
        epochs = spec.epochs or -(-spec.steps // epoch_steps)
        if recipe.thorough:
            steps = max(epochs * epoch_steps, 1000)
        else:
            steps = max(epochs * epoch_steps // 4, 2 * epoch_steps, 300)
        if 0 < self._best_epoch <= epochs / 2:  # the table is soon overfitted, and nothing stops these fits
            steps = min(steps, (2 if recipe.thorough else 1) * self._best_epoch * epoch_steps)
        bins = spec.bins if recipe.thorough else min(spec.bins, 8)
        members = min(spec.members, max(1, round(weight * _MEMBERS)))
        return changed(spec, members=members, patience=0, epochs=None, steps=steps, bins=bins)

    def _weigh(
        self, in_period: Model, tried: Sequence[ForecastMember], window: Window
    ) -> tuple[list[float], float, Head]:
        """Each recipe's weight, the least loss, and the head on whose scale the losses are."""
        rows = subsample(np.random.default_rng(0), window.split.held_out, _MAX_WEIGHING_ROWS)
        alone = [self._backtest(in_period, [replace(member, weight=1)], window).model for member in tried]
        losses = np.array([row_losses(model, self._examples, rows).mean() for model in alone])
        head = alone[0].head
        weights = _weights(losses, _baseline_loss(head, self._examples.targets_of(rows)))
        # The recipes that start afresh all lack the same rows, so together they count as one.
        if self._plan.recipes[-1].warm_start:
            weights[-1] *= len(tried) - 1
        return (weights / weights.sum()).tolist(), losses.min(), head

    def _without_outdated(
        self, members: list[ForecastMember], head: Head, backtest_loss: float
    ) -> list[ForecastMember]:
        """Drops the networks that miss the newest rows, though they learnt from them and others fit them.

        That shows a level shift at the very end of the table, too late for the backtest to weigh recipes by.
        """
        rows = self._plan.final.split.training
        times = self._times[rows]
        count = max(_FEWEST_NEWEST_ROWS, round(_NEWEST_SHARE * len(times)))
        newest = rows[times >= np.sort(times)[-count:][0]][-_MAX_WEIGHING_ROWS:]
        frame = self._examples.inputs(newest)
        targets = self._examples.targets_of(newest)
        losses = [_mean_loss(head, targets, member.level(frame)) for member in members]
        limit = max(backtest_loss, _OUTDATED * min(losses))
        kept = [member for member, loss in zip(members, losses, strict=True) if loss <= limit]
        if len(kept) in (0, len(members)):
            return members
        total = sum(member.weight for member in kept)
        return [replace(member, weight=member.weight / total) for member in kept]

    def _backtest(self, in_period: Model, members: Sequence[ForecastMember], window: Window) -> FoldModel:
        """Its baseline knows none of the rows that it is scored on."""
        rows = self._examples.training_rows(window.split.training, in_period.spec)
        prior = type(in_period.head).learn(rows).prior
        return FoldModel(Model(self._forecaster(in_period, members, window, prior)), window.split.held_out)

    def _forecaster(
        self, in_period: Model, members: Sequence[ForecastMember], window: Window, prior: Array
    ) -> Forecaster:
        rows = window.split.training
        times = self._times[rows]
        column = in_period.fields.number_slots[self._plan.column]
        horizon = Horizon(column, float(times.max()), float(np.ptp(times)) or 1.0)
        head = in_period.head.for_forecasts(self._examples.targets_of(rows), times <= np.median(times))
        return Forecaster(in_period.predictor.with_head(replace(head, prior=prior)), horizon, members)


def _weights(losses: Array, baseline: float) -> Array:
    best = losses.min()
    weights: Array = (max(best, 1e-300) / np.maximum(losses, 1e-300)) ** _SHARPNESS
    if best < baseline:  # where noise is most of every loss, what each gains on the baseline tells them apart
        weights *= ((baseline - losses) / (baseline - best)).clip(0) ** 2
    weights[weights < _LEAST_WEIGHT] = 0
    return weights


def _baseline_loss(head: Head, targets: Sequence[Array]) -> float:
    baselines = [head.baseline(index) for index in range(len(targets))]
    answers = [np.broadcast_to(each, (len(targets[0]), *each.shape[1:])) for each in baselines]
    return _mean_loss(head, targets, answers)


def _mean_loss(head: Head, targets: Sequence[Array], answers: Sequence[Array]) -> float:
    pairs = zip(targets, answers, strict=True)
    return float(sum(head.row_losses(index, *pair).mean() for index, pair in enumerate(pairs)))
