"""Gradient descent: pick rows, go forward, measure the loss, go backward, update. Then again."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.activation import SOFTMAX, activate_backward
from backpropd.nn.backprop import backward, forward
from backpropd.nn.fast.jit import Matrix, Vector, clear, copy, entry, flat, kernel, short_loops, spliced, view
from backpropd.nn.fast.matmul import Sink
from backpropd.nn.fast.parallel import give_way
from backpropd.nn.learner import (
    Learner,
    Recipe,
    apply_gradient,
    complete_average,
    ready_tables,
    steps_in_place,
    teach_terms,
    update_average,
)
from backpropd.nn.loss import cancelled_backward, cancels, loss_backward, smooth, total_loss, total_score
from backpropd.nn.network import Inputs, Network, Workspace, after
from backpropd.nn.optimizer import rate_at
from backpropd.nn.randomness import Dropout, arrange, draw

LOSS, SCORE, WEIGHT = range(3)  # the columns of a tally
_TINY_STEP = 2**16  # multiplications, beside which a look at the clock would show


class Targets(NamedTuple):
    """What the network should answer for each row, and how much that matters."""

    values: Matrix  # [rows, outputs], unless there are labels
    labels: Vector  # int32: the one output that should be 1. May be empty.
    weights: Vector  # with a mean of 1. May be empty.
    score: int  # see `total_score`
    units: Vector  # float64: the user's units in one unit of each output


class EpochState(NamedTuple):
    """The rows to learn from, and what comes of it."""

    rows: Vector  # int32
    order: Vector  # `rows`, as arranged for epoch `arranged[0]`
    arranged: Vector
    origin: int  # the step at which the first epoch began
    tallies: Matrix  # sums for each epoch of one call, added to what is there
    answers: Matrix  # each row's outputs before its step. May be empty.


def new_epoch_state(rows: Vector, epochs: int, answers: Matrix, origin: int = 0) -> EpochState:
    """With it, one call of `train` may touch up to `epochs` epochs."""
    return EpochState(rows, rows.copy(), np.array([-1]), origin, np.zeros((epochs, 3)), answers)


@entry
def train(
    network: Network,
    learner: Learner,
    recipe: Recipe,
    inputs: Inputs,
    targets: Targets,
    state: EpochState,
    space: Workspace,
    first_step: int,
    end_step: int,
) -> int:
    """Take the steps up to `end_step`. Returns that, or the first step whose loss was not finite."""
    short_loops()
    parameters, last, count = learner.parameters, network.layers[-1], len(state.rows)
    first_epoch, batch = divmod(first_step - state.origin, -(-count // recipe.batch_size))
    epoch, start = first_epoch, batch * recipe.batch_size
    in_place = steps_in_place(network, recipe, space)
    is_tiny = min(recipe.batch_size, count) * network.size < _TINY_STEP

    for step in range(first_step, end_step):
        if state.arranged[0] != epoch:
            arrange(recipe.order, state.rows, draw(learner.seed, 2 * epoch), state.order)
            state.arranged[0] = epoch
        end, tally = min(start + recipe.batch_size, count), state.tallies[epoch - first_epoch]
        rate, mean = rate_at(recipe.schedule, step), 1 / (end - start)

        part = start
        while part < end:  # a batch that is larger than the workspace adds up its gradient in parts
            rows = view(state.order, part, (min(space.capacity, end - part),))
            dropout = Dropout(
                recipe.dropout, recipe.text_dropout, draw(draw(learner.seed, 2 * step + 1), part - start)
            )
            y = after(last, space.outputs, space.capacity, len(rows))
            delta = after(last, space.deltas, space.capacity, len(rows))
            t = view(learner.wanted, 0, y.shape)

            ready_tables(network, learner, inputs.codes, rows)
            forward(network, parameters, inputs, rows, space, dropout)
            _tally(recipe.loss, y, targets, rows, t, learner.row_weights, tally)
            if not tally[LOSS] < np.inf:  # np.isfinite is x - x == 0, which `reassoc` may fold away
                return step
            if len(state.answers):
                copy(flat(y), view(state.answers, part * y.shape[1], (y.size,)))

            _output_delta(recipe, last.activation, targets, y, t, learner.row_weights, delta)
            sink = (
                Sink(parameters, -rate * mean, True)
                if in_place
                else Sink(learner.gradient, 1.0, part > start)
            )
            backward(network, parameters, inputs, rows, space, dropout, sink)
            if network.text.width:
                teach_terms(network, learner, inputs.bags, rows, space, dropout, rate * recipe.text_rate)
            part += len(rows)

        if not in_place:
            batch_rows = view(state.order, start, (end - start,))
            apply_gradient(network, learner, recipe, inputs.codes, batch_rows, rate, step, space.scratch.crew)
        if recipe.averaging:
            update_average(network, learner, recipe, step)
        if not is_tiny or step % 16 == 0:
            give_way(space.scratch.crew)
        epoch, start = (epoch + 1, 0) if end == count else (epoch, end)
    if recipe.averaging:
        complete_average(network, learner)
    return end_step


@spliced
def _output_delta(
    recipe: Recipe, activation: int, targets: Targets, y: Matrix, t: Matrix, weights: Vector, delta: Matrix
) -> None:
    """dL/dz of the output layer."""
    if recipe.label_smoothing:  # outputs are one choice among them, or each a yes or no
        one_choice = len(targets.labels) > 0 or activation == SOFTMAX
        smooth(flat(t), recipe.label_smoothing, t.shape[1] if one_choice else 2)
    if cancels(recipe.loss, activation):
        cancelled_backward(recipe.loss, y, t, delta)
    else:
        loss_backward(recipe.loss, flat(y), flat(t), flat(delta))
        activate_backward(activation, y, delta)
    if len(targets.weights):
        _weigh(delta, weights)


@entry
def measure(
    loss: int, y: Matrix, targets: Targets, rows: Vector, t: Matrix, weights: Vector
) -> tuple[float, float, float]:
    """The tally of outputs y for these rows. `t` and `weights` are room for their targets and weights."""
    short_loops()
    _fetch(targets, rows, t, weights)
    total = 0.0
    for i in range(len(rows)):
        total += weights[i]
    return total_loss(loss, y, t, weights), total_score(targets.score, y, t, weights, targets.units), total


@spliced
def _tally(
    loss: int, y: Matrix, targets: Targets, rows: Vector, t: Matrix, weights: Vector, tally: Vector
) -> None:
    _fetch(targets, rows, t, weights)
    tally[LOSS] += total_loss(loss, y, t, weights)
    tally[SCORE] += total_score(targets.score, y, t, weights, targets.units)
    for i in range(len(rows)):
        tally[WEIGHT] += weights[i]


@spliced
def _fetch(targets: Targets, rows: Vector, t: Matrix, weights: Vector) -> None:
    if len(targets.labels):
        clear(flat(t))
    for i in range(len(rows)):
        weights[i] = targets.weights[rows[i]] if len(targets.weights) else 1
        if len(targets.labels):
            t[i, targets.labels[rows[i]]] = 1
        else:
            for j in range(t.shape[1]):
                t[i, j] = targets.values[rows[i], j]


@kernel
def _weigh(delta: Matrix, weights: Vector) -> None:
    for i in range(len(delta)):
        for j in range(delta.shape[1]):
            delta[i, j] *= weights[i]
