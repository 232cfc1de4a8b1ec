"""What a trial that was trained in full leaves for the blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.stored import prefixed, under
from backpropd.training.fit import Judge, judge_tensors, load_judges
from backpropd.training.forecasting import Forecast
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.holdout.splits import some
from backpropd.training.stage import Fitted

KEPT_RESULTS = 24  # beside the default's: a blend has no use for worse ones
_MOST_ANSWERS, _FEWEST_ROWS = 2**19, 100


class Result(NamedTuple):
    number: int
    score: float
    tensors: Tensors


class Trained(NamedTuple):
    fitted: Fitted
    ahead: Forecast | None

    @property
    def stages(self) -> list[tuple[Model, list[Judge]]]:
        return [(self.fitted.model, self.fitted.judges), *([self.ahead] if self.ahead else [])]

    def deciding(self, hold_out: HoldOut) -> list[Judge]:
        """Those whose rows are held out as new ones will be."""
        return self.ahead.backtests if self.ahead and by_backtest(hold_out) else self.fitted.judges

    def result(self, number: int, hold_out: HoldOut) -> Result:
        score, errors = measured(self.deciding(hold_out), hold_out)
        tensors = prefixed("inside.", self.fitted.tensors()) | {
            "errors": errors,
            "number": np.array([number]),
        }
        if self.ahead:
            tensors |= prefixed("ahead.", self.ahead.model.tensors() | judge_tensors(self.ahead.backtests))
        return Result(number, score, tensors)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Trained":
        ahead = under("ahead.", tensors)
        forecast = Forecast(Model.from_tensors(ahead), load_judges(ahead)) if ahead else None
        return cls(Fitted.from_tensors(under("inside.", tensors)), forecast)


def by_backtest(hold_out: HoldOut) -> bool:
    return bool(hold_out.timeline and hold_out.timeline.certain and hold_out.examples.validation is None)


def compared_rows(judges: Sequence[Judge]) -> list[Array]:
    """Of each judge: the same for every trial."""
    answers = sum(len(field.levels) or 1 for field in judges[0].model.signature.targets)
    each = max(_FEWEST_ROWS, _MOST_ANSWERS // answers // len(judges))
    return [some(np.random.default_rng(0), judge.rows, each) for judge in judges]


def measured(judges: Sequence[Judge], hold_out: HoldOut) -> tuple[float, Array]:
    """The RMSE or log loss, and [rows, answers] of errors, whose squares sum to a blend's loss."""
    examples, picks, scores, errors = hold_out.examples, compared_rows(judges), [], []
    rows, weights = np.concatenate(picks), examples.loss_weights(hold_out.spec)
    each = (model.predict(examples.inputs(own, model)) for (model, _), own in zip(judges, picks, strict=True))
    answers = map(np.concatenate, zip(*each, strict=True))
    for field, truth, answer in zip(
        examples.signature.targets, examples.truths_of(rows), answers, strict=True
    ):
        if field.levels:
            scores.append(-np.log(answer[np.arange(len(rows)), truth].clip(1e-7)).mean())
            errors.append(answer - (truth[:, None] == np.arange(len(field.levels))))
        else:
            scores.append(np.sqrt(np.mean(np.square(answer - truth))))
            errors.append((answer - truth)[:, None] / (truth.std() or 1))
    weighed = np.hstack(errors) * (np.sqrt(weights[rows, None]) if len(weights) else 1)
    return float(np.mean(scores)), weighed.clip(-1e15, 1e15).astype(np.float32)
