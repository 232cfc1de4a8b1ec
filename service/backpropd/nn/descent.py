"""The training loop: pick a batch, go forward, measure the loss, go backward, and update."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.activation import SOFTMAX, activate_backward
from backpropd.nn.backprop import WIDE_ROW, backward, forward
from backpropd.nn.fast.jit import Matrix, Vector, clear, copy, entry, flat, kernel, short_loops, spliced, view
from backpropd.nn.fast.matmul import GradientSink
from backpropd.nn.fast.parallel import offer_core
from backpropd.nn.fast.sparse import prefetch_batch
from backpropd.nn.learner import (
    Learner,
    TrainConfig,
    apply_gradient,
    complete_average,
    prefetch_tables,
    steps_in_place,
    update_average,
    update_terms,
)
from backpropd.nn.loss import (
    cancelled_backward,
    cancels,
    loss_backward,
    smooth_labels,
    total_loss,
    total_score,
)
from backpropd.nn.network import Inputs, Network, Workspace, after
from backpropd.nn.optimizer import rate_at
from backpropd.nn.randomness import Dropout, order_rows, random_bits

LOSS, SCORE, WEIGHT = range(3)  # the columns of an epoch's sums
_FEWEST_TO_PREFETCH = 64  # rows. Smaller batches lose more by it than they gain.
_TINY_STEP = 2**16  # multiplications; a smaller step is too short to read the clock after each


class Targets(NamedTuple):
    """Each row's target and sample weight."""

    values: Matrix  # [rows, outputs], unless there are labels
    labels: Vector  # int32: the one output that should be 1. May be empty.
    weights: Vector  # with a mean of 1. May be empty.
    score: int  # see `total_score`
    units: Vector  # float64: the user's units in one unit of each output


class EpochState(NamedTuple):
    """The training rows, their order in the current epoch, and the running sums of each epoch."""

    rows: Vector  # int32
    order: Vector  # `rows`, as arranged for epoch `ordered_epoch[0]`
    ordered_epoch: Vector
    origin: int  # the step at which the first epoch began
    epoch_sums: Matrix  # sums for each epoch of one call, added to what is there
    answers: Matrix  # each row's outputs before its step. May be empty.


def new_epoch_state(rows: Vector, epochs: int, answers: Matrix, origin: int = 0) -> EpochState:
    """With it, one call of `train` may touch up to `epochs` epochs."""
    return EpochState(rows, rows.copy(), np.array([-1]), origin, np.zeros((epochs, 3)), answers)


