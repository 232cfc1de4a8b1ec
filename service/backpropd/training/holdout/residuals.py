"""A quick test of whether some rows' targets go together, so that small fits are spent on few candidates."""

from functools import cached_property

import numpy as np

from backprop.wire import Array
from backpropd.evaluation.row_hashes import hashed_fields
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.encoded_target import encode_targets
from backpropd.tables.frame import has_numbers
from backpropd.training.examples import Examples

_MAX_ROWS = 2**17
_MAX_FITTED_ROWS = 4096
_SIGNIFICANT = 4  # standard errors
_LEAST_CORRELATION = 0.05


class Residuals:
    """What a straight line through the number columns leaves of the targets."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._rows = np.random.default_rng(0).permutation(examples.usable[:_MAX_ROWS])

    def correlation_within(self, groups: Array) -> float:
        """The intraclass correlation, times the share of rows that have company. 0 unless it is clear.

        Rows of one group are set against rows of neighbouring groups, so a smooth effect of a number cancels.
        """
        order = np.argsort(groups[self._rows], kind="stable")
        is_same = np.diff(groups[self._rows][order]) == 0
        if min(np.count_nonzero(is_same), np.count_nonzero(~is_same)) < 10:
            return 0
        squares = np.square(np.diff(self._values[order], axis=0)).sum(axis=1)
        within = squares[is_same]
        between = squares[~is_same]
        gap = between.mean() - within.mean()
        error = within.std() * np.sqrt(1 / len(within) + 1 / len(between))  # if the groups did not matter
        has_company = np.r_[is_same, False] | np.r_[False, is_same]
        correlation = float(gap / max(between.mean(), 1e-300) * has_company.mean())
        return correlation if gap > _SIGNIFICANT * error and correlation > _LEAST_CORRELATION else 0

    @cached_property
    def _values(self) -> Array:
        examples = self._examples
        targets = encode_targets(examples.targets_of(self._rows), np.ones(len(self._rows)))
        residuals = targets - targets.mean(axis=0)
        if fields := list(filter(has_numbers, examples.signature.inputs)):
            numbers = gather(examples.frames[0], hashed_fields(fields), self._rows).numbers
            columns = _standardised(numbers)
            fitted = columns[:_MAX_FITTED_ROWS]
            ridge = fitted.T @ fitted + np.eye(columns.shape[1])
            residuals -= columns @ np.linalg.solve(ridge, fitted.T @ residuals[:_MAX_FITTED_ROWS])
        # A few wild targets would otherwise decide every test.
        limit = np.quantile(abs(residuals), 0.99, axis=0)
        return np.asarray(residuals.clip(-limit, limit))


def _standardised(numbers: Array) -> Array:
    values = numbers.astype(np.float64).clip(-1e100, 1e100)
    is_blank = np.isnan(values)
    values[is_blank] = 0
    values -= values.sum(axis=0) / np.count_nonzero(~is_blank, axis=0).clip(1)
    values[is_blank] = 0
    return np.asarray((values / values.std(axis=0).clip(1e-100)).clip(-5, 5))
