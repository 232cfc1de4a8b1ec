"""How large a row's residual tends to be: a log-linear model of its columns and its answer.

ramps     float64 [ramps, 3]: a number column (the last is the answer), and where its term is 0 and 1
gaps      int32: the number columns whose term is 1 where they are blank
marks     int32 [marks, 2]: a code column, and the code at which its term is 1
weights   float64: of all those terms, and then the intercept
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.stored import array, require, within
from backpropd.tables.frame import Fields, Frame

_ANSWER_RAMPS = 16
_COLUMN_RAMPS = 10
_COLUMN_MARKS = 24
_ENOUGH_TERMS = 128  # no column is added beyond it
_FEWEST_MARKED = 10  # rows that a code or a blank needs for a term of its own
_PENALTIES = (1024, 256, 64, 16, 4)
_ROUNDS = 4  # of Fisher scoring, for each penalty
_GREATEST_GRADIENT = 3  # clips the gradient of an outlying residual
_ROWS_AT_ONCE = 512


class ResidualScale(NamedTuple):
    ramps: Array
    gaps: Array
    marks: Array
    weights: Array

    @classmethod
    def learn(cls, frame: Frame, answers: Array, residuals: Array) -> tuple["ResidualScale", Array]:
        """The model, and each row's leave-one-out scale."""
        usual = max(abs(residuals).mean(), 1e-150)
        sizes = abs(residuals) / usual + 0.01
        scale = cls(*_choose_terms(frame, answers, sizes), np.zeros(0))
        weights, left_out = _fit(scale._terms(frame, answers), sizes)
        weights[-1] += np.log(usual)
        return scale._replace(weights=weights), usual * np.exp(left_out)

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
        numbers = np.column_stack([frame.numbers, answers])
        columns, starts, ends = self.ramps.T
        risen = (numbers[:, columns.astype(int)].clip(starts, ends) - starts) / (ends - starts)
        risen[np.isnan(risen)] = 0.5
        marked = frame.codes[:, self.marks[:, 0]] == self.marks[:, 1]
        return np.column_stack([risen, np.isnan(numbers[:, self.gaps]), marked, np.ones(len(answers))])


class _Candidate(NamedTuple):
    """One column's terms."""

    merit: float
    ramps: Sequence[tuple[int, float, float]] = ()
    gaps: Sequence[int] = ()
    marks: Sequence[tuple[int, int]] = ()


def _choose_terms(frame: Frame, answers: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The answer's terms, and those of the columns that best predict the sizes of the residuals."""
    logs = np.log(sizes + 0.1)
    logs = (logs - logs.mean()) / (logs.std() or 1)
    width = frame.numbers.shape[1]
    candidates = [_number_terms(j, values, _COLUMN_RAMPS, logs) for j, values in enumerate(frame.numbers.T)]
    candidates.append(_number_terms(width, answers, _ANSWER_RAMPS, logs)._replace(merit=np.inf))
    candidates += [_code_terms(j, codes, logs) for j, codes in enumerate(frame.codes.T)]

    ramps: list[tuple[int, float, float]] = []
    gaps: list[int] = []
    marks: list[tuple[int, int]] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.merit):
        if candidate.merit > 0 and len(ramps) + len(gaps) + len(marks) < _ENOUGH_TERMS:
            ramps += candidate.ramps
            gaps += candidate.gaps
            marks += candidate.marks
    return np.array(ramps, "f8").reshape(-1, 3), np.array(gaps, "i4"), np.array(marks, "i4").reshape(-1, 2)


def _number_terms(column: int, values: Array, ramp_count: int, logs: Array) -> _Candidate:
    knots = known = np.sort(values[~np.isnan(values)].astype(np.float64))
    if len(known):
        shares = np.linspace(0, 1, 1 + ramp_count).clip(0.005, 0.995)
        knots = np.unique(known[(shares * len(known)).astype(int)].clip(-1e299, 1e299))
    bins = np.where(np.isnan(values), len(knots) + 1, knots.searchsorted(values))
    gaps = [column] if len(values) - len(known) >= _FEWEST_MARKED else []
    return _Candidate(_merit(bins, logs), [(column, *ends) for ends in pairwise(knots)], gaps)


def _code_terms(column: int, codes: Array, logs: Array) -> _Candidate:
    levels, bins, counts = np.unique(codes, return_inverse=True, return_counts=True)
    ranked = np.argsort(-counts, kind="stable")[:_COLUMN_MARKS]
    marked = levels[ranked[counts[ranked] >= _FEWEST_MARKED]]
    return _Candidate(_merit(bins, logs), marks=[(column, level) for level in marked])


def _merit(bins: Array, logs: Array) -> float:
    """A χ² of the bins' means of the standardized `logs`, in standard deviations above what noise gives."""
    counts = np.bincount(bins)
    freedom = np.count_nonzero(counts) - 1
    chi_square = (np.bincount(bins, logs) ** 2 / counts.clip(1)).sum()
    return float((chi_square - freedom) / np.sqrt(2 * freedom + 1))


def _fit(terms: Array, sizes: Array) -> tuple[Array, Array]:
    """A gamma regression with a log link, and the ridge penalty chosen by leave-one-out cross-validation.

    Returns its weights, and each row's leave-one-out log scale. The expected Hessian of such a regression is
    the same at every step, so one decomposition serves all steps and penalties.
    """
    means = np.r_[terms[:, :-1].mean(axis=0), 0]
    terms -= means
    eigenvalues, eigenvectors = np.linalg.eigh(terms.T @ terms)
    rotated = terms @ eigenvectors
    squares = rotated * rotated
    weights = np.zeros(len(eigenvalues))
    logs = np.zeros(len(sizes))
    fits = []
    for penalty in _PENALTIES:
        for _ in range(_ROUNDS):
            gradients = np.minimum(sizes * np.exp(-logs) - 1, _GREATEST_GRADIENT)
            weights += (gradients @ rotated - penalty * weights) / (eigenvalues + penalty)
            logs = rotated @ weights
        leverage = squares @ (1 / (eigenvalues + penalty))
        left_out = logs - gradients * leverage / (1 - leverage)
        fits.append(((left_out + sizes * np.exp(-left_out)).mean(), eigenvectors @ weights, left_out))
    _, weights, left_out = min(fits, key=lambda fit: fit[0])
    weights[-1] -= weights @ means
    return weights, left_out
