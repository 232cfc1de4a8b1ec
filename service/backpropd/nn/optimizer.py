"""How a gradient changes the weights, and how the rate changes with the step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backpropd.nn.fast.jit import Vector, inlined, kernel, view
from backpropd.nn.fast.parallel import shared

SGD, MOMENTUM, NESTEROV, ADAM, ADAMW = range(1, 6)
CONSTANT, STEP, LINEAR, COSINE = range(1, 5)
EPSILON = 1e-8
UPDATE_BLOCK = 2**14
_NEGLIGIBLE = 1e-30  # a moment that decays past this would become a slow denormal number
_VANISHED = 1e-15  # the square of a smaller weight would be denormal too


class Optimizer(NamedTuple):
    kind: int
    momentum: float
    beta2: float
    weight_decay: float
    clip_norm: float  # 0 for none


class Schedule(NamedTuple):
    kind: int
    rate: float
    warmup_steps: int
    steps: int
    decay_steps: int
    decay_factor: float


@inlined
def rate_at(schedule: Schedule, step: int) -> float:
    """The learning rate of a step, counted from 0."""
    if step < schedule.warmup_steps:
        return schedule.rate * (step + 1) / schedule.warmup_steps
    if schedule.kind == CONSTANT:
        return schedule.rate
    if schedule.kind == STEP:
        return float(schedule.rate * schedule.decay_factor ** float(step // schedule.decay_steps))
    done = min(1.0, (step - schedule.warmup_steps) / max(1, schedule.steps - schedule.warmup_steps))
    return schedule.rate * (1 - done if schedule.kind == LINEAR else (1 + np.cos(np.pi * done)) / 2)


@inlined
def corrections(optimizer: Optimizer, step: int) -> tuple[float, float]:
    """Adam's moments start at zero, so after t steps they are too small by 1 - β^t. These factors undo it."""
    if optimizer.kind < ADAM:
        return 1.0, 1.0
    return 1 / (1 - optimizer.momentum ** (step + 1.0)), 1 / (1 - optimizer.beta2 ** (step + 1.0))


@shared
def update(task: Sequence[Any], block: int) -> None:
    """Move a block of the weights w against g = scale · gradient. m and v are running means of g and g²."""
    optimizer, rate, correction, scale, w, gradient, m, v = task[0]
    start = block * UPDATE_BLOCK
    size = (min(UPDATE_BLOCK, len(w) - block * UPDATE_BLOCK),)
    w = view(w, start, size)
    gradient = view(gradient, start, size)
    m = view(m, start, size)
    v = view(v, start, size)
    real = w.dtype.type
    zero = real(0)
    one = real(1)
    tiny = real(_NEGLIGIBLE)
    factor = real(scale)
    beta1 = real(optimizer.momentum)
    beta2 = real(optimizer.beta2)
    step = real(rate * correction[0])
    decay = real(0 if optimizer.kind == ADAMW else optimizer.weight_decay)
    if optimizer.kind == SGD:
        for i in range(len(w)):
            w[i] -= step * (factor * gradient[i] + decay * w[i])
    elif optimizer.kind < ADAM:
        for i in range(len(w)):
            g = factor * gradient[i] + decay * w[i]
            velocity = beta1 * m[i] + g
            m[i] = zero if abs(velocity) < tiny else velocity
            w[i] -= step * (g + beta1 * velocity if optimizer.kind == NESTEROV else velocity)
    else:
        kept = real(max(0.0, 1 - rate * optimizer.weight_decay) if optimizer.kind == ADAMW else 1)
        unbias = real(correction[1])
        epsilon = real(EPSILON)
        for i in range(len(w)):
            g = factor * gradient[i] + decay * w[i]
            mean = beta1 * m[i] + (one - beta1) * g
            square = beta2 * v[i] + (one - beta2) * g * g
            m[i] = zero if abs(mean) < tiny else mean
            v[i] = zero if square < tiny else square
            moved = kept * w[i] - step * mean / (np.sqrt(square * unbias) + epsilon)
            w[i] = zero if abs(moved) < tiny else moved


@kernel
def squared_norm(gradient: Vector) -> float:
    total = 0.0
    for i in range(len(gradient)):
        total += np.float64(gradient[i]) ** 2
    return total


@kernel
def shrink(w: Vector, pull: float) -> None:
    """Reduce the weights' root mean square by `pull`. 1% is kept, so that they can grow again."""
    total = w.dtype.type(0)
    for i in range(len(w)):
        total += w[i] * w[i]
    kept = w.dtype.type(max(0.01, 1 - pull / (np.sqrt(total / len(w)) + 1e-12)))
    for i in range(len(w)):
        w[i] = w.dtype.type(0) if abs(w[i]) < w.dtype.type(_VANISHED) else w[i] * kept


@kernel
def move_towards(average: Vector, w: Vector, share: float) -> None:
    tiny = w.dtype.type(_NEGLIGIBLE)
    step = w.dtype.type(share)
    for i in range(len(w)):
        moved = average[i] + step * (w[i] - average[i])
        average[i] = w.dtype.type(0) if abs(moved) < tiny else moved
