"""One network in training, and how a batch's gradient changes each of its parts."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.bags import add_columns, descend_bags
from backpropd.nn.embedding import accumulate_knot_values, accumulate_knot_values_backward
from backpropd.nn.fast.jit import (
    Matrix,
    Vector,
    clear,
    copy,
    flat,
    prefetch,
    spliced,
    view,
    zeros,
)
from backpropd.nn.fast.sparse import list_touched, prefetch_rows
from backpropd.nn.network import (
    Bags,
    Network,
    Workspace,
    after,
    bag_sums,
    before,
    category_table,
    knot_increment_table,
    knot_value_table,
    term_table,
)
from backpropd.nn.optimizer import (
    SGD,
    UPDATE_BLOCK,
    Optimizer,
    Schedule,
    corrections,
    move_towards,
    shrink,
    squared_norm,
    update,
)
from backpropd.nn.randomness import Dropout

# A larger table is updated lazily: a step touches only the rows of the categories in its batch.
LAZY_ROWS = 1024
_AVERAGE_EVERY = 4  # steps
_MAX_AVERAGED = 2**16  # values of categories
INCREMENT_RATE = 1 / 8  # of the embedding rate, since one increment moves many knots
TERM_EMBEDDING_RATE = 1 / 3  # of the text rate, since the layers amplify these values


class TrainConfig(NamedTuple):
    loss: int
    batch_size: int
    order: int
    dropout: float
    label_smoothing: float
    embedding_rate: float  # as a multiple of the rate
    optimizer: Optimizer
    schedule: Schedule
    text_dropout: float = 0.0
    text_rate: float = 0.0  # as a multiple of the rate
    averaging: float = 0.0  # see `update_average`
    sparsity: float = 0.0  # see `_shrink_columns`


class Learner(NamedTuple):
    """One network in training. The step and the first four fields are all that a checkpoint needs."""

    seed: int
    parameters: Vector
    moments: Matrix  # [2, size]
    average: Vector  # of the parameters over recent steps. May be empty.
    gradient: Vector  # of all but the terms
    term_rates: Vector  # for each value in a term's row
    batch_targets: Vector
    row_weights: Vector
    touched: Vector  # int32: the lazy rows of this step
    is_touched: Vector  # bool: whether each row is among them


def new_learner(
    network: Network, seed: int, parameters: Vector, moments: Matrix, average: Vector, workspace: Workspace
) -> Learner:
    dtype = parameters.dtype
    lazy = network.category_rows if network.category_rows > LAZY_ROWS else 0
    return Learner(
        seed,
        parameters,
        moments,
        average,
        zeros(network.text.start, dtype),
        zeros(network.text.width + network.text.direct, dtype),
        zeros(workspace.capacity * int(network.layers[-1].neurons), dtype),
        np.ones(workspace.capacity, dtype),
        np.zeros(lazy, np.int32),
        np.zeros(lazy, np.bool_),
    )


@spliced
def steps_in_place(network: Network, config: TrainConfig, workspace: Workspace) -> bool:
    """Plain descent needs no gradient of its own: the backward pass can add -rate·gradient to the weights."""
    plain = (
        config.optimizer.kind == SGD and not config.optimizer.weight_decay and not config.optimizer.clip_norm
    )
    return (
        plain
        and not config.sparsity
        and network.layers[0].start == 0
        and config.batch_size <= workspace.capacity
    )


@spliced
def prefetch_tables(network: Network, learner: Learner, codes: Matrix, rows: Vector) -> None:
    if len(learner.is_touched):
        prefetch_rows(category_table(network, learner.parameters), codes, rows)
        prefetch_rows(category_table(network, learner.gradient), codes, rows)


@spliced
def update_terms(
    network: Network,
    learner: Learner,
    bags: Bags,
    rows: Vector,
    workspace: Workspace,
    dropout: Dropout,
    rate: float,
) -> None:
    """After a backward pass, gather the errors from where the bags' sums went, and descend."""
    text = network.text
    errors = bag_sums(network, workspace, len(rows))
    clear(flat(errors))
    add_columns(
        before(network.layers[0], workspace.deltas, workspace.capacity, len(rows)),
        text.first_input,
        errors,
        0,
        text.width,
    )
    add_columns(
        after(network.layers[-1], workspace.deltas, workspace.capacity, len(rows)),
        0,
        errors,
        text.width,
        text.direct,
    )
    for j in range(len(learner.term_rates)):
        learner.term_rates[j] = rate * TERM_EMBEDDING_RATE if j < text.width else rate
    table = term_table(network, learner.parameters)
    squares = term_table(network, learner.moments[1])
    descend_bags(table, squares, bags, rows, dropout, workspace.kept, errors, learner.term_rates)


