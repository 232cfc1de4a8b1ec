"""Gradient descent: pick rows, go forward, measure the loss, go backward, update. Then again."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.activation import SOFTMAX, activate_backward
from backpropd.nn.backprop import backward, forward
from backpropd.nn.embedding import draw_curves, draw_curves_backward
from backpropd.nn.fast.jit import (
    Matrix,
    Vector,
    clear,
    copy,
    entry,
    flat,
    kernel,
    prefetch,
    short_loops,
    spliced,
    view,
    zeros,
)
from backpropd.nn.loss import cancelled_backward, cancels, loss_backward, smooth, total_loss, total_score
from backpropd.nn.network import Inputs, Network, Work, after, category_table, curve_table, rise_table
from backpropd.nn.optimizer import (
    SGD,
    UPDATE_BLOCK,
    Optimizer,
    Schedule,
    corrections,
    rate_at,
    squared_length,
    update,
)
from backpropd.nn.randomness import arrange, draw

LOSS, SCORE, WEIGHT = range(3)  # the columns of a tally

# A larger table is updated lazily: a step touches only the rows of the categories in its batch.
LAZY_ROWS = 1024
_RISE_RATE = 1 / 8  # of the embedding rate, since one rise moves many knots


class Targets(NamedTuple):
    """What the network should answer for each row, and how much that matters."""

    values: Matrix  # [rows, outputs], unless there are labels
    labels: Vector  # int32: the one output that should be 1. May be empty.
    weights: Vector  # with a mean of 1. May be empty.
    score: int  # see `total_score`
    units: Vector  # float64: the user's units in one unit of each output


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
    ones: Vector
    touched: Vector  # int32: the lazy rows of this step
    marks: Vector  # bool: whether each row is among them


class Course(NamedTuple):
    """The rows to learn from, and what comes of it."""

    rows: Vector  # int32
    order: Vector  # `rows`, as arranged for epoch `arranged[0]`
    arranged: Vector
    origin: int  # the step at which the first epoch began
    tallies: Matrix  # sums for each epoch of one call, added to what is there
    answers: Matrix  # each row's outputs before its step. May be empty.


def new_learner(network: Network, seed: int, parameters: Vector, moments: Matrix, work: Work) -> Learner:
    dtype, lazy = parameters.dtype, network.category_rows * (network.category_rows > LAZY_ROWS)
    return Learner(
        seed,
        parameters,
        moments,
        zeros(network.size, dtype),
        zeros(work.capacity * int(network.layers[-1].neurons), dtype),
        np.ones(work.capacity, dtype),
        np.ones(work.capacity, dtype),
        np.zeros(lazy, np.int32),
        np.zeros(lazy, np.bool_),
    )


def new_course(rows: Vector, epochs: int, answers: Matrix, origin: int = 0) -> Course:
    """A course on which one call of `train` may touch up to `epochs` epochs."""
    return Course(rows, rows.copy(), np.array([-1]), origin, np.zeros((epochs, 3)), answers)


@entry
def train(
    network: Network,
    learner: Learner,
    recipe: Recipe,
    inputs: Inputs,
    targets: Targets,
    course: Course,
    work: Work,
    first_step: int,
    end_step: int,
) -> int:
    """Take the steps up to `end_step`. Returns that, or the first step whose loss was not finite."""
    short_loops()
    parameters, optimizer, count = learner.parameters, recipe.optimizer, len(course.rows)
    first_epoch, batch = divmod(first_step - course.origin, -(-count // recipe.batch_size))
    epoch, start = first_epoch, batch * recipe.batch_size
    # Plain descent needs no gradient of its own: the backward pass can add -rate·gradient to the weights.
    simple = optimizer.kind == SGD and not optimizer.weight_decay and not optimizer.clip_norm
    direct = simple and network.layers[0].start == 0 and recipe.batch_size <= work.capacity
    last = network.layers[-1]

    for step in range(first_step, end_step):
        if course.arranged[0] != epoch:
            arrange(recipe.order, course.rows, draw(learner.seed, 2 * epoch), course.order)
            course.arranged[0] = epoch
        end, tally = min(start + recipe.batch_size, count), course.tallies[epoch - first_epoch]
        rate, mean = rate_at(recipe.schedule, step), 1 / (end - start)

        part = start
        while part < end:  # a batch that is larger than `work` adds up its gradient in parts
            rows = view(course.order, part, (min(work.capacity, end - part),))
            key = draw(draw(learner.seed, 2 * step + 1), part - start)  # of this part's dropout
            if len(learner.marks):
                _fetch_ahead(category_table(network, parameters), inputs.codes, rows)
                _fetch_ahead(category_table(network, learner.gradient), inputs.codes, rows)
            forward(network, parameters, inputs, rows, work, recipe.dropout, key)
            y = after(last, work.outputs, work.capacity, len(rows))
            t = view(learner.wanted, 0, y.shape)
            _tally(recipe.loss, y, targets, rows, t, learner.row_weights, tally)
            if not tally[LOSS] < np.inf:  # np.isfinite is x - x == 0, which `reassoc` may fold away
                return step
            if len(course.answers):
                copy(flat(y), view(course.answers, part * y.shape[1], (y.size,)))

            delta = after(last, work.deltas, work.capacity, len(rows))
            if recipe.label_smoothing:  # outputs are one choice among them, or each a yes or no
                one_choice = len(targets.labels) > 0 or last.activation == SOFTMAX
                smooth(flat(t), recipe.label_smoothing, last.neurons if one_choice else 2)
            if len(work.errors):
                loss_backward(recipe.loss, flat(y), flat(t), flat(after(last, work.errors, work.capacity, 1)))
            if cancels(recipe.loss, last.activation):
                cancelled_backward(recipe.loss, y, t, delta)
            else:
                loss_backward(recipe.loss, flat(y), flat(t), flat(delta))
                activate_backward(last.activation, y, delta)
            if len(targets.weights):
                _weigh(delta, learner.row_weights)

            out, scale = (parameters, -rate * mean) if direct else (learner.gradient, 1.0)
            add = direct or part > start
            backward(
                network, parameters, inputs, rows, work, recipe.dropout, key, learner.ones, out, scale, add
            )
            part += len(rows)

        if not direct:
            batch_rows = view(course.order, start, (end - start,))
            _descend(network, learner, recipe, inputs.codes, batch_rows, rate, step, work.crew)
        epoch, start = (epoch + 1, 0) if end == count else (epoch, end)
    return end_step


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


@spliced
def _descend(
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
    lazy = _touch(codes, rows, learner.touched, learner.marks) if len(learner.marks) else 0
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
            start, size, own_rate = rises_start, rises.size, table_rate * _RISE_RATE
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


@kernel
def _touch(codes: Matrix, rows: Vector, touched: Vector, marks: Vector) -> int:
    """List each table row that these rows look up, once. Returns how many there are."""
    short_loops()
    count = 0
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            if code >= 0 and not marks[code]:
                marks[code], touched[count] = True, code
                count += 1
    for i in range(count):
        marks[touched[i]] = False
    return count


@kernel
def _fetch_ahead(table: Matrix, codes: Matrix, rows: Vector) -> None:
    """A large table lies outside the cache. Asked for together, its rows arrive together."""
    short_loops()
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            prefetch(table[max(codes[rows[i], column], 0)])
