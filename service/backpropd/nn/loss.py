"""Losses, each beside its derivative, and the running score of a task. y is an output and t its target."""

import numpy as np

from backpropd.nn.activation import SIGMOID, SOFTMAX, largest
from backpropd.nn.fast.jit import Matrix, Vector, inlined, kernel, short_loops, spliced

SQUARED_ERROR, ABSOLUTE_ERROR, HUBER, CROSS_ENTROPY, BINARY_LOG_LOSS, POISSON, TWEEDIE = range(1, 8)
SQUARED_DISTANCE, RIGHT_SIDE, RIGHT_CLASS = range(3)
_NEAR_ZERO = 1e-30


@inlined
def _log(value: float) -> float:
    return np.log(_NEAR_ZERO if value < _NEAR_ZERO else value)  # type: ignore[no-any-return]


@kernel
def total_loss(kind: int, y: Matrix, t: Matrix, weights: Vector) -> float:
    """The loss, summed over outputs and weighted rows."""
    total = 0.0
    for row in range(len(y)):
        loss = 0.0
        if kind == CROSS_ENTROPY:  # -t log y
            for j in range(y.shape[1]):
                if t[row, j] != 0:
                    loss -= t[row, j] * _log(y[row, j])
        elif kind == BINARY_LOG_LOSS:  # -t log y - (1 - t) log(1 - y)
            loss = _binary_log_loss(y, t, row)
        elif kind in (SQUARED_ERROR, ABSOLUTE_ERROR, HUBER):
            for j in range(y.shape[1]):
                gap = abs(y[row, j] - t[row, j])
                if kind == ABSOLUTE_ERROR:
                    loss += gap
                else:  # ½ gap², which Huber's loss continues as a straight line beyond 1
                    loss += gap - 0.5 if kind == HUBER and gap > 1 else 0.5 * gap * gap
        else:
            loss = _deviance(kind, y[row], t[row])
        total += weights[row] * loss
    return total


@spliced
def _binary_log_loss(y: Matrix, t: Matrix, row: int) -> float:
    loss = 0.0
    for j in range(y.shape[1]):
        if t[row, j] != 0:
            loss -= t[row, j] * _log(y[row, j])
        if t[row, j] != 1:
            loss -= (1 - t[row, j]) * _log(1 - y[row, j])
    return loss


@kernel
def _deviance(kind: int, y: Vector, t: Vector) -> float:
    """Half the deviance, which is 0 where y = t. Tweedie's power is 1.5."""
    short_loops()
    loss = 0.0
    for j in range(len(y)):
        if kind == POISSON:
            loss += t[j] * _log(np.float64(t[j]) / y[j]) - t[j] + y[j]
        elif kind == TWEEDIE:
            loss += 2 * (np.sqrt(t[j]) - np.sqrt(y[j])) ** 2 / np.sqrt(y[j])
        else:
            raise ValueError("unknown loss")
    return loss


@kernel
def loss_backward(kind: int, y: Vector, t: Vector, error: Vector) -> None:
    """The output layer's error, dL/dy. An unknown kind has already failed in `total_loss`."""
    zero = y.dtype.type(0)
    one = y.dtype.type(1)
    floor = y.dtype.type(_NEAR_ZERO)
    for i in range(len(y)):
        gap = y[i] - t[i]
        if kind == SQUARED_ERROR:
            error[i] = gap
        elif kind == ABSOLUTE_ERROR:
            error[i] = one if gap > 0 else -one if gap < 0 else zero
        elif kind == HUBER:
            error[i] = min(max(gap, -one), one)
        elif kind == CROSS_ENTROPY:
            error[i] = -t[i] / max(y[i], floor)
        elif kind == BINARY_LOG_LOSS:
            error[i] = gap / max(y[i] * (one - y[i]), floor)
        elif kind == POISSON:
            error[i] = gap / y[i]
        elif kind == TWEEDIE:
            error[i] = gap / (y[i] * np.sqrt(y[i]))


@inlined
def cancels(kind: int, activation: int) -> bool:
    """Whether the loss's logarithm undoes the activation's exponential."""
    return (kind == CROSS_ENTROPY and activation == SOFTMAX) or (
        kind == BINARY_LOG_LOSS and activation == SIGMOID
    )


@kernel
def cancelled_backward(kind: int, y: Matrix, t: Matrix, delta: Matrix) -> None:
    """dL/dz for such a pair at once: y - t, or y Σt - t for softmax. It stays exact where y rounds to 0."""
    for row in range(len(y)):
        mass = y.dtype.type(0 if kind == CROSS_ENTROPY else 1)
        if kind == CROSS_ENTROPY:
            for j in range(y.shape[1]):
                mass += t[row, j]
        for j in range(y.shape[1]):
            delta[row, j] = y[row, j] * mass - t[row, j]


@kernel
def smooth_labels(t: Vector, share: float, classes: int) -> None:
    """Label smoothing: spread a share of each target evenly over the classes that it chooses among."""
    kept = t.dtype.type(1 - share)
    spread = t.dtype.type(share / classes)
    for i in range(len(t)):
        t[i] = t[i] * kept + spread


@kernel
def total_score(kind: int, y: Matrix, t: Matrix, weights: Vector, units: Vector) -> float:
    """Accuracy, or squared error in the user's `units`: a mean over outputs, summed over rows."""
    total = 0.0
    for row in range(len(y)):
        score = 0.0
        if kind == RIGHT_CLASS:
            score = y.shape[1] * t[row, _predicted_class(y[row])]
        else:
            for j in range(y.shape[1]):
                distance = (y[row, j] - t[row, j]) * units[j]
                score += (y[row, j] > 0.5) == (t[row, j] > 0.5) if kind == RIGHT_SIDE else distance * distance
        total += weights[row] * score
    return total / len(units)


@inlined
def _predicted_class(y: Vector) -> int:
    """The argmax of the outputs once they are clipped to [0, 1]. The first wins a tie."""
    top = min(largest(y), y.dtype.type(1))
    first = np.int32(len(y) - 1)
    for j in range(len(y)):
        first = min(first, np.int32(j if y[j] >= top else len(y)))
    return first if top > 0 else 0  # type: ignore[return-value]
