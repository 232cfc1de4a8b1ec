"""The forward pass and the backward pass, over a batch of rows."""

import numpy as np

from backpropd.nn import embedding
from backpropd.nn.activation import activate, activate_backward
from backpropd.nn.bags import add_columns, sum_bags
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
)
from backpropd.nn.fast.matmul import GradientSink, affine, affine_backward, affine_gradient
from backpropd.nn.fast.parallel import offer_core
from backpropd.nn.network import (
    Inputs,
    Network,
    Workspace,
    after,
    bag_sums,
    before,
    biases,
    category_table,
    knot_value_table,
    term_table,
    weights,
)
from backpropd.nn.randomness import Dropout, drop, random_bits, rescale

WIDE_ROW = 256  # numbers. A batch of such rows would not fit the cache, so each is prefetched in turn.


@spliced
def forward(
    network: Network, parameters: Vector, inputs: Inputs, rows: Vector, workspace: Workspace, dropout: Dropout
) -> None:
    """Compute every layer's outputs for these rows of `inputs`, into the workspace."""
    count = len(rows)
    last = len(network.layers) - 1
    table = category_table(network, parameters)
    knot_values = knot_value_table(network, parameters)
    x = before(network.layers[0], workspace.outputs, workspace.capacity, count)
    text = network.text
    sums = bag_sums(network, workspace, count)
    if _has_learnt_inputs(network, inputs):
        clear(flat(x))
    if text.width:
        sum_bags(term_table(network, parameters), inputs.bags, rows, dropout, workspace.kept, sums)
        add_columns(sums, 0, x, text.first_input, text.width)
    if network.embedded:
        embedding.look_up(table, inputs.codes, rows, x, inputs.dense.shape[1], network.width)
        embedding.interpolate(knot_values, network.knot_row_starts, inputs.positions, rows, x)
    for i in range(count):
        if inputs.dense.shape[1] >= WIDE_ROW and i + 1 < count:
            prefetch(inputs.dense[rows[i + 1]])
        copy(inputs.dense[rows[i]], x[i])

    for index in range(last + 1):
        layer = network.layers[index]
        y = after(layer, workspace.outputs, workspace.capacity, count)
        affine(x, weights(layer, parameters), biases(layer, parameters), y, workspace.scratch)  # x @ W + b
        if index == 0 and len(table) and not network.embedded:  # one-hot inputs
            embedding.look_up(table, inputs.codes, rows, y, 0, 0)
        if index == last and text.direct:
            add_columns(sums, text.width, y, 0, text.direct)
        activate(layer.activation, y)
        if dropout.rate and index < last:
            drop(flat(y), dropout.rate, random_bits(dropout.key, index), 1 / (1 - dropout.rate))
        x = y


@spliced
def backward(
    network: Network,
    parameters: Vector,
    inputs: Inputs,
    rows: Vector,
    workspace: Workspace,
    dropout: Dropout,
    sink: GradientSink,
) -> None:
    """Carry the output layer's delta back, and put each gradient in its place in the sink.

    A layer's weights are read before its gradient is written, so the sink may be `parameters` itself. The
    tables' gradients are always added, unscaled.
    """
    count = len(rows)
    gradient = sink.numbers
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        x = before(layer, workspace.outputs, workspace.capacity, count)
        delta = after(layer, workspace.deltas, workspace.capacity, count)
        error = before(layer, workspace.deltas, workspace.capacity, count)

        # dL/dx = delta @ W.T, and dL/dW = x.T @ delta. A bias is a weight whose input is always 1.
        if index > 0 or _has_learnt_inputs(network, inputs):
            affine_backward(delta, weights(layer, parameters), error, workspace.scratch)
        affine_gradient(x, delta, weights(layer, gradient), biases(layer, gradient), sink, workspace.scratch)

        if index > 0:
            if dropout.rate:  # dropped neurons get no error, and the others' outputs are unscaled again
                drop(flat(error), dropout.rate, random_bits(dropout.key, index - 1), 1 / (1 - dropout.rate))
                rescale(flat(x), 1 - dropout.rate)
            activate_backward(network.layers[index - 1].activation, x, error)
        elif network.embedded:
            table = category_table(network, gradient)
            knot_values = knot_value_table(network, gradient)
            embedding.look_up_backward(table, inputs.codes, rows, error, inputs.dense.shape[1], network.width)
            embedding.interpolate_backward(
                knot_values, network.knot_row_starts, inputs.positions, rows, error
            )
        elif network.category_rows:
            embedding.look_up_backward(category_table(network, gradient), inputs.codes, rows, delta, 0, 0)


@spliced
def _has_learnt_inputs(network: Network, inputs: Inputs) -> bool:
    """Whether embeddings enter the first layer. An embedded network may have nothing to look up."""
    return bool(network.layers[0].inputs > inputs.dense.shape[1])


@entry
def predict(
    network: Network, members: Matrix, inputs: Inputs, rows: Vector, workspace: Workspace, out: Matrix
) -> bool:
    """out = the mean of the members' outputs for these rows. Returns whether all of it is finite."""
    short_loops()
    total = 0.0
    clear(flat(out))
    for member in range(len(members)):
        for start in range(0, len(rows), workspace.capacity):
            chunk = view(rows, start, (min(workspace.capacity, len(rows) - start),))
            forward(network, members[member], inputs, chunk, workspace, Dropout(0.0, 0.0, np.uint64(0)))
            y = flat(after(network.layers[-1], workspace.outputs, workspace.capacity, len(chunk)))
            total += _add(y, 1 / len(members), view(out, start * out.shape[1], y.shape))
            offer_core(workspace.scratch.thread_pool)
    return bool(abs(total) < np.inf)


@kernel
def _add(y: Vector, share: float, mean: Vector) -> float:
    total = 0.0
    for i in range(len(y)):
        mean[i] += y.dtype.type(share) * y[i]
        total += y[i]
    return total
