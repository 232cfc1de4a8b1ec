"""One network in training, and how a batch's gradient changes each of its parts."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.bags import add_columns, descend_bags
from backpropd.nn.embedding import draw_curves, draw_curves_backward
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
    curve_table,
    rise_table,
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
    squared_length,
    update,
)
from backpropd.nn.randomness import Dropout

# A larger table is updated lazily: a step touches only the rows of the categories in its batch.
LAZY_ROWS = 1024
_AVERAGE_EVERY = 4  # steps
_MOST_AVERAGED = 2**16  # values of categories
RISE_RATE = 1 / 8  # of the embedding rate, since one rise moves many knots
TERM_EMBEDDING_RATE = 1 / 3  # of the text rate: what goes through the layers is magnified by them


class Recipe(NamedTuple):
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
    """One network in training. Its future depends only on the step and on its first four fields."""

    seed: int
    parameters: Vector
    moments: Matrix  # [2, size]
    average: Vector  # of the parameters over recent steps. May be empty.
    gradient: Vector  # of all but the terms
    term_rates: Vector  # for each value in a term's row
    wanted: Vector  # the batch's targets
    row_weights: Vector
    touched: Vector  # int32: the lazy rows of this step
    marks: Vector  # bool: whether each row is among them


def new_learner(
    network: Network, seed: int, parameters: Vector, moments: Matrix, average: Vector, space: Workspace
) -> Learner:
    dtype, lazy = parameters.dtype, network.category_rows * (network.category_rows > LAZY_ROWS)
    return Learner(
        seed,
        parameters,
        moments,
        average,
        zeros(network.text.start, dtype),
        zeros(network.text.width + network.text.direct, dtype),
        zeros(space.capacity * int(network.layers[-1].neurons), dtype),
        np.ones(space.capacity, dtype),
        np.zeros(lazy, np.int32),
        np.zeros(lazy, np.bool_),
    )


@spliced
def steps_in_place(network: Network, recipe: Recipe, space: Workspace) -> bool:
    """Plain descent needs no gradient of its own: the backward pass can add -rate·gradient to the weights."""
    plain = (
        recipe.optimizer.kind == SGD and not recipe.optimizer.weight_decay and not recipe.optimizer.clip_norm
    )
    return (
        plain and not recipe.sparsity and network.layers[0].start == 0 and recipe.batch_size <= space.capacity
    )


@spliced
def ready_tables(network: Network, learner: Learner, codes: Matrix, rows: Vector) -> None:
    if len(learner.marks):
        prefetch_rows(category_table(network, learner.parameters), codes, rows)
        prefetch_rows(category_table(network, learner.gradient), codes, rows)


@spliced
def teach_terms(
    network: Network,
    learner: Learner,
    bags: Bags,
    rows: Vector,
    space: Workspace,
    dropout: Dropout,
    rate: float,
) -> None:
    """After a backward pass, gather the errors from where the bags' sums went, and descend."""
    text, errors = network.text, bag_sums(network, space, len(rows))
    clear(flat(errors))
    add_columns(
        before(network.layers[0], space.deltas, space.capacity, len(rows)),
        text.first_input,
        errors,
        0,
        text.width,
    )
    add_columns(
        after(network.layers[-1], space.deltas, space.capacity, len(rows)), 0, errors, text.width, text.direct
    )
    for j in range(len(learner.term_rates)):
        learner.term_rates[j] = rate * TERM_EMBEDDING_RATE if j < text.width else rate
    table, squares = term_table(network, learner.parameters), term_table(network, learner.moments[1])
    descend_bags(table, squares, bags, rows, dropout, space.kept, errors, learner.term_rates)


