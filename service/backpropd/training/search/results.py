"""What a trial that was trained in full leaves for the blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.stored import prefixed, under
from backpropd.training.examples import Examples
from backpropd.training.fit import FoldModel, fold_model_tensors, load_fold_models
from backpropd.training.forecasting import Forecast
from backpropd.training.holdout.splits import subsample
from backpropd.training.plan.plan import Setup
from backpropd.training.stage import StageResult

KEPT_RESULTS = 24  # beside the default's: a blend has no use for worse ones
_MAX_ANSWERS = 2**19
_FEWEST_ROWS = 100


class Result(NamedTuple):
    number: int
    score: float
    tensors: Tensors


class Trained(NamedTuple):
    in_period: StageResult
    forecast: Forecast | None

    def deciding_models(self, setup: Setup) -> list[FoldModel]:
        """Those whose rows are held out as new ones will be."""
        if self.forecast and setup.backtest_leads:
            return self.forecast.backtests
        return self.in_period.fold_models

    def result(self, number: int, setup: Setup) -> Result:
        score, errors = score_and_errors(self.deciding_models(setup), setup.examples, setup.spec)
        tensors = prefixed("in_period.", self.in_period.tensors())
        if self.forecast:
            own = self.forecast.model.tensors() | fold_model_tensors(self.forecast.backtests)
            tensors |= prefixed("forecast.", own)
        return Result(number, score, tensors | {"errors": errors, "number": np.array([number])})

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Trained":
        own = under("forecast.", tensors)
        forecast = Forecast(Model.from_tensors(own), load_fold_models(own)) if own else None
        return cls(StageResult.from_tensors(under("in_period.", tensors)), forecast)


def compared_rows(fold_models: Sequence[FoldModel]) -> list[Array]:
    """Of each fold model. They are the same for every trial."""
    answers = sum(len(field.levels) or 1 for field in fold_models[0].model.signature.targets)
    count = max(_FEWEST_ROWS, _MAX_ANSWERS // answers // len(fold_models))
    return [subsample(np.random.default_rng(0), rows, count) for _, rows in fold_models]


def score_and_errors(
    fold_models: Sequence[FoldModel], examples: Examples, spec: pb.TrainingSpec
) -> tuple[float, Array]:
    """The RMSE or log loss, and [rows, answers] of errors, whose squares sum to a blend's loss."""
    picks = compared_rows(fold_models)
    rows = np.concatenate(picks)
    by_fold = [
        model.predict(examples.inputs(own, model)) for (model, _), own in zip(fold_models, picks, strict=True)
    ]
    scores = []
    errors = []
    for index, (field, actual) in enumerate(
        zip(examples.signature.targets, examples.targets_of(rows), strict=True)
    ):
        answer = np.concatenate([answers[index] for answers in by_fold])
        if field.levels:
            scores.append(-np.log(answer[np.arange(len(rows)), actual].clip(1e-7)).mean())
            errors.append(answer - (actual[:, None] == np.arange(len(field.levels))))
        else:
            scores.append(np.sqrt(np.mean(np.square(answer - actual))))
            errors.append((answer - actual)[:, None] / (actual.std() or 1))
    weighted = np.hstack(errors)
    if len(weights := examples.loss_weights(spec)):
        weighted = weighted * np.sqrt(weights[rows, None])
    return float(np.mean(scores)), weighted.clip(-1e15, 1e15).astype(np.float32)
