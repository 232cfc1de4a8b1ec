"""The forward pass and the backward pass, over a batch of rows."""

import numpy as np

from backpropd.nn import embedding
from backpropd.nn.activation import activate, activate_backward
from backpropd.nn.fast.jit import (
    Matrix,
    Vector,
    clear,
    copy,
    entry,
    flat,
    kernel,
    short_loops,
    spliced,
    view,
    viewer,
)
from backpropd.nn.fast.matmul import product, product_transposed
from backpropd.nn.network import (
    Inputs,
    Network,
    Work,
    after,
    before,
    biases,
    category_table,
    curve_table,
    weights,
)
from backpropd.nn.randomness import draw, drop, rescale


@spliced
def forward(
    network: Network,
    parameters: Vector,
    inputs: Inputs,
    rows: Vector,
    work: Work,
    dropout: float,
    key: np.uint64,
) -> None:
    """Compute every layer's outputs for these rows of `inputs`, into `work`."""
    count, last = len(rows), len(network.layers) - 1
    table = category_table(network, parameters)
    x = before(network.layers[0], work.outputs, work.capacity, count)
    if network.embedded:
        clear(flat(x))
        embedding.look_up(table, inputs.codes, rows, x, inputs.dense.shape[1], network.width)
        embedding.interpolate(
            curve_table(network, parameters), network.curve_starts, inputs.positions, rows, x
        )
    for i in range(count):
        copy(inputs.dense[rows[i]], x[i])

    for index in range(last + 1):
        layer = network.layers[index]
        y = after(layer, work.outputs, work.capacity, count)
        product(
            x, weights(layer, parameters), y, biases(layer, parameters), 1.0, work.blas_from, work.crew
        )  # x·W + b
        if index == 0 and len(table) and not network.embedded:
            embedding.look_up(table, inputs.codes, rows, y, 0, 0)
        if len(work.net_inputs):
            copy(flat(y), flat(after(layer, work.net_inputs, work.capacity, count)))
        activate(layer.activation, y)
        if dropout and index < last:
            drop(flat(y), dropout, draw(key, index), 1 / (1 - dropout))
        x = y


@spliced
def backward(
    network: Network,
    parameters: Vector,
    inputs: Inputs,
    rows: Vector,
    work: Work,
    dropout: float,
    key: np.uint64,
    ones: Vector,
    out: Vector,
    scale: float,
    add: bool,
) -> None:
    """Carry the output layer's delta back, and set `out` to scale · gradient, or `add` that to it.

    A layer's weights are read before its part of `out` is written, so `out` may be `parameters` itself. The
    table's gradient is always added, unscaled.
    """
    count = len(rows)
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        x = before(layer, work.outputs, work.capacity, count)
        delta = after(layer, work.deltas, work.capacity, count)
        error = before(layer, work.deltas, work.capacity, count)
        if index > 0 or network.embedded:  # dL/dx = delta·Wᵀ
            product_transposed(
                delta, weights(layer, parameters), error, work.spare, work.blas_from, work.crew
            )

        # dL/dW = xᵀ·delta. A bias is a weight whose input is always 1.
        d_weights, d_biases = weights(layer, out), biases(layer, out)
        product(x.T, delta, d_weights, _if(add, d_weights), scale, work.blas_from, work.crew)
        product(
            view(ones, 0, (layer.biases, count)), delta, d_biases, _if(add, d_biases), scale, 2**62, work.crew
        )

        if index > 0:
            if len(work.errors):
                copy(flat(error), flat(before(layer, work.errors, work.capacity, count)))
            if dropout:  # a dropped neuron has no error; the others' outputs return to their own scale
                drop(flat(error), dropout, draw(key, index - 1), 1 / (1 - dropout))
                rescale(flat(x), 1 - dropout)
            activate_backward(network.layers[index - 1].activation, x, error)
        elif network.embedded:
            table, start = category_table(network, out), inputs.dense.shape[1]
            embedding.look_up_backward(table, inputs.codes, rows, error, start, network.width)
            curves = curve_table(network, out)
            embedding.interpolate_backward(curves, network.curve_starts, inputs.positions, rows, error)
        elif network.category_rows:
            table = category_table(network, out)
            embedding.look_up_backward(table, inputs.codes, rows, delta, 0, 0)


@viewer
def _if(wanted: bool, matrix: Matrix) -> Matrix:
    return view(matrix, 0, (len(matrix) * wanted, matrix.shape[1]))


@entry
def predict(network: Network, members: Matrix, inputs: Inputs, rows: Vector, work: Work, out: Matrix) -> bool:
    """out = the mean of the members' outputs for these rows. Returns whether all of it is finite."""
    short_loops()
    total = 0.0
    clear(flat(out))
    for member in range(len(members)):
        for start in range(0, len(rows), work.capacity):
            some = view(rows, start, (min(work.capacity, len(rows) - start),))
            forward(network, members[member], inputs, some, work, 0.0, np.uint64(0))
            y = flat(after(network.layers[-1], work.outputs, work.capacity, len(some)))
            total += _add(y, 1 / len(members), view(out, start * out.shape[1], y.shape))
    return bool(abs(total) < np.inf)


@kernel
def _add(y: Vector, share: float, mean: Vector) -> float:
    total = 0.0
    for i in range(len(y)):
        mean[i] += y.dtype.type(share) * y[i]
        total += y[i]
    return total
