import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mean_tweedie_deviance

from backprop import v1 as pb
from backpropd.nn import loss, network, reference
from backpropd.nn.activation import EXPONENTIAL, LINEAR, TANH
from tests.nn.networks import ACTIVATIONS, Toy, layers_of, name
from tests.nn.test_gradients import PAIRS


def test_the_reference_has_every_activation_and_loss_of_the_api():
    for enum, known in ((pb.Activation, reference.ACTIVATIONS), (pb.Loss, reference.LOSSES)):
        assert list(known) == [name(enum, value) for value in enum.values()[1:]]


@pytest.mark.parametrize(("kind", "last"), PAIRS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32),
    hidden=st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from(ACTIVATIONS[:-1]), st.booleans()), max_size=2
    ),
    rows=st.integers(1, 20),
)
def test_the_engine_takes_the_steps_of_the_reference(kind, last, seed, hidden, rows):
    toy = Toy(5, [*hidden, (4, TANH, True), (3, last, True)], rows, seed=seed)
    toy.targets.weights[:] = 1
    layers = layers_of(toy, toy.parameters)
    x = toy.inputs.dense
    t = toy.targets.values
    y = reference.forward(layers, x)[-1].y
    trained, first_loss = toy.train(steps=3, kind=kind, rate=0.01)
    np.testing.assert_allclose(toy.outputs(), y, atol=1e-12)
    assert first_loss == pytest.approx(reference.mean_loss(name(pb.Loss, kind), y, t), abs=1e-12)

    for _ in range(3):
        gradients = reference.backward(layers, reference.forward(layers, x), name(pb.Loss, kind), t)
        layers = reference.update(layers, gradients, 0.01)
    for ours, expected in zip(layers_of(toy, trained), layers, strict=True):
        np.testing.assert_allclose(ours.weights, expected.weights, atol=1e-10)
        if expected.biases is not None:
            np.testing.assert_allclose(ours.biases, expected.biases, atol=1e-10)


@pytest.mark.parametrize(("kind", "power"), [(loss.POISSON, 1), (loss.TWEEDIE, 1.5)])
def test_deviances_are_half_of_scikit_learns(kind, power):
    toy = Toy(3, [(1, EXPONENTIAL, True)], rows=40)
    toy.targets.values[::2] = 0
    y = toy.outputs()[:, 0]
    t = toy.targets.values[:, 0]
    weights = toy.targets.weights
    expected = mean_tweedie_deviance(t, y, sample_weight=weights, power=power) * weights.mean() / 2
    assert toy.train(kind=kind)[1] == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [loss.POISSON, loss.TWEEDIE])
@pytest.mark.parametrize("bias", [-1e6, 1e6])
def test_a_wild_exponential_output_stays_finite_and_is_pulled_back(dtype, kind, bias):
    toy = Toy(1, [(1, EXPONENTIAL, True)], dtype=dtype)
    network.biases(toy.network.layers[0], toy.parameters)[:] = bias
    trained, mean_loss = toy.train(kind=kind)
    assert np.isfinite(mean_loss) and np.isfinite(trained).all() and (toy.outputs() > 0).all()
    assert (bias - network.biases(toy.network.layers[0], trained)) * bias > 0


def test_an_unknown_loss_or_activation_fails():
    with pytest.raises(ValueError, match="unknown activation"):
        Toy(1, [(1, max(pb.Activation.values()) + 1, True)]).outputs()
    for kind in (0, max(pb.Loss.values()) + 1):
        with pytest.raises(ValueError, match="unknown loss"):
            Toy(1, [(1, LINEAR, True)]).train(kind=kind)
