"""One network in training, and how a batch's gradient changes each of its parts."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.embedding import draw_curves, draw_curves_backward
from backpropd.nn.fast.jit import Matrix, Vector, clear, flat, prefetch, spliced, view, zeros
from backpropd.nn.fast.sparse import list_touched, prefetch_rows
from backpropd.nn.network import Network, Workspace, category_table, curve_table, rise_table
from backpropd.nn.optimizer import SGD, UPDATE_BLOCK, Optimizer, Schedule, corrections, squared_length, update

# A larger table is updated lazily: a step touches only the rows of the categories in its batch.
LAZY_ROWS = 1024
RISE_RATE = 1 / 8  # of the embedding rate, since one rise moves many knots


class Recipe(NamedTuple):
    loss: int
    batch_size: int
    order: int
    dropout: float
    label_smoothing: float
    embedding_rate: float  # as a multiple of the rate
    optimizer: Optimizer
    schedule: Schedule


class Learner(NamedTuple):
    """One network in training. Its future depends only on `seed`, `parameters`, `moments` and the step."""

    seed: int
    parameters: Vector
    moments: Matrix  # [2, size]
    gradient: Vector
    wanted: Vector  # the batch's targets
    row_weights: Vector
    touched: Vector  # int32: the lazy rows of this step
    marks: Vector  # bool: whether each row is among them


def new_learner(
    network: Network, seed: int, parameters: Vector, moments: Matrix, space: Workspace
) -> Learner:
    dtype, lazy = parameters.dtype, network.category_rows * (network.category_rows > LAZY_ROWS)
    return Learner(
        seed,
        parameters,
        moments,
        zeros(network.size, dtype),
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
    return plain and network.layers[0].start == 0 and recipe.batch_size <= space.capacity


@spliced
def ready_tables(network: Network, learner: Learner, codes: Matrix, rows: Vector) -> None:
    if len(learner.marks):
        prefetch_rows(category_table(network, learner.parameters), codes, rows)
        prefetch_rows(category_table(network, learner.gradient), codes, rows)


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
        total = squared_length(view(gradient, lazy_end, (network.size - lazy_end,)))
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
            start, size, own_rate = network.layers[0].start, network.size - network.layers[0].start, rate
        w, g = view(learner.parameters, start, (size,)), view(gradient, start, (size,))
        m, v = view(learner.moments, start, (size,)), view(learner.moments, network.size + start, (size,))
        blocks = (size + UPDATE_BLOCK - 1) // UPDATE_BLOCK
        update(crew, blocks, (optimizer, own_rate, correction, scale, w, g, m, v))
        if span <= lazy:
            clear(g)
    if len(rises):
        draw_curves(rises, network.curve_starts, curve_table(network, learner.parameters))
