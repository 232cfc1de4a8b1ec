"""How large a row's miss tends to be: a log-linear model of its columns and its answer.

ramps     float64 [ramps, 3]: a number column (the last is the answer), and where its term is 0 and 1
gaps      int32: the number columns whose term is 1 where they are blank
marks     int32 [marks, 2]: a code column, and the code at which its term is 1
weights   float64: of all those terms, and then the intercept
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.stored import array, require, within
from backpropd.tables.frame import Fields, Frame

_ANSWER_RAMPS, _COLUMN_RAMPS, _COLUMN_MARKS, _ENOUGH_TERMS = 16, 10, 24, 128
_FEWEST_MARKED = 10
_PENALTIES, _ROUNDS = (1024, 256, 64, 16, 4), 4
_STRONGEST_PULL = 3  # of one wild miss
_ROWS_AT_ONCE = 512


class ResidualScale(NamedTuple):
    ramps: Array
    gaps: Array
    marks: Array
    weights: Array

    @classmethod
    def learn(cls, frame: Frame, answers: Array, misses: Array) -> tuple["ResidualScale", Array]:
        """The model, and the spread that it would give each row had it not learnt from that row."""
        usual = max(abs(misses).mean(), 1e-150)
        sizes = abs(misses) / usual + 0.01
        spread = cls(*_choose_terms(frame, answers, sizes), np.zeros(0))
        weights, unseen = _fit(spread._terms(frame, answers), sizes)
        weights[-1] += np.log(usual)
        return spread._replace(weights=weights), usual * np.exp(unseen)

    @classmethod
    def load(cls, fields: Fields, tensors: Tensors) -> "ResidualScale":
        numbers = len(fields.number_slots)
        codes = len(fields.code_slots)
        forms = zip(cls._fields, ("f8", "i4", "i4", "f8"), (2, 1, 2, 1), strict=True)
        own = cls(*(array(tensors, *form).copy() for form in forms))
        require(own.ramps.shape[1] == 3 and within(own.ramps[:, 0], 0, numbers + 1), "ramps")
        require(within(own.ramps, -1e300, 1e300) and (own.ramps[:, 1] < own.ramps[:, 2]).all(), "ramps")
        require(within(own.gaps, 0, numbers + 1), "gaps")
        require(own.marks.shape[1] == 2 and within(own.marks[:, 0], 0, codes), "marks")
        require(len(own.weights) == sum(map(len, own[:3])) + 1 <= 2 * _ENOUGH_TERMS, "weights")
        require(within(own.weights, -1e3, 1e3), "weights")
        return own

    def of(self, frame: Frame, answers: Array) -> Array:
        logs = np.empty(len(answers))
        for start in range(0, len(answers), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            logs[rows] = np.einsum("ij,j->i", self._terms(frame.take(rows), answers[rows]), self.weights)
        return np.exp(np.minimum(logs, 600))

    def _terms(self, frame: Frame, answers: Array) -> Array:
        """[rows, weights], each from 0 to 1."""
        numbers, (columns, starts, ends) = np.column_stack([frame.numbers, answers]), self.ramps.T
        risen = (numbers[:, columns.astype(int)].clip(starts, ends) - starts) / (ends - starts)
        risen[np.isnan(risen)] = 0.5
        marked = frame.codes[:, self.marks[:, 0]] == self.marks[:, 1]
        return np.column_stack([risen, np.isnan(numbers[:, self.gaps]), marked, np.ones(len(answers))])


def _choose_terms(frame: Frame, answers: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The answer's, and those of the columns that tell most about the sizes of the misses."""
    logs = np.log(sizes + 0.1)
    logs = (logs - logs.mean()) / (logs.std() or 1)

    def told(bins: Array) -> float:
        """A χ² of the bins' means, in standard deviations above what noise gives."""
        counts = np.bincount(bins)
        freedom = np.count_nonzero(counts) - 1
        return float(
            ((np.bincount(bins, logs) ** 2 / counts.clip(1)).sum() - freedom) / np.sqrt(2 * freedom + 1)
        )

    offers: list[tuple[float, list[tuple[int, float, float]], list[int], list[tuple[int, int]]]] = []
    for column, values in enumerate([*frame.numbers.T, answers]):
        is_answer, known = values is answers, np.sort(values[~np.isnan(values)].astype(np.float64))
        shares = np.linspace(0, 1, 1 + (_ANSWER_RAMPS if is_answer else _COLUMN_RAMPS)).clip(0.005, 0.995)
        knots = (
            np.unique(known[(shares * len(known)).astype(int)].clip(-1e299, 1e299)) if len(known) else known
        )
        merit = (
            np.inf
            if is_answer
            else told(np.where(np.isnan(values), len(knots) + 1, knots.searchsorted(values)))
        )
        gaps = [column] if len(values) - len(known) >= _FEWEST_MARKED else []
        offers.append((merit, [(column, *ends) for ends in pairwise(knots)], gaps, []))
    for column, codes in enumerate(frame.codes.T):
        levels, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
        ranked = np.argsort(-counts, kind="stable")[:_COLUMN_MARKS]
        marked = levels[ranked[counts[ranked] >= _FEWEST_MARKED]]
        offers.append((told(places), [], [], [(column, level) for level in marked]))

    ramps, gaps, marks = list[tuple[int, float, float]](), [], list[tuple[int, int]]()
    for merit, more_ramps, more_gaps, more_marks in sorted(offers, key=lambda offer: -offer[0]):
        if merit > 0 and len(ramps) + len(gaps) + len(marks) < _ENOUGH_TERMS:
            ramps, gaps, marks = ramps + more_ramps, gaps + more_gaps, marks + more_marks
    return np.array(ramps, "f8").reshape(-1, 3), np.array(gaps, "i4"), np.array(marks, "i4").reshape(-1, 2)


def _fit(terms: Array, sizes: Array) -> tuple[Array, Array]:
    """A gamma regression with a log link, and the ridge penalty that does best on rows left out in turn.

    Returns its weights, and each row's log spread when left out. The expected Hessian of such a regression is
    the same at every step, so one decomposition serves all steps and penalties.
    """
    means = np.r_[terms[:, :-1].mean(axis=0), 0]
    terms -= means
    scales, axes = np.linalg.eigh(terms.T @ terms)
    turned = terms @ axes
    squares, weights, logs, fits = turned * turned, np.zeros(len(scales)), np.zeros(len(sizes)), []
    for penalty in _PENALTIES:
        for _ in range(_ROUNDS):
            pulls = np.minimum(sizes * np.exp(-logs) - 1, _STRONGEST_PULL)
            weights += (pulls @ turned - penalty * weights) / (scales + penalty)
            logs = turned @ weights
        leverage = squares @ (1 / (scales + penalty))
        unseen = logs - pulls * leverage / (1 - leverage)
        fits.append(((unseen + sizes * np.exp(-unseen)).mean(), axes @ weights, unseen))
    _, weights, unseen = min(fits, key=lambda fit: fit[0])
    weights[-1] -= weights @ means
    return weights, unseen
