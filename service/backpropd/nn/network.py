"""A network's shape, the layout of its parameters, and the workspace for a pass through it.

All parameters are one flat vector: a table of categories, the increments of the piecewise-linear embeddings,
the knot values that follow from those, each layer's weights and biases, and last a table of terms. Gradients
and optimizer moments have the same layout, so one loop updates them all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from backpropd.nn.fast.jit import Array, Matrix, Vector, view, viewer, zeros
from backpropd.nn.fast.matmul import BLAS_FROM, Scratch
from backpropd.nn.fast.packed import new_packing
from backpropd.nn.fast.parallel import new_thread_pool

Layer = Any  # one record of `Network.layers`
_LAYER_FIELDS = ("inputs", "neurons", "activation", "biases", "start", "first_input", "first_neuron")
_LAYER = np.dtype((np.record, [(name, np.int64) for name in _LAYER_FIELDS]))
_ALIGNMENT = 16
MAX_DIRECT_OUTPUTS = 256  # outputs to which each term has weights of its own


class TextShape(NamedTuple):
    """The table of terms: see `bags`."""

    start: int
    terms: int
    width: int  # of what enters the first layer, or 0 in a network without texts
    direct: int  # and of what goes straight to the outputs
    first_input: int


class Network(NamedTuple):
    """The shape alone. Without embedding, the table's rows are first-layer weights of one-hot inputs."""

    layers: Array
    size: int  # of the flat vector, with its padding
    embedded: bool  # whether looked-up rows are inputs of the first layer, side by side
    width: int  # of the table
    category_rows: int  # the table's first rows
    knot_row_starts: Vector  # each embedded number's first row of increments or knot values, and the end
    text: TextShape


class Bags(NamedTuple):
    """Texts, each as its terms and their weights."""

    of_rows: Matrix  # int32: for each text column, a row's bag
    starts: Vector  # int64: where each bag starts in the next two, and the end
    terms: Vector  # uint32: rows of the table of terms
    weights: Vector  # float32


NO_BAGS = Bags(
    np.zeros((0, 0), np.int32), np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32)
)


class Inputs(NamedTuple):
    """Encoded rows."""

    dense: Matrix  # go straight into the first layer
    codes: Matrix  # int32: for each category column a row of the table, or -1 for none
    positions: Matrix  # for each embedded number a position among its knots, such as 2.5, or -1 for missing
    bags: Bags = NO_BAGS


class Workspace(NamedTuple):
    """Memory for one pass over up to `capacity` rows. One thread uses it at a time."""

    capacity: int
    outputs: Vector  # the first layer's inputs, then each layer's outputs
    deltas: Vector  # laid out like `outputs`
    sums: Vector  # of each row's bags, and then their errors
    kept: Vector  # int64: a run of a bag's places, after dropout
    scratch: Scratch


def build(
    dense: int,
    layers: Sequence[tuple[int, int, bool]],
    *,
    category_columns: int = 0,
    category_rows: int = 0,
    knots: Sequence[int] = (),
    embedding: int = 0,
    terms: int = 0,
    text_width: int = 0,
) -> Network:
    """Lay out `layers`, each (neurons, activation, biases). `knots` counts each embedded number's."""
    knot_row_starts = np.cumsum([0, *(count + 1 for count in knots)], dtype=np.int64)
    width = embedding or layers[0][0]
    start = (category_rows + 2 * int(knot_row_starts[-1])) * width
    text_input = dense + embedding * category_columns
    inputs = text_input + text_width + embedding * len(knots)
    first_input = 0
    records = np.zeros(len(layers), _LAYER)
    for index, (neurons, activation, biases) in enumerate(layers):
        start += -start % _ALIGNMENT
        records[index] = (inputs, neurons, activation, biases, start, first_input, first_input + inputs)
        start += (inputs + biases) * neurons
        first_input += inputs
        inputs = neurons
    direct = layers[-1][0] if text_width and layers[-1][0] <= MAX_DIRECT_OUTPUTS else 0
    text = TextShape(start + -start % _ALIGNMENT, terms, text_width, direct, text_input)
    end = text.start + terms * (text_width + direct)
    return Network(
        records, end + -end % _ALIGNMENT, embedding > 0, width, category_rows, knot_row_starts, text
    )


