"""Trains calendar networks, which forecast from a row's date and its other columns, by a few recipes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.predictors.forecaster import ForecastMember
from backpropd.model.predictors.time_steps import TimeSteps, with_steps_column
from backpropd.model.training_data.chunks import selector
from backpropd.model.training_data.rows import Block, EncoderOptions
from backpropd.tables.frame import Fields, Frame
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan, FoldModel
from backpropd.training.holdout.splits import Split
from backpropd.training.plan.forecast import MAX_BACKTEST_ROWS
from backpropd.training.plan.plan import ForecastPlan, Recipe, Setup, Window
from backpropd.training.series.trend import TREND_STEPS
from backpropd.training.spec.presets import changed
from backpropd.training.stage import StagePlan, Stages

# Of the variance. No early stop keeps a forecasting network from memorising a weak identifier.
LEAST_IDENTIFIER_GAIN = 0.05
_MEMBERS = 4  # networks of all recipes together, shared out by weight
_LOW_FIDELITY = Recipe("low_fidelity", levels=1, trend=False, thorough=True)


class WarmStart(NamedTuple):
    """A retrain's starting model, and how long it is best trained on."""

    model: Model
    epochs: int


class CalendarTraining:
    def __init__(
        self, setup: Setup, plan: ForecastPlan, best_epoch: int = 0, warm_start: WarmStart | None = None
    ) -> None:
        """`best_epoch` is that of new networks on this table, or 0 if it is not known."""
        self.plan = plan
        self.spec = setup.spec
        self.examples = setup.examples.without_validation()
        self.times = self.examples.column(plan.column)
        self.stages_left = 1  # for the job's progress
        self._candidate = setup.candidate.name
        self._best_epoch = best_epoch
        self._warm_start = warm_start

    def stage(self, name: str, examples: Examples, fit: FitPlan, label: str) -> Stages[Model | None]:
        """None if time has run out."""
        share = 1 / max(self.stages_left, 1)
        result = yield StagePlan(f"{self._candidate}/{name}", examples, [fit], label, share)
        self.stages_left -= 1
        return result.model if result else None

    def train(
        self, blend: dict[Recipe, float], window: Window, label: str
    ) -> Stages[list[ForecastMember] | None]:
        members = []
        for number, (recipe, weight) in enumerate(blend.items(), 1):
            if recipe.warm_start:
                examples, fit = self._warm_fit(window)
                steps = None
            else:
                examples, fit, steps = self._new_fit(recipe, window, weight)
            progress = f"{label} {number} of {len(blend)}"
            model = yield from self.stage(f"{window.name}/{recipe.name}", examples, fit, progress)
            if model is None:
                return None
            members.append(ForecastMember(weight, model.main, steps, window.trend if recipe.trend else None))
        return members

    def low_fidelity_stages(self) -> Stages[tuple[FoldModel, Examples] | None]:
        """One recipe's backtest, for a search to compare settings by, and the rows as it takes them."""
        window = self.plan.backtests[-1]
        examples, fit, _ = self._new_fit(_LOW_FIDELITY, window, 1 / _MEMBERS)
        model = yield from self.stage(_LOW_FIDELITY.name, examples, fit, "backtest")
        if model is None:
            return None
        return FoldModel(model, window.split.held_out), replace(examples, usable=self.examples.usable)

    def _warm_fit(self, window: Window) -> tuple[Examples, FitPlan]:
        assert self._warm_start
        rows = window.split.training
        spec = changed(self.spec, patience=0, epochs=self._warm_start.epochs, steps=None)
        fit = FitPlan(spec, Split(rows, rows[:0]), self._warm_start.model)
        return replace(self._rows_of(window), usable=rows), fit

    def _new_fit(self, recipe: Recipe, window: Window, weight: float) -> tuple[Examples, FitPlan, TimeSteps]:
        rows = window.split.training
        examples = self._rows_of(window).without(self.plan.time_proxies)
        fields = examples.fields
        column = fields.number_slots[self.plan.column]
        series = self.plan.series

        def inputs_of(table: Frame) -> Frame:
            frame = selector(table, fields)(table)
            return series.period.centred(frame, column) if series else frame

        times = inputs_of(examples.frames[0]).numbers[:, column].astype(np.float64)
        end = times[rows].max()
        span = np.ptp(times[rows]) or 1.0
        steps = TimeSteps(column, end, window.step / recipe.levels if recipe.levels else 0)
        signature = with_steps_column(examples.signature)

        def ages_of(times: Array) -> Array:
            return np.asarray(np.nan_to_num(end - times.astype(np.float64)).clip(0, span))

        def transformed(block: Block) -> Block:
            frame = inputs_of(block.frame)
            ages = ages_of(frame.numbers[:, column])
            _, targets, weights = block
            if recipe.levels > 1:  # the weight of a row halves with each quarter of the period
                weights = weights * 0.5 ** (4 * ages / span)
            if recipe.trend and window.trend:
                recent = np.minimum(ages, TREND_STEPS * window.step)
                targets = [
                    values / np.maximum(1 - rate * recent, 0.2) + slope * recent
                    for values, rate, slope in zip(targets, *window.trend, strict=True)
                ]
            return Block(steps.apply(frame, Fields(signature.inputs)), targets, weights)

        frame, targets, weights = transformed(Block(examples.frames[0], examples.targets, examples.weights))
        options = EncoderOptions(
            stand_ins={self.plan.column: signature.inputs[-1].name},
            skipped_cycles=() if recipe.thorough else ("month",),
            target_encoding=False,  # its statistics would be those of past periods
            least_identifier_gain=LEAST_IDENTIFIER_GAIN,
        )
        examples = replace(
            examples,
            signature=signature,
            frames=[frame],
            targets=list(targets),
            weights=weights,
            usable=rows,
            # Rows of one period would give each other away.
            groups=(ages_of(times) * (20 / span)).astype(np.int64),
            rest=replace(examples.rest, transform=transformed) if examples.rest else None,
            encoder_options=options,
        )
        spec = self._spec_for(recipe, round(len(rows) * examples.scale), weight)
        return examples, FitPlan(spec, Split(rows, rows[:0])), steps

    def _rows_of(self, window: Window) -> Examples:
        """A backtest learns from no more rows of a large table than of any other."""
        rest = self.examples.rest
        if not rest or not len(window.split.held_out):
            return self.examples
        if self.spec.group:  # its entities are known to be new only to the sample
            return replace(self.examples, rest=None)
        return replace(self.examples, rest=rest.cut_to(MAX_BACKTEST_ROWS / len(window.split.training)))

    def _spec_for(self, recipe: Recipe, rows: int, weight: float) -> pb.TrainingSpec:
        spec = self.spec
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
