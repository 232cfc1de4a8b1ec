"""The weights of a forecast combination, from its members' answers in backtests."""

import numpy as np

from backprop.wire import Array

# A member's weight is its mean squared error to this negative power. Fitted weights did no better.
_SHARPNESS = 5
_SHARPNESS_AGAINST_LAST_VALUE = 20


def combination_weights(errors: Array, prior: Array, sharpness: float = _SHARPNESS) -> Array:
    """`errors` is [rows, members]."""
    if not len(errors):
        return np.asarray(prior / prior.sum())
    losses = np.square(errors / (abs(errors).max() + 1e-300)).mean(axis=0) + 1e-30
    weights = prior * (losses[prior > 0].min() / losses).clip(0, 1) ** sharpness
    return np.asarray(weights / weights.sum())


def cautious_weights(errors: Array, prior: Array) -> Array:
    """The same, but leaning on the first member, the last value, unless they clearly beat it.

    On a random walk all members come close to the last value, and together they would only add noise to it.
    """
    weights = combination_weights(errors, prior)
    rivals = np.column_stack([errors[:, 0], errors @ weights])
    last_value, combined = combination_weights(rivals, np.ones(2), _SHARPNESS_AGAINST_LAST_VALUE)
    weights *= combined
    weights[0] += last_value
    return weights
