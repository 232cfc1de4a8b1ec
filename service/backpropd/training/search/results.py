"""What a trial that was trained in full leaves for the blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.stored import prefixed, under
from backpropd.training.examples import Examples
from backpropd.training.fit import Fold
from backpropd.training.forecast.backtest import Forecast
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

    def deciding_folds(self, setup: Setup) -> Sequence[Fold]:
        """Those whose rows are held out as new ones will be."""
        if self.forecast and setup.backtest_leads:
            return self.forecast.backtests
        return self.in_period.fold_models

    def result(self, number: int, setup: Setup) -> Result:
        score, errors = score_and_errors(self.deciding_folds(setup), setup.examples, setup.spec)
        tensors = prefixed("in_period.", self.in_period.tensors())
        if self.forecast:
            tensors |= prefixed("forecast.", self.forecast.tensors())
        return Result(number, score, tensors | {"errors": errors, "number": np.array([number])})

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Trained":
        own = under("forecast.", tensors)
        forecast = Forecast.from_tensors(own) if own else None
        return cls(StageResult.from_tensors(under("in_period.", tensors)), forecast)


def compared_places(folds: Sequence[Fold], signature: pb.Signature) -> list[Array]:
    """Among each fold's rows. They are the same for every trial."""
    answers = sum(len(field.levels) or 1 for field in signature.targets)
    count = max(_FEWEST_ROWS, _MAX_ANSWERS // answers // len(folds))
    return [subsample(np.random.default_rng(0), np.arange(len(fold.rows)), count) for fold in folds]


def score_and_errors(folds: Sequence[Fold], examples: Examples, spec: pb.TrainingSpec) -> tuple[float, Array]:
    """The RMSE or log loss, and [rows, answers] of errors, whose squares sum to a blend's loss."""
    picks = list(zip(folds, compared_places(folds, examples.signature), strict=True))
    rows = np.concatenate([fold.rows[places] for fold, places in picks])
    by_fold = [fold.answers_at(places, examples) for fold, places in picks]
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
