import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.nn.activation import EXPONENTIAL, LINEAR, SIGMOID, SOFTMAX, TANH
from backpropd.nn.loss import (
    ABSOLUTE_ERROR,
    BINARY_LOG_LOSS,
    CROSS_ENTROPY,
    HUBER,
    POISSON,
    SQUARED_ERROR,
    TWEEDIE,
)
from tests.nn.networks import ACTIVATIONS, Toy

PAIRS = [(kind, last) for kind in (SQUARED_ERROR, ABSOLUTE_ERROR, HUBER) for last in ACTIVATIONS]
PAIRS += [(kind, last) for kind in (CROSS_ENTROPY, BINARY_LOG_LOSS) for last in (SIGMOID, SOFTMAX)]
PAIRS += [(POISSON, EXPONENTIAL), (TWEEDIE, EXPONENTIAL)]
seeds = st.integers(0, 2**32)


def assert_matches_finite_differences(toy, **options):
    gradient = toy.gradient(**options)
    np.testing.assert_allclose(gradient, toy.numerical_gradient(**options), atol=1e-7, rtol=1e-6)
    return gradient


@pytest.mark.parametrize(("kind", "last"), PAIRS)
@settings(max_examples=3)
@given(seed=seeds, biases=st.booleans(), rows=st.integers(1, 7))
def test_gradient_of_every_loss_and_output(kind, last, seed, biases, rows):
    assert_matches_finite_differences(
        Toy(2, [(3, TANH, biases), (2, last, biases)], rows, seed=seed), kind=kind
    )


@pytest.mark.parametrize(
    ("hidden", "dropout"), [(kind, p) for kind in ACTIVATIONS[:-1] for p in (0.0, 0.4)][:-1]
)
@settings(max_examples=3)
@given(seed=seeds, widths=st.lists(st.integers(2, 4), min_size=1, max_size=3))
def test_gradient_through_every_hidden_activation(hidden, dropout, seed, widths):
    toy = Toy(3, [*((width, hidden, True) for width in widths), (2, LINEAR, True)], seed=seed)
    assert assert_matches_finite_differences(toy, dropout=dropout).any()


@pytest.mark.parametrize(
    "table", [{"levels": 5}, {"levels": 5, "knots": (2, 5), "width": 4}, {"knots": (4,), "width": 3}]
)
@pytest.mark.parametrize("dense", [0, 2])
def test_gradient_of_categories_and_piecewise_linear_embeddings(table, dense):
    toy = Toy(dense, [(3, TANH, True), (2, LINEAR, True)], rows=9, **table)
    assert assert_matches_finite_differences(toy)[: toy.network.layers[0].start].any()


def test_a_large_table_gets_the_same_gradient_lazily():
    toy = Toy(1, [(2, TANH, True), (1, LINEAR, True)], rows=40, levels=1100, width=1)
    assert_matches_finite_differences(toy)


def test_a_batch_in_parts_has_the_gradient_of_the_whole():
    toy = Toy(4, [(9, TANH, True), (2, LINEAR, True)], rows=50, levels=6, knots=(3,), width=2)
    np.testing.assert_allclose(toy.gradient(capacity=16), toy.gradient(), atol=1e-13)
