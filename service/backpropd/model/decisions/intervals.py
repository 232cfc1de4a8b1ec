"""Prediction intervals at any level, by normalised conformal prediction.

Held-out residuals, each divided by its row's `ResidualScale`, are kept as quantiles. Low and high answers
have their own, since a residual has less room near a bound. An interval is the answer plus the scale times
two of them.

Each target has these tensors under its index, beside those of its residual scale:

answers   float64 [groups]: ascending, the middle answer of each group of rows
misses    float64 [groups, len(_LOGITS)]: ascending quantiles of the scaled residuals
later     float64 [len(_LOGITS)]: those for dates after training

`later` comes with `period`, float64: a number column, its last value in training, and the backtest's length.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.decisions.residual_scale import ResidualScale
from backpropd.model.stored import array, prefixed, require, under, within
from backpropd.tables.frame import Fields, Frame

FEWEST_ROWS = 20
_LOGITS = np.linspace(-8, 8, 65)  # of the share of the residuals that lies below each quantile
_GROUP_ROWS = 400
_MAX_GROUPS = 6
_CAUTION = 0.5  # in standard errors
_TAIL_INDEX = 0.5  # few rows cannot rule out a heavy tail, so one is assumed
# The variance gained over one backtest's length. This value gave the best interval score on dated tables.
_RANDOM_WALK_VARIANCE = 2


class AnsweredRows(NamedTuple):
    """Rows, their targets, and out-of-fold answers to them."""

    inputs: Frame
    targets: Sequence[Array]
    answers: Sequence[Array]


class Period(NamedTuple):
    column: int  # among a frame's numbers
    end: float
    backtest: float


def learn_intervals(held_out: AnsweredRows, later: AnsweredRows | None, period: Period | None) -> Tensors:
    tensors = {"period": np.array(period, np.float64)} if later and period else {}
    for target, (y_true, answers) in enumerate(zip(held_out.targets, held_out.answers, strict=True)):
        residuals = _residuals(y_true, answers)
        scale, sizes = ResidualScale.learn(held_out.inputs, answers, residuals)
        count = min(max(len(answers) // _GROUP_ROWS, 1), _MAX_GROUPS)
        groups = np.array_split(np.argsort(answers, kind="stable"), count)
        scaled = residuals / sizes
        own = scale._asdict() | {
            "answers": np.array([answers[group[len(group) // 2]] for group in groups], np.float64),
            "misses": np.array([_quantiles(scaled[group]) for group in groups]),
        }
        if later and period:
            forecasts = later.answers[target]
            scaled = _residuals(later.targets[target], forecasts) / scale.of(later.inputs, forecasts)
            # Symmetrize: the sign of one period's residuals does not predict the next one's.
            own["later"] = _quantiles(np.r_[scaled, -scaled])
        tensors |= prefixed(f"{target}.", own)
    return tensors


class _Target(NamedTuple):
    scale: ResidualScale
    answers: Array
    residuals: Array  # with `later` as a last row, if there is one
    bounds: tuple[float, float]


class Intervals:
    def __init__(self, fields: Fields, bounds: Sequence[tuple[float, float]], tensors: Tensors) -> None:
        """`bounds` are each target's. Raises InvalidArgument unless the tensors suit them and the fields."""
        self._period = None
        self._targets = []
        if "period" in tensors:
            stored = array(tensors, "period", np.float64)
            numbers = len(fields.number_slots)
            require(len(stored) == 3 and 0 <= stored[0] < numbers and stored[2] > 0, "intervals.period")
            self._period = Period(int(stored[0]), *stored[1:].tolist())
        for target, own_bounds in enumerate(bounds):
            own = under(f"{target}.", tensors)
            answers = array(own, "answers", np.float64).copy()
            residuals = array(own, "misses", np.float64, 2)
            require(0 < len(answers) <= _MAX_GROUPS, "intervals.answers")
            later = [array(own, "later", np.float64)] if self._period else []
            require(
                len(residuals) == len(answers)
                and {len(row) for row in (*residuals, *later)} == {len(_LOGITS)},
                "intervals.misses",
            )
            residuals = np.vstack([residuals, *later])
            require(within(residuals, -1e30, 1e30), "intervals.misses")
            self._targets.append(_Target(ResidualScale.load(fields, own), answers, residuals, own_bounds))

    def around(self, frame: Frame, outputs: Sequence[Array], level: float) -> list[tuple[Array, Array]]:
        logit = math.log1p(level) - math.log1p(-level)
        found = []
        for own, answers in zip(self._targets, outputs, strict=True):
            scale = own.scale.of(frame, answers)
            ends = []
            for side in (-1, 1):
                # An interval always holds its own answer, even where most rows lie on one side of their mean.
                reaches = np.maximum(side * _at(own.residuals, side * logit), 0)
                reach = np.interp(answers, own.answers, reaches[: len(own.answers)])
                if self._period:
                    reach = _widened_after_training(frame, self._period, reach, reaches[-1])
                ends.append((answers + side * scale * reach).clip(*own.bounds))
            found.append((ends[0], ends[1]))
        return found


def _residuals(y_true: Array, answers: Array) -> Array:
    return np.asarray(y_true.clip(-1e150, 1e150) - answers.clip(-1e150, 1e150))


def _widened_after_training(frame: Frame, period: Period, inside: Array, backtest: float) -> Array:
    """Widens the intervals of dates after training.

    The backtest is one period and also chose the recipes, so it understates later residuals. Those grow with
    the distance, as a random walk's do.
    """
    ahead = (frame.numbers[:, period.column].astype(np.float64) - period.end) / period.backtest
    widened = np.maximum(inside, backtest) * np.sqrt(1 + _RANDOM_WALK_VARIANCE * ahead.clip(0))
    return np.where(ahead > 0, widened, inside)


def _at(quantiles: Array, logit: float) -> Array:
    """Each row's quantile, on a straight line through the two nearest."""
    place = (logit - _LOGITS[0]) / (_LOGITS[1] - _LOGITS[0])
    left = min(max(int(place), 0), len(_LOGITS) - 2)
    return np.asarray(quantiles[:, left] + (place - left) * (quantiles[:, left + 1] - quantiles[:, left]))


def _quantiles(residuals: Array) -> Array:
    """A new residual falls below the k-th of n with probability k / (n + 1).

    That holds for a model that is independent of the held-out rows, but these rows also chose its epoch and
    its residual scale. So each level moves outward by a part of its standard error.
    """
    count = len(residuals)
    ascending = np.sort(residuals).clip(-1e20, 1e20)
    ranks = np.arange(1, count + 1)
    logits = np.log(ranks / ranks[::-1])

    shares = 1 / (1 + np.exp(-_LOGITS))
    standard_errors = 1 / np.sqrt(np.maximum(count * shares * (1 - shares), 1))
    wanted = _LOGITS + _CAUTION * standard_errors * np.tanh(_LOGITS)
    quantiles = np.interp(wanted, logits, ascending)

    # Past the largest residuals, a generalised Pareto tail continues from the slope of the outer fifth.
    tail_rows = max(count // 5, 1)
    for end, inner, side in ((0, tail_rows, -1), (-1, -1 - tail_rows, 1)):
        slope = (ascending[end] - ascending[inner]) / (logits[end] - logits[inner])
        beyond = np.maximum(side * (wanted - logits[end]), 0)
        quantiles += side * slope * np.expm1(_TAIL_INDEX * beyond) / _TAIL_INDEX
    return np.asarray(quantiles)
