"""Small networks with random numbers, straight on the engine."""

import numpy as np

from backprop import v1 as pb
from backpropd.nn import (
    activation,
    backprop,
    descent,
    embedding,
    loss,
    network,
    optimizer,
    randomness,
    reference,
)
from backpropd.nn.fast.jit import zeros
from backpropd.nn.learner import INCREMENT_RATE, TrainConfig, new_learner


class Toy:
    def __init__(
        self, inputs, layers, rows=5, dtype=np.float64, seed=0, levels=0, knots=(), width=0, text_width=0
    ):
        random = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.network = network.build(
            inputs,
            layers,
            category_columns=2 * (levels > 0),
            category_rows=levels,
            knots=knots,
            embedding=width,
            terms=6 * rows * (text_width > 0),
            text_width=text_width,
        )
        self.parameters = zeros(self.network.size, dtype)
        self.parameters[:] = random.normal(0, 0.5, self.network.size)
        positions = random.random((rows, len(knots))) * (np.array(knots) - 1)
        positions[:2] = np.array([[-1] * len(knots), np.array(knots) - 1])[:rows]
        self.inputs = network.Inputs(
            random.normal(size=(rows, inputs)).astype(dtype),
            random.integers(-1, levels, (rows, 2 * (levels > 0)), np.int32),
            positions.astype(dtype),
        )
        if text_width:  # two texts in each row, of three terms that no other text has
            of_rows = np.arange(2 * rows, dtype=np.int32).reshape(rows, 2)
            terms = random.permutation(6 * rows).astype(np.uint32)
            weights = random.random(6 * rows, np.float32)
            bags = network.Bags(of_rows, np.arange(2 * rows + 1) * 3, terms, weights)
            self.inputs = self.inputs._replace(bags=bags)
        outputs = layers[-1][0]
        self.rows = np.arange(rows, dtype=np.int32)
        weights = random.random(rows).astype(dtype) + 0.5
        values = random.random((rows, outputs)).astype(dtype)
        self.targets = descent.Targets(
            values, self.rows[:0], weights, loss.SQUARED_DISTANCE, np.ones(outputs)
        )

    def outputs(self, blas_from=2**40, **packing):
        out = np.empty_like(self.targets.values)
        space = network.new_workspace(
            self.network, self.dtype, len(out), blas_from=blas_from, learns=False, **packing
        )
        backprop.predict[self.dtype](self.network, self.parameters[None], self.inputs, self.rows, space, out)
        return out

    def train(
        self,
        steps=1,
        kind=loss.SQUARED_ERROR,
        rate=1.0,
        rule=None,
        dropout=0.0,
        text_dropout=0.0,
        averaging=0.0,
        sparsity=0.0,
        smoothing=0.0,
        capacity=None,
        blas_from=2**40,
        **packing,
    ):
        """Full-batch steps on a copy. Returns the new parameters, and the first step's mean loss."""
        rule = rule or optimizer.Optimizer(optimizer.SGD, 0.0, 0.0, 0.0, 0.0)
        schedule = optimizer.Schedule(optimizer.CONSTANT, rate, 0, steps, 1, 1.0)
        recipe = TrainConfig(
            kind,
            len(self.rows),
            randomness.GIVEN,
            dropout,
            smoothing,
            1.0,
            rule,
            schedule,
            text_dropout,
            1.0,
            averaging,
            sparsity,
        )
        space = network.new_workspace(
            self.network, self.dtype, capacity or len(self.rows), blas_from=blas_from, learns=True, **packing
        )
        increments, knot_values = (
            table(self.network, self.parameters)
            for table in (network.knot_increment_table, network.knot_value_table)
        )
        embedding.accumulate_knot_values(increments, self.network.knot_row_starts, knot_values)
        moments = zeros((2, self.network.size), self.dtype)
        learner = new_learner(self.network, 1, self.parameters.copy(), moments, self.parameters.copy(), space)
        state = descent.new_epoch_state(self.rows, steps, np.zeros((0, 0), self.dtype))
        train = descent.train[self.dtype]
        assert (
            train(self.network, learner, recipe, self.inputs, self.targets, state, space, 0, steps) == steps
        )
        return learner.average if averaging else learner.parameters, state.epoch_sums[0, descent.LOSS] / len(
            self.rows
        )

    def gradient(self, **options):
        stepped, _ = self.train(**options)
        gradient = self.parameters - stepped
        network.knot_increment_table(self.network, gradient)[:] /= INCREMENT_RATE
        network.knot_value_table(self.network, gradient)[:] = 0  # knot values follow from the increments
        return gradient

    def numerical_gradient(self, **options):
        gradient = np.zeros(self.network.size)
        for index, value in enumerate(self.parameters.tolist()):
            for sign in (1, -1):
                self.parameters[index] = value + sign * 1e-6
                gradient[index] += sign * self.train(**options)[1] / 2e-6
            self.parameters[index] = value
        return gradient


def name(enum, value):
    return enum.Name(value).split("_", 1)[1].lower()


def layers_of(toy, parameters):
    return [
        reference.Layer(
            network.weights(layer, parameters),
            network.biases(layer, parameters)[0] if layer.biases else None,
            name(pb.Activation, layer.activation),
        )
        for layer in toy.network.layers
    ]


def apply(kind, values, dtype):
    """An activation of a [rows, 1] column, or of rows for softmax."""
    width = values.shape[1]
    toy = Toy(width, [(width, kind, False)], rows=len(values), dtype=dtype)
    network.weights(toy.network.layers[0], toy.parameters)[:] = np.eye(width)
    toy.inputs.dense[:] = values
    return toy.outputs()


ACTIVATIONS = range(activation.LINEAR, activation.EXPONENTIAL + 1)