@spliced
def apply_gradient(
    network: Network,
    learner: Learner,
    config: TrainConfig,
    codes: Matrix,
    rows: Vector,
    rate: float,
    step: int,
    pool: Vector,
) -> None:
    """Apply the gradient, summed over `rows`, and leave the table's part of it at zero."""
    optimizer = config.optimizer
    gradient = learner.gradient
    width = network.width
    increments = knot_increment_table(network, learner.parameters)
    errors = knot_value_table(network, gradient)
    if len(increments):
        accumulate_knot_values_backward(
            increments, network.knot_row_starts, errors, knot_increment_table(network, gradient)
        )
        clear(flat(errors))
    lazy = list_touched(codes, rows, learner.touched, learner.is_touched) if len(learner.is_touched) else 0
    lazy_end = len(learner.is_touched) * width
    increments_start = network.category_rows * width

    scale = 1 / len(rows)
    if optimizer.clip_norm:
        scale = min(scale, optimizer.clip_norm / np.sqrt(_squared_gradient_norm(learner, lazy, width)))

    correction = corrections(optimizer, step)
    table_rate = rate * config.embedding_rate if network.embedded else rate
    # The spans are each touched category or else all of them, then the increments, then the layers.
    for span in range(lazy + 3):
        if span < lazy:
            start = learner.touched[span] * width
            size = width
            own_rate = table_rate
            ahead = learner.touched[min(span + 8, lazy - 1)] * width
            prefetch(view(learner.moments, ahead, (width,)))
            prefetch(view(learner.moments, network.size + ahead, (width,)))
        elif span == lazy:
            start = lazy_end
            size = increments_start - lazy_end
            own_rate = table_rate
        elif span == lazy + 1:
            start = increments_start
            size = increments.size
            own_rate = table_rate * INCREMENT_RATE
        else:
            start = network.layers[0].start
            size = len(gradient) - network.layers[0].start
            own_rate = rate
        w = view(learner.parameters, start, (size,))
        g = view(gradient, start, (size,))
        m = view(learner.moments, start, (size,))
        v = view(learner.moments, network.size + start, (size,))
        blocks = (size + UPDATE_BLOCK - 1) // UPDATE_BLOCK
        update(pool, blocks, (optimizer, own_rate, correction, scale, w, g, m, v))
        if span <= lazy:
            clear(g)
    if config.sparsity:
        _shrink_columns(network, learner.parameters, codes.shape[1], rate * config.sparsity)
    if len(increments):
        accumulate_knot_values(
            increments, network.knot_row_starts, knot_value_table(network, learner.parameters)
        )


@spliced
def _squared_gradient_norm(learner: Learner, lazy: int, width: int) -> float:
    """Of a lazy table, only the `lazy` touched rows have a gradient."""
    gradient = learner.gradient
    lazy_end = len(learner.is_touched) * width
    total = squared_norm(view(gradient, lazy_end, (len(gradient) - lazy_end,)))
    for i in range(lazy):
        total += squared_norm(view(gradient, learner.touched[i] * width, (width,)))
    return total


@spliced
def _shrink_columns(network: Network, parameters: Vector, categories: int, pull: float) -> None:
    """Group lasso: the first layer's weights from each column shrink together, so unused ones reach 0."""
    layer = network.layers[0]
    text = network.text
    width = network.width if network.embedded else 0
    row = 0
    dense = text.first_input - categories * width
    while row < layer.inputs:
        rows = 1 if row < dense else width
        if row == text.first_input and text.width:
            rows = text.width
        else:
            shrink(view(parameters, layer.start + row * layer.neurons, (rows * layer.neurons,)), pull)
        row += rows


@spliced
def update_average(network: Network, learner: Learner, config: TrainConfig, step: int) -> None:
    """Polyak averaging, which evens out the noise of single steps. `averaging` lengthens its memory."""
    if step % _AVERAGE_EVERY == _AVERAGE_EVERY - 1 or step == config.schedule.steps - 1:
        start, end = _averaged(network)
        share = min(1.0, _AVERAGE_EVERY / (config.averaging * (step + _AVERAGE_EVERY)))
        move_towards(
            view(learner.average, start, (end - start,)),
            view(learner.parameters, start, (end - start,)),
            share,
        )


@spliced
def complete_average(network: Network, learner: Learner) -> None:
    """Copy in the latest values of large tables, which would cost more to average than to train."""
    start, end = _averaged(network)
    copy(view(learner.parameters, 0, (start,)), learner.average)
    copy(
        view(learner.parameters, end, (network.size - end,)),
        view(learner.average, end, (network.size - end,)),
    )


@spliced
def _averaged(network: Network) -> tuple[int, int]:
    """The start and end of the parameters that are averaged."""
    values = network.category_rows * network.width
    start = values if values > _MAX_AVERAGED else 0
    return start, network.text.start