@spliced
def apply_gradient(
    network: Network,
    learner: Learner,
    recipe: Recipe,
    codes: Matrix,
    rows: Vector,
    rate: float,
    step: int,
    crew: Vector,
) -> None:
    """Apply the gradient, summed over `rows`, and leave the table's part of it at zero."""
    optimizer, gradient, width = recipe.optimizer, learner.gradient, network.width
    rises, errors = rise_table(network, learner.parameters), curve_table(network, gradient)
    if len(rises):
        draw_curves_backward(rises, network.curve_starts, errors, rise_table(network, gradient))
        clear(flat(errors))
    lazy = list_touched(codes, rows, learner.touched, learner.marks) if len(learner.marks) else 0
    lazy_end, rises_start = len(learner.marks) * width, network.category_rows * width

    scale = 1 / len(rows)
    if optimizer.clip_norm:
        total = squared_length(view(gradient, lazy_end, (len(gradient) - lazy_end,)))
        for i in range(lazy):
            total += squared_length(view(gradient, learner.touched[i] * width, (width,)))
        scale = min(scale, optimizer.clip_norm / np.sqrt(total))

    correction = corrections(optimizer, step)
    table_rate = rate * recipe.embedding_rate if network.embedded else rate
    for span in range(lazy + 3):  # each touched category or else all of them, the rises, and the layers
        if span < lazy:
            start, size, own_rate = learner.touched[span] * width, width, table_rate
            ahead = learner.touched[min(span + 8, lazy - 1)] * width
            prefetch(view(learner.moments, ahead, (width,)))
            prefetch(view(learner.moments, network.size + ahead, (width,)))
        elif span == lazy:
            start, size, own_rate = lazy_end, rises_start - lazy_end, table_rate
        elif span == lazy + 1:
            start, size, own_rate = rises_start, rises.size, table_rate * RISE_RATE
        else:
            start, size, own_rate = network.layers[0].start, len(gradient) - network.layers[0].start, rate
        w, g = view(learner.parameters, start, (size,)), view(gradient, start, (size,))
        m, v = view(learner.moments, start, (size,)), view(learner.moments, network.size + start, (size,))
        blocks = (size + UPDATE_BLOCK - 1) // UPDATE_BLOCK
        update(crew, blocks, (optimizer, own_rate, correction, scale, w, g, m, v))
        if span <= lazy:
            clear(g)
    if recipe.sparsity:
        _shrink_columns(network, learner.parameters, codes.shape[1], rate * recipe.sparsity)
    if len(rises):
        draw_curves(rises, network.curve_starts, curve_table(network, learner.parameters))


@spliced
def _shrink_columns(network: Network, parameters: Vector, categories: int, pull: float) -> None:
    """Group lasso: the first layer's weights from each column shrink together, so that idle ones drop out."""
    layer, text, width = network.layers[0], network.text, network.width * network.embedded
    row, dense = 0, text.first_input - categories * width
    while row < layer.inputs:
        rows = 1 if row < dense else width
        if row == text.first_input and text.width:
            rows = text.width
        else:
            shrink(view(parameters, layer.start + row * layer.neurons, (rows * layer.neurons,)), pull)
        row += rows


@spliced
def update_average(network: Network, learner: Learner, recipe: Recipe, step: int) -> None:
    """Polyak averaging, which evens out the noise of single steps. `averaging` lengthens its memory."""
    if step % _AVERAGE_EVERY == _AVERAGE_EVERY - 1 or step == recipe.schedule.steps - 1:
        start, end = _averaged(network)
        share = min(1.0, _AVERAGE_EVERY / (recipe.averaging * (step + _AVERAGE_EVERY)))
        move_towards(
            view(learner.average, start, (end - start,)),
            view(learner.parameters, start, (end - start,)),
            share,
        )


@spliced
def complete_average(network: Network, learner: Learner) -> None:
    """Large tables would cost more to average than to train, so their latest values stand for them."""
    start, end = _averaged(network)
    copy(view(learner.parameters, 0, (start,)), learner.average)
    copy(
        view(learner.parameters, end, (network.size - end,)),
        view(learner.average, end, (network.size - end,)),
    )


@spliced
def _averaged(network: Network) -> tuple[int, int]:
    values = network.category_rows * network.width
    return values if values > _MOST_AVERAGED else 0, network.text.start