@entry
def train(
    network: Network,
    learner: Learner,
    config: TrainConfig,
    inputs: Inputs,
    targets: Targets,
    state: EpochState,
    workspace: Workspace,
    first_step: int,
    end_step: int,
) -> int:
    """Take the steps up to `end_step`. Returns that, or the first step whose loss was not finite."""
    short_loops()
    parameters = learner.parameters
    last = network.layers[-1]
    count = len(state.rows)
    first_epoch, batch = divmod(first_step - state.origin, -(-count // config.batch_size))
    epoch = first_epoch
    start = batch * config.batch_size
    in_place = steps_in_place(network, config, workspace)
    is_tiny = min(config.batch_size, count) * network.size < _TINY_STEP

    for step in range(first_step, end_step):
        _order_epoch(state, config.order, learner.seed, epoch)
        end = min(start + config.batch_size, count)
        sums = state.epoch_sums[epoch - first_epoch]
        rate = rate_at(config.schedule, step)
        mean = 1 / (end - start)

        part = start
        while part < end:  # a batch that is larger than the workspace adds up its gradient in parts
            rows = view(state.order, part, (min(workspace.capacity, end - part),))
            dropout = Dropout(
                config.dropout,
                config.text_dropout,
                random_bits(random_bits(learner.seed, 2 * step + 1), part - start),
            )
            y = after(last, workspace.outputs, workspace.capacity, len(rows))
            delta = after(last, workspace.deltas, workspace.capacity, len(rows))
            t = view(learner.batch_targets, 0, y.shape)

            _prefetch(inputs, targets, rows)
            prefetch_tables(network, learner, inputs.codes, rows)
            forward(network, parameters, inputs, rows, workspace, dropout)
            _add_to_sums(config.loss, y, targets, rows, t, learner.row_weights, sums)
            if not sums[LOSS] < np.inf:  # np.isfinite is x - x == 0, which `reassoc` may fold away
                return step
            _record_outputs(y, state.answers, part)

            _output_delta(config, last.activation, targets, y, t, learner.row_weights, delta)
            sink = (
                GradientSink(parameters, -rate * mean, True)
                if in_place
                else GradientSink(learner.gradient, 1.0, part > start)
            )
            backward(network, parameters, inputs, rows, workspace, dropout, sink)
            if network.text.width:
                update_terms(network, learner, inputs.bags, rows, workspace, dropout, rate * config.text_rate)
            part += len(rows)

        if not in_place:
            batch_rows = view(state.order, start, (end - start,))
            apply_gradient(
                network, learner, config, inputs.codes, batch_rows, rate, step, workspace.scratch.thread_pool
            )
        if config.averaging:
            update_average(network, learner, config, step)
        if not is_tiny or step % 16 == 0:
            offer_core(workspace.scratch.thread_pool)
        start = end
        if start == count:
            epoch += 1
            start = 0
    if config.averaging:
        complete_average(network, learner)
    return end_step


@spliced
def _order_epoch(state: EpochState, kind: int, seed: int, epoch: int) -> None:
    if state.ordered_epoch[0] != epoch:
        order_rows(kind, state.rows, random_bits(seed, 2 * epoch), state.order)
        state.ordered_epoch[0] = epoch


@spliced
def _prefetch(inputs: Inputs, targets: Targets, rows: Vector) -> None:
    if len(rows) >= _FEWEST_TO_PREFETCH:
        prefetch_batch(inputs.codes, rows)
        prefetch_batch(inputs.positions, rows)
        if inputs.dense.shape[1] < WIDE_ROW:
            prefetch_batch(inputs.dense, rows)
        prefetch_batch(targets.values, rows)


@spliced
def _record_outputs(y: Matrix, outputs: Matrix, first_row: int) -> None:
    if len(outputs):
        copy(flat(y), view(outputs, first_row * y.shape[1], (y.size,)))


@spliced
def _output_delta(
    config: TrainConfig,
    activation: int,
    targets: Targets,
    y: Matrix,
    t: Matrix,
    weights: Vector,
    delta: Matrix,
) -> None:
    """dL/dz of the output layer."""
    if config.label_smoothing:  # the outputs are one multiclass choice, or each is binary
        one_choice = len(targets.labels) > 0 or activation == SOFTMAX
        smooth_labels(flat(t), config.label_smoothing, t.shape[1] if one_choice else 2)
    if cancels(config.loss, activation):
        cancelled_backward(config.loss, y, t, delta)
    else:
        loss_backward(config.loss, flat(y), flat(t), flat(delta))
        activate_backward(activation, y, delta)
    if len(targets.weights):
        _apply_weights(delta, weights)


@entry
def measure(
    loss: int, y: Matrix, targets: Targets, rows: Vector, t: Matrix, weights: Vector
) -> tuple[float, float, float]:
    """The sums of loss, score and weight for outputs y. `t` and `weights` are scratch space."""
    short_loops()
    _gather_targets(targets, rows, t, weights)
    total = 0.0
    for i in range(len(rows)):
        total += weights[i]
    return total_loss(loss, y, t, weights), total_score(targets.score, y, t, weights, targets.units), total


@spliced
def _add_to_sums(
    loss: int, y: Matrix, targets: Targets, rows: Vector, t: Matrix, weights: Vector, sums: Vector
) -> None:
    _gather_targets(targets, rows, t, weights)
    sums[LOSS] += total_loss(loss, y, t, weights)
    sums[SCORE] += total_score(targets.score, y, t, weights, targets.units)
    for i in range(len(rows)):
        sums[WEIGHT] += weights[i]


@spliced
def _gather_targets(targets: Targets, rows: Vector, t: Matrix, weights: Vector) -> None:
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
def _apply_weights(delta: Matrix, weights: Vector) -> None:
    for i in range(len(delta)):
        for j in range(delta.shape[1]):
            delta[i, j] *= weights[i]