def parameter_count(network: Network) -> int:
    layers = network.layers
    rows = network.category_rows + int(network.knot_row_starts[-1])
    looked_up = rows * network.width + network.text.terms * (network.text.width + network.text.direct)
    return looked_up + int((layers["inputs"] + layers["biases"]) @ layers["neurons"])


def unit_count(network: Network) -> int:
    """How many values a pass computes for one row."""
    return int(network.layers[-1].first_neuron + network.layers[-1].neurons)


def new_workspace(
    network: Network,
    dtype: DTypeLike,
    rows: int,
    *,
    learns: bool,
    bfloat16: bool = False,
    blas_from: int = BLAS_FROM,
    packed_from: int | None = None,
) -> Workspace:
    """A workspace for `rows` rows, or for as many as fit in the processor's cache."""
    units = unit_count(network)
    capacity = max(1, min(rows, 1024, 2**24 // units))
    if capacity > 1:
        capacity += -capacity % _ALIGNMENT
    largest_layer = int((network.layers["inputs"] * network.layers["neurons"]).max())
    spare = zeros(min(largest_layer, blas_from) if learns else 0, dtype)
    # Predictions never use bfloat16. Those of float32 networks are not packed, which would change rounding.
    packed_rows = capacity if learns or bfloat16 else 0
    packing = new_packing(network.layers, packed_rows, dtype, bfloat16 and learns, packed_from)
    scratch = Scratch(blas_from, new_thread_pool(), spare, np.ones(capacity, dtype), packing)
    sizes = units, units if learns else 0, network.text.width + network.text.direct
    outputs, deltas, sums = (zeros(capacity * size, dtype) for size in sizes)
    return Workspace(capacity, outputs, deltas, sums, np.zeros(256, np.int64), scratch)


@viewer
def weights(layer: Layer, numbers: Vector) -> Matrix:
    """[inputs, neurons]. A neuron is one column."""
    return view(numbers, layer.start, (layer.inputs, layer.neurons))


@viewer
def biases(layer: Layer, numbers: Vector) -> Matrix:
    """[1, neurons], or no rows in a layer without biases."""
    return view(numbers, layer.start + layer.inputs * layer.neurons, (layer.biases, layer.neurons))


@viewer
def category_table(network: Network, numbers: Vector) -> Matrix:
    return view(numbers, 0, (network.category_rows, network.width))


@viewer
def knot_increment_table(network: Network, numbers: Vector) -> Matrix:
    return view(numbers, network.category_rows * network.width, (network.knot_row_starts[-1], network.width))


@viewer
def knot_value_table(network: Network, numbers: Vector) -> Matrix:
    rows = network.knot_row_starts[-1]
    return view(numbers, (network.category_rows + rows) * network.width, (rows, network.width))


@viewer
def term_table(network: Network, numbers: Vector) -> Matrix:
    return view(numbers, network.text.start, (network.text.terms, network.text.width + network.text.direct))


@viewer
def bag_sums(network: Network, workspace: Workspace, rows: int) -> Matrix:
    return view(workspace.sums, 0, (rows, network.text.width + network.text.direct))


@viewer
def before(layer: Layer, values: Vector, capacity: int, rows: int) -> Matrix:
    """The [rows, inputs] of a workspace's vector that enter the layer."""
    return view(values, layer.first_input * capacity, (rows, layer.inputs))


@viewer
def after(layer: Layer, values: Vector, capacity: int, rows: int) -> Matrix:
    """The [rows, neurons] of a workspace's vector that leave the layer."""
    return view(values, layer.first_neuron * capacity, (rows, layer.neurons))
